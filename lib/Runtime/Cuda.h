//===- Cuda.h - The CUDA driver, opened at run time -------------*- C++ -*-===//
//
// The few types and constants of cuda.h that we need are restated here, so that
// neither building nor importing needs CUDA.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_LIB_RUNTIME_CUDA_H
#define BMM_LIB_RUNTIME_CUDA_H

#include "lib/Runtime/Report.h"

namespace bmmjit::cuda {

using Result = int;
/// A context, module, function or stream.
using Handle = void *;

/// Values of CUresult.
constexpr Result kOutOfMemory = 2, kNoBinaryForGpu = 209,
                 kUnsupportedPtxVersion = 222;
/// A value of CUstreamCaptureMode.
constexpr int kRelaxedCapture = 2;

struct alignas(64) TensorMap {
  char opaque[128];
};

struct LaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct LaunchConfig {
  unsigned grid[3], block[3], sharedBytes;
  Handle stream;
  LaunchAttribute *attributes;
  unsigned numAttributes;
};

// The member, the library's symbol, and the parameters.
// clang-format off
#define BMM_CUDA_FUNCTIONS(X)                                                  \
  X(init, cuInit, unsigned)                                                    \
  X(getErrorString, cuGetErrorString, Result, const char **)                   \
  X(driverGetVersion, cuDriverGetVersion, int *)                               \
  X(deviceGet, cuDeviceGet, int *, int)                                        \
  X(deviceGetCount, cuDeviceGetCount, int *)                                   \
  X(deviceGetName, cuDeviceGetName, char *, int, int)                          \
  X(deviceGetAttribute, cuDeviceGetAttribute, int *, int, int)                 \
  X(primaryCtxRetain, cuDevicePrimaryCtxRetain, Handle *, int)                 \
  X(ctxGetCurrent, cuCtxGetCurrent, Handle *)                                  \
  X(ctxSetCurrent, cuCtxSetCurrent, Handle)                                    \
  X(ctxSynchronize, cuCtxSynchronize, void)                                    \
  X(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode, int *)             \
  X(moduleLoadData, cuModuleLoadData, Handle *, const void *)                  \
  X(moduleUnload, cuModuleUnload, Handle)                                      \
  X(moduleGetFunction, cuModuleGetFunction, Handle *, Handle, const char *)    \
  X(funcSetAttribute, cuFuncSetAttribute, Handle, int, int)                    \
  X(launchKernel, cuLaunchKernelEx, const LaunchConfig *, Handle, void **,     \
    void **)                                                                   \
  X(tensorMapEncode, cuTensorMapEncodeTiled, TensorMap *, int, uint32_t,       \
    void *, const uint64_t *, const uint64_t *, const uint32_t *,              \
    const uint32_t *, int, int, int, int)                                      \
  X(streamCreate, cuStreamCreate, Handle *, unsigned)                          \
  X(streamDestroy, cuStreamDestroy_v2, Handle)                                 \
  X(beginCapture, cuStreamBeginCapture_v2, Handle, int)                        \
  X(endCapture, cuStreamEndCapture, Handle, Handle *)                          \
  X(graphInstantiate, cuGraphInstantiateWithFlags, Handle *, Handle, uint64_t) \
  X(graphLaunch, cuGraphLaunch, Handle, Handle)                                \
  X(graphDestroy, cuGraphDestroy, Handle)                                      \
  X(graphExecDestroy, cuGraphExecDestroy, Handle)                              \
  X(eventCreate, cuEventCreate, Handle *, unsigned)                            \
  X(eventRecord, cuEventRecord, Handle, Handle)                                \
  X(eventSynchronize, cuEventSynchronize, Handle)                              \
  X(eventElapsed, cuEventElapsedTime, float *, Handle, Handle)                 \
  X(eventDestroy, cuEventDestroy_v2, Handle)                                   \
  X(memcpyAsync, cuMemcpyAsync, void *, const void *, size_t, Handle)          \
  X(memAlloc, cuMemAlloc_v2, void **, size_t)                                  \
  X(memFree, cuMemFree_v2, void *)                                             \
  X(memcpy, cuMemcpy, void *, const void *, size_t)
// clang-format on

struct Driver {
#define BMM_DECLARE(member, symbol, ...) Result (*member)(__VA_ARGS__);
  BMM_CUDA_FUNCTIONS(BMM_DECLARE)
#undef BMM_DECLARE

  /// 13000 for CUDA 13.0.
  int version;
  /// As in "13.0".
  std::string getVersionName() const;

  /// An error that says what failed while `doing` what, unless `result` is 0.
  llvm::Error check(Result result, const llvm::Twine &doing) const;
};

struct Device {
  /// Null for the CPU. The driver is opened on first use, and a device lives as
  /// long as the process.
  static llvm::Expected<const Device *> find(DLDevice where);

  const Driver &driver;
  int ordinal;
  /// The primary context, which the CUDA runtime and all frameworks use.
  Handle context;
  std::string name;
  int capability, cores, mhz, l2Bytes, gbPerS, sharedBytes;

  /// "sm_90a" on Hopper, else "sm_NN".
  std::string getArchitecture() const;
};

/// Makes a device current, and restores the thread's own afterwards.
class DeviceScope {
public:
  explicit DeviceScope(const Device &device);
  ~DeviceScope();
  DeviceScope(const DeviceScope &) = delete;
  DeviceScope &operator=(const DeviceScope &) = delete;

private:
  const Device &device;
  Handle previous = nullptr;
};

/// Also allows the calls that are illegal while a stream is being captured,
/// which is when a first call may come.
class SetUpScope : DeviceScope {
public:
  explicit SetUpScope(const Device &device)
      : DeviceScope(device), driver(device.driver) {
    driver.exchangeCaptureMode(&mode);
  }
  ~SetUpScope() { driver.exchangeCaptureMode(&mode); }

private:
  const Driver &driver;
  int mode = kRelaxedCapture;
};

} // namespace bmmjit::cuda

#endif // BMM_LIB_RUNTIME_CUDA_H
