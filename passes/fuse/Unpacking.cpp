//===- Unpacking.cpp - Factors that are decoded as they are loaded --------===//

#include "passes/fuse/Unpacking.h"

#include "mlir/IR/IRMapping.h"
#include "passes/fuse/Elements.h"
#include "passes/fuse/Fields.h"

using namespace mlir;
using namespace mlir::bmm;
using Source = ElementReader::Source;

static bool isCode(Type type) {
  return isFp8(type) || (type.isInteger() && !type.isInteger(1));
}

/// Whether `tensor` is only multiplied, after any views. Each of its products
/// asks, so those must be few.
static bool isOnlyFactor(Value tensor) {
  constexpr unsigned kMaxUses = 256;
  if (tensor.hasNUsesOrMore(kMaxUses + 1))
    return false;
  return llvm::all_of(tensor.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    auto fused = dyn_cast<FusedOp>(user);
    return isView(user) ? isOnlyFactor(user->getResult(0))
                        : isa<tensor::DimOp>(user) ||
                              (use.getOperandNumber() < 2 &&
                               (fused ? fused.isProduct() : isProduct(user)));
  });
}

namespace {
/// A factor's element, in terms of the tensors that it is decoded from.
class Unpacking {
public:
  Unpacking(OpOperand &factor, ShapeAnalysis &shapes)
      : factor(factor), op(cast<LoopNestOpInterface>(factor.getOwner())),
        shapes(shapes), sizes(getShape(shapes.getLoopSizes(op))),
        volume(getNominal(shapes.getVolume(factor.get()))),
        reader(shapes, op.getLoc(), sizes,
               [this](Value tensor) { return descends(tensor); }) {}

  Coding match() {
    AffineMap map = op.getLoopMaps()[factor.getOperandNumber()];
    if (!isArithmeticFloat(getElementTypeOrSelf(factor.get())) ||
        !map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
        llvm::is_contained(sizes, 0) || !isOnlyFactor(skipViews(factor.get())))
      return Coding::None;
    element =
        reader.read(factor.get(), compose(map, getCounters(sizes.size())));
    bool isPacked = false;
    double bytes = 0, most = 0;
    for (auto [number, source] : llvm::enumerate(reader.sources)) {
      if (!isReadable(source, reader.block->getArgument(number)))
        return Coding::None;
      isPacked |= source.indexed || llvm::any_of(source.at, hasDigits);
      double own = countBytes(source);
      bytes += own;
      if (own > most && !source.indexed &&
          isCode(getElementTypeOrSelf(source.tensor)))
        most = own, main = number;
    }
    constexpr int64_t kMaxOps = 96;
    constexpr size_t kMaxSources = 8;
    if (!most || reader.sources.size() > kMaxSources ||
        countSteps(*reader.block) > kMaxOps ||
        4 * bytes > 3 * countBytes({factor.get(),
                                    compose(map, getCounters(sizes.size()))}))
      return Coding::None;
    for (unsigned loop : llvm::seq(sizes.size()))
      if (sizes[loop] != 1 &&
          map.isFunctionOfDim(loop) != follows(reader.sources[main], loop))
        return Coding::None;
    return isPacked ? Coding::Packed : Coding::Plain;
  }

  /// For an op that is fused.
  void fold();

private:
  /// The walk ends where floats are made codes, and at small tensors that take
  /// much work, which would be repeated.
  bool descends(Value tensor) const {
    constexpr int64_t kSmall = 16, kCheap = 32;
    Operation *producer = tensor.getDefiningOp();
    if (!producer->getNumRegions())
      return true;
    Block &body = producer->getRegion(0).front();
    if (isCode(getElementTypeOrSelf(tensor)) &&
        llvm::any_of(body.getArgumentTypes(), llvm::IsaPred<FloatType>))
      return false;
    return kSmall * getNominal(shapes.getVolume(tensor)) > volume ||
           (countSteps(body) <= kCheap && body.getOps<LookupOp>().empty() &&
            llvm::none_of(body, llvm::IsaPred<math::ExpOp, math::PowFOp,
                                              arith::DivFOp, math::LogOp>));
  }

  static int64_t countSteps(Block &scalars) {
    return llvm::count_if(scalars, [](Operation &scalar) {
      return !isa<arith::ConstantOp, CastOpInterface>(scalar);
    });
  }

  static bool hasDigits(const Position &position) {
    return !position.digits.empty() && !position.digits.isPlain();
  }

  static bool follows(const Source &source, unsigned loop) {
    return llvm::any_of(source.at, [&](const Position &position) {
      return llvm::any_of(position.digits,
                          [&](Digit digit) { return digit.loop == loop; });
    });
  }

  double countBytes(const Source &source) const {
    if (!source.tensor)
      return 0;
    Extents loops = shapes.getLoopSizes(op);
    auto bytes = double(getByteWidth(getElementTypeOrSelf(source.tensor)));
    for (const Position &position : source.at)
      for (const Digit &digit : position.digits)
        bytes *= double(digit.count(getNominal(loops[digit.loop])));
    return bytes;
  }

  /// Whether a prologue can read `source` as its `argument`.
  bool isReadable(const Source &source, Value argument) const {
    for (const Position &position : source.at)
      for (const Digit &digit : position.digits)
        if (hasDigits(position) && !hasStatedSize(digit.loop))
          return false;
    if (!source.tensor)
      return hasDigits(source.at[0]);
    Layout layout = shapes.getLayout(source.tensor);
    if (source.indexed)
      return source.indexed == 1 && layout.strides[0] == 1 && !layout.isIota &&
             llvm::all_of(source.at,
                          [](auto &at) { return at.digits.empty(); }) &&
             countReached(argument).value_or(INT64_MAX) <=
                 getTensorType(source.tensor).getDimSize(0);
    return !layout.isIota &&
           (llvm::all_of(layout.strides, llvm::IsaPred<AffineConstantExpr>) ||
            llvm::all_of(llvm::seq(sizes.size()), [&](unsigned loop) {
              return llvm::count_if(source.at, [&](const Position &at) {
                       return follows({{}, {at}}, loop);
                     }) <= 1;
            }));
  }

  /// Whether the type of another tensor of the op gives the size of `loop`.
  bool hasStatedSize(unsigned loop) const {
    LoopNestOpInterface nest = op;
    for (auto [number, tensor, map] : llvm::enumerate(
             llvm::concat<Value>(nest->getOperands(), nest->getResults()),
             nest.getLoopMaps()))
      if (std::optional<unsigned> dim =
              map.getResultPosition(getAffineDimExpr(loop, map.getContext()));
          dim && number != factor.getOperandNumber() &&
          !getTensorType(tensor).isDynamicDim(*dim))
        return true;
    return false;
  }

  OpOperand &factor;
  LoopNestOpInterface op;
  ShapeAnalysis &shapes;
  SmallVector<int64_t> sizes;
  int64_t volume;
  ElementReader reader;
  Value element;
  /// The source that stands as the factor.
  size_t main = 0;
};
} // namespace

void Unpacking::fold() {
  auto product = cast<FusedOp>(*op);
  ImplicitLocOpBuilder b(product.getLoc(), product), s = b;
  if (product.getPrologue().empty()) {
    Block *made = s.createBlock(&product.getPrologue(), {},
                                getElementTypes(product.getFactors()),
                                {b.getLoc(), b.getLoc()});
    YieldOp::create(s, made->getArguments());
  }
  Block &prologue = product.getPrologue().front();
  unsigned number = factor.getOperandNumber();
  Value old = factor.get();
  SmallVector<OpOperand *> uses(
      llvm::make_pointer_range(prologue.getArgument(number).getUses()));
  SmallVector<AffineMap> maps = product.getLoopMaps();
  IRMapping mapping;
  for (auto [index, source, argument] :
       llvm::enumerate(reader.sources, reader.block->getArguments())) {
    auto [operand, map] = reader.createOperand(b, source);
    if (index == main) {
      product.setOperand(number, operand);
      maps[number] = map;
      prologue.getArgument(number).setType(argument.getType());
      mapping.map(argument, prologue.getArgument(number));
      continue;
    }
    product.getModifiersMutable().append(operand);
    maps.insert(maps.begin() + prologue.getNumArguments(), map);
    mapping.map(argument, prologue.addArgument(argument.getType(), b.getLoc()));
  }
  s.setInsertionPointToStart(&prologue);
  Value decoded = cloneScalars(s, element, mapping)[0];
  for (OpOperand *use : uses)
    use->set(decoded);
  joinFields(prologue);
  product.setMapsAttr(b.getAffineMapArrayAttr(maps));
  product->setLoc(b.getFusedLoc({old.getLoc(), product.getLoc()}));
  eraseIfUnused(old);
}

Coding bmm::findCoding(OpOperand &factor, ShapeAnalysis &shapes) {
  return Unpacking(factor, shapes).match();
}

/// Whether `tensor` is 8-bit floats, or is computed from such by `steps` that
/// serve nothing else.
static bool followToFp8(Value tensor, SmallVectorImpl<Operation *> &steps) {
  constexpr size_t kMaxSteps = 8;
  Operation *op = tensor.getDefiningOp();
  if (isFp8(getElementTypeOrSelf(tensor)))
    return true;
  if (!isa_and_nonnull<PointwiseOp, ReshapeOp, TransposeOp>(op) ||
      !(tensor.hasOneUse() || isOnlyFactor(tensor)) ||
      steps.size() == kMaxSteps)
    return false;
  steps.push_back(op);
  if (llvm::any_of(op->getOperands(), [&](Value operand) {
        return isa<TensorType>(operand.getType()) &&
               followToFp8(operand, steps);
      }))
    return true;
  steps.pop_back();
  return false;
}

DenseSet<Operation *> bmm::findFp8Decoders(Block &block) {
  DenseSet<Operation *> decoders;
  for (Operation &op : block)
    if (SmallVector<Operation *> lhs, rhs; isProduct(&op) &&
                                           followToFp8(op.getOperand(0), lhs) &&
                                           followToFp8(op.getOperand(1), rhs))
      decoders.insert_range(llvm::concat<Operation *>(lhs, rhs));
  return decoders;
}

/// Beside a result's own rounding to 16 bits, that of their sums does not show.
static void allowFp8Sums(FusedOp op) {
  if (op.getPrecision() == Precision::Full && op.getFactorType().isF32() &&
      llvm::all_of(getElementTypes(op.getFactors()), isFp8) &&
      llvm::all_of(getElementTypes(op.getResults()), isHalf))
    op.setPrecision(Precision::Fp8);
}

static bool hasTerms(FusedOp op) {
  llvm::SmallBitVector own = op.getFactorLoops(0) ^ op.getFactorLoops(1);
  return !op.getEnds() && own.test(op.getRegionLoops());
}

void bmm::unpackInPrologues(Block &block, ShapeAnalysis &shapes) {
  for (FusedOp op :
       llvm::filter_to_vector(block.getOps<FusedOp>(), [](FusedOp each) {
         return each.isProduct() && each.getNumSums() == 1 &&
                !each.getSchedule() && !each.getParts() && !hasTerms(each);
       })) {
    for (unsigned number : {1, 0})
      if (Unpacking unpacking(op->getOpOperand(number), shapes);
          unpacking.match() != Coding::None)
        unpacking.fold();
    allowFp8Sums(op);
  }
}
