//===- Pack.cpp - Copying a block of a factor to scratch memory -----------===//

#include "passes/families/cpu/Pack.h"

#include "passes/lower/Factors.h"
#include "passes/lower/cpu/Vectors.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::cpu;

constexpr int64_t kLinesAhead = 16;

/// A vector of words along `axis`. The odd half of K's last pair is zero.
static Val loadWords(const Share &share, unsigned factor, const Coord &at,
                     Axis axis) {
  Kernel &kernel = share.kernel;
  Type word = kernel.getSumType(), half = kernel.e.getI16Type();
  int64_t lanes = share.layout.lanes;
  auto loadAt = [&](int64_t k, int64_t width) {
    return FactorReader(kernel, factor, axis, width)
        .read(at.moved(Axis::K, k), /*insideK=*/false);
  };
  if (share.layout.pair == 1) {
    // A prologue need not take the zeros past K's end to zeros.
    Val words = loadAt(0, lanes).to(word);
    return kernel.traits.hasPrologue
               ? kernel.maskOutside(at, Axis::K, axis, words, Combiner::Add)
               : words;
  }

  Val left = kernel.size(Axis::K) - along(at, Axis::K);
  if (axis == Axis::K)
    return reinterpret(
        select(getMask(left, 2 * lanes), loadAt(0, 2 * lanes).bitcast(half), 0),
        word);
  SmallVector<int64_t> interleaved;
  for (int64_t lane = 0; lane < lanes; ++lane)
    interleaved.append({lane, lanes + lane});
  return reinterpret(
      permute(loadAt(0, lanes).bitcast(half),
              select(left > 1, loadAt(1, lanes).bitcast(half), 0), interleaved),
      word);
}

void cpu::pack(const Share &share, unsigned factor, const Coord &origin,
               Val extent, Val depth, Axis axis, Placement place) {
  Emitter &e = share.kernel.e;
  const Operand &source = share.kernel.factors[factor];
  int64_t lanes = share.layout.lanes, pair = share.layout.pair;

  // The source is read line by line, in the order in which it lies.
  Axis free = getFreeAxis(factor);
  std::optional<Axis> unit = share.kernel.traits.factors[factor].unit;
  // Digits need aligned runs, which only a panel of the rhs has across K.
  Axis inner = share.kernel.traits.isRemapped(factor) && axis == Axis::K
                   ? Axis::K
                   : unit.value_or(axis);
  bool alongK = inner == Axis::K;
  auto read = [&](Val line, Val offset) {
    Val x = alongK ? line : offset, word = alongK ? offset : line;
    Coord at = origin.moved(free, x).moved(Axis::K, word * pair);
    // A block of a large matrix has short lines, each on a page of its own.
    if (!alongK && source.isUnit(free) && !isTinyBatch(share.kernel.op))
      for (int64_t half = 0; half < pair; ++half)
        prefetch(source.getAddress(at.moved(Axis::K, kLinesAhead + half)));
    return loadWords(share, factor, at, inner);
  };
  auto write = [&](Val line, Val offset, Val words) {
    storeVector(alongK ? place(line, offset) : place(offset, line), words);
  };

  Val words = ceilDiv(depth, pair);
  RunWidths widths{lanes, pair > 1 ? 0 : lanes};
  e.loop(0, alongK ? extent : words, inner == axis ? 1 : lanes, [&](Val line) {
    share.forEachRun(
        inner, alongK ? words : extent, widths, [&](Val offset, int64_t) {
          if (inner == axis)
            return write(line, offset, read(line, offset));
          Vals square;
          for (int64_t i = 0; i < lanes; ++i)
            square.push_back(read(line + i, offset));
          for (auto [i, column] : llvm::enumerate(transpose(square)))
            write(line, offset + i, column);
        });
  });
}
