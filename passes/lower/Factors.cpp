//===- Factors.cpp - Reading what is multiplied ---------------------------===//

#include "passes/lower/Factors.h"

#include "passes/lower/Evaluator.h"
#include "passes/lower/Memory.h"

using namespace mlir;
using namespace mlir::bmm;

FactorReader::FactorReader(Kernel &kernel, unsigned factor, Axis axis,
                           int64_t width)
    : kernel(kernel), factor(factor), axis(axis), width(width) {
  if (!kernel.traits.hasPrologue)
    return;
  llvm::SmallBitVector used = getSourceArguments(
      kernel.op.getPrologue().front().getTerminator()->getOperand(factor));
  for (unsigned index : llvm::seq<unsigned>(kernel.modifiers.size()))
    if (used[kernel.factors.size() + index])
      modifiers.push_back(index);
}

Vals FactorReader::load(const Coord &at, bool insideK) const {
  Vals pieces;
  Operand source = kernel.factors[factor];
  for (int64_t term = 0; term < source.access.getTerms(); ++term) {
    if (term)
      source.base =
          advance(source.base, source.termStride, source.getStoredType());
    pieces.append(loadPieces(kernel, source, at, axis, width, insideK));
  }
  pieces.append(loadModifiers(at, insideK));
  return pieces;
}

Vals FactorReader::loadModifiers(const Coord &at, bool insideK) const {
  Vals pieces;
  for (unsigned index : modifiers)
    pieces.append(
        loadPieces(kernel, kernel.modifiers[index], at, axis, width, insideK));
  return pieces;
}

Val FactorReader::finish(ArrayRef<Val> pieces) const {
  Val run = takeRun(kernel, kernel.factors[factor], axis, width, pieces);
  return convert(run, pieces);
}

Val FactorReader::convert(Val run, ArrayRef<Val> pieces) const {
  auto take = [&](const Operand &operand) {
    return takeRun(kernel, operand, axis, width, pieces);
  };
  const Operand &source = kernel.factors[factor];
  if (kernel.traits.hasPrologue) {
    Vals arguments(kernel.factors.size() + kernel.modifiers.size(), run);
    for (unsigned index : modifiers)
      arguments[kernel.factors.size() + index] = take(kernel.modifiers[index]);
    return Evaluator(kernel, kernel.op.getPrologue().front(), arguments, width)
        .getYielded(factor);
  }
  Type element = source.access.getElement(), sum = kernel.getSumType();
  if (isFp8(element))
    run = widenFp8(run, element);
  else if (element.isInteger())
    run = widenInt8(kernel.target, run).to(sum);
  while (!pieces.empty())
    run = run.to(sum) + take(source).to(sum);
  return convertFloat(kernel.target, run, kernel.getFactorType());
}
