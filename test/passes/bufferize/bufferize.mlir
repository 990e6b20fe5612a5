// RUN: bmm-opt %s --bmm-fuse --bmm-bufferize | FileCheck %s --implicit-check-not=bmm.fused

!m = tensor<8x8xf32>
!rows = tensor<2x8xf32>
!ids = tensor<2x1xi64>

// CHECK-LABEL: @an_update_in_place
// CHECK: bmm.fused
// CHECK: bmm.update
func.func @an_update_in_place(%cache: !m {bmm.result = 0}, %rows: !rows, %ids: !ids) -> !m {
  %y = bmm.scatter %rows into %cache[%ids] : !rows into !m[!ids]
  return %y : !m
}

// CHECK-LABEL: @the_callers_tensor_is_copied
// CHECK: %[[COPY:.*]] = bmm.fused ins(%arg0)
// CHECK: bmm.fused ins({{.*}}%[[COPY]]
// CHECK: bmm.update
func.func @the_callers_tensor_is_copied(%cache: !m, %rows: !rows, %ids: !ids) -> !m {
  %y = bmm.scatter %rows into %cache[%ids] : !rows into !m[!ids]
  return %y : !m
}

// CHECK-LABEL: @parts_are_written_where_they_belong
// CHECK: %[[WHOLE:.*]] = bmm.allocate
// CHECK: bmm.fused product(%arg0, %arg2)
// CHECK: bmm.place
// CHECK: bmm.fused product(%arg1, %arg2)
// CHECK: bmm.place
func.func @parts_are_written_where_they_belong(%a: !m, %b: !rows, %w: !m) -> tensor<10x8xf32> {
  %p = bmm.matmul %a, %w : !m, !m -> !m
  %q = bmm.matmul %b, %w : !rows, !m -> !rows
  %y = bmm.concat(%p, %q) [0] : (!m, !rows) -> tensor<10x8xf32>
  return %y : tensor<10x8xf32>
}

// CHECK-LABEL: @a_pointwise_op_writes_over_its_input
// CHECK: %[[Y:.*]] = bmm.fused ins(%arg0)
// CHECK: bmm.place %[[Y]] in %arg0
func.func @a_pointwise_op_writes_over_its_input(%x: !m {bmm.result = 0}) -> !m {
  %y = bmm.pointwise(%x) : (!m) -> !m {
  ^bb0(%e: f32):
    %n = arith.negf %e : f32
    bmm.yield %n : f32
  }
  return %y : !m
}

// CHECK-LABEL: @a_product_does_not
// CHECK: %[[Y:.*]] = bmm.fused product(%arg0, %arg1)
// CHECK: %[[COPY:.*]] = bmm.fused ins(%[[Y]])
// CHECK: bmm.place %[[COPY]] in %arg0
func.func @a_product_does_not(%x: !m {bmm.result = 0}, %w: !m) -> !m {
  %y = bmm.matmul %x, %w : !m, !m -> !m
  return %y : !m
}

// The insert keeps the other row, which is the same memory as the one that is updated.
// CHECK-LABEL: @a_row_of_a_broadcast_is_copied
// CHECK: bmm.fused ins(%arg0)
// CHECK: %[[ROW:.*]] = bmm.slice
// CHECK: %[[COPY:.*]] = bmm.fused ins(%[[ROW]])
// CHECK: bmm.fused ins(%arg1, %arg2, %[[COPY]])
// CHECK-COUNT-2: bmm.fused
func.func @a_row_of_a_broadcast_is_copied(%x: tensor<1x8xf32>, %new: !rows, %ids: tensor<2x8xi64>) -> !rows {
  %y = bmm.pointwise(%x) : (tensor<1x8xf32>) -> tensor<1x8xf32> {
  ^bb0(%e: f32):
    %n = arith.negf %e : f32
    bmm.yield %n : f32
  }
  %both = bmm.broadcast %y [0, 1] : tensor<1x8xf32> -> !rows
  %row = bmm.slice %both at [1, 0] by [1, 1] : !rows -> tensor<1x8xf32>
  %updated = bmm.scatter %new into %row[%ids] : !rows into tensor<1x8xf32>[tensor<2x8xi64>]
  %z = bmm.insert %updated into %both at [1, 0] by [1, 1] : tensor<1x8xf32> into !rows
  return %z : !rows
}
