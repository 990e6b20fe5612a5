// RUN: bmm-opt %s --bmm-lower --split-input-file --verify-diagnostics | FileCheck %s

// The table has a row of 4 words for the copy, and one of 3 for the fill.
// CHECK-LABEL: llvm.func @copy(%arg0: !llvm.ptr {{.*}}llvm.byval = !llvm.array<7 x i64>
// CHECK: scf.if
// CHECK-NOT: llvm.func
module attributes {bmm.convoy} {
  bmm.kernel @copy for "sm_90a" #bmm.schedule<family = stream, workers = 1x256x1>
    sizes [1, ?, 1] : i32 factors [] inputs [#bmm.access<f32, [0, 1, 0], vector = 1>] outputs [#bmm.access<f32, [0, 1, 0], vector = 1>] {
  ^bb0(%x: f32):
    bmm.yield %x : f32
  }
  bmm.kernel @fill for "sm_90a" #bmm.schedule<family = stream, workers = 1x256x1>
    sizes [1, ?, 1] : i32 factors [] inputs [] outputs [#bmm.access<f32, [0, 1, 0], vector = 1>] {
    %one = arith.constant 1.0 : f32
    bmm.yield %one : f32
  }
}

// -----

module attributes {bmm.convoy} {
  bmm.kernel @wide for "sm_90a" #bmm.schedule<family = stream, workers = 1x256x1>
    sizes [1, ?, 1] : i32 factors [] inputs [#bmm.access<f32, [0, 1, 0], vector = 1>] outputs [#bmm.access<f32, [0, 1, 0], vector = 1>] {
  ^bb0(%x: f32):
    bmm.yield %x : f32
  }
  // expected-error @+1 {{needs the target and the threads of its convoy}}
  bmm.kernel @narrow for "sm_90a" #bmm.schedule<family = stream, workers = 1x32x1>
    sizes [1, ?, 1] : i32 factors [] inputs [#bmm.access<f32, [0, 1, 0], vector = 1>] outputs [#bmm.access<f32, [0, 1, 0], vector = 1>] {
  ^bb0(%x: f32):
    bmm.yield %x : f32
  }
}
