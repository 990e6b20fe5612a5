//===- Epilogue.h - From finished sums to stored outputs --------*- C++ -*-===//

#ifndef BMM_PASSES_LOWER_EPILOGUE_H
#define BMM_PASSES_LOWER_EPILOGUE_H

#include "passes/lower/Evaluator.h"

namespace mlir::bmm {

/// Where the sums of one thread lie in a tile: a pattern of runs, repeated for
/// each chunk. The epilogue is emitted once, and loops over the chunks.
///
///     chunk 0       chunk 1
///     ## . . ## . . ## . . ## . .      ## is a run of width 2 along N
///     .  . . .  . . .  . . .  . .
///     ## . . ## . . ## . . ## . .
struct FragmentLayout {
  Axis axis = Axis::N;
  int64_t width = 1;
  /// The (m, n) of each run in the first chunk.
  SmallVector<std::pair<Val, Val>> runs;
  /// How far each chunk lies from the first.
  SmallVector<std::pair<int64_t, int64_t>> chunks = {{0, 0}};

  /// For reductions: a chunk's runs lie in `rows` rows, taken in turn, and the
  /// lanes whose numbers differ in these bits share its rows, or its columns.
  int64_t rows = 1, rowLanes = 0, columnLanes = 0;
  /// Not zero if adjacent lanes have adjacent runs of a row, and these repeat
  /// at this distance.
  int64_t runPitch = 0;
};

/// What every core hands to the epilogue. What lies outside M or N is ignored.
struct Fragment {
  FragmentLayout layout;
  /// A vector for each run of each chunk of each product.
  Vals sums;
};

/// Takes the outputs of one chunk to memory.
class Sink {
public:
  Sink(Kernel &kernel, const FragmentLayout &layout)
      : kernel(kernel), layout(layout) {}
  virtual ~Sink() = default;

  /// `outputs` has a list of runs for each output. `origin` is the tile's,
  /// moved by the offset of the chunk with number `chunk`. By default each
  /// thread stores its own runs.
  virtual void store(const Coord &origin, Val chunk, ArrayRef<Vals> outputs);

protected:
  void storeDirectly(const Coord &origin, unsigned output, ArrayRef<Val> runs);

  void storeFolded(const Coord &origin, const Operand &output,
                   ArrayRef<Val> runs);

  Kernel &kernel;
  const FragmentLayout &layout;
};

/// The epilogue of one tile, for every family and target.
class Epilogue {
public:
  /// Starts to load the first chunk's inputs. Made before the main loop, it
  /// hides their latency.
  Epilogue(Kernel &kernel, FragmentLayout layout, Coord origin);

  void run(ArrayRef<Val> sums, Sink &sink);
  void run(ArrayRef<Val> sums);

  /// The runs of each output of each chunk, with no loop and no store.
  Vals computeAll(ArrayRef<Val> sums);

private:
  Vals getSums(ArrayRef<Val> sums, int64_t chunk) const;
  int64_t countSharers(const Operand &input) const;
  Vals loadInputs(const Coord &chunkOrigin);
  SmallVector<Vals> compute(ArrayRef<Val> sums, ArrayRef<Val> pieces);

  Kernel &kernel;
  FragmentLayout layout;
  Coord origin;
  /// The pieces of the first chunk's inputs.
  Vals ahead;
};

/// Keeps LLVM from moving a use of `value` above this point.
Val pin(Val value);

} // namespace mlir::bmm

#endif // BMM_PASSES_LOWER_EPILOGUE_H
