//===- Epilogue.cpp - From finished sums to stored outputs ----------------===//

#include "passes/lower/Epilogue.h"

#include "passes/lower/Evaluator.h"
#include "passes/lower/Memory.h"

using namespace mlir;
using namespace mlir::bmm;

Epilogue::Epilogue(Kernel &kernel, RunLayout layout, Coord origin)
    : kernel(kernel), layout(layout), origin(std::move(origin)) {
  for (int64_t row = 0; row < layout.rows; ++row)
    for (const Operand &input : kernel.inputs)
      if (!isTurned(input))
        pieces.append(loadPieces(kernel, input,
                                 this->origin.moved(Axis::M, row), layout.axis,
                                 layout.width));
      else if (row == 0)
        for (int64_t column = 0; column < layout.width; ++column)
          columns.push_back(loadRun(kernel, input,
                                    this->origin.moved(Axis::N, column),
                                    Axis::M, layout.rows));
}

bool Epilogue::isTurned(const Operand &input) const {
  return input.follows(Axis::N) && !input.access.getIndexed() && !input.first &&
         input.getDigits(Axis::N).empty() && input.isUnit(Axis::M) &&
         getPieceWidth(kernel, input, Axis::M, layout.rows) > 1;
}

/// No two elements of a product update the same one of the table.
static void update(Kernel &kernel, Evaluator &evaluator) {
  UpdateOp op = *kernel.op.getBody()->getOps<UpdateOp>().begin();
  TableRun run = evaluator.locate(op, kernel.outputs[0]);
  if (!op.getSkip())
    run.check();
  run.store(evaluator.getStored(op.getValue()), op.getAdd());
}

void Epilogue::run(ArrayRef<Val> sums) {
  SmallVector<Vals> outputs(kernel.outputs.size());
  ArrayRef<Val> loaded = pieces;
  for (int64_t row = 0; row < layout.rows; ++row) {
    Vals arguments;
    for (int64_t sum = row; sum < std::ssize(sums); sum += layout.rows)
      arguments.push_back(sums[sum].to(kernel.getSumType()));
    ArrayRef<Val> turned = columns;
    for (const Operand &input : kernel.inputs) {
      Vals elements;
      for (int64_t n = 0; isTurned(input) && n < layout.width; ++n)
        elements.push_back(turned.consume_front()[row]);
      arguments.push_back(elements.empty() ? takeRun(kernel, input, layout.axis,
                                                     layout.width, loaded)
                                           : concat(elements));
    }
    Evaluator evaluator({&kernel, origin.moved(Axis::M, row), layout.axis},
                        arguments, layout.width);
    if (kernel.traits.updates)
      update(kernel, evaluator);
    else
      for (auto [index, runs] : llvm::enumerate(outputs))
        runs.push_back(evaluator.getYielded(index));
  }

  for (auto [output, runs] : llvm::zip(kernel.outputs, outputs))
    for (auto [row, run] : llvm::enumerate(runs)) {
      Coord at = origin.moved(Axis::M, row);
      if (output.access.getFold())
        storeFolded(output, at, run);
      else
        storeRun(kernel, output, at, layout.axis, run);
    }
}

void Epilogue::storeFolded(const Operand &output, const Coord &at, Val run) {
  Combiner combiner = output.access.getFold().getBy();
  Val total = combineElements(
      combiner, kernel.maskOutside(at, Axis::N, Axis::N, run, combiner));
  Coord slot = at;
  along(slot, Axis::N) = along(at, Axis::N) / layout.foldSpan;
  kernel.e.when(kernel.isInside(at),
                [&] { store(output.getAddress(slot), total); });
}
