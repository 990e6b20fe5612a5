#ifndef BMM_PASSES_PASSES_TD
#define BMM_PASSES_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertLinalgToBMM : Pass<"convert-linalg-to-bmm"> {
  let summary = "Import linalg ops on tensors";
  let description = [{
    Converts linalg's contractions, reductions and all-parallel ops, splat constants,
    and the tensor dialect's reshapes, slices, `concat` and `pad`, as [the table](tools.md#importing-linalg)
    lists them. A resource constant becomes a dense one, and sizes that are computed
    in `i64` become `index` arithmetic. `outs` joins a sum before it is rounded,
    unless it is known to be zero. Any other op is left in place.
  }];
  let dependentDialects = ["BMMDialect", "linalg::LinalgDialect"];
}

def DecomposePass : Pass<"bmm-decompose", "ModuleOp"> {
  let summary = "Spell out each bmm.composite in reductions and pointwise ops";
  let description = [{
    Floats are computed on in `f32` or `f64`, and results have that type. Reduced `dims`
    stay, with size 1.

    | Name | Takes | Gives |
    | --- | --- | --- |
    | `sum`, `max`, `min` | floats or `i64` | the total over `dims`, which may also have the type of the input |
    | `mean`, `logsumexp` | floats | likewise |
    | `any`, `all` | `i1` | `i1` |
    | `var` | floats; the correction as a number | the variance and the mean |
    | `chunked_var` | the same | the same, by one pass over a large row-major input of static sizes |
    | `argmax`, `argmin` | floats or `i64` | the first place of the extreme or of NaN, in row-major order of `dims`; and that value |
    | `cumsum` | floats or `i64` | the running sum along one dimension, in quadratic time |
    | `softmax`, `log_softmax` | floats | that function over `dims` |
    | `safe_softmax` | floats | the same, but zeros for a row that is all minus infinity |
    | `softmax_backward`, `log_softmax_backward` | a gradient and the forward result | the input's gradient |
    | `layer_norm` | x, weight, bias; epsilon | the result, the mean and the scale |
    | `rms_norm` | x, weight; epsilon | the result and the scale |
    | `layer_norm_backward` | a gradient, x, weight, scale, mean | the gradients of x, the weight and the bias |
    | `rms_norm_backward` | a gradient, x, weight, scale | the gradients of x and the weight |
    | `pad` | any tensor and one element; as `sizes`, what to add before and after each of `dims`, which may be negative | the padded tensor, in its own type |
  }];
  let dependentDialects = ["BMMDialect"];
}

def FusePass : Pass<"bmm-fuse", "ModuleOp"> {
  let summary = "Group products and pointwise ops into bmm.fused";
  let description = [{
    A pointwise op joins the last product that it depends on, if it reads that
    product element by element, through any transposes and reshapes.
    Values may be used more than once, and those that are also used outside
    become further results. An op that only feeds row ops joins those instead,
    unless it makes what the product writes smaller. Time is linear in the number
    of ops.

    | These | become |
    | --- | --- |
    | a product that only serves, after pointwise ops and reductions of its rows, as a factor of another | a chain of `bmm.dot`, with a `bmm.window` for its masks |
    | products that only serve, after pointwise ops, as factors of several others, or two that serve one | a braid for each of the later ones, or each pair with the same rows |
    | a pointwise op and the next one that reads its results, or several of one element | one op with the results of all |
    | a short product that joins the epilogue of a long one | a `bmm.dot` in that epilogue |
    | products of one lhs, of equal static sizes | one op, of up to 4 products |
    | pointwise ops that only serve as a factor | its prologue |
    | a row op of up to 4 rows that only serves as an lhs | its prologue too, for a GPU |
    | a reduction of an epilogue's value | a `bmm.across` in that epilogue |
    | reductions of a contiguous dimension that are broadcast back, with their pointwise neighbours | a row op, as in softmax and LayerNorm |
    | such reductions of one shape, one after the other | one row op |
    | any other reduction | an op of one factor, with a prologue and an epilogue |
    | a reduction of dimensions that strides cannot merge | one of their longest run, and one of the rest |
    | a sum of up to 8 terms that only serves as a factor | a loop of that factor's own |
    | the one slice of a pointwise op or a product, or two that a gate joins again | that op on slices of its operands |
    | a `bmm.concat` for pointwise ops alone | a choice among its parts, unless kernels can write them in place |
    | slices that are inserted into a constant | such a concat, or else a lookup that falls back on the constant |
    | a pointwise op or a row op that only serves as most of such a lookup's result | part of the op that looks it up |
    | a reshape that strides cannot describe | split loops in its reader, or else in its writer |
    | a `bmm.scatter` | an op with a `bmm.update`, and the pointwise work on its updates and indices; over a constant, it starts `afresh` on a GPU |
    | other pointwise ops | part of the one op that uses them, or else an op with no product, as is costly work that would be repeated |
  }];
  let options = [
    Option<"remarks", "remarks", "bool", "false",
           "Say why an op that depends on a product was not fused with it">];
  let dependentDialects = ["BMMDialect"];
}

def BufferizePass : Pass<"bmm-bufferize", "ModuleOp"> {
  let summary = "Decide what is written in place, and copy on a conflict";
  let description = [{
    A `bmm.insert` or an update changes its destination in place, unless that is read
    later, or is an argument with no `bmm.result`; then it changes a copy. The op that
    computes an inserted slice, a part of a `bmm.concat` or such a result writes it where
    it belongs, if nothing touches that memory in between. Only a pointwise op may write
    over the very elements that it reads. A copy is also made where strides cannot
    describe a reshape, or a function would return a view.
  }];
  let dependentDialects = ["BMMDialect"];
}

def SchedulePass : Pass<"bmm-schedule", "ModuleOp"> {
  let summary = "Choose or check the schedule of each bmm.fused";
  let description = [{
    Lists the legal schedules of each fused op and takes the one that the cost
    model rates fastest. A prologue, sibling products or a reduction are taken out
    into ops of their own where the model rates that faster. A schedule that is
    already there is checked and kept. A product of one row joins the op that alone reads it,
    as a rotary embedding or the write to a cache does, where the model rates that faster.
    It does the work of `--bmm-bufferize` first. The target is recorded on the module.
  }];
  let options = [
    Option<"target", "target", "std::string", "",
           "cpu, sm_90a or sm_NN; by default the module's bmm.target">,
    Option<"matmul", "matmul", "std::string", [{"generated"}],
           "Who runs a GPU's products: generated, cublas, or by cost (auto)">,
    Option<"bucketRows", "bucket-rows", "bool", "false",
           "Schedule for M rounded up, so that many sizes share few kernels">,
    Option<"splitK", "split-k", "bool", "true",
           "Allow several blocks to share the sum of a product">,
    Option<"remarks", "remarks", "bool", "false",
           "Say why a fused op was taken apart">];
  let dependentDialects = ["BMMDialect"];
}

def SplitPass : Pass<"bmm-split", "ModuleOp"> {
  let summary = "Rewrite each scheduled bmm.fused into ops of one kernel each";
  let description = [{
    The new ops get schedules of their own.

    | An op that | becomes |
    | --- | --- |
    | has a `repack` | a copy of that factor, placed in padded rows, and the product of the copy |
    | has a `split` | an op that sums `parts` of K, and one that adds those in a fixed order and runs the epilogue |
    | is a chain with a `split` | a chain that writes the reductions of each part, and a row op that merges them |
    | has an epilogue that its library lacks | the bare product, and the epilogue |
    | reduces its product | an op that reduces the `parts` that a block holds, and one that finishes them |
  }];
  let dependentDialects = ["BMMDialect"];
}

def OutlinePass : Pass<"bmm-outline", "ModuleOp"> {
  let summary = "Turn each scheduled bmm.fused into a launch of a bmm.kernel";
  let description = [{
    It runs `--bmm-split` first. Equal kernels are emitted once.
  }];
  let dependentDialects = ["BMMDialect"];
}

def ToTilesPass : Pass<"bmm-to-tiles", "ModuleOp"> {
  let summary = "Write each bmm.kernel that has tiles as a tile.kernel";
  let description = [{
    That is each one of the families `wgmma`, `mma` and `simt`. Its launches stay as
    they are. [Tiles](tiles.md) explains the result.
  }];
  let dependentDialects = ["tile::TileDialect"];
}

def TileExpandPass : Pass<"tile-expand", "ModuleOp"> {
  let summary = "Replace rings, slots and places by barriers and arithmetic";
  let description = [{
    A slot becomes two `i32`: its stage, and the parity of its lap. The interpreter
    runs kernels in this form.
  }];
}

def TileToNVVMPass : Pass<"tile-to-nvvm", "ModuleOp"> {
  let summary = "Replace each tile.kernel by the code of one thread";
  let description = [{
    It expands what is not yet expanded. The result is a module with one function in
    the `scf`, `vector`, `arith`, `math`, `nvvm` and `llvm` dialects.
  }];
  let dependentDialects = ["LLVM::LLVMDialect", "NVVM::NVVMDialect", "vector::VectorDialect"];
}

def LowerPass : Pass<"bmm-lower", "ModuleOp"> {
  let summary = "Generate the code of each kernel";
  let description = [{
    Goes all the way from any level after `--bmm-schedule`. Kernels with no tiles
    become such a module as `--tile-to-nvvm` makes, in one step.
  }];
  let dependentDialects = ["tile::TileDialect", "LLVM::LLVMDialect", "NVVM::NVVMDialect",
                           "vector::VectorDialect"];
}

#endif // BMM_PASSES_PASSES_TD
