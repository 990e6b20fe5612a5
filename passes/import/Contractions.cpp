//===- Contractions.cpp - Importing sums of products ----------------------===//

#include "passes/import/Structured.h"

#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::importing;
using linalg::LinalgOp;

namespace {
/// One side of `out + lhs * rhs`.
struct Factor {
  /// As the region multiplies it, and as a product takes it.
  Value wide, narrow;
  /// A quantized factor is a widened byte less a zero point.
  Value zero;
  bool isUnsigned = false;
};
} // namespace

static bool followsSum(LinalgOp op, Value scalar) {
  SmallVector<unsigned> summed;
  op.getReductionDims(summed);
  llvm::SmallBitVector loops = findLoops(op, scalar);
  return llvm::any_of(summed, [&](unsigned loop) { return loops[loop]; });
}

static Factor matchByte(LinalgOp op, Value wide) {
  Factor factor{wide, wide};
  if (auto difference = wide.getDefiningOp<arith::SubIOp>();
      difference && !followsSum(op, difference.getRhs()))
    factor = {wide, difference.getLhs(), difference.getRhs()};
  factor.isUnsigned = bool(factor.narrow.getDefiningOp<arith::ExtUIOp>());
  factor.narrow = factor.isUnsigned ? skipCast<arith::ExtUIOp>(factor.narrow)
                                    : skipCast<arith::ExtSIOp>(factor.narrow);
  return factor;
}

/// The factors of the region of `op`, if a product can take them.
static std::optional<std::array<Factor, 2>> matchFactors(LinalgOp op) {
  std::optional<Reduction> sum = matchReduction(op);
  Operation *multiply = sum ? sum->term.getDefiningOp() : nullptr;
  if (!isa_and_nonnull<arith::MulFOp, arith::MulIOp>(multiply) ||
      sum->combiner != Combiner::Add)
    return std::nullopt;
  Value lhs = multiply->getOperand(0), rhs = multiply->getOperand(1);
  if (isa<arith::MulIOp>(multiply)) {
    std::array factors{matchByte(op, lhs), matchByte(op, rhs)};
    if (!lhs.getType().isInteger(32) || !llvm::all_of(factors, [](Factor x) {
          return x.narrow.getType().isInteger(8);
        }))
      return std::nullopt;
    return factors;
  }
  Value x = skipCast<arith::ExtFOp>(lhs), y = skipCast<arith::ExtFOp>(rhs);
  if (x.getType() == y.getType() && getSumType(x.getType()) == lhs.getType())
    return std::array{Factor{lhs, x}, Factor{rhs, y}};
  return std::array{Factor{lhs, lhs}, Factor{rhs, rhs}};
}

bool importing::isImportableContraction(LinalgOp op) {
  auto factors = matchFactors(op);
  if (!factors)
    return false;
  auto [lhs, rhs] = *factors;
  // Terms that are computed from an operand as large as they are, as those of a
  // variance, share nothing that a product could reuse.
  if (lhs.narrow.getType().isFloat() && isImportableReduction(op) &&
      (lhs.narrow == rhs.narrow || lhs.narrow.getDefiningOp() ||
       rhs.narrow.getDefiningOp()))
    return false;
  llvm::SmallBitVector shared =
      findLoops(op, lhs.narrow) & findLoops(op, rhs.narrow);
  SmallVector<unsigned> summed;
  op.getReductionDims(summed);
  // A call checks only the product of the summed sizes, which is enough as long
  // as one at most is unknown.
  auto isDynamic = [&](unsigned loop) {
    return llvm::any_of(op->getOpOperands(), [&](OpOperand &operand) {
      std::optional<unsigned> dim =
          op.getMatchingIndexingMap(&operand).getResultPosition(
              getAffineDimExpr(loop, op.getContext()));
      return dim && getTensorType(operand.get()).isDynamicDim(*dim);
    });
  };
  return llvm::all_of(summed, [&](unsigned loop) { return shared[loop]; }) &&
         llvm::count_if(summed, isDynamic) <= 1;
}

/// Products take signed bytes, so an unsigned one is made less by 128.
static Value tabulateFactor(ImplicitLocOpBuilder &b, LinalgOp op, Factor factor,
                            ArrayRef<unsigned> loops) {
  Value tensor = tabulate(b, op, factor.narrow, loops);
  if (!factor.isUnsigned)
    return tensor;
  return createPointwise(
      b, getTensorType(tensor).getShape(), tensor, [&](ValueRange args) {
        return arith::XOrIOp::create(b, args[0],
                                     arith::ConstantIntOp::create(b, -128, 8));
      });
}

/// The product of two factors over the loops of the result, of `type`. It has
/// size 1 where neither follows the loop.
static Value multiplyFactors(ImplicitLocOpBuilder &b, LinalgOp op, Factor lhs,
                             Factor rhs, ArrayRef<unsigned> loops,
                             RankedTensorType type) {
  llvm::SmallBitVector left = findLoops(op, lhs.narrow),
                       right = findLoops(op, rhs.narrow);
  SmallVector<unsigned> ks,
      batch = llvm::filter_to_vector(
          loops, [&](unsigned loop) { return left[loop] || right[loop]; });
  op.getReductionDims(ks);
  // M and N are the innermost loops that only one factor follows. Where there
  // is none, a loop that nothing follows stands in, and gets size 1.
  auto takeLoopNotIn = [&](const llvm::SmallBitVector &other, unsigned spare) {
    for (unsigned &loop : llvm::reverse(batch))
      if (!other[loop]) {
        unsigned found = loop;
        batch.erase(&loop);
        return found;
      }
    return spare;
  };
  unsigned m = takeLoopNotIn(right, op.getNumLoops());
  unsigned n = takeLoopNotIn(left, op.getNumLoops() + 1);
  auto withBatch = [&](const llvm::SmallBitVector &followed,
                       ArrayRef<unsigned> rows, ArrayRef<unsigned> columns) {
    ArrayRef<unsigned> own = ArrayRef(batch).drop_until(
        [&](unsigned loop) { return followed[loop]; });
    return llvm::to_vector(llvm::concat<const unsigned>(own, rows, columns));
  };
  // The summed loops together are K.
  Value x = tabulateFactor(b, op, lhs, withBatch(left, m, ks));
  Value y = tabulateFactor(b, op, rhs, withBatch(right, ks, n));
  x = mergeDims(b, x, getTensorType(x).getRank() - ks.size(), ks.size());
  y = mergeDims(b, y, getTensorType(y).getRank() - ks.size() - 1, ks.size());

  SmallVector<int64_t> shape;
  SmallVector<AffineExpr> indices;
  for (unsigned loop : withBatch(left | right, m, n)) {
    size_t dim = llvm::find(loops, loop) - loops.begin();
    shape.push_back(dim < loops.size() ? type.getDimSize(dim) : 1);
    indices.push_back(dim < loops.size() ? b.getAffineDimExpr(loop)
                                         : b.getAffineConstantExpr(0));
  }
  return alignTo(b, createMatmul(b, b.getLoc(), type.clone(shape), x, y),
                 AffineMap::get(op.getNumLoops(), 0, indices, b.getContext()),
                 loops);
}

/// The sum of (x - p)(y - q) is that of xy, less q times that of x, and less p
/// times that of y - q. All of it wraps alike.
static Value subtractZeros(ImplicitLocOpBuilder &b, LinalgOp op, Value product,
                           Factor lhs, Factor rhs, ArrayRef<unsigned> loops) {
  SmallVector<unsigned> all(loops);
  op.getReductionDims(all);
  auto subtract = [&](Factor shifted, Factor other) {
    if (!shifted.zero && !shifted.isUnsigned)
      return;
    Value terms = tabulateFactor(b, op, other, all);
    terms = mergeDims(b, terms, loops.size(), op.getNumReductionLoops());
    SmallVector<Value> inputs = {
        product, reduceIntegers(b, terms, Combiner::Add, /*isUnsigned=*/false)};
    if (shifted.zero)
      inputs.push_back(tabulate(b, op, shifted.zero, loops));
    product = createPointwise(
        b, getBroadcastShape(inputs), inputs, [&](ValueRange args) {
          Value zero = arith::ConstantIntOp::create(
              b, shifted.isUnsigned ? -128 : 0, 32);
          if (shifted.zero)
            zero = b.createOrFold<arith::AddIOp>(args[2], zero);
          Value sum = arith::TruncIOp::create(b, b.getI32Type(), args[1]);
          return arith::SubIOp::create(b, args[0],
                                       arith::MulIOp::create(b, zero, sum));
        });
  };
  subtract(rhs, lhs);
  subtract(lhs, {rhs.wide, rhs.wide});
  return product;
}

Value importing::importContraction(ImplicitLocOpBuilder &b, LinalgOp op) {
  auto [lhs, rhs] = *matchFactors(op);
  AffineMap map = op.getIndexingMapsArray().back();
  SmallVector<unsigned> loops = getLoops(map);
  Value init = alignTo(b, op.getDpsInits().front(), map, loops);
  RankedTensorType type = getTensorType(init);
  Value result = accumulate(b, init, Combiner::Add, [&](Type element) {
    Value product =
        multiplyFactors(b, op, lhs, rhs, loops, type.clone(element));
    product = subtractZeros(b, op, product, lhs, rhs, loops);
    if (product.getType() == type.clone(element))
      return product;
    return broadcastLike(b, product, llvm::to_vector(llvm::seq(type.getRank())),
                         init);
  });
  return reshapeLike(b, result, op.getDpsInits().front());
}
