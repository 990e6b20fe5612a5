//===- NpyFuzzer.cpp - No bytes crash the .npy reader ---------------------===//

#include "mlir/IR/Builders.h"
#include "tools/bmm-run/Npy.h"

using namespace bmmjit;
using namespace llvm;

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  mlir::Builder b(&context);
  StringRef bytes(reinterpret_cast<const char *>(data), size);
  for (mlir::Type element : std::initializer_list<mlir::Type>{
           b.getI1Type(), b.getI8Type(), b.getI64Type(), b.getF16Type(),
           b.getBF16Type(), b.getF32Type(), b.getF64Type(),
           b.getType<mlir::Float8E4M3FNType>(),
           b.getType<mlir::Float8E5M2Type>()}) {
    auto array = expectedToOptional(parseNpy(bytes, element));
    if (!array)
      continue;
    // What is accepted must be the same once it is written and read again.
    const reference::Tensor &tensor = array->tensor;
    auto again = expectedToOptional(parseNpy(formatNpy(tensor), element));
    if (!again || again->tensor.shape != tensor.shape ||
        again->tensor.pack() != tensor.pack())
      abort();
  }
  return 0;
}
