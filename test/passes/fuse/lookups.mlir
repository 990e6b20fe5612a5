// RUN: bmm-opt %s --bmm-fuse | FileCheck %s --implicit-check-not=bmm.lookup

// DEFINE: %{entry} =
// DEFINE: %{check} = bmm-run %s --target=cpu --check --entry=%{entry}
// REDEFINE: %{entry} = exchanged_indices
// RUN: %{check}
// REDEFINE: %{entry} = a_diagonal_stays
// RUN: %{check}
// REDEFINE: %{entry} = a_part_stays
// RUN: %{check}

!m = tensor<8x8xf32>

// CHECK-LABEL: @exchanged_indices
// CHECK: bmm.transpose %arg0 [1, 0]
func.func @exchanged_indices(%x: !m) -> !m {
  %columns = bmm.iota : tensor<8xi64>
  %rows = bmm.reshape %columns : tensor<8xi64> -> tensor<8x1xi64>
  %y = bmm.pointwise(%x, %rows, %columns) : (!m, tensor<8x1xi64>, tensor<8xi64>) -> !m {
  ^bb0(%table: tensor<?x?xf32>, %i: i64, %j: i64):
    %element = bmm.lookup %table[%j, %i] : tensor<?x?xf32>
    bmm.yield %element : f32
  }
  return %y : !m
}

// CHECK-LABEL: @a_diagonal_stays
// CHECK: bmm.lookup
func.func @a_diagonal_stays(%x: !m) -> tensor<8xf32> {
  %places = bmm.iota : tensor<8xi64>
  %y = bmm.pointwise(%x, %places) : (!m, tensor<8xi64>) -> tensor<8xf32> {
  ^bb0(%row: tensor<?xf32>, %i: i64):
    %element = bmm.lookup %row[%i] : tensor<?xf32>
    bmm.yield %element : f32
  }
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @a_part_stays
// CHECK: bmm.lookup
func.func @a_part_stays(%x: tensor<8xf32>) -> tensor<5xf32> {
  %places = bmm.iota : tensor<5xi64>
  %y = bmm.pointwise(%x, %places) : (tensor<8xf32>, tensor<5xi64>) -> tensor<5xf32> {
  ^bb0(%table: tensor<?xf32>, %i: i64):
    %element = bmm.lookup %table[%i] : tensor<?xf32>
    bmm.yield %element : f32
  }
  return %y : tensor<5xf32>
}
