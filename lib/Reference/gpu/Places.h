//===- Places.h - The elements that a warp holds ----------------*- C++ -*-===//

#ifndef BMM_LIB_REFERENCE_GPU_PLACES_H
#define BMM_LIB_REFERENCE_GPU_PLACES_H

#include "dialect/tile/Ops.h"

namespace bmmjit::reference {

struct Place {
  int64_t row, column;
};

/// A warp's part of a fragment, as a matrix. Its rows are the first of each
/// lane, then the second of each, and so on, and its columns alike. So a chunk
/// is a block of it. A part of a `dealt` fragment is one row.
struct Places {
  Places(mlir::bmm::tile::FragmentType type, int64_t warp);
  /// The vectors that the warp moves for a loader.
  Places(mlir::bmm::tile::LoaderOp loader, int64_t warp);
  /// All of a matrix.
  Places(int64_t rows, int64_t columns);

  int64_t rows = 1, columns = 0;
  std::vector<Place> all;

private:
  void deal(mlir::bmm::tile::Shape shape, bool down, int64_t run, int64_t warps,
            int64_t warp);
};

} // namespace bmmjit::reference

#endif // BMM_LIB_REFERENCE_GPU_PLACES_H
