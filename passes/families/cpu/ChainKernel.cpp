//===- ChainKernel.cpp - Streaming a chain's keys on the CPU --------------===//

#include "dialect/Chain.h"
#include "passes/families/cpu/Chain.h"
#include "passes/lower/Evaluator.h"
#include "passes/lower/Memory.h"
#include "passes/lower/Transcendentals.h"
#include "passes/lower/Unaligned.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::cpu;

/// One instruction, which ignores a NaN in `rhs`.
static Val larger(Val lhs, Val rhs) { return select(rhs > lhs, rhs, lhs); }

namespace {
class Job {
public:
  Job(Kernel &kernel, const ChainLayout &layout, const ChainScratch &scratch,
      const Coord &origin)
      : kernel(kernel), e(kernel.e), layout(layout), scratch(scratch),
        chain(*Chain::match(*kernel.op.getBody())), origin(origin),
        rows(min(kernel.size(Axis::M) - along(origin, Axis::M),
                 kernel.schedule.block.m)),
        products(kernel, layout, scratch, origin) {}

  void emit() {
    int64_t group = kernel.schedule.tile.m, keys = kernel.schedule.block.k;
    Val padded = ceilDiv(rows, group) * group;
    findWindows(padded);
    products.packQueries(padded);
    e.loop(0, padded, 1, [&](Val row) { reset(row); });

    KeyRange all = getVisible(kernel.index(0), rows);
    e.loop(all.begin, all.end, keys, [&](Val start) {
      KeyRange step{start, min(start + keys, all.end)};
      products.packStep(step);
      e.loop(0, rows, group, [&](Val row) {
        KeyRange seen = getVisible(row, row + group);
        seen = {larger(seen.begin, step.begin), min(seen.end, step.end)};
        e.when(seen.begin < seen.end, [&] {
          products.score(row, start, seen);
          KeyRange runs{(seen.begin - start) / layout.lanes * layout.lanes,
                        seen.end - start};
          e.loop(0, kernel.index(group), 1,
                 [&](Val m) { finishScores(row, m, start, runs); });
          if (chain.peak)
            e.loop(0, kernel.index(group), 1,
                   [&](Val m) { exponentiate(row, m, runs); });
          products.weigh(row, start, seen);
        });
      });
    });
    e.loop(0, rows, 1, [&](Val row) { finish(row); });
  }

private:
  enum WindowPart { First, End, Solid };

  Val constant(double value) {
    return splat(e.constant(e.getF32FloatAttr(float(value))), layout.lanes);
  }

  /// Has the inputs that `wanted` read, along `axis` from `at`.
  Evaluator getEvaluator(ValueRange wanted, const Coord &at, Axis axis) {
    Vals arguments(kernel.inputs.size());
    for (llvm::SmallBitVector used = chain.getInputs(wanted);
         unsigned number : used.set_bits())
      arguments[number] = loadRun(kernel, kernel.inputs[number], at, axis,
                                  layout.lanes, /*insideK=*/false);
    return {kernel, *kernel.op.getBody(), arguments, layout.lanes};
  }

  /// Rows that only pad a group see nothing.
  void findWindows(Val padded) {
    Val first = along(origin, Axis::K),
        end = min(first + kernel.getDepth(), kernel.size(Axis::K));
    e.loop(0, padded, layout.lanes, [&](Val row) {
      Val from = splat(first, layout.lanes), to = splat(end, layout.lanes),
          solid = from.like(1);
      if (WindowOp window = chain.window) {
        Evaluator bounds = getEvaluator(window->getOperands().slice(1, 3),
                                        origin.moved(Axis::M, row), Axis::M);
        from = larger(from, bounds.get(window.getFirst()));
        to = min(to, bounds.get(window.getEnd()));
        solid = select(bounds.get(window.getSolid()), solid, 0);
      }
      Val sees = getMask(rows - row, layout.lanes) & (from < to);
      for (auto [part, values] : llvm::enumerate(
               Vals{select(sees, from, INT32_MAX), select(sees, to, 0), solid}))
        scratch.store(layout.windows, part, row, values.to(e.getI32Type()));
    });
  }

  Val getWindow(WindowPart part, Val row) {
    return load(scratch.locate(layout.windows, int(part), row), e.getI32Type());
  }

  /// The keys that any of the rows from `top` to `bottom` sees.
  KeyRange getVisible(Val top, Val bottom) {
    Val first = e.i32(INT32_MAX), end = e.i32(0);
    e.loop(top, bottom, 1, Carried(first, end), [&](Val row) {
      first = min(first, getWindow(First, row));
      end = larger(end, getWindow(End, row));
    });
    return {first.to(e.getI64Type()), end.to(e.getI64Type())};
  }

  void reset(Val row) {
    for (int64_t column = 0; column < layout.columns; column += layout.lanes)
      scratch.store(layout.sums, row, column, constant(0));
    scratch.store(layout.totals, row, 0, constant(0));
    scratch.store(layout.peaks, row, 0, constant(-INFINITY));
  }

  /// Adds the weights that `get` gives for `runs` to a row's shrunk total.
  void addWeights(Val row, Val m, KeyRange runs, Val shrink,
                  function_ref<Val(Val run)> get) {
    Val total = constant(0);
    e.loop(runs.begin, runs.end, layout.lanes, Carried(total), [&](Val run) {
      Val weights = get(run);
      total = total + weights;
      Type type = chain.outer.getLhs().getType();
      scratch.store(
          layout.scores, m, run,
          chain.peak
              ? weights
              : convertFloat(kernel.target, weights, type).to(e.getF32Type()));
    });
    scratch.store(layout.shrinks, m, 0, shrink);
    scratch.store(layout.totals, row + m, 0,
                  fma(scratch.load(layout.totals, row + m), shrink, total));
  }

  /// Turns the products of a group's row `m` into scores. It leaves their
  /// maximum in the place of the row's shrink.
  void finishScores(Val row, Val m, Val start, KeyRange runs) {
    Val first = splat(getWindow(First, row + m), layout.lanes),
        end = splat(getWindow(End, row + m), layout.lanes);
    auto finish = [&](Value wanted) -> Vals {
      auto get = [&](Val run) {
        Coord at = origin.moved(Axis::M, row + m);
        along(at, Axis::K) = start + run;
        Evaluator evaluator = getEvaluator(wanted, at, Axis::K);
        evaluator.set(chain.inner, scratch.load(layout.scores, m, run));
        Val keys = countFrom((start + run).to(e.getI32Type()), layout.lanes);
        return select((keys > first - 1) & (keys < end), evaluator.get(wanted),
                      constant(chain.peak ? -INFINITY : 0));
      };
      if (!chain.peak) {
        addWeights(row, m, runs, constant(1), get);
        return {};
      }
      Val most = scratch.load(layout.peaks, row + m);
      e.loop(runs.begin, runs.end, layout.lanes, Carried(most), [&](Val run) {
        Val scores = get(run);
        most = larger(most, scores);
        scratch.store(layout.scores, m, run, scores);
      });
      for (int64_t half = layout.lanes / 2; half; half /= 2)
        most = larger(slice(most, 0, half), slice(most, half, half));
      scratch.store(layout.shrinks, m, 0, splat(most[0], layout.lanes));
      return {};
    };
    if (!chain.hasHoles())
      finish(chain.getPlain());
    else
      e.branch(
          unequal(getWindow(Solid, row + m), 0),
          [&] { return finish(chain.getPlain()); },
          [&] { return finish(chain.window.getGeneral()); });
  }

  void exponentiate(Val row, Val m, KeyRange runs) {
    Val peak = scratch.load(layout.shrinks, m),
        base = select(equal(peak, -double(INFINITY)), constant(0), peak),
        shrink = precise::decay(scratch.load(layout.peaks, row + m) - base);
    scratch.store(layout.peaks, row + m, 0, peak);
    addWeights(row, m, runs, shrink, [&](Val run) {
      return precise::decay(scratch.load(layout.scores, m, run) - base);
    });
  }

  void finish(Val row) {
    Coord at = origin.moved(Axis::M, row);
    along(at, Axis::K) = kernel.index(0);
    Val peak = scratch.load(layout.peaks, row),
        total = splat(
            combineElements(Combiner::Add, scratch.load(layout.totals, row)),
            layout.lanes);
    // The peak has missed any NaN. The weights of a row with no finite score
    // are NaN too.
    peak = select(unequal(total, total), total, peak);
    auto spoil = [&](Val sums) {
      return chain.peak
                 ? select(equal(peak, -double(INFINITY)), constant(NAN), sums)
                 : sums;
    };

    ValueRange wanted = kernel.op.getBody()->getTerminator()->getOperands();
    e.loop(0, kernel.index(layout.columns), layout.lanes, [&](Val column) {
      Coord here = at.moved(Axis::N, column);
      Evaluator epilogue = getEvaluator(wanted, here, Axis::N);
      epilogue.set(chain.outer, spoil(scratch.load(layout.sums, row, column)));
      if (chain.peak)
        epilogue.set(chain.peak, peak);
      if (chain.total)
        epilogue.set(chain.total, spoil(total));
      for (auto [number, output] : llvm::enumerate(kernel.outputs)) {
        Val run = epilogue.getYielded(number);
        storeRun(kernel, output, here, Axis::N,
                 output.follows(Axis::N) ? run : slice(run, 0, 1));
      }
    });
  }

  Kernel &kernel;
  Emitter &e;
  const ChainLayout &layout;
  const ChainScratch &scratch;
  Chain chain;
  Coord origin;
  Val rows;
  ChainProducts products;
};
} // namespace

void cpu::emitChainKernel(Kernel &kernel, const HostCall &call) {
  ChainLayout layout(kernel.traits, kernel.schedule, kernel.target);
  ChainScratch scratch(call.scratch, layout.lanes);
  int64_t height = kernel.schedule.block.m;
  Val jobs = ceilDiv(kernel.size(Axis::M), height);
  kernel.e.loop(call.begin, call.end, 1, [&](Val block) {
    // Long and short jobs take turns, so that shares even out under a slant.
    Val turn = block % jobs,
        job = select(equal(turn & 1, 0), turn / 2, jobs - 1 - turn / 2);
    Job(kernel, layout, scratch,
        kernel.locate(block / jobs, job * height, kernel.index(0)))
        .emit();
  });
}
