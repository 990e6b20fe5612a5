//===- Factors.cpp - Reading what is multiplied ---------------------------===//

#include "passes/lower/Factors.h"

#include "passes/lower/Evaluator.h"
#include "passes/lower/Memory.h"

using namespace mlir;
using namespace mlir::bmm;

FactorReader::FactorReader(const Loops &loops, Source source, Axis axis,
                           int64_t width)
    : loops(loops), source(source), axis(axis), width(width) {
  if (!source.prologue)
    return;
  llvm::SmallBitVector used = getSourceArguments(
      source.prologue->getTerminator()->getOperand(source.yielded));
  for (unsigned index : llvm::seq<unsigned>(source.modifiers.size()))
    if (used[used.size() - source.modifiers.size() + index])
      modifiers.push_back(index);
}

FactorReader::FactorReader(Kernel &kernel, unsigned factor, Axis axis,
                           int64_t width)
    : FactorReader(kernel,
                   {kernel.factors[factor], kernel.getFactorType(),
                    kernel.traits.hasPrologue ? &kernel.op.getPrologue().front()
                                              : nullptr,
                    factor, kernel.modifiers},
                   axis, width) {}

Vals FactorReader::load(const Coord &at, bool insideK) const {
  Vals pieces;
  Operand term = source.operand;
  for (int64_t index = 0; index < term.access.getTerms(); ++index) {
    if (index)
      term.base = advance(term.base, term.termStride, term.getStoredType());
    pieces.append(loadPieces(loops, term, at, axis, width, insideK));
  }
  for (unsigned index : modifiers)
    pieces.append(
        loadPieces(loops, source.modifiers[index], at, axis, width, insideK));
  return pieces;
}

Val FactorReader::finish(ArrayRef<Val> pieces, bool wide) const {
  auto take = [&](const Operand &operand) {
    return operand.access.getIndexed()
               ? operand.base
               : takeRun(loops, operand, axis, width, pieces);
  };
  Val run = take(source.operand);
  if (source.prologue) {
    Vals arguments(source.prologue->getNumArguments(), run);
    for (unsigned index : modifiers)
      arguments[arguments.size() - source.modifiers.size() + index] =
          take(source.modifiers[index]);
    Evaluator evaluator(loops, *source.prologue, arguments, width);
    for (auto [index, across] :
         llvm::enumerate(source.prologue->getOps<AcrossOp>()))
      if (index < totals.size())
        evaluator.set(across, splat(totals[index], width));
      else if (source.yielded == 0)
        return evaluator.get(across.getValue());
    Value yielded =
        source.prologue->getTerminator()->getOperand(source.yielded);
    return wide ? evaluator.get(yielded) : evaluator.getFactor(yielded);
  }
  Type sum = getSumType(source.type);
  run = widenBytes(loops.target, run, source.operand.access.getElement(), sum);
  if (sum.isInteger())
    return run;
  while (!pieces.empty())
    run = run.to(sum) + take(source.operand).to(sum);
  return wide ? run.to(sum) : convertFloat(loops.target, run, source.type);
}
