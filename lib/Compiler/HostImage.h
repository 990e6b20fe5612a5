//===- HostImage.h - From an object file to bytes that can run --*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_HOSTIMAGE_H
#define BMM_LIB_COMPILER_HOSTIMAGE_H

#include "lib/Runtime/Plan.h"

namespace bmmjit {

/// Links a position-independent object into `binary.code`, with `binary.entry`
/// at the function `binary.name`. The image refers to nothing outside itself,
/// so the runtime can copy it to any page and needs no linker.
llvm::Error linkHostImage(llvm::StringRef object, Binary &binary);

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_HOSTIMAGE_H
