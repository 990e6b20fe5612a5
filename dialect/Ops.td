#ifndef BMM_DIALECT_OPS_TD
#define BMM_DIALECT_OPS_TD

include "dialect/IndexingOps.td"
include "dialect/OpBase.td"

//===----------------------------------------------------------------------===//
// Compute
//===----------------------------------------------------------------------===//

class BMM_ProductOp<string mnemonic> : BMM_Op<mnemonic, [
    Pure, BMM_MatmulOpInterface,
    DeclareOpInterfaceMethods<BMM_LoopNestOpInterface, ["getLoopName"]>]> {
  let arguments = (ins BMM_FactorTensor:$lhs, BMM_FactorTensor:$rhs,
                       UnitAttr:$transpose_lhs, UnitAttr:$transpose_rhs,
                       BMM_Precision:$precision);
  let results = (outs BMM_Tensor:$result);
  let assemblyFormat = [{
    (`transposed` $transpose_lhs^)? $lhs `,` (`transposed` $transpose_rhs^)? $rhs
    (`precision` `` $precision^)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
}

def BMM_MatmulOp : BMM_ProductOp<"matmul"> {
  let summary = "The product of two matrices";
  let description = [{
    `result[m, n] = sum over k of lhs[m, k] * rhs[k, n]`. A `transposed` operand
    has its two dimensions exchanged.

    The factors have one element type. The sum is taken in `f32` (`f64` for
    `f64`) and rounded once, to the result's type, which is that of the factors
    or of the sum. `precision<tf32>` allows `f32` factors to be rounded to TF32,
    and `precision<split_bf16>` to the sum of two `bf16` values. With `precision<fp8>`,
    factors that are 8-bit floats times scales may be summed as those floats are, and scaled afterwards.

    Factors of `i8` give an `i32`. Those of 8-bit floats may differ in type, and
    give an `f32`.

    ```mlir
    %c = bmm.matmul %a, transposed %b
        : tensor<?x64xf16>, tensor<32x64xf16> -> tensor<?x32xf32>
    ```
  }];
}

def BMM_BatchMatmulOp : BMM_ProductOp<"batch_matmul"> {
  let summary = "A batch of matrix products";
  let description = [{
    `bmm.matmul` on the last two dimensions. The others are batch dimensions,
    which broadcast as in NumPy.

    ```mlir
    %c = bmm.batch_matmul %a, %b
        : tensor<4x1x8x64xbf16>, tensor<3x64x32xbf16> -> tensor<4x3x8x32xbf16>
    ```
  }];
}

def BMM_GroupedMatmulOp : BMM_Op<"grouped_matmul", [
    Pure, DeclareOpInterfaceMethods<BMM_LoopNestOpInterface, ["getLoopName"]>]> {
  let summary = "A product for each group of rows, or of terms of the sum";
  let description = [{
    `ends` cuts a loop into adjacent groups. Group `g` starts where the one before ends,
    or at 0, and ends at `ends[g]`, but not before its start or past the loop's end.
    There are 1 to 2048 groups. Types are as in `bmm.matmul`.

    | `rhs` | What is cut | Result |
    | --- | --- | --- |
    | G x K x N | The rows | M x N. Each row is multiplied by its group's matrix, and one past the last group is zero |
    | K x N | The sum | G x M x N. Each group's own sum, which is zero if it is empty |

    Nothing is read of an empty group's matrix, and nothing past the last group shows.

    ```mlir
    %y = bmm.grouped_matmul %x, %experts groups %ends
        : tensor<?x64xbf16>, tensor<8x64x32xbf16>, tensor<8xi32> -> tensor<?x32xbf16>
    ```
  }];
  let arguments = (ins BMM_FactorTensor:$lhs, BMM_FactorTensor:$rhs, BMM_Ends:$ends,
                       BMM_Precision:$precision);
  let results = (outs BMM_Tensor:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `groups` $ends (`precision` `` $precision^)? attr-dict
    `:` type($lhs) `,` type($rhs) `,` type($ends) `->` type($result)
  }];
  let extraClassDeclaration = [{
    Cut getCut() { return getRhs().getType().getRank() == 3 ? Cut::Rows : Cut::Sum; }
  }];
}

def BMM_ReduceOp : BMM_Op<"reduce", [
    Pure, DeclareOpInterfaceMethods<BMM_LoopNestOpInterface>]> {
  let summary = "The sum, maximum or minimum along one dimension";
  let description = [{
    The result lacks `dimension`. As in a product, a sum is taken in `f32` or
    `f64` and rounded once, and the result has the type of the input or of the
    sum. `max` and `min` give NaN if any element is NaN, and an infinity if
    there are no elements. A sum of `i64` wraps, and its `max` and `min` are signed.

    ```mlir
    %r = bmm.reduce max %x [1] : tensor<8x?xf16> -> tensor<8xf16>
    ```
  }];
  let arguments = (ins BMM_CombinerAttr:$combiner, BMM_ReducibleTensor:$input,
                       I64Attr:$dimension);
  let results = (outs BMM_ReducibleTensor:$result);
  let assemblyFormat = [{
    $combiner $input ` ` `[` $dimension `]` attr-dict
    `:` type($input) `->` type($result)
  }];
}

def BMM_PointwiseOp : BMM_Op<"pointwise", [
    Pure, IsolatedFromAbove, SingleBlock,
    DeclareOpInterfaceMethods<BMM_LoopNestOpInterface>]> {
  let summary = "A scalar function applied at every index";
  let description = [{
    The region maps one element of each input to one element of the result.
    Inputs broadcast to the result's shape as in NumPy. An input whose argument is
    a tensor is a *table*: the region chooses the index of so many leading
    dimensions, by `bmm.lookup`, and only the others broadcast.

    ```mlir
    %y = bmm.pointwise(%x, %bias)
        : (tensor<8x32xf32>, tensor<32xf32>) -> tensor<8x32xf32> {
    ^bb0(%a: f32, %b: f32):
      %sum = arith.addf %a, %b : f32
      bmm.yield %sum : f32
    }
    ```
  }];
  let arguments = (ins Variadic<BMM_Tensor>:$inputs);
  let results = (outs BMM_Tensor:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `(` $inputs `)` attr-dict `:` functional-type($inputs, $result) $region
  }];
  let hasRegionVerifier = 1;
}

def BMM_CompositeOp : BMM_Op<"composite", [Pure, AttrSizedOperandSegments]> {
  let summary = "A named function that `--bmm-decompose` spells out in other ops";
  let description = [{
    [That pass](passes.md#-bmm-decompose) lists the names, and what each takes.

    ```mlir
    %p = bmm.composite "softmax"(%x) dims [1] : (tensor<8x?xf16>) -> tensor<8x?xf32>
    ```
  }];
  let arguments = (ins StrAttr:$callee, Variadic<BMM_Tensor>:$inputs,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$dims,
                       DefaultValuedAttr<DenseF64ArrayAttr, "{}">:$numbers,
                       Variadic<Index>:$sizes);
  let results = (outs Variadic<BMM_Tensor>:$results);
  let assemblyFormat = [{
    $callee `(` $inputs `)` (`dims` $dims^)? (`numbers` $numbers^)?
    (`sizes` `(` $sizes^ `)`)? attr-dict `:` functional-type($inputs, $results)
  }];
  let hasVerifier = 0;
}

def BMM_FusedOp : BMM_Op<"fused", [
    Pure, IsolatedFromAbove, SingleBlock, AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<BMM_LoopNestOpInterface>]> {
  let summary = "A product and its epilogue, which run as one kernel";
  let description = [{
    `maps` has one map for each operand and result, from the op's loops to
    that tensor's indices. The product of the factors is summed over the one loop
    that they all follow and the results do not. The region then takes that sum,
    in `f32`, `f64` or for `i8` in `i32`, and one element of each input, and yields one element of
    each result. With no `product`, the op is pointwise.

    A lone factor may be reduced `by` `max` or `min` instead. Each of two factors
    may follow a loop of up to 8 *terms* that nothing else does: it is first
    summed over that loop, and rounded to its type.

    | Part | Meaning |
    | --- | --- |
    | `product(%x, %g, %u)` | The first factor times each of up to four others, which have one type and map. The region takes a sum for each. |
    | `with(...)` and `prologue` | The prologue takes an element of each factor and `with` operand, and yields what is multiplied in each factor's place. The first factor's may have a `bmm.across` of the summed loop. With more than two factors, it changes only the first. |
    | `bmm.across` | A reduction over loops of the results. With no product, the first says which one loop is the row. One of other loops, or after a product, is a *fold*, which is only cast and yielded. |
    | `bmm.within` | A reduction of each run along one loop. A result that is computed from such alone may index that loop by `loop floordiv length`. |
    | `bmm.dot` | After a `product` there may be one *side product*. With none, several make a *chain*. |
    | Symbols in a map | The leading dimensions of a table, which `bmm.lookup` and `bmm.update` index. In a product, only the prologue looks up tables. |
    | Digits in a map | What a product's prologue reads, or an op that only maps, may be indexed by a sum of *digits* `((loop floordiv a) mod b) * c`, of loops with static sizes. |
    | `groups(%ends) of rows`, or `of sum` | One loop counts groups, as in `bmm.grouped_matmul`. `%ends` follows it, and either the factors but the first, or the results. The region also runs past the last group, with sums of zero. |
    | `bmm.update` | The one result is a table, with its map. It may lack one loop, whose updates are made in order, or which a product sums. |
    | `each` | The factors are not multiplied. The region takes the sum of each. |
    | `parts` | The last loops are no loops of their own: each numbers the `#bmm.parts` of others, and only results follow it. Parts with a `most` divide the summed loop, and the region takes the sum of one. Others divide the loops of one result's `bmm.across` in the same way. |

    ```mlir
    %y = bmm.fused product(%x, %w) ins(%bias)
        maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>,
              affine_map<(m, n, k) -> (n)>, affine_map<(m, n, k) -> (m, n)>]
        : (tensor<8x64xf32>, tensor<64x32xf32>, tensor<32xf32>) -> tensor<8x32xf32> {
    ^bb0(%sum: f32, %b: f32):
      %biased = arith.addf %sum, %b : f32
      bmm.yield %biased : f32
    }
    ```
  }];
  let arguments = (ins Variadic<BMM_Tensor>:$factors,
                       Variadic<BMM_Tensor>:$modifiers, Optional<BMM_Ends>:$ends,
                       Variadic<BMM_Tensor>:$inputs,
                       AffineMapArrayAttr:$maps, BMM_Precision:$precision,
                       OptionalAttr<BMM_ScheduleAttr>:$schedule,
                       BMM_Reduction:$combiner, UnitAttr:$each,
                       OptionalAttr<TypedArrayAttrBase<BMM_PartsAttr, "parts">>:$parts,
                       OptionalAttr<BMM_CutAttr>:$cut);
  let results = (outs Variadic<BMM_Tensor>:$results);
  let regions = (region SizedRegion<1>:$region, MaxSizedRegion<1>:$prologue);
  let useCustomPropertiesEncoding = 1;
  let assemblyFormat = [{
    (`product` `(` $factors^ `)`)? (`each` $each^)? (`by` $combiner^)?
    (`with` `(` $modifiers^ `)`)? (`groups` `(` $ends^ `)` `of` `` $cut)?
    (`ins` `(` $inputs^ `)`)? (`parts` $parts^)?
    (`precision` `` $precision^)? (`schedule` qualified($schedule)^)?
    `maps` $maps attr-dict
    `:` functional-type(operands, results)
    (`prologue` $prologue^ `epilogue`)? $region
  }];
  let hasRegionVerifier = 1;
  let builders = [OpBuilder<(ins "TypeRange":$types, "ValueRange":$factors,
      "ValueRange":$modifiers, "ValueRange":$inputs, "ArrayRef<AffineMap>":$maps), [{
    build($_builder, $_state, types, factors, modifiers, Value(), inputs,
          $_builder.getAffineMapArrayAttr(maps), Precision::Full, ScheduleAttr(),
          Combiner::Add, false, ArrayAttr(), CutAttr());
  }]>];
  let extraClassDeclaration = [{
    /// Whether factors are multiplied.
    bool isProduct() { return getFactors().size() > 1 && !getEach(); }
    bool isChain();
    /// Null if the epilogue has none.
    Operation *getSideProduct();
    /// The sums that the region takes.
    unsigned getNumSums() { return getFactors().size() - isProduct(); }
    unsigned getNumLoops() {
      return cast<AffineMapAttr>(getMaps()[0]).getValue().getNumDims();
    }
    /// The loops before those that number parts.
    unsigned getNumOwnLoops() {
      return getNumLoops() - (getParts() ? getParts()->size() : 0);
    }
    /// The parts that `loop` numbers, if any.
    PartsAttr getPartsOf(unsigned loop) {
      return loop < getNumOwnLoops()
                 ? PartsAttr() : cast<PartsAttr>(getPartsAttr()[loop - getNumOwnLoops()]);
    }
    /// The loop of parts that `result` follows.
    std::optional<unsigned> findPartLoop(unsigned result);
    /// The loop that all factors follow and the region does not.
    std::optional<unsigned> findSummedLoop();
    /// The loops along which what is multiplied for a factor can change.
    llvm::SmallBitVector getFactorLoops(unsigned factor);
    /// The loop that counts groups, and the one that they divide. One of size 1
    /// may be lacking.
    std::optional<unsigned> findGroupLoop();
    std::optional<unsigned> findCutLoop();
    /// Has the product go by `ends`, which has `map`.
    void setGroups(Value ends, AffineMap map, Cut cut);
    /// The size of each loop, as far as the types give it.
    SmallVector<int64_t> getStaticSizes();
    /// The type that is multiplied.
    Type getFactorType();
    /// The loops that the region runs over; the others are summed.
    llvm::SmallBitVector getRegionLoops();
    /// For each value of a region that takes no sums, the loops along which it can change.
    DenseMap<Value, llvm::SmallBitVector> findVariation();
    /// The fold that is yielded as `result`, if any.
    Operation *getFold(unsigned result);
    bool hasFolds();
    /// The table that the op updates, if it does.
    OpOperand *getUpdated();
  }];
}

def BMM_AcrossOp : BMM_Op<"across", [
    Pure, SameOperandsAndResultType, ParentOneOf<["FusedOp", "KernelOp"]>]> {
  let summary = "A reduction inside a scalar region";
  let description = [{
    Combines `value` over `loops` of the enclosing op. Every iteration of those
    loops sees the result, and a result of the op that depends on them in no other
    way need not follow them.

    ```mlir
    %largest = bmm.across max [1] %x : f32
    %shifted = arith.subf %x, %largest : f32
    ```
  }];
  let arguments = (ins BMM_CombinerAttr:$combiner, DenseI64ArrayAttr:$loops,
                       AnyTypeOf<[F32, F64, I64]>:$value);
  let results = (outs AnyTypeOf<[F32, F64, I64]>:$result);
  let assemblyFormat = "$combiner ` ` $loops $value attr-dict `:` type($result)";
  let hasVerifier = 0;
}

def BMM_WithinOp : BMM_Op<"within", [
    Pure, SameOperandsAndResultType, ParentOneOf<["FusedOp", "KernelOp"]>]> {
  let summary = "A reduction of short runs, inside a scalar region";
  let description = [{
    Combines `value` over each aligned run of `length` iterations of `loop`, all of
    which see the result. The length is a power of two from 16 to 128 that divides
    the loop's static size, and all such ops of a region have one length and loop.
    That is the row of a row op, or the columns of a product. No `bmm.across` reads the result.

    ```mlir
    %size = math.absf %x : f32
    %largest = bmm.within max 128 of [1] %size
    %scaled = arith.divf %x, %largest : f32
    ```
  }];
  let arguments = (ins BMM_CombinerAttr:$combiner, I64Attr:$length, I64Attr:$loop,
                       F32:$value);
  let results = (outs F32:$result);
  let assemblyFormat = "$combiner $length `of` ` ` `[` $loop `]` $value attr-dict";
  let extraClassDeclaration = [{
    static bool isLength(int64_t length) {
      return length >= 16 && length <= 128 && llvm::isPowerOf2_64(length);
    }
    /// The index of an iteration's run.
    AffineExpr getRun() {
      return getAffineDimExpr(getLoop(), getContext()).floorDiv(getLength());
    }
  }];
}

def BMM_DotOp : BMM_Op<"dot", [
    SameTypeOperands, ParentOneOf<["FusedOp", "KernelOp"]>]> {
  let summary = "A product inside a scalar region";
  let description = [{
    The sum of `lhs * rhs` over one `loop` of the enclosing op, in `f32`. In the
    epilogue of a product it is a *side product*, of two inputs that nothing else uses and
    that alone follow its loop. An op with no product may be a *chain*:

    ```mlir
    %s = bmm.dot [3] %q, %k : bf16          // only %k follows the streamed loop, 2
    %score = ...                            // any scalar ops, and last a bmm.window
    %peak = bmm.across max [2] %score : f32
    %below = arith.subf %score, %peak : f32
    %weight = math.exp %below : f32
    %total = bmm.across add [2] %weight : f32
    %rounded = arith.truncf %weight : f32 to bf16
    %sum = bmm.dot [2] %rounded, %v : bf16
    %y = ...                                // of %sum, %peak and %total
    ```

    With no `%peak` the weight is the score, and `%total` may be left out too. Nothing else
    uses `%q`, `%k` or `%v`, which are arguments. The last two may also be *gathered*: each
    is then a `bmm.lookup` by one `i32` argument, which a kernel takes to be in range.

    *Tails* may follow. Each multiplies a value of the product just before it by an
    argument, over the loop that only that product's rhs brought in. With `parts` of the
    streamed loop there are no tails, and the region yields the `%sum`, `%peak` and `%total`
    of each part. Otherwise the last results may be *statistics* of each row, which are
    computed from `%peak` and `%total`.

    A *braid* has up to two inner products and up to two outer ones, of 16 bits, and no
    `%peak`, `%total`, gather, tail or parts. Each weight may read both inner products, and
    all have one window or none. Keys may serve as values too, if their loop is that of
    the results' columns. The outer products may also be summed over a *group*, which is
    one loop of the batch:

    ```mlir
    %s = bmm.dot [3] %k, %q : bf16
    %dp = bmm.dot [3] %v, %dy : bf16
    %p, %ds = ...                           // any scalar ops
    %dv = bmm.dot [2] %p, %dy : bf16
    %dk = bmm.dot [2] %ds, %q : bf16
    %all_dv = bmm.across add [4] %dv : f32
    %all_dk = bmm.across add [4] %dk : f32
    ```

    With no window, its last result may be a *tap*, which is computed as a weight is.
    Results before that may be folds of its rows.
  }];
  let arguments = (ins I64Attr:$loop, AnyTypeOf<[F16, BF16, F32]>:$lhs,
                       AnyTypeOf<[F16, BF16, F32]>:$rhs);
  let results = (outs F32:$result);
  let assemblyFormat = "` ` `[` $loop `]` $lhs `,` $rhs attr-dict `:` type($lhs)";
  let hasVerifier = 0;
}

def BMM_WindowOp : BMM_Op<"window", [Pure, ParentOneOf<["FusedOp", "KernelOp"]>]> {
  let summary = "The score of a chain, with the range of each row that counts";
  let description = [{
    Where `first <= index < end` it is `plain` in a `solid` row, and `general` in any other.
    Elsewhere it is `hidden`, a constant whose weight is 0. Only `index`, which counts the
    streamed loop from 0, and the two scores may change along that loop. In a solid row
    the two scores are equal within the range.

    A kernel reads nothing for a tile that lies outside all of its rows' ranges. It may
    also cut just the other tiles into `parts`.

    ```mlir
    %score = bmm.window %j from %c0 to %next solid %true then %s or %s else %lowest
    ```
  }];
  let arguments = (ins I64:$index, I64:$first, I64:$end, I1:$solid,
                       F32:$plain, F32:$general, F32:$hidden);
  let results = (outs F32:$result);
  let assemblyFormat = [{
    $index `from` $first `to` $end `solid` $solid `then` $plain `or` $general `else` $hidden
    attr-dict
  }];
  let hasVerifier = 0;
}

def BMM_YieldOp : BMM_Op<"yield", [
    Pure, Terminator, ReturnLike,
    ParentOneOf<["PointwiseOp", "FusedOp", "KernelOp"]>]> {
  let summary = "The values of a scalar region";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 0;
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

class BMM_ViewOp<string mnemonic> : BMM_Op<mnemonic, [
    Pure, AllElementTypesMatch<["input", "result"]>]> {
  let results = (outs BMM_Tensor:$result);
  let hasFolder = 1;
}

def BMM_TransposeOp : BMM_ViewOp<"transpose"> {
  let summary = "A view with its dimensions reordered";
  let description = [{
    Dimension `i` of the result is dimension `permutation[i]` of the input.

    ```mlir
    %t = bmm.transpose %x [0, 2, 1] : tensor<2x3x4xf32> -> tensor<2x4x3xf32>
    ```
  }];
  let arguments = (ins BMM_Tensor:$input, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = [{
    $input $permutation attr-dict `:` type($input) `->` type($result)
  }];
  let builders = [
    OpBuilder<(ins "Value":$input, "ArrayRef<int64_t>":$permutation)>];
}

def BMM_BroadcastOp : BMM_ViewOp<"broadcast"> {
  let summary = "A view that repeats its input";
  let description = [{
    Dimension `i` of the input becomes dimension `dimensions[i]` of the result,
    and stretches if its size is 1. `sizes` has one value for each `?` of the
    result.

    ```mlir
    %b = bmm.broadcast %row [0] sizes(%n) : tensor<8xf32> -> tensor<8x?xf32>
    ```
  }];
  let arguments = (ins BMM_Tensor:$input, DenseI64ArrayAttr:$dimensions,
                       Variadic<Index>:$sizes);
  let assemblyFormat = [{
    $input $dimensions (`sizes` `(` $sizes^ `)`)? attr-dict
    `:` type($input) `->` type($result)
  }];
}

def BMM_ReshapeOp : BMM_ViewOp<"reshape"> {
  let summary = "The same elements, in row-major order, in another shape";
  let description = [{
    `sizes` has one value for each `?` of the result. The input is copied only
    if no strides describe the result.

    ```mlir
    %r = bmm.reshape %x : tensor<2x3x4xf32> -> tensor<6x4xf32>
    ```
  }];
  let arguments = (ins BMM_Tensor:$input, Variadic<Index>:$sizes);
  let assemblyFormat = [{
    $input (`sizes` `(` $sizes^ `)`)? attr-dict
    `:` type($input) `->` type($result)
  }];
  let builders = [OpBuilder<(ins "Value":$input, "ArrayRef<OpFoldResult>":$shape)>];
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

def BMM_KernelOp : BMM_Op<"kernel", [
    Symbol, IsolatedFromAbove, SingleBlock,
    DeclareOpInterfaceMethods<BMM_LaunchableOpInterface>]> {
  let summary = "All that one binary depends on";
  let description = [{
    A scheduled `bmm.fused` with its loops put in the order (batch..., M, N, K)
    and its sizes erased. Code generation reads nothing else, so the op's text
    is the key of the kernel cache.

    In a chain, K is the streamed loop, and all factors are `inputs`.
    With two `factors` the region takes the sum of their products over K, with
    one the `combiner` of its elements, and with none no sum. In a `partial` kernel the
    first batch loop counts parts of K. In a `one_step` kernel no row is longer
    than the tiles of one cluster, so it has no code to read a row again. No row
    is shorter than `at_least`, so that part of it needs no clamp or mask. With a
    `skew`, the operands that follow N start aligned to that many elements, and
    their strides are equal modulo that many; so a `row` kernel moves such
    vectors in rows of any length from two vectors up. A factor that is a table is
    *gathered*: there is no prologue, and the first `with` operand has the number of each row.

    With `bmm.settled = 1`, no kernel still writes that factor when this one starts, so it may
    be loaded before the wait for the kernel before. After a kernel with `bmm.fence`, or one of tiles,
    none starts until all before that have ended.

    The kernel's parameters are a tensor map for each `mapped` buffer; a pointer
    for each factor, sibling, modifier, input and output; and then as `i64` each
    `?` of `sizes`, each `?` stride and stride between terms, and in a `partial`
    kernel the length of a part. An `iota` has its first value in place of a
    pointer, and a table a size and a stride for each `indexed` dimension. Under `stream_k`, flags follow the inputs
    and scratch memory the outputs. A `cublas` kernel has such memory too, but
    gets no code: the runtime calls the library.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrAttr:$target,
                       BMM_ScheduleAttr:$schedule, DenseI64ArrayAttr:$sizes,
                       TypeAttrOf<AnyTypeOf<[I32, I64]>>:$index_type,
                       BMM_Accesses:$factors, BMM_Accesses:$inputs,
                       BMM_Accesses:$outputs, BMM_Precision:$precision,
                       UnitAttr:$partial, UnitAttr:$exact_rounding,
                       BMM_Reduction:$combiner,
                       DefaultValuedAttr<BMM_Accesses, "{}">:$modifiers,
                       UnitAttr:$one_step,
                       DefaultValuedAttr<I64Attr, "1">:$skew,
                       DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative]>,
                                         "0">:$at_least);
  let regions = (region SizedRegion<1>:$region, MaxSizedRegion<1>:$prologue);
  let assemblyFormat = [{
    $sym_name `for` $target qualified($schedule)
    (`by` $combiner^)? (`partial` $partial^)? (`one_step` $one_step^)?
    (`skew` $skew^)? (`at_least` $at_least^)?
    (`exact_rounding` $exact_rounding^)? (`precision` `` $precision^)? `\n`
    ` ` ` ` `sizes` custom<Sizes>($sizes) `:` $index_type `\n`
    ` ` ` ` `factors` $factors (`with` $modifiers^)? `\n`
    ` ` ` ` `inputs` $inputs `\n`
    ` ` ` ` `outputs` $outputs attr-dict-with-keyword
    (`prologue` $prologue^ `epilogue`)? $region
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Null if it has none.
    GroupsAttr getGroups();
  }];
}

def BMM_LaunchOp : BMM_Op<"launch", [
    Pure, AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "One run of a kernel";
  let description = [{
    The kernel is passed the first element of each operand and result; all
    strides are among its `scalars`. The maps are functions of `symbols`.
    `result_sizes` has one value for each `?` of the results. On the CPU a block
    is one item of work. A result that `bmm.place` takes is written over what is
    there. The verifier checks the operands, results, scalars and
    tensor maps against the kernel's parameters.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel, Variadic<BMM_Tensor>:$buffers,
                       Variadic<Index>:$symbols, AffineMapAttr:$blocks,
                       AffineMapAttr:$scalars, AffineMapAttr:$result_sizes,
                       TypedArrayAttrBase<BMM_TensorMapAttr, "tensor maps">:$tensor_maps,
                       I64Attr:$threads, I64Attr:$cluster, I64Attr:$shared_bytes);
  let results = (outs Variadic<BMM_Tensor>:$results);
  let assemblyFormat = [{
    $kernel `(` $buffers `)` (`[` $symbols^ `]`)? attr-dict
    `:` functional-type($buffers, $results)
  }];
  let extraClassDeclaration = [{
    /// The operands and then the results, as the kernel gets their addresses.
    SmallVector<Value> getPointers();
    /// The position among those of the tensor that `map` describes.
    unsigned findPointer(TensorMapAttr map);
    /// Checks that it has as many of `what` as the kernel takes.
    LogicalResult verifyCount(StringRef what, size_t given, size_t taken);
  }];
}

#endif // BMM_DIALECT_OPS_TD
