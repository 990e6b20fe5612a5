#map = affine_map<(d0, d1)[s0] -> (s0, 0, d1)>
#map1 = affine_map<(d0, d1) -> (d0, 0)>
#map2 = affine_map<(d0, d1) -> (d0, d1)>
#map3 = affine_map<(d0, d1, d2, d3) -> (d0, d3)>
#map4 = affine_map<(d0, d1, d2, d3) -> (d3, d2)>
#map5 = affine_map<(d0, d1, d2, d3) -> (d0)>
#map6 = affine_map<(d0, d1, d2, d3) -> (d2)>
#map7 = affine_map<(d0, d1, d2, d3) -> (d2, d1)>
#map8 = affine_map<(d0, d1, d2, d3) -> (d0, d1)>
#map9 = affine_map<(d0, d1, d2, d3) -> (d2, d3, d1)>
#map10 = affine_map<(d0, d1) -> (d1, d0)>
#map11 = affine_map<(d0, d1) -> (d1, 0)>
#map12 = affine_map<(d0, d1)[s0] -> (s0, d0)>
module attributes {bmm.target = #bmm.target<name = "sm_90a">} {
  func.func @layer(%arg0: tensor<64x64xf16>, %arg1: tensor<100x1x64xf16>, %arg2: tensor<64x1xi64>, %arg3: tensor<2x64x64xf16>, %arg4: tensor<2xi32>, %arg5: tensor<96x64xf16> {bmm.result = 1 : i64}) -> (tensor<100x64xf16>, tensor<96x64xf16>) {
    %0 = bmm.fused ins(%arg1, %arg2) schedule #bmm.schedule<family = stream, workers = 1x256x1> maps [#map, #map1, #map2] : (tensor<100x1x64xf16>, tensor<64x1xi64>) -> tensor<64x64xf16> {
    ^bb0(%arg6: tensor<?xf16>, %arg7: i64):
      %11 = bmm.lookup %arg6[%arg7] wrap : tensor<?xf16>
      bmm.yield %11 : f16
    }
    %1 = bmm.iota : tensor<64xi64>
    %2 = bmm.slice %arg5 at [32, 0] by [1, 1] : tensor<96x64xf16> -> tensor<64x64xf16>
    %3 = bmm.fused ins(%arg0, %0, %1, %1, %2) schedule #bmm.schedule<family = wgmma_chain, tile = 64x64x64, stages = 2> maps [#map3, #map4, #map5, #map6, #map7, #map8] : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64xi64>, tensor<64xi64>, tensor<64x64xf16>) -> tensor<64x64xf16> {
    ^bb0(%arg6: f16, %arg7: f16, %arg8: i64, %arg9: i64, %arg10: f16):
      %cst = arith.constant 0xFF800000 : f32
      %c1_i64 = arith.constant 1 : i64
      %c-288230376151711744_i64 = arith.constant -288230376151711744 : i64
      %true = arith.constant true
      %c288230376151711744_i64 = arith.constant 288230376151711744 : i64
      %c0_i64 = arith.constant 0 : i64
      %cst_0 = arith.constant 1.000000e+00 : f32
      %11 = bmm.dot [3] %arg6, %arg7 : f16
      %12 = arith.maxsi %arg8, %c-288230376151711744_i64 : i64
      %13 = arith.minsi %12, %c288230376151711744_i64 : i64
      %14 = arith.addi %13, %c1_i64 : i64
      %15 = arith.minsi %14, %c288230376151711744_i64 : i64
      %16 = bmm.window %arg9 from %c0_i64 to %15 solid %true then %11 or %11 else %cst
      %17 = bmm.across  max  [2] %16 : f32
      %18 = arith.subf %16, %17 : f32
      %19 = math.exp %18 : f32
      %20 = bmm.across  add  [2] %19 : f32
      %21 = arith.divf %cst_0, %20 : f32
      %22 = arith.truncf %19 : f32 to f16
      %23 = bmm.dot [2] %22, %arg10 : f16
      %24 = arith.mulf %23, %21 : f32
      %25 = arith.truncf %24 : f32 to f16
      bmm.yield %25 : f16
    }
    %4 = bmm.fused product(%3, %arg3) groups(%arg4) of rows schedule #bmm.schedule<family = wgmma, tile = 64x16x64, stages = 12> maps [#map3, #map9, #map6, #map8] : (tensor<64x64xf16>, tensor<2x64x64xf16>, tensor<2xi32>) -> tensor<64x64xf16> {
    ^bb0(%arg6: f32):
      %11 = arith.truncf %arg6 : f32 to f16
      bmm.yield %11 : f16
    }
    %5 = bmm.slice %arg5 at [0, 0] by [1, 1] : tensor<96x64xf16> -> tensor<64x64xf16>
    %6 = bmm.place %4 in %5 : tensor<64x64xf16> in tensor<64x64xf16>
    %7 = bmm.allocate : tensor<100x64xf16>
    %8 = bmm.fused ins(%6, %arg2, %7) schedule #bmm.schedule<family = scatter, tile = 1x2x4, workers = 8x1x512> maps [#map10, #map11, #map12, #map12] : (tensor<64x64xf16>, tensor<64x1xi64>, tensor<100x64xf16>) -> tensor<100x64xf16> {
    ^bb0(%arg6: f16, %arg7: i64, %arg8: tensor<?xf16>):
      %11 = bmm.update add %arg6 into %arg8[%arg7] skip afresh(0.000000e+00 : f16) : tensor<?xf16>
      bmm.yield %11 : tensor<?xf16>
    }
    %9 = bmm.place %8 in %7 : tensor<100x64xf16> in tensor<100x64xf16>
    %10 = bmm.insert %6 into %arg5 at [0, 0] by [1, 1] : tensor<64x64xf16> into tensor<96x64xf16>
    return %9, %10 : tensor<100x64xf16>, tensor<96x64xf16>
  }
}

