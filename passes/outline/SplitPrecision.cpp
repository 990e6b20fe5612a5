//===- SplitPrecision.cpp - f32 products on bf16 tensor cores -------------===//

#include "passes/outline/SplitPrecision.h"

#include "dialect/Ops.h"

using namespace mlir;
using namespace mlir::arith;

Value bmm::splitIntoBF16(ImplicitLocOpBuilder &b, Value x, unsigned factor) {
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
  Value h = SelectOp::create(b, finite, f, round(x));

  // A bf16 is the upper half of the f32 that equals it.
  Value packed = ConstantIntOp::create(b, 0, 64);
  for (Value value : {l, factor ? f : l, factor ? l : f, h}) {
    Value bits = ExtUIOp::create(b, b.getI64Type(),
                                 BitcastOp::create(b, b.getI32Type(), value));
    Value sixteen = ConstantIntOp::create(b, 16, 64);
    packed = OrIOp::create(b, ShLIOp::create(b, packed, sixteen),
                           ShRUIOp::create(b, bits, sixteen));
  }
  return packed;
}
