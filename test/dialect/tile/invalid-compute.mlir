// RUN: bmm-opt %s --split-input-file --verify-diagnostics

!sums = !tile.fragment<64x64xf32, wgmma>
func.func @float_iota(%i: i32) {
  // expected-error @+1 {{gives i32}}
  %f = tile.iota %i dimension 0 : !sums
  return
}

// -----

!sums = !tile.fragment<64x64xf32, wgmma>
!mma = !tile.fragment<16x16xf32, mma>
func.func @map_across_layouts(%f: !mma) {
  // expected-error @+1 {{needs fragments of one shape and layout}}
  %g = tile.map(%f) : (!mma) -> !sums {
  ^bb0(%x: f32):
    tile.yield %x : f32
  }
  return
}

// -----

!half = !tile.fragment<64x64xf16, wgmma>
func.func @reduced_halves(%f: !half) {
  // expected-error @+1 {{reduces f32 or f64}}
  %g = tile.reduce add %f : !half -> !tile.fragment<64x1xf16, wgmma>
  return
}

// -----

!sums = !tile.fragment<64x64xf32, wgmma>
func.func @nothing_reduced(%f: !sums) {
  // expected-error @+1 {{gives one column or one row}}
  %g = tile.reduce add %f : !sums -> !sums
  return
}

// -----

!sums = !tile.fragment<64x64xf32, wgmma>
func.func @reduced_across_warps(%f: !sums) {
  // expected-error @+1 {{cannot combine the rows of several warps}}
  %g = tile.reduce add %f : !sums -> !tile.fragment<1x64xf32, wgmma>
  return
}

// -----

func.func @pinned_bytes(%f: !tile.fragment<16x8xi8, mma>) {
  // expected-error @+1 {{needs elements of 16 bits or more}}
  %g = tile.pin %f : !tile.fragment<16x8xi8, mma>
  return
}

// -----

!sums = !tile.fragment<64x64xf32, wgmma>
func.func @no_chunk(%i: i32, %f: !sums) {
  // expected-error @+1 {{is no chunk of}}
  %g = tile.slice %f[%i] : !sums -> !tile.fragment<16x24xf32, mma>
  return
}

// -----

!sums = !tile.fragment<64x64xf32, wgmma>
!mma = !tile.fragment<16x16xf32, mma>
func.func @unequal_chunks(%i: i32, %f: !sums) {
  // expected-error @+1 {{needs as many chunks in each fragment}}
  %g, %h = tile.slice %f, %f[%i] : !sums, !sums -> !mma, !tile.fragment<16x32xf32, mma>
  return
}

// -----

!sums = !tile.fragment<64x64xf32, wgmma>
!mma = !tile.fragment<16x16xf32, mma>
func.func @chunk_past_the_end(%f: !sums) {
  %c4 = arith.constant 4 : i32
  // expected-error @+1 {{has only 4 chunks}}
  %g = tile.slice %f[%c4] : !sums -> !mma
  return
}

// -----

!sums = !tile.fragment<64x64xf32, wgmma>
!mma = !tile.fragment<16x16xf32, mma>
func.func @missing_chunks(%f: !mma) {
  // expected-error @+1 {{needs 4 chunks}}
  %g = tile.join %f, %f : !mma -> !sums
  return
}

// -----

!mma = !tile.fragment<16x16xf32, mma>
!tile = !tile.shared<64x64xf16, swizzle = 128>
func.func @swizzled_dot(%i: i32, %t: !tile, %s: !mma) {
  // expected-error @+1 {{needs tiles with a pitch of whole 16 bytes}}
  %r = tile.dot %t[%i], %t[%i] plus %s : !tile, !tile -> !mma
  return
}

// -----

!plain = !tile.shared<16x16xf16, pitch = 24>
func.func @fma_of_halves(%i: i32, %t: !plain, %s: !tile.fragment<4x8xf32, fma<1x1>>) {
  // expected-error @+1 {{needs for fma tiles of the sums' type}}
  %r = tile.dot %t[%i], %t[%i] plus %s : !plain, !plain -> !tile.fragment<4x8xf32, fma<1x1>>
  return
}

// -----

!sums = !tile.fragment<64x64xf32, wgmma>
!plain = !tile.shared<16x16xf16, pitch = 24>
func.func @dot_of_a_warpgroup(%i: i32, %t: !plain, %s: !sums) {
  // expected-error @+1 {{blocks of 16x16 mma sums}}
  %r = tile.dot %t[%i], %t[%i] plus %s : !plain, !plain -> !sums
  return
}

// -----

!tile = !tile.shared<64x64xf16, swizzle = 128>
func.func @integer_sums_of_floats(%i: i32, %a: !tile, %b: !tile) {
  // expected-error @+1 {{sums i8 in i32}}
  %s = tile.dot_async %a[%i], %b[%i] : !tile, !tile -> !tile.pending<64x64xi32>
  return
}

// -----

!plain = !tile.shared<16x16xf16, pitch = 24>
!pending = !tile.pending<64x64xf32>
func.func @unswizzled(%i: i32, %a: !plain, %b: !plain) {
  // expected-error @+1 {{needs swizzled tiles}}
  %s = tile.dot_async %a[%i], %b[%i] : !plain, !plain -> !pending
  return
}

// -----

!pending = !tile.pending<64x64xf32>
func.func @tf32_along_n(%i: i32, %a: !tile.shared<64x32xf32, swizzle = 128>, %b: !tile.shared<32x64xf32, swizzle = 128>) {
  // expected-error @+1 {{needs lines along K}}
  %s = tile.dot_async %a[%i], %b[%i] : !tile.shared<64x32xf32, swizzle = 128>, !tile.shared<32x64xf32, swizzle = 128> -> !pending
  return
}

// -----

!tile = !tile.shared<64x64xf16, swizzle = 128>
!pending = !tile.pending<64x64xf32>
func.func @unequal_k(%i: i32, %a: !tile, %b: !tile.shared<32x64xf16, swizzle = 128>) {
  // expected-error @+1 {{needs factors of one K}}
  %s = tile.dot_async %a[%i], %b[%i] : !tile, !tile.shared<32x64xf16, swizzle = 128> -> !pending
  return
}

// -----

!tile = !tile.shared<64x64xf16, swizzle = 128>
func.func @too_many_sums(%i: i32, %a: !tile, %b: !tile) {
  // expected-error @+1 {{has more sums than its factors give}}
  %s = tile.dot_async %a[%i], %b[%i] : !tile, !tile -> !tile.pending<128x64xf32>
  return
}

// -----

!tile = !tile.shared<64x64xf16, swizzle = 128>
!pending = !tile.pending<64x64xf32>
func.func @unequal_types(%i: i32, %a: !tile, %b: !tile.shared<64x64xbf16, swizzle = 128>) {
  // expected-error @+1 {{needs factors of one type}}
  %s = tile.dot_async %a[%i], %b[%i] : !tile, !tile.shared<64x64xbf16, swizzle = 128> -> !pending
  return
}

// -----

!half = !tile.fragment<64x64xf16, wgmma>
!tile = !tile.shared<64x64xf16, swizzle = 128>
!pending = !tile.pending<64x64xf32>
func.func @part_of_an_lhs_in_registers(%i: i32, %a: !half, %b: !tile) {
  // expected-error @+1 {{needs all of an lhs in registers}}
  %s = tile.dot_async %a[%i], %b[%i] : !half, !tile -> !pending
  return
}

// -----

func.func @extreme_sum(%f: !tile.fragment<16x16xi32, mma>) {
  // expected-error @+1 {{takes the max or the min}}
  %x = tile.extreme add %f : !tile.fragment<16x16xi32, mma>
  return
}

// -----

!short = !tile.fragment<16x16xf16, mma>
!long = !tile.fragment<16x32xf16, mma>
func.func @unequal_rows(%a: !short, %b: !long) {
  // expected-error @+1 {{with equal columns}}
  %c = tile.dot_rows %a, %b : !short, !long -> !tile.fragment<16x16xf32, mma>
  return
}

// -----

!lhs = !tile.fragment<64x32xf16, wgmma>
!rhs = !tile.shared<64x64xf16, swizzle = 128>
func.func @part_past_the_rhs(%lhs: !lhs, %rhs: !rhs) {
  %c0 = arith.constant 0 : i32
  // expected-error @+1 {{needs a fragment that lies within the rhs's K, from a multiple of 16}}
  %sums = tile.dot_async %lhs[%c0], %rhs[%c0] from 48 : !lhs, !rhs -> !tile.pending<64x64xf32>
  return
}
