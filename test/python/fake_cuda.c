// A stand-in for libcuda.so.1 that runs nothing, and refuses each call that
// breaks a rule of cuda.h. It is compiled against that header, so it reads our
// restated types and constants as the real driver would.

#include <cuda.h>
#include <elf.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Tests set these, and read the counts.
int fakeVersion = 13000, fakeCapability = 90, fakeSharedBytes = 227 << 10;
int fakeLoadResult;
int fakeLoads, fakeLaunches, fakeLaunchDevice, fakeLaunchCores;
int fakeLaunchBlocks, fakeLaunchCluster;
// The graphs that are alive, and the kernels that have run in one.
int fakeGraphs, fakeReplayed, fakeInstantiateResult;
// While this is set, no work on any stream ends.
atomic_int fakeBusy;
atomic_int fakeEvents, fakeWaits, fakeCapturing;

#define REQUIRE(rule)                                                          \
  do {                                                                         \
    if (!(rule)) {                                                             \
      fprintf(stderr, "%s needs %s\n", __func__, #rule);                       \
      return CUDA_ERROR_INVALID_VALUE;                                         \
    }                                                                          \
  } while (0)

// A CUdevice is a handle, which need not equal its ordinal.
enum { kDevices = 2, kFirstHandle = 100, kCores = 132, kContexts = 16 };

// Contexts have a stream each. One that is dead has the id 0, and a new one may
// take its place.
struct CUctx_st {
  int ordinal, cores, largestCluster;
  unsigned long long id;
};
struct CUstream_st {
  CUcontext context;
};
struct CUevent_st {
  CUcontext context;
  unsigned long long contextId;
};
struct CUfunc_st {
  unsigned long long contextId;
  unsigned sharedBytes;
  int cluster;
};
struct CUkern_st {
  struct CUfunc_st functions[kContexts];
  int cluster;
};
struct CUlib_st {
  struct CUkern_st kernel;
};

// The first are the primary ones.
static struct CUctx_st contexts[kContexts];
static struct CUstream_st streams[kContexts];
static _Thread_local CUcontext current;
static _Thread_local CUstreamCaptureMode captureMode;

static CUcontext start(int slot, int ordinal, int cores, int largestCluster) {
  static unsigned long long ids;
  contexts[slot] = (struct CUctx_st){ordinal, cores, largestCluster, ++ids};
  return streams[slot].context = &contexts[slot];
}

static int isAlive(CUcontext context) {
  return context >= contexts && context < contexts + kContexts && context->id;
}

static CUcontext getContext(CUstream stream) {
  return stream <= CU_STREAM_PER_THREAD ? current : stream->context;
}

// Tests make and destroy contexts with these.
CUcontext fakeCreate(int ordinal, int cores, int largestCluster) {
  int slot = kDevices;
  while (contexts[slot].id)
    ++slot;
  return start(slot, ordinal, cores, largestCluster);
}
CUstream fakeGetStream(CUcontext context) {
  return &streams[context - contexts];
}
void fakeDestroy(CUcontext context) { context->id = 0; }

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
      [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = kCores,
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
  int ordinal = device - kFirstHandle;
  *context = contexts[ordinal].id ? &contexts[ordinal]
                                  : start(ordinal, ordinal, kCores, 8);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
  if (!isAlive(context))
    return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  *id = context->id;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
  REQUIRE(isAlive(current));
  *device = kFirstHandle + current->ordinal;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevResource(CUcontext context, CUdevResource *resource,
                             CUdevResourceType type) {
  REQUIRE(isAlive(context) && type == CU_DEV_RESOURCE_TYPE_SM);
  *resource = (CUdevResource){.type = type, .sm.smCount = context->cores};
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
  *context = getContext(stream);
  return *context ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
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
  CUstreamCaptureMode before = captureMode;
  captureMode = *mode;
  *mode = before;
  REQUIRE(captureMode == CU_STREAM_CAPTURE_MODE_RELAXED ||
          before == CU_STREAM_CAPTURE_MODE_RELAXED);
  return CUDA_SUCCESS;
}

// The blocks in a cluster of a cubin's kernel. They follow the header of the
// attribute EIATTR_CTA_PER_CLUSTER, and all sections precede their table.
static int findCluster(const char *cubin) {
  const char *end = cubin + ((const Elf64_Ehdr *)cubin)->e_shoff;
  for (const char *at = cubin; at < end; at += 4)
    if (!memcmp(at, "\x04\x3d\x0c\x00", 4))
      return at[4];
  return 0;
}

// It has no assembler, so a kernel that ptxas refused is refused here too.
CUresult cuLibraryLoadData(CUlibrary *library, const void *image,
                           CUjit_option *jitOptions, void **jitValues,
                           unsigned numJitOptions, CUlibraryOption *options,
                           void **values, unsigned numOptions) {
  if (fakeLoadResult)
    return fakeLoadResult;
  REQUIRE(!numJitOptions && !numOptions && memcmp(image, ELFMAG, SELFMAG) == 0);
  *library = calloc(1, sizeof **library);
  (*library)->kernel.cluster = findCluster(image);
  ++fakeLoads;
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary library,
                            const char *name) {
  *kernel = &library->kernel;
  return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *function, CUkernel kernel) {
  REQUIRE(isAlive(current));
  *function = &kernel->functions[current - contexts];
  if ((*function)->contextId != current->id)
    **function = (struct CUfunc_st){current->id, 48 << 10, kernel->cluster};
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute,
                            CUfunction function) {
  REQUIRE(attribute == CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
  *value = function->cluster;
  return CUDA_SUCCESS;
}

CUresult cuOccupancyMaxActiveClusters(int *count, CUfunction function,
                                      const CUlaunchConfig *config) {
  REQUIRE(isAlive(current) && function->contextId == current->id);
  REQUIRE(function->cluster && config->gridDimX % function->cluster == 0);
  *count = function->cluster <= current->largestCluster;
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
  REQUIRE(isAlive(current) && function->contextId == current->id);
  REQUIRE(getContext(config->hStream) == current);
  REQUIRE(function->cluster <= current->largestCluster);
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
  fakeLaunchCores = current->cores;
  fakeLaunchBlocks = config->gridDimX;
  fakeLaunchCluster = function->cluster;
  return CUDA_SUCCESS;
}

// A graph is a line of kernels, and a node its place there.
struct CUgraph_st {
  intptr_t nodes, edges;
};
struct CUgraphExec_st {
  intptr_t nodes;
  unsigned long long contextId;
};

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
  *graph = calloc(1, sizeof **graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph,
                              const CUgraphNode *before, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS *kernel) {
  REQUIRE(isAlive(current) && kernel->func->contextId == current->id);
  REQUIRE(kernel->gridDimX >= 1 && kernel->gridDimY * kernel->gridDimZ == 1);
  REQUIRE(kernel->blockDimX >= 1 && kernel->blockDimY * kernel->blockDimZ == 1);
  REQUIRE(kernel->sharedMemBytes <= kernel->func->sharedBytes);
  REQUIRE(kernel->kernelParams && !kernel->extra && !kernel->kern && !count);
  *node = (CUgraphNode)++graph->nodes;
  return CUDA_SUCCESS;
}

CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode *from,
                                   const CUgraphNode *to,
                                   const CUgraphEdgeData *edge, size_t count) {
  REQUIRE(count == 1 && (intptr_t)*from == ++graph->edges &&
          (intptr_t)*to == graph->edges + 1 && !edge->to_port);
  REQUIRE(fakeCapability >= 90
              ? edge->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC &&
                    edge->from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC
              : !edge->type && !edge->from_port);
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
  REQUIRE(graph->nodes == graph->edges + 1);
  REQUIRE(captureMode == CU_STREAM_CAPTURE_MODE_RELAXED);
  if (fakeInstantiateResult)
    return fakeInstantiateResult;
  *executable = malloc(sizeof **executable);
  **executable = (struct CUgraphExec_st){graph->nodes, current->id};
  ++fakeGraphs;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  free(graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  REQUIRE(getContext(stream)->id == executable->contextId && !fakeCapturing);
  fakeReplayed += (int)executable->nodes;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  REQUIRE(isAlive(current) && executable->contextId == current->id);
  free(executable);
  --fakeGraphs;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  *status = fakeCapturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                          : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  REQUIRE(isAlive(current));
  *event = malloc(sizeof **event);
  **event = (struct CUevent_st){current, current->id};
  ++fakeEvents;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  REQUIRE(event->context == getContext(stream));
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  REQUIRE(isAlive(getContext(stream)) && !flags);
  ++fakeWaits;
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  REQUIRE(captureMode == CU_STREAM_CAPTURE_MODE_RELAXED);
  while (fakeBusy)
    usleep(1000);
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  // The real driver would read freed memory.
  if (event->context->id != event->contextId)
    abort();
  free(event);
  --fakeEvents;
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
UNSUPPORTED(cuEventElapsedTime) UNSUPPORTED(cuLibraryUnload)
UNSUPPORTED(cuMemAlloc_v2) UNSUPPORTED(cuMemFree_v2) UNSUPPORTED(cuMemcpy)
UNSUPPORTED(cuMemcpyAsync) UNSUPPORTED(cuStreamBeginCapture_v2)
UNSUPPORTED(cuStreamCreate) UNSUPPORTED(cuStreamDestroy_v2)
UNSUPPORTED(cuStreamEndCapture)
