//===- ProblemBuilder.cpp - A fused op's operands over its ordered loops --===//

#include "passes/analysis/LoopOrder.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::bmm;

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
class ProblemBuilder : LoopOrder {
public:
  using LoopOrder::LoopOrder;

  Problem build() {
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
  bool mayTranspose() {
    // A kernel takes the factor that is reduced to be the lhs.
    bool reducesFactor = !op.getPrologue().getOps<AcrossOp>().empty();
    return !problem.rowwise && !problem.repeats && !problem.within &&
           !reducesFactor && getLeader() == output && !problem.outputs[0].fold;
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
};
} // namespace

Problem Problem::get(FusedOp op, ShapeAnalysis &shapes) {
  return ProblemBuilder(op, shapes).build();
}
