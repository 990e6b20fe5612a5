//===- Codegen.cpp - From one bmm.kernel to machine code ------------------===//

#include "lib/Compiler/Codegen.h"

#include "lib/Cache/KernelCache.h"
#include "lib/Compiler/Assembler.h"
#include "lib/Compiler/HostImage.h"
#include "lib/Compiler/Pipeline.h"
#include "lib/Compiler/Unit.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "passes/Passes.h"
#include "passes/analysis/Target.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Support/ThreadPool.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"

#include <chrono>

using namespace bmmjit;
using namespace llvm;
using mlir::bmm::InstructionSet;

static void initializeTargets() {
  static std::once_flag once;
  std::call_once(once, [] {
    InitializeNativeTarget();
    InitializeNativeTargetAsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    // 32-bit pointers to shared memory. This copy of LLVM is ours alone.
    cl::getRegisteredOptions()["nvptx-short-ptr"]->addOccurrence(0, "", "true");
    // A CPU reorders instructions itself. LLVM would move all of a step's loads
    // to its start, and then spill the sums.
    cl::getRegisteredOptions()["enable-misched"]->addOccurrence(0, "", "false");
  });
}

/// The architecture that PTX for `target` is written for. PTX 8.0, which every
/// CUDA 12 driver takes, knows none after Hopper; their kernels are sm_80's.
static StringRef getPtxArchitecture(StringRef target) {
  constexpr StringLiteral kKnown[] = {"sm_60", "sm_70", "sm_75", "sm_80",
                                      "sm_86", "sm_89", "sm_90"};
  int capability = *mlir::bmm::parseTargetName(target);
  if (capability >= 90)
    return capability == 90 ? target : "sm_80";
  return *find_if(reverse(kKnown), [&](StringRef known) {
    return mlir::bmm::parseTargetName(known) <= capability;
  });
}

/// Hopper's rows need 8.1, for st.async.
static StringRef getPtxVersion(StringRef target) {
  return mlir::bmm::parseTargetName(target) == 90 ? "+ptx81" : "+ptx80";
}

static Triple getTriple(StringRef target) {
  if (!isCpuTarget(target))
    return Triple("nvptx64-nvidia-cuda");
  Triple triple(sys::getProcessTriple());
  triple.setArchName(InstructionSet::get(target).architecture);
  return triple;
}

/// Null for a CPU of another architecture: LLVM's code generator for the host
/// is the only one that is linked in.
static std::unique_ptr<TargetMachine> createMachine(StringRef target) {
  initializeTargets();
  Triple triple = getTriple(target);
  std::string unused;
  const llvm::Target *generator = TargetRegistry::lookupTarget(triple, unused);
  if (!generator)
    return nullptr;
  // A CPU is named by its features alone, so that a binary serves every machine
  // that has them.
  bool cpu = isCpuTarget(target);
  StringRef baseline = triple.isX86() ? "x86-64" : "generic";
  return std::unique_ptr<TargetMachine>(generator->createTargetMachine(
      triple, cpu ? baseline : getPtxArchitecture(target),
      cpu ? InstructionSet::get(target).features : getPtxVersion(target),
      TargetOptions(), Reloc::PIC_));
}

/// The lowerings unroll and vectorize, so LLVM only has to tidy up.
static void optimize(Module &module, TargetMachine *machine) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager callGraph;
  ModuleAnalysisManager modules;
  PassBuilder builder(machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(
      passes, "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
              "loop-mssa(loop-rotate,licm),early-cse<memssa>,"
              "instcombine<no-verify-fixpoint>,simplifycfg)"));
  passes.run(module, modules);
}

static void setTarget(Module &module, StringRef target,
                      TargetMachine *machine) {
  module.setTargetTriple(getTriple(target));
  if (machine)
    module.setDataLayout(machine->createDataLayout());
}

/// The kernel in LLVM IR. Each stage is dumped as `stem`.*.
static Expected<std::unique_ptr<Module>> translate(const KernelSource &source,
                                                   LLVMContext &context,
                                                   TargetMachine *machine,
                                                   const Twine &stem) {
  Expected<std::unique_ptr<Unit>> parsed =
      Unit::parse(source.text, source.name);
  if (!parsed)
    return parsed.takeError();
  Unit &unit = **parsed;
  if (Error error = unit.run([](mlir::OpPassManager &pm) {
        pm.addPass(mlir::bmm::createLowerPass());
      }))
    return error;
  dump(stem + ".mlir", [&] { return unit.print(); });
  if (Error error = unit.run([](mlir::OpPassManager &pm) {
        addConversionPasses(pm.nest<mlir::ModuleOp>());
      }))
    return error;

  mlir::registerBuiltinDialectTranslation(*unit.getContext());
  mlir::registerLLVMDialectTranslation(*unit.getContext());
  mlir::registerNVVMDialectTranslation(*unit.getContext());
  std::unique_ptr<Module> module = mlir::translateModuleToLLVMIR(
      &unit.getModule().getBody()->front(), context, source.name);
  if (!module)
    return unit.takeError();
  setTarget(*module, source.target, machine);
  Function *function = module->getFunction(source.name);
  function->setDoesNotThrow();
  if (isCpuTarget(source.target))
    function->addFnAttr("target-features",
                        InstructionSet::get(source.target).features);
  optimize(*module, machine);
  dump(stem + ".ll", [&] { return formatv("{0}", *module).str(); });
  return module;
}

/// LLVM IR, assembly or a host object.
static Expected<std::string> emit(Module &module, StringRef target,
                                  TargetMachine *machine, CodeForm form) {
  if (form == CodeForm::LlvmIR)
    return formatv("{0}", module).str();
  if (!machine)
    return fail(BMM_INVALID_PROGRAM,
                "{0} is not this machine's architecture, so only its LLVM IR "
                "can be emitted",
                target);
  SmallString<0> code;
  raw_svector_ostream stream(code);
  legacy::PassManager emitter;
  machine->addPassesToEmitFile(emitter, stream, nullptr,
                               form == CodeForm::Object
                                   ? CodeGenFileType::ObjectFile
                                   : CodeGenFileType::AssemblyFile);
  emitter.run(module);
  return code.str().str();
}

static Expected<std::string> lower(const KernelSource &source, CodeForm form,
                                   const Twine &stem) {
  LLVMContext context;
  std::unique_ptr<TargetMachine> machine = createMachine(source.target);
  auto module = translate(source, context, machine.get(), stem);
  if (!module)
    return module.takeError();
  return emit(**module, source.target, machine.get(), form);
}

Expected<std::string> bmmjit::generateCode(ArrayRef<KernelSource> sources,
                                           StringRef target, CodeForm form) {
  LLVMContext context;
  std::unique_ptr<TargetMachine> machine = createMachine(target);
  Module whole("bmm", context);
  setTarget(whole, target, machine.get());
  Linker linker(whole);
  for (auto [index, source] : enumerate(sources)) {
    std::string name = source.name;
    if (whole.getFunction(name))
      name += "_" + std::to_string(index);
    auto module = translate(source, context, machine.get(), name);
    if (!module)
      return module.takeError();
    (*module)->getFunction(source.name)->setName(name);
    if (linker.linkInModule(std::move(*module)))
      return fail(BMM_SYSTEM_FAILURE, "cannot link {0}", name);
  }
  bool cubin = form == CodeForm::Object && !isCpuTarget(target);
  Expected<std::string> code =
      emit(whole, target, machine.get(), cubin ? CodeForm::Assembly : form);
  if (!code || !cubin)
    return code;
  return Assemblers().assemble(*code, target);
}

static Expected<Binary> compileForHost(const KernelSource &source,
                                       const Twine &stem) {
  Expected<std::string> object = lower(source, CodeForm::Object, stem);
  if (!object)
    return object.takeError();
  dump(stem + ".o", [&] { return *object; });
  Binary binary{.name = source.name,
                .features = InstructionSet::get(source.target).features.str()};
  if (Error error = linkHostImage(*object, binary))
    return error;
  return binary;
}

static Expected<Binary> compileForGpu(const KernelSource &source,
                                      const Twine &stem,
                                      const cuda::Device *device) {
  Binary binary{.name = source.name};
  if (Error error =
          lower(source, CodeForm::Assembly, stem).moveInto(binary.ptx))
    return error;
  dump(stem + ".ptx", [&] { return binary.ptx; });
  // With no cubin, the driver assembles the PTX when it loads it.
  if (Error error = Assemblers()
                        .assemble(binary.ptx, device ? device->getArchitecture()
                                                     : source.target)
                        .moveInto(binary.code))
    log(toString(std::move(error)));
  return binary;
}

static Expected<std::shared_ptr<Kernel>>
compileKernel(const KernelSource &source, const cuda::Device *device) {
  bool cpu = isCpuTarget(source.target);
  std::string key = KernelCache::getKey(
      {source.text,
       cpu ? InstructionSet::get(source.target).features.str()
           : Assemblers().getIdentity(),
       device ? device->getArchitecture() : ""});
  return KernelCache::get().getOrCompile(key, [&] {
    auto start = std::chrono::steady_clock::now();
    std::string stem = source.name + "-" + key.substr(0, 8);
    Expected<Binary> binary = cpu ? compileForHost(source, stem)
                                  : compileForGpu(source, stem, device);
    std::chrono::duration<double, std::milli> time =
        std::chrono::steady_clock::now() - start;
    log(formatv("compiled {0} for {1} in {2:F0} ms", stem, source.target,
                time.count()));
    return binary;
  });
}

Expected<std::vector<std::shared_ptr<Kernel>>>
bmmjit::compileKernels(ArrayRef<KernelSource> sources,
                       const cuda::Device *device) {
  std::vector<std::optional<Expected<std::shared_ptr<Kernel>>>> outcomes(
      sources.size());
  {
    // The threads end with the call, so a fork never finds any missing.
    StdThreadPool pool;
    for (size_t index = 1; index < sources.size(); ++index)
      pool.async([&, index] {
        outcomes[index] = compileKernel(sources[index], device);
      });
    if (!sources.empty())
      outcomes[0] = compileKernel(sources[0], device);
    pool.wait();
  }
  std::vector<std::shared_ptr<Kernel>> kernels(sources.size());
  Error errors = Error::success();
  for (auto [outcome, kernel] : zip(outcomes, kernels))
    errors =
        joinErrors(std::move(errors), std::move(*outcome).moveInto(kernel));
  if (errors)
    return errors;
  return kernels;
}
