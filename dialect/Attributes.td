#ifndef BMM_DIALECT_ATTRIBUTES_TD
#define BMM_DIALECT_ATTRIBUTES_TD

include "dialect/Dialect.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"

class BMM_Enum<string name, string summary, list<I32EnumCase> cases>
    : I32Enum<name, summary, cases> {
  let cppNamespace = "::mlir::bmm";
}

def BMM_PrecisionEnum : BMM_Enum<"Precision", "how f32 factors may be read", [
  I32EnumCase<"Full", 0, "full">,
  I32EnumCase<"TF32", 1, "tf32">,
  I32EnumCase<"SplitBF16", 2, "split_bf16">,
  I32EnumCase<"Fp8", 3, "fp8">]>;

def BMM_Combiner : BMM_Enum<"Combiner", "how a reduction joins two values", [
  I32EnumCase<"Add", 0, "add">,
  I32EnumCase<"Max", 1, "max">,
  I32EnumCase<"Min", 2, "min">]>;

def BMM_Family : BMM_Enum<"Family", "a kind of kernel", [
  I32EnumCase<"Wgmma", 0, "wgmma">,
  I32EnumCase<"Mma", 1, "mma">,
  I32EnumCase<"Simt", 2, "simt">,
  I32EnumCase<"Stream", 3, "stream">,
  I32EnumCase<"Cpu", 4, "cpu">,
  I32EnumCase<"Cublas", 5, "cublas">,
  I32EnumCase<"Row", 6, "row">,
  I32EnumCase<"Scatter", 7, "scatter">,
  I32EnumCase<"WgmmaChain", 8, "wgmma_chain">,
  I32EnumCase<"MmaChain", 9, "mma_chain">,
  I32EnumCase<"CpuChain", 10, "cpu_chain">,
  I32EnumCase<"WgmmaBraid", 11, "wgmma_braid">,
  I32EnumCase<"MmaBraid", 12, "mma_braid">]>;

def BMM_Repack : BMM_Enum<"Repack", "the factors to copy first", [
  I32EnumCase<"None", 0, "none">,
  I32EnumCase<"Lhs", 1, "lhs">,
  I32EnumCase<"Rhs", 2, "rhs">,
  I32EnumCase<"Both", 3, "both">]>;

def BMM_Cut : BMM_Enum<"Cut", "the loop that groups divide", [
  I32EnumCase<"Rows", 0, "rows">,
  I32EnumCase<"Sum", 1, "sum">]>;

def BMM_CutAttr : EnumAttr<BMM_Dialect, BMM_Cut, "cut">;

def BMM_PrecisionAttr : EnumAttr<BMM_Dialect, BMM_PrecisionEnum, "precision"> {
  let assemblyFormat = "`<` $value `>`";
}

def BMM_CombinerAttr : EnumAttr<BMM_Dialect, BMM_Combiner, "combiner">;

class BMM_Attr<string name, string attrMnemonic> : AttrDef<BMM_Dialect, name> {
  let mnemonic = attrMnemonic;
  let genVerifyDecl = 1;
}

def BMM_ScheduleAttr : BMM_Attr<"Schedule", "schedule"> {
  let summary = "How one fused op is mapped to a machine";
  let description = [{
    Triples are written `MxNxK`. `--bmm-schedule` chooses a schedule where there
    is none, and checks one that is there. [Kernels](kernels.md) gives each
    family's legal values.

    ```mlir
    #bmm.schedule<family = wgmma, tile = 128x256x64, workers = 2x1x1, stages = 4>
    ```
  }];
  let parameters = (ins
    AttrParameter<"Family", "the kind of kernel">:$family,
    DefaultValuedParameter<"MNK", "MNK{}",
      "the part of the problem that is worked on at once">:$tile,
    DefaultValuedParameter<"MNK", "MNK{}",
      "the warpgroups, warps or threads that share a tile">:$workers,
    DefaultValuedParameter<"int64_t", "1",
      "operand tiles in flight">:$stages,
    DefaultValuedParameter<"int64_t", "1",
      "parts of K, summed through a workspace">:$split,
    DefaultValuedParameter<"MNK", "MNK{}",
      "blocks that share operands (M, N) or parts of K">:$cluster,
    DefaultValuedParameter<"bool", "false",
      "two warpgroups take turns, on a tile each">:$pingpong,
    DefaultValuedParameter<"bool", "false",
      "compute the transposed product; the triples are then NxMxK">:$swap,
    DefaultValuedParameter<"Repack", "Repack::None",
      "factors that are first copied to an aligned layout">:$repack,
    DefaultValuedParameter<"bool", "false",
      "blocks share the last tiles evenly, by steps along K">:$stream_k,
    DefaultValuedParameter<"MNK", "MNK{}",
      "on the CPU, the part of the problem that stays in cache">:$block,
    DefaultValuedParameter<"Repack", "Repack::None",
      "factors that a CPU's thread copies block by block, or `stream` to shared memory">:$pack);
  let assemblyFormat = "`<` struct(params) `>`";
  let builders = [AttrBuilder<(ins "const Schedule &":$s), [{
    return $_get($_ctxt, s.family, s.tile, s.workers, s.stages, s.split,
                 s.cluster, s.pingpong, s.swap, s.repack, s.streamK,
                 s.block, s.pack);
  }]>];
  let extraClassDeclaration = [{
    Schedule getValue() const {
      return {getFamily(), getTile(), getWorkers(), getStages(), getSplit(),
              getCluster(), getPingpong(), getSwap(), getRepack(),
              getStreamK(), getBlock(), getPack()};
    }
  }];
}

def BMM_TargetAttr : BMM_Attr<"Target", "target"> {
  let summary = "The machine that a module is scheduled for";
  let description = [{
    It stands on the module as `bmm.target`. The name is `sm_90a`, another
    `sm_NN`, `cpu`, or one of the [CPU targets](cpu.md#targets). A figure that is left out takes the value of the
    architecture's usual card; the JIT reads all of them off the device.

    ```mlir
    #bmm.target<name = "sm_90a", cores = 114>
    ```
  }];
  let parameters = (ins
    StringRefParameter<"the architecture">:$name,
    DefaultValuedParameter<"int64_t", "0", "multiprocessors">:$cores,
    DefaultValuedParameter<"int64_t", "0", "their peak clock">:$mhz,
    DefaultValuedParameter<"int64_t", "0", "the size of L2">:$l2_bytes,
    DefaultValuedParameter<"int64_t", "0", "peak DRAM bandwidth">:$gb_per_s);
  let assemblyFormat = "`<` struct(params) `>`";
}

def BMM_PartsAttr : BMM_Attr<"Parts", "parts"> {
  let summary = "How the iterations of some loops are dealt into parts";
  let description = [{
    The iterations `of` those loops, the first outermost, are cut into runs of `step`.
    With `most`, a run is the least multiple of `step` that makes no more parts than that.
    The last part may be shorter.

    ```mlir
    #bmm.parts<of = [2], step = 64, most = 4>
    ```
  }];
  let parameters = (ins "DenseI64ArrayAttr":$of, "int64_t":$step,
                        DefaultValuedParameter<"int64_t", "0">:$most);
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = [{
    /// The length of a part, and their number, if there are `total` iterations.
    AffineExpr getLength(AffineExpr total) const;
    AffineExpr count(AffineExpr total) const { return total.ceilDiv(getLength(total)); }
  }];
}

def BMM_FoldAttr : AttrDef<BMM_Dialect, "Fold"> {
  let mnemonic = "fold";
  let summary = "How a kernel begins to reduce an output";
  let description = [{
    The kernel combines spans of adjacent rows (`rows = true`) or columns, whose
    length follows from its schedule. Along that axis, the output has one element
    for each span.
  }];
  let parameters = (ins "Combiner":$by, DefaultValuedParameter<"bool", "false">:$rows);
  let assemblyFormat = "`<` struct(params) `>`";
}

def BMM_GroupsAttr : BMM_Attr<"Groups", "groups"> {
  let summary = "Marks the ends of a kernel's groups";
  let description = [{
    The kernel's one batch loop counts groups, at `most` so many, which divide the
    `loop` with that number.
  }];
  let parameters = (ins "int64_t":$loop, "int64_t":$most);
  let assemblyFormat = "`<` struct(params) `>`";
}

def BMM_RemapAttr : BMM_Attr<"Remap", "remap"> {
  let summary = "The indices of an operand that does not move in each iteration";
  let description = [{
    Each result of the map is what the stride along that loop is multiplied by: a sum
    of [digits](#bmmfused-bmmfusedop) of that loop. `run`, a power of two, divides the size
    of each loop that is not just itself. All aligned runs of so many iterations go through
    their elements alike.

    ```mlir
    #bmm.remap<affine_map<(m, n, k) -> (m, n, k floordiv 2)>, run = 64>
    ```
  }];
  let parameters = (ins "AffineMapAttr":$map, "int64_t":$run);
  let assemblyFormat = "`<` $map `,` `run` `=` $run `>`";
  let extraClassDeclaration = [{
    /// None if the loop is just itself, or if this is null.
    Digits getDigits(unsigned loop) const;
    /// Over the loops that `order` names, of which -1 is a new one. Null if
    /// they are all just themselves.
    RemapAttr select(ArrayRef<int64_t> order) const;
  }];
}

def BMM_AccessAttr : BMM_Attr<"Access", "access"> {
  let summary = "What a kernel knows of one operand when it is compiled";
  let description = [{
    There is one stride, in elements, for each of the loops (batch..., M, N, K).
    A `?` is passed at launch. `vector` elements along the unit stride can be
    moved at once: they are aligned, and all in bounds or all out. Each element of a factor with several `terms` is the sum of that many, a
    further stride apart. A factor's `siblings` are further buffers of the same
    layout, each with a product of its own. A factor is multiplied `as` another
    type after the kernel's prologue or, with none, after it is widened. Each
    buffer of a `mapped` operand is also passed as a tensor map. An `iota` has no
    buffer: its elements are a first value plus their offsets. A table has so many
    `indexed` dimensions beside its loops. An input may follow the loop of a `bmm.dot`
    in place of N or K, and then has that loop's length as `own_n` or `own_k`.
    The last of a kernel's `with` operands may be the ends of its `groups`. An
    iota with a `remap` starts at 0.

    ```mlir
    #bmm.access<f16, [?, 0, 1], vector = 8>
    ```
  }];
  let parameters = (ins "Type":$element, ArrayRefParameter<"int64_t">:$strides,
                        "int64_t":$vector,
                        DefaultValuedParameter<"int64_t", "1">:$terms,
                        DefaultValuedParameter<"int64_t", "0">:$siblings,
                        OptionalParameter<"Type">:$as,
                        OptionalParameter<"FoldAttr">:$fold,
                        DefaultValuedParameter<"bool", "false">:$mapped,
                        DefaultValuedParameter<"bool", "false">:$iota,
                        DefaultValuedParameter<"int64_t", "0">:$indexed,
                        DefaultValuedParameter<"int64_t", "0">:$own_n,
                        DefaultValuedParameter<"int64_t", "0">:$own_k,
                        OptionalParameter<"GroupsAttr">:$groups,
                        OptionalParameter<"RemapAttr">:$remap);
  let assemblyFormat = [{
    `<` $element `,` custom<Extents>($strides) `,` `vector` `=` $vector
    (`,` struct($terms, $siblings, $as, $fold, $mapped, $iota, $indexed,
                 $own_n, $own_k, $groups, $remap)^)? `>`
  }];
  let builders = [AttrBuilderWithInferredContext<(ins "Type":$element,
      "ArrayRef<int64_t>":$strides, "int64_t":$vector,
      CArg<"RemapAttr", "{}">:$remap, CArg<"bool", "false">:$iota), [{
    return $_get(element.getContext(), element, strides, vector, 1, 0, Type(),
                 FoldAttr(), false, iota, 0, 0, 0, GroupsAttr(), remap);
  }]>];
  let extraClassDeclaration = [{
    /// A list of such elements, which a region indexes.
    AccessAttr asTable() const {
      return get(getContext(), getElement(), getStrides(), 1, 1, 0, Type(), FoldAttr(), false,
                 false, 1, 0, 0, GroupsAttr(), RemapAttr());
    }
    /// The same operand, moved in another way.
    AccessAttr with(ArrayRef<int64_t> strides, int64_t vector, bool mapped = false) const {
      return get(getContext(), getElement(), strides, vector, getTerms(), getSiblings(),
                 getAs(), getFold(), mapped, getIota(), getIndexed(), getOwnN(),
                 getOwnK(), getGroups(), getRemap());
    }
  }];
}

def BMM_TensorMapAttr : BMM_Attr<"TensorMap", "tensor_map"> {
  let summary = "A descriptor for Hopper's tensor memory accelerator";
  let description = [{
    It describes one `buffer` of a launch or one `result`. The results also
    count as buffers, after the operands. Dimensions are listed innermost first, and the innermost has no
    stride. A box's row is 32, 64 or 128 bytes, and is swizzled over that span.
    The `element` type `tf32` rounds `f32` data as it is loaded.
  }];
  let parameters = (ins OptionalParameter<"std::optional<unsigned>">:$buffer,
                        OptionalParameter<"std::optional<unsigned>">:$result,
                        "Type":$element, "AffineMapAttr":$sizes,
                        "AffineMapAttr":$strides, "DenseI64ArrayAttr":$box);
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = [{
    bool holds(Type type) const {
      return type == getElement() || (type.isF32() && getElement().isTF32());
    }
  }];
}

#endif // BMM_DIALECT_ATTRIBUTES_TD
