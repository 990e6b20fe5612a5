//===- Shapes.h - Symbolic sizes and strides --------------------*- C++ -*-===//

#ifndef BMM_PASSES_ANALYSIS_SHAPES_H
#define BMM_PASSES_ANALYSIS_SHAPES_H

#include "dialect/Ops.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "passes/analysis/Extent.h"

namespace mlir::bmm {

/// Where the elements of a tensor lie.
struct Layout {
  /// The tensor that owns the memory, or an iota.
  Value buffer;
  /// What a kernel is passed: a tensor that begins with the same element.
  Value first;
  /// Of that element in `buffer`. For an iota, it is its value.
  AffineExpr offset;
  Extents strides;
  /// Of that element, in bytes.
  int64_t align = 16;
  bool isIota = false;
  /// Whether nothing else lies between the end of a row and the next 16 bytes.
  bool padded = false;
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

  /// What `op` needs and only the run can check: that `lhs` equals `rhs`, or
  /// is at most that.
  struct Guard {
    AffineExpr lhs, rhs;
    Operation *op;
    bool atMost = false;
  };

  explicit ShapeAnalysis(func::FuncOp function) : function(function) {}

  /// Gives an argument the sizes that it has in one call.
  void bind(BlockArgument argument, ArrayRef<int64_t> shape);

  /// Visits every op, and reports sizes that are known to disagree. Where a
  /// size of an argument must equal another size, it takes that one's name.
  LogicalResult run();

  /// Extends the analysis to `op`, whose operands it has seen.
  LogicalResult visit(Operation *op);

  /// Visits an op that has changed, whose results keep their places.
  void revisit(Operation *op);

  /// Creates an op, and visits it. It must be known to fit its operands.
  template <typename Op, typename... Args>
  Op create(ImplicitLocOpBuilder &builder, Args &&...args) {
    auto op = Op::create(builder, std::forward<Args>(args)...);
    (void)visit(op);
    return op;
  }

  /// Likewise, with the arguments of `createPointwise`.
  Value map(ImplicitLocOpBuilder &builder, ArrayRef<int64_t> shape,
            ValueRange inputs, function_ref<Value(ValueRange)> compute,
            ArrayRef<unsigned> indexed = {}) {
    Value result = createPointwise(builder, shape, inputs, compute, indexed);
    (void)visit(result.getDefiningOp());
    return result;
  }

  Extents getSizes(Value tensor);
  AffineExpr getIndex(OpFoldResult index);
  Extents getIndices(ArrayRef<OpFoldResult> indices);
  AffineExpr getVolume(Value tensor) {
    return bmm::getVolume(getSizes(tensor), tensor.getContext());
  }

  /// The trip count of each loop of `op`.
  Extents getLoopSizes(LoopNestOpInterface op) const {
    return loopSizes.lookup(op);
  }

  /// Whether the function's module asks for every rounding to be made.
  bool roundsExactly() const {
    Operation *module = function->getParentOp();
    return module && module->hasAttr(BMMDialect::kExactRounding);
  }

  /// Whether the function's module has a target, and that is a CPU.
  bool isForCpu() const;

  ArrayRef<Symbol> getSymbols() const { return symbols; }
  ArrayRef<Guard> getGuards() const { return guards; }

  //===--------------------------------------------------------------------===//
  // Layouts
  //===--------------------------------------------------------------------===//

  Layout getLayout(Value tensor);
  void setLayout(Value tensor, Layout layout) {
    layouts[tensor] = std::move(layout);
  }

  /// Gives the uses of `tensor` to `other`, and so the layouts that name it.
  void replace(Value tensor, Value other);

  /// The slice of its destination that `op` replaces.
  Layout getWindow(InsertOp op);

  /// Whether two layouts put each element of a tensor of `sizes` in one place.
  static bool coincide(const Layout &a, const Layout &b,
                       ArrayRef<AffineExpr> sizes);

  /// Whether `tensor` is row-major with no gaps.
  bool isDense(Value tensor);

  /// Whether a reshape or an insert moves no data. Where it would, the analysis
  /// takes its result for a buffer of its own.
  bool isFree(Operation *op) { return layouts.contains(op->getResult(0)); }

  //===--------------------------------------------------------------------===//
  // Back to IR
  //===--------------------------------------------------------------------===//

  /// An index that has the value of `extent`.
  Value materialize(ImplicitLocOpBuilder &builder, AffineExpr extent);
  /// One for each `?` of `shape`.
  SmallVector<Value> materialize(ImplicitLocOpBuilder &builder,
                                 ArrayRef<AffineExpr> extents,
                                 ArrayRef<int64_t> shape);

  /// Views of `tensor`, which the analysis then knows. `shape` is the type's.
  Value reshape(ImplicitLocOpBuilder &builder, Value tensor,
                ArrayRef<AffineExpr> extents, ArrayRef<int64_t> shape);
  Value reshape(ImplicitLocOpBuilder &builder, Value tensor,
                ArrayRef<AffineExpr> extents) {
    return reshape(builder, tensor, extents, getShape(extents));
  }
  Value reshapeLike(ImplicitLocOpBuilder &builder, Value tensor, Value like) {
    return reshape(builder, tensor, getSizes(like),
                   getTensorType(like).getShape());
  }
  Value slice(ImplicitLocOpBuilder &builder, Value tensor,
              ArrayRef<AffineExpr> offsets, ArrayRef<int64_t> steps,
              ArrayRef<AffineExpr> extents, ArrayRef<int64_t> shape);

  /// Puts `update` in `dest`, with steps of 1.
  InsertOp insert(ImplicitLocOpBuilder &builder, Value update, Value dest,
                  ArrayRef<AffineExpr> offsets);

  /// The integers from `start` on, along `dim` of a tensor of `rank`.
  Value countAlong(ImplicitLocOpBuilder &builder, AffineExpr start,
                   AffineExpr size, size_t dim, size_t rank);

private:
  AffineExpr constant(int64_t value);
  AffineExpr addSymbol(Symbol symbol);

  /// False if that is known not to hold; a guard if it is not known.
  bool requireEqual(Operation *op, AffineExpr lhs, AffineExpr rhs);
  bool requireAtMost(Operation *op, AffineExpr lhs, AffineExpr rhs);
  LogicalResult requireSizes(Operation *op, ArrayRef<AffineExpr> given,
                             ArrayRef<AffineExpr> wanted);

  /// Sets the sizes of `result`, taking each `?` from `dynamic` in turn.
  LogicalResult setSizes(Value result, ArrayRef<AffineExpr> dynamic);

  LogicalResult visitAll();
  /// Renames the arguments' sizes by what the guards from `first` on say. False
  /// if none changes.
  bool solveGuards(size_t first);
  void readExtents(BlockArgument argument);

  LogicalResult visitSizes(Operation *op);
  LogicalResult visitLoopNest(LoopNestOpInterface op);
  LogicalResult visitBroadcast(BroadcastOp op);
  LogicalResult visitReshape(ReshapeOp op);
  template <typename Op>
  LogicalResult visitWindow(Op op, Value part, Value whole);
  LogicalResult visitConcat(ConcatOp op);
  LogicalResult visitLaunch(LaunchOp op);
  void visitIndexArithmetic(Operation *op);
  void visitLayouts(Operation *op);
  Layout getArgumentLayout(BlockArgument argument, Layout layout);

  func::FuncOp function;
  DenseMap<Value, Extents> sizes;
  DenseMap<Value, AffineExpr> indices;
  DenseMap<Value, Layout> layouts;
  DenseMap<Operation *, Extents> loopSizes;
  SmallVector<Symbol> symbols;
  SmallVector<Guard> guards;
  /// Whether the function stands for a class of sizes, none of which may be 0.
  bool hasExtents = false;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_ANALYSIS_SHAPES_H
