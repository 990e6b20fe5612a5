// RUN: bmm-opt %s --bmm-decompose --bmm-fuse --bmm-schedule=target=sm_90a --mlir-print-local-scope | FileCheck %s
// RUN: bmm-opt %s --bmm-decompose --bmm-fuse --bmm-schedule=target=cpu | FileCheck %s --check-prefix=CPU
// RUN: bmm-opt %s --bmm-pipeline=target=sm_90a -o /dev/null

!rows = tensor<16384x768xf32>

// CHECK-LABEL: @a_sum_down_the_rows_of_a_softmax
// CHECK: bmm.fused ins(%arg0) {{.*}}family = row
// CHECK: bmm.across add [0]
// CHECK-NOT: bmm.fused
// CPU-LABEL: @a_sum_down_the_rows_of_a_softmax
// CPU: %[[ROWS:.*]] = bmm.fused ins(%arg0)
// CPU: bmm.fused product(%[[ROWS]])
func.func @a_sum_down_the_rows_of_a_softmax(%x: !rows) -> (!rows, tensor<768xf32>) {
  %p = bmm.composite "softmax"(%x) dims [1] : (!rows) -> !rows
  %sum = bmm.reduce add %p [0] : !rows -> tensor<768xf32>
  return %p, %sum : !rows, tensor<768xf32>
}

// CHECK-LABEL: @the_peaks_of_a_products_runs
// CHECK: bmm.fused product(%arg0, {{.*}}family = wgmma
// CHECK: bmm.within max 128
// CHECK-NOT: bmm.fused
// CHECK: return
// CPU-LABEL: @the_peaks_of_a_products_runs
// CPU-NOT: bmm.within
func.func @the_peaks_of_a_products_runs(%x: tensor<8192x1024xbf16>, %w: tensor<1024x4096xbf16>) -> tensor<8192x32x128xf32> {
  %p = bmm.matmul %x, %w : tensor<8192x1024xbf16>, tensor<1024x4096xbf16> -> tensor<8192x4096xf32>
  %runs = bmm.reshape %p : tensor<8192x4096xf32> -> tensor<8192x32x128xf32>
  %peaks = bmm.reduce max %runs [2] : tensor<8192x32x128xf32> -> tensor<8192x32xf32>
  %wide = bmm.broadcast %peaks [0, 1] : tensor<8192x32xf32> -> tensor<8192x32x128xf32>
  %y = bmm.pointwise(%runs, %wide) : (tensor<8192x32x128xf32>, tensor<8192x32x128xf32>) -> tensor<8192x32x128xf32> {
  ^bb0(%a: f32, %peak: f32):
    %r = arith.divf %a, %peak : f32
    bmm.yield %r : f32
  }
  return %y : tensor<8192x32x128xf32>
}
