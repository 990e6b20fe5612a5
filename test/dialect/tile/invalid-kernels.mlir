// RUN: bmm-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{needs a GPU's target}}
tile.kernel @target for "cpu" warps 4 () {
}

// -----

// expected-error @+1 {{clusters need sm_90}}
tile.kernel @cluster for "sm_80" warps 4 cluster 2 () {
}

// -----

// expected-error @+1 {{takes tensor maps, then pointers}}
tile.kernel @parameter_order for "sm_80" warps 4 (%n: i32, %p: !tile.ptr<f32>) {
}

// -----

tile.kernel @float_arithmetic for "sm_90a" warps 4 () {
  %x = arith.constant 1.0 : f32
  // expected-error @+1 {{is not supported in a tile kernel}}
  %y = arith.addf %x, %x : f32
}

// -----

tile.kernel @unsigned_loop for "sm_90a" warps 4 (%n: i32) {
  // expected-error @+1 {{must count in signed i32 or i64}}
  scf.for unsigned %k = %n to %n step %n : i32 {
  }
}

// -----

tile.kernel @carried_pointer for "sm_90a" warps 4 (%p: !tile.ptr<f32>, %n: i32) {
  // expected-error @+1 {{cannot carry}}
  %q = scf.for %k = %n to %n step %n iter_args(%r = %p) -> !tile.ptr<f32> : i32 {
    scf.yield %r : !tile.ptr<f32>
  }
}

// -----

tile.kernel @hopper_op for "sm_80" warps 4 () {
  // expected-error @+1 {{needs the target sm_90a}}
  tile.wait pending 0
}

// -----

tile.kernel @warp_op_in_elect for "sm_90a" warps 4 () {
  tile.elect warp 0 {
    // expected-error @+1 {{needs a whole warp, but stands in a tile.elect}}
    tile.sync warp
  }
}

// -----

tile.kernel @op_after_role for "sm_90a" warps 4 () {
  // expected-error @+1 {{can be followed only by roles}}
  tile.role "all" warps 4 {
  }
  tile.sync block
}

// -----

tile.kernel @warps_left_over for "sm_90a" warps 4 () {
  // expected-error @+1 {{must have the kernel's 4 warps}}
  tile.role "some" warps 3 {
  }
}

// -----

tile.kernel @registers_of_one_role for "sm_90a" warps 8 () {
  // expected-error @+1 {{must both have registers, or neither}}
  tile.role "a" warps 4 registers 40 {
  }
  tile.role "b" warps 4 {
  }
}

// -----

tile.kernel @odd_registers for "sm_90a" warps 4 () {
  // expected-error @+1 {{gives registers in eights}}
  tile.role "all" warps 4 registers 100 {
  }
}

// -----

tile.kernel @too_many_registers for "sm_90a" warps 12 () {
  // expected-error @+1 {{ask for more registers than they have}}
  tile.role "all" warps 12 registers 232 {
  }
}

// -----

tile.kernel @absent_warp for "sm_90a" warps 4 () {
  // expected-error @+1 {{names a warp that never comes here}}
  tile.elect warp 4 {
  }
}

// -----

tile.kernel @barriers_by_all for "sm_90a" warps 4 () {
  // expected-error @+1 {{must stand in a tile.elect}}
  tile.init_barriers [1] at 0
}

// -----

tile.kernel @no_arrivals for "sm_90a" warps 4 () {
  tile.elect warp 0 {
    // expected-error @+1 {{and arrivals for each}}
    tile.init_barriers [0] at 0
  }
}

// -----

tile.kernel @bytes_and_copies for "sm_90a" warps 4 () {
  %c0 = arith.constant 0 : i32
  %b = tile.barrier at %c0
  // expected-error @+1 {{takes only one of bytes, copies and peers}}
  tile.arrive %b bytes 16 copies
}

// -----

tile.kernel @copies_of_one_thread for "sm_90a" warps 4 () {
  %c0 = arith.constant 0 : i32
  %b = tile.barrier at %c0
  tile.elect warp 0 {
    // expected-error @+1 {{needs a whole warp for copies or peers}}
    tile.arrive %b copies
  }
}

// -----

tile.kernel @some_peers for "sm_90a" warps 4 cluster 4 () {
  %c0 = arith.constant 0 : i32
  %b = tile.barrier at %c0
  // expected-error @+1 {{must reach one block, or all of its cluster}}
  tile.arrive %b peers 2
}

// -----

!ring = !tile.ring<2 x [!tile.shared<8x8xf32, pitch = 8>]>
tile.kernel @unaligned_barriers for "sm_90a" warps 4 () {
  // expected-error @+1 {{needs an offset of whole barriers}}
  %ring = tile.ring at 0 barriers 516 : !ring
}

// -----

!ring = !tile.ring<2 x [!tile.shared<8x8xf32, pitch = 8>]>
tile.kernel @ring_without_barriers for "sm_90a" warps 4 () {
  %ring = tile.ring at 0 : !ring
  %slot = tile.slot : !tile.slot<2>
  // expected-error @+1 {{needs a ring with barriers}}
  tile.await %ring[%slot] : !ring
}
