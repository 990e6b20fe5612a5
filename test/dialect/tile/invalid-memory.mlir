// RUN: bmm-opt %s --split-input-file --verify-diagnostics

func.func @missing_stride(%i: i32, %p: !tile.ptr<f32>) {
  // expected-error @+1 {{needs a stride of its index type for each ?}}
  %v = tile.view %p[%i] %i x %i : !tile.view<f32, [?, 1]>
  return
}

// -----

!sums = !tile.fragment<64x64xf32, wgmma>
!view = !tile.view<f16, [64, 1], vector = 8>
func.func @load_of_another_type(%i: i32, %v: !view) {
  // expected-error @+1 {{cannot move 'f16' as 'f32'}}
  %f = tile.load %v[%i, %i] : !view -> !sums
  return
}

// -----

!sums = !tile.fragment<64x64xf32, wgmma>
!view = !tile.view<f16, [64, 1], vector = 8>
func.func @store_of_another_type(%i: i32, %f: !sums, %v: !view) {
  // expected-error @+1 {{cannot move 'f32' as 'f16'}}
  tile.store %f, %v[%i, %i] : !sums -> !view
  return
}

// -----

func.func @strided_prefetch(%i: i32, %v: !tile.view<f32, [2, 64]>) {
  // expected-error @+1 {{needs a view with a stride of 1}}
  tile.prefetch %v[%i, %i] 8 x 8 warps 1 : !tile.view<f32, [2, 64]>
  return
}

// -----

!half = !tile.fragment<64x64xf16, wgmma>
func.func @relay_of_halves(%i: i32, %f: !half, %p: !tile.ptr<i32>) {
  // expected-error @+1 {{needs whole 16 bytes of sums}}
  tile.hand_on %f, %p[%i] flag %p[%i] : !half, !tile.ptr<i32>, !tile.ptr<i32>, i32
  return
}

// -----

!sums = !tile.fragment<64x64xf32, wgmma>
func.func @flags_of_floats(%i: i32, %p: !tile.ptr<f32>) {
  // expected-error @+1 {{needs flags of i32}}
  %f = tile.take_over %p[%i] flag %p[%i] : !sums, !tile.ptr<f32>, !tile.ptr<f32>, i32
  return
}

// -----

!half = !tile.fragment<64x64xf16, wgmma>
!plain = !tile.shared<16x16xf16, pitch = 24>
func.func @large_write(%i: i32, %f: !half, %t: !plain) {
  // expected-error @+1 {{larger than its tile}}
  tile.write %f, %t[%i, %i] : !half -> !plain
  return
}

// -----

func.func @shared_bits(%i: i32, %t: !tile.shared<16x8xi1, pitch = 8>) {
  // expected-error @+1 {{cannot keep i1}}
  %f = tile.read %t[%i, %i] : !tile.shared<16x8xi1, pitch = 8> -> !tile.fragment<16x8xi1, mma>
  return
}

// -----

!half = !tile.fragment<64x64xf16, wgmma>
!tile = !tile.shared<64x64xf16, swizzle = 128>
tile.kernel @peer_without_cluster for "sm_90a" warps 4 (%i: i32) {
  %t = tile.shared at %i : !tile
  // expected-error @+1 {{the kernel has no cluster}}
  %f = tile.read %t[%i, %i] of %i : !tile -> !half
}

// -----

!sums = !tile.fragment<64x64xf32, wgmma>
!tile = !tile.shared<64x64xf16, swizzle = 128>
func.func @anchor_in_a_tile(%f: !sums, %t: !tile) {
  // expected-error @+1 {{element for each thread}}
  tile.anchor %f in %t : !sums in !tile
  return
}

// -----

!map = !tile.tensor_map<64x64xf16, rank = 2>
func.func @coordinates(%i: i32, %m: !map) {
  // expected-error @+1 {{needs 2 coordinates}}
  tile.tma_prefetch %m[%i] : !map
  return
}

// -----

!plain = !tile.shared<16x16xf16, pitch = 24>
!map = !tile.tensor_map<64x64xf16, rank = 2>
func.func @box_without_swizzle(%i: i32, %m: !map, %t: !plain, %b: !tile.barrier) {
  // expected-error @+1 {{slabs are as wide as a box}}
  tile.tma_load %m[%i, %i] into %t[%i, %i] on %b : !map -> !plain
  return
}

// -----

!tile = !tile.shared<64x64xf16, swizzle = 128>
!map = !tile.tensor_map<64x64xf16, rank = 2>
func.func @too_many_boxes(%i: i32, %m: !map, %t: !tile, %b: !tile.barrier) {
  // expected-error @+1 {{has boxes that are larger than its tile}}
  tile.tma_load %m[%i, %i] boxes 2 into %t[%i, %i] on %b : !map -> !tile
  return
}

// -----

!tile = !tile.shared<64x64xf16, swizzle = 128>
!map = !tile.tensor_map<64x64xf16, rank = 2>
func.func @tma_by_all(%i: i32, %m: !map, %t: !tile, %b: !tile.barrier) {
  // expected-error @+1 {{must stand in a tile.elect}}
  tile.tma_load %m[%i, %i] into %t[%i, %i] on %b : !map -> !tile
  return
}

// -----

!tile = !tile.shared<64x64xf16, swizzle = 128>
!map = !tile.tensor_map<64x64xf16, rank = 2>
func.func @missing_map(%i: i32, %m: !map, %t: !tile) {
  // expected-error @+1 {{needs a map for each tile}}
  tile.tma_store %t, %t into %m[%i, %i] : !tile, !tile -> !map
  return
}

// -----

!plain = !tile.shared<16x16xf16, pitch = 24>
!view = !tile.view<f16, [64, 1], vector = 8>
func.func @loader_width(%i: i32, %v: !view) {
  // expected-error @+1 {{needs a width that is a power of two}}
  %l = tile.loader %v[%i, %i] warps 1 width 3 : !view -> !plain
  return
}

// -----

!view = !tile.view<f16, [64, 1], vector = 8>
func.func @loader_pitch(%i: i32, %v: !view) {
  // expected-error @+1 {{needs a pitch of whole vectors}}
  %l = tile.loader %v[%i, %i] warps 1 width 8 : !view -> !tile.shared<16x16xf16, pitch = 18>
  return
}

// -----

!plain = !tile.shared<16x16xf16, pitch = 24>
!view = !tile.view<f16, [64, 1], vector = 8>
func.func @gather_by_floats(%i: i32, %v: !view) {
  // expected-error @+1 {{by indices of i32}}
  %l = tile.loader %v[%i, %i] gather %v : !view warps 1 width 8 : !view -> !plain
  return
}

// -----

!plain = !tile.shared<16x16xf16, pitch = 24>
!view = !tile.view<f16, [64, 1], vector = 8>
func.func @narrow_skew(%i: i32, %v: !view) {
  // expected-error @+1 {{skews contiguous lines}}
  %l = tile.loader %v[%i, %i] skewed %i warps 1 width 4 : !view -> !plain
  return
}

// -----

!plain = !tile.shared<16x16xf16, pitch = 24>
!view = !tile.view<f16, [64, 1], vector = 8>
func.func @modifier_without_region(%i: i32, %v: !view) {
  // expected-error @+1 {{needs a region for its further views}}
  %l = tile.loader %v[%i, %i] with(%v : !view) warps 1 width 8 : !view -> !plain
  return
}

// -----

!plain = !tile.shared<16x16xf16, pitch = 24>
func.func @narrowing_loader(%i: i32, %v: !tile.view<f32, [64, 1]>) {
  // expected-error @+1 {{cannot widen 'f32' to 'f16'}}
  %l = tile.loader %v[%i, %i] warps 1 width 8 : !tile.view<f32, [64, 1]> -> !plain
  return
}

// -----

!tile = !tile.shared<64x64xf16, swizzle = 128>
!plain = !tile.shared<16x16xf16, pitch = 24>
!view = !tile.view<f16, [64, 1], vector = 8>
func.func @copy_to_another_tile(%i: i32, %v: !view, %t: !tile) {
  %l = tile.loader %v[%i, %i] warps 1 width 8 : !view -> !plain
  // expected-error @+1 {{needs the tile.loader of such a tile}}
  tile.copy %l[%i of %i] into %t : !tile
  return
}

// -----

!plain = !tile.shared<16x16xf16, pitch = 24>
!view = !tile.view<f16, [64, 1], vector = 8>
func.func @copy_of_two_bytes(%i: i32, %v: !view, %t: !plain) {
  %l = tile.loader %v[%i, %i] warps 1 width 1 : !view -> !plain
  // expected-error @+1 {{moves aligned vectors of 4 to 16 bytes}}
  tile.copy %l[%i of %i] into %t : !plain
  return
}

// -----

!plain = !tile.shared<16x16xf16, pitch = 24>
!view = !tile.view<f16, [64, 1], vector = 8>
func.func @nothing_to_settle(%i: i32, %v: !view, %t: !plain) {
  %l = tile.loader %v[%i, %i] warps 1 width 8 : !view -> !plain
  // expected-error @+1 {{needs a skewed loader}}
  tile.settle %l, %t : !plain
  return
}

// -----

!plain = !tile.shared<16x16xf16, pitch = 24>
!view = !tile.view<f16, [64, 1], vector = 8>
func.func @skewed_fetch(%i: i32, %v: !view) {
  %l = tile.loader %v[%i, %i] skewed %i warps 1 width 8 : !view -> !plain
  // expected-error @+1 {{cannot fetch skewed lines}}
  %c = tile.fetch %l[%i of %i]
  return
}

// -----

!plain = !tile.shared<16x16xf16, pitch = 24>
!view = !tile.view<f16, [64, 1], vector = 8>
func.func @foreign_cargo(%i: i32, %v: !view, %t: !plain, %c: !tile.cargo) {
  %l = tile.loader %v[%i, %i] warps 1 width 8 : !view -> !plain
  // expected-error @+1 {{cargo that its own loader has fetched}}
  tile.deliver %l, %c into %t : !plain
  return
}

// -----

!plain = !tile.shared<16x16xf16, pitch = 24>
func.func @scalars_of_a_matrix(%t: !plain) {
  // expected-error @+1 {{needs a row of 2 i32}}
  %x:2 = tile.get %t : !plain -> i32, i32
  return
}

// -----

!ends = !tile.view<i32, [1, 0]>
!table = !tile.shared<8x4xi32, pitch = 4>
func.func @groups_in_wide_rows(%size: i32, %ends: !ends, %table: !table) {
  // expected-error @+1 {{needs ends of i32, and a table of pairs of those}}
  tile.cut %size by %ends every 128 into %table : !ends -> !table
  return
}
