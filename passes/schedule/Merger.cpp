//===- Merger.cpp - An op that moves into one with other loops ------------===//

#include "passes/schedule/Merger.h"

#include "mlir/IR/IRMapping.h"
#include "passes/fuse/SharedValues.h"
#include "passes/schedule/Rewrites.h"

using namespace mlir;
using namespace mlir::bmm;

void bmm::collectReads(Value tensor, SmallVectorImpl<OpOperand *> &reads) {
  for (OpOperand &use : tensor.getUses())
    if (isView(use.getOwner()))
      collectReads(use.getOwner()->getResult(0), reads);
    else
      reads.push_back(&use);
}

void bmm::eraseWithViews(Operation *op) {
  while (!op->use_empty())
    eraseWithViews(*op->user_begin());
  op->erase();
}

Merger::Merger(FusedOp host, FusedOp guest, ShapeAnalysis &shapes)
    : host(host), guest(guest), shapes(shapes),
      b(FusedLoc::get(host.getContext(), {host.getLoc(), guest.getLoc()}),
        host.getContext()),
      scalar(b) {
  IRMapping copies;
  host.getRegion().cloneInto(&body, copies);
  Operation *yield = body.front().getTerminator();
  SmallVector<AffineMap> maps = host.getLoopMaps();
  for (auto [use, element] :
       llvm::zip(host.getInputsMutable(),
                 body.getArguments().drop_front(host.getNumSums())))
    inputs.push_back({use.get(), maps[use.getOperandNumber()], element});
  for (auto [result, map, element] : llvm::zip(
           host.getResults(), ArrayRef(maps).drop_front(host.getNumOperands()),
           yield->getOperands())) {
    results.push_back({result, map, element});
    types[result] = getTensorType(result);
  }
  b.setInsertionPointToEnd(&scratch);
  scalar.setInsertionPoint(yield);
}

/// Along each loop of `map`, which must be plain.
Extents Merger::getStrides(Value tensor, AffineMap map) {
  Extents strides(map.getNumDims(), b.getAffineConstantExpr(0));
  for (auto [index, size, stride] :
       llvm::zip(map.getResults(), shapes.getSizes(tensor),
                 shapes.getLayout(tensor).strides))
    if (size != 1)
      strides[cast<AffineDimExpr>(index).getPosition()] = stride;
  return strides;
}

/// Takes both ops to go through their tensor in the order of its memory. That
/// is only a guess, until `read` finds the same elements.
bool Merger::alignLoops(const Slot &shared, OpOperand &use) {
  if (!isPlain(shared.map) || shapes.getLayout(shared.tensor).buffer !=
                                  shapes.getLayout(use.get()).buffer)
    return false;
  auto getOrder = [&](Value tensor, AffineMap map) {
    Extents strides = getStrides(tensor, map);
    auto order =
        llvm::filter_to_vector(llvm::seq(strides.size()),
                               [&](size_t loop) { return strides[loop] != 0; });
    llvm::stable_sort(order, [&](size_t x, size_t y) {
      return getNominal(strides[x]) > getNominal(strides[y]);
    });
    return order;
  };
  space = IterationSpace();
  hostLoops =
      llvm::map_to_vector<4>(shapes.getLoopSizes(host), [&](AffineExpr size) {
        return space.addLoop(size);
      });
  Indexing theirs;
  for (size_t loop : getOrder(shared.tensor, shared.map))
    theirs.push_back(hostLoops[loop]);
  Extents sizes = shapes.getLoopSizes(guest);
  auto order = getOrder(use.get(), guest.getLoopMaps()[use.getOperandNumber()]);
  std::optional<Indexing> own = space.reshape(
      theirs,
      llvm::map_to_vector(order, [&](size_t loop) { return sizes[loop]; }));
  if (!own || order.size() + llvm::count(sizes, 1) != sizes.size())
    return false;
  guestLoops.assign(sizes.size(), {});
  for (auto [loop, leaves] : llvm::zip(order, *own))
    guestLoops[loop] = leaves;
  return true;
}

std::optional<Merger::Restated> Merger::restate(AffineMap map, bool isResult) {
  LoopList all = space.flatten(compose(map, guestLoops));
  Extents sizes = shapes.getLoopSizes(host), kept, indices;
  auto addRun = [&] {
    kept.push_back(sizes[row].floorDiv(length));
    indices.push_back(b.getAffineDimExpr(row).floorDiv(length));
  };
  for (ArrayRef<unsigned> leaves = all; !leaves.empty();) {
    auto *found = llvm::find_if(hostLoops, [&](const LoopList &loop) {
      return llvm::is_contained(space.getLeaves(loop), leaves[0]);
    });
    unsigned loop = found - hostLoops.begin();
    LoopList own = space.getLeaves(*found);
    if (leaves.take_front(own.size()) == ArrayRef(own)) {
      kept.push_back(sizes[loop]);
      indices.push_back(b.getAffineDimExpr(loop));
    } else if (unsigned last = own.pop_back_val();
               isResult && length && loop == row &&
               !llvm::is_contained(all, last) &&
               leaves.take_front(own.size()) == ArrayRef(own)) {
      addRun();
    } else {
      return std::nullopt;
    }
    leaves = leaves.drop_front(own.size());
  }
  if (isResult && length && llvm::none_of(indices, [&](AffineExpr index) {
        return index.isFunctionOfDim(row);
      }))
    addRun();
  return Restated{kept,
                  AffineMap::get(sizes.size(), 0, indices, b.getContext())};
}

/// The new region's element for an operand of the guest, or null.
Value Merger::read(OpOperand &use) {
  std::optional<Restated> restated =
      restate(guest.getLoopMaps()[use.getOperandNumber()], /*isResult=*/false);
  if (!restated)
    return {};
  Value view = shapes.reshape(b, use.get(), restated->sizes);
  Layout layout = shapes.getLayout(view);
  for (const Slot &slot : llvm::concat<Slot>(results, inputs))
    if (Layout other = shapes.getLayout(slot.tensor);
        isPlain(slot.map) && other.buffer == layout.buffer &&
        other.offset == layout.offset &&
        getStrides(slot.tensor, slot.map) == getStrides(view, restated->map))
      return slot.element;

  Operation *source = view.getDefiningOp();
  if (source && source->getBlock() == &scratch)
    source = source->getOperand(0).getDefiningOp();
  if (layout.buffer != shapes.getLayout(use.get()).buffer ||
      (source && !source->isBeforeInBlock(host)))
    return {};
  inputs.push_back(
      {view, restated->map,
       body.addArgument(getTensorType(view).getElementType(), view.getLoc())});
  return inputs.back().element;
}

bool Merger::addResult(OpResult result, Value element) {
  std::optional<Restated> restated = restate(
      guest.getLoopMaps()[guest.getNumOperands() + result.getResultNumber()],
      /*isResult=*/true);
  if (!restated || (!isPlain(restated->map) && !isOfRuns(element)))
    return false;
  types[result] = getTensorType(result).clone(getShape(restated->sizes));
  results.push_back({result, restated->map, element});
  return true;
}

bool Merger::addFold(ValueRange arguments) {
  Value term = arguments[0];
  if (!guest.getPrologue().empty()) {
    Block &prologue = guest.getPrologue().front();
    IRMapping known;
    known.map(prologue.getArguments(), arguments);
    term = cloneScalars(scalar, prologue.back().getOperands(), known)[0];
  }
  std::optional<Restated> summed =
      restate(AffineMap::get(guest.getNumLoops(), 0,
                             b.getAffineDimExpr(*guest.findSummedLoop())),
              /*isResult=*/false);
  if (!summed || summed->sizes.empty())
    return false;
  auto loops = llvm::map_to_vector(summed->map.getResults(), [](auto loop) {
    return int64_t(cast<AffineDimExpr>(loop).getPosition());
  });
  if (!host.isChain() &&
      llvm::is_contained(loops,
                         (*body.getOps<AcrossOp>().begin()).getLoops()[0]))
    return false;
  Value total =
      AcrossOp::create(scalar, guest.getCombiner(), loops, widen(scalar, term));
  keepRounding(term);
  return addResult(
      guest->getResult(0),
      repeatCasts(scalar, total, guest.getBody()->back().getOperand(0)));
}

bool Merger::addRuns(ValueRange arguments) {
  IRMapping known;
  known.map(guest.getBody()->getArguments(), arguments);
  for (Operation &op : guest.getBody()->without_terminator())
    if (auto across = dyn_cast<AcrossOp>(op))
      known.map(across.getResult(),
                WithinOp::create(scalar, across.getCombiner(), length, row,
                                 known.lookup(across.getValue())));
    else
      scalar.clone(op, known);
  return llvm::all_of(guest.getResults(), [&](OpResult result) {
    return addResult(result, known.lookup(guest.getBody()->back().getOperand(
                                 result.getResultNumber())));
  });
}

bool Merger::findRow() {
  int64_t own = (*guest.getBody()->getOps<AcrossOp>().begin()).getLoops()[0];
  LoopList leaves = space.getLeaves(guestLoops[own]);
  length = guest.getStaticSizes()[own];
  row = llvm::find_if(hostLoops,
                      [&](const LoopList &loop) {
                        return !loop.empty() &&
                               space.getLeaves(loop).back() == leaves[0];
                      }) -
        hostLoops.begin();
  return leaves.size() == 1 && row < hostLoops.size() &&
         host.getStaticSizes()[row] > 0 &&
         (host.isProduct() ||
          (*body.getOps<AcrossOp>().begin()).getLoops()[0] == int64_t(row));
}

bool Merger::isStillRead(Value result) const {
  SmallVector<OpOperand *> reads;
  collectReads(result, reads);
  return llvm::any_of(reads,
                      [&](OpOperand *use) { return use->getOwner() != guest; });
}

/// False if anything but views reads `source` before the host is done.
bool Merger::findEarlyViews(Operation *source) {
  return llvm::all_of(source->getUsers(), [&](Operation *user) {
    if (user->getBlock() == host->getBlock() && host->isBeforeInBlock(user))
      return true;
    earlyViews.push_back(user);
    return isView(user) && findEarlyViews(user);
  });
}

FusedOp Merger::build() {
  bool folds = !guest.getFactors().empty();
  // A row op's inputs have all of its loops, as the results of any host do.
  SmallVector<Slot> shared = results;
  if (folds && !host.isChain())
    shared.append(inputs);
  llvm::SmallBitVector whole = host.getRegionLoops();
  bool isAligned = llvm::any_of(shared, [&](const Slot &slot) {
    return (host.isChain() ||
            llvm::all_of(whole.set_bits(),
                         [&](unsigned loop) {
                           return slot.map.isFunctionOfDim(loop) ||
                                  shapes.getLoopSizes(host)[loop] == 1;
                         })) &&
           llvm::any_of(guest->getOpOperands(),
                        [&](OpOperand &use) { return alignLoops(slot, use); });
  });
  if (!isAligned || !findEarlyViews(guest) || (!folds && !findRow()))
    return nullptr;
  auto arguments = llvm::map_to_vector(
      guest->getOpOperands(), [&](OpOperand &use) { return read(use); });
  if (llvm::is_contained(arguments, Value()) ||
      !(folds ? addFold(arguments) : addRuns(arguments)))
    return nullptr;

  if (!folds)
    llvm::erase_if(results, [&](const Slot &slot) {
      return slot.tensor.getDefiningOp() == host && !isStillRead(slot.tensor);
    });
  // Kernels order their loops by the first result.
  std::stable_partition(results.begin(), results.end(),
                        [](const Slot &slot) { return isPlain(slot.map); });
  return create(arguments);
}

FusedOp Merger::create(ValueRange arguments) {
  unsigned before = host.getNumOperands() - host.getInputs().size();
  SmallVector<AffineMap> maps = host.getLoopMaps();
  maps.truncate(before);
  for (const Slot &slot : llvm::concat<Slot>(inputs, results))
    maps.push_back(slot.map);
  body.front().back().setOperands(
      llvm::map_to_vector(results, std::mem_fn(&Slot::element)));
  // What was read from memory keeps the bits that it had there.
  for (Value element : llvm::SetVector<Value>(llvm::from_range, arguments))
    keepRounding(element);
  merged = FusedOp::create(
      b,
      llvm::map_to_vector(
          results,
          [&](const Slot &slot) -> Type { return types[slot.tensor]; }),
      host.getFactors(), host.getModifiers(), host.getEnds(),
      llvm::map_to_vector(inputs, std::mem_fn(&Slot::tensor)),
      b.getAffineMapArrayAttr(maps), host.getPrecision(), ScheduleAttr(),
      Combiner::Add, /*each=*/false, ArrayAttr(), host.getCutAttr());
  merged.getRegion().takeBody(body);
  IRMapping copies;
  host.getPrologue().cloneInto(&merged.getPrologue(), copies);
  (void)shapes.visit(merged);
  return merged;
}

void Merger::commit() {
  auto views = llvm::map_to_vector(merged.getResults(), [&](OpResult result) {
    return shapes.reshapeLike(b, result,
                              results[result.getResultNumber()].tensor);
  });
  host->getBlock()->getOperations().splice(host->getIterator(),
                                           scratch.getOperations());
  for (Operation *view : earlyViews)
    view->moveBefore(host);
  for (auto [slot, view] : llvm::zip(results, views))
    shapes.replace(slot.tensor, view);
  guest.erase();
  eraseWithViews(host);
}
