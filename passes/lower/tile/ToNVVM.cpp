//===- ToNVVM.cpp - The tile-to-nvvm pass ---------------------------------===//

#include "passes/Passes.h"
#include "passes/lower/tile/Tiles.h"
#include "passes/lower/tile/Translator.h"

using namespace mlir;
using namespace mlir::bmm;

namespace mlir::bmm {
#define GEN_PASS_DEF_TILETONVVMPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

LogicalResult tile::lowerToNVVM(tile::KernelOp kernel) {
  if (failed(expand(kernel)))
    return failure();
  ModuleOp module = createKernelModule(kernel, kernel.getTarget());
  auto types = kernel.getBody()->getArgumentTypes();
  Translator::translate(
      kernel, createGpuFunction(
                  module, llvm::count_if(types, llvm::IsaPred<TensorMapType>),
                  llvm::count_if(types, llvm::IsaPred<PointerType>),
                  llvm::count_if(types, llvm::IsaPred<IntegerType>)));
  kernel.erase();
  return success();
}

namespace {
struct TileToNVVMPass : bmm::impl::TileToNVVMPassBase<TileToNVVMPass> {
  void runOnOperation() override {
    for (auto kernel : llvm::to_vector(getOperation().getOps<tile::KernelOp>()))
      if (failed(tile::lowerToNVVM(kernel)))
        return signalPassFailure();
  }
};
} // namespace
