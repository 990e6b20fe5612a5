// RUN: bmm-opt %s --bmm-fuse --bmm-schedule='target=sm_70 matmul=auto' | FileCheck %s --check-prefixes=CHECK,LIBRARY
// RUN: bmm-opt %s --bmm-fuse --bmm-schedule='target=sm_90a matmul=cublas' | FileCheck %s --check-prefixes=CHECK,LIBRARY
// RUN: bmm-opt %s --bmm-fuse --bmm-schedule='target=sm_70 matmul=generated' | FileCheck %s --implicit-check-not=cublas
// RUN: not bmm-opt %s --bmm-schedule='target=cpu matmul=mkl' 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: error: {{.*}}, not 'mkl'

// We have no kernel for Volta's tensor cores.
// CHECK-LABEL: @large
// LIBRARY: family = cublas
func.func @large(%a: tensor<6144x6144xf16>) -> tensor<6144x6144xf16> {
  %0 = bmm.matmul %a, %a : tensor<6144x6144xf16>, tensor<6144x6144xf16> -> tensor<6144x6144xf16>
  return %0 : tensor<6144x6144xf16>
}
