#ifndef BMM_DIALECT_TILE_COMPUTEOPS_TD
#define BMM_DIALECT_TILE_COMPUTEOPS_TD

include "dialect/Attributes.td"
include "dialect/tile/OpBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"

//===----------------------------------------------------------------------===//
// Element by element
//===----------------------------------------------------------------------===//

class ElementOf<string fragment, string operand>
    : OptionalTypesMatchWith<operand # " is an element of the fragment", fragment, operand,
                             "::llvm::cast<FragmentType>($_self).getElement()">;

def Tile_SplatOp : Tile_PlainOp<"splat", [Pure, ElementOf<"result", "value">]> {
  let summary = "A fragment of one value or, with none, of any values";
  let arguments = (ins Optional<AnyType>:$value);
  let results = (outs Tile_FragmentType:$result);
  let assemblyFormat = "($value^)? attr-dict `:` qualified(type($result))";
}

def Tile_IotaOp : Tile_Op<"iota", [Pure]> {
  let summary = "`start` plus the row (`dimension` 0) or the column of each element";
  let arguments = (ins I32:$start, Tile_Number<1>:$dimension);
  let results = (outs Tile_FragmentType:$result);
  let assemblyFormat = [{
    $start `dimension` $dimension attr-dict `:` qualified(type($result))
  }];
}

def Tile_MapOp : Tile_Op<"map", [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "Apply a scalar region to each element";
  let description = [{
    The region is one of `bmm.pointwise`. All fragments have one layout, and an
    operand of one row or column is repeated. It may also hold a `math.exp2`, which is
    approximate and flushes subnormals. `rough` results need only the accuracy of 16 bits.
    A pointer is a table, which is not checked: the ranges of its indices must keep them below 256.

    ```mlir
    %y = tile.map(%x, %top) : (!tile.fragment<16x64xf32, mma>, !tile.fragment<16x1xf32, mma>)
        -> !tile.fragment<16x64xf32, mma> {
    ^bb0(%a: f32, %b: f32):
      %c = arith.subf %a, %b : f32
      tile.yield %c : f32
    }
    ```
  }];
  let arguments = (ins Variadic<AnyTypeOf<[Tile_FragmentType, Tile_PointerType]>>:$inputs,
                       UnitAttr:$rough);
  let results = (outs Variadic<Tile_FragmentType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `(` $inputs `)` (`rough` $rough^)? attr-dict `:` functional-type($inputs, $results) $region
  }];
  let hasRegionVerifier = 1;
}

def Tile_YieldOp : Tile_PlainOp<"yield", [
    Pure, Terminator, ReturnLike, ParentOneOf<["MapOp", "LoaderOp"]>]> {
  let summary = "The values of a scalar region";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Tile_MaskOp : Tile_PlainOp<"mask", [
    Pure, AllTypesMatch<["value", "result"]>, ElementOf<"value", "other">]> {
  let summary = "Keep the first `count` rows (`dimension` 0) or columns, and fill the rest";
  let arguments = (ins Tile_FragmentType:$value, I32:$count,
                       Tile_Number<1>:$dimension, AnyType:$other);
  let results = (outs Tile_FragmentType:$result);
  let assemblyFormat = [{
    $value `keep` $count `dimension` $dimension `else` $other attr-dict
    `:` qualified(type($value))
  }];
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure]> {
  let summary = "Combine each row into one column, or each column into one row";
  let description = [{
    It stays within a warp, so the columns of a `wgmma` fragment cannot be reduced.
    On tensor cores it may also leave 8 columns, of which each combines every eighth. That
    takes no exchange between threads.

    ```mlir
    %top = tile.reduce max %s : !tile.fragment<64x128xf32, wgmma> -> !tile.fragment<64x1xf32, wgmma>
    ```
  }];
  let arguments = (ins BMM_CombinerAttr:$combiner, Tile_FragmentType:$value);
  let results = (outs Tile_FragmentType:$result);
  let assemblyFormat = [{
    $combiner $value attr-dict
    `:` qualified(type($value)) `->` qualified(type($result))
  }];
}

def Tile_ExtremeOp : Tile_Op<"extreme", [
    Pure, TypesMatchWith<"it gives an element", "value", "result",
                         "::llvm::cast<FragmentType>($_self).getElement()">]> {
  let summary = "The `max` or `min` of the warp's part of a fragment, as a scalar";
  let description = [{
    It takes signed `i32`, or `i1`, where `max` is any and `min` all.

    ```mlir
    %end = tile.extreme max %ends : !tile.fragment<128x1xi32, dealt<1x1, 32>>
    ```
  }];
  let arguments = (ins BMM_CombinerAttr:$combiner, Tile_FragmentType:$value);
  let results = (outs AnyTypeOf<[I1, I32]>:$result);
  let assemblyFormat = "$combiner $value attr-dict `:` qualified(type($value))";
}

def Tile_PinOp : Tile_Op<"pin", [AllTypesMatch<["value", "result"]>]> {
  let summary = "The same fragment, which is computed here and no later";
  let arguments = (ins Tile_FragmentType:$value);
  let results = (outs Tile_FragmentType:$result);
  let assemblyFormat = "$value attr-dict `:` qualified(type($value))";
}

//===----------------------------------------------------------------------===//
// Chunks
//===----------------------------------------------------------------------===//

def Tile_SliceOp : Tile_Op<"slice", [Pure]> {
  let summary = "One chunk of each fragment";
  let description = [{
    Each thread cuts its own elements into a grid of equal chunks, which are numbered
    row by row. Registers cannot be indexed, so a number that is no constant costs a
    branch and a copy. In return a loop over chunks has its code only once.

    ```mlir
    %c = tile.slice %sums[%i] : !tile.fragment<128x256xf32, wgmma> -> !tile.fragment<16x64xf32, mma>
    ```
  }];
  let arguments = (ins Variadic<Tile_FragmentType>:$wholes, I32:$number);
  let results = (outs Variadic<Tile_FragmentType>:$chunks);
  let assemblyFormat = [{
    $wholes `[` $number `]` attr-dict
    `:` qualified(type($wholes)) `->` qualified(type($chunks))
  }];
}

def Tile_JoinOp : Tile_Op<"join", [Pure, SameTypeOperands]> {
  let summary = "The fragment that has these chunks";
  let arguments = (ins Variadic<Tile_FragmentType>:$chunks);
  let results = (outs Tile_FragmentType:$whole);
  let assemblyFormat = [{
    $chunks attr-dict `:` custom<SameTypes>(ref($chunks), type($chunks))
    `->` qualified(type($whole))
  }];
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

def Tile_Lhs : AnyTypeOf<[Tile_SharedType, Tile_FragmentType]>;

def Tile_DotOp : Tile_Op<"dot", [AllTypesMatch<["sums", "result"]>]> {
  let summary = "Add a product to a warp's sums";
  let description = [{
    It multiplies the lhs from `row` on with the rhs from `column` on, over all of
    their K. `mma` sums take `f16` or `bf16`, and an lhs that may be a fragment, whose
    `row` is 0. `fma` sums take tiles of their own type, with lines along M and N.
    No tile is swizzled.
  }];
  let arguments = (ins Tile_Lhs:$lhs, I32:$row, Tile_SharedType:$rhs, I32:$column,
                       Tile_FragmentType:$sums);
  let results = (outs Tile_FragmentType:$result);
  let assemblyFormat = [{
    $lhs `[` $row `]` `,` $rhs `[` $column `]` `plus` $sums attr-dict
    `:` type($lhs) `,` qualified(type($rhs)) `->` qualified(type($sums))
  }];
}

def Tile_DotRowsOp : Tile_Op<"dot_rows", [Pure]> {
  let summary = "Multiply each row of one fragment by each row of another";
  let description = [{
    All three are `mma` fragments. The factors have 16 bits, and blocks of 16 x 16.

    ```mlir
    %c = tile.dot_rows %a, %b : !tile.fragment<16x32xf16, mma>, !tile.fragment<64x32xf16, mma>
        -> !tile.fragment<16x64xf32, mma>
    ```
  }];
  let arguments = (ins Tile_FragmentType:$lhs, Tile_FragmentType:$rhs);
  let results = (outs Tile_FragmentType:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs attr-dict `:` qualified(type($lhs)) `,` qualified(type($rhs))
    `->` qualified(type($result))
  }];
}

def Tile_BeginOp : Tile_PlainOp<"begin", [
    TypesMatchWith<"it takes a wgmma fragment of the same shape", "result", "value",
                   "::llvm::cast<PendingType>($_self).getFragment()">]> {
  let summary = "Hand sums to `tile.dot_async`";
  let arguments = (ins Tile_FragmentType:$value);
  let results = (outs Tile_PendingType:$result);
  let assemblyFormat = "$value attr-dict `:` qualified(type($result))";
}

def Tile_DotAsyncOp : Tile_Op<"dot_async", [
    Hopper, OptionalTypesMatchWith<"the sums keep their type", "result", "sums", "$_self">]> {
  let summary = "Start a warpgroup's product";
  let description = [{
    As `tile.dot`, by wgmma, from swizzled tiles. The lhs may be a `wgmma` fragment of
    16 bits, such as an earlier product's rounded result. Factors of 8 bits, and `f32`
    ones, which count as TF32, have their lines along K. A fragment may cover just a
    part of the rhs's K, `from` some row on.

    ```mlir
    %sums = tile.dot_async %p[%c0], %v[%c0] plus %earlier
        : !tile.fragment<64x128xf16, wgmma>, !tile.shared<128x64xf16, swizzle = 128>
        -> !tile.pending<64x64xf32>
    ```
  }];
  let arguments = (ins Tile_Lhs:$lhs, I32:$row, Tile_SharedType:$rhs, I32:$column,
                       Optional<Tile_PendingType>:$sums,
                       OptionalAttr<Tile_Number<256>>:$from);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$lhs, "::mlir::Value":$row, "::mlir::Value":$rhs,
                   "::mlir::Value":$column, "::mlir::Value":$sums),
      [{ build($_builder, $_state, type, lhs, row, rhs, column, sums, IntegerAttr()); }]>];
  let results = (outs Tile_PendingType:$result);
  let assemblyFormat = [{
    $lhs `[` $row `]` `,` $rhs `[` $column `]` (`from` $from^)? (`plus` $sums^)? attr-dict
    `:` type($lhs) `,` qualified(type($rhs)) `->` qualified(type($result))
  }];
}

def Tile_WaitOp : Tile_PlainOp<"wait", [Hopper, InferTypeOpAdaptor]> {
  let summary = "Wait for all but the last `pending` of the warpgroup's products";
  let description = [{
    Those products are then done with their tiles, and `sums` must be among them.
  }];
  let arguments = (ins Tile_Number<7>:$pending, Variadic<Tile_PendingType>:$sums);
  let results = (outs Variadic<Tile_FragmentType>:$results);
  let assemblyFormat = [{
    `pending` $pending attr-dict (`for` $sums^ `:` qualified(type($sums)))?
  }];
}

#endif // BMM_DIALECT_TILE_COMPUTEOPS_TD
