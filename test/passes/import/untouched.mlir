// RUN: bmm-opt %s --convert-linalg-to-bmm | FileCheck %s --implicit-check-not=bmm.

// CHECK: linalg.matmul
func.func @unsupported_type(%a: tensor<8x8xi4>) -> tensor<8x8xi4> {
  %0 = linalg.matmul ins(%a, %a : tensor<8x8xi4>, tensor<8x8xi4>) outs(%a : tensor<8x8xi4>) -> tensor<8x8xi4>
  return %0 : tensor<8x8xi4>
}

// CHECK: linalg.matmul
func.func @buffers(%a: memref<8x8xf32>, %c: memref<8x8xf32>) {
  linalg.matmul ins(%a, %a : memref<8x8xf32>, memref<8x8xf32>) outs(%c : memref<8x8xf32>)
  return
}

// CHECK: linalg.map
func.func @unsupported_scalar_op(%a: tensor<8xf32>) -> tensor<8xf32> {
  %0 = linalg.map { math.tan } ins(%a : tensor<8xf32>) outs(%a : tensor<8xf32>)
  return %0 : tensor<8xf32>
}

// CHECK: linalg.generic
func.func @repeated_access(%a: tensor<16xf32>, %out: tensor<8xf32>) -> tensor<8xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 2)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%a : tensor<16xf32>) outs(%out : tensor<8xf32>) {
  ^bb0(%x: f32, %y: f32):
    linalg.yield %x : f32
  } -> tensor<8xf32>
  return %0 : tensor<8xf32>
}

// CHECK: linalg.reduce
func.func @other_combiner(%a: tensor<4x8xf32>, %out: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.reduce { arith.mulf } ins(%a : tensor<4x8xf32>) outs(%out : tensor<4xf32>) dimensions = [1]
  return %0 : tensor<4xf32>
}
