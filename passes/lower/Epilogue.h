//===- Epilogue.h - From finished sums to stored outputs --------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_EPILOGUE_H
#define BMM_PASSES_LOWER_EPILOGUE_H

#include "passes/lower/Kernel.h"

namespace mlir::bmm {

/// The runs of sums that a thread holds.
struct RunLayout {
  Axis axis = Axis::N;
  int64_t width = 1;
  /// Along N, they lie in so many rows.
  int64_t rows = 1;
  /// The columns that share one element of a folded output.
  int64_t foldSpan = 0;
};

/// The epilogue of a kernel that has no tiles. What lies outside M or N is
/// ignored.
class Epilogue {
public:
  /// Starts to load the inputs. Made before the main loop, it hides their
  /// latency.
  Epilogue(Kernel &kernel, RunLayout layout, Coord origin);

  /// `sums` has a vector for each run of each product.
  void run(ArrayRef<Val> sums);

private:
  /// Whether it is loaded by columns, and transposed in registers.
  bool isTurned(const Operand &input) const;
  void storeFolded(const Operand &output, const Coord &at, Val run);

  Kernel &kernel;
  RunLayout layout;
  Coord origin;
  Vals pieces, columns;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_EPILOGUE_H
