//===- Copies.cpp - Between global and shared memory ----------------------===//

#include "lib/Reference/gpu/Warp.h"

namespace bmmjit::reference {

//===----------------------------------------------------------------------===//
// TMA
//===----------------------------------------------------------------------===//

void Warp::moveBox(Operation *op, Value map, ArrayRef<int64_t> coordinates,
                   TypedValue<SharedType> tile, Place origin, int64_t block,
                   Stamp stamp) {
  const Launch &launch = cluster.memory.launch;
  const Launch::TensorMap &layout = launch.tensorMaps[get(map)];
  Shape box = cast<TensorMapType>(map.getType()).getBox();
  int64_t width = bmm::getByteWidth(box.element);
  auto isAligned = [&](int64_t elements) { return elements * width % 16 == 0; };
  if (reinterpret_cast<uintptr_t>(launch.buffers[layout.buffer].data) % 16 ||
      !isAligned(coordinates[0]) || !llvm::all_of(layout.strides, isAligned))
    fault(op) << "moves lines that are not aligned to 16 bytes";

  bool loads = isa<TmaLoadOp>(op), transposed = tile.getType().getTransposed();
  Places places = transposed ? Places(box.columns, box.rows)
                             : Places(box.rows, box.columns);
  Format format(box.element);
  Type tf32 =
      box.element.isF32() ? FloatTF32Type::get(op->getContext()) : Type();
  auto move = [&](size_t position, char *address) {
    auto [line, along] = places.all[position];
    if (transposed)
      std::swap(line, along);
    int64_t index = 0;
    for (auto [dim, first] : llvm::enumerate(coordinates)) {
      int64_t at = first + (dim == 0 ? along : dim == 1 ? line : 0);
      if (at < 0 || at >= layout.sizes[dim]) {
        std::fill_n(address, loads ? width : 0, 0);
        return;
      }
      index += dim ? at * layout.strides[dim - 1] : at;
    }
    char *global = locate(op, layout.buffer, index, width, !loads);
    std::memcpy(loads ? address : global, loads ? global : address, width);
    if (loads && tf32)
      format.write(fitTo(tf32, format.read(address)), address);
  };
  touch(op, {tile, origin, places, block, stamp}, loads, move);
}

void Warp::execute(TmaLoadOp op) {
  Shape box = op.getMap().getType().getBox();
  bool transposed = op.getTile().getType().getTransposed();
  int64_t blocks = op.getPeers() ? get(op.getPeers()) : 1 << rank;
  if (blocks >> cluster.blocks.size())
    fault(op) << "names a block outside the cluster";
  for (int64_t block = 0; block < std::ssize(cluster.blocks); ++block) {
    Barrier *barrier =
        blocks >> block & 1 ? findBarrier(op, block, op.getBarrier()) : nullptr;
    if (!barrier)
      continue;
    auto coordinates = llvm::map_to_vector(op.getCoordinates(),
                                           [&](Value v) { return get(v); });
    Place origin{get(op.getRow()), get(op.getColumn())};
    for (uint64_t i = 0; i < op.getBoxes(); ++i) {
      moveBox(op, op.getMap(), coordinates, op.getTile(), origin, block,
              barrier->getStamp());
      coordinates[0] += box.columns;
      (transposed ? origin.row : origin.column) += box.columns;
      barrier->bytes -= box.rows * box.columns * bmm::getByteWidth(box.element);
    }
    barrier->update();
  }
}

void Warp::execute(TmaStoreOp op) {
  converge();
  auto all =
      llvm::map_to_vector(op.getCoordinates(), [&](Value v) { return get(v); });
  ArrayRef<int64_t> coordinates = all;
  for (auto [tile, map] : llvm::zip(op.getTiles(), op.getMaps())) {
    int64_t count = cast<TensorMapType>(map.getType()).getRank();
    moveBox(op, map, coordinates.take_front(count),
            cast<TypedValue<SharedType>>(tile), {0, 0}, rank, stores.issue());
    coordinates = coordinates.drop_front(count);
  }
  stores.commit();
}

void Warp::execute(AwaitStoresOp op) {
  known.learn(stores.getLastBefore(op.getPending()));
  converge();
}

//===----------------------------------------------------------------------===//
// Loaders
//===----------------------------------------------------------------------===//

/// The warp's elements of a step. `op` takes a loader, a step and their count.
Tensor Warp::fetch(Operation *op) {
  auto loader = op->getOperand(0).getDefiningOp<LoaderOp>();
  int64_t step = get(op->getOperand(1));
  bool down = loader.getDown(), wanted = step < get(op->getOperand(2));
  View view = getView(loader.getView());
  std::optional<View> indices;
  if (loader.getIndices())
    indices = getView(loader.getIndices());

  enum State { Inside, Zero, Arbitrary };
  SmallVector<State> states;
  Places places = getPlaces(loader);
  Place origin{get(loader.getRow()), get(loader.getColumn())};
  for (Place &place : places.all) {
    place = {origin.row + place.row, origin.column + place.column};
    int64_t &along = down ? place.row : place.column,
            &other = down ? place.column : place.row;
    along += step * loader.getDepth();
    states.push_back(
        !indices && other >= (down ? view.columns : view.rows)  ? Arbitrary
        : !wanted || along >= (down ? view.rows : view.columns) ? Zero
                                                                : Inside);
    if (indices && states.back() == Inside)
      other = std::max<int64_t>(read(op, *indices, {other, 0}).integer, 0);
  }

  std::vector<Tensor> loaded;
  for (Value value :
       llvm::concat<const Value>(ArrayRef<Value>{loader.getView()},
                                 SmallVector<Value>(loader.getModifiers()))) {
    if (isa<PointerType>(value.getType())) {
      loaded.push_back(
          getTable(op, value, loader.getRegion().getArgument(loaded.size())));
      continue;
    }
    View from = getView(value);
    const State *state = states.begin();
    loaded.push_back(tabulate(from.format.element, places, [&](Place place) {
      return *state++ == Inside ? read(op, from, place) : Scalar{};
    }));
  }
  if (!loader.getRegion().empty())
    loaded = interpretScalars(loader.getRegion().front(), std::move(loaded),
                              {1, places.columns});

  Tensor kept = widen(std::move(loaded[0]), loader.getTile().getElement());
  for (auto [scalar, state] : llvm::zip(kept.data, states))
    if (state != Inside)
      scalar = state == Zero ? Scalar{} : getPoison(kept.element);
  return kept;
}

Warp::Window Warp::getShare(Value loader, TypedValue<SharedType> tile,
                            Stamp stamp) {
  return {
      tile, {0, 0}, getPlaces(loader.getDefiningOp<LoaderOp>()), rank, stamp};
}

void Warp::execute(CopyOp op) {
  write(op, getShare(op.getLoader(), op.getTile(), copies.issue()), fetch(op));
}

void Warp::execute(CommitCopiesOp) { copies.commit(); }

void Warp::execute(AwaitCopiesOp op) {
  landed = copies.getLastBefore(op.getPending());
}

/// The copy has put the lines in place, so this only counts as writing them.
void Warp::execute(SettleOp op) {
  converge();
  touch(op, getShare(op.getLoader(), op.getTile(), now()), true,
        [](size_t, char *) {});
}

void Warp::execute(FetchOp op) { set(op, fetch(op)); }

void Warp::execute(DeliverOp op) {
  write(op, getShare(op.getLoader(), op.getTile(), now()),
        getElements(op.getCargo()));
}

} // namespace bmmjit::reference
