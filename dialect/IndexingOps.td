#ifndef BMM_DIALECT_INDEXINGOPS_TD
#define BMM_DIALECT_INDEXINGOPS_TD

include "dialect/OpBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"

//===----------------------------------------------------------------------===//
// Indices that follow from sizes
//===----------------------------------------------------------------------===//

def BMM_IotaOp : BMM_Op<"iota", [Pure, AttrSizedOperandSegments]> {
  let summary = "The integers from `start`, or from 0";
  let description = [{
    It takes no memory: a kernel computes the elements of any view of it. One
    element is how a size becomes a value. `sizes` has the length, if that is `?`.

    ```mlir
    %positions = bmm.iota from %past sizes(%n) : tensor<?xi64>
    ```
  }];
  let arguments = (ins Optional<Index>:$start, Variadic<Index>:$sizes);
  let results = (outs 1DTensorOf<[I64]>:$result);
  let assemblyFormat = [{
    (`from` $start^)? (`sizes` `(` $sizes^ `)`)? attr-dict `:` type($result)
  }];
}

class BMM_PartOp<string mnemonic, list<Trait> traits> : BMM_Op<mnemonic, traits # [Pure]> {
  dag window = (ins Variadic<Index>:$offsets, DenseI64ArrayAttr:$static_offsets,
                    DenseI64ArrayAttr:$steps);
  string windowFormat = [{
    `at` custom<DynamicIndexList>($offsets, $static_offsets) `by` $steps
  }];
  let results = (outs BMM_Tensor:$result);
  let hasFolder = 1;
  let extraClassDeclaration = [{
    SmallVector<OpFoldResult> getMixedOffsets() {
      return getMixedValues(getStaticOffsets(), getOffsets(), getContext());
    }
  }];
}

def BMM_SliceOp : BMM_PartOp<"slice", [
    AttrSizedOperandSegments, AllElementTypesMatch<["input", "result"]>]> {
  let summary = "A view of evenly spaced elements";
  let description = [{
    Along each dimension, element `i` of the result is element `offset + i * step`
    of the input, which must exist. A step may be negative. `sizes` has one value
    for each `?` of the result.

    ```mlir
    %flipped = bmm.slice %x at [%row, 7] by [1, -1] : tensor<?x8xf32> -> tensor<1x8xf32>
    ```
  }];
  let arguments = !con((ins BMM_Tensor:$input), window, (ins Variadic<Index>:$sizes));
  let assemblyFormat = "$input" # windowFormat # [{
    (`sizes` `(` $sizes^ `)`)? attr-dict `:` type($input) `->` type($result)
  }];
}

def BMM_InsertOp : BMM_PartOp<"insert", [
    AllTypesMatch<["dest", "result"]>, AllElementTypesMatch<["update", "dest"]>]> {
  let summary = "A tensor with one slice replaced";
  let description = [{
    The result is `dest`, but for the `bmm.slice` with these offsets and steps,
    which is `update`.

    ```mlir
    %y = bmm.insert %row into %x at [3, 0] by [1, 1] : tensor<1x8xf32> into tensor<5x8xf32>
    ```
  }];
  let arguments = !con((ins BMM_Tensor:$update, BMM_Tensor:$dest), window);
  let assemblyFormat = "$update `into` $dest" # windowFormat # [{
    attr-dict `:` type($update) `into` type($dest)
  }];
}

def BMM_ConcatOp : BMM_Op<"concat", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Tensors that are joined along one dimension";
  let description = [{
    ```mlir
    %y = bmm.concat(%a, %b) [1] : (tensor<4x2xf32>, tensor<4x?xf32>) -> tensor<4x?xf32>
    ```
  }];
  let arguments = (ins Variadic<BMM_Tensor>:$parts, I64Attr:$dimension);
  let results = (outs BMM_Tensor:$result);
  let assemblyFormat = [{
    `(` $parts `)` ` ` `[` $dimension `]` attr-dict `:` functional-type($parts, $result)
  }];
  let hasFolder = 1;
}

//===----------------------------------------------------------------------===//
// Indices that are data
//===----------------------------------------------------------------------===//

def BMM_LookupOp : BMM_Op<"lookup", [
    Pure, AttrSizedOperandSegments,
    TypesMatchWith<"it gives an element", "table", "result", "getElementTypeOrSelf($_self)">,
    OptionalTypesMatchWith<"the fallback is an element", "table", "fallback",
                           "getElementTypeOrSelf($_self)">]> {
  let summary = "An element of a table, in a scalar region";
  let description = [{
    With `wrap`, a negative index counts from the end. An index that is out of range
    gives the value after `else`. With none, it fails the call on the CPU, and a
    device-side assertion on a GPU. No other memory is read.

    ```mlir
    %rows = bmm.pointwise(%weights, %ids)
        : (tensor<100x8xf32>, tensor<5x1xi64>) -> tensor<5x8xf32> {
    ^bb0(%column: tensor<?xf32>, %id: i64):
      %weight = bmm.lookup %column[%id] : tensor<?xf32>
      bmm.yield %weight : f32
    }
    ```
  }];
  let arguments = (ins BMM_Tensor:$table, Variadic<I64>:$indices, UnitAttr:$wrap,
                       Optional<AnyType>:$fallback);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $table `[` $indices `]` (`wrap` $wrap^)? (`else` $fallback^)? attr-dict `:` type($table)
  }];
}

def BMM_ScatterOp : BMM_Op<"scatter", [
    Pure, AllTypesMatch<["dest", "result"]>, AllElementTypesMatch<["updates", "dest"]>,
    DeclareOpInterfaceMethods<BMM_LoopNestOpInterface>]> {
  let summary = "A tensor with the elements at some indices replaced, or added to";
  let description = [{
    For each `k` in turn, `dest[indices[k, p]..., p]` becomes `updates[k, p]`, or with
    `add` grows by it. So of equal indices the last one wins, and sums have a fixed
    order. There is one of `indices` for each leading dimension of `dest`, and they
    broadcast to `updates` as in NumPy. `wrap` and an index that is out of range are as
    in `bmm.lookup`; with `skip`, such an update is left out.

    ```mlir
    %new = bmm.scatter %rows into %cache[%positions]
        : tensor<5x8xf32> into tensor<100x8xf32>[tensor<5x1xi64>]
    ```
  }];
  let arguments = (ins BMM_Tensor:$updates, BMM_Tensor:$dest,
                       Variadic<RankedTensorOf<[I64]>>:$indices,
                       UnitAttr:$add, UnitAttr:$wrap, UnitAttr:$skip);
  let results = (outs BMM_Tensor:$result);
  let assemblyFormat = [{
    (`add` $add^)? $updates `into` $dest `[` $indices `]` (`wrap` $wrap^)? (`skip` $skip^)?
    attr-dict `:` type($updates) `into` type($dest) `[` type($indices) `]`
  }];
}

def BMM_UpdateOp : BMM_Op<"update", [
    Pure, ParentOneOf<["FusedOp", "KernelOp"]>, AllTypesMatch<["table", "result"]>,
    TypesMatchWith<"it takes an element", "table", "value", "getElementTypeOrSelf($_self)">]> {
  let summary = "One step of a `bmm.scatter`, in a scalar region";
  let description = [{
    It is the only use of its table, and all that the region yields. With `afresh`, which
    is for a GPU, each element starts from that value, whatever the table held. If the indices
    then name whole rows, and follow only the loop that is kept in order, a sum is taken in
    `f32` at least, and rounded once.

    ```mlir
    %new = bmm.update add %value into %column[%id] : tensor<?xf32>
    ```
  }];
  let arguments = (ins AnyType:$value, BMM_Tensor:$table, Variadic<I64>:$indices,
                       UnitAttr:$add, UnitAttr:$wrap, UnitAttr:$skip,
                       OptionalAttr<TypedAttrInterface>:$afresh);
  let results = (outs BMM_Tensor:$result);
  let assemblyFormat = [{
    (`add` $add^)? $value `into` $table `[` $indices `]` (`wrap` $wrap^)? (`skip` $skip^)?
    (`afresh` `(` $afresh^ `)`)? attr-dict `:` type($table)
  }];
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

def BMM_AllocateOp : BMM_Op<"allocate"> {
  let summary = "A dense buffer of its own, with nothing in it yet";
  let arguments = (ins Variadic<Index>:$sizes);
  let results = (outs Res<BMM_Tensor, "", [MemAlloc]>:$result);
  let assemblyFormat = "(`sizes` `(` $sizes^ `)`)? attr-dict `:` type($result)";
}

def BMM_PlaceOp : BMM_Op<"place", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "Says where a kernel writes a result";
  let description = [{
    It is the one use of `value`, a result of a `bmm.fused` or `bmm.launch`, which is
    written over the elements of `memory`. `--bmm-bufferize` decides that, for the ops
    in the order in which they stand. Canonicalization undoes it, unless they are launches,
    or the memory is a view of a `bmm.allocate` that has no other use.

    ```mlir
    %placed = bmm.place %product in %window : tensor<4x8xf32> in tensor<4x8xf32>
    ```
  }];
  let arguments = (ins BMM_Tensor:$value, BMM_Tensor:$memory);
  let results = (outs BMM_Tensor:$result);
  let assemblyFormat = "$value `in` $memory attr-dict `:` type($value) `in` type($memory)";
  let hasFolder = 1;
  let extraClassDeclaration = [{
    /// The buffer of the memory, if nothing else uses any of it.
    AllocateOp getOwnBuffer();
  }];
}

#endif // BMM_DIALECT_INDEXINGOPS_TD
