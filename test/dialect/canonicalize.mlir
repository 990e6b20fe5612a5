// RUN: bmm-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @batch_of_one
// CHECK-NOT: batch_matmul
// CHECK: bmm.matmul {{.*}} : tensor<?x8xf32>, tensor<8x2xf32> -> tensor<?x2xf32>
func.func @batch_of_one(%a: tensor<1x?x8xf32>, %b: tensor<1x8x2xf32>) -> tensor<1x?x2xf32> {
  %0 = bmm.batch_matmul %a, %b : tensor<1x?x8xf32>, tensor<1x8x2xf32> -> tensor<1x?x2xf32>
  return %0 : tensor<1x?x2xf32>
}

// CHECK-LABEL: @transposes
// CHECK-NEXT: bmm.batch_matmul %arg0, transposed %arg0
func.func @transposes(%a: tensor<3x4x8xf32>) -> tensor<3x4x4xf32> {
  %t = bmm.transpose %a [0, 2, 1] : tensor<3x4x8xf32> -> tensor<3x8x4xf32>
  %0 = bmm.batch_matmul transposed %t, %t : tensor<3x8x4xf32>, tensor<3x8x4xf32> -> tensor<3x4x4xf32>
  return %0 : tensor<3x4x4xf32>
}

// CHECK-LABEL: @a_transposed_batch_stays
// CHECK-NEXT: bmm.transpose
// CHECK-NEXT: bmm.batch_matmul %0, %0
func.func @a_transposed_batch_stays(%a: tensor<4x3x4xf32>) -> tensor<3x4x4xf32> {
  %t = bmm.transpose %a [1, 0, 2] : tensor<4x3x4xf32> -> tensor<3x4x4xf32>
  %0 = bmm.batch_matmul %t, %t : tensor<3x4x4xf32>, tensor<3x4x4xf32> -> tensor<3x4x4xf32>
  return %0 : tensor<3x4x4xf32>
}

// CHECK-LABEL: @shared_rhs
// CHECK-NOT: bmm.broadcast
// CHECK: bmm.matmul %{{.*}}, %arg1 : tensor<12x8xf32>, tensor<8x2xf32>
func.func @shared_rhs(%a: tensor<3x4x8xf32>, %b: tensor<8x2xf32>) -> tensor<3x4x2xf32> {
  %w = bmm.broadcast %b [1, 2] : tensor<8x2xf32> -> tensor<3x8x2xf32>
  %0 = bmm.batch_matmul %a, %w : tensor<3x4x8xf32>, tensor<3x8x2xf32> -> tensor<3x4x2xf32>
  return %0 : tensor<3x4x2xf32>
}

// CHECK-LABEL: @shared_lhs
// CHECK: bmm.matmul %arg0, transposed %{{.*}} -> tensor<4x6xf32>
// CHECK: bmm.transpose %{{.*}} [1, 0, 2] : tensor<4x3x2xf32>
func.func @shared_lhs(%a: tensor<4x8xf32>, %b: tensor<3x2x8xf32>) -> tensor<3x4x2xf32> {
  %0 = bmm.batch_matmul %a, transposed %b : tensor<4x8xf32>, tensor<3x2x8xf32> -> tensor<3x4x2xf32>
  return %0 : tensor<3x4x2xf32>
}

// CHECK-LABEL: @a_batch_apart_from_its_rows_stays
// CHECK-NEXT: bmm.batch_matmul transposed %arg0, %arg1
func.func @a_batch_apart_from_its_rows_stays(%a: tensor<3x8x4xf32>, %b: tensor<8x2xf32>) -> tensor<3x4x2xf32> {
  %0 = bmm.batch_matmul transposed %a, %b : tensor<3x8x4xf32>, tensor<8x2xf32> -> tensor<3x4x2xf32>
  return %0 : tensor<3x4x2xf32>
}

// CHECK-LABEL: @pointwise_inputs
// CHECK-NEXT: bmm.pointwise(%arg0) : (tensor<8xf32>) -> tensor<4x8xf32>
// CHECK: arith.constant 2.0
func.func @pointwise_inputs(%row: tensor<8xf32>, %unused: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %two = arith.constant dense<2.0> : tensor<4x8xf32>
  %rows = bmm.broadcast %row [1] : tensor<8xf32> -> tensor<4x8xf32>
  %0 = bmm.pointwise(%rows, %two, %unused) : (tensor<4x8xf32>, tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<4x8xf32> {
  ^bb0(%x: f32, %y: f32, %z: f32):
    %p = arith.mulf %x, %y : f32
    bmm.yield %p : f32
  }
  return %0 : tensor<4x8xf32>
}

// CHECK-LABEL: @views_cancel
// CHECK-NEXT: return %arg0
func.func @views_cancel(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %0 = bmm.transpose %x [1, 2, 0] : tensor<2x3x4xf32> -> tensor<3x4x2xf32>
  %1 = bmm.transpose %0 [2, 0, 1] : tensor<3x4x2xf32> -> tensor<2x3x4xf32>
  %2 = bmm.reshape %1 : tensor<2x3x4xf32> -> tensor<24xf32>
  %3 = bmm.reshape %2 : tensor<24xf32> -> tensor<2x3x4xf32>
  return %3 : tensor<2x3x4xf32>
}

// CHECK-LABEL: @a_size_needs_no_product
// CHECK-NOT: bmm.matmul
// CHECK: tensor.dim %arg1, %c0
func.func @a_size_needs_no_product(%a: tensor<4x8xf32>, %b: tensor<?x8xf32>) -> index {
  %c1 = arith.constant 1 : index
  %0 = bmm.matmul %a, transposed %b : tensor<4x8xf32>, tensor<?x8xf32> -> tensor<4x?xf32>
  %n = tensor.dim %0, %c1 : tensor<4x?xf32>
  return %n : index
}

// CHECK-LABEL: @no_position_is_negative
// CHECK: arith.constant true
// CHECK: arith.cmpi sge
// CHECK-NOT: arith.cmpi
func.func @no_position_is_negative(%start: index) -> (tensor<8xi1>, tensor<8xi1>) {
  %places = bmm.iota : tensor<8xi64>
  %0 = bmm.pointwise(%places) : (tensor<8xi64>) -> tensor<8xi1> {
  ^bb0(%place: i64):
    %zero = arith.constant 0 : i64
    %seen = arith.cmpi sge, %place, %zero : i64
    bmm.yield %seen : i1
  }
  %moved = bmm.iota from %start : tensor<8xi64>
  %1 = bmm.pointwise(%moved) : (tensor<8xi64>) -> tensor<8xi1> {
  ^bb0(%place: i64):
    %zero = arith.constant 0 : i64
    %seen = arith.cmpi sge, %place, %zero : i64
    bmm.yield %seen : i1
  }
  return %0, %1 : tensor<8xi1>, tensor<8xi1>
}
