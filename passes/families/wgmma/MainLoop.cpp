//===- MainLoop.cpp - A warpgroup's steps along K -------------------------===//

#include "passes/families/wgmma/MainLoop.h"

#include "passes/families/tiled/Relay.h"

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
    Vals modifiers = layout.convertsLhs ? loadModifiers() : Vals(), sums;
    for (int64_t product = 0; product < products; ++product)
      sums.push_back(
          e.emit<tile::BeginOp>(e.getType<tile::PendingType>(type.getShape()),
                                resumeSums(kernel, job, type)));
    Val previous = slot;
    e.loop(0, job.steps, 1, Carried(sums, previous, slot), [&](Val step) {
      Vals tiles = ring.await(slot), lhs(products, tiles[0]), rows;
      for (auto [product, own] : llvm::enumerate(lhs)) {
        rows.push_back(tile.row + product * size.m);
        if (layout.convertsLhs)
          own = convertLhs(own, std::exchange(rows.back(), e.i32(0)), modifiers,
                           step);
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

  /// A column for each, since none follows K.
  Vals loadModifiers() {
    return llvm::map_to_vector(
        kernel.getModifiers(0), [&](const Operand *modifier) {
          return e.emit<tile::LoadOp>(
              type.with(type.getRows(), 1).with(modifier->access.getElement()),
              kernel.view(*modifier, job.origin, Axis::M, Axis::K),
              along(job.origin, Axis::M) + tile.row, kernel.index(0));
        });
  }

  /// TMA brings the bytes as they are, and each thread converts just those that
  /// it must supply.
  Val convertLhs(Val from, Val row, ArrayRef<Val> modifiers, Val step) {
    Vals inputs = {e.emit<tile::ReadOp>(
        type.with(type.getRows(), size.k).with(tile::getShape(from).element),
        from, row, e.i32(0), Value())};
    llvm::append_range(inputs, modifiers);
    Val lhs =
        kernel.map(inputs, [&](ImplicitLocOpBuilder &b, ValueRange elements) {
          return SmallVector<Value>{kernel.convertFactor(0, b, elements)};
        })[0];
    if (!kernel.traits.hasPrologue)
      return lhs;
    // TMA fills what lies past K's end with zeros, but a prologue may change
    // them.
    Val k =
        along(job.origin, Axis::K) + step.to(kernel.op.getIndexType()) * size.k;
    lhs = e.emit<tile::PinOp>(lhs);
    e.when(kernel.size(Axis::K) - k < size.k, Carried(lhs), [&] {
      lhs = e.emit<tile::PinOp>(
          kernel.maskTail(lhs, 1, Axis::K, k, Combiner::Add));
    });
    return lhs;
  }

  /// fp8 instructions keep too few bits of a long sum, so each step starts from
  /// zero, and is added to the sums in f32. Blocks of rows take turns in the
  /// registers for that.
  Vals multiplyStepwise() {
    tile::FragmentType block = type.with(WgmmaLayout::kRows, type.getColumns());
    Vals sums(products * layout.rowBlocks, kernel.zeros(block));
    e.loop(0, job.steps, 1, Carried(sums, slot), [&](Val) {
      for (auto [index, sum] : llvm::enumerate(sums)) {
        auto [product, own] = std::ldiv(int64_t(index), layout.rowBlocks);
        // Waiting anew keeps ptxas from overlapping blocks, and then spilling.
        Vals tiles = ring.await(slot);
        Val row = tile.row + (product * size.m + own * WgmmaLayout::kRows);
        Val part = wait(0, multiply(block, tiles[0], row, tiles[1], {}))[0];
        if (index + 1 == sums.size())
          ring.release(slot);
        sum = e.emit<tile::PinOp>(kernel.map(
            {sum, part}, [](ImplicitLocOpBuilder &b, ValueRange terms) {
              return SmallVector<Value>{
                  arith::AddFOp::create(b, terms[0], terms[1])};
            })[0]);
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
