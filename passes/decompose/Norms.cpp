//===- Norms.cpp - Softmax, the normalizations and their gradients --------===//

#include "passes/decompose/Moments.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::decomposing;

using arith::CmpFPredicate;

static Element exp(Element x) { return x.then<math::ExpOp>(); }

namespace {
/// Each pass reads the input anew. In a row op, equal scalar ops merge; passes
/// that are kernels of their own then store nothing as large as the input.
struct Exponentials {
  explicit Exponentials(Algebra &a)
      : a(a), x(a.inputs[0]), peak(a.reduce(Combiner::Max, x)),
        total(a.sum(a.map([](Element e, Element most) { return exp(e - most); },
                          x, peak))) {}

  Value normalize() const {
    return a.map(
        [](Element e, Element most, Element by) { return exp(e - most) * by; },
        x, peak, a.map([](Element sum) { return sum.like(1) / sum; }, total));
  }

  Algebra &a;
  Value x, peak, total;
};
} // namespace

static Results softmax(Algebra &a) { return {Exponentials(a).normalize()}; }

static Results safeSoftmax(Algebra &a) {
  Exponentials powers(a);
  return {a.map(
      [](Element y, Element most) {
        return most.compare(CmpFPredicate::UNE, most.like(-INFINITY))
            .select(y, y.like(0));
      },
      powers.normalize(), powers.peak)};
}

static Results logSoftmax(Algebra &a) {
  Exponentials powers(a);
  return {
      a.map([](Element e, Element most, Element log) { return e - most - log; },
            powers.x, powers.peak,
            a.map([](Element sum) { return sum.then<math::LogOp>(); },
                  powers.total))};
}

static Results softmaxBackward(Algebra &a) {
  Value grad = a.widen(a.inputs[0]), y = a.inputs[1];
  return {a.map([](Element g, Element p, Element dot) { return p * (g - dot); },
                grad, y, a.sum(a.map(std::multiplies(), grad, y)))};
}

static Results logSoftmaxBackward(Algebra &a) {
  Value grad = a.widen(a.inputs[0]);
  return {a.map(
      [](Element g, Element y, Element total) { return g - exp(y) * total; },
      grad, a.inputs[1], a.sum(grad))};
}

template <auto Take>
static Results variance(Algebra &a) {
  Moments moments = Take(a, a.inputs[0]);
  auto correct = [&](Element biased, Element n) {
    Element free = n - n.like(a.numbers[0]);
    return biased * (n / free.apply<arith::MaximumFOp>(free, n.like(0)));
  };
  // An infinite mean leaves an infinite rest.
  return {a.map(correct, moments.variance, a.count(a.inputs[0])),
          a.map(std::plus(), moments.guess, moments.rest)};
}

static Value getScale(Algebra &a, Value power) {
  return a.map(
      [&](Element p) {
        return (p + p.like(a.numbers[0])).then<math::RsqrtOp>();
      },
      power);
}

static Results layerNorm(Algebra &a) {
  Moments moments = Moments::take(a, a.inputs[0]);
  Value scale = getScale(a, moments.variance);
  Value unit = a.map(
      [](Element near, Element rest, Element by) { return (near - rest) * by; },
      moments.near, moments.rest, scale);
  return {a.map(std::plus(), a.map(std::multiplies(), unit, a.inputs[1]),
                a.inputs[2]),
          a.map(std::plus(), moments.guess, moments.rest), scale};
}

static Results rmsNorm(Algebra &a) {
  Value x = a.widen(a.inputs[0]), scale = getScale(a, a.mean(a.map(square, x)));
  return {
      a.map(std::multiplies(), a.map(std::multiplies(), x, scale), a.inputs[1]),
      scale};
}

static Results normBackward(Algebra &a) {
  bool centred = a.inputs.size() == 5;
  Value grad = a.widen(a.inputs[0]), x = a.inputs[1], scale = a.inputs[3];
  Value unit = a.map(std::multiplies(),
                     centred ? a.map(std::minus(), x, a.inputs[4]) : x, scale);
  Value weighted = a.map(std::multiplies(), grad, a.inputs[2]);
  Value along = a.mean(a.map(std::multiplies(), weighted, unit));
  if (centred)
    weighted = a.map(std::minus(), weighted, a.mean(weighted));
  Results results = {a.map([](Element g, Element u, Element by,
                              Element s) { return (g - u * by) * s; },
                           weighted, unit, along, scale),
                     a.sumAcross(a.map(std::multiplies(), grad, unit))};
  if (centred)
    results.push_back(a.sumAcross(grad));
  return results;
}

ArrayRef<Decomposition> decomposing::getNorms() {
  static const Decomposition all[] = {
      {"softmax", softmax},
      {"safe_softmax", safeSoftmax},
      {"log_softmax", logSoftmax},
      {"softmax_backward", softmaxBackward, 2},
      {"log_softmax_backward", logSoftmaxBackward, 2},
      {"var", variance<Moments::take>, 1, 1},
      {"chunked_var", variance<Moments::takeInChunks>, 1, 1},
      {"layer_norm", layerNorm, 3, 1},
      {"rms_norm", rmsNorm, 2, 1},
      {"layer_norm_backward", normBackward, 5},
      {"rms_norm_backward", normBackward, 4}};
  return all;
}
