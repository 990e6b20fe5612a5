//===- Limits.cpp - The largest functions that are compiled ---------------===//

#include "lib/Compiler/Limits.h"

#include "dialect/Ops.h"

using namespace mlir;

constexpr size_t kMaxRank = 64, kMaxTensors = 64, kMaxScalarOps = 2048,
                 kMaxChain = 256;

static LogicalResult check(Location loc, size_t count, size_t limit,
                           StringRef what) {
  if (count <= limit)
    return success();
  return emitError(loc) << count << " " << what
                        << " are too many; the limit is " << limit;
}

static LogicalResult checkRanks(Location loc, TypeRange types) {
  size_t rank = 0;
  for (Type type : types)
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      rank = std::max<size_t>(rank, tensor.getRank());
  return check(loc, rank, kMaxRank, "dimensions of a tensor");
}

static LogicalResult checkLoopNest(Operation *op) {
  size_t scalars = 0;
  for (Region &region : op->getRegions())
    for (Block &block : region)
      scalars += block.getOperations().size() - 1;
  return failure(
      failed(check(op->getLoc(), op->getNumOperands() + op->getNumResults(),
                   kMaxTensors, "operands and results of one op")) ||
      failed(
          check(op->getLoc(), scalars, kMaxScalarOps, "scalar ops in one op")));
}

LogicalResult bmmjit::checkLimits(func::FuncOp function) {
  if (failed(checkRanks(function.getLoc(), function.getArgumentTypes())))
    return failure();
  // The longest run of ops with no kernel between them that ends in each op.
  DenseMap<Operation *, size_t> chains;
  for (Operation &op : function.front().without_terminator()) {
    if (failed(checkRanks(op.getLoc(), op.getResultTypes())))
      return failure();
    if (isa<bmm::LoopNestOpInterface>(op)) {
      if (failed(checkLoopNest(&op)))
        return failure();
      continue;
    }
    size_t longest = 0;
    for (Value operand : op.getOperands())
      longest = std::max(longest, chains.lookup(operand.getDefiningOp()));
    if (failed(check(op.getLoc(), chains[&op] = longest + 1, kMaxChain,
                     "views and index ops in a row")))
      return failure();
  }
  return success();
}
