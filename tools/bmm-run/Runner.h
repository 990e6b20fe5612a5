//===- Runner.h - Calling a program with no framework -----------*- C++ -*-===//

#ifndef BMM_TOOLS_BMM_RUN_RUNNER_H
#define BMM_TOOLS_BMM_RUN_RUNNER_H

#include "lib/Reference/Tensor.h"
#include "lib/Runtime/Program.h"

#include <deque>
#include <map>

namespace bmmjit {

/// Owns the memory of repeated calls on the same arguments.
class Runner {
public:
  /// `gpu` is null for the CPU.
  Runner(Program &program, const cuda::Device *gpu);
  ~Runner();
  Runner(const Runner &) = delete;
  Runner &operator=(const Runner &) = delete;

  llvm::Error addArgument(const reference::Tensor &tensor, bool isUnsigned);
  Arguments getArguments() const { return arguments; }

  /// Makes `calls` calls and waits for them. Returns the microseconds for each.
  llvm::Expected<double> time(int64_t calls);

  llvm::Expected<reference::Tensor> getResult(int32_t index,
                                              mlir::Type element);

private:
  struct Buffer {
    void *data = nullptr;
    size_t bytes = 0;
    llvm::SmallVector<int64_t> shape;
  };

  void allocate(Buffer &buffer, DLDataType dtype,
                llvm::ArrayRef<int64_t> shape);
  llvm::Error copy(void *to, const void *from, size_t bytes);

  Program &program;
  const cuda::Device *gpu;
  std::optional<cuda::DeviceScope> scope;
  std::vector<DLTensor> arguments;
  std::deque<Buffer> inputs;
  /// The results and the workspace.
  std::map<int32_t, Buffer> outputs;
};

} // namespace bmmjit

#endif // BMM_TOOLS_BMM_RUN_RUNNER_H
