// RUN: bmm-opt %s --bmm-fuse=remarks 2> %t | FileCheck %s --check-prefix=IR
// RUN: grep 'remark: not chained' %t | FileCheck %s

// IR-NOT: bmm.dot

!q = tensor<96x32xf16>
!kt = tensor<32x200xf16>
!v = tensor<200x32xf16>
!s = tensor<96x200xf16>
!s32 = tensor<96x200xf32>

func.func @weights_are_returned(%q: !q, %k: !kt, %v: !v) -> (!q, !s) {
  %s = bmm.matmul %q, %k : !q, !kt -> !s
  %shares = bmm.composite "softmax"(%s) dims [1] : (!s) -> (!s32)
  %p = bmm.pointwise(%shares) : (!s32) -> !s {
  ^bb0(%x: f32):
    %r = arith.truncf %x : f32 to f16
    bmm.yield %r : f16
  }
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} what lies between them is also used elsewhere
  %y = bmm.matmul %p, %v : !s, !v -> !q
  return %y, %p : !q, !s
}

func.func @wide_rows(%q: !q, %k: !kt, %v: tensor<200x512xf16>) -> tensor<96x512xf16> {
  %s = bmm.matmul %q, %k : !q, !kt -> !s
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} need a static length from 2 to 256
  %y = bmm.matmul %s, %v : !s, tensor<200x512xf16> -> tensor<96x512xf16>
  return %y : tensor<96x512xf16>
}

func.func @softmax_of_columns(%q: !q, %k: !kt, %v: !v) -> !q {
  %s = bmm.matmul %q, %k : !q, !kt -> !s
  %shares = bmm.composite "softmax"(%s) dims [0] : (!s) -> (!s32)
  %p = bmm.pointwise(%shares) : (!s32) -> !s {
  ^bb0(%x: f32):
    %r = arith.truncf %x : f32 to f16
    bmm.yield %r : f16
  }
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} a reduction between them is not along the second one's sum
  %y = bmm.matmul %p, %v : !s, !v -> !q
  return %y : !q
}

func.func @function_of_the_weights(%q: !q, %k: !kt, %v: !v) -> !q {
  %s = bmm.matmul %q, %k : !q, !kt -> !s
  %shares = bmm.composite "softmax"(%s) dims [1] : (!s) -> (!s32)
  %p = bmm.pointwise(%shares) : (!s32) -> !s {
  ^bb0(%x: f32):
    %r = arith.truncf %x : f32 to f16
    bmm.yield %r : f16
  }
  %t = bmm.pointwise(%p) : (!s) -> !s {
  ^bb0(%x: f16):
    %r = math.tanh %x : f16
    bmm.yield %r : f16
  }
  // CHECK-DAG: :[[@LINE+1]]:{{.*}} a term does not factor
  %y = bmm.matmul %t, %v : !s, !v -> !q
  return %y : !q
}
