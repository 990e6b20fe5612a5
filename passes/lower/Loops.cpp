//===- Loops.cpp - Sizes, and operands that are strided over them ---------===//

#include "passes/lower/Loops.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::bmm;

void Routine::finish() const {
  // Kernels are unrolled by hand; ptxas would take time to do more.
  MLIRContext *context = e.getContext();
  auto annotation = LLVM::LoopAnnotationAttr::get(
      context, {}, {}, {},
      LLVM::LoopUnrollAttr::get(context, e.getBoolAttr(true), {}, {}, {}, {},
                                {}, {}),
      {}, {}, {}, {}, {}, {}, {}, {}, {}, {}, {});
  LLVM::ReturnOp::create(e, ValueRange());
  Operation *module = function->getParentOp();
  module->walk(
      [&](scf::ForOp loop) { loop->setAttr("loop_annotation", annotation); });
  tidy(module);
}

ModuleOp bmm::createKernelModule(Operation *kernel, StringRef target) {
  OpBuilder builder(kernel);
  auto module = ModuleOp::create(builder, kernel->getLoc(),
                                 SymbolTable::getSymbolName(kernel).strref());
  module->setAttr(BMMDialect::kTarget,
                  TargetAttr::get(kernel->getContext(), target, 0, 0, 0, 0));
  return module;
}

Type Operand::getStoredType() const {
  Type element = access.getElement();
  return element.isInteger(1) || isFp8(element)
             ? IntegerType::get(element.getContext(), 8)
             : element;
}

Val Operand::getOffset(const Coord &at) const {
  Val offset = start ? start : strides[0].like(0);
  for (auto [loop, index, stride] : llvm::enumerate(at, strides))
    offset =
        offset + evaluate(access.getRemap().getDigits(loop), index) * stride;
  return offset;
}

Val bmm::evaluate(const Digits &digits, Val iteration) {
  Val sum = digits.empty() ? iteration : iteration.like(0);
  for (auto [loop, every, period, scale] : digits)
    sum =
        sum + (period ? iteration / every % period : iteration / every) * scale;
  return sum;
}

Val bmm::combine(Combiner combiner, Val lhs, Val rhs) {
  Emitter &e = lhs.emitter();
  if (combiner == Combiner::Add)
    return lhs + rhs;
  if (lhs.getElementType().isInteger())
    return combiner == Combiner::Max ? e.emit<arith::MaxSIOp>(lhs, rhs)
                                     : min(lhs, rhs);
  // To tell the two zeros apart would take x86 twice as long.
  auto flags = arith::FastMathFlags::nsz;
  return combiner == Combiner::Max ? e.emit<arith::MaximumFOp>(lhs, rhs, flags)
                                   : e.emit<arith::MinimumFOp>(lhs, rhs, flags);
}

Val bmm::combineAll(Combiner combiner, ArrayRef<Val> values) {
  if (values.size() == 1)
    return values[0];
  Val first = combineAll(combiner, values.drop_back(values.size() / 2));
  return combine(combiner, first,
                 combineAll(combiner, values.take_back(values.size() / 2)));
}

Val bmm::combineElements(Combiner combiner, Val vector) {
  for (int64_t width = vector.getWidth(); width % 2 == 0 && width > 2;
       width /= 2)
    vector = combine(combiner, slice(vector, 0, width / 2),
                     slice(vector, width / 2, width / 2));
  Val total = vector[0];
  for (int64_t i = 1; i < vector.getWidth(); ++i)
    total = combine(combiner, total, vector[i]);
  return total;
}

Val Loops::isInside(const Coord &at) const {
  auto check = [&](Axis axis) {
    Val inside = along(at, axis) < size(axis);
    return isWithinBounds(axis) ? inside.like(1) : inside;
  };
  return check(Axis::M) & check(Axis::N);
}

Val Loops::getLastOffset(const Operand &operand) const {
  Vals last;
  for (auto [size, stride] : llvm::zip(sizes, operand.strides))
    last.push_back(select(stride > 0, size - 1, 0));
  return operand.getOffset(last);
}
