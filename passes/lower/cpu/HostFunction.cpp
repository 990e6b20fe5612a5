//===- HostFunction.cpp - The function of a kernel on the CPU -------------===//

#include "passes/lower/cpu/HostFunction.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::bmm;

/// A kernel only moves and widens bf16, so i16 and a shift can do it all. LLVM
/// would carry a bf16 as an f32, and call a library to get it back.
static void holdBF16AsIntegers(Kernel &kernel) {
  Emitter &e = kernel.e;
  OpBuilder::InsertionGuard guard(e);
  kernel.function->walk([&](arith::ExtFOp op) {
    Val source(e, op.getIn()), result(e, op);
    if (!source.getElementType().isBF16())
      return;
    e.setInsertionPoint(op);
    Val bits = source.bitcast(e.getI16Type()).to(e.getI32Type()) << 16;
    op.replaceAllUsesWith(
        bits.bitcast(e.getF32Type()).to(result.getElementType()));
    op.erase();
  });

  AttrTypeReplacer replacer;
  replacer.addReplacement([&](BFloat16Type) { return e.getI16Type(); });
  kernel.function->walk([&](Operation *op) {
    // These are the operands of the dot instruction.
    if (!isa<vector::BitCastOp>(op))
      replacer.replaceElementsIn(op, /*replaceAttrs=*/false,
                                 /*replaceLocs=*/false, /*replaceTypes=*/true);
  });
}

void bmm::emitHostFunction(
    KernelOp op, function_ref<void(Kernel &, const HostCall &)> body) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(
      op.getLoc(), createKernelModule(op, op.getTarget()).getBody());
  Type pointer = b.getType<LLVM::LLVMPointerType>(), i64 = b.getI64Type();
  auto function = LLVM::LLVMFuncOp::create(
      b, op.getSymName(),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(),
                                  {pointer, i64, i64, pointer}));
  Emitter e(op.getLoc(), function.addEntryBlock(b));
  Vals arguments = e.wrap(function.getArguments()), parameters;
  Signature signature(op);
  for (const Parameter &parameter : signature.getAll())
    parameters.push_back(
        e.emit<LLVM::LoadOp>(parameter.isNumber() ? i64 : pointer,
                             advance(arguments[0], parameters.size() * 8)));
  Kernel kernel(op, e, function, parameters);
  kernel.fault = advance(arguments[0], parameters.size() * 8);
  body(kernel, {arguments[1], arguments[2], arguments[3]});
  holdBF16AsIntegers(kernel);
  kernel.finish();
}
