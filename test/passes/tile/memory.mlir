// Moving tiles becomes the code of one thread.

// RUN: bmm-opt %s | bmm-opt --emit-bytecode | bmm-opt --tile-to-nvvm | FileCheck %s

!half = !tile.fragment<64x64xf16, wgmma>
!tile = !tile.shared<64x64xf16, swizzle = 128>
!plain = !tile.shared<16x16xf16, pitch = 24>
!view = !tile.view<f16, [64, 1], vector = 8>
!map = !tile.tensor_map<64x64xf16, rank = 2>
!pending = !tile.pending<64x64xf32>
!pair = !tile.fragment<16x8xf32, mma>
!floats = !tile.view<f32, [64, 1], vector = 4>
!short = !tile.fragment<16x16xf16, mma>

// CHECK-LABEL: llvm.func @load_and_store
// CHECK-COUNT-2: llvm.load {{.*}} vector<2xf32>
// CHECK-COUNT-2: llvm.store {{.*}} vector<2xf32>
tile.kernel @load_and_store for "sm_80" warps 1 (%p: !tile.ptr<f32>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !floats
  %f = tile.load %v[%i, %i] : !floats -> !pair
  tile.store %f, %v[%i, %i] : !pair -> !floats
}

// CHECK-LABEL: llvm.func @lanes_share_wide_loads
// CHECK-COUNT-2: llvm.load
// CHECK: nvvm.shfl.sync
tile.kernel @lanes_share_wide_loads for "sm_80" warps 1 (%p: !tile.ptr<f16>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !view
  %r = tile.request %v[%i, %i] : !tile.transit<!short from !view>
  %f = tile.receive %r : !tile.transit<!short from !view>
  tile.store %f, %v[%i, %i] : !short -> !view
}

// CHECK-LABEL: llvm.func @prefetch
// CHECK: scf.for
// CHECK: prefetch
tile.kernel @prefetch for "sm_80" warps 1 (%p: !tile.ptr<f16>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !view
  tile.prefetch %v[%i, %i] 64 x 64 warps 1 : !view
}

// CHECK-LABEL: llvm.func @prefetch_to_l1
// CHECK-COUNT-2: llvm.load
// CHECK: nanosleep
tile.kernel @prefetch_to_l1 for "sm_80" warps 1 (%p: !tile.ptr<f16>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !view
  tile.prefetch %v[%i, %i] 16 x 64 warps 1 near : !view
}

// CHECK-LABEL: llvm.mlir.global internal @bmm_board(#llvm.zero)
// CHECK: llvm.func @relay
// CHECK: llvm.load {{.*}} acquire
// CHECK: llvm.store {{.*}} monotonic
// CHECK: llvm.store {{.*}} vector<4xf32>
// CHECK: llvm.cmpxchg {{.*}} release
tile.kernel @relay for "sm_80" warps 1 (%p: !tile.ptr<f32>, %flags: !tile.ptr<i32>, %i: i32) {
  %f = tile.take_over %p[%i] flag %flags[%i] : !pair, !tile.ptr<f32>, !tile.ptr<i32>, i32
  tile.hand_on %f, %p[%i] flag %flags[%i] : !pair, !tile.ptr<f32>, !tile.ptr<i32>, i32
}

// Neighbours in a row of the view are in two lines, so each takes a load of its own.
// CHECK-LABEL: llvm.func @read_of_a_transposed_tile
// CHECK-COUNT-4: llvm.load {{.*}} : !llvm.ptr<3> -> vector<1xf32>
// CHECK-COUNT-2: llvm.store {{.*}} vector<2xf32>
tile.kernel @read_of_a_transposed_tile for "sm_80" warps 1 (%p: !tile.ptr<f32>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !floats
  %t = tile.shared at %i : !tile.shared<8x16xf32, pitch = 20>
  %u = tile.transposed %t : !tile.shared<8x16xf32, pitch = 20>
  %f = tile.read %u[%i, %i] : !tile.shared<16x8xf32, transposed = true, pitch = 20> -> !pair
  tile.store %f, %v[%i, %i] : !pair -> !floats
}

// CHECK-LABEL: llvm.func @read_of_a_peer
// CHECK: mapa
// CHECK: llvm.load {{.*}} vector<4xf32>
// CHECK: llvm.store
tile.kernel @read_of_a_peer for "sm_90a" warps 4 cluster 2 (%i: i32) {
  %t = tile.shared at %i : !tile.shared<1x128xf32, pitch = 128>
  %f = tile.read %t[%i, %i] of %i
      : !tile.shared<1x128xf32, pitch = 128> -> !tile.fragment<1x128xf32, dealt<1x4, 32>>
  tile.anchor %f in %t
      : !tile.fragment<1x128xf32, dealt<1x4, 32>> in !tile.shared<1x128xf32, pitch = 128>
}

// CHECK-LABEL: llvm.func @tma_load
// CHECK: nvvm.cp.async.bulk.tensor.prefetch
// CHECK: nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} multicast_mask
tile.kernel @tma_load for "sm_90a" warps 4 cluster 2 (%m: !map, %i: i32) {
  %b = tile.barrier at %i
  %t = tile.shared at %i : !tile
  tile.elect warp 0 {
    tile.tma_prefetch %m[%i, %i] : !map
    tile.tma_load %m[%i, %i] into %t[%i, %i] to %i on %b : !map -> !tile
  }
}

// CHECK-LABEL: llvm.func @tma_store
// CHECK-COUNT-4: nvvm.stmatrix
// CHECK: nvvm.fence.proxy
// CHECK: nvvm.cp.async.bulk.tensor.global.shared.cta
// CHECK: nvvm.cp.async.bulk.wait_group 0
tile.kernel @tma_store for "sm_90a" warps 4 (%m: !map, %i: i32) {
  %t = tile.shared at %i : !tile
  %f = tile.splat : !half
  tile.write %f, %t[%i, %i] : !half -> !tile
  tile.tma_store %t into %m[%i, %i] : !tile -> !map
  tile.await_stores pending 0
}

// CHECK-LABEL: llvm.func @a_written_factor_is_fenced
// CHECK: nvvm.stmatrix
// CHECK: nvvm.fence.proxy
// CHECK: nvvm.barrier
tile.kernel @a_written_factor_is_fenced for "sm_90a" warps 4 (%i: i32) {
  %t = tile.shared at %i : !tile
  %f = tile.splat : !half
  tile.write %f, %t[%i, %i] : !half -> !tile
  tile.sync block
  %s = tile.dot_async %t[%i], %t[%i] : !tile, !tile -> !pending
}

// CHECK-LABEL: llvm.func @copy
// CHECK: nvvm.cp.async.shared.global {{.*}} 16, cache = cg
// CHECK: nvvm.cp.async.commit.group
// CHECK: nvvm.cp.async.wait.group 1
tile.kernel @copy for "sm_80" warps 1 (%p: !tile.ptr<f16>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !view
  %t = tile.shared at %i : !plain
  %l = tile.loader %v[%i, %i] warps 1 width 8 : !view -> !plain
  tile.copy %l[%i of %i] into %t : !plain
  tile.commit_copies
  tile.await_copies pending 1
}

// CHECK-LABEL: llvm.func @settle
// CHECK: llvm.intr.fshr
// CHECK: nvvm.bar.warp.sync
// CHECK: llvm.store
tile.kernel @settle for "sm_80" warps 1 (%p: !tile.ptr<f16>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !view
  %t = tile.shared at %i : !plain
  %l = tile.loader %v[%i, %i] skewed %i warps 1 width 8 : !view -> !plain
  tile.settle %l, %t : !plain
}

// CHECK-LABEL: llvm.func @fetch_and_deliver
// CHECK: llvm.load
// CHECK: absf
// CHECK: llvm.store {{.*}} !llvm.ptr<3>
tile.kernel @fetch_and_deliver for "sm_80" warps 1 (%p: !tile.ptr<f16>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !view
  %t = tile.shared at %i : !plain
  %l = tile.loader %v[%i, %i] warps 1 width 8 : !view -> !plain {
  ^bb0(%x: f16):
    %y = math.absf %x : f16
    tile.yield %y : f16
  }
  %cargo = tile.fetch %l[%i of %i]
  tile.deliver %l, %cargo into %t : !plain
}
