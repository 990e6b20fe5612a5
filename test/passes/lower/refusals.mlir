// RUN: bmm-opt %s --split-input-file --verify-diagnostics --bmm-lower

func.func @not_fused(%a: tensor<8x8xf32>) {
  // expected-error @+1 {{is not fused; run --bmm-fuse}}
  %0 = bmm.matmul %a, %a : tensor<8x8xf32>, tensor<8x8xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @not_scheduled(%a: tensor<8xf32>) {
  // expected-error @+1 {{has no schedule and target; run --bmm-schedule}}
  %0 = bmm.fused ins(%a) maps [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>] : (tensor<8xf32>) -> tensor<8xf32> {
  ^bb0(%x: f32):
    bmm.yield %x : f32
  }
  return
}

// -----

// expected-error @+1 {{has an illegal schedule: wgmma needs the target sm_90a}}
bmm.kernel @k for "sm_80" #bmm.schedule<family = wgmma, tile = 64x64x64> sizes [?, ?, ?] : i32
    factors [] inputs [] outputs [#bmm.access<f32, [?, 1, 0], vector = 1>] {
  %0 = arith.constant 0.0 : f32
  bmm.yield %0 : f32
}
