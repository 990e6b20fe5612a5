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

/// Gives a CUkernel, which belongs to no context: the driver loads it into each
/// one that asks, and so also into one that has been reset.
static cuda::Result loadImage(const cuda::Driver &driver,
                              const std::string &image, const std::string &name,
                              cuda::Handle &kernel) {
  cuda::Handle library = nullptr, found = nullptr, function = nullptr;
  if (cuda::Result result = driver.libraryLoad(&library, image.c_str(), nullptr,
                                               nullptr, 0, nullptr, nullptr, 0))
    return result;
  cuda::Result result = driver.libraryGetKernel(&found, library, name.c_str());
  // Only this tells whether the image suits the current context's GPU.
  result = result ? result : driver.kernelGetFunction(&function, found);
  if (result)
    driver.libraryUnload(library);
  else
    kernel = found;
  return result;
}

Expected<cuda::Handle> Kernel::load(const cuda::Device &device) const {
  const cuda::Driver &driver = device.driver;
  std::tuple key(device.ordinal, xxh3_64bits(binary.code),
                 xxh3_64bits(binary.ptx));
  static std::mutex loading;
  static auto &kernels = *new DenseMap<decltype(key), cuda::Handle>;
  std::lock_guard lock(loading);
  cuda::SetUpScope scope(device);
  cuda::Handle &kernel = kernels[key], function = nullptr;
  cuda::Result result = kernel ? 0 : cuda::kNoBinaryForGpu;
  for (const std::string *image : {&binary.code, &binary.ptx})
    if (result && !image->empty())
      result = loadImage(driver, *image, binary.name, kernel);
  if (result == cuda::kUnsupportedPtxVersion)
    return fail(BMM_SYSTEM_FAILURE,
                "{0} is PTX {1}, which is too new for this driver of CUDA {2}",
                binary.name,
                getToken(StringRef(binary.ptx).split(".version").second).first,
                driver.getVersionName());

  constexpr int kMaxDynamicSharedBytes = 8;
  if (!result)
    result = driver.kernelGetFunction(&function, kernel);
  if (!result)
    result = driver.funcSetAttribute(function, kMaxDynamicSharedBytes,
                                     device.sharedBytes);
  if (Error error = driver.check(result, "loading " + binary.name))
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
