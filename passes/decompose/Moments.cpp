//===- Moments.cpp - A mean and a variance that do not cancel -------------===//

#include "passes/decompose/Moments.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/Support/SaveAndRestore.h"

#include <cfloat>

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::decomposing;

using arith::CmpFPredicate;

static Value getEvenShare(Algebra &a, Value x) {
  return a.map([](Element n) { return n.like(1) / n; }, a.count(x));
}

/// A finite number near the sum of `x` times `shares`.
static Value guessMean(Algebra &a, Value x, Value shares) {
  double most = a.wide.isF64() ? DBL_MAX : FLT_MAX;
  return a.map(
      [&](Element sum) {
        Element low = sum.apply<arith::MinimumFOp>(sum, sum.like(most));
        return low.apply<arith::MaximumFOp>(low, low.like(-most));
      },
      a.sum(a.map(std::multiplies(), x, shares)));
}

/// A power of two for the differences from `guess`. With it, their squares
/// overflow only if the variance does, and not for the guess's last bits.
static Value getShrink(Algebra &a, Value guess) {
  int half = (a.wide.isF64() ? DBL_MAX_EXP : FLT_MAX_EXP) / 2;
  return a.map(
      [&](Element mean) {
        return mean.then<math::AbsFOp>()
            .compare(CmpFPredicate::OGT, mean.like(std::ldexp(1, half - 4)))
            .select(mean.like(std::ldexp(1, -half)), mean.like(1));
      },
      guess);
}

/// From the mean square of the differences, which were shrunk.
static Value getVariance(Algebra &a, Value rest, Value power, Value shrink) {
  return a.map(
      [](Element mean, Element own, Element by) {
        Element zero = own.like(0), excess = own - square(mean * by),
                back = by.like(1) / by;
        Element spread =
            own.compare(CmpFPredicate::UEQ, own.like(INFINITY))
                .select(own, excess.apply<arith::MaximumFOp>(excess, zero));
        // An infinite element leaves an infinite rest, and no variance.
        return spread * back * back + mean * zero;
      },
      rest, power, shrink);
}

Moments Moments::take(Algebra &a, Value x) {
  x = a.widen(x);
  Value guess = guessMean(a, x, getEvenShare(a, x));
  Value near = a.map(std::minus(), x, guess), rest = a.mean(near),
        shrink = getShrink(a, guess);
  Value power = a.mean(a.map(
      [](Element d, Element by) { return square(d * by); }, near, shrink));
  return {guess, rest, getVariance(a, rest, power, shrink), near};
}

/// Of all elements, from those of `parts` that have these `shares` of them.
static Moments merge(Algebra &a, const Moments &parts, Value shares) {
  Value guess = guessMean(a, parts.guess, shares), shrink = getShrink(a, guess);
  auto weigh = [&](auto term) {
    return a.sum(a.map(
        [&](Element own, Element rest, Element variance, Element mean,
            Element by, Element share) {
          return term(own - mean + rest, variance, by) * share;
        },
        parts.guess, parts.rest, parts.variance, guess, shrink, shares));
  };
  Value rest = weigh([](Element d, Element, Element) { return d; }),
        power = weigh([](Element d, Element variance, Element by) {
          return square(d * by) + variance * by * by;
        });
  return {guess, rest, getVariance(a, rest, power, shrink)};
}

namespace {
/// A row-major tensor, one of whose reduced dimensions is cut to a length.
struct Chunks {
  Extents sizes;
  SmallVector<int64_t> reduced;
  int64_t cut, length;

  /// False if one row op serves as well, or nothing does.
  bool choose();
  Moments take(Algebra &a, Value x) const;

private:
  int64_t getSize(int64_t dim) const { return *getConstant(sizes[dim]); }
  /// The volume of the reduced dimensions that are not cut.
  int64_t countOthers() const {
    int64_t count = 1;
    for (int64_t dim : reduced)
      count *= dim == cut ? 1 : getSize(dim);
    return count;
  }
  /// Those of `count` chunks of `each` elements, from `first` on. All that are
  /// to be merged lie in one row.
  Moments takeEach(Algebra &a, Value x, int64_t first, int64_t count,
                   int64_t each) const;
};
} // namespace

bool Chunks::choose() {
  // A chunk's moments take as many bytes as six of its elements may.
  constexpr int64_t kShortest = 32, kRow = 4096, kLongRow = 16384,
                    kColumn = 256, kLongColumn = 512;
  int64_t last = std::ssize(sizes) - 1;
  while (reduced.size() > 1 && reduced.back() == last &&
         reduced.end()[-2] == last - 1 && getSize(last) < kColumn / 2) {
    AffineExpr inner = sizes.pop_back_val();
    sizes.back() = multiply(sizes.back(), inner);
    reduced.pop_back();
    --last;
  }
  bool isRow = reduced.back() == last && getSize(last) >= kShortest;
  cut = isRow ? last : *llvm::max_element(reduced, [&](int64_t x, int64_t y) {
    return getSize(x) < getSize(y);
  });
  length = getSize(cut);
  if (length <= (isRow ? kLongRow : kLongColumn))
    return length >= kShortest && reduced.size() > 1;
  // Chunks of one length need one kernel less.
  int64_t most = isRow ? kRow : kColumn;
  for (length = most; length >= most / 4; length -= isRow ? 8 : 1)
    if (getSize(cut) % length == 0)
      return true;
  length = most;
  return true;
}

Moments Chunks::takeEach(Algebra &a, Value x, int64_t first, int64_t count,
                         int64_t each) const {
  auto number = [&](int64_t n) { return a.b.getAffineConstantExpr(n); };
  Extents offsets(sizes.size(), number(0)), part = sizes;
  offsets[cut] = number(first);
  part[cut] = number(count * each);
  x = a.shapes.slice(a.b, x, offsets, SmallVector<int64_t>(sizes.size(), 1),
                     part, getShape(part));
  part[cut] = number(count);
  Extents split = part;
  split[cut] = number(each);
  if (count > 1)
    split.insert(split.begin() + cut, number(count));
  llvm::SaveAndRestore along(a.dims, SmallVector<int64_t>{cut + (count > 1)});
  Moments own = Moments::take(a, a.shapes.reshape(a.b, x, split));

  auto order = llvm::to_vector(llvm::seq(std::ssize(sizes)));
  std::stable_partition(order.begin(), order.end(), [&](int64_t dim) {
    return !llvm::is_contained(reduced, dim);
  });
  Extents rows = applyPermutation(part, order);
  rows.pop_back_n(reduced.size());
  rows.push_back(number(count * countOthers()));
  for (Value *field : {&own.guess, &own.rest, &own.variance})
    *field =
        a.shapes.reshape(a.b,
                         a.shapes.create<TransposeOp>(
                             a.b, a.shapes.reshape(a.b, *field, part), order),
                         rows);
  return own;
}

Moments Chunks::take(Algebra &a, Value x) const {
  int64_t count = getSize(cut) / length, left = getSize(cut) % length,
          whole = count * countOthers();
  x = a.shapes.reshape(a.b, x, sizes);
  Moments parts = takeEach(a, x, 0, count, length);
  SmallVector<int64_t> shape(getTensorType(parts.guess).getShape());
  int64_t last = std::ssize(shape) - 1;
  llvm::SaveAndRestore along(a.dims, SmallVector<int64_t>{last});
  if (!left)
    return merge(a, parts, getEvenShare(a, parts.guess));

  Moments ends = takeEach(a, x, count * length, 1, left);
  shape[last] += countOthers();
  for (auto field : {&Moments::guess, &Moments::rest, &Moments::variance})
    parts.*field =
        a.shapes.create<ConcatOp>(a.b, RankedTensorType::get(shape, a.wide),
                                  ValueRange{parts.*field, ends.*field}, last);
  auto total = double(getSize(cut) * countOthers());
  Value shares = a.map(
      [&](Element number) {
        auto share = [&](int64_t elements) {
          return number.like(
              a.b.getFloatAttr(a.wide, double(elements) / total));
        };
        return number
            .apply<arith::CmpIOp>(arith::CmpIPredicate::slt, number,
                                  number.like(double(whole)))
            .select(share(length), share(left));
      },
      a.shapes.countAlong(a.b, a.b.getAffineConstantExpr(0),
                          a.b.getAffineConstantExpr(shape[last]), 0, 1));
  return merge(a, parts, shares);
}

Moments Moments::takeInChunks(Algebra &a, Value x) {
  // Fewer elements stay in L2 from one pass to the next.
  constexpr int64_t kMany = 1 << 19;
  Extents sizes = a.shapes.getSizes(x);
  Chunks chunks{sizes, a.dims};
  llvm::sort(chunks.reduced);
  if (a.dims.empty() ||
      getConstant(a.shapes.getVolume(x)).value_or(0) < kMany ||
      !chunks.choose())
    return take(a, x);
  Moments all = chunks.take(a, x);
  for (int64_t dim : a.dims)
    sizes[dim] = a.b.getAffineConstantExpr(1);
  for (Value *field : {&all.guess, &all.rest, &all.variance})
    *field = a.shapes.reshape(a.b, *field, sizes);
  return all;
}
