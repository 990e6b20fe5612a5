// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=sm_90a --mlir-print-local-scope | FileCheck %s
// RUN: bmm-opt %s --bmm-pipeline=target=sm_90a -o /dev/null

!half = tensor<8x32xf32>

// The halves of each head are siblings, and the loop that tells them apart is
// the epilogue's alone.
// CHECK-LABEL: @halves_that_are_exchanged
// CHECK: %[[LOW:.*]] = bmm.slice %{{.*}} at [0, 0, 0, 0, 0] {{.*}} -> tensor<8x1x32x1x1024xf32>
// CHECK: %[[HIGH:.*]] = bmm.slice %{{.*}} at [0, 0, 32, 0, 0] {{.*}} -> tensor<8x1x32x1x1024xf32>
// CHECK: bmm.fused product(%arg0, %[[LOW]], %[[HIGH]]) {{.*}}family = stream, tile = 2x
// CHECK-NOT: bmm.fused
// CHECK: return
func.func @halves_that_are_exchanged(%x: tensor<1x1024xf32>, %w: tensor<512x1024xf32>) -> tensor<8x64xf32> {
  %p = bmm.matmul %x, transposed %w : tensor<1x1024xf32>, tensor<512x1024xf32> -> tensor<1x512xf32>
  %q = bmm.reshape %p : tensor<1x512xf32> -> tensor<8x64xf32>
  %low = bmm.slice %q at [0, 0] by [1, 1] : tensor<8x64xf32> -> !half
  %high = bmm.slice %q at [0, 32] by [1, 1] : tensor<8x64xf32> -> !half
  %turned = bmm.concat(%high, %low) [1] : (!half, !half) -> tensor<8x64xf32>
  %y = bmm.pointwise(%q, %turned) : (tensor<8x64xf32>, tensor<8x64xf32>) -> tensor<8x64xf32> {
  ^bb0(%a: f32, %b: f32):
    %r = arith.subf %a, %b : f32
    bmm.yield %r : f32
  }
  return %y : tensor<8x64xf32>
}

!cache = tensor<100x512xf32>

// CHECK-LABEL: @a_row_that_is_written_to_a_cache
// CHECK: %[[NEW:.*]] = bmm.fused product(%arg0, {{.*}}family = stream
// CHECK: bmm.update
// CHECK: bmm.place %[[NEW]] in %arg2
// CHECK-NOT: bmm.fused
// CHECK: return
func.func @a_row_that_is_written_to_a_cache(%x: tensor<1x1024xf32>, %w: tensor<512x1024xf32>,
    %cache: !cache {bmm.result = 0}, %at: tensor<1x1xi64>) -> !cache {
  %p = bmm.matmul %x, transposed %w : tensor<1x1024xf32>, tensor<512x1024xf32> -> tensor<1x512xf32>
  %new = bmm.scatter %p into %cache[%at] : tensor<1x512xf32> into !cache[tensor<1x1xi64>]
  return %new : !cache
}

// Their indices may be equal, and so the updates keep their order.
// CHECK-LABEL: @two_rows_stay_apart
// CHECK: bmm.fused product
// CHECK: bmm.fused ins{{.*}}family = scatter
func.func @two_rows_stay_apart(%x: tensor<2x1024xf32>, %w: tensor<512x1024xf32>,
    %cache: !cache {bmm.result = 0}, %at: tensor<2x1xi64>) -> !cache {
  %p = bmm.matmul %x, transposed %w : tensor<2x1024xf32>, tensor<512x1024xf32> -> tensor<2x512xf32>
  %new = bmm.scatter %p into %cache[%at] : tensor<2x512xf32> into !cache[tensor<2x1xi64>]
  return %new : !cache
}

// Without a split of K, too few blocks would read these weights.
// CHECK-LABEL: @a_long_sum_stays_apart
// CHECK: bmm.fused product
// CHECK: bmm.fused ins{{.*}}family = scatter
func.func @a_long_sum_stays_apart(%x: tensor<1x65536xf32>, %w: tensor<65536x512xf32>,
    %cache: !cache {bmm.result = 0}, %at: tensor<1x1xi64>) -> !cache {
  %p = bmm.matmul %x, %w : tensor<1x65536xf32>, tensor<65536x512xf32> -> tensor<1x512xf32>
  %new = bmm.scatter %p into %cache[%at] : tensor<1x512xf32> into !cache[tensor<1x1xi64>]
  return %new : !cache
}
