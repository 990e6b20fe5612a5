//===- Epilogue.cpp - From finished sums to stored outputs ----------------===//

#include "passes/lower/Epilogue.h"

#include "passes/lower/Memory.h"

using namespace mlir;
using namespace mlir::bmm;

void Sink::store(const Coord &origin, Val, ArrayRef<Vals> outputs) {
  for (auto [output, runs] : llvm::enumerate(outputs))
    storeDirectly(origin, output, runs);
}

void Sink::storeDirectly(const Coord &origin, unsigned output,
                         ArrayRef<Val> runs) {
  for (auto [at, run] : llvm::zip(layout.runs, runs))
    storeRun(kernel, kernel.outputs[output], origin.moved(at.first, at.second),
             layout.axis, run);
}

Epilogue::Epilogue(Kernel &kernel, FragmentLayout layout, Coord origin)
    : kernel(kernel), layout(std::move(layout)), origin(std::move(origin)),
      ahead(loadInputs(this->origin)) {}

Vals Epilogue::loadInputs(const Coord &chunkOrigin) {
  Vals pieces;
  for (auto [m, n] : layout.runs)
    for (const Operand &input : kernel.inputs)
      pieces.append(loadPieces(kernel, input, chunkOrigin.moved(m, n),
                               layout.axis, layout.width));
  return pieces;
}

SmallVector<Vals> Epilogue::compute(ArrayRef<Val> sums, ArrayRef<Val> pieces) {
  Evaluator evaluator(kernel);
  SmallVector<Vals> outputs(kernel.outputs.size());
  for (size_t run = 0; run < layout.runs.size(); ++run) {
    Vals arguments(sums.take_front(run + 1).take_back());
    for (const Operand &input : kernel.inputs) {
      size_t count =
          input.follows(layout.axis)
              ? layout.width /
                    getPieceWidth(kernel, input, layout.axis, layout.width)
              : 1;
      arguments.push_back(
          joinPieces(input, pieces.take_front(count), layout.width));
      pieces = pieces.drop_front(count);
    }
    for (auto [runs, value] :
         llvm::zip(outputs, evaluator.evaluate(arguments, layout.width)))
      runs.push_back(value);
  }
  return outputs;
}

void Epilogue::run(ArrayRef<Val> sums) {
  Sink sink(kernel, layout);
  run(sums, sink);
}

void Epilogue::run(ArrayRef<Val> sums, Sink &sink) {
  Emitter &e = kernel.e;
  int64_t count = std::ssize(layout.chunks);
  if (count == 1)
    return sink.store(origin, e.i32(0), compute(sums, ahead));

  // Registers cannot be indexed, so each turn copies its chunk's sums out.
  size_t runs = sums.size() / count;
  auto pick = [&](int64_t chunk) {
    Vals picked;
    for (int64_t which : {chunk, std::min(chunk + 1, count - 1)})
      picked.append({e.i32(layout.chunks[which].first),
                     e.i32(layout.chunks[which].second)});
    for (Val sum : sums.slice(chunk * runs, runs))
      picked.push_back(kernel.target.isGpu() ? pin(sum) : sum);
    return picked;
  };
  e.loop(0, e.i32(count), 1, ahead, [&](Val chunk, const Vals &pieces) {
    Vals picked = e.choose(chunk, count, pick);
    Vals next = loadInputs(origin.moved(picked[2], picked[3]));
    sink.store(origin.moved(picked[0], picked[1]), chunk,
               compute(ArrayRef(picked).drop_front(4), pieces));
    return next;
  });
}

Val bmm::pin(Val value) {
  Emitter &e = value.emitter();
  Type type = value.getElementType();
  Vals elements;
  for (int64_t i = 0; i < value.getWidth(); ++i)
    elements.emplace_back(
        e,
        LLVM::InlineAsmOp::create(
            e, type, ValueRange{value[i]}, "", type.isF64() ? "=d,0" : "=f,0",
            /*has_side_effects=*/true, /*is_align_stack=*/false,
            LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr())
            .getResult(0));
  return concat(elements);
}
