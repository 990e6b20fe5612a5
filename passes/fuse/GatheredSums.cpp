//===- GatheredSums.cpp - Short sums of rows that are looked up -----------===//

#include "passes/fuse/GatheredSums.h"

#include "passes/fuse/Elements.h"
#include "passes/fuse/Group.h"

using namespace mlir;
using namespace mlir::bmm;

constexpr int64_t kMaxGatheredTerms = 16;

/// Whether all that happens to `tensor` is work on elements, and a short sum.
static bool endsInShortSum(Value tensor) {
  while (tensor.hasOneUse()) {
    OpOperand &use = *tensor.use_begin();
    if (auto sum = dyn_cast<ReduceOp>(use.getOwner()))
      return uint64_t(sum.getInput().getType().getDimSize(
                 sum.getDimension())) <= kMaxGatheredTerms;
    if (!isa<ReshapeOp, TransposeOp, PointwiseOp>(use.getOwner()) ||
        (isa<PointwiseOp>(use.getOwner()) && isTable(use)))
      return false;
    tensor = use.getOwner()->getResult(0);
  }
  return false;
}

void bmm::invertScatters(Block &block, ShapeAnalysis &shapes) {
  constexpr int64_t kLongRow = 32;
  for (ScatterOp op : llvm::to_vector(block.getOps<ScatterOp>())) {
    TypedAttr background = getBackground(op.getDest());
    Extents sizes = shapes.getSizes(op);
    if (!background || op.getAdd() || op.getIndices().size() != 1 ||
        sizes.size() != 2 || getNominal(sizes[1]) < kLongRow ||
        getTensorType(op.getIndices()[0]).getShape().take_back() !=
            ArrayRef<int64_t>(1) ||
        shapes.getVolume(op.getUpdates()) == 0 || !endsInShortSum(op))
      continue;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    AffineExpr zero = b.getAffineConstantExpr(0),
               count = shapes.getSizes(op.getUpdates())[0];
    Value places = shapes.countAlong(b, zero, sizes[0], 0, 2);
    Value nowhere = shapes.map(
        b, getTensorType(places).getShape(), places,
        [&](ValueRange) { return arith::ConstantIntOp::create(b, -1, 64); });
    Value numbers = shapes.create<ScatterOp>(
        b, nowhere.getType(), shapes.countAlong(b, zero, count, 0, 2), nowhere,
        op.getIndices(), /*add=*/false, op.getWrap(), op.getSkip());
    Value table =
        shapes.reshape(b, op.getUpdates(), {count, zero + 1, sizes[1]});
    Value rows = shapes.map(
        b, getShape(sizes), {table, numbers},
        [&](ValueRange given) {
          return LookupOp::create(b, background.getType(), given[0], given[1],
                                  /*wrap=*/false,
                                  arith::ConstantOp::create(b, background));
        },
        /*indexed=*/1);
    op.replaceAllUsesWith(shapes.reshapeLike(b, rows, op));
    eraseIfUnused(op);
  }
}

/// The loop that `op` sums over, if it is short and all that `op` reduces.
static std::optional<unsigned> findShortSum(FusedOp op) {
  std::optional<unsigned> k =
      op.getFactors().size() == 1 ? op.findSummedLoop() : std::nullopt;
  if (!k || op.getCombiner() != Combiner::Add || op.getSchedule() ||
      op.getParts() || !isArithmeticFloat(op.getFactorType()) ||
      uint64_t(op.getStaticSizes()[*k] - 1) >= kMaxGatheredTerms)
    return std::nullopt;
  return k;
}

/// Whether `at` has one digit of each of its loops, whose sizes are static.
static bool hasStaticStrides(const Position &at, ArrayRef<int64_t> sizes) {
  llvm::SmallDenseSet<unsigned> loops;
  return llvm::all_of(at.digits, [&](const Digit &digit) {
    return sizes[digit.loop] >= 0 && loops.insert(digit.loop).second;
  });
}

static void unroll(FusedOp op, unsigned k, ShapeAnalysis &shapes) {
  SmallVector<int64_t> sizes = getShape(shapes.getLoopSizes(op));
  int64_t terms = sizes[k];
  sizes.erase(sizes.begin() + k);
  Value gathered = op.getFactors()[0];
  while (isView(gathered.getDefiningOp()) && gathered.hasOneUse())
    gathered = gathered.getDefiningOp()->getOperand(0);
  auto producer = gathered.getDefiningOp<FusedOp>();
  if (!producer || !producer->hasOneUse() ||
      producer.getBody()->getOps<LookupOp>().empty() ||
      terms * producer.getBody()->getOperations().size() >
          Group::kMaxScalarOps ||
      llvm::is_contained(sizes, 0))
    return;

  ElementReader reader(shapes, op.getLoc(), sizes,
                       [&](Value tensor) { return tensor == gathered; });
  Positions loops = getCounters(sizes.size());
  loops.insert(loops.begin() + k, Position());
  Type type = getSumType(op.getFactorType());
  Value sum;
  for (; loops[k].offset < terms; ++loops[k].offset) {
    Value term =
        op.getPrologue().empty()
            ? reader.readOperand(op, 0, loops)
            : reader.copy(
                  op.getPrologue().front().getTerminator()->getOperands(),
                  [&](BlockArgument argument) {
                    return reader.readOperand(op, argument.getArgNumber(),
                                              loops);
                  })[0];
    term = type.isF32() ? widen(reader.b, term) : term;
    sum = sum ? arith::AddFOp::create(reader.b, sum, term) : term;
  }
  unsigned first = op.getNumOperands() - op.getInputs().size() - 1;
  YieldOp::create(reader.b,
                  reader.copy(op.getBody()->getTerminator()->getOperands(),
                              [&](BlockArgument argument) {
                                unsigned number = argument.getArgNumber();
                                return number ? reader.readOperand(
                                                    op, first + number, loops)
                                              : sum;
                              }));
  // What is left must be read as any pointwise op reads it.
  if (reader.sources.size() * (sizes.size() + 2) > kMaxParameterBytes / 16 ||
      llvm::any_of(reader.sources, [&](const ElementReader::Source &source) {
        return !source.tensor || skipViews(source.tensor) == gathered ||
               llvm::any_of(source.at, [&](const Position &at) {
                 return !at.digits.empty() && !at.digits.isPlain() &&
                        (source.indexed || !hasStaticStrides(at, sizes));
               });
      }))
    return;

  ImplicitLocOpBuilder b(
      FusedLoc::get(op.getContext(), {producer.getLoc(), op.getLoc()}), op);
  SmallVector<Value> inputs;
  SmallVector<AffineMap> maps;
  for (const ElementReader::Source &source : reader.sources)
    std::tie(inputs.emplace_back(), maps.emplace_back()) =
        reader.createOperand(b, source);
  llvm::SmallBitVector summed(op.getNumLoops());
  SmallVector<AffineMap> own = op.getLoopMaps();
  for (AffineMap map : ArrayRef(own).take_back(op.getNumResults()))
    maps.push_back(compressDims(map, summed.set(k)));
  auto unrolled = FusedOp::create(b, op.getResultTypes(), ValueRange(),
                                  ValueRange(), inputs, maps);
  unrolled.getRegion().push_back(reader.block.release());
  (void)shapes.visit(unrolled);
  op.replaceAllUsesWith(unrolled);
  eraseIfUnused(op.getResult(0));
}

void bmm::unrollGatheredSums(Block &block, ShapeAnalysis &shapes) {
  for (FusedOp op :
       llvm::filter_to_vector(block.getOps<FusedOp>(), [](FusedOp each) {
         return findShortSum(each).has_value();
       }))
    unroll(op, *findShortSum(op), shapes);
}
