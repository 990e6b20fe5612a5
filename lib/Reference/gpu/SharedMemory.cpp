//===- SharedMemory.cpp - Between tiles and registers ---------------------===//

#include "lib/Reference/gpu/Warp.h"

#include "dialect/tile/Grid.h"

namespace bmmjit::reference {

void Warp::execute(SharedOp op) {
  SharedType type = op.getType();
  int64_t start = get(op.getOffset()), align = type.getSwizzle()
                                                   ? 8 * type.getSwizzle()
                                                   : type.getElementBytes();
  if (start < 0 || start + type.getBytes() > cluster.memory.launch.sharedBytes)
    fault(op) << "reaches past the launch's shared memory";
  if (start % align)
    fault(op) << "is not aligned to " << align << " bytes";
  set(op, start);
}

void Warp::touch(Operation *op, const Window &window, bool writes,
                 function_ref<void(size_t, char *)> visit) {
  if (window.block < 0 || window.block >= std::ssize(cluster.blocks)) {
    fault(op) << "names block " << window.block << " of the cluster";
    return;
  }
  SharedType type = window.tile.getType();
  auto [rows, columns, element] = type.getShape();
  std::vector<int32_t> &offsets = tables.offsets[type];
  for (int64_t i = std::ssize(offsets); i < rows * columns; ++i)
    offsets.push_back(int32_t(type.getOffset(i / columns, i % columns)));

  int64_t start = get(window.tile), width = type.getElementBytes();
  llvm::BitVector bytes(type.getBytes());
  for (auto [index, place] : llvm::enumerate(window.places.all)) {
    int64_t row = window.origin.row + place.row,
            column = window.origin.column + place.column;
    if (row < 0 || row >= rows || column < 0 || column >= columns) {
      fault(op) << "touches [" << row << ", " << column << "] of " << type;
      return;
    }
    int32_t offset = offsets[row * columns + column];
    bytes.set(offset, offset + width);
    visit(index, &cluster.blocks[window.block].shared[start + offset]);
  }
  cluster.record(
      window.block,
      {op, number, rank, window.stamp, writes, start, std::move(bytes)}, known);
}

Tensor Warp::read(Operation *op, const Window &window) {
  Tensor elements(window.tile.getType().getElement(),
                  {window.places.rows, window.places.columns});
  Format format(elements.element);
  touch(op, window, false, [&](size_t index, char *address) {
    elements.data[index] = format.read(address);
  });
  return elements;
}

void Warp::write(Operation *op, const Window &window, const Tensor &elements) {
  Format format(elements.element);
  touch(op, window, true, [&](size_t index, char *address) {
    format.write(elements.data[index], address);
  });
}

void Warp::execute(ReadOp op) {
  Place origin{get(op.getRow()), get(op.getColumn())};
  Places places = getPlaces(op.getType());
  if (op.getType().getSpread() == Spread::Dealt) {
    Shape shape = op.getTile().getType().getShape();
    bool down = Deal(op.getType()).down;
    for (auto &[row, column] : places.all)
      if (down)
        column = std::min(column, shape.columns - 1 - origin.column);
      else
        row = std::min(row, shape.rows - 1 - origin.row);
  }
  if (bmm::RemapAttr remap = op.getRemapAttr()) {
    if (origin.row % op.getType().getRows() ||
        origin.column % op.getType().getColumns())
      fault(op) << "starts at no multiple of its shape";
    bmm::Digits rows = remap.getDigits(0), columns = remap.getDigits(1);
    for (Place &place : places.all)
      place = {rows.at(origin.row + place.row),
               columns.at(origin.column + place.column)};
    origin = {0, 0};
  }
  set(op, read(op, {op.getTile(), origin, places,
                    op.getPeer() ? get(op.getPeer()) : rank, now()}));
}

void Warp::execute(WriteOp op) {
  write(op,
        {op.getTile(),
         {get(op.getRow()), get(op.getColumn())},
         getPlaces(op.getValue().getType()),
         rank,
         now()},
        getElements(op.getValue()));
}

void Warp::execute(PutOp op) {
  Places row(1, int64_t(op.getValues().size()));
  Tensor elements =
      tabulate(op.getTile().getType().getElement(), row, [&](Place place) {
        return values.at(op.getValues()[place.column]).scalar;
      });
  // The one thread needs no other to know of its own access.
  write(op, {op.getTile(), {0, 0}, row, rank, now()}, elements);
  known.learn(now());
}

void Warp::execute(GetOp op) {
  Tensor elements = read(
      op, {op.getTile(), {0, 0}, Places(1, op.getNumResults()), rank, now()});
  for (auto [value, scalar] : llvm::zip(op.getValues(), elements.data))
    set(value, scalar.integer);
}

void Warp::execute(CutOp op) {
  View ends = getView(op.getEnds());
  Places places(op.getTable().getType().countLines(), 2);
  if (ends.rows + 2 > places.rows)
    fault(op) << "has no room for " << ends.rows << " groups";
  Tensor table(op.getTable().getType().getElement(), {places.rows, 2});
  int64_t size = get(op.getSize()), start = 0, tiles = 0;
  for (int64_t group = 0; group + 1 < places.rows; ++group) {
    int64_t end =
        group < ends.rows
            ? std::clamp(read(op, ends, {group, 0}).integer, start, size)
            : size;
    tiles += llvm::divideCeilSigned(end - start, int64_t(op.getEvery()));
    table.data[2 * group + 2].integer = start = end;
    table.data[2 * group + 3].integer = tiles;
  }
  write(op, {op.getTable(), {0, 0}, places, rank, now()}, table);
}

void Warp::execute(AnchorOp op) {
  int64_t first = number * bmm::kWarpSize % op.getSlots().getType().getLength();
  touch(op, {op.getSlots(), {0, first}, Places(1, bmm::kWarpSize), rank, now()},
        true, [](size_t, char *address) { *address = kPoison; });
}

} // namespace bmmjit::reference
