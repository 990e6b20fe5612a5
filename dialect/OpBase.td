#ifndef BMM_DIALECT_OPBASE_TD
#define BMM_DIALECT_OPBASE_TD

include "dialect/Attributes.td"
include "dialect/Interfaces.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class BMM_Op<string mnemonic, list<Trait> traits = []>
    : Op<BMM_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

def BMM_ReducibleTensor : RankedTensorOf<[F16, BF16, F32, F64, I64]>;
def BMM_FactorTensor : RankedTensorOf<[F8E4M3FN, F8E5M2, F16, BF16, F32, F64, I8]>;
def BMM_Tensor : RankedTensorOf<[F8E4M3FN, F8E5M2, F16, BF16, F32, F64,
                                 I1, I8, I16, I32, I64]>;
def BMM_Ends : 1DTensorOf<[I32]>;
def BMM_Precision : DefaultValuedAttr<BMM_PrecisionAttr, "Precision::Full">;
def BMM_Reduction : DefaultValuedAttr<BMM_CombinerAttr, "Combiner::Add">;
def BMM_Accesses : TypedArrayAttrBase<BMM_AccessAttr, "accesses">;

#endif // BMM_DIALECT_OPBASE_TD
