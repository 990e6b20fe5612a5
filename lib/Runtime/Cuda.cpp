//===- Cuda.cpp - The CUDA driver, opened at run time ---------------------===//

#include "lib/Runtime/Cuda.h"

#include <dlfcn.h>
#include <map>
#include <mutex>

using namespace bmmjit;
using namespace bmmjit::cuda;
using namespace llvm;

/// Values of CUdevice_attribute.
enum DeviceAttribute : int {
  ClockKhz = 13,
  Multiprocessors = 16,
  MemoryClockKhz = 36,
  MemoryBusBits = 37,
  L2Bytes = 38,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
  MaxSharedBytes = 97,
};

Error Driver::check(Result result, const Twine &doing) const {
  if (result == 0)
    return Error::success();
  const char *text = nullptr;
  getErrorString(result, &text);
  return fail(result == kOutOfMemory ? BMM_OUT_OF_MEMORY : BMM_SYSTEM_FAILURE,
              "CUDA error {0} ({1}) while {2}", result, text ? text : "unknown",
              doing.str());
}

std::string Driver::getVersionName() const {
  return formatv("{0}.{1}", version / 1000, version % 1000 / 10);
}

static Expected<Driver> openDriver() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return fail(BMM_SYSTEM_FAILURE, "no CUDA driver: {0}", dlerror());
  Driver driver{};
  const char *missing = nullptr;
#define BMM_RESOLVE(member, symbol, ...)                                       \
  driver.member =                                                              \
      reinterpret_cast<decltype(driver.member)>(dlsym(library, #symbol));      \
  missing = driver.member ? missing : #symbol;
  BMM_CUDA_FUNCTIONS(BMM_RESOLVE)
#undef BMM_RESOLVE
  if (driver.driverGetVersion)
    driver.driverGetVersion(&driver.version);
  if (driver.version < 12000)
    return fail(BMM_SYSTEM_FAILURE,
                "the driver is of CUDA {0}, but our PTX 8.0 needs one of CUDA "
                "12.0 or newer",
                driver.getVersionName());
  if (missing)
    return fail(BMM_SYSTEM_FAILURE, "the CUDA driver lacks {0}", missing);
  if (Error error = driver.check(driver.init(0), "starting the driver"))
    return error;
  return driver;
}

Expected<const Device *> Device::find(DLDevice where) {
  if (where.device_type == kDLCPU)
    return nullptr;
  int ordinal = where.device_id;
  static std::mutex mutex;
  static Driver driver;
  static auto &devices = *new std::map<int, Device>;
  std::lock_guard lock(mutex);
  if (auto known = devices.find(ordinal); known != devices.end())
    return &known->second;
  if (!driver.version)
    if (Error error = openDriver().moveInto(driver))
      return error;

  Device device{driver, ordinal};
  int handle = 0;
  Result result = driver.deviceGet(&handle, ordinal);
  if (Error error = driver.check(
          result ? result : driver.primaryCtxRetain(&device.context, handle),
          "opening cuda:" + Twine(ordinal)))
    return error;
  // A figure that the driver does not give stays 0, which means "the usual".
  auto query = [&](DeviceAttribute attribute) {
    int value = 0;
    driver.deviceGetAttribute(&value, attribute, handle);
    return value;
  };
  char name[256] = {};
  driver.deviceGetName(name, sizeof name, handle);
  device.name = name;
  device.capability = query(CapabilityMajor) * 10 + query(CapabilityMinor);
  device.cores = query(Multiprocessors);
  device.mhz = query(ClockKhz) / 1000;
  device.l2Bytes = query(L2Bytes);
  device.gbPerS =
      query(MemoryClockKhz) / 1000 * (query(MemoryBusBits) / 4) / 1000;
  device.sharedBytes = query(MaxSharedBytes);
  return &devices.emplace(ordinal, device).first->second;
}

std::string Device::getArchitecture() const {
  return formatv("sm_{0}{1}", capability, capability == 90 ? "a" : "");
}

DeviceScope::DeviceScope(const Device &device) : device(device) {
  device.driver.ctxGetCurrent(&previous);
  if (previous != device.context)
    device.driver.ctxSetCurrent(device.context);
}

DeviceScope::~DeviceScope() {
  if (previous != device.context)
    device.driver.ctxSetCurrent(previous);
}
