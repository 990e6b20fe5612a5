//===- Windows.cpp - The part of each row that masks leave ----------------===//

#include "passes/fuse/Windows.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "passes/fuse/Masks.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::arith;
using llvm::SmallBitVector;

/// Past any index, and so far from overflow that a few of them can be added.
constexpr int64_t kFar = int64_t(1) << 58;

namespace {
/// `slope` times the streamed loop's index, plus an i64 that is fixed in a row.
struct Line {
  int64_t slope;
  Value rest;
};

class Windower {
public:
  Windower(FusedOp op, ShapeAnalysis &shapes)
      : op(op), shapes(shapes), chain(*Chain::match(*op.getBody())),
        streamed(chain.outer.getLoop()), varies(op.findVariation()),
        outside(op.getLoc(), op), b(op.getLoc(), op.getContext()) {
    if (chain.braid)
      b.setInsertionPoint(chain.outer);
    else
      b.setInsertionPointAfterValue(chain.score);
  }

  void run() {
    SmallVector<Mask> masks = findMasks(op, chain, shapes);
    if (masks.empty())
      return;
    first = getNumber(0);
    end = getNumber(kFar);
    solid = ConstantIntOp::create(b, 1, 1);
    findIndex();
    for (const Mask &mask : masks)
      require(mask);
    if (!unsolved.empty())
      summarize();
    if (!llvm::all_of(masks, std::mem_fn(&Mask::absolute)))
      openUncertainRows();

    IRMapping unmasked;
    for (DotOp inner : chain.getInners())
      unmasked.map(inner.getResult(), inner.getResult());
    for (const Mask &mask : masks)
      unmasked.map(mask.value, ConstantOp::create(b, mask.neutral).getResult());
    Value hidden =
        ConstantOp::create(b, b.getF32FloatAttr(chain.peak ? -INFINITY : 0));
    SmallVector<Value, 2> scores = chain.getScores();
    for (auto [number, copy] :
         llvm::enumerate(cloneScalars(b, scores, unmasked))) {
      Value plain = widen(b, copy);
      replaceScore(
          chain.braid ? chain.braid->outers[number] : chain.outer,
          WindowOp::create(
              b, b.getF32Type(), index, first, end, solid, plain,
              matchPattern(solid, m_One()) ? plain : widen(b, scores[number]),
              hidden));
    }
    eraseUnusedOps(*op.getBody());
    shapes.revisit(op);
  }

private:
  template <typename Op, typename... Args>
  Value make(Args... args) {
    return b.createOrFold<Op>(args...);
  }
  Value getNumber(int64_t number) {
    return ConstantIntOp::create(b, number, 64);
  }
  Value getNumber(AffineExpr extent) {
    if (std::optional<int64_t> number = getConstant(extent))
      return getNumber(*number);
    AffineExpr zero = b.getAffineConstantExpr(0);
    return addInput(shapes.countAlong(outside, extent, zero + 1, 0, 1), zero);
  }

  Value addInput(Value tensor, ArrayRef<AffineExpr> indices) {
    SmallVector<AffineMap> maps = op.getLoopMaps();
    maps.insert(maps.begin() + op.getNumOperands(),
                AffineMap::get(op.getNumLoops(), 0, indices, op.getContext()));
    op.setMapsAttr(b.getAffineMapArrayAttr(maps));
    op.getInputsMutable().append(tensor);
    return op.getBody()->addArgument(getElementTypeOrSelf(tensor), op.getLoc());
  }

  /// If `value` is an argument that counts the streamed loop, where it starts.
  AffineExpr getStart(Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    if (!argument || varies[value].count() != 1 || !varies[value][streamed])
      return {};
    Layout layout = shapes.getLayout(op.getOperand(argument.getArgNumber()));
    unsigned dim = *op.getLoopMaps()[argument.getArgNumber()].getResultPosition(
        b.getAffineDimExpr(streamed));
    return layout.isIota && layout.strides[dim] == 1 ? layout.offset : nullptr;
  }

  void findIndex() {
    AffineExpr zero = b.getAffineConstantExpr(0);
    for (Value argument : op.getBody()->getArguments())
      if (getStart(argument) == zero)
        index = argument;
    if (!index)
      index =
          addInput(shapes.countAlong(outside, zero,
                                     shapes.getLoopSizes(op)[streamed], 0, 1),
                   b.getAffineDimExpr(streamed));
  }

  //===--------------------------------------------------------------------===//
  // Masks of indices
  //===--------------------------------------------------------------------===//

  std::optional<Line> getLine(Value value, int depth = 0) {
    constexpr int kMaxDepth = 4;
    if (value.getType().getIntOrFloatBitWidth() < 32 || depth > kMaxDepth)
      return std::nullopt;
    if (!varies[value][streamed]) {
      if (!value.getType().isInteger(64))
        value = make<ExtSIOp>(b.getI64Type(), value);
      return Line{0, make<MinSIOp>(make<MaxSIOp>(value, getNumber(-kFar)),
                                   getNumber(kFar))};
    }
    if (AffineExpr start = getStart(value))
      return Line{1, getNumber(start)};
    Operation *source = value.getDefiningOp();
    if (isa_and_nonnull<ExtSIOp, TruncIOp>(source))
      return getLine(source->getOperand(0), depth);
    if (isa_and_nonnull<AddIOp, SubIOp>(source))
      return combine(source, isa<SubIOp>(source), depth + 1);
    return std::nullopt;
  }

  /// The sum or the difference of the two operands of `source`.
  std::optional<Line> combine(Operation *source, bool subtracts, int depth) {
    std::optional<Line> x = getLine(source->getOperand(0), depth),
                        y = getLine(source->getOperand(1), depth);
    if (!x || !y)
      return std::nullopt;
    return subtracts
               ? Line{x->slope - y->slope, make<SubIOp>(x->rest, y->rest)}
               : Line{x->slope + y->slope, make<AddIOp>(x->rest, y->rest)};
  }

  /// Narrows the window to where `comparison` is as it `holds`, if that is a
  /// range.
  bool solve(CmpIOp comparison, bool holds) {
    using enum CmpIPredicate;
    CmpIPredicate predicate = holds
                                  ? comparison.getPredicate()
                                  : invertPredicate(comparison.getPredicate());
    std::optional<Line> line = combine(comparison, /*subtracts=*/true, 0);
    if (!line || std::abs(line->slope) != 1 ||
        !llvm::is_contained({slt, sle, sgt, sge, eq}, predicate))
      return false;
    bool rises = line->slope > 0, strict = predicate == slt || predicate == sgt,
         before = (predicate == slt || predicate == sle) == rises;
    Value root = rises ? make<SubIOp>(getNumber(0), line->rest) : line->rest;
    if (before || predicate == eq)
      end = make<MinSIOp>(end, make<AddIOp>(root, getNumber(!strict)));
    if (!before || predicate == eq)
      first = make<MaxSIOp>(first, make<AddIOp>(root, getNumber(strict)));
    return true;
  }

  /// Narrows the window to where `mask` is neutral, or leaves that for later.
  void require(const Mask &mask) {
    auto wanted = dyn_cast<BoolAttr>(mask.neutral);
    if (!wanted)
      return unsolved.push_back(mask);
    bool holds = wanted.getValue();
    auto requireAs = [&](Value part, bool as) {
      require({part, b.getBoolAttr(as), mask.absolute});
    };
    Operation *source = mask.value.getDefiningOp();
    if (!varies[mask.value][streamed]) {
      Value none = getNumber(0);
      end = make<SelectOp>(mask.value, holds ? end : none, holds ? none : end);
    } else if (holds ? isa_and_nonnull<AndIOp>(source)
                     : isa_and_nonnull<OrIOp>(source)) {
      for (Value part : source->getOperands())
        requireAs(part, holds);
    } else if (isa_and_nonnull<XOrIOp>(source) &&
               matchPattern(source->getOperand(1), m_One())) {
      requireAs(source->getOperand(0), !holds);
    } else if (isa_and_nonnull<SelectOp>(source) && holds &&
               matchPattern(source->getOperand(2), m_Zero())) {
      for (Value part : source->getOperands().drop_back())
        requireAs(part, true);
    } else if (!isa_and_nonnull<CmpIOp>(source) ||
               !solve(cast<CmpIOp>(source), holds)) {
      unsolved.push_back(mask);
    }
  }

  //===--------------------------------------------------------------------===//
  // Masks of data
  //===--------------------------------------------------------------------===//

  /// Yields for each row the range that the unsolved masks leave, and whether
  /// they are neutral in all of it.
  void fillSummary(ImplicitLocOpBuilder &s, IRMapping &known, int64_t loop) {
    auto number = [&](int64_t n) { return ConstantIntOp::create(s, n, 64); };
    Value shown = ConstantIntOp::create(s, 1, 1), unchanged = shown;
    for (const Mask &mask : unsolved) {
      Value value = cloneScalars(s, mask.value, known)[0],
            neutral = ConstantOp::create(s, mask.neutral), shows, keeps;
      if (value.getType().isInteger()) {
        shows = keeps = CmpIOp::create(s, CmpIPredicate::eq, value, neutral);
      } else {
        keeps = CmpFOp::create(s, CmpFPredicate::OEQ, value, neutral);
        shows = CmpFOp::create(
            s, CmpFPredicate::UGT, widen(s, value),
            ConstantOp::create(s, s.getF32FloatAttr(float(mask.hiding))));
      }
      shown = s.createOrFold<AndIOp>(shows, shown);
      unchanged = s.createOrFold<AndIOp>(keeps, unchanged);
    }
    auto reduce = [&](Combiner combiner, Value where, Value value,
                      int64_t other) {
      return AcrossOp::create(s, combiner, ArrayRef(loop),
                              SelectOp::create(s, where, value, number(other)));
    };
    Value own = known.lookup(index),
          from = reduce(Combiner::Min, shown, own, kFar),
          to = reduce(Combiner::Max, shown, AddIOp::create(s, own, number(1)),
                      0),
          count = reduce(Combiner::Add, unchanged, number(1), 0);
    Value whole = CmpIOp::create(s, CmpIPredicate::sge, count,
                                 SubIOp::create(s, to, from));
    YieldOp::create(s, ValueRange{from, to, whole});
  }

  void summarize() {
    SmallVector<Value> wanted = {index}, inputs;
    for (const Mask &mask : unsolved)
      wanted.push_back(mask.value);
    auto body = std::make_unique<Block>();
    IRMapping known;
    SmallVector<AffineMap> all = op.getLoopMaps(), maps;
    for (SmallBitVector used = chain.getInputs(wanted);
         unsigned input : used.set_bits()) {
      Value argument = op.getBody()->getArgument(input);
      known.map(argument, body->addArgument(argument.getType(), op.getLoc()));
      inputs.push_back(op.getOperand(input));
      maps.push_back(all[input]);
    }
    SmallVector<AffineExpr> rows;
    Extents sizes;
    int64_t loop = 0;
    for (SmallBitVector followed = ~getUnusedDimsBitVector(maps);
         unsigned each : followed.set_bits()) {
      loop += each < streamed;
      if (each == streamed)
        continue;
      rows.push_back(b.getAffineDimExpr(each));
      sizes.push_back(shapes.getLoopSizes(op)[each]);
    }
    ImplicitLocOpBuilder s(op.getLoc(), op.getContext());
    s.setInsertionPointToEnd(body.get());
    fillSummary(s, known, loop);

    maps.append(3, AffineMap::get(op.getNumLoops(), 0, rows, op.getContext()));
    auto types = llvm::map_to_vector(
        body->back().getOperandTypes(), [&](Type element) -> Type {
          return RankedTensorType::get(getShape(sizes), element);
        });
    auto summary = FusedOp::create(outside, types, ValueRange(), ValueRange(),
                                   inputs, compressUnusedDims(maps));
    summary.getRegion().push_back(body.release());
    (void)shapes.visit(summary);
    first = make<MaxSIOp>(first, addInput(summary.getResult(0), rows));
    end = make<MinSIOp>(end, addInput(summary.getResult(1), rows));
    solid = addInput(summary.getResult(2), rows);
  }

  //===--------------------------------------------------------------------===//
  // The window
  //===--------------------------------------------------------------------===//

  /// A row that may show nothing weighs what a finite number hides.
  void openUncertainRows() {
    Value last =
        make<MinSIOp>(end, getNumber(shapes.getLoopSizes(op)[streamed]));
    solid = make<AndIOp>(make<CmpIOp>(CmpIPredicate::slt, first, last), solid);
    first = make<SelectOp>(solid, first, getNumber(0));
    end = make<SelectOp>(solid, end, getNumber(kFar));
  }

  void replaceScore(DotOp outer, Value window) {
    if (chain.peak) {
      chain.peak.getValueMutable().set(window);
      skipCast<TruncFOp>(chain.outer.getLhs())
          .getDefiningOp()
          ->getOperand(0)
          .getDefiningOp()
          ->setOperand(0, window);
      return;
    }
    if (chain.total)
      chain.total.getValueMutable().set(window);
    Type type = outer.getLhs().getType();
    outer.getLhsMutable().set(type.isF32() ? window
                                           : TruncFOp::create(b, type, window));
  }

  FusedOp op;
  ShapeAnalysis &shapes;
  Chain chain;
  unsigned streamed;
  DenseMap<Value, SmallBitVector> varies;
  ImplicitLocOpBuilder outside, b;
  Value index, first, end, solid;
  SmallVector<Mask> unsolved;
};
} // namespace

void bmm::addWindow(FusedOp op, ShapeAnalysis &shapes) {
  Windower(op, shapes).run();
}
