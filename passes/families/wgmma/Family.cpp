//===- Family.cpp - Rules and candidates of the Hopper family -------------===//

#include "passes/families/Families.h"
#include "passes/families/tiled/TiledFamily.h"
#include "passes/families/wgmma/MainLoop.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
class WgmmaFamily : public TiledFamily {
public:
  WgmmaFamily() : TiledFamily(/*tensorCores=*/true, /*hopper=*/true) {}

private:
  Objection checkProblem(const KernelTraits &traits,
                         const Target &target) const override {
    if (!target.hasWgmma)
      return "wgmma needs the target sm_90a";
    if (traits.factors.size() != 2)
      return "wgmma needs a product";
    bool narrow = traits.narrow != KernelTraits::Narrow::None;
    const OperandTraits &lhs = traits.factors[0], &rhs = traits.factors[1];
    if (!narrow &&
        (rhs.converted ||
         (lhs.converted && ((lhs.bytes != 1 && !lhs.integer) || lhs.bytes > 4 ||
                            !lhs.half || traits.cut == Axis::K))))
      return "wgmma's only prologue takes an lhs of integers or 8-bit floats "
             "to 16 bits, with no groups along K";
    if (!rhs.half && !narrow && traits.precision != Precision::TF32)
      return "wgmma takes 8-bit types, f16 or bf16, or f32 with "
             "precision<tf32>";
    // Its sums are i32, which this many products cannot overflow.
    if (traits.narrow == KernelTraits::Narrow::Integer && lhs.converted &&
        traits.longestK >= 1 << 17)
      return "wgmma takes i8 as floats for a static K below 2^17";
    for (auto [index, factor] : llvm::enumerate(traits.factors))
      if (factor.table
              ? !factor.half || factor.unit != Axis::K || factor.vector != 8
              : needsRepack(traits, index))
        return "wgmma needs factors whose rows are contiguous (along K, for "
               "f32) and aligned to 16 bytes, or a repack";
    return std::nullopt;
  }

  /// Only 16-bit factors, and those that threads convert, may lie either way.
  static bool needsRepack(const KernelTraits &traits, unsigned index) {
    const OperandTraits &factor = traits.factors[index];
    bool converts = factor.converted && factor.copies == 1 &&
                    traits.narrow == KernelTraits::Narrow::None;
    return !traits.tensorMappable[index] ||
           (factor.bytes != 2 && !converts && !traits.isKMajor(index));
  }

  /// The rules on an lhs that is converted.
  static Objection checkConversion(const KernelTraits &traits,
                                   const Schedule &schedule,
                                   const WgmmaLayout &layout) {
    const OperandTraits &lhs = traits.factors[0];
    if (layout.remapsLhs &&
        (schedule.cluster.n > 1 ||
         !lhs.getDigits(Axis::M).isDenseOver(schedule.tile.m) ||
         !lhs.getDigits(Axis::K).isDenseOver(schedule.tile.k)))
      return "a packed lhs needs a tile of powers of two that is dense in "
             "memory, and is not shared";
    for (const OperandTraits &modifier : traits.modifiers[0])
      if (!WgmmaLayout::getLifetime(modifier, schedule.tile.k) &&
          !modifier.getDigits(Axis::K).repeatsAfter(layout.chunkDepth))
        return "what the lhs is read with must last for 16 along K, or repeat "
               "after as long as the others last";
    return std::nullopt;
  }

  Objection checkSchedule(const KernelTraits &traits, const Schedule &schedule,
                          const Target &) const override {
    const MNK &tile = schedule.tile, &workers = schedule.workers;
    int64_t depth = WgmmaLayout::kRowBytes / traits.factors[1].bytes;
    if (tile.k != depth &&
        (!WgmmaLayout::converts(traits) || (tile.k != 128 && tile.k != 256)))
      return llvm::formatv("a wgmma tile's K must be {0}{1}", depth,
                           WgmmaLayout::converts(traits) ? ", 128 or 256" : "")
          .str();
    if (workers.k != 1 || workers.volume() > (schedule.pingpong ? 1 : 2))
      return "wgmma's workers are 1x1x1 or, without pingpong, 2x1x1 or 1x2x1";
    if (tile.m % (64 * workers.m) || tile.n % (8 * workers.n) || tile.m > 256 ||
        tile.n > 256)
      return "a wgmma tile is at most 256x256, and a multiple of 64x8 for "
             "each warpgroup";
    if (schedule.stages < 2)
      return "wgmma needs at least 2 stages";
    if (schedule.cluster.m * schedule.cluster.n > 4)
      return "at most 4 blocks can share operands";
    if (schedule.cluster.k > 1 &&
        (schedule.pingpong || schedule.cluster.m * schedule.cluster.n > 1))
      return "a cluster that splits K cannot use pingpong or share operands";

    WgmmaLayout layout(traits, schedule);
    if (Objection objection = layout.convertsLhs
                                  ? checkConversion(traits, schedule, layout)
                                  : std::nullopt)
      return objection;
    if (layout.gathered && layout.slabs[*layout.gathered].sharers > 1)
      return "a factor that is gathered is not shared";
    if (int64_t copies = layout.slabs[1].copies;
        copies > 1 && (workers.n > 1 || copies * tile.n > 256))
      return "the rhs's siblings share an instruction, of at most 256 columns";
    if (traits.narrow == KernelTraits::Narrow::Integer && layout.columns % 16 &&
        layout.columns > 32)
      return "i8 needs a multiple of 16 columns";
    if (layout.held > WgmmaLayout::kMaxAccumulators)
      return llvm::formatv("a thread would hold {0} sums, but has room for {1}",
                           layout.held, WgmmaLayout::kMaxAccumulators)
          .str();
    if (traits.within &&
        (layout.columns % traits.within || schedule.cluster.k > 1))
      return "a warpgroup must hold whole runs, with all of K";
    // A lone chunk is no copy of the sums.
    if (traits.within &&
        layout.chunks.registers + WgmmaLayout::kReserved +
                (layout.rowBlocks * layout.columns > traits.within
                     ? layout.accumulators
                     : 0) >
            layout.registers)
      return "a thread has no registers for a whole run";
    for (const WgmmaLayout::Slabs &slabs : layout.slabs) {
      if (slabs.rowBytes < 32)
        return "an N-contiguous factor needs a multiple of 16 columns, and a "
               "packed one of 32 bytes";
      if (slabs.rows % (8 * slabs.sharers))
        return "each block of a cluster must load a multiple of 8 rows";
    }
    return std::nullopt;
  }

  Footprint getFootprint(const KernelTraits &traits,
                         const Schedule &schedule) const override {
    return WgmmaLayout(traits, schedule);
  }

  int64_t getFoldSpan(const KernelTraits &traits, const Schedule &schedule,
                      FoldAttr fold) const override {
    return fold.getRows() ? ChunkLayout::kRows
                          : WgmmaLayout(traits, schedule).chunks.columns;
  }

  std::optional<int64_t>
  countPersistentBlocks(const KernelTraits &, const Schedule &schedule,
                        const Target &target) const override {
    if (schedule.cluster.k > 1)
      return std::nullopt;
    return target.getUsableCores(schedule.cluster.volume());
  }

  /// With groups or gathered rows, the boxes depend on data.
  bool loadsAhead(const KernelTraits &traits, const Schedule &,
                  unsigned) const override {
    return !traits.cut &&
           llvm::none_of(traits.factors, std::mem_fn(&OperandTraits::table));
  }

  bool wantsRepack(const Workload &work, unsigned index) const override {
    const OperandTraits &factor = work.factors[index];
    return !factor.table && (!work.tensorMappable[index] ||
                             (factor.bytes != 2 && factor.unit != Axis::K));
  }

  /// Its rows come in 64s, and only its lhs can be converted.
  bool weighsSwap(const Workload &work) const override {
    return work.m <= 256 || work.m % 64 ||
           (work.factors.size() == 2 && work.factors[1].converted);
  }

  void enumerate(const Workload &work, const Target &target,
                 function_ref<void(Schedule)> yield) const override {
    struct Shape {
      int64_t rows;
      MNK workers;
      bool pingpong;
    };
    constexpr Shape kShapes[] = {{64, {1}, false},     {64, {1}, true},
                                 {128, {2}, false},    {128, {1}, true},
                                 {192, {1, 2}, false}, {256, {2}, false}};
    int64_t depth = WgmmaLayout::kRowBytes / work.factors[1].bytes;
    for (Shape shape : kShapes) {
      if (shape.rows >= 2 * work.getReach(Axis::M) && shape.rows > 64)
        continue;
      for (int64_t n : {8, 16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192,
                        208, 224, 256}) {
        // Warpgroups side by side each read all of the lhs, for half of N.
        if (shape.workers.n > 1 && n < 128)
          continue;
        Schedule schedule{Family::Wgmma, {shape.rows, n, depth}, shape.workers};
        schedule.pingpong = shape.pingpong;
        // Each step of a conversion has a wait.
        for (; schedule.tile.k <= (WgmmaLayout::converts(work) ? 256 : depth);
             schedule.tile.k *= 2)
          if (!shape.pingpong || work.countTiles(shape.rows, n) > target.cores)
            addClusters(work, target, schedule, yield);
        if (n >= work.getReach(Axis::N) && n >= 16)
          break;
      }
    }
  }

  static void addClusters(const Workload &work, const Target &target,
                          Schedule schedule,
                          function_ref<void(Schedule)> yield) {
    // As many stages as fit; more than this hide no further latency.
    constexpr int64_t kMaxStages = 12;
    WgmmaLayout layout(work, schedule);
    int64_t room =
        target.sharedBytes - (layout.sharedBytes - layout.stageBytes) - 256;
    schedule.stages = std::min(room / layout.stageBytes, kMaxStages);
    yield(schedule);
    // The loads of scales queue behind all that TMA has asked for.
    if (Schedule shorter = schedule; work.hasPrologue)
      for (int64_t stages : {4, 6})
        if ((shorter.stages = stages) < schedule.stages)
          yield(shorter);
    if (schedule.tile.m * schedule.tile.n * work.countProducts() < 128 * 96)
      return;
    for (MNK cluster : {MNK{2, 1, 1}, MNK{1, 2, 1}}) {
      schedule.cluster = cluster;
      if (cluster.m == 2 ? work.m > schedule.tile.m : work.n > schedule.tile.n)
        yield(schedule);
    }
  }

  double estimate(const Workload &work, const Schedule &schedule,
                  const Target &target) const override {
    return estimateWgmma(work, schedule, countBlocks(work, schedule), target);
  }

  std::optional<Box> getBox(const KernelTraits &traits,
                            const Schedule &schedule, Role role,
                            unsigned operand) const override {
    WgmmaLayout layout(traits, schedule);
    if (role == Role::Factor)
      return layout.gathered == operand
                 ? std::nullopt
                 : std::optional(layout.getFactorBox(traits, operand));
    if (layout.chunks.routes[operand] == ChunkLayout::Route::Tma)
      return layout.getOutputBox();
    return std::nullopt;
  }

  void emit(KernelOp op) const override {
    TileKernel::emit(op, *this, 1, emitWgmmaKernel);
  }
};
} // namespace

const KernelFamily &bmm::getWgmmaFamily() {
  static const WgmmaFamily family;
  return family;
}
