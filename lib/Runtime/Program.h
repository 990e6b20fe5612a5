//===- Program.h - From a call's signature to its executable ----*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_PROGRAM_H
#define BMM_LIB_RUNTIME_PROGRAM_H

#include "lib/Runtime/Executable.h"
#include "llvm/ADT/StringMap.h"

namespace bmmjit {

/// A function that can be called. It asks for a plan once for each signature:
/// the device, and the type, sizes, strides and alignment of each argument.
class Program {
public:
  /// A program that runs the plans of an artifact.
  static llvm::Expected<std::unique_ptr<Program>>
  load(llvm::StringRef artifact);

  Program(size_t numArguments, size_t numResults)
      : numArguments(numArguments), numResults(numResults) {}
  virtual ~Program() = default;

  llvm::Expected<std::shared_ptr<Executable>> prepare(Arguments arguments);
  llvm::Error run(Arguments arguments, const Caller &caller);

  /// The JSON of bmmProgramDescribe.
  virtual llvm::Expected<std::string> describe(Arguments arguments) = 0;

  const size_t numArguments, numResults;

protected:
  /// Checks the number of arguments, and that they are on one device.
  llvm::Expected<DLDevice> locate(Arguments arguments) const;

  virtual llvm::Expected<Plan> getPlan(Arguments arguments,
                                       const cuda::Device *gpu) = 0;

private:
  std::mutex mutex;
  llvm::StringMap<std::shared_ptr<Executable>> executables;
};

/// Whether `device` can run code for `target`.
bool canRun(const cuda::Device &device, llvm::StringRef target);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_PROGRAM_H
