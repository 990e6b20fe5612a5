// relu(x @ w + bias) for any number of rows.
//
//   bmm-run examples/layer.mlir --input=100x256 --check

func.func @main(%x: tensor<?x256xf16>, %w: tensor<256x128xf16>,
                %bias: tensor<128xf32>) -> tensor<?x128xf32> {
  %sum = bmm.matmul %x, %w : tensor<?x256xf16>, tensor<256x128xf16> -> tensor<?x128xf32>

  %biased = bmm.pointwise(%sum, %bias)
      : (tensor<?x128xf32>, tensor<128xf32>) -> tensor<?x128xf32> {
  ^bb0(%s: f32, %b: f32):
    %total = arith.addf %s, %b : f32
    bmm.yield %total : f32
  }

  %relu = bmm.pointwise(%biased) : (tensor<?x128xf32>) -> tensor<?x128xf32> {
  ^bb0(%v: f32):
    %zero = arith.constant 0.0 : f32
    %y = arith.maximumf %v, %zero : f32
    bmm.yield %y : f32
  }
  return %relu : tensor<?x128xf32>
}
