func.func @dequantized(%w: tensor<256x128xi8>, %s: tensor<256x1xbf16>, %x: tensor<128x64xbf16>) -> tensor<256x64xbf16> {
  %0 = bmm.pointwise(%w, %s) : (tensor<256x128xi8>, tensor<256x1xbf16>) -> tensor<256x128xbf16> {
  ^bb0(%code: i8, %scale: bf16):
    %wide = arith.sitofp %code : i8 to bf16
    %value = arith.mulf %wide, %scale : bf16
    bmm.yield %value : bf16
  }
  %1 = bmm.matmul %0, %x : tensor<256x128xbf16>, tensor<128x64xbf16> -> tensor<256x64xbf16>
  return %1 : tensor<256x64xbf16>
}
func.func @gated(%x: tensor<?x64x256xf16>, %g: tensor<128x256xf16>, %u: tensor<128x256xf16>) -> (tensor<?x64x128xf16>, tensor<?x64xf16>) {
  %0 = bmm.batch_matmul %x, transposed %g : tensor<?x64x256xf16>, tensor<128x256xf16> -> tensor<?x64x128xf16>
  %1 = bmm.batch_matmul %x, transposed %u : tensor<?x64x256xf16>, tensor<128x256xf16> -> tensor<?x64x128xf16>
  %2 = bmm.pointwise(%0, %1) : (tensor<?x64x128xf16>, tensor<?x64x128xf16>) -> tensor<?x64x128xf16> {
  ^bb0(%a: f16, %b: f16):
    %c = arith.mulf %a, %b : f16
    bmm.yield %c : f16
  }
  %3 = bmm.reduce max %2 [2] : tensor<?x64x128xf16> -> tensor<?x64xf16>
  return %2, %3 : tensor<?x64x128xf16>, tensor<?x64xf16>
}
func.func @deep(%a: tensor<64x8193xf32>, %b: tensor<8193x64xf32>) -> tensor<4096xf32> {
  %0 = bmm.matmul %a, %b precision<tf32> : tensor<64x8193xf32>, tensor<8193x64xf32> -> tensor<64x64xf32>
  %1 = bmm.transpose %0 [1, 0] : tensor<64x64xf32> -> tensor<64x64xf32>
  %2 = bmm.reshape %1 : tensor<64x64xf32> -> tensor<4096xf32>
  return %2 : tensor<4096xf32>
}
func.func @centered(%x: tensor<32x1001xf32>) -> tensor<32x1001xf32> {
  %0 = bmm.reduce add %x [1] : tensor<32x1001xf32> -> tensor<32xf32>
  %1 = bmm.broadcast %0 [0] : tensor<32xf32> -> tensor<32x1001xf32>
  %2 = bmm.pointwise(%x, %1) : (tensor<32x1001xf32>, tensor<32x1001xf32>) -> tensor<32x1001xf32> {
  ^bb0(%a: f32, %b: f32):
    %c = arith.subf %a, %b : f32
    bmm.yield %c : f32
  }
  return %2 : tensor<32x1001xf32>
}
