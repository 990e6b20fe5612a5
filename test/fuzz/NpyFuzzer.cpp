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
           b.getBF16Type(), b.getF32Type(), b.getF64Type()}) {
    auto tensor = expectedToOptional(parseNpy(bytes, element));
    if (!tensor)
      continue;
    // What is accepted must be the same once it is written and read again.
    auto again = expectedToOptional(parseNpy(formatNpy(*tensor), element));
    if (!again || again->shape != tensor->shape ||
        again->pack() != tensor->pack())
      abort();
  }
  return 0;
}
