// RUN: bmm-opt %s --bmm-fuse=remarks --canonicalize --cse 2>%t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK <%t

!h = tensor<6x4x512x64xbf16>
!kv = tensor<6x1x512x64xbf16>
!sum = tensor<6x512x64xf32>
!each = tensor<6x4x512x64xf32>
!s = tensor<6x4x512x512xbf16>
!half = tensor<6x4x512x32xbf16>

// The keys serve as values too, and products with the same rows share an op.
// CHECK-LABEL: @each_side_computes_the_scores_again
// CHECK: bmm.fused ins(%arg0, %arg1, %arg3, %arg2)
// CHECK-NEXT: ^bb0(%[[Q:.*]]: bf16, %[[K:.*]]: bf16, %{{.*}}: bf16, %{{.*}}: bf16):
// CHECK: bmm.dot {{.*}} %[[Q]], %[[K]]
// CHECK: bmm.dot
// CHECK: bmm.dot {{.*}}, %[[K]]
// CHECK-NOT: bmm.dot
// CHECK: :2 = bmm.fused ins(%arg1, %arg0, %arg2, %arg3)
// CHECK-COUNT-4: bmm.dot
// CHECK-NOT: bmm.fused
func.func @each_side_computes_the_scores_again(%q: !h, %k: !h, %v: !h, %g: !h) -> (!h, !h, !h) {
  %s = bmm.batch_matmul %q, transposed %k : !h, !h -> !s
  %t = bmm.batch_matmul %g, transposed %v : !h, !h -> !s
  %w = bmm.pointwise(%s, %t) : (!s, !s) -> !s {
  ^bb0(%x: bf16, %y: bf16):
    %z = arith.mulf %x, %y : bf16
    bmm.yield %z : bf16
  }
  %dq = bmm.batch_matmul %w, %k : !s, !h -> !h
  %dk = bmm.batch_matmul transposed %w, %q : !s, !h -> !h
  %dv = bmm.batch_matmul transposed %s, %g : !s, !h -> !h
  return %dq, %dk, %dv : !h, !h, !h
}

// CHECK-LABEL: @a_sum_over_the_batch_is_a_group
// CHECK-COUNT-3: bmm.dot
// CHECK-NEXT: bmm.across add [1]
// CHECK-NOT: bmm.fused
func.func @a_sum_over_the_batch_is_a_group(%q: !h, %k: !kv, %v: !kv, %g: !h) -> !sum {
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

// CHECK-LABEL: @one_value_between_them_is_a_tap
// CHECK: bmm.fused {{.*}} -> (tensor<6x4x512x64xbf16>, tensor<6x4x512x512xbf16>)
// CHECK-NOT: product
func.func @one_value_between_them_is_a_tap(%q: !h, %k: !h, %v: !h, %g: !h) -> (!h, !h, !h, !s) {
  %s = bmm.batch_matmul %q, transposed %k : !h, !h -> !s
  %t = bmm.batch_matmul %g, transposed %v : !h, !h -> !s
  %w = bmm.pointwise(%s, %t) : (!s, !s) -> !s {
  ^bb0(%x: bf16, %y: bf16):
    %z = arith.mulf %x, %y : bf16
    bmm.yield %z : bf16
  }
  %dq = bmm.batch_matmul %w, %k : !s, !h -> !h
  %dk = bmm.batch_matmul transposed %w, %q : !s, !h -> !h
  %dv = bmm.batch_matmul transposed %s, %g : !s, !h -> !h
  return %dq, %dk, %dv, %w : !h, !h, !h, !s
}

// CHECK-LABEL: @two_are_too_many
// CHECK-NOT: bmm.dot
func.func @two_are_too_many(%q: !h, %k: !h, %v: !h, %g: !h) -> (!h, !h, !h, !s, !s) {
  %s = bmm.batch_matmul %q, transposed %k : !h, !h -> !s
  %t = bmm.batch_matmul %g, transposed %v : !h, !h -> !s
  %w = bmm.pointwise(%s, %t) : (!s, !s) -> !s {
  ^bb0(%x: bf16, %y: bf16):
    %z = arith.mulf %x, %y : bf16
    bmm.yield %z : bf16
  }
  %dq = bmm.batch_matmul %w, %k : !s, !h -> !h
  %dk = bmm.batch_matmul transposed %w, %q : !s, !h -> !h
  %dv = bmm.batch_matmul transposed %s, %g : !s, !h -> !h
  return %dq, %dk, %dv, %w, %s : !h, !h, !h, !s, !s
}

// CHECK-LABEL: @an_infinite_mask_gives_a_window
// CHECK: bmm.window
func.func @an_infinite_mask_gives_a_window(%q: !h, %k: !h, %v: !h, %g: !h, %peak: tensor<6x4x512x1xbf16>) -> !h {
  %s = bmm.batch_matmul %q, transposed %k : !h, !h -> !s
  %t = bmm.batch_matmul %g, transposed %v : !h, !h -> !s
  %j = bmm.iota : tensor<512xi64>
  %i = bmm.reshape %j : tensor<512xi64> -> tensor<512x1xi64>
  %p = bmm.pointwise(%s, %i, %j, %peak)
      : (!s, tensor<512x1xi64>, tensor<512xi64>, tensor<6x4x512x1xbf16>) -> !s {
  ^bb0(%x: bf16, %row: i64, %key: i64, %most: bf16):
    %hidden = arith.constant 0xFF80 : bf16
    %seen = arith.cmpi sle, %key, %row : i64
    %score = arith.select %seen, %x, %hidden : bf16
    %below = arith.subf %score, %most : bf16
    %weight = math.exp %below : bf16
    bmm.yield %weight : bf16
  }
  %w = bmm.pointwise(%p, %t) : (!s, !s) -> !s {
  ^bb0(%x: bf16, %y: bf16):
    %z = arith.mulf %x, %y : bf16
    bmm.yield %z : bf16
  }
  %dq = bmm.batch_matmul %w, %k : !s, !h -> !h
  return %dq : !h
}

// What is subtracted may be as low.
// CHECK-LABEL: @a_finite_mask_gives_none
// CHECK-NOT: bmm.window
// CHECK-COUNT-3: bmm.dot
// CHECK-NOT: bmm.window
func.func @a_finite_mask_gives_none(%q: !h, %k: !h, %v: !h, %g: !h, %peak: tensor<6x4x512x1xbf16>) -> !h {
  %s = bmm.batch_matmul %q, transposed %k : !h, !h -> !s
  %t = bmm.batch_matmul %g, transposed %v : !h, !h -> !s
  %j = bmm.iota : tensor<512xi64>
  %i = bmm.reshape %j : tensor<512xi64> -> tensor<512x1xi64>
  %p = bmm.pointwise(%s, %i, %j, %peak)
      : (!s, tensor<512x1xi64>, tensor<512xi64>, tensor<6x4x512x1xbf16>) -> !s {
  ^bb0(%x: bf16, %row: i64, %key: i64, %most: bf16):
    %hidden = arith.constant -3.0e38 : bf16
    %seen = arith.cmpi sle, %key, %row : i64
    %score = arith.select %seen, %x, %hidden : bf16
    %below = arith.subf %score, %most : bf16
    %weight = math.exp %below : bf16
    bmm.yield %weight : bf16
  }
  %w = bmm.pointwise(%p, %t) : (!s, !s) -> !s {
  ^bb0(%x: bf16, %y: bf16):
    %z = arith.mulf %x, %y : bf16
    bmm.yield %z : bf16
  }
  %dq = bmm.batch_matmul %w, %k : !s, !h -> !h
  return %dq : !h
}

!x = tensor<65536x64xbf16>
!w = tensor<64x64xbf16>

// CHECK-LABEL: @too_few_rows
// CHECK-NOT: bmm.dot
// REMARK: not braided with the products before it: there is nothing to stream, or too much for so few rows
func.func @too_few_rows(%x: !x, %a: !w, %b: !w) -> (!x, !w) {
  %h = bmm.matmul %x, %a : !x, !w -> !x
  %y = bmm.matmul %h, %b : !x, !w -> !x
  %z = bmm.matmul transposed %h, %x : !x, !x -> !w
  return %y, %z : !x, !w
}

!rows = tensor<6x4x512xf32>
!s32 = tensor<6x4x512x512xf32>

// CHECK-LABEL: @a_chain_gives_the_statistics_of_its_rows
// CHECK: bmm.fused {{.*}} -> (tensor<6x4x512x64xbf16>, tensor<6x4x512xf32>)
// CHECK: %[[PEAK:.*]] = bmm.across max
// CHECK: bmm.yield %{{.*}}, %[[PEAK]]
// CHECK-NOT: bmm.fused
func.func @a_chain_gives_the_statistics_of_its_rows(%q: !h, %k: !h, %v: !h) -> (!h, !rows) {
  %s = bmm.batch_matmul %q, transposed %k : !h, !h -> !s32
  %peak = bmm.reduce max %s [3] : !s32 -> !rows
  %column = bmm.reshape %peak : !rows -> tensor<6x4x512x1xf32>
  %p = bmm.pointwise(%s, %column) : (!s32, tensor<6x4x512x1xf32>) -> !s {
  ^bb0(%x: f32, %most: f32):
    %below = arith.subf %x, %most : f32
    %power = math.exp %below : f32
    %weight = arith.truncf %power : f32 to bf16
    bmm.yield %weight : bf16
  }
  %y = bmm.batch_matmul %p, %v : !s, !h -> !h
  return %y, %peak : !h, !rows
}

// As in the gradient of a rotary embedding.
// CHECK-LABEL: @halves_of_a_result_do_not_split_its_product
// CHECK-NOT: bmm.fused product
// CHECK-COUNT-4: bmm.dot
// CHECK-NOT: bmm.fused product
// CHECK: return
func.func @halves_of_a_result_do_not_split_its_product(%q: !h, %k: !h) -> (!half, !h) {
  %s = bmm.batch_matmul %q, transposed %k : !h, !h -> !s
  %dq = bmm.batch_matmul %s, %k : !s, !h -> !h
  %dk = bmm.batch_matmul transposed %s, %q : !s, !h -> !h
  %low = bmm.slice %dq at [0, 0, 0, 0] by [1, 1, 1, 1] : !h -> !half
  %high = bmm.slice %dq at [0, 0, 0, 32] by [1, 1, 1, 1] : !h -> !half
  %y = bmm.pointwise(%low, %high) : (!half, !half) -> !half {
  ^bb0(%a: bf16, %b: bf16):
    %z = arith.subf %a, %b : bf16
    bmm.yield %z : bf16
  }
  return %y, %dk : !half, !h
}
