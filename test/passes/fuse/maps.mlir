// RUN: bmm-opt %s --bmm-fuse | FileCheck %s

!t = tensor<8x16xf32>
!s = tensor<f32>

// CHECK-LABEL: @a_result_that_is_read_again
// CHECK: %[[BOTH:.*]]:3 = bmm.fused ins({{%arg., %arg.}})
// CHECK-NOT: bmm.fused
func.func @a_result_that_is_read_again(%x: !t, %y: !t) -> (!t, !t, !t) {
  %a = bmm.pointwise(%x) : (!t) -> !t {
  ^bb0(%e: f32):
    %r = arith.negf %e : f32
    bmm.yield %r : f32
  }
  %b = bmm.pointwise(%y) : (!t) -> !t {
  ^bb0(%e: f32):
    %r = math.absf %e : f32
    bmm.yield %r : f32
  }
  %c = bmm.pointwise(%a, %b) : (!t, !t) -> !t {
  ^bb0(%e: f32, %f: f32):
    %r = arith.addf %e, %f : f32
    bmm.yield %r : f32
  }
  return %a, %b, %c : !t, !t, !t
}

// CHECK-LABEL: @scalars
// CHECK: :2 = bmm.fused ins(%arg0, %arg1)
// CHECK-NOT: bmm.fused
func.func @scalars(%x: !s, %y: !s) -> (!s, !s) {
  %a = bmm.pointwise(%x) : (!s) -> !s {
  ^bb0(%e: f32):
    %r = arith.negf %e : f32
    bmm.yield %r : f32
  }
  %b = bmm.pointwise(%y) : (!s) -> !s {
  ^bb0(%e: f32):
    %r = math.absf %e : f32
    bmm.yield %r : f32
  }
  return %a, %b : !s, !s
}

!square = tensor<8x8xf32>

// CHECK-LABEL: @a_result_that_is_read_elsewhere_in_its_tensor
// CHECK-COUNT-2: bmm.fused
func.func @a_result_that_is_read_elsewhere_in_its_tensor(%x: !square) -> (!square, !square) {
  %a = bmm.pointwise(%x) : (!square) -> !square {
  ^bb0(%e: f32):
    %r = math.exp %e : f32
    bmm.yield %r : f32
  }
  %turned = bmm.transpose %a [1, 0] : !square -> !square
  %b = bmm.pointwise(%a, %turned) : (!square, !square) -> !square {
  ^bb0(%e: f32, %f: f32):
    %r = arith.addf %e, %f : f32
    bmm.yield %r : f32
  }
  return %a, %b : !square, !square
}

// CHECK-LABEL: @two_readers_of_a_tensor
// CHECK: :2 = bmm.fused ins(%arg0)
// CHECK-NOT: bmm.fused
func.func @two_readers_of_a_tensor(%x: !t) -> (!t, !t) {
  %sine = bmm.pointwise(%x) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = math.sin %a : f32
    bmm.yield %r : f32
  }
  %cosine = bmm.pointwise(%x) : (!t) -> !t {
  ^bb0(%a: f32):
    %r = math.cos %a : f32
    bmm.yield %r : f32
  }
  return %sine, %cosine : !t, !t
}
