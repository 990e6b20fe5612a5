//===- Autotune.cpp - Choosing among schedules by timing them -------------===//

#include "lib/Compiler/Autotune.h"

#include "lib/Cache/DiskCache.h"
#include "lib/Cache/KernelCache.h"
#include "lib/Compiler/Jit.h"
#include "lib/Compiler/Signs.h"
#include "lib/Compiler/Testbed.h"
#include "mlir/AsmParser/AsmParser.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/ThreadPool.h"

#include <chrono>

using namespace bmmjit;
using namespace mlir;
using namespace mlir::bmm;
using namespace std::chrono_literals;
using llvm::Expected;
using llvm::formatv;
using Clock = std::chrono::steady_clock;

constexpr size_t kMaxCandidates = 16;
/// No compile and no timing starts after these, which keeps an op under 3 s.
constexpr auto kCompileTime = 1500ms, kTotalTime = 2500ms;

namespace {
class ProgressBar {
public:
  ProgressBar(std::string label, size_t total)
      : label(std::move(label)), total(total) {}

  void advance() {
    std::lock_guard lock(mutex);
    ++done;
    if (llvm::sys::Process::StandardErrIsDisplayed())
      llvm::errs() << draw() + "\r";
  }

  void finish(const Twine &outcome) {
    done = total;
    llvm::errs() << (draw() + " " + outcome + "\n").str();
  }

private:
  std::string draw() const {
    constexpr size_t kWidth = 20;
    return formatv("bmm-jit: tuning {0} [{1,-20}]", label,
                   std::string(done * kWidth / total, '#'));
  }

  std::string label;
  size_t total, done = 0;
  std::mutex mutex;
};

/// One fused op as a program of its own.
struct Trial {
  Trial(FusedOp op, ShapeAnalysis &shapes) {
    auto parent = op->getParentOfType<ModuleOp>();
    OwningOpRef<ModuleOp> module = parent.cloneWithoutRegions();
    OpBuilder b(op.getContext());
    b.createBlock(&module->getBodyRegion());
    auto function = func::FuncOp::create(
        b, op.getLoc(), "main",
        b.getFunctionType(op.getOperandTypes(), op.getResultTypes()));
    b.setInsertionPointToStart(function.addEntryBlock());
    auto copy = cast<FusedOp>(b.clone(*op));
    copy->setOperands(function.getArguments());
    copy.removeScheduleAttr();
    func::ReturnOp::create(b, op.getLoc(), copy.getResults());
    source = {formatv("{0}", *module), "<autotune>"};
    source.options.target =
        parent->getAttrOfType<TargetAttr>(BMMDialect::kTarget).getName();

    std::vector<Sign> signs = getSigns(function);
    for (auto [operand, sign] : llvm::zip(op.getOperands(), signs)) {
      Layout layout = shapes.getLayout(operand);
      RankedTensorType type = getTensorType(operand);
      tensors.push_back(
          {getDataType(type.getElementType()), llvm::to_vector(type.getShape()),
           llvm::map_to_vector(layout.strides, getNominal), layout.align});
      if (sign == Sign::Unsigned)
        tensors.back().dtype.code = kDLUInt;
      layouts +=
          formatv("{0} {1};", llvm::iterator_range(tensors.back().strides),
                  layout.align);
    }
  }

  Source source;
  std::vector<Testbed::Tensor> tensors;
  std::string layouts;
};
} // namespace

/// The fastest of `schedules`. The first is the model's choice, and is always
/// timed.
static Expected<std::string> race(const Trial &trial,
                                  ArrayRef<std::string> schedules,
                                  std::string label,
                                  const cuda::Device &device) {
  Clock::time_point start = Clock::now();
  Testbed testbed(device);
  if (llvm::Error error = testbed.allocate(trial.tensors))
    return error;

  ProgressBar bar(std::move(label), 2 * schedules.size());
  std::vector<std::shared_ptr<Executable>> executables(schedules.size());
  llvm::StdThreadPool pool;
  for (size_t index = 0; index < schedules.size(); ++index)
    pool.async([&, index] {
      if (index && Clock::now() > start + kCompileTime)
        return;
      Source source = trial.source;
      source.options.schedule = schedules[index];
      if (llvm::Error error =
              cantFail(createJitProgram(source))
                  ->prepare(testbed.getArguments(), testbed.getStream())
                  .moveInto(executables[index]))
        log(toString(std::move(error)));
      bar.advance();
    });
  pool.wait();

  // A later schedule must win by more than noise would give it.
  constexpr double kMargin = 1.01;
  size_t winner = 0;
  double best = std::numeric_limits<double>::infinity();
  for (auto [index, executable] : llvm::enumerate(executables)) {
    if (!executable || (index && Clock::now() > start + kTotalTime))
      continue;
    Expected<double> time = testbed.time(*executable);
    if (!time)
      return time.takeError();
    log(formatv("{0:F2} us for {1}", *time, schedules[index]));
    if (*time * kMargin < best)
      std::tie(winner, best) = std::pair(index, *time);
    bar.advance();
  }
  bar.finish(formatv("{0:F1} us", best));
  return schedules[winner];
}

/// The stored winner for `key`, or else that of `compete`. On disk a winner
/// takes the place of a kernel's code.
static Expected<std::string>
remember(const std::string &key,
         function_ref<Expected<std::string>()> compete) {
  // One race at a time, or each would slow the other.
  static std::mutex mutex;
  static auto &winners = *new llvm::StringMap<std::string>;
  std::lock_guard lock(mutex);
  // The disk has them too.
  constexpr size_t kMaxWinners = 4096;
  if (winners.size() >= kMaxWinners)
    winners.clear();
  std::string &winner = winners[key];
  if (!winner.empty())
    return winner;
  DiskCache disk(DiskCache::getDefaultFolder());
  std::optional<DiskCache::Lock> diskLock;
  if (std::shared_ptr<bmmjit::Kernel> stored = disk.findOrLock(key, diskLock))
    return winner = stored->getBinary().code;
  if (llvm::Error error = compete().moveInto(winner))
    return error;
  disk.store(std::make_shared<bmmjit::Kernel>(
      Binary{.name = "schedule", .key = key, .code = winner}));
  return winner;
}

void bmmjit::autotune(ArrayRef<FusedOp> ops, Matmul matmul,
                      const cuda::Device &device) {
  if (ops.empty())
    return;
  auto function = ops[0]->getParentOfType<func::FuncOp>();
  Target target = Target::get(
      function->getParentOp()->getAttrOfType<TargetAttr>(BMMDialect::kTarget));
  ShapeAnalysis shapes(function);
  (void)shapes.run();
  for (FusedOp op : ops) {
    Problem problem = Problem::get(op, shapes);
    if (!problem.sums() || problem.isEmpty())
      continue;
    Trial trial(op, shapes);
    std::string key = KernelCache::getKey({trial.source.text, trial.layouts,
                                           stringifyMatmul(matmul), device.name,
                                           std::to_string(device.ownCores)});
    Expected<std::string> winner = remember(key, [&] {
      // The model knows least of the library, so that is always tried.
      SmallVector<std::string> schedules;
      for (const Candidate &candidate :
           Scheduler(op, shapes, target).rank(matmul))
        if (bool library = candidate.schedule.callsLibrary();
            library || schedules.size() < kMaxCandidates)
          schedules.insert(
              library && !schedules.empty() ? schedules.begin() + 1
                                            : schedules.end(),
              formatv("{0}", Attribute(ScheduleAttr::get(op.getContext(),
                                                         candidate.schedule))));
      Workload work(problem, 0);
      return race(
          trial, schedules,
          formatv("{0}x{1}x{2}x{3}", work.batch, work.m, work.n, work.k),
          device);
    });
    if (!winner) {
      warn("cannot tune, and so keeps the model's schedule: " +
           toString(winner.takeError()));
      continue;
    }
    // The trial's results are dense, which the op's need not be.
    auto schedule =
        cast<ScheduleAttr>(parseAttribute(*winner, op.getContext()));
    if (!Scheduler(op, shapes, target).check(schedule.getValue()))
      op.setScheduleAttr(schedule);
  }
}
