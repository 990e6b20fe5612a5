//===- Compare.cpp - Whether a result agrees with the reference -----------===//

#include "lib/Reference/Compare.h"

#include "dialect/Ops.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>

using namespace bmmjit;
using namespace bmmjit::reference;
using namespace mlir;

double reference::getTolerance(Operation *root) {
  double tolerance = 1e-13;
  root->walk([&](Operation *op) {
    auto precision = op->getAttrOfType<bmm::PrecisionAttr>("precision");
    if (precision && precision.getValue() == bmm::Precision::TF32)
      tolerance = std::max(tolerance, 0x1p-10);
    if (precision && precision.getValue() == bmm::Precision::SplitBF16)
      tolerance = std::max(tolerance, 0x1p-14);
    for (Type type : op->getResultTypes()) {
      type = getElementTypeOrSelf(type);
      tolerance = std::max(tolerance, type.isBF16()  ? 0x1p-7
                                      : type.isF16() ? 0x1p-10
                                      : type.isF32() ? 2e-5
                                                     : 0);
    }
  });
  return tolerance;
}

Comparison reference::compare(const Tensor &actual, const Tensor &expected,
                              double tolerance) {
  auto complain = [&](size_t index, auto got, auto wanted) {
    SmallVector<int64_t> at =
        delinearize(int64_t(index), computeStrides(expected.shape));
    return llvm::formatv("element [{0}] is {1}, but should be {2}",
                         llvm::make_range(at.begin(), at.end()), got, wanted)
        .str();
  };
  if (!expected.isFloat()) {
    for (auto [index, got, wanted] :
         llvm::enumerate(actual.data, expected.data))
      if (got.integer != wanted.integer)
        return {1, complain(index, got.integer, wanted.integer)};
    return {};
  }

  double squares = 0, errors = 0;
  for (auto [got, wanted] : llvm::zip(actual.data, expected.data))
    if (std::isfinite(wanted.real) && std::isfinite(got.real)) {
      squares += wanted.real * wanted.real;
      errors += (got.real - wanted.real) * (got.real - wanted.real);
    }
  double error = errors == 0 ? 0 : std::sqrt(errors / squares);
  double rms =
      std::sqrt(squares / double(std::max<size_t>(expected.data.size(), 1)));
  for (auto [index, got, wanted] :
       llvm::enumerate(actual.data, expected.data)) {
    bool agree = std::isnan(wanted.real) ? std::isnan(got.real)
                 : std::isinf(wanted.real)
                     ? got.real == wanted.real
                     : std::abs(got.real - wanted.real) <=
                           4 * tolerance * (std::abs(wanted.real) + rms);
    if (!agree)
      return {error, complain(index, llvm::formatv("{0:e8}", got.real),
                              llvm::formatv("{0:e8}", wanted.real))};
  }
  if (error > tolerance)
    return {error,
            llvm::formatv("the relative error is above {0:e1}", tolerance)};
  return {error, ""};
}
