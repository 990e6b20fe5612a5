//===- Calls.cpp - Inlining -----------------------------------------------===//

#include "passes/import/Calls.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

LogicalResult bmm::inlineCalls(func::FuncOp function, int64_t most) {
  SymbolTable symbols(function->getParentOp());
  SmallVector<func::CallOp> calls(function.getOps<func::CallOp>());
  for (int64_t left = most; !calls.empty();) {
    func::CallOp call = calls.pop_back_val();
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee.getBody().hasOneBlock() ||
        !isa<func::ReturnOp>(callee.front().back()))
      return call.emitOpError("needs a callee with a body of one block");
    callee.walk([&](Operation *) { --left; });
    if (left < 0 || callee == function)
      return call.emitOpError()
             << "is recursive, or calls add up to more than " << most << " ops";
    OpBuilder builder(call);
    IRMapping mapping;
    mapping.map(callee.getArguments(), call.getOperands());
    for (Operation &op : callee.front().without_terminator())
      if (auto inner = dyn_cast<func::CallOp>(builder.clone(op, mapping)))
        calls.push_back(inner);
    call.replaceAllUsesWith(llvm::map_to_vector(
        callee.front().back().getOperands(),
        [&](Value value) { return mapping.lookup(value); }));
    call.erase();
  }
  return success();
}
