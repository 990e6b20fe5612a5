//===- Jit.cpp - Compiling at the first call, or ahead of time ------------===//

#include "lib/Compiler/Jit.h"

#include "lib/Runtime/Fork.h"

using namespace bmmjit;
using namespace llvm;
using mlir::bmm::Matmul;

/// The target for a call on `gpu`, or on the CPU if that is null. BMM_TARGET
/// leaves calls on the CPU alone if it names a GPU.
static Expected<std::string> selectTarget(Options options,
                                          const cuda::Device *gpu) {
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
  StringRef environment = getEnvironment("BMM_MATMUL");
  if (!options.matmul && !environment.empty())
    if (Error error = options.set("matmul", environment))
      return fail(BMM_INVALID_PROGRAM, "BMM_MATMUL: {0}",
                  toString(std::move(error)));
  return options.matmul.value_or(Matmul::Auto);
}

/// Loads what `plan` needs, to learn whether the device takes it.
static Expected<Plan> tryOut(Expected<Plan> plan, Arguments arguments,
                             const cuda::Device *gpu) {
  if (plan)
    if (Error error = Executable::bind(*plan, arguments, gpu).takeError())
      return error;
  return plan;
}

namespace {
class JitProgram : public Program {
public:
  JitProgram(Source source, mlir::FunctionType type)
      : Program(type.getNumInputs(), type.getNumResults()),
        source(std::move(source)) {}

  Expected<std::string> describe(Arguments arguments) override {
    DelayForks delay;
    Expected<DLDevice> device = locate(arguments);
    if (!device)
      return device.takeError();
    Expected<const cuda::Device *> gpu = cuda::Device::find(*device);
    if (!gpu)
      return gpu.takeError();
    Expected<Matmul> matmul = selectMatmul(source.options);
    if (!matmul)
      return matmul.takeError();
    Expected<Compilation> compilation = schedule(arguments, *gpu, *matmul);
    if (!compilation)
      return compilation.takeError();
    return formatv("{0}", json::Value(compilation->describe())).str();
  }

private:
  Expected<Compilation> schedule(Arguments arguments, const cuda::Device *gpu,
                                 Matmul matmul) {
    Expected<std::string> target = selectTarget(source.options, gpu);
    if (!target)
      return target.takeError();
    Expected<Compilation> compilation = Compilation::start(source);
    if (!compilation)
      return compilation;
    if (Error error = compilation->specialize(arguments))
      return error;
    if (Error error = compilation->schedule(*target, gpu, matmul))
      return error;
    // The library is large, and so is opened only once it is wanted.
    if (matmul == Matmul::Auto && compilation->callsLibrary() &&
        errorToBool(openCublas()))
      return schedule(arguments, gpu, Matmul::Generated);
    return compilation;
  }

  Expected<Plan> getPlan(Arguments arguments,
                         const cuda::Device *gpu) override {
    Expected<Matmul> matmul = selectMatmul(source.options);
    if (!matmul)
      return matmul.takeError();
    Expected<Compilation> compilation = schedule(arguments, gpu, *matmul);
    if (!compilation)
      return compilation.takeError();
    Matmul other =
        compilation->callsLibrary() ? Matmul::Generated : Matmul::Cublas;
    Expected<Plan> plan = finishPlan(compilation->outline(), gpu);
    if (!gpu || *matmul != Matmul::Auto || !source.options.schedule.empty())
      return plan;

    // Where the system refuses one side, the other may serve.
    if ((plan = tryOut(std::move(plan), arguments, gpu)))
      return plan;
    Expected<Compilation> second = schedule(arguments, gpu, other);
    Expected<Plan> fallback =
        second ? tryOut(finishPlan(second->outline(), gpu), arguments, gpu)
               : second.takeError();
    if (errorToBool(fallback.takeError()))
      return plan;
    warn(formatv("falling back to matmul={0}: {1}", stringifyMatmul(other),
                 toString(plan.takeError())));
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
  return std::make_unique<JitProgram>(
      std::move(source), compilation->getFunction().getFunctionType());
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
