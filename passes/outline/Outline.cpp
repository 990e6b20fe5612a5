//===- Outline.cpp - From scheduled ops to kernels and launches -----------===//

#include "passes/outline/Outline.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "passes/Passes.h"
#include "passes/outline/KernelCall.h"
#include "passes/outline/SplitPrecision.h"
#include "passes/schedule/Scheduler.h"
#include "passes/schedule/Steps.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::bmm {
#define GEN_PASS_DEF_OUTLINEPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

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
                   : kernel.getBody()->without_terminator().empty()
                       ? "copy"
                       : "pointwise";
  return llvm::formatv(
      "bmm_{0}{1}{2:$[_]}_{3}_{4}_{5}", role, functions.empty() ? "" : "_",
      llvm::make_range(functions.begin(), functions.end()), first.getElement(),
      stringifyFamily(schedule.family), schedule.tile);
}

namespace {

/// The kernels of a module, each once.
class KernelTable {
public:
  explicit KernelTable(ModuleOp module) : symbols(module) {}

  FlatSymbolRefAttr add(OwningOpRef<KernelOp> kernel) {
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

private:
  SymbolTable symbols;
  llvm::StringMap<FlatSymbolRefAttr> known;
};

/// Replaces one fused op.
class Outliner {
public:
  Outliner(FusedOp op, ShapeAnalysis &shapes, KernelTable &kernels)
      : op(op), module(op->getParentOfType<ModuleOp>()), shapes(shapes),
        kernels(kernels), builder(op.getLoc(), op),
        targetAttr(module->getAttrOfType<TargetAttr>(BMMDialect::kTarget)) {}

  /// The tensors that replace the op's results.
  FailureOr<SmallVector<Value>> run() {
    if (!op.getSchedule() || !targetAttr)
      return op.emitOpError("has no schedule and target; run --bmm-schedule");
    target = Target::get(targetAttr);
    Schedule schedule = op.getSchedule()->getValue();
    Problem problem = Problem::get(op, shapes);
    Scheduler scheduler(problem, op.getBody(), target);
    if (Objection objection = scheduler.check(schedule))
      return op.emitOpError() << "has an illegal schedule: " << *objection;

    Results results;
    for (Value result : op.getResults())
      results.push_back({getTensorType(result), shapes.getSizes(result)});
    if (problem.isEmpty())
      return createEmpty(results);

    Steps steps(problem, schedule);
    for (auto [index, factor] : llvm::enumerate(steps.main.factors))
      if (steps.repacks[index])
        factor.buffer = repack(steps, index);
    if (schedule.family == Family::Cublas && !scheduler.fitsLibrary())
      steps.combine = steps.main.split(builder.getAffineConstantExpr(1));
    schedule.split = 1;
    schedule.swap = false;
    schedule.repack = Repack::None;
    if (!steps.combine)
      return launch(steps.main, schedule, {}, op.getBody(), results);
    steps.combine->factors[0].buffer =
        launch(steps.main, schedule, steps.partLength, nullptr,
               {getBuffer(steps.main)})[0];
    return launchHelper(*steps.combine, op.getBody(), results);
  }

private:
  struct Result {
    RankedTensorType type;
    Extents sizes;
  };
  using Results = SmallVector<Result>;

  /// A flat tensor that holds the output of `problem`, whose first loop is
  /// the outermost in memory.
  static Result getBuffer(const Problem &problem) {
    const Problem::Operand &output = problem.outputs[0];
    AffineExpr size = problem.sizes[0] * output.strides[0];
    return {
        RankedTensorType::get(getConstant(size).value_or(ShapedType::kDynamic),
                              output.element),
        {size}};
  }

  SmallVector<Value> createEmpty(const Results &results) {
    return llvm::map_to_vector(results, [&](const Result &result) -> Value {
      SmallVector<Value> sizes;
      for (auto [size, extent] :
           llvm::zip(result.type.getShape(), result.sizes))
        if (ShapedType::isDynamic(size))
          sizes.push_back(materialize(extent));
      return tensor::EmptyOp::create(builder, result.type, sizes);
    });
  }

  Value materialize(AffineExpr extent) {
    if (std::optional<int64_t> value = getConstant(extent))
      return arith::ConstantIndexOp::create(builder, *value);
    if (auto symbol = dyn_cast<AffineSymbolExpr>(extent)) {
      auto [source, dim] = shapes.getSymbols()[symbol.getPosition()];
      return source.getType().isIndex()
                 ? source
                 : tensor::DimOp::create(builder, source, dim).getResult();
    }
    auto binary = cast<AffineBinaryOpExpr>(extent);
    Value lhs = materialize(binary.getLHS()),
          rhs = materialize(binary.getRHS());
    if (extent.getKind() == AffineExprKind::Add)
      return arith::AddIOp::create(builder, lhs, rhs);
    if (extent.getKind() == AffineExprKind::Mul)
      return arith::MulIOp::create(builder, lhs, rhs);
    return arith::DivUIOp::create(builder, lhs, rhs);
  }

  SmallVector<Value> launchHelper(const Problem &problem, Block *epilogue,
                                  const Results &results) {
    return launch(problem,
                  Scheduler(problem, epilogue, target).chooseSingleKernel(), {},
                  epilogue, results);
  }

  /// Launches a kernel whose region takes `arguments` and yields `compute`.
  Value
  launchHelper(const Problem &problem, TypeRange arguments,
               function_ref<Value(ImplicitLocOpBuilder &, Block *)> compute) {
    Region region;
    ImplicitLocOpBuilder b(op.getLoc(), op.getContext());
    Block *body =
        b.createBlock(&region, {}, arguments,
                      SmallVector<Location>(arguments.size(), op.getLoc()));
    YieldOp::create(b, compute(b, body));
    return launchHelper(problem, body, {getBuffer(problem)})[0];
  }

  Value repack(const Steps &steps, unsigned factor) {
    const Problem &copy = *steps.repacks[factor];
    Type element = copy.getOperands().begin()->element;
    Type read = copy.factors.empty() ? element : getSumType(element);
    return launchHelper(copy, read, [&](ImplicitLocOpBuilder &b, Block *body) {
      Value value = body->getArgument(0);
      if (read != element)
        value = arith::TruncFOp::create(b, element, value);
      return steps.splitsPrecision ? splitIntoBF16(b, value, factor) : value;
    });
  }

  Value launchZeros(int64_t count) {
    AffineExpr zero = builder.getAffineConstantExpr(0), one = zero + 1;
    Problem fill{{one, zero + count, one},
                 {},
                 {},
                 {{Value(), builder.getI32Type(), {zero + count, one, zero}}}};
    return launchHelper(fill, {}, [](ImplicitLocOpBuilder &b, Block *) {
      return arith::ConstantIntOp::create(b, 0, 32);
    });
  }

  /// With no `epilogue`, the kernel stores its sum.
  OwningOpRef<KernelOp> createKernel(const Problem &problem,
                                     const Schedule &schedule,
                                     const KernelCall &call, bool partial,
                                     Block *epilogue) {
    ImplicitLocOpBuilder b(op.getLoc(), op.getContext());
    auto kernel = KernelOp::create(
        b, "kernel", targetAttr.getName(), b.getAttr<ScheduleAttr>(schedule),
        call.sizes,
        b.getIntegerType(target.isGpu() && problem.fitsIn32Bits() ? 32 : 64),
        b.getArrayAttr(call.factors), b.getArrayAttr(call.inputs),
        b.getArrayAttr(call.outputs), problem.precision, partial,
        epilogue == op.getBody() && module->hasAttr(BMMDialect::kExactRounding),
        problem.combiner);
    if (!epilogue) {
      Block *body = b.createBlock(&kernel.getRegion(), {},
                                  problem.outputs[0].element, op.getLoc());
      YieldOp::create(b, body->getArguments());
      return kernel;
    }
    IRMapping mapping;
    epilogue->getParent()->cloneInto(&kernel.getRegion(), mapping);
    if (epilogue == op.getBody() && problem.factors.empty() &&
        !op.getFactors().empty()) {
      Block *body = kernel.getBody();
      b.setInsertionPointToStart(body);
      body->getArgument(0).replaceAllUsesWith(arith::ConstantOp::create(
          b, getIdentity(op.getCombiner(), body->getArgument(0).getType())));
      body->eraseArgument(0);
    }
    return kernel;
  }

  SmallVector<Value> launch(const Problem &problem, const Schedule &schedule,
                            AffineExpr partLength, Block *epilogue,
                            const Results &results) {
    KernelCall call(problem, schedule, partLength, target);
    FlatSymbolRefAttr kernel = kernels.add(
        createKernel(problem, schedule, call, bool(partLength), epilogue));

    SmallVector<Type> types;
    Extents dynamicSizes;
    for (const auto &[type, sizes] : results) {
      types.push_back(type);
      for (auto [size, extent] : llvm::zip(type.getShape(), sizes))
        if (ShapedType::isDynamic(size))
          dynamicSizes.push_back(extent);
    }

    // The launch takes the symbols that it uses, numbered as they come.
    llvm::SetVector<AffineExpr> used;
    for (AffineExpr extent :
         llvm::concat<AffineExpr>(call.scalars, dynamicSizes))
      extent.walk([&](AffineExpr part) {
        if (isa<AffineSymbolExpr>(part))
          used.insert(part);
      });
    DenseMap<AffineExpr, AffineExpr> renumbering;
    SmallVector<Value> symbols;
    for (AffineExpr symbol : used) {
      renumbering[symbol] = builder.getAffineSymbolExpr(symbols.size());
      symbols.push_back(materialize(symbol));
    }
    auto toMap = [&](ArrayRef<AffineExpr> extents) {
      return AffineMapAttr::get(AffineMap::get(
          0, symbols.size(),
          llvm::map_to_vector(
              extents, [&](AffineExpr e) { return e.replace(renumbering); }),
          op.getContext()));
    };

    SmallVector<Attribute> tensorMaps;
    for (const KernelCall::TensorMap &map : call.tensorMaps)
      tensorMaps.push_back(builder.getAttr<TensorMapAttr>(
          map.buffer, map.element, toMap(map.sizes), toMap(map.strides),
          builder.getDenseI64ArrayAttr(map.box)));
    SmallVector<Value> buffers;
    for (const Problem::Operand &operand : problem.getOperands())
      if (operand.buffer)
        buffers.push_back(operand.buffer);
    if (call.flags)
      buffers.push_back(launchZeros(call.flags));
    if (call.scratchBytes)
      types.push_back(
          RankedTensorType::get(call.scratchBytes, builder.getI8Type()));
    return LaunchOp::create(
               builder, types, kernel, buffers, symbols, toMap(call.blocks),
               toMap(call.scalars), toMap(dynamicSizes),
               builder.getArrayAttr(tensorMaps),
               builder.getI64IntegerAttr(call.footprint.threads),
               builder.getI64IntegerAttr(schedule.cluster.volume()),
               builder.getI64IntegerAttr(call.footprint.sharedBytes))
        .getResults()
        .take_front(results.size());
  }

  FusedOp op;
  ModuleOp module;
  ShapeAnalysis &shapes;
  KernelTable &kernels;
  ImplicitLocOpBuilder builder;
  TargetAttr targetAttr;
  Target target;
};

struct OutlinePass : bmm::impl::OutlinePassBase<OutlinePass> {
  void runOnOperation() override {
    if (failed(outlineKernels(getOperation())))
      signalPassFailure();
  }
};

} // namespace

static LogicalResult outlineFunction(func::FuncOp function,
                                     KernelTable &kernels) {
  ShapeAnalysis shapes(function);
  if (failed(shapes.run()))
    return failure();
  // The analysis names the fused ops' results, so they stay to the end.
  SmallVector<std::pair<FusedOp, SmallVector<Value>>> replacements;
  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    if (isa<MatmulOpInterface, PointwiseOp>(op))
      return op->emitOpError("is not fused; run --bmm-fuse and --bmm-schedule");
    if (auto reshape = dyn_cast<ReshapeOp>(op);
        reshape && !shapes.isFree(reshape))
      return op->emitOpError("needs a copy; run --bmm-schedule");
    auto fused = dyn_cast<FusedOp>(op);
    if (!fused)
      return WalkResult::advance();
    auto results = Outliner(fused, shapes, kernels).run();
    if (succeeded(results))
      replacements.emplace_back(fused, *results);
    return LogicalResult(results);
  });
  if (walk.wasInterrupted())
    return failure();
  for (auto &[op, results] : replacements) {
    op.replaceAllUsesWith(results);
    op.erase();
  }
  function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isView(op) && op->use_empty())
      op->erase();
  });
  return success();
}

LogicalResult bmm::outlineKernels(ModuleOp module) {
  KernelTable kernels(module);
  for (auto function : llvm::to_vector(module.getOps<func::FuncOp>()))
    if (failed(outlineFunction(function, kernels)))
      return failure();
  return success();
}
