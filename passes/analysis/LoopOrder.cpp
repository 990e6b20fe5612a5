//===- LoopOrder.cpp - From a fused op's loops to (batch..., M, N, K) -----===//

#include "passes/analysis/LoopOrder.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

using Loop = LoopOrder::Loop;
using Loops = LoopOrder::List;

static void coalesce(Loops &loops) {
  for (Loop *outer = loops.begin(); outer != loops.end();) {
    Loop *inner = llvm::find_if(loops, [&](Loop &loop) {
      return &loop != outer && outer->continues(loop);
    });
    if (inner == loops.end()) {
      ++outer;
      continue;
    }
    inner->size = multiply(inner->size, outer->size);
    inner->merged.insert(inner->merged.begin(), outer->merged.begin(),
                         outer->merged.end());
    loops.erase(outer);
    outer = loops.begin();
  }
}

/// Removes the loop that `rank` rates highest from `loops`, or makes up one of
/// size 1.
static Loop takeBest(Loops &loops, const Loop &unit,
                     function_ref<int64_t(const Loop &)> rank) {
  if (loops.empty())
    return unit;
  Loop *best = llvm::max_element(
      loops, [&](Loop &a, Loop &b) { return rank(a) < rank(b); });
  Loop loop = *best;
  loops.erase(best);
  return loop;
}

LoopOrder::LoopOrder(FusedOp op, ShapeAnalysis &shapes)
    : op(op), shapes(shapes), maps(op.getLoopMaps()),
      output(op.getNumOperands()), product(op.isProduct()),
      unit{getAffineConstantExpr(1, op.getContext()),
           Extents(maps.size(), getAffineConstantExpr(0, op.getContext()))},
      k(unit) {
  for (AffineExpr size : shapes.getLoopSizes(op))
    loops.push_back({size, unit.strides, {std::ssize(loops)}});
  for (auto [index, tensor] :
       llvm::enumerate(llvm::concat<Value>(op.getOperands(), op.getResults())))
    follow(index, shapes.getLayout(tensor).strides);
  if ((problem.chain = Chain::match(*op.getBody())))
    orderChainLoops();
  else if (op.getEnds())
    orderGroupedLoops();
  else
    orderLoops();
  addPartLoop();
}

/// Notes how the tensor with `index` and `strides` moves along each loop.
void LoopOrder::follow(unsigned index, ArrayRef<AffineExpr> strides) {
  SmallVector<SmallVector<std::pair<Digit, AffineExpr>, 1>> terms(loops.size());
  for (auto [expr, stride] : llvm::zip(maps[index].getResults(), strides))
    for (const Digit &digit : Digits::parse(expr).value_or(Digits()))
      terms[digit.loop].emplace_back(digit, stride);
  for (auto [number, loop, own] : llvm::enumerate(loops, terms)) {
    if (own.empty() || (loop.size == 1 && !op.getPartsOf(number)))
      continue;
    Digits digits;
    AffineExpr common = own.size() == 1 ? own[0].second : unit.size;
    for (auto [digit, stride] : own) {
      if (own.size() > 1 && !getConstant(stride))
        problem.obstacle = "a loop has several digits, and a symbolic stride";
      digit.scale *= own.size() > 1 ? getNominal(stride) : stride != 0;
      digits.push_back(digit);
    }
    if (!digits.isPlain())
      digits.simplify(op.getStaticSizes());
    int64_t scale = 0;
    for (const Digit &digit : digits)
      scale = digits.size() == 1 ? digit.scale : std::gcd(scale, digit.scale);
    for (Digit &digit : digits)
      digit.scale /= scale;
    loop.strides[index] =
        scale == 1
            ? common
            : multiply(common, getAffineConstantExpr(scale, op.getContext()));
    if (!digits.empty() && !digits.isPlain())
      loop.digits.emplace_back(index, digits);
  }
}

unsigned LoopOrder::getLeader() {
  constexpr int64_t kLongSum = 8;
  return !product && !op.getFactors().empty() &&
                 getNominal(k.size) >= kLongSum && k.strides[0] != 1
             ? 0
             : output;
}

/// Makes M of a loop that neither factor has, if the product has one row and
/// the schedule can keep its sums for that loop.
void LoopOrder::findRepeat(Loops &batch, Loops &ms) {
  std::optional<ScheduleAttr> schedule = op.getSchedule();
  if (!product || !ms.empty() || !schedule ||
      schedule->getFamily() != Family::Stream)
    return;
  Loop *loop = llvm::find_if(batch, [&](const Loop &each) {
    return !maps[0].isFunctionOfDim(each.merged[0]) &&
           !maps[1].isFunctionOfDim(each.merged[0]);
  });
  if (!(problem.repeats = loop != batch.end()))
    return;
  ms.push_back(*loop);
  batch.erase(loop);
}

/// The largest input or output that follows `n`, but is contiguous along one
/// of `others`. Of equal ones, it is the last.
std::optional<unsigned> LoopOrder::findAcross(const Loops &others,
                                              const Loop &n) {
  std::optional<unsigned> found;
  double most = 0;
  for (unsigned index :
       llvm::seq<unsigned>(output - op.getInputs().size(), maps.size())) {
    double elements = 1;
    bool contiguous = false;
    for (const Loop &loop : others) {
      elements *= loop.strides[index] == 0 ? 1 : double(getNominal(loop.size));
      contiguous |= loop.strides[index] == 1;
    }
    if (contiguous && n.strides[index] != 0 && n.strides[index] != 1 &&
        elements >= most)
      std::tie(found, most) = std::pair(index, elements);
  }
  return found;
}

void LoopOrder::orderLoops() {
  auto reductions = op.getBody()->getOps<AcrossOp>();
  problem.rowwise = op.getFactors().empty() && !reductions.empty();
  llvm::SmallBitVector kept = op.getRegionLoops();
  auto side = cast_or_null<DotOp>(op.getSideProduct());
  Loops batch, ms, ns;
  for (auto [index, loop] : llvm::enumerate(loops)) {
    if (loop.size == 1 || op.getPartsOf(index) ||
        (side && side.getLoop() == index))
      continue;
    if (!kept[index] && product &&
        maps[0].isFunctionOfDim(index) != maps[1].isFunctionOfDim(index))
      terms[maps[1].isFunctionOfDim(index)] = &loop;
    else if (!kept[index])
      k = loop;
    else if (problem.rowwise &&
             (*reductions.begin()).getLoops()[0] == int64_t(index))
      ns.push_back(loop);
    else if (!product || (loop.strides[0] == 0) == (loop.strides[1] == 0))
      batch.push_back(loop);
    else
      (loop.strides[1] == 0 ? ms : ns).push_back(loop);
  }
  findRepeat(batch, ms);
  for (Loops *kind : {&batch, &ms, &ns})
    coalesce(*kind);

  auto bySize = [&](const Loop &loop) {
    bool isCut = llvm::any_of(reductions, [&](AcrossOp across) {
      return op.getParts() && across.getLoops() == ArrayRef(loop.merged);
    });
    return isCut ? INT64_MAX : getNominal(loop.size);
  };
  auto byContiguity = [&](const Loop &loop) {
    int64_t stride = getNominal(loop.strides[getLeader()]);
    return stride ? -std::abs(stride) : getLeader() == output ? 0 : INT64_MIN;
  };
  Loop n = product || problem.rowwise ? takeBest(ns, unit, bySize)
                                      : takeBest(batch, unit, byContiguity);
  // Kernels can transpose what is contiguous along M. On a GPU, a map finds
  // in its caches what it reads many times.
  std::optional<unsigned> across =
      product ? std::nullopt : findAcross(batch, n);
  if (across && !problem.rowwise && !shapes.isForCpu() &&
      (!op.getFactors().empty() || llvm::any_of(batch, [&](const Loop &loop) {
        return loop.strides[*across] == 0;
      })))
    across.reset();
  Loop m = product ? takeBest(ms, unit, bySize)
                   : takeBest(batch, unit, [&](const Loop &loop) {
                       return across && loop.strides[*across] == 1
                                  ? 1
                                  : byContiguity(loop);
                     });
  llvm::append_range(order, llvm::concat<Loop>(batch, ms, ns));
  llvm::stable_sort(order, [&](const Loop &a, const Loop &b) {
    return byContiguity(a) < byContiguity(b);
  });
  order.append({m, n, k});
}

void LoopOrder::orderGroupedLoops() {
  auto take = [&](std::optional<unsigned> loop) {
    return loop ? loops[*loop] : unit;
  };
  llvm::SmallBitVector kept = op.getRegionLoops(), rhs = op.getFactorLoops(1);
  Loop m = unit, n = unit;
  for (unsigned loop : kept.set_bits())
    if (loop != op.findGroupLoop())
      (rhs[loop] ? n : m) = loops[loop];
  k = take(op.findSummedLoop());
  order = {take(op.findGroupLoop()), m, n, k};
}

/// N is a loop that only the last product's rhs brings in, and M one that no
/// rhs follows. A braid's group is the last loop of the batch.
void LoopOrder::orderChainLoops() {
  Chain &chain = *problem.chain;
  DotOp last = chain.tails.empty() ? chain.outer : chain.tails.back();
  llvm::SmallBitVector earlier = op.findVariation()[last.getLhs()],
                       own(loops.size());
  for (DotOp dot : op.getBody()->getOps<DotOp>())
    own.set(dot.getLoop());
  std::optional<int64_t> group;
  if (chain.braid) {
    DenseMap<Value, llvm::SmallBitVector> varies = op.findVariation();
    for (auto [weight, sum] :
         llvm::zip(chain.braid->weights, chain.braid->sums)) {
      earlier |= varies[weight];
      own.reset(varies[sum]);
    }
    if (chain.braid->tapped)
      earlier |= ~getUnusedDimsBitVector(maps.back());
    if (chain.braid->grouped)
      own.set(*(group = chain.braid->getGroupLoop()));
  }
  SmallVector<unsigned> rows;
  for (std::optional<unsigned> row : chain.rows)
    if (row)
      rows.push_back(*row);
  k = loops[chain.outer.getLoop()];
  Loops batch, ms, ns;
  for (auto [index, loop] : llvm::enumerate(loops)) {
    if (loop.size == 1 || op.getPartsOf(index) || own[index])
      continue;
    auto follows = [&](unsigned input) { return loop.strides[input] != 0; };
    bool gathered = llvm::any_of(rows, follows);
    if (!earlier[index] && !gathered)
      ns.push_back(loop);
    else if (gathered || llvm::any_of(getStreamedFactors(), follows))
      batch.push_back(loop);
    else
      ms.push_back(loop);
  }
  for (Loops *kind : {&batch, &ms, &ns})
    coalesce(*kind);
  auto bySize = [](const Loop &loop) { return getNominal(loop.size); };
  Loop m = takeBest(ms, unit, bySize), n = takeBest(ns, unit, bySize);
  // Neighbours in the batch then share their keys.
  llvm::append_range(order, llvm::concat<Loop>(batch, ms, ns));
  if (group)
    order.push_back(loops[*group]);
  order.append({m, n, k});
}

SmallVector<unsigned> LoopOrder::getStreamedFactors() const {
  if (const std::optional<Braid> &braid = problem.chain->braid)
    return llvm::to_vector_of<unsigned>(
        llvm::concat<const unsigned>(braid->keys, braid->values));
  return {problem.chain->factors.begin() + 1, problem.chain->factors.end()};
}

void LoopOrder::addPartLoop() {
  if (PartsAttr parts = op.getParts() && !loops.empty()
                            ? op.getPartsOf(loops.size() - 1)
                            : nullptr;
      parts && parts.getMost()) {
    order.insert(order.begin(), loops.back());
    problem.partLength = parts.getLength(k.size);
  }
}
