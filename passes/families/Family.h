//===- Family.h - What a kind of kernel must say of itself ------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_FAMILY_H
#define BMM_PASSES_FAMILIES_FAMILY_H

#include "dialect/tile/Types.h"
#include "passes/analysis/Target.h"
#include "passes/families/Workload.h"

namespace mlir::bmm {

class Kernel;
class Val;

constexpr int64_t kMaxCluster = 8;

/// Why a schedule is not legal, if it is not.
using Objection = std::optional<std::string>;

struct Footprint {
  int64_t threads = 1;
  int64_t sharedBytes = 0;
  /// The sums that each thread holds.
  int64_t accumulators = 1;
};

/// What a launch needs beside the kernel's parameters.
struct LaunchShape {
  AffineExpr blocks;
  Footprint footprint;
  /// The flags of stream_k, and memory for it or for a library.
  int64_t flags = 0, scratchBytes = 0;
};

/// Sizes and strides from 0 up to these are compiled in. The less is, the more
/// calls share a binary.
struct StaticLimits {
  int64_t size = 0, stride = 1;
};

/// What TMA moves at once: so many lines along `outer`, of `length` along
/// `inner`.
struct Box {
  Axis inner, outer;
  int64_t length, lines;
};

/// A schedule's `swap`, `repack` and `split` have been applied to all that a
/// family is given.
class KernelFamily {
public:
  struct Abilities {
    /// Whether its code passes through the tile dialect.
    bool tiles = false;
    bool tensorCores = false;
    /// Whether the blocks of a cluster can share a sum.
    bool sharesSums = false;
    /// Whether it takes factors with terms, and regions with a `bmm.across`.
    bool sumsTerms = false, reducesRows = false;
    /// Whether it takes regions with a `bmm.within`.
    bool reducesRuns = false;
    /// Whether it takes a prologue that reduces, or that serves siblings.
    bool reducesFactors = false;
    /// Whether it takes regions with a `bmm.update`.
    bool updatesTables = false;
    /// Whether it takes chains, and so nothing else.
    bool chains = false;
    /// Whether those are just the braids.
    bool braids = false;
    /// Whether it takes groups, and a factor whose rows are gathered.
    bool groups = false, gathers = false;
    /// Whether it takes a product that repeats.
    bool repeats = false;
    /// Whether it takes a `pack` on a GPU.
    bool packs = false;
  };

  explicit KernelFamily(Abilities abilities) : abilities(abilities) {}
  virtual ~KernelFamily() = default;

  const Abilities abilities;

  //===--------------------------------------------------------------------===//
  // Rules and layout
  //===--------------------------------------------------------------------===//

  /// Why no schedule of the family can serve.
  Objection check(const KernelTraits &, const Target &) const;

  /// The rules that hold for all families, and then its own.
  Objection check(const KernelTraits &, const Schedule &, const Target &) const;

  /// Whether its kernel can run the epilogue `body`. If not, it writes its
  /// sums.
  virtual bool hasEpilogue(const Problem &, Block *body) const { return true; }

  virtual Footprint getFootprint(const KernelTraits &, const Schedule &) const {
    return {};
  }

  /// The adjacent rows or columns that a kernel combines for a folded output; 0
  /// if it cannot.
  virtual int64_t getFoldSpan(const KernelTraits &, const Schedule &,
                              FoldAttr) const {
    return 0;
  }

  /// The blocks that the GPU holds at once, if the kernel walks over its tiles
  /// with that many.
  virtual std::optional<int64_t> countPersistentBlocks(const KernelTraits &,
                                                       const Schedule &,
                                                       const Target &) const {
    return std::nullopt;
  }

  //===--------------------------------------------------------------------===//
  // Search
  //===--------------------------------------------------------------------===//

  /// Whether it would run better, or only, after a copy of `factor`.
  virtual bool wantsRepack(const Workload &, unsigned factor) const {
    return false;
  }
  /// The axis along which such a copy is contiguous.
  virtual Axis getRepackAxis(const Problem &, unsigned factor) const;

  /// Whether the transposed product is worth weighing too.
  virtual bool weighsSwap(const Workload &) const { return false; }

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

  /// The time of the kernel, in microseconds.
  virtual double estimate(const Workload &, const Schedule &,
                          const Target &) const = 0;

  //===--------------------------------------------------------------------===//
  // Outlining and code
  //===--------------------------------------------------------------------===//

  virtual StaticLimits getStaticLimits(const Problem &) const { return {}; }

  virtual LaunchShape getLaunchShape(const Problem &, const Schedule &,
                                     const Target &) const = 0;

  /// Whether its kernel would load `factor` before it waits, were that settled.
  virtual bool loadsAhead(const KernelTraits &, const Schedule &,
                          unsigned factor) const {
    return false;
  }

  /// Notes on a new kernel what else its code may count on.
  virtual void specialize(KernelOp, const Problem &) const {}

  /// The box of an operand that is moved by TMA.
  virtual std::optional<Box> getBox(const KernelTraits &, const Schedule &,
                                    Role, unsigned operand) const {
    return std::nullopt;
  }
  /// Marks as `mapped` just the operands that have a box.
  void markTensorMaps(KernelOp kernel) const;

  /// Puts before `kernel` a tile kernel, or a module, that has its code.
  virtual void emit(KernelOp kernel) const = 0;
  virtual bool joinsConvoys(const KernelTraits &, const Schedule &) const {
    return false;
  }
  /// Writes the code of a launch that starts at `firstBlock` of its convoy.
  virtual void emitInConvoy(Kernel &, const Val &firstBlock) const {}

protected:
  virtual Objection checkProblem(const KernelTraits &,
                                 const Target &) const = 0;
  virtual Objection checkSchedule(const KernelTraits &, const Schedule &,
                                  const Target &) const = 0;

  /// The tiles of `m` x `n` in all matrices of `problem`, or a bound on that.
  static AffineExpr countTiles(const Problem &problem, int64_t m, int64_t n);
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_FAMILY_H
