// RUN: bmm-opt %s --split-input-file --bmm-fuse --bmm-schedule=target=sm_90a --bmm-outline --mlir-print-local-scope | FileCheck %s
// RUN: bmm-opt %s --split-input-file --bmm-fuse --bmm-schedule=target=sm_90a --bmm-outline | bmm-opt --split-input-file --bmm-lower > /dev/null

#a = affine_map<(m, n, k) -> (m, k)>
#b = affine_map<(m, n, k) -> (k, n)>
#c = affine_map<(m, n, k) -> (m, n)>

// A hand-written schedule is honoured: a repack, the parts, then their sum with the epilogue.
// CHECK-LABEL: @steps
// CHECK: %[[COPY:.*]] = bmm.launch @bmm_copy{{.*}}(%arg0)
// CHECK: %[[LHS:.*]] = bmm.place %[[COPY]]
// CHECK: %[[PARTS:.*]] = bmm.launch @bmm_partial_f16_wgmma_64x64x64(%[[LHS]], %arg1)
// CHECK-SAME: blocks = affine_map<() -> (4)>
// CHECK-SAME: -> tensor<4x64x64xf32>
// CHECK: bmm.launch @bmm_reduce_tanh{{.*}}(%[[PARTS]])
// CHECK: bmm.kernel @bmm_partial{{.*}} partial
// CHECK-NOT: math.tanh
// CHECK: bmm.kernel @bmm_reduce
// CHECK: math.tanh
func.func @steps(%a: tensor<64x1001xf16>, %b: tensor<1001x64xf16>) -> tensor<64x64xf32> {
  %0 = bmm.fused product(%a, %b)
      schedule #bmm.schedule<family = wgmma, tile = 64x64x64, stages = 4, split = 4, repack = lhs> maps [#a, #b, #c]
      : (tensor<64x1001xf16>, tensor<1001x64xf16>) -> tensor<64x64xf32> {
  ^bb0(%sum: f32):
    %t = math.tanh %sum : f32
    bmm.yield %t : f32
  }
  return %0 : tensor<64x64xf32>
}

// -----

// CHECK-LABEL: @equal_layers
// CHECK: bmm.launch @[[KERNEL:.*]](%arg0, %arg2)
// CHECK: bmm.launch @[[KERNEL]](%arg1, %arg2)
// CHECK: bmm.kernel @[[KERNEL]]
// CHECK-NOT: bmm.kernel
func.func @equal_layers(%x: tensor<4096x512xf16>, %y: tensor<4096x512xf16>, %w: tensor<512x512xf16>)
    -> (tensor<4096x512xf16>, tensor<4096x512xf16>) {
  %0 = bmm.matmul %x, %w : tensor<4096x512xf16>, tensor<512x512xf16> -> tensor<4096x512xf16>
  %1 = bmm.matmul %y, %w : tensor<4096x512xf16>, tensor<512x512xf16> -> tensor<4096x512xf16>
  return %0, %1 : tensor<4096x512xf16>, tensor<4096x512xf16>
}

// -----

// The strides show that the batch continues M, even though its size is unknown.
// CHECK-LABEL: @shared_batch
// CHECK: bmm.launch {{.*}} scalars = affine_map<()[s0] -> (s0 * 128, 512, 256,
// CHECK: sizes [?, ?, ?] : i64
func.func @shared_batch(%x: tensor<?x128x256xf16>, %w: tensor<256x512xf16>) -> tensor<?x128x512xf16> {
  %0 = bmm.batch_matmul %x, %w : tensor<?x128x256xf16>, tensor<256x512xf16> -> tensor<?x128x512xf16>
  return %0 : tensor<?x128x512xf16>
}

// -----

// CHECK-LABEL: @nothing_to_launch
// CHECK-NEXT: tensor.empty
// CHECK-NEXT: return
func.func @nothing_to_launch(%a: tensor<0x8xf32>, %b: tensor<8x8xf32>) -> tensor<0x8xf32> {
  %0 = bmm.matmul %a, %b : tensor<0x8xf32>, tensor<8x8xf32> -> tensor<0x8xf32>
  return %0 : tensor<0x8xf32>
}

// -----

// Only a row that is known to fit its tile loses the loops over further steps.
// What is known of its length counts up to the last whole run of the first step.
// CHECK-LABEL: @rows
// CHECK: bmm.kernel {{.*}}tile = 4x128x1{{.*}}> one_step at_least 96
// CHECK: bmm.kernel {{.*}}tile = 4x128x1{{.*}}> one_step at_least 128
// CHECK: bmm.kernel {{.*}}tile = 4x128x1{{.*}}> at_least 128
// CHECK-NOT: one_step
#row = affine_map<(m, n) -> (m, n)>
#schedule = #bmm.schedule<family = row, tile = 4x128x1, workers = 4x32x1>
!shorter = tensor<8x127xf32>
!fits = tensor<8x128xf32>
!longer = tensor<8x132xf32>
func.func @rows(%w: !shorter, %x: !fits, %y: !longer) -> (!shorter, !fits, !longer) {
  %s = bmm.fused ins(%w) schedule #schedule maps [#row, #row] : (!shorter) -> !shorter {
  ^bb0(%v: f32):
    %peak = bmm.across max [1] %v : f32
    %r = arith.subf %v, %peak : f32
    bmm.yield %r : f32
  }
  %a = bmm.fused ins(%x) schedule #schedule maps [#row, #row] : (!fits) -> !fits {
  ^bb0(%v: f32):
    %peak = bmm.across max [1] %v : f32
    %r = arith.subf %v, %peak : f32
    bmm.yield %r : f32
  }
  %b = bmm.fused ins(%y) schedule #schedule maps [#row, #row] : (!longer) -> !longer {
  ^bb0(%v: f32):
    %peak = bmm.across max [1] %v : f32
    %r = arith.subf %v, %peak : f32
    bmm.yield %r : f32
  }
  return %s, %a, %b : !shorter, !fits, !longer
}

// -----

// Long rows that are not aligned move in vectors if they lie alike. A row's
// first vector may start before it, so 4095 elements do not fit 4096.
// CHECK-LABEL: @skewed
// CHECK: bmm.kernel {{.*}}> one_step skew 4
// CHECK: bmm.kernel {{.*}}> skew 4
// CHECK: bmm.kernel
// CHECK-NOT: skew
#row = affine_map<(m, n) -> (m, n)>
#column = affine_map<(m, n) -> (n)>
#schedule = #bmm.schedule<family = row, tile = 1x4096x1, workers = 1x256x1>
!fits = tensor<8x4093xf32>
!longer = tensor<8x4095xf32>
func.func @skewed(%x: !fits, %y: !longer, %w: tensor<4093xf32>) -> (!fits, !longer, !fits) {
  %a = bmm.fused ins(%x) schedule #schedule maps [#row, #row] : (!fits) -> !fits {
  ^bb0(%v: f32):
    %peak = bmm.across max [1] %v : f32
    %r = arith.subf %v, %peak : f32
    bmm.yield %r : f32
  }
  %b = bmm.fused ins(%y) schedule #schedule maps [#row, #row] : (!longer) -> !longer {
  ^bb0(%v: f32):
    %peak = bmm.across max [1] %v : f32
    %r = arith.subf %v, %peak : f32
    bmm.yield %r : f32
  }
  %c = bmm.fused ins(%x, %w) schedule #schedule maps [#row, #column, #row]
      : (!fits, tensor<4093xf32>) -> !fits {
  ^bb0(%v: f32, %weight: f32):
    %peak = bmm.across max [1] %v : f32
    %r = arith.subf %weight, %peak : f32
    bmm.yield %r : f32
  }
  return %a, %b, %c : !fits, !longer, !fits
}

// -----

#a = affine_map<(m, n, k) -> (m, k)>
#b = affine_map<(m, n, k) -> (k, n)>
#c = affine_map<(m, n, k) -> (m, n)>

// CHECK-LABEL: @flags_need_no_clearing
// CHECK-NEXT: %[[FLAGS:.*]] = tensor.empty
// CHECK-NEXT: bmm.launch @bmm_matmul{{.*}}(%arg0, %arg0, %[[FLAGS]])
// CHECK-NEXT: return
func.func @flags_need_no_clearing(%a: tensor<2048x2048xf16>) -> tensor<2048x2048xf32> {
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = wgmma, tile = 64x64x64, stages = 4, stream_k = true> maps [#a, #b, #c]
      : (tensor<2048x2048xf16>, tensor<2048x2048xf16>) -> tensor<2048x2048xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return %0 : tensor<2048x2048xf32>
}
