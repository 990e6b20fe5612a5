//===- Launcher.cpp - One kernel and its launch ---------------------------===//

#include "passes/outline/Launcher.h"

#include "mlir/IR/IRMapping.h"
#include "passes/outline/Outline.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::bmm;

std::string bmm::getKernelName(KernelOp kernel) {
  Schedule schedule = kernel.getSchedule().getValue();
  size_t factors = kernel.getFactors().size();
  auto first = cast<AccessAttr>(factors ? kernel.getFactors()[0]
                                        : kernel.getOutputs()[0]);
  llvm::SmallSetVector<StringRef, 4> functions;
  for (Operation &op : *kernel.getBody())
    if (isa<math::MathDialect>(op.getDialect()))
      functions.insert(op.getName().stripDialect());
  StringRef role = kernel.getPartial() ? "partial"
                   : factors == 2      ? "matmul"
                   : factors == 1      ? "reduce"
                   : getFamily(schedule.family).abilities.reducesRows ? "rows"
                   : !kernel.getBody()->getOps<UpdateOp>().empty()    ? "update"
                   : !kernel.getBody()->getOps<LookupOp>().empty()    ? "gather"
                   : kernel.getBody()->without_terminator().empty()
                       ? "copy"
                       : "pointwise";
  return llvm::formatv(
      "bmm_{0}{1}{2:$[_]}_{3}_{4}_{5}", role, functions.empty() ? "" : "_",
      llvm::make_range(functions.begin(), functions.end()), first.getElement(),
      stringifyFamily(schedule.family), schedule.tile);
}

FlatSymbolRefAttr KernelTable::add(OwningOpRef<KernelOp> kernel) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  kernel->print(stream, OpPrintingFlags().assumeVerified());
  FlatSymbolRefAttr &symbol = known[text];
  if (!symbol) {
    kernel->setSymName(getKernelName(*kernel));
    symbol = FlatSymbolRefAttr::get(symbols.insert(kernel.release()));
  }
  return symbol;
}

SmallVector<Value> Launcher::createEmpty(const Results &results) {
  return llvm::map_to_vector(results, [&](const Result &result) -> Value {
    return tensor::EmptyOp::create(
        builder, result.type,
        shapes.materialize(builder, result.sizes, result.type.getShape()));
  });
}

/// Exchanges the two factors among a prologue's arguments and values.
static void swapFactors(Block &prologue) {
  BlockArgument second = prologue.getArgument(1);
  second.replaceAllUsesWith(
      prologue.insertArgument(0U, second.getType(), second.getLoc()));
  prologue.eraseArgument(2);
  Operation *yield = prologue.getTerminator();
  yield->setOperands({yield->getOperand(1), yield->getOperand(0)});
}

/// `extents`, with those above `limit` left to the launch.
static SmallVector<int64_t> getStatic(ArrayRef<AffineExpr> extents,
                                      int64_t limit) {
  return llvm::map_to_vector(extents, [&](AffineExpr extent) {
    int64_t value = getConstant(extent).value_or(-1);
    return value >= 0 && value <= limit ? value : ShapedType::kDynamic;
  });
}

OwningOpRef<KernelOp> Launcher::createKernel(const Step &step) {
  const Problem &problem = step.problem;
  const KernelFamily &family = getFamily(step.schedule.family);
  StaticLimits limits = family.getStaticLimits(problem);
  bool gpu = Target::get(target).isGpu();
  ImplicitLocOpBuilder b(builder.getLoc(), builder.getContext());
  auto getAccesses = [&](Role role) {
    return b.getArrayAttr(llvm::map_to_vector(
        problem.getOperands(role),
        [&](const Problem::Operand &operand) -> Attribute {
          AccessAttr access = problem.getAccess(operand);
          return access.with(getStatic(operand.strides, limits.stride),
                             gpu ? access.getVector() : 1);
        }));
  };
  auto kernel = KernelOp::create(
      b, "kernel", target.getName(), b.getAttr<ScheduleAttr>(step.schedule),
      getStatic(problem.sizes, limits.size),
      b.getIntegerType(gpu && problem.fitsIn32Bits() ? 32 : 64),
      getAccesses(Role::Factor), getAccesses(Role::Input),
      getAccesses(Role::Output), problem.precision, bool(step.partLength),
      exactRounding, problem.combiner, getAccesses(Role::Modifier));
  family.specialize(kernel, problem);
  IRMapping mapping;
  step.epilogue.getParent()->cloneInto(&kernel.getRegion(), mapping);
  for (AcrossOp across : kernel.getBody()->getOps<AcrossOp>())
    across.setLoops({problem.getBatchRank() + int64_t(Axis::N)});
  if (problem.prologue)
    problem.prologue->getParent()->cloneInto(&kernel.getPrologue(), mapping);
  if (problem.prologue && problem.swapped)
    swapFactors(kernel.getPrologue().front());
  family.markTensorMaps(kernel);
  return kernel;
}

static AffineExpr getNumber(const Launcher::Step &step,
                            const Parameter &parameter) {
  if (parameter.kind == Parameter::PartLength)
    return step.partLength;
  if (parameter.kind == Parameter::Size)
    return step.problem.sizes[parameter.loop];
  const Problem::Operand &operand =
      step.problem.getOperands(parameter.role)[parameter.operand];
  switch (parameter.kind) {
  case Parameter::Stride:
    return operand.strides[parameter.loop];
  case Parameter::Start:
    return operand.start;
  case Parameter::TableSize:
    return operand.tableSizes[parameter.loop];
  case Parameter::TableStride:
    return operand.tableStrides[parameter.loop];
  default:
    return operand.termStride;
  }
}

static Value getBuffer(const Problem &problem, const Parameter &parameter) {
  const Problem::Operand &operand =
      problem.getOperands(parameter.role)[parameter.operand];
  return parameter.sibling ? operand.siblings[parameter.sibling - 1]
                           : operand.buffer;
}

namespace {
/// The dimensions are (inner, outer, the batch loops from the inside out).
struct TensorMap {
  TensorMap(const Problem &problem, const Parameter &parameter, Box moved)
      : box{moved.length, moved.lines} {
    const Problem::Operand &operand =
        problem.getOperands(parameter.role)[parameter.operand];
    element = operand.element.isF32() ? FloatTF32Type::get(problem.getContext())
                                      : operand.element;
    sizes = {along(problem.sizes, moved.inner),
             along(problem.sizes, moved.outer)};
    // The stride of a single row is never used, but must be a legal one.
    AffineExpr pitch = along(operand.strides, moved.outer);
    strides = {pitch == 0 ? sizes[0].ceilDiv(16) * 16 : pitch};
    for (unsigned loop : llvm::reverse(llvm::seq(problem.getBatchRank())))
      if (operand.strides[loop] != 0) {
        sizes.push_back(problem.sizes[loop]);
        strides.push_back(operand.strides[loop]);
        box.push_back(1);
      }
  }

  Type element;
  Extents sizes, strides;
  SmallVector<int64_t> box;
};
} // namespace

SmallVector<Value> Launcher::launch(const Step &step, const Results &results) {
  const Problem &problem = step.problem;
  const Schedule &schedule = step.schedule;
  const KernelFamily &family = getFamily(schedule.family);
  LaunchShape shape = family.getLaunchShape(
      problem, schedule,
      step.partLength ? step.partLength : along(problem.sizes, Axis::K),
      Target::get(target));
  OwningOpRef<KernelOp> created = createKernel(step);
  Signature signature(*created);
  FlatSymbolRefAttr kernel = kernels.add(std::move(created));

  SmallVector<Value> buffers;
  SmallVector<Type> types;
  Extents dynamicSizes;
  for (const Parameter &pointer : signature.pointers) {
    if (pointer.kind == Parameter::Flags) {
      buffers.push_back(step.getFlags(shape.flags));
    } else if (pointer.kind == Parameter::Scratch) {
      types.push_back(
          RankedTensorType::get(shape.scratchBytes, builder.getI8Type()));
    } else if (pointer.role != Role::Output) {
      buffers.push_back(getBuffer(problem, pointer));
    } else {
      const auto &[type, sizes] = results[pointer.operand];
      types.push_back(type);
      for (auto [size, extent] : llvm::zip(type.getShape(), sizes))
        if (ShapedType::isDynamic(size))
          dynamicSizes.push_back(extent);
    }
  }
  Extents scalars =
      llvm::map_to_vector(signature.numbers, [&](const Parameter &number) {
        return getNumber(step, number);
      });

  // The launch takes the symbols that it uses, numbered as they come.
  llvm::SetVector<AffineExpr> used;
  for (AffineExpr extent : llvm::concat<AffineExpr>(scalars, dynamicSizes))
    extent.walk([&](AffineExpr part) {
      if (isa<AffineSymbolExpr>(part))
        used.insert(part);
    });
  DenseMap<AffineExpr, AffineExpr> renumbering;
  SmallVector<Value> symbols;
  for (AffineExpr symbol : used) {
    renumbering[symbol] = builder.getAffineSymbolExpr(symbols.size());
    symbols.push_back(shapes.materialize(builder, symbol));
  }
  auto toMap = [&](ArrayRef<AffineExpr> extents) {
    return AffineMapAttr::get(AffineMap::get(
        0, symbols.size(),
        llvm::map_to_vector(
            extents, [&](AffineExpr e) { return e.replace(renumbering); }),
        builder.getContext()));
  };

  SmallVector<Attribute> tensorMaps;
  for (const Parameter &parameter : signature.tensorMaps) {
    TensorMap map(problem, parameter,
                  *family.getBox(KernelTraits(problem), schedule,
                                 parameter.role, parameter.operand));
    std::optional<unsigned> buffer, result;
    if (parameter.isWritten())
      result = parameter.operand;
    else
      buffer = signature.findBuffer(parameter);
    tensorMaps.push_back(builder.getAttr<TensorMapAttr>(
        buffer, result, map.element, toMap(map.sizes), toMap(map.strides),
        builder.getDenseI64ArrayAttr(map.box)));
  }
  return LaunchOp::create(
             builder, types, kernel, buffers, symbols, toMap(shape.blocks),
             toMap(scalars), toMap(dynamicSizes),
             builder.getArrayAttr(tensorMaps),
             builder.getI64IntegerAttr(shape.footprint.threads),
             builder.getI64IntegerAttr(schedule.cluster.volume()),
             builder.getI64IntegerAttr(shape.footprint.sharedBytes))
      .getResults()
      .take_front(results.size());
}
