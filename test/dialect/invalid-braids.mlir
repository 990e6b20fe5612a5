// RUN: bmm-opt %s --split-input-file --verify-diagnostics

#q = affine_map<(g, m, n, j) -> (m, n)>
#k = affine_map<(g, m, n, j) -> (g, j, n)>
#tap = affine_map<(g, m, n, j) -> (m, j)>
#y = affine_map<(g, m, n, j) -> (g, m, n)>
!t = tensor<8x8xf16>
!u = tensor<8x8x8xf16>
func.func @a_group_that_is_streamed(%t: !t, %u: !u) {
  // expected-error @+1 {{a braid's group is a loop of its batch}}
  %0 = bmm.fused ins(%t, %u) maps [#q, #k, #q] : (!t, !u) -> (tensor<8x8xf32>) {
  ^bb0(%q: f16, %k: f16):
    %score = bmm.dot [2] %q, %k : f16
    %weight = arith.truncf %score : f32 to f16
    %sum = bmm.dot [3] %weight, %k : f16
    %all = bmm.across add [3] %sum : f32
    bmm.yield %all : f32
  }
  return
}

// -----

#q = affine_map<(g, m, n, j) -> (m, n)>
#k = affine_map<(g, m, n, j) -> (g, j, n)>
#tap = affine_map<(g, m, n, j) -> (m, j)>
#y = affine_map<(g, m, n, j) -> (g, m, n)>
!t = tensor<8x8xf16>
!u = tensor<8x8x8xf16>
func.func @a_result_that_follows_the_group(%t: !t, %u: !u) {
  // expected-error @+1 {{follow all loops but those that it sums}}
  %0 = bmm.fused ins(%t, %u) maps [#q, #k, #y] : (!t, !u) -> (tensor<8x8x8xf32>) {
  ^bb0(%q: f16, %k: f16):
    %score = bmm.dot [2] %q, %k : f16
    %weight = arith.truncf %score : f32 to f16
    %sum = bmm.dot [3] %weight, %k : f16
    %all = bmm.across add [0] %sum : f32
    bmm.yield %all : f32
  }
  return
}

// -----

#q = affine_map<(g, m, n, j) -> (m, n)>
#k = affine_map<(g, m, n, j) -> (g, j, n)>
#tap = affine_map<(g, m, n, j) -> (m, j)>
#y = affine_map<(g, m, n, j) -> (g, m, n)>
#all = affine_map<(g, m, n, j) -> (m, j, n)>
!t = tensor<8x8xf16>
!u = tensor<8x8x8xf16>
func.func @queries_that_are_streamed(%t: !t, %u: !u) {
  %0 = bmm.fused ins(%u, %u) maps [#all, #k, #y] : (!u, !u) -> (tensor<8x8x8xf32>) {
  ^bb0(%q: f16, %k: f16):
    // expected-error @+1 {{just the rhs follows the streamed loop}}
    %score = bmm.dot [2] %q, %k : f16
    %weight = arith.truncf %score : f32 to f16
    %sum = bmm.dot [3] %weight, %k : f16
    bmm.yield %sum : f32
  }
  return
}

// -----

#q = affine_map<(g, m, n, j) -> (m, n)>
#k = affine_map<(g, m, n, j) -> (g, j, n)>
#tap = affine_map<(g, m, n, j) -> (m, j)>
#y = affine_map<(g, m, n, j) -> (g, m, n)>
!t = tensor<8x8xf16>
!u = tensor<8x8x8xf16>
func.func @a_tap_that_misses_a_loop(%t: !t, %u: !u) {
  // expected-error @+1 {{a braid's tap follows the loops of its scores}}
  %0:2 = bmm.fused ins(%t, %u) maps [#q, #k, #y, #tap] : (!t, !u) -> (tensor<8x8x8xf32>, !t) {
  ^bb0(%q: f16, %k: f16):
    %score = bmm.dot [2] %q, %k : f16
    %weight = arith.truncf %score : f32 to f16
    %sum = bmm.dot [3] %weight, %k : f16
    bmm.yield %sum, %weight : f32, f16
  }
  return
}

// -----

#q = affine_map<(g, m, n, j) -> (m, n)>
#k = affine_map<(g, m, n, j) -> (g, j, n)>
#tap = affine_map<(g, m, n, j) -> (m, j)>
#y = affine_map<(g, m, n, j) -> (g, m, n)>
!t = tensor<8x8xf16>
!u = tensor<8x8x8xf16>
func.func @a_group_that_is_no_sum(%t: !t, %u: !u) {
  // expected-error @+1 {{must have the form of a chain}}
  %0 = bmm.fused ins(%t, %u) maps [#q, #k, #q] : (!t, !u) -> (tensor<8x8xf32>) {
  ^bb0(%q: f16, %k: f16):
    %score = bmm.dot [2] %q, %k : f16
    %weight = arith.truncf %score : f32 to f16
    %sum = bmm.dot [3] %weight, %k : f16
    %all = bmm.across max [0] %sum : f32
    bmm.yield %all : f32
  }
  return
}
