//===- Factors.cpp - Reading what is multiplied ---------------------------===//

#include "passes/lower/Factors.h"

#include "passes/lower/Evaluator.h"
#include "passes/lower/Memory.h"

using namespace mlir;
using namespace mlir::bmm;

FactorRun::FactorRun(Kernel &kernel, unsigned factor, const Coord &at,
                     Axis axis, int64_t width, bool insideK)
    : kernel(&kernel), factor(factor), width(width),
      modifiers(kernel.modifiers.size()) {
  Operand source = kernel.factors[factor];
  for (int64_t term = 0; term < source.access.getTerms(); ++term) {
    if (term)
      source.base =
          advance(source.base, source.termStride, source.getStoredType());
    terms.push_back(loadPieces(kernel, source, at, axis, width, insideK));
  }
  if (!kernel.traits.hasPrologue)
    return;
  llvm::SmallBitVector used = getSourceArguments(
      kernel.op.getPrologue().front().getTerminator()->getOperand(factor));
  for (auto [index, modifier] : llvm::enumerate(kernel.modifiers))
    if (used[kernel.factors.size() + index])
      modifiers[index] = loadPieces(kernel, modifier, at, axis, width, insideK);
}

Val FactorRun::applyPrologue(Val run) const {
  Vals arguments(kernel->factors.size(), run);
  for (auto [modifier, pieces] : llvm::zip(kernel->modifiers, modifiers))
    arguments.push_back(pieces.empty() ? Val()
                                       : joinPieces(modifier, pieces, width));
  return Evaluator(*kernel, kernel->op.getPrologue().front(), arguments, width)
      .getYielded(factor);
}

Val FactorRun::get() const {
  const Operand &source = kernel->factors[factor];
  Val run = joinPieces(source, terms[0], width);
  if (kernel->traits.hasPrologue)
    return applyPrologue(run);
  Type element = source.access.getElement(), sum = kernel->getSumType();
  if (isFp8(element))
    run = widenFp8(run, element);
  else if (element.isInteger())
    run = widenInt8(kernel->target, run).to(sum);
  for (const Vals &pieces : llvm::drop_begin(terms))
    run = run.to(sum) + joinPieces(source, pieces, width).to(sum);
  return convertFloat(kernel->target, run, kernel->getFactorType());
}
