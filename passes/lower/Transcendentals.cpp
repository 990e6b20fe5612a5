//===- Transcendentals.cpp - Math functions, in line ----------------------===//
//
// All work on vectors. Coefficients that are not
// Taylor's are minimax fits over the stated range.
//
//===----------------------------------------------------------------------===//

#include "passes/lower/Transcendentals.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace mlir::bmm;
using std::numbers::log2e;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

/// ln 2 in two parts. The first has few bits, so its multiples are exact.
constexpr double kLn2High = 0.693145751953125, kLn2Low = 1.4286068203094173e-6;

namespace {

/// The binary format of a float value.
struct Format {
  explicit Format(Val x)
      : wide(x.getElementType().isF64()), fraction(wide ? 52 : 23),
        bias(wide ? 1023 : 127), real(x.getElementType()),
        bits(x.emitter().getIntegerType(wide ? 64 : 32)) {}

  Val getPowerOfTwo(Val exponent) const {
    return ((exponent + bias) << fraction).bitcast(real);
  }

  bool wide;
  int fraction, bias;
  Type real, bits;
};

} // namespace

/// c[0] + c[1] x + c[2] x^2 + ...
static Val polynomial(Val x, ArrayRef<double> c) {
  Val sum = x.like(c.back());
  for (double coefficient : llvm::reverse(c.drop_back()))
    sum = fma(sum, x, coefficient);
  return sum;
}

static Val magnitude(Val x) { return x.emitter().emit<math::AbsFOp>(x); }

static Val withSignOf(Val x, Val sign) {
  return x.emitter().emit<math::CopySignOp>(x, sign);
}

/// Both keep a NaN.
static Val atMost(Val x, double bound) {
  return select(x > bound, x.like(bound), x);
}
static Val atLeast(Val x, double bound) {
  return select(x < bound, x.like(bound), x);
}

/// (n, p) with e^x = 2^n (1 + p), for an `x` of moderate size.
static std::pair<Val, Val> reduceExp(Val x, const Format &format) {
  // Adding this leaves the nearest integer in the low bits.
  Val magic = x.like(std::ldexp(1.5, format.fraction));
  Val shifted = fma(x, log2e, magic), n = shifted - magic;
  Val r = fma(n, -kLn2Low, fma(n, -kLn2High, x));
  SmallVector<double> taylor = {0.5};
  for (int power = 3; power <= (format.wide ? 13 : 7); ++power)
    taylor.push_back(taylor.back() / power);
  return {shifted.bitcast(format.bits) - magic.bitcast(format.bits),
          fma(r * r, polynomial(r, taylor), r)};
}

Val precise::decay(Val x) {
  constexpr double kLeast = -87;
  Format format(x);
  auto [n, p] = reduceExp(atLeast(x, kLeast), format);
  Val power = format.getPowerOfTwo(n);
  return select(x < kLeast, x.like(0), fma(p, power, power));
}

Val precise::exp(Val x) {
  Format format(x);
  double bound = format.wide ? 750 : 105;
  auto [n, p] = reduceExp(atLeast(atMost(x, bound), -bound), format);
  // In two steps, so that the result can be subnormal or infinite.
  // A product that underflows takes some CPUs a hundred clocks; one by 0 does
  // not.
  Val half = n >> 1, last = format.getPowerOfTwo(n - half);
  return (p + 1) * format.getPowerOfTwo(half) *
         select(x < -bound, last.like(0), last);
}

Val precise::log(Val x) {
  Format format(x);
  Val subnormal = x < std::ldexp(1, 1 - format.bias);
  Val bits = select(subnormal, x * std::ldexp(1, format.fraction), x)
                 .bitcast(format.bits);
  // x = 2^n (1 + f), with 1 + f from sqrt(1/2) to sqrt(2).
  Val exponent =
      (bits - x.like(std::numbers::sqrt2 / 2).bitcast(format.bits)) >>
      format.fraction;
  Val f = (bits - (exponent << format.fraction)).bitcast(format.real) - 1;
  Val n = exponent.to(x.emitter().getI32Type()).to(format.real) -
          select(subnormal, x.like(format.fraction), 0);

  // log(1 + f) = 2 atanh(s) = f - s (f - 2/3 s^2 - 2/5 s^4 - ...)
  Val s = f / (f + 2), z = s * s;
  SmallVector<double> series;
  for (int power = 3; power <= (format.wide ? 23 : 9); power += 2)
    series.push_back(2.0 / power);
  Val correction = s * fma(z, polynomial(z, series), -f);
  Val result = fma(n, kLn2High, f + fma(n, kLn2Low, correction));

  Val special = select(equal(x, 0), x.like(-kInfinity), kNaN);
  return select(x > 0, select(x < kInfinity, result, x), special);
}

/// t = e^2|x| - 1, free of cancellation. tanh |x| is t / (t + 2).
static Val getTanhTerm(Val x) {
  Format format(x);
  auto [n, p] = reduceExp(atMost(magnitude(x), 20) * 2, format);
  Val scale = format.getPowerOfTwo(n);
  return fma(scale, p, scale - 1);
}

Val precise::tanh(Val x) {
  Val t = getTanhTerm(x);
  return withSignOf(t / (t + 2), x);
}

Val precise::erf(Val x) {
  // erf(x) / x - 1 in x^2 on [0, 1], and log erfc(x) on [1, 4].
  constexpr double kNear[] = {0.128379166,   -0.37612626,   0.112836003,
                              -0.0268544462, 0.00518953661, -0.000802085211,
                              7.88915349e-05};
  constexpr double kFar[] = {0.000188036793, -1.12957835,    -0.633219898,
                             -0.108418547,   0.0252082404,   -0.00420455588,
                             0.000441335229, -2.16867575e-05};
  Val size = magnitude(x);
  Format format(x);
  auto [n, p] = reduceExp(polynomial(atMost(size, 4), kFar), format);
  Val far = withSignOf(fma(p + 1, -format.getPowerOfTwo(n), 1), x);
  return select(size > 1, far, fma(x, polynomial(x * x, kNear), x));
}

Val precise::onePlusErf(Val x) {
  // log2 erfc(x) / x on [0, 4], and 2^x on [-1/2, 1/2].
  constexpr double kTail[] = {-1.62791,       -0.918391596,   -0.148621904,
                              0.0286128017,   -0.00124546725, -0.00116357528,
                              0.000332937896, -3.01543402e-05};
  constexpr double kPower[] = {
      1, 0.693146978, 0.240222421, 0.0555073371, 0.00967151259, 0.00132647382};
  Format format(x);
  Val size = atMost(magnitude(x), 4), slope = polynomial(size, kTail),
      magic = x.like(0x1.8p23 + format.bias), shifted = fma(size, slope, magic),
      power = (shifted.bitcast(format.bits) << format.fraction)
                  .bitcast(format.real);
  Val tail = polynomial(fma(size, slope, magic - shifted), kPower) *
             select(equal(size, 4), x.like(0), power);
  return select(x < 0, tail, x.like(2) - tail);
}

/// (n, r) with x = n pi/2 + r, modulo a whole turn, for any x. Each piece of
/// 2/pi has 29 bits, so that its product with an f32 is exact in f64.
static Vals reduceLargeAngle(Val x) {
  constexpr double kPieces[] = {0x1.45f306d000000p-1,   0x1.9391054000000p-30,
                                0x1.4fe13ab000000p-59,  0x1.d1f534d000000p-88,
                                0x1.b81b6c5000000p-117, 0x1.5993c40000000p-148,
                                0x1.c820ff2000000p-175};
  Emitter &e = x.emitter();
  Val wide = x.to(e.getF64Type()), n = wide.like(0), rest = n;
  for (double piece : kPieces) {
    Val term = wide * piece;
    rest = rest + fma(e.emit<math::RoundEvenOp>(term * 0.25), -4, term);
    Val whole = e.emit<math::RoundEvenOp>(rest);
    n = n + whole;
    rest = rest - whole;
  }
  return {n.to(e.getF32Type()),
          (rest * (std::numbers::pi / 2)).to(e.getF32Type())};
}

/// The sine of `x` plus so many `quarters` of a turn.
static Val getSine(Val x, int quarters) {
  constexpr double kHalfPi[] = {0x1.921fb6p+0, -0x1.777a5cp-25,
                                -0x1.ee59dap-50};
  constexpr double kSine[] = {-1.0 / 6, 1.0 / 120, -1.0 / 5040, 1.0 / 362880};
  constexpr double kCosine[] = {1,          -0.5,        1.0 / 24,
                                -1.0 / 720, 1.0 / 40320, -1.0 / 3628800};
  Emitter &e = x.emitter();
  Val magic = x.like(0x1.8p23), n = fma(x, 2 / std::numbers::pi, magic) - magic,
      r = x, large = magnitude(x) > 0x1p16;
  for (double part : kHalfPi)
    r = fma(n, -part, r);
  e.when(anyOf(large), Carried(n, r), [&] {
    Vals exact = reduceLargeAngle(x);
    n = select(large, exact[0], n);
    r = select(large, exact[1], r);
  });
  Val turn = (n + magic).bitcast(e.getI32Type()) + quarters, z = r * r;
  Val value = select(equal(turn & 1, 0), fma(r * z, polynomial(z, kSine), r),
                     polynomial(z, kCosine));
  return select(equal(turn & 2, 0), value, -value);
}

Val precise::sin(Val x) { return select(equal(x, 0), x, getSine(x, 0)); }
Val precise::cos(Val x) { return getSine(x, 1); }

Val precise::pow(Val x, Val y) {
  Emitter &e = x.emitter();
  Type f64 = e.getF64Type();
  Val size = exp(y.to(f64) * log(magnitude(x).to(f64))).to(e.getF32Type());
  // The cases in which that product is 0 times infinity, or should ignore NaN.
  Val one = equal(y, 0) | equal(x, 1) |
            (equal(x, -1) & equal(magnitude(y), kInfinity));
  auto isFraction = [&](Val v) { return e.emit<math::FloorOp>(v) < v; };
  Val undefined = (x < 0) & (x > -kInfinity) & isFraction(y);
  Val odd = equal(e.emit<math::FloorOp>(y), y) & isFraction(y * 0.5);
  Val result = select(odd, withSignOf(size, x), size);
  return select(one, x.like(1), select(undefined, x.like(kNaN), result));
}

/// Applies a scalar NVVM intrinsic to each element.
static Val apply(StringRef intrinsic, ArrayRef<Val> operands) {
  Emitter &e = operands[0].emitter();
  Vals results;
  for (int64_t i = 0; i < operands[0].getWidth(); ++i)
    results.push_back(e.callIntrinsic(
        "llvm.nvvm." + intrinsic, e.getF32Type(),
        llvm::map_to_vector(operands, [&](Val v) { return v[i]; })));
  return concat(results);
}

/// e^x / 2^shift, which must be finite. It is corrected for what rounding its
/// exponent has lost, and flushes subnormals.
static Val getShiftedExp(Val x, Val shift) {
  Emitter &e = x.emitter();
  x = e.emit<arith::MaximumFOp>(e.emit<arith::MinimumFOp>(x, x.like(89)),
                                x.like(-105));
  constexpr auto kLn2 = float(std::numbers::ln2);
  Val exponent = fma(x, log2e, -shift) + shift,
      lost = fma(exponent, kLn2 - std::numbers::ln2, fma(exponent, -kLn2, x)),
      power = apply("ex2.approx.ftz", exponent - shift);
  return fma(power, lost, power);
}

Val precise::expOnGpu(Val x) {
  return getShiftedExp(x, select(x < 0, x.like(-32), 32)) *
         select(x < 0, x.like(0x1p-32), 0x1p32);
}

Val precise::onePlusExpOnGpu(Val x) {
  return fma(getShiftedExp(x, x.like(1)), 2, 1);
}

Val precise::tanhOnGpu(Val x) {
  // The divisor is moderate, so the division needs no branch.
  Val t = getTanhTerm(x), inverse = apply("rcp.approx.ftz.f", t + 2),
      rough = t * inverse;
  return withSignOf(fma(fma(-rough, t + 2, t), inverse, rough), x);
}

/// 1 / (1 + 2^x), which flushes subnormals.
static Val logistic(Val x) {
  return apply("rcp.approx.ftz.f", fast::exp2(x) + 1);
}

Val fast::exp(Val x) { return apply("ex2.approx", x * log2e); }

Val fast::onePlusExp(Val x) { return exp2(x * log2e) + 1; }

Val fast::exp2(Val x) { return apply("ex2.approx.ftz", x); }

Val fast::tanh(Val x) {
  Val near = fma(x * x * (-1.0 / 3), x, x);
  return select(magnitude(x) < 0.125, withSignOf(near, x),
                fma(logistic(x * (2 * log2e)), -2, 1));
}

Val fast::roughTanh(Val x) {
  Emitter &e = x.emitter();
  Vals results;
  for (int64_t i = 0; i < x.getWidth(); ++i)
    results.push_back(e.emit<LLVM::TanhOp>(
        x[i], LLVM::FastmathFlagsAttr::get(e.getContext(),
                                           LLVM::FastmathFlags::afn)));
  return concat(results);
}

Val fast::onePlusTanh(Val x) { return logistic(x * (-2 * log2e)) * 2; }

Val fast::onePlusErf(Val x) {
  // log2 erfc(x) / x, fitted on [0, 4.2]. It keeps falling beyond.
  constexpr double kTail[] = {-1.62788904, -0.918509424, -0.148665428,
                              0.0295898598, -0.00294410298};
  Val size = magnitude(x);
  Val tail = apply("ex2.approx.ftz", size * polynomial(size, kTail));
  return select(x < 0, tail, x.like(2) - tail);
}

Val fast::divide(Val x, Val y) { return apply("div.full", {x, y}); }
Val fast::divideByShared(Val x, Val y) {
  Val lift = select(magnitude(y) < 0x1p-100, y.like(0x1p40), 1);
  x = x * lift, y = y * lift;
  Val inverse = y.like(1) / y, rough = x * inverse,
      exact = fma(fma(-rough, y, x), inverse, rough);
  // The correction loses the sign of a zero, and makes NaN of an infinity.
  return select(magnitude(exact) > 0, exact, rough);
}

Val fast::sqrt(Val x) { return apply("sqrt.approx.f", x); }
Val fast::rsqrt(Val x) { return apply("rsqrt.approx.f", x); }
