// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=cpu_avx512 | FileCheck %s
// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=cpu_avx512 --bmm-outline | FileCheck %s --check-prefix=LAUNCH

// CHECK-LABEL: @large_packs_the_rhs
// CHECK: tile = {{6x48|6x64|8x48}}x1, block = {{[0-9x]+}}, pack = rhs>
// LAUNCH-LABEL: @large_packs_the_rhs
// LAUNCH: threads = {{[0-9][0-9]+}} :
func.func @large_packs_the_rhs(%a: tensor<1500x900xf32>, %b: tensor<900x2000xf32>) -> tensor<1500x2000xf32> {
  %0 = bmm.matmul %a, %b : tensor<1500x900xf32>, tensor<900x2000xf32> -> tensor<1500x2000xf32>
  return %0 : tensor<1500x2000xf32>
}

// CHECK-LABEL: @small_is_read_in_place_by_one_thread
// CHECK: tile = {{[0-9]+}}x32x1, block = {{[0-9x]+}}>
// LAUNCH-LABEL: @small_is_read_in_place_by_one_thread
// LAUNCH: threads = 1 :
func.func @small_is_read_in_place_by_one_thread(%a: tensor<4x24x40xf32>, %b: tensor<4x40x32xf32>) -> tensor<4x24x32xf32> {
  %0 = bmm.batch_matmul %a, %b : tensor<4x24x40xf32>, tensor<4x40x32xf32> -> tensor<4x24x32xf32>
  return %0 : tensor<4x24x32xf32>
}

// CHECK-LABEL: @narrow_has_its_lanes_along_k
// CHECK: tile = {{[0-9]+}}x2x{{16|64}}, {{.*}}pack = rhs>
func.func @narrow_has_its_lanes_along_k(%a: tensor<3000x3000xf32>, %b: tensor<3000x2xf32>) -> tensor<3000x2xf32> {
  %0 = bmm.matmul %a, %b : tensor<3000x3000xf32>, tensor<3000x2xf32> -> tensor<3000x2xf32>
  return %0 : tensor<3000x2xf32>
}

// CHECK-LABEL: @a_long_dot_is_split
// CHECK: tile = 1x1x64, split =
func.func @a_long_dot_is_split(%a: tensor<1x1000000xf32>, %b: tensor<1000000x1xf32>) -> tensor<1x1xf32> {
  %0 = bmm.matmul %a, %b : tensor<1x1000000xf32>, tensor<1000000x1xf32> -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// CHECK-LABEL: @tiny_has_its_lanes_across_the_batch
// CHECK: #bmm.schedule<family = cpu, stages = {{8|16}}>
func.func @tiny_has_its_lanes_across_the_batch(%a: tensor<9999x2x3xf32>, %b: tensor<9999x3x3xf32>) -> tensor<9999x2x3xf32> {
  %0 = bmm.batch_matmul %a, %b : tensor<9999x2x3xf32>, tensor<9999x3x3xf32> -> tensor<9999x2x3xf32>
  return %0 : tensor<9999x2x3xf32>
}
