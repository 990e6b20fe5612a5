//===- Launcher.h - One kernel and its launch -------------------*- C++ -*-===//

#ifndef BMM_PASSES_OUTLINE_LAUNCHER_H
#define BMM_PASSES_OUTLINE_LAUNCHER_H

#include "mlir/IR/BuiltinOps.h"
#include "passes/families/Families.h"

namespace mlir::bmm {

/// The kernels of a module, each once.
class KernelTable {
public:
  explicit KernelTable(ModuleOp module) : symbols(module) {}
  FlatSymbolRefAttr add(OwningOpRef<KernelOp> kernel);

private:
  SymbolTable symbols;
  llvm::StringMap<FlatSymbolRefAttr> known;
};

/// Puts launches before a fused op.
class Launcher {
public:
  struct Result {
    RankedTensorType type;
    Extents sizes;
  };
  using Results = SmallVector<Result>;

  /// A kernel that has no copies, swap or split left to apply.
  struct Step {
    const Problem &problem;
    Schedule schedule;
    Block &epilogue;
    /// Null unless the kernel writes partial sums.
    AffineExpr partLength;
    /// The zeroed flags of stream_k.
    function_ref<Value(int64_t count)> getFlags;
  };

  Launcher(FusedOp op, ShapeAnalysis &shapes, KernelTable &kernels,
           TargetAttr target)
      : builder(op.getLoc(), op), shapes(shapes), kernels(kernels),
        target(target), exactRounding(op->getParentOfType<ModuleOp>()->hasAttr(
                            BMMDialect::kExactRounding)) {}

  SmallVector<Value> launch(const Step &step, const Results &results);
  SmallVector<Value> createEmpty(const Results &results);

private:
  OwningOpRef<KernelOp> createKernel(const Step &step);

  ImplicitLocOpBuilder builder;
  ShapeAnalysis &shapes;
  KernelTable &kernels;
  TargetAttr target;
  bool exactRounding;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_OUTLINE_LAUNCHER_H
