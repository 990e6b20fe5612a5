// RUN: bmm-opt %s --bmm-fuse --canonicalize --cse | FileCheck %s

// A block can hold whole columns, and there are enough of them for all blocks.
// CHECK-LABEL: @short_columns_are_a_row_op
// CHECK: bmm.fused ins(%arg0)
// CHECK: bmm.across max
// CHECK: bmm.across add
// CHECK-NOT: bmm.fused
func.func @short_columns_are_a_row_op(%x: tensor<100x4096xf32>) -> tensor<100x4096xf32> {
  %y = bmm.composite "softmax"(%x) dims [0] : (tensor<100x4096xf32>) -> tensor<100x4096xf32>
  return %y : tensor<100x4096xf32>
}

!long = tensor<9000x64xf16>

// Each pass rounds its own copy of the square, so that they all agree.
// CHECK-LABEL: @long_columns_take_a_kernel_for_each_pass
// CHECK-COUNT-3: arith.truncf %{{.*}} : f32 to f16
// CHECK-NOT: bmm.fused
func.func @long_columns_take_a_kernel_for_each_pass(%x: !long) -> tensor<9000x64xf32> {
  %square = bmm.pointwise(%x) : (!long) -> !long {
  ^bb0(%e: f16):
    %r = arith.mulf %e, %e : f16
    bmm.yield %r : f16
  }
  %y = bmm.composite "softmax"(%square) dims [0] : (!long) -> tensor<9000x64xf32>
  return %y : tensor<9000x64xf32>
}
