//===- WarpTile.cpp - A warp's sums on tensor cores -----------------------===//

#include "passes/lower/gpu/WarpTile.h"

#include "passes/lower/Memory.h"

using namespace mlir;
using namespace mlir::bmm;
using Route = ChunkLayout::Route;

WarpTile::WarpTile(Gpu &gpu, const ChunkLayout &chunks, Val row, Val column,
                   int64_t strips, int64_t stripPitch, int64_t columns)
    : chunks(chunks), row(row), column(column), layout{Axis::N, 2, {}, {}} {
  layout.rows = 2;
  layout.rowLanes = 0b00011;
  layout.columnLanes = 0b11100;
  layout.runPitch = 8;
  Val m = row + gpu.lane / 4, n = column + gpu.lane % 4 * 2;
  for (int64_t block = 0; block < chunks.columns; block += 8)
    layout.runs.append({{m, n + block}, {m + 8, n + block}});
  for (int64_t strip = 0; strip < strips; ++strip)
    for (int64_t first = 0; first < columns; first += chunks.columns)
      layout.chunks.emplace_back(strip * stripPitch, first);
}

SmallVector<Value> bmm::getBoxCoordinates(const Operand &operand,
                                          const Coord &at, Axis inner,
                                          Axis outer) {
  Vals coordinates = {along(at, inner), along(at, outer)};
  for (size_t loop : llvm::reverse(llvm::seq(at.size() - 3)))
    if (operand.access.getStrides()[loop] != 0)
      coordinates.push_back(at[loop]);
  return llvm::map_to_vector(coordinates, [](Val coordinate) -> Value {
    return coordinate.to(coordinate.emitter().getI32Type());
  });
}

StagingSink::StagingSink(Gpu &gpu, const WarpTile &tile, Val staging,
                         Val tilesDone)
    : Sink(gpu.kernel, tile.layout), gpu(gpu), tile(tile),
      buffers(advance(staging, gpu.warp * tile.chunks.bytesPerWarp)),
      tilesDone(tilesDone) {}

/// TMA's swizzle: the number of each 16-byte unit of a row is XORed with the
/// number of the 128-byte line that the row lies in.
Val StagingSink::getAddress(Val buffer, Val row, Val column) const {
  int64_t rowBytes = tile.chunks.columns * 2;
  Val offset = row * rowBytes + column * 2;
  return advance(buffer, offset ^ (((offset >> 7) & (rowBytes / 16 - 1)) << 4));
}

void StagingSink::stage(Val buffer, ArrayRef<Val> runs) {
  Emitter &e = gpu.e;
  for (int64_t block = 0; block * 2 < std::ssize(runs); block += 2) {
    ArrayRef<Val> four = runs.slice(block * 2, 4);
    if (kernel.target.capability != 90) {
      for (auto [i, run] : llvm::enumerate(four))
        bmm::store(getAddress(buffer, gpu.lane / 4 + i % 2 * 8,
                              gpu.lane % 4 * 2 + (block + i / 2) * 8),
                   run);
      continue;
    }
    NVVM::StMatrixOp::create(
        e, getAddress(buffer, gpu.lane % 16, (gpu.lane / 16 + block) * 8),
        llvm::map_to_vector(four,
                            [&](Val run) -> Value {
                              return e.emit<LLVM::BitcastOp>(e.getI32Type(),
                                                             run);
                            }),
        NVVM::MMALayout::row, e.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8),
        NVVM::LdStMatrixEltType::B16);
  }
}

void StagingSink::copyOut(Val buffer, const Operand &output,
                          const Coord &corner) {
  int64_t width = output.access.getVector(),
          perRow = tile.chunks.columns / width;
  Type type = VectorType::get(width, output.access.getElement());
  for (int64_t first = 0; first < ChunkLayout::kRows * perRow;
       first += kWarpSize) {
    Val row = gpu.lane / perRow + first / perRow;
    Val column = (gpu.lane % perRow + first % perRow) * width;
    storeRun(kernel, output, corner.moved(row, column), Axis::N,
             load(getAddress(buffer, row, column), type));
  }
}

void StagingSink::store(const Coord &origin, Val chunk,
                        ArrayRef<Vals> outputs) {
  Emitter &e = gpu.e;
  ArrayRef<Route> routes = tile.chunks.routes;
  bool tma = llvm::is_contained(routes, Route::Tma);
  // The two buffers take turns, so only the store before last must be done.
  Val turn = (tilesDone * layout.chunks.size() + chunk) % ChunkLayout::kBuffers;
  if (tma) {
    e.when(equal(gpu.lane, 0), [&] {
      NVVM::CpAsyncBulkWaitGroupOp::create(e, 1, e.getUnitAttr());
    });
    gpu.syncWarp();
  }

  SmallVector<std::pair<unsigned, Val>> staged;
  for (auto [output, runs] : llvm::enumerate(outputs)) {
    if (routes[output] == Route::Direct) {
      storeDirectly(origin, output, runs);
      continue;
    }
    Val buffer =
        advance(buffers, (turn + staged.size() * ChunkLayout::kBuffers) *
                             tile.chunks.getBufferBytes());
    stage(buffer, runs);
    staged.emplace_back(output, buffer);
  }
  if (staged.empty())
    return;
  if (tma)
    gpu.fenceSharedMemory();
  gpu.syncWarp();

  Coord corner = origin.moved(tile.row, tile.column);
  if (tma)
    e.when(equal(gpu.lane, 0), [&] {
      for (auto [output, buffer] : staged)
        if (routes[output] == Route::Tma)
          NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
              e, kernel.outputs[output].tensorMaps[0], buffer,
              getBoxCoordinates(kernel.outputs[output], corner, Axis::N,
                                Axis::M),
              Value(), NVVM::TMAStoreMode::TILE, Value());
      NVVM::CpAsyncBulkCommitGroupOp::create(e);
    });
  for (auto [output, buffer] : staged)
    if (routes[output] == Route::Staged)
      copyOut(buffer, kernel.outputs[output], corner);
}

void StagingSink::drain(Gpu &gpu, const ChunkLayout &chunks) {
  if (llvm::is_contained(chunks.routes, Route::Tma))
    NVVM::CpAsyncBulkWaitGroupOp::create(gpu.e, 0, gpu.e.getUnitAttr());
}
