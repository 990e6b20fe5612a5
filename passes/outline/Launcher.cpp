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
  StringRef role = kernel.getPartial()                           ? "partial"
                   : getFamily(schedule.family).abilities.chains ? "chain"
                   : kernel.getGroups()                          ? "grouped"
                   : factors == 2                                ? "matmul"
                   : factors == 1                                ? "reduce"
                   : getFamily(schedule.family).abilities.reducesRows ? "rows"
                   : !kernel.getBody()->getOps<UpdateOp>().empty()    ? "update"
                   : !kernel.getBody()->getOps<LookupOp>().empty()    ? "gather"
                   : kernel.getInputs().empty()                       ? "fill"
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

Launcher::Launcher(FusedOp op, ShapeAnalysis &shapes, KernelTable &kernels,
                   NamedAttrList attributes)
    : op(op), builder(op.getLoc(), op), shapes(shapes), kernels(kernels),
      attributes(std::move(attributes)),
      target(op->getParentOfType<ModuleOp>()->getAttrOfType<TargetAttr>(
          BMMDialect::kTarget)),
      problem(Problem::get(op, shapes)),
      schedule(op.getSchedule()->getValue()) {
  if (std::exchange(schedule.swap, false))
    problem.transpose();
}

SmallVector<Value> Launcher::run() {
  if (problem.isEmpty())
    return llvm::map_to_vector(op.getResults(), [&](Value result) {
      return createEmpty(getTensorType(result), shapes.getSizes(result));
    });
  // A lookup that is out of range still loads the table's first element.
  AffineExpr zero = builder.getAffineConstantExpr(0);
  for (Problem::Operand &table : problem.inputs)
    if (llvm::is_contained(table.tableSizes, zero)) {
      table.buffer =
          createEmpty(RankedTensorType::get(1, table.element), zero + 1);
      llvm::fill(table.strides, zero);
    }
  return launch();
}

Value Launcher::createEmpty(RankedTensorType type, ArrayRef<AffineExpr> sizes) {
  return tensor::EmptyOp::create(
      builder, type, shapes.materialize(builder, sizes, type.getShape()));
}

void Launcher::copyEpilogue(KernelOp kernel) {
  IRMapping mapping;
  op.getRegion().cloneInto(&kernel.getRegion(), mapping);
  Block *body = kernel.getBody();
  ImplicitLocOpBuilder b =
      ImplicitLocOpBuilder::atBlockBegin(op.getLoc(), body);
  // A sum over nothing is a constant.
  if (problem.factors.empty()) {
    for (BlockArgument sum : body->getArguments().take_front(op.getNumSums()))
      sum.replaceAllUsesWith(arith::ConstantOp::create(
          b, getIdentity(op.getCombiner(), sum.getType())));
    body->eraseArguments(0, op.getNumSums());
  }
  int64_t n = problem.getBatchRank() + int64_t(Axis::N), k = n + 1;
  // The loops that stand in the place of another are numbered past the last.
  int64_t further = k;
  std::optional<Braid> braid =
      problem.chain ? problem.chain->braid : std::nullopt;
  for (auto [index, dot] : llvm::enumerate(body->getOps<DotOp>()))
    dot.setLoop((braid ? !isa<BlockArgument>(dot.getLhs()) : index == 1)
                    ? k
                    : ++further);
  // It is an output's access that says what a fold reduces.
  for (auto [across, own] : llvm::zip(llvm::to_vector(body->getOps<AcrossOp>()),
                                      op.getBody()->getOps<AcrossOp>()))
    if (isFold(own)) {
      across.replaceAllUsesWith(across.getValue());
      across.erase();
    } else {
      across.setLoops({braid           ? problem.getBatchRank() - 1
                       : problem.chain ? k
                                       : n});
    }
  for (WithinOp within : body->getOps<WithinOp>())
    within.setLoop(n);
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

OwningOpRef<KernelOp> Launcher::createKernel() {
  const KernelFamily &family = getFamily(schedule.family);
  StaticLimits limits = family.getStaticLimits(problem);
  bool gpu = Target::get(target).isGpu();
  ImplicitLocOpBuilder b(builder.getLoc(), builder.getContext());
  auto getAccesses = [&](Role role) {
    return b.getArrayAttr(llvm::map_to_vector(
        problem.getOperands(role),
        [&](const Problem::Operand &operand) -> Attribute {
          AccessAttr access = problem.getAccess(operand);
          return access.with(getStatic(operand.strides, limits.stride),
                             gpu ? access.getVector() : 1, access.getMapped());
        }));
  };
  auto kernel = KernelOp::create(
      b, "kernel", target.getName(), b.getAttr<ScheduleAttr>(schedule),
      getStatic(problem.sizes, limits.size),
      b.getIntegerType(gpu && problem.fitsIn32Bits() ? 32 : 64),
      getAccesses(Role::Factor), getAccesses(Role::Input),
      getAccesses(Role::Output), problem.precision, bool(problem.partLength),
      op->getParentOfType<ModuleOp>()->hasAttr(BMMDialect::kExactRounding),
      problem.combiner, getAccesses(Role::Modifier));
  kernel->setDiscardableAttrs(attributes.getAttrs());
  family.specialize(kernel, problem);
  copyEpilogue(kernel);
  IRMapping mapping;
  if (problem.prologue) {
    problem.prologue->getParent()->cloneInto(&kernel.getPrologue(), mapping);
    Block &prologue = kernel.getPrologue().front();
    // To a kernel, siblings are one factor.
    unsigned own = problem.factors.size(),
             siblings = op.getFactors().size() - own;
    prologue.getTerminator()->eraseOperands(own, siblings);
    prologue.eraseArguments(own, siblings);
    for (AcrossOp across : prologue.getOps<AcrossOp>())
      across.setLoops({problem.getBatchRank() + int64_t(Axis::K)});
  }
  if (problem.prologue && problem.swapped)
    swapFactors(kernel.getPrologue().front());
  family.markTensorMaps(kernel);
  return kernel;
}

static AffineExpr getNumber(const Problem &problem,
                            const Parameter &parameter) {
  if (parameter.kind == Parameter::PartLength)
    return problem.partLength;
  if (parameter.kind == Parameter::Size)
    return problem.sizes[parameter.loop];
  const Problem::Operand &operand =
      problem.getOperands(parameter.role)[parameter.operand];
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
    Extents own = problem.getSizes(operand);
    sizes = {along(own, moved.inner), along(own, moved.outer)};
    // The stride of a single row is never used, but must be a legal one.
    AffineExpr pitch = along(operand.strides, moved.outer);
    strides = {pitch == 0 ? sizes[0].ceilDiv(16) * 16 : pitch};
    for (unsigned loop : llvm::reverse(llvm::seq(problem.getBatchRank())))
      if (operand.strides[loop] != 0) {
        sizes.push_back(own[loop]);
        strides.push_back(operand.strides[loop]);
        box.push_back(1);
      }
    // The last counts from a group's start, so that all before that is zero.
    if (problem.cut == Axis::K && parameter.role == Role::Factor) {
      sizes.push_back(own.back());
      strides.push_back(AffineExpr(strides[0]));
      box.push_back(1);
    }
  }

  Type element;
  Extents sizes, strides;
  SmallVector<int64_t> box;
};
} // namespace

SmallVector<Value> Launcher::launch() {
  const KernelFamily &family = getFamily(schedule.family);
  LaunchShape shape =
      family.getLaunchShape(problem, schedule, Target::get(target));
  OwningOpRef<KernelOp> created = createKernel();
  Signature signature(*created);
  FlatSymbolRefAttr kernel = kernels.add(std::move(created));

  SmallVector<Value> buffers;
  SmallVector<Type> types;
  Extents dynamicSizes;
  for (const Parameter &pointer : signature.pointers) {
    if (pointer.kind == Parameter::Flags) {
      buffers.push_back(
          createEmpty(RankedTensorType::get(shape.flags, builder.getI32Type()),
                      builder.getAffineConstantExpr(shape.flags)));
    } else if (pointer.kind == Parameter::Scratch) {
      types.push_back(
          RankedTensorType::get(shape.scratchBytes, builder.getI8Type()));
    } else if (pointer.role != Role::Output) {
      buffers.push_back(getBuffer(problem, pointer));
    } else {
      Value result = op.getResult(pointer.operand);
      types.push_back(result.getType());
      for (auto [size, extent] :
           llvm::zip(getTensorType(result).getShape(), shapes.getSizes(result)))
        if (ShapedType::isDynamic(size))
          dynamicSizes.push_back(extent);
    }
  }
  Extents scalars =
      llvm::map_to_vector(signature.numbers, [&](const Parameter &number) {
        return getNumber(problem, number);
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
      .take_front(op.getNumResults());
}
