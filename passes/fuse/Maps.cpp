//===- Maps.cpp - Pointwise ops that share a kernel -----------------------===//

#include "passes/fuse/Maps.h"

#include "mlir/IR/IRMapping.h"
#include "passes/fuse/Group.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace mlir::bmm;

/// Whether `op` is pointwise, and has a dimension of each result for each loop.
static bool isMap(FusedOp op) {
  return op.getFactors().empty() &&
         llvm::none_of(*op.getBody(),
                       llvm::IsaPred<AcrossOp, DotOp, UpdateOp>) &&
         llvm::all_of(llvm::drop_begin(op.getLoopMaps(), op.getNumOperands()),
                      [](AffineMap map) { return map.isIdentity(); });
}

/// Adds the views of `source` that stand before `op`, in their order. Fails if
/// anything else there reads it, or `op` reads one of them.
static LogicalResult collectViews(Operation *source, Operation *op,
                                  SmallVectorImpl<Operation *> &views) {
  for (Operation *user : source->getUsers()) {
    if (user->getBlock() != op->getBlock() || (user == op && isView(source)))
      return failure();
    if (user->isBeforeInBlock(op) &&
        (!isView(user) ||
         failed(collectViews(views.emplace_back(user), op, views))))
      return failure();
  }
  return success();
}

/// Moves the ops that only compute single elements for the caller, such as a
/// counter, to the end. There they merge, and nothing reads the old values.
static void sinkScalars(Block &block) {
  Operation *end = block.getTerminator();
  for (FusedOp op : llvm::to_vector(block.getOps<FusedOp>()))
    if (isMap(op) && op.getNumLoops() == 0 &&
        llvm::all_of(op->getUsers(),
                     [&](Operation *user) { return user == end; }))
      op->moveBefore(end);
}

namespace {
class MapMerger {
public:
  explicit MapMerger(ShapeAnalysis &shapes) : shapes(shapes) {}

  void visit(FusedOp op) {
    if (!isMap(op)) {
      open.clear();
      scalars = nullptr;
      return;
    }
    if (op.getNumLoops() == 0) {
      bool joins = scalars && fit(scalars, op) &&
                   llvm::all_of(op.getOperands(), [&](Value operand) {
                     Operation *source = operand.getDefiningOp();
                     return !source || !scalars->isBeforeInBlock(source);
                   });
      scalars = joins ? merge(scalars, op, scalars) : op;
      return;
    }
    while (FusedOp source = takeSource(op))
      op = merge(source, op, op);
    open.insert(op);
  }

private:
  /// Whether `second` can take the values of `first` from registers.
  bool fit(FusedOp first, FusedOp second) const {
    for (auto [operand, map] :
         llvm::zip(second.getOperands(), second.getLoopMaps()))
      if (operand.getDefiningOp() == first && !map.isIdentity())
        return false;
    return shapes.getLoopSizes(first) == shapes.getLoopSizes(second) &&
           Group::fits(first.getBody()->getOperations().size() +
                           second.getBody()->getOperations().size(),
                       first.getNumOperands() + second.getNumOperands(),
                       first.getNumResults() + second.getNumResults(),
                       first.getNumLoops());
  }

  /// The open maps that give `op` an operand, and then those that read all of
  /// one as it does.
  SmallVector<FusedOp> findSources(FusedOp op) const {
    SmallVector<FusedOp> sources;
    for (Value operand : op.getOperands())
      if (open.contains(operand.getDefiningOp()))
        sources.push_back(operand.getDefiningOp<FusedOp>());
    auto readsAll = [](OpOperand &use) {
      return cast<FusedOp>(use.getOwner())
          .getLoopMaps()[use.getOperandNumber()]
          .isIdentity();
    };
    for (OpOperand &own : op->getOpOperands())
      if (readsAll(own) && !own.get().getDefiningOp<IotaOp>())
        for (OpOperand &use : own.get().getUses())
          if (open.contains(use.getOwner()) && readsAll(use))
            sources.push_back(cast<FusedOp>(use.getOwner()));
    return sources;
  }

  /// The first of those that can join `op`. Its views are moved behind `op`.
  FusedOp takeSource(FusedOp op) const {
    for (FusedOp source : findSources(op)) {
      SmallVector<Operation *> views;
      if (!fit(source, op) || failed(collectViews(source, op, views)))
        continue;
      for (Operation *view : llvm::reverse(views))
        view->moveAfter(op);
      return source;
    }
    return nullptr;
  }

  /// One op, at `place`, with the results of both that others read.
  FusedOp merge(FusedOp first, FusedOp second, Operation *place) {
    ImplicitLocOpBuilder b(
        FusedLoc::get(first.getContext(), {first.getLoc(), second.getLoc()}),
        first.getContext());
    auto body = std::make_unique<Block>();
    b.setInsertionPointToEnd(body.get());
    llvm::MapVector<std::pair<Value, AffineMap>, Value> arguments;
    SmallVector<Value> results, elements;
    IRMapping known;
    for (FusedOp op : {first, second}) {
      for (auto [operand, map, own] :
           llvm::zip(op.getOperands(), op.getLoopMaps(),
                     op.getBody()->getArguments())) {
        if (!known.contains(operand) && !arguments.contains({operand, map}))
          arguments[{operand, map}] =
              body->addArgument(own.getType(), b.getLoc());
        known.map(own, known.contains(operand) ? known.lookup(operand)
                                               : arguments[{operand, map}]);
      }
      for (auto [result, element] : llvm::zip(
               op.getResults(),
               cloneScalars(b, op.getBody()->getTerminator()->getOperands(),
                            known))) {
        known.map(result, element);
        if (op == second ||
            !llvm::all_of(result.getUsers(),
                          [&](Operation *user) { return user == second; })) {
          results.push_back(result);
          elements.push_back(element);
        }
      }
    }
    YieldOp::create(b, elements);

    SmallVector<Value> inputs;
    SmallVector<AffineMap> maps;
    for (auto [input, map] : llvm::make_first_range(arguments)) {
      inputs.push_back(input);
      maps.push_back(map);
    }
    maps.append(results.size(), first.getLoopMaps().back());
    b.setInsertionPoint(place);
    auto merged = FusedOp::create(b, ValueRange(results).getTypes(),
                                  ValueRange(), ValueRange(), inputs, maps);
    merged.getRegion().push_back(body.release());
    (void)shapes.visit(merged);
    for (auto [result, own] : llvm::zip(results, merged.getResults()))
      result.replaceAllUsesWith(own);
    open.erase(first);
    second.erase();
    first.erase();
    return merged;
  }

  ShapeAnalysis &shapes;
  /// The maps since the last other kernel, and the last of one element.
  DenseSet<Operation *> open;
  FusedOp scalars;
};
} // namespace

LogicalResult bmm::mergeMaps(func::FuncOp function) {
  if (function.isExternal())
    return success();
  ShapeAnalysis shapes(function);
  if (failed(shapes.run()))
    return failure();
  sinkScalars(function.front());
  MapMerger merger(shapes);
  for (FusedOp op : llvm::to_vector(function.front().getOps<FusedOp>()))
    merger.visit(op);
  return success();
}
