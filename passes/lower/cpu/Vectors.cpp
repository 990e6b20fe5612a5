//===- Vectors.cpp - Moving and shuffling a CPU's vectors -----------------===//

#include "passes/lower/cpu/Vectors.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::bmm;

void cpu::prefetch(Val address, Cache into) {
  constexpr unsigned kRead = 0, kData = 1;
  LLVM::Prefetch::create(address.emitter(), address, kRead, unsigned(into),
                         kData);
}

void cpu::separateLoads(Emitter &e) {
  LLVM::FenceOp::create(e, LLVM::AtomicOrdering::acq_rel, "singlethread");
}

Val cpu::permute(Val a, Val b, ArrayRef<int64_t> indices) {
  return a.emitter().emit<vector::ShuffleOp>(a, b, indices);
}

Val cpu::reinterpret(Val vector, Type element) {
  int64_t width = vector.getWidth() * getByteWidth(vector.getElementType()) /
                  getByteWidth(element);
  return vector.emitter().emit<vector::BitCastOp>(
      VectorType::get(width, element), vector);
}

/// Exchanges one bit of the lane's number with the choice between two vectors:
///
///     a0 a1 a2 a3     bit = 1     a0 b0 a2 b2
///     b0 b1 b2 b3    -------->    a1 b1 a3 b3
static std::pair<Val, Val> butterfly(Val a, Val b, int64_t bit) {
  SmallVector<int64_t> low, high;
  for (int64_t lane = 0; lane < a.getWidth(); ++lane) {
    low.push_back((lane & ~bit) + (lane & bit ? a.getWidth() : 0));
    high.push_back(low.back() + bit);
  }
  return {cpu::permute(a, b, low), cpu::permute(a, b, high)};
}

Vals cpu::transpose(Vals rows) {
  for (int64_t bit = 1; bit < std::ssize(rows); bit *= 2)
    for (int64_t row = 0; row < std::ssize(rows); ++row)
      if (!(row & bit))
        std::tie(rows[row], rows[row + bit]) =
            butterfly(rows[row], rows[row + bit], bit);
  return rows;
}

Val cpu::sumLanes(Vals vectors) {
  // After these steps, every `period`th lane belongs to one of the vectors.
  int64_t count = std::ssize(vectors), period = 1;
  for (; period < count; period *= 2)
    for (int64_t i = 0; i < count; i += 2 * period) {
      auto [low, high] = butterfly(
          vectors[i], vectors[i + period < count ? i + period : i], period);
      vectors[i] = low + high;
    }
  Val sums = vectors[0];
  for (int64_t half = sums.getWidth() / 2; half >= period; half /= 2)
    sums = slice(sums, 0, half) + slice(sums, half, half);
  return slice(sums, 0, count);
}
