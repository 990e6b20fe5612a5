//===- Compilation.cpp - One function, from text to a plan ----------------===//

#include "lib/Compiler/Compilation.h"

#include "dialect/tile/Ops.h"
#include "lib/Cache/KernelCache.h"
#include "lib/Compiler/Autotune.h"
#include "lib/Compiler/Limits.h"
#include "lib/Compiler/Pipeline.h"
#include "lib/Compiler/SourceText.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/Verifier.h"
#include "passes/Passes.h"
#include "passes/import/Assertions.h"
#include "passes/import/Calls.h"
#include "passes/import/Refusal.h"

#include <set>

using namespace bmmjit;
using namespace mlir;
using namespace mlir::bmm;
using llvm::Error;
using llvm::Expected;

Error Options::set(StringRef name, StringRef value) {
  if (name == "entry") {
    entry = value;
  } else if (name == "schedule") {
    schedule = value;
  } else if (name == "target") {
    if (!parseTargetName(value))
      return fail(BMM_INVALID_PROGRAM, "unknown target '{0}'; {1}", value,
                  kTargetHint);
    target = value;
  } else if (name == "matmul") {
    if (!(matmul = parseMatmul(value)))
      return fail(BMM_INVALID_PROGRAM, "{0}, not '{1}'", kMatmulHint, value);
  } else if (bool *flag = StringSwitch<bool *>(name)
                              .Case("autotune", &autotune)
                              .Case("bucket_rows", &bucketRows)
                              .Case("interpret", &interpret)
                              .Case("size_classes", &sizeClasses)
                              .Case("split_k", &splitK)
                              .Case("exact_rounding", &exactRounding)
                              .Case("split_precision", &splitPrecision)
                              .Default(nullptr)) {
    if (value != "true" && value != "false")
      return fail(BMM_INVALID_PROGRAM, "{0} is true or false, not '{1}'", name,
                  value);
    *flag = value == "true";
  } else {
    return fail(
        BMM_INVALID_PROGRAM,
        "unknown option '{0}'; the options are autotune, bucket_rows, "
        "entry, exact_rounding, interpret, matmul, schedule, size_classes, "
        "split_k, split_precision and target",
        name);
  }
  return Error::success();
}

Expected<Compilation> Compilation::start(const Source &source) {
  Expected<std::unique_ptr<Unit>> parsed =
      Unit::parse(source.text, source.name, checkLimits);
  if (!parsed)
    return parsed.takeError();
  Compilation compilation(std::move(*parsed), source);
  Unit &unit = *compilation.unit;
  if (failed(compilation.selectFunction()))
    return unit.takeError();
  if (Error error = unit.run([](OpPassManager &pm) {
        pm.addPass(createConvertLinalgToBMM());
        pm.addPass(createDecomposePass());
      }))
    return error;
  importAssertions(compilation.function);
  if (failed(compilation.checkSupported()))
    return unit.takeError();
  if (source.options.exactRounding)
    unit.getModule()->setAttr(BMMDialect::kExactRounding,
                              UnitAttr::get(unit.getContext()));
  if (source.options.splitPrecision)
    compilation.function.walk([](MatmulOpInterface op) {
      if (op.getPrecision() == Precision::Full &&
          op.getLhs().getType().getElementType().isF32())
        op->setAttr("precision",
                    PrecisionAttr::get(op.getContext(), Precision::SplitBF16));
    });
  return compilation;
}

LogicalResult Compilation::selectFunction() {
  ModuleOp module = unit->getModule();
  SmallVector<func::FuncOp> functions(module.getOps<func::FuncOp>());
  if (llvm::any_of(functions, [](func::FuncOp f) { return f.isPublic(); }) &&
      source.options.entry.empty())
    llvm::erase_if(functions, [](func::FuncOp f) { return !f.isPublic(); });
  std::string entry =
      source.options.entry.empty() ? "main" : source.options.entry;
  for (func::FuncOp candidate : functions)
    if (candidate.getName() == entry ||
        (functions.size() == 1 && source.options.entry.empty()))
      function = candidate;
  if (!function) {
    InFlightDiagnostic error = emitError(module.getLoc());
    error << "there is no function @" << entry;
    if (!functions.empty())
      error << "; the option 'entry' can name one of ";
    llvm::interleaveComma(functions, error,
                          [&](func::FuncOp f) { error << "@" << f.getName(); });
    return error;
  }
  if (!function.getBody().hasOneBlock())
    return function.emitError("the function must have a body of one block");
  if (failed(inlineCalls(function, kMaxInlinedOps)))
    return failure();
  for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
    if (&op != function && !isa<LaunchableOpInterface>(op)) {
      op.dropAllUses();
      op.erase();
    }
  return success();
}

/// Launches are run at the tile level, where the kernels that have no tiles
/// stand beside those that do.
static bool canRun(LaunchOp launch) {
  auto module = launch->getParentOfType<ModuleOp>();
  Operation *callee = module.lookupSymbol(launch.getKernel());
  if (auto kernel = dyn_cast_or_null<KernelOp>(callee))
    return !module.getOps<tile::KernelOp>().empty() &&
           !isCpuTarget(kernel.getTarget()) && launch.getTensorMaps().empty() &&
           !kernel.getSchedule().getValue().callsLibrary();
  return callee;
}

LogicalResult Compilation::checkSupported() {
  auto isTensor = [](Type type) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    return tensor && !tensor.getEncoding() &&
           isScalarType(tensor.getElementType());
  };
  for (Type type : llvm::concat<const Type>(function.getArgumentTypes(),
                                            function.getResultTypes()))
    if (!isTensor(type))
      return function.emitError()
             << "arguments and results must be ranked tensors of f16, bf16, "
                "f32, f64 or integers, not "
             << type;
  SmallVector<Operation *> unknown;
  for (Operation &op : function.front()) {
    bool isIndex =
        op.getNumResults() == 1 && op.getResult(0).getType().isIndex();
    auto constant = dyn_cast<arith::ConstantOp>(op);
    bool known =
        isa<func::ReturnOp, tensor::EmptyOp>(op) ||
        (constant && (!isa<TensorType>(constant.getType()) ||
                      (isTensor(constant.getType()) &&
                       isa<DenseElementsAttr>(constant.getValue())))) ||
        isa_and_nonnull<BMMDialect>(op.getDialect()) ||
        (isIndex && isPure(&op) && !op.getNumRegions());
    if (auto launch = dyn_cast<LaunchOp>(op); launch && !canRun(launch))
      return op.emitError("the function is lowered already; pass an earlier "
                          "level, or that of tiles");
    if (!known)
      unknown.push_back(&op);
  }
  if (!unknown.empty())
    return refuse(unknown);
  return failure(failed(checkLimits(function)) ||
                 failed(ShapeAnalysis(function).run()));
}

LogicalResult Compilation::imposeSchedule() {
  if (source.options.schedule.empty())
    return success();
  StringRef text = StringRef(source.options.schedule).ltrim();
  ScheduleAttr schedule;
  if (std::optional<Excess> excess = findExcess(text))
    return emitError(UnknownLoc::get(unit->getContext()))
           << "in the option 'schedule', " << excess->message;
  if (text.starts_with("#bmm"))
    schedule = dyn_cast_or_null<ScheduleAttr>(
        parseAttribute(text, unit->getContext()));
  if (!schedule)
    return emitError(UnknownLoc::get(unit->getContext()))
           << "the option 'schedule' is no #bmm.schedule<...>: "
           << source.options.schedule;
  auto countFactors = [](FusedOp op) {
    return op.isChain() ? 3 : size_t(op.isProduct()) + !op.getFactors().empty();
  };
  size_t most = 0;
  for (FusedOp op : function.getOps<FusedOp>())
    most = std::max(most, countFactors(op));
  for (FusedOp op : function.getOps<FusedOp>())
    if (countFactors(op) == most)
      op.setScheduleAttr(schedule);
  return success();
}

void Compilation::dumpStage(StringRef stage) {
  if (getEnvironment("BMM_DUMP_DIR").empty())
    return;
  if (dumpStem.empty())
    dumpStem = "program-" + KernelCache::getKey({unit->print()}).substr(0, 8);
  dump(dumpStem + "." + stage + ".mlir", [&] { return unit->print(); });
}

Error Compilation::schedule(StringRef target, const cuda::Device *device,
                            Matmul allowed) {
  matmul = allowed;
  ModuleOp module = unit->getModule();
  auto own = module->getAttrOfType<TargetAttr>(BMMDialect::kTarget);
  if (device)
    own = TargetAttr::get(module.getContext(), target, device->cores,
                          device->mhz, device->l2Bytes, device->gbPerS);
  else if (!own || own.getName() != target)
    own = TargetAttr::get(module.getContext(), target, 0, 0, 0, 0);
  module->setAttr(BMMDialect::kTarget, own);
  builder->draft.plan.target = target;
  dumpStage("1-graph");

  if (failed(builder->addSignature(function)))
    return unit->takeError();
  if (Error error = unit->run(addFusionPasses))
    return error;
  dumpStage("2-fused");
  if (failed(verify(module)) || failed(imposeSchedule()))
    return unit->takeError();
  DenseSet<FusedOp> given;
  for (FusedOp op : function.getOps<FusedOp>())
    if (op.getSchedule())
      given.insert(op);
  if (Error error = unit->run([&](OpPassManager &pm) {
        pm.addPass(createSchedulePass({.matmul = stringifyMatmul(matmul).str(),
                                       .bucketRows = source.options.bucketRows,
                                       .splitK = source.options.splitK}));
      }))
    return error;
  auto open =
      llvm::filter_to_vector(function.getOps<FusedOp>(),
                             [&](FusedOp op) { return !given.contains(op); });
  if (source.options.autotune && source.options.splitK && device)
    autotune(open, matmul, *device);
  if (!device && callsLibrary())
    return fail(BMM_INVALID_PROGRAM,
                "a cublas schedule needs the JIT; code that is written "
                "ahead of time calls no library");
  dumpStage("3-scheduled");
  if (failed(verify(module)))
    return unit->takeError();
  // Each launch inherits the number of its op.
  Builder b(function);
  for (FusedOp op : function.getOps<FusedOp>())
    op->setLoc(b.getFusedLoc(
        op.getLoc(), b.getI64IntegerAttr(builder->draft.plan.fusedOps++)));
  return Error::success();
}

bool Compilation::callsLibrary() {
  return llvm::any_of(function.getOps<FusedOp>(), [](FusedOp op) {
    return op.getSchedule()->getValue().callsLibrary();
  });
}

std::string Compilation::describe() {
  ShapeAnalysis shapes(function);
  (void)shapes.run();
  auto target =
      unit->getModule()->getAttrOfType<TargetAttr>(BMMDialect::kTarget);
  auto print = [&](const Schedule &schedule) {
    return llvm::formatv("{0}", Attribute(ScheduleAttr::get(unit->getContext(),
                                                            schedule)))
        .str();
  };
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream json(stream);
  auto listCandidates = [&](FusedOp op) {
    for (auto [schedule, time] :
         Scheduler(op, shapes, Target::get(target)).rank(matmul))
      json.value(llvm::json::Object{{"schedule", print(schedule)},
                                    {"estimate_us", time}});
  };
  json.arrayBegin();
  for (FusedOp op : function.getOps<FusedOp>())
    json.object([&] {
      Problem problem = Problem::get(op, shapes);
      Workload work(problem, 0);
      json.attribute("target", target.getName().str());
      json.attribute("product", op.isProduct() || op.isChain());
      json.attribute("batch", work.batch);
      json.attribute("m", work.m);
      json.attribute("n", work.n);
      json.attribute("k", work.k);
      json.attribute("dynamic",
                     llvm::any_of(problem.sizes, [](AffineExpr size) {
                       return !isa<AffineConstantExpr>(size);
                     }));
      std::set<int64_t> lines;
      op.getLoc()->walk([&](Location loc) {
        if (auto place = dyn_cast<FileLineColLoc>(loc))
          lines.insert(place.getLine());
        return WalkResult::advance();
      });
      json.attribute("lines", llvm::json::Array(lines));
      json.attribute("schedule", print(op.getSchedule()->getValue()));
      if (source.options.listCandidates)
        json.attributeArray("candidates", [&] { listCandidates(op); });
    });
  json.arrayEnd();
  return text;
}

/// Schedules are those of the whole GPU, so that a partition gives the same
/// bits. But a kernel whose blocks loop over tiles starts only as many as the
/// partition holds.
Expected<DraftPlan> Compilation::outline(const cuda::Device *gpu) {
  if (gpu && gpu->isPartition()) {
    if (Error error =
            unit->run([](OpPassManager &pm) { pm.addPass(createSplitPass()); }))
      return error;
    unit->getModule()->setAttr(
        BMMDialect::kTarget,
        TargetAttr::get(unit->getContext(), builder->draft.plan.target,
                        gpu->ownCores, gpu->mhz, gpu->l2Bytes, gpu->gbPerS));
  }
  if (Error error =
          unit->run([](OpPassManager &pm) { pm.addPass(createOutlinePass()); }))
    return error;
  dumpStage("4-outlined");
  if (failed(builder->addBody(function)))
    return unit->takeError();
  return std::move(builder->draft);
}
