//===- Ops.h - The bmm dialect ----------------------------------*- C++ -*-===//

#ifndef BMM_DIALECT_OPS_H
#define BMM_DIALECT_OPS_H

#include "dialect/Attributes.h"
#include "dialect/ScalarRegion.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "llvm/ADT/SmallBitVector.h"

#include "dialect/Dialect.h.inc"
#include "dialect/Interfaces.h.inc"
#define GET_OP_CLASSES
#include "dialect/Ops.h.inc"

namespace mlir::bmm {

inline RankedTensorType getTensorType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

inline SmallVector<Type> getElementTypes(ValueRange tensors) {
  return llvm::map_to_vector(tensors, [](Value tensor) {
    return getTensorType(tensor).getElementType();
  });
}

inline bool isView(Operation *op) {
  return isa_and_nonnull<TransposeOp, BroadcastOp, ReshapeOp, SliceOp>(op);
}

inline bool isProduct(Operation *op) {
  return isa_and_nonnull<MatmulOpInterface, GroupedMatmulOp>(op);
}

void eraseUnusedViews(Block &block);

/// The tensor that `value` is a view of, or else `value`.
inline Value skipViews(Value value) {
  while (isView(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

/// The tensor whose elements `value` has in another order or shape. The `views`
/// on the way are appended.
inline Value skipRearrangements(Value value,
                                SmallVectorImpl<Operation *> &views) {
  for (; isa_and_nonnull<TransposeOp, ReshapeOp>(value.getDefiningOp());
       value = views.back()->getOperand(0))
    views.push_back(value.getDefiningOp());
  return value;
}

/// The one value of all elements of `tensor`, if it is a constant.
TypedAttr getSplatValue(Value tensor);

/// The operands that give the `?`s of the result, if `op` has such a list.
std::optional<MutableOperandRange> getSizeOperands(Operation *op);

/// Checks that there is one for each `?`.
LogicalResult verifySizeOperands(Operation *op);

/// The indices of a tensor of `shape` that is broadcast, as in NumPy, over the
/// first `rank` loops.
SmallVector<AffineExpr> broadcastIndices(ArrayRef<int64_t> shape, unsigned rank,
                                         MLIRContext *context);

/// The map of a table, of which `rest` indexes all but `indexed` dimensions.
AffineMap getTableMap(unsigned loops, unsigned indexed,
                      ArrayRef<AffineExpr> rest, MLIRContext *context);

/// Whether the region of its op chooses some of the indices of `operand`.
bool isTable(OpOperand &operand);

/// The result of `function` that is written over `argument`.
std::optional<unsigned> getTiedResult(BlockArgument argument);

/// Whether an argument that `function` writes may share memory with another.
bool mayOverlap(Operation *function);

/// Whether a launch may pass a tensor of `given` for one of `taken`. In format
/// 1, a factor of split precision is written four elements at a time.
inline bool canPass(Type given, Type taken) {
  return given == taken || (given.isInteger(64) && taken.isBF16());
}

/// The longest loop that a factor of a `bmm.fused` may have to itself.
constexpr int64_t kMaxTerms = 8;
/// The most products of one `bmm.fused`.
constexpr int64_t kMaxProducts = 4;
/// The most groups of a product.
constexpr int64_t kMaxGroups = 2048;
/// The longest loop of a chain's products that a kernel holds whole, and the
/// longest sum of a side product.
constexpr int64_t kMaxChainWidth = 256, kMaxSideDepth = 64;
/// The most that a GPU kernel's parameters take, with any driver of CUDA 12.
constexpr int64_t kMaxParameterBytes = 4096;

/// One dimension of one operand of an op.
struct OperandDim {
  unsigned operand, dim;
};

/// For each loop of `op`, the operand dimensions that follow it.
SmallVector<SmallVector<OperandDim>> getLoopFollowers(LoopNestOpInterface op);

/// The parts that a loop of `op` numbers, if any.
inline PartsAttr getPartsOf(LoopNestOpInterface op, unsigned loop) {
  auto fused = dyn_cast<FusedOp>(*op);
  return fused ? fused.getPartsOf(loop) : PartsAttr();
}

/// Checks that the dimensions that follow each loop agree, and that an operand
/// gives the size of each dynamic one.
LogicalResult verifyLoopNest(LoopNestOpInterface op);

/// Reports that two dimensions that follow `loop` have different sizes.
LogicalResult emitSizeMismatch(LoopNestOpInterface op, unsigned loop,
                               OperandDim first, int64_t firstSize,
                               OperandDim second, int64_t secondSize);

/// Creates a `bmm.matmul` for a result of rank 2, else a `bmm.batch_matmul`.
Value createMatmul(OpBuilder &builder, Location loc, RankedTensorType type,
                   Value lhs, Value rhs, bool transposeLhs = false,
                   bool transposeRhs = false,
                   Precision precision = Precision::Full);

/// Creates a `bmm.pointwise` whose region `compute` fills. The first inputs are
/// tables, with so many `indexed` dimensions each.
Value createPointwise(ImplicitLocOpBuilder &builder, ArrayRef<int64_t> shape,
                      ValueRange inputs,
                      function_ref<Value(ValueRange)> compute,
                      ArrayRef<unsigned> indexed = {});

/// Checks what all ops that multiply ask of the type of their factors.
LogicalResult verifyPrecision(Operation *op, Type factor, Precision precision);

/// Checks the types of a product's first two operands, and of its result.
LogicalResult verifyProductTypes(Operation *op, Precision precision);

/// Whether `across`, of a `bmm.fused`, reduces what its op would otherwise
/// write. A kernel only begins such a reduction.
bool isFold(AcrossOp across);

/// The first `bmm.within` of a region, or null.
WithinOp findWithin(Block &body);

/// Whether `value` is computed from `bmm.within` and constants alone.
bool isOfRuns(Value value);

/// Checks the `bmm.across` and `bmm.within` of `op`.
LogicalResult verifyReductions(FusedOp op);

/// Checks what `groups` asks of the loops of `op`.
LogicalResult verifyGroups(FusedOp op);

/// Creates a `bmm.fused` that copies `input` into a dense tensor.
FusedOp createCopy(OpBuilder &builder, Location loc, Value input);

} // namespace mlir::bmm

#endif // BMM_DIALECT_OPS_H
