// RUN: bmm-opt %s --bmm-fuse=remarks --verify-diagnostics | FileCheck %s

!m = tensor<8x8xf16>

// CHECK-LABEL: @two_indices
// CHECK-COUNT-2: bmm.fused
func.func @two_indices(%a: !m) -> !m {
  %mm = bmm.matmul %a, %a : !m, !m -> !m
  %t = bmm.transpose %mm [1, 0] : !m -> !m
  // expected-remark @+1 {{it reads the product at two different indices}}
  %s = bmm.pointwise(%mm, %t) : (!m, !m) -> !m {
  ^bb0(%x: f16, %y: f16):
    %r = arith.addf %x, %y : f16
    bmm.yield %r : f16
  }
  return %s : !m
}

// CHECK-LABEL: @broadcast
// CHECK-COUNT-2: bmm.fused
func.func @broadcast(%a: !m, %stack: tensor<4x8x8xf16>) -> tensor<4x8x8xf16> {
  %mm = bmm.matmul %a, %a : !m, !m -> !m
  // expected-remark @+1 {{it broadcasts the product}}
  %s = bmm.pointwise(%mm, %stack) : (!m, tensor<4x8x8xf16>) -> tensor<4x8x8xf16> {
  ^bb0(%x: f16, %y: f16):
    %r = arith.addf %x, %y : f16
    bmm.yield %r : f16
  }
  return %s : tensor<4x8x8xf16>
}

// CHECK-LABEL: @reshape_across_loops
// CHECK-COUNT-2: bmm.fused
func.func @reshape_across_loops(%a: tensor<2x8xf16>, %b: tensor<8x3xf16>) -> tensor<3x2xf16> {
  %mm = bmm.matmul %a, %b : tensor<2x8xf16>, tensor<8x3xf16> -> tensor<2x3xf16>
  %other = bmm.reshape %mm : tensor<2x3xf16> -> tensor<3x2xf16>
  // expected-remark @+1 {{an op between them cannot be fused}}
  %n = bmm.pointwise(%other) : (tensor<3x2xf16>) -> tensor<3x2xf16> {
  ^bb0(%x: f16):
    %r = arith.negf %x : f16
    bmm.yield %r : f16
  }
  return %n : tensor<3x2xf16>
}

func.func private @opaque(!m) -> !m

// CHECK-LABEL: @unknown_op
// CHECK: bmm.fused product
// CHECK: call @opaque
// CHECK: bmm.fused ins
func.func @unknown_op(%a: !m) -> !m {
  %mm = bmm.matmul %a, %a : !m, !m -> !m
  %o = func.call @opaque(%mm) : (!m) -> !m
  %s = bmm.pointwise(%mm, %o) : (!m, !m) -> !m {
  ^bb0(%x: f16, %y: f16):
    %r = arith.addf %x, %y : f16
    bmm.yield %r : f16
  }
  return %s : !m
}

!wide = tensor<16x16xf32>
!half = tensor<16x16xf16>

// The product is written once, in 16 bits. Both reductions share the row op.
// CHECK-LABEL: @before_a_row_op
// CHECK: bmm.fused product{{.*}} -> tensor<16x16xf16> {
// CHECK: bmm.fused ins
// CHECK: arith.extf
// CHECK: bmm.across max
// CHECK: bmm.across min
// CHECK-NOT: bmm.fused
// CHECK: return
func.func @before_a_row_op(%a: !half) -> !wide {
  %mm = bmm.matmul %a, %a : !half, !half -> !half
  // expected-remark @+1 {{not fused with its product: the row op that follows takes it, and so less is written}}
  %x = bmm.pointwise(%mm) : (!half) -> !wide {
  ^bb0(%v: f16):
    %r = arith.extf %v : f16 to f32
    bmm.yield %r : f32
  }
  // expected-remark @+1 {{not fused with its product: an op between them cannot be fused}}
  %max = bmm.reduce max %x [1] : !wide -> tensor<16xf32>
  // expected-remark @+1 {{not fused with its product: an op between them cannot be fused}}
  %min = bmm.reduce min %x [1] : !wide -> tensor<16xf32>
  %high = bmm.reshape %max : tensor<16xf32> -> tensor<16x1xf32>
  %low = bmm.reshape %min : tensor<16xf32> -> tensor<16x1xf32>
  %y = bmm.pointwise(%x, %high, %low) : (!wide, tensor<16x1xf32>, tensor<16x1xf32>) -> !wide {
  ^bb0(%v: f32, %h: f32, %l: f32):
    %range = arith.subf %h, %l : f32
    %r = arith.divf %v, %range : f32
    bmm.yield %r : f32
  }
  return %y : !wide
}
