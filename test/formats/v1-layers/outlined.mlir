#map = affine_map<() -> (16)>
#map1 = affine_map<() -> ()>
#map2 = affine_map<() -> (64, 64, 100, 64, 64)>
#map3 = affine_map<() -> (1)>
#map4 = affine_map<() -> (64, 64, 64, 64, 64, 0, 0, 64, 64)>
#map5 = affine_map<() -> (64, 64)>
#map6 = affine_map<() -> (64)>
#map7 = affine_map<() -> (12)>
#map8 = affine_map<() -> (2, 64, 64, 64, 64, 4096, 64, 64)>
#map9 = affine_map<() -> (64, 64, 2)>
#map10 = affine_map<() -> (64, 4096)>
#map11 = affine_map<() -> (512)>
#map12 = affine_map<() -> (1, 64, 64, 64, 100, 64, 100, 64)>
module attributes {bmm.target = #bmm.target<name = "sm_90a">} {
  func.func @layer(%arg0: tensor<64x64xf16>, %arg1: tensor<100x1x64xf16>, %arg2: tensor<64x1xi64>, %arg3: tensor<2x64x64xf16>, %arg4: tensor<2xi32>, %arg5: tensor<96x64xf16> {bmm.result = 1 : i64}) -> (tensor<100x64xf16>, tensor<96x64xf16>) {
    %0 = bmm.launch @bmm_gather_f16_stream_1x1x1(%arg1, %arg2) {blocks = #map, cluster = 1 : i64, result_sizes = #map1, scalars = #map2, shared_bytes = 0 : i64, tensor_maps = [], threads = 256 : i64} : (tensor<100x1x64xf16>, tensor<64x1xi64>) -> tensor<64x64xf16>
    %1 = bmm.slice %arg5 at [32, 0] by [1, 1] : tensor<96x64xf16> -> tensor<64x64xf16>
    %2 = bmm.launch @bmm_chain_exp_f16_wgmma_chain_64x64x64(%arg0, %0, %1) {blocks = #map3, cluster = 1 : i64, result_sizes = #map1, scalars = #map4, shared_bytes = 67712 : i64, tensor_maps = [#bmm.tensor_map<buffer = 0, element = f16, sizes = #map5, strides = #map6, box = [64, 64]>, #bmm.tensor_map<buffer = 1, element = f16, sizes = #map5, strides = #map6, box = [64, 64]>, #bmm.tensor_map<buffer = 2, element = f16, sizes = #map5, strides = #map6, box = [64, 64]>, #bmm.tensor_map<result = 0, element = f16, sizes = #map5, strides = #map6, box = [64, 16]>], threads = 160 : i64} : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf16>) -> tensor<64x64xf16>
    %3 = bmm.launch @bmm_grouped_f16_wgmma_64x16x64(%2, %arg3, %arg4) {blocks = #map7, cluster = 1 : i64, result_sizes = #map1, scalars = #map8, shared_bytes = 127312 : i64, tensor_maps = [#bmm.tensor_map<buffer = 0, element = f16, sizes = #map5, strides = #map6, box = [64, 64]>, #bmm.tensor_map<buffer = 1, element = f16, sizes = #map9, strides = #map10, box = [16, 64, 1]>, #bmm.tensor_map<result = 0, element = f16, sizes = #map5, strides = #map6, box = [16, 16]>], threads = 160 : i64} : (tensor<64x64xf16>, tensor<2x64x64xf16>, tensor<2xi32>) -> tensor<64x64xf16>
    %4 = bmm.slice %arg5 at [0, 0] by [1, 1] : tensor<96x64xf16> -> tensor<64x64xf16>
    %5 = bmm.place %3 in %4 : tensor<64x64xf16> in tensor<64x64xf16>
    %6 = bmm.allocate : tensor<100x64xf16>
    %7 = bmm.launch @bmm_update_f16_scatter_1x2x4(%5, %arg2, %6) {blocks = #map11, cluster = 1 : i64, result_sizes = #map1, scalars = #map12, shared_bytes = 33856 : i64, tensor_maps = [], threads = 256 : i64} : (tensor<64x64xf16>, tensor<64x1xi64>, tensor<100x64xf16>) -> tensor<100x64xf16>
    %8 = bmm.place %7 in %6 : tensor<100x64xf16> in tensor<100x64xf16>
    %9 = bmm.insert %5 into %arg5 at [0, 0] by [1, 1] : tensor<64x64xf16> into tensor<96x64xf16>
    return %8, %9 : tensor<100x64xf16>, tensor<96x64xf16>
  }
  bmm.kernel @bmm_gather_f16_stream_1x1x1 for "sm_90a" #bmm.schedule<family = stream, workers = 1x256x1>
    sizes [?, ?, 1] : i32
    factors []
    inputs [#bmm.access<f16, [0, 1, 0], vector = 8, indexed = 1>, #bmm.access<i64, [1, 0, 0], vector = 2>]
    outputs [#bmm.access<f16, [?, 1, 0], vector = 8>] {
  ^bb0(%arg0: tensor<?xf16>, %arg1: i64):
    %0 = bmm.lookup %arg0[%arg1] wrap : tensor<?xf16>
    bmm.yield %0 : f16
  }
  bmm.kernel @bmm_chain_exp_f16_wgmma_chain_64x64x64 for "sm_90a" #bmm.schedule<family = wgmma_chain, tile = 64x64x64, stages = 2>
    sizes [?, ?, ?] : i32
    factors []
    inputs [#bmm.access<f16, [?, 1, 0], vector = 1, mapped = true, own_n = 64>, #bmm.access<f16, [0, ?, 1], vector = 1, mapped = true, own_n = 64>, #bmm.access<i64, [1, 0, 0], vector = 2, iota = true>, #bmm.access<i64, [0, 0, 1], vector = 2, iota = true>, #bmm.access<f16, [0, 1, ?], vector = 1, mapped = true>]
    outputs [#bmm.access<f16, [?, 1, 0], vector = 8, mapped = true>] {
  ^bb0(%arg0: f16, %arg1: f16, %arg2: i64, %arg3: i64, %arg4: f16):
    %cst = arith.constant 0xFF800000 : f32
    %c1_i64 = arith.constant 1 : i64
    %c-288230376151711744_i64 = arith.constant -288230376151711744 : i64
    %true = arith.constant true
    %c288230376151711744_i64 = arith.constant 288230376151711744 : i64
    %c0_i64 = arith.constant 0 : i64
    %cst_0 = arith.constant 1.000000e+00 : f32
    %0 = bmm.dot [3] %arg0, %arg1 : f16
    %1 = arith.maxsi %arg2, %c-288230376151711744_i64 : i64
    %2 = arith.minsi %1, %c288230376151711744_i64 : i64
    %3 = arith.addi %2, %c1_i64 : i64
    %4 = arith.minsi %3, %c288230376151711744_i64 : i64
    %5 = bmm.window %arg3 from %c0_i64 to %4 solid %true then %0 or %0 else %cst
    %6 = bmm.across  max  [2] %5 : f32
    %7 = arith.subf %5, %6 : f32
    %8 = math.exp %7 : f32
    %9 = bmm.across  add  [2] %8 : f32
    %10 = arith.divf %cst_0, %9 : f32
    %11 = arith.truncf %8 : f32 to f16
    %12 = bmm.dot [2] %11, %arg4 : f16
    %13 = arith.mulf %12, %10 : f32
    %14 = arith.truncf %13 : f32 to f16
    bmm.yield %14 : f16
  }
  bmm.kernel @bmm_grouped_f16_wgmma_64x16x64 for "sm_90a" #bmm.schedule<family = wgmma, tile = 64x16x64, stages = 12>
    sizes [?, ?, ?, ?] : i32
    factors [#bmm.access<f16, [0, ?, 0, 1], vector = 1, mapped = true>, #bmm.access<f16, [?, 0, 1, ?], vector = 1, mapped = true>] with [#bmm.access<i32, [1, 0, 0, 0], vector = 1, groups = <loop = 1, most = 16>>]
    inputs []
    outputs [#bmm.access<f16, [0, ?, 1, 0], vector = 8, mapped = true>] {
  ^bb0(%arg0: f32):
    %0 = arith.truncf %arg0 : f32 to f16
    bmm.yield %0 : f16
  }
  bmm.kernel @bmm_update_f16_scatter_1x2x4 for "sm_90a" #bmm.schedule<family = scatter, tile = 1x2x4, workers = 8x1x512>
    sizes [?, ?, ?] : i32
    factors []
    inputs [#bmm.access<f16, [0, 1, ?], vector = 8>, #bmm.access<i64, [0, 0, 1], vector = 2>, #bmm.access<f16, [0, 1, 0], vector = 8, indexed = 1>]
    outputs [#bmm.access<f16, [0, 1, 0], vector = 8, indexed = 1>] {
  ^bb0(%arg0: f16, %arg1: i64, %arg2: tensor<?xf16>):
    %0 = bmm.update add %arg0 into %arg2[%arg1] skip afresh(0.000000e+00 : f16) : tensor<?xf16>
    bmm.yield %0 : tensor<?xf16>
  }
}

