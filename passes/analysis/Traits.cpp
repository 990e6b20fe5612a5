//===- Traits.cpp - The facts that shape a kernel -------------------------===//

#include "passes/analysis/Traits.h"

#include "dialect/HeadStart.h"
#include "passes/analysis/TinyRun.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::bmm;

OperandTraits::OperandTraits(AccessAttr access)
    : bytes(getByteWidth(access.getElement())), vector(access.getVector()),
      terms(access.getTerms()),
      half(isHalf(access.getAs() ? access.getAs() : access.getElement())),
      followsM(along(access.getStrides(), Axis::M) != 0),
      followsN(along(access.getStrides(), Axis::N) != 0),
      followsK(along(access.getStrides(), Axis::K) != 0),
      copies(access.getSiblings() + 1), converted(access.getAs()),
      integer(access.getElement().isInteger()), iota(access.getIota()),
      table(access.getIndexed()), mapped(access.getMapped()),
      ownN(access.getOwnN()), ownK(access.getOwnK()), fold(access.getFold()),
      remap(access.getRemap()), batchRank(access.getStrides().size() - 3) {
  for (Axis axis : {Axis::M, Axis::N, Axis::K})
    if (along(access.getStrides(), axis) == 1)
      unit = axis;
}

/// About how many instructions `op` takes.
static int64_t getCost(Operation *op) {
  return TypeSwitch<Operation *, int64_t>(op)
      .Case([](arith::ConstantOp) { return 0; })
      .Case([](math::PowFOp) { return 100; })
      .Case<math::SinOp, math::CosOp, arith::DivSIOp, arith::DivUIOp,
            arith::RemSIOp, arith::RemUIOp>([](auto) { return 20; })
      .Case<math::ErfOp, math::LogOp>([](auto) { return 12; })
      .Case<math::ExpOp, math::TanhOp, math::SqrtOp, math::RsqrtOp,
            arith::DivFOp, LookupOp>([](auto) { return 6; })
      .Case([](WithinOp) { return 2; })
      .Default([](Operation *other) {
        return isFp8(other->getResult(0).getType())
                   ? 3
                   : !isOptionalRounding(other);
      });
}

ChainTraits::ChainTraits(const Chain &chain, ArrayRef<AccessAttr> inputs)
    : factors(chain.factors), rows(chain.rows), hasPeak(chain.peak),
      hasWindow(chain.window), hasHoles(chain.hasHoles()), braid(chain.braid),
      scoreInputs(chain.getInputs(chain.getUnwindowed(/*plain=*/true))),
      laterInputs(chain.getInputs(
          chain.inner->getBlock()->getTerminator()->getOperands())) {
  auto followsRows = [&](Value bound) {
    llvm::SmallBitVector read = chain.getInputs(bound);
    return llvm::any_of(read.set_bits(), [&](unsigned input) {
      return along(inputs[input].getStrides(), Axis::M) != 0;
    });
  };
  if (WindowOp window = chain.window) {
    slants = followsRows(window.getFirst()) || followsRows(window.getEnd());
    narrows = slants && !followsRows(window.getEnd());
  }
  llvm::SetVector<Value> reached;
  for (Value plain : chain.getUnwindowed(/*plain=*/true))
    reached.insert(peelScale(plain).first);
  for (size_t next = 0; next < reached.size(); ++next)
    if (Operation *op = reached[next].getDefiningOp(); op && !isa<DotOp>(op)) {
      scoreOps += isa<arith::ExtFOp>(op) ? 0 : getCost(op);
      reached.insert_range(op->getOperands());
    }
}

static int64_t countReductions(Block *region) {
  return region ? int64_t(llvm::range_size(region->getOps<AcrossOp>())) : 0;
}

static SmallVector<Value> getYielded(Block *region) {
  return region ? SmallVector<Value>(region->getTerminator()->getOperands())
                : SmallVector<Value>();
}

KernelTraits::KernelTraits(const Problem &problem)
    : batchRank(problem.getBatchRank()), precision(problem.precision),
      partial(problem.partLength), tinyBatch(isTinyBatch(problem)),
      longestK(getBound(along(problem.sizes, Axis::K)).value_or(INT64_MAX)),
      largestSize(getNominal(getVolume(ArrayRef(problem.sizes).drop_back(3),
                                       problem.getContext()))),
      hasPrologue(problem.prologue), rowwise(problem.rowwise),
      factorReductions(countReductions(problem.prologue)),
      within(problem.within), updates(problem.updates),
      shortestRow(getConstant(along(problem.sizes, Axis::N)).value_or(0)),
      longestRow(getBound(along(problem.sizes, Axis::N))),
      skew(problem.getSkew()) {
  auto getAccesses = [&](ArrayRef<Problem::Operand> operands) {
    return llvm::map_to_vector(operands, [&](const Problem::Operand &operand) {
      return problem.getAccess(operand);
    });
  };
  SmallVector<Value> values = getYielded(problem.prologue);
  if (hasPrologue && problem.swapped)
    std::swap(values[0], values[1]);
  setFactors(getAccesses(problem.factors), getAccesses(problem.modifiers),
             values, problem.exactRounding);
  for (auto [list, operands] :
       {std::pair(&inputs, &problem.inputs), {&outputs, &problem.outputs}})
    for (const Problem::Operand &operand : *operands)
      list->emplace_back(problem.getAccess(operand));
  if (problem.chain)
    chain.emplace(*problem.chain, getAccesses(problem.inputs));
  for (AffineExpr size : problem.sizes)
    largestSize = std::max(largestSize, getNominal(size));
  for (auto [index, factor] : llvm::enumerate(problem.factors)) {
    tensorMappable[index] =
        problem.isTensorMappable(factor, getFreeAxis(index), Axis::K);
    hasLines[index] = problem.hasLines(factor, getFreeAxis(index), Axis::K) ||
                      problem.hasLines(factor, Axis::K, getFreeAxis(index));
  }
}

KernelTraits::KernelTraits(KernelOp kernel)
    : batchRank(kernel.getSizes().size() - 3), precision(kernel.getPrecision()),
      partial(kernel.getPartial()), tinyBatch(isTinyBatch(kernel)),
      hasPrologue(!kernel.getPrologue().empty()),
      rowwise(!kernel.getBody()->getOps<AcrossOp>().empty()),
      factorReductions(countReductions(
          hasPrologue ? &kernel.getPrologue().front() : nullptr)),
      shortestRow(int64_t(kernel.getAtLeast())), skew(kernel.getSkew()) {
  if (auto factor = kernel->getAttrOfType<IntegerAttr>(kSettled))
    settled = unsigned(factor.getInt());
  if (Schedule schedule = kernel.getSchedule().getValue(); kernel.getOneStep())
    longestRow = schedule.tile.n * schedule.cluster.n - (skew - 1);
  setFactors(llvm::to_vector(kernel.getFactors().getAsRange<AccessAttr>()),
             llvm::to_vector(kernel.getModifiers().getAsRange<AccessAttr>()),
             getYielded(hasPrologue ? &kernel.getPrologue().front() : nullptr),
             kernel.getExactRounding());
  for (auto [list, accesses] : {std::pair(&inputs, kernel.getInputs()),
                                {&outputs, kernel.getOutputs()}})
    for (auto access : accesses.getAsRange<AccessAttr>())
      list->emplace_back(access);
  if (std::optional<Chain> found = Chain::match(*kernel.getBody())) {
    chain.emplace(*found,
                  llvm::to_vector(kernel.getInputs().getAsRange<AccessAttr>()));
    rowwise = false;
  }
  if (WithinOp first = findWithin(*kernel.getBody()))
    within = int64_t(first.getLength());
  for (UpdateOp update : kernel.getBody()->getOps<UpdateOp>())
    updates.emplace(update, inputs.size(), [&](unsigned input) {
      return cast<AccessAttr>(kernel.getInputs()[input]).getStrides();
    });
  for (auto [index, factor] :
       llvm::enumerate(kernel.getFactors().getAsRange<AccessAttr>()))
    tensorMappable[index] =
        factors[index].unit && !factors[index].table &&
        batchRank - llvm::count(factor.getStrides().drop_back(3), 0) <= 3;
}

std::optional<SmallVector<Value>> bmm::findScales(Value value) {
  SmallVector<Value> scales;
  auto isElement = [](Value each) {
    auto argument = dyn_cast<BlockArgument>(skipFloatCasts(each));
    return argument && argument.getArgNumber() < 2;
  };
  auto readsElement = [](Value each) {
    return getSourceArguments(each).find_first() < 2 &&
           getSourceArguments(each).any();
  };
  while (!isElement(value)) {
    auto product = skipFloatCasts(value).getDefiningOp<arith::MulFOp>();
    if (!product || product.getType().isF64() ||
        readsElement(product.getLhs()) == readsElement(product.getRhs()))
      return std::nullopt;
    bool isLeft = readsElement(product.getLhs());
    scales.push_back(product->getOperand(isLeft));
    value = product->getOperand(!isLeft);
  }
  return scales;
}

void KernelTraits::setFactors(ArrayRef<AccessAttr> accesses,
                              ArrayRef<AccessAttr> with, ArrayRef<Value> values,
                              bool exactRounding) {
  for (AccessAttr access : accesses) {
    factors.emplace_back(access);
    Type type = access.getAs() ? access.getAs() : access.getElement();
    sumBytes = getByteWidth(getSumType(type));
    bf16 = type.isBF16();
  }
  if (GroupsAttr groups = with.empty() ? nullptr : with.back().getGroups()) {
    cut = Axis(groups.getLoop() - 1);
    mostGroups = groups.getMost();
    with = with.drop_back();
  }
  for (auto [own, value] : llvm::zip(modifiers, values))
    for (llvm::SmallBitVector sources = getSourceArguments(value);
         auto [index, access] : llvm::enumerate(with))
      if (sources[sources.size() - with.size() + index])
        own.emplace_back(access);
  if (accesses.size() != 2)
    return;

  // Tensor cores keep more bits of such a sum than those types have.
  bool isRough =
      !exactRounding && (factors[0].half || precision == Precision::Fp8);
  auto isScaled = [&](unsigned factor) {
    return isRough && !factors[factor].remap && findScales(values[factor]) &&
           llvm::all_of(modifiers[factor], [](const OperandTraits &scale) {
             return !scale.iota && !scale.table &&
                    scale.isConstantOver(Axis::K, kScaleDepth);
           });
  };
  if (isFp8(accesses[0].getElement()) && isFp8(accesses[1].getElement()) &&
      sumBytes == 4 &&
      (!hasPrologue || (!factorReductions && isScaled(0) && isScaled(1))))
    narrow = Narrow::Float;
  if (accesses[0].getElement().isInteger(8) &&
      accesses[1].getElement().isInteger(8) && !hasPrologue)
    narrow = Narrow::Integer;
}

int64_t bmm::countOps(Block *region) {
  if (!region)
    return 0;
  int64_t ops = 0;
  bool hasRuns = findWithin(*region);
  for (Operation &op : region->without_terminator())
    if (!hasRuns || isa<WithinOp>(op) || !isOfRuns(op.getResult(0)))
      ops += getCost(&op);
  return ops;
}

int64_t bmm::countPrologueOps(Block *region) {
  if (!countReductions(region))
    return countOps(region);
  int64_t ops = 0;
  DenseSet<Value> ofRow;
  for (Operation &op : region->without_terminator())
    if (isa<AcrossOp>(op) || llvm::all_of(op.getOperands(), [&](Value value) {
          return ofRow.contains(value);
        }))
      ofRow.insert(op.getResult(0));
    else
      ops += getCost(&op);
  return ops;
}

int64_t bmm::countDecodingOps(Block *prologue) {
  int64_t ops = 0;
  DenseSet<Value> reached(llvm::from_range,
                          prologue->getArguments().take_front(2));
  for (Operation &op : prologue->without_terminator())
    if (llvm::any_of(op.getOperands(),
                     [&](Value value) { return reached.contains(value); })) {
      reached.insert(op.getResult(0));
      ops += isa<CastOpInterface>(op) ? 0 : getCost(&op);
    }
  return ops;
}
