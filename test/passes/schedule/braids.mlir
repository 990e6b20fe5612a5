// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=sm_90a | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=sm_80 | FileCheck %s --check-prefixes=CHECK,AMPERE
// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=sm_75 | FileCheck %s --check-prefix=APART

// A target with no such kernel gets the products back.
// APART-NOT: bmm.dot

!h = tensor<648x4x512x64xbf16>
!kv = tensor<648x1x512x64xbf16>
!sum = tensor<648x512x64xf32>
!each = tensor<648x4x512x64xf32>
!s = tensor<648x4x512x512xbf16>

// CHECK-LABEL: @many_rows
// HOPPER: family = wgmma_braid
// AMPERE: family = mma_braid
// CHECK-NOT: bmm.fused
func.func @many_rows(%q: !h, %k: !kv, %v: !kv, %g: !h) -> !sum {
  %s = bmm.batch_matmul %q, transposed %k : !h, !kv -> !s
  %t = bmm.batch_matmul %g, transposed %v : !h, !kv -> !s
  %w = bmm.pointwise(%s, %t) : (!s, !s) -> !s {
  ^bb0(%x: bf16, %y: bf16):
    %z = arith.mulf %x, %y : bf16
    bmm.yield %z : bf16
  }
  %each = bmm.batch_matmul transposed %w, %q : !s, !h -> !each
  %dk = bmm.reduce add %each [1] : !each -> !sum
  return %dk : !sum
}

!few = tensor<1x64x512x64xbf16>
!one = tensor<1x1x512x64xbf16>
!total = tensor<1x512x64xf32>
!parts = tensor<1x64x512x64xf32>
!scores = tensor<1x64x512x512xbf16>

// Each member of the group gets its own blocks.
// CHECK-LABEL: @few_rows
// CHECK: %[[EACH:.*]] = bmm.fused {{.*}}_braid{{.*}} -> tensor<{{.*}}64x512x64xf32>
// CHECK-NOT: bmm.across
// CHECK: bmm.fused product(%[[EACH]])
func.func @few_rows(%q: !few, %k: !one, %v: !one, %g: !few) -> !total {
  %s = bmm.batch_matmul %q, transposed %k : !few, !one -> !scores
  %t = bmm.batch_matmul %g, transposed %v : !few, !one -> !scores
  %w = bmm.pointwise(%s, %t) : (!scores, !scores) -> !scores {
  ^bb0(%x: bf16, %y: bf16):
    %z = arith.mulf %x, %y : bf16
    bmm.yield %z : bf16
  }
  %each = bmm.batch_matmul transposed %w, %q : !scores, !few -> !parts
  %dk = bmm.reduce add %each [1] : !parts -> !total
  return %dk : !total
}
