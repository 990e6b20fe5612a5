//===- Decompose.cpp - Spelling out composites ----------------------------===//

#include "passes/decompose/Decompose.h"

#include "passes/Passes.h"
#include "passes/decompose/Algebra.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::decomposing;

namespace mlir::bmm {
#define GEN_PASS_DEF_DECOMPOSEPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

static bool takes(const Decomposition &rule, Type element) {
  return rule.takes & (isArithmeticFloat(element) ? Decomposition::Floats
                       : element.isInteger(64)    ? Decomposition::Integers
                       : element.isInteger(1)     ? Decomposition::Booleans
                       : isFp8(element)           ? 0
                                                  : ~7);
}

/// Whether `sizes` broadcast to `shape`, as far as that is known.
static bool broadcasts(ArrayRef<AffineExpr> sizes, ArrayRef<AffineExpr> shape) {
  return sizes.size() <= shape.size() &&
         llvm::all_of(llvm::zip(llvm::reverse(sizes), llvm::reverse(shape)),
                      [](auto dim) {
                        auto [own, size] = dim;
                        return own == 1 || own == size || !getConstant(own) ||
                               !getConstant(size);
                      });
}

static LogicalResult check(CompositeOp op, const Decomposition &rule,
                           ShapeAnalysis &shapes) {
  ArrayRef<int64_t> dims = op.getDims();
  if (op.getInputs().size() != rule.inputs ||
      op.getNumbers().size() != rule.numbers ||
      op.getSizes().size() != rule.sizesForEachDim * dims.size())
    return op.emitOpError()
           << rule.name << " takes " << rule.inputs << " tensors, "
           << rule.numbers << " numbers and " << rule.sizesForEachDim
           << " sizes for each of dims";
  Value first = op.getInputs()[0];
  for (Value input : op.getInputs())
    if (!takes(rule, getElementTypeOrSelf(input)) ||
        !broadcasts(shapes.getSizes(input), shapes.getSizes(first)) ||
        (rule.sizesForEachDim && input != first &&
         (shapes.getVolume(input) != 1 ||
          getElementTypeOrSelf(input) != getElementTypeOrSelf(first))))
      return op.emitOpError()
             << rule.name << " does not take " << input.getType();
  llvm::SmallDenseSet<int64_t> seen;
  for (int64_t dim : dims)
    if (dim < 0 || dim >= getTensorType(first).getRank() ||
        !seen.insert(dim).second)
      return op.emitOpError()
             << "needs distinct dimensions of " << first.getType();
  return success();
}

static bool areCompatible(ValueRange given, ValueRange stated) {
  return llvm::equal(given, stated, [](Value a, Value b) {
    return getElementTypeOrSelf(a) == getElementTypeOrSelf(b) &&
           succeeded(verifyCompatibleShape(a.getType(), b.getType()));
  });
}

static LogicalResult spellOut(CompositeOp op, ShapeAnalysis &shapes) {
  auto rules = llvm::concat<const Decomposition>(getReductions(), getNorms());
  auto rule = llvm::find_if(rules, [&](const Decomposition &each) {
    return each.name == op.getCallee();
  });
  if (rule == rules.end())
    return op.emitOpError() << "has the unknown name " << op.getCalleeAttr();
  if (failed(check(op, *rule, shapes)))
    return failure();
  Algebra algebra(op, shapes);
  Results results = (*rule).build(algebra);
  if (!areCompatible(results, op.getResults()))
    return op.emitOpError()
           << "gives (" << ValueRange(results).getTypes() << ")";
  for (auto [own, result] : llvm::zip(op.getResults(), results))
    own.replaceAllUsesWith(shapes.reshape(algebra.b, result,
                                          shapes.getSizes(result),
                                          getTensorType(own).getShape()));
  op.erase();
  return success();
}

static LogicalResult spellOutAll(func::FuncOp function) {
  if (!function.walk([](CompositeOp) { return WalkResult::interrupt(); })
           .wasInterrupted())
    return success();
  // The analysis knows nothing of a composite's results, and so goes along.
  ShapeAnalysis shapes(function);
  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    auto composite = dyn_cast<CompositeOp>(op);
    return composite ? spellOut(composite, shapes) : shapes.visit(op);
  });
  for (Block &block : function.getBody())
    eraseUnusedOps(block);
  return failure(walk.wasInterrupted());
}

LogicalResult bmm::decompose(ModuleOp module) {
  return failure(module
                     .walk([](func::FuncOp function) -> WalkResult {
                       return spellOutAll(function);
                     })
                     .wasInterrupted());
}

namespace {
struct DecomposePass : bmm::impl::DecomposePassBase<DecomposePass> {
  void runOnOperation() override {
    if (failed(decompose(getOperation())))
      signalPassFailure();
  }
};
} // namespace
