//===- Layout.h - The tiles and registers of a chain's kernel ---*- C++ -*-===//

#ifndef BMM_PASSES_FAMILIES_CHAIN_LAYOUT_H
#define BMM_PASSES_FAMILIES_CHAIN_LAYOUT_H

#include "passes/families/tiled/Layouts.h"

namespace mlir::bmm {

/// Swizzles repeat after so many bytes, and each block costs as many more.
constexpr int64_t kPage = 1024;

/// Those of a thread that multiplies, and those that a producer keeps if it
/// hands any over.
struct RoleRegisters {
  int64_t consumer, producer = 0;

  Objection check(int64_t needed) const;
};

/// Shared memory: | queries | keys and biases | values | tails | staging |
/// barriers |
struct ChainLayout : Footprint {
  ChainLayout(const KernelTraits &traits, const Schedule &schedule);

  /// A tile of an input. Its lines lie as they do in global memory.
  struct Tile {
    unsigned input;
    Axis rows, columns;
    int64_t height, width;
    bool transposed, swizzled;

    int64_t getLength() const { return transposed ? height : width; }
    int64_t countLines() const { return transposed ? width : height; }
    /// Without a swizzle, 16 more bytes spread a column over the banks.
    int64_t getPitch() const { return getLength() + (swizzled ? 0 : 8); }
    int64_t getBytes() const { return 2 * countLines() * getPitch(); }
    Tile transpose() const {
      return {input, columns, rows, width, height, !transposed, swizzled};
    }
    Box getBox() const;
    tile::SharedType getType(Type element) const;
  };

  /// A product's width as a kernel has it, with zeros after the operand's own.
  static int64_t pad(int64_t width) {
    return width <= 16 ? 16 : int64_t(llvm::alignTo(width, 32));
  }

  int64_t getKeyBytes() const { return 2 * (keys.height + values.width); }

  /// Whether warpgroups multiply what a producer has loaded by TMA.
  bool hopper;
  Tile queries, keys, values;
  /// The inputs of the score that travel with the keys.
  SmallVector<Tile, 1> biases;
  /// The rhs of each tail. They have as many stages as the queries.
  SmallVector<Tile, 1> tails;
  int64_t queryStages = 1;
  /// Whether a job's tiles are counted back from the last key that it sees, so
  /// that TMA reads nothing past that.
  bool endsFlush;
  /// The warps that multiply, and the rows of each, or of each warpgroup.
  int64_t warps, rows;
  /// The registers that such a thread needs.
  int64_t needed;
  RoleRegisters registers;
  /// The blocks that share a multiprocessor.
  int64_t resident = 1;
  ChunkLayout chunks;
  int64_t keyOffset, valueOffset, tailOffset, stagingOffset, barrierOffset;

private:
  void place(int64_t stages);
};

} // namespace mlir::bmm

#endif // BMM_PASSES_FAMILIES_CHAIN_LAYOUT_H
