//===- Extent.cpp - Sizes and strides that may be symbolic ----------------===//

#include "passes/analysis/Extent.h"

#include "mlir/IR/BuiltinTypeInterfaces.h"
#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;
using namespace mlir::bmm;

/// An order that does not depend on addresses.
static bool precedes(AffineExpr a, AffineExpr b) {
  if (a.getKind() != b.getKind())
    return a.getKind() < b.getKind();
  if (auto symbol = dyn_cast<AffineSymbolExpr>(a))
    return symbol.getPosition() < cast<AffineSymbolExpr>(b).getPosition();
  auto x = dyn_cast<AffineBinaryOpExpr>(a), y = dyn_cast<AffineBinaryOpExpr>(b);
  if (!x)
    return getConstant(a) < getConstant(b);
  return x.getLHS() == y.getLHS() ? precedes(x.getRHS(), y.getRHS())
                                  : precedes(x.getLHS(), y.getLHS());
}

namespace {
/// A constant times expressions that are no products.
struct Monomial {
  explicit Monomial(ArrayRef<AffineExpr> extents) {
    for (AffineExpr extent : extents)
      add(extent);
    llvm::sort(factors, precedes);
  }

  AffineExpr get(MLIRContext *context) const {
    AffineExpr product = getAffineConstantExpr(1, context);
    for (AffineExpr factor : factors)
      product = product * factor;
    return product * coefficient;
  }

  int64_t coefficient = 1;
  Extents factors;

private:
  void add(AffineExpr extent) {
    int64_t product = 0;
    if (extent.getKind() == AffineExprKind::Mul) {
      add(cast<AffineBinaryOpExpr>(extent).getLHS());
      add(cast<AffineBinaryOpExpr>(extent).getRHS());
    } else if (auto constant = getConstant(extent);
               constant &&
               !llvm::MulOverflow(coefficient, *constant, product)) {
      coefficient = product;
    } else {
      factors.push_back(extent);
    }
  }
};
} // namespace

AffineExpr bmm::getVolume(ArrayRef<AffineExpr> extents, MLIRContext *context) {
  return Monomial(extents).get(context);
}

AffineExpr bmm::divideExactly(AffineExpr dividend, AffineExpr divisor) {
  Monomial quotient(dividend), parts(divisor);
  if (parts.coefficient <= 0 || quotient.coefficient % parts.coefficient)
    return {};
  quotient.coefficient /= parts.coefficient;
  for (AffineExpr factor : parts.factors) {
    AffineExpr *found = llvm::find(quotient.factors, factor);
    if (found == quotient.factors.end())
      return {};
    quotient.factors.erase(found);
  }
  return quotient.get(dividend.getContext());
}

Extents bmm::getDenseStrides(ArrayRef<AffineExpr> sizes) {
  Extents strides;
  for (auto [dim, size] : llvm::enumerate(sizes))
    strides.push_back(getVolume(sizes.drop_front(dim + 1), size.getContext()));
  return strides;
}

constexpr double kHuge = 0x1p48;

std::optional<int64_t> bmm::getBound(AffineExpr extent) {
  auto binary = dyn_cast<AffineBinaryOpExpr>(extent);
  if (!binary) {
    std::optional<int64_t> constant = getConstant(extent);
    return constant ? std::optional(std::abs(*constant)) : std::nullopt;
  }
  std::optional<int64_t> lhs = getBound(binary.getLHS()),
                         rhs = getBound(binary.getRHS());
  if (extent.getKind() == AffineExprKind::Mod)
    return rhs ? std::optional(*rhs - 1) : std::nullopt;
  if (!lhs || !rhs)
    return std::nullopt;
  if (extent.getKind() != AffineExprKind::Add &&
      extent.getKind() != AffineExprKind::Mul)
    return llvm::divideCeilSigned(
        *lhs, std::max<int64_t>(getConstant(binary.getRHS()).value_or(1), 1));
  double bound = extent.getKind() == AffineExprKind::Add
                     ? double(*lhs) + double(*rhs)
                     : double(*lhs) * double(*rhs);
  return bound < kHuge ? std::optional(int64_t(bound)) : std::nullopt;
}

int64_t bmm::getNominal(AffineExpr extent) {
  constexpr int64_t kNominalSize = 512;
  if (auto constant = getConstant(extent))
    return *constant;
  auto binary = dyn_cast<AffineBinaryOpExpr>(extent);
  if (!binary)
    return kNominalSize;
  int64_t lhs = getNominal(binary.getLHS()), rhs = getNominal(binary.getRHS());
  switch (extent.getKind()) {
  case AffineExprKind::Add:
    // A difference is planned as if nothing were taken away.
    return std::max({lhs + rhs, lhs, rhs});
  case AffineExprKind::Mul:
    return int64_t(std::clamp(double(lhs) * double(rhs), -kHuge, kHuge));
  case AffineExprKind::Mod:
    return std::max<int64_t>(rhs - 1, 1);
  default:
    return llvm::divideCeilSigned(lhs, std::max<int64_t>(rhs, 1));
  }
}

SmallVector<int64_t> bmm::getShape(ArrayRef<AffineExpr> sizes) {
  return llvm::map_to_vector(sizes, [](AffineExpr size) {
    return getConstant(size).value_or(ShapedType::kDynamic);
  });
}
