//===- Bufferize.cpp - What is written in place ---------------------------===//
//
// One walk, forwards. An op that changes a tensor may do so in place if no
// later op needs what its buffer held. The op that computes a slice may then
// write it there, if nothing touches that buffer in the meantime.
//
//===----------------------------------------------------------------------===//

#include "passes/bufferize/Bufferize.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "passes/Passes.h"
#include "passes/bufferize/Memory.h"

using namespace mlir;
using namespace mlir::bmm;

namespace mlir::bmm {
#define GEN_PASS_DEF_BUFFERIZEPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

/// Whether a reshape only adds or drops dimensions of size 1.
static bool onlyChangesUnits(Operation *reshape) {
  auto getLong = [](Value tensor) {
    return llvm::filter_to_vector(getTensorType(tensor).getShape(),
                                  [](int64_t size) { return size != 1; });
  };
  return getLong(reshape->getOperand(0)) == getLong(reshape->getResult(0));
}

namespace {
class Bufferizer {
public:
  explicit Bufferizer(func::FuncOp function)
      : function(function), shapes(function), memory(shapes),
        b(function.getLoc(), function.getContext()) {}

  LogicalResult run() {
    if (failed(shapes.run()))
      return failure();
    isMovable =
        function.getOps<LaunchOp>().empty() &&
        llvm::all_of(shapes.getSymbols(), [](ShapeAnalysis::Symbol symbol) {
          return isa<BlockArgument>(symbol.source);
        });
    for (Value argument : function.getArguments())
      memory.add(argument);
    SmallVector<Operation *> ops;
    function.walk([&](Operation *op) {
      if (!isa<FusedOp>(op->getParentOp()))
        ops.push_back(op);
    });
    given.insert_range(ops);
    for (Operation *op : ops) {
      b.setLoc(op->getLoc());
      b.setInsertionPoint(op);
      visit(op);
    }
    // Attempts that failed have left views behind.
    function.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
      if (!given.contains(op) && !isa<FusedOp>(op->getParentOp()) &&
          isOpTriviallyDead(op))
        op->erase();
    });
    return success();
  }

private:
  void visit(Operation *op) {
    // The layouts of its operands may have changed.
    (void)shapes.visit(op);
    if (auto concat = dyn_cast<ConcatOp>(op))
      return visitConcat(concat);
    if (auto fused = dyn_cast<FusedOp>(op); fused && fused.getUpdated())
      return visitUpdate(fused);
    if (isa<func::ReturnOp>(op))
      return visitResults(op->getOpOperands());
    if (auto insert = dyn_cast<InsertOp>(op))
      visitInsert(insert);
    else if (isa<ReshapeOp>(op) && !shapes.isFree(op))
      copy(op->getOpOperand(0));
    know(op);
  }

  Value know(Operation *op) {
    (void)shapes.visit(op);
    for (Value result : op->getResults())
      memory.add(result);
    return op->getNumResults() ? op->getResult(0) : Value();
  }

  /// A dense copy of `tensor`. That of a constant reads nothing.
  FusedOp materialize(Value tensor) {
    Value source = skipViews(tensor);
    auto constant = source.getDefiningOp<FusedOp>();
    RankedTensorType type = getTensorType(tensor);
    if (!constant || constant->getNumOperands() ||
        constant->getNumResults() > 1 || !type.hasStaticShape())
      return createCopy(b, b.getLoc(), tensor);
    auto fill =
        FusedOp::create(b, type, ValueRange(), ValueRange(), ValueRange(),
                        ArrayRef(b.getMultiDimIdentityMap(type.getRank())));
    IRMapping mapping;
    constant.getRegion().cloneInto(&fill.getRegion(), mapping);
    for (; tensor != source; tensor = tensor.getDefiningOp()->getOperand(0))
      given.erase(tensor.getDefiningOp());
    given.erase(constant);
    return fill;
  }

  /// Has `use` read a dense copy.
  void copy(OpOperand &use) { use.set(know(materialize(use.get()))); }

  bool coincide(Value tensor, const Layout &layout) {
    return ShapeAnalysis::coincide(shapes.getLayout(tensor), layout,
                                   shapes.getSizes(tensor));
  }

  bool shareBuffer(Value x, Value y) {
    return shapes.getLayout(x).buffer == shapes.getLayout(y).buffer;
  }

  /// Like `copy`, but in the order in which the elements lie behind its views.
  void copyInOrder(OpOperand &use) {
    SmallVector<Operation *> views;
    Value source = skipRearrangements(use.get(), views);
    if (llvm::any_of(views, [&](Operation *view) {
          return isa<ReshapeOp>(view) && !onlyChangesUnits(view);
        }))
      return copy(use);
    use.set(repeat(views, know(materialize(source))));
    memory.add(use.get());
  }

  bool mayChange(OpOperand &dest) {
    return dest.getOwner()->getParentOp() == function &&
           memory.isWritable(dest.get()) &&
           !memory.isReadAfter(dest.get(), dest.getOwner());
  }

  /// Makes `dest` a tensor that its op may change.
  void claim(OpOperand &dest) {
    Operation *op = dest.getOwner();
    if (!mayChange(dest))
      return copyInOrder(dest);
    for (OpOperand &other : op->getOpOperands())
      if (&other != &dest && isa<TensorType>(other.get().getType()) &&
          shareBuffer(other.get(), dest.get()))
        copy(other);
  }

  /// Has the op that makes `result` write it over `slot`.
  Value place(Value result, Value slot) {
    auto placed = PlaceOp::create(b, result.getType(), result, slot);
    result.replaceAllUsesExcept(placed, placed);
    know(placed);
    refreshViews(placed);
    return placed;
  }

  /// Notes the new layouts of the views of `tensor`.
  void refreshViews(Value tensor) {
    for (Operation *user : tensor.getUsers())
      if (isView(user))
        refreshViews(know(user));
  }

  void visitUpdate(FusedOp op) {
    claim(*op.getUpdated());
    b.setInsertionPointAfter(op);
    place(op.getResult(0), op.getUpdated()->get());
  }

  //===--------------------------------------------------------------------===//
  // Slices that are written
  //===--------------------------------------------------------------------===//

  Value createWindow(InsertOp op, Value dest) {
    return shapes.slice(b, dest, shapes.getIndices(op.getMixedOffsets()),
                        op.getSteps(), shapes.getSizes(op.getUpdate()),
                        op.getUpdate().getType().getShape());
  }

  void visitInsert(InsertOp op) {
    bool fresh = isAppending(op);
    if (shapes.isFree(op) ||
        ((fresh || mayChange(op.getDestMutable())) && writeDirectly(op, fresh)))
      return;
    if (!fresh)
      claim(op.getDestMutable());
    writeByCopy(op);
  }

  /// Whether `op` writes where nothing has been yet, as the parts of a concat
  /// do.
  bool isAppending(InsertOp op) {
    auto previous = op.getDest().getDefiningOp<InsertOp>();
    if (llvm::count(op.getSteps(), 1) != op.getType().getRank() ||
        !(previous ? appending.contains(previous)
                   : bool(op.getDest().getDefiningOp<AllocateOp>())) ||
        llvm::count_if(op.getDest().getUsers(), llvm::IsaPred<InsertOp>) > 1)
      return false;
    Extents offsets = shapes.getIndices(op.getMixedOffsets());
    for (auto [dim, offset] : llvm::enumerate(offsets))
      if (previous && offset != 0) {
        Extents end = shapes.getIndices(previous.getMixedOffsets());
        end[dim] = end[dim] + shapes.getSizes(previous.getUpdate())[dim];
        if (end != offsets ||
            llvm::count(offsets, 0) + 1 != std::ssize(offsets))
          return false;
      }
    if (previous && llvm::count(offsets, 0) == std::ssize(offsets) &&
        shapes.getVolume(previous.getUpdate()) != 0)
      return false;
    return appending.insert(op).second;
  }

  void writeByCopy(InsertOp op) {
    Value window = createWindow(op, op.getDest());
    op.getUpdateMutable().set(
        place(know(createCopy(b, b.getLoc(), op.getUpdate())), window));
  }

  /// Whether `producer` may write `result` over `slot`, which nothing else
  /// touches until `op` stands.
  bool mayWrite(FusedOp producer, OpResult result, Value slot, InsertOp op) {
    SmallVector<AffineMap> maps = producer.getLoopMaps();
    bool pointwise = producer.getFactors().empty() &&
                     llvm::none_of(*producer.getBody(),
                                   llvm::IsaPred<AcrossOp, DotOp, LookupOp>);
    return llvm::all_of(memory.getAccesses(op.getDest(), producer, op),
                        [&](OpOperand *use) {
                          return use->getOwner() == producer && pointwise &&
                                 maps[use->getOperandNumber()] ==
                                     maps[producer.getNumOperands() +
                                          result.getResultNumber()] &&
                                 coincide(use->get(), shapes.getLayout(slot));
                        });
  }

  /// Whether all views of `tensor` would still be views if it had gaps.
  static bool toleratesGaps(Value tensor, ArrayRef<Operation *> checked) {
    return llvm::all_of(tensor.getUsers(), [&](Operation *user) {
      if (isView(user))
        return (!isa<ReshapeOp>(user) || llvm::is_contained(checked, user)) &&
               toleratesGaps(user->getResult(0), checked);
      return true;
    });
  }

  /// The tensor that `dest` would be where `op` stands, if no kernel has
  /// written to it since: `dest` itself, or what it is a view of or was
  /// inserted into.
  Value findEarlier(Value dest, Operation *op,
                    SmallVector<Operation *> &views) {
    while (Operation *source = dest.getDefiningOp()) {
      if (source->isBeforeInBlock(op))
        break;
      if (isa<AllocateOp>(source)) {
        b.setInsertionPoint(op);
        SmallVector<Value> sizes = shapes.materialize(
            b, shapes.getSizes(dest), getTensorType(dest).getShape());
        source->moveBefore(op);
        source->setOperands(sizes);
        break;
      }
      if (isView(source) && !isa<BroadcastOp>(source))
        views.push_back(source);
      else if (!isa<InsertOp>(source))
        return {};
      dest = source->getOperand(isa<InsertOp>(source));
    }
    return dest;
  }

  /// The views, from the last to the first, of `tensor`.
  Value repeat(ArrayRef<Operation *> views, Value tensor) {
    for (Operation *view : llvm::reverse(views)) {
      Value result = view->getResult(0);
      if (auto transpose = dyn_cast<TransposeOp>(view))
        tensor =
            shapes.create<TransposeOp>(b, tensor, transpose.getPermutation());
      else if (auto slice = dyn_cast<SliceOp>(view))
        tensor =
            shapes.slice(b, tensor, shapes.getIndices(slice.getMixedOffsets()),
                         slice.getSteps(), shapes.getSizes(result),
                         slice.getType().getShape());
      else
        tensor = shapes.reshapeLike(b, tensor, result);
    }
    return tensor;
  }

  /// Has the op that computes the update write it where it belongs. That is
  /// `fresh` if nothing else can touch it.
  bool writeDirectly(InsertOp op, bool fresh) {
    SmallVector<Operation *> views, destViews;
    Value source = skipRearrangements(op.getUpdate(), views);
    auto producer = source.getDefiningOp<FusedOp>();
    if (!producer || producer->getBlock() != op->getBlock() || !isMovable ||
        llvm::any_of(shapes.getWindow(op).strides,
                     [](AffineExpr stride) { return getNominal(stride) < 0; }))
      return false;

    OpBuilder::InsertionGuard guard(b);
    Value slot = findEarlier(op.getDest(), producer, destViews);
    if (!slot)
      return false;
    b.setInsertionPointAfter(producer);
    slot = createWindow(op, repeat(destViews, slot));
    for (Operation *view : views)
      if (auto transpose = dyn_cast<TransposeOp>(view))
        slot = shapes.create<TransposeOp>(
            b, slot, invertPermutationVector(transpose.getPermutation()));
      else
        slot = shapes.reshapeLike(b, slot, view->getOperand(0));
    if (!shareBuffer(slot, op.getDest()) ||
        !(shapes.isDense(slot) || toleratesGaps(source, views)) ||
        !(fresh || mayWrite(producer, cast<OpResult>(source), slot, op)))
      return false;
    place(source, slot);
    return true;
  }

  Extents getOrigin(Value tensor) {
    return Extents(getTensorType(tensor).getRank(), b.getAffineConstantExpr(0));
  }

  void visitConcat(ConcatOp op) {
    Value whole = know(AllocateOp::create(
        b, op.getType(),
        shapes.materialize(b, shapes.getSizes(op), op.getType().getShape())));
    Extents offsets = getOrigin(whole);
    for (OpOperand &part : op->getOpOperands()) {
      b.setInsertionPoint(op);
      InsertOp insert = shapes.insert(b, part.get(), whole, offsets);
      AffineExpr &offset = offsets[op.getDimension()];
      offset = offset + shapes.getSizes(part.get())[op.getDimension()];
      b.setInsertionPoint(insert);
      visitInsert(insert);
      whole = know(insert);
    }
    op.replaceAllUsesWith(whole);
    op.erase();
  }

  //===--------------------------------------------------------------------===//
  // Results
  //===--------------------------------------------------------------------===//

  void visitResults(MutableArrayRef<OpOperand> results) {
    SmallVector<Value> homes(results.size());
    for (BlockArgument argument : function.getArguments())
      if (std::optional<unsigned> result = getTiedResult(argument))
        homes[*result] = argument;

    // A result needs a whole buffer. All that is read from arguments is read
    // before any of them is written.
    DenseSet<Value> returned;
    for (auto [result, home] : llvm::zip(results, homes)) {
      Value value = result.get();
      auto type = dyn_cast<RankedTensorType>(value.getType());
      if (!type || !isScalarType(type.getElementType()))
        continue;
      Layout layout = shapes.getLayout(value);
      auto argument = dyn_cast<BlockArgument>(layout.buffer);
      if (home ? argument && !coincide(value, shapes.getLayout(home)) &&
                     (getTiedResult(argument) || !memory.isWritable(home))
               : argument || layout.isIota || !shapes.isDense(value) ||
                     !fills(value, layout.buffer) ||
                     !returned.insert(layout.buffer).second)
        copy(result);
    }

    Operation *end = &*b.getInsertionPoint();
    for (auto [result, home] : llvm::zip(results, homes)) {
      if (!home || coincide(result.get(), shapes.getLayout(home)))
        continue;
      InsertOp insert = shapes.insert(b, result.get(), home, getOrigin(home));
      b.setInsertionPoint(insert);
      if (!shapes.isFree(insert) &&
          (!memory.isWritable(home) ||
           returned.contains(shapes.getLayout(result.get()).buffer) ||
           !writeDirectly(insert, /*fresh=*/false)))
        writeByCopy(insert);
      b.setInsertionPoint(end);
      result.set(shapes.reshapeLike(b, know(insert), result.get()));
    }
  }

  /// Whether the dense `tensor` is all of its `buffer`.
  bool fills(Value tensor, Value buffer) {
    if (shapes.getVolume(tensor) == shapes.getVolume(buffer))
      return true;
    // The run checks that a reshape keeps the number of elements.
    SmallVector<Operation *> views;
    return shapes.getVolume(skipRearrangements(tensor, views)) ==
           shapes.getVolume(buffer);
  }

  func::FuncOp function;
  ShapeAnalysis shapes;
  Memory memory;
  ImplicitLocOpBuilder b;
  DenseSet<Operation *> appending;
  /// Whether sizes can be computed anywhere, and no launch has strides built
  /// in.
  bool isMovable = false;
  /// The ops that stay, even if nothing uses them.
  DenseSet<Operation *> given;
};

struct BufferizePass : bmm::impl::BufferizePassBase<BufferizePass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(bufferize(function)))
        return signalPassFailure();
  }
};
} // namespace

LogicalResult bmm::bufferize(func::FuncOp function) {
  if (function.isExternal())
    return success();
  // Earlier decisions are made again.
  function.walk([](PlaceOp op) {
    if (op.fold(PlaceOp::FoldAdaptor({}, op))) {
      op.replaceAllUsesWith(op.getValue());
      op.erase();
    }
  });
  return Bufferizer(function).run();
}
