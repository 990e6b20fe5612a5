// RUN: bmm-opt %s --bmm-fuse --canonicalize --split-input-file | FileCheck %s

!rows = tensor<2000x64xf32>
!ids = tensor<2000x1xi64>
!table = tensor<300x64xf32>
module attributes {bmm.target = #bmm.target<name = "sm_90a">} {
// CHECK-LABEL: @a_gpu_needs_no_zeros
// CHECK-NOT: bmm.fused
// CHECK: bmm.allocate
// CHECK: bmm.update add {{.*}} afresh(0.000000e+00 : f32)
// CHECK-NOT: bmm.fused
func.func @a_gpu_needs_no_zeros(%rows: !rows, %ids: !ids) -> !table {
  %zeros = bmm.pointwise() : () -> !table {
    %zero = arith.constant 0.0 : f32
    bmm.yield %zero : f32
  }
  %y = bmm.scatter add %rows into %zeros[%ids] : !rows into !table[!ids]
  return %y : !table
}
}

// -----

!rows = tensor<2000x64xf32>
!ids = tensor<2000x1xi64>
!table = tensor<300x64xf32>
!square = tensor<64x64xf32>
// CHECK-LABEL: @updates_go_into_the_summand
// CHECK: bmm.fused product
// CHECK: bmm.fused
// CHECK-NOT: bmm.fused
// CHECK: bmm.update add %
// CHECK-NOT: bmm.fused
func.func @updates_go_into_the_summand(%rows: !rows, %ids: !ids, %x: !table, %w: !square) -> !table {
  %zeros = bmm.pointwise() : () -> !table {
    %zero = arith.constant 0.0 : f32
    bmm.yield %zero : f32
  }
  %s = bmm.scatter add %rows into %zeros[%ids] : !rows into !table[!ids]
  %p = bmm.matmul %x, %w : !table, !square -> !table
  %y = bmm.pointwise(%s, %p) : (!table, !table) -> !table {
  ^bb0(%a: f32, %b: f32):
    %z = arith.addf %a, %b : f32
    bmm.yield %z : f32
  }
  return %y : !table
}

// -----

!rows = tensor<2000x64xf32>
!ids = tensor<2000x1xi64>
!table = tensor<300x64xf32>
// CHECK-LABEL: @or_into_an_argument
// CHECK: bmm.fused ins(%arg0, %arg1, %arg2)
// CHECK: bmm.update add %
// CHECK-NOT: bmm.fused
func.func @or_into_an_argument(%rows: !rows, %ids: !ids, %x: !table) -> !table {
  %zeros = bmm.pointwise() : () -> !table {
    %zero = arith.constant 0.0 : f32
    bmm.yield %zero : f32
  }
  %s = bmm.scatter add %rows into %zeros[%ids] : !rows into !table[!ids]
  %y = bmm.pointwise(%x, %s) : (!table, !table) -> !table {
  ^bb0(%a: f32, %b: f32):
    %z = arith.addf %a, %b : f32
    bmm.yield %z : f32
  }
  return %y : !table
}
