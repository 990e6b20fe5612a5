// Causal attention, written as plain ops. It becomes one kernel.

!heads = tensor<12x256x64xf16>
!scores = tensor<12x256x256xf32>
!weights = tensor<12x256x256xf16>

func.func @attention(%q: !heads, %k: !heads, %v: !heads) -> !heads {
  %kt = bmm.transpose %k [0, 2, 1] : !heads -> tensor<12x64x256xf16>
  %products = bmm.batch_matmul %q, %kt : !heads, tensor<12x64x256xf16> -> !scores
  %columns = bmm.iota : tensor<256xi64>
  %rows = bmm.reshape %columns : tensor<256xi64> -> tensor<256x1xi64>
  %scores = bmm.pointwise(%products, %rows, %columns)
      : (!scores, tensor<256x1xi64>, tensor<256xi64>) -> !scores {
  ^bb0(%x: f32, %i: i64, %j: i64):
    %scale = arith.constant 0.125 : f32
    %hidden = arith.constant 0xFF800000 : f32
    %scaled = arith.mulf %x, %scale : f32
    %seen = arith.cmpi sle, %j, %i : i64
    %score = arith.select %seen, %scaled, %hidden : f32
    bmm.yield %score : f32
  }
  %shares = bmm.composite "softmax"(%scores) dims [2] : (!scores) -> (!scores)
  %weights = bmm.pointwise(%shares) : (!scores) -> !weights {
  ^bb0(%x: f32):
    %rounded = arith.truncf %x : f32 to f16
    bmm.yield %rounded : f16
  }
  %y = bmm.batch_matmul %weights, %v : !weights, !heads -> !heads
  return %y : !heads
}
