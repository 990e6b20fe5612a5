//===- KernelOp.cpp - What a bmm.kernel means -----------------------------===//

#include "lib/Reference/gpu/Kernels.h"

#include "dialect/Signature.h"
#include "lib/Reference/Scalars.h"
#include "lib/Reference/gpu/GlobalMemory.h"

using namespace bmmjit;
using namespace bmmjit::reference;
using namespace mlir;
using namespace mlir::bmm;

namespace {
struct Operand {
  AccessAttr access;
  /// Its own, and then those of its siblings.
  SmallVector<int64_t> buffers, strides;
  int64_t termStride = 0;
};

/// Works out one row of one matrix at a time, with a dimension for each loop.
class RowByRow {
public:
  RowByRow(KernelOp kernel, const Launch &launch);

  LogicalResult run();

private:
  char *locate(const Operand &operand, int64_t buffer, int64_t offset,
               bool writes);
  Tensor load(const Operand &operand, int64_t buffer, int64_t depth);
  Tensor addUp(int64_t product);
  void runRow();
  SmallVector<int64_t> getShape(int64_t depth) const;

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
          {access, {}, SmallVector<int64_t>(access.getStrides())});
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
    else
      get(parameter.role)[parameter.operand].strides[parameter.loop] = value;
}

SmallVector<int64_t> RowByRow::getShape(int64_t depth) const {
  SmallVector<int64_t> shape(sizes.size() - 2, 1);
  shape.append({sizes.end()[-2], depth});
  return shape;
}

char *RowByRow::locate(const Operand &operand, int64_t buffer, int64_t offset,
                       bool writes) {
  for (auto [index, stride] : llvm::zip(origin, operand.strides))
    offset += index * stride;
  return memory.locate(kernel, buffer, offset,
                       getByteWidth(operand.access.getElement()), writes);
}

Tensor RowByRow::load(const Operand &operand, int64_t buffer, int64_t depth) {
  Format format(operand.access.getElement());
  Tensor tensor(format.element, getShape(depth));
  for (auto [position, scalar] : llvm::enumerate(tensor.data)) {
    auto [n, k] = std::ldiv(int64_t(position), depth);
    int64_t offset = n * operand.strides.end()[-2] + k * operand.strides.back();
    scalar = format.read(locate(operand, buffer, offset, false));
    for (int64_t term = 1; term < operand.access.getTerms(); ++term)
      scalar.real +=
          format
              .read(locate(operand, buffer, offset + term * operand.termStride,
                           false))
              .real;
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
      factors.push_back(load(
          operand, operand.buffers[product % operand.buffers.size()], depth));
  origin.back() = 0;
  if (!kernel.getPrologue().empty())
    factors = interpretScalars(kernel.getPrologue().front(), std::move(factors),
                               getShape(depth));

  Type type = kernel.getBody()->getArgument(product).getType();
  Tensor terms = widen(factors[0], Float64Type::get(kernel.getContext()));
  if (factors.size() > 1) {
    Tensor rhs = widen(factors[1], terms.element);
    for (auto [term, factor] : llvm::zip(terms.data, rhs.data))
      term.real *= factor.real;
  }
  Tensor totals = combineAlong(terms, sizes.size() - 1, kernel.getCombiner()),
         sums(type, getShape(1));
  for (auto [n, sum] : llvm::enumerate(sums.data)) {
    Scalar total = totals.data[n * totals.shape.back()];
    sum = fitTo(type, sums.isFloat() ? total
                                     : Scalar{.integer = int64_t(total.real)});
  }
  return sums;
}

void RowByRow::runRow() {
  std::vector<Tensor> arguments;
  size_t sums = kernel.getBody()->getNumArguments() - get(Role::Input).size();
  for (size_t product = 0; product < sums; ++product)
    arguments.push_back(addUp(int64_t(product)));
  for (const Operand &input : get(Role::Input))
    arguments.push_back(load(input, input.buffers[0], 1));
  std::vector<Tensor> results =
      interpretScalars(*kernel.getBody(), std::move(arguments), getShape(1));
  for (auto [output, result] : llvm::zip(get(Role::Output), results))
    for (auto [n, scalar] : llvm::enumerate(result.data))
      Format(result.element)
          .write(scalar, locate(output, output.buffers[0],
                                int64_t(n) * output.strides.end()[-2], true));
}

LogicalResult RowByRow::run() {
  ArrayRef<int64_t> outer = ArrayRef(sizes).drop_back(2);
  for (int64_t row = 0; row < llvm::product_of(outer); ++row) {
    int64_t rest = row;
    for (size_t loop = outer.size(); loop--; rest /= outer[loop])
      origin[loop] = rest % outer[loop];
    runRow();
    if (memory.hasFaulted())
      return failure();
  }
  return success();
}

LogicalResult reference::interpret(KernelOp kernel, const Launch &launch) {
  return RowByRow(kernel, launch).run();
}
