//===- Views.cpp - Between views and registers ----------------------------===//

#include "lib/Reference/gpu/Warp.h"

namespace bmmjit::reference {

Warp::View Warp::getView(Value value) const {
  auto op = value.getDefiningOp<ViewOp>();
  SmallVector<int64_t, 2> strides(op.getType().getStrides());
  auto dynamic = op.getStrides().begin();
  for (int64_t &stride : strides)
    if (ShapedType::isDynamic(stride))
      stride = get(*dynamic++);
  return {Format(op.getType().getElement()),
          get(op.getPointer()),
          get(op.getOffset()),
          get(op.getRows()),
          get(op.getColumns()),
          strides[0],
          strides[1],
          {op.getType().getRemap().getDigits(0),
           op.getType().getRemap().getDigits(1)}};
}

int64_t Warp::View::getIndex(Place place) const {
  return offset + digits[0].at(std::min(place.row, rows - 1)) * rowStride +
         digits[1].at(std::min(place.column, columns - 1)) * columnStride;
}

void Warp::execute(IntegersOp op) { set(op, kIntegers); }

/// A GPU faults at a vector that is not aligned.
void Warp::execute(ViewOp op) {
  View view = getView(op);
  if (view.buffer == kIntegers)
    return;
  int64_t vector = op.getType().getVector();
  auto address = reinterpret_cast<intptr_t>(
      cluster.memory.launch.buffers[view.buffer].data);
  auto fits = [&](int64_t size, int64_t stride) {
    return size == 1 || stride == 1 || stride % vector == 0;
  };
  if ((address / view.format.width + view.offset) % vector ||
      !fits(view.rows, view.rowStride) ||
      !fits(view.columns, view.columnStride))
    fault(op) << "is not aligned to vectors of " << vector;
}

char *Warp::locate(Operation *op, int64_t buffer, int64_t index, int64_t width,
                   bool writes) {
  if (!awaitedPredecessor && !cluster.memory.launch.buffers[buffer].isSettled)
    fault(op) << "comes before tile.await_predecessor";
  return cluster.memory.locate(op, buffer, index, width, writes);
}

Scalar Warp::read(Operation *op, const View &view, Place place) {
  if (view.buffer == kIntegers)
    return {.integer = view.getIndex(place)};
  return view.format.read(
      locate(op, view.buffer, view.getIndex(place), view.format.width, false));
}

Tensor Warp::getTable(Operation *op, Value pointer, Value argument) {
  Format format(cast<PointerType>(pointer.getType()).getElement());
  Tensor table(format.element, {*bmm::countReached(argument), 1, 1});
  for (auto [index, scalar] : llvm::enumerate(table.data))
    scalar = format.read(
        locate(op, get(pointer), int64_t(index), format.width, false));
  return table;
}

/// `op` takes a view, a row and a column.
Tensor Warp::load(Operation *op, FragmentType type) {
  View view = getView(op->getOperand(0));
  int64_t row = get(op->getOperand(1)), column = get(op->getOperand(2));
  return tabulate(type.getElement(), getPlaces(type), [&](Place place) {
    return read(op, view, {row + place.row, column + place.column});
  });
}

void Warp::execute(LoadOp op) { set(op, load(op, op.getType())); }

void Warp::execute(RequestOp op) {
  set(op, load(op, op.getType().getFragment()));
}

void Warp::execute(StoreOp op) {
  View view = getView(op.getView());
  int64_t row = get(op.getRow()), column = get(op.getColumn());
  for (auto [place, scalar] : llvm::zip(getPlaces(op.getValue().getType()).all,
                                        getElements(op.getValue()).data))
    if (Place at{row + place.row, column + place.column};
        at.row < view.rows && at.column < view.columns)
      view.format.write(scalar, locate(op, view.buffer, view.getIndex(at),
                                       view.format.width, true));
}

//===----------------------------------------------------------------------===//
// Relays
//===----------------------------------------------------------------------===//

constexpr int64_t kFlagBytes = 4;

void Warp::execute(HandOnOp op) {
  const Tensor &elements = getElements(op.getValue());
  Format format(elements.element);
  int64_t index = get(op.getOffset());
  for (Scalar scalar : elements.data)
    format.write(scalar,
                 locate(op, get(op.getScratch()), index++, format.width, true));
  const char *flag =
      locate(op, get(op.getFlags()), get(op.getFlag()), kFlagBytes, false);
  if (!cluster.memory.raised.try_emplace(flag, op).second)
    cluster.memory.fault(op) << "raises a flag that is up";
}

bool Warp::execute(TakeOverOp op) {
  if (!cluster.memory.raised.erase(
          locate(op, get(op.getFlags()), get(op.getFlag()), kFlagBytes, false)))
    return false;
  Format format(op.getType().getElement());
  int64_t index = get(op.getOffset());
  set(op,
      tabulate(op.getType().getElement(), getPlaces(op.getType()), [&](Place) {
        return format.read(
            locate(op, get(op.getScratch()), index++, format.width, false));
      }));
  return true;
}

} // namespace bmmjit::reference
