//===- Backlog.cpp - Outputs that leave during the next tile --------------===//

#include "passes/lower/gpu/Backlog.h"

using namespace mlir;
using namespace mlir::bmm;

Vals Backlog::getEmpty(Kernel &kernel, const FragmentLayout &layout) {
  Emitter &e = kernel.e;
  Vals state = {e.zero(e.getI1Type())};
  state.append(kernel.sizes.size(), kernel.index(0));
  for (size_t chunk = 0; chunk < layout.chunks.size(); ++chunk)
    for (const Operand &output : kernel.outputs)
      state.append(layout.runs.size(),
                   e.emit<LLVM::UndefOp>(VectorType::get(
                       layout.width, output.access.getElement())));
  return state;
}

Vals Backlog::get(const Coord &origin, Epilogue &epilogue, ArrayRef<Val> sums) {
  Emitter &e = sums[0].emitter();
  Vals state = {e.constant(e.getBoolAttr(true))};
  state.append(origin);
  state.append(epilogue.computeAll(sums));
  return state;
}

Backlog::Backlog(Kernel &kernel, const FragmentLayout &layout,
                 ArrayRef<Val> state)
    : kernel(kernel), layout(layout), waits(state[0]),
      origin(Vals(state.slice(1, kernel.sizes.size()))),
      runs(state.drop_front(1 + origin.size())) {}

void Backlog::storeDue(Sink &sink, Val step, Val steps) {
  Val count = step.like(double(layout.chunks.size()));
  kernel.e.when(waits & (step < count), [&] {
    store(sink, step, select(step + 1 < steps, step + 1, count));
  });
}

void Backlog::storeAll(Sink &sink) {
  Emitter &e = kernel.e;
  e.when(waits,
         [&] { store(sink, e.i32(0), e.i32(std::ssize(layout.chunks))); });
}

void Backlog::store(Sink &sink, Val first, Val end) {
  Emitter &e = kernel.e;
  size_t perChunk = runs.size() / layout.chunks.size();
  auto pick = [&](int64_t chunk) {
    auto [down, right] = layout.chunks[chunk];
    Vals picked = {e.i32(down), e.i32(right)};
    for (Val run : ArrayRef(runs).slice(chunk * perChunk, perChunk))
      picked.push_back(e.emit<LLVM::BitcastOp>(
          run.getType(), pin(e.emit<LLVM::BitcastOp>(e.getI32Type(), run))[0]));
    return picked;
  };
  e.loop(first, end, 1, [&](Val chunk) {
    Vals picked = e.choose(chunk, std::ssize(layout.chunks), pick);
    SmallVector<Vals> outputs;
    for (size_t run = 0; run < perChunk; run += layout.runs.size())
      outputs.emplace_back(ArrayRef(picked).slice(2 + run, layout.runs.size()));
    sink.store(origin.moved(picked[0], picked[1]), chunk, outputs);
  });
}
