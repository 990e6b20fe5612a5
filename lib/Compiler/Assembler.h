//===- Assembler.h - From PTX to a cubin ------------------------*- C++ -*-===//
//
// Cubins come from ptxas, run as a process. nvJitLink and the driver's linker
// would spare the process, but they assemble relocatable code, in which
// setmaxnreg is ignored and the large wgmma tiles spill.
//
//===----------------------------------------------------------------------===//

#ifndef BMM_LIB_COMPILER_ASSEMBLER_H
#define BMM_LIB_COMPILER_ASSEMBLER_H

#include "lib/Runtime/Report.h"

namespace bmmjit {

/// Makes `path` the next place to look for ptxas, ahead of the toolkit's.
void addAssembler(llvm::StringRef path);

/// The ptxas programs of this machine: $BMM_PTXAS alone if it is set, or else
/// the added ones, and those in $CUDA_HOME/bin, /usr/local/cuda/bin and $PATH.
class Assemblers {
public:
  Assemblers();

  const std::vector<std::string> &getPrograms() const { return programs; }

  /// Changes whenever the first of the programs does.
  const std::string &getIdentity() const { return identity; }

  /// The cubin from the first program that knows `architecture`.
  llvm::Expected<std::string> assemble(llvm::StringRef ptx,
                                       llvm::StringRef architecture) const;

private:
  std::vector<std::string> programs;
  std::string identity;
};

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_ASSEMBLER_H
