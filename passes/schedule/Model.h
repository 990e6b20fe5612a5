//===- Model.h - What the chooser asks of a kernel family -------*- C++ -*-===//

#ifndef BMM_PASSES_SCHEDULE_MODEL_H
#define BMM_PASSES_SCHEDULE_MODEL_H

#include "passes/schedule/Resources.h"
#include "passes/schedule/Target.h"

namespace mlir::bmm {

inline int64_t ceilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// One kernel's problem in plain numbers. Symbolic sizes have nominal values.
struct Workload {
  Workload(const Problem &problem, int64_t epilogueOps);
  /// With no sizes: enough to check a schedule, but not to rate it.
  explicit Workload(KernelOp kernel);

  KernelTraits traits;
  Precision precision;
  int64_t batch = 1, m = 1, n = 1, k = 1;
  /// The bytes of each factor, and of all inputs and outputs.
  std::array<double, 2> factorBytes = {};
  double inputBytes = 0, outputBytes = 0;
  /// Of the factors' bytes, those that a repack has just left in L2.
  double cachedBytes = 0;
  /// For each operand, the bytes from one element to the next along the
  /// innermost batch loop, M, N and K.
  SmallVector<std::array<double, 4>> pitches;
  /// Whether a tensor map, and cuBLASLt, can describe each factor.
  std::array<bool, 2> tensorMappable = {}, libraryMatrix = {true, true};
  /// The instructions that the epilogue spends on one element.
  int64_t epilogueOps = 0;
  /// And the prologue on one of a factor.
  int64_t prologueOps = 0;
  /// Whether the outputs are a workspace, which the next kernel reads from L2.
  bool partial = false;
  /// For the CPU: whether the factors are bf16, and `isTinyBatch`.
  bool bf16 = false, tinyBatch = false;

  /// The bytes from one of a factor's contiguous rows to the next.
  int64_t getRowPitch(size_t factor) const {
    return int64_t(pitches[factor][traits.isKMajor(factor) ? 1 + factor : 3]);
  }
  int64_t countTiles(int64_t tileM, int64_t tileN) const {
    return batch * ceilDiv(m, tileM) * ceilDiv(n, tileN);
  }
};

/// Why a schedule is not legal, if it is not.
using Objection = std::optional<std::string>;

/// The rules and the costs of one kernel family. A schedule's `swap`, `repack`
/// and `split` have been applied to the workload.
class FamilyModel {
public:
  virtual ~FamilyModel() = default;

  /// Why no schedule of the family can serve.
  virtual Objection checkProblem(const Workload &, const Target &) const = 0;

  /// The family's own rules. Shared memory is checked by the caller.
  virtual Objection check(const Workload &, const Schedule &,
                          const Target &) const = 0;

  /// Lists the schedules that are worth weighing, with no split of K.
  virtual void enumerate(const Workload &, const Target &,
                         function_ref<void(Schedule)> yield) const = 0;

  /// The blocks that have work.
  virtual int64_t countBlocks(const Workload &work,
                              const Schedule &schedule) const {
    const MNK &tile = schedule.tile, &cluster = schedule.cluster;
    return work.countTiles(tile.m * cluster.m, tile.n * cluster.n) *
           cluster.volume();
  }

  /// The blocks that the GPU holds at once, if the kernel walks over its tiles
  /// with that many.
  virtual std::optional<int64_t> countPersistentBlocks(const KernelTraits &,
                                                       const Schedule &,
                                                       const Target &) const {
    return std::nullopt;
  }

  /// The time of the kernel, in microseconds.
  virtual double estimate(const Workload &, const Schedule &,
                          const Target &) const = 0;
};

const FamilyModel &getModel(Family family);
const FamilyModel &getWgmmaModel();
const FamilyModel &getMmaModel();
const FamilyModel &getSimtModel();
const FamilyModel &getStreamModel();
const FamilyModel &getCpuModel();
const FamilyModel &getCublasModel();
const FamilyModel &getRowModel();

/// About how many instructions a scalar region, if any, spends on an element.
int64_t countOps(Block *region);

/// The multiprocessors that clusters of `size` blocks can fill.
int64_t getUsableCores(const Target &target, int64_t size);

/// The time to move `bytes` to or from DRAM, in microseconds.
double getDramTime(const Target &target, double bytes);

/// How much longer that takes if only `busyCores` multiprocessors ask for them.
double getSlowdown(const Target &target, double busyCores);

/// The time that a tiled kernel's traffic takes in DRAM and L2.
double getMemoryTime(const Workload &work, const Schedule &schedule,
                     const Target &target);

/// The clocks that the blocks of a cluster take to add up their sums.
double getExchangeClocks(const Workload &work, const Schedule &schedule);

/// The clocks that a warp on tensor cores takes to finish its sums.
double getChunkClocks(const Workload &work, const ChunkLayout &chunks,
                      int64_t accumulators);

/// The larger of two times that overlap, and a little more where they are near.
double overlap(double a, double b);

} // namespace mlir::bmm

#endif // BMM_PASSES_SCHEDULE_MODEL_H
