//===- Tracer.cpp - Writing several ops as one region ---------------------===//

#include "passes/fuse/Tracer.h"

#include "passes/analysis/Traits.h"
#include "passes/fuse/Group.h"
#include "passes/fuse/Windows.h"

using namespace mlir;
using namespace mlir::bmm;

bool bmm::isNarrow(AffineExpr size) {
  int64_t width = getConstant(size).value_or(0);
  return width >= 2 && width <= kMaxChainWidth;
}

bool bmm::asksForSize(Operation *op) {
  auto dim = dyn_cast<tensor::DimOp>(op);
  return dim && dim.getConstantIndex();
}

bool bmm::canJoinChain(Operation *op) {
  auto pointwise = dyn_cast<PointwiseOp>(op);
  return isa<TransposeOp, ReshapeOp, BroadcastOp, ReduceOp>(op) ||
         (pointwise && pointwise.getBody()->getOps<LookupOp>().empty());
}

Tracer::Tracer(const Members &members, Value tensor, MatmulOpInterface outer,
               ShapeAnalysis &shapes)
    : members(members), shapes(shapes),
      loc(FusedLoc::get(
          tensor.getContext(),
          llvm::map_to_vector(members, std::mem_fn(&Operation::getLoc)))),
      factorType(getElementTypeOrSelf(outer.getLhs())),
      whole{tensor, llvm::map_to_vector<4>(
                        shapes.getSizes(tensor),
                        [&](AffineExpr size) { return space.addLoop(size); })},
      streamed(addSummedLoop(outer)), streamer(loc, streamed) {}

unsigned Tracer::addSummedLoop(MatmulOpInterface product) {
  LoopList loop = space.addLoop(shapes.getLoopSizes(product).back());
  space.keepWhole(loop);
  return loop[0];
}

Value Tracer::addArgument(const Read &read) {
  reads.push_back(read);
  return streamer.addArgument(getElementTypeOrSelf(read.tensor),
                              follows(read, streamed));
}

Value Tracer::trace(const Read &read) {
  for (auto &[indexing, element] : traced[read.tensor])
    if (space.isSame(indexing, read.indexing))
      return element;
  Value element = compute(read);
  if (element)
    traced[read.tensor].emplace_back(read.indexing, element);
  return element;
}

Value Tracer::compute(const Read &read) {
  Operation *op = read.tensor.getDefiningOp();
  bool isMember = members.contains(op);
  if (std::optional<Read> source = lookBehind(read))
    return trace(*source);
  if (auto pointwise = dyn_cast_or_null<PointwiseOp>(op);
      pointwise && (isMember || isWorthRecomputing(pointwise, read))) {
    SmallVector<Value> elements;
    for (unsigned number : llvm::seq(op->getNumOperands()))
      if (!elements.emplace_back(
              trace(getOperand(pointwise, number, read.indexing))))
        return {};
    return streamer.apply(pointwise, elements);
  }
  if (!isMember)
    return addArgument(read);
  if (auto product = dyn_cast<MatmulOpInterface>(op))
    return traceProduct(product, read.indexing);
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return traceReduction(reduce, read);
  return streamer.refuse("a reshape between them mixes their loops");
}

/// The same element of the input, if `read` is of a view that loops can
/// follow.
std::optional<Tracer::Read> Tracer::lookBehind(const Read &read) {
  Operation *view = read.tensor.getDefiningOp();
  if (!isView(view) || isa<SliceOp>(view))
    return std::nullopt;
  Read source{view->getOperand(0)};
  if (auto broadcast = dyn_cast<BroadcastOp>(view)) {
    for (auto [size, dim] : llvm::zip(getTensorType(source.tensor).getShape(),
                                      broadcast.getDimensions()))
      source.indexing.push_back(size == 1 ? LoopList() : read.indexing[dim]);
    return source;
  }
  IterationSpace trial = space;
  std::optional<Indexing> indexing =
      invertView(view, read.indexing, trial, shapes);
  if (!indexing)
    return std::nullopt;
  space = trial;
  source.indexing = *indexing;
  return source;
}

/// Masks and indices are, and so is whatever short formula spares a tensor as
/// large as the scores.
bool Tracer::isWorthRecomputing(PointwiseOp op, const Read &read) {
  constexpr int64_t kCheap = 6, kMaxRecomputed = 24;
  auto isInteger = [](Value tensor) {
    return getElementTypeOrSelf(tensor).isInteger();
  };
  return countOps(op.getBody()) <= kCheap &&
         op.getBody()->getOps<LookupOp>().empty() &&
         (isInteger(op) || llvm::all_of(op.getInputs(), isInteger) ||
          (isLarge(read) && op->hasOneUse())) &&
         ++recomputed <= kMaxRecomputed;
}

void Tracer::findFactor(Read &read, unsigned inner, double *scale) {
  while (true) {
    std::optional<Read> source = lookBehind(read);
    double factor = 1;
    if (auto op = read.tensor.getDefiningOp<PointwiseOp>();
        op && scale && op->getNumOperands() == 1) {
      Value element;
      std::tie(element, factor) =
          peelScale(op.getBody()->getTerminator()->getOperand(0));
      if (isa<BlockArgument>(element) && isHalf(element.getType()) &&
          element.getType() == factorType &&
          (op.getType().getElementType().isF32() ||
           op.getType().getElementType() == element.getType()))
        source = getOperand(op, 0, read.indexing);
    }
    if (!source ||
        llvm::any_of(ArrayRef({inner, streamed}), [&](unsigned loop) {
          return follows(read, loop) != follows(*source, loop);
        }))
      return;
    read = *source;
    if (scale)
      *scale *= factor;
  }
}

std::optional<Tracer::Factors> Tracer::findFactors(MatmulOpInterface op,
                                                   const Indexing &loops) {
  Factors factors{getOperand(op, 0, loops), getOperand(op, 1, loops)};
  auto &[lhs, rhs, scale] = factors;
  if (follows(lhs, streamed) == follows(rhs, streamed)) {
    streamer.refuse("the second one sums no rows or columns of the first");
    return std::nullopt;
  }
  if (follows(lhs, streamed))
    std::swap(lhs, rhs);
  findFactor(lhs, loops.back()[0], &scale);
  findFactor(rhs, loops.back()[0], &scale);
  if (getElementTypeOrSelf(lhs.tensor) != factorType ||
      getElementTypeOrSelf(rhs.tensor) != factorType ||
      !std::isnormal(float(scale))) {
    streamer.refuse("their factors are not all of one type");
    return std::nullopt;
  }
  return factors;
}

std::unique_ptr<Block> Tracer::finish(ArrayRef<Read> results) {
  // They bound a kernel's parameters, and the time to compile it.
  constexpr size_t kMaxLoops = 10, kMaxScalarOps = 160;
  SmallVector<Value> elements;
  for (const Read &result : results)
    if (!elements.emplace_back(trace(result)))
      return nullptr;
  LoopList loops = space.getLoops();
  if (!llvm::all_of(loops, [&](unsigned loop) {
        return llvm::any_of(reads,
                            [&](Read &read) { return follows(read, loop); });
      }))
    streamer.refuse("its result only repeats along a loop");
  if (reads.size() > Group::kMaxInputs || loops.size() > kMaxLoops)
    streamer.refuse("it has too many inputs or loops");
  std::unique_ptr<Block> body = streamer.finish(elements, [&](int64_t loop) {
    return llvm::find(loops, loop) - loops.begin();
  });
  if (body && body->getOperations().size() > kMaxScalarOps)
    streamer.refuse("its code is too long");
  return streamer.obstacle.empty() ? std::move(body) : nullptr;
}

static Operation *findLast(ArrayRef<Value> tensors) {
  return llvm::max_element(tensors,
                           [](Value a, Value b) {
                             return a.getDefiningOp()->isBeforeInBlock(
                                 b.getDefiningOp());
                           })
      ->getDefiningOp();
}

/// The ops before `end` that need the elements of `tensors`, in their order.
static SmallVector<Operation *> findUsersBefore(Operation *end,
                                                ValueRange tensors) {
  Members users;
  auto addUsers = [&](ValueRange values) {
    for (Value value : values)
      for (Operation *user : value.getUsers())
        if (Operation *own = end->getBlock()->findAncestorOpInBlock(*user);
            own && own->isBeforeInBlock(end) && !asksForSize(own))
          users.insert(own);
  };
  addUsers(tensors);
  for (size_t next = 0; next < users.size(); ++next)
    addUsers(users[next]->getResults());
  SmallVector<Operation *> sorted(users.getArrayRef());
  llvm::sort(sorted, std::mem_fn(&Operation::isBeforeInBlock));
  return sorted;
}

std::variant<Traced, StringRef> Tracer::emit(std::unique_ptr<Block> body,
                                             ArrayRef<Read> results) {
  auto tensors = llvm::map_to_vector<3>(results, std::mem_fn(&Read::tensor));
  Operation *last = findLast(tensors);
  SmallVector<Operation *> early = findUsersBefore(last, tensors);
  if (llvm::any_of(reads, [&](const Read &read) {
        return llvm::is_contained(early, read.tensor.getDefiningOp());
      }))
    return "it would need one of its own results";

  ImplicitLocOpBuilder b(loc, last);
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  for (auto &[tensor, indexing, gather, isTable] : reads) {
    if (gather)
      tensor = isTable ? gather->createTable(b, shapes)
                       : gather->createRows(b, shapes);
    Expanded own = expand(space, shapes, tensor, indexing, isTable);
    inputs.push_back(shapes.reshape(b, tensor, own.sizes, own.shape));
    maps.push_back(own.map);
  }
  SmallVector<Type> types;
  for (const Read &result : results) {
    Expanded own = expand(space, shapes, result.tensor, result.indexing);
    maps.push_back(own.map);
    types.push_back(getTensorType(result.tensor).clone(own.shape));
  }
  auto op = FusedOp::create(b, types, ValueRange(), ValueRange(), inputs, maps);
  op.getRegion().push_back(body.release());
  (void)shapes.visit(op);
  return Traced{op, tensors};
}

SmallVector<Operation *> bmm::replaceMembers(const Traced &traced,
                                             Members members,
                                             ShapeAnalysis &shapes) {
  FusedOp chain = traced.op;
  if (std::optional<Braid> braid = Braid::match(*chain.getBody());
      !braid || !braid->tapped)
    addWindow(chain, shapes);
  ImplicitLocOpBuilder b(chain.getLoc(), chain);
  for (Operation *op : members)
    for (Operation *user : llvm::to_vector(op->getUsers()))
      if (asksForSize(user)) {
        b.setInsertionPoint(user);
        user->replaceAllUsesWith(ValueRange(
            shapes.materialize(b, shapes.getIndex(user->getResult(0)))));
        user->erase();
      }

  Operation *last = findLast(traced.tensors);
  SmallVector<Operation *> early = findUsersBefore(last, traced.tensors);
  b.setInsertionPoint(last);
  for (auto [tensor, result] : llvm::zip(traced.tensors, chain.getResults()))
    Value(tensor).replaceAllUsesWith(shapes.reshapeLike(b, result, tensor));
  for (Operation *user : early)
    user->moveBefore(last);

  // What only the members read, and the chain recomputes, goes too.
  SmallVector<Operation *> erased;
  for (Members pending = members; !pending.empty();) {
    Operation *op = pending.pop_back_val();
    if (!op->use_empty())
      continue;
    for (Value operand : op->getOperands())
      if (Operation *source = operand.getDefiningOp();
          source && source->getBlock() == chain->getBlock() &&
          (isa<PointwiseOp>(source) || isView(source) ||
           members.contains(source)))
        pending.insert(source);
    erased.push_back(op);
    op->erase();
  }
  return erased;
}
