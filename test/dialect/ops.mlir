// RUN: bmm-opt %s | bmm-opt | FileCheck %s
// RUN: bmm-opt %s --mlir-print-op-generic | bmm-opt | FileCheck %s
// RUN: bmm-opt %s --emit-bytecode | bmm-opt | FileCheck %s

// CHECK: bmm.target = #bmm.target<name = "sm_90a", cores = 114>
module attributes {bmm.exact_rounding, bmm.target = #bmm.target<name = "sm_90a", cores = 114>} {

// CHECK-LABEL: @products
func.func @products(%a: tensor<64x?xf32> {bmm.align = 4}, %b: tensor<32x64xf32> {bmm.strides = array<i64: 1, 40>},
                    %x: tensor<4x1x8x?xbf16>, %y: tensor<3x?x5xbf16>) {
  // CHECK: bmm.matmul transposed %arg0, transposed %arg1 precision<tf32> :
  %0 = bmm.matmul transposed %a, transposed %b precision<tf32>
      : tensor<64x?xf32>, tensor<32x64xf32> -> tensor<?x32xf32>
  // CHECK: bmm.batch_matmul %arg2, %arg3 : {{.*}} -> tensor<4x3x8x5xf32>
  %1 = bmm.batch_matmul %x, %y : tensor<4x1x8x?xbf16>, tensor<3x?x5xbf16> -> tensor<4x3x8x5xf32>
  return
}

// CHECK-LABEL: @views
func.func @views(%x: tensor<2x3xf16>, %n: index) {
  // CHECK: bmm.transpose %arg0 [1, 0]
  %0 = bmm.transpose %x [1, 0] : tensor<2x3xf16> -> tensor<3x2xf16>
  // CHECK: bmm.broadcast %arg0 [0, 2] sizes(%arg1)
  %1 = bmm.broadcast %x [0, 2] sizes(%n) : tensor<2x3xf16> -> tensor<2x?x3xf16>
  // CHECK: bmm.reshape %arg0 : tensor<2x3xf16> -> tensor<6xf16>
  %2 = bmm.reshape %x : tensor<2x3xf16> -> tensor<6xf16>
  return
}

// CHECK-LABEL: @scheduled
// CHECK: bmm.fused product(%arg0, %arg0)
// CHECK-SAME: schedule #bmm.schedule<family = wgmma, tile = 64x8x64, stages = 4, split = 2, cluster = 1x1x2, swap = true, repack = lhs>
func.func @scheduled(%a: tensor<8x8xf16>) {
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<swap = true, repack = lhs, family = wgmma, tile = 64x8x64, stages = 4, split = 2, cluster = 1x1x2>
      maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<8x8xf16>, tensor<8x8xf16>) -> tensor<8x8xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// CHECK-LABEL: @runs_and_folds
// CHECK: bmm.within max 32 of [1] %
// CHECK: bmm.across add [0] %
func.func @runs_and_folds(%x: tensor<8x64xf32>) {
  %0:2 = bmm.fused ins(%x)
      maps [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m, n floordiv 32)>, affine_map<(m, n) -> (n)>]
      : (tensor<8x64xf32>) -> (tensor<8x2xf32>, tensor<64xf32>) {
  ^bb0(%a: f32):
    %row = bmm.across max [1] %a : f32
    %y = arith.subf %a, %row : f32
    %run = bmm.within max 32 of [1] %y
    %column = bmm.across add [0] %y : f32
    bmm.yield %run, %column : f32, f32
  }
  return
}
}
