//===- Compile.cpp - The part of the C API that needs the compiler --------===//

#include "lib/CAPI/Handles.h"
#include "lib/Cache/DiskCache.h"
#include "lib/Cache/KernelCache.h"
#include "lib/Compiler/Assembler.h"
#include "lib/Compiler/Export.h"
#include "lib/Compiler/Jit.h"
#include "lib/Compiler/SourceText.h"
#include "lib/Partition/Partition.h"
#include "lib/Runtime/Artifact.h"
#include "passes/analysis/Target.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/TargetParser/Host.h"

using namespace bmmjit;
using namespace llvm;
using bmmjit::partition::Graph;

void bmmAddAssembler(const char *path) { addAssembler(path); }

BmmError *bmmProgramCompile(const char *text, size_t size, const char *name,
                            const BmmOption *options, size_t numOptions,
                            BmmProgram **program) {
  Source source{.name = name ? name : "<source>"};
  if (Error error =
          decodeSource({text, size}, source.name).moveInto(source.text))
    return report(std::move(error), program);
  for (const BmmOption &option : ArrayRef(options, numOptions))
    if (Error error = source.options.set(option.name, option.value))
      return report(std::move(error), program);
  return report(createJitProgram(std::move(source)), program);
}

BmmError *bmmExport(const char *model, size_t size, const DLTensor *weights,
                    size_t numWeights, const char *path) {
  Expected<std::string> bytes =
      exportModel({model, size}, {weights, numWeights});
  if (!bytes)
    return report(bytes.takeError());
  // An earlier file stays until the new one is whole.
  SmallString<128> draft;
  sys::fs::createUniquePath(Twine(path) + ".%%%%%%%%", draft,
                            /*MakeAbsolute=*/false);
  std::error_code error = writeFile(draft, *bytes);
  if (!error && !(error = sys::fs::rename(draft, path)))
    return nullptr;
  (void)sys::fs::remove(draft);
  return report(
      fail(BMM_SYSTEM_FAILURE, "cannot write {0}: {1}", path, error.message()));
}

static void send(const json::Value &value, BmmStringCallback receive,
                 void *context) {
  std::string text = formatv("{0}", value);
  receive(context, text.data(), text.size());
}

BmmError *bmmPartition(const char *graph, size_t size,
                       BmmStringCallback receive, void *context) {
  Expected<Graph> parsed = Graph::parse({graph, size});
  if (!parsed)
    return report(parsed.takeError());
  send(findRegions(std::move(*parsed)), receive, context);
  return nullptr;
}

void bmmCacheDescribe(BmmStringCallback receive, void *context) {
  DiskCache cache(DiskCache::getDefaultFolder());
  DiskCache::Usage usage = cache.getUsage();
  send(json::Object{{"folder", json::fixUTF8(cache.getFolder())},
                    {"usable", cache.isUsable()},
                    {"entries", usage.entries},
                    {"bytes", usage.bytes},
                    {"limit", DiskCache::getDefaultLimit()},
                    {"build", KernelCache::getKey({})}},
       receive, context);
}

BmmError *bmmCachePrune(uint64_t maxBytes) {
  return report(DiskCache(DiskCache::getDefaultFolder()).prune(maxBytes));
}

/// Adds the driver and its GPUs, or else why there are none.
static void describeCuda(json::Object &system) {
  json::Array gpus;
  for (int ordinal = 0, count = 1; ordinal < count; ++ordinal) {
    Expected<const cuda::Device *> gpu = cuda::Device::find({kDLCUDA, ordinal});
    if (!gpu) {
      system["cuda_error"] = json::fixUTF8(toString(gpu.takeError()));
      continue;
    }
    const cuda::Driver &driver = (*gpu)->driver;
    driver.deviceGetCount(&count);
    system["driver"] = driver.getVersionName();
    gpus.push_back(json::Object{{"ordinal", ordinal},
                                {"name", (*gpu)->name},
                                {"target", (*gpu)->getArchitecture()},
                                {"cores", (*gpu)->cores}});
  }
  system["gpus"] = std::move(gpus);
}

void bmmSystemDescribe(BmmStringCallback receive, void *context) {
  json::Array assemblers;
  Assemblers found;
  for (const std::string &path : found.getPrograms())
    assemblers.push_back(json::fixUTF8(path));
  json::Object system{
      {"llvm", LLVM_VERSION_STRING},
      {"artifact_version", kArtifactVersion},
      {"cpu", sys::getHostCPUName()},
      {"cpu_features", mlir::bmm::InstructionSet::get("cpu").features.str()},
      {"assemblers", std::move(assemblers)}};
  describeCuda(system);
  send(std::move(system), receive, context);
}
