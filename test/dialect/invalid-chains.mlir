// RUN: bmm-opt %s --split-input-file --verify-diagnostics

#q = affine_map<(m, n, j, d) -> (m, d)>
#k = affine_map<(m, n, j, d) -> (j, d)>
#v = affine_map<(m, n, j, d) -> (j, n)>
#y = affine_map<(m, n, j, d) -> (m, n)>
!t = tensor<8x8xf32>
func.func @a_weight_that_is_no_power_of_the_peak(%x: !t) {
  // expected-error @+1 {{must have the form of a chain}}
  %0 = bmm.fused ins(%x, %x, %x) maps [#q, #k, #v, #y] : (!t, !t, !t) -> !t {
  ^bb0(%q: f32, %k: f32, %v: f32):
    %score = bmm.dot [3] %q, %k : f32
    %peak = bmm.across max [2] %score : f32
    %weight = arith.subf %score, %peak : f32
    %sum = bmm.dot [2] %weight, %v : f32
    bmm.yield %sum : f32
  }
  return
}

// -----

#q = affine_map<(m, n, j, d) -> (m, d)>
#k = affine_map<(m, n, j, d) -> (j, d)>
#v = affine_map<(m, n, j, d) -> (j, n)>
#y = affine_map<(m, n, j, d) -> (m, n)>
!t = tensor<8x8xf32>
func.func @values_that_miss_the_streamed_loop(%x: !t) {
  %0 = bmm.fused ins(%x, %x, %x) maps [#q, #k, #y, #y] : (!t, !t, !t) -> !t {
  ^bb0(%q: f32, %k: f32, %v: f32):
    %score = bmm.dot [3] %q, %k : f32
    // expected-error @+1 {{needs an rhs that follows its loop}}
    %sum = bmm.dot [2] %score, %v : f32
    bmm.yield %sum : f32
  }
  return
}

// -----

#q = affine_map<(m, n, j, d) -> (m, d)>
#k = affine_map<(m, n, j, d) -> (j, d)>
#v = affine_map<(m, n, j, d) -> (j, n)>
#j = affine_map<(m, n, j, d) -> (j)>
#y = affine_map<(m, n, j, d) -> (m, n)>
!t = tensor<8x8xf32>
func.func @a_window_that_moves_within_a_row(%x: !t) {
  %js = bmm.iota : tensor<8xi64>
  %0 = bmm.fused ins(%x, %x, %x, %js) maps [#q, #k, #v, #j, #y] : (!t, !t, !t, tensor<8xi64>) -> !t {
  ^bb0(%q: f32, %k: f32, %v: f32, %j: i64):
    %true = arith.constant true
    %zero = arith.constant 0.0 : f32
    %s = bmm.dot [3] %q, %k : f32
    // expected-error @+1 {{needs one range for a whole row}}
    %score = bmm.window %j from %j to %j solid %true then %s or %s else %zero
    %sum = bmm.dot [2] %score, %v : f32
    bmm.yield %sum : f32
  }
  return
}

// -----

#a = affine_map<(m, n, k) -> (m, k)>
#b = affine_map<(m, n, k) -> (k, n)>
#c = affine_map<(m, n, k) -> (m, n)>
!t = tensor<8x8xf32>
func.func @a_prologue_that_reduces_the_rows(%x: !t) {
  %0 = bmm.fused product(%x, %x) maps [#a, #b, #c] : (!t, !t) -> !t prologue {
  ^bb0(%a: f32, %b: f32):
    // expected-error @+1 {{reduces the whole summed loop}}
    %total = bmm.across add [0] %a : f32
    bmm.yield %total, %b : f32, f32
  } epilogue {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}
