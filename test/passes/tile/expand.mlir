// Rings, slots and places become barriers and arithmetic.

// RUN: bmm-opt %s | bmm-opt --emit-bytecode | bmm-opt --tile-expand --canonicalize | FileCheck %s

!ring = !tile.ring<2 x [!tile.shared<8x8xf32, pitch = 8>]>

// CHECK-LABEL: tile.kernel @init
// CHECK: tile.init_barriers [1, 1, 8, 8] at 64
tile.kernel @init for "sm_90a" warps 4 cluster 2 () {
  %ring = tile.ring at 1024 barriers 64 readers 4 sharers 2 : !ring
  tile.elect warp 0 {
    tile.init %ring : !ring
  }
}

// CHECK-LABEL: tile.kernel @acquire_waits_for_the_lap_before
// CHECK-DAG: %[[EMPTY:.*]] = tile.barrier at %c80_i32
// CHECK: tile.await_phase %[[EMPTY]], %c1_i32
// CHECK: %[[FULL:.*]] = tile.barrier at %c64_i32
// CHECK: tile.arrive %[[FULL]] bytes 256
tile.kernel @acquire_waits_for_the_lap_before for "sm_90a" warps 4 cluster 2 () {
  %ring = tile.ring at 1024 barriers 64 readers 4 sharers 2 : !ring
  %first = tile.slot : !tile.slot<2>
  %full = tile.acquire %ring[%first] : !ring
  tile.arrive %full bytes 256
}

// CHECK-LABEL: tile.kernel @await_and_release_in_the_second_lap
// CHECK: %[[FULL:.*]] = tile.barrier at %c72_i32
// CHECK: tile.await_phase %[[FULL]], %c1_i32
// CHECK: %[[EMPTY:.*]] = tile.barrier at %c88_i32
// CHECK: tile.arrive %[[EMPTY]] peers 2
tile.kernel @await_and_release_in_the_second_lap for "sm_90a" warps 4 cluster 2 () {
  %ring = tile.ring at 1024 barriers 64 readers 4 sharers 2 : !ring
  %first = tile.slot : !tile.slot<2>
  %c3 = arith.constant 3 : i32
  %slot = tile.advance %first by %c3 : !tile.slot<2>
  tile.await %ring[%slot] : !ring
  tile.release %ring[%slot] : !ring
}

// CHECK-LABEL: tile.kernel @stage
// CHECK: tile.shared at %c1280_i32
tile.kernel @stage for "sm_90a" warps 4 cluster 2 (%i: i32) {
  %ring = tile.ring at 1024 barriers 64 readers 4 sharers 2 : !ring
  %first = tile.slot : !tile.slot<2>
  %slot = tile.advance %first : !tile.slot<2>
  %t = tile.stage %ring[%slot] : !ring
  %f = tile.read %t[%i, %i] : !tile.shared<8x8xf32, pitch = 8> -> !tile.fragment<1x8xf32, mma>
}

// CHECK-LABEL: tile.kernel @a_loop_carries_stage_and_lap
// CHECK: scf.for {{.*}} -> (i32, i32)
// CHECK: tile.await_phase
// CHECK-COUNT-2: arith.select
tile.kernel @a_loop_carries_stage_and_lap for "sm_90a" warps 4 cluster 2 (%i: i32, %n: i32) {
  %ring = tile.ring at 1024 barriers 64 readers 4 sharers 2 : !ring
  %first = tile.slot : !tile.slot<2>
  %end = scf.for %k = %i to %n step %n iter_args(%slot = %first) -> !tile.slot<2> : i32 {
    tile.await %ring[%slot] : !ring
    %next = tile.advance %slot : !tile.slot<2>
    scf.yield %next : !tile.slot<2>
  }
}

// CHECK-LABEL: tile.kernel @place_in_a_short_last_band
// CHECK: tile.meet %c1_i32
// CHECK: tile.meet %c4_i32
// CHECK: tile.meet %c2_i32
tile.kernel @place_in_a_short_last_band for "sm_90a" warps 4 () {
  %c3 = arith.constant 3 : i32
  %c5 = arith.constant 5 : i32
  %c29 = arith.constant 29 : i32
  %matrix, %row, %column = tile.place %c29 in %c5 x %c3 band 4 : i32
  tile.meet %matrix warps 1
  tile.meet %row warps 1
  tile.meet %column warps 1
}
