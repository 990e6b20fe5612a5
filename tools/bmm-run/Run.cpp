//===- Run.cpp - bmm-run --------------------------------------------------===//

#include "lib/Compiler/Jit.h"
#include "lib/Compiler/SourceText.h"
#include "lib/Reference/Compare.h"
#include "lib/Reference/Interpreter.h"
#include "lib/Runtime/Artifact.h"
#include "mlir/Support/DebugStringHelper.h"
#include "tools/Tools.h"
#include "tools/bmm-run/Npy.h"
#include "tools/bmm-run/Runner.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/WithColor.h"

#include <random>
#include <unistd.h>

using namespace bmmjit;
using namespace llvm;
using reference::Tensor;

namespace {

enum class Emit { Nothing, Llvm, Ptx, Cubin, Artifact };

struct Flags {
  cl::OptionCategory category{"bmm-run options"};
  cl::cat ours{category};
  cl::opt<std::string> file{cl::Positional, cl::Required, ours,
                            cl::desc("<file.mlir or file.bmm>")};
  cl::list<std::string> targets{
      "target", cl::CommaSeparated, ours,
      cl::desc("cpu, sm_90a or sm_NN; by default the first GPU, or else the "
               "CPU. An artifact may have several")};
  cl::opt<std::string> entry{"entry", ours,
                             cl::desc("The function to compile")};
  cl::opt<std::string> schedule{
      "schedule", ours,
      cl::desc("A #bmm.schedule<...> to use for every product")};
  cl::opt<bool> exactRounding{"exact-rounding", ours,
                              cl::desc("Round after every 16-bit op")};
  cl::opt<bool> splitPrecision{
      "split-precision", ours,
      cl::desc("Allow f32 factors to be rounded to two bf16 values")};
  cl::opt<std::string> matmul{
      "matmul", ours, cl::value_desc("auto|generated|cublas"),
      cl::desc("Who runs products on a GPU; --emit always generates them")};
  cl::opt<bool> autotune{"autotune", ours,
                         cl::desc("Time the best few schedules on the GPU")};
  cl::opt<Emit> emit{
      "emit", ours, cl::init(Emit::Nothing),
      cl::desc("Write code, and run nothing"),
      cl::values(
          clEnumValN(Emit::Llvm, "llvm", "LLVM IR"),
          clEnumValN(Emit::Ptx, "ptx", "PTX"),
          clEnumValN(Emit::Cubin, "cubin",
                     "A cubin; further kernels go to OUT.1, OUT.2, ..."),
          clEnumValN(Emit::Artifact, "artifact", "Code and launch plan"))};
  cl::list<std::string> outputs{
      "o", ours, cl::value_desc("OUT"),
      cl::desc("The file for --emit; without it, a .npy file for each result")};
  cl::list<std::string> inputs{
      "input", ours, cl::value_desc("file.npy|AxBxC"),
      cl::desc("For each argument in turn: its data, or the shape of random "
               "data. By default the data are random, and each ? is 64")};
  cl::opt<unsigned> seed{"seed", ours, cl::desc("The seed of random data")};
  cl::opt<bool> check{"check", ours,
                      cl::desc("Compare with the reference interpreter")};
  cl::opt<bool> interpret{
      "interpret", ours,
      cl::desc("Run a GPU target's kernels on the host, and look for races")};
  cl::opt<bool> bench{"bench", ours,
                      cl::desc("Time the first call and later ones")};
};

} // namespace

/// Replaces the file only once all of `contents` is written.
static Error publish(StringRef path, StringRef contents) {
  return writeToOutput(path, [&](raw_ostream &os) {
    os << contents;
    return Error::success();
  });
}

//===----------------------------------------------------------------------===//
// --emit
//===----------------------------------------------------------------------===//

/// Whether `path` is standard output, a pipe or a device, which has no
/// siblings.
static bool isStream(StringRef path) {
  sys::fs::file_status status;
  return path == "-" ||
         (!sys::fs::status(path, status) && sys::fs::is_other(status));
}

static Error emitCode(const Flags &flags, const Source &source,
                      ArrayRef<std::string> targets) {
  std::string path = flags.outputs.empty() ? "-" : flags.outputs[0];
  if (flags.check || flags.bench || flags.interpret || !flags.inputs.empty() ||
      flags.outputs.size() > 1)
    return createStringError(
        "--emit runs nothing: it takes no --check, --bench, --interpret "
        "or --input, and one -o");
  if (flags.emit >= Emit::Cubin && path == "-" && isatty(STDOUT_FILENO))
    return createStringError("the output is binary; name a file with -o");
  if (flags.emit == Emit::Artifact) {
    std::vector<Plan> plans;
    std::vector<ConstantTensor> constants;
    for (const std::string &target : targets) {
      Expected<DraftPlan> draft = draftAheadOfTime(source, target);
      if (draft)
        constants = std::move(draft->constants);
      if (Error error = finishPlan(std::move(draft), nullptr)
                            .moveInto(plans.emplace_back()))
        return error;
    }
    return publish(path, writeArtifact({plans, asWeights(constants)}));
  }

  if (flags.emit != Emit::Llvm && isCpuTarget(targets[0]))
    return createStringError(
        "PTX and cubins need a GPU target, such as --target=sm_90a");
  Expected<DraftPlan> draft = draftAheadOfTime(source, targets[0]);
  if (!draft)
    return draft.takeError();
  CodeForm form = flags.emit == Emit::Llvm  ? CodeForm::LlvmIR
                  : flags.emit == Emit::Ptx ? CodeForm::Assembly
                                            : CodeForm::Object;
  auto write = [&](ArrayRef<KernelSource> kernels, StringRef file) -> Error {
    Expected<std::string> code = generateCode(kernels, targets[0], form);
    return code ? publish(file, *code) : code.takeError();
  };
  if (form != CodeForm::Object || draft->sources.empty() || isStream(path))
    return write(draft->sources, path);
  for (auto [index, kernel] : enumerate(draft->sources))
    if (Error error =
            write(kernel, index ? path + "." + std::to_string(index) : path))
      return error;
  return Error::success();
}

//===----------------------------------------------------------------------===//
// Running
//===----------------------------------------------------------------------===//

/// Floats are multiples of 1/16 from -1 to 1. Their sums are exact in any
/// order, so a comparison in the epilogue cannot fall differently by chance.
static Expected<Tensor> drawTensor(mlir::Type element, ArrayRef<int64_t> shape,
                                   std::mt19937 &random) {
  double bytes = sizeof(reference::Scalar);
  for (int64_t size : shape)
    bytes *= double(size);
  if (bytes >
      double(sysconf(_SC_PHYS_PAGES)) * double(sysconf(_SC_PAGE_SIZE)) / 2)
    return createStringError("random data of that shape do not fit in memory");
  Tensor tensor(element, shape);
  for (reference::Scalar &scalar : tensor.data) {
    int64_t step = int64_t(random() % 33) - 16;
    if (tensor.isFloat())
      scalar.real = reference::roundTo(element, double(step) / 16);
    else
      scalar.integer = reference::wrapTo(element, step);
  }
  return tensor;
}

static Expected<Array> makeArgument(mlir::RankedTensorType type, Sign sign,
                                    StringRef input, std::mt19937 &random) {
  constexpr int64_t kDefaultSize = 64;
  SmallVector<int64_t> shape(type.getShape());
  replace(shape, mlir::ShapedType::kDynamic, kDefaultSize);
  if (!input.empty()) {
    shape.clear();
    if (any_of(split(input, 'x'), [&](StringRef size) {
          return size.getAsInteger(10, shape.emplace_back()) ||
                 shape.back() < 0;
        })) {
      auto file = MemoryBuffer::getFileOrSTDIN(input);
      if (!file)
        return createFileError(input, file.getError());
      Expected<Array> array =
          parseNpy((*file)->getBuffer(), type.getElementType());
      return array ? std::move(array)
                   : createFileError(input, array.takeError());
    }
  }
  Expected<Tensor> tensor = drawTensor(type.getElementType(), shape, random);
  if (!tensor)
    return tensor.takeError();
  return Array{std::move(*tensor), sign == Sign::Unsigned};
}

/// Prints each fused op's schedule, and returns the FLOPs of all products.
static Expected<double> printSchedules(Program &program, Arguments arguments) {
  Expected<std::string> text = program.describe(arguments);
  if (!text)
    return text.takeError();
  double flops = 0;
  json::Value ops = cantFail(json::parse(*text));
  for (const json::Value &value : *ops.getAsArray()) {
    const json::Object &op = *value.getAsObject();
    auto sizes =
        map_to_vector(ArrayRef{"batch", "m", "n", "k"},
                      [&](StringRef key) { return *op.getInteger(key); });
    bool product = *op.getBoolean("product");
    flops += product ? 2 * double(product_of(ArrayRef(sizes).drop_back())) *
                           double(sizes[3])
                     : 0;
    outs() << formatv("{0} {1:$[x]} on {2}: {3}\n",
                      product ? "product" : "pointwise",
                      make_range(sizes.begin(), sizes.end() - !product),
                      *op.getString("target"), *op.getString("schedule"));
  }
  return flops;
}

static Error benchmark(Runner &runner, double firstCall, double flops) {
  constexpr double kRoundMicroseconds = 20'000;
  SmallVector<double> rounds;
  for (int64_t calls = 1; rounds.size() < 9;) {
    if (Error error = runner.time(calls).moveInto(rounds.emplace_back()))
      return error;
    calls = std::clamp<int64_t>(int64_t(kRoundMicroseconds / rounds.back()), 1,
                                10'000);
  }
  sort(rounds);
  double median = rounds[rounds.size() / 2];
  outs() << formatv(
      "first call:  {0:F1} ms (kernels compiled: {1}, read from disk: {2})\n"
      "cached call: {3:F1} us ({4:F1} GFLOP/s)\n",
      firstCall / 1e3, getCount(BMM_COMPILES), getCount(BMM_DISK_HITS), median,
      flops / median / 1e3);
  return Error::success();
}

/// A function that launches kernels is compared with @reference.
static Error check(Source source, mlir::func::FuncOp function,
                   const Runner &runner, ArrayRef<Tensor> arguments,
                   ArrayRef<Tensor> results) {
  if (!function.getOps<mlir::bmm::LaunchOp>().empty())
    source.options.entry = "reference";
  Expected<Compilation> compilation = Compilation::start(source);
  if (!compilation)
    return compilation.takeError();
  if (mlir::debugString(compilation->getFunction().getFunctionType()) !=
      mlir::debugString(function.getFunctionType()))
    return createStringError("@reference has another type than the function");
  if (Error error = compilation->specialize(runner.getArguments()))
    return error;
  auto expected = reference::interpret(compilation->getFunction(), arguments);
  if (failed(expected))
    return createStringError("the interpreter cannot run the function");
  double tolerance = reference::getTolerance(compilation->getFunction());
  for (auto [index, got, wanted] : enumerate(results, *expected)) {
    auto [error, complaint] = reference::compare(got, wanted, tolerance);
    if (!complaint.empty())
      return createStringError(
          formatv("check failed for result {0}: {1}", index, complaint));
    outs() << formatv(
        "check: result {0} matches the interpreter (relative error {1:e1})\n",
        index, error);
  }
  return Error::success();
}

/// Calls `program`, which has `type`. An artifact has no `source`.
static Error execute(const Flags &flags, Program &program,
                     mlir::FunctionType type, const cuda::Device *gpu,
                     const Source *source = nullptr,
                     mlir::func::FuncOp function = {}) {
  if (flags.inputs.size() > type.getNumInputs() ||
      flags.outputs.size() > type.getNumResults())
    return createStringError(
        formatv("too many --input or -o flags for {0}", type));

  Runner runner(program, gpu);
  std::vector<Tensor> arguments, results;
  std::mt19937 random(flags.seed);
  for (auto [index, input] : enumerate(type.getInputs())) {
    Expected<Array> array = makeArgument(
        cast<mlir::RankedTensorType>(input), program.signs[index],
        index < flags.inputs.size() ? flags.inputs[index] : "", random);
    if (!array)
      return array.takeError();
    if (Error error = runner.addArgument(array->tensor, array->isUnsigned))
      return error;
    arguments.push_back(std::move(array->tensor));
  }

  double flops = 0, firstCall = 0;
  if (source)
    if (Error error =
            printSchedules(program, runner.getArguments()).moveInto(flops))
      return error;
  if (Error error = runner.time(1).moveInto(firstCall))
    return error;
  for (auto [index, result] : enumerate(type.getResults())) {
    Expected<Tensor> tensor = runner.getResult(
        int32_t(index), cast<mlir::TensorType>(result).getElementType());
    if (!tensor)
      return tensor.takeError();
    if (!source)
      outs() << formatv(
          "result {0}: {1}\n", index,
          mlir::RankedTensorType::get(tensor->shape, tensor->element));
    results.push_back(std::move(*tensor));
  }
  for (auto [path, tensor] : zip(flags.outputs, results))
    if (Error error = publish(path, formatNpy(tensor)))
      return error;
  if (flags.check)
    if (Error error = check(*source, function, runner, arguments, results))
      return error;
  return flags.bench ? benchmark(runner, firstCall, flops) : Error::success();
}

static Error executeSource(const Flags &flags, const Source &source,
                           const cuda::Device *gpu) {
  Expected<Compilation> compilation = Compilation::start(source);
  if (!compilation)
    return compilation.takeError();
  mlir::func::FuncOp function = compilation->getFunction();
  Expected<std::unique_ptr<Program>> program = createJitProgram(source);
  if (!program)
    return program.takeError();
  return execute(flags, **program, function.getFunctionType(), gpu, &source,
                 function);
}

/// Null unless `path` is a file that holds an artifact.
static std::unique_ptr<MemoryBuffer> openArtifact(StringRef path) {
  if (!sys::fs::is_regular_file(path))
    return nullptr;
  auto file = MemoryBuffer::getFile(path);
  return file && isArtifact((*file)->getBuffer()) ? std::move(*file) : nullptr;
}

static Error executeArtifact(const Flags &flags, StringRef bytes,
                             const cuda::Device *gpu) {
  if (flags.emit != Emit::Nothing || flags.check || flags.interpret ||
      !flags.schedule.empty())
    return createStringError("an artifact is compiled already: it takes no "
                             "--emit, --check, --interpret or --schedule");
  Expected<Artifact> artifact = readArtifact(bytes);
  if (!artifact)
    return createFileError(flags.file, artifact.takeError());
  Expected<std::unique_ptr<Program>> program = Program::load(bytes);
  if (!program)
    return program.takeError();
  if (gpu && flags.targets.empty() &&
      none_of(artifact->plans,
              [&](const Plan &plan) { return canRun(*gpu, plan.target); }))
    gpu = nullptr;

  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  const Plan &plan = artifact->plans.back();
  SmallVector<mlir::Type> types;
  for (const TensorSpec &spec : concat<const TensorSpec>(
           ArrayRef(plan.arguments).take_front((*program)->signs.size()),
           ArrayRef(plan.results).take_front((*program)->ties.size()))) {
    auto shape = map_to_vector(spec.sizes, [&](Expr size) {
      const Node &node = plan.nodes[size];
      return node.kind == Node::Constant && node.a >= 0
                 ? node.a
                 : mlir::ShapedType::kDynamic;
    });
    mlir::Type element = getElementType(spec.dtype, &context);
    if (!element)
      return createStringError("the artifact has a type that is not known");
    types.push_back(mlir::RankedTensorType::get(shape, element));
  }
  size_t count = (*program)->signs.size();
  return execute(flags, **program,
                 mlir::FunctionType::get(&context,
                                         ArrayRef(types).take_front(count),
                                         ArrayRef(types).drop_front(count)),
                 gpu);
}

static Error run(const Flags &flags) {
  Source source{"",
                flags.file,
                {.entry = flags.entry,
                 .schedule = flags.schedule,
                 .exactRounding = flags.exactRounding,
                 .splitPrecision = flags.splitPrecision,
                 .autotune = flags.autotune,
                 .interpret = flags.interpret,
                 .listCandidates = false}};
  if (!flags.matmul.empty())
    if (Error error = source.options.set("matmul", flags.matmul))
      return error;
  std::unique_ptr<MemoryBuffer> artifact = openArtifact(flags.file);
  if (!artifact)
    if (Error error = readSource(flags.file).moveInto(source.text))
      return error;
  std::vector<std::string> targets(flags.targets.begin(), flags.targets.end());
  if (targets.empty() && !getEnvironment("BMM_TARGET").empty())
    targets = {getEnvironment("BMM_TARGET").str()};
  for (const std::string &target : targets)
    if (Error error = source.options.set("target", target))
      return error;
  if (targets.size() > 1 && flags.emit != Emit::Artifact)
    return createStringError("only --emit=artifact takes several targets");

  const cuda::Device *gpu = nullptr;
  if (!flags.interpret && (targets.empty() || (flags.emit == Emit::Nothing &&
                                               !isCpuTarget(targets[0])))) {
    Error error = cuda::Device::find({kDLCUDA, 0}).moveInto(gpu);
    if (error && !targets.empty())
      return createStringError("cannot run on " + targets[0] + ": " +
                               toString(std::move(error)) +
                               "; --emit and --interpret need no GPU");
    consumeError(std::move(error));
  }
  if (targets.empty())
    targets = {gpu ? gpu->getArchitecture() : "cpu"};
  if (artifact)
    return executeArtifact(flags, artifact->getBuffer(), gpu);
  return flags.emit == Emit::Nothing ? executeSource(flags, source, gpu)
                                     : emitCode(flags, source, targets);
}

int bmmRunMain(int argc, char **argv) {
  InitLLVM llvm(argc, argv);
  // LLVM would abort, and ask for a bug report.
  install_bad_alloc_error_handler([](void *, const char *, bool) {
    std::fputs("bmm-run: error: out of memory\n", stderr);
    std::_Exit(1);
  });
  Flags flags;
  cl::HideUnrelatedOptions(flags.category);
  cl::SetVersionPrinter(
      [](raw_ostream &os) { os << "bmm-jit " << bmmGetVersion() << '\n'; });
  cl::ParseCommandLineOptions(
      argc, argv, "Compiles, runs, checks and times an MLIR file\n");
  Error error = run(flags);
  if (!error)
    return 0;
  outs().flush();
  // A diagnostic names its own place, and says that it is an error.
  std::string message = toString(std::move(error));
  (StringRef(message).contains("error: ") ? errs()
                                          : WithColor::error(errs(), "bmm-run"))
      << message << '\n';
  return 1;
}
