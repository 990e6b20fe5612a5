//===- KernelOp.cpp - What a bmm.kernel means -----------------------------===//

#include "lib/Reference/gpu/Kernels.h"

#include "dialect/Signature.h"
#include "lib/Reference/Scalars.h"
#include "lib/Reference/gpu/GlobalMemory.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace bmmjit;
using namespace bmmjit::reference;
using namespace mlir;
using namespace mlir::bmm;

namespace {
struct Operand {
  AccessAttr access;
  /// Its own, and then those of its siblings.
  SmallVector<int64_t> buffers, strides;
  int64_t termStride = 0, start = 0;
  SmallVector<int64_t> tableSizes, tableStrides;
  SmallVector<Digits> digits;
};

/// Works out one row of one matrix at a time, with a dimension for each loop.
class RowByRow {
public:
  RowByRow(KernelOp kernel, const Launch &launch);

  LogicalResult run();

private:
  int64_t getOffset(const Operand &operand, ArrayRef<int64_t> shape,
                    int64_t position) const;
  Tensor load(const Operand &operand, int64_t product, int64_t depth);
  Tensor addUp(int64_t product);
  void store(const Operand &output, const Tensor &row);
  LogicalResult runRow();
  SmallVector<int64_t> getShape(int64_t depth) const;
  SmallVector<int64_t> getShape(const Operand &operand, int64_t depth) const;

  MutableArrayRef<Operand> get(Role role) { return operands[size_t(role)]; }

  KernelOp kernel;
  GlobalMemory memory;
  SmallVector<int64_t> sizes;
  std::array<SmallVector<Operand, 0>, std::size(kRoles)> operands;
  int64_t partLength = 0;
  /// The first iteration of the row.
  SmallVector<int64_t> origin;
};
} // namespace

RowByRow::RowByRow(KernelOp kernel, const Launch &launch)
    : kernel(kernel), memory(launch), sizes(kernel.getSizes()),
      origin(sizes.size()) {
  for (Role role : kRoles)
    for (auto access : getAccesses(kernel, role).getAsRange<AccessAttr>())
      operands[size_t(role)].push_back(
          {.access = access,
           .strides = SmallVector<int64_t>(access.getStrides()),
           .digits =
               llvm::map_to_vector(llvm::seq(sizes.size()), [&](size_t loop) {
                 return access.getRemap().getDigits(loop);
               })});
  Signature signature(kernel);
  for (auto [buffer, parameter] : llvm::enumerate(signature.pointers))
    get(parameter.role)[parameter.operand].buffers.push_back(int64_t(buffer));
  for (auto [parameter, value] : llvm::zip(signature.numbers, launch.numbers))
    if (parameter.kind == Parameter::Size)
      sizes[parameter.loop] = value;
    else if (parameter.kind == Parameter::PartLength)
      partLength = value;
    else if (parameter.kind == Parameter::TermStride)
      get(parameter.role)[parameter.operand].termStride = value;
    else if (parameter.kind == Parameter::Start)
      get(parameter.role)[parameter.operand].start = value;
    else if (parameter.kind == Parameter::TableSize)
      get(parameter.role)[parameter.operand].tableSizes.push_back(value);
    else if (parameter.kind == Parameter::TableStride)
      get(parameter.role)[parameter.operand].tableStrides.push_back(value);
    else
      get(parameter.role)[parameter.operand].strides[parameter.loop] = value;
}

SmallVector<int64_t> RowByRow::getShape(int64_t depth) const {
  SmallVector<int64_t> shape(sizes.size() - 2, 1);
  shape.append({sizes.end()[-2], depth});
  return shape;
}

SmallVector<int64_t> RowByRow::getShape(const Operand &operand,
                                        int64_t depth) const {
  SmallVector<int64_t> shape = operand.tableSizes;
  shape.append(getShape(
      operand.tableSizes.empty() || operand.strides.back() ? depth : 1));
  return shape;
}

int64_t RowByRow::getOffset(const Operand &operand, ArrayRef<int64_t> shape,
                            int64_t position) const {
  int64_t offset = operand.start;
  size_t indexed = operand.tableStrides.size();
  for (size_t dim = shape.size(); dim--; position /= shape[dim]) {
    int64_t index = position % shape[dim];
    size_t loop = dim - indexed;
    offset += dim < indexed ? index * operand.tableStrides[dim]
                            : operand.digits[loop].at(origin[loop] + index) *
                                  operand.strides[loop];
  }
  return offset;
}

Tensor RowByRow::load(const Operand &operand, int64_t product, int64_t depth) {
  Format format(operand.access.getElement());
  Tensor tensor(format.element, getShape(operand, depth));
  auto read = [&](int64_t offset) {
    return format.read(
        memory.locate(kernel, operand.buffers[product % operand.buffers.size()],
                      offset, format.width, false));
  };
  for (auto [position, scalar] : llvm::enumerate(tensor.data)) {
    int64_t offset = getOffset(operand, tensor.shape, int64_t(position));
    scalar =
        operand.access.getIota() ? Scalar{.integer = offset} : read(offset);
    for (int64_t term = 1; term < operand.access.getTerms(); ++term)
      scalar.real += read(offset + term * operand.termStride).real;
  }
  return tensor;
}

Tensor RowByRow::addUp(int64_t product) {
  int64_t depth = sizes.back();
  if (partLength) {
    origin.back() = origin[0] * partLength;
    depth = std::clamp<int64_t>(depth - origin.back(), 0, partLength);
  }
  std::vector<Tensor> factors;
  for (Role role : {Role::Factor, Role::Modifier})
    for (const Operand &operand : get(role))
      factors.push_back(load(operand, product, depth));
  origin.back() = 0;
  if (!kernel.getPrologue().empty())
    factors = interpretScalars(kernel.getPrologue().front(), std::move(factors),
                               getShape(depth));

  Type type = kernel.getBody()->getArgument(product).getType();
  Tensor terms = type.isInteger()
                     ? factors[0]
                     : widen(factors[0], Float64Type::get(kernel.getContext()));
  if (factors.size() > 1) {
    Tensor rhs = widen(factors[1], terms.element);
    for (auto [term, factor] : llvm::zip(terms.data, rhs.data))
      if (terms.isFloat())
        term.real *= factor.real;
      else
        term.integer *= factor.integer;
  }
  Tensor totals = combineAlong(terms, sizes.size() - 1, kernel.getCombiner()),
         sums(type, getShape(1));
  for (auto [n, sum] : llvm::enumerate(sums.data)) {
    Scalar total = totals.data[n * totals.shape.back()];
    sum = fitTo(type, total);
  }
  return sums;
}

/// A fold has a row for each tile, which all of that tile's rows go into.
void RowByRow::store(const Operand &output, const Tensor &row) {
  FoldAttr fold = output.access.getFold();
  int64_t span = fold ? kernel.getSchedule().getValue().tile.m : 1,
          &m = origin.end()[-3];
  bool isFirst = m % span == 0;
  llvm::SaveAndRestore part(m, m / span);
  Format format(row.element);
  for (auto [position, scalar] : llvm::enumerate(row.data)) {
    auto place = memory.locate(kernel, output.buffers[0],
                               getOffset(output, row.shape, int64_t(position)),
                               format.width, true);
    if (isFirst) {
      format.write(scalar, place);
      continue;
    }
    Tensor both(row.element, 2);
    both.data = {format.read(place), scalar};
    format.write(combineAlong(both, 0, fold.getBy()).data[0], place);
  }
}

LogicalResult RowByRow::runRow() {
  std::vector<Tensor> arguments;
  size_t sums = kernel.getBody()->getNumArguments() - get(Role::Input).size();
  for (size_t product = 0; product < sums; ++product)
    arguments.push_back(addUp(int64_t(product)));
  // With no sums, K is 1 or the loop of an update.
  int64_t depth = sums ? 1 : sizes.back();
  for (const Operand &input : get(Role::Input))
    arguments.push_back(load(input, 0, depth));
  std::vector<Tensor> results = interpretScalars(
      *kernel.getBody(), std::move(arguments), getShape(depth));
  for (auto [output, result] : llvm::zip(get(Role::Output), results))
    store(output, result);
  return failure(results.empty() || memory.hasFaulted());
}

LogicalResult RowByRow::run() {
  ArrayRef<int64_t> outer = ArrayRef(sizes).drop_back(2);
  for (int64_t row = 0; row < llvm::product_of(outer); ++row) {
    int64_t rest = row;
    for (size_t loop = outer.size(); loop--; rest /= outer[loop])
      origin[loop] = rest % outer[loop];
    if (failed(runRow()))
      return failure();
  }
  return success();
}

LogicalResult reference::interpret(KernelOp kernel, const Launch &launch) {
  return RowByRow(kernel, launch).run();
}
