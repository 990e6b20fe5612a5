//===- Digits.cpp - Indices that are digits of a loop's counter -----------===//

#include "dialect/Digits.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

/// No product of two numbers below this overflows.
constexpr int64_t kLimit = int64_t(1) << 31;

static std::optional<Digit> parseDigit(AffineExpr index) {
  if (auto loop = dyn_cast<AffineDimExpr>(index))
    return Digit{loop.getPosition()};
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  auto number =
      binary ? dyn_cast<AffineConstantExpr>(binary.getRHS()) : nullptr;
  std::optional<Digit> digit =
      number ? parseDigit(binary.getLHS()) : std::nullopt;
  if (!digit || digit->scale != 1 || std::abs(number.getValue()) >= kLimit)
    return std::nullopt;
  int64_t by = number.getValue();
  if (index.getKind() == AffineExprKind::Mul)
    return digit->scale = by, digit;
  if (by < 1 || digit->period % by)
    return std::nullopt;
  if (index.getKind() == AffineExprKind::Mod)
    return digit->period = by, digit;
  if (index.getKind() != AffineExprKind::FloorDiv ||
      digit->every * by >= kLimit)
    return std::nullopt;
  return Digit{digit->loop, digit->every * by, digit->period / by};
}

std::optional<Digits> Digits::parse(AffineExpr index) {
  if (index == 0)
    return Digits();
  if (index.getKind() != AffineExprKind::Add) {
    std::optional<Digit> digit = parseDigit(index);
    return digit ? std::optional(Digits{*digit}) : std::nullopt;
  }
  auto sum = cast<AffineBinaryOpExpr>(index);
  std::optional<Digits> lhs = parse(sum.getLHS()), rhs = parse(sum.getRHS());
  if (!lhs || !rhs)
    return std::nullopt;
  lhs->append(*rhs);
  return lhs;
}

AffineExpr Digits::build(MLIRContext *context) const {
  AffineExpr sum = getAffineConstantExpr(0, context);
  for (const Digit &digit : llvm::reverse(*this)) {
    AffineExpr term =
        getAffineDimExpr(digit.loop, context).floorDiv(digit.every);
    sum = sum + (digit.period ? term % digit.period : term) * digit.scale;
  }
  return sum;
}

void Digits::simplify(ArrayRef<int64_t> sizes) {
  llvm::sort(*this, [](const Digit &a, const Digit &b) {
    return std::tie(a.loop, a.every) < std::tie(b.loop, b.every);
  });
  for (const Digit &digit : std::exchange(*this, {})) {
    int64_t size = sizes[digit.loop];
    if (!digit.scale || (size >= 0 && digit.count(size) <= 1))
      continue;
    if (!empty() && back().loop == digit.loop && back().period &&
        back().every * back().period == digit.every &&
        back().scale * back().period == digit.scale)
      back().period *= digit.period;
    else
      push_back(digit);
    if (size >= 0 && back().every * back().period >= size)
      back().period = 0;
  }
}

int64_t Digits::getLast(ArrayRef<int64_t> sizes) const {
  int64_t last = 0;
  for (const Digit &digit : *this)
    last += (digit.count(sizes[digit.loop]) - 1) * digit.scale;
  return last;
}

int64_t Digits::at(int64_t iteration) const {
  int64_t sum = empty() ? iteration : 0;
  for (const Digit &digit : *this) {
    int64_t value = iteration / digit.every;
    sum += (digit.period ? value % digit.period : value) * digit.scale;
  }
  return sum;
}

int64_t Digits::getExtent(int64_t size) const {
  int64_t extent = empty() ? size : 1;
  for (const Digit &digit : *this)
    extent += (digit.count(size) - 1) * std::abs(digit.scale);
  return extent;
}

int64_t Digits::getStep() const {
  int64_t step = empty();
  for (const Digit &digit : *this)
    step = std::gcd(step, digit.every);
  return step;
}

bool Digits::isAdditiveOver(int64_t length) const {
  auto fits = [&](int64_t boundary) {
    return boundary % length == 0 || length % boundary == 0;
  };
  return llvm::all_of(*this, [&](const Digit &digit) {
    return fits(digit.every) && fits(digit.every * digit.period);
  });
}

bool Digits::repeatsAfter(int64_t length) const {
  return !empty() && llvm::all_of(*this, [&](const Digit &digit) {
    return digit.period && length % (digit.every * digit.period) == 0;
  });
}

bool Digits::isDenseOver(int64_t length) const {
  int64_t scale = 1, reached = 1;
  for (const Digit &digit : *this) {
    if (digit.scale != scale || !reached || digit.every % reached)
      return false;
    scale *= digit.period;
    reached = digit.every * digit.period;
  }
  return llvm::isPowerOf2_64(length) && isAdditiveOver(length);
}
