//===- Signs.cpp - How a function reads its integer arguments -------------===//
//
// One walk from the results back to the arguments. A reading of a value is also
// one of each operand, of the same width, whose top bit lives on in it.
//
//===----------------------------------------------------------------------===//

#include "lib/Compiler/Signs.h"

#include "dialect/Ops.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace bmmjit;
using namespace mlir;
using namespace mlir::arith;
using namespace mlir::bmm;

/// A set of these bits.
using Readings = unsigned;
constexpr Readings kAsSigned = 1, kAsUnsigned = 2;

/// The constant among the operands of a commutative op.
static std::optional<APInt> findConstant(Operation *op) {
  for (Value operand : op->getOperands())
    if (APInt constant; matchPattern(operand, m_ConstantInt(&constant)))
      return constant;
  return std::nullopt;
}

/// The distance of a shift, if it is a constant.
static std::optional<unsigned> getDistance(Operation *shift) {
  APInt distance;
  if (!matchPattern(shift->getOperand(1), m_ConstantInt(&distance)))
    return std::nullopt;
  return distance.getLimitedValue(distance.getBitWidth());
}

static bool isIndex(OpOperand &operand) {
  return llvm::TypeSwitch<Operation *, bool>(operand.getOwner())
      .Case<LookupOp, UpdateOp, ScatterOp>([&](auto op) {
        return operand.getOperandNumber() -
                   op.getIndices().getBeginOperandIndex() <
               op.getIndices().size();
      })
      .Default(false);
}

namespace {
class SignAnalysis {
public:
  explicit SignAnalysis(Block &body) { visit(body); }

  Sign getSign(Value value) const {
    Readings found = readings.lookup(value);
    return found == kAsSigned     ? Sign::Signed
           : found == kAsUnsigned ? Sign::Unsigned
                                  : Sign::Either;
  }

private:
  void visit(Block &block) {
    for (Operation &op : llvm::reverse(block.without_terminator())) {
      if (auto fused = dyn_cast<FusedOp>(op)) {
        visitRegion(fused.getRegion(), fused.getInputs(), fused.getResults());
        visitRegion(fused.getPrologue(),
                    op.getOperands().take_front(fused.getFactors().size() +
                                                fused.getModifiers().size()),
                    {});
        if (fused.getEnds())
          readings[fused.getEnds()] |= kAsSigned;
        if (fused.isProduct() && fused.getFactorType().isInteger())
          for (Value factor : fused.getFactors())
            readings[factor] |= fused.getPrologue().empty() ? kAsSigned : 0;
      } else if (auto pointwise = dyn_cast<PointwiseOp>(op)) {
        visitRegion(pointwise.getRegion(), op.getOperands(), op.getResults());
      } else if (op.getNumResults() == 1) {
        Readings found = getReadings(&op);
        for (OpOperand &operand : op.getOpOperands()) {
          if (isIndex(operand))
            readings[operand.get()] |= kAsSigned;
          else if (!isa<ShLIOp, ShRUIOp, ShRSIOp>(op) ||
                   operand.getOperandNumber() == 0)
            readings[operand.get()] |= found;
          unsigned &bits = usedBits[operand.get()];
          bits = std::max(bits, countUsedBits(operand));
        }
      }
    }
  }

  /// The region's last arguments are elements of `inputs`.
  void visitRegion(Region &region, ValueRange inputs, ValueRange results) {
    if (region.empty())
      return;
    Block &body = region.front();
    for (auto [yielded, result] :
         llvm::zip(body.getTerminator()->getOperands(), results))
      inherit(yielded, result);
    visit(body);
    for (auto [input, element] :
         llvm::zip(inputs, body.getArguments().take_back(inputs.size())))
      inherit(input, element);
  }

  void inherit(Value source, Value copy) {
    Readings found = readings.lookup(copy);
    readings[source] |= found;
    unsigned bits = getUsedBits(copy);
    usedBits[source] = std::max(usedBits.lookup(source), bits);
  }

  /// How many of the low bits of `value` bear on a result.
  unsigned getUsedBits(Value value) const {
    bool isReturned =
        llvm::any_of(value.getUsers(), llvm::IsaPred<func::ReturnOp>);
    return isReturned ? kAllBits : usedBits.lookup(value);
  }

  unsigned countUsedBits(OpOperand &operand) const {
    Operation *op = operand.getOwner();
    unsigned used = getUsedBits(op->getResult(0));
    if (auto mask = findConstant(op); mask && isa<AndIOp>(op))
      return std::min(used, mask->getActiveBits());
    if (isa<TruncIOp>(op))
      return std::min(used, op->getResult(0).getType().getIntOrFloatBitWidth());
    if (isa<ShRUIOp, ShRSIOp>(op) && operand.getOperandNumber() == 0)
      return std::min(used + getDistance(op).value_or(kAllBits), kAllBits);
    return isView(op) || isa<AddIOp, SubIOp, MulIOp, AndIOp, OrIOp, XOrIOp,
                             ExtSIOp, ExtUIOp, SelectOp>(op)
               ? used
               : kAllBits;
  }

  /// How `op` reads its operands.
  Readings getReadings(Operation *op) const {
    Readings passed = readings.lookup(op->getResult(0));
    std::optional<APInt> constant = findConstant(op);
    // Whether bits that the op puts above those of its operand are used.
    auto fills = [&] {
      return countUsedBits(op->getOpOperand(0)) >
             op->getOperand(0).getType().getIntOrFloatBitWidth();
    };
    return llvm::TypeSwitch<Operation *, Readings>(op)
        .Case<MatmulOpInterface, GroupedMatmulOp, SIToFPOp, MaxSIOp, MinSIOp,
              DivSIOp, RemSIOp, WindowOp>([](auto) { return kAsSigned; })
        .Case<UIToFPOp, MaxUIOp, MinUIOp, DivUIOp, RemUIOp>(
            [](auto) { return kAsUnsigned; })
        .Case<ReduceOp, AcrossOp>([&](auto reduction) {
          return reduction.getCombiner() == Combiner::Add ? passed : kAsSigned;
        })
        .Case([&](ShRSIOp) { return fills() ? kAsSigned : 0; })
        .Case([&](ExtSIOp) { return fills() ? kAsSigned : 0; })
        .Case([&](ExtUIOp) { return fills() ? kAsUnsigned : 0; })
        .Case([&](ShRUIOp) {
          // With an unknown distance, a mask is taken to pick a packed field.
          bool isMasked = getUsedBits(op->getResult(0)) <
                          op->getResult(0).getType().getIntOrFloatBitWidth();
          return fills() && (getDistance(op) || !isMasked) ? kAsUnsigned : 0;
        })
        .Case([](CmpIOp comparison) {
          StringRef name = stringifyCmpIPredicate(comparison.getPredicate());
          return name[0] == 's' ? kAsSigned : name[0] == 'u' ? kAsUnsigned : 0;
        })
        .Case([&](AndIOp) {
          return constant && !constant->isNegative() ? 0 : passed;
        })
        .Case([&](OrIOp) {
          return constant && constant->isNegative() ? 0 : passed;
        })
        // Flipping the top bit is how one kind of integer is made the other.
        .Case<AddIOp, SubIOp, XOrIOp>([&](auto) {
          return constant && constant->isSignMask() ? 0 : passed;
        })
        .Case<MulIOp, ShLIOp, SelectOp, LookupOp, UpdateOp, ScatterOp, InsertOp,
              ConcatOp>([&](auto) { return passed; })
        .Default([&](Operation *) { return isView(op) ? passed : 0; });
  }

  static constexpr unsigned kAllBits = 64;

  DenseMap<Value, Readings> readings;
  DenseMap<Value, unsigned> usedBits;
};
} // namespace

std::vector<Sign> bmmjit::getSigns(func::FuncOp function) {
  SignAnalysis analysis(function.front());
  std::vector<Sign> signs;
  for (BlockArgument argument : function.getArguments()) {
    Type element = getElementTypeOrSelf(argument);
    signs.push_back(
        element.isInteger() && !element.isInteger(1) &&
                !function.getArgAttr(argument.getArgNumber(), BMMDialect::kBits)
            ? analysis.getSign(argument)
            : Sign::Either);
  }
  return signs;
}
