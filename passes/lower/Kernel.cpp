//===- Kernel.cpp - A kernel's parameters, as values ----------------------===//

#include "passes/lower/Kernel.h"

#include "dialect/HeadStart.h"

using namespace mlir;
using namespace mlir::bmm;

Kernel::Kernel(KernelOp op, Emitter &e, Operation *function,
               ArrayRef<Val> parameters)
    : Loops({e, Target::get(op.getTarget()), function, op.getExactRounding(),
             op->hasAttr(kFence)},
            {}),
      op(op), schedule(op.getSchedule().getValue()), traits(op) {
  auto getStatic = [&](ArrayRef<int64_t> extents) {
    return llvm::map_to_vector(extents, [&](int64_t extent) {
      return ShapedType::isDynamic(extent) ? Val() : index(extent);
    });
  };
  sizes = getStatic(op.getSizes());
  for (Role role : kRoles)
    for (auto access : getAccesses(op, role).getAsRange<AccessAttr>())
      getOperands(role).push_back(
          {.access = access, .strides = getStatic(access.getStrides())});

  Signature signature(op);
  for (auto [parameter, value] : llvm::zip(signature.getAll(), parameters))
    bind(parameter, value);
  if (traits.cut)
    ends = modifiers.pop_back_val();
  for (Operand &operand : llvm::concat<Operand>(modifiers, inputs))
    if (operand.access.getIota() && operand.access.getRemap())
      operand.first = e.zero(e.getI64Type());
}

void Kernel::bind(const Parameter &parameter, Val value) {
  if (value.getType().isInteger() && parameter.kind != Parameter::Start)
    value = value.to(op.getIndexType());
  Operand *operand = parameter.access
                         ? &getOperands(parameter.role)[parameter.operand]
                         : nullptr;
  switch (parameter.kind) {
  case Parameter::TensorMap:
    operand->tensorMaps.push_back(value);
    break;
  case Parameter::Buffer:
    operand->bases.push_back(value);
    operand->base = operand->bases.front();
    break;
  case Parameter::Flags:
    flags = value;
    break;
  case Parameter::Scratch:
    scratch = value;
    break;
  case Parameter::Size:
    sizes[parameter.loop] = value;
    break;
  case Parameter::Stride:
    operand->strides[parameter.loop] = value;
    break;
  case Parameter::TermStride:
    operand->termStride = value;
    break;
  case Parameter::Start:
    operand->first = value;
    break;
  case Parameter::TableSize:
    operand->tableSizes.push_back(value);
    break;
  case Parameter::TableStride:
    operand->tableStrides.push_back(value);
    break;
  case Parameter::PartLength:
    partLength = value;
    break;
  }
}

Vals Kernel::forEachProduct(function_ref<Vals(int64_t)> multiply) {
  Vals sums;
  for (int64_t product = 0; product < traits.countProducts(); ++product) {
    for (Operand &factor : factors)
      if (!factor.access.getIota())
        factor.base = factor.bases[product % factor.bases.size()];
    sums.append(multiply(product));
  }
  return sums;
}

Val Kernel::maskOutside(const Coord &at, Axis axis, Axis runAxis, Val run,
                        Combiner combiner) {
  if (isWithinBounds(axis))
    return run;
  Val left =
      min(size(axis) - along(at, axis), run.getWidth()).to(e.getI32Type());
  Val inside = left > 0;
  // A GPU operand's vectors divide the size, and so do runs that are no longer.
  auto dividesRuns = [&](const Operand &operand) {
    return target.isGpu() && operand.isUnit(axis) &&
           !operand.access.getFold() &&
           operand.access.getVector() % run.getWidth() == 0;
  };
  if (axis == runAxis &&
      llvm::none_of(llvm::concat<Operand>(inputs, outputs), dividesRuns))
    inside = e.constant(e.getI32VectorAttr(llvm::to_vector(llvm::seq(
                 int32_t(run.getWidth()))))) < splat(left, run.getWidth());
  return select(
      inside, run,
      splat(e.constant(bmm::getIdentity(combiner, run.getElementType())),
            run.getWidth()));
}

Val Kernel::countBatches() {
  Val count = index(1);
  for (Val size : ArrayRef(sizes).drop_back(3))
    count = count * size;
  return count;
}

Coord Kernel::locate(Val batch, Val m, Val n) {
  Vals at(traits.batchRank);
  for (unsigned loop : llvm::reverse(llvm::seq(traits.batchRank))) {
    at[loop] = loop ? batch % sizes[loop] : batch;
    batch = loop ? batch / sizes[loop] : batch;
  }
  Val k = partLength ? at[0] * partLength : index(0);
  at.append({m, n, k});
  return at;
}
