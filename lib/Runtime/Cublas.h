//===- Cublas.h - Products by cuBLASLt, opened at run time ------*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_CUBLAS_H
#define BMM_LIB_RUNTIME_CUBLAS_H

#include "lib/Runtime/Cuda.h"
#include "lib/Runtime/Plan.h"
#include "llvm/ADT/ArrayRef.h"

namespace bmmjit {

/// Why the library cannot be used, if it cannot.
llvm::Error openCublas();

/// One product with its algorithm chosen. It may run on many threads at once.
class CublasCall {
public:
  /// `scalars` are the sizes of the loops (batch..., M, N, K), and then each
  /// operand's strides along them.
  static llvm::Expected<std::unique_ptr<CublasCall>>
  create(const CublasSpec &spec, llvm::ArrayRef<int64_t> scalars,
         const cuda::Device &device);

  virtual ~CublasCall() = default;

  /// `buffers` are the operands and the workspace. The device is current.
  virtual llvm::Error run(llvm::ArrayRef<char *> buffers,
                          void *stream) const = 0;
};

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_CUBLAS_H
