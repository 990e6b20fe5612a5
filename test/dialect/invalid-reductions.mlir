// RUN: bmm-opt %s --split-input-file --verify-diagnostics

#all = affine_map<(m, n) -> (m, n)>
func.func @a_length_that_no_lanes_have(%x: tensor<8x64xf32>) {
  %0 = bmm.fused ins(%x) maps [#all, #all] : (tensor<8x64xf32>) -> tensor<8x64xf32> {
  ^bb0(%a: f32):
    %row = bmm.across max [1] %a : f32
    %y = arith.subf %a, %row : f32
    // expected-error @+1 {{needs a power of two from 16 to 128}}
    %run = bmm.within max 8 of [1] %y
    bmm.yield %run : f32
  }
  return
}

// -----

#all = affine_map<(m, n) -> (m, n)>
func.func @two_lengths(%x: tensor<8x64xf32>) {
  %0 = bmm.fused ins(%x) maps [#all, #all] : (tensor<8x64xf32>) -> tensor<8x64xf32> {
  ^bb0(%a: f32):
    %row = bmm.across max [1] %a : f32
    %y = arith.subf %a, %row : f32
    %run = bmm.within max 16 of [1] %y
    // expected-error @+1 {{needs the length and loop of the others}}
    %long = bmm.within add 32 of [1] %run
    bmm.yield %long : f32
  }
  return
}

// -----

#all = affine_map<(m, n) -> (m, n)>
func.func @a_row_of_runs(%x: tensor<8x64xf32>) {
  %0 = bmm.fused ins(%x) maps [#all, #all] : (tensor<8x64xf32>) -> tensor<8x64xf32> {
  ^bb0(%a: f32):
    // expected-error @+1 {{cannot be read by a bmm.across}}
    %run = bmm.within max 16 of [1] %a
    %row = bmm.across add [1] %run : f32
    bmm.yield %row : f32
  }
  return
}

// -----

#all = affine_map<(m, n) -> (m, n)>
func.func @runs_in_a_map(%x: tensor<8x64xf32>) {
  %0 = bmm.fused ins(%x) maps [#all, #all] : (tensor<8x64xf32>) -> tensor<8x64xf32> {
  ^bb0(%a: f32):
    // expected-error @+1 {{needs a whole product, or a row op's row}}
    %run = bmm.within max 16 of [1] %a
    bmm.yield %run : f32
  }
  return
}

// -----

#all = affine_map<(m, n) -> (m, n)>
func.func @a_run_that_is_cut_short(%x: tensor<8x48xf32>) {
  %0 = bmm.fused ins(%x) maps [#all, #all] : (tensor<8x48xf32>) -> tensor<8x48xf32> {
  ^bb0(%a: f32):
    %row = bmm.across max [1] %a : f32
    %y = arith.subf %a, %row : f32
    // expected-error @+1 {{whose static size it divides}}
    %run = bmm.within max 32 of [1] %y
    bmm.yield %run : f32
  }
  return
}

// -----

#all = affine_map<(m, n) -> (m, n)>
func.func @an_element_for_a_run(%x: tensor<8x64xf32>) {
  // expected-error @+1 {{has an element for each run}}
  %0 = bmm.fused ins(%x) maps [#all, affine_map<(m, n) -> (m, n floordiv 32)>] : (tensor<8x64xf32>) -> tensor<8x2xf32> {
  ^bb0(%a: f32):
    %row = bmm.across max [1] %a : f32
    %run = bmm.within max 32 of [1] %a
    %y = arith.subf %a, %run : f32
    bmm.yield %y : f32
  }
  return
}

// -----

#all = affine_map<(m, n) -> (m, n)>
func.func @a_fold_that_is_read(%x: tensor<8x64xf32>) {
  %0 = bmm.fused ins(%x) maps [#all, affine_map<(m, n) -> (n)>] : (tensor<8x64xf32>) -> tensor<64xf32> {
  ^bb0(%a: f32):
    %row = bmm.across max [1] %a : f32
    // expected-error @+1 {{or be a fold of others}}
    %column = bmm.across add [0] %a : f32
    %y = arith.negf %column : f32
    bmm.yield %y : f32
  }
  return
}
