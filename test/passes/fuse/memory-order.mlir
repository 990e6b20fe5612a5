// RUN: bmm-opt %s --split-input-file --bmm-fuse --canonicalize --mlir-print-local-scope | FileCheck %s

// The square is fused, though its dimensions are merged. The batch comes second.
// CHECK-LABEL: @channels
// CHECK: %[[PLANES:.*]] = bmm.fused product({{.*}} prologue
// CHECK-SAME: {
// CHECK: arith.mulf
// CHECK: bmm.fused product({{.*}} (tensor<4x8xf32>) -> tensor<8xf32>
// CHECK-NOT: bmm.fused
func.func @channels(%x: tensor<4x8x16x16xf32>) -> tensor<1x8x1x1xf32> {
  %square = bmm.pointwise(%x) : (tensor<4x8x16x16xf32>) -> tensor<4x8x16x16xf32> {
  ^bb0(%e: f32):
    %y = arith.mulf %e, %e : f32
    bmm.yield %y : f32
  }
  %sum = bmm.composite "sum"(%square) dims [0, 2, 3] : (tensor<4x8x16x16xf32>) -> tensor<1x8x1x1xf32>
  return %sum : tensor<1x8x1x1xf32>
}

// -----

// Dimensions merge in the order in which they lie.
// CHECK-LABEL: @reversed
// CHECK: bmm.fused product({{.*}} (tensor<4x128xf32>) -> tensor<4xf32>
// CHECK-NOT: bmm.fused
func.func @reversed(%x: tensor<4x8x16xf32> {bmm.strides = array<i64: 1, 4, 32>}) -> tensor<4x1x1xf32> {
  %sum = bmm.composite "sum"(%x) dims [1, 2] : (tensor<4x8x16xf32>) -> tensor<4x1x1xf32>
  return %sum : tensor<4x1x1xf32>
}

// -----

// Whichever dimension is contiguous makes a row op.
// CHECK-LABEL: @rows
// CHECK: bmm.across max
// CHECK-NOT: bmm.fused
// CHECK-LABEL: @columns
// CHECK-NOT: bmm.across
// CHECK: by max {{.*}} -> tensor<512xf32>
// CHECK: bmm.fused product
// CHECK: bmm.fused ins(%arg0
// CHECK-NOT: bmm.fused
!matrix = tensor<512x512xf32>
func.func @rows(%x: !matrix {bmm.strides = array<i64: 1, 512>}) -> !matrix {
  %y = bmm.composite "softmax"(%x) dims [0] : (!matrix) -> !matrix
  return %y : !matrix
}
func.func @columns(%x: !matrix {bmm.strides = array<i64: 1, 512>}) -> !matrix {
  %y = bmm.composite "softmax"(%x) dims [1] : (!matrix) -> !matrix
  return %y : !matrix
}

// -----

// CHECK-LABEL: @repeated
// CHECK: bmm.fused ins(%arg1)
// CHECK: math.erf
// CHECK: bmm.fused ins(%arg0
// CHECK-NOT: math.erf
func.func @repeated(%x: tensor<2000x2000xf32>, %b: tensor<2000xf32>) -> tensor<2000x2000xf32> {
  %gate = bmm.pointwise(%b) : (tensor<2000xf32>) -> tensor<2000xf32> {
  ^bb0(%e: f32):
    %y = math.erf %e : f32
    bmm.yield %y : f32
  }
  %y = bmm.pointwise(%x, %gate) : (tensor<2000x2000xf32>, tensor<2000xf32>) -> tensor<2000x2000xf32> {
  ^bb0(%e: f32, %g: f32):
    %y = arith.mulf %e, %g : f32
    bmm.yield %y : f32
  }
  return %y : tensor<2000x2000xf32>
}
