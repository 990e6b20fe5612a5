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

/// Puts its launch before a fused op that is one kernel.
class Launcher {
public:
  /// The kernel gets the `attributes`.
  Launcher(FusedOp op, ShapeAnalysis &shapes, KernelTable &kernels,
           NamedAttrList attributes = {});

  /// The tensors that replace the op's results.
  SmallVector<Value> run();

private:
  Value createEmpty(RankedTensorType type, ArrayRef<AffineExpr> sizes);
  void copyEpilogue(KernelOp kernel);
  OwningOpRef<KernelOp> createKernel();
  SmallVector<Value> launch();

  FusedOp op;
  ImplicitLocOpBuilder builder;
  ShapeAnalysis &shapes;
  KernelTable &kernels;
  NamedAttrList attributes;
  TargetAttr target;
  /// With the schedule's `swap` applied.
  Problem problem;
  Schedule schedule;
};

} // namespace mlir::bmm

#endif // BMM_PASSES_OUTLINE_LAUNCHER_H
