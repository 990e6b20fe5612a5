//===- Jit.cpp - Compiling at the first call, or ahead of time ------------===//

#include "lib/Compiler/Jit.h"

#include "lib/Compiler/Interpret.h"
#include "lib/Compiler/Signs.h"
#include "lib/Runtime/Fork.h"
#include "lib/Runtime/Model.h"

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

static Ties getTies(mlir::func::FuncOp function) {
  Ties ties(function.getNumResults(), -1);
  for (mlir::BlockArgument argument : function.getArguments())
    if (std::optional<unsigned> result = mlir::bmm::getTiedResult(argument))
      ties[*result] = argument.getArgNumber();
  return ties;
}

namespace {
class JitProgram : public Program {
public:
  JitProgram(Source source, mlir::func::FuncOp function)
      : Program(getSigns(function), getTies(function)),
        source(std::move(source)) {
    // A tuner needs real sizes, and a launch has its own.
    const Options &options = this->source.options;
    if (options.sizeClasses && !options.autotune &&
        function.getOps<mlir::bmm::LaunchOp>().empty())
      for (mlir::Type type : concat<const mlir::Type>(
               function.getArgumentTypes(), function.getResultTypes()))
        shapes.emplace_back(cast<mlir::ShapedType>(type).getShape());
  }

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
    Call call{arguments, *gpu};
    SmallVector<SizeClass, 0> classes;
    if (!shapes.empty() && bindByClass(call, *target, *matmul))
      classes = classify(arguments, *target);
    Expected<Compilation> compilation =
        schedule(call, *target, *matmul, classes);
    if (!compilation)
      return compilation.takeError();
    return compilation->describe();
  }

private:
  using Bound = Expected<std::unique_ptr<Executable>>;

  Expected<Compilation> schedule(const Call &call, StringRef target,
                                 Matmul matmul,
                                 ArrayRef<SizeClass> classes = {}) {
    Expected<Compilation> compilation = Compilation::start(source);
    if (!compilation)
      return compilation;
    hoistConstants(compilation->getFunction());
    if (Error error =
            compilation->specialize(call.arguments, call.overlaps, classes))
      return error;
    if (Error error = compilation->schedule(target, call.gpu, matmul))
      return error;
    // The library is large, and so is opened only once it is wanted.
    if (matmul == Matmul::Auto && compilation->callsLibrary() &&
        errorToBool(openCublas()))
      return schedule(call, target, Matmul::Generated, classes);
    return compilation;
  }

  Expected<Plan> makePlan(Expected<Compilation> compilation,
                          const cuda::Device *gpu) {
    if (!compilation)
      return compilation.takeError();
    return source.options.interpret
               ? finishInterpretedPlan(compilation->outline())
               : finishPlan(compilation->outline(gpu), gpu);
  }

  Bound finish(Expected<Compilation> compilation, const Call &call,
               Matmul matmul) {
    Expected<Plan> plan = makePlan(std::move(compilation), call.gpu);
    if (!plan)
      return plan.takeError();
    Bound bound = Executable::bind(std::move(*plan), call.arguments, call.gpu);
    if (!bound.errorIsA<ClusterTooLarge>() || !source.options.schedule.empty())
      return bound;
    // The newest target that has no clusters.
    consumeError(bound.takeError());
    return finish(schedule(call, "sm_80", matmul), call, matmul);
  }

  SmallVector<SizeClass, 0> classify(Arguments arguments,
                                     StringRef target) const {
    SmallVector<SizeClass, 0> classes;
    for (auto [tensor, shape] : zip(arguments, shapes))
      classes.emplace_back(tensor, shape, !isCpuTarget(target));
    return classes;
  }

  /// By the plan for the class of its sizes. Null if that does not serve, as
  /// for an empty slice; a plan for the very sizes then does, or says what is
  /// wrong.
  std::unique_ptr<Executable> bindByClass(const Call &call, StringRef target,
                                          Matmul matmul) {
    constexpr size_t kMaxClasses = 256;
    for (auto [index, tensor] : enumerate(call.arguments))
      if (errorToBool(checkArgument(call.arguments, index, tensor.dtype,
                                    shapes[index])))
        return nullptr;
    SmallVector<SizeClass, 0> classes = classify(call.arguments, target);
    std::string key =
        formatv("{0} {1} {2} {3};", static_cast<const void *>(call.gpu),
                call.overlaps, target, int(matmul));
    for (auto [tensor, sizes] : zip(call.arguments, classes)) {
      sizes.appendKey(key);
      key += {char(getAlignment(tensor)), char(tensor.dtype.code),
              char(tensor.dtype.bits)};
    }
    std::unique_lock lock(mutex);
    if (!plans.contains(key)) {
      lock.unlock();
      std::optional<Plan> made = expectedToOptional(
          makePlan(schedule(call, target, matmul, classes), call.gpu));
      lock.lock();
      if (plans.size() >= kMaxClasses)
        plans.clear();
      plans[key] = std::move(made);
    }
    std::optional<Plan> plan = plans[key];
    lock.unlock();
    if (!plan)
      return nullptr;
    return expectedToOptional(
               Executable::bind(std::move(*plan), call.arguments, call.gpu))
        .value_or(nullptr);
  }

  Bound bind(const Call &call) override {
    const cuda::Device *gpu = call.gpu;
    Expected<Matmul> matmul = selectMatmul(source.options);
    if (!matmul)
      return matmul.takeError();
    Expected<std::string> target = selectTarget(source.options, gpu);
    if (!target)
      return target.takeError();
    if (!shapes.empty())
      if (std::unique_ptr<Executable> bound =
              bindByClass(call, *target, *matmul))
        return bound;
    Expected<Compilation> compilation = schedule(call, *target, *matmul);
    if (!compilation)
      return compilation.takeError();
    Matmul other =
        compilation->callsLibrary() ? Matmul::Generated : Matmul::Cublas;
    Bound bound = finish(std::move(compilation), call, *matmul);
    if (bound || !gpu || *matmul != Matmul::Auto ||
        !source.options.schedule.empty())
      return bound;

    // Where the system refuses one side, the other may serve.
    Bound fallback = finish(schedule(call, *target, other), call, other);
    if (errorToBool(fallback.takeError()))
      return bound;
    warn(formatv("falling back to matmul={0}: {1}", stringifyMatmul(other),
                 toString(bound.takeError())));
    return fallback;
  }

  Source source;
  /// Under sizeClasses: those of the arguments' types, and then of the
  /// results'.
  SmallVector<SmallVector<int64_t>, 0> shapes;
  std::mutex mutex;
  StringMap<std::optional<Plan>> plans;
};

} // namespace

Expected<std::unique_ptr<Program>> bmmjit::createJitProgram(Source source) {
  DelayForks delay;
  Expected<Compilation> compilation = Compilation::start(source);
  if (!compilation)
    return compilation.takeError();
  mlir::func::FuncOp function = compilation->getFunction();
  std::vector<ConstantTensor> constants = hoistConstants(function);
  return addWeights(std::make_unique<JitProgram>(std::move(source), function),
                    asWeights(constants), to_vector_of<WeightType>(constants));
}

Expected<DraftPlan> bmmjit::draftAheadOfTime(const Source &source,
                                             StringRef target) {
  Expected<Compilation> compilation = Compilation::start(source);
  if (!compilation)
    return compilation.takeError();
  std::vector<ConstantTensor> constants =
      hoistConstants(compilation->getFunction());
  if (Error error = compilation->schedule(target, nullptr))
    return error;
  Expected<DraftPlan> draft = compilation->outline();
  if (draft)
    draft->constants = std::move(constants);
  return draft;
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
