#ifndef BMM_DIALECT_TILE_MEMORYOPS_TD
#define BMM_DIALECT_TILE_MEMORYOPS_TD

include "dialect/Attributes.td"
include "dialect/tile/OpBase.td"

//===----------------------------------------------------------------------===//
// Global memory and registers
//===----------------------------------------------------------------------===//

def Tile_IntegersOp : Tile_Op<"integers", [Pure]> {
  let summary = "A buffer in no memory, whose `i64` elements count from 0";
  let description = [{
    Only loads and loaders read it, through a view.
  }];
  let results = (outs Tile_PointerType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Tile_ViewOp : Tile_Op<"view", [
    Pure, IndexOf<"result", "offset">, IndexOf<"result", "rows">,
    IndexOf<"result", "columns">,
    TypesMatchWith<"the pointer is to the view's elements", "result", "pointer",
                   "PointerType::get($_ctxt, ::llvm::cast<ViewType>($_self).getElement())">]> {
  let summary = "A matrix that starts `offset` elements into a buffer";
  let description = [{
    There is one of `strides` for each `?` of the type.

    ```mlir
    %view = tile.view %x[%offset] %m x %n strides(%pitch : i32) : !tile.view<f32, [?, 1]>
    ```
  }];
  let arguments = (ins Tile_PointerType:$pointer, Tile_Index:$offset,
                       Tile_Index:$rows, Tile_Index:$columns,
                       Variadic<Tile_Index>:$strides);
  let results = (outs Tile_ViewType:$result);
  let assemblyFormat = [{
    $pointer `[` $offset `]` $rows `x` $columns
    (`strides` `(` $strides^ `:` type($strides) `)`)? attr-dict
    `:` qualified(type($result))
  }];
}

class Tile_ViewAccessOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, traits # [IndexOf<"view", "row">, IndexOf<"view", "column">]> {
  dag place = (ins Tile_ViewType:$view, Tile_Index:$row, Tile_Index:$column);
}

def Tile_LoadOp : Tile_ViewAccessOp<"load"> {
  let summary = "The fragment that starts at a place in a view";
  let description = [{
    An element past the view's end has the value of some element inside it. Runs
    start at multiples of their length.
  }];
  let arguments = place;
  let results = (outs Tile_FragmentType:$result);
  let assemblyFormat = [{
    $view `[` $row `,` $column `]` attr-dict
    `:` qualified(type($view)) `->` qualified(type($result))
  }];
}

class IndexOfTransit<string operand>
    : TypesMatchWith<operand # " has the view's index type", "result", operand,
                     "::llvm::cast<TransitType>($_self).getView().getIndexType()">;

def Tile_RequestOp : Tile_Op<"request", [
    IndexOfTransit<"row">, IndexOfTransit<"column">,
    TypesMatchWith<"the transit is from the view", "result", "view",
                   "::llvm::cast<TransitType>($_self).getView()">]> {
  let summary = "Start a `tile.load`, and do not wait for it";
  let arguments = (ins Tile_ViewType:$view, Tile_Index:$row, Tile_Index:$column);
  let results = (outs Tile_TransitType:$result);
  let assemblyFormat = [{
    $view `[` $row `,` $column `]` attr-dict `:` qualified(type($result))
  }];
}

def Tile_ReceiveOp : Tile_PlainOp<"receive", [
    Pure, TypesMatchWith<"it gives the transit's fragment", "transit", "result",
                         "::llvm::cast<TransitType>($_self).getFragment()">]> {
  let summary = "The fragment that was requested";
  let arguments = (ins Tile_TransitType:$transit);
  let results = (outs Tile_FragmentType:$result);
  let assemblyFormat = "$transit attr-dict `:` qualified(type($transit))";
}

def Tile_StoreOp : Tile_ViewAccessOp<"store"> {
  let summary = "Store those elements of a fragment that lie inside a view";
  let arguments = !con((ins Tile_FragmentType:$value), place);
  let assemblyFormat = [{
    $value `,` $view `[` $row `,` $column `]` attr-dict
    `:` qualified(type($value)) `->` qualified(type($view))
  }];
}

def Tile_PrefetchOp : Tile_ViewAccessOp<"prefetch"> {
  let summary = "Have so many warps call a part of a view into L2, or if `near` into L1";
  let arguments = !con(place, (ins Tile_Count<4096>:$rows, Tile_Count<4096>:$columns,
                                   Tile_Count<32>:$warps, UnitAttr:$near));
  let assemblyFormat = [{
    $view `[` $row `,` $column `]` $rows `x` $columns `warps` $warps (`near` $near^)? attr-dict
    `:` qualified(type($view))
  }];
}

class Tile_RelayOp<string mnemonic> : Tile_Op<mnemonic, [AllTypesMatch<["offset", "flag"]>]> {
  dag place = (ins Tile_PointerType:$scratch, Tile_Index:$offset,
                   Tile_PointerType:$flags, Tile_Index:$flag);
  string placeFormat = [{
    $scratch `[` $offset `]` `flag` $flags `[` $flag `]` attr-dict
    `:` qualified(type($value)) `,` qualified(type($scratch)) `,`
    qualified(type($flags)) `,` type($offset)
  }];
}

def Tile_HandOnOp : Tile_RelayOp<"hand_on"> {
  let summary = "Leave the warp's part of a fragment to a warp of a later block";
  let description = [{
    It goes to `scratch`, from `offset` of its elements on, in an order of its own.
    Then a flag is raised, which the same launch must take over once. A flag is
    known by its address, and is down at first whatever is stored there.
  }];
  let arguments = !con((ins Tile_FragmentType:$value), place);
  let assemblyFormat = "$value `,`" # placeFormat;
}

def Tile_TakeOverOp : Tile_RelayOp<"take_over"> {
  let summary = "Wait for a flag, lower it, and load what was handed on";
  let arguments = place;
  let results = (outs Tile_FragmentType:$value);
  let assemblyFormat = placeFormat;
}

//===----------------------------------------------------------------------===//
// Shared memory and registers
//===----------------------------------------------------------------------===//

def Tile_SharedOp : Tile_PlainOp<"shared", [Pure, OneThread]> {
  let summary = "The tile at a byte of shared memory";
  let arguments = (ins I32:$offset);
  let results = (outs Tile_SharedType:$result);
  let assemblyFormat = "`at` $offset attr-dict `:` qualified(type($result))";
}

def Tile_TransposedOp : Tile_PlainOp<"transposed", [
    Pure, OneThread,
    TypesMatchWith<"it has the same lines", "tile", "result",
                   "::llvm::cast<SharedType>($_self).transpose()">]> {
  let summary = "The same memory, with rows and columns exchanged";
  let arguments = (ins Tile_SharedType:$tile);
  let results = (outs Tile_SharedType:$result);
  let assemblyFormat = "$tile attr-dict `:` qualified(type($tile))";
}

def Tile_ReadOp : Tile_Op<"read"> {
  let summary = "The fragment that starts at a place in a tile";
  let description = [{
    With `of`, it reads the tile in that block of the cluster. In a swizzled tile
    the place is at the start of a slab, and a multiple of 8 lines in. Lines of a
    `dealt` fragment that lie past the tile's end repeat its last.

    A `remap` takes the rows and columns, with the place added, to those of the tile, in order
    and with no gaps. The fragment is then on tensor cores, and its place is any multiple of its shape.

    ```mlir
    %bytes = tile.read %packed[%row, %c0] remap <affine_map<(r, c) -> (r, c floordiv 2)>, run = 256>
        : !tile.shared<128x128xi8, swizzle = 128> -> !tile.fragment<64x256xi8, wgmma>
    ```
  }];
  let arguments = (ins Tile_SharedType:$tile, I32:$row, I32:$column,
                       Optional<I32>:$peer, OptionalAttr<BMM_RemapAttr>:$remap);
  let results = (outs Tile_FragmentType:$result);
  let builders = [OpBuilder<(ins "Type":$type, "Value":$tile, "Value":$row, "Value":$column,
                                 "Value":$peer), [{
    build($_builder, $_state, type, tile, row, column, peer, RemapAttr());
  }]>];
  let assemblyFormat = [{
    $tile `[` $row `,` $column `]` (`of` $peer^)? (`remap` $remap^)? attr-dict
    `:` qualified(type($tile)) `->` qualified(type($result))
  }];
}

def Tile_WriteOp : Tile_Op<"write"> {
  let summary = "Put a fragment at a place in a tile, as for `tile.read`";
  let arguments = (ins Tile_FragmentType:$value, Tile_SharedType:$tile,
                       I32:$row, I32:$column);
  let assemblyFormat = [{
    $value `,` $tile `[` $row `,` $column `]` attr-dict
    `:` qualified(type($value)) `->` qualified(type($tile))
  }];
}

def Tile_PutOp : Tile_Op<"put", [OneThread]> {
  let summary = "Write scalars to a tile that is one row of as many";
  let arguments = (ins Variadic<I32>:$values, Tile_SharedType:$tile);
  let assemblyFormat = "$values `into` $tile attr-dict `:` qualified(type($tile))";
}

def Tile_GetOp : Tile_Op<"get", [OneThread]> {
  let summary = "Read scalars from a tile that is one row of as many";
  let arguments = (ins Tile_SharedType:$tile);
  let results = (outs Variadic<I32>:$values);
  let assemblyFormat = "$tile attr-dict `:` qualified(type($tile)) `->` type($values)";
}

def Tile_CutOp : Tile_Op<"cut"> {
  let summary = "Have a warp tabulate where groups start, and their tiles";
  let description = [{
    `ends` is a column of `i32` that cuts `size` iterations into G groups, as in
    `bmm.grouped_matmul`. What is left is group G. Row g of the `table`, which has G + 2 or
    more, gets the start of group g, and how many tiles of `every` iterations the groups before it
    take. Later groups are empty.

    ```mlir
    tile.cut %m by %ends every 128 into %table
        : !tile.view<i32, [1, 0]> -> !tile.shared<66x2xi32, pitch = 2>
    ```
  }];
  let arguments = (ins I32:$size, Tile_ViewType:$ends, Tile_Count<65536>:$every,
                       Tile_SharedType:$table);
  let assemblyFormat = [{
    $size `by` $ends `every` $every `into` $table attr-dict
    `:` qualified(type($ends)) `->` qualified(type($table))
  }];
}

def Tile_AnchorOp : Tile_Op<"anchor"> {
  let summary = "Keep a later arrival from overtaking the reads behind fragments";
  let description = [{
    A block's shared memory must outlive its peers' reads, also those whose values
    are never stored. So each thread stores a value that needs them all, to its own
    element of `slots`.
  }];
  let arguments = (ins Variadic<Tile_FragmentType>:$values, Tile_SharedType:$slots);
  let assemblyFormat = [{
    $values `in` $slots attr-dict
    `:` qualified(type($values)) `in` qualified(type($slots))
  }];
}

//===----------------------------------------------------------------------===//
// TMA
//===----------------------------------------------------------------------===//

def Tile_TmaLoadOp : Tile_Op<"tma_load", [OneThread, Hopper, AttrSizedOperandSegments]> {
  let summary = "Start to copy boxes into a tile";
  let description = [{
    The `coordinates` go from the innermost dimension out, and `boxes` lie side by
    side along that. What lies outside the buffer is zero. The barrier counts the
    bytes. With `to`, a mask of ranks, they go to those blocks and their barriers.
    L2 drops lines that are read `once` before others.

    ```mlir
    tile.tma_load %map[%k, %m] into %lhs[%c0, %c0] on %full
        : !tile.tensor_map<128x64xf16, rank = 2> -> !tile.shared<128x64xf16, swizzle = 128>
    ```
  }];
  let arguments = (ins Tile_TensorMapType:$map, Variadic<I32>:$coordinates,
                       Tile_SharedType:$tile, I32:$row, I32:$column,
                       Tile_BarrierType:$barrier, Optional<I32>:$peers,
                       DefaultValuedAttr<Tile_Count<64>, "1">:$boxes, UnitAttr:$once);
  let assemblyFormat = [{
    $map `[` $coordinates `]` (`boxes` $boxes^)? (`once` $once^)?
    `into` $tile `[` $row `,` $column `]` (`to` $peers^)? `on` $barrier attr-dict
    `:` qualified(type($map)) `->` qualified(type($tile))
  }];
}

def Tile_TmaPrefetchOp : Tile_Op<"tma_prefetch", [OneThread, Hopper]> {
  let summary = "Call boxes into L2 or, with no coordinates, the map itself";
  let arguments = (ins Tile_TensorMapType:$map, Variadic<I32>:$coordinates,
                       DefaultValuedAttr<Tile_Count<64>, "1">:$boxes);
  let assemblyFormat = [{
    $map (`[` $coordinates^ `]`)? (`boxes` $boxes^)? attr-dict
    `:` qualified(type($map))
  }];
}

def Tile_TmaStoreOp : Tile_Op<"tma_store", [Hopper, AttrSizedOperandSegments]> {
  let summary = "Start to store tiles that the warp has written";
  let description = [{
    Each tile is one box of its map. The `coordinates` of the maps follow each
    other. What lies outside a buffer is not stored.
  }];
  let arguments = (ins Variadic<Tile_SharedType>:$tiles,
                       Variadic<Tile_TensorMapType>:$maps,
                       Variadic<I32>:$coordinates);
  let assemblyFormat = [{
    $tiles `into` $maps `[` $coordinates `]` attr-dict
    `:` qualified(type($tiles)) `->` qualified(type($maps))
  }];
}

def Tile_AwaitStoresOp : Tile_PlainOp<"await_stores", [Hopper]> {
  let summary = "Wait until all but the warp's last `tile.tma_store` ops have read their tiles";
  let description = [{
    A warp must not exit while any is pending.
  }];
  let arguments = (ins Tile_Number<7>:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

//===----------------------------------------------------------------------===//
// Loaders
//===----------------------------------------------------------------------===//

def Tile_LoaderOp : Tile_Op<"loader", [
    AttrSizedOperandSegments, IsolatedFromAbove, IndexOf<"view", "row">,
    IndexOf<"view", "column">, IndexOf<"view", "last">]> {
  let summary = "Plan how warps fill tiles from a view of any strides";
  let description = [{
    The tile of step 0 starts at `[row, column]`, and later ones follow along the
    columns or, with `down`, along the rows. What lies past the end in that
    direction is zero, and what lies past the other end is arbitrary. The `warps`
    share the work, and each thread moves `width` elements at a time.

    | Part | Meaning |
    | --- | --- |
    | `gather %indices` | The other direction goes by this column of `i32`, whose last row repeats. An index outside the view is clamped |
    | `skewed %last` | Lines are not aligned. They are copied with their neighbourhood, and shifted by `tile.settle`. `%last` is the offset of the buffer's last element |
    | `with(...)` and a region | The region takes an element of each view, and a table for each pointer as in `tile.map`. It yields what is kept |

    An element is then widened to the tile's type.
  }];
  let arguments = (ins Tile_ViewType:$view, Tile_Index:$row, Tile_Index:$column,
                       Optional<Tile_ViewType>:$indices, Optional<Tile_Index>:$last,
                       Variadic<AnyTypeOf<[Tile_ViewType, Tile_PointerType]>>:$modifiers,
                       TypeAttrOf<Tile_SharedType>:$tile, UnitAttr:$down,
                       Tile_Count<32>:$warps, Tile_Count<16>:$width);
  let results = (outs Tile_LoaderType:$result);
  let regions = (region MaxSizedRegion<1>:$region);
  let assemblyFormat = [{
    $view `[` $row `,` $column `]` (`down` $down^)?
    (`gather` $indices^ `:` qualified(type($indices)))? (`skewed` $last^)?
    (`with` `(` $modifiers^ `:` qualified(type($modifiers)) `)`)?
    `warps` $warps `width` $width attr-dict
    `:` qualified(type($view)) `->` qualified($tile) ($region^)?
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// The elements of a step, along its direction.
    int64_t getDepth() {
      return getDown() ? getTile().getShape().rows : getTile().getShape().columns;
    }
    /// Whether threads move elements that are adjacent in that direction.
    bool movesAlongSteps() {
      return getView().getType().getStrides()[getDown()] != 1 ||
             getView().getType().getStrides()[!getDown()] == 1;
    }
  }];
}

def Tile_CopyOp : Tile_Op<"copy"> {
  let summary = "Start to copy the tile of a step by cp.async";
  let description = [{
    The elements go as they are, 4 to 16 bytes at a time. A step from `steps` on
    gives zeros.
  }];
  let arguments = (ins Tile_LoaderType:$loader, I32:$step, I32:$steps,
                       Tile_SharedType:$tile);
  let assemblyFormat = [{
    $loader `[` $step `of` $steps `]` `into` $tile attr-dict `:` qualified(type($tile))
  }];
}

def Tile_CommitCopiesOp : Tile_PlainOp<"commit_copies"> {
  let summary = "Close a group of the warp's copies";
  let assemblyFormat = "attr-dict";
}

def Tile_AwaitCopiesOp : Tile_PlainOp<"await_copies"> {
  let summary = "Wait until all but the warp's last groups of copies have landed";
  let arguments = (ins Tile_Number<64>:$pending);
  let assemblyFormat = "`pending` $pending attr-dict";
}

def Tile_SettleOp : Tile_Op<"settle"> {
  let summary = "Shift into place the skewed lines that the warp has copied";
  let arguments = (ins Tile_LoaderType:$loader, Tile_SharedType:$tile);
  let assemblyFormat = "$loader `,` $tile attr-dict `:` qualified(type($tile))";
}

def Tile_FetchOp : Tile_Op<"fetch"> {
  let summary = "Start to load the tile of a step into registers";
  let arguments = (ins Tile_LoaderType:$loader, I32:$step, I32:$steps);
  let results = (outs Tile_CargoType:$result);
  let assemblyFormat = "$loader `[` $step `of` $steps `]` attr-dict";
}

def Tile_DeliverOp : Tile_Op<"deliver"> {
  let summary = "Convert what a loader has fetched, and write it to a tile";
  let arguments = (ins Tile_LoaderType:$loader, Tile_CargoType:$cargo,
                       Tile_SharedType:$tile);
  let assemblyFormat = [{
    $loader `,` $cargo `into` $tile attr-dict `:` qualified(type($tile))
  }];
}

#endif // BMM_DIALECT_TILE_MEMORYOPS_TD
