// gelu(x @ w + bias) for a batch of eight: one kernel.
//
//   bmm-run examples/bias_gelu.mlir --check --bench
//   bmm-opt examples/bias_gelu.mlir --bmm-fuse --bmm-schedule=target=sm_90a

func.func @main(%x: tensor<8x512x256xbf16>, %w: tensor<8x256x512xbf16>,
                %bias: tensor<8x1x512xbf16>) -> tensor<8x512x512xbf16> {
  %sum = bmm.batch_matmul %x, %w
      : tensor<8x512x256xbf16>, tensor<8x256x512xbf16> -> tensor<8x512x512xf32>

  %biased = bmm.pointwise(%sum, %bias)
      : (tensor<8x512x512xf32>, tensor<8x1x512xbf16>) -> tensor<8x512x512xbf16> {
  ^bb0(%s: f32, %b: bf16):
    %wide = arith.extf %b : bf16 to f32
    %total = arith.addf %s, %wide : f32
    %rounded = arith.truncf %total : f32 to bf16
    bmm.yield %rounded : bf16
  }

  %gelu = bmm.pointwise(%biased)
      : (tensor<8x512x512xbf16>) -> tensor<8x512x512xbf16> {
  ^bb0(%narrow: bf16):
    %half = arith.constant 0.5 : f32
    %one = arith.constant 1.0 : f32
    %sqrt_half = arith.constant 0.707106781 : f32
    %v = arith.extf %narrow : bf16 to f32
    %scaled = arith.mulf %v, %sqrt_half : f32
    %erf = math.erf %scaled : f32
    %gate = arith.addf %erf, %one : f32
    %halved = arith.mulf %v, %half : f32
    %y = arith.mulf %halved, %gate : f32
    %rounded = arith.truncf %y : f32 to bf16
    bmm.yield %rounded : bf16
  }
  return %gelu : tensor<8x512x512xbf16>
}
