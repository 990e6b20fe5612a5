//===- Launch.h - One launch, with all its values ---------------*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_LAUNCH_H
#define BMM_LIB_RUNTIME_LAUNCH_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

namespace bmmjit {

/// What the interpreter gets where a GPU would get a kernel's parameters.
struct Launch {
  struct Buffer {
    char *data;
    /// The bytes that belong to it, counted from `data`.
    int64_t begin, end;
    bool isWritten;
    /// Whether nothing has been written to it yet.
    bool isFresh = false;
    /// Whether no launch writes it, and this one is not in the first grid.
    bool isSettled = false;
  };
  struct TensorMap {
    int64_t buffer;
    /// In elements, from the inside out. The innermost has no stride.
    llvm::SmallVector<int64_t> sizes, strides;
  };

  int64_t blocks, sharedBytes;
  llvm::SmallVector<TensorMap, 0> tensorMaps;
  llvm::SmallVector<Buffer> buffers;
  llvm::SmallVector<int64_t> numbers;
  /// Its place in its convoy.
  size_t member = 0;
};

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_LAUNCH_H
