//===- LoopOrder.cpp - From a fused op's loops to (batch..., M, N, K) -----===//

#include "passes/analysis/Problem.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

namespace {
/// One loop, with the stride of each operand along it.
struct Loop {
  AffineExpr size;
  Extents strides;
  /// The op's loops that it stands for.
  SmallVector<int64_t, 2> merged;
  /// For the operands that do not just follow it, what their strides go by.
  SmallVector<std::pair<unsigned, Digits>, 0> digits;

  /// Whether this loop and `inner` walk memory as one loop would.
  bool continues(const Loop &inner) const {
    return digits.empty() && inner.digits.empty() &&
           llvm::all_of(llvm::zip(strides, inner.strides), [&](auto pair) {
             return std::get<0>(pair) ==
                    multiply(std::get<1>(pair), inner.size);
           });
  }
};

using Loops = SmallVector<Loop, 4>;

} // namespace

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

/// Whether `value` is an argument of its block, or that widened exactly.
static bool isWidening(Value value) {
  Value wide = skipCast<arith::TruncFOp>(value),
        integer = skipCast<arith::SIToFPOp>(wide);
  if (isa<BlockArgument>(integer) && integer.getType().isInteger(8))
    return true;
  Value source = skipCast<arith::ExtFOp>(wide);
  return isa<BlockArgument>(source) &&
         (wide == value || isFp8(source.getType()));
}

namespace {
/// Operands and results are numbered together, as their maps are.
class ProblemBuilder {
public:
  ProblemBuilder(FusedOp op, ShapeAnalysis &shapes)
      : op(op), shapes(shapes), maps(op.getLoopMaps()),
        output(op.getNumOperands()), product(op.isProduct()),
        unit{getAffineConstantExpr(1, op.getContext()),
             Extents(maps.size(), getAffineConstantExpr(0, op.getContext()))},
        k(unit) {}

  Problem build() {
    for (AffineExpr size : shapes.getLoopSizes(op))
      loops.push_back({size, unit.strides, {std::ssize(loops)}});
    for (auto [index, tensor] : llvm::enumerate(
             llvm::concat<Value>(op.getOperands(), op.getResults())))
      follow(index, shapes.getLayout(tensor).strides);
    if ((problem.chain = Chain::match(*op.getBody())))
      orderChainLoops();
    else if (op.getEnds())
      orderGroupedLoops();
    else
      orderLoops();
    addPartLoop();

    problem.precision = op.getPrecision();
    problem.combiner = op.getCombiner();
    problem.exactRounding = shapes.roundsExactly();
    for (const Loop &loop : order) {
      problem.sizes.push_back(loop.size);
      problem.loops.push_back(loop.merged);
    }
    addFactors();
    if (op.getEnds())
      addGroups();
    for (unsigned index = output - op.getInputs().size(); index < output;
         ++index)
      problem.inputs.push_back(getOperand(index));
    for (unsigned index = output; index < maps.size(); ++index)
      addOutput(index);
    if (problem.chain) {
      finishChain();
      return problem;
    }

    if (auto side = cast_or_null<DotOp>(op.getSideProduct()))
      addSideProduct(side);
    if (WithinOp within = findWithin(*op.getBody()))
      addRuns(within);
    if (k.size == 0 && !op.getFactors().empty())
      dropFactors();
    if (along(order, Axis::M).strides[output] == 1 && mayTranspose())
      problem.transpose();
    for (UpdateOp update : op.getBody()->getOps<UpdateOp>())
      problem.updates.emplace(
          update, problem.inputs.size(), [&](unsigned input) {
            return problem.getAccess(problem.inputs[input]).getStrides();
          });
    return problem;
  }

private:
  /// Notes how the tensor with `index` and `strides` moves along each loop.
  void follow(unsigned index, ArrayRef<AffineExpr> strides) {
    SmallVector<SmallVector<std::pair<Digit, AffineExpr>, 1>> terms(
        loops.size());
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

  /// The tensor whose order the loops take: the first output, or a lone factor
  /// that is far larger and is read across its sums.
  unsigned getLeader() {
    constexpr int64_t kLongSum = 8;
    return !product && !op.getFactors().empty() &&
                   getNominal(k.size) >= kLongSum && k.strides[0] != 1
               ? 0
               : output;
  }

  bool mayTranspose() {
    // A kernel takes the factor that is reduced to be the lhs.
    bool reducesFactor = !op.getPrologue().getOps<AcrossOp>().empty();
    return !problem.rowwise && !problem.repeats && !problem.within &&
           !reducesFactor && getLeader() == output && !problem.outputs[0].fold;
  }

  /// Makes M of a loop that neither factor has, if the product has one row and
  /// the schedule can keep its sums for that loop.
  void findRepeat(Loops &batch, Loops &ms) {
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
  std::optional<unsigned> findAcross(const Loops &others, const Loop &n) {
    std::optional<unsigned> found;
    double most = 0;
    for (unsigned index :
         llvm::seq<unsigned>(output - op.getInputs().size(), maps.size())) {
      double elements = 1;
      bool contiguous = false;
      for (const Loop &loop : others) {
        elements *=
            loop.strides[index] == 0 ? 1 : double(getNominal(loop.size));
        contiguous |= loop.strides[index] == 1;
      }
      if (contiguous && n.strides[index] != 0 && n.strides[index] != 1 &&
          elements >= most)
        std::tie(found, most) = std::pair(index, elements);
    }
    return found;
  }

  void orderLoops() {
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

  void orderGroupedLoops() {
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

  void addGroups() {
    problem.cut = op.getCut() == Cut::Rows ? Axis::M : Axis::K;
    problem.modifiers.push_back(
        getOperand(op.getEndsMutable()[0].getOperandNumber()));
    const Loop &divided = along(order, *problem.cut);
    if (problem.modifiers.back().start)
      problem.obstacle = "the ends of its groups are an iota";
    if (getBound(order[0].size).value_or(INT64_MAX) > kMaxGroups ||
        !llvm::isUInt<30>(getNominal(divided.size)))
      problem.obstacle = "its groups have no bound on their number, or divide "
                         "2^30 or more";
    if (!divided.digits.empty())
      problem.obstacle = "groups divide a loop that is read by digits";
  }

  /// N is a loop that only the last product's rhs brings in, and M one that no
  /// rhs follows. A braid's group is the last loop of the batch.
  void orderChainLoops() {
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

  SmallVector<unsigned> getStreamedFactors() const {
    if (const std::optional<Braid> &braid = problem.chain->braid)
      return llvm::to_vector_of<unsigned>(
          llvm::concat<const unsigned>(braid->keys, braid->values));
    return {problem.chain->factors.begin() + 1, problem.chain->factors.end()};
  }

  int64_t getWidth(AffineExpr size, int64_t most) {
    int64_t width = getConstant(size).value_or(0);
    if (width >= 1 && width <= most)
      return width;
    problem.obstacle = "a product is too wide for one tile, or not static";
    return 1;
  }

  /// Gives the inputs that follow the loop of `dot` that loop in place of N or,
  /// if they are among `inPlaceOfK`, of K.
  void lendLoop(DotOp dot, ValueRange inPlaceOfK, int64_t most) {
    const Loop &loop = loops[dot.getLoop()];
    for (auto [input, argument, index] : llvm::zip(
             problem.inputs,
             op.getBody()->getArguments().take_back(problem.inputs.size()),
             llvm::seq<unsigned>(output - problem.inputs.size(), output))) {
      if (!maps[index].isFunctionOfDim(dot.getLoop()))
        continue;
      bool isK = llvm::is_contained(inPlaceOfK, argument);
      AffineExpr &stride = along(input.strides, isK ? Axis::K : Axis::N);
      if (std::exchange(isK ? input.ownK : input.ownN,
                        getWidth(loop.size, most)) ||
          std::exchange(stride, loop.strides[index]) != 0)
        problem.obstacle = "an input follows the columns of two products";
    }
  }

  void addSideProduct(DotOp side) {
    lendLoop(side, side->getOperands(), kMaxSideDepth);
    auto follows = [&](Value factor, Axis axis) {
      unsigned input =
          cast<BlockArgument>(factor).getArgNumber() - op.getNumSums();
      return problem.inputs[input].start ||
             along(problem.inputs[input].strides, axis) != 0;
    };
    if (k.size == 0 ||
        ((follows(side.getLhs(), Axis::N) || follows(side.getRhs(), Axis::M)) &&
         (follows(side.getLhs(), Axis::M) || follows(side.getRhs(), Axis::N))))
      problem.obstacle = "its side product has other rows and columns";
  }

  void addRuns(WithinOp within) {
    problem.within = int64_t(within.getLength());
    ArrayRef<int64_t> columns = along(order, Axis::N).merged;
    if (k.size == 0 || columns.empty() ||
        columns.back() != int64_t(within.getLoop()))
      problem.obstacle = "its runs are not along N, or it sums nothing";
  }

  void finishChain() {
    Chain &chain = *problem.chain;
    getWidth(along(order, Axis::N).size, kMaxChainWidth);
    llvm::SmallDenseSet<uint64_t> lent;
    for (DotOp inner : chain.getInners())
      if (!maps[output].isFunctionOfDim(inner.getLoop())) {
        if (lent.insert(inner.getLoop()).second)
          lendLoop(inner, {}, kMaxChainWidth);
      } else if (along(order, Axis::N).merged !=
                 ArrayRef(int64_t(inner.getLoop()))) {
        problem.obstacle = "its results have two loops of columns";
      }
    for (DotOp tail : chain.tails)
      lendLoop(tail, tail.getRhs(), kMaxChainWidth);
    for (auto [row, factor] :
         llvm::zip(chain.rows, llvm::drop_begin(chain.factors)))
      if (const Problem::Operand &table = problem.inputs[factor];
          row &&
          (along(table.strides, Axis::N) != 1 ||
           along(table.strides, Axis::K) != 0 || table.tableSizes[0] == 0))
        problem.obstacle = "it gathers no contiguous rows";
    if (k.size == 0 || llvm::any_of(chain.factors, [&](unsigned factor) {
          return bool(problem.inputs[factor].start);
        }))
      problem.obstacle = "it streams nothing";
    if (!chain.window)
      return;
    const Problem::Operand &index =
        problem.inputs[cast<BlockArgument>(chain.window.getIndex())
                           .getArgNumber()];
    if (!index.start || index.start != 0 ||
        (k.size != 1 && along(index.strides, Axis::K) != 1) ||
        llvm::any_of(ArrayRef(index.strides).drop_back(),
                     [](AffineExpr stride) { return stride != 0; }))
      problem.obstacle = "its window's index is no iota from 0";
  }

  void addPartLoop() {
    if (PartsAttr parts = op.getParts() && !loops.empty()
                              ? op.getPartsOf(loops.size() - 1)
                              : nullptr;
        parts && parts.getMost()) {
      order.insert(order.begin(), loops.back());
      problem.partLength = parts.getLength(k.size);
    }
  }

  Problem::Operand getOperand(unsigned index) {
    Value tensor =
        index < output ? op.getOperand(index) : op.getResult(index - output);
    Layout layout = shapes.getLayout(tensor);
    Problem::Operand operand{
        index < output && !layout.isIota ? layout.first : Value(),
        getElementTypeOrSelf(tensor),
        llvm::map_to_vector(
            order, [&](Loop &loop) { return loop.strides[index]; }),
        layout.align};
    if (layout.isIota)
      operand.start = layout.offset;
    for (auto [number, loop] : llvm::enumerate(order))
      for (const auto &[owner, digits] : loop.digits)
        for (Digit digit : owner == index ? digits : Digits()) {
          digit.loop = number;
          operand.digits.push_back(digit);
        }
    if (operand.start && operand.start != 0 && !operand.digits.empty())
      problem.obstacle = "it reads digits of an iota that does not start at 0";
    unsigned indexed = maps[index].getNumSymbols();
    operand.tableSizes = shapes.getSizes(tensor);
    operand.tableSizes.truncate(indexed);
    operand.tableStrides = layout.strides;
    operand.tableStrides.truncate(indexed);
    return operand;
  }

  void addFactors() {
    unsigned factors = op.getFactors().size();
    for (unsigned index = 0; index < factors; ++index) {
      Problem::Operand factor = getOperand(index);
      if (index > unsigned(product)) {
        Problem::Operand &first = problem.factors.back();
        first.siblings.push_back(factor.buffer);
        first.align = std::min(first.align, factor.align);
        if (first.strides != factor.strides)
          problem.obstacle = "the products' factors have different strides";
        continue;
      }
      if (product && factors == 2 &&
          shapes.getLayout(op.getOperand(index)).padded)
        usePadding(factor, getFreeAxis(index));
      if (terms[index]) {
        factor.terms = getNominal(terms[index]->size);
        factor.termStride = terms[index]->strides[index];
      }
      problem.factors.push_back(factor);
    }
    if (!op.getPrologue().empty())
      addPrologue(op.getPrologue().front());
    if (product && (problem.factors[0].start || problem.factors[1].start ||
                    llvm::any_of(problem.modifiers, [](auto &each) {
                      return each.start && each.digits.empty();
                    })))
      problem.obstacle = "its prologue reads an iota";
  }

  /// Whether all that the prologue does is to look up rows of the lhs, by
  /// numbers that follow M alone.
  bool gathersRows(Block &prologue) {
    OperandRange values = prologue.getTerminator()->getOperands();
    auto lookup = values[0].getDefiningOp<LookupOp>();
    if (!lookup || lookup.getTable() != prologue.getArgument(0) ||
        lookup.getWrap() || lookup.getFallback() || !op.getEnds() ||
        lookup.getIndices().size() != 1 || op.getModifiers().size() != 1 ||
        !llvm::equal(values.drop_front(),
                     prologue.getArguments().drop_front().drop_back()))
      return false;
    Problem::Operand rows = getOperand(values.size());
    return skipCast<arith::ExtSIOp>(lookup.getIndices()[0]) ==
               prologue.getArguments().back() &&
           rows.element.isInteger(32) && rows.digits.empty() &&
           op.getCut() == Cut::Rows && along(rows.strides, Axis::K) == 0 &&
           along(problem.factors[0].strides, Axis::M) == 0 &&
           problem.factors[0].tableSizes[0] != 0;
  }

  /// Whether a modifier that is a table needs no check and no stride.
  static bool holdsCodes(const Problem::Operand &table, Value argument) {
    return table.tableStrides[0] == 1 && !table.start &&
           llvm::count(table.strides, 0) == std::ssize(table.strides) &&
           countReached(argument).value_or(INT64_MAX) <=
               getConstant(table.tableSizes[0]).value_or(0);
  }

  /// A padded row is contiguous even if it has one element. Padding holds no
  /// zeros, and so a kernel must still stop at the end of K.
  void usePadding(Problem::Operand &factor, Axis free) {
    for (Axis axis : {Axis::K, free})
      if (!problem.getUnitAxis(factor) && along(order, axis).size == 1)
        along(factor.strides, axis) = unit.size;
    factor.padded = problem.getUnitAxis(factor) == free;
  }

  void addPrologue(Block &prologue) {
    OperandRange values = prologue.getTerminator()->getOperands();
    if (gathersRows(prologue))
      return problem.modifiers.push_back(getOperand(values.size()));
    for (auto [factor, value] : llvm::zip(problem.factors, values))
      factor.as =
          isa<BlockArgument>(value) &&
                  cast<BlockArgument>(value).getArgNumber() < values.size()
              ? Type()
              : value.getType();
    if (op.getModifiers().empty() && llvm::all_of(values, isWidening) &&
        llvm::all_of(problem.factors,
                     [](auto &factor) { return factor.digits.empty(); }))
      return;
    problem.prologue = &prologue;
    for (unsigned index = values.size(); index < prologue.getNumArguments();
         ++index)
      problem.modifiers.push_back(getOperand(index));
    for (auto [index, argument] : llvm::enumerate(prologue.getArguments()))
      if (countIndexed(argument) &&
          (index < values.size() || !holdsCodes(getOperand(index), argument)))
        problem.obstacle = "its prologue has a table that is no list of codes";
    for (auto [factor, value] : llvm::zip(problem.factors, values))
      if (!factor.digits.empty())
        factor.as = value.getType();
    for (auto [factor, value] : llvm::enumerate(values))
      for (llvm::SmallBitVector sources = getSourceArguments(value);
           unsigned source : sources.set_bits())
        if (llvm::any_of(order, [&](Loop &loop) {
              return loop.strides[factor] == 0 && loop.strides[source] != 0;
            }))
          problem.obstacle = "a factor is repeated where its prologue is not";
  }

  void addOutput(unsigned index) {
    Problem::Operand &result = problem.outputs.emplace_back(getOperand(index));
    result.padded = !product && !problem.rowwise && !problem.chain &&
                    !op.getUpdated() &&
                    op.getBody()->getOps<LookupOp>().empty() &&
                    shapes.getLayout(op.getResult(index - output)).padded;
    auto across = cast_or_null<AcrossOp>(op.getFold(index - output));
    if (!across)
      return;
    if (product ? across.getType() != problem.getSumType()
                : !across.getType().isF32())
      problem.obstacle = "it reduces in another type than it sums in";
    if (std::optional<unsigned> loop = op.findPartLoop(index - output))
      return addParts(result, across, *loop, index);
    auto isReduced = [&](const Loop &loop) {
      return loop.size != 1 && loop.strides[index] == 0;
    };
    bool whole = llvm::all_of(result.strides,
                              [](AffineExpr stride) { return stride == 0; });
    bool rows = isReduced(along(order, Axis::M));
    // With no product, the finishing op may reduce loops of the batch.
    if (!product && (whole || !rows || isReduced(along(order, Axis::N))))
      problem.obstacle = "its fold is not one of its rows";
    if (product && !whole &&
        llvm::count_if(ArrayRef(order).drop_back(), isReduced) !=
            (rows || isReduced(along(order, Axis::N))))
      problem.obstacle = "it reduces loops other than all, M alone or N alone";
    if (k.size == 0 || problem.isEmpty() ||
        (!whole && !rows && !isReduced(along(order, Axis::N))))
      problem.obstacle = "it reduces a loop of the batch, or nothing";
    result.fold =
        FoldAttr::get(op.getContext(), across.getCombiner(), rows && !whole);
  }

  /// Along the axis that it reduces, the output has an element for each part.
  void addParts(Problem::Operand &result, AcrossOp across, unsigned loop,
                unsigned index) {
    bool rows = across.getLoops() != ArrayRef(along(order, Axis::N).merged);
    Axis axis = rows ? Axis::M : Axis::N;
    if (across.getLoops() != ArrayRef(along(order, axis).merged) || k.size == 0)
      problem.obstacle =
          "its parts are not those of M or N, or it sums nothing";
    along(result.strides, axis) = loops[loop].strides[index];
    result.span = op.getPartsOf(loop).getStep();
    result.fold = FoldAttr::get(op.getContext(), across.getCombiner(), rows);
  }

  void dropFactors() {
    problem.factors.clear();
    problem.modifiers.clear();
    problem.prologue = nullptr;
    problem.partLength = {};
    if (std::exchange(problem.cut, {}) == Axis::M)
      problem.sizes[0] = unit.size;
    problem.precision = Precision::Full;
    problem.combiner = Combiner::Add;
    along(problem.sizes, Axis::K) = unit.size;
  }

  FusedOp op;
  ShapeAnalysis &shapes;
  SmallVector<AffineMap> maps;
  unsigned output;
  bool product;
  Loop unit, k;
  /// The op's loops, and the problem's.
  Loops loops, order;
  std::array<const Loop *, 2> terms = {};
  Problem problem;
};
} // namespace

Problem Problem::get(FusedOp op, ShapeAnalysis &shapes) {
  return ProblemBuilder(op, shapes).build();
}
