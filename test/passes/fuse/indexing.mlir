// RUN: bmm-opt %s --bmm-fuse | FileCheck %s --implicit-check-not=bmm.fused --implicit-check-not=bmm.pointwise

// DEFINE: %{entry} =
// DEFINE: %{check} = bmm-run %s --target=cpu --check --entry=%{entry}
// REDEFINE: %{entry} = halves_of_a_product
// RUN: %{check}
// REDEFINE: %{entry} = inserts_into_zeros_store_no_zeros
// RUN: %{check}
// REDEFINE: %{entry} = last_row
// RUN: %{check}
// REDEFINE: %{entry} = joined_inputs
// RUN: %{check}
// REDEFINE: %{entry} = positions_in_an_epilogue
// RUN: %{check}

!m = tensor<8x8xf32>

// Each half is a product of its own, and the two are siblings.
// CHECK-LABEL: @halves_of_a_product
// CHECK: %[[GATE:.*]] = bmm.slice %arg1 at [0, 0]
// CHECK: %[[UP:.*]] = bmm.slice %arg1 at [0, 8]
// CHECK: bmm.fused product(%arg0, %[[GATE]], %[[UP]])
func.func @halves_of_a_product(%x: !m, %w: tensor<8x16xf32>) -> !m {
  %both = bmm.matmul %x, %w : !m, tensor<8x16xf32> -> tensor<8x16xf32>
  %gate = bmm.slice %both at [0, 0] by [1, 1] : tensor<8x16xf32> -> !m
  %up = bmm.slice %both at [0, 8] by [1, 1] : tensor<8x16xf32> -> !m
  %y = bmm.pointwise(%gate, %up) : (!m, !m) -> !m {
  ^bb0(%a: f32, %b: f32):
    %c = arith.mulf %a, %b : f32
    bmm.yield %c : f32
  }
  return %y : !m
}

// What nothing reads is not computed.
// CHECK-LABEL: @last_row
// CHECK: %[[ROW:.*]] = bmm.slice %arg0 at [7, 0]
// CHECK: bmm.fused product(%[[ROW]], %arg1)
func.func @last_row(%x: !m, %w: !m) -> tensor<1x8xf32> {
  %all = bmm.matmul %x, %w : !m, !m -> !m
  %y = bmm.slice %all at [7, 0] by [1, 1] : !m -> tensor<1x8xf32>
  return %y : tensor<1x8xf32>
}

// CHECK-LABEL: @joined_inputs
// CHECK-NOT: bmm.concat
// CHECK: bmm.fused
// CHECK-COUNT-2: bmm.lookup
// CHECK: arith.negf
func.func @joined_inputs(%a: tensor<3x8xf32>, %b: tensor<5x8xf32>) -> !m {
  %x = bmm.concat(%a, %b) [0] : (tensor<3x8xf32>, tensor<5x8xf32>) -> !m
  %y = bmm.pointwise(%x) : (!m) -> !m {
  ^bb0(%e: f32):
    %n = arith.negf %e : f32
    bmm.yield %n : f32
  }
  return %y : !m
}

// CHECK-LABEL: @positions_in_an_epilogue
// CHECK: %[[COLUMNS:.*]] = bmm.iota
// CHECK: bmm.fused product(%arg0, %arg1) ins(%[[COLUMNS]])
func.func @positions_in_an_epilogue(%x: !m, %w: !m) -> !m {
  %p = bmm.matmul %x, %w : !m, !m -> !m
  %columns = bmm.iota : tensor<8xi64>
  %y = bmm.pointwise(%p, %columns) : (!m, tensor<8xi64>) -> !m {
  ^bb0(%e: f32, %column: i64):
    %slope = arith.sitofp %column : i64 to f32
    %sum = arith.addf %e, %slope : f32
    bmm.yield %sum : f32
  }
  return %y : !m
}

// CHECK-LABEL: @computed_updates
// CHECK: bmm.fused
// CHECK: arith.negf
// CHECK: bmm.update
func.func @computed_updates(%cache: !m, %rows: tensor<2x8xf32>, %ids: tensor<2x1xi64>) -> !m {
  %new = bmm.pointwise(%rows) : (tensor<2x8xf32>) -> tensor<2x8xf32> {
  ^bb0(%e: f32):
    %n = arith.negf %e : f32
    bmm.yield %n : f32
  }
  %y = bmm.scatter %new into %cache[%ids] : tensor<2x8xf32> into !m[tensor<2x1xi64>]
  return %y : !m
}

// The second factor is not made before the first product has run.
// CHECK-LABEL: @side_work_waits
// CHECK: bmm.fused product
// CHECK: bmm.concat
// CHECK: bmm.fused product
func.func @side_work_waits(%x: !m, %w: !m, %half: tensor<4x8xf32>) -> !m {
  %p = bmm.matmul %x, %w : !m, !m -> !m
  %v = bmm.concat(%half, %half) [0] : (tensor<4x8xf32>, tensor<4x8xf32>) -> !m
  %y = bmm.matmul %p, %v : !m, !m -> !m
  return %y : !m
}

// CHECK-LABEL: @a_scaled_argument_is_not_stored
// CHECK: bmm.fused product(%arg2, %arg3) ins(%arg0, %arg1)
// CHECK: bmm.fused product({{.*}}) ins(%arg0, %arg1)
func.func @a_scaled_argument_is_not_stored(%x: tensor<64x64xbf16>, %scale: tensor<64x1xf32>,
    %a: tensor<64x64xf32>, %b: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %scaled = bmm.pointwise(%x, %scale) : (tensor<64x64xbf16>, tensor<64x1xf32>) -> tensor<64x64xf32> {
  ^bb0(%narrow: bf16, %s: f32):
    %wide = arith.extf %narrow : bf16 to f32
    %r = arith.mulf %wide, %s : f32
    bmm.yield %r : f32
  }
  %p = bmm.matmul %a, %b : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  %y = bmm.pointwise(%p, %scaled) : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32> {
  ^bb0(%u: f32, %v: f32):
    %r = arith.addf %u, %v : f32
    bmm.yield %r : f32
  }
  %q = bmm.matmul %y, %b : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
  %z = bmm.pointwise(%q, %scaled) : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32> {
  ^bb0(%u: f32, %v: f32):
    %r = arith.addf %u, %v : f32
    bmm.yield %r : f32
  }
  return %z : tensor<64x64xf32>
}

// As in the gradient of two slices.
// CHECK-LABEL: @inserts_into_zeros_store_no_zeros
// CHECK: bmm.fused
// CHECK-COUNT-2: arith.select
// CHECK: arith.addf
func.func @inserts_into_zeros_store_no_zeros(%a: tensor<8x4xf32>, %b: tensor<8x4xf32>) -> !m {
  %zeros = bmm.pointwise() : () -> !m {
    %zero = arith.constant 0.0 : f32
    bmm.yield %zero : f32
  }
  %high = bmm.insert %a into %zeros at [0, 4] by [1, 1] : tensor<8x4xf32> into !m
  %low = bmm.insert %b into %zeros at [0, 0] by [1, 1] : tensor<8x4xf32> into !m
  %y = bmm.pointwise(%high, %low) : (!m, !m) -> !m {
  ^bb0(%u: f32, %v: f32):
    %r = arith.addf %u, %v : f32
    bmm.yield %r : f32
  }
  return %y : !m
}

// No input follows the loop that is reduced, so an iota gives its length.
// CHECK-LABEL: @a_row_of_constants
// CHECK: %[[COUNT:.*]] = bmm.iota : tensor<3xi64>
// CHECK: bmm.fused ins(%[[COUNT]])
// CHECK: bmm.across
func.func @a_row_of_constants() -> tensor<4xf32> {
  %twos = bmm.pointwise() : () -> tensor<3xf32> {
    %two = arith.constant 2.0 : f32
    bmm.yield %two : f32
  }
  %sum = bmm.reduce add %twos [0] : tensor<3xf32> -> tensor<f32>
  %y = bmm.broadcast %sum [] : tensor<f32> -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: @a_product_writes_the_rows_that_are_looked_up
// CHECK: bmm.fused product{{.*}} -> tensor<64x32xf32>
// CHECK-NOT: bmm.transpose
// CHECK: bmm.fused ins
// CHECK: bmm.lookup
func.func @a_product_writes_the_rows_that_are_looked_up(%a: tensor<32x16xf32>, %b: tensor<16x64xf32>,
    %ids: tensor<5x1xi64>) -> tensor<5x32xf32> {
  %p = bmm.matmul %a, %b : tensor<32x16xf32>, tensor<16x64xf32> -> tensor<32x64xf32>
  %rows = bmm.transpose %p [1, 0] : tensor<32x64xf32> -> tensor<64x32xf32>
  %y = bmm.pointwise(%rows, %ids) : (tensor<64x32xf32>, tensor<5x1xi64>) -> tensor<5x32xf32> {
  ^bb0(%column: tensor<?xf32>, %id: i64):
    %v = bmm.lookup %column[%id] : tensor<?xf32>
    bmm.yield %v : f32
  }
  return %y : tensor<5x32xf32>
}
