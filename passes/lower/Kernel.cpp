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

static SmallVector<AccessAttr> getAccesses(KernelOp op) {
  SmallVector<AccessAttr> accesses;
  for (ArrayAttr list :
       {op.getFactors(), op.getModifiers(), op.getInputs(), op.getOutputs()})
    llvm::append_range(accesses, list.getAsRange<AccessAttr>());
  return accesses;
}

static size_t countSiblings(KernelOp op) {
  return std::max<int64_t>(KernelTraits(op).countProducts(), 1) - 1;
}

static size_t countTensorMaps(KernelOp op) {
  Schedule schedule = op.getSchedule().getValue();
  if (schedule.family != Family::Wgmma)
    return 0;
  return 2 + countSiblings(op) +
         llvm::count(WgmmaLayout(KernelTraits(op), schedule).chunks.routes,
                     ChunkLayout::Route::Tma);
}

/// The types of the parameters that follow the tensor maps.
static SmallVector<Type> getParameterTypes(KernelOp op, unsigned addressSpace) {
  SmallVector<AccessAttr> accesses = getAccesses(op);
  size_t scalars =
      op.getPartial() + llvm::count_if(op.getSizes(), ShapedType::isDynamic);
  for (AccessAttr access : accesses)
    scalars += llvm::count_if(access.getStrides(), ShapedType::isDynamic) +
               (access.getTerms() > 1);
  SmallVector<Type> types(
      accesses.size() + countSiblings(op) + 2 * op.getSchedule().getStreamK(),
      LLVM::LLVMPointerType::get(op.getContext(), addressSpace));
  types.append(scalars, IntegerType::get(op.getContext(), 64));
  return types;
}

static LLVM::LLVMFuncOp createFunction(KernelOp op, ModuleOp module, bool gpu) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(op.getLoc(), module.getBody());
  Type pointer = b.getType<LLVM::LLVMPointerType>();
  size_t tensorMaps = countTensorMaps(op);
  SmallVector<Type> types = {pointer, b.getI64Type(), b.getI64Type(), pointer};
  if (gpu) {
    types = getParameterTypes(op, /*addressSpace=*/1);
    types.insert(types.begin(), tensorMaps, pointer);
  }
  auto function = LLVM::LLVMFuncOp::create(
      b, op.getSymName(),
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(), types));
  for (unsigned index = 0; index < tensorMaps; ++index)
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
  Vals parameters;
  if (target.isGpu()) {
    size_t maps = countTensorMaps(op);
    for (BlockArgument argument : function.getArguments())
      (argument.getArgNumber() < maps ? tensorMaps : parameters)
          .emplace_back(e, argument);
  } else {
    Val slots(e, function.getArgument(0));
    for (auto [slot, type] : llvm::enumerate(getParameterTypes(op, 0)))
      parameters.push_back(
          e.emit<LLVM::LoadOp>(type, advance(slots, slot * 8)));
  }
  unpack(parameters);
}

void Kernel::unpack(ArrayRef<Val> parameters) {
  SmallVector<AccessAttr> accesses = getAccesses(op);
  Vals bases(parameters.take_front(accesses.size() + countSiblings(op) +
                                   2 * schedule.streamK));
  ArrayRef<Val> scalars = parameters.drop_front(bases.size());
  if (schedule.streamK) {
    scratch = bases.pop_back_val();
    Val *place = bases.end() - traits.outputs.size() - 1;
    flags = *place;
    bases.erase(place);
  }
  auto resolve = [&](int64_t extent) {
    return ShapedType::isDynamic(extent)
               ? scalars.consume_front().to(op.getIndexType())
               : index(extent);
  };
  sizes = llvm::map_to_vector(op.getSizes(), resolve);
  ArrayRef<Val> next = bases;
  for (auto [operands, list] : {std::pair(&factors, op.getFactors()),
                                {&modifiers, op.getModifiers()},
                                {&inputs, op.getInputs()},
                                {&outputs, op.getOutputs()}})
    for (auto access : list.getAsRange<AccessAttr>()) {
      operands->push_back(
          {access, next.front(),
           llvm::map_to_vector(access.getStrides(), resolve),
           access.getTerms() > 1 ? resolve(ShapedType::kDynamic) : Val(),
           Vals(next.take_front(access.getSiblings() + 1))});
      next = next.drop_front(access.getSiblings() + 1);
    }
  if (op.getPartial())
    partLength = resolve(ShapedType::kDynamic);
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
