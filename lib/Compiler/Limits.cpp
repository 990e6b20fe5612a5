//===- Limits.cpp - The largest functions that are compiled ---------------===//

#include "lib/Compiler/Limits.h"

#include "dialect/Ops.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"

using namespace bmmjit;
using namespace mlir;

std::string bmmjit::describeExcess(size_t count, StringRef what, size_t limit) {
  return llvm::formatv("{0} {1} are too many; the limit is {2}", count, what,
                       limit);
}

static LogicalResult check(Operation *op, size_t count, size_t limit,
                           StringRef what) {
  if (count <= limit)
    return success();
  return emitError(op->getLoc(), describeExcess(count, what, limit));
}

namespace {
/// Bytecode and aliases nest without brackets. MLIR walks, prints and frees
/// what is nested by recursion.
class Nesting {
public:
  bool fits(Operation *op, size_t room = kMaxDepth) {
    auto fitsHere = [&](auto part) { return measure(part, room) <= room; };
    if (!room || !fitsHere(Attribute(op->getLoc())) ||
        !fitsHere(Attribute(op->getAttrDictionary())) ||
        !llvm::all_of(op->getResultTypes(), fitsHere))
      return false;
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (!llvm::all_of(block.getArgumentTypes(), fitsHere) ||
            !llvm::all_of(block, [&](Operation &inner) {
              return fits(&inner, room - 1);
            }))
          return false;
    return true;
  }

private:
  /// The depth of an attribute or type. It is exact only if it is within
  /// `room`.
  template <typename Part>
  size_t measure(Part part, size_t room) {
    if (size_t known = depths.lookup(part.getAsOpaquePointer()))
      return known;
    size_t deepest = 0;
    auto visit = [&](auto inner) {
      if (deepest < room)
        deepest = std::max(deepest, measure(inner, room - 1));
    };
    part.walkImmediateSubElements(visit, visit);
    return depths[part.getAsOpaquePointer()] = deepest + 1;
  }

  DenseMap<const void *, size_t> depths;
};
} // namespace

static LogicalResult checkRanks(Operation *op, TypeRange types) {
  size_t rank = 0;
  for (Type type : types)
    if (auto shaped = dyn_cast<ShapedType>(type); shaped && shaped.hasRank())
      rank = std::max<size_t>(rank, shaped.getRank());
  return check(op, rank, kMaxRank, "dimensions of a tensor");
}

static LogicalResult checkLoopNest(Operation *op) {
  // The results of linalg's ops are among their operands.
  size_t tensors = op->getNumOperands() +
                   (isa<linalg::LinalgOp>(op) ? 0 : op->getNumResults());
  size_t scalars = 0;
  for (Region &region : op->getRegions())
    for (Block &block : region)
      scalars += llvm::range_size(block.without_terminator());
  return failure(
      failed(
          check(op, tensors, kMaxTensors, "operands and results of one op")) ||
      failed(check(op, scalars, kMaxScalarOps, "scalar ops in one op")));
}

/// Whether it is computed with no kernel, or becomes an op that is.
static bool isFree(Operation *op) {
  return bmm::isView(op) ||
         isa_and_nonnull<tensor::TensorDialect>(op->getDialect()) ||
         isa<linalg::TransposeOp, linalg::BroadcastOp>(op) ||
         (op->getNumResults() == 1 && op->getResult(0).getType().isIndex());
}

LogicalResult bmmjit::checkLimits(Operation *root) {
  if (!Nesting().fits(root))
    return emitError(UnknownLoc::get(root->getContext()))
           << "regions, attributes or types are nested more than " << kMaxDepth
           << " deep";

  // The longest run of free ops that ends in each op.
  DenseMap<Operation *, size_t> chains;
  auto checkOp = [&](Operation *op) -> LogicalResult {
    if (failed(checkRanks(op, op->getResultTypes())))
      return failure();
    for (Region &region : op->getRegions())
      for (Block &block : region)
        if (failed(checkRanks(op, block.getArgumentTypes())))
          return failure();
    if (isa<bmm::LoopNestOpInterface, linalg::LinalgOp>(op) &&
        failed(checkLoopNest(op)))
      return failure();
    if (!isa_and_nonnull<func::FuncOp>(op->getParentOp()) || !isFree(op))
      return success();
    size_t longest = 0;
    for (Value operand : op->getOperands())
      longest = std::max(longest, chains.lookup(operand.getDefiningOp()));
    return check(op, chains[op] = longest + 1, kMaxChain,
                 "views and index ops in a row");
  };
  return failure(root->walk<WalkOrder::PreOrder>(
                         [&](Operation *op) { return WalkResult(checkOp(op)); })
                     .wasInterrupted());
}
