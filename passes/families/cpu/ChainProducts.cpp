//===- ChainProducts.cpp - The two products of a chain on the CPU ---------===//

#include "passes/families/cpu/Chain.h"
#include "passes/families/cpu/Layout.h"
#include "passes/lower/Memory.h"
#include "passes/lower/cpu/Vectors.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::cpu;

Val ChainScratch::locate(ChainLayout::Matrix matrix, Term row,
                         Term column) const {
  Emitter &e = base.emitter();
  Val offset = e.constant(e.getI64IntegerAttr(matrix.offset));
  return advance(base,
                 offset + offset.like(double(matrix.pitch)) * row + column,
                 e.getF32Type());
}

Val ChainScratch::load(ChainLayout::Matrix matrix, Term row,
                       Term column) const {
  return loadVector(locate(matrix, row, column), base.emitter().getF32Type(),
                    lanes);
}

void ChainScratch::store(ChainLayout::Matrix matrix, Term row, Term column,
                         Val vector) const {
  storeVector(locate(matrix, row, column), vector);
}

std::pair<Operand, Coord> ChainProducts::locate(Factor factor, Val row) const {
  const ChainTraits &chain = *kernel.traits.chain;
  Operand operand = kernel.inputs[chain.factors[factor]];
  Axis axis = factor == Queries ? Axis::M : Axis::K;
  Coord at = origin;
  along(at, axis) = min(row, kernel.size(axis) - 1);
  if (factor != Queries && chain.rows[factor - 1]) {
    Val number =
        loadRun(kernel, kernel.inputs[*chain.rows[factor - 1]], at, axis, 1)[0];
    operand.base = advance(operand.base,
                           number.to(e.getI64Type()) * operand.tableStrides[0],
                           operand.getStoredType());
    AccessAttr table = operand.access;
    operand.access = AccessAttr::get(
        e.getContext(), table.getElement(), table.getStrides(),
        table.getVector(), table.getTerms(), table.getSiblings(), table.getAs(),
        table.getFold(), /*mapped=*/false, /*iota=*/false,
        /*indexed=*/{}, table.getOwnN(), table.getOwnK(), GroupsAttr(),
        RemapAttr());
  }
  return {operand, at};
}

Val ChainProducts::read(Factor factor, Val row, int64_t column) const {
  auto [operand, at] = locate(factor, row);
  int64_t length = factor == Values ? layout.columns : layout.depth;
  Loops own = kernel;
  along(own.sizes, Axis::N) = kernel.index(length);
  Val run;
  own.withinBounds(Axis::M, [&] {
    run =
        loadRun(own, operand, at.moved(Axis::N, column), Axis::N, layout.lanes)
            .to(e.getF32Type());
  });
  if (column + layout.lanes <= length)
    return run;
  return select(getMask(kernel.index(length - column), layout.lanes), run, 0);
}

void ChainProducts::packQueries(Val rows) const {
  e.loop(0, rows, 1, [&](Val row) {
    for (int64_t column = 0; column < layout.depth; column += layout.lanes)
      scratch.store(layout.queries, row, column,
                    read(Queries, along(origin, Axis::M) + row, column));
  });
}

void ChainProducts::packKeys(Val key, Val offset) const {
  int64_t lanes = layout.lanes;
  if (auto [keys, at] = locate(Keys, key); keys.isUnit(Axis::K))
    return e.loop(0, kernel.index(layout.depth), 1, [&](Val term) {
      kernel.withinBounds(Axis::N, [&] {
        scratch.store(layout.keys, term, offset,
                      loadRun(kernel, keys, at.moved(Axis::N, term), Axis::K,
                              lanes, /*insideK=*/false)
                          .to(e.getF32Type()));
      });
    });
  // Rows of any type and stride become plain ones, so that one transpose
  // serves.
  e.loop(0, kernel.index(lanes), 1, [&](Val row) {
    for (int64_t column = 0; column < layout.depth; column += lanes)
      scratch.store(layout.keys, kernel.index(column) + row, offset,
                    read(Keys, key + row, column));
  });
  e.loop(0, kernel.index(layout.depth), lanes, [&](Val top) {
    Vals square;
    for (int64_t row : llvm::seq(lanes))
      square.push_back(scratch.load(layout.keys, top + row, offset));
    for (auto [row, vector] : llvm::enumerate(transpose(square)))
      scratch.store(layout.keys, top + row, offset, vector);
  });
}

void ChainProducts::packStep(KeyRange step) const {
  if (layout.inPlace)
    return;
  int64_t width = kernel.schedule.tile.n;
  Val count = step.end - step.begin;
  e.loop(0, ceilDiv(count, width) * width, layout.lanes,
         [&](Val offset) { packKeys(step.begin + offset, offset); });
  e.loop(0, count, 1, [&](Val offset) {
    for (int64_t column = 0; column < layout.columns; column += layout.lanes)
      scratch.store(layout.values, offset, column,
                    read(Values, step.begin + offset, column));
  });
}

Vals ChainProducts::multiply(ChainLayout::Matrix lhs, Val row, KeyRange terms,
                             int64_t vectors,
                             function_ref<Val(Val, int64_t)> rhs) const {
  Type f32 = e.getF32Type();
  int64_t rows = kernel.schedule.tile.m;
  Vals sums(rows * vectors, e.zero(VectorType::get(layout.lanes, f32)));
  e.loop(terms.begin, terms.end, 1, Carried(sums), [&](Val term) {
    Vals right;
    for (int64_t n : llvm::seq(vectors))
      right.push_back(rhs(term, n * layout.lanes));
    for (int64_t m : llvm::seq(rows)) {
      Val left =
          splat(load(scratch.locate(lhs, row + m, term), f32), layout.lanes);
      for (int64_t n : llvm::seq(vectors))
        sums[m * vectors + n] = fma(left, right[n], sums[m * vectors + n]);
    }
  });
  return sums;
}

void ChainProducts::scoreInPlace(Val row, Val start, KeyRange keys) const {
  // Each key's sums are stored apart, and a vector of keys is then added up.
  int64_t lanes = layout.lanes, rows = kernel.schedule.tile.m;
  e.loop(keys.begin, keys.end, lanes, [&](Val first) {
    e.loop(0, kernel.index(lanes), 1, [&](Val lane) {
      Val key = start + first + lane;
      auto [values, at] = locate(Values, key);
      for (int64_t column = 0;
           values.isUnit(Axis::N) && column < layout.columns;
           column +=
           CpuLayout::kLineBytes / getByteWidth(values.getStoredType()))
        prefetch(values.getAddress(at.moved(Axis::N, column)));

      Vals sums(rows, e.zero(VectorType::get(lanes, e.getF32Type())));
      for (int64_t column = 0; column < layout.depth; column += lanes) {
        Val terms = read(Keys, key, column);
        for (auto [m, sum] : llvm::enumerate(sums))
          sum = fma(scratch.load(layout.queries, row + m, column), terms, sum);
      }
      for (auto [m, sum] : llvm::enumerate(sums))
        scratch.store(layout.keys, m, lane * lanes, sum);
    });
    e.loop(0, kernel.index(rows), 1, [&](Val m) {
      Vals sums;
      for (int64_t lane : llvm::seq(lanes))
        sums.push_back(scratch.load(layout.keys, m, lane * lanes));
      scratch.store(layout.scores, m, first, sumLanes(sums));
    });
  });
}

void ChainProducts::score(Val row, Val start, KeyRange keys) const {
  const MNK &tile = kernel.schedule.tile;
  int64_t width = layout.inPlace ? layout.lanes : tile.n,
          vectors = width / layout.lanes;
  keys = {(keys.begin - start) / width * width, keys.end - start};
  if (layout.inPlace)
    return scoreInPlace(row, start, keys);
  e.loop(keys.begin, keys.end, width, [&](Val first) {
    Vals sums = multiply(
        layout.queries, row, {kernel.index(0), kernel.index(layout.depth)},
        vectors, [&](Val term, int64_t column) {
          return scratch.load(layout.keys, term, first + column);
        });
    for (auto [number, sum] : llvm::enumerate(sums))
      scratch.store(layout.scores, number / vectors,
                    first + number % vectors * layout.lanes, sum);
  });
}

void ChainProducts::weigh(Val row, Val start, KeyRange keys) const {
  int64_t lanes = layout.lanes, width = kernel.schedule.tile.n;
  for (int64_t first = 0; first < layout.columns; first += width) {
    int64_t vectors =
        llvm::divideCeil(std::min(width, layout.columns - first), lanes);
    Vals sums = multiply(
        layout.scores, kernel.index(0), {keys.begin - start, keys.end - start},
        vectors, [&](Val term, int64_t column) {
          return layout.inPlace
                     ? read(Values, start + term, first + column)
                     : scratch.load(layout.values, term, first + column);
        });
    for (auto [number, sum] : llvm::enumerate(sums)) {
      int64_t m = int64_t(number) / vectors,
              column = first + int64_t(number) % vectors * lanes;
      scratch.store(layout.sums, row + m, column,
                    fma(scratch.load(layout.sums, row + m, column),
                        scratch.load(layout.shrinks, m), sum));
    }
  }
}
