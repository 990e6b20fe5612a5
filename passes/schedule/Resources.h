//===- Resources.h - Threads, registers and shared memory -------*- C++ -*-===//
//
// How each family lays a schedule out on a multiprocessor. The chooser, the
// verifier and the lowering all read these, so they cannot disagree.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_PASSES_SCHEDULE_RESOURCES_H
#define BMM_PASSES_SCHEDULE_RESOURCES_H

#include "passes/analysis/Problem.h"

namespace mlir::bmm {

constexpr int64_t kWarpSize = 32, kWarpgroupSize = 128, kBarrierBytes = 8;

constexpr int64_t kMaxCluster = 8;

/// Tiles are taken in bands of this many rows of the output.
constexpr int64_t kBandRows = 2048;

/// The facts about an access that shape a kernel.
struct OperandTraits {
  explicit OperandTraits(AccessAttr access);

  int64_t bytes, vector, terms;
  std::optional<Axis> unit;
  /// `half` is of the type that is multiplied.
  bool half, followsM, followsN;
  /// Of a factor: its buffers, and whether it is multiplied as another type.
  int64_t copies;
  bool converted;
  /// Of an output.
  FoldAttr fold;
};

struct KernelTraits {
  explicit KernelTraits(const Problem &problem);
  explicit KernelTraits(KernelOp kernel);

  SmallVector<OperandTraits, 2> factors, inputs, outputs;
  unsigned batchRank;

  bool hasPrologue, modifiersFollowK, rowwise;
  /// Bounds on N, as far as they are known.
  int64_t shortestRow;
  std::optional<int64_t> longestRow;
  /// See Problem::getSkew.
  int64_t skew;
  /// The type of both factors' elements, if they have 8 bits and are only
  /// widened.
  enum class Narrow { None, Float, Integer } narrow = Narrow::None;

  /// The size of one sum.
  int64_t getSumBytes() const { return sumBytes; }
  int64_t countProducts() const {
    return factors.empty()
               ? 0
               : std::max(factors.front().copies, factors.back().copies);
  }
  bool hasFold() const {
    return llvm::any_of(
        outputs, [](const OperandTraits &output) { return bool(output.fold); });
  }
  /// Whether a factor's tile has its rows along K, and not along M or N.
  bool isKMajor(unsigned factor) const {
    return factors[factor].unit != getFreeAxis(factor);
  }

private:
  void setFactors(ArrayRef<AccessAttr> accesses);
  int64_t sumBytes = 4;
};

struct Footprint {
  int64_t threads = 1;
  int64_t sharedBytes = 0;
  /// The sums that each thread holds.
  int64_t accumulators = 1;
};

/// The buffer in which a block shows its sums to the rest of its cluster. Rows
/// run along the axis in which the output is contiguous.
struct ExchangeLayout {
  ExchangeLayout(const KernelTraits &traits, const Schedule &schedule);

  static constexpr int64_t kRun = 4;
  Axis axis;
  int64_t rows, columns, pitch;
  /// The sums are followed by a slot for each of up to 256 threads.
  int64_t slotOffset, bytes;
};

/// How a warp on tensor cores finishes its sums: in chunks of 16 rows. A 16-bit
/// output goes through a swizzled buffer, so that whole rows leave together.
struct ChunkLayout {
  ChunkLayout() = default;
  ChunkLayout(const KernelTraits &traits, int64_t warpColumns,
              int64_t spareRegisters, bool hasTma);

  enum class Route { Direct, Staged, Tma };
  static constexpr int64_t kRows = 16, kBuffers = 2;
  int64_t columns = 0;
  SmallVector<Route, 2> routes;
  int64_t bytesPerWarp = 0;

  int64_t getBufferBytes() const { return kRows * columns * 2; }
};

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
  /// Warpgroups that multiply; the producer comes after them.
  int64_t consumers;
  /// Each of them has `rowBlocks` blocks of 64 x `columns` of each product.
  /// Those of the rhs's siblings lie side by side in one instruction.
  int64_t rowBlocks, columns;
  /// Whether the lhs passes through registers, to be converted.
  bool convertsLhs;
  /// The registers of a thread's sums and of what is added to them.
  int64_t held;
  /// Whether the producer hands its registers to the consumers.
  bool movesRegisters;
  std::array<Slabs, 2> slabs;
  ChunkLayout chunks;
  int64_t stageBytes, stagingOffset, barrierOffset;

  /// Whether a tile's outputs wait in registers, and leave during the next
  /// tile. That unrolls the epilogue, which takes too long if it is heavy.
  bool hasBacklog(int64_t epilogueOps) const {
    return backlogFits && epilogueOps <= 12;
  }

private:
  bool backlogFits;
};

/// The mma and simt families: a ring of stages that all threads fill.
struct TiledLayout : Footprint {
  TiledLayout(const KernelTraits &traits, const Schedule &schedule);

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

/// A thread's number is (outer cell, lane, inner cell), with workers.m,
/// workers.k and workers.n values.
struct StreamLayout : Footprint {
  StreamLayout(const KernelTraits &traits, const Schedule &schedule);

  /// The lanes of a cell that lie in one warp, and the number of such groups.
  int64_t lanesPerWarp, laneGroups;
  /// Whether a block takes a patch of workers.m rows of cells, and not a
  /// stretch of their numbers. A warp can then read down columns and write
  /// along rows.
  bool patches;
};

/// A row of `workers.n` threads for each row; each takes `elements` at a time.
struct RowLayout : Footprint {
  RowLayout(const KernelTraits &traits, const Schedule &schedule);

  int64_t elements, run, warpsPerRow;
  /// Whether runs are aligned in memory, and not to the row's start.
  bool skewed;
  /// Whether they take the whole row at once.
  bool oneStep;
  /// From one of a thread's runs to the next, and how many of the first step's
  /// end inside the row for all threads.
  int64_t pitch, wholeRuns;
  /// What a thread needs, and the blocks that a multiprocessor so holds.
  int64_t registers, blocksPerCore;
  /// Shared memory has two buffers, with a double for each warp of the cluster,
  /// and then their barriers.
  int64_t bufferBytes;
};

/// The adjacent rows or columns that a kernel combines for a folded output; 0
/// if it cannot.
int64_t getFoldSpan(const KernelTraits &traits, const Schedule &schedule,
                    FoldAttr fold);

Footprint getFootprint(const KernelTraits &traits, const Schedule &schedule);

/// Marks as `mapped` just those operands that the kernel moves by TMA.
void markTensorMaps(KernelOp kernel);

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_RESOURCES_H
