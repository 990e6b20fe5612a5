//===- PlanBuilder.h - From launches in IR to a launch plan -----*- C++ -*-===//

#ifndef BMM_LIB_COMPILER_PLANBUILDER_H
#define BMM_LIB_COMPILER_PLANBUILDER_H

#include "lib/Compiler/Codegen.h"
#include "lib/Compiler/Constants.h"
#include "passes/analysis/Shapes.h"
#include "llvm/ADT/MapVector.h"

namespace bmmjit {

DLDataType getDataType(mlir::Type element);
/// Null if there is none.
mlir::Type getElementType(DLDataType dtype, mlir::MLIRContext *context);

/// A plan whose kernels are yet to be compiled.
struct DraftPlan {
  Plan plan;
  std::vector<KernelSource> sources;
  /// What its last arguments are to be.
  std::vector<ConstantTensor> constants;
};

class PlanBuilder {
public:
  /// Records the arguments of a function at the graph level, and the equalities
  /// among their sizes, which later passes take for granted.
  mlir::LogicalResult addSignature(mlir::func::FuncOp function);

  /// Records the same function's launches, once it is outlined.
  mlir::LogicalResult addBody(mlir::func::FuncOp function);

  DraftPlan draft;

private:
  Expr add(mlir::AffineExpr extent);
  std::vector<Expr> add(llvm::ArrayRef<mlir::AffineExpr> extents);
  void addBuffer(mlir::Value tensor);
  /// Gives the launches, which count `callees`, their kernels' sources.
  void addKernels(mlir::func::FuncOp function);
  CublasSpec getCublasSpec(mlir::bmm::LaunchOp op, mlir::bmm::KernelOp kernel);
  mlir::LogicalResult addLaunch(mlir::bmm::LaunchOp op,
                                mlir::SymbolTable &symbols);

  /// Analyses `function`, whose sizes must all follow from its arguments'.
  mlir::LogicalResult analyze(mlir::func::FuncOp function);

  std::optional<mlir::bmm::ShapeAnalysis> shapes;
  llvm::DenseMap<mlir::AffineExpr, Expr> nodes;
  llvm::DenseMap<mlir::Value, int64_t> buffers;
  llvm::MapVector<mlir::Operation *, int64_t> callees;
};

} // namespace bmmjit

#endif // BMM_LIB_COMPILER_PLANBUILDER_H
