//===- Outline.cpp - From scheduled ops to kernels and launches -----------===//

#include "passes/outline/Outline.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"
#include "passes/Passes.h"
#include "passes/outline/Launcher.h"
#include "passes/outline/SplitPrecision.h"
#include "passes/schedule/Scheduler.h"
#include "passes/schedule/Steps.h"

#include <deque>

namespace mlir::bmm {
#define GEN_PASS_DEF_OUTLINEPASS
#include "passes/Passes.h.inc"
} // namespace mlir::bmm

using namespace mlir;
using namespace mlir::bmm;

namespace {
/// Replaces one fused op.
class Outliner {
public:
  Outliner(FusedOp op, ShapeAnalysis &shapes, KernelTable &kernels,
           TargetAttr target)
      : op(op), shapes(shapes), launcher(op, shapes, kernels, target),
        target(Target::get(target)) {}

  /// The tensors that replace the op's results.
  FailureOr<SmallVector<Value>> run() {
    Schedule schedule = op.getSchedule()->getValue();
    Problem problem = Problem::get(op, shapes);
    if (Objection objection =
            Scheduler(problem, op.getBody(), target).check(schedule))
      return op.emitOpError() << "has an illegal schedule: " << *objection;
    Results results;
    for (Value result : op.getResults())
      results.push_back({getTensorType(result), shapes.getSizes(result)});
    if (problem.isEmpty())
      return launcher.createEmpty(results);
    for (Problem::Operand &input : problem.inputs)
      if (llvm::any_of(input.tableSizes, [](AffineExpr n) { return n == 0; }))
        standIn(input);

    Region epilogue;
    IRMapping mapping;
    op.getRegion().cloneInto(&epilogue, mapping);
    if (problem.factors.empty())
      dropSums(epilogue.front());
    return emit(problem, schedule, epilogue.front(), results);
  }

private:
  using Results = Launcher::Results;

  /// A sum over nothing is a constant.
  void dropSums(Block &epilogue) {
    ImplicitLocOpBuilder b(op.getLoc(), op.getContext());
    b.setInsertionPointToStart(&epilogue);
    for (BlockArgument sum :
         epilogue.getArguments().take_front(op.getNumSums()))
      sum.replaceAllUsesWith(arith::ConstantOp::create(
          b, getIdentity(op.getCombiner(), sum.getType())));
    for (unsigned sum = 0; sum < op.getNumSums(); ++sum)
      epilogue.eraseArgument(0);
  }

  /// A lookup that is out of range still loads the table's first element.
  void standIn(Problem::Operand &table) {
    AffineExpr zero = getAffineConstantExpr(0, op.getContext());
    table.buffer =
        launcher.createEmpty({getBuffer(zero + 1, table.element)})[0];
    llvm::fill(table.strides, zero);
  }

  /// A flat tensor for `size` elements.
  static Launcher::Result getBuffer(AffineExpr size, Type element) {
    return {RankedTensorType::get(
                getConstant(size).value_or(ShapedType::kDynamic), element),
            {size}};
  }

  /// Those for the outputs of `problem`, whose first loop is the outermost in
  /// memory.
  static Results getBuffers(const Problem &problem) {
    return llvm::map_to_vector(
        problem.outputs, [&](const Problem::Operand &output) {
          return getBuffer(problem.sizes[0] * output.strides[0],
                           output.element);
        });
  }

  /// A region that takes `arguments` and yields what `compute` makes of them.
  using Compute =
      function_ref<SmallVector<Value>(ImplicitLocOpBuilder &, ValueRange)>;
  Block &createRegion(TypeRange arguments, Compute compute) {
    ImplicitLocOpBuilder b(op.getLoc(), op.getContext());
    Block *body =
        b.createBlock(&regions.emplace_back(), {}, arguments,
                      SmallVector<Location>(arguments.size(), op.getLoc()));
    YieldOp::create(b, compute(b, body->getArguments()));
    return *body;
  }

  static Value round(ImplicitLocOpBuilder &b, Value value, Type type) {
    return value.getType() == type ? value
                                   : arith::TruncFOp::create(b, type, value);
  }

  /// Runs `problem` as one kernel.
  SmallVector<Value> emitHelper(const Problem &problem, Block &epilogue,
                                const Results &results) {
    return launcher.launch(
        {problem, Scheduler(problem, &epilogue, target).chooseSingleKernel(),
         epilogue},
        results);
  }

  Value repack(const Steps &steps, unsigned factor) {
    const Problem &copy = *steps.repacks[factor];
    Type element = copy.getOperands().begin()->element;
    Block &body = createRegion(
        copy.factors.empty() ? element : copy.getSumType(),
        [&](ImplicitLocOpBuilder &b, ValueRange read) -> SmallVector<Value> {
          Value value = round(b, read[0], element);
          return {steps.splitsPrecision ? splitIntoBF16(b, value, factor)
                                        : value};
        });
    return emitHelper(copy, body, getBuffers(copy))[0];
  }

  Value emitZeros(int64_t count) {
    Builder builder(op);
    AffineExpr zero = builder.getAffineConstantExpr(0), one = zero + 1;
    Problem fill{{one, zero + count, one},
                 {},
                 {},
                 {{Value(), builder.getI32Type(), {zero + count, one, zero}}}};
    Block &body = createRegion(
        {}, [](ImplicitLocOpBuilder &b, ValueRange) -> SmallVector<Value> {
          return {arith::ConstantIntOp::create(b, 0, 32)};
        });
    return emitHelper(fill, body, getBuffers(fill))[0];
  }

  /// All the launches that `schedule` stands for.
  SmallVector<Value> emit(const Problem &problem, Schedule schedule,
                          Block &epilogue, const Results &results) {
    Steps steps(problem, schedule);
    for (auto [index, factor] : llvm::enumerate(steps.main.factors))
      if (steps.repacks[index])
        factor.buffer = repack(steps, index);
    if (!steps.combine &&
        !getFamily(schedule.family).hasEpilogue(problem, &epilogue))
      steps.combine =
          steps.main.split(getAffineConstantExpr(1, op.getContext()));
    schedule.split = 1;
    schedule.swap = false;
    schedule.repack = Repack::None;
    if (!steps.combine)
      return emitWithFolds(steps.main, schedule, epilogue, results);

    Block &plain = createRegion(
        SmallVector<Type>(steps.main.outputs.size(), steps.main.getSumType()),
        [](ImplicitLocOpBuilder &, ValueRange sums) {
          return SmallVector<Value>(sums);
        });
    SmallVector<Value> parts =
        launcher.launch({steps.main, schedule, plain, steps.partLength},
                        getBuffers(steps.main));
    Problem::Operand &workspace = steps.combine->factors[0];
    workspace.buffer = parts[0];
    workspace.siblings.assign(parts.begin() + 1, parts.end());
    return emitHelper(*steps.combine, epilogue, results);
  }

  /// The main kernel begins each reduction of an output, and another ends it.
  SmallVector<Value> emitWithFolds(Problem problem, const Schedule &schedule,
                                   Block &epilogue, const Results &results) {
    KernelTraits traits(problem);
    Results written = results;
    SmallVector<std::pair<size_t, Problem>, 0> finishes;
    for (auto [index, yielded] :
         llvm::enumerate(epilogue.getTerminator()->getOpOperands())) {
      FoldAttr fold = problem.outputs[index].fold;
      if (!fold)
        continue;
      const Problem &finish =
          finishes
              .emplace_back(
                  index, problem.finishFold(
                             index, getFamily(schedule.family)
                                        .getFoldSpan(traits, schedule, fold)))
              .second;
      written[index] = getBuffer(getVolume(finish.sizes, op.getContext()),
                                 finish.getSumType());
      yielded.set(skipCast<arith::TruncFOp>(yielded.get())
                      .getDefiningOp()
                      ->getOperand(0));
    }
    eraseUnusedOps(epilogue);

    SmallVector<Value> values =
        launcher.launch({problem,
                         schedule,
                         epilogue,
                         {},
                         [&](int64_t count) { return emitZeros(count); }},
                        written);
    for (auto &[index, finish] : finishes) {
      finish.factors[0].buffer = values[index];
      Block &body = createRegion(
          finish.getSumType(),
          [&](ImplicitLocOpBuilder &b, ValueRange sum) -> SmallVector<Value> {
            return {round(b, sum[0], finish.outputs[0].element)};
          });
      values[index] =
          emit(finish, Scheduler(finish, &body, target).rank()[0].schedule,
               body, {results[index]})[0];
    }
    return values;
  }

  FusedOp op;
  ShapeAnalysis &shapes;
  Launcher launcher;
  Target target;
  std::deque<Region> regions;
};

struct OutlinePass : bmm::impl::OutlinePassBase<OutlinePass> {
  void runOnOperation() override {
    if (failed(outlineKernels(getOperation())))
      signalPassFailure();
  }
};

} // namespace

static bool needsCopy(Operation *op, ShapeAnalysis &shapes) {
  if (auto fused = dyn_cast<FusedOp>(op); fused && fused.getUpdated())
    return !ShapeAnalysis::coincide(shapes.getLayout(fused.getResult(0)),
                                    shapes.getLayout(fused.getUpdated()->get()),
                                    shapes.getSizes(fused.getResult(0)));
  return isa<ConcatOp>(op) ||
         (isa<ReshapeOp, InsertOp>(op) && !shapes.isFree(op));
}

static LogicalResult outlineFunction(func::FuncOp function,
                                     KernelTable &kernels) {
  ShapeAnalysis shapes(function);
  if (failed(shapes.run()))
    return failure();
  // The analysis names the fused ops' results, so they stay to the end.
  SmallVector<std::pair<FusedOp, SmallVector<Value>>> replacements;
  WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    if (isa<MatmulOpInterface, ReduceOp, PointwiseOp, ScatterOp, CompositeOp>(
            op))
      return op->emitOpError("is not fused; run --bmm-fuse and --bmm-schedule");
    if (needsCopy(op, shapes))
      return op->emitOpError("needs a copy; run --bmm-schedule");
    auto fused = dyn_cast<FusedOp>(op);
    if (!fused)
      return WalkResult::advance();
    auto target =
        function->getParentOp()->getAttrOfType<TargetAttr>(BMMDialect::kTarget);
    if (!fused.getSchedule() || !target)
      return op->emitOpError("has no schedule and target; run --bmm-schedule");
    auto results = Outliner(fused, shapes, kernels, target).run();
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
    if ((isView(op) || isa<IotaOp>(op)) && op->use_empty())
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
