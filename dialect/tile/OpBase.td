#ifndef BMM_DIALECT_TILE_OPBASE_TD
#define BMM_DIALECT_TILE_OPBASE_TD

include "dialect/tile/Types.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

// One whose types say all.
class Tile_PlainOp<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

class Tile_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::mlir::bmm::tile";
}

// The op may stand in a tile.elect.
def OneThread : Tile_Trait<"OneThread">;
// It needs sm_90a.
def Hopper : Tile_Trait<"Hopper">;

def Tile_Index : AnyTypeOf<[I32, I64]>;

class Tile_Count<int most>
    : ConfinedAttr<I64Attr, [IntPositive, IntMaxValue<most>]>;
class Tile_Number<int most>
    : ConfinedAttr<I64Attr, [IntNonNegative, IntMaxValue<most>]>;

class IndexOf<string view, string operand>
    : OptionalTypesMatchWith<operand # " has the view's index type", view, operand,
                             "::llvm::cast<ViewType>($_self).getIndexType()">;

#endif // BMM_DIALECT_TILE_OPBASE_TD
