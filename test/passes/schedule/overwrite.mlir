// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=sm_90a | FileCheck %s
// RUN: bmm-run %s --target=cpu --check | FileCheck %s --check-prefix=RUNS

// RUNS: result 0 matches

!x = tensor<256x8xf32>
!w = tensor<8x2000xf32>
!y = tensor<256x2000xf32>

// CHECK-LABEL: @main
// CHECK: %[[PRODUCT:.*]] = bmm.fused product
// CHECK: %[[ROWS:.*]] = bmm.fused ins(%[[PRODUCT]])
// CHECK: bmm.place %[[ROWS]] in %[[PRODUCT]]
func.func @main(%x: !x, %w: !w) -> !y {
  %product = bmm.matmul %x, %w : !x, !w -> !y
  %y = bmm.composite "softmax"(%product) dims [1] : (!y) -> (!y)
  return %y : !y
}

// CHECK-LABEL: @an_input_that_is_read_again
// CHECK-NOT: bmm.place
func.func @an_input_that_is_read_again(%x: !x, %w: !w) -> (!y, !y) {
  %product = bmm.matmul %x, %w : !x, !w -> !y
  %y = bmm.composite "softmax"(%product) dims [1] : (!y) -> (!y)
  return %y, %product : !y, !y
}

// CHECK-LABEL: @an_argument
// CHECK-NOT: bmm.place
func.func @an_argument(%x: !y) -> !y {
  %y = bmm.composite "softmax"(%x) dims [1] : (!y) -> (!y)
  return %y : !y
}
