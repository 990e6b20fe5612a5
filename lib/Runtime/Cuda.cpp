//===- Cuda.cpp - The CUDA driver, opened at run time ---------------------===//

#include "lib/Runtime/Cuda.h"

#include "llvm/ADT/DenseMap.h"

#include <dlfcn.h>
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
  driver.ctxGetResource = reinterpret_cast<decltype(driver.ctxGetResource)>(
      dlsym(library, "cuCtxGetDevResource"));
  driver.graphAddEdges = reinterpret_cast<decltype(driver.graphAddEdges)>(
      dlsym(library, "cuGraphAddDependencies_v2"));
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

/// Fills in all that follows from `device.context`.
static Result describe(Device &device) {
  const Driver &driver = device.driver;
  DeviceScope scope(device);
  int handle = 0;
  if (Result result = driver.ctxGetDevice(&handle))
    return result;
  for (int other = 0;
       !driver.deviceGet(&other, device.ordinal) && other != handle;)
    ++device.ordinal;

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

  constexpr int kMultiprocessors = 1;
  Resource own{};
  if (driver.ctxGetResource)
    driver.ctxGetResource(device.context, &own, kMultiprocessors);
  device.ownCores = own.cores ? own.cores : device.cores;
  return 0;
}

namespace {
/// All the contexts that calls have come from.
class Contexts {
public:
  Expected<const Device *> find(DLDevice where, Handle stream) {
    std::lock_guard lock(mutex);
    if (!driver.version)
      if (Error error = openDriver().moveInto(driver))
        return error;
    // The null stream, CU_STREAM_LEGACY and CU_STREAM_PER_THREAD are in every
    // context, and a thread need not have one.
    bool implicit = reinterpret_cast<uintptr_t>(stream) <= 2;
    Handle context = nullptr;
    const Device *own = (implicit ? driver.ctxGetCurrent(&context)
                                  : driver.streamGetCtx(stream, &context))
                            ? nullptr
                            : lookUp(context);
    if (own && (where.device_type == kDLCUDAManaged ||
                where.device_id == own->ordinal))
      return own;
    if (implicit)
      return findPrimary(where.device_id);
    if (!own)
      return fail(BMM_INVALID_ARGUMENT, "the stream has no live context");
    return fail(BMM_INVALID_ARGUMENT,
                "the arguments are on cuda:{0}, but the stream is on cuda:{1}",
                where.device_id, own->ordinal);
  }

private:
  /// Null if `context` has been destroyed.
  const Device *lookUp(Handle context) {
    uint64_t id = 0;
    if (!context || driver.ctxGetId(context, &id))
      return nullptr;
    if (const Device *known = devices.lookup({context, id}))
      return known;
    Device device{driver, context, id};
    return describe(device) ? nullptr
                            : devices[{context, id}] = new Device(device);
  }

  Expected<const Device *> findPrimary(int64_t ordinal) {
    if (const Device *known = primaries.lookup(ordinal);
        known && known->isAlive())
      return known;
    // After a reset, this also starts the context again.
    int handle = 0;
    Handle context = nullptr;
    Result result = driver.deviceGet(&handle, int(ordinal));
    if (Error error = driver.check(
            result ? result : driver.primaryCtxRetain(&context, handle),
            "opening cuda:" + Twine(ordinal)))
      return error;
    if (const Device *device = lookUp(context))
      return primaries[ordinal] = device;
    return fail(BMM_SYSTEM_FAILURE, "cuda:{0} has no live context", ordinal);
  }

  std::mutex mutex;
  Driver driver{};
  DenseMap<std::pair<Handle, uint64_t>, const Device *> devices;
  DenseMap<int64_t, const Device *> primaries;
};
} // namespace

Expected<const Device *> Device::find(DLDevice where, Handle stream) {
  if (where.device_type == kDLCPU)
    return nullptr;
  static auto &contexts = *new Contexts;
  return contexts.find(where, stream);
}

bool Device::isAlive() const {
  uint64_t id = 0;
  return !driver.ctxGetId(context, &id) && id == contextId;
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
