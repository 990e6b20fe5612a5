// RUN: bmm-opt %s --convert-linalg-to-bmm | FileCheck %s --implicit-check-not=linalg.
// RUN: bmm-opt %s --bmm-pipeline=target=sm_90a | bmm-opt > /dev/null
// RUN: bmm-run %s --entry=layer --target=cpu --check
// RUN: bmm-run %s --entry=dynamic_batch --target=cpu --check

// CHECK-LABEL: @layer
// CHECK: %[[W:.*]] = bmm.transpose %arg1 [1, 0]
// CHECK: %[[MM:.*]] = bmm.matmul %arg0, %[[W]] : {{.*}} -> tensor<4x2xf32>
// CHECK: %[[BIAS:.*]] = bmm.broadcast %arg2 [1]
// CHECK: bmm.pointwise(%[[MM]], %[[BIAS]])
// CHECK: arith.constant 0.0
// CHECK: arith.maximumf
func.func @layer(%x: tensor<4x8xf32>, %w: tensor<2x8xf32>, %bias: tensor<2xf32>) -> tensor<4x2xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<4x2xf32>
  %empty_w = tensor.empty() : tensor<8x2xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<4x2xf32>) -> tensor<4x2xf32>
  %wt = linalg.transpose ins(%w : tensor<2x8xf32>) outs(%empty_w : tensor<8x2xf32>) permutation = [1, 0]
  %mm = linalg.matmul ins(%x, %wt : tensor<4x8xf32>, tensor<8x2xf32>) outs(%init : tensor<4x2xf32>) -> tensor<4x2xf32>
  %rows = linalg.broadcast ins(%bias : tensor<2xf32>) outs(%empty : tensor<4x2xf32>) dimensions = [0]
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%mm, %rows : tensor<4x2xf32>, tensor<4x2xf32>) outs(%empty : tensor<4x2xf32>) {
  ^bb0(%a: f32, %b: f32, %out: f32):
    %sum = arith.addf %a, %b : f32
    %relu = arith.maximumf %sum, %zero : f32
    linalg.yield %relu : f32
  } -> tensor<4x2xf32>
  return %y : tensor<4x2xf32>
}

// The addend joins the sum before it is rounded.
// CHECK-LABEL: @accumulates
// CHECK: %[[SUM:.*]] = bmm.matmul %arg0, %arg0 : {{.*}} -> tensor<8x8xf32>
// CHECK: bmm.pointwise(%[[SUM]], %arg1)
// CHECK: arith.addf {{.*}} : f32
// CHECK-NEXT: arith.truncf
func.func @accumulates(%a: tensor<8x8xf16>, %c: tensor<8x8xf16>) -> tensor<8x8xf16> {
  %0 = linalg.matmul ins(%a, %a : tensor<8x8xf16>, tensor<8x8xf16>) outs(%c : tensor<8x8xf16>) -> tensor<8x8xf16>
  return %0 : tensor<8x8xf16>
}

// CHECK-LABEL: @dynamic_batch
// CHECK-NEXT: bmm.batch_matmul %arg0, %arg1 : {{.*}} -> tensor<?x?x2xf32>
// CHECK-NEXT: return
func.func @dynamic_batch(%a: tensor<?x?x8xbf16>, %b: tensor<?x8x2xbf16>) -> tensor<?x?x2xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %batch = tensor.dim %a, %c0 : tensor<?x?x8xbf16>
  %m = tensor.dim %a, %c1 : tensor<?x?x8xbf16>
  %empty = tensor.empty(%batch, %m) : tensor<?x?x2xf32>
  %init = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x?x2xf32>) -> tensor<?x?x2xf32>
  %0 = linalg.batch_matmul ins(%a, %b : tensor<?x?x8xbf16>, tensor<?x8x2xbf16>) outs(%init : tensor<?x?x2xf32>) -> tensor<?x?x2xf32>
  return %0 : tensor<?x?x2xf32>
}

// CHECK-LABEL: @reshapes
// CHECK: bmm.reshape %arg0 sizes(%{{.*}}) : tensor<?x3x4xf32> -> tensor<?x4xf32>
func.func @reshapes(%x: tensor<?x3x4xf32>) -> tensor<?x4xf32> {
  %0 = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x3x4xf32> into tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}

// A neutral start is dropped, and the summed dimensions become one.
// CHECK-LABEL: @maximum
// CHECK: %[[ROWS:.*]] = bmm.reshape {{.*}} -> tensor<3x8xf32>
// CHECK-NEXT: %[[MAX:.*]] = bmm.reduce max %[[ROWS]] [1]
// CHECK-NEXT: return %[[MAX]]
func.func @maximum(%x: tensor<2x3x4xf32>) -> tensor<3xf32> {
  %lowest = arith.constant dense<0xFF800000> : tensor<3xf32>
  %0 = linalg.reduce { arith.maximumf } ins(%x : tensor<2x3x4xf32>) outs(%lowest : tensor<3xf32>) dimensions = [0, 2]
  return %0 : tensor<3xf32>
}

// The product is one of bytes, and each zero point meets a sum of the other factor.
// CHECK-LABEL: @quantized
// CHECK: bmm.matmul %arg0, %arg1 : {{.*}} -> tensor<4x2xi32>
// CHECK: bmm.reduce add {{.*}} -> tensor<4x1xi64>
// CHECK: bmm.reduce add {{.*}} -> tensor<1x2xi64>
func.func @quantized(%a: tensor<4x8xi8>, %b: tensor<8x2xi8>, %c: tensor<4x2xi32>) -> tensor<4x2xi32> {
  %zero = arith.constant 3 : i32
  %0 = linalg.quantized_matmul ins(%a, %b, %zero, %zero : tensor<4x8xi8>, tensor<8x2xi8>, i32, i32)
      outs(%c : tensor<4x2xi32>) -> tensor<4x2xi32>
  return %0 : tensor<4x2xi32>
}

// Only the index that is computed is looked up.
// CHECK-LABEL: @embedding
// CHECK: bmm.pointwise(%arg0, %{{.*}}) : (tensor<50x8xf32>, tensor<3x1xi64>) -> tensor<3x8xf32>
// CHECK: bmm.lookup %{{.*}}[%{{.*}}] : tensor<?xf32>
func.func @embedding(%table: tensor<50x8xf32>, %ids: tensor<3xi64>) -> tensor<3x8xf32> {
  %empty = tensor.empty() : tensor<3x8xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<3xi64>) outs(%empty : tensor<3x8xf32>) {
  ^bb0(%id: i64, %out: f32):
    %row = arith.index_cast %id : i64 to index
    %column = linalg.index 1 : index
    %x = tensor.extract %table[%row, %column] : tensor<50x8xf32>
    linalg.yield %x : f32
  } -> tensor<3x8xf32>
  return %0 : tensor<3x8xf32>
}
