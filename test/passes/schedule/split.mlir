// RUN: bmm-opt %s --split-input-file --bmm-schedule=target=sm_90a --bmm-split --mlir-print-local-scope -o %t
// RUN: FileCheck %s < %t
// The result is a fixed point of the passes.
// RUN: bmm-opt %t --split-input-file --bmm-schedule --bmm-split --mlir-print-local-scope | diff - %t
// RUN: bmm-opt %t --split-input-file --canonicalize --bmm-schedule --bmm-lower > /dev/null

#a = affine_map<(m, n, k) -> (m, k)>
#b = affine_map<(m, n, k) -> (k, n)>
#c = affine_map<(m, n, k) -> (m, n)>

// CHECK-LABEL: @repack
// CHECK: %[[ROWS:.*]] = bmm.allocate : tensor<64x1024xf16>
// CHECK: %[[WINDOW:.*]] = bmm.slice %[[ROWS]] {{.*}} -> tensor<64x1001xf16>
// CHECK: %[[COPY:.*]] = bmm.fused ins(%arg0) schedule #bmm.schedule<family = stream
// CHECK: %[[LHS:.*]] = bmm.place %[[COPY]] in %[[WINDOW]]
// CHECK: product(%[[LHS]], %arg1) schedule #bmm.schedule<family = wgmma, tile = 64x64x64, stages = 4>
func.func @repack(%a: tensor<64x1001xf16>, %b: tensor<1001x64xf16>) -> tensor<64x64xf32> {
  %0 = bmm.fused product(%a, %b)
      schedule #bmm.schedule<family = wgmma, tile = 64x64x64, stages = 4, repack = lhs> maps [#a, #b, #c]
      : (tensor<64x1001xf16>, tensor<1001x64xf16>) -> tensor<64x64xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return %0 : tensor<64x64xf32>
}

// -----

// CHECK-LABEL: @two_products_share_a_copy
// CHECK: %[[LHS:.*]] = bmm.place
// CHECK-NOT: bmm.allocate
// CHECK: product(%[[LHS]], %arg1)
// CHECK-NOT: bmm.allocate
// CHECK: product(%[[LHS]], %arg2)
#t = affine_map<(m, n, k) -> (k, m)>
#a = affine_map<(m, n, k) -> (m, k)>
#b = affine_map<(m, n, k) -> (k, n)>
#c = affine_map<(m, n, k) -> (m, n)>
#copied = #bmm.schedule<family = wgmma, tile = 64x64x64, stages = 4, repack = lhs>
func.func @two_products_share_a_copy(%g: tensor<64x1001xf16>, %w: tensor<1001x64xf16>, %x: tensor<64x64xf16>)
    -> (tensor<64x64xf32>, tensor<1001x64xf32>) {
  %dx = bmm.fused product(%g, %w) schedule #copied maps [#a, #b, #c]
      : (tensor<64x1001xf16>, tensor<1001x64xf16>) -> tensor<64x64xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  %dw = bmm.fused product(%g, %x) schedule #copied maps [#t, #b, #c]
      : (tensor<64x1001xf16>, tensor<64x64xf16>) -> tensor<1001x64xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return %dx, %dw : tensor<64x64xf32>, tensor<1001x64xf32>
}

// -----

// What a factor repeats is copied once.
// CHECK-LABEL: @repeated
// CHECK: bmm.allocate : tensor<1x64x72xf16>
// CHECK: %[[LHS:.*]] = bmm.broadcast {{.*}} tensor<1x64x65xf16> -> tensor<3x64x65xf16>
// CHECK: product(%[[LHS]], %arg1)
func.func @repeated(%a: tensor<3x64x65xf16> {bmm.strides = array<i64: 0, 65, 1>},
                    %b: tensor<3x65x64xf16>) -> tensor<3x64x64xf32> {
  %0 = bmm.fused product(%a, %b)
      schedule #bmm.schedule<family = wgmma, tile = 64x64x64, stages = 4, repack = lhs>
      maps [affine_map<(b, m, n, k) -> (b, m, k)>, affine_map<(b, m, n, k) -> (b, k, n)>,
            affine_map<(b, m, n, k) -> (b, m, n)>]
      : (tensor<3x64x65xf16>, tensor<3x65x64xf16>) -> tensor<3x64x64xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return %0 : tensor<3x64x64xf32>
}

// -----

#a = affine_map<(m, n, k) -> (m, k)>
#b = affine_map<(m, n, k) -> (k, n)>
#c = affine_map<(m, n, k) -> (m, n)>

// Each f32 becomes four bf16 along K, in whichever order the factor lies.
// CHECK-LABEL: @precision
// CHECK: bmm.allocate : tensor<64x128xbf16>
// CHECK: bmm.allocate : tensor<32x4x64xbf16>
// CHECK: bmm.fused product
// CHECK-NOT: precision
// CHECK-SAME: (tensor<64x128xbf16>, tensor<128x64xbf16>)
func.func @precision(%a: tensor<64x32xf32>, %b: tensor<32x64xf32>) -> tensor<64x64xf32> {
  %0 = bmm.fused product(%a, %b) precision<split_bf16>
      schedule #bmm.schedule<family = wgmma, tile = 64x64x64, stages = 4, repack = both> maps [#a, #b, #c]
      : (tensor<64x32xf32>, tensor<32x64xf32>) -> tensor<64x64xf32> {
  ^bb0(%sum: f32):
    bmm.yield %sum : f32
  }
  return %0 : tensor<64x64xf32>
}

// -----

#a = affine_map<(m, n, k) -> (m, k)>
#b = affine_map<(m, n, k) -> (k, n)>
#c = affine_map<(m, n, k) -> (m, n)>

// CHECK-LABEL: @siblings
// CHECK: %[[PARTS:.*]]:2 = bmm.fused product(%arg0, %arg1, %arg2) parts [#bmm.parts<of = [2], step = 32, most = 4>]
// CHECK-SAME: -> (tensor<?x64x64xf32>, tensor<?x64x64xf32>)
// CHECK-NOT: arith.mulf
// CHECK: bmm.fused product(%[[PARTS]]#0, %[[PARTS]]#1) each schedule #bmm.schedule<family = stream
// CHECK: arith.mulf
func.func @siblings(%x: tensor<64x?xf16>, %g: tensor<?x64xf16>, %u: tensor<?x64xf16>) -> tensor<64x64xf32> {
  %0 = bmm.fused product(%x, %g, %u)
      schedule #bmm.schedule<family = mma, tile = 64x64x32, workers = 2x2x1, stages = 2, split = 4>
      maps [#a, #b, #b, #c]
      : (tensor<64x?xf16>, tensor<?x64xf16>, tensor<?x64xf16>) -> tensor<64x64xf32> {
  ^bb0(%gate: f32, %up: f32):
    %y = arith.mulf %gate, %up : f32
    bmm.yield %y : f32
  }
  return %0 : tensor<64x64xf32>
}

// -----

#a = affine_map<(m, n, k) -> (m, k)>
#b = affine_map<(m, n, k) -> (k, n)>
#c = affine_map<(m, n, k) -> (m, n)>

// CHECK-LABEL: @library
// CHECK: %[[SUMS:.*]] = bmm.fused product(%arg0, %arg1) schedule #bmm.schedule<family = cublas>
// CHECK-NOT: math.tanh
// CHECK: bmm.fused product(%[[SUMS]]) schedule #bmm.schedule<family = stream
// CHECK: math.tanh
func.func @library(%a: tensor<64x64xf16>, %b: tensor<64x64xf16>) -> tensor<64x64xf32> {
  %0 = bmm.fused product(%a, %b) schedule #bmm.schedule<family = cublas> maps [#a, #b, #c]
      : (tensor<64x64xf16>, tensor<64x64xf16>) -> tensor<64x64xf32> {
  ^bb0(%sum: f32):
    %t = math.tanh %sum : f32
    bmm.yield %t : f32
  }
  return %0 : tensor<64x64xf32>
}

// -----

#a = affine_map<(m, n, k) -> (m, k)>
#b = affine_map<(m, n, k) -> (k, n)>

// A total is begun along N, like the maximum of each row.
// CHECK-LABEL: @reductions
// CHECK: %[[PARTS:.*]]:2 = bmm.fused product(%arg0, %arg1) parts [#bmm.parts<of = [1], step = 64>, #bmm.parts<of = [1], step = 64>]
// CHECK-SAME: -> (tensor<4x128xf32>, tensor<4x128xf32>)
// CHECK: bmm.across max [1]
// CHECK: bmm.across add [1]
// CHECK: %[[FLAT:.*]] = bmm.reshape %[[PARTS]]#1 : tensor<4x128xf32> -> tensor<512xf32>
// CHECK: bmm.fused product(%[[FLAT]]) schedule
// CHECK: bmm.fused product(%[[PARTS]]#0) by max schedule
// CHECK: arith.truncf
func.func @reductions(%a: tensor<128x64xf16>, %b: tensor<64x200xf16>) -> (tensor<128xf16>, tensor<f32>) {
  %0:2 = bmm.fused product(%a, %b) schedule #bmm.schedule<family = wgmma, tile = 64x64x64, stages = 4>
      maps [#a, #b, affine_map<(m, n, k) -> (m)>, affine_map<(m, n, k) -> ()>]
      : (tensor<128x64xf16>, tensor<64x200xf16>) -> (tensor<128xf16>, tensor<f32>) {
  ^bb0(%sum: f32):
    %peak = bmm.across max [1] %sum : f32
    %half = arith.truncf %peak : f32 to f16
    %total = bmm.across add [0, 1] %sum : f32
    bmm.yield %half, %total : f16, f32
  }
  return %0#0, %0#1 : tensor<128xf16>, tensor<f32>
}
