// A stand-in for libcuda.so.1 that runs nothing, and refuses each call that
// breaks a rule of cuda.h. It is compiled against that header, so it reads our
// restated types and constants as the real driver would.

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Tests set these, and read the counts.
int fakeVersion = 13000, fakeCapability = 90, fakeSharedBytes = 227 << 10;
int fakeLoadResult;
int fakeLoads, fakeLaunches, fakeLaunchDevice;

#define REQUIRE(rule)                                                          \
  do {                                                                         \
    if (!(rule)) {                                                             \
      fprintf(stderr, "%s needs %s\n", __func__, #rule);                       \
      return CUDA_ERROR_INVALID_VALUE;                                         \
    }                                                                          \
  } while (0)

// A CUdevice is a handle, which need not equal its ordinal.
enum { kDevices = 2, kFirstHandle = 100 };

struct CUctx_st {
  int ordinal;
};
struct CUfunc_st {
  CUcontext context;
  unsigned sharedBytes;
};
struct CUmod_st {
  struct CUfunc_st function;
};

static struct CUctx_st contexts[kDevices] = {{0}, {1}};
static _Thread_local CUcontext current;

CUresult cuInit(unsigned flags) {
  REQUIRE(flags == 0);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "refused";
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
  *version = fakeVersion;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = kFirstHandle + ordinal;
  return (unsigned)ordinal < kDevices ? CUDA_SUCCESS
                                      : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  snprintf(name, size, "Fake GPU %d", device - kFirstHandle);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device) {
  const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
      [CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1980000,
      [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 132,
      [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE] = 2619000,
      [CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH] = 5120,
      [CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE] = 50 << 20,
      [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = fakeCapability / 10,
      [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR] = fakeCapability % 10,
      [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] =
          fakeSharedBytes};
  REQUIRE(device >= kFirstHandle && attribute < CU_DEVICE_ATTRIBUTE_MAX);
  REQUIRE(values[attribute] ||
          attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  *value = values[attribute];
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  REQUIRE(device >= kFirstHandle);
  *context = &contexts[device - kFirstHandle];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = current;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current = context;
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  static _Thread_local CUstreamCaptureMode own;
  CUstreamCaptureMode before = own;
  own = *mode;
  *mode = before;
  REQUIRE(own == CU_STREAM_CAPTURE_MODE_RELAXED ||
          before == CU_STREAM_CAPTURE_MODE_RELAXED);
  return CUDA_SUCCESS;
}

// It has no assembler, so a kernel that ptxas refused is refused here too.
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  if (fakeLoadResult)
    return fakeLoadResult;
  REQUIRE(current && memcmp(image, "\177ELF", 4) == 0);
  *module = malloc(sizeof **module);
  (*module)->function = (struct CUfunc_st){current, 48 << 10};
  ++fakeLoads;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  *function = &module->function;
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute,
                            int value) {
  REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  REQUIRE(value <= fakeSharedBytes);
  function->sharedBytes = value;
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          void **parameters, void **extra) {
  REQUIRE(function->context == current);
  REQUIRE(config->gridDimX >= 1 && config->gridDimX <= INT32_MAX);
  REQUIRE(config->gridDimY == 1 && config->gridDimZ == 1);
  REQUIRE(config->blockDimX >= 1 && config->blockDimX <= 1024);
  REQUIRE(config->blockDimY == 1 && config->blockDimZ == 1);
  REQUIRE(config->sharedMemBytes <= function->sharedBytes);
  REQUIRE(parameters && !extra && config->numAttrs <= (fakeCapability >= 90));
  REQUIRE(!config->numAttrs ||
          (config->attrs->id ==
               CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
           config->attrs->value.programmaticStreamSerializationAllowed == 1));
  ++fakeLaunches;
  fakeLaunchDevice = current->ordinal;
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
    const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
    const cuuint32_t *steps, CUtensorMapInterleave interleave,
    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
    CUtensorMapFloatOOBfill fill) {
  unsigned bytes = type == CU_TENSOR_MAP_DATA_TYPE_UINT8      ? 1
                   : type == CU_TENSOR_MAP_DATA_TYPE_UINT16   ? 2
                   : type == CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 ? 4
                                                              : 0;
  REQUIRE(fakeCapability >= 90 && bytes && rank >= 1 && rank <= 5);
  REQUIRE((uintptr_t)map % 64 == 0 && (uintptr_t)address % 16 == 0);
  for (unsigned dim = 0; dim < rank; ++dim) {
    REQUIRE(sizes[dim] >= 1 && sizes[dim] <= 1ull << 32);
    REQUIRE(box[dim] >= 1 && box[dim] <= 256 && steps[dim] == 1);
    REQUIRE(!dim || (strides[dim - 1] % 16 == 0 && !(strides[dim - 1] >> 40)));
  }
  REQUIRE(box[0] * bytes % 16 == 0 && swizzle <= CU_TENSOR_MAP_SWIZZLE_128B);
  REQUIRE(!swizzle || box[0] * bytes <= 16u << swizzle);
  REQUIRE(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE);
  REQUIRE(promotion == CU_TENSOR_MAP_L2_PROMOTION_L2_128B);
  REQUIRE(fill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return CUDA_SUCCESS;
}

// The runtime looks these up, but only the tuner and the tools call them.
#define UNSUPPORTED(name)                                                      \
  CUresult fake##name(void) __asm__(#name);                                    \
  CUresult fake##name(void) { return CUDA_ERROR_NOT_SUPPORTED; }
// clang-format off
UNSUPPORTED(cuCtxSynchronize) UNSUPPORTED(cuDeviceGetCount)
UNSUPPORTED(cuEventCreate) UNSUPPORTED(cuEventDestroy_v2)
UNSUPPORTED(cuEventElapsedTime) UNSUPPORTED(cuEventRecord)
UNSUPPORTED(cuEventSynchronize) UNSUPPORTED(cuGraphDestroy)
UNSUPPORTED(cuGraphExecDestroy) UNSUPPORTED(cuGraphInstantiateWithFlags)
UNSUPPORTED(cuGraphLaunch) UNSUPPORTED(cuMemAlloc_v2) UNSUPPORTED(cuMemFree_v2)
UNSUPPORTED(cuMemcpy) UNSUPPORTED(cuMemcpyAsync) UNSUPPORTED(cuModuleUnload)
UNSUPPORTED(cuStreamBeginCapture_v2) UNSUPPORTED(cuStreamCreate)
UNSUPPORTED(cuStreamDestroy_v2) UNSUPPORTED(cuStreamEndCapture)
