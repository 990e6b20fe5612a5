//===- Outlet.cpp - From outputs in registers to memory -------------------===//

#include "passes/families/tiled/Outlet.h"

using namespace mlir;
using namespace mlir::bmm;

using Route = ChunkLayout::Route;

/// A folded output has one element for each chunk along the axis that it
/// reduces.
void bmm::storeOutput(TileKernel &kernel, unsigned output, Val value,
                      const Coord &at, const Coord *ends) {
  const Operand &operand = kernel.outputs[output];
  Coord place = at, limits = ends ? *ends : Coord(kernel.sizes);
  if (FoldAttr fold = operand.access.getFold()) {
    tile::FragmentType type = tile::getFragmentType(value);
    bool rows = fold.getRows();
    Axis axis = rows ? Axis::M : Axis::N;
    int64_t span = rows ? type.getRows() : type.getColumns();
    value = kernel.e.emit<tile::ReduceOp>(
        rows ? type.with(1, type.getColumns()) : type.with(type.getRows(), 1),
        fold.getBy(),
        kernel.maskTail(value, !rows, axis, along(at, axis), fold.getBy()));
    along(place, axis) = along(at, axis) / span;
    along(limits, axis) = ceilDiv(along(limits, axis), span);
  }
  kernel.create<tile::StoreOp>(
      value, kernel.view(operand, at, Axis::M, Axis::N, &limits),
      along(place, Axis::M), along(place, Axis::N));
}

void Outlet::store(const Coord &origin, Val number,
                   ArrayRef<Val> outputs) const {
  TileKernel &kernel = tile.kernel;
  Emitter &e = kernel.e;
  Coord at = tile.locate(origin, number);
  // The two buffers take turns, so only the store before last must be done.
  Val turn = (tilesDone * tile.chunks + number) % ChunkLayout::kBuffers,
      zero = e.i32(0);
  if (llvm::is_contained(layout.routes, Route::Tma))
    kernel.create<tile::AwaitStoresOp>(1);

  SmallVector<Value> boxes, maps, coordinates;
  SmallVector<std::pair<unsigned, Val>> staged, boxed;
  for (auto [output, value] : llvm::enumerate(outputs)) {
    if (layout.routes[output] == Route::Direct) {
      storeOutput(kernel, output, value, at);
      continue;
    }
    Val buffer = e.emit<tile::SharedOp>(
        tile::SharedType::get(e.getContext(), tile::getShape(value), false, 0,
                              getByteWidth(tile::getShape(value).element) *
                                  layout.columns),
        kernel.warp * layout.bytesPerWarp + offset +
            (turn + (boxes.size() + staged.size()) * ChunkLayout::kBuffers) *
                layout.getBufferBytes());
    kernel.create<tile::WriteOp>(value, buffer, zero, zero);
    if (layout.routes[output] == Route::Staged) {
      staged.emplace_back(output, buffer);
      continue;
    }
    boxes.push_back(buffer);
    boxed.emplace_back(output, buffer);
    maps.push_back(kernel.outputs[output].tensorMaps[0]);
    llvm::append_range(
        coordinates,
        kernel.getCoordinates(kernel.outputs[output], at, Axis::N, Axis::M));
  }

  auto storeRows = [&](ArrayRef<std::pair<unsigned, Val>> buffers) {
    for (auto [output, buffer] : buffers) {
      auto rows = tile::FragmentType::get(
          tile::getShape(buffer),
          {tile::Spread::Dealt, 1, kernel.outputs[output].access.getVector()});
      storeOutput(kernel, output,
                  e.emit<tile::ReadOp>(rows, buffer, zero, zero, Value()), at);
    }
  };
  auto storeBoxes = [&] {
    return kernel.create<tile::TmaStoreOp>(boxes, maps, coordinates);
  };
  if (boxes.empty()) {
    if (!staged.empty())
      kernel.sync(tile::Scope::Warp);
  } else if (kernel.traits.cut != Axis::M) {
    storeBoxes();
  } else {
    // TMA does not know where a group ends. With no store of this chunk to
    // count, the next one could not tell that its buffer is free.
    e.branch(along(at, Axis::M) + (ChunkLayout::kRows - 1) <
                 kernel.size(Axis::M),
             storeBoxes, [&] {
               kernel.create<tile::AwaitStoresOp>(0);
               return storeRows(boxed), Vals();
             });
  }
  storeRows(staged);
}

void Outlet::drain() const {
  if (llvm::is_contained(layout.routes, Route::Tma))
    tile.kernel.create<tile::AwaitStoresOp>(0);
}
