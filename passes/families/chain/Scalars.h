//===- Scalars.h - Parts of a chain's region, on fragments ------*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_CHAIN_SCALARS_H
#define BMM_PASSES_FAMILIES_CHAIN_SCALARS_H

#include "passes/families/tiled/TileKernel.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::bmm {

/// The fragments that stand for some values of the region.
using Bindings = llvm::MapVector<Value, Val>;

/// Starts to load the inputs that `wanted` need and `known` lacks, for a
/// fragment like `type` that starts `at`.
void requestInputs(TileKernel &kernel, const Chain &chain, ValueRange wanted,
                   tile::FragmentType type, const Coord &at, Axis columns,
                   Bindings &known);

/// The fragments of `wanted`, which have the shape of the first that is
/// `known`. Scores are `rough`, and are widened to f32.
Vals evaluate(TileKernel &kernel, ValueRange wanted, const Bindings &known,
              bool rough = false);

/// A map that is written as a formula of `Val`s.
Vals mapElements(TileKernel &kernel, ArrayRef<Val> inputs,
                 function_ref<Vals(ArrayRef<Val>)> formula);

/// The window of each of the rows of `type`, from `at` on: its first key and
/// its end, as i32 within K, and whether it is solid.
Vals findWindows(TileKernel &kernel, const Chain &chain,
                 tile::FragmentType type, const Coord &at);

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_CHAIN_SCALARS_H
