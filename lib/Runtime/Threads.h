//===- Threads.h - The threads that run CPU kernels -------------*- C++ -*-===//
//
// Where PyTorch is loaded, kernels run on its OpenMP threads, and on as many as
// it would use. A second pool would fight them for cores while they spin.
// Elsewhere, and in a forked child, where OpenMP would hang, the runtime has a
// pool of its own.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_LIB_RUNTIME_THREADS_H
#define BMM_LIB_RUNTIME_THREADS_H

#include "llvm/ADT/STLFunctionalExtras.h"

namespace bmmjit {

/// Looks for PyTorch in the process. It never loads it.
void findHostThreads();

/// The first that there is of: the last `setNumThreads` other than 0,
/// BMM_NUM_THREADS, PyTorch's count, and the cores that the process may use.
int getNumThreads();
void setNumThreads(unsigned count);

/// Calls `work(0)` on this thread and, on each other thread that is free,
/// `work` with a number of its own below `threads`. So any one call must be
/// able to do all of the work. Returns when the calls have.
void runTogether(int threads, llvm::function_ref<void(int)> work);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_THREADS_H
