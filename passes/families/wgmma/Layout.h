//===- Layout.h - The stages and registers of a wgmma kernel ----*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_WGMMA_LAYOUT_H
#define BMM_PASSES_FAMILIES_WGMMA_LAYOUT_H

#include "passes/families/tiled/Layouts.h"

namespace mlir::bmm {

/// Shared memory: | stage 0: lhs, rhs | stage 1 ... | staging | barriers |
struct WgmmaLayout : Footprint {
  WgmmaLayout(const KernelTraits &traits, const Schedule &schedule);

  /// A factor's tile is `count` slabs side by side, each one TMA box of `rows`
  /// rows of `rowBytes`. Under multicast, each of `sharers` blocks loads its
  /// share of the rows for all.
  struct Slabs {
    int64_t rowBytes, rows, count, sharers;
    /// The factor and its siblings, whose tiles follow each other.
    int64_t copies;
    int64_t getBytes() const { return rowBytes * rows * count; }
  };

  static constexpr int64_t kRows = 64, kRowBytes = 128, kMaxAccumulators = 192;
  /// The registers that hold no elements.
  static constexpr int64_t kReserved = 24;
  /// The fewest elements along K that are converted at once.
  static constexpr int64_t kLeastChunk = 16;
  /// Warpgroups that multiply; the producer comes after them.
  int64_t consumers;
  /// Each of them has `rowBlocks` blocks of 64 x `columns` of each product.
  /// Those of the rhs's siblings lie side by side in one instruction.
  int64_t rowBlocks, columns;
  /// Whether the lhs passes through registers, to be converted.
  bool convertsLhs;
  /// Whether it is then read by a remap.
  bool remapsLhs;
  /// How much of K is converted with the same scales, and for one product.
  int64_t chunkDepth, portionDepth;
  /// The factor whose rows the producer's threads gather.
  std::optional<unsigned> gathered;
  /// The registers of a thread's sums and of what is added to them.
  int64_t held;
  /// Whether the producer hands its registers to the consumers.
  bool movesRegisters;
  /// Those of a consumer's thread, and what the producer then keeps.
  int64_t registers, producerRegisters;
  std::array<Slabs, 2> slabs;
  ChunkLayout chunks;
  int64_t stageBytes, stagingOffset, barrierOffset;

  static bool converts(const KernelTraits &traits) {
    return traits.factors[0].converted &&
           traits.narrow == KernelTraits::Narrow::None;
  }
  /// For how long along K a modifier of the lhs stays the same, up to `depth`;
  /// 0 if that is for less than a chunk.
  static int64_t getLifetime(const OperandTraits &modifier, int64_t depth);

  /// That of `factor`, or of an output that leaves by TMA.
  Box getFactorBox(const KernelTraits &traits, unsigned factor) const;
  Box getOutputBox() const {
    return {Axis::N, Axis::M, chunks.columns, ChunkLayout::kRows};
  }

  /// Whether a tile's outputs wait in registers, and leave during the next
  /// tile. That unrolls the epilogue, which takes too long if it is heavy.
  bool hasBacklog(int64_t epilogueOps) const {
    return backlogFits && epilogueOps <= 12;
  }

private:
  bool backlogFits;
};

double estimateWgmma(const Workload &work, const Schedule &schedule,
                     int64_t blockCount, const Target &target);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_WGMMA_LAYOUT_H
