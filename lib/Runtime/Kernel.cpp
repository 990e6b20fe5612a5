//===- Kernel.cpp - A binary, loaded where it is needed -------------------===//

#include "lib/Runtime/Kernel.h"

#include "lib/Runtime/Threads.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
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

Expected<cuda::Handle> Kernel::load(const cuda::Device &device) {
  std::lock_guard lock(mutex);
  if (cuda::Handle function = functions.lookup(device.ordinal))
    return function;
  const cuda::Driver &driver = device.driver;
  cuda::SetUpScope scope(device);

  constexpr cuda::Result kNoBinary = 209;
  cuda::Handle module = nullptr, function = nullptr;
  cuda::Result result = kNoBinary;
  for (const std::string *image : {&binary.code, &binary.ptx})
    if (result && !image->empty())
      result = driver.moduleLoadData(&module, image->c_str());
  if (!result)
    result = driver.moduleGetFunction(&function, module, binary.name.c_str());
  constexpr int kMaxDynamicSharedBytes = 8;
  if (!result)
    result = driver.funcSetAttribute(function, kMaxDynamicSharedBytes,
                                     device.sharedBytes);
  if (Error error = driver.check(result, "loading " + binary.name))
    return error;
  return functions[device.ordinal] = function;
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
