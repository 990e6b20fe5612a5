//===- Stream.cpp - What a warp keeps of its rows -------------------------===//

#include "passes/families/chain/Stream.h"

#include <numbers>

using namespace mlir;
using namespace mlir::bmm;

/// A thread's part of a total stays its own until the end.
constexpr int64_t kTotalColumns = 8;

static Val exp2(Val x) { return x.emitter().emit<math::Exp2Op>(x); }

Stream::Stream(const WarpTile &tile, const ChainLayout &layout,
               const Chain &given, const ChainJob &job)
    : scores(
          tile.whole.with(tile.whole.getRows(), tile.kernel.schedule.tile.k)),
      state{tile.kernel.zeros(scores.with(layout.rows, layout.values.width))},
      tile(tile), kernel(tile.kernel), e(kernel.e), layout(layout),
      chain(given), job(job), row(scores.with(scores.getRows(), 1)),
      unscaled(chain.getPlain()) {
  if (chain.peak) {
    auto [rest, factor] = peelScale(unscaled);
    unscaled = rest;
    scale = spread(number(1));
    auto scaled = [&] { scale = spread(number(factor)); };
    chain.hasHoles() ? e.when(job.solid, Carried(scale), scaled) : scaled();
    state.push_back(spread(number(-INFINITY)));
  }
  if (chain.total)
    state.push_back(kernel.zeros(row.with(row.getRows(), kTotalColumns)));
  if (chain.window)
    window = findWindows(kernel, chain, row, locate(e.i32(0)));
}

Coord Stream::locate(Val step) const {
  return job.origin.moved(Axis::M, tile.row)
      .moved(Axis::K, step * scores.getColumns());
}

void Stream::request(Val step, Bindings &inputs) {
  requestInputs(kernel, chain, unscaled, scores, locate(step), Axis::K, inputs);
}

Val Stream::score(Val step, Val products, const Bindings &inputs) {
  auto compute = [&](Value wanted) -> Vals {
    if (wanted == chain.inner)
      return {products};
    Bindings known;
    known[chain.inner] = products;
    for (auto input : inputs)
      known.insert(input);
    requestInputs(kernel, chain, wanted, scores, locate(step), Axis::K, known);
    return evaluate(kernel, wanted, known, /*rough=*/true);
  };
  if (!chain.hasHoles())
    return compute(unscaled)[0];
  return e.branch(
      job.solid, [&] { return compute(unscaled); },
      [&] { return compute(chain.window.getGeneral()); })[0];
}

Val Stream::exponentiate(Val masked) {
  // Past this, rounding the scaled peak would cost bits that a weight has.
  constexpr double kLarge = 0x1p12;
  Val &peak = state[1];
  Vals rows = mapElements(
      kernel, {peak, e.emit<tile::ReduceOp>(row, Combiner::Max, masked), scale},
      [](ArrayRef<Val> x) -> Vals {
        Val most = combine(Combiner::Max, x[0], x[1]),
            base = select(equal(most, -double(INFINITY)), most.like(0), most),
            rate = x[2] * std::numbers::log2e, offset = -(base * rate);
        return {most,   exp2((x[0] - base) * rate),
                base,   rate,
                offset, offset.emitter().emit<math::AbsFOp>(offset) > kLarge};
      });
  peak = rows[0];
  shrink = rows[1];
  Val offset = rows[4];
  e.when(e.emit<tile::ExtremeOp>(Combiner::Max, rows[5]),
         Carried(masked, offset), [&] {
           masked = mapElements(kernel, {masked, rows[2]}, [](ArrayRef<Val> x) {
             return Vals{x[0] - x[1]};
           })[0];
           offset = kernel.zeros(row);
         });
  return mapElements(kernel, {masked, rows[3], offset}, [](ArrayRef<Val> x) {
    return Vals{exp2(fma(x[0], x[1], x[2]))};
  })[0];
}

Val Stream::weigh(Val step, Val products, const Bindings &inputs) {
  Val weights = job.hide(kernel, chain, {score(step, products, inputs)},
                         along(locate(step), Axis::K).to(e.getI32Type()),
                         window, layout.endsFlush)[0];
  if (chain.peak)
    weights = exponentiate(weights);
  if (!chain.total)
    return weights;
  Val &total = state.back();
  Vals terms = {
      total, e.emit<tile::ReduceOp>(total.getType(), Combiner::Add, weights)};
  if (chain.peak)
    terms.push_back(shrink);
  total = mapElements(kernel, terms, [](ArrayRef<Val> x) {
    return Vals{x.size() == 2 ? x[0] + x[1] : fma(x[0], x[2], x[1])};
  })[0];
  return weights;
}

void Stream::rescale() {
  if (chain.peak)
    getSums() = mapElements(kernel, {getSums(), shrink}, [](ArrayRef<Val> x) {
      return Vals{x[0] * x[1]};
    })[0];
}

Val Stream::round(Val weights) {
  return mapElements(kernel, weights, [&](ArrayRef<Val> x) {
    return Vals{x[0].to(chain.outer.getLhs().getType())};
  })[0];
}

void Stream::finishReductions() {
  if (chain.total)
    state.back() = e.emit<tile::ReduceOp>(row, Combiner::Add, state.back());
  if (chain.peak) {
    // The weights of a row with no finite score are NaN.
    Val empty = mapElements(kernel, state[1], [](ArrayRef<Val> x) {
      return Vals{equal(x[0], -double(INFINITY))};
    })[0];
    e.when(e.emit<tile::ExtremeOp>(Combiner::Max, empty), Carried(state), [&] {
      for (Val &sum : state)
        if (&sum != &state[1])
          sum = mapElements(kernel, {sum, empty}, [](ArrayRef<Val> x) {
            return Vals{select(x[1], x[0].like(NAN), x[0])};
          })[0];
    });
    state[1] = mapElements(kernel, {state[1], scale}, [](ArrayRef<Val> x) {
      return Vals{x[0] * x[1]};
    })[0];
  }
}

void Stream::finish(const Outlet &outlet, Multiply multiply) {
  finishReductions();
  Coord at = job.origin.moved(Axis::M, tile.row);
  along(at, Axis::K) = kernel.index(0);
  if (kernel.op.getPartial()) {
    for (auto [output, value] : llvm::enumerate(state))
      storeOutput(kernel, output, value, at);
    return;
  }

  // The last product first, and then what is the same in a whole row.
  Bindings done;
  for (auto [reduction, value] : llvm::zip(chain.getReductions(), state))
    done[reduction] = value;
  ValueRange outputs = kernel.op.getBody()->getTerminator()->getOperands();
  for (size_t count = chain.countStatistics();
       count && !kernel.outputs[outputs.size() - 1].follows(Axis::N); --count) {
    Bindings known;
    for (auto reduction : llvm::drop_begin(done))
      known.insert(reduction);
    requestInputs(kernel, chain, outputs.back(), row, at, Axis::N, known);
    storeOutput(kernel, outputs.size() - 1,
                evaluate(kernel, outputs.back(), known)[0], at);
    outputs = outputs.drop_back();
  }
  for (auto [number, tail, rhs] : llvm::enumerate(chain.tails, layout.tails)) {
    tile::FragmentType type = tile::getFragmentType(done.front().second);
    requestInputs(kernel, chain, tail.getLhs(), type, at, Axis::N, done);
    Val lhs = evaluate(kernel, tail.getLhs(), done)[0];
    if (int64_t depth = kernel.traits.inputs[rhs.input].ownK;
        depth < rhs.height)
      lhs = e.emit<tile::MaskOp>(lhs, e.i32(depth), 1,
                                 e.zero(tail.getLhs().getType()));
    done.clear();
    done[tail] = multiply(number, lhs, type.with(layout.rows, rhs.width));
  }

  int64_t across = tile.whole.getColumns() / tile.chunk.getColumns();
  for (int64_t chunk = 0; chunk < tile.chunks; ++chunk) {
    Bindings known;
    for (auto [value, whole] : done)
      known.insert(
          {value, known.empty()
                      ? tile.slice(whole, e.i32(chunk))[0]
                      : kernel.create<tile::SliceOp>(
                            TypeRange(tile.chunk.with(ChunkLayout::kRows, 1)),
                            ValueRange(whole), e.i32(chunk / across))[0]});
    requestInputs(kernel, chain, outputs, tile.chunk,
                  tile.locate(job.origin, e.i32(chunk)), Axis::N, known);
    outlet.store(job.origin, e.i32(chunk), evaluate(kernel, outputs, known));
  }
}
