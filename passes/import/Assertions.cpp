//===- Assertions.cpp - Assertions on sizes -------------------------------===//

#include "passes/import/Assertions.h"

#include "dialect/Ops.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"

using namespace mlir;

void bmm::importAssertions(func::FuncOp function) {
  for (auto op : llvm::make_early_inc_range(function.getOps<cf::AssertOp>())) {
    auto compare = op.getArg().getDefiningOp<arith::CmpIOp>();
    if (!compare || compare.getPredicate() != arith::CmpIPredicate::eq ||
        !compare.getLhs().getType().isIndex())
      continue;
    ImplicitLocOpBuilder b(NameLoc::get(op.getMsgAttr(), op.getLoc()), op);
    auto type = RankedTensorType::get(ShapedType::kDynamic, b.getI8Type());
    ReshapeOp::create(b, type,
                      tensor::EmptyOp::create(b, type, compare.getLhs()),
                      compare.getRhs());
    op.erase();
    if (compare->use_empty())
      compare.erase();
  }
}
