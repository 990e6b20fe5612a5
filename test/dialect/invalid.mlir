// RUN: bmm-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{K mismatch: dimension 1 of operand 0 is 8, but dimension 0 of operand 1 is 4}}
  %0 = bmm.matmul %a, %a : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{N mismatch: dimension 1 of the result is 8, but should be 4}}
  %0 = bmm.matmul %a, transposed %a : tensor<4x8xf32>, tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>, %b: tensor<8x8xf16>) {
  // expected-error @+1 {{factors must have one element type}}
  %0 = bmm.matmul %a, %b : tensor<4x8xf32>, tensor<8x8xf16> -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%a: tensor<8x8xf16>) {
  // expected-error @+1 {{a product of 'f16' cannot have the type 'bf16'}}
  %0 = bmm.matmul %a, %a : tensor<8x8xf16>, tensor<8x8xf16> -> tensor<8x8xbf16>
  return
}

// -----

func.func @f(%a: tensor<8x8xf16>) {
  // expected-error @+1 {{precision tf32 applies to f32 factors}}
  %0 = bmm.matmul %a, %a precision<tf32> : tensor<8x8xf16>, tensor<8x8xf16> -> tensor<8x8xf16>
  return
}

// -----

func.func @f(%a: tensor<2x8x8xf16>) {
  // expected-error @+1 {{works on matrices}}
  %0 = bmm.matmul %a, %a : tensor<2x8x8xf16>, tensor<2x8x8xf16> -> tensor<2x8x8xf16>
  return
}

// -----

func.func @f(%a: tensor<2x8x8xf16>, %b: tensor<3x8x8xf16>) {
  // expected-error @+1 {{batch mismatch}}
  %0 = bmm.batch_matmul %a, %b : tensor<2x8x8xf16>, tensor<3x8x8xf16> -> tensor<3x8x8xf16>
  return
}

// -----

func.func @f(%a: tensor<8xf16>) {
  // expected-error @+1 {{factors must have at least 2 dimensions}}
  %0 = bmm.batch_matmul %a, %a : tensor<8xf16>, tensor<8xf16> -> tensor<f16>
  return
}

// -----

func.func @f(%a: tensor<1x8x8xf16>) {
  // expected-error @+1 {{result must have 3 dimensions}}
  %0 = bmm.batch_matmul %a, %a : tensor<1x8x8xf16>, tensor<1x8x8xf16> -> tensor<8x8xf16>
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{cannot broadcast}}
  %0 = bmm.pointwise(%a) : (tensor<4x8xf32>) -> tensor<8xf32> {
  ^bb0(%x: f32):
    bmm.yield %x : f32
  }
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{no operand gives the size of dimension 0}}
  %0 = bmm.pointwise(%a) : (tensor<4x8xf32>) -> tensor<?x4x8xf32> {
  ^bb0(%x: f32):
    bmm.yield %x : f32
  }
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{region must take ('f32'), but takes ('f16')}}
  %0 = bmm.pointwise(%a) : (tensor<4x8xf32>) -> tensor<4x8xf16> {
  ^bb0(%x: f16):
    bmm.yield %x : f16
  }
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+3 {{must yield ('f16'), but yields ('f32')}}
  %0 = bmm.pointwise(%a) : (tensor<4x8xf32>) -> tensor<4x8xf16> {
  ^bb0(%x: f32):
    bmm.yield %x : f32
  }
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+3 {{'math.tan' op on ('f32') is not supported in a scalar region}}
  %0 = bmm.pointwise(%a) : (tensor<4x8xf32>) -> tensor<4x8xf32> {
  ^bb0(%x: f32):
    %y = math.tan %x : f32
    bmm.yield %y : f32
  }
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{only a lone factor can be reduced by max or min}}
  %0 = bmm.fused by max ins(%a) maps [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m, n)>] : (tensor<4x8xf32>) -> tensor<4x8xf32> {
  ^bb0(%x: f32):
    bmm.yield %x : f32
  }
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{needs 2 maps}}
  %0 = bmm.fused ins(%a) maps [affine_map<(m, n) -> (m, n)>] : (tensor<4x8xf32>) -> tensor<4x8xf32> {
  ^bb0(%x: f32):
    bmm.yield %x : f32
  }
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{must index each dimension by a loop of its own}}
  %0 = bmm.fused ins(%a) maps [affine_map<(m, n) -> (0, n)>, affine_map<(m, n) -> (m, n)>] : (tensor<4x8xf32>) -> tensor<4x8xf32> {
  ^bb0(%x: f32):
    bmm.yield %x : f32
  }
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{no input may follow a summed loop}}
  %0 = bmm.fused ins(%a) maps [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m)>] : (tensor<4x8xf32>) -> tensor<4xf32> {
  ^bb0(%x: f32):
    bmm.yield %x : f32
  }
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{the results may lack one loop that all factors follow}}
  %0 = bmm.fused product(%a, %a) maps [affine_map<(j, k) -> (j, k)>, affine_map<(j, k) -> (j, k)>, affine_map<(j, k) -> ()>] : (tensor<4x8xf32>, tensor<4x8xf32>) -> tensor<f32> {
  ^bb0(%x: f32):
    bmm.yield %x : f32
  }
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{needs a permutation of 2 dimensions}}
  %0 = bmm.transpose %a [1, 1] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{result must be 'tensor<8x4xf32>'}}
  %0 = bmm.transpose %a [1, 0] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{needs 2 distinct dimensions}}
  %0 = bmm.broadcast %a [0, 2] : tensor<4x8xf32> -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{dimension 0 differs}}
  %0 = bmm.broadcast %a [0, 1] : tensor<4x8xf32> -> tensor<8x8xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{cannot reshape}}
  %0 = bmm.reshape %a : tensor<4x8xf32> -> tensor<33xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{needs 1 sizes}}
  %0 = bmm.reshape %a : tensor<4x8xf32> -> tensor<?xf32>
  return
}

// -----

// expected-error @+1 {{bmm.strides must be an array<i64> of length 2}}
func.func private @f(tensor<4x8xf32> {bmm.strides = array<i64: 1>})

// -----

// expected-error @+1 {{bmm.align must be a power of two, at least 4}}
func.func private @f(tensor<4x8xf32> {bmm.align = 2})

// -----

// expected-error @+1 {{unknown target 'tpu'}}
module attributes {bmm.target = #bmm.target<name = "tpu">} {}

// -----

// expected-error @+1 {{unexpected attribute "bmm.fast"}}
module attributes {bmm.fast} {}

// -----

// expected-error @+1 {{a schedule's numbers must be from 1 to 32768, but one is 0}}
#s = #bmm.schedule<family = simt, tile = 64x64x8, stages = 0>

// -----

// expected-error @+1 {{a vector is a power of two of at most 16 bytes}}
#a = #bmm.access<f32, [?, 1, 0], vector = 8>

// -----

// expected-error @+1 {{must have 3 strides}}
bmm.kernel @k for "cpu" #bmm.schedule<family = cpu, tile = 1x1x1> sizes [?, ?, ?] : i64
    factors [] inputs [] outputs [#bmm.access<f32, [1], vector = 1>] {
  %0 = arith.constant 0.0 : f32
  bmm.yield %0 : f32
}

// -----

// expected-error @+1 {{a skew is 4 or 8, and needs a row schedule}}
bmm.kernel @k for "cpu" #bmm.schedule<family = cpu, tile = 1x1x1> skew 4 sizes [?, ?, ?] : i64
    factors [] inputs [] outputs [#bmm.access<f32, [?, 1, 0], vector = 1>] {
  %0 = arith.constant 0.0 : f32
  bmm.yield %0 : f32
}

// -----

// expected-error @+1 {{with a skew, operands must be contiguous along N}}
bmm.kernel @k for "sm_90a" #bmm.schedule<family = row, tile = 1x128x1, workers = 1x32x1> skew 4
    sizes [?, ?, ?] : i64 factors [] inputs [] outputs [#bmm.access<f32, [1, ?, 0], vector = 1>] {
  %0 = arith.constant 0.0 : f32
  bmm.yield %0 : f32
}

// -----

func.func @f() {
  // expected-error @+1 {{@missing is not a kernel}}
  bmm.launch @missing() {blocks = affine_map<() -> (1)>, scalars = affine_map<() -> ()>, result_sizes = affine_map<() -> ()>,
                         tensor_maps = [], threads = 1, cluster = 1, shared_bytes = 0} : () -> ()
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{'tensor<4x8xf32>' has no dimension 2}}
  %0 = bmm.reduce add %a [2] : tensor<4x8xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{dimension 0 of the result is 8, but should be 4}}
  %0 = bmm.reduce max %a [1] : tensor<4x8xf32> -> tensor<8xf32>
  return
}

// -----

func.func @f(%a: tensor<4x8xf32>) {
  // expected-error @+1 {{a reduction of 'f32' cannot have the type 'f16'}}
  %0 = bmm.reduce add %a [1] : tensor<4x8xf32> -> tensor<4xf16>
  return
}

// -----

func.func @siblings(%x: tensor<4x8xf32>, %a: tensor<8x8xf32>, %b: tensor<8x8xf32>) {
  // expected-error @+1 {{all factors but the first must have one type and map}}
  %0 = bmm.fused product(%x, %a, %b)
      maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<4x8xf32>, tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32> {
  ^bb0(%s: f32, %t: f32):
    bmm.yield %s : f32
  }
  return
}

// -----

func.func @prologue(%x: tensor<4x8xf32>, %w: tensor<8x8xf32>) {
  // expected-error @+1 {{a factor's prologue may read that factor, and `with` operands that follow no other loops}}
  %0 = bmm.fused product(%x, %w)
      maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<4x8xf32>, tensor<8x8xf32>) -> tensor<4x8xf32> prologue {
  ^bb0(%a: f32, %b: f32):
    %both = arith.addf %a, %b : f32
    bmm.yield %both, %b : f32, f32
  } epilogue {
  ^bb0(%s: f32):
    bmm.yield %s : f32
  }
  return
}

// -----

func.func @across_feeds_an_epilogue(%x: tensor<8x8xf32>) {
  %0 = bmm.fused product(%x, %x)
      maps [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32> {
  ^bb0(%s: f32):
    // expected-error @+1 {{can only end the epilogue of a product of two factors}}
    %peak = bmm.across max [1] %s : f32
    %shifted = arith.subf %s, %peak : f32
    bmm.yield %shifted : f32
  }
  return
}

// -----

func.func @across_two_loops(%x: tensor<8x8xf32>) {
  %0 = bmm.fused ins(%x) maps [affine_map<(m, n) -> (m, n)>, affine_map<(m, n) -> (m, n)>]
      : (tensor<8x8xf32>) -> tensor<8x8xf32> {
  ^bb0(%a: f32):
    %row = bmm.across max [1] %a : f32
    // expected-error @+1 {{must reduce the one loop that all others do}}
    %column = bmm.across max [0] %a : f32
    %sum = arith.addf %row, %column : f32
    bmm.yield %sum : f32
  }
  return
}

// -----

func.func @a_product_that_updates_and_looks_up(%x: tensor<8xf32>, %w: tensor<4x8xf32>, %at: tensor<i64>,
    %table: tensor<9x4xf32>) -> tensor<9x4xf32> {
  // expected-error @+1 {{a product that updates a table has no parts, groups, reductions, side product or lookups}}
  %new = bmm.fused product(%x, %w) ins(%at, %table, %table)
      maps [affine_map<(n, k) -> (k)>, affine_map<(n, k) -> (n, k)>, affine_map<(n, k) -> ()>,
            affine_map<(n, k)[i] -> (i, n)>, affine_map<(n, k)[i] -> (i, n)>, affine_map<(n, k)[i] -> (i, n)>]
      : (tensor<8xf32>, tensor<4x8xf32>, tensor<i64>, tensor<9x4xf32>, tensor<9x4xf32>) -> tensor<9x4xf32> {
  ^bb0(%sum: f32, %i: i64, %read: tensor<?xf32>, %written: tensor<?xf32>):
    %old = bmm.lookup %read[%i] : tensor<?xf32>
    %r = bmm.update %old into %written[%i] : tensor<?xf32>
    bmm.yield %r : tensor<?xf32>
  }
  return %new : tensor<9x4xf32>
}
