#ifndef BMM_DIALECT_INTERFACES_TD
#define BMM_DIALECT_INTERFACES_TD

include "mlir/IR/OpBase.td"

def BMM_LoopNestOpInterface : OpInterface<"LoopNestOpInterface"> {
  let cppNamespace = "::mlir::bmm";
  let description = [{
    An op that is a perfect loop nest. Each dimension of each operand and result
    follows one loop, or has size 1 and stays at 0, or is a table's and has a
    symbol. All the dimensions that
    follow a loop have the same size.
  }];
  let methods = [
    InterfaceMethod<"One map for each operand, then one for each result.",
      "::llvm::SmallVector<::mlir::AffineMap>", "getLoopMaps">,
    InterfaceMethod<"What a diagnostic calls the loop.",
      "::llvm::StringRef", "getLoopName", (ins "unsigned":$loop), "",
      [{ return "size"; }]>
  ];
}

def BMM_MatmulOpInterface : OpInterface<"MatmulOpInterface",
                                        [BMM_LoopNestOpInterface]> {
  let cppNamespace = "::mlir::bmm";
  let description = "A product whose loops are (batch..., M, N, K).";
  let methods = [
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getLhs">,
    InterfaceMethod<"", "::mlir::TypedValue<::mlir::RankedTensorType>", "getRhs">,
    InterfaceMethod<"", "bool", "getTransposeLhs">,
    InterfaceMethod<"", "bool", "getTransposeRhs">,
    InterfaceMethod<"", "::mlir::bmm::Precision", "getPrecision">
  ];
}

def BMM_LaunchableOpInterface : OpInterface<"LaunchableOpInterface"> {
  let cppNamespace = "::mlir::bmm";
  let description = "A kernel, which knows what its launches must pass.";
  let methods = [
    InterfaceMethod<"The target that it is for.", "::llvm::StringRef", "getTarget">,
    InterfaceMethod<"Checks a `bmm.launch` against the kernel's parameters.",
      "::llvm::LogicalResult", "verifyLaunch", (ins "::mlir::Operation *":$op)>
  ];
}

#endif // BMM_DIALECT_INTERFACES_TD
