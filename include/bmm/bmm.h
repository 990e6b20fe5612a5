/*===- bmm.h - The C API of bmm-jit -------------------------------*- C -*-===*\
|*
|* Every function may be called from any thread, and one program may run on many
|* threads at once. A function that can fail returns an error, or NULL.
|*
|* libbmm has every function. libbmm_runtime, which only runs artifacts, lacks
|* those that are marked "Needs the compiler".
|*
\*===----------------------------------------------------------------------===*/

#ifndef BMM_BMM_H
#define BMM_BMM_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BMM_API __attribute__((visibility("default")))

/** Grows with each release that adds to this header. Nothing is ever removed
 * or changed while the libraries' names end in .so.1. */
#define BMM_API_VERSION 2

/** The BMM_API_VERSION of the library, which may be newer than the header. */
BMM_API int bmmGetApiVersion(void);

/** The library's version, as "major.minor.patch". */
BMM_API const char *bmmGetVersion(void);

/** Names a ptxas to try before the CUDA toolkit's. With none at all, the driver
 * assembles each kernel when a process loads it. Needs the compiler. */
BMM_API void bmmAddAssembler(const char *path);

/** Sets the most threads that a call on the CPU uses. 0 brings back the
 * default: BMM_NUM_THREADS, or else PyTorch's count if it is loaded, or else
 * the cores that the process may use. Results do not depend on it. */
BMM_API void bmmSetNumThreads(uint32_t count);
BMM_API uint32_t bmmGetNumThreads(void);

/*===-- Errors ------------------------------------------------------------===*/

typedef struct BmmError BmmError;

typedef enum {
  /** The IR, an artifact or an option is wrong, or cannot be compiled. */
  BMM_INVALID_PROGRAM = 1,
  /** The tensors of a call do not fit the program. */
  BMM_INVALID_ARGUMENT = 2,
  /** The caller's allocator returned NULL, or the system or GPU is full. */
  BMM_OUT_OF_MEMORY = 3,
  /** The driver, the assembler or the operating system refused. */
  BMM_SYSTEM_FAILURE = 4,
  /** On the CPU, an index among the data was out of range. The run stopped
   * there, and may have written to its destinations. Since version 2. */
  BMM_INDEX_OUT_OF_RANGE = 5,
} BmmErrorKind;

BMM_API BmmErrorKind bmmErrorGetKind(const BmmError *error);
/** Valid until the error is destroyed. */
BMM_API const char *bmmErrorGetMessage(const BmmError *error);
/** `error` may be NULL. */
BMM_API void bmmErrorDestroy(BmmError *error);

/*===-- Programs ----------------------------------------------------------===*/

typedef struct BmmProgram BmmProgram;

/** The names are "autotune", "bucket_rows", "entry", "exact_rounding",
 * "interpret", "matmul", "schedule", "size_classes", "split_k",
 * "split_precision" and "target". A flag's value is "true" or "false". */
typedef struct {
  const char *name;
  const char *value;
} BmmOption;

/** Parses and verifies MLIR text or bytecode. `name` is the file name that
 * messages show. Kernels are compiled, or found in the cache, by the first call
 * with each combination of sizes, strides, alignment and device. Needs the
 * compiler. */
BMM_API BmmError *bmmProgramCompile(const char *source, size_t size,
                                    const char *name, const BmmOption *options,
                                    size_t numOptions, BmmProgram **program);

/** Opens an artifact that `bmm-run --emit=artifact` wrote. The bytes are
 * copied. They hold machine code, so they must come from a trusted source. */
BMM_API BmmError *bmmProgramLoad(const void *artifact, size_t size,
                                 BmmProgram **program);

/** No other call on `program` may be in progress, but work that is queued on a
 * stream is not affected. `program` may be NULL. */
BMM_API void bmmProgramDestroy(BmmProgram *program);

BMM_API size_t bmmProgramGetNumArguments(const BmmProgram *program);
BMM_API size_t bmmProgramGetNumResults(const BmmProgram *program);

/** The argument that `result` is written over, as `bmm.result` says, or -1. The
 * allocator is not asked for such a result. Since version 2. */
BMM_API int64_t bmmProgramGetTiedArgument(const BmmProgram *program,
                                          size_t result);

/** The `index` with which a run asks for its scratch memory. */
#define BMM_WORKSPACE (-1)

/** Returns memory on `device` for a dense row-major tensor, aligned to 16
 * bytes, or NULL on failure; for an empty tensor NULL is no failure. It is
 * called once for each result in turn, and at most once for the workspace. The
 * caller owns all of it, and may reuse the workspace in stream order. */
typedef void *(*BmmAllocator)(void *context, int32_t index, DLDevice device,
                              DLDataType dtype, int32_t ndim,
                              const int64_t *shape);

/** Runs the program on the device that holds `arguments`, which may have any
 * strides. On a GPU it queues the work on `stream`, a CUstream, and returns
 * without waiting; such a call can be captured in a CUDA graph. It runs in the
 * stream's context. That of a default stream is the thread's current one, if it
 * is on the arguments' GPU, and else that GPU's primary one. Managed memory
 * suits any GPU. Integers must have the sign that the program reads. */
BMM_API BmmError *bmmProgramRun(BmmProgram *program, const DLTensor *arguments,
                                size_t numArguments, void *stream,
                                BmmAllocator allocate, void *context);

/** Like bmmProgramRun, but writes each result over a tensor of its type and
 * shape, and asks only for the workspace. That tensor may have any strides, and
 * overlap arguments; for an artifact it must be dense, aligned to 16 bytes and
 * apart from them. Since version 2. */
BMM_API BmmError *bmmProgramRunInto(BmmProgram *program,
                                    const DLTensor *arguments,
                                    size_t numArguments,
                                    const DLTensor *results, size_t numResults,
                                    void *stream, BmmAllocator allocate,
                                    void *context);

/** Compiles and loads what a run on `arguments` and the default stream needs.
 * No data is read. */
BMM_API BmmError *bmmProgramPrepare(BmmProgram *program,
                                    const DLTensor *arguments,
                                    size_t numArguments);

/** Prepares such a run, and gives the bytes that it will ask for as
 * BMM_WORKSPACE. A NULL `data` stands for an address aligned to 16 bytes. */
BMM_API BmmError *bmmProgramGetWorkspaceSize(BmmProgram *program,
                                             const DLTensor *arguments,
                                             size_t numArguments,
                                             size_t *bytes);

/** `text` is valid during the call, and need not end in a null character. */
typedef void (*BmmStringCallback)(void *context, const char *text, size_t size);

/** Reports, as JSON, each fused op of a run on `arguments`: its sizes, its
 * schedule, and every candidate with its estimated time. Nothing is compiled.
 */
BMM_API BmmError *bmmProgramDescribe(BmmProgram *program,
                                     const DLTensor *arguments,
                                     size_t numArguments,
                                     BmmStringCallback receive, void *context);

/** Reports, as JSON, the names of an exported model's "inputs" and "results",
 * and its exporter's "notes"; for any other program, null. Since version 2. */
BMM_API void bmmProgramDescribeModel(const BmmProgram *program,
                                     BmmStringCallback receive, void *context);

/** For a front end: compiles a model, and writes it with its weights to the
 * artifact `path`. docs/export.md has the form of `model`, which is JSON. Needs
 * the compiler. Since version 2. */
BMM_API BmmError *bmmExport(const char *model, size_t size,
                            const DLTensor *weights, size_t numWeights,
                            const char *path);

/** `op` counts the fused ops that bmmProgramDescribe reports. It is -1 in a
 * program that was loaded from an artifact. */
typedef void (*BmmLaunchCallback)(void *context, int64_t op);

/** Has this thread's runs call `notify` before each launch, for a profiler.
 * NULL ends that. Since version 2. */
BMM_API void bmmObserveLaunches(BmmLaunchCallback notify, void *context);

/*===-- Events ------------------------------------------------------------===*/

/** For callers that borrow arguments from another stream's owner, which must
 * not free or write them until a run has read them. Since version 2. */
typedef struct BmmEvent BmmEvent;

/** Marks the work that is on `stream` of `device`, a kDLCUDA, and makes the
 * streams in `followers` wait for it. While `stream` is being captured, it does
 * nothing, and gives NULL. */
BMM_API BmmError *bmmEventRecord(DLDevice device, void *stream,
                                 void *const *followers, size_t numFollowers,
                                 BmmEvent **event);

/** Waits for the marked work, and destroys `event`, which may be NULL. */
BMM_API void bmmEventFinish(BmmEvent *event);

/*===-- The machine -------------------------------------------------------===*/

/** Reports, as JSON, the CPU, the CUDA driver, the GPUs and the assemblers. It
 * opens each GPU. Needs the compiler. */
BMM_API void bmmSystemDescribe(BmmStringCallback receive, void *context);

/** For a front end: from JSON that outlines a framework's graph, to JSON that
 * lists the regions to compile. docs/c-api.md has both forms. Needs the
 * compiler. Since version 2. */
BMM_API BmmError *bmmPartition(const char *graph, size_t size,
                               BmmStringCallback receive, void *context);

/** Reports, as JSON, the disk cache's "folder", whether it is "usable", its
 * "entries", their "bytes", their "limit", and the "build" of the compiler that
 * is part of each key. Needs the compiler. */
BMM_API void bmmCacheDescribe(BmmStringCallback receive, void *context);

/** Removes the least recently used entries of the disk cache until the rest
 * take at most `maxBytes`. Other processes may use the cache meanwhile. Needs
 * the compiler. */
BMM_API BmmError *bmmCachePrune(uint64_t maxBytes);

/*===-- Counters ----------------------------------------------------------===*/

typedef enum {
  /** Kernels that were compiled. */
  BMM_COMPILES,
  /** Calls whose plan was in memory, and kernels that a new plan found there.
   */
  BMM_MEMORY_HITS,
  /** Kernels that were read from the disk cache. */
  BMM_DISK_HITS,
  /** Fused ops that generated kernels ran. */
  BMM_GENERATED_CALLS,
  /** Products that cuBLAS ran. */
  BMM_CUBLAS_CALLS,
} BmmCounter;

/** The count for this process. */
BMM_API uint64_t bmmGetCount(BmmCounter counter);

#ifdef __cplusplus
}
#endif

#endif /* BMM_BMM_H */
