// Work on fragments becomes the code of one thread.

// RUN: bmm-opt %s | bmm-opt --emit-bytecode | bmm-opt --tile-to-nvvm | FileCheck %s

!sums = !tile.fragment<64x64xf32, wgmma>
!half = !tile.fragment<64x64xf16, wgmma>
!mma = !tile.fragment<16x16xf32, mma>
!tile = !tile.shared<64x64xf16, swizzle = 128>
!plain = !tile.shared<16x16xf16, pitch = 24>
!pending = !tile.pending<64x64xf32>
!pair = !tile.fragment<16x8xf32, mma>
!floats = !tile.view<f32, [64, 1], vector = 4>
!column = !tile.fragment<16x1xf32, mma>
!numbers = !tile.fragment<16x16xi32, mma>
!fma = !tile.fragment<4x8xf32, fma<1x1>>
!lhs = !tile.shared<4x2xf32, transposed = true, pitch = 4>
!rhs = !tile.shared<2x8xf32, pitch = 8>

// CHECK-LABEL: llvm.func @iota_and_map
// CHECK: dense<[8, 9]>
// CHECK: arith.sitofp {{.*}} vector<2xf32>
tile.kernel @iota_and_map for "sm_80" warps 1 (%p: !tile.ptr<f32>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !floats
  %n = tile.iota %i dimension 1 : !numbers
  %f = tile.map(%n) : (!numbers) -> !mma {
  ^bb0(%x: i32):
    %y = arith.sitofp %x : i32 to f32
    tile.yield %y : f32
  }
  tile.store %f, %v[%i, %i] : !mma -> !floats
}

// CHECK-LABEL: llvm.func @mask
// CHECK-COUNT-4: arith.select {{.*}} vector<2xf32>
tile.kernel @mask for "sm_80" warps 1 (%p: !tile.ptr<f32>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !floats
  %f = tile.load %v[%i, %i] : !floats -> !mma
  %zero = arith.constant 0.0 : f32
  %g = tile.mask %f keep %i dimension 1 else %zero : !mma
  tile.store %g, %v[%i, %i] : !mma -> !floats
}

// CHECK-LABEL: llvm.func @reduce_among_four_lanes
// CHECK: arith.addf
// CHECK-COUNT-4: nvvm.shfl.sync bfly
// CHECK-NOT: nvvm.shfl
tile.kernel @reduce_among_four_lanes for "sm_80" warps 1 (%p: !tile.ptr<f32>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !floats
  %f = tile.load %v[%i, %i] : !floats -> !mma
  %g = tile.reduce add %f : !mma -> !column
  tile.store %g, %v[%i, %i] : !column -> !floats
}

// CHECK-LABEL: llvm.func @pin
// CHECK-COUNT-8: llvm.inline_asm has_side_effects
tile.kernel @pin for "sm_80" warps 1 (%p: !tile.ptr<f32>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !floats
  %f = tile.load %v[%i, %i] : !floats -> !mma
  %g = tile.pin %f : !mma
  tile.store %g, %v[%i, %i] : !mma -> !floats
}

// CHECK-LABEL: llvm.func @slice_by_a_number_and_join
// CHECK: {{scf.if|scf.index_switch}}
// CHECK-COUNT-4: llvm.store
tile.kernel @slice_by_a_number_and_join for "sm_80" warps 1 (%p: !tile.ptr<f32>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !floats
  %f = tile.load %v[%i, %i] : !floats -> !mma
  %c = tile.slice %f[%i] : !mma -> !pair
  %g = tile.join %c, %c : !pair -> !mma
  tile.store %g, %v[%i, %i] : !mma -> !floats
}

// CHECK-LABEL: llvm.func @mma
// CHECK: nvvm.ldmatrix
// CHECK-COUNT-2: nvvm.mma.sync
tile.kernel @mma for "sm_80" warps 1 (%p: !tile.ptr<f32>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !floats
  %f = tile.load %v[%i, %i] : !floats -> !mma
  %t = tile.shared at %i : !plain
  %g = tile.dot %t[%i], %t[%i] plus %f : !plain, !plain -> !mma
  tile.store %g, %v[%i, %i] : !mma -> !floats
}

// CHECK-LABEL: llvm.func @fma
// CHECK-COUNT-2: math.fma
tile.kernel @fma for "sm_80" warps 1 (%p: !tile.ptr<f32>, %i: i32) {
  %v = tile.view %p[%i] %i x %i : !floats
  %zero = arith.constant 0.0 : f32
  %f = tile.splat %zero : !fma
  %a = tile.shared at %i : !lhs
  %b = tile.shared at %i : !rhs
  %g = tile.dot %a[%i], %b[%i] plus %f : !lhs, !rhs -> !fma
  tile.store %g, %v[%i, %i] : !fma -> !floats
}

// CHECK-LABEL: llvm.func @wgmma
// CHECK: nvvm.wgmma.fence.aligned
// CHECK-COUNT-4: nvvm.wgmma.mma_async
// CHECK: nvvm.wgmma.commit.group
// CHECK: nvvm.wgmma.wait.group.sync.aligned 0
tile.kernel @wgmma for "sm_90a" warps 4 (%i: i32) {
  %t = tile.shared at %i : !tile
  %f = tile.splat : !sums
  %s = tile.begin %f : !pending
  %r = tile.dot_async %t[%i], %t[%i] plus %s : !tile, !tile -> !pending
  %g = tile.wait pending 0 for %r : !pending
}

// CHECK-LABEL: llvm.func @wgmma_from_registers
// CHECK-COUNT-4: wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16
tile.kernel @wgmma_from_registers for "sm_90a" warps 4 (%i: i32) {
  %c0 = arith.constant 0 : i32
  %t = tile.shared at %i : !tile
  %f = tile.splat : !half
  %r = tile.dot_async %f[%c0], %t[%i] : !half, !tile -> !pending
}
