//===- Evaluator.cpp - Running a scalar region on vectors -----------------===//

#include "passes/lower/Evaluator.h"

#include "mlir/IR/Matchers.h"
#include "passes/lower/Memory.h"
#include "passes/lower/Pairs.h"
#include "passes/lower/Rounding.h"
#include "passes/lower/Subroutine.h"
#include "passes/lower/Transcendentals.h"
#include "passes/lower/Unaligned.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;

/// The most instructions for each element that are emitted in line: in a
/// kernel, which repeats them, and in a function, which does not.
constexpr int64_t kMaxInKernel = 640, kMaxInFunction = 4096;

/// About how many instructions `body` takes for each element.
static int64_t countInstructions(Block &body) {
  int64_t count = 0;
  for (Operation &op : body)
    count += TypeSwitch<Operation *, int64_t>(&op)
                 .Case<arith::ConstantOp, arith::ExtFOp>([](auto) { return 0; })
                 .Case([](math::PowFOp) { return 120; })
                 .Case<math::SinOp, math::CosOp>([](auto) { return 100; })
                 .Case<math::ErfOp, math::LogOp, math::TanhOp>(
                     [](auto) { return 32; })
                 .Case<math::ExpOp, math::RsqrtOp>([](auto) { return 20; })
                 .Case<math::SqrtOp, arith::DivFOp>([](auto) { return 10; })
                 .Default([](Operation *other) {
                   return !isOptionalRounding(other);
                 });
  return count;
}

Evaluator::Evaluator(const Routine &routine, Block &body,
                     ArrayRef<Val> arguments, int64_t width, bool rough)
    : routine(routine), e(routine.e), body(body),
      rounded(findRoundedValues(body)), width(width),
      callsRegion(countInstructions(body) > kMaxInKernel) {
  if (routine.target.isGpu() && !routine.exactRounding)
    narrow = findNarrowValues(body, rough);
  for (auto [argument, run] : llvm::zip(body.getArguments(), arguments))
    loaded[argument] = run;
}

Evaluator::Evaluator(Site site, ArrayRef<Val> arguments, int64_t width)
    : Evaluator(*site.kernel, *site.kernel->op.getBody(), arguments, width) {
  this->site = std::move(site);
}

Evaluator::Evaluator(const Evaluator &caller, Emitter &e,
                     DenseMap<Value, Val> known, int64_t width)
    : routine(caller.routine), e(e), body(caller.body), rounded(caller.rounded),
      narrow(caller.narrow), values(std::move(known)), width(width),
      callsFunctions(countInstructions(body) > kMaxInFunction) {}

Type Evaluator::getHeldType(Type type) const {
  return isHalf(type) || isFp8(type) ? e.getF32Type() : type;
}

Val Evaluator::round(Val value, Type type) const {
  if (isFp8(type))
    return widenFp8(narrowFp8(routine.target, value, type), type);
  if (!isHalf(type))
    return value;
  return convertFloat(routine.target, value, type).to(getHeldType(type));
}

static bool isLoaded(Value value) {
  return isa<BlockArgument>(value) || value.getDefiningOp<LookupOp>();
}

Val Evaluator::lookUpCodes(LookupOp op) {
  Val table = loaded.at(op.getTable()),
      codes = get(op.getIndices()[0]).to(e.getI32Type());
  Type element = op.getType(),
       stored = getByteWidth(element) == 1 ? e.getI8Type() : element;
  return joinPieces(element,
                    loadEach(routine.target, table, stored,
                             *countReached(op.getTable()), codes),
                    width);
}

Val Evaluator::getLoaded(Value value) {
  if (Val known = loaded.lookup(value))
    return known;
  auto op = value.getDefiningOp<LookupOp>();
  if (!site)
    return loaded[value] = lookUpCodes(op);
  TableRun run = locate(
      op,
      site->kernel->inputs[cast<BlockArgument>(op.getTable()).getArgNumber()]);
  Val found = run.load();
  if (!op.getFallback())
    run.check();
  else
    found = select(run.valid.getWidth() == 1 ? run.valid[0] : run.valid, found,
                   getStored(op.getFallback()));
  return loaded[value] = found;
}

Val Evaluator::get(Value value) {
  if (Val known = values.lookup(value))
    return known;
  Type type = value.getType();
  Val result;
  if (isLoaded(value)) {
    result = getLoaded(value);
    result =
        isFp8(type) ? widenFp8(result, type) : result.to(getHeldType(type));
  } else if (callsRegion) {
    evaluateByCall(value);
    return values[value];
  } else {
    result = evaluate(value.getDefiningOp());
    if (routine.exactRounding || rounded.contains(value))
      result = round(result, type);
  }
  return values[value] = result;
}

/// What a yielded value is converted from. A final cast from f32 need not be
/// undone and done again.
static Value getUnconverted(Value yielded) {
  Value source = skipCast<arith::TruncFOp>(yielded);
  return (isHalf(yielded.getType()) || isFp8(yielded.getType())) &&
                 source.getType().isF32()
             ? source
             : yielded;
}

Val Evaluator::getStored(Value value) {
  if (isLoaded(value))
    return getLoaded(value);
  OperandRange all = body.getTerminator()->getOperands();
  Value source = getUnconverted(value);
  // An epilogue's values share their work. A prologue's are wanted one by one.
  if (callsRegion && !values.contains(source) &&
      llvm::is_contained(all, value) &&
      body.getParent()->getRegionNumber() == 0 &&
      body.getOps<LookupOp>().empty())
    evaluateByCall(llvm::map_to_vector(all, getUnconverted));
  if (isFp8(value.getType()))
    return narrowFp8(routine.target, get(source), value.getType());
  return isHalf(value.getType())
             ? convertFloat(routine.target, get(source), value.getType())
             : get(source);
}

Evaluator Evaluator::getLane(int64_t lane) const {
  Evaluator single(*this, e, DenseMap<Value, Val>(), 1);
  for (Value argument : body.getArguments()) {
    Val run = loaded.at(argument);
    single.loaded[argument] =
        countIndexed(argument) ? run : slice(run, lane, 1);
  }
  return single;
}

Val Evaluator::getFactor(Value value) {
  Val pairs = routine.target.hasMma() && width % 2 == 0 && !callsRegion
                  ? evaluateInPairs(*this, routine, value, width)
                  : Val();
  return pairs ? pairs : getStored(value);
}

void Evaluator::evaluateByCall(ArrayRef<Value> wanted) {
  auto isGiven = [](Value value) {
    return isLoaded(value) ||
           isa<AcrossOp, WithinOp, DotOp>(value.getDefiningOp());
  };
  llvm::SetVector<Value> reached;
  reached.insert_range(llvm::make_filter_range(wanted, std::not_fn(isGiven)));
  SmallVector<Value> results(reached.getArrayRef()), given;
  if (results.empty())
    return;
  for (size_t next = 0; next < reached.size(); ++next) {
    if (isGiven(reached[next]))
      given.push_back(reached[next]);
    else
      reached.insert_range(reached[next].getDefiningOp()->getOperands());
  }

  auto compute = [&](Emitter &inner, ArrayRef<Val> parameters, int64_t lanes) {
    DenseMap<Value, Val> known;
    for (auto [value, parameter] : llvm::zip(given, parameters))
      known[value] = parameter;
    Evaluator callee(*this, inner, std::move(known), lanes);
    return Vals(
        llvm::map_range(results, [&](Value v) { return callee.get(v); }));
  };
  std::string purpose = llvm::formatv("region{0}", routine.e.getNumber(&body));
  for (auto [position, op] : llvm::enumerate(body.without_terminator()))
    if (auto *place = llvm::find(results, op.getResult(0));
        place != results.end())
      purpose += llvm::formatv("_{0}is{1}", place - results.begin(), position);
  Vals operands(llvm::map_range(given, [&](Value v) { return get(v); }));
  for (auto [value, result] :
       llvm::zip(results,
                 callSubroutine(routine, e, purpose, operands, width, compute)))
    values[value] = result;
}

/// The op `f` in `1 + f(x)`, if that is all that `f(x)` is used for.
static Operation *matchOnePlus(Operation *op) {
  if (!isa<arith::AddFOp>(op))
    return nullptr;
  for (unsigned side : {0, 1})
    if (matchPattern(op->getOperand(side), m_OneFloat()) &&
        op->getOperand(1 - side).hasOneUse())
      return op->getOperand(1 - side).getDefiningOp();
  return nullptr;
}

/// Whether the value is only clamped and cast to 8 bits, as in quantizing.
static bool endsAsFp8(Operation *op) {
  return llvm::all_of(op->getUsers(), [](Operation *user) {
    return isa<arith::MaximumFOp, arith::MinimumFOp>(user)
               ? endsAsFp8(user)
               : isa<arith::TruncFOp>(user) &&
                     isFp8(user->getResult(0).getType());
  });
}

Val Evaluator::evaluate(Operation *op) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return evaluateConstant(constant);
  if (isa<arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp, arith::UIToFPOp>(op))
    return evaluateConversion(op);
  if (isa<math::Exp2Op>(op))
    return fast::exp2(operand(op, 0));
  if (narrow.contains(op->getResult(0)))
    if (Val value = evaluateFast(op))
      return value;
  if (isa<arith::DivFOp>(op) && op->getResult(0).getType().isF32() &&
      routine.target.isGpu() && !routine.exactRounding && endsAsFp8(op))
    return fast::divideByShared(operand(op, 0), operand(op, 1));
  if (Operation *inner = matchOnePlus(op);
      inner && inner->getResult(0).getType().isF32() && !callsFunctions) {
    if (isa<math::ErfOp>(inner) && !routine.target.isGpu())
      return precise::onePlusErf(operand(inner, 0));
    if (isa<math::ExpOp>(inner) && routine.target.isGpu())
      return precise::onePlusExpOnGpu(operand(inner, 0));
  }
  if (!callsFunctions ||
      !isa<math::ExpOp, math::LogOp, math::TanhOp, math::ErfOp, math::PowFOp,
           math::SinOp, math::CosOp, math::SqrtOp, math::RsqrtOp,
           arith::DivFOp>(op))
    return applyPrecisely(op, getAll(op->getOperands()));

  auto compute = [&](Emitter &, ArrayRef<Val> parameters, int64_t) {
    return Vals{applyPrecisely(op, parameters)};
  };
  return callSubroutine(routine, e, op->getName().stripDialect(),
                        getAll(op->getOperands()), width, compute)[0];
}

Val Evaluator::evaluateConstant(arith::ConstantOp op) {
  Attribute value = op.getValue();
  Type type = getHeldType(op.getType());
  if (type != op.getType())
    value = FloatAttr::get(type, cast<FloatAttr>(value).getValueAsDouble());
  return e.constant(
      DenseElementsAttr::get(VectorType::get(width, type), value));
}

Val Evaluator::evaluateConversion(Operation *op) {
  Type type = op->getResult(0).getType();
  if (isa<arith::SIToFPOp>(op) && op->getOperand(0).getType().isInteger(8))
    return widenInt8(routine.target, operand(op, 0)).to(getHeldType(type));
  if (std::optional<Span> span = findSpan(op); span && span->isWithin(256))
    return widenSmall(routine.target, operand(op, 0), *span)
        .to(getHeldType(type));
  Val value = operand(op, 0);
  Type from = value.getElementType();
  if ((isHalf(type) || isFp8(type)) && from.isF64())
    value = roundToOdd(value);
  else if (isa<FloatType>(from))
    value = value.to(getHeldType(type));
  // An integer that is no f32 is beyond the range of f16.
  else if (type.isBF16() && from.getIntOrFloatBitWidth() >= 32)
    value = roundToOdd(value, isa<arith::SIToFPOp>(op));
  else
    value = applyPrecisely(op, value);
  // Every 8-bit value is one of f16 and of bf16.
  Value source =
      skipCast<arith::SIToFPOp>(skipCast<arith::ExtFOp>(op->getOperand(0)));
  return isOptionalRounding(op) ||
                 (source.getType().getIntOrFloatBitWidth() <= 8 && !isFp8(type))
             ? value
             : round(value, type);
}

/// Whether the value is bf16, or is cast to it at once.
static bool endsAsBF16(Operation *op) {
  return op->getResult(0).getType().isBF16() ||
         llvm::all_of(op->getUsers(), [](Operation *user) {
           return isa<arith::TruncFOp>(user) &&
                  user->getResult(0).getType().isBF16();
         });
}

Val Evaluator::evaluateFast(Operation *op) {
  Operation *inner = matchOnePlus(op);
  if (isa_and_nonnull<math::ErfOp>(inner))
    return fast::onePlusErf(operand(inner, 0));
  if (isa_and_nonnull<math::TanhOp>(inner))
    return fast::onePlusTanh(operand(inner, 0));
  if (isa_and_nonnull<math::ExpOp>(inner))
    return fast::onePlusExp(operand(inner, 0));
  Val x = operand(op, 0);
  return TypeSwitch<Operation *, Val>(op)
      .Case([&](math::ExpOp) { return fast::exp(x); })
      .Case([&](math::SqrtOp) { return fast::sqrt(x); })
      .Case([&](math::RsqrtOp) { return fast::rsqrt(x); })
      .Case([&](arith::DivFOp) {
        double inverse = 1 / getFloatConstant(op->getOperand(1)).value_or(0);
        return std::isnormal(float(inverse)) ? x * inverse
                                             : fast::divide(x, operand(op, 1));
      })
      .Case([&](math::TanhOp) {
        return endsAsBF16(op) && routine.target.capability >= 75
                   ? fast::roughTanh(x)
                   : fast::tanh(x);
      })
      .Default(Val());
}

/// x86 traps at a divisor of 0, which the lanes past a row's end have, and at
/// the one quotient that overflows.
template <typename Op>
static Val divide(Op, Val x, Val y) {
  constexpr bool kSigned =
      llvm::is_one_of<Op, arith::DivSIOp, arith::RemSIOp>();
  Emitter &e = x.emitter();
  y = e.emit<LLVM::FreezeOp>(y);
  Val negates = kSigned ? equal(y, -1) : equal(y, 0);
  Val result = e.emit<Op>(x, select(equal(y, 0) | negates, y.like(1), y));
  return std::is_same_v<Op, arith::DivSIOp>
             ? select(negates, x.like(0) - x, result)
             : result;
}

Val Evaluator::applyPrecisely(Operation *op, ArrayRef<Val> operands) const {
  Val x = operands[0];
  Emitter &here = x.emitter();
  // LLVM would narrow these to f16, for which x86 calls the C library.
  if (isa<arith::MaxNumFOp, arith::MinNumFOp>(op) && !routine.target.isGpu()) {
    Val y = operands[1], wins = isa<arith::MaxNumFOp>(op) ? x > y : x < y;
    return select(
        wins | here.emit<arith::CmpFOp>(arith::CmpFPredicate::UNO, y, y), x, y);
  }
  bool native = routine.target.isGpu() && x.getElementType().isF32();
  return TypeSwitch<Operation *, Val>(op)
      .Case([&](math::ExpOp) {
        return native ? precise::expOnGpu(x) : precise::exp(x);
      })
      .Case([&](math::LogOp) { return precise::log(x); })
      .Case([&](math::TanhOp) {
        return native ? precise::tanhOnGpu(x) : precise::tanh(x);
      })
      .Case([&](math::ErfOp) { return precise::erf(x); })
      .Case([&](math::SinOp) { return precise::sin(x); })
      .Case([&](math::CosOp) { return precise::cos(x); })
      .Case<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>(
          [&](auto division) { return divide(division, x, operands[1]); })
      .Case([&](math::PowFOp) { return precise::pow(x, operands[1]); })
      .Case(
          [&](math::RsqrtOp) { return x.like(1) / here.emit<math::SqrtOp>(x); })
      .Default([&](Operation *) {
        Operation *clone = here.clone(*op);
        clone->setOperands(unwrap(operands));
        clone->getResult(0).setType(VectorType::get(
            x.getWidth(), getHeldType(op->getResult(0).getType())));
        return Val(here, clone->getResult(0));
      });
}
