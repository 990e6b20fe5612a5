#map = affine_map<() -> (16)>
#map1 = affine_map<() -> ()>
#map2 = affine_map<() -> (256, 64, 128, 128, 64, 64)>
#map3 = affine_map<() -> (128, 256)>
#map4 = affine_map<() -> (128)>
#map5 = affine_map<() -> (64, 128)>
#map6 = affine_map<() -> (64)>
#map7 = affine_map<() -> (64, 256)>
#map8 = affine_map<()[s0] -> (132)>
#map9 = affine_map<()[s0] -> (s0, s0 * 128)>
#map10 = affine_map<()[s0] -> (s0 * 64, 128, 256, 256, 256, 128, s0 * 64)>
#map11 = affine_map<()[s0] -> (256, s0 * 64)>
#map12 = affine_map<()[s0] -> (256)>
#map13 = affine_map<()[s0] -> (256, 128)>
#map14 = affine_map<()[s0] -> (128, s0 * 64)>
#map15 = affine_map<()[s0] -> (128)>
#map16 = affine_map<()[s0] -> ((s0 * 64) ceildiv 256)>
#map17 = affine_map<()[s0] -> (s0)>
#map18 = affine_map<()[s0] -> (s0 * 64, 2, s0 * 64)>
#map19 = affine_map<() -> (129)>
#map20 = affine_map<() -> (129, 64, 64, 8193, 64, 8193, 4096, 64, 64)>
#map21 = affine_map<() -> (256)>
#map22 = affine_map<() -> (64, 64, 129, 64, 4096, 64)>
#map23 = affine_map<() -> (32)>
#map24 = affine_map<() -> (32, 1001, 1, 1001, 1001)>
module attributes {bmm.target = #bmm.target<name = "sm_90a">} {
  func.func @dequantized(%arg0: tensor<256x128xi8>, %arg1: tensor<256x1xbf16>, %arg2: tensor<128x64xbf16>) -> tensor<256x64xbf16> {
    %0 = bmm.launch @bmm_matmul_i8_wgmma_64x16x64(%arg0, %arg2, %arg1) {blocks = #map, cluster = 1 : i64, result_sizes = #map1, scalars = #map2, shared_bytes = 78016 : i64, tensor_maps = [#bmm.tensor_map<buffer = 0, element = i8, sizes = #map3, strides = #map4, box = [64, 64]>, #bmm.tensor_map<buffer = 1, element = bf16, sizes = #map5, strides = #map6, box = [16, 64]>, #bmm.tensor_map<buffer = 2, element = bf16, sizes = #map7, strides = #map6, box = [16, 16]>], threads = 160 : i64} : (tensor<256x128xi8>, tensor<128x64xbf16>, tensor<256x1xbf16>) -> tensor<256x64xbf16>
    return %0 : tensor<256x64xbf16>
  }
  func.func @gated(%arg0: tensor<?x64x256xf16>, %arg1: tensor<128x256xf16>, %arg2: tensor<128x256xf16>) -> (tensor<?x64x128xf16>, tensor<?x64xf16>) {
    %c0 = arith.constant 0 : index
    %dim = tensor.dim %arg0, %c0 : tensor<?x64x256xf16>
    %0:2 = bmm.launch @bmm_matmul_f16_wgmma_128x64x64(%arg0, %arg1, %arg2) [%dim] {blocks = #map8, cluster = 1 : i64, result_sizes = #map9, scalars = #map10, shared_bytes = 229472 : i64, tensor_maps = [#bmm.tensor_map<buffer = 0, element = f16, sizes = #map11, strides = #map12, box = [64, 128]>, #bmm.tensor_map<buffer = 1, element = f16, sizes = #map13, strides = #map12, box = [64, 64]>, #bmm.tensor_map<buffer = 2, element = f16, sizes = #map13, strides = #map12, box = [64, 64]>, #bmm.tensor_map<buffer = 3, element = f16, sizes = #map14, strides = #map15, box = [64, 16]>], threads = 384 : i64} : (tensor<?x64x256xf16>, tensor<128x256xf16>, tensor<128x256xf16>) -> (tensor<?x64x128xf16>, tensor<?xf32>)
    %c0_0 = arith.constant 0 : index
    %dim_1 = tensor.dim %arg0, %c0_0 : tensor<?x64x256xf16>
    %1 = bmm.launch @bmm_reduce_f32_stream_1x1x2(%0#1) [%dim_1] {blocks = #map16, cluster = 1 : i64, result_sizes = #map17, scalars = #map18, shared_bytes = 0 : i64, tensor_maps = [], threads = 256 : i64} : (tensor<?xf32>) -> tensor<?x64xf16>
    return %0#0, %1 : tensor<?x64x128xf16>, tensor<?x64xf16>
  }
  func.func @deep(%arg0: tensor<64x8193xf32>, %arg1: tensor<8193x64xf32>) -> tensor<4096xf32> {
    %0 = bmm.launch @bmm_partial_f32_simt_64x64x16(%arg1, %arg0) {blocks = #map19, cluster = 1 : i64, result_sizes = #map1, scalars = #map20, shared_bytes = 26112 : i64, tensor_maps = [], threads = 128 : i64} : (tensor<8193x64xf32>, tensor<64x8193xf32>) -> tensor<528384xf32>
    %1 = bmm.launch @bmm_reduce_f32_stream_1x2x128(%0) {blocks = #map21, cluster = 1 : i64, result_sizes = #map1, scalars = #map22, shared_bytes = 512 : i64, tensor_maps = [], threads = 256 : i64} : (tensor<528384xf32>) -> tensor<64x64xf32>
    %2 = bmm.reshape %1 : tensor<64x64xf32> -> tensor<4096xf32>
    return %2 : tensor<4096xf32>
  }
  func.func @centered(%arg0: tensor<32x1001xf32>) -> tensor<32x1001xf32> {
    %0 = bmm.launch @bmm_rows_f32_row_1x1024x1(%arg0) {blocks = #map23, cluster = 1 : i64, result_sizes = #map1, scalars = #map24, shared_bytes = 144 : i64, tensor_maps = [], threads = 256 : i64} : (tensor<32x1001xf32>) -> tensor<32x1001xf32>
    return %0 : tensor<32x1001xf32>
  }
  bmm.kernel @bmm_matmul_i8_wgmma_64x16x64 for "sm_90a" #bmm.schedule<family = wgmma, tile = 64x16x64, stages = 12>
    sizes [?, ?, ?] : i32
    factors [#bmm.access<i8, [?, 0, 1], vector = 1, as = bf16>, #bmm.access<bf16, [0, 1, ?], vector = 1>] with [#bmm.access<bf16, [1, 0, 0], vector = 8>]
    inputs []
    outputs [#bmm.access<bf16, [?, 1, 0], vector = 8>] prologue {
  ^bb0(%arg0: i8, %arg1: bf16, %arg2: bf16):
    %0 = arith.sitofp %arg0 : i8 to bf16
    %1 = arith.mulf %0, %arg2 : bf16
    bmm.yield %1, %arg1 : bf16, bf16
  } epilogue {
  ^bb0(%arg0: f32):
    %0 = arith.truncf %arg0 : f32 to bf16
    bmm.yield %0 : bf16
  }
  bmm.kernel @bmm_matmul_f16_wgmma_128x64x64 for "sm_90a" #bmm.schedule<family = wgmma, tile = 128x64x64, stages = 6, pingpong = true>
    sizes [?, ?, ?] : i64
    factors [#bmm.access<f16, [?, 0, 1], vector = 1>, #bmm.access<f16, [0, ?, 1], vector = 1, siblings = 1>]
    inputs []
    outputs [#bmm.access<f16, [?, 1, 0], vector = 8>, #bmm.access<f32, [1, ?, 0], vector = 4, fold = <by = max>>] {
  ^bb0(%arg0: f32, %arg1: f32):
    %0 = arith.truncf %arg0 : f32 to f16
    %1 = arith.truncf %arg1 : f32 to f16
    %2 = arith.mulf %0, %1 : f16
    %3 = arith.extf %2 : f16 to f32
    bmm.yield %2, %3 : f16, f32
  }
  bmm.kernel @bmm_reduce_f32_stream_1x1x2 for "sm_90a" #bmm.schedule<family = stream, tile = 1x1x2, workers = 1x256x1> by  max
    sizes [1, ?, ?] : i64
    factors [#bmm.access<f32, [0, 1, ?], vector = 4>]
    inputs []
    outputs [#bmm.access<f16, [0, 1, 0], vector = 8>] {
  ^bb0(%arg0: f32):
    %0 = arith.truncf %arg0 : f32 to f16
    bmm.yield %0 : f16
  }
  bmm.kernel @bmm_partial_f32_simt_64x64x16 for "sm_90a" #bmm.schedule<family = simt, tile = 64x64x16, workers = 8x16x1, stages = 3> partial precision<tf32>
    sizes [?, ?, ?, ?] : i32
    factors [#bmm.access<f32, [0, 1, 0, ?], vector = 4>, #bmm.access<f32, [0, 0, ?, 1], vector = 1>]
    inputs []
    outputs [#bmm.access<f32, [?, ?, 1, 0], vector = 4>] {
  ^bb0(%arg0: f32):
    bmm.yield %arg0 : f32
  }
  bmm.kernel @bmm_reduce_f32_stream_1x2x128 for "sm_90a" #bmm.schedule<family = stream, tile = 1x2x128, workers = 1x8x32>
    sizes [?, ?, ?] : i32
    factors [#bmm.access<f32, [?, 1, ?], vector = 4>]
    inputs []
    outputs [#bmm.access<f32, [?, 1, 0], vector = 4>] {
  ^bb0(%arg0: f32):
    bmm.yield %arg0 : f32
  }
  bmm.kernel @bmm_rows_f32_row_1x1024x1 for "sm_90a" #bmm.schedule<family = row, tile = 1x1024x1, workers = 1x256x1> one_step skew 4
    sizes [?, ?, ?] : i32
    factors []
    inputs [#bmm.access<f32, [?, 1, 0], vector = 1>]
    outputs [#bmm.access<f32, [?, 1, 0], vector = 1>] {
  ^bb0(%arg0: f32):
    %0 = bmm.across  add  [1] %arg0 : f32
    %1 = arith.subf %arg0, %0 : f32
    bmm.yield %1 : f32
  }
}

