//===- HostLaunch.h - Sharing a CPU kernel's blocks among threads -*- C++ -*-=//

#ifndef BMM_LIB_RUNTIME_HOSTLAUNCH_H
#define BMM_LIB_RUNTIME_HOSTLAUNCH_H

#include "lib/Runtime/Kernel.h"

namespace bmmjit {

/// Runs `blocks` blocks on up to `spec.threads` threads, each with
/// `spec.sharedBytes` of scratch memory, and returns when all are done.
llvm::Error launchOnHost(Kernel::HostFunction function, const LaunchSpec &spec,
                         int64_t *parameters, int64_t blocks);

/// Asks for huge pages under a large buffer that a kernel is about to fill, as
/// NumPy does. Faulting in small pages would take longer than most kernels.
void adviseHugePages(void *data, size_t bytes);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_HOSTLAUNCH_H
