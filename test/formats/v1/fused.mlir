#map = affine_map<(d0, d1, d2) -> (d0, d2)>
#map1 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map2 = affine_map<(d0, d1, d2) -> (d0, 0)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map4 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d3)>
#map5 = affine_map<(d0, d1, d2, d3) -> (d2, d3)>
#map6 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map7 = affine_map<(d0, d1, d2, d3) -> (d0, d1)>
#map8 = affine_map<(d0, d1, d2) -> (d1, d0)>
#map9 = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @dequantized(%arg0: tensor<256x128xi8>, %arg1: tensor<256x1xbf16>, %arg2: tensor<128x64xbf16>) -> tensor<256x64xbf16> {
    %0 = bmm.fused product(%arg0, %arg2) with(%arg1) maps [#map, #map1, #map2, #map3] : (tensor<256x128xi8>, tensor<128x64xbf16>, tensor<256x1xbf16>) -> tensor<256x64xbf16> prologue {
    ^bb0(%arg3: i8, %arg4: bf16, %arg5: bf16):
      %1 = arith.sitofp %arg3 : i8 to bf16
      %2 = arith.mulf %1, %arg5 : bf16
      bmm.yield %2, %arg4 : bf16, bf16
    } epilogue {
    ^bb0(%arg3: f32):
      %1 = arith.truncf %arg3 : f32 to bf16
      bmm.yield %1 : bf16
    }
    return %0 : tensor<256x64xbf16>
  }
  func.func @gated(%arg0: tensor<?x64x256xf16>, %arg1: tensor<128x256xf16>, %arg2: tensor<128x256xf16>) -> (tensor<?x64x128xf16>, tensor<?x64xf16>) {
    %0:2 = bmm.fused product(%arg0, %arg1, %arg2) maps [#map4, #map5, #map5, #map6, #map7] : (tensor<?x64x256xf16>, tensor<128x256xf16>, tensor<128x256xf16>) -> (tensor<?x64x128xf16>, tensor<?x64xf16>) {
    ^bb0(%arg3: f32, %arg4: f32):
      %1 = arith.truncf %arg3 : f32 to f16
      %2 = arith.truncf %arg4 : f32 to f16
      %3 = arith.mulf %1, %2 : f16
      %4 = arith.extf %3 : f16 to f32
      %5 = bmm.across  max  [2] %4 : f32
      %6 = arith.truncf %5 : f32 to f16
      bmm.yield %3, %6 : f16, f16
    }
    return %0#0, %0#1 : tensor<?x64x128xf16>, tensor<?x64xf16>
  }
  func.func @deep(%arg0: tensor<64x8193xf32>, %arg1: tensor<8193x64xf32>) -> tensor<4096xf32> {
    %0 = bmm.fused product(%arg0, %arg1) precision<tf32> maps [#map, #map1, #map8] : (tensor<64x8193xf32>, tensor<8193x64xf32>) -> tensor<64x64xf32> {
    ^bb0(%arg2: f32):
      bmm.yield %arg2 : f32
    }
    %1 = bmm.reshape %0 : tensor<64x64xf32> -> tensor<4096xf32>
    return %1 : tensor<4096xf32>
  }
  func.func @centered(%arg0: tensor<32x1001xf32>) -> tensor<32x1001xf32> {
    %0 = bmm.fused ins(%arg0) maps [#map9, #map9] : (tensor<32x1001xf32>) -> tensor<32x1001xf32> {
    ^bb0(%arg1: f32):
      %1 = bmm.across  add  [1] %arg1 : f32
      %2 = arith.subf %arg1, %1 : f32
      bmm.yield %2 : f32
    }
    return %0 : tensor<32x1001xf32>
  }
}

