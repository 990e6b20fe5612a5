//===- Fields.cpp - Choices among the bit fields of one word --------------===//

#include "passes/fuse/Fields.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
/// `(word >> shift) & mask`, in the word's type.
struct Field {
  Value word;
  APInt shift, mask;

  static std::optional<Field> match(Value value) {
    unsigned bits = value.getType().getIntOrFloatBitWidth();
    Field field{value, APInt::getZero(bits), APInt::getAllOnes(bits)};
    auto peel = [&]<typename Op>(Op op, APInt &constant) {
      if (!op || !matchPattern(op.getRhs(), m_ConstantInt(&constant)))
        return false;
      field.word = op.getLhs();
      return true;
    };
    peel(value.getDefiningOp<arith::AndIOp>(), field.mask);
    bool isSigned =
        peel(field.word.getDefiningOp<arith::ShRSIOp>(), field.shift);
    if (!isSigned)
      peel(field.word.getDefiningOp<arith::ShRUIOp>(), field.shift);
    if (field.shift.uge(bits))
      return std::nullopt;
    APInt left = APInt::getAllOnes(bits).lshr(field.shift);
    if (isSigned && !field.mask.isSubsetOf(left))
      return std::nullopt;
    field.mask &= left;
    return field;
  }
};
} // namespace

void bmm::joinFields(Block &scalars) {
  for (auto last : llvm::to_vector(scalars.getOps<arith::SelectOp>())) {
    if (!last.getType().isInteger() ||
        llvm::any_of(last->getUsers(), llvm::IsaPred<arith::SelectOp>))
      continue;
    // The last has no condition.
    SmallVector<std::pair<Value, std::optional<Field>>> choices;
    Value rest = last;
    while (auto choice = rest.getDefiningOp<arith::SelectOp>()) {
      choices.emplace_back(choice.getCondition(),
                           Field::match(choice.getTrueValue()));
      rest = choice.getFalseValue();
    }
    std::optional<Field> first = Field::match(rest);
    if (!first || choices.size() < 2 ||
        llvm::any_of(choices, [&](auto &choice) {
          return !choice.second || choice.second->word != first->word ||
                 choice.second->mask != first->mask;
        }))
      continue;
    ImplicitLocOpBuilder b(last.getLoc(), last);
    auto constant = [&](const APInt &number) -> Value {
      return arith::ConstantOp::create(
          b, b.getIntegerAttr(last.getType(), number));
    };
    Value shift = constant(first->shift);
    for (auto &[condition, field] : llvm::reverse(choices))
      shift =
          arith::SelectOp::create(b, condition, constant(field->shift), shift);
    last.replaceAllUsesWith(
        arith::AndIOp::create(b, arith::ShRUIOp::create(b, first->word, shift),
                              constant(first->mask))
            .getResult());
  }
  eraseUnusedOps(scalars);
}
