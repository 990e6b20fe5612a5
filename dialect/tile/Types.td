#ifndef BMM_DIALECT_TILE_TYPES_TD
#define BMM_DIALECT_TILE_TYPES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::mlir::bmm::tile";
  let summary = "GPU kernels that move and multiply whole tiles";
  let description = [{
    Every warp of a `tile.kernel` runs its body. A scalar has one value for the
    whole warp, and is computed by `arith` under `scf.for` and `scf.if`. Single
    threads appear only in the layouts of fragments.

    Nothing is inferred. The types state each layout, the kernel places each
    tile in shared memory, and each wait is an op. `bmm-run --interpret` checks
    that those waits order all accesses. [Tiles](tiles.md) has whole kernels.

    Coordinates are `[row, column]`. An lhs is M x K and an rhs K x N, however
    they lie in memory.
  }];
  let dependentDialects = ["BMMDialect", "scf::SCFDialect"];
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
  private:
    void registerTypes();
  }];
}

class Tile_Enum<string name, string summary, list<I32EnumAttrCase> cases>
    : I32EnumAttr<name, summary, cases> {
  let cppNamespace = "::mlir::bmm::tile";
}

class Tile_Case<string name, int value>
    : I32EnumAttrCase<name, value, !tolower(name)>;

def Tile_Spread : Tile_Enum<"Spread", "how threads share a fragment", [
  Tile_Case<"Mma", 0>, Tile_Case<"Wgmma", 1>, Tile_Case<"Fma", 2>,
  Tile_Case<"Dealt", 3>]>;

def Tile_Position : Tile_Enum<"Position", "a number that places a warp", [
  Tile_Case<"Warp", 0>, Tile_Case<"Rank", 1>, Tile_Case<"Cluster", 2>,
  Tile_Case<"Clusters", 3>]>;

def Tile_Scope : Tile_Enum<"Scope", "the threads that wait for each other", [
  Tile_Case<"Warp", 0>, Tile_Case<"Block", 1>]>;

// Values of such a type are printed with the name `value`.
class Tile_Type<string name, string typeMnemonic, string value = typeMnemonic,
                bit hasAlias = 0>
    : TypeDef<Tile_Dialect, name, [OpAsmTypeInterface]> {
  let mnemonic = typeMnemonic;
  code methods = "";
  let extraClassDeclaration = [{
    void getAsmName(OpAsmSetNameFn setName) const { setName("}] # value # [{"); }
  }] # !if(hasAlias, [{
    OpAsmAliasResult getAlias(raw_ostream &os) const {
      os << getMnemonic();
      return OpAsmAliasResult::OverridableAlias;
    }
  }], "") # methods;
}

def Tile_PointerType : Tile_Type<"Pointer", "ptr"> {
  let summary = "The start of a buffer in global memory";
  let parameters = (ins "Type":$element);
  let assemblyFormat = "`<` $element `>`";
  let genVerifyDecl = 1;
}

def Tile_TensorMapType : Tile_Type<"TensorMap", "tensor_map", "map"> {
  let summary = "A buffer as TMA sees it";
  let description = [{
    TMA moves *boxes* of so many lines of so many elements. A line takes 32, 64 or
    128 bytes. The buffer has `rank` dimensions, which the launch describes.
    `f32` is rounded to TF32 as it is loaded.

    ```mlir
    !tile.tensor_map<128x64xbf16, rank = 3>
    ```
  }];
  let parameters = (ins "Shape":$box, "int64_t":$rank);
  let assemblyFormat = "`<` $box `,` `rank` `=` $rank `>`";
  let genVerifyDecl = 1;
}

def Tile_ViewType : Tile_Type<"View", "view"> {
  let summary = "A matrix in global memory";
  let description = [{
    The strides of its rows and columns count elements. Along a stride of 1,
    `vector` elements can be moved at once: they are aligned, and all in bounds or
    all out. Its sizes and coordinates are `i32`, or `i64` if it is `wide`. With a `remap`
    of its rows and columns, several of its elements may be one in memory.

    ```mlir
    !tile.view<bf16, [?, 1], vector = 8>
    ```
  }];
  let parameters = (ins "Type":$element, ArrayRefParameter<"int64_t">:$strides,
                        DefaultValuedParameter<"int64_t", "1">:$vector,
                        DefaultValuedParameter<"bool", "false">:$wide,
                        OptionalParameter<"RemapAttr">:$remap);
  let assemblyFormat = [{
    `<` $element `,` custom<Extents>($strides) (`,` struct($vector, $wide, $remap)^)? `>`
  }];
  let genVerifyDecl = 1;
  let skipDefaultBuilders = 1;
  let builders = [TypeBuilder<(ins "Type":$element, "ArrayRef<int64_t>":$strides,
      "int64_t":$vector, "bool":$wide, CArg<"RemapAttr", "{}">:$remap), [{
    return $_get($_ctxt, element, strides, vector, wide, remap);
  }]>];
  let methods = [{
    Type getIndexType() const {
      return IntegerType::get(getContext(), getWide() ? 64 : 32);
    }
  }];
}

def Tile_SharedType : Tile_Type<"Shared", "shared", "tile"> {
  let summary = "A tile in shared memory";
  let description = [{
    Its *lines* are its rows or, if it is `transposed`, its columns. They lie
    `pitch` elements apart. Or else they are cut into slabs that are `swizzle`
    bytes wide, as TMA and wgmma want them: each slab has its part of every line,
    and XORs the number of each 16-byte unit with that of its 128 bytes. Such a
    tile starts at a multiple of 8 x `swizzle` bytes.

    ```mlir
    !tile.shared<128x64xbf16, swizzle = 128>
    !tile.shared<32x128xf16, transposed = true, pitch = 40>
    ```
  }];
  let parameters = (ins "Shape":$shape,
                        DefaultValuedParameter<"bool", "false">:$transposed,
                        DefaultValuedParameter<"int64_t", "0">:$pitch,
                        DefaultValuedParameter<"int64_t", "0">:$swizzle);
  let assemblyFormat = "`<` $shape `,` struct($transposed, $pitch, $swizzle) `>`";
  let genVerifyDecl = 1;
  let methods = [{
    Type getElement() const { return getShape().element; }
    int64_t getElementBytes() const { return getByteWidth(getElement()); }
    int64_t countLines() const {
      return getTransposed() ? getShape().columns : getShape().rows;
    }
    /// The elements of a line.
    int64_t getLength() const {
      return getTransposed() ? getShape().rows : getShape().columns;
    }
    /// From one line to the next.
    int64_t getLineBytes() const {
      return getSwizzle() ? getSwizzle() : getPitch() * getElementBytes();
    }
    SharedType transpose() const {
      return get(getContext(), {getShape().columns, getShape().rows, getElement()},
                 !getTransposed(), getPitch(), getSwizzle());
    }
    int64_t getBytes() const;
    /// The byte at which an element lies.
    int64_t getOffset(int64_t row, int64_t column) const;
  }];
}

def Tile_FragmentType : Tile_Type<"Fragment", "fragment", "f"> {
  let summary = "A tile in registers";
  let description = [{
    Each thread holds *runs* of adjacent elements. For lane L:

    | Layout | Shared by | Runs |
    | --- | --- | --- |
    | `mma` | A warp | In each block of 16 x 8, the pair at column 2 (L % 4) of rows L / 4 and L / 4 + 8 |
    | `wgmma` | Four warps | The same, where warp W has rows 16 W to 16 W + 15 of each 64 |
    | `fma<RxC>` | A warp | Lanes form a grid of 4 x 8, with R x C elements for each. The grid repeats |
    | `dealt<RxC, T>` | T threads | Runs of 1 x C, or of R x 1, go to the threads in turn, line by line |

    In the first three, a fragment of one row or one column is held by all the
    lanes across it. The rows of one with a `step` lie that far apart in a view.

    ```mlir
    !tile.fragment<64x256xf32, wgmma>
    !tile.fragment<4x64xf32, fma<1x4>, step = 4>
    ```
  }];
  let parameters = (ins "Shape":$shape, "Layout":$layout);
  let assemblyFormat = "`<` $shape `,` $layout `>`";
  let genVerifyDecl = 1;
  let builders = [TypeBuilderWithInferredContext<
    (ins "Shape":$shape, "Layout":$layout), [{
    return $_get(shape.element.getContext(), shape, layout);
  }]>];
  let methods = [{
    int64_t getRows() const { return getShape().rows; }
    int64_t getColumns() const { return getShape().columns; }
    Type getElement() const { return getShape().element; }
    Spread getSpread() const { return getLayout().spread; }
    FragmentType with(Type element) const {
      return get({getRows(), getColumns(), element}, getLayout());
    }
    FragmentType with(int64_t rows, int64_t columns) const {
      return get({rows, columns, getElement()}, getLayout());
    }
  }];
}

def Tile_PendingType : Tile_Type<"Pending", "pending", "sums"> {
  let summary = "Sums that the tensor cores may still be writing";
  let description = [{
    `tile.wait` turns them into a `wgmma` fragment of this shape.
  }];
  let parameters = (ins "Shape":$shape);
  let assemblyFormat = "`<` $shape `>`";
  let genVerifyDecl = 1;
  let methods = [{
    FragmentType getFragment() const {
      return FragmentType::get(getShape(), {Spread::Wgmma});
    }
  }];
}

def Tile_TransitType : Tile_Type<"Transit", "transit", "transit", 1> {
  let summary = "A fragment on its way from a view";
  let parameters = (ins "FragmentType":$fragment, "ViewType":$view);
  let assemblyFormat = "`<` qualified($fragment) `from` qualified($view) `>`";
}

def Tile_LoaderType : Tile_Type<"Loader", "loader"> {
  let summary = "The addresses from which threads fill tiles, step by step";
}

def Tile_CargoType : Tile_Type<"Cargo", "cargo"> {
  let summary = "What a loader has fetched into registers";
}

def Tile_BarrierType : Tile_Type<"Barrier", "barrier"> {
  let summary = "An mbarrier in shared memory";
  let description = [{
    A phase ends once all its arrivals are in, and all the bytes that they expect.
  }];
}

def Tile_RingType : Tile_Type<"Ring", "ring", "ring", 1> {
  let summary = "Stages in shared memory, each with the same tiles";
  let description = [{
    ```mlir
    !tile.ring<4 x [!tile.shared<128x64xf16, swizzle = 128>, !tile.shared<128x1xf32, pitch = 1>]>
    ```
  }];
  let parameters = (ins "int64_t":$stages, ArrayRefParameter<"Type">:$tiles);
  let assemblyFormat = "`<` $stages `x` ` ` `[` $tiles `]` `>`";
  let genVerifyDecl = 1;
  let methods = [{
    /// Where a tile starts in its stage. For one past the last: the next stage.
    int64_t getOffset(size_t tile) const;
    int64_t getStageBytes() const { return getOffset(getTiles().size()); }
  }];
}

def Tile_SlotType : Tile_Type<"Slot", "slot"> {
  let summary = "A stage of a ring, in some lap";
  let parameters = (ins "int64_t":$stages);
  let assemblyFormat = "`<` $stages `>`";
  let genVerifyDecl = 1;
}

#endif // BMM_DIALECT_TILE_TYPES_TD
