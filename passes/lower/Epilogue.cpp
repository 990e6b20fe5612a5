//===- Epilogue.cpp - From finished sums to stored outputs ----------------===//

#include "passes/lower/Epilogue.h"

#include "passes/lower/Memory.h"
#include "passes/lower/gpu/Gpu.h"

#include <numeric>

using namespace mlir;
using namespace mlir::bmm;

void Sink::store(const Coord &origin, Val, ArrayRef<Vals> outputs) {
  for (auto [output, runs] : llvm::enumerate(outputs))
    storeDirectly(origin, output, runs);
}

void Sink::storeDirectly(const Coord &origin, unsigned output,
                         ArrayRef<Val> runs) {
  if (kernel.outputs[output].access.getFold())
    return storeFolded(origin, kernel.outputs[output], runs);
  for (auto [at, run] : llvm::zip(layout.runs, runs))
    storeRun(kernel, kernel.outputs[output], origin.moved(at.first, at.second),
             layout.axis, run);
}

void Sink::storeFolded(const Coord &origin, const Operand &output,
                       ArrayRef<Val> runs) {
  FoldAttr fold = output.access.getFold();
  Axis axis = fold.getRows() ? Axis::M : Axis::N;
  int64_t lanes = fold.getRows() ? layout.columnLanes : layout.rowLanes;
  // For each of the thread's rows, or runs of columns: where it starts, and its
  // total.
  SmallVector<std::pair<Coord, Val>> lines;
  for (auto [index, run] : llvm::enumerate(runs)) {
    Coord at =
        origin.moved(layout.runs[index].first, layout.runs[index].second);
    Val inside = kernel.maskOutside(at, axis, Axis::N, run, fold.getBy());
    size_t line = fold.getRows() ? index / layout.rows : index % layout.rows;
    if (line == lines.size())
      lines.emplace_back(at, inside);
    else
      lines[line].second = combine(fold.getBy(), lines[line].second, inside);
  }

  for (auto &[first, totals] : lines)
    for (int64_t i = 0; i < (fold.getRows() ? totals.getWidth() : 1); ++i) {
      Val total = combineLanes(
          fold.getBy(),
          fold.getRows() ? totals[i] : combineElements(fold.getBy(), totals),
          lanes);
      Coord at = first.moved(Axis::N, i), slot = at;
      along(slot, axis) =
          along(at, axis) / getFoldSpan(kernel.traits, kernel.schedule, fold);
      Val writes = kernel.isInside(at);
      if (lanes)
        writes = writes & equal(getLane(kernel.e) & lanes, 0);
      kernel.e.when(writes,
                    [&] { bmm::store(output.getAddress(slot), total); });
    }
}

Epilogue::Epilogue(Kernel &kernel, FragmentLayout layout, Coord origin)
    : kernel(kernel), layout(std::move(layout)), origin(std::move(origin)),
      ahead(loadInputs(this->origin)) {}

/// A load takes a clock of L1 for each row that it touches, however little it
/// wants of them. So this many lanes each load all their runs of one
/// repetition, and then exchange them.
int64_t Epilogue::countSharers(const Operand &input) const {
  if (!layout.runPitch || !input.isUnit(Axis::N) || !input.follows(Axis::M) ||
      layout.width * getByteWidth(input.getStoredType()) % 4)
    return 1;
  int64_t width = std::gcd(input.access.getVector(), layout.runPitch);
  return std::gcd(std::max<int64_t>(width / layout.width, 1),
                  std::ssize(layout.runs) / layout.rows);
}

Vals Epilogue::loadInputs(const Coord &chunkOrigin) {
  Vals pieces;
  for (auto [run, at] : llvm::enumerate(layout.runs))
    for (const Operand &input : kernel.inputs) {
      int64_t sharers = countSharers(input);
      if (run / layout.rows % sharers)
        continue;
      Coord from = chunkOrigin.moved(at.first, at.second);
      if (sharers > 1)
        from = from.moved(Axis::N, getLane(kernel.e) % sharers *
                                       (layout.runPitch - layout.width));
      pieces.append(
          loadPieces(kernel, input, from, layout.axis, sharers * layout.width));
    }
  return pieces;
}

SmallVector<Vals> Epilogue::compute(ArrayRef<Val> sums, ArrayRef<Val> pieces) {
  SmallVector<Vals> outputs(kernel.outputs.size()),
      inputs(kernel.inputs.size(), Vals(layout.runs.size()));
  for (size_t run = 0; run < layout.runs.size(); ++run) {
    Vals arguments;
    for (size_t sum = run; sum < sums.size(); sum += layout.runs.size())
      arguments.push_back(sums[sum].to(kernel.getSumType()));
    for (auto [input, runs] : llvm::zip(kernel.inputs, inputs)) {
      if (!runs[run]) {
        int64_t sharers = countSharers(input);
        Val loaded =
            takeRun(kernel, input, layout.axis, sharers * layout.width, pieces);
        for (auto [i, own] : llvm::enumerate(transposeLanes(loaded, sharers)))
          runs[run + i * layout.rows] = own;
      }
      arguments.push_back(runs[run]);
    }
    Evaluator evaluator(kernel, *kernel.op.getBody(), arguments, layout.width);
    for (auto [index, runs] : llvm::enumerate(outputs))
      runs.push_back(evaluator.getYielded(index));
  }
  return outputs;
}

/// Of all products' `sums`, those of one chunk.
Vals Epilogue::getSums(ArrayRef<Val> sums, int64_t chunk) const {
  size_t runs = layout.runs.size();
  Vals own;
  for (size_t first = chunk * runs; first < sums.size();
       first += layout.chunks.size() * runs)
    llvm::append_range(own, sums.slice(first, runs));
  return own;
}

Vals Epilogue::computeAll(ArrayRef<Val> sums) {
  Vals all, pieces = ahead;
  for (int64_t chunk = 0; chunk < std::ssize(layout.chunks); ++chunk) {
    Vals next;
    if (chunk + 1 < std::ssize(layout.chunks))
      next = loadInputs(origin.moved(layout.chunks[chunk + 1].first,
                                     layout.chunks[chunk + 1].second));
    for (const Vals &runs : compute(getSums(sums, chunk), pieces))
      all.append(runs);
    pieces = next;
  }
  return all;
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
  auto pick = [&](int64_t chunk) {
    Vals picked;
    for (int64_t which : {chunk, std::min(chunk + 1, count - 1)})
      picked.append({e.i32(layout.chunks[which].first),
                     e.i32(layout.chunks[which].second)});
    for (Val sum : getSums(sums, chunk))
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
    elements.push_back(e.assemble("",
                                  type.isF64()   ? "=d,0"
                                  : type.isF32() ? "=f,0"
                                                 : "=r,0",
                                  value[i], type));
  return concat(elements);
}
