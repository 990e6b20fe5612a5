//===- Scheduler.cpp - Listing, checking and ranking schedules ------------===//

#include "passes/schedule/Scheduler.h"

#include "passes/analysis/Settled.h"
#include "passes/families/Costs.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;

#include "passes/schedule/Weights.inc"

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

double bmm::getLaunchTime() { return kSumLaunch; }

/// Few rows cost little more than reading the other factor, so their buckets
/// are wide. Those of many rows end at 2 and 3 times each power of two.
static int64_t getBucket(int64_t rows) {
  constexpr int64_t kFewRows[] = {1, 16, 64, 128, 256, 512};
  const int64_t *few = llvm::lower_bound(kFewRows, rows);
  if (few != std::end(kFewRows))
    return *few;
  return int64_t(llvm::alignTo(rows, llvm::PowerOf2Ceil(rows) / 4));
}

/// Whether `tensor` is a result of one of the last kernels before `op`.
static bool isJustWritten(Value tensor, Operation *op) {
  constexpr int kKernels = 2;
  Operation *writer = skipViews(tensor).getDefiningOp<FusedOp>();
  for (int seen = 0; writer && seen < kKernels && (op = op->getPrevNode());
       seen += isa<FusedOp>(op))
    if (op == writer)
      return true;
  return false;
}

Scheduler::Scheduler(FusedOp op, ShapeAnalysis &shapes, const Target &target,
                     bool bucketsRows)
    : op(op), shapes(shapes), target(target), bucketsRows(bucketsRows),
      problem(Problem::get(op, shapes)), plain(measure(op)) {}

Scheduler::Variant Scheduler::measure(FusedOp main) const {
  Problem own = main == op ? problem : Problem::get(main, shapes);
  AffineExpr &rows = along(own.sizes, Axis::M);
  if (auto count = getConstant(rows); count && bucketsRows)
    rows = getAffineConstantExpr(getBucket(*count), own.getContext());
  auto take = [&] {
    Workload work(own, countOps(main.getBody()));
    if (target.hasClusters())
      work.settled = findSettledFactor(own, shapes);
    for (auto [factor, bytes] : llvm::zip(own.factors, work.factorBytes))
      if (factor.buffer && 4 * bytes < double(target.l2Bytes) &&
          ((main != op && factor.buffer.getParentBlock() == main->getBlock()) ||
           (target.isGpu() && isJustWritten(factor.buffer, op))))
        work.cachedBytes += bytes;
    return work;
  };
  Workload first = take();
  own.transpose();
  return {first, take()};
}

Scheduler::Variant Scheduler::rewrite(const Repacking &repacking,
                                      bool partial) {
  Block scratch;
  auto main = cast<FusedOp>(op->clone());
  scratch.push_back(main);
  auto keepLayouts = [&] {
    for (auto [copy, result] : llvm::zip(main.getResults(), op.getResults()))
      shapes.setLayout(copy, shapes.getLayout(result));
  };
  (void)shapes.visit(main);
  keepLayouts();
  if (!problem.chain)
    repack(main, repacking, shapes);
  keepLayouts();
  return measure(partial ? separateSums(main, shapes, /*step=*/1, /*most=*/1)
                         : main);
}

Workload Scheduler::getWorkload(const Schedule &schedule) {
  bool partial = schedule.split > 1;
  if (problem.isEmpty() || (!partial && schedule.repack == Repack::None))
    return plain[schedule.swap];
  std::pair key(Repacking(problem, schedule), partial);
  auto variant = variants.find(key);
  if (variant == variants.end())
    variant = variants.emplace(key, rewrite(key.first, partial)).first;
  Workload work = variant->second[schedule.swap];
  if (partial) {
    // The variant has one part, and serves for any number of them.
    int64_t depth = work.k, step = schedule.getDepthOfStep();
    work.k = ceilDiv(depth, step * schedule.split) * step;
    work.batch *= ceilDiv(depth, work.k);
    for (std::array<double, 4> &pitches : work.pitches)
      pitches[0] += pitches[3] * double(work.k);
    work.outputBytes = double(work.batch) *
                       double(work.m * work.n * work.countProducts()) *
                       double(work.getSumBytes());
  }
  return work;
}

Objection Scheduler::checkSteps(const Schedule &schedule) const {
  if (!problem.obstacle.empty())
    return problem.obstacle.str();
  if (schedule.split > 1 && whole.countFolds())
    return "an op that reduces an output cannot be split";
  if (schedule.split > 1 && (whole.getSideDepth() ||
                             (problem.chain && !problem.chain->tails.empty())))
    return "an op with a side product or a tail cannot be split";
  if (schedule.split > 1 && problem.chain &&
      (problem.chain->braid || problem.outputs.size() > 1))
    return "a braid, or a chain with several results, cannot be split";
  bool isRewritten =
      schedule.split > 1 || schedule.swap || schedule.repack != Repack::None;
  if (problem.within && (schedule.split > 1 || schedule.swap))
    return "an op that reduces runs has no split and no swap";
  if (isRewritten && whole.factorReductions)
    return "an op whose prologue reduces has no split, swap or repack";
  if (isRewritten && (problem.repeats || (problem.updates && problem.sums())))
    return "a product that repeats or updates has no split, swap or repack";
  if (problem.repeats && !getFamily(schedule.family).abilities.repeats)
    return "only stream repeats the sums of one row";
  if (problem.cut && (schedule.split > 1 || schedule.streamK))
    return "an op with groups has no split and no stream_k";
  if (problem.partLength &&
      (schedule.split > 1 ||
       !problem.partLength.isMultipleOf(schedule.getDepthOfStep())))
    return "a part of K is a whole number of steps, and is not split again";
  if (FusedOp(op).getParts() && schedule.repack != Repack::None)
    return "an op with parts is not repacked";
  for (auto [index, factor] : llvm::enumerate(problem.factors))
    if (schedule.repacks(index) && !factor.siblings.empty())
      return "a factor with siblings cannot be repacked";
    else if (schedule.repacks(index) &&
             !isPlain(FusedOp(op).getLoopMaps()[index ^ problem.swapped]))
      return "a factor that is gathered or read by digits cannot be repacked";
  if ((!problem.sums() && schedule.split > 1) ||
      (problem.factors.size() != 2 && schedule.repack != Repack::None))
    return "only a product can be split or repacked";
  return std::nullopt;
}

Objection Scheduler::check(const Schedule &schedule) {
  if (Objection objection = checkSteps(schedule))
    return objection;
  // An empty op is never launched, and so nothing is copied for it.
  if (problem.isEmpty() && schedule.repack != Repack::None)
    return std::nullopt;
  return checkKernel(getWorkload(schedule), schedule);
}

Objection Scheduler::checkKernel(const Workload &work,
                                 const Schedule &schedule) const {
  const KernelFamily &family = getFamily(schedule.family);
  if (Objection objection = family.check(work, schedule, target))
    return objection;
  for (auto [output, traits] : llvm::zip(problem.outputs, work.outputs))
    if (output.span &&
        output.span != family.getFoldSpan(work, schedule, traits.fold))
      return "a block does not hold just one part of a reduction";
  return std::nullopt;
}

double Scheduler::estimateOthers(const Workload &work,
                                 const Schedule &schedule) const {
  double time = 0;
  for (unsigned factor : {0, 1}) {
    if (!schedule.repacks(factor))
      continue;
    unsigned copy = factor ^ unsigned(schedule.swap);
    bool transposes = whole.isKMajor(factor) != work.isKMajor(copy);
    time += kCopyLaunch + getDramTime(target, whole.factorBytes[factor] +
                                                  work.factorBytes[copy]) *
                              (transposes ? kTransposeCost : kCopyCost);
  }
  if (work.partial ||
      !getFamily(schedule.family).hasEpilogue(problem, FusedOp(op).getBody())) {
    double sums = double(work.batch) *
                  double(work.m * work.n * work.countProducts()) *
                  double(work.getSumBytes());
    // The more there are, the more of them leave L2 before they are read.
    double evicted =
        std::min(sums / (kWorkspaceRoom * double(target.l2Bytes)), 1.0);
    time += kSumLaunch + kPartLatency * double(schedule.split) +
            getDramTime(target,
                        sums * (kWorkspaceCost + kEvictedCost * evicted) +
                            (whole.factors.size() == 2 ? whole.inputBytes : 0) +
                            whole.outputBytes);
  }
  for (const OperandTraits &output : work.outputs)
    if (output.fold)
      time += kSumLaunch +
              getDramTime(
                  target,
                  kWorkspaceCost * double(work.batch) *
                      double(work.m * work.n) * double(work.getSumBytes()) /
                      double(getFamily(schedule.family)
                                 .getFoldSpan(work, schedule, output.fold)));
  return time;
}

double Scheduler::estimate(const Schedule &schedule) {
  Workload work = getWorkload(schedule);
  return getFamily(schedule.family).estimate(work, schedule, target) +
         estimateOthers(work, schedule);
}

void Scheduler::consider(const Schedule &schedule) {
  if (checkSteps(schedule))
    return;
  Workload work = getWorkload(schedule);
  if ((!work.partial || work.outputBytes <= kMaxWorkspaceBytes) &&
      !checkKernel(work, schedule))
    candidates.push_back({schedule, estimate(schedule)});
}

void Scheduler::considerSplits(const Workload &work, Schedule schedule) {
  int64_t blocks = getFamily(schedule.family).countBlocks(work, schedule);
  int64_t steps = ceilDiv(work.k, schedule.tile.k);
  if (!problem.sums() || !target.isGpu() || schedule.pingpong ||
      schedule.callsLibrary() || blocks >= 4 * target.cores)
    return;

  if (getFamily(schedule.family).abilities.sharesSums &&
      schedule.cluster.volume() == 1 && target.hasClusters())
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
  const KernelFamily &family = getFamily(schedule.family);
  if (getFamily(schedule.family).check(work, schedule, target))
    return;
  // Worth weighing if it can save a few steps of the last wave.
  constexpr int64_t kLeastSteps = 4;
  int64_t slots = *family.countPersistentBlocks(work, schedule, target);
  int64_t blocks = family.countBlocks(work, schedule);
  int64_t idle = ceilDiv(blocks, slots) * slots - blocks;
  if (blocks > slots && idle * 50 > blocks &&
      idle * ceilDiv(work.k, schedule.tile.k) >= kLeastSteps * slots)
    consider(schedule);
}

void Scheduler::considerFamily(Schedule variant) {
  const KernelFamily &family = getFamily(variant.family);
  if (checkSteps(variant))
    return;
  Workload work = getWorkload(variant);
  if (family.check(work, target))
    return;
  family.enumerate(work, target, [&](Schedule schedule) {
    schedule.swap = variant.swap;
    schedule.repack = variant.repack;
    consider(schedule);
    considerSplits(work, schedule);
    considerStreamK(work, schedule);
  });
}

/// The factors that `family` would run better on, or only on, after a copy.
static Repack getUsefulRepack(const KernelFamily &family,
                              const Workload &work) {
  unsigned useful = 0;
  for (unsigned index = 0; work.factors.size() == 2 && index < 2; ++index)
    if (work.factors[index].terms > 1 || family.wantsRepack(work, index) ||
        (family.abilities.tensorCores &&
         work.precision == Precision::SplitBF16))
      useful |= 1 << index;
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
  for (Family name : kFamilies) {
    const KernelFamily &family = getFamily(name);
    Schedule variant{name};
    if (variant.callsLibrary() && matmul == Matmul::Generated)
      continue;
    Repack useful = getUsefulRepack(family, whole);
    for (Repack repack :
         {Repack::None, Repack::Lhs, Repack::Rhs, Repack::Both}) {
      if (repack != Repack::None && repack != useful && useful != Repack::Both)
        continue;
      variant.repack = repack;
      for (bool swap : {false, true}) {
        variant.swap = swap;
        if (!swap || family.weighsSwap(whole))
          considerFamily(variant);
      }
    }
    if (variant.callsLibrary() && matmul == Matmul::Cublas &&
        !candidates.empty())
      break;
  }
  llvm::stable_sort(candidates, [](const Candidate &a, const Candidate &b) {
    return a.microseconds < b.microseconds;
  });
  return candidates;
}
