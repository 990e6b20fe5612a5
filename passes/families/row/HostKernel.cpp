//===- HostKernel.cpp - Rows on a CPU -------------------------------------===//
//
// The lanes run along one row, or each has a row of its own. The latter suits
// rows that are short, or that lie side by side in memory.
//
// What is costly and wanted again stays in scratch memory, as far as that
// reaches: a softmax takes each exponential once.
//
//===----------------------------------------------------------------------===//

#include "mlir/Dialect/Math/IR/Math.h"
#include "passes/families/row/Step.h"
#include "passes/lower/Summation.h"
#include "passes/lower/Unaligned.h"
#include "passes/lower/cpu/Sweep.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::row;

/// A value, and the pass that first computes it.
using Kept = std::pair<Value, size_t>;

static SmallVector<Kept> findKept(Kernel &kernel, ArrayRef<RowPass> passes) {
  constexpr size_t kMaxKept = 4;
  Block &body = *kernel.op.getBody();
  DenseMap<Operation *, size_t> first;
  for (auto [number, pass] : llvm::enumerate(passes))
    for (AcrossOp op : pass)
      first[op] = number;
  auto getPass = [&](Operation *op) {
    return first.lookup_or(op, passes.size());
  };
  for (Operation &op : llvm::reverse(body))
    for (Operation *user : op.getUsers())
      if (!isa<AcrossOp>(op))
        first[&op] = std::min(getPass(&op), getPass(user));

  DenseSet<Value> varying, costly;
  for (auto [argument, input] : llvm::zip(body.getArguments(), kernel.inputs))
    if (input.follows(Axis::N))
      varying.insert(argument);
  SmallVector<Kept> kept;
  for (Operation &op : body.without_terminator()) {
    auto reads = [&](const DenseSet<Value> &values) {
      return llvm::any_of(op.getOperands(),
                          [&](Value x) { return values.contains(x); });
    };
    Value value = op.getResult(0);
    if (isa<AcrossOp>(op) || !reads(varying))
      continue;
    varying.insert(value);
    if (!reads(costly) &&
        !isa<math::ExpOp, math::LogOp, math::TanhOp, math::ErfOp, math::SinOp,
             math::CosOp, math::PowFOp>(op))
      continue;
    if (kept.size() < kMaxKept && isa<FloatType>(value.getType()) &&
        llvm::any_of(op.getUsers(), [&](Operation *user) {
          return getPass(user) > getPass(&op);
        }))
      kept.emplace_back(value, getPass(&op));
    else
      costly.insert(value);
  }
  return kept;
}

namespace {
/// A block: the rows of one tile.
class HostRows {
public:
  HostRows(Kernel &kernel, Coord origin, Val scratch)
      : kernel(kernel), e(kernel.e), tile(kernel.schedule.tile),
        width(tile.volume()), share{std::move(origin),
                                    1,
                                    width,
                                    {},
                                    {},
                                    tile.m > 1 ? Axis::M : Axis::N},
        passes(getPasses(*kernel.op.getBody())), kept(findKept(kernel, passes)),
        scratch(scratch) {}

  /// The row's last step stays in registers, and is the only one that needs a
  /// mask.
  void emitAlong() {
    Val size = kernel.size(Axis::N),
        end = (size - min(size, 1)) / width * width;
    prefetch(kernel.inputs, end);
    Step last(kernel, share, end, 1, totals);
    for (const RowPass &pass : passes) {
      SmallVector<Combiner> combiners = getCombiners(pass);
      Vals runs = llvm::map_to_vector(
          pass, [&](AcrossOp op) { return last.reduce(op); });
      runs = reduceInBlocks({kernel.index(0), end, width, kTermsPerBlock},
                            combiners, runs,
                            std::bind_front(&HostRows::reduce, this));
      for (auto [op, combiner, run] : llvm::zip(pass, combiners, runs)) {
        totals.emplace_back(op, combineElements(combiner, run));
        last.set(op, totals.back().second);
      }
      ++current;
    }
    e.loop(0, end, width, std::bind_front(&HostRows::store, this));
    prefetch(kernel.outputs, end);
    last.store();
    last.storeTotals(e.constant(e.getBoolAttr(true)));
  }

  void emitAcross() {
    cpu::Turntable table(kernel, {Axis::N, Axis::M, width}, share.origin,
                         kernel.size(Axis::N), {Role::Input, Role::Output},
                         advance(scratch, kKeptBytes));
    for (const RowPass &pass : passes) {
      Vals runs = llvm::map_to_vector(pass, [&](AcrossOp op) {
        return splat(e.constant(getIdentity(op.getCombiner(), op.getType())),
                     width);
      });
      runs = table.reduce(getCombiners(pass), runs,
                          std::bind_front(&HostRows::reduce, this));
      for (auto [op, run] : llvm::zip(pass, runs))
        totals.emplace_back(op, run);
      ++current;
    }
    if (llvm::any_of(kernel.traits.outputs,
                     std::mem_fn(&OperandTraits::followsN)))
      table.forEach(std::bind_front(&HostRows::store, this));
    Step(kernel, share, kernel.index(0), 1, totals)
        .storeTotals(e.constant(e.getBoolAttr(true)));
  }

private:
  void prefetch(ArrayRef<Operand> operands, Val offset) {
    (share.lanes == Axis::N
         ? cpu::Sweep{kernel, Axis::N, Axis::M, kernel.size(Axis::N)}
         : cpu::Sweep{kernel, Axis::M, Axis::N, kernel.index(width)})
        .prefetch(operands, share.origin.moved(Axis::N, offset), width);
  }

  Vals reduce(Val offset, const Vals &partial) {
    return take(offset, [&](Step &step) {
      return step.reduce(passes[current], partial);
    });
  }

  void store(Val offset) {
    prefetch(kernel.outputs, offset);
    take(offset, [](Step &step) { return step.store(), Vals(); });
  }

  /// Calls `body` with the whole step at `offset`, in the current pass.
  Vals take(Val offset, function_ref<Vals(Step &)> body) {
    if (current == 0 || share.lanes == Axis::M)
      prefetch(kernel.inputs, offset);
    auto run = [&](ArrayRef<Kept> values) {
      Step step(kernel, share, offset, 1, totals, tile.n);
      Evaluator &evaluator = step.getEvaluator(0);
      Val address = advance(scratch, offset * getKeptBytes());
      for (auto [value, pass] : values) {
        Type type = getKeptType(value);
        if (pass < current)
          evaluator.set(value, loadVector(address, type, width));
        else if (pass == current)
          kernel.withinBounds(
              Axis::N, [&] { storeVector(address, evaluator.get(value)); });
        address = advance(address, width * getByteWidth(type));
      }
      return body(step);
    };
    if (llvm::none_of(kept, [&](Kept each) { return each.second <= current; }))
      return run({});
    return e.branch(
        offset < kKeptBytes / getKeptBytes() - tile.n,
        [&] { return run(kept); }, [&] { return run({}); });
  }

  Type getKeptType(Value value) const {
    return value.getType().isF64() ? value.getType() : e.getF32Type();
  }

  /// For each element along the rows.
  int64_t getKeptBytes() const {
    int64_t bytes = 0;
    for (Value value : llvm::make_first_range(kept))
      bytes += tile.m * getByteWidth(getKeptType(value));
    return bytes;
  }

  Kernel &kernel;
  Emitter &e;
  MNK tile;
  int64_t width;
  RowShare share;
  SmallVector<RowPass> passes;
  SmallVector<Kept> kept;
  Val scratch;
  size_t current = 0;
  Totals totals;
};
} // namespace

void bmm::emitHostRows(Kernel &kernel, const HostCall &call) {
  int64_t height = kernel.schedule.tile.m;
  Val tiles = ceilDiv(kernel.size(Axis::M), height);
  kernel.e.loop(call.begin, call.end, 1, [&](Val block) {
    HostRows rows(
        kernel,
        kernel.locate(block / tiles, block % tiles * height, kernel.index(0)),
        call.scratch);
    if (height > 1)
      kernel.withinBounds(Axis::N, [&] { rows.emitAcross(); });
    else
      kernel.withinBounds(Axis::M, [&] { rows.emitAlong(); });
  });
}
