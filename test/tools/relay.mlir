// RUN: bmm-run %s --target=sm_80 --interpret
// RUN: sed '/^ *tile.hand_on/p' %s | not bmm-run - --target=sm_80 --interpret 2>&1 | FileCheck %s --check-prefix=TWICE
// RUN: sed 's/-> (2)>/-> (1)>/' %s | not bmm-run - --target=sm_80 --interpret 2>&1 | FileCheck %s --check-prefix=LEFT
// RUN: sed '/^ *tile.hand_on/d' %s | not bmm-run - --target=sm_80 --interpret 2>&1 | FileCheck %s --check-prefix=NEVER

// TWICE: error: 'tile.hand_on' op raises a flag that is up
// LEFT: error: 'tile.hand_on' op raises a flag that no warp takes over
// NEVER: error: 'tile.kernel' op deadlocks in cluster 1

!sums = !tile.fragment<16x8xf32, mma>

// The flag's memory is never written.
tile.kernel @relay for "sm_80" warps 1 (%flags: !tile.ptr<i32>, %scratch: !tile.ptr<f32>) {
  %c0 = arith.constant 0 : i32
  %block = tile.position cluster
  %first = arith.cmpi eq, %block, %c0 : i32
  scf.if %first {
    %one = arith.constant 1.0 : f32
    %sums = tile.splat %one : !sums
    tile.hand_on %sums, %scratch[%c0] flag %flags[%c0] : !sums, !tile.ptr<f32>, !tile.ptr<i32>, i32
  } else {
    %sums = tile.take_over %scratch[%c0] flag %flags[%c0] : !sums, !tile.ptr<f32>, !tile.ptr<i32>, i32
  }
}

func.func @main() -> tensor<128xf32> {
  %flags = tensor.empty() : tensor<1xi32>
  %y = bmm.launch @relay(%flags) {
    blocks = affine_map<() -> (2)>, scalars = affine_map<() -> ()>, result_sizes = affine_map<() -> ()>,
    tensor_maps = [], threads = 32, cluster = 1, shared_bytes = 0
  } : (tensor<1xi32>) -> tensor<128xf32>
  return %y : tensor<128xf32>
}
