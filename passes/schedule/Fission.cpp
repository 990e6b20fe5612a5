//===- Fission.cpp - Taking a fused op apart again ------------------------===//

#include "passes/schedule/Fission.h"

#include "dialect/Chain.h"
#include "mlir/IR/IRMapping.h"
#include "passes/schedule/Rewrites.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
/// An operand or a result, over the loops of the op that is taken apart.
struct Slot {
  Value value;
  AffineMap map;
};
using Slots = SmallVector<Slot>;

/// A part under construction. The `value` of an output is the scalar that it
/// yields.
struct Part {
  Slots factors, modifiers, inputs, outputs;
  Region body, prologue;
  Combiner combiner = Combiner::Add;
};

class Splitter {
public:
  explicit Splitter(FusedOp op)
      : op(op), builder(op.getLoc(), op), maps(op.getLoopMaps()) {
    for (auto [operand, map] : llvm::zip(op.getOperands(), maps))
      operands.push_back({operand, map});
    sizes = op.getStaticSizes();
    llvm::SmallBitVector loops = op.getRegionLoops();
    SmallVector<unsigned> kept(loops.set_bits());
    whole = AffineMap::getMultiDimMapWithTargets(sizes.size(), kept,
                                                 op.getContext());
    fission.results.resize(op.getNumResults());
  }

  Fission removePrologue() {
    fission.part = "a prologue";
    Block &prologue = op.getPrologue().front();
    auto isPlain = [&](size_t factor) {
      return prologue.getTerminator()->getOperand(factor) ==
                 prologue.getArgument(factor) &&
             maps[factor].isProjectedPermutation(/*allowZeroInResults=*/true);
    };
    size_t factor = isPlain(0) && op.getFactors().size() == 2;
    Part first, rest;
    first.inputs.assign(operands.begin(),
                        operands.begin() + prologue.getNumArguments());
    AffineMap map = maps[factor];
    if (map.getNumSymbols() ||
        !map.isProjectedPermutation(/*allowZeroInResults=*/true))
      map = getFactorMap(factor);
    first.outputs = {{copyRegion(op.getPrologue(), first.body)[factor], map}};
    Value computed = create(first)[0];

    copyOp(rest);
    rest.factors[factor] = {computed, map};
    if (op.getFactors().size() == 2 && !isPlain(1 - factor)) {
      SmallVector<Value> values = copyRegion(op.getPrologue(), rest.prologue);
      values[factor] = rest.prologue.getArgument(factor);
      values[factor].setType(op.getFactorType());
      rest.modifiers.assign(operands.begin() + 2,
                            operands.begin() + prologue.getNumArguments());
      finishRegion(rest.prologue, values, rest.modifiers);
    }
    fission.results = create(rest);
    return fission;
  }

  /// Each product gets the results that need no later one, and hands on its
  /// sum.
  Fission removeSiblings() {
    fission.part = "sibling products";
    unsigned products = op.getNumSums();
    SmallVector<llvm::SmallBitVector> needs;
    for (Value value : op.getBody()->getTerminator()->getOperands())
      needs.emplace_back(getSourceArguments(value)).resize(products);
    Slots handed(products);
    for (unsigned product = 0; product < products; ++product) {
      Part part;
      copyOp(part);
      part.factors = {operands[0], operands[1 + product]};
      Slots all = std::exchange(part.outputs, {});
      SmallVector<size_t> own;
      for (auto [result, sums] : llvm::enumerate(needs))
        if (std::max(sums.find_last(), 0) == int(product)) {
          own.push_back(result);
          part.outputs.push_back(all[result]);
        }
      Block &body = part.body.front();
      bool handsOn = llvm::any_of(needs, [&](const auto &sums) {
        return sums[product] && sums.find_last() > int(product);
      });
      if (handsOn)
        part.outputs.push_back({getRounded(body.getArgument(product)), whole});
      for (auto [earlier, slot] : llvm::enumerate(handed))
        if (slot.value) {
          Value sum = getRounded(body.getArgument(earlier));
          sum.replaceAllUsesWith(body.addArgument(sum.getType(), op.getLoc()));
          part.inputs.push_back(slot);
        }
      if (part.outputs.empty())
        continue;
      SmallVector<Value> results = create(part, product);
      for (auto [result, value] : llvm::zip(own, results))
        fission.results[result] = value;
      if (handsOn)
        handed[product] = {results.back(), whole};
    }
    return fission;
  }

  /// The op writes what its folds reduced, and further ops reduce that.
  Fission removeFolds() {
    fission.part = "a reduction";
    Part first;
    copyOp(first);
    Slots all = std::exchange(first.outputs, {});
    SmallVector<size_t> places;
    for (auto [result, slot] : llvm::enumerate(all)) {
      auto fold = cast_or_null<AcrossOp>(op.getFold(result));
      if (fold)
        slot = {getReduced(slot.value), getUnfolded(slot.map, fold)};
      Slot *known = llvm::find_if(first.outputs, [&](Slot other) {
        return fold && other.value == slot.value &&
               getUnusedDimsBitVector(other.map) ==
                   getUnusedDimsBitVector(slot.map);
      });
      places.push_back(known - first.outputs.begin());
      if (known == first.outputs.end())
        first.outputs.push_back(slot);
    }
    SmallVector<Value> results = create(first);
    for (auto [result, place] : llvm::enumerate(places)) {
      Slot slot{results[place], first.outputs[place].map};
      if (auto fold = cast_or_null<AcrossOp>(op.getFold(result)))
        for (const int64_t &loop : fold.getLoops())
          slot = reduce(slot, fold.getCombiner(), loop,
                        &loop == &fold.getLoops().back() ? std::optional(result)
                                                         : std::nullopt);
      fission.results[result] = slot.value;
    }
    return fission;
  }

  /// A chain loses its last tail, or else its gathers, or else all: the first
  /// product then writes the scores, a row op turns those into weights, and the
  /// second product has the epilogue.
  Fission shortenChain() {
    Chain chain = *Chain::match(*op.getBody());
    ValueRange results = op.getBody()->getTerminator()->getOperands();
    auto getRhs = [&](DotOp dot) {
      auto argument = dyn_cast<BlockArgument>(dot.getRhs());
      return argument ? operands[argument.getArgNumber()]
                      : written[dot.getRhs()];
    };
    fission.part = "the product before it";
    DotOp last = chain.tails.empty() ? chain.outer : chain.tails.back();
    if (chain.tails.empty()) {
      for (LookupOp lookup : op.getBody()->getOps<LookupOp>())
        addChainPart({}, {}, lookup.getResult());
      SmallVector<Value> ofRows = chain.getReductions();
      ofRows[0] = chain.outer.getLhs();
      addChainPart({operands[chain.factors[0]], getRhs(chain.inner)},
                   chain.inner,
                   ofRows.size() == 1 ? ofRows[0]
                                      : skipCast<arith::ExtFOp>(chain.score));
      if (ofRows.size() > 1)
        addChainPart({}, {}, ofRows);
    } else {
      ValueRange statistics = results.take_back(chain.countStatistics());
      SmallVector<Value> wanted = {last.getLhs()};
      llvm::append_range(wanted, statistics);
      addChainPart({}, {}, wanted);
    }
    size_t own = results.size() - chain.countStatistics();
    if (own < results.size())
      addChainPart({}, {}, results.drop_front(own), /*result=*/own);
    addChainPart({written[last.getLhs()], getRhs(last)}, last,
                 results.take_front(own), /*result=*/0);
    return fission;
  }

  /// A braid writes the sums of each member of its group. With none, each
  /// product, the weights and the epilogue become an op.
  Fission unravel(const Braid &braid) {
    ValueRange results = op.getBody()->getTerminator()->getOperands();
    SmallVector<Value> outers(braid.outers.size()), weights = outers;
    for (auto [number, sum, weight] : llvm::enumerate(outers, weights)) {
      DotOp outer = braid.outers[number];
      sum = outer, weight = outer.getLhs();
    }
    if (braid.grouped) {
      fission.part = "the sum of its group";
      SmallVector<Value> wanted = outers;
      llvm::append_range(wanted, results.take_back(braid.tapped));
      addChainPart({}, {}, wanted);
      if (braid.tapped)
        addChainPart({}, {}, results.back(), /*result=*/results.size() - 1);
      auto each = std::exchange(written, {});
      for (auto [outer, sum] :
           llvm::zip(outers, ArrayRef(braid.sums).drop_back()))
        addChainPart({each[outer]}, sum, sum);
      addChainPart({each[outers.back()]}, braid.sums.back(),
                   results.drop_back(braid.tapped), /*result=*/0);
      return fission;
    }
    fission.part = "the products before it";
    for (auto [inner, lhs, rhs] :
         llvm::zip(braid.inners, braid.queries, braid.keys))
      addChainPart({operands[lhs], operands[rhs]}, DotOp(inner),
                   DotOp(inner).getResult());
    addChainPart({}, {}, weights);
    if (braid.tapped)
      addChainPart({}, {}, results.back(), /*result=*/results.size() - 1);
    for (auto [outer, weight, rhs] : llvm::zip(outers, weights, braid.values))
      addChainPart({written[weight], operands[rhs]}, outer, outer);
    addChainPart({}, {}, results.drop_back(braid.tapped), /*result=*/0);
    return fission;
  }

  /// The side product is written, and becomes an input.
  Fission removeSideProduct() {
    fission.part = "a side product";
    Part side, rest;
    copyOp(rest);
    DotOp dot = *rest.body.getOps<DotOp>().begin();
    for (Value factor : dot->getOperands())
      side.factors.push_back(
          rest.inputs[cast<BlockArgument>(factor).getArgNumber() -
                      op.getNumSums()]);
    llvm::SmallBitVector loops =
        ~getUnusedDimsBitVector({side.factors[0].map, side.factors[1].map});
    AffineMap map = getMap(loops.reset(dot.getLoop()));
    OpBuilder scalar(op.getContext());
    Value sum = scalar.createBlock(&side.body, {}, dot.getType(), op.getLoc())
                    ->getArgument(0),
          rounded = getRounded(dot);
    if (rounded != dot)
      sum =
          arith::TruncFOp::create(scalar, op.getLoc(), rounded.getType(), sum);
    side.outputs = {{sum, map}};
    rest.inputs.push_back({create(side)[0], map});

    Value input = rest.body.addArgument(rounded.getType(), op.getLoc());
    rounded.replaceAllUsesWith(input);
    for (Slot &output : rest.outputs)
      output.value = output.value == rounded ? input : output.value;
    if (rounded != dot)
      rounded.getDefiningOp()->erase();
    dot.erase();
    if (!op.getPrologue().empty()) {
      rest.modifiers.assign(operands.begin() + op.getFactors().size(),
                            operands.begin() +
                                op.getPrologue().getNumArguments());
      finishRegion(rest.prologue, copyRegion(op.getPrologue(), rest.prologue),
                   rest.modifiers);
    }
    fission.results = create(rest);
    return fission;
  }

private:
  AffineMap getMap(const llvm::SmallBitVector &loops) {
    return AffineMap::getMultiDimMapWithTargets(
        sizes.size(), SmallVector<unsigned>(loops.set_bits()), op.getContext());
  }

  /// That of what `fold` reduces to a result with `map`.
  AffineMap getUnfolded(AffineMap map, AcrossOp fold) {
    llvm::SmallBitVector loops = ~getUnusedDimsBitVector(map);
    for (int64_t loop : fold.getLoops())
      loops.set(loop);
    return getMap(loops);
  }

  /// That of a tensor with all of a factor: its matrices, each of rows along K.
  AffineMap getFactorMap(unsigned factor) {
    SmallVector<unsigned> loops;
    llvm::SmallBitVector followed = op.getFactorLoops(factor);
    llvm::append_range(loops, followed.set_bits());
    llvm::stable_sort(loops, [&](unsigned a, unsigned b) {
      auto rank = [&](unsigned loop) {
        return (loop == op.findSummedLoop()) - (loop == op.findGroupLoop());
      };
      return rank(a) < rank(b);
    });
    return AffineMap::getMultiDimMapWithTargets(sizes.size(), loops,
                                                op.getContext());
  }

  /// Adds an op that writes the values of a chain that are `wanted`. The
  /// product of its `factors` stands for `sum`. With a `result`, they are the
  /// chain's results from that one on.
  void addChainPart(Slots factors, Value sum, ValueRange wanted,
                    std::optional<size_t> result = {}) {
    Part part{.factors = std::move(factors)};
    OpBuilder scalar(op.getContext());
    Block *body = scalar.createBlock(&part.body);
    IRMapping known;
    auto take = [&](Value value) {
      known.map(value, body->addArgument(value.getType(), op.getLoc()));
    };
    if (sum)
      take(sum);
    for (auto [argument, slot] :
         llvm::zip(op.getBody()->getArguments(), operands)) {
      take(argument);
      part.inputs.push_back(slot);
    }
    for (auto [value, slot] : written) {
      take(value);
      part.inputs.push_back(slot);
    }
    DenseMap<Value, llvm::SmallBitVector> varies = op.findVariation();
    for (auto [index, copy] :
         llvm::enumerate(cloneScalars(scalar, wanted, known)))
      part.outputs.push_back(
          {copy, result ? maps[operands.size() + *result + index]
                        : getMap(varies[wanted[index]])});
    if (body->getOps<DotOp>().empty())
      for (WindowOp window : llvm::to_vector(body->getOps<WindowOp>())) {
        Value own = window, expanded = expandWindow(window);
        for (Slot &output : part.outputs)
          output.value = output.value == own ? expanded : output.value;
      }
    SmallVector<Value> made = create(part);
    if (result)
      llvm::copy(made, fission.results.begin() + *result);
    else
      for (auto [value, tensor, output] : llvm::zip(wanted, made, part.outputs))
        written[value] = {tensor, output.map};
  }

  /// `sum` as its one rounding, if that is all that uses it.
  static Value getRounded(Value sum) {
    return sum.hasOneUse() && isa<arith::TruncFOp>(*sum.user_begin())
               ? sum.user_begin()->getResult(0)
               : sum;
  }

  /// What a yielded reduction combines: as a 16-bit value, if it is one.
  static Value getReduced(Value yielded) {
    Value wide = skipFloatCasts(yielded).getDefiningOp()->getOperand(0);
    Value narrow = skipCast<arith::ExtFOp>(wide);
    return isHalf(narrow.getType()) && wide.getType().isF32() ? narrow : wide;
  }

  /// Reduces one loop; in the last step, into the op's `result`.
  Slot reduce(Slot source, Combiner combiner, int64_t loop,
              std::optional<size_t> result) {
    Part part{.factors = {source}, .combiner = combiner};
    OpBuilder scalar(op.getContext());
    Type type = getSumType(getTensorType(source.value).getElementType());
    Value sum =
        scalar.createBlock(&part.body, {}, type, op.getLoc())->getArgument(0);
    AffineMap map = source.map.dropResult(
        *source.map.getResultPosition(scalar.getAffineDimExpr(loop)));
    if (result) {
      map = maps[op.getNumOperands() + *result];
      sum = repeatCasts(scalar, sum,
                        op.getBody()->getTerminator()->getOperand(*result));
    }
    part.outputs = {{sum, map}};
    return {create(part)[0], map};
  }

  /// Clones a region without its terminator, and returns what that yields.
  static SmallVector<Value> copyRegion(Region &from, Region &to) {
    IRMapping mapping;
    from.cloneInto(&to, mapping);
    SmallVector<Value> values(to.front().back().getOperands());
    to.front().back().erase();
    return values;
  }

  /// All of the op but its prologue.
  void copyOp(Part &part) {
    part.factors.assign(operands.begin(),
                        operands.begin() + op.getFactors().size());
    part.inputs.assign(operands.end() - op.getInputs().size(), operands.end());
    part.combiner = op.getCombiner();
    for (auto [value, map] :
         llvm::zip(copyRegion(op.getRegion(), part.body),
                   ArrayRef(maps).drop_front(operands.size())))
      part.outputs.push_back({value, map});
  }

  /// Ends a region, and drops those of its last arguments, `reads`, that it
  /// does not use.
  void finishRegion(Region &region, ValueRange values, Slots &reads) {
    Block &block = region.front();
    OpBuilder end(op.getContext());
    end.setInsertionPointToEnd(&block);
    YieldOp::create(end, op.getLoc(), values);
    eraseUnusedOps(block);
    unsigned first = block.getNumArguments() - reads.size();
    for (unsigned index : llvm::reverse(llvm::seq<unsigned>(reads.size())))
      if (block.getArgument(first + index).use_empty()) {
        block.eraseArgument(first + index);
        reads.erase(reads.begin() + index);
      }
  }

  /// Makes the op of `part`. Of several sums, its region keeps number
  /// `product`.
  SmallVector<Value> create(Part &part, std::optional<unsigned> product = {}) {
    auto getValues = [](const Slots &slots) {
      return llvm::map_to_vector(slots, [](Slot slot) { return slot.value; });
    };
    SmallVector<Type> types;
    for (auto [value, map] : part.outputs)
      types.push_back(RankedTensorType::get(
          llvm::map_to_vector(
              map.getResults(),
              [&](AffineExpr index) {
                return index == 0
                           ? 1
                           : sizes[cast<AffineDimExpr>(index).getPosition()];
              }),
          value.getType()));
    finishRegion(part.body, getValues(part.outputs), part.inputs);
    for (unsigned sum : llvm::reverse(llvm::seq(product ? op.getNumSums() : 0)))
      if (sum != product)
        part.body.eraseArgument(sum);
    SmallVector<AffineMap> own;
    for (Slot slot : llvm::concat<Slot>(part.factors, part.modifiers,
                                        part.inputs, part.outputs))
      own.push_back(slot.map);
    auto renumber =
        [used = ~getUnusedDimsBitVector(own)](int64_t loop) -> int64_t {
      return llvm::count_if(used.set_bits(),
                            [&](int64_t other) { return other < loop; });
    };
    for (AcrossOp across : part.body.getOps<AcrossOp>())
      across.setLoops(llvm::map_to_vector(across.getLoops(), renumber));
    for (AcrossOp across : part.prologue.getOps<AcrossOp>())
      across.setLoops(llvm::map_to_vector(across.getLoops(), renumber));
    for (DotOp dot : part.body.getOps<DotOp>())
      dot.setLoop(renumber(int64_t(dot.getLoop())));
    auto fused = FusedOp::create(builder, types, getValues(part.factors),
                                 getValues(part.modifiers),
                                 getValues(part.inputs), dropUnusedLoops(own));
    fused.setPrecision(fused.isProduct() ? op.getPrecision() : Precision::Full);
    fused.setCombiner(part.combiner);
    // An op with groups loses no loop.
    if (fused.isProduct() && op.getEnds())
      fused.setGroups(op.getEnds(),
                      maps[op.getEndsMutable()[0].getOperandNumber()],
                      *op.getCut());
    fused.getRegion().takeBody(part.body);
    fused.getPrologue().takeBody(part.prologue);
    fission.ops.push_back(fused);
    return fused.getResults();
  }

  FusedOp op;
  ImplicitLocOpBuilder builder;
  SmallVector<AffineMap> maps;
  Slots operands;
  SmallVector<int64_t> sizes;
  /// The map of a tensor with a dimension for each loop of the region.
  AffineMap whole;
  /// The values of a chain that a part has written.
  llvm::MapVector<Value, Slot> written;
  Fission fission;
};
} // namespace

std::optional<Fission> bmm::takeApart(FusedOp op) {
  if (op.getEach() || op.getParts() || op.getUpdated() ||
      findWithin(*op.getBody()))
    return std::nullopt;
  if (!op.isProduct() && op.hasFolds())
    return Splitter(op).removeFolds();
  if (std::optional<Braid> braid =
          op.isChain() ? Braid::match(*op.getBody()) : std::nullopt)
    return Splitter(op).unravel(*braid);
  if (op.isChain())
    return Splitter(op).shortenChain();
  if (op.getSideProduct())
    return Splitter(op).removeSideProduct();
  if (!op.getPrologue().empty())
    return Splitter(op).removePrologue();
  if (op.getNumSums() > 1)
    return Splitter(op).removeSiblings();
  if (op.hasFolds())
    return Splitter(op).removeFolds();
  return std::nullopt;
}
