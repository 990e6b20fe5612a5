// RUN: bmm-opt %s --split-input-file --verify-diagnostics

!x = tensor<16x64xbf16>
!w = tensor<4x64x32xbf16>
func.func @groups_on_both_sides(%x: !x, %w: !w, %ends: tensor<4xi32>) {
  // expected-error @+1 {{either its rhs or its result has one for each group}}
  %y = bmm.grouped_matmul %x, %w groups %ends : !x, !w, tensor<4xi32> -> tensor<4x16x32xbf16>
  return
}

// -----

!x = tensor<16x64xbf16>
!w = tensor<4x64x32xbf16>
func.func @too_few_ends(%x: !x, %w: !w, %ends: tensor<3xi32>) {
  // expected-error @+1 {{group mismatch}}
  %y = bmm.grouped_matmul %x, %w groups %ends : !x, !w, tensor<3xi32> -> tensor<16x32xbf16>
  return
}

// -----

!x = tensor<16x64xbf16>
!w = tensor<4096x64x32xbf16>
func.func @too_many_groups(%x: !x, %w: !w, %ends: tensor<4096xi32>) {
  // expected-error @+1 {{has 1 to 2048 groups, not 4096}}
  %y = bmm.grouped_matmul %x, %w groups %ends : !x, !w, tensor<4096xi32> -> tensor<16x32xbf16>
  return
}

// -----

!x = tensor<16x64xbf16>
!w = tensor<4x64x32xbf16>
func.func @the_rhs_follows_groups_of_a_sum(%x: !x, %w: !w, %ends: tensor<4xi32>) {
  // expected-error @+1 {{the results follow groups of a sum, and nothing else does}}
  %y = bmm.fused product(%x, %w) groups(%ends) of sum
      maps [affine_map<(m, n, g, k) -> (m, k)>, affine_map<(m, n, g, k) -> (g, k, n)>,
            affine_map<(m, n, g, k) -> (g)>, affine_map<(m, n, g, k) -> (m, n)>]
      : (!x, !w, tensor<4xi32>) -> tensor<16x32xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}
