// RUN: bmm-opt %s --bmm-fuse --bmm-schedule='target=sm_90a remarks' --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=bmm.fused

!m = tensor<6144x6144xf16>

// Each element of the factor would be computed once for each column of tiles.
// CHECK-LABEL: @a_costly_prologue_is_taken_out
// CHECK: %[[X:.*]] = bmm.fused ins(%arg0) {{.*}}family = stream
// CHECK: bmm.fused product(%[[X]], %arg1) {{.*}}family = wgmma
func.func @a_costly_prologue_is_taken_out(%a: !m, %b: !m) -> !m {
  // expected-remark-re @+1 {{not fused with a prologue: an estimated {{.*}} us together, {{.*}} us apart}}
  %x = bmm.pointwise(%a) : (!m) -> !m {
  ^bb0(%v: f16):
    %r = math.tanh %v : f16
    bmm.yield %r : f16
  }
  %y = bmm.matmul %x, %b : !m, !m -> !m
  return %y : !m
}

// CHECK-LABEL: @weights_are_widened_in_the_kernel
// CHECK: bmm.fused product(%arg0, %arg1) {{.*}}family = wgmma{{.*}}swap = true
func.func @weights_are_widened_in_the_kernel(%x: tensor<24x6144xf16>, %bytes: tensor<6144x6144xi8>) -> tensor<24x6144xf16> {
  %w = bmm.pointwise(%bytes) : (tensor<6144x6144xi8>) -> !m {
  ^bb0(%b: i8):
    %r = arith.sitofp %b : i8 to f16
    bmm.yield %r : f16
  }
  %y = bmm.matmul %x, transposed %w : tensor<24x6144xf16>, !m -> tensor<24x6144xf16>
  return %y : tensor<24x6144xf16>
}

// CHECK-LABEL: @siblings_need_one_layout
// CHECK: bmm.fused product(%arg0, %arg1) schedule
// CHECK: bmm.fused product(%arg0, %arg2) schedule
func.func @siblings_need_one_layout(%x: !m, %a: !m, %b: !m {bmm.strides = array<i64: 8192, 1>}) -> (!m, !m) {
  // expected-remark @+1 {{not fused with sibling products: the products' factors have different strides}}
  %0 = bmm.matmul %x, %a : !m, !m -> !m
  %1 = bmm.matmul %x, %b : !m, !m -> !m
  return %0, %1 : !m, !m
}

// CHECK-LABEL: @a_view_of_a_part_is_read
// CHECK: bmm.fused ins(%arg0)
// CHECK: bmm.fused product
// CHECK: bmm.fused product(%{{.*}}, %arg1)
func.func @a_view_of_a_part_is_read(%a: !m, %b: !m) -> tensor<64x6144xf16> {
  // expected-remark-re @+1 {{not fused with a prologue{{.*}}}}
  %x = bmm.pointwise(%a) : (!m) -> !m {
  ^bb0(%v: f16):
    %r = math.tanh %v : f16
    bmm.yield %r : f16
  }
  %y = bmm.matmul %x, %b : !m, !m -> !m
  %flat = bmm.reshape %y : !m -> tensor<37748736xf16>
  %part = bmm.slice %flat at [0] by [1] : tensor<37748736xf16> -> tensor<393216xf16>
  %rows = bmm.reshape %part : tensor<393216xf16> -> tensor<64x6144xf16>
  %z = bmm.matmul %rows, %b : tensor<64x6144xf16>, !m -> tensor<64x6144xf16>
  return %z : tensor<64x6144xf16>
}
