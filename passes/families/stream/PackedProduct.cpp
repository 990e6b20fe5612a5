//===- PackedProduct.cpp - A cell whose weights are copied first ----------===//

#include "passes/families/stream/PackedProduct.h"

#include "passes/lower/Factors.h"

using namespace mlir;
using namespace mlir::bmm;

PackedProduct::PackedProduct(Kernel &kernel, Gpu &gpu,
                             const StreamLayout &layout, const CellCrew &crew,
                             const Coord &origin)
    : kernel(kernel), gpu(gpu), layout(layout), crew(crew),
      tile(kernel.schedule.tile), origin(origin),
      barrier{gpu, advance(gpu.shared, layout.barrierOffset)},
      copies(
          advance(advance(gpu.shared, layout.packOffset),
                  crew.cell * (kernel.traits.countProducts() * tile.n * tile.k),
                  kernel.factors[1].getStoredType())) {}

void PackedProduct::requestRhs() {
  Emitter &e = kernel.e;
  Operand rhs = kernel.factors[1];
  Val bytes =
      ceilDiv(kernel.size(Axis::K).to(e.getI32Type()), rhs.access.getVector()) *
      16;
  e.when(equal(gpu.thread, 0), [&] {
    barrier.initialize(1);
    Barrier::publish(gpu);
  });
  gpu.syncBlock();
  e.when(equal(gpu.thread, 0), [&] {
    barrier.arriveExpecting(
        bytes * (kernel.schedule.workers.m * std::ssize(rhs.bases) * tile.n));
  });
  e.when(crew.lane < tile.n, [&] {
    Coord at = origin.moved(Axis::N, crew.lane);
    along(at, Axis::N) = min(along(at, Axis::N), kernel.size(Axis::N) - 1);
    for (auto [product, buffer] : llvm::enumerate(rhs.bases)) {
      rhs.base = buffer;
      barrier.fetch(advance(copies, (crew.lane + product * tile.n) * tile.k,
                            rhs.getStoredType()),
                    rhs.getAddress(at), bytes);
    }
  });
}

void PackedProduct::loadLhs() {
  for (int64_t row = 0; row < layout.rows; ++row) {
    SmallVector<Vals> &runs = lhs.emplace_back();
    for (int64_t k = 0; k < crew.depth; k += crew.run)
      runs.push_back(FactorReader(kernel, 0, Axis::K, crew.run)
                         .load(crew.locate(origin.moved(Axis::M, row), k),
                               /*insideK=*/false));
  }
}

Val PackedProduct::getLhs(int64_t row, int64_t k, ArrayRef<Val> totals) const {
  return FactorReader(kernel, 0, Axis::K, crew.run)
      .given(totals)
      .finish(lhs[row][k / crew.run]);
}

Operand PackedProduct::getCopy(int64_t product) const {
  Operand copy = kernel.factors[1];
  SmallVector<int64_t> strides(copy.strides.size());
  along(strides, Axis::N) = tile.k;
  along(strides, Axis::K) = 1;
  copy.access = copy.access.with(strides, copy.access.getVector());
  copy.strides = llvm::map_to_vector(
      strides, [&](int64_t stride) { return kernel.index(stride); });
  copy.base = copies;
  // It may wrap round, as the offsets that are added to it then do.
  copy.start =
      (kernel.index(product * tile.n) - along(origin, Axis::N)) * tile.k;
  return copy;
}

Vals PackedProduct::multiply(ArrayRef<Vals> totals) {
  int64_t products = kernel.traits.countProducts();
  Type type = kernel.getSumType();
  Vals sums(products * layout.accumulators, kernel.getIdentity());
  auto addRun = [&](int64_t k, const Coord &at) {
    Vals rows;
    for (int64_t row = 0; row < layout.rows; ++row)
      rows.push_back(getLhs(row, k, totals[row]).to(type));
    for (int64_t product = 0; product < products; ++product) {
      llvm::SaveAndRestore inShared(kernel.factors[1], getCopy(product));
      for (int64_t n = 0; n < tile.n; ++n) {
        Val column = FactorReader(kernel, 1, Axis::K, crew.run)
                         .read(at.moved(Axis::N, n), /*insideK=*/true)
                         .to(type);
        for (auto [m, row] : llvm::enumerate(rows)) {
          Val &sum = sums[(product * layout.rows + m) * tile.n + n];
          for (int64_t i = 0; i < crew.run; ++i)
            sum = fma(row[i], column[i], sum);
        }
      }
    }
  };
  barrier.await(0);
  for (int64_t k = 0; k < crew.depth; k += crew.run) {
    Coord at = crew.locate(origin, k);
    kernel.e.when(along(at, Axis::K) < kernel.size(Axis::K), Carried(sums),
                  [&] { addRun(k, at); });
  }
  return sums;
}
