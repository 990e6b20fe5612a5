// RUN: bmm-opt %s --bmm-fuse=remarks --canonicalize --cse --verify-diagnostics -o %t
// RUN: FileCheck %s --implicit-check-not=bmm.fused < %t
// RUN: bmm-opt %t --emit-bytecode | bmm-opt | diff - %t
// RUN: bmm-run %s --entry=causal --target=sm_90a --interpret --check
// RUN: bmm-run %s --entry=padded --target=sm_80 --interpret --check
// RUN: bmm-run %s --entry=three_layers --target=sm_90a --interpret --check
// RUN: bmm-run %s --entry=causal --target=cpu --check

!q = tensor<96x32xf16>
!kt = tensor<32x200xf16>
!v = tensor<200x32xf16>
!s = tensor<96x200xf16>
!s32 = tensor<96x200xf32>
!w = tensor<32x32xf16>

// The division moves behind the second product.
// CHECK-LABEL: @softmax
// CHECK: bmm.fused ins(%arg0, %arg1, %arg2)
// CHECK: %[[SCORE:.*]] = bmm.dot
// CHECK: %[[PEAK:.*]] = bmm.across max [[LOOP:\[.\]]]
// CHECK: %[[WEIGHT:.*]] = math.exp
// CHECK: bmm.across add [[LOOP]] %[[WEIGHT]]
// CHECK: %[[ROUNDED:.*]] = arith.truncf %[[WEIGHT]]
// CHECK: %[[SUM:.*]] = bmm.dot [[LOOP]] %[[ROUNDED]]
// CHECK: arith.mulf %[[SUM]]
func.func @softmax(%q: !q, %k: !kt, %v: !v) -> !q {
  %s = bmm.matmul %q, %k : !q, !kt -> !s
  %shares = bmm.composite "softmax"(%s) dims [1] : (!s) -> (!s32)
  %p = bmm.pointwise(%shares) : (!s32) -> !s {
  ^bb0(%x: f32):
    %r = arith.truncf %x : f32 to f16
    bmm.yield %r : f16
  }
  %y = bmm.matmul %p, %v : !s, !v -> !q
  return %y : !q
}

// A comparison of indices is solved for each row, and leaves no selection.
// CHECK-LABEL: @causal
// CHECK: bmm.fused
// CHECK-NOT: arith.select
// CHECK: bmm.window %{{.*}} from %c0_i64 to %{{.*}} solid %true then %[[PLAIN:.*]] or %[[PLAIN]] else
func.func @causal(%q: !q, %k: !kt, %v: !v) -> !q {
  %s = bmm.matmul %q, %k : !q, !kt -> !s
  %rows = bmm.iota : tensor<96xi64>
  %is = bmm.reshape %rows : tensor<96xi64> -> tensor<96x1xi64>
  %js = bmm.iota : tensor<200xi64>
  %m = bmm.pointwise(%s, %is, %js) : (!s, tensor<96x1xi64>, tensor<200xi64>) -> !s {
  ^bb0(%x: f16, %i: i64, %j: i64):
    %lowest = arith.constant 0xFC00 : f16
    %later = arith.cmpi sgt, %j, %i : i64
    %r = arith.select %later, %lowest, %x : f16
    bmm.yield %r : f16
  }
  %shares = bmm.composite "softmax"(%m) dims [1] : (!s) -> (!s32)
  %p = bmm.pointwise(%shares) : (!s32) -> !s {
  ^bb0(%x: f32):
    %r = arith.truncf %x : f32 to f16
    bmm.yield %r : f16
  }
  %y = bmm.matmul %p, %v : !s, !v -> !q
  return %y : !q
}

// A mask that is data is summed up once for both layers.
// CHECK-LABEL: @padded
// CHECK: %[[RANGE:.*]]:3 = bmm.fused ins(%arg3
// CHECK: bmm.fused ins({{.*}}%[[RANGE]]#0
// CHECK: bmm.window
// CHECK: bmm.fused ins({{.*}}%[[RANGE]]#0
// CHECK: bmm.window
func.func @padded(%q: !q, %k: !kt, %v: !v, %real: tensor<200xi1>) -> (!q, !q) {
  %s = bmm.matmul %q, %k : !q, !kt -> !s
  %m = bmm.pointwise(%s, %real) : (!s, tensor<200xi1>) -> !s {
  ^bb0(%x: f16, %shows: i1):
    %lowest = arith.constant 0xFC00 : f16
    %r = arith.select %shows, %x, %lowest : f16
    bmm.yield %r : f16
  }
  %shares = bmm.composite "softmax"(%m) dims [1] : (!s) -> (!s32)
  %p = bmm.pointwise(%shares) : (!s32) -> !s {
  ^bb0(%x: f32):
    %r = arith.truncf %x : f32 to f16
    bmm.yield %r : f16
  }
  %y = bmm.matmul %p, %v : !s, !v -> !q

  %s2 = bmm.matmul %y, %k : !q, !kt -> !s
  %m2 = bmm.pointwise(%s2, %real) : (!s, tensor<200xi1>) -> !s {
  ^bb0(%x: f16, %shows: i1):
    %zero = arith.constant 0.0 : f16
    %r = arith.select %shows, %x, %zero : f16
    bmm.yield %r : f16
  }
  %y2 = bmm.matmul %m2, %v : !s, !v -> !q
  return %y, %y2 : !q, !q
}

// CHECK-LABEL: @three_layers
// CHECK: bmm.fused
// CHECK-COUNT-3: bmm.dot
func.func @three_layers(%x: !q, %a: !w, %b: !w, %c: !w) -> !q {
  %0 = bmm.matmul %x, %a : !q, !w -> !q
  %1 = bmm.pointwise(%0) : (!q) -> !q {
  ^bb0(%e: f16):
    %r = math.tanh %e : f16
    bmm.yield %r : f16
  }
  %2 = bmm.matmul %1, %b : !q, !w -> !q
  %3 = bmm.matmul %2, %c : !q, !w -> !q
  return %3 : !q
}

// CHECK-LABEL: @side_product
// CHECK: bmm.fused product(%arg0, %arg1) ins(%arg2, %arg3)
// CHECK: bmm.dot
func.func @side_product(%x: !s, %w: !v, %low: tensor<96x8xf16>, %up: tensor<8x32xf16>) -> !q {
  %main = bmm.matmul %x, %w : !s, !v -> !q
  %side = bmm.matmul %low, %up : tensor<96x8xf16>, tensor<8x32xf16> -> !q
  %y = bmm.pointwise(%main, %side) : (!q, !q) -> !q {
  ^bb0(%a: f16, %b: f16):
    %r = arith.addf %a, %b : f16
    bmm.yield %r : f16
  }
  return %y : !q
}

// Each block of a thin product reduces the row for itself.
// CHECK-LABEL: @norm
// CHECK: bmm.fused product(%arg0, %arg1)
// CHECK-SAME: prologue
// CHECK: bmm.across add
// CHECK: epilogue
func.func @norm(%x: tensor<2x200xf32>, %w: tensor<200x32xf32>) -> tensor<2x32xf32> {
  %p = bmm.composite "softmax"(%x) dims [1] : (tensor<2x200xf32>) -> (tensor<2x200xf32>)
  %y = bmm.matmul %p, %w : tensor<2x200xf32>, tensor<200x32xf32> -> tensor<2x32xf32>
  return %y : tensor<2x32xf32>
}
