// RUN: bmm-opt %s --bmm-fuse | FileCheck %s --implicit-check-not=bmm.fused --implicit-check-not=bmm.pointwise

// Fusion keeps the meaning: fused and unfused text run to the interpreter's results.
// RUN: bmm-opt %s --bmm-fuse -o %t
// DEFINE: %{entry} =
// DEFINE: %{check} = bmm-run %s --target=cpu --check --entry=%{entry} && bmm-run %t --target=cpu --check --entry=%{entry}
// REDEFINE: %{entry} = diamond
// RUN: %{check}
// REDEFINE: %{entry} = two_results
// RUN: %{check}
// REDEFINE: %{entry} = through_views
// RUN: %{check}
// REDEFINE: %{entry} = two_products
// RUN: %{check}
// REDEFINE: %{entry} = input_is_recomputed
// RUN: %{check}

!m = tensor<8x8xf16>

// The product is rounded to its type, and then used twice.
// CHECK-LABEL: @diamond
// CHECK: bmm.fused product(%arg0, %arg0) maps
// CHECK-NEXT: ^bb0(%[[SUM:.*]]: f32):
// CHECK-NEXT: %[[X:.*]] = arith.truncf %[[SUM]] : f32 to f16
// CHECK-NEXT: %[[T:.*]] = math.tanh %[[X]]
// CHECK-NEXT: arith.mulf %[[X]], %[[T]]
func.func @diamond(%a: !m) -> !m {
  %mm = bmm.matmul %a, %a : !m, !m -> !m
  %t = bmm.pointwise(%mm) : (!m) -> !m {
  ^bb0(%x: f16):
    %r = math.tanh %x : f16
    bmm.yield %r : f16
  }
  %p = bmm.pointwise(%mm, %t) : (!m, !m) -> !m {
  ^bb0(%x: f16, %y: f16):
    %r = arith.mulf %x, %y : f16
    bmm.yield %r : f16
  }
  return %p : !m
}

// CHECK-LABEL: @two_results
// CHECK: %[[F:.*]]:2 = bmm.fused product
// CHECK: return %[[F]]#0, %[[F]]#1
func.func @two_results(%a: !m) -> (!m, !m) {
  %mm = bmm.matmul %a, %a : !m, !m -> !m
  %t = bmm.pointwise(%mm) : (!m) -> !m {
  ^bb0(%x: f16):
    %r = math.tanh %x : f16
    bmm.yield %r : f16
  }
  return %mm, %t : !m, !m
}

// The reshape splits N in two, and the transpose reorders the result.
// CHECK-LABEL: @through_views
// CHECK: %[[W:.*]] = bmm.reshape %arg0 : tensor<8x8xf16> -> tensor<8x2x4xf16>
// CHECK: bmm.fused product(%arg0, %[[W]]) {{.*}} -> tensor<2x8x4xf16>
func.func @through_views(%a: !m) -> tensor<2x8x4xf16> {
  %mm = bmm.matmul %a, %a : !m, !m -> !m
  %heads = bmm.reshape %mm : !m -> tensor<8x2x4xf16>
  %t = bmm.transpose %heads [1, 0, 2] : tensor<8x2x4xf16> -> tensor<2x8x4xf16>
  %n = bmm.pointwise(%t) : (tensor<2x8x4xf16>) -> tensor<2x8x4xf16> {
  ^bb0(%x: f16):
    %r = arith.negf %x : f16
    bmm.yield %r : f16
  }
  return %n : tensor<2x8x4xf16>
}

// Joining the first product would make a cycle through the second.
// CHECK-LABEL: @two_products
// CHECK: %[[FIRST:.*]] = bmm.fused product(%arg0, %arg0) maps
// CHECK: bmm.fused product(%[[FIRST]], %arg0) ins(%[[FIRST]])
// CHECK: arith.addf
func.func @two_products(%a: !m) -> !m {
  %mm = bmm.matmul %a, %a : !m, !m -> !m
  %second = bmm.matmul %mm, %a : !m, !m -> !m
  %s = bmm.pointwise(%mm, %second) : (!m, !m) -> !m {
  ^bb0(%x: f16, %y: f16):
    %r = arith.addf %x, %y : f16
    bmm.yield %r : f16
  }
  return %s : !m
}

// CHECK-LABEL: @input_is_recomputed
// CHECK: bmm.fused product(%arg0, %arg0) ins(%arg1)
// CHECK: math.exp
func.func @input_is_recomputed(%a: !m, %row: tensor<8xf16>) -> !m {
  %mm = bmm.matmul %a, %a : !m, !m -> !m
  %e = bmm.pointwise(%row) : (tensor<8xf16>) -> tensor<8xf16> {
  ^bb0(%x: f16):
    %r = math.exp %x : f16
    bmm.yield %r : f16
  }
  %s = bmm.pointwise(%mm, %e) : (!m, tensor<8xf16>) -> !m {
  ^bb0(%x: f16, %y: f16):
    %r = arith.addf %x, %y : f16
    bmm.yield %r : f16
  }
  return %s : !m
}

// CHECK-LABEL: @work_on_a_factor_becomes_a_prologue
// CHECK-NEXT: bmm.fused product(%arg0, %arg0)
// CHECK: math.exp
// CHECK-NEXT: arith.negf
// CHECK-NOT: bmm.fused
func.func @work_on_a_factor_becomes_a_prologue(%a: !m) -> !m {
  %e = bmm.pointwise(%a) : (!m) -> !m {
  ^bb0(%x: f16):
    %r = math.exp %x : f16
    bmm.yield %r : f16
  }
  %n = bmm.pointwise(%e) : (!m) -> !m {
  ^bb0(%x: f16):
    %r = arith.negf %x : f16
    bmm.yield %r : f16
  }
  %mm = bmm.matmul %n, %a : !m, !m -> !m
  return %mm : !m
}

// CHECK-LABEL: @a_widened_value_is_not_stored
// CHECK-COUNT-2: bmm.fused product(%arg0)
func.func @a_widened_value_is_not_stored(%x: tensor<8x8xf16>) -> (tensor<8xf32>, tensor<8xf32>) {
  %wide = bmm.pointwise(%x) : (tensor<8x8xf16>) -> tensor<8x8xf32> {
  ^bb0(%e: f16):
    %r = arith.extf %e : f16 to f32
    bmm.yield %r : f32
  }
  %squares = bmm.pointwise(%wide) : (tensor<8x8xf32>) -> tensor<8x8xf32> {
  ^bb0(%e: f32):
    %r = arith.mulf %e, %e : f32
    bmm.yield %r : f32
  }
  %powers = bmm.pointwise(%wide) : (tensor<8x8xf32>) -> tensor<8x8xf32> {
  ^bb0(%e: f32):
    %r = math.exp %e : f32
    bmm.yield %r : f32
  }
  %a = bmm.reduce add %squares [0] : tensor<8x8xf32> -> tensor<8xf32>
  %b = bmm.reduce add %powers [1] : tensor<8x8xf32> -> tensor<8xf32>
  return %a, %b : tensor<8xf32>, tensor<8xf32>
}
