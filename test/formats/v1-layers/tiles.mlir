!ring = !tile.ring<2 x [!tile.shared<64x64xf16, swizzle = 128>, !tile.shared<1x6xi32, pitch = 6>]>
!ring1 = !tile.ring<2 x [!tile.shared<64x64xf16, swizzle = 128>]>
!ring2 = !tile.ring<12 x [!tile.shared<64x64xf16, swizzle = 128>, !tile.shared<64x16xf16, swizzle = 32>]>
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
  tile.kernel @bmm_chain_exp_f16_wgmma_chain_64x64x64 for "sm_90a" warps 5 resident 3 (%in0_map: !tile.tensor_map<64x64xf16, rank = 2>, %in1_map: !tile.tensor_map<64x64xf16, rank = 2>, %in4_map: !tile.tensor_map<64x64xf16, rank = 2>, %out0_map: !tile.tensor_map<16x64xf16, rank = 2>, %in0: !tile.ptr<f16>, %in1: !tile.ptr<f16>, %in4: !tile.ptr<f16>, %out0: !tile.ptr<f16>, %m: i32, %n: i32, %k: i32, %in0_stride_m: i32, %in1_stride_n: i32, %in2_start: i64, %in3_start: i64, %in4_stride_k: i32, %out0_stride_m: i32) {
    %c102400_i32 = arith.constant 102400 : i32
    %c792_i32 = arith.constant 792 : i32
    %c2048_i32 = arith.constant 2048 : i32
    %c51200_i32 = arith.constant 51200 : i32
    %c4096_i32 = arith.constant 4096 : i32
    %c2_i32 = arith.constant 2 : i32
    %cst = arith.constant 0xFF800000 : f32
    %cst_0 = arith.constant 1.000000e+00 : f32
    %cst_1 = arith.constant 0.000000e+00 : f32
    %c16_i32 = arith.constant 16 : i32
    %c4_i32 = arith.constant 4 : i32
    %c64_i32 = arith.constant 64 : i32
    %c0_i32 = arith.constant 0 : i32
    %c1_i32 = arith.constant 1 : i32
    %warp = tile.position warp
    %cluster = tile.position cluster
    %clusters = tile.position clusters
    %c63_i32 = arith.constant 63 : i32
    %0 = arith.addi %m, %c63_i32 : i32
    %1 = arith.divui %0, %c64_i32 : i32
    %ring = tile.ring at 0 barriers 67584 readers 4 : !ring
    %ring_2 = tile.ring at 18432 barriers 67616 readers 4 : !ring1
    %ring_3 = tile.ring at 34816 barriers 67648 readers 4 : !ring1
    tile.elect warp 4 {
      tile.tma_prefetch %in0_map : !tile.tensor_map<64x64xf16, rank = 2>
      tile.tma_prefetch %in1_map : !tile.tensor_map<64x64xf16, rank = 2>
      tile.tma_prefetch %in4_map : !tile.tensor_map<64x64xf16, rank = 2>
      tile.tma_prefetch %out0_map : !tile.tensor_map<16x64xf16, rank = 2>
      tile.init %ring : !ring
      tile.init %ring_2 : !ring1
      tile.init %ring_3 : !ring1
    }
    tile.sync block
    tile.role "consumer" warps 4 {
      %2 = arith.remui %warp, %c4_i32 : i32
      %3 = arith.muli %2, %c16_i32 : i32
      %slot = tile.slot : !tile.slot<2>
      %4 = arith.divui %1, %clusters : i32
      %5 = arith.andi %4, %c1_i32 : i32
      %6 = arith.cmpi eq, %5, %c0_i32 : i32
      %7 = arith.subi %clusters, %c1_i32 : i32
      %8 = arith.subi %7, %cluster : i32
      %9 = arith.select %6, %cluster, %8 : i32
      %10 = arith.muli %4, %clusters : i32
      %11 = arith.addi %10, %9 : i32
      %12 = arith.cmpi slt, %11, %1 : i32
      %13 = arith.addi %4, %c1_i32 : i32
      %14 = arith.select %12, %13, %4 : i32
      tile.await_predecessor
      %slot_4, %slot_5 = scf.for %arg0 = %c0_i32 to %14 step %c1_i32 iter_args(%slot_6 = %slot, %slot_7 = %slot) -> (!tile.slot<2>, !tile.slot<2>)  : i32 {
        tile.await %ring[%slot_6] : !ring
        %tile, %tile_8 = tile.stage %ring[%slot_6] : !ring
        %15:6 = tile.get %tile_8 : !tile.shared<1x6xi32, pitch = 6> -> i32, i32, i32, i32, i32, i32
        %f = tile.splat %cst_1 : !tile.fragment<64x64xf32, wgmma>
        %f_9 = tile.splat %cst_0 : !tile.fragment<64x1xf32, wgmma>
        %f_10 = tile.splat %cst : !tile.fragment<64x1xf32, wgmma>
        %f_11 = tile.splat %cst_1 : !tile.fragment<64x8xf32, wgmma>
        %16 = arith.extsi %k : i32 to i64
        %f_12 = tile.splat %16 : !tile.fragment<64x1xi64, wgmma>
        %17 = arith.extsi %15#0 : i32 to i64
        %18 = arith.addi %in2_start, %17 : i64
        %f_13 = tile.splat %18 : !tile.fragment<64x1xi64, wgmma>
        %f_14 = tile.iota %c0_i32 dimension 0 : !tile.fragment<64x1xi32, wgmma>
        %c1_i64 = arith.constant 1 : i64
        %f_15 = tile.splat %c1_i64 : !tile.fragment<64x1xi64, wgmma>
        %f_16 = tile.map(%f_13, %f_14, %f_15) : (!tile.fragment<64x1xi64, wgmma>, !tile.fragment<64x1xi32, wgmma>, !tile.fragment<64x1xi64, wgmma>) -> !tile.fragment<64x1xi64, wgmma> {
        ^bb0(%arg1: i64, %arg2: i32, %arg3: i64):
          %30 = arith.extsi %arg2 : i32 to i64
          %31 = arith.muli %30, %arg3 : i64
          %32 = arith.addi %arg1, %31 : i64
          tile.yield %32 : i64
        }
        %f_17, %f_18, %f_19 = tile.map(%f_12, %f_16) : (!tile.fragment<64x1xi64, wgmma>, !tile.fragment<64x1xi64, wgmma>) -> (!tile.fragment<64x1xi64, wgmma>, !tile.fragment<64x1xi64, wgmma>, !tile.fragment<64x1xi1, wgmma>) {
        ^bb0(%arg1: i64, %arg2: i64):
          %c1_i64_60 = arith.constant 1 : i64
          %c-288230376151711744_i64 = arith.constant -288230376151711744 : i64
          %true = arith.constant true
          %c288230376151711744_i64 = arith.constant 288230376151711744 : i64
          %c0_i64 = arith.constant 0 : i64
          %30 = arith.maxsi %arg2, %c-288230376151711744_i64 : i64
          %31 = arith.minsi %30, %c288230376151711744_i64 : i64
          %32 = arith.addi %31, %c1_i64_60 : i64
          %33 = arith.minsi %32, %c288230376151711744_i64 : i64
          tile.yield %c0_i64, %33, %true : i64, i64, i1
        }
        %f_20, %f_21 = tile.map(%f_17, %f_18, %f_12) : (!tile.fragment<64x1xi64, wgmma>, !tile.fragment<64x1xi64, wgmma>, !tile.fragment<64x1xi64, wgmma>) -> (!tile.fragment<64x1xi32, wgmma>, !tile.fragment<64x1xi32, wgmma>) {
        ^bb0(%arg1: i64, %arg2: i64, %arg3: i64):
          %c0_i64 = arith.constant 0 : i64
          %30 = arith.maxsi %arg1, %c0_i64 : i64
          %31 = arith.minsi %30, %arg3 : i64
          %32 = arith.trunci %31 : i64 to i32
          %33 = arith.maxsi %arg2, %c0_i64 : i64
          %34 = arith.minsi %33, %arg3 : i64
          %35 = arith.trunci %34 : i64 to i32
          tile.yield %32, %35 : i32, i32
        }
        tile.await %ring_2[%slot_7] : !ring1
        %tile_22 = tile.stage %ring_2[%slot_7] : !ring1
        %sums = tile.dot_async %tile[%c0_i32], %tile_22[%c0_i32] : !tile.shared<64x64xf16, swizzle = 128>, !tile.shared<64x64xf16, swizzle = 128> -> !tile.pending<64x64xf32>
        %f_23 = tile.wait pending 0 for %sums : !tile.pending<64x64xf32>
        tile.release %ring_2[%slot_7] : !ring1
        %19 = arith.cmpi eq, %15#2, %c1_i32 : i32
        scf.if %19 {
          tile.release %ring[%slot_6] : !ring
        }
        %20 = arith.addi %15#1, %c64_i32 : i32
        %21 = arith.cmpi sgt, %20, %15#4 : i32
        %f_24 = scf.if %21 -> (!tile.fragment<64x64xf32, wgmma>) {
          %f_60 = tile.iota %c0_i32 dimension 1 : !tile.fragment<1x64xi32, wgmma>
          %f_61 = tile.splat %15#1 : !tile.fragment<64x1xi32, wgmma>
          %f_62 = tile.map(%f_23, %f_60, %f_21, %f_61) : (!tile.fragment<64x64xf32, wgmma>, !tile.fragment<1x64xi32, wgmma>, !tile.fragment<64x1xi32, wgmma>, !tile.fragment<64x1xi32, wgmma>) -> !tile.fragment<64x64xf32, wgmma> {
          ^bb0(%arg1: f32, %arg2: i32, %arg3: i32, %arg4: i32):
            %cst_63 = arith.constant 0xFF800000 : f32
            %c6_i32 = arith.constant 6 : i32
            %c-7_i32 = arith.constant -7 : i32
            %30 = arith.andi %arg2, %c-7_i32 : i32
            %31 = arith.subi %arg3, %arg4 : i32
            %32 = arith.andi %arg2, %c6_i32 : i32
            %33 = arith.subi %31, %32 : i32
            %34 = arith.cmpi slt, %30, %33 : i32
            %35 = arith.select %34, %arg1, %cst_63 : f32
            tile.yield %35 : f32
          }
          scf.yield %f_62 : !tile.fragment<64x64xf32, wgmma>
        } else {
          scf.yield %f_23 : !tile.fragment<64x64xf32, wgmma>
        }
        %f_25 = tile.reduce  max %f_24 : !tile.fragment<64x64xf32, wgmma> -> !tile.fragment<64x1xf32, wgmma>
        %f_26, %f_27, %f_28, %f_29, %f_30, %f_31 = tile.map(%f_10, %f_25, %f_9) : (!tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>) -> (!tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xi1, wgmma>) {
        ^bb0(%arg1: f32, %arg2: f32, %arg3: f32):
          %cst_60 = arith.constant 4.096000e+03 : f32
          %cst_61 = arith.constant 1.44269502 : f32
          %cst_62 = arith.constant 0.000000e+00 : f32
          %cst_63 = arith.constant 0xFF800000 : f32
          %30 = arith.maximumf %arg1, %arg2 fastmath<nsz> : f32
          %31 = arith.cmpf oeq, %30, %cst_63 : f32
          %32 = arith.select %31, %cst_62, %30 : f32
          %33 = arith.mulf %arg3, %cst_61 : f32
          %34 = arith.mulf %32, %33 : f32
          %35 = arith.negf %34 : f32
          %36 = arith.subf %arg1, %32 : f32
          %37 = arith.mulf %36, %33 : f32
          %38 = math.exp2 %37 : f32
          %39 = math.absf %35 : f32
          %40 = arith.cmpf ogt, %39, %cst_60 : f32
          tile.yield %30, %38, %32, %33, %35, %40 : f32, f32, f32, f32, f32, i1
        }
        %22 = tile.extreme  max %f_31 : !tile.fragment<64x1xi1, wgmma>
        %f_32, %f_33 = scf.if %22 -> (!tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>) {
          %f_60 = tile.map(%f_24, %f_28) : (!tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>) -> !tile.fragment<64x64xf32, wgmma> {
          ^bb0(%arg1: f32, %arg2: f32):
            %30 = arith.subf %arg1, %arg2 : f32
            tile.yield %30 : f32
          }
          %f_61 = tile.splat %cst_1 : !tile.fragment<64x1xf32, wgmma>
          scf.yield %f_60, %f_61 : !tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>
        } else {
          scf.yield %f_24, %f_30 : !tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>
        }
        %f_34 = tile.map(%f_32, %f_29, %f_33) : (!tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>) -> !tile.fragment<64x64xf32, wgmma> {
        ^bb0(%arg1: f32, %arg2: f32, %arg3: f32):
          %30 = math.fma %arg1, %arg2, %arg3 : f32
          %31 = math.exp2 %30 : f32
          tile.yield %31 : f32
        }
        %f_35 = tile.reduce  add %f_34 : !tile.fragment<64x64xf32, wgmma> -> !tile.fragment<64x8xf32, wgmma>
        %f_36 = tile.map(%f_11, %f_35, %f_27) : (!tile.fragment<64x8xf32, wgmma>, !tile.fragment<64x8xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>) -> !tile.fragment<64x8xf32, wgmma> {
        ^bb0(%arg1: f32, %arg2: f32, %arg3: f32):
          %30 = math.fma %arg1, %arg3, %arg2 : f32
          tile.yield %30 : f32
        }
        %f_37 = tile.map(%f_34) : (!tile.fragment<64x64xf32, wgmma>) -> !tile.fragment<64x64xf16, wgmma> {
        ^bb0(%arg1: f32):
          %30 = arith.truncf %arg1 : f32 to f16
          tile.yield %30 : f16
        }
        %slot_38, %f_39, %f_40, %f_41, %f_42 = scf.for %arg1 = %c1_i32 to %15#2 step %c1_i32 iter_args(%slot_60 = %slot_7, %f_61 = %f_37, %f_62 = %f, %f_63 = %f_26, %f_64 = %f_36) -> (!tile.slot<2>, !tile.fragment<64x64xf16, wgmma>, !tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x8xf32, wgmma>)  : i32 {
          %slot_65 = tile.advance %slot_60 : !tile.slot<2>
          tile.await %ring_2[%slot_65] : !ring1
          tile.await %ring_3[%slot_60] : !ring1
          %tile_66 = tile.stage %ring_2[%slot_65] : !ring1
          %sums_67 = tile.dot_async %tile[%c0_i32], %tile_66[%c0_i32] : !tile.shared<64x64xf16, swizzle = 128>, !tile.shared<64x64xf16, swizzle = 128> -> !tile.pending<64x64xf32>
          %tile_68 = tile.stage %ring_3[%slot_60] : !ring1
          %sums_69 = tile.begin %f_62 : !tile.pending<64x64xf32>
          %sums_70 = tile.dot_async %f_61[%c0_i32], %tile_68[%c0_i32] plus %sums_69 : !tile.fragment<64x64xf16, wgmma>, !tile.shared<64x64xf16, swizzle = 128> -> !tile.pending<64x64xf32>
          %30 = arith.muli %arg1, %c64_i32 : i32
          %f_71 = tile.wait pending 1 for %sums_67 : !tile.pending<64x64xf32>
          tile.release %ring_2[%slot_65] : !ring1
          %31 = arith.addi %arg1, %c1_i32 : i32
          %32 = arith.cmpi eq, %31, %15#2 : i32
          scf.if %32 {
            tile.release %ring[%slot_6] : !ring
          }
          %33 = arith.addi %15#1, %30 : i32
          %34 = arith.addi %33, %c64_i32 : i32
          %35 = arith.cmpi sgt, %34, %15#4 : i32
          %f_72 = scf.if %35 -> (!tile.fragment<64x64xf32, wgmma>) {
            %f_90 = tile.iota %c0_i32 dimension 1 : !tile.fragment<1x64xi32, wgmma>
            %f_91 = tile.splat %33 : !tile.fragment<64x1xi32, wgmma>
            %f_92 = tile.map(%f_71, %f_90, %f_21, %f_91) : (!tile.fragment<64x64xf32, wgmma>, !tile.fragment<1x64xi32, wgmma>, !tile.fragment<64x1xi32, wgmma>, !tile.fragment<64x1xi32, wgmma>) -> !tile.fragment<64x64xf32, wgmma> {
            ^bb0(%arg2: f32, %arg3: i32, %arg4: i32, %arg5: i32):
              %cst_93 = arith.constant 0xFF800000 : f32
              %c6_i32 = arith.constant 6 : i32
              %c-7_i32 = arith.constant -7 : i32
              %37 = arith.andi %arg3, %c-7_i32 : i32
              %38 = arith.subi %arg4, %arg5 : i32
              %39 = arith.andi %arg3, %c6_i32 : i32
              %40 = arith.subi %38, %39 : i32
              %41 = arith.cmpi slt, %37, %40 : i32
              %42 = arith.select %41, %arg2, %cst_93 : f32
              tile.yield %42 : f32
            }
            scf.yield %f_92 : !tile.fragment<64x64xf32, wgmma>
          } else {
            scf.yield %f_71 : !tile.fragment<64x64xf32, wgmma>
          }
          %f_73 = tile.reduce  max %f_72 : !tile.fragment<64x64xf32, wgmma> -> !tile.fragment<64x1xf32, wgmma>
          %f_74, %f_75, %f_76, %f_77, %f_78, %f_79 = tile.map(%f_63, %f_73, %f_9) : (!tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>) -> (!tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xi1, wgmma>) {
          ^bb0(%arg2: f32, %arg3: f32, %arg4: f32):
            %cst_90 = arith.constant 4.096000e+03 : f32
            %cst_91 = arith.constant 1.44269502 : f32
            %cst_92 = arith.constant 0.000000e+00 : f32
            %cst_93 = arith.constant 0xFF800000 : f32
            %37 = arith.maximumf %arg2, %arg3 fastmath<nsz> : f32
            %38 = arith.cmpf oeq, %37, %cst_93 : f32
            %39 = arith.select %38, %cst_92, %37 : f32
            %40 = arith.mulf %arg4, %cst_91 : f32
            %41 = arith.mulf %39, %40 : f32
            %42 = arith.negf %41 : f32
            %43 = arith.subf %arg2, %39 : f32
            %44 = arith.mulf %43, %40 : f32
            %45 = math.exp2 %44 : f32
            %46 = math.absf %42 : f32
            %47 = arith.cmpf ogt, %46, %cst_90 : f32
            tile.yield %37, %45, %39, %40, %42, %47 : f32, f32, f32, f32, f32, i1
          }
          %36 = tile.extreme  max %f_79 : !tile.fragment<64x1xi1, wgmma>
          %f_80, %f_81 = scf.if %36 -> (!tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>) {
            %f_90 = tile.map(%f_72, %f_76) : (!tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>) -> !tile.fragment<64x64xf32, wgmma> {
            ^bb0(%arg2: f32, %arg3: f32):
              %37 = arith.subf %arg2, %arg3 : f32
              tile.yield %37 : f32
            }
            %f_91 = tile.splat %cst_1 : !tile.fragment<64x1xf32, wgmma>
            scf.yield %f_90, %f_91 : !tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>
          } else {
            scf.yield %f_72, %f_78 : !tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>
          }
          %f_82 = tile.map(%f_80, %f_77, %f_81) : (!tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>) -> !tile.fragment<64x64xf32, wgmma> {
          ^bb0(%arg2: f32, %arg3: f32, %arg4: f32):
            %37 = math.fma %arg2, %arg3, %arg4 : f32
            %38 = math.exp2 %37 : f32
            tile.yield %38 : f32
          }
          %f_83 = tile.reduce  add %f_82 : !tile.fragment<64x64xf32, wgmma> -> !tile.fragment<64x8xf32, wgmma>
          %f_84 = tile.map(%f_64, %f_83, %f_75) : (!tile.fragment<64x8xf32, wgmma>, !tile.fragment<64x8xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>) -> !tile.fragment<64x8xf32, wgmma> {
          ^bb0(%arg2: f32, %arg3: f32, %arg4: f32):
            %37 = math.fma %arg2, %arg4, %arg3 : f32
            tile.yield %37 : f32
          }
          %f_85 = tile.pin %f_82 : !tile.fragment<64x64xf32, wgmma>
          tile.await %ring_3[%slot_60] : !ring1
          %f_86 = tile.wait pending 0 for %sums_70 : !tile.pending<64x64xf32>
          tile.release %ring_3[%slot_60] : !ring1
          %f_87 = tile.map(%f_86, %f_75) : (!tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>) -> !tile.fragment<64x64xf32, wgmma> {
          ^bb0(%arg2: f32, %arg3: f32):
            %37 = arith.mulf %arg2, %arg3 : f32
            tile.yield %37 : f32
          }
          %f_88 = tile.pin %f_85 : !tile.fragment<64x64xf32, wgmma>
          %f_89 = tile.map(%f_88) : (!tile.fragment<64x64xf32, wgmma>) -> !tile.fragment<64x64xf16, wgmma> {
          ^bb0(%arg2: f32):
            %37 = arith.truncf %arg2 : f32 to f16
            tile.yield %37 : f16
          }
          scf.yield %slot_65, %f_89, %f_87, %f_74, %f_84 : !tile.slot<2>, !tile.fragment<64x64xf16, wgmma>, !tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x8xf32, wgmma>
        }
        tile.await %ring_3[%slot_38] : !ring1
        %tile_43 = tile.stage %ring_3[%slot_38] : !ring1
        %sums_44 = tile.begin %f_40 : !tile.pending<64x64xf32>
        %sums_45 = tile.dot_async %f_39[%c0_i32], %tile_43[%c0_i32] plus %sums_44 : !tile.fragment<64x64xf16, wgmma>, !tile.shared<64x64xf16, swizzle = 128> -> !tile.pending<64x64xf32>
        %f_46 = tile.wait pending 0 for %sums_45 : !tile.pending<64x64xf32>
        tile.release %ring_3[%slot_38] : !ring1
        %slot_47 = tile.advance %slot_38 : !tile.slot<2>
        %f_48 = tile.reduce  add %f_42 : !tile.fragment<64x8xf32, wgmma> -> !tile.fragment<64x1xf32, wgmma>
        %f_49 = tile.map(%f_41) : (!tile.fragment<64x1xf32, wgmma>) -> !tile.fragment<64x1xi1, wgmma> {
        ^bb0(%arg1: f32):
          %cst_60 = arith.constant 0xFF800000 : f32
          %30 = arith.cmpf oeq, %arg1, %cst_60 : f32
          tile.yield %30 : i1
        }
        %23 = tile.extreme  max %f_49 : !tile.fragment<64x1xi1, wgmma>
        %f_50, %f_51, %f_52 = scf.if %23 -> (!tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>) {
          %f_60 = tile.map(%f_46, %f_49) : (!tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xi1, wgmma>) -> !tile.fragment<64x64xf32, wgmma> {
          ^bb0(%arg1: f32, %arg2: i1):
            %cst_62 = arith.constant 0x7FC00000 : f32
            %30 = arith.select %arg2, %cst_62, %arg1 : f32
            tile.yield %30 : f32
          }
          %f_61 = tile.map(%f_48, %f_49) : (!tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xi1, wgmma>) -> !tile.fragment<64x1xf32, wgmma> {
          ^bb0(%arg1: f32, %arg2: i1):
            %cst_62 = arith.constant 0x7FC00000 : f32
            %30 = arith.select %arg2, %cst_62, %arg1 : f32
            tile.yield %30 : f32
          }
          scf.yield %f_60, %f_41, %f_61 : !tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>
        } else {
          scf.yield %f_46, %f_41, %f_48 : !tile.fragment<64x64xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>
        }
        %f_53 = tile.map(%f_51, %f_9) : (!tile.fragment<64x1xf32, wgmma>, !tile.fragment<64x1xf32, wgmma>) -> !tile.fragment<64x1xf32, wgmma> {
        ^bb0(%arg1: f32, %arg2: f32):
          %30 = arith.mulf %arg1, %arg2 : f32
          tile.yield %30 : f32
        }
        %f_54 = tile.slice %f_50[%c0_i32] : !tile.fragment<64x64xf32, wgmma> -> !tile.fragment<16x64xf32, mma>
        %f_55 = tile.slice %f_53[%c0_i32] : !tile.fragment<64x1xf32, wgmma> -> !tile.fragment<16x1xf32, mma>
        %f_56 = tile.slice %f_52[%c0_i32] : !tile.fragment<64x1xf32, wgmma> -> !tile.fragment<16x1xf32, mma>
        %f_57 = tile.map(%f_54, %f_55, %f_56) : (!tile.fragment<16x64xf32, mma>, !tile.fragment<16x1xf32, mma>, !tile.fragment<16x1xf32, mma>) -> !tile.fragment<16x64xf16, mma> {
        ^bb0(%arg1: f32, %arg2: f32, %arg3: f32):
          %cst_60 = arith.constant 1.000000e+00 : f32
          %30 = arith.divf %cst_60, %arg3 : f32
          %31 = arith.mulf %arg1, %30 : f32
          %32 = arith.truncf %31 : f32 to f16
          tile.yield %32 : f16
        }
        %24 = arith.addi %15#0, %3 : i32
        %25 = arith.remui %arg0, %c2_i32 : i32
        tile.await_stores pending 1
        %26 = arith.muli %warp, %c4096_i32 : i32
        %27 = arith.addi %26, %c51200_i32 : i32
        %28 = arith.muli %25, %c2048_i32 : i32
        %29 = arith.addi %27, %28 : i32
        %tile_58 = tile.shared at %29 : !tile.shared<16x64xf16, swizzle = 128>
        tile.write %f_57, %tile_58[%c0_i32, %c0_i32] : !tile.fragment<16x64xf16, mma> -> !tile.shared<16x64xf16, swizzle = 128>
        tile.tma_store %tile_58 into %out0_map[%c0_i32, %24] : !tile.shared<16x64xf16, swizzle = 128> -> !tile.tensor_map<16x64xf16, rank = 2>
        %slot_59 = tile.advance %slot_6 : !tile.slot<2>
        scf.yield %slot_59, %slot_47 : !tile.slot<2>, !tile.slot<2>
      }
      tile.await_stores pending 0
    }
    tile.role "producer" warps 1 {
      %2 = arith.cmpi eq, %warp, %c4_i32 : i32
      scf.if %2 {
        %slot = tile.slot : !tile.slot<2>
        %3 = arith.divui %1, %clusters : i32
        %4 = arith.andi %3, %c1_i32 : i32
        %5 = arith.cmpi eq, %4, %c0_i32 : i32
        %6 = arith.subi %clusters, %c1_i32 : i32
        %7 = arith.subi %6, %cluster : i32
        %8 = arith.select %5, %cluster, %7 : i32
        %9 = arith.muli %3, %clusters : i32
        %10 = arith.addi %9, %8 : i32
        %11 = arith.cmpi slt, %10, %1 : i32
        %12 = arith.addi %3, %c1_i32 : i32
        %13 = arith.select %11, %12, %3 : i32
        %slot_4, %slot_5 = scf.for %arg0 = %c0_i32 to %13 step %c1_i32 iter_args(%slot_6 = %slot, %slot_7 = %slot) -> (!tile.slot<2>, !tile.slot<2>)  : i32 {
          %14 = arith.andi %arg0, %c1_i32 : i32
          %15 = arith.cmpi eq, %14, %c0_i32 : i32
          %16 = arith.select %15, %cluster, %7 : i32
          %17 = arith.muli %arg0, %clusters : i32
          %18 = arith.addi %17, %16 : i32
          %19 = arith.subi %1, %c1_i32 : i32
          %20 = arith.addi %19, %c792_i32 : i32
          %21 = arith.divui %20, %1 : i32
          %22 = arith.divui %c102400_i32, %k : i32
          %23 = arith.maxsi %21, %22 : i32
          %24 = arith.minsi %23, %c1_i32 : i32
          %25 = arith.subi %19, %18 : i32
          %26 = arith.muli %24, %1 : i32
          %27 = arith.divui %25, %26 : i32
          %28 = arith.muli %27, %24 : i32
          %29 = arith.subi %c1_i32, %28 : i32
          %30 = arith.minsi %29, %24 : i32
          %31 = arith.muli %28, %1 : i32
          %32 = arith.subi %25, %31 : i32
          %33 = arith.divui %32, %30 : i32
          %34 = arith.andi %27, %c1_i32 : i32
          %35 = arith.cmpi eq, %34, %c0_i32 : i32
          %36 = arith.subi %19, %33 : i32
          %37 = arith.select %35, %33, %36 : i32
          %38 = arith.muli %37, %c64_i32 : i32
          tile.await_predecessor
          %39 = arith.extsi %k : i32 to i64
          %f = tile.splat %39 : !tile.fragment<64x1xi64, dealt<1x1, 32>>
          %40 = arith.extsi %38 : i32 to i64
          %41 = arith.addi %in2_start, %40 : i64
          %f_8 = tile.splat %41 : !tile.fragment<64x1xi64, dealt<1x1, 32>>
          %f_9 = tile.iota %c0_i32 dimension 0 : !tile.fragment<64x1xi32, dealt<1x1, 32>>
          %c1_i64 = arith.constant 1 : i64
          %f_10 = tile.splat %c1_i64 : !tile.fragment<64x1xi64, dealt<1x1, 32>>
          %f_11 = tile.map(%f_8, %f_9, %f_10) : (!tile.fragment<64x1xi64, dealt<1x1, 32>>, !tile.fragment<64x1xi32, dealt<1x1, 32>>, !tile.fragment<64x1xi64, dealt<1x1, 32>>) -> !tile.fragment<64x1xi64, dealt<1x1, 32>> {
          ^bb0(%arg1: i64, %arg2: i32, %arg3: i64):
            %59 = arith.extsi %arg2 : i32 to i64
            %60 = arith.muli %59, %arg3 : i64
            %61 = arith.addi %arg1, %60 : i64
            tile.yield %61 : i64
          }
          %f_12, %f_13, %f_14 = tile.map(%f, %f_11) : (!tile.fragment<64x1xi64, dealt<1x1, 32>>, !tile.fragment<64x1xi64, dealt<1x1, 32>>) -> (!tile.fragment<64x1xi64, dealt<1x1, 32>>, !tile.fragment<64x1xi64, dealt<1x1, 32>>, !tile.fragment<64x1xi1, dealt<1x1, 32>>) {
          ^bb0(%arg1: i64, %arg2: i64):
            %c1_i64_26 = arith.constant 1 : i64
            %c-288230376151711744_i64 = arith.constant -288230376151711744 : i64
            %true = arith.constant true
            %c288230376151711744_i64 = arith.constant 288230376151711744 : i64
            %c0_i64 = arith.constant 0 : i64
            %59 = arith.maxsi %arg2, %c-288230376151711744_i64 : i64
            %60 = arith.minsi %59, %c288230376151711744_i64 : i64
            %61 = arith.addi %60, %c1_i64_26 : i64
            %62 = arith.minsi %61, %c288230376151711744_i64 : i64
            tile.yield %c0_i64, %62, %true : i64, i64, i1
          }
          %f_15, %f_16 = tile.map(%f_12, %f_13, %f) : (!tile.fragment<64x1xi64, dealt<1x1, 32>>, !tile.fragment<64x1xi64, dealt<1x1, 32>>, !tile.fragment<64x1xi64, dealt<1x1, 32>>) -> (!tile.fragment<64x1xi32, dealt<1x1, 32>>, !tile.fragment<64x1xi32, dealt<1x1, 32>>) {
          ^bb0(%arg1: i64, %arg2: i64, %arg3: i64):
            %c0_i64 = arith.constant 0 : i64
            %59 = arith.maxsi %arg1, %c0_i64 : i64
            %60 = arith.minsi %59, %arg3 : i64
            %61 = arith.trunci %60 : i64 to i32
            %62 = arith.maxsi %arg2, %c0_i64 : i64
            %63 = arith.minsi %62, %arg3 : i64
            %64 = arith.trunci %63 : i64 to i32
            tile.yield %61, %64 : i32, i32
          }
          %f_17 = tile.iota %38 dimension 0 : !tile.fragment<64x1xi32, dealt<1x1, 32>>
          %f_18 = tile.splat %m : !tile.fragment<64x1xi32, dealt<1x1, 32>>
          %f_19, %f_20, %f_21, %f_22, %f_23 = tile.map(%f_15, %f_16, %f_14, %f_17, %f_18) : (!tile.fragment<64x1xi32, dealt<1x1, 32>>, !tile.fragment<64x1xi32, dealt<1x1, 32>>, !tile.fragment<64x1xi1, dealt<1x1, 32>>, !tile.fragment<64x1xi32, dealt<1x1, 32>>, !tile.fragment<64x1xi32, dealt<1x1, 32>>) -> (!tile.fragment<64x1xi32, dealt<1x1, 32>>, !tile.fragment<64x1xi32, dealt<1x1, 32>>, !tile.fragment<64x1xi32, dealt<1x1, 32>>, !tile.fragment<64x1xi32, dealt<1x1, 32>>, !tile.fragment<64x1xi1, dealt<1x1, 32>>) {
          ^bb0(%arg1: i32, %arg2: i32, %arg3: i1, %arg4: i32, %arg5: i32):
            %true = arith.constant true
            %c0_i32_26 = arith.constant 0 : i32
            %c2147483647_i32 = arith.constant 2147483647 : i32
            %59 = arith.cmpi slt, %arg4, %arg5 : i32
            %60 = arith.cmpi slt, %arg1, %arg2 : i32
            %61 = arith.andi %59, %60 : i1
            %62 = arith.select %61, %arg1, %c2147483647_i32 : i32
            %63 = arith.select %61, %arg2, %c0_i32_26 : i32
            %64 = arith.select %59, %arg1, %c0_i32_26 : i32
            %65 = arith.select %59, %arg2, %c2147483647_i32 : i32
            %66 = arith.select %59, %arg3, %true : i1
            tile.yield %62, %63, %64, %65, %66 : i32, i32, i32, i32, i1
          }
          %42 = tile.extreme  max %f_21 : !tile.fragment<64x1xi32, dealt<1x1, 32>>
          %43 = tile.extreme  min %f_22 : !tile.fragment<64x1xi32, dealt<1x1, 32>>
          %44 = tile.extreme  min %f_23 : !tile.fragment<64x1xi1, dealt<1x1, 32>>
          %45 = tile.extreme  max %f_20 : !tile.fragment<64x1xi32, dealt<1x1, 32>>
          %46 = tile.extreme  min %f_19 : !tile.fragment<64x1xi32, dealt<1x1, 32>>
          %47 = arith.minsi %46, %45 : i32
          %48 = arith.divui %47, %c64_i32 : i32
          %49 = arith.muli %48, %c64_i32 : i32
          %50 = arith.subi %45, %49 : i32
          %51 = arith.addi %50, %c63_i32 : i32
          %52 = arith.divui %51, %c64_i32 : i32
          %53 = arith.cmpi sgt, %52, %c0_i32 : i32
          %54 = arith.select %53, %52, %c1_i32 : i32
          %55 = arith.addi %k, %c63_i32 : i32
          %56 = arith.divui %55, %c64_i32 : i32
          %57 = arith.muli %56, %c64_i32 : i32
          %58 = arith.select %53, %49, %57 : i32
          tile.elect warp 4 {
            %barrier = tile.acquire %ring[%slot_6] : !ring
            %tile, %tile_26 = tile.stage %ring[%slot_6] : !ring
            %59 = arith.extsi %44 : i1 to i32
            tile.put %38, %58, %54, %42, %43, %59 into %tile_26 : !tile.shared<1x6xi32, pitch = 6>
            tile.arrive %barrier bytes 8192
            tile.tma_load %in0_map[%c0_i32, %38] into %tile[%c0_i32, %c0_i32] on %barrier : !tile.tensor_map<64x64xf16, rank = 2> -> !tile.shared<64x64xf16, swizzle = 128>
            %slot_27 = scf.for %arg1 = %c0_i32 to %54 step %c1_i32 iter_args(%slot_28 = %slot_7) -> (!tile.slot<2>)  : i32 {
              %60 = arith.muli %arg1, %c64_i32 : i32
              %61 = arith.addi %58, %60 : i32
              %barrier_29 = tile.acquire %ring_2[%slot_28] : !ring1
              %tile_30 = tile.stage %ring_2[%slot_28] : !ring1
              tile.arrive %barrier_29 bytes 8192
              tile.tma_load %in1_map[%61, %c0_i32] into %tile_30[%c0_i32, %c0_i32] on %barrier_29 : !tile.tensor_map<64x64xf16, rank = 2> -> !tile.shared<64x64xf16, swizzle = 128>
              %barrier_31 = tile.acquire %ring_3[%slot_28] : !ring1
              %tile_32 = tile.stage %ring_3[%slot_28] : !ring1
              tile.arrive %barrier_31 bytes 8192
              tile.tma_load %in4_map[%c0_i32, %61] into %tile_32[%c0_i32, %c0_i32] on %barrier_31 : !tile.tensor_map<64x64xf16, rank = 2> -> !tile.shared<64x64xf16, swizzle = 128>
              %slot_33 = tile.advance %slot_28 : !tile.slot<2>
              scf.yield %slot_33 : !tile.slot<2>
            }
          }
          tile.sync warp
          %slot_24 = tile.advance %slot_6 : !tile.slot<2>
          %slot_25 = tile.advance %slot_7 by %54 : !tile.slot<2>
          scf.yield %slot_24, %slot_25 : !tile.slot<2>, !tile.slot<2>
        }
      }
    }
  }
  tile.kernel @bmm_grouped_f16_wgmma_64x16x64 for "sm_90a" warps 5 (%lhs_map: !tile.tensor_map<64x64xf16, rank = 2>, %rhs_map: !tile.tensor_map<64x16xf16, rank = 3>, %out0_map: !tile.tensor_map<16x16xf16, rank = 2>, %lhs: !tile.ptr<f16>, %rhs: !tile.ptr<f16>, %with0: !tile.ptr<i32>, %out0: !tile.ptr<f16>, %b0: i32, %m: i32, %n: i32, %k: i32, %lhs_stride_m: i32, %rhs_stride_b0: i32, %rhs_stride_k: i32, %out0_stride_m: i32) {
    %c15_i32 = arith.constant 15 : i32
    %c512_i32 = arith.constant 512 : i32
    %c122880_i32 = arith.constant 122880 : i32
    %c1024_i32 = arith.constant 1024 : i32
    %cst = arith.constant 0.000000e+00 : f32
    %c2_i32 = arith.constant 2 : i32
    %c4_i32 = arith.constant 4 : i32
    %c8_i32 = arith.constant 8 : i32
    %c127168_i32 = arith.constant 127168 : i32
    %c16_i32 = arith.constant 16 : i32
    %c64_i32 = arith.constant 64 : i32
    %c1_i32 = arith.constant 1 : i32
    %c0_i32 = arith.constant 0 : i32
    %warp = tile.position warp
    %cluster = tile.position cluster
    %clusters = tile.position clusters
    %c63_i32 = arith.constant 63 : i32
    %0 = arith.addi %n, %c15_i32 : i32
    %1 = arith.divui %0, %c16_i32 : i32
    %2 = arith.addi %k, %c63_i32 : i32
    %3 = arith.divui %2, %c64_i32 : i32
    %ring = tile.ring at 0 barriers 126976 readers 4 : !ring2
    tile.elect warp 4 {
      tile.tma_prefetch %lhs_map : !tile.tensor_map<64x64xf16, rank = 2>
      tile.tma_prefetch %rhs_map : !tile.tensor_map<64x16xf16, rank = 3>
      tile.tma_prefetch %out0_map : !tile.tensor_map<16x16xf16, rank = 2>
      tile.init %ring : !ring2
    }
    tile.sync block
    %view = tile.view %with0[%c0_i32] %b0 x %c1_i32 : !tile.view<i32, [1, 0]>
    tile.await_predecessor
    %4 = arith.cmpi eq, %warp, %c0_i32 : i32
    scf.if %4 {
      %tile_0 = tile.shared at %c127168_i32 : !tile.shared<18x2xi32, pitch = 2>
      tile.cut %m by %view every 64 into %tile_0 : !tile.view<i32, [1, 0]> -> !tile.shared<18x2xi32, pitch = 2>
    }
    tile.sync block
    %5 = arith.muli %b0, %c8_i32 : i32
    %6 = arith.addi %5, %c127168_i32 : i32
    %tile = tile.shared at %6 : !tile.shared<1x4xi32, pitch = 4>
    %7:4 = tile.get %tile : !tile.shared<1x4xi32, pitch = 4> -> i32, i32, i32, i32
    %8 = arith.muli %7#3, %1 : i32
    tile.role "consumer" warps 4 {
      %9 = arith.remui %warp, %c4_i32 : i32
      %10 = arith.muli %9, %c16_i32 : i32
      tile.await_predecessor
      %slot = tile.slot : !tile.slot<12>
      %11:2 = scf.for %arg0 = %cluster to %8 step %clusters iter_args(%slot_0 = %slot, %arg1 = %c0_i32) -> (!tile.slot<12>, i32)  : i32 {
        %12 = arith.divui %arg0, %1 : i32
        %13 = arith.minsi %b0, %c16_i32 : i32
        %14 = arith.muli %13, %c8_i32 : i32
        %15 = arith.addi %14, %c127168_i32 : i32
        %tile_1 = tile.shared at %15 : !tile.shared<1x2xi32, pitch = 2>
        %16:2 = tile.get %tile_1 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
        %17 = arith.cmpi sgt, %16#1, %12 : i32
        %18 = arith.select %17, %c0_i32, %13 : i32
        %19 = arith.addi %18, %c8_i32 : i32
        %20 = arith.minsi %19, %b0 : i32
        %21 = arith.muli %20, %c8_i32 : i32
        %22 = arith.addi %21, %c127168_i32 : i32
        %tile_2 = tile.shared at %22 : !tile.shared<1x2xi32, pitch = 2>
        %23:2 = tile.get %tile_2 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
        %24 = arith.cmpi sgt, %23#1, %12 : i32
        %25 = arith.select %24, %18, %20 : i32
        %26 = arith.addi %25, %c4_i32 : i32
        %27 = arith.minsi %26, %b0 : i32
        %28 = arith.muli %27, %c8_i32 : i32
        %29 = arith.addi %28, %c127168_i32 : i32
        %tile_3 = tile.shared at %29 : !tile.shared<1x2xi32, pitch = 2>
        %30:2 = tile.get %tile_3 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
        %31 = arith.cmpi sgt, %30#1, %12 : i32
        %32 = arith.select %31, %25, %27 : i32
        %33 = arith.addi %32, %c2_i32 : i32
        %34 = arith.minsi %33, %b0 : i32
        %35 = arith.muli %34, %c8_i32 : i32
        %36 = arith.addi %35, %c127168_i32 : i32
        %tile_4 = tile.shared at %36 : !tile.shared<1x2xi32, pitch = 2>
        %37:2 = tile.get %tile_4 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
        %38 = arith.cmpi sgt, %37#1, %12 : i32
        %39 = arith.select %38, %32, %34 : i32
        %40 = arith.addi %39, %c1_i32 : i32
        %41 = arith.minsi %40, %b0 : i32
        %42 = arith.muli %41, %c8_i32 : i32
        %43 = arith.addi %42, %c127168_i32 : i32
        %tile_5 = tile.shared at %43 : !tile.shared<1x2xi32, pitch = 2>
        %44:2 = tile.get %tile_5 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
        %45 = arith.cmpi sgt, %44#1, %12 : i32
        %46 = arith.select %45, %39, %41 : i32
        %47 = arith.muli %46, %c8_i32 : i32
        %48 = arith.addi %47, %c127168_i32 : i32
        %tile_6 = tile.shared at %48 : !tile.shared<1x4xi32, pitch = 4>
        %49:4 = tile.get %tile_6 : !tile.shared<1x4xi32, pitch = 4> -> i32, i32, i32, i32
        %50 = arith.subi %49#3, %49#1 : i32
        %51 = arith.cmpi sgt, %50, %c0_i32 : i32
        %52 = arith.select %51, %50, %c1_i32 : i32
        %53 = arith.muli %49#1, %1 : i32
        %54 = arith.subi %arg0, %53 : i32
        %matrix, %row, %column = tile.place %54 in %52 x %1 band 32 : i32
        %55 = arith.muli %row, %c64_i32 : i32
        %56 = arith.muli %column, %c16_i32 : i32
        %57 = arith.addi %55, %49#0 : i32
        %58 = arith.cmpi slt, %46, %b0 : i32
        %59 = arith.select %58, %3, %c0_i32 : i32
        %60 = arith.maxsi %59, %c1_i32 : i32
        %f = tile.splat %cst : !tile.fragment<64x16xf32, wgmma>
        %sums = tile.begin %f : !tile.pending<64x16xf32>
        %sums_7, %slot_8, %slot_9 = scf.for %arg2 = %c0_i32 to %60 step %c1_i32 iter_args(%sums_15 = %sums, %slot_16 = %slot_0, %slot_17 = %slot_0) -> (!tile.pending<64x16xf32>, !tile.slot<12>, !tile.slot<12>)  : i32 {
          tile.await %ring[%slot_17] : !ring2
          %tile_18, %tile_19 = tile.stage %ring[%slot_17] : !ring2
          %sums_20 = tile.dot_async %tile_18[%c0_i32], %tile_19[%c0_i32] plus %sums_15 : !tile.shared<64x64xf16, swizzle = 128>, !tile.shared<64x16xf16, swizzle = 32> -> !tile.pending<64x16xf32>
          tile.wait pending 1
          %70 = arith.cmpi sgt, %arg2, %c0_i32 : i32
          scf.if %70 {
            tile.release %ring[%slot_16] : !ring2
          }
          %slot_21 = tile.advance %slot_17 : !tile.slot<12>
          scf.yield %sums_20, %slot_17, %slot_21 : !tile.pending<64x16xf32>, !tile.slot<12>, !tile.slot<12>
        }
        %f_10 = tile.wait pending 0 for %sums_7 : !tile.pending<64x16xf32>
        tile.release %ring[%slot_8] : !ring2
        %f_11 = tile.slice %f_10[%c0_i32] : !tile.fragment<64x16xf32, wgmma> -> !tile.fragment<16x16xf32, mma>
        %f_12 = tile.map(%f_11) : (!tile.fragment<16x16xf32, mma>) -> !tile.fragment<16x16xf16, mma> {
        ^bb0(%arg2: f32):
          %70 = arith.truncf %arg2 : f32 to f16
          tile.yield %70 : f16
        }
        %61 = arith.addi %57, %10 : i32
        %62 = arith.remui %arg1, %c2_i32 : i32
        tile.await_stores pending 1
        %63 = arith.muli %warp, %c1024_i32 : i32
        %64 = arith.addi %63, %c122880_i32 : i32
        %65 = arith.muli %62, %c512_i32 : i32
        %66 = arith.addi %64, %65 : i32
        %tile_13 = tile.shared at %66 : !tile.shared<16x16xf16, swizzle = 32>
        tile.write %f_12, %tile_13[%c0_i32, %c0_i32] : !tile.fragment<16x16xf16, mma> -> !tile.shared<16x16xf16, swizzle = 32>
        %67 = arith.addi %61, %c15_i32 : i32
        %68 = arith.cmpi slt, %67, %49#2 : i32
        scf.if %68 {
          tile.tma_store %tile_13 into %out0_map[%56, %61] : !tile.shared<16x16xf16, swizzle = 32> -> !tile.tensor_map<16x16xf16, rank = 2>
        } else {
          tile.await_stores pending 0
          %f_15 = tile.read %tile_13[%c0_i32, %c0_i32] : !tile.shared<16x16xf16, swizzle = 32> -> !tile.fragment<16x16xf16, dealt<1x8, 32>>
          %view_16 = tile.view %out0[%c0_i32] %49#2 x %n strides(%out0_stride_m : i32) : !tile.view<f16, [?, 1], vector = 8>
          tile.store %f_15, %view_16[%61, %56] : !tile.fragment<16x16xf16, dealt<1x8, 32>> -> !tile.view<f16, [?, 1], vector = 8>
        }
        %slot_14 = tile.advance %slot_0 by %60 : !tile.slot<12>
        %69 = arith.addi %arg1, %c1_i32 : i32
        scf.yield %slot_14, %69 : !tile.slot<12>, i32
      }
      tile.await_stores pending 0
    }
    tile.role "producer" warps 1 {
      tile.elect warp 4 {
        %9 = arith.divui %cluster, %1 : i32
        %10 = arith.minsi %b0, %c16_i32 : i32
        %11 = arith.muli %10, %c8_i32 : i32
        %12 = arith.addi %11, %c127168_i32 : i32
        %tile_0 = tile.shared at %12 : !tile.shared<1x2xi32, pitch = 2>
        %13:2 = tile.get %tile_0 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
        %14 = arith.cmpi sgt, %13#1, %9 : i32
        %15 = arith.select %14, %c0_i32, %10 : i32
        %16 = arith.addi %15, %c8_i32 : i32
        %17 = arith.minsi %16, %b0 : i32
        %18 = arith.muli %17, %c8_i32 : i32
        %19 = arith.addi %18, %c127168_i32 : i32
        %tile_1 = tile.shared at %19 : !tile.shared<1x2xi32, pitch = 2>
        %20:2 = tile.get %tile_1 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
        %21 = arith.cmpi sgt, %20#1, %9 : i32
        %22 = arith.select %21, %15, %17 : i32
        %23 = arith.addi %22, %c4_i32 : i32
        %24 = arith.minsi %23, %b0 : i32
        %25 = arith.muli %24, %c8_i32 : i32
        %26 = arith.addi %25, %c127168_i32 : i32
        %tile_2 = tile.shared at %26 : !tile.shared<1x2xi32, pitch = 2>
        %27:2 = tile.get %tile_2 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
        %28 = arith.cmpi sgt, %27#1, %9 : i32
        %29 = arith.select %28, %22, %24 : i32
        %30 = arith.addi %29, %c2_i32 : i32
        %31 = arith.minsi %30, %b0 : i32
        %32 = arith.muli %31, %c8_i32 : i32
        %33 = arith.addi %32, %c127168_i32 : i32
        %tile_3 = tile.shared at %33 : !tile.shared<1x2xi32, pitch = 2>
        %34:2 = tile.get %tile_3 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
        %35 = arith.cmpi sgt, %34#1, %9 : i32
        %36 = arith.select %35, %29, %31 : i32
        %37 = arith.addi %36, %c1_i32 : i32
        %38 = arith.minsi %37, %b0 : i32
        %39 = arith.muli %38, %c8_i32 : i32
        %40 = arith.addi %39, %c127168_i32 : i32
        %tile_4 = tile.shared at %40 : !tile.shared<1x2xi32, pitch = 2>
        %41:2 = tile.get %tile_4 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
        %42 = arith.cmpi sgt, %41#1, %9 : i32
        %43 = arith.select %42, %36, %38 : i32
        %44 = arith.muli %43, %c8_i32 : i32
        %45 = arith.addi %44, %c127168_i32 : i32
        %tile_5 = tile.shared at %45 : !tile.shared<1x4xi32, pitch = 4>
        %46:4 = tile.get %tile_5 : !tile.shared<1x4xi32, pitch = 4> -> i32, i32, i32, i32
        %47 = arith.subi %46#3, %46#1 : i32
        %48 = arith.cmpi sgt, %47, %c0_i32 : i32
        %49 = arith.select %48, %47, %c1_i32 : i32
        %50 = arith.muli %46#1, %1 : i32
        %51 = arith.subi %cluster, %50 : i32
        %matrix, %row, %column = tile.place %51 in %49 x %1 band 32 : i32
        %52 = arith.muli %row, %c64_i32 : i32
        %53 = arith.muli %column, %c16_i32 : i32
        %54 = arith.addi %52, %46#0 : i32
        %55 = arith.subi %b0, %c1_i32 : i32
        %56 = arith.minsi %43, %55 : i32
        %57 = arith.cmpi slt, %43, %b0 : i32
        %58 = arith.select %57, %c0_i32, %3 : i32
        %59 = arith.muli %58, %c64_i32 : i32
        %60 = arith.select %57, %3, %c0_i32 : i32
        %61 = arith.maxsi %60, %c1_i32 : i32
        %slot = tile.slot : !tile.slot<12>
        tile.await_predecessor
        %62:9 = scf.for %arg0 = %cluster to %8 step %clusters iter_args(%slot_6 = %slot, %arg1 = %c0_i32, %arg2 = %61, %arg3 = %56, %arg4 = %54, %arg5 = %53, %arg6 = %59, %arg7 = %46#0, %arg8 = %46#2) -> (!tile.slot<12>, i32, i32, i32, i32, i32, i32, i32, i32)  : i32 {
          %slot_7 = scf.for %arg9 = %c0_i32 to %arg2 step %c1_i32 iter_args(%slot_16 = %slot_6) -> (!tile.slot<12>)  : i32 {
            %barrier = tile.acquire %ring[%slot_16] : !ring2
            %tile_17, %tile_18 = tile.stage %ring[%slot_16] : !ring2
            tile.arrive %barrier bytes 10240
            %115 = arith.muli %arg9, %c64_i32 : i32
            %116 = arith.addi %arg6, %115 : i32
            tile.tma_load %lhs_map[%116, %arg4] into %tile_17[%c0_i32, %c0_i32] on %barrier : !tile.tensor_map<64x64xf16, rank = 2> -> !tile.shared<64x64xf16, swizzle = 128>
            tile.tma_load %rhs_map[%arg5, %116, %arg3] into %tile_18[%c0_i32, %c0_i32] on %barrier : !tile.tensor_map<64x16xf16, rank = 3> -> !tile.shared<64x16xf16, swizzle = 32>
            %slot_19 = tile.advance %slot_16 : !tile.slot<12>
            scf.yield %slot_19 : !tile.slot<12>
          }
          %63 = arith.addi %arg0, %clusters : i32
          %64 = arith.subi %8, %c1_i32 : i32
          %65 = arith.minsi %63, %64 : i32
          %66 = arith.divui %65, %1 : i32
          %67:2 = tile.get %tile_0 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
          %68 = arith.cmpi sgt, %67#1, %66 : i32
          %69 = arith.select %68, %c0_i32, %10 : i32
          %70 = arith.addi %69, %c8_i32 : i32
          %71 = arith.minsi %70, %b0 : i32
          %72 = arith.muli %71, %c8_i32 : i32
          %73 = arith.addi %72, %c127168_i32 : i32
          %tile_8 = tile.shared at %73 : !tile.shared<1x2xi32, pitch = 2>
          %74:2 = tile.get %tile_8 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
          %75 = arith.cmpi sgt, %74#1, %66 : i32
          %76 = arith.select %75, %69, %71 : i32
          %77 = arith.addi %76, %c4_i32 : i32
          %78 = arith.minsi %77, %b0 : i32
          %79 = arith.muli %78, %c8_i32 : i32
          %80 = arith.addi %79, %c127168_i32 : i32
          %tile_9 = tile.shared at %80 : !tile.shared<1x2xi32, pitch = 2>
          %81:2 = tile.get %tile_9 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
          %82 = arith.cmpi sgt, %81#1, %66 : i32
          %83 = arith.select %82, %76, %78 : i32
          %84 = arith.addi %83, %c2_i32 : i32
          %85 = arith.minsi %84, %b0 : i32
          %86 = arith.muli %85, %c8_i32 : i32
          %87 = arith.addi %86, %c127168_i32 : i32
          %tile_10 = tile.shared at %87 : !tile.shared<1x2xi32, pitch = 2>
          %88:2 = tile.get %tile_10 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
          %89 = arith.cmpi sgt, %88#1, %66 : i32
          %90 = arith.select %89, %83, %85 : i32
          %91 = arith.addi %90, %c1_i32 : i32
          %92 = arith.minsi %91, %b0 : i32
          %93 = arith.muli %92, %c8_i32 : i32
          %94 = arith.addi %93, %c127168_i32 : i32
          %tile_11 = tile.shared at %94 : !tile.shared<1x2xi32, pitch = 2>
          %95:2 = tile.get %tile_11 : !tile.shared<1x2xi32, pitch = 2> -> i32, i32
          %96 = arith.cmpi sgt, %95#1, %66 : i32
          %97 = arith.select %96, %90, %92 : i32
          %98 = arith.muli %97, %c8_i32 : i32
          %99 = arith.addi %98, %c127168_i32 : i32
          %tile_12 = tile.shared at %99 : !tile.shared<1x4xi32, pitch = 4>
          %100:4 = tile.get %tile_12 : !tile.shared<1x4xi32, pitch = 4> -> i32, i32, i32, i32
          %101 = arith.subi %100#3, %100#1 : i32
          %102 = arith.cmpi sgt, %101, %c0_i32 : i32
          %103 = arith.select %102, %101, %c1_i32 : i32
          %104 = arith.muli %100#1, %1 : i32
          %105 = arith.subi %65, %104 : i32
          %matrix_13, %row_14, %column_15 = tile.place %105 in %103 x %1 band 32 : i32
          %106 = arith.muli %row_14, %c64_i32 : i32
          %107 = arith.muli %column_15, %c16_i32 : i32
          %108 = arith.addi %106, %100#0 : i32
          %109 = arith.minsi %97, %55 : i32
          %110 = arith.cmpi slt, %97, %b0 : i32
          %111 = arith.select %110, %c0_i32, %3 : i32
          %112 = arith.muli %111, %c64_i32 : i32
          %113 = arith.select %110, %3, %c0_i32 : i32
          %114 = arith.maxsi %113, %c1_i32 : i32
          scf.yield %slot_7, %c0_i32, %114, %109, %108, %107, %112, %100#0, %100#2 : !tile.slot<12>, i32, i32, i32, i32, i32, i32, i32, i32
        }
      }
    }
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

