// The gradients of attention, written as plain ops. They become two kernels.
// %lse is each row's log of the sum of exponentials, and %mean its sum of %dy * y.

!heads = tensor<12x256x64xf16>
!rows = tensor<12x256x1xf32>
!scores = tensor<12x256x256xf32>
!weights = tensor<12x256x256xf16>

func.func @gradients(%q: !heads, %k: !heads, %v: !heads, %dy: !heads, %lse: !rows, %mean: !rows)
    -> (!heads, !heads, !heads) {
  %scores = bmm.batch_matmul %q, transposed %k : !heads, !heads -> !scores
  %weights = bmm.pointwise(%scores, %lse) : (!scores, !rows) -> !weights {
  ^bb0(%x: f32, %total: f32):
    %scale = arith.constant 0.125 : f32
    %scaled = arith.mulf %x, %scale : f32
    %below = arith.subf %scaled, %total : f32
    %weight = math.exp %below : f32
    %rounded = arith.truncf %weight fastmath<contract> : f32 to f16
    bmm.yield %rounded : f16
  }
  %pulls = bmm.batch_matmul %dy, transposed %v : !heads, !heads -> !scores
  %slopes = bmm.pointwise(%weights, %pulls, %mean) : (!weights, !scores, !rows) -> !weights {
  ^bb0(%weight: f16, %pull: f32, %by: f32):
    %scale = arith.constant 0.125 : f32
    %wide = arith.extf %weight : f16 to f32
    %above = arith.subf %pull, %by : f32
    %slope = arith.mulf %wide, %above : f32
    %scaled = arith.mulf %slope, %scale : f32
    %rounded = arith.truncf %scaled : f32 to f16
    bmm.yield %rounded : f16
  }
  %dq = bmm.batch_matmul %slopes, %k : !weights, !heads -> !heads
  %dk = bmm.batch_matmul transposed %slopes, %q : !weights, !heads -> !heads
  %dv = bmm.batch_matmul transposed %weights, %dy : !weights, !heads -> !heads
  return %dq, %dk, %dv : !heads, !heads, !heads
}
