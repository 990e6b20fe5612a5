// RUN: bmm-opt %s --split-input-file --verify-diagnostics --bmm-decompose | FileCheck %s --implicit-check-not=bmm.composite

// CHECK-LABEL: @softmax
// CHECK: bmm.reduce max
// CHECK: math.exp %{{.*}} : f32
// CHECK: bmm.reduce add
func.func @softmax(%x: tensor<8x?xf16>) -> tensor<8x?xf32> {
  %p = bmm.composite "softmax"(%x) dims [1] : (tensor<8x?xf16>) -> tensor<8x?xf32>
  return %p : tensor<8x?xf32>
}

// -----

// The variance is that of the centered values, and so does not cancel.
// CHECK-LABEL: @var
// CHECK: bmm.reduce add
// CHECK: arith.subf
// CHECK: arith.mulf
// CHECK: bmm.reduce add
func.func @var(%x: tensor<8x16xf32>) -> tensor<8x1xf32> {
  %var, %mean = bmm.composite "var"(%x) dims [1] numbers [1.0]
      : (tensor<8x16xf32>) -> (tensor<8x1xf32>, tensor<8x1xf32>)
  return %var : tensor<8x1xf32>
}

// -----

// The last 3 rows are a chunk of their own.
// CHECK-LABEL: @chunked_var
// CHECK: bmm.reshape %{{.*}} -> tensor<16x256x1024xf32>
// CHECK: bmm.slice %{{.*}} at [4096, 0] {{.*}} -> tensor<3x1024xf32>
// CHECK: bmm.concat{{.*}} -> tensor<1024x17xf32>
func.func @chunked_var(%x: tensor<4099x1024xf32>) -> tensor<1x1024xf32> {
  %var, %mean = bmm.composite "chunked_var"(%x) dims [0] numbers [1.0]
      : (tensor<4099x1024xf32>) -> (tensor<1x1024xf32>, tensor<1x1024xf32>)
  return %var : tensor<1x1024xf32>
}

// -----

// CHECK-LABEL: @argmax
// CHECK: bmm.reduce max
// CHECK: bmm.iota
// CHECK: bmm.reduce min
func.func @argmax(%x: tensor<8x16xf32>) -> tensor<8x1xi64> {
  %place, %value = bmm.composite "argmax"(%x) dims [1]
      : (tensor<8x16xf32>) -> (tensor<8x1xi64>, tensor<8x1xf32>)
  return %place : tensor<8x1xi64>
}

// -----

// CHECK-LABEL: @pad
// CHECK: bmm.lookup %{{.*}}[%{{.*}}] else
func.func @pad(%x: tensor<8xf16>, %value: tensor<f16>, %n: index) -> tensor<?xf16> {
  %y = bmm.composite "pad"(%x, %value) dims [0] sizes(%n, %n)
      : (tensor<8xf16>, tensor<f16>) -> tensor<?xf16>
  return %y : tensor<?xf16>
}

// -----

func.func @unknown(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-error @below {{has the unknown name "sort"}}
  %y = bmm.composite "sort"(%x) dims [0] : (tensor<8xf32>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}
