// Roles and barriers become the code of one thread.

// RUN: bmm-opt %s | bmm-opt --emit-bytecode | bmm-opt --tile-to-nvvm | FileCheck %s


// CHECK-LABEL: llvm.func @roles
// CHECK: scf.if
// CHECK: nvvm.setmaxregister increase 232
// CHECK: } else {
// CHECK: nvvm.setmaxregister decrease 40
tile.kernel @roles for "sm_90a" warps 12 () {
  tile.role "consumer" warps 8 registers 232 {
  }
  tile.role "producer" warps 4 registers 40 {
  }
}

// CHECK-LABEL: llvm.func @elect
// CHECK: nvvm.elect.sync
// CHECK-COUNT-2: mbarrier.init
tile.kernel @elect for "sm_90a" warps 4 () {
  tile.elect warp 1 {
    tile.init_barriers [1, 4] at 16
  }
}

// CHECK-LABEL: llvm.func @sync
// CHECK: nvvm.bar.warp.sync
// CHECK: nvvm.barrier
tile.kernel @sync for "sm_90a" warps 4 () {
  tile.sync warp
  tile.sync block
}

// CHECK-LABEL: llvm.func @meet
// CHECK: nvvm.barrier.arrive
// CHECK: nvvm.barrier id
tile.kernel @meet for "sm_90a" warps 4 () {
  %warp = tile.position warp
  tile.meet %warp warps 2 in_passing
  tile.meet %warp warps 2
}

// CHECK-LABEL: llvm.func @cluster
// CHECK: nvvm.fence.proxy
// CHECK: nvvm.cluster.arrive.relaxed
// CHECK: nvvm.cluster.wait
tile.kernel @cluster for "sm_90a" warps 4 cluster 2 () {
  tile.cluster_arrive
  tile.cluster_await
}

// CHECK-LABEL: llvm.func @relaxed
// CHECK-NOT: fence
// CHECK: nvvm.cluster.arrive.relaxed
tile.kernel @relaxed for "sm_90a" warps 4 cluster 2 () {
  tile.cluster_arrive relaxed
}

// CHECK-LABEL: llvm.func @predecessor
// CHECK: griddepcontrol{{.}}wait
tile.kernel @predecessor for "sm_90a" warps 4 () {
  tile.await_predecessor
}

// CHECK-LABEL: llvm.func @arrive
// CHECK: expect_tx
// CHECK: cp.async.mbarrier.arrive
// CHECK: try_wait
tile.kernel @arrive for "sm_90a" warps 4 (%i: i32) {
  %b = tile.barrier at %i
  tile.arrive %b bytes 512
  tile.arrive %b copies
  tile.await_phase %b, %i
}
