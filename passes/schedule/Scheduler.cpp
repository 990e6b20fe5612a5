//===- Scheduler.cpp - Listing, checking and ranking schedules ------------===//

#include "passes/schedule/Scheduler.h"

#include "passes/schedule/Library.h"
#include "passes/schedule/Steps.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;

constexpr double kMaxWorkspaceBytes = 64 << 20;

StringRef bmm::stringifyMatmul(Matmul matmul) {
  return matmul == Matmul::Auto        ? "auto"
         : matmul == Matmul::Generated ? "generated"
                                       : "cublas";
}

std::optional<Matmul> bmm::parseMatmul(StringRef name) {
  for (Matmul matmul : {Matmul::Auto, Matmul::Generated, Matmul::Cublas})
    if (name == stringifyMatmul(matmul))
      return matmul;
  return std::nullopt;
}

const FamilyModel &bmm::getModel(Family family) {
  switch (family) {
  case Family::Wgmma:
    return getWgmmaModel();
  case Family::Mma:
    return getMmaModel();
  case Family::Simt:
    return getSimtModel();
  case Family::Stream:
    return getStreamModel();
  case Family::Cpu:
    return getCpuModel();
  case Family::Cublas:
    return getCublasModel();
  case Family::Row:
    return getRowModel();
  }
  llvm_unreachable("unknown family");
}

/// The rules that need no more than a kernel knows.
static Objection checkLegal(const Workload &work, const Schedule &schedule,
                            const Target &target) {
  const FamilyModel &model = getModel(schedule.family);
  if (Objection objection = model.checkProblem(work, target))
    return objection;
  if (work.traits.rowwise && schedule.family != Family::Row)
    return "only the row family reduces with no product";
  int64_t cluster = schedule.cluster.volume();
  if (cluster > 1 && !target.hasClusters())
    return "clusters need sm_90";
  if (cluster > kMaxCluster)
    return "a cluster has at most 8 blocks";
  if (schedule.family != Family::Stream &&
      llvm::any_of(work.traits.factors,
                   [](const OperandTraits &f) { return f.terms > 1; }))
    return "only stream can sum a factor's terms; other families need a repack";
  if (target.isGpu() &&
      (schedule.block != MNK{} || schedule.pack != Repack::None))
    return "block and pack belong to the cpu family";
  if (Objection objection = model.check(work, schedule, target))
    return objection;
  if (schedule.streamK &&
      (schedule.pingpong || schedule.cluster.k > 1 || work.partial ||
       !model.countPersistentBlocks(work.traits, schedule, target)))
    return "stream_k is for wgmma, mma and simt, with no pingpong and no other "
           "split of K";
  if (schedule.streamK && (work.traits.countProducts() > 1 ||
                           work.traits.narrow != KernelTraits::Narrow::None))
    return "stream_k takes no siblings and no 8-bit factors";
  for (const OperandTraits &output : work.traits.outputs)
    if (output.fold && (schedule.cluster.k > 1 ||
                        !getFoldSpan(work.traits, schedule, output.fold)))
      return "this schedule cannot reduce an output along that axis";
  int64_t shared = getFootprint(work.traits, schedule).sharedBytes;
  if (shared > target.sharedBytes)
    return llvm::formatv("it needs {0} bytes of shared memory, but the target "
                         "has {1}",
                         shared, target.sharedBytes)
        .str();
  return std::nullopt;
}

Objection bmm::checkKernel(KernelOp kernel) {
  Schedule schedule = kernel.getSchedule().getValue();
  if (schedule.split != 1 || schedule.swap || schedule.repack != Repack::None)
    return "split, swap and repack belong to a bmm.fused, not to a kernel";
  return checkLegal(Workload(kernel), schedule,
                    Target::get(TargetAttr::get(
                        kernel.getContext(), kernel.getTarget(), 0, 0, 0, 0)));
}

Scheduler::Scheduler(Problem problem, Block *epilogue, const Target &target)
    : problem(std::move(problem)), epilogueOps(countOps(epilogue)),
      target(target), whole(this->problem, epilogueOps),
      libraryEpilogue(epilogue && this->problem.factors.size() == 2 &&
                      hasLibraryEpilogue(this->problem, epilogue)) {}

Workload Scheduler::getWorkload(const Schedule &schedule) {
  bool partial = schedule.split > 1;
  std::tuple key(schedule.family, schedule.repack, schedule.swap, partial);
  auto variant = variants.find(key);
  if (variant == variants.end()) {
    Steps steps(problem, schedule);
    Workload work(steps.main, partial ? 0 : epilogueOps);
    for (auto [copy, bytes] : llvm::zip(steps.repacks, work.factorBytes))
      if (copy && 4 * bytes < double(target.l2Bytes))
        work.cachedBytes += bytes;
    variant = variants.emplace(key, work).first;
  }
  Workload work = variant->second;
  if (partial) {
    int64_t depth = work.k;
    work.partial = true;
    work.k = getPartLength(depth, schedule);
    work.batch = whole.batch * ceilDiv(depth, work.k);
    for (std::array<double, 4> &pitches : work.pitches)
      pitches[0] += pitches[3] * double(work.k);
    work.outputBytes = double(work.batch) *
                       double(work.m * work.n * work.traits.countProducts()) *
                       double(work.traits.getSumBytes());
  }
  return work;
}

Objection Scheduler::checkSteps(const Schedule &schedule) const {
  if (!problem.obstacle.empty())
    return problem.obstacle.str();
  if (schedule.split > 1 && whole.traits.hasFold())
    return "an op that reduces an output cannot be split";
  for (auto [index, factor] : llvm::enumerate(problem.factors))
    if (schedule.repacks(index) && !factor.siblings.empty())
      return "a factor with siblings cannot be repacked";
  // Their sums are i32, which this many products cannot overflow.
  constexpr int64_t kMaxIntegerDepth = (1 << 17) - 1;
  if (schedule.family == Family::Wgmma &&
      whole.traits.narrow == KernelTraits::Narrow::Integer &&
      getConstant(along(problem.sizes, Axis::K)).value_or(INT64_MAX) >
          kMaxIntegerDepth)
    return "wgmma takes i8 for a static K below 2^17";
  if ((problem.factors.empty() && schedule.split > 1) ||
      (problem.factors.size() != 2 && schedule.repack != Repack::None))
    return "only a product can be split or repacked";
  return std::nullopt;
}

Objection Scheduler::check(const Schedule &schedule) {
  Objection objection = checkSteps(schedule);
  return objection ? objection
                   : checkLegal(getWorkload(schedule), schedule, target);
}

double Scheduler::estimateOthers(const Workload &work,
                                 const Schedule &schedule) const {
  constexpr double kCopyLaunch = 1.24, kCopyCost = 1.08, kTransposeCost = 1.32;
  constexpr double kWorkspaceRoom = 0.39, kEvictedCost = 0.564,
                   kSumLaunch = 1.27, kPartLatency = 0.000611,
                   kWorkspaceCost = 0.696;
  double time = 0;
  for (unsigned factor : {0, 1}) {
    if (!schedule.repacks(factor))
      continue;
    unsigned copy = factor ^ unsigned(schedule.swap);
    bool transposes =
        whole.traits.isKMajor(factor) != work.traits.isKMajor(copy);
    time += kCopyLaunch + getDramTime(target, whole.factorBytes[factor] +
                                                  work.factorBytes[copy]) *
                              (transposes ? kTransposeCost : kCopyCost);
  }
  if (work.partial || (schedule.family == Family::Cublas && !libraryEpilogue)) {
    double sums = double(work.batch) *
                  double(work.m * work.n * work.traits.countProducts()) *
                  double(work.traits.getSumBytes());
    // The more there are, the more of them leave L2 before they are read.
    double evicted =
        std::min(sums / (kWorkspaceRoom * double(target.l2Bytes)), 1.0);
    time +=
        kSumLaunch + kPartLatency * double(schedule.split) +
        getDramTime(target, sums * (kWorkspaceCost + kEvictedCost * evicted) +
                                whole.inputBytes + whole.outputBytes);
  }
  for (const OperandTraits &output : work.traits.outputs)
    if (output.fold)
      time += kSumLaunch +
              getDramTime(target, kWorkspaceCost * double(work.batch) *
                                      double(work.m * work.n) *
                                      double(work.traits.getSumBytes()) /
                                      double(getFoldSpan(work.traits, schedule,
                                                         output.fold)));
  return time;
}

double Scheduler::estimate(const Schedule &schedule) {
  Workload work = getWorkload(schedule);
  return getModel(schedule.family).estimate(work, schedule, target) +
         estimateOthers(work, schedule);
}

void Scheduler::consider(const Schedule &schedule) {
  if (checkSteps(schedule))
    return;
  Workload work = getWorkload(schedule);
  if ((!work.partial || work.outputBytes <= kMaxWorkspaceBytes) &&
      !checkLegal(work, schedule, target))
    candidates.push_back({schedule, estimate(schedule)});
}

void Scheduler::considerSplits(const Workload &work, Schedule schedule) {
  int64_t blocks = getModel(schedule.family).countBlocks(work, schedule);
  int64_t steps = ceilDiv(work.k, schedule.tile.k);
  if (problem.factors.empty() || !target.isGpu() || schedule.pingpong ||
      schedule.family == Family::Cublas || blocks >= 4 * target.cores)
    return;

  if (schedule.family != Family::Stream && schedule.cluster.volume() == 1 &&
      target.hasClusters())
    for (int64_t parts : {2, 3, 4, 6, 8}) {
      Schedule clustered = schedule;
      clustered.cluster.k = parts;
      if (parts <= steps && blocks * parts <= 4 * target.cores)
        consider(clustered);
    }

  // As many parts as fill a whole number of waves.
  for (int64_t waves : {1, 2, 4}) {
    int64_t parts =
        std::min({target.cores * waves / blocks, steps, int64_t(512)});
    if (parts > schedule.split) {
      schedule.split = parts;
      consider(schedule);
    }
  }
}

void Scheduler::considerStreamK(const Workload &work, Schedule schedule) {
  schedule.streamK = true;
  const FamilyModel &model = getModel(schedule.family);
  if (checkLegal(work, schedule, target))
    return;
  // Worth weighing if it can save a few steps of the last wave.
  constexpr int64_t kLeastSteps = 4;
  int64_t slots = *model.countPersistentBlocks(work.traits, schedule, target);
  int64_t blocks = model.countBlocks(work, schedule);
  int64_t idle = ceilDiv(blocks, slots) * slots - blocks;
  if (blocks > slots && idle * 50 > blocks &&
      idle * ceilDiv(work.k, schedule.tile.k) >= kLeastSteps * slots)
    consider(schedule);
}

void Scheduler::considerFamily(Schedule variant) {
  const FamilyModel &model = getModel(variant.family);
  if (checkSteps(variant))
    return;
  Workload work = getWorkload(variant);
  if (model.checkProblem(work, target))
    return;
  model.enumerate(work, target, [&](Schedule schedule) {
    schedule.swap = variant.swap;
    schedule.repack = variant.repack;
    consider(schedule);
    considerSplits(work, schedule);
    considerStreamK(work, schedule);
  });
}

/// The factors that `family` would run better on, or only on, after a copy.
static Repack getUsefulRepack(Family family, const Workload &work) {
  unsigned useful = 0;
  for (unsigned index = 0; work.traits.factors.size() == 2 && index < 2;
       ++index) {
    const OperandTraits &factor = work.traits.factors[index];
    bool kMajor = factor.unit == Axis::K;
    bool small = 16 * work.factorBytes[index] < work.factorBytes[1 - index];
    bool large = (index ? work.m : work.n) >= 256;
    bool tensorCores = family == Family::Wgmma || family == Family::Mma;
    if (factor.terms > 1 ||
        (tensorCores && work.precision == Precision::SplitBF16) ||
        (family == Family::Cublas && !work.libraryMatrix[index]) ||
        (family == Family::Wgmma &&
         !(work.tensorMappable[index] && (factor.bytes == 2 || kMajor))) ||
        (family == Family::Mma && factor.vector == 1) ||
        (family == Family::Simt && large &&
         (factor.unit != getFreeAxis(index) ||
          factor.vector * factor.bytes < 16)) ||
        (family == Family::Stream && small && !kMajor && work.k > 256))
      useful |= 1 << index;
  }
  return static_cast<Repack>(useful);
}

Schedule Scheduler::chooseSingleKernel() {
  SmallVector<Candidate> ranked = rank();
  return llvm::find_if(ranked,
                       [](const Candidate &candidate) {
                         return candidate.schedule.split == 1;
                       })
      ->schedule;
}

SmallVector<Candidate> Scheduler::rank(Matmul matmul) {
  candidates.clear();
  for (Family family :
       {Family::Cublas, Family::Wgmma, Family::Mma, Family::Simt,
        Family::Stream, Family::Cpu, Family::Row}) {
    if (family == Family::Cublas && matmul == Matmul::Generated)
      continue;
    if (family == Family::Wgmma && matmul == Matmul::Cublas &&
        !candidates.empty())
      break;
    Repack useful = getUsefulRepack(family, whole);
    for (Repack repack :
         {Repack::None, Repack::Lhs, Repack::Rhs, Repack::Both}) {
      if (repack != Repack::None && repack != useful && useful != Repack::Both)
        continue;
      Schedule variant{family};
      variant.repack = repack;
      considerFamily(variant);
      // wgmma's rows come in 64s, and the others vectorize along N alone.
      variant.swap = true;
      if (family == Family::Wgmma
              ? whole.m <= 256 || whole.m % 64 ||
                    (problem.factors.size() == 2 && problem.factors[1].as)
              : problem.factors.size() == 2 &&
                    (family == Family::Cpu ||
                     (family == Family::Stream &&
                      whole.traits.factors[0].unit == Axis::M)))
        considerFamily(variant);
    }
  }
  llvm::stable_sort(candidates, [](const Candidate &a, const Candidate &b) {
    return a.microseconds < b.microseconds;
  });
  return candidates;
}
