//===- RegisterLhs.h - An 8-bit lhs for 16-bit wgmma ------------*- C++ -*-===//
//
// wgmma can take its lhs from registers. So TMA brings the bytes as they are,
// and each thread converts just those that it must supply: of rows g and g + 8,
// two pairs in each 16 along K.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_LOWER_GPU_REGISTERLHS_H
#define BMM_PASSES_LOWER_GPU_REGISTERLHS_H

#include "passes/lower/Factors.h"
#include "passes/lower/gpu/Gpu.h"

namespace mlir::bmm {

/// The rows that one warpgroup multiplies, from `first` in the tile at
/// `origin`.
class RegisterLhs {
public:
  RegisterLhs(Gpu &gpu, const WgmmaLayout &layout, const Coord &origin,
              Val first);

  /// Converts the stage's `tile`, which holds `step`.
  void load(Val tile, Val step);

  /// Issues the `k`th instruction of a step, for one `block` of 64 rows.
  Val multiply(int64_t block, int64_t k, Val sums, Val rhsDescriptor) const;

private:
  /// A thread's pairs of one row in one step.
  static constexpr int64_t kPairs = 8;

  Val loadRow(Val tile, Val row) const;
  Vals maskTail(Val left) const;

  Gpu &gpu;
  Emitter &e;
  const WgmmaLayout &layout;
  FactorReader reader;
  Val depth;
  /// Each of the thread's rows, with its modifiers.
  SmallVector<std::pair<Val, Vals>, 0> rows;
  /// The pairs of each row of each sibling.
  Vals pairs;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_GPU_REGISTERLHS_H
