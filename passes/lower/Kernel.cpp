//===- Kernel.cpp - The function that a family fills ----------------------===//

#include "passes/lower/Kernel.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::bmm;

Type Operand::getStoredType() const {
  Type element = access.getElement();
  return element.isInteger(1) || isFp8(element)
             ? IntegerType::get(element.getContext(), 8)
             : element;
}

Val Operand::getOffset(const Coord &at) const {
  Val offset = strides[0].like(0);
  for (auto [index, stride] : llvm::zip(at, strides))
    offset = offset + index * stride;
  return offset;
}

static Type getParameterType(const Parameter &parameter, bool gpu,
                             MLIRContext *context) {
  if (parameter.kind > Parameter::Scratch)
    return IntegerType::get(context, 64);
  bool global = gpu && parameter.kind != Parameter::TensorMap;
  return LLVM::LLVMPointerType::get(context, /*addressSpace=*/global);
}

static LLVM::LLVMFuncOp createFunction(KernelOp op, ModuleOp module, bool gpu) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(op.getLoc(), module.getBody());
  Signature signature(op);
  Type pointer = b.getType<LLVM::LLVMPointerType>();
  SmallVector<Type> types = {pointer, b.getI64Type(), b.getI64Type(), pointer};
  if (gpu)
    types = llvm::map_to_vector(signature.getAll(), [&](const Parameter &p) {
      return getParameterType(p, gpu, op.getContext());
    });
  auto function = LLVM::LLVMFuncOp::create(
      b, op.getSymName(),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), types));
  for (unsigned index = 0; index < signature.tensorMaps.size(); ++index)
    function.setArgAttrs(
        index,
        {b.getNamedAttr("llvm.byval", TypeAttr::get(LLVM::LLVMArrayType::get(
                                          b.getI8Type(), 128))),
         b.getNamedAttr("llvm.align", b.getI64IntegerAttr(64)),
         b.getNamedAttr("nvvm.grid_constant", b.getUnitAttr())});
  function.addEntryBlock(b);
  return function;
}

Kernel::Kernel(KernelOp op, ModuleOp module)
    : op(op), target(Target::get(TargetAttr::get(op.getContext(),
                                                 op.getTarget(), 0, 0, 0, 0))),
      schedule(op.getSchedule().getValue()), traits(op),
      function(createFunction(op, module, target.isGpu())),
      e(op.getLoc(), &function.front()) {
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
  for (auto [slot, parameter] : llvm::enumerate(signature.getAll()))
    bind(parameter,
         target.isGpu()
             ? Val(e, function.getArgument(slot))
             : e.emit<LLVM::LoadOp>(
                   getParameterType(parameter, false, op.getContext()),
                   advance({e, function.getArgument(0)}, slot * 8)));
}

void Kernel::bind(const Parameter &parameter, Val value) {
  if (value.getType().isInteger())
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
  case Parameter::PartLength:
    partLength = value;
    break;
  }
}

Vals Kernel::forEachProduct(function_ref<Vals(int64_t)> multiply) {
  Vals sums;
  for (int64_t product = 0; product < traits.countProducts(); ++product) {
    for (Operand &factor : factors)
      factor.base = factor.bases[product % factor.bases.size()];
    sums.append(multiply(product));
  }
  return sums;
}

Val bmm::combine(Combiner combiner, Val lhs, Val rhs) {
  Emitter &e = lhs.emitter();
  if (combiner == Combiner::Add)
    return lhs + rhs;
  return combiner == Combiner::Max ? e.emit<arith::MaximumFOp>(lhs, rhs)
                                   : e.emit<arith::MinimumFOp>(lhs, rhs);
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

Val Kernel::isInside(const Coord &at) const {
  auto check = [&](Axis axis) {
    Val inside = along(at, axis) < size(axis);
    return isWithinBounds(axis) ? inside.like(1) : inside;
  };
  return check(Axis::M) & check(Axis::N);
}

Val Kernel::getLastOffset(const Operand &operand) const {
  Vals last;
  for (auto [size, stride] : llvm::zip(sizes, operand.strides))
    last.push_back(select(stride > 0, size - 1, 0));
  return operand.getOffset(last);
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
