// RUN: bmm-opt %s --split-input-file --bmm-fuse --bmm-schedule=target=sm_90a --bmm-outline --verify-diagnostics | FileCheck %s

// The first kernel may run beside whatever wrote the weights, so it becomes a fence.
// CHECK-LABEL: @decoder
// CHECK: bmm.kernel {{.*}}family = stream
// CHECK-NOT: bmm.settled
// CHECK: attributes {bmm.fence}
// CHECK: bmm.kernel {{.*}}pack = rhs
// CHECK: attributes {bmm.settled = 1 : i64}
// CHECK: bmm.kernel {{.*}}pack = rhs
// CHECK: attributes {bmm.settled = 1 : i64}
func.func @decoder(%x: tensor<1x2048xf32>, %a: tensor<2048x2048xf32>, %b: tensor<4096x2048xf32>,
                   %c: tensor<2048x4096xf32>) -> tensor<1x2048xf32> {
  %0 = bmm.matmul %x, transposed %a : tensor<1x2048xf32>, tensor<2048x2048xf32> -> tensor<1x2048xf32>
  %1 = bmm.matmul %0, transposed %b : tensor<1x2048xf32>, tensor<4096x2048xf32> -> tensor<1x4096xf32>
  %2 = bmm.matmul %1, transposed %c : tensor<1x4096xf32>, tensor<2048x4096xf32> -> tensor<1x2048xf32>
  return %2 : tensor<1x2048xf32>
}

// -----

// A kernel of tiles is a fence already. The weights may be either factor.
// CHECK-LABEL: @tiles
// CHECK-NOT: bmm.fence
// CHECK: attributes {bmm.settled = 0 : i64}
func.func @tiles(%x: tensor<1024x1024xf16>, %w: tensor<1024x1024xf16>) -> tensor<1024x1024xf16> {
  %0 = bmm.matmul %w, %x : tensor<1024x1024xf16>, tensor<1024x1024xf16> -> tensor<1024x1024xf16>
  %1 = bmm.matmul %w, %0 : tensor<1024x1024xf16>, tensor<1024x1024xf16> -> tensor<1024x1024xf16>
  return %1 : tensor<1024x1024xf16>
}

// -----

// CHECK-LABEL: @written
// CHECK-NOT: bmm.settled
func.func @written(%x: tensor<1024x1024xf16>, %w: tensor<1024x1024xf16> {bmm.result = 0})
    -> tensor<1024x1024xf16> {
  %0 = bmm.matmul %w, %x : tensor<1024x1024xf16>, tensor<1024x1024xf16> -> tensor<1024x1024xf16>
  %1 = bmm.matmul %w, %0 : tensor<1024x1024xf16>, tensor<1024x1024xf16> -> tensor<1024x1024xf16>
  return %1 : tensor<1024x1024xf16>
}

// -----

// CHECK-LABEL: @may_be_written
// CHECK-NOT: bmm.settled
func.func @may_be_written(%x: tensor<1024x1024xf16> {bmm.overlaps, bmm.result = 0},
                          %w: tensor<1024x1024xf16>) -> tensor<1024x1024xf16> {
  %0 = bmm.matmul %w, %x : tensor<1024x1024xf16>, tensor<1024x1024xf16> -> tensor<1024x1024xf16>
  %1 = bmm.matmul %w, %0 : tensor<1024x1024xf16>, tensor<1024x1024xf16> -> tensor<1024x1024xf16>
  return %1 : tensor<1024x1024xf16>
}

// -----

// expected-error @below {{bmm.settled must be the number of a factor}}
bmm.kernel @fill for "sm_90a" #bmm.schedule<family = stream, workers = 1x256x1>
  sizes [1, ?, 1] : i32 factors [] inputs [] outputs [#bmm.access<f32, [0, 1, 0], vector = 1>]
  attributes {bmm.settled = 0} {
  %one = arith.constant 1.0 : f32
  bmm.yield %one : f32
}
