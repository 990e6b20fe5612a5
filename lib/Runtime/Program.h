//===- Program.h - From a call's signature to its executable ----*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_PROGRAM_H
#define BMM_LIB_RUNTIME_PROGRAM_H

#include "lib/Runtime/Executable.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringMap.h"

#include <list>

namespace bmmjit {

/// The executables of one program. A signature that has not been seen before
/// may never be seen again, so few of those are kept, and a stream of new sizes
/// takes little memory. Those that come back after they were dropped get more
/// room.
class ExecutableCache {
public:
  std::shared_ptr<Executable> find(llvm::StringRef signature);
  void add(llvm::StringRef signature, std::shared_ptr<Executable> executable);

private:
  std::mutex mutex;
  llvm::StringMap<std::shared_ptr<Executable>> executables;
  /// Their keys, oldest first.
  std::list<llvm::StringRef> newcomers, regulars;
  /// Hashes of the keys that were dropped.
  llvm::DenseSet<uint32_t> dropped;
};

/// A function that can be called. It binds a plan once for each signature: the
/// context, and the type, sizes, strides and alignment of each argument.
class Program {
public:
  /// A program that runs the plans of an artifact.
  static llvm::Expected<std::unique_ptr<Program>>
  load(llvm::StringRef artifact);

  Program(std::vector<Sign> signs, size_t numResults)
      : signs(std::move(signs)), numResults(numResults) {}
  virtual ~Program() = default;

  llvm::Expected<std::shared_ptr<Executable>> prepare(Arguments arguments,
                                                      void *stream = nullptr);
  llvm::Error run(Arguments arguments, const Caller &caller);

  /// The JSON of bmmProgramDescribe.
  virtual llvm::Expected<std::string> describe(Arguments arguments) = 0;

  /// One for each argument.
  const std::vector<Sign> signs;
  const size_t numResults;

protected:
  /// Checks the number of arguments, and finds the GPU for them, if any.
  llvm::Expected<const cuda::Device *> locate(Arguments arguments,
                                              void *stream) const;

  virtual llvm::Expected<std::unique_ptr<Executable>>
  bind(Arguments arguments, const cuda::Device *gpu) = 0;

private:
  ExecutableCache executables;
};

/// Whether `device` can run code for `target`.
bool canRun(const cuda::Device &device, llvm::StringRef target);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_PROGRAM_H
