//===- GlobalMemory.h - The buffers of a launch -----------------*- C++ -*-===//

#ifndef BMM_LIB_REFERENCE_GPU_GLOBALMEMORY_H
#define BMM_LIB_REFERENCE_GPU_GLOBALMEMORY_H

#include "lib/Reference/Tensor.h"
#include "lib/Runtime/Launch.h"
#include "mlir/IR/Operation.h"

namespace bmmjit::reference {

/// Each byte that nobody has written. As a float it is NaN.
constexpr char kPoison = -1;

inline Scalar getPoison(mlir::Type element) {
  return Format(element).read(std::string(sizeof(Scalar), kPoison).data());
}

/// The buffers of a launch, and the first fault of its kernel.
class GlobalMemory {
public:
  /// Poisons the buffers that are fresh.
  explicit GlobalMemory(const Launch &launch);

  /// The address of the element `index` of a buffer. If `op` may not touch it,
  /// that is a fault, and the address is of no buffer.
  char *locate(mlir::Operation *op, int64_t buffer, int64_t index,
               int64_t width, bool writes);

  /// Only the first is shown, since it may have caused the others.
  mlir::InFlightDiagnostic fault(mlir::Operation *op);
  bool hasFaulted() const { return faulted; }

  const Launch &launch;
  /// The flags that are up, and the op that has raised each.
  llvm::DenseMap<const char *, mlir::Operation *> raised;

private:
  bool faulted = false;
  char nowhere[sizeof(Scalar)] = {};
};

} // namespace bmmjit::reference

#endif // BMM_LIB_REFERENCE_GPU_GLOBALMEMORY_H
