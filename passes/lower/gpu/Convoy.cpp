//===- Convoy.cpp - A kernel that serves several launches -----------------===//

#include "passes/lower/gpu/Convoy.h"

#include "dialect/Convoy.h"
#include "passes/lower/gpu/Gpu.h"

using namespace mlir;
using namespace mlir::bmm;

void bmm::emitConvoyFunction(KernelOp op,
                             function_ref<void(Kernel &, Val)> body) {
  Signature signature(op);
  ConvoyTable table(signature);
  // Like a tensor map, the table is read where the launch puts it.
  LLVM::LLVMFuncOp function =
      createGpuFunction(createKernelModule(op, op.getTarget()), 1, 0, 0);
  Emitter e(op.getLoc(), &function.front());
  Type word = e.getI64Type(), global = e.getType<LLVM::LLVMPointerType>(
                                  unsigned(NVVM::NVVMMemorySpace::Global));
  function.setArgAttr(
      0, "llvm.byval",
      TypeAttr::get(LLVM::LLVMArrayType::get(word, ConvoyTable::kWords)));
  auto read = [&](Val row, int64_t column) {
    return load(advance({e, function.getArgument(0)},
                        row * table.columns + column, word),
                word);
  };

  Val block = e.emit<NVVM::BlockIdXOp>(e.getI32Type()), row = e.i32(0);
  for (auto step = int64_t(llvm::bit_floor(uint64_t(table.rows - 1))); step;
       step /= 2) {
    Val later = min(row + step, table.rows - 1);
    row = select(read(later, 0) > block, row, later);
  }
  Vals parameters;
  for (const Parameter &parameter : signature.getAll()) {
    Val value = read(row, std::ssize(parameters) + 1);
    parameters.push_back(
        parameter.isNumber() ? value : e.emit<LLVM::IntToPtrOp>(global, value));
  }
  Kernel kernel(op, e, function, parameters);
  body(kernel, read(row, 0).to(op.getIndexType()));
  kernel.finish();
}
