//===- PlanBuilder.cpp - From launches in IR to a launch plan -------------===//

#include "lib/Compiler/PlanBuilder.h"

#include "dialect/Convoy.h"
#include "lib/Compiler/Convoys.h"
#include "lib/Compiler/Signs.h"
#include "passes/families/Families.h"
#include "passes/outline/Outline.h"

#include <map>

using namespace bmmjit;
using namespace mlir;
using namespace mlir::bmm;

DLDataType bmmjit::getDataType(Type element) {
  uint8_t code = isa<Float8E4M3FNType>(element) ? kDLFloat8_e4m3fn
                 : isa<Float8E5M2Type>(element) ? kDLFloat8_e5m2
                 : element.isInteger(1)         ? kDLBool
                 : element.isInteger()          ? kDLInt
                 : element.isBF16()             ? kDLBfloat
                                                : kDLFloat;
  return {code, uint8_t(8 * getByteWidth(element)), 1};
}

Type bmmjit::getElementType(DLDataType dtype, MLIRContext *context) {
  Builder b(context);
  for (Type type : std::initializer_list<Type>{
           b.getF16Type(), b.getBF16Type(), b.getF32Type(), b.getF64Type(),
           b.getType<Float8E4M3FNType>(), b.getType<Float8E5M2Type>(),
           b.getI1Type(), b.getI8Type(), b.getI16Type(), b.getI32Type(),
           b.getI64Type()})
    if (DLDataType own = getDataType(type);
        own.code == dtype.code && own.bits == dtype.bits)
      return type;
  return {};
}

static Node::Kind getNodeKind(AffineExprKind kind) {
  switch (kind) {
  case AffineExprKind::Add:
    return Node::Add;
  case AffineExprKind::Mul:
    return Node::Mul;
  case AffineExprKind::FloorDiv:
    return Node::FloorDiv;
  case AffineExprKind::CeilDiv:
    return Node::CeilDiv;
  default:
    return Node::Mod;
  }
}

Expr PlanBuilder::add(AffineExpr extent) {
  if (auto known = nodes.find(extent); known != nodes.end())
    return known->second;
  Node node{Node::Constant, getConstant(extent).value_or(0), 0};
  if (auto symbol = dyn_cast<AffineSymbolExpr>(extent)) {
    auto [source, dim] = shapes->getSymbols()[symbol.getPosition()];
    node = {Node::Size, cast<BlockArgument>(source).getArgNumber(), dim};
  } else if (auto binary = dyn_cast<AffineBinaryOpExpr>(extent)) {
    node = {getNodeKind(extent.getKind()), add(binary.getLHS()),
            add(binary.getRHS())};
  }
  draft.plan.nodes.push_back(node);
  return nodes[extent] = std::ssize(draft.plan.nodes) - 1;
}

std::vector<Expr> PlanBuilder::add(ArrayRef<AffineExpr> extents) {
  std::vector<Expr> exprs;
  for (AffineExpr extent : extents)
    exprs.push_back(add(extent));
  return exprs;
}

LogicalResult PlanBuilder::analyze(func::FuncOp function) {
  if (failed(shapes.emplace(function).run()))
    return failure();
  for (auto [source, dim] : shapes->getSymbols())
    if (!isa<BlockArgument>(source))
      return emitError(
          source.getLoc(),
          "this size does not follow from the sizes of the arguments");
  return success();
}

LogicalResult PlanBuilder::addSignature(func::FuncOp function) {
  if (failed(analyze(function)))
    return failure();
  std::vector<Sign> signs = getSigns(function);
  for (auto [argument, sign] : llvm::zip(function.getArguments(), signs)) {
    Layout layout = shapes->getLayout(argument);
    draft.plan.arguments.push_back(
        {{getDataType(getTensorType(argument).getElementType()),
          add(shapes->getSizes(argument))},
         add(layout.strides),
         isCpuTarget(draft.plan.target) ? 1 : layout.align,
         sign});
  }
  DenseSet<std::tuple<Expr, Expr, int>> known;
  for (auto [lhs, rhs, op, atMost] : shapes->getGuards())
    if (known.insert({add(lhs), add(rhs), atMost}).second)
      draft.plan.guards.push_back(
          {add(lhs), add(rhs),
           llvm::formatv("{0} at {1}", op->getName(), op->getLoc()), atMost});
  return success();
}

void PlanBuilder::addBuffer(Value tensor) {
  int64_t number = buffers.size();
  buffers[tensor] = number;
  if (!isa<BlockArgument>(tensor))
    draft.plan.bufferBytes.push_back(
        add(getVolume(shapes->getSizes(tensor), tensor.getContext()) *
            getByteWidth(getTensorType(tensor).getElementType())));
}

/// The source of a function with the code of `kernels`.
static KernelSource getSource(ArrayRef<Operation *> kernels, StringRef target,
                              bool isConvoy) {
  OwningOpRef<ModuleOp> module = ModuleOp::create(kernels[0]->getLoc());
  for (auto [number, kernel] : llvm::enumerate(kernels)) {
    module->push_back(kernel->clone());
    // The suffix that tells two kernels of a module apart is no part of either.
    if (auto copy = dyn_cast<KernelOp>(module->getBody()->back())) {
      copy.setSymName(getKernelName(copy) + (number
                                                 ? "_" + std::to_string(number)
                                             : isConvoy ? "_convoy"
                                                        : ""));
      copy->removeAttr(kConvoy);
    }
  }
  Operation *first = &module->getBody()->front(),
            *whole = kernels.size() > 1 ? module->getOperation() : first;
  if (isConvoy)
    whole->setAttr(kConvoy, UnitAttr::get(whole->getContext()));
  KernelSource source;
  source.name = SymbolTable::getSymbolName(first).str();
  source.target = target;
  llvm::raw_string_ostream stream(source.text);
  whole->print(stream, OpPrintingFlags().assumeVerified().useLocalScope());
  return source;
}

static int64_t getConvoyRoom(Operation *callee) {
  static_assert(ConvoyTable::kWords == kConvoyWords);
  auto kernel = dyn_cast<KernelOp>(callee);
  if (!kernel || isCpuTarget(kernel.getTarget()))
    return 0;
  Schedule schedule = kernel.getSchedule().getValue();
  return getFamily(schedule.family).joinsConvoys(KernelTraits(kernel), schedule)
             ? ConvoyTable(Signature(kernel)).rows
             : 0;
}

void PlanBuilder::addKernels(func::FuncOp function) {
  auto ops = llvm::to_vector(callees.keys());
  // Buffers do not tell what depends on what, if they may share memory.
  if (!mayOverlap(function))
    formConvoys(draft.plan, llvm::map_to_vector(ops, getConvoyRoom));
  std::map<std::pair<SmallVector<Operation *>, bool>, int64_t> numbers;
  for (MutableArrayRef<LaunchSpec> rest = draft.plan.launches; !rest.empty();) {
    MutableArrayRef<LaunchSpec> grid =
        rest.take_front(std::max<int64_t>(rest[0].convoy, 1));
    rest = rest.drop_front(grid.size());
    if (grid[0].cublas)
      continue;
    SmallVector<Operation *> kernels;
    for (const LaunchSpec &launch : grid)
      kernels.push_back(ops[launch.kernel]);
    if (llvm::all_equal(kernels))
      kernels.resize(1);
    auto [known, isNew] =
        numbers.try_emplace({kernels, grid.size() > 1}, draft.sources.size());
    if (isNew)
      draft.sources.push_back(
          getSource(kernels, draft.plan.target, grid.size() > 1));
    for (LaunchSpec &launch : grid)
      launch.kernel = known->second;
  }
}

CublasSpec PlanBuilder::getCublasSpec(LaunchOp op, KernelOp kernel) {
  auto getType = [](ArrayAttr accesses) {
    return getDataType(cast<AccessAttr>(accesses[0]).getElement());
  };
  CublasSpec spec{getType(kernel.getFactors()),
                  getType(kernel.getOutputs()),
                  kernel.getPrecision() == Precision::TF32,
                  {},
                  getTensorType(op.getResults().back()).getNumElements()};
  for (Value operand :
       llvm::concat<Value>(op.getBuffers(), op.getResults().drop_back()))
    spec.aligns.push_back(shapes->getLayout(operand).align);
  return spec;
}

LogicalResult PlanBuilder::addLaunch(LaunchOp op, SymbolTable &symbols) {
  Extents values = llvm::map_to_vector(
      op.getSymbols(), [&](Value symbol) { return shapes->getIndex(symbol); });
  auto apply = [&](AffineMap map) {
    return add(llvm::map_to_vector(map.getResults(), [&](AffineExpr e) {
      return e.replaceSymbols(values);
    }));
  };
  auto callee = symbols.lookup<LaunchableOpInterface>(op.getKernel());
  if (callee.getTarget() != draft.plan.target)
    return op.emitError() << op.getKernelAttr() << " is for "
                          << callee.getTarget() << ", but the target is "
                          << draft.plan.target;
  auto kernel = dyn_cast<KernelOp>(*callee);
  bool library = kernel && kernel.getSchedule().getValue().callsLibrary();
  LaunchSpec launch{
      .kernel = library
                    ? -1
                    : callees.try_emplace(callee, callees.size()).first->second,
      .blocks = apply(op.getBlocks())[0],
      .threads = int64_t(op.getThreads()),
      .sharedBytes = int64_t(op.getSharedBytes()),
      .scalars = apply(op.getScalars()),
      .operands = op.getBuffers().size()};
  for (auto map : op.getTensorMaps().getAsRange<TensorMapAttr>())
    launch.tensorMaps.push_back(
        {op.findPointer(map),
         map.getElement().isTF32() ? 4 : getByteWidth(map.getElement()),
         apply(map.getSizes().getValue()), apply(map.getStrides().getValue()),
         map.getBox().asArrayRef().vec(), map.getElement().isInteger()});
  for (Value result : op.getResults())
    if (shapes->getLayout(result).buffer == result)
      addBuffer(result);
  for (Value tensor : op.getPointers()) {
    Layout layout = shapes->getLayout(tensor);
    if (!layout.isIota && !buffers.contains(layout.buffer))
      return op.emitOpError("is placed in memory that is made only after it");
    if (layout.isIota)
      return op.emitOpError("passes an iota, which has no memory");
    launch.buffers.push_back(buffers.lookup(layout.buffer));
    launch.offsets.push_back(
        add(layout.offset * getByteWidth(getElementTypeOrSelf(tensor))));
  }
  if (auto numbered = op.getLoc()->findInstanceOf<FusedLocWith<IntegerAttr>>())
    launch.op = numbered.getMetadata().getInt();
  if (library)
    launch.cublas = getCublasSpec(op, kernel);
  draft.plan.launches.push_back(launch);

  size_t bytes = 8 * (launch.buffers.size() + launch.scalars.size()) +
                 sizeof(cuda::TensorMap) * launch.tensorMaps.size();
  if (!isCpuTarget(draft.plan.target) && bytes > size_t(kMaxParameterBytes))
    return emitError(op.getLoc())
           << "the addresses, sizes and strides of this op take " << bytes
           << " bytes, but a GPU kernel's parameters may take "
           << kMaxParameterBytes;
  return success();
}

LogicalResult PlanBuilder::addBody(func::FuncOp function) {
  if (failed(analyze(function)))
    return failure();
  for (Value argument : function.getArguments())
    addBuffer(argument);
  SymbolTableCollection tables;
  SymbolTable &symbols = tables.getSymbolTable(function->getParentOp());
  for (Operation &op : function.front().without_terminator()) {
    if (auto launch = dyn_cast<LaunchOp>(op)) {
      // A launch that does not fit its kernel would write over other memory.
      if (failed(launch.verifySymbolUses(tables)) ||
          failed(addLaunch(launch, symbols)))
        return failure();
    } else if (isa<tensor::EmptyOp, AllocateOp>(op)) {
      addBuffer(op.getResult(0));
    } else if (!isView(&op) && !isa<IotaOp, InsertOp, PlaceOp>(op) &&
               llvm::any_of(op.getResultTypes(), llvm::IsaPred<TensorType>)) {
      return op.emitOpError(
          "cannot be compiled; pass its value as an argument");
    }
  }
  for (Value result : function.front().getTerminator()->getOperands())
    draft.plan.results.push_back(
        {{getDataType(getTensorType(result).getElementType()),
          add(shapes->getSizes(result))},
         buffers.lookup(shapes->getLayout(result).buffer)});
  addKernels(function);
  return success();
}
