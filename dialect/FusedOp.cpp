//===- FusedOp.cpp - The rules of bmm.fused -------------------------------===//

#include "dialect/Chain.h"

using namespace mlir;
using namespace mlir::bmm;
using llvm::SmallBitVector;

SmallVector<AffineMap> FusedOp::getLoopMaps() {
  return llvm::to_vector(getMaps().getAsValueRange<AffineMapAttr>());
}

/// The loops that operand or result number `index` follows.
static SmallBitVector getFollowed(FusedOp op, unsigned index) {
  return ~getUnusedDimsBitVector(
      cast<AffineMapAttr>(op.getMaps()[index]).getValue());
}

Type FusedOp::getFactorType() {
  if (getPrologue().empty())
    return getTensorType(getFactors()[0]).getElementType();
  return getPrologue().front().getTerminator()->getOperand(0).getType();
}

SmallBitVector FusedOp::getFactorLoops(unsigned factor) {
  SmallBitVector loops = getFollowed(*this, factor);
  if (!getPrologue().empty())
    for (SmallBitVector sources = getSourceArguments(
             getPrologue().front().getTerminator()->getOperand(factor));
         unsigned source : sources.set_bits())
      loops |= getFollowed(*this, source);
  return loops;
}

SmallVector<int64_t> FusedOp::getStaticSizes() {
  SmallVector<int64_t> sizes(getNumLoops(), ShapedType::kDynamic);
  for (auto [tensor, map] : llvm::zip(
           llvm::concat<Value>(getOperands(), getResults()), getLoopMaps()))
    for (auto [size, index] :
         llvm::zip(getTensorType(tensor).getShape(), map.getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index);
          loop && ShapedType::isStatic(size))
        sizes[loop.getPosition()] = size;
  return sizes;
}

bool FusedOp::isChain() {
  return getFactors().empty() && !getBody()->getOps<DotOp>().empty();
}

Operation *FusedOp::getSideProduct() {
  auto dots = getBody()->getOps<DotOp>();
  return getFactors().empty() || dots.empty() ? nullptr : *dots.begin();
}

DenseMap<Value, SmallBitVector> FusedOp::findVariation() {
  DenseMap<Value, SmallBitVector> varies;
  for (BlockArgument argument : getBody()->getArguments())
    varies[argument] = getFollowed(*this, argument.getArgNumber());
  for (Operation &scalar : getBody()->without_terminator()) {
    SmallBitVector along(getNumLoops());
    for (Value operand : scalar.getOperands())
      along |= varies[operand];
    if (auto dot = dyn_cast<DotOp>(scalar))
      along.reset(dot.getLoop());
    if (auto across = dyn_cast<AcrossOp>(scalar))
      for (int64_t loop : across.getLoops())
        along.reset(loop);
    varies[scalar.getResult(0)] = along;
  }
  return varies;
}

SmallBitVector FusedOp::getRegionLoops() {
  SmallBitVector loops;
  for (unsigned result = 0; result < getNumResults(); ++result)
    loops |= getFollowed(*this, getNumOperands() + result);
  for (AcrossOp across : getBody()->getOps<AcrossOp>())
    for (int64_t loop : across.getLoops())
      loops.set(loop);
  return loops;
}

std::optional<unsigned> FusedOp::findPartLoop(unsigned result) {
  int last = getFollowed(*this, getNumOperands() + result).find_last();
  return last >= int(getNumOwnLoops()) ? std::optional<unsigned>(last)
                                       : std::nullopt;
}

std::optional<unsigned> FusedOp::findSummedLoop() {
  SmallBitVector loops = ~getRegionLoops();
  for (unsigned factor = 0; factor < getFactors().size(); ++factor)
    loops &= getFollowed(*this, factor);
  return loops.any() ? std::optional<unsigned>(loops.find_first())
                     : std::nullopt;
}

OpOperand *FusedOp::getUpdated() {
  auto update =
      getBody()->getTerminator()->getOperand(0).getDefiningOp<UpdateOp>();
  return update ? &getInputsMutable()[cast<BlockArgument>(update.getTable())
                                          .getArgNumber() -
                                      getNumSums()]
                : nullptr;
}

/// Whether the operand with `number` is read by the prologue of a product.
static bool isReadByPrologue(FusedOp op, unsigned number) {
  return op.isProduct() && !op.getPrologue().empty() &&
         number < op.getFactors().size() + op.getModifiers().size();
}

/// Whether `map` can be that of a table which a product's epilogue updates.
static bool mayBeUpdated(FusedOp op, AffineMap map) {
  return op.isProduct() && map == op.getLoopMaps().back();
}

static bool mayHaveDigits(FusedOp op, unsigned number) {
  if (number >= op.getNumOperands())
    return !op.getRegion().getOps<WithinOp>().empty();
  return isReadByPrologue(op, number) ||
         (op.getFactors().empty() &&
          llvm::none_of(op.getRegion().getOps(),
                        llvm::IsaPred<AcrossOp, DotOp, UpdateOp>));
}

/// Whether `index` is a sum of digits that stays within `size`.
static bool fitsDigits(AffineExpr index, int64_t size,
                       ArrayRef<int64_t> loops) {
  std::optional<Digits> digits = Digits::parse(index);
  return digits &&
         llvm::all_of(*digits,
                      [&](const Digit &digit) {
                        return digit.scale > 0 && loops[digit.loop] > 0 &&
                               digit.count(loops[digit.loop]) <=
                                   size / digit.scale + 1;
                      }) &&
         digits->getLast(loops) < size;
}

static LogicalResult verifyMap(FusedOp op, unsigned number, Value tensor,
                               AffineMap map) {
  RankedTensorType type = getTensorType(tensor);
  auto emitError = [&] {
    return op.emitOpError()
           << "map " << AffineMapAttr::get(map) << " of " << type << " must ";
  };
  unsigned indexed = map.getNumSymbols(), loops = op.getNumLoops();
  if (map.getNumDims() != loops || map.getNumResults() != type.getRank())
    return emitError() << "take " << loops << " loops to " << type.getRank()
                       << " indices";
  if (indexed > type.getRank() ||
      (indexed && !op.getFactors().empty() && !isReadByPrologue(op, number) &&
       !mayBeUpdated(op, map)) ||
      map != getTableMap(loops, indexed, map.getResults().drop_front(indexed),
                         op.getContext()))
    return emitError()
           << "start with its symbols, and have none beside a sum but in a "
              "product's prologue or update";
  if (!indexed && mayHaveDigits(op, number) &&
      llvm::any_of(map.getResults(), llvm::IsaPred<AffineBinaryOpExpr>))
    return success();
  SmallBitVector followed(loops);
  for (auto [expr, size] : llvm::drop_begin(
           llvm::zip(map.getResults(), type.getShape()), indexed)) {
    auto loop = dyn_cast<AffineDimExpr>(expr);
    if (loop && !followed[loop.getPosition()])
      followed.set(loop.getPosition());
    else if (expr != 0 || size != 1)
      return emitError() << "index each dimension by a loop of its own, or by "
                            "0 if its size is 1";
  }
  return success();
}

static LogicalResult verifyDigits(FusedOp op) {
  SmallVector<int64_t> loops = op.getStaticSizes();
  for (auto [operand, map] : llvm::zip(op.getOperands(), op.getLoopMaps())) {
    if (llvm::none_of(map.getResults(), llvm::IsaPred<AffineBinaryOpExpr>))
      continue;
    for (auto [index, size] :
         llvm::zip(map.getResults(), getTensorType(operand).getShape()))
      if (!isa<AffineDimExpr>(index) && !fitsDigits(index, size, loops))
        return op.emitOpError()
               << "map " << AffineMapAttr::get(map) << " must stay within "
               << operand.getType() << ", by digits of loops of static sizes";
  }
  return success();
}

LogicalResult FusedOp::verify() {
  unsigned factors = getFactors().size();
  if (getNumSums() > kMaxProducts)
    return emitOpError() << "has at most " << kMaxProducts << " products";
  if (!isProduct() && getPrecision() != Precision::Full)
    return emitOpError("only a product of two factors has a precision");
  if (getEach() && (factors < 2 || !getPrologue().empty()))
    return emitOpError("`each` needs several factors, and no prologue");
  if (factors != 1 && getCombiner() != Combiner::Add)
    return emitOpError("only a lone factor can be reduced by max or min");
  if (getPrologue().empty() ? !getModifiers().empty() : factors == 0)
    return emitOpError("`with` needs a prologue, and that a factor");
  if (getNumResults() == 0)
    return emitOpError("needs a result");

  auto tensors = llvm::to_vector_of<Value>(getOperands());
  llvm::append_range(tensors, getResults());
  SmallVector<AffineMap> maps = getLoopMaps();
  if (maps.size() != tensors.size())
    return emitOpError() << "needs " << tensors.size()
                         << " maps, one for each operand and result";
  for (auto [number, tensor, map] : llvm::enumerate(tensors, maps))
    if (failed(verifyMap(*this, number, tensor, map)))
      return failure();
  unsigned first = isProduct();
  for (unsigned sibling = first + 1; sibling < factors; ++sibling)
    if (maps[sibling] != maps[first] ||
        tensors[sibling].getType() != tensors[first].getType())
      return emitOpError() << "all factors" << (first ? " but the first" : "")
                           << " must have one type and map";
  if (getParts() &&
      (getParts()->size() > getNumLoops() ||
       (!factors &&
        (getRegion().empty() ||
         llvm::none_of(*getBody(), llvm::IsaPred<AcrossOp, DotOp>)))))
    return emitOpError("`parts` need a factor, and a loop each");
  return failure(failed(verifyLoopNest(*this)) || failed(verifyDigits(*this)));
}

/// What only the prologue of a product's first factor may do.
static LogicalResult verifyFirstFactor(FusedOp op) {
  Block &prologue = op.getPrologue().front();
  auto reductions = prologue.getOps<AcrossOp>();
  if (op.getNumSums() == 1 && reductions.empty())
    return success();
  for (auto [value, argument] : llvm::drop_begin(llvm::zip(
           prologue.getTerminator()->getOperands(), prologue.getArguments())))
    if (value != argument || !argument.hasOneUse())
      return op.emitOpError("a prologue that reduces, or serves several "
                            "products, changes only the first factor");
  std::optional<unsigned> k = op.findSummedLoop();
  for (AcrossOp across : reductions)
    if (!op.isProduct() || op.getParts() || !k || !across.getType().isF32() ||
        across.getLoops() != ArrayRef(int64_t(*k)))
      return across.emitOpError(
          "in a prologue reduces the whole summed loop of a product, in f32");
  return success();
}

static LogicalResult verifyFactors(FusedOp op) {
  SmallVector<Type> types = getElementTypes(op.getFactors());
  if (!op.getPrologue().empty()) {
    Operation &yield = op.getPrologue().front().back();
    SmallVector<Type> arguments;
    for (auto [operand, map] :
         llvm::zip(llvm::concat<Value>(op.getFactors(), op.getModifiers()),
                   op.getLoopMaps()))
      arguments.push_back(
          getArgumentType(getElementTypeOrSelf(operand), map.getNumSymbols()));
    if (yield.getNumOperands())
      types.assign(types.size(), yield.getOperand(0).getType());
    if (failed(verifyScalarRegion(op.getPrologue(), arguments, types)))
      return failure();
    for (auto [factor, value] : llvm::enumerate(yield.getOperands()))
      for (SmallBitVector sources = getSourceArguments(value);
           unsigned source : sources.set_bits())
        if (source < types.size() ? source != factor
            : isa<TensorType>(arguments[factor])
                ? false
                : getFollowed(op, source).test(getFollowed(op, factor)))
          return op.emitOpError(
              "a factor's prologue may read that factor, and `with` "
              "operands that follow no other loops");
    if (failed(verifyFirstFactor(op)))
      return failure();
  }
  if (!llvm::all_equal(types) || !isFactorType(types[0], op.isProduct()))
    return op.emitOpError()
           << "must multiply one of f16, bf16, f32, f64 and i8, not (" << types
           << ")";
  return verifyPrecision(op, types[0], op.getPrecision());
}

static LogicalResult verifySideLoop(FusedOp op) {
  FailureOr<DotOp> dot = verifySideProduct(*op.getBody(), op.getNumSums());
  if (failed(dot))
    return failure();
  unsigned first = op.getNumOperands() - op.getBody()->getNumArguments();
  for (auto [index, map] : llvm::enumerate(op.getLoopMaps()))
    if (!op.isProduct() ||
        map.isFunctionOfDim(dot->getLoop()) !=
            llvm::any_of((*dot)->getOperands(), [&](Value factor) {
              return first + cast<BlockArgument>(factor).getArgNumber() ==
                     index;
            }))
      return dot->emitOpError(
          "needs a product beside it, and a loop that just its "
          "factors follow");
  return success();
}

static LogicalResult verifySummedLoops(FusedOp op) {
  SmallBitVector summed = ~op.getRegionLoops();
  if (auto side = cast_or_null<DotOp>(op.getSideProduct()))
    summed.reset(side.getLoop());
  SmallBitVector lacked = summed;
  if (std::optional<unsigned> group = op.findGroupLoop())
    summed.reset(*group);
  unsigned factors = op.isProduct() + !op.getFactors().empty();
  for (unsigned input = op.getNumOperands() - op.getInputs().size();
       input < op.getNumOperands(); ++input)
    if (getFollowed(op, input).anyCommon(lacked))
      return op.emitOpError("no input may follow a summed loop");
  // The sets of factors that follow the summed loops, as bit masks.
  llvm::SmallDenseSet<unsigned> sets = {0};
  for (unsigned loop : summed.set_bits()) {
    unsigned set = 0;
    for (unsigned factor = 0; factor < factors; ++factor)
      set |= unsigned(getFollowed(op, factor)[loop]) << factor;
    if (!sets.insert(set).second)
      return op.emitOpError(
          "the results may lack one loop that all factors follow, "
          "and one of each factor's own");
    if (factors != 2 || set == 3)
      continue;
    if (!op.getPrologue().empty() || op.getNumSums() > 1)
      return op.emitOpError(
          "a factor's own loop needs one product and no prologue");
    int64_t terms =
        getTensorType(op.getOperand(set - 1))
            .getDimSize(*op.getLoopMaps()[set - 1].getResultPosition(
                getAffineDimExpr(loop, op.getContext())));
    if (terms < 1 || terms > kMaxTerms)
      return op.emitOpError()
             << "a factor's own loop needs a static size from 1 to "
             << kMaxTerms;
  }
  return success();
}

static LogicalResult verifyResultLoops(FusedOp op) {
  SmallBitVector loops = op.getRegionLoops(), reduced(loops.size());
  DenseMap<Value, SmallBitVector> varies = op.findVariation();
  for (AcrossOp across : op.getBody()->getOps<AcrossOp>())
    if (!isFold(across))
      reduced.set(across.getLoops()[0]);

  for (auto [index, value] :
       llvm::enumerate(op.getBody()->getTerminator()->getOperands())) {
    SmallBitVector followed = getFollowed(op, op.getNumOperands() + index),
                   lacks = loops ^ followed;
    lacks.reset(op.getNumOwnLoops(), lacks.size());
    auto across = cast_or_null<AcrossOp>(op.getFold(index));
    SmallBitVector named(loops.size());
    for (int64_t loop : across ? across.getLoops() : ArrayRef<int64_t>())
      named.set(loop);
    if (op.getFactors().empty() && !across
            ? lacks.test(reduced) || lacks.anyCommon(varies[value])
            : lacks != named)
      return op.emitOpError("all results must follow the same loops, but for "
                            "those that are reduced");
  }
  return success();
}

static LogicalResult verifyUpdate(FusedOp op) {
  OpOperand *table = op.getUpdated();
  SmallVector<AffineMap> maps = op.getLoopMaps();
  if (!table || table->get().getType() != op.getType(0) ||
      maps[table->getOperandNumber()] != maps.back())
    return op.emitOpError(
        "a result with symbols must update a table of its type and map");
  if ((~op.getRegionLoops()).count() > 1)
    return op.emitOpError("an update may lack only one loop");
  if (!op.isProduct())
    return success();
  if (op.getParts() || op.getEnds() ||
      llvm::any_of(*op.getBody(), llvm::IsaPred<AcrossOp, DotOp, LookupOp>))
    return op.emitOpError("a product that updates a table has no parts, "
                          "groups, reductions, side product or lookups");
  return verifySummedLoops(op);
}

LogicalResult FusedOp::verifyRegions() {
  SmallVector<Type> arguments;
  if (!getFactors().empty()) {
    if (failed(verifyFactors(*this)))
      return failure();
    arguments.assign(getNumSums(), getSumType(getFactorType()));
  }
  SmallVector<AffineMap> maps = getLoopMaps();
  auto getType = [&](Value tensor, size_t index) {
    return getArgumentType(getElementTypeOrSelf(tensor),
                           maps[index].getNumSymbols());
  };
  for (OpOperand &input : getInputsMutable())
    arguments.push_back(getType(input.get(), input.getOperandNumber()));
  auto results = llvm::map_to_vector(getResults(), [&](OpResult result) {
    return getType(result, getNumOperands() + result.getResultNumber());
  });
  if (failed(verifyScalarRegion(getRegion(), arguments, results)))
    return failure();
  if (failed(verifyGroups(*this)) || failed(verifyReductions(*this)))
    return failure();
  if (llvm::any_of(*getBody(), llvm::IsaPred<DotOp, WindowOp>)) {
    if (getFactors().empty())
      return verifyChain(*this);
    if (failed(verifySideLoop(*this)))
      return failure();
  }
  if (llvm::any_of(results, llvm::IsaPred<TensorType>))
    return verifyUpdate(*this);
  return failure(failed(verifyResultLoops(*this)) ||
                 failed(verifySummedLoops(*this)));
}

FusedOp bmm::createCopy(OpBuilder &builder, Location loc, Value input) {
  RankedTensorType type = getTensorType(input);
  AffineMap identity = builder.getMultiDimIdentityMap(type.getRank());
  auto copy = FusedOp::create(builder, loc, type, ValueRange(), ValueRange(),
                              input, ArrayRef<AffineMap>{identity, identity});
  OpBuilder::InsertionGuard guard(builder);
  Block *body =
      builder.createBlock(&copy.getRegion(), {}, type.getElementType(), loc);
  YieldOp::create(builder, loc, body->getArguments());
  return copy;
}
