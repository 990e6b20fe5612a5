//===- SplitPrecision.cpp - f32 products on bf16 tensor cores -------------===//

#include "passes/schedule/SplitPrecision.h"

#include "dialect/Ops.h"

using namespace mlir;
using namespace mlir::arith;

Value bmm::splitIntoBF16(ImplicitLocOpBuilder &b, Value x, unsigned factor,
                         Value which) {
  auto real = [&](float value) -> Value {
    return ConstantOp::create(b, b.getF32FloatAttr(value));
  };
  auto round = [&](Value value) -> Value {
    Value narrow = TruncFOp::create(b, b.getBF16Type(), value);
    return ExtFOp::create(b, b.getF32Type(), narrow);
  };
  // The largest f32 values would round to infinity.
  constexpr float kLargest = 0x1.fep127F;
  Value finite =
      CmpFOp::create(b, CmpFPredicate::OLT, math::AbsFOp::create(b, x),
                     real(std::numeric_limits<float>::infinity()));
  Value safe = SelectOp::create(b, finite, x, real(0));
  Value f = round(MinimumFOp::create(
      b, MaximumFOp::create(b, safe, real(-kLargest)), real(kLargest)));
  Value l = round(SubFOp::create(b, safe, f));
  Value chosen = SelectOp::create(b, finite, f, x);
  Value number = TruncIOp::create(b, b.getI32Type(), which);
  for (auto [index, value] :
       llvm::enumerate(std::array{factor ? l : f, factor ? f : l, l}))
    chosen = SelectOp::create(
        b,
        CmpIOp::create(b, CmpIPredicate::eq, number,
                       ConstantIntOp::create(b, int64_t(index + 1), 32)),
        value, chosen);
  return TruncFOp::create(b, b.getBF16Type(), chosen);
}
