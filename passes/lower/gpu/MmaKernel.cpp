//===- MmaKernel.cpp - Tensor cores through mma.sync ----------------------===//

#include "passes/lower/Families.h"
#include "passes/lower/gpu/ClusterSum.h"
#include "passes/lower/gpu/Pipeline.h"
#include "passes/lower/gpu/WarpTile.h"

using namespace mlir;
using namespace mlir::bmm;

/// Loads 16 x 16 elements of a factor as four 8 x 8 matrices, in the order that
/// mma.sync takes them: M first for the lhs, K first for the rhs.
static Vals loadMatrices(Gpu &gpu, unsigned factor, SharedTile tile,
                         int64_t first, int64_t k) {
  Emitter &e = gpu.e;
  Val minor = gpu.lane / 8 % 2 * 8, major = gpu.lane / 16 * 8,
      row = gpu.lane % 8;
  Val free = factor ? major : minor, depth = factor ? minor : major;
  bool kMajor = tile.layout.kMajor;
  Val matrices = e.emit<NVVM::LdMatrixOp>(
      LLVM::LLVMStructType::getLiteral(e.getContext(),
                                       SmallVector<Type>(4, e.getI32Type())),
      (kMajor ? tile.moved(free + row, depth) : tile.moved(free, depth + row))
          .at(first, k),
      4, kMajor ? NVVM::MMALayout::row : NVVM::MMALayout::col,
      e.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8), NVVM::LdStMatrixEltType::B16);

  // The op wants pairs of f16 as vectors, and pairs of bf16 as integers.
  Type element = gpu.kernel.getFactorType();
  Type pair =
      element.isF16() ? Type(VectorType::get(2, element)) : e.getI32Type();
  return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t i) {
    return e.emit<LLVM::BitcastOp>(pair,
                                   e.emit<LLVM::ExtractValueOp>(matrices, i));
  });
}

/// sums[16 x 8] += lhs[16 x 16] rhs[16 x 8]
static void multiplyBlock(Gpu &gpu, ArrayRef<Val> lhs, ArrayRef<Val> rhs,
                          MutableArrayRef<Val> sums) {
  Emitter &e = gpu.e;
  auto input = e.getAttr<NVVM::MMATypesAttr>(gpu.kernel.getFactorType().isF16()
                                                 ? NVVM::MMATypes::f16
                                                 : NVVM::MMATypes::bf16);
  Val result = e.emit<NVVM::MmaOp>(
      LLVM::LLVMStructType::getLiteral(e.getContext(),
                                       SmallVector<Type>(4, e.getF32Type())),
      e.getAttr<NVVM::MMAShapeAttr>(16, 8, 16), NVVM::MMAB1OpAttr(),
      NVVM::MMAIntOverflowAttr(), NVVM::MMALayout::row, NVVM::MMALayout::col,
      input, input, unwrap(lhs), unwrap(rhs), unwrap(sums));
  for (auto [i, sum] : llvm::enumerate(sums))
    sum = e.emit<LLVM::ExtractValueOp>(result, int64_t(i));
}

void bmm::emitMmaKernel(Kernel &kernel) {
  Emitter &e = kernel.e;
  const MNK &tile = kernel.schedule.tile, &workers = kernel.schedule.workers;
  TiledLayout layout(kernel.traits, kernel.schedule);
  Gpu gpu(kernel, layout, layout.blocksPerCore);

  int64_t rows = tile.m / workers.m, columns = tile.n / workers.n;
  WarpTile own(gpu, layout.chunks, gpu.warp / workers.n * rows,
               gpu.warp % workers.n * columns, rows / 16, 16, columns);
  auto multiplyStage = [&](SharedTile lhs, SharedTile rhs, Vals sums) {
    for (int64_t k = 0; k < tile.k; k += 16) {
      Vals right;
      for (int64_t n = 0; n < columns; n += 16)
        right.append(loadMatrices(gpu, 1, rhs.moved(own.column, 0), n, k));
      for (int64_t strip = 0; strip < rows / 16; ++strip) {
        Vals left = loadMatrices(gpu, 0, lhs.moved(own.row, 0), strip * 16, k);
        for (int64_t block = 0; block < columns / 8; ++block)
          multiplyBlock(
              gpu, left, ArrayRef(right).slice(block * 2, 2),
              MutableArrayRef(sums).slice(strip * columns / 2 + block * 4, 4));
      }
    }
    return sums;
  };
  // A warp whose part of the tile is all padding leaves shared memory to
  // others.
  auto multiply = [&](const Coord &origin, SharedTile lhs, SharedTile rhs,
                      const Vals &sums) {
    return e.branch(
        kernel.isInside(origin.moved(own.row, own.column)),
        [&] { return multiplyStage(lhs, rhs, sums); }, [&] { return sums; });
  };
  runTiles(gpu, layout, multiply, [&](const Coord &origin, const Vals &sums) {
    Fragment fragment{own.layout, {}};
    for (size_t i = 0; i < sums.size(); i += 2)
      fragment.sums.push_back(concat({sums[i], sums[i + 1]}));
    if (kernel.schedule.cluster.k > 1)
      return finishInCluster(gpu, fragment, origin, layout.threads);
    StagingSink sink(gpu, own, gpu.shared, e.i32(0));
    Epilogue(kernel, own.layout, origin).run(fragment.sums, sink);
  });
}
