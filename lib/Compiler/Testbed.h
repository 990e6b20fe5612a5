//===- Testbed.h - Timing executables on scratch buffers --------*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_TESTBED_H
#define BMM_LIB_COMPILER_TESTBED_H

#include "lib/Runtime/Executable.h"

#include <map>

namespace bmmjit {

/// Has its own memory and stream on a GPU, and so touches nothing of a
/// caller's.
class Testbed {
public:
  struct Tensor {
    DLDataType dtype;
    llvm::SmallVector<int64_t> shape, strides;
    int64_t align;
  };

  explicit Testbed(const cuda::Device &device)
      : device(device), scope(device) {}
  ~Testbed();

  /// Makes random arguments like `tensors`, which must outlive the testbed.
  llvm::Error allocate(llvm::ArrayRef<Tensor> tensors);
  Arguments getArguments() const { return sets.front(); }
  cuda::Handle getStream() const { return stream; }

  /// The microseconds of one run, with no host time and with cold arguments.
  llvm::Expected<double> time(const Executable &executable);

private:
  llvm::Error fill(char *memory, int64_t bytes);
  llvm::Error run(const Executable &executable, int64_t calls);
  llvm::Expected<double> measure(llvm::function_ref<llvm::Error()> work);

  const cuda::Device &device;
  cuda::SetUpScope scope;
  cuda::Handle stream = nullptr, start = nullptr, end = nullptr;
  /// Calls rotate over these, which together outgrow L2.
  std::vector<std::vector<DLTensor>> sets;
  void *inputs = nullptr;
  /// By index and size.
  std::map<std::pair<int32_t, int64_t>, void *> outputs;
};

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_TESTBED_H
