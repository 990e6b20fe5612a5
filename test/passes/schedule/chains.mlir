// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=sm_90a --bmm-split | FileCheck %s --check-prefixes=CHECK,HOPPER
// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=sm_80 --bmm-split | FileCheck %s --check-prefixes=CHECK,AMPERE
// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=sm_75 | FileCheck %s --check-prefix=APART

// A target with no such kernel gets the products back.
// APART-NOT: bmm.dot

!q = tensor<24x1536x64xbf16>
!kt = tensor<24x64x1536xbf16>
!s = tensor<24x1536x1536xbf16>
!s32 = tensor<24x1536x1536xf32>

// CHECK-LABEL: @many_rows
// HOPPER: family = wgmma_chain
// AMPERE: family = mma_chain
// CHECK-NOT: bmm.fused
func.func @many_rows(%q: !q, %k: !kt, %v: !q) -> !q {
  %s = bmm.batch_matmul %q, %k : !q, !kt -> !s
  %shares = bmm.composite "softmax"(%s) dims [2] : (!s) -> (!s32)
  %p = bmm.pointwise(%shares) : (!s32) -> !s {
  ^bb0(%x: f32):
    %r = arith.truncf %x : f32 to bf16
    bmm.yield %r : bf16
  }
  %y = bmm.batch_matmul %p, %v : !s, !q -> !q
  return %y : !q
}

!few = tensor<4x6x128xbf16>
!keys = tensor<4x128x20000xbf16>
!values = tensor<4x20000x128xbf16>
!scores = tensor<4x6x20000xbf16>
!scores32 = tensor<4x6x20000xf32>

// The parts of the keys are merged by the rule that streams them.
// CHECK-LABEL: @few_rows
// CHECK: %[[PARTS:.*]]:3 = bmm.fused {{.*}}parts
// CHECK-SAME: _chain
// CHECK: bmm.fused ins(%[[PARTS]]#0, %[[PARTS]]#1, %[[PARTS]]#2)
// CHECK: bmm.across max
// CHECK: math.exp
// CHECK-COUNT-2: bmm.across add
func.func @few_rows(%q: !few, %k: !keys, %v: !values) -> !few {
  %s = bmm.batch_matmul %q, %k : !few, !keys -> !scores
  %shares = bmm.composite "softmax"(%s) dims [2] : (!scores) -> (!scores32)
  %p = bmm.pointwise(%shares) : (!scores32) -> !scores {
  ^bb0(%x: f32):
    %r = arith.truncf %x : f32 to bf16
    bmm.yield %r : bf16
  }
  %y = bmm.batch_matmul %p, %v : !scores, !values -> !few
  return %y : !few
}
