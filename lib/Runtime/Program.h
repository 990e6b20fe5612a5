//===- Program.h - From a call's signature to its executable ----*- C++ -*-===//

#ifndef BMM_LIB_RUNTIME_PROGRAM_H
#define BMM_LIB_RUNTIME_PROGRAM_H

#include "lib/Runtime/Destinations.h"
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
  static llvm::Expected<std::unique_ptr<Program>> load(llvm::StringRef bytes);

  Program(std::vector<Sign> signs, Ties ties)
      : signs(std::move(signs)), ties(std::move(ties)) {}
  virtual ~Program() = default;

  virtual llvm::Expected<std::shared_ptr<Executable>>
  prepare(Arguments arguments, void *stream = nullptr);
  virtual llvm::Error run(Arguments arguments, const Caller &caller);
  /// Writes the results over `results`.
  virtual llvm::Error runInto(Arguments arguments, Arguments results,
                              const Caller &caller);

  /// The JSON of bmmProgramDescribe.
  virtual llvm::Expected<std::string> describe(Arguments arguments) = 0;

  /// That of bmmProgramDescribeModel.
  virtual std::string describeModel() const { return "null"; }

  /// One for each argument.
  const std::vector<Sign> signs;
  /// One for each result.
  const Ties ties;

protected:
  /// Checks the number of arguments, and finds the GPU for them, if any.
  llvm::Expected<const cuda::Device *> locate(Arguments arguments, void *stream,
                                              size_t further = 0) const;

  /// A call, as far as its plan depends on it.
  struct Call {
    /// Those past the function's own are written over by its results.
    Arguments arguments;
    const cuda::Device *gpu;
    /// Whether an argument that is written may share memory with another.
    bool overlaps = false;
  };
  virtual llvm::Expected<std::unique_ptr<Executable>>
  bind(const Call &call) = 0;

private:
  llvm::Expected<std::shared_ptr<Executable>>
  prepare(Arguments arguments, llvm::ArrayRef<int64_t> written, size_t further,
          void *stream);

  ExecutableCache executables;
};

/// Whether `device` can run code for `target`.
bool canRun(const cuda::Device &device, llvm::StringRef target);

} // namespace bmmjit

#endif // BMM_LIB_RUNTIME_PROGRAM_H
