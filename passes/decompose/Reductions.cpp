//===- Reductions.cpp - Reductions, running sums and padding --------------===//

#include "passes/decompose/Algebra.h"
#include "passes/decompose/Decompose.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::decomposing;

using arith::CmpFPredicate, arith::CmpIPredicate;

template <Combiner Kind>
static Results reduce(Algebra &a) {
  Type own = getElementTypeOrSelf(a.inputs[0]);
  return {a.reduce(Kind, a.inputs[0], a.dims,
                   llvm::is_contained(a.resultElements, own) ? own : Type())};
}

static Results mean(Algebra &a) { return {a.mean(a.inputs[0])}; }

/// An empty maximum is below 1, and an empty minimum above 0.
template <Combiner Kind>
static Results vote(Algebra &a) {
  Value ones =
      a.map([&](Element x) { return x.apply<arith::UIToFPOp>(a.wide, x); },
            a.inputs[0]);
  return {
      a.map([](Element x) { return x.compare(CmpFPredicate::OGT, x.like(0)); },
            a.reduce(Kind, ones))};
}

static Results logSumExp(Algebra &a) {
  Value x = a.widen(a.inputs[0]);
  Value shift = a.map(
      [](Element peak) {
        return peak.then<math::AbsFOp>()
            .compare(CmpFPredicate::OLT, peak.like(INFINITY))
            .select(peak, peak.like(0));
      },
      a.reduce(Combiner::Max, x));
  Value total = a.sum(a.map(
      [](Element own, Element by) { return (own - by).then<math::ExpOp>(); }, x,
      shift));
  return {a.map(
      [](Element sum, Element by) { return sum.then<math::LogOp>() + by; },
      total, shift)};
}

template <Combiner Kind>
static Results findExtreme(Algebra &a) {
  Value x = a.inputs[0], extreme = a.reduce(Kind, x);
  Extents sizes = a.shapes.getSizes(x);
  for (auto [dim, size] : llvm::enumerate(sizes))
    if (!llvm::is_contained(a.dims, int64_t(dim)))
      size = a.b.getAffineConstantExpr(1);
  Value places = a.shapes.reshape(
      a.b,
      a.shapes.countAlong(a.b, a.b.getAffineConstantExpr(0),
                          getVolume(sizes, a.b.getContext()), 0, 1),
      sizes);
  auto keepHits = [](Element own, Element best, Element place) {
    // Only NaN is unordered with itself, and then the extreme is NaN too.
    Element hit =
        own.getType().isInteger()
            ? own.apply<arith::CmpIOp>(CmpIPredicate::eq, own, best)
            : own.apply<arith::OrIOp>(own.compare(CmpFPredicate::OEQ, best),
                                      own.compare(CmpFPredicate::UNO, own));
    return hit.select(place,
                      place.like(getIdentity(Combiner::Min, place.getType())));
  };
  return {a.reduce(Combiner::Min, a.map(keepHits, x, extreme, places)),
          extreme};
}

static Results runningSum(Algebra &a) {
  Value x = a.inputs[0];
  for (int64_t dim : a.dims) {
    Extents shape = a.shapes.getSizes(x), sizes = shape;
    sizes.insert(sizes.begin() + dim, a.b.getAffineConstantExpr(1));
    auto count = [&](size_t along) {
      return a.shapes.countAlong(a.b, a.b.getAffineConstantExpr(0), shape[dim],
                                 along, sizes.size());
    };
    Value terms = a.map(
        [](Element term, Element end, Element place) {
          return end.apply<arith::CmpIOp>(CmpIPredicate::sle, place, end)
              .select(term, term.like(0));
        },
        a.shapes.reshape(a.b, x, sizes), count(dim), count(dim + 1));
    x = a.shapes.reshape(a.b, a.reduce(Combiner::Add, terms, dim + 1), shape);
  }
  return {x};
}

Value bmm::viewAsTable(ImplicitLocOpBuilder &b, ShapeAnalysis &shapes,
                       Value tensor, ArrayRef<int64_t> dims) {
  Extents sizes = shapes.getSizes(tensor), spread;
  SmallVector<int64_t> order(dims.size());
  for (auto [dim, size] : llvm::enumerate(sizes)) {
    if (size_t at = llvm::find(dims, dim) - dims.begin(); at < dims.size()) {
      order[at] = std::ssize(spread);
      spread.append({size, b.getAffineConstantExpr(1)});
    } else {
      spread.push_back(size);
    }
    order.push_back(std::ssize(spread) - 1);
  }
  return shapes.create<TransposeOp>(b, shapes.reshape(b, tensor, spread),
                                    order);
}

static Results pad(Algebra &a) {
  Extents sizes = a.shapes.getSizes(a.inputs[0]), padded = sizes;
  size_t rank = sizes.size(), count = a.dims.size();
  Value filling = a.shapes.reshape(a.b, a.inputs[1], {});
  SmallVector<Value> inputs = {viewAsTable(a.b, a.shapes, a.inputs[0], a.dims),
                               filling};
  for (auto [at, dim] : llvm::enumerate(a.dims)) {
    padded[dim] = sizes[dim] + a.sizes[2 * at] + a.sizes[2 * at + 1];
    if (getConstant(padded[dim]).value_or(0) < 0)
      return {};
    inputs.push_back(
        a.shapes.countAlong(a.b, -a.sizes[2 * at], padded[dim], dim, rank));
  }
  if (count == 0)
    return {a.inputs[0]};
  return {a.shapes.map(
      a.b, getShape(padded), inputs,
      [&](ValueRange all) {
        return LookupOp::create(a.b, all[1].getType(), all[0],
                                all.drop_front(2),
                                /*wrap=*/false, all[1]);
      },
      unsigned(count))};
}

ArrayRef<Decomposition> decomposing::getReductions() {
  constexpr int kNumbers = Decomposition::Floats | Decomposition::Integers;
  static const Decomposition all[] = {
      {"sum", reduce<Combiner::Add>, 1, 0, kNumbers},
      {"max", reduce<Combiner::Max>, 1, 0, kNumbers},
      {"min", reduce<Combiner::Min>, 1, 0, kNumbers},
      {"mean", mean},
      {"logsumexp", logSumExp},
      {"any", vote<Combiner::Max>, 1, 0, Decomposition::Booleans},
      {"all", vote<Combiner::Min>, 1, 0, Decomposition::Booleans},
      {"argmax", findExtreme<Combiner::Max>, 1, 0, kNumbers},
      {"argmin", findExtreme<Combiner::Min>, 1, 0, kNumbers},
      {"cumsum", runningSum, 1, 0, kNumbers},
      {"pad", pad, 2, 0, Decomposition::Anything, 2}};
  return all;
}
