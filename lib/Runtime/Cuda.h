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
/// A context, library, kernel, function, stream or event.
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

/// A CUDA_KERNEL_NODE_PARAMS.
struct KernelNode {
  Handle function;
  unsigned grid[3], block[3], sharedBytes;
  void **parameters, **extra;
  Handle kernel, context;
};

/// A CUgraphEdgeData.
struct Edge {
  uint8_t fromPort, toPort, type, reserved[5];
};

/// The multiprocessors that a context has: a CUdevResource.
struct Resource {
  int type;
  char padding[92];
  int cores;
  char rest[156];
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
  X(ctxGetId, cuCtxGetId, Handle, uint64_t *)                                  \
  X(ctxGetDevice, cuCtxGetDevice, int *)                                       \
  X(ctxSynchronize, cuCtxSynchronize, void)                                    \
  X(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode, int *)             \
  X(libraryLoad, cuLibraryLoadData, Handle *, const void *, int *, void **,    \
    unsigned, int *, void **, unsigned)                                        \
  X(libraryUnload, cuLibraryUnload, Handle)                                    \
  X(libraryGetKernel, cuLibraryGetKernel, Handle *, Handle, const char *)      \
  X(kernelGetFunction, cuKernelGetFunction, Handle *, Handle)                  \
  X(funcGetAttribute, cuFuncGetAttribute, int *, int, Handle)                  \
  X(countClusters, cuOccupancyMaxActiveClusters, int *, Handle,                \
    const LaunchConfig *)                                                      \
  X(funcSetAttribute, cuFuncSetAttribute, Handle, int, int)                    \
  X(launchKernel, cuLaunchKernelEx, const LaunchConfig *, Handle, void **,     \
    void **)                                                                   \
  X(tensorMapEncode, cuTensorMapEncodeTiled, TensorMap *, int, uint32_t,       \
    void *, const uint64_t *, const uint64_t *, const uint32_t *,              \
    const uint32_t *, int, int, int, int)                                      \
  X(streamCreate, cuStreamCreate, Handle *, unsigned)                          \
  X(streamDestroy, cuStreamDestroy_v2, Handle)                                 \
  X(streamGetCtx, cuStreamGetCtx, Handle, Handle *)                            \
  X(streamWaitEvent, cuStreamWaitEvent, Handle, Handle, unsigned)              \
  X(isCapturing, cuStreamIsCapturing, Handle, int *)                           \
  X(beginCapture, cuStreamBeginCapture_v2, Handle, int)                        \
  X(endCapture, cuStreamEndCapture, Handle, Handle *)                          \
  X(graphCreate, cuGraphCreate, Handle *, unsigned)                            \
  X(graphAddKernel, cuGraphAddKernelNode_v2, Handle *, Handle, const Handle *, \
    size_t, const KernelNode *)                                                \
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
  /// Null before CUDA 12.4, which brought green contexts.
  Result (*ctxGetResource)(Handle, Resource *, int);

  /// Null before CUDA 12.3.
  Result (*graphAddEdges)(Handle, const Handle *, const Handle *, const Edge *,
                          size_t);

  /// 13000 for CUDA 13.0.
  int version;
  /// As in "13.0".
  std::string getVersionName() const;

  /// An error that says what failed while `doing` what, unless `result` is 0.
  llvm::Error check(Result result, const llvm::Twine &doing) const;
};

/// A GPU, as one context has it. A context that is reset, or made anew at the
/// same address, is another Device, so what is bound to a dead one is never
/// found again. The object itself lives as long as the process.
struct Device {
  /// Where work on `stream` runs; null for the CPU. A default stream is that of
  /// the thread's current context if this is on the GPU `where`, and else that
  /// of the primary one. Managed memory suits any GPU.
  static llvm::Expected<const Device *> find(DLDevice where,
                                             Handle stream = nullptr);

  const Driver &driver;
  Handle context;
  uint64_t contextId;
  int ordinal;
  std::string name;
  int capability, cores, mhz, l2Bytes, gbPerS, sharedBytes;
  /// The part of `cores` that the context may use.
  int ownCores;

  bool isPartition() const { return ownCores < cores; }
  bool isAlive() const;

  /// "sm_90a" on Hopper, else "sm_NN".
  std::string getArchitecture() const;
};

/// Makes a device's context current, and restores the thread's own afterwards.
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
