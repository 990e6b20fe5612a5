//===- Shapes.h - Symbolic sizes and strides --------------------*- C++ -*-===//

#ifndef BMM_PASSES_ANALYSIS_SHAPES_H
#define BMM_PASSES_ANALYSIS_SHAPES_H

#include "dialect/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::bmm {

/// Sizes or strides: constants, or expressions in the analysis's symbols.
using Extents = SmallVector<AffineExpr>;

inline std::optional<int64_t> getConstant(AffineExpr extent) {
  if (auto constant = dyn_cast<AffineConstantExpr>(extent))
    return constant.getValue();
  return std::nullopt;
}

/// The product of `extents`.
AffineExpr getVolume(ArrayRef<AffineExpr> extents, MLIRContext *context);

/// Where the elements of a tensor lie.
struct Layout {
  /// The tensor that owns the memory. Views begin at its first element.
  Value buffer;
  Extents strides;
  /// Of the first element, in bytes.
  int64_t align = 16;
};

/// The sizes and strides of every tensor in a function.
class ShapeAnalysis {
public:
  /// A number that is known only at run time: a size of the tensor `source`,
  /// or the index `source` itself.
  struct Symbol {
    Value source;
    unsigned dim = 0;
  };

  /// An equality that `op` needs and that only the run can check.
  struct Guard {
    AffineExpr lhs, rhs;
    Operation *op;
  };

  explicit ShapeAnalysis(func::FuncOp function) : function(function) {}

  /// Gives an argument the sizes that it has in one call.
  void bind(BlockArgument argument, ArrayRef<int64_t> shape);

  /// Visits every op, and reports sizes that are known to disagree.
  LogicalResult run();

  /// Extends the analysis to `op`, whose operands it has seen.
  LogicalResult visit(Operation *op);

  Extents getSizes(Value tensor);
  AffineExpr getIndex(Value index);
  Layout getLayout(Value tensor);

  /// The trip count of each loop of `op`.
  Extents getLoopSizes(LoopNestOpInterface op) const {
    return loopSizes.lookup(op);
  }

  /// Whether `tensor` is row-major with no gaps.
  bool isDense(Value tensor);

  /// Whether strides describe the result of `op`. Where they do not, the
  /// analysis takes it for a buffer of its own.
  bool isFree(ReshapeOp op) { return layouts.contains(op); }

  ArrayRef<Symbol> getSymbols() const { return symbols; }
  ArrayRef<Guard> getGuards() const { return guards; }

private:
  AffineExpr constant(int64_t value);
  AffineExpr addSymbol(Symbol symbol);

  /// False if `lhs` and `rhs` differ; a guard if that is not known.
  bool requireEqual(Operation *op, AffineExpr lhs, AffineExpr rhs);

  /// Sets the sizes of `result`, taking each `?` from `dynamic` in turn.
  LogicalResult setSizes(Value result, ArrayRef<AffineExpr> dynamic);
  LogicalResult setSizes(Value result, ValueRange dynamic);

  LogicalResult visitLoopNest(LoopNestOpInterface op);
  LogicalResult visitTranspose(TransposeOp op);
  LogicalResult visitBroadcast(BroadcastOp op);
  LogicalResult visitReshape(ReshapeOp op);
  LogicalResult visitLaunch(LaunchOp op);
  void visitIndexArithmetic(Operation *op);

  func::FuncOp function;
  DenseMap<Value, Extents> sizes;
  DenseMap<Value, AffineExpr> indices;
  DenseMap<Value, Layout> layouts;
  DenseMap<Operation *, Extents> loopSizes;
  SmallVector<Symbol> symbols;
  SmallVector<Guard> guards;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_ANALYSIS_SHAPES_H
