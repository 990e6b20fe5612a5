//===- MainLoop.cpp - A warpgroup's steps along K -------------------------===//

#include "passes/families/wgmma/MainLoop.h"

#include "passes/families/tiled/Relay.h"
#include "passes/families/wgmma/Conversion.h"
#include "passes/families/wgmma/Scales.h"

using namespace mlir;
using namespace mlir::bmm;

namespace {
/// It has a product for each sibling of the lhs. Those of the rhs lie side by
/// side in one.
struct MainLoop {
  const WarpTile &tile;
  const WgmmaLayout &layout;
  Ring &ring;
  const Job &job;
  Val slot;
  Meanwhile meanwhile;
  TileKernel &kernel = tile.kernel;
  Emitter &e = kernel.e;
  const MNK &size = kernel.schedule.tile;
  int64_t products = layout.slabs[0].copies;
  tile::FragmentType type = tile.whole.with(
      tile.whole.getRows(), layout.columns *layout.slabs[1].copies);

  Vals run() {
    Vals sums = kernel.traits.narrow == KernelTraits::Narrow::Float
                    ? multiplyStepwise()
                : layout.convertsLhs ? multiplyConverted()
                                     : multiplyInPlace();
    if (layout.slabs[1].copies == 1)
      return sums;
    return llvm::map_to_vector(llvm::seq(layout.slabs[1].copies),
                               [&](int64_t sibling) {
                                 return kernel.create<tile::SliceOp>(
                                     tile.whole, sums[0], e.i32(sibling))[0];
                               });
  }

  Val multiply(tile::FragmentType sumsType, Val lhs, Val row, Val rhs,
               Value earlier) {
    return e.emit<tile::DotAsyncOp>(
        e.getType<tile::PendingType>(sumsType.getShape()), lhs, row, rhs,
        tile.column, earlier);
  }

  Vals wait(int64_t pending, ArrayRef<Val> sums = {}) {
    return kernel.create<tile::WaitOp>(pending, unwrap(sums));
  }

  void noteAllIssued() const {
    if (meanwhile.allIssued)
      meanwhile.allIssued();
  }

  Vals beginSums() {
    Vals sums;
    for (int64_t product = 0; product < products; ++product)
      sums.push_back(
          e.emit<tile::BeginOp>(e.getType<tile::PendingType>(type.getShape()),
                                resumeSums(kernel, job, type)));
    return sums;
  }

  Vals finishSums(ArrayRef<Val> pending, Val lastSlot) {
    noteAllIssued();
    Vals sums = wait(0, pending);
    ring.release(lastSlot);
    return sums;
  }

  /// A step stays in flight while the next one is awaited.
  Vals multiplyInPlace() {
    Vals sums = beginSums();
    Val previous = slot;
    e.loop(0, job.steps, 1, Carried(sums, previous, slot), [&](Val step) {
      Vals tiles = ring.await(slot);
      for (auto [product, sum] : llvm::enumerate(sums))
        sum = multiply(type, tiles[0], tile.row + product * size.m, tiles[1],
                       sum);
      wait(products);
      e.when(step > 0, [&] { ring.release(previous); });
      if (meanwhile.stepIssued)
        meanwhile.stepIssued(step);
      previous = std::exchange(slot, ring.advance(slot));
    });
    return finishSums(sums, previous);
  }

  /// A portion of a step stays in flight while the next one is converted.
  Vals multiplyConverted() {
    Conversion conversion(tile, layout, job);
    Vals sums = beginSums();
    Val previous = slot;
    auto takeSteps = [&](Val from, Val to, bool masks) {
      e.loop(from, to, 1, Carried(sums, previous, slot, conversion.ahead),
             [&](Val step) {
               conversion.begin(step);
               Vals tiles = ring.await(slot), words;
               for (int64_t product = 0; product < products; ++product)
                 words.push_back(
                     conversion.read(tiles[0], tile.row + product * size.m));
               for (int64_t k = 0; k < size.k; k += layout.portionDepth) {
                 for (auto [own, sum] : llvm::zip(words, sums))
                   sum = e.emit<tile::DotAsyncOp>(
                       sum.getType(), conversion.convert(own, k, masks),
                       e.i32(0), tiles[1], tile.column, sum,
                       e.getI64IntegerAttr(k));
                 wait(products);
                 if (k == 0)
                   e.when(step > 0, [&] { ring.release(previous); });
               }
               previous = std::exchange(slot, ring.advance(slot));
             });
    };
    // TMA fills what lies past K's end with zeros, but a prologue may change
    // them.
    Val whole = job.steps;
    if (kernel.traits.hasPrologue) {
      Val left = kernel.size(Axis::K) - along(job.origin, Axis::K);
      whole =
          min(whole, (select(left > 0, left, 0) / size.k).to(whole.getType()));
    }
    takeSteps(whole.like(0), whole, /*masks=*/false);
    if (kernel.traits.hasPrologue)
      takeSteps(whole, job.steps, /*masks=*/true);
    return finishSums(sums, previous);
  }

  /// fp8 instructions keep too few bits of a long sum, so each step starts from
  /// zero, and is added to the sums in f32. Blocks of rows take turns in the
  /// registers for that.
  Vals multiplyStepwise() {
    tile::FragmentType block = type.with(WgmmaLayout::kRows, type.getColumns());
    Vals sums(products * layout.rowBlocks, kernel.zeros(block));
    Scales scales(tile, block, job);
    e.loop(0, job.steps, 1, Carried(sums, slot, scales.ahead), [&](Val step) {
      scales.begin(step);
      for (auto [index, sum] : llvm::enumerate(sums)) {
        auto [product, own] = std::ldiv(int64_t(index), layout.rowBlocks);
        // Waiting anew keeps ptxas from overlapping blocks, and then spilling.
        Vals tiles = ring.await(slot);
        Val row = tile.row + (product * size.m + own * WgmmaLayout::kRows);
        Val part = wait(0, multiply(block, tiles[0], row, tiles[1], {}))[0];
        if (index + 1 == sums.size())
          ring.release(slot);
        sum = e.emit<tile::PinOp>(scales.add(sum, part, own));
      }
      slot = ring.advance(slot);
    });
    noteAllIssued();
    return llvm::map_to_vector(llvm::seq(products), [&](int64_t product) {
      return e.emit<tile::JoinOp>(
          type, unwrap(ArrayRef(sums).slice(product * layout.rowBlocks,
                                            layout.rowBlocks)));
    });
  }
};
} // namespace

Vals bmm::runMainLoop(const WarpTile &tile, const WgmmaLayout &layout,
                      Ring &ring, const Job &job, Val slot,
                      Meanwhile meanwhile) {
  return MainLoop{tile, layout, ring, job, slot, meanwhile}.run();
}
