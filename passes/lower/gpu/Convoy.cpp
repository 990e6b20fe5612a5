//===- Convoy.cpp - A function that serves several launches ---------------===//

#include "passes/lower/gpu/Convoy.h"

#include "dialect/Convoy.h"
#include "passes/lower/gpu/Gpu.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
/// A function whose one parameter is a table of words.
class ConvoyFunction {
public:
  ConvoyFunction(KernelOp first, int64_t words)
      : function(createGpuFunction(createKernelModule(first, first.getTarget()),
                                   1, 0, 0)),
        e(first.getLoc(), &function.front()),
        block(e.emit<NVVM::BlockIdXOp>(e.getI32Type())) {
    // Like a tensor map, the table is read where the launch puts it.
    function.setArgAttr(
        0, "llvm.byval",
        TypeAttr::get(LLVM::LLVMArrayType::get(e.getI64Type(), words)));
  }

  Val read(Val word) {
    return load(advance({e, function.getArgument(0)}, word, e.getI64Type()),
                e.getI64Type());
  }

  /// Runs the launch of `op` whose row starts at `word`.
  void run(KernelOp op, Val word, LaunchEmitter body) {
    Type global = e.getType<LLVM::LLVMPointerType>(
        unsigned(NVVM::NVVMMemorySpace::Global));
    Signature signature(op);
    Vals parameters;
    for (const Parameter &parameter : signature.getAll()) {
      Val value = read(word + (std::ssize(parameters) + 1));
      parameters.push_back(parameter.isNumber()
                               ? value
                               : e.emit<LLVM::IntToPtrOp>(global, value));
    }
    Kernel kernel(op, e, function, parameters);
    body(kernel, read(word).to(op.getIndexType()));
  }

  void finish() { Routine{e, {}, function}.finish(); }

  LLVM::LLVMFuncOp function;
  Emitter e;
  Val block;
};
} // namespace

void bmm::emitConvoyFunction(KernelOp op, LaunchEmitter body) {
  ConvoyTable table{Signature(op)};
  ConvoyFunction convoy(op, ConvoyTable::kWords);
  Val row = convoy.e.i32(0);
  for (auto step = int64_t(llvm::bit_floor(uint64_t(table.rows - 1))); step;
       step /= 2) {
    Val later = min(row + step, table.rows - 1);
    row = select(convoy.read(later * table.columns) > convoy.block, row, later);
  }
  convoy.run(op, row * table.columns, body);
  convoy.finish();
}

void bmm::emitConvoyFunction(ArrayRef<KernelOp> ops, LaunchEmitter body) {
  SmallVector<int64_t> starts = {0};
  for (KernelOp op : ops)
    starts.push_back(starts.back() + ConvoyTable(Signature(op)).columns);
  ConvoyFunction convoy(ops[0], starts.pop_back_val());
  Emitter &e = convoy.e;
  Val row = e.i32(0);
  for (int64_t start : llvm::drop_begin(starts))
    row = select(convoy.read(e.i32(start)) > convoy.block, row, row + 1);
  e.choose(row, std::ssize(ops), [&](int64_t number) {
    convoy.run(ops[number], e.i32(starts[number]), body);
    return Vals();
  });
  convoy.finish();
}
