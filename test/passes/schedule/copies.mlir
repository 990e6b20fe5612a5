// RUN: bmm-opt %s --bmm-schedule=target=cpu | FileCheck %s --implicit-check-not=bmm.fused

// CHECK-LABEL: @a_result_is_its_own_buffer
// CHECK-COUNT-2: bmm.fused ins(%arg0)
func.func @a_result_is_its_own_buffer(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
  return %x, %x : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: @padded_rows_split_freely
func.func @padded_rows_split_freely(%x: tensor<4x6xf32> {bmm.strides = array<i64: 8, 1>}) {
  %0 = bmm.reshape %x : tensor<4x6xf32> -> tensor<2x2x2x3xf32>
  return
}

// CHECK-LABEL: @padded_rows_do_not_merge
// CHECK: %[[COPY:.*]] = bmm.fused ins(%arg0)
// CHECK: bmm.reshape %[[COPY]]
func.func @padded_rows_do_not_merge(%x: tensor<4x6xf32> {bmm.strides = array<i64: 8, 1>}) {
  %0 = bmm.reshape %x : tensor<4x6xf32> -> tensor<24xf32>
  return
}
