//===- Pipeline.h - A ring of stages that all threads fill ------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_TILED_PIPELINE_H
#define BMM_PASSES_FAMILIES_TILED_PIPELINE_H

#include "passes/families/tiled/Layouts.h"
#include "passes/families/tiled/WarpTile.h"

namespace mlir::bmm {

struct PipelineLayout : Footprint {
  PipelineLayout(const KernelTraits &traits, const Schedule &schedule,
                 bool tensorCores);

  /// Rows are padded by 16 bytes, which spreads a column over the banks.
  struct Tile {
    bool kMajor;
    /// Whether rows that are not aligned are copied with their neighbourhood,
    /// and then shifted into place.
    bool skewed;
    /// Whether loads to registers start a step early, and so overlap the work
    /// on the last ones.
    bool early;
    int64_t rows, columns, elementBytes, pitchBytes;
    /// The elements that a thread loads at once.
    int64_t width;
    int64_t getBytes() const { return rows * pitchBytes; }
  };

  bool tensorCores;
  std::array<Tile, 2> tiles;
  ChunkLayout chunks;
  int64_t stageBytes;
  /// The blocks that the registers of a multiprocessor are shared among.
  int64_t blocksPerCore;

  /// The blocks that a multiprocessor with `coreBytes` of shared memory holds.
  int64_t countResident(int64_t coreBytes) const {
    // Each block costs a further KiB, and the limit for one leaves that out.
    return std::clamp<int64_t>((coreBytes + 1024) / (sharedBytes + 1024), 1,
                               blocksPerCore);
  }
};

/// The body of such a kernel, for factors of any strides.
void emitPipeline(const WarpTile &tile, const PipelineLayout &layout);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_TILED_PIPELINE_H
