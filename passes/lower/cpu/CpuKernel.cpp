//===- CpuKernel.cpp - A register tile for each block ---------------------===//

#include "passes/lower/Epilogue.h"
#include "passes/lower/Families.h"
#include "passes/lower/Memory.h"

using namespace mlir;
using namespace mlir::bmm;

/// A vector of sums for each row of the tile at `origin`.
static Vals multiply(Kernel &kernel, const Coord &origin) {
  const MNK &tile = kernel.schedule.tile;
  Type type = kernel.getSumType();
  Val begin = along(origin, Axis::K);
  Val end = min(begin + kernel.getDepth(), kernel.size(Axis::K));
  Vals zeros(tile.m, splat(kernel.getIdentity(), tile.n));
  return kernel.e.loop(0, end - begin, 1, zeros, [&](Val k, Vals sums) {
    for (auto [row, sum] : llvm::enumerate(sums)) {
      Coord at = origin.moved(Axis::M, row).moved(Axis::K, k);
      Vals terms =
          llvm::map_to_vector(kernel.factors, [&](const Operand &factor) {
            return loadRun(kernel, factor, at, Axis::N, tile.n).to(type);
          });
      sum = terms.size() == 2 ? fma(terms[0], terms[1], sum)
                              : kernel.combine(sum, terms[0]);
    }
    return sums;
  });
}

void bmm::emitCpuKernel(Kernel &kernel) {
  Emitter &e = kernel.e;
  const MNK &tile = kernel.schedule.tile;
  FragmentLayout layout{Axis::N, tile.n, {{e.i32(0), e.i32(0)}}};
  for (int64_t row = 1; row < tile.m; ++row)
    layout.chunks.emplace_back(row, 0);

  // Blocks walk down a column of tiles, which keeps its part of the rhs cached.
  Val rows = ceilDiv(kernel.size(Axis::M), tile.m);
  Val columns = ceilDiv(kernel.size(Axis::N), tile.n);
  Val begin(e, kernel.function.getArgument(1)),
      end(e, kernel.function.getArgument(2));
  e.loop(begin, end, 1, [&](Val block) {
    Val column = block / rows;
    Coord origin = kernel.locate(column / columns, block % rows * tile.m,
                                 column % columns * tile.n);
    Vals sums = kernel.factors.empty() ? Vals() : multiply(kernel, origin);
    Epilogue(kernel, layout, origin).run(sums);
  });
}
