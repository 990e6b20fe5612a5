// RUN: bmm-opt %s --split-input-file --verify-diagnostics --bmm-schedule=target=sm_90a

func.func @f(%a: tensor<512x512xf16>) {
  // expected-error @+1 {{bytes of shared memory, but the target has 232448}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = wgmma, tile = 128x256x64, workers = 2x1x1, stages = 5> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<512x512xf16>) {
  // expected-error @+1 {{a thread would hold 256 sums}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = wgmma, tile = 128x256x64, stages = 2> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<512x512xf16>) {
  // expected-error @+1 {{a multiple of 64x8 for each warpgroup}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = wgmma, tile = 96x128x64, stages = 2> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<512x512xf16>) {
  // expected-error @+1 {{a wgmma tile's K must be 64}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = wgmma, tile = 128x128x32, stages = 2> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<512x512xf16>) {
  // expected-error @+1 {{an N-contiguous factor needs a multiple of 16 columns}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = wgmma, tile = 64x24x64, stages = 2> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<512x512xf32>) {
  // expected-error @+1 {{wgmma takes 8-bit types, f16 or bf16, or f32 with precision<tf32>}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = wgmma, tile = 128x128x64, stages = 4> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<512x512xf32>, tensor<512x512xf32>) -> tensor<512x512xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<511x511xf16>) {
  // expected-error @+1 {{aligned to 16 bytes, or a repack}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = wgmma, tile = 128x128x64, stages = 4> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<511x511xf16>, tensor<511x511xf16>) -> tensor<511x511xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<512x512xf16> {bmm.align = 8}) {
  // expected-error @+1 {{aligned to 16 bytes, or a repack}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = wgmma, tile = 128x128x64, stages = 4> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<512x512xf16>) {
  // expected-error @+1 {{a cluster that splits K cannot use pingpong}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = wgmma, tile = 128x128x64, stages = 4, pingpong = true, cluster = 1x1x2> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<512x512xf16>) {
  // expected-error @+1 {{a cluster has at most 8 blocks}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = wgmma, tile = 128x128x64, stages = 4, cluster = 1x1x16> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<512x512xf32>) {
  // expected-error @+1 {{mma needs a product of f16 or bf16}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = mma, tile = 64x64x32, workers = 2x2x1, stages = 2> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<512x512xf32>, tensor<512x512xf32>) -> tensor<512x512xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<512x512xf16>) {
  // expected-error @+1 {{simt needs at least 4x8 workers}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = simt, tile = 64x64x8, workers = 16x2x1, stages = 2> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<512x512xf16>) {
  // expected-error @+1 {{a stream tile's K must be a multiple of its workers' K}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = stream, tile = 1x1x48, workers = 1x1x32> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @f(%a: tensor<512x512xf16>) {
  // expected-error @+1 {{the cpu family needs the target cpu}}
  %0 = bmm.fused product(%a, %a)
      schedule #bmm.schedule<family = cpu, tile = 1x1x1> maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<512x512xf16>, tensor<512x512xf16>) -> tensor<512x512xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return
}
