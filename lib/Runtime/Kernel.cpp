//===- Kernel.cpp - A binary, loaded where it is needed -------------------===//

#include "lib/Runtime/Kernel.h"

#include "lib/Runtime/Threads.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/xxhash.h"
#include "llvm/TargetParser/Host.h"

using namespace bmmjit;
using namespace llvm;

StringRef bmmjit::findMissingFeature(StringRef features) {
  static const StringMap<bool> host = sys::getHostCPUFeatures();
  for (StringRef feature : split(features, ','))
    if (feature.consume_front("+") && !host.lookup(feature))
      return feature;
  return {};
}

static Expected<cuda::Handle> loadFunction(const Binary &binary,
                                           const cuda::Device &device) {
  const cuda::Driver &driver = device.driver;
  cuda::SetUpScope scope(device);
  cuda::Handle module = nullptr, function = nullptr;
  cuda::Result result = cuda::kNoBinaryForGpu;
  for (const std::string *image : {&binary.code, &binary.ptx})
    if (result && !image->empty())
      result = driver.moduleLoadData(&module, image->c_str());
  if (result == cuda::kUnsupportedPtxVersion)
    return fail(BMM_SYSTEM_FAILURE,
                "{0} is PTX {1}, which is too new for this driver of CUDA {2}",
                binary.name,
                getToken(StringRef(binary.ptx).split(".version").second).first,
                driver.getVersionName());
  if (Error error = driver.check(result, "loading " + binary.name))
    return error;

  constexpr int kMaxDynamicSharedBytes = 8;
  result = driver.moduleGetFunction(&function, module, binary.name.c_str());
  if (!result)
    result = driver.funcSetAttribute(function, kMaxDynamicSharedBytes,
                                     device.sharedBytes);
  if (!result)
    return function;
  driver.moduleUnload(module);
  return driver.check(result, "loading " + binary.name);
}

Expected<cuda::Handle> Kernel::load(const cuda::Device &device) const {
  std::tuple key(device.ordinal, xxh3_64bits(binary.code),
                 xxh3_64bits(binary.ptx));
  static std::mutex loading;
  static auto &functions = *new DenseMap<decltype(key), cuda::Handle>;
  std::lock_guard lock(loading);
  cuda::Handle &function = functions[key];
  if (!function)
    if (Error error = loadFunction(binary, device).moveInto(function))
      return error;
  return function;
}

Expected<Kernel::HostFunction> Kernel::loadOnHost() {
  findHostThreads();
  std::lock_guard lock(mutex);
  if (!hostCode.base()) {
    if (StringRef missing = findMissingFeature(binary.features);
        !missing.empty())
      return fail(BMM_SYSTEM_FAILURE, "{0} needs the CPU feature {1}",
                  binary.name, missing);
    if (uint64_t(binary.entry) >= binary.code.size())
      return fail(BMM_INVALID_PROGRAM, "{0} has no host code", binary.name);

    using sys::Memory;
    std::error_code error;
    sys::OwningMemoryBlock block(Memory::allocateMappedMemory(
        binary.code.size(), nullptr, Memory::MF_READ | Memory::MF_WRITE,
        error));
    if (!error) {
      copy(binary.code, static_cast<char *>(block.base()));
      error = Memory::protectMappedMemory(block.getMemoryBlock(),
                                          Memory::MF_READ | Memory::MF_EXEC);
    }
    if (error)
      return fail(BMM_SYSTEM_FAILURE, "cannot map {0}: {1}", binary.name,
                  error.message());
    hostCode = std::move(block);
  }
  return reinterpret_cast<HostFunction>(static_cast<char *>(hostCode.base()) +
                                        binary.entry);
}
