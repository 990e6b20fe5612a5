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

  /// A step stays in flight while the next one is awaited. But the registers of
  /// a converted lhs are in use until its step is done, so there the other
  /// warpgroup fills the gap.
  Vals multiplyInPlace() {
    std::optional<Conversion> conversion;
    if (layout.convertsLhs)
      conversion.emplace(tile, layout, job);
    Vals none, &ahead = conversion ? conversion->ahead : none, sums;
    for (int64_t product = 0; product < products; ++product)
      sums.push_back(
          e.emit<tile::BeginOp>(e.getType<tile::PendingType>(type.getShape()),
                                resumeSums(kernel, job, type)));
    Val previous = slot;
    e.loop(0, job.steps, 1, Carried(sums, previous, slot, ahead),
           [&](Val step) {
             if (conversion)
               conversion->begin(step);
             Vals tiles = ring.await(slot), lhs(products, tiles[0]), rows;
             for (auto [product, own] : llvm::enumerate(lhs)) {
               rows.push_back(tile.row + product * size.m);
               if (conversion)
                 own = conversion->convert(
                     own, std::exchange(rows.back(), e.i32(0)));
             }
             for (auto [own, row, sum] : llvm::zip(lhs, rows, sums))
               sum = multiply(type, own, row, tiles[1], sum);
             wait(layout.convertsLhs ? 0 : products);
             if (layout.convertsLhs)
               ring.release(slot);
             else
               e.when(step > 0, [&] { ring.release(previous); });
             if (meanwhile.stepIssued)
               meanwhile.stepIssued(step);
             previous = std::exchange(slot, ring.advance(slot));
           });
    noteAllIssued();
    sums = wait(0, sums);
    if (!layout.convertsLhs)
      ring.release(previous);
    return sums;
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
