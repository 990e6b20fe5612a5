//===- Ops.h - The tile dialect ---------------------------------*- C++ -*-===//

#ifndef BMM_DIALECT_TILE_OPS_H
#define BMM_DIALECT_TILE_OPS_H

#include "dialect/Ops.h"
#include "dialect/tile/Types.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::bmm::tile {

/// The op may stand in a `tile.elect`.
template <typename Op>
struct OneThread : OpTrait::TraitBase<Op, OneThread> {}; // NOLINT: MLIR's way

/// The op needs sm_90a.
template <typename Op>
struct Hopper : OpTrait::TraitBase<Op, Hopper> {}; // NOLINT: MLIR's way

} // namespace mlir::bmm::tile

#include "dialect/tile/Dialect.h.inc"
#define GET_OP_CLASSES
#include "dialect/tile/Ops.h.inc"

namespace mlir::bmm::tile {

inline FragmentType getFragmentType(Value value) {
  return cast<FragmentType>(value.getType());
}

/// That of a fragment, or of a tile in shared memory.
inline Shape getShape(Value value) {
  auto fragment = dyn_cast<FragmentType>(value.getType());
  return fragment ? fragment.getShape()
                  : cast<SharedType>(value.getType()).getShape();
}

/// What a scalar region takes for a fragment, a view or a pointer.
inline Type getArgumentType(Value operand) {
  if (auto pointer = dyn_cast<PointerType>(operand.getType()))
    return bmm::getArgumentType(pointer.getElement(), 1);
  auto view = dyn_cast<ViewType>(operand.getType());
  return view ? view.getElement() : getShape(operand).element;
}

/// Checks that `region` takes `operands`, reaches into tables only by codes,
/// and yields `results`.
LogicalResult verifyRegion(Region &region, ValueRange operands,
                           TypeRange results);

inline bool isElected(Operation *op) { return op->getParentOfType<ElectOp>(); }

inline LogicalResult verifyElected(Operation *op) {
  if (!isElected(op))
    return op->emitOpError("must stand in a tile.elect");
  return success();
}

} // namespace mlir::bmm::tile

#endif // BMM_DIALECT_TILE_OPS_H
