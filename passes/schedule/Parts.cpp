//===- Parts.cpp - Sums and reductions that take two kernels --------------===//

#include "passes/schedule/Rewrites.h"

#include "mlir/IR/IRMapping.h"
#include "passes/families/Families.h"

using namespace mlir;
using namespace mlir::bmm;

SmallVector<AffineMap> bmm::dropUnusedLoops(ArrayRef<AffineMap> maps) {
  llvm::SmallBitVector unused = getUnusedDimsBitVector(maps);
  return llvm::map_to_vector(
      maps, [&](AffineMap map) { return compressDims(map, unused); });
}
using llvm::SmallBitVector;

/// The `chosen` loops in the order of `problem`, after those of size 1. A
/// tensor of them is contiguous along N, and lets the same loops merge.
static SmallVector<int64_t> putInOrder(SmallBitVector chosen,
                                       const Problem &problem) {
  SmallVector<int64_t> ordered;
  for (ArrayRef<int64_t> merged : problem.loops)
    for (int64_t loop : merged)
      if (chosen[loop]) {
        chosen.reset(loop);
        ordered.push_back(loop);
      }
  ordered.insert(ordered.begin(), chosen.set_bits_begin(),
                 chosen.set_bits_end());
  return ordered;
}

static SmallBitVector getFollowed(ArrayRef<AffineMap> maps) {
  return ~getUnusedDimsBitVector(maps);
}

/// `maps` with a further loop.
static SmallVector<AffineMap> addLoop(ArrayRef<AffineMap> maps) {
  return llvm::map_to_vector(maps, [](AffineMap map) {
    return AffineMap::get(map.getNumDims() + 1, map.getNumSymbols(),
                          map.getResults(), map.getContext());
  });
}

static RankedTensorType getTypeOver(ArrayRef<AffineExpr> sizes,
                                    ArrayRef<int64_t> loops, Type element) {
  return RankedTensorType::get(
      getShape(llvm::map_to_vector(loops,
                                   [&](int64_t loop) { return sizes[loop]; })),
      element);
}

static AffineMap getMap(unsigned count, ArrayRef<int64_t> loops,
                        MLIRContext *context) {
  return AffineMap::getMultiDimMapWithTargets(
      count, llvm::to_vector_of<unsigned>(loops), context);
}

/// Gives `op` a region that yields its sums.
static void yieldSums(FusedOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op.getContext());
  Block *body = b.createBlock(&op.getRegion());
  for (Type element : getElementTypes(op.getResults()))
    body->addArgument(element, op.getLoc());
  YieldOp::create(b, body->getArguments());
}

/// Gives `op`, whose inputs end with the reductions of each part of `chain`, a
/// region that merges those along `loop` by the rule that streams them.
static void mergeParts(FusedOp op, const Chain &chain, int64_t loop) {
  Block *body = op.getBody();
  auto b = ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), body);
  SmallVector<Value> whole = chain.getReductions();
  auto parts = llvm::map_to_vector(whole, [&](Value value) -> Value {
    return body->addArgument(value.getType(), op.getLoc());
  });
  Value peak, shrink, isEmpty;
  auto constant = [&](float number) {
    return arith::ConstantOp::create(b, b.getF32FloatAttr(number));
  };
  if (chain.peak) {
    peak = AcrossOp::create(b, Combiner::Max, ArrayRef(loop), parts[1]);
    shrink = math::ExpOp::create(b, arith::SubFOp::create(b, parts[1], peak));
    isEmpty = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, parts[1],
                                    constant(-INFINITY));
  }
  for (auto [value, part] : llvm::zip(whole, parts)) {
    if (peak && value == whole[1]) {
      value.replaceAllUsesWith(peak);
      continue;
    }
    // The sums of a part that is wholly hidden are NaN.
    Value term =
        peak ? arith::MulFOp::create(
                   b, arith::SelectOp::create(b, isEmpty, constant(0), part),
                   shrink)
             : part;
    value.replaceAllUsesWith(
        AcrossOp::create(b, Combiner::Add, ArrayRef(loop), term));
  }
  for (DotOp dot : {chain.outer, chain.inner}) {
    dot.erase();
    eraseUnusedOps(*body);
  }
}

/// Drops the inputs of `op` that its region does not use, and the loops that
/// then nothing follows.
static void dropUnusedInputs(FusedOp op) {
  SmallVector<AffineMap> maps = op.getLoopMaps();
  for (unsigned input : llvm::reverse(llvm::seq(op.getNumOperands())))
    if (op.getBody()->getArgument(input).use_empty()) {
      op.getBody()->eraseArgument(input);
      op.getInputsMutable().erase(input);
      maps.erase(maps.begin() + input);
    }
  op.setMapsAttr(Builder(op).getAffineMapArrayAttr(dropUnusedLoops(maps)));
}

/// The parts become the rows of `op`.
static FusedOp separateChain(FusedOp op, ShapeAnalysis &shapes, int64_t step,
                             int64_t most) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Chain chain = *Chain::match(*op.getBody());
  auto streamed = int64_t(chain.outer.getLoop());
  auto parts =
      b.getAttr<PartsAttr>(b.getDenseI64ArrayAttr(streamed), step, most);
  Extents sizes = shapes.getLoopSizes(op);
  sizes.push_back(parts.count(sizes[streamed]));

  Problem problem = Problem::get(op, shapes);
  SmallVector<AffineMap> maps = addLoop(op.getLoopMaps()), between;
  SmallBitVector kept = getFollowed(maps.back());
  SmallVector<Type> types;
  for (Value reduction : chain.getReductions()) {
    SmallVector<int64_t> dims = putInOrder(kept, problem);
    // Blocks that wrote single elements of the same lines would delay each
    // other.
    dims.insert(types.empty() ? dims.begin() : dims.end(),
                std::ssize(sizes) - 1);
    between.push_back(getMap(sizes.size(), dims, b.getContext()));
    types.push_back(getTypeOver(sizes, dims, reduction.getType()));
    // The peak and the total are the same for a whole row.
    for (int64_t loop : along(problem.loops, Axis::N))
      kept.reset(loop);
  }
  ArrayRef<AffineMap> read = ArrayRef(maps).take_front(op.getNumOperands());
  auto sums = FusedOp::create(
      b, types, ValueRange(), ValueRange(), op.getInputs(),
      llvm::to_vector(llvm::concat<const AffineMap>(read, between)));
  sums.setPartsAttr(b.getArrayAttr(parts));
  IRMapping mapping;
  op.getRegion().cloneInto(&sums.getRegion(), mapping);
  sums.getBody()->getTerminator()->setOperands(
      Chain::match(*sums.getBody())->getReductions());
  eraseUnusedOps(*sums.getBody());
  (void)shapes.visit(sums);

  maps.insert(maps.begin() + op.getNumOperands(), between.begin(),
              between.end());
  op.setMapsAttr(b.getAffineMapArrayAttr(maps));
  op.getInputsMutable().append(sums.getResults());
  mergeParts(op, chain, std::ssize(sizes) - 3);
  dropUnusedInputs(op);
  op.removeScheduleAttr();
  shapes.revisit(op);
  return sums;
}

FusedOp bmm::separateSums(FusedOp op, ShapeAnalysis &shapes, int64_t step,
                          int64_t most) {
  if (op.isChain())
    return separateChain(op, shapes, step, most);
  ImplicitLocOpBuilder b(op.getLoc(), op);
  size_t read = op.getFactors().size() + op.getModifiers().size();
  SmallVector<AffineMap> maps = op.getLoopMaps();
  SmallBitVector followed = getFollowed(ArrayRef(maps).take_front(read));
  SmallVector<int64_t> dims =
      putInOrder(followed & op.getRegionLoops(), Problem::get(op, shapes));
  Extents sizes = shapes.getLoopSizes(op);
  PartsAttr parts;
  if (most) {
    std::optional<unsigned> k = op.findSummedLoop();
    // The new op has only the loops that its operands follow.
    SmallVector<int64_t> of;
    if (k)
      of.push_back(int64_t(followed.reset(*k, followed.size()).count()));
    parts = b.getAttr<PartsAttr>(b.getDenseI64ArrayAttr(of), step, most);
    dims.insert(dims.begin(), std::ssize(sizes));
    sizes.push_back(parts.count(k ? sizes[*k] : b.getAffineConstantExpr(1)));
    maps = addLoop(maps);
  }

  unsigned count = op.getNumSums();
  SmallVector<AffineMap> between(count,
                                 getMap(sizes.size(), dims, b.getContext()));
  ArrayRef<AffineMap> before = ArrayRef(maps).take_front(read),
                      after = ArrayRef(maps).drop_front(read);
  auto sums = FusedOp::create(
      b,
      SmallVector<Type>(
          count, getTypeOver(sizes, dims, getSumType(op.getFactorType()))),
      op.getFactors(), op.getModifiers(), ValueRange(),
      dropUnusedLoops(
          llvm::to_vector(llvm::concat<const AffineMap>(before, between))));
  sums.setPrecision(op.getPrecision());
  sums.setCombiner(op.getCombiner());
  sums.setEach(op.getEach());
  if (parts)
    sums.setPartsAttr(b.getArrayAttr(parts));
  sums.getPrologue().takeBody(op.getPrologue());
  yieldSums(sums);
  (void)shapes.visit(sums);

  op.getModifiersMutable().clear();
  op.getFactorsMutable().assign(sums.getResults());
  op.setMapsAttr(b.getAffineMapArrayAttr(dropUnusedLoops(
      llvm::to_vector(llvm::concat<const AffineMap>(between, after)))));
  op.setPrecision(Precision::Full);
  op.setEach(count > 1);
  op.removeScheduleAttr();
  shapes.revisit(op);
  return sums;
}

/// Has `op` reduce `result` in parts of `span` along the loops `of`.
static FusedOp separateFold(FusedOp op, OpResult result, ArrayRef<int64_t> of,
                            int64_t span, const Problem &problem,
                            ShapeAnalysis &shapes) {
  ImplicitLocOpBuilder b(op.getLoc(), op.getBody()->getTerminator());
  unsigned number = result.getResultNumber();
  auto across = cast<AcrossOp>(op.getFold(number));
  Value converted = op.getBody()->getTerminator()->getOperand(number);
  op.getBody()->getTerminator()->setOperand(
      number, AcrossOp::create(b, across.getCombiner(), of, across.getValue()));

  // The parts' dimensions: their number, the other loops to reduce, the
  // result's.
  SmallVector<AffineMap> maps = addLoop(op.getLoopMaps());
  AffineMap &map = maps[op.getNumOperands() + number], finished = map;
  SmallBitVector others(map.getNumDims());
  for (int64_t loop : across.getLoops())
    others[loop] = !llvm::is_contained(of, loop);
  Extents sizes = shapes.getLoopSizes(op);
  auto getVolume = [&](ArrayRef<int64_t> loops) {
    return bmm::getVolume(
        llvm::map_to_vector(loops, [&](int64_t loop) { return sizes[loop]; }),
        b.getContext());
  };
  SmallVector<int64_t> dims = {std::ssize(sizes)},
                       kept = putInOrder(getFollowed(map), problem);
  dims.append(putInOrder(others, problem));
  auto parts = b.getAttr<PartsAttr>(b.getDenseI64ArrayAttr(of), span, 0);
  sizes.push_back(parts.count(getVolume(of)));
  Extents flat = {getVolume(dims)};
  for (int64_t loop : kept)
    flat.push_back(sizes[loop]);
  dims.append(kept);
  kept.insert(kept.begin(), dims[0]);
  map = getMap(sizes.size(), dims, b.getContext());

  SmallVector<Attribute> all(op.getParts() ? op.getParts()->getValue()
                                           : ArrayRef<Attribute>());
  all.push_back(parts);
  op.setPartsAttr(b.getArrayAttr(all));
  op.setMapsAttr(b.getAffineMapArrayAttr(maps));
  Type type = result.getType();
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
  result.setType(getTypeOver(sizes, dims, across.getType()));
  (void)shapes.visit(op);

  b.setInsertionPointAfter(op);
  auto finish = FusedOp::create(
      b, type, shapes.reshape(b, result, flat), ValueRange(), ValueRange(),
      dropUnusedLoops({getMap(sizes.size(), kept, b.getContext()), finished}));
  finish.setCombiner(across.getCombiner());
  Value total =
      b.createBlock(&finish.getRegion(), {}, across.getType(), b.getLoc())
          ->getArgument(0);
  YieldOp::create(b, repeatCasts(b, total, converted));
  for (OpOperand *use : uses)
    use->set(finish.getResult(0));
  shapes.revisit(finish);
  return finish;
}

SmallVector<FusedOp> bmm::separateFolds(FusedOp op, const Schedule &schedule,
                                        ShapeAnalysis &shapes) {
  Problem problem = Problem::get(op, shapes);
  if (schedule.swap)
    problem.transpose();
  SmallVector<FusedOp> finishes;
  for (auto [result, output] : llvm::zip(op.getResults(), problem.outputs))
    if (output.fold && !output.span)
      finishes.push_back(separateFold(
          op, result,
          along(problem.loops, output.fold.getRows() ? Axis::M : Axis::N),
          getFamily(schedule.family)
              .getFoldSpan(KernelTraits(problem), schedule, output.fold),
          problem, shapes));
  if (!finishes.empty()) {
    eraseUnusedOps(*op.getBody());
    shapes.revisit(op);
  }
  return finishes;
}
