//===- Tables.cpp - What lookups and updates mean -------------------------===//

#include "lib/Reference/Tables.h"

#include "lib/Reference/Scalars.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace bmmjit;
using namespace bmmjit::reference;
using namespace mlir;
using namespace mlir::bmm;

/// Where in its table the iteration at `position` points, if anywhere.
template <typename Op>
static std::optional<int64_t> locate(Op op, const Tensor &table,
                                     ArrayRef<Tensor> operands,
                                     ArrayRef<int64_t> shape, size_t position) {
  SmallVector<int64_t> strides = computeStrides(table.shape);
  int64_t offset = 0;
  for (auto [named, size, stride] :
       llvm::zip(op.getIndicesMutable(), table.shape, strides)) {
    int64_t index = operands[named.getOperandNumber()].data[position].integer;
    index += op.getWrap() && index < 0 ? size : 0;
    if (index < 0 || index >= size)
      return std::nullopt;
    offset += index * stride;
  }
  for (auto [extent, size, stride] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(table.shape),
                 llvm::reverse(strides))) {
    offset += size == 1 ? 0 : int64_t(position % extent) * stride;
    position /= extent;
  }
  return offset;
}

static std::nullopt_t refuse(Operation *op) {
  op->emitOpError("has an index that is out of range");
  return std::nullopt;
}

static std::optional<Tensor> lookUp(LookupOp op, ArrayRef<Tensor> operands,
                                    ArrayRef<int64_t> shape) {
  const Tensor &table = operands[0];
  Tensor result(table.element, shape);
  for (auto [position, scalar] : llvm::enumerate(result.data))
    if (std::optional<int64_t> offset =
            locate(op, table, operands, shape, position))
      scalar = table.data[*offset];
    else if (op.getFallback())
      scalar = operands.back().data[position];
    else
      return refuse(op);
  return result;
}

/// Its first operands are the elements and the table.
template <typename Op>
static std::optional<Tensor> update(Op op, ArrayRef<Tensor> operands,
                                    ArrayRef<int64_t> shape, TypedAttr afresh) {
  Tensor table = operands[1];
  Type sum = afresh && isHalf(table.element) ? Float32Type::get(op.getContext())
                                             : table.element;
  if (afresh)
    llvm::fill(table.data, toScalar(afresh));
  for (auto [position, scalar] : llvm::enumerate(operands[0].data)) {
    std::optional<int64_t> offset =
        locate(op, table, operands, shape, position);
    if (!offset && !op.getSkip())
      return refuse(op);
    if (!offset)
      continue;
    Scalar &old = table.data[*offset];
    old = fitTo(sum, !op.getAdd() ? scalar
                     : table.isFloat()
                         ? Scalar{.real = old.real + scalar.real}
                         : Scalar{.integer = int64_t(uint64_t(old.integer) +
                                                     scalar.integer)});
  }
  for (Scalar &scalar : table.data)
    scalar = afresh ? fitTo(table.element, scalar) : scalar;
  return table;
}

std::optional<Tensor> reference::interpretTableOp(Operation *op,
                                                  ArrayRef<Tensor> operands,
                                                  ArrayRef<int64_t> shape) {
  if (auto lookup = dyn_cast<LookupOp>(op))
    return lookUp(lookup, operands, shape);
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return update(scatter, operands, shape, /*afresh=*/{});
  auto step = cast<UpdateOp>(op);
  return update(step, operands, shape, step.getAfreshAttr());
}
