//===- Layout.h - The tiles and registers of a braid's kernel ---*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_BRAID_LAYOUT_H
#define BMM_PASSES_FAMILIES_BRAID_LAYOUT_H

#include "passes/families/chain/Layout.h"

namespace mlir::bmm {

/// Shared memory: | queries | stages | staging | barriers |
/// A stage:       | keys | other values | biases | lines |
struct BraidLayout : Footprint {
  using Tile = ChainLayout::Tile;

  BraidLayout(const KernelTraits &traits, const Schedule &schedule);

  /// The place of an input's tile in a stage.
  size_t find(unsigned input) const {
    return llvm::find_if(
               streamed,
               [&](const Tile &tile) { return tile.input == input; }) -
           streamed.begin();
  }
  ArrayRef<Tile> getBiases() const {
    return ArrayRef(streamed).drop_front(streamedFactors);
  }

  /// Whether warpgroups multiply what a producer has loaded by TMA.
  bool hopper;
  SmallVector<Tile, 2> queries, streamed;
  size_t streamedFactors;
  /// For each outer product, the place of its rhs in a stage.
  SmallVector<size_t, 2> valueTiles;
  /// The inputs of the weights that have a word for each key, and travel with
  /// the keys. In registers they would outweigh the scores.
  SmallVector<unsigned, 4> lines;
  /// The bytes of a key and its values, and the terms that a score takes part
  /// in.
  int64_t keyBytes = 0, terms = 0;
  int64_t queryStages = 1;
  /// The warps that multiply, and the rows of each, or of each warpgroup.
  int64_t warps, rows;
  /// The registers that such a thread needs.
  int64_t needed;
  RoleRegisters registers;
  /// Whether there are enough to keep the weights of a step while the next
  /// one's scores are summed.
  bool overlaps;
  /// The blocks that share a multiprocessor.
  int64_t resident = 1;
  ChunkLayout chunks;
  int64_t stageOffset, stagingOffset, barrierOffset;

private:
  void addTiles(const KernelTraits &traits, const MNK &size);
  void countNeeded(const KernelTraits &traits, const MNK &size);
  void place(const Schedule &schedule);
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_BRAID_LAYOUT_H
