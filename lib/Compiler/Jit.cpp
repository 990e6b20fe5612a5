//===- Jit.cpp - Compiling at the first call, or ahead of time ------------===//

#include "lib/Compiler/Jit.h"

#include "lib/Compiler/Interpret.h"
#include "lib/Compiler/Signs.h"
#include "lib/Runtime/Fork.h"

using namespace bmmjit;
using namespace llvm;
using mlir::bmm::Matmul;

/// The target for a call on `gpu`, or on the CPU if that is null. BMM_TARGET
/// leaves calls on the CPU alone if it names a GPU.
static Expected<std::string> selectTarget(Options options,
                                          const cuda::Device *gpu) {
  if (options.interpret) {
    if (gpu || options.target.empty() || isCpuTarget(options.target))
      return fail(BMM_INVALID_ARGUMENT,
                  "the interpreter needs a GPU's target, such as sm_90a, and "
                  "arguments on the CPU");
    return options.target;
  }
  StringRef environment = getEnvironment("BMM_TARGET");
  if (options.target.empty() && !environment.empty()) {
    if (Error error = options.set("target", environment))
      return fail(BMM_INVALID_PROGRAM, "BMM_TARGET: {0}",
                  toString(std::move(error)));
    if (!gpu && !isCpuTarget(options.target))
      options.target.clear();
  }
  std::string native = gpu ? gpu->getArchitecture() : "cpu";
  if (options.target.empty() && !mlir::bmm::parseTargetName(native))
    return fail(BMM_INVALID_ARGUMENT, "{0} is older than sm_60", gpu->name);
  if (options.target.empty())
    return native;
  if (gpu ? !canRun(*gpu, options.target) : !isCpuTarget(options.target))
    return fail(
        BMM_INVALID_ARGUMENT, "the target is {0}, but the arguments are on {1}",
        options.target,
        gpu ? formatv("cuda:{0} ({1})", gpu->ordinal, native).str() : native);
  return options.target;
}

static Expected<Matmul> selectMatmul(Options options) {
  if (options.interpret)
    return Matmul::Generated;
  StringRef environment = getEnvironment("BMM_MATMUL");
  if (!options.matmul && !environment.empty())
    if (Error error = options.set("matmul", environment))
      return fail(BMM_INVALID_PROGRAM, "BMM_MATMUL: {0}",
                  toString(std::move(error)));
  return options.matmul.value_or(Matmul::Auto);
}

/// Schedules are those of the whole GPU, so that a partition gives the same
/// bits. But a kernel whose blocks loop over tiles starts only as many as the
/// partition holds.
static void fitGrids(Compilation &compilation, const cuda::Device &gpu) {
  using mlir::bmm::BMMDialect, mlir::bmm::TargetAttr;
  mlir::Operation *module = compilation.getFunction()->getParentOp();
  auto whole = module->getAttrOfType<TargetAttr>(BMMDialect::kTarget);
  module->setAttr(BMMDialect::kTarget,
                  TargetAttr::get(module->getContext(), whole.getName(),
                                  gpu.ownCores, gpu.mhz, gpu.l2Bytes,
                                  gpu.gbPerS));
}

namespace {
class JitProgram : public Program {
public:
  JitProgram(Source source, mlir::func::FuncOp function)
      : Program(getSigns(function), function.getNumResults()),
        source(std::move(source)) {}

  Expected<std::string> describe(Arguments arguments) override {
    DelayForks delay;
    Expected<const cuda::Device *> gpu = locate(arguments, nullptr);
    if (!gpu)
      return gpu.takeError();
    if (Error error = checkSigns(arguments, signs))
      return error;
    Expected<Matmul> matmul = selectMatmul(source.options);
    if (!matmul)
      return matmul.takeError();
    Expected<std::string> target = selectTarget(source.options, *gpu);
    if (!target)
      return target.takeError();
    Expected<Compilation> compilation =
        schedule(arguments, *gpu, *target, *matmul);
    if (!compilation)
      return compilation.takeError();
    return compilation->describe();
  }

private:
  using Bound = Expected<std::unique_ptr<Executable>>;

  Expected<Compilation> schedule(Arguments arguments, const cuda::Device *gpu,
                                 StringRef target, Matmul matmul) {
    Expected<Compilation> compilation = Compilation::start(source);
    if (!compilation)
      return compilation;
    if (Error error = compilation->specialize(arguments))
      return error;
    if (Error error = compilation->schedule(target, gpu, matmul))
      return error;
    // The library is large, and so is opened only once it is wanted.
    if (matmul == Matmul::Auto && compilation->callsLibrary() &&
        errorToBool(openCublas()))
      return schedule(arguments, gpu, target, Matmul::Generated);
    return compilation;
  }

  Bound finish(Expected<Compilation> compilation, Arguments arguments,
               const cuda::Device *gpu, Matmul matmul) {
    if (!compilation)
      return compilation.takeError();
    if (gpu && gpu->isPartition())
      fitGrids(*compilation, *gpu);
    Expected<Plan> plan = source.options.interpret
                              ? finishInterpretedPlan(compilation->outline())
                              : finishPlan(compilation->outline(), gpu);
    if (!plan)
      return plan.takeError();
    Bound bound = Executable::bind(std::move(*plan), arguments, gpu);
    if (!bound.errorIsA<ClusterTooLarge>() || !source.options.schedule.empty())
      return bound;
    // The newest target that has no clusters.
    consumeError(bound.takeError());
    return finish(schedule(arguments, gpu, "sm_80", matmul), arguments, gpu,
                  matmul);
  }

  Bound bind(Arguments arguments, const cuda::Device *gpu) override {
    Expected<Matmul> matmul = selectMatmul(source.options);
    if (!matmul)
      return matmul.takeError();
    Expected<std::string> target = selectTarget(source.options, gpu);
    if (!target)
      return target.takeError();
    Expected<Compilation> compilation =
        schedule(arguments, gpu, *target, *matmul);
    if (!compilation)
      return compilation.takeError();
    Matmul other =
        compilation->callsLibrary() ? Matmul::Generated : Matmul::Cublas;
    Bound bound = finish(std::move(compilation), arguments, gpu, *matmul);
    if (bound || !gpu || *matmul != Matmul::Auto ||
        !source.options.schedule.empty())
      return bound;

    // Where the system refuses one side, the other may serve.
    Bound fallback =
        finish(schedule(arguments, gpu, *target, other), arguments, gpu, other);
    if (errorToBool(fallback.takeError()))
      return bound;
    warn(formatv("falling back to matmul={0}: {1}", stringifyMatmul(other),
                 toString(bound.takeError())));
    return fallback;
  }

  Source source;
};

} // namespace

Expected<std::unique_ptr<Program>> bmmjit::createJitProgram(Source source) {
  DelayForks delay;
  Expected<Compilation> compilation = Compilation::start(source);
  if (!compilation)
    return compilation.takeError();
  return std::make_unique<JitProgram>(std::move(source),
                                      compilation->getFunction());
}

Expected<DraftPlan> bmmjit::draftAheadOfTime(const Source &source,
                                             StringRef target) {
  Expected<Compilation> compilation = Compilation::start(source);
  if (!compilation)
    return compilation.takeError();
  if (Error error = compilation->schedule(target, nullptr))
    return error;
  return compilation->outline();
}

Expected<Plan> bmmjit::finishPlan(Expected<DraftPlan> draft,
                                  const cuda::Device *device) {
  if (!draft)
    return draft.takeError();
  if (Error error =
          compileKernels(draft->sources, device).moveInto(draft->plan.kernels))
    return error;
  return std::move(draft->plan);
}
