//===- Update.cpp - What the scatter kernels share ------------------------===//

#include "passes/families/scatter/Update.h"

#include "passes/families/scatter/Scatter.h"
#include "passes/lower/Memory.h"

using namespace mlir;
using namespace mlir::bmm;

static Vals loadInputs(Kernel &kernel, const Coord &at, int64_t width) {
  return llvm::map_to_vector(kernel.inputs, [&](const Operand &input) {
    return loadRun(kernel, input, at, Axis::N, width, /*insideK=*/false);
  });
}

Update::Update(Kernel &kernel, const Coord &at, int64_t width)
    : kernel(kernel), op(*kernel.op.getBody()->getOps<UpdateOp>().begin()),
      evaluator({&kernel, at, Axis::N}, loadInputs(kernel, at, width), width),
      run(evaluator.locate(op, kernel.outputs[0])),
      inside(along(at, Axis::K) < kernel.size(Axis::K)) {}

Val Update::belongsTo(Val owner) const {
  constexpr auto kGolden = int32_t(0x9e3779b1);
  int64_t owners = kernel.schedule.workers.k;
  if (owners == 1)
    return inside;
  if (kernel.traits.updates->afresh) {
    int64_t sharers = countSharers(kernel.schedule);
    Val row = run.rows[0],
        writer = row / countRowsOfTurn(kernel.schedule) % owners;
    return inside &
           equal((writer & -sharers) | row % sharers, owner.to(row.getType()));
  }
  Val hash = getRow() * kGolden;
  return inside &
         equal((hash >> (32 - llvm::Log2_64(owners))) & (owners - 1), owner);
}

Val Update::getIndex() const {
  return select(inside & run.valid[0], run.rows[0], -1);
}

void Update::check() const {
  if (!op.getSkip())
    run.check();
}

void Update::commit(Val value) const {
  check();
  kernel.e.when(inside, [&] { run.store(value, op.getAdd()); });
}

Val bmm::getBackground(Kernel &kernel) {
  TypedAttr value = kernel.traits.updates->afresh;
  if (isFp8(value.getType()))
    value =
        IntegerAttr::get(kernel.e.getI8Type(),
                         cast<FloatAttr>(value).getValue().bitcastToAPInt());
  return splat(kernel.e.constant(value), kernel.schedule.tile.n);
}

void bmm::writeBackground(Kernel &kernel, const Coord &at, Val row) {
  Site site{&kernel, at, Axis::N};
  TableRun(site, kernel.outputs[0], row, kernel.schedule.tile.n)
      .store(getBackground(kernel), /*add=*/false);
}

Coord bmm::locateStretch(Kernel &kernel, Val number, int64_t length) {
  Val m = kernel.size(Axis::M), columns = ceilDiv(kernel.size(Axis::N), length),
      row = number / columns;
  return kernel.locate(row / m, row % m, number % columns * length);
}

Val bmm::countStretches(Kernel &kernel, int64_t length) {
  return kernel.countBatches() * kernel.size(Axis::M) *
         ceilDiv(kernel.size(Axis::N), length);
}
