//===- Assembler.h - From PTX to a cubin ------------------------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_ASSEMBLER_H
#define BMM_LIB_COMPILER_ASSEMBLER_H

#include "lib/Runtime/Cuda.h"

namespace bmmjit {

/// nvJitLink, which PyTorch's CUDA builds and the toolkit bring, or else the
/// driver. Only the first works without a GPU.
class Assembler {
public:
  /// `device` is the GPU that will run the code, if that is known.
  explicit Assembler(const cuda::Device *device);

  bool isAvailable() const { return library || device; }

  /// Its name and version.
  std::string getIdentity() const;

  /// Assembles for the device, or for `target` if there is none.
  llvm::Expected<std::string> assemble(const std::string &ptx,
                                       llvm::StringRef target) const;

  struct Library;

private:
  llvm::Expected<std::string> assembleInDriver(const std::string &ptx) const;

  const cuda::Device *device;
  const Library *library;
};

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_ASSEMBLER_H
