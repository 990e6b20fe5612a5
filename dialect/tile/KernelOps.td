#ifndef BMM_DIALECT_TILE_KERNELOPS_TD
#define BMM_DIALECT_TILE_KERNELOPS_TD

include "dialect/Interfaces.td"
include "dialect/tile/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Tile_KernelOp : Tile_Op<"kernel", [
    Symbol, IsolatedFromAbove, NoTerminator, SingleBlock, HasParent<"ModuleOp">,
    DeclareOpInterfaceMethods<BMM_LaunchableOpInterface>,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let summary = "A GPU kernel";
  let description = [{
    It takes tensor maps, pointers and numbers, in that order, from a `bmm.launch`.
    A block has `warps` warps, and a cluster `cluster` blocks. `resident` blocks
    share the registers of a multiprocessor.

    ```mlir
    tile.kernel @scale for "sm_90a" warps 4 (%x: !tile.ptr<f32>, %y: !tile.ptr<f32>, %n: i32) {
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrAttr:$target,
                       Tile_Count<32>:$warps,
                       DefaultValuedAttr<Tile_Count<8>, "1">:$cluster,
                       DefaultValuedAttr<Tile_Count<32>, "1">:$resident,
                       UnitAttr:$exact_rounding, StrArrayAttr:$names);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $sym_name `for` $target `warps` $warps (`cluster` $cluster^)?
    (`resident` $resident^)? (`exact_rounding` $exact_rounding^)?
    attr-dict-with-keyword custom<Body>($names, $region)
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Those that each thread has until a role changes that.
    int64_t getRegistersAtStart() {
      return countRegisters(int64_t(getWarps() * getResident()) * kWarpSize);
    }
  }];
}

def Tile_RoleOp : Tile_Op<"role", [
    NoTerminator, SingleBlock, NoRegionArguments, HasParent<"KernelOp">]> {
  let summary = "The rest of the work of some warps";
  let description = [{
    Roles end a kernel, and take its warps in order. With `registers`, which all
    roles or none have, each thread of the role gets that many.

    ```mlir
    tile.role "consumer" warps 8 registers 232 { }
    tile.role "producer" warps 4 registers 40 { }
    ```
  }];
  let arguments = (ins StrAttr:$label, Tile_Count<32>:$warps,
                       OptionalAttr<Tile_Count<256>>:$registers);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $label `warps` $warps (`registers` $registers^)? attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    /// The number of the role's first warp.
    int64_t getFirstWarp();
  }];
}

def Tile_ElectOp : Tile_Op<"elect", [
    NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "The work of one thread";
  let description = [{
    One thread of the warp with the number `warp` runs the region, which may compute
    scalars, use barriers and rings, and load by TMA. Other warps skip it.
  }];
  let arguments = (ins Tile_Number<31>:$warp);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`warp` $warp attr-dict-with-keyword $region";
}

def Tile_PositionOp : Tile_PlainOp<"position", [
    Pure, OneThread,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let summary = "Where the warp is";
  let description = [{
    The number of the `warp` in its block, the `rank` of the block in its cluster,
    the number of the `cluster`, or the count of `clusters`.
  }];
  let arguments = (ins Tile_Position:$kind);
  let results = (outs I32:$result);
  let assemblyFormat = "$kind attr-dict";
}

def Tile_PlaceOp : Tile_PlainOp<"place", [
    Pure, OneThread, SameOperandsAndResultType,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let summary = "The matrix, row and column of a numbered tile";
  let description = [{
    A grid of tiles is numbered in bands of `band` rows, column by column, so that
    those in flight at one time share their operands in L2. Such grids follow each
    other. If the `matrix` is unused, the number must lie in the first.

    ```mlir
    %matrix, %row, %column = tile.place %number in %rows x %columns band 16 : i32
    ```
  }];
  let arguments = (ins Tile_Index:$number, Tile_Index:$rows, Tile_Index:$columns,
                       Tile_Count<65536>:$band);
  let results = (outs Tile_Index:$matrix, Tile_Index:$row, Tile_Index:$column);
  let assemblyFormat = [{
    $number `in` $rows `x` $columns `band` $band attr-dict `:` type($row)
  }];
}

#endif // BMM_DIALECT_TILE_KERNELOPS_TD
