// RUN: bmm-opt %s --bmm-fuse | bmm-opt | FileCheck %s --implicit-check-not=bmm.fused

!x = tensor<16x64xbf16>
!w = tensor<32x64xbf16>
!y = tensor<16x32xbf16>

// CHECK-LABEL: @gated
// CHECK: bmm.fused product(%arg0, %arg1, %arg2)
// CHECK-NEXT: ^bb0(%{{.*}}: f32, %{{.*}}: f32):
func.func @gated(%x: !x, %gate: !w, %up: !w) -> !y {
  %g = bmm.matmul %x, transposed %gate : !x, !w -> !y
  %u = bmm.matmul %x, transposed %up : !x, !w -> !y
  %y = bmm.pointwise(%g, %u) : (!y, !y) -> !y {
  ^bb0(%a: bf16, %b: bf16):
    %r = arith.mulf %a, %b : bf16
    bmm.yield %r : bf16
  }
  return %y : !y
}

// CHECK-LABEL: @siblings
// CHECK: %[[QKV:.*]]:3 = bmm.fused product(%arg0, %arg1, %arg2, %arg3)
// CHECK: return %[[QKV]]#0, %[[QKV]]#1, %[[QKV]]#2
func.func @siblings(%x: !x, %wq: !w, %wk: !w, %wv: !w) -> (!y, !y, !y) {
  %q = bmm.matmul %x, transposed %wq : !x, !w -> !y
  %k = bmm.matmul %x, transposed %wk : !x, !w -> !y
  %v = bmm.matmul %x, transposed %wv : !x, !w -> !y
  return %q, %k, %v : !y, !y, !y
}

// CHECK-LABEL: @only_the_reduction_is_written
// CHECK: bmm.fused product(%arg0, %arg1) {{.*}} -> tensor<16xbf16> {
// CHECK: bmm.across min [1]
func.func @only_the_reduction_is_written(%x: !x, %w: !w) -> tensor<16xbf16> {
  %y = bmm.matmul %x, transposed %w : !x, !w -> !y
  %least = bmm.reduce min %y [1] : !y -> tensor<16xbf16>
  return %least : tensor<16xbf16>
}

// CHECK-LABEL: @scaled_weights
// CHECK: bmm.fused product(%arg0, %arg1) with(%arg2) {{.*}} prologue {
// CHECK-NEXT: ^bb0(%[[X:.*]]: bf16, %{{.*}}: i8, %{{.*}}: bf16):
// CHECK: %[[W:.*]] = arith.mulf
// CHECK-NEXT: bmm.yield %[[X]], %[[W]]
func.func @scaled_weights(%x: !x, %bytes: tensor<32x64xi8>, %scale: tensor<32x1xbf16>) -> !y {
  %w = bmm.pointwise(%bytes, %scale) : (tensor<32x64xi8>, tensor<32x1xbf16>) -> !w {
  ^bb0(%b: i8, %s: bf16):
    %f = arith.sitofp %b : i8 to bf16
    %r = arith.mulf %f, %s : bf16
    bmm.yield %r : bf16
  }
  %y = bmm.matmul %x, transposed %w : !x, !w -> !y
  return %y : !y
}

// CHECK-LABEL: @fp8
// CHECK: bmm.fused product(%arg0, %arg1) {{.*}} prologue {
// CHECK-DAG: arith.extf {{.*}} : f8E4M3FN to bf16
// CHECK-DAG: arith.extf {{.*}} : f8E5M2 to bf16
func.func @fp8(%x: tensor<16x64xf8E4M3FN>, %w: tensor<64x32xf8E5M2>) -> tensor<16x32xf32> {
  %y = bmm.matmul %x, %w : tensor<16x64xf8E4M3FN>, tensor<64x32xf8E5M2> -> tensor<16x32xf32>
  return %y : tensor<16x32xf32>
}

// CHECK-LABEL: @row_op
// CHECK: bmm.fused ins(%arg0)
// CHECK-NEXT: ^bb0(%[[X:.*]]: f32):
// CHECK-NEXT: %[[PEAK:.*]] = bmm.across max [1] %[[X]]
// CHECK-NEXT: arith.subf %[[X]], %[[PEAK]]
func.func @row_op(%x: tensor<16x64xf32>) -> tensor<16x64xf32> {
  %peak = bmm.reduce max %x [1] : tensor<16x64xf32> -> tensor<16xf32>
  %column = bmm.reshape %peak : tensor<16xf32> -> tensor<16x1xf32>
  %y = bmm.pointwise(%x, %column) : (tensor<16x64xf32>, tensor<16x1xf32>) -> tensor<16x64xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.subf %a, %b : f32
    bmm.yield %r : f32
  }
  return %y : tensor<16x64xf32>
}

// A producer joins through a view whose users are all in one group.
// CHECK-LABEL: @cast_before_a_row_op
// CHECK: bmm.fused ins(%arg0)
// CHECK: arith.extf
// CHECK: bmm.across max
// CHECK-NOT: bmm.fused
// CHECK: return
func.func @cast_before_a_row_op(%half: tensor<2x8x64xbf16>) -> tensor<16x64xf32> {
  %wide = bmm.pointwise(%half) : (tensor<2x8x64xbf16>) -> tensor<2x8x64xf32> {
  ^bb0(%a: bf16):
    %r = arith.extf %a : bf16 to f32
    bmm.yield %r : f32
  }
  %x = bmm.reshape %wide : tensor<2x8x64xf32> -> tensor<16x64xf32>
  %peak = bmm.reduce max %x [1] : tensor<16x64xf32> -> tensor<16xf32>
  %column = bmm.reshape %peak : tensor<16xf32> -> tensor<16x1xf32>
  %y = bmm.pointwise(%x, %column) : (tensor<16x64xf32>, tensor<16x1xf32>) -> tensor<16x64xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.subf %a, %b : f32
    bmm.yield %r : f32
  }
  return %y : tensor<16x64xf32>
}

// CHECK-LABEL: @terms
// CHECK: bmm.fused product(%arg0, %arg1)
func.func @terms(%x: tensor<2x16x64xbf16>, %w: !w) -> !y {
  %total = bmm.reduce add %x [0] : tensor<2x16x64xbf16> -> !x
  %y = bmm.matmul %total, transposed %w : !x, !w -> !y
  return %y : !y
}
