// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=sm_90a | FileCheck %s
// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=sm_80 | FileCheck %s --check-prefix=SM80 --implicit-check-not=wgmma --implicit-check-not=cluster
// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=sm_70 | FileCheck %s --check-prefix=SM70 --implicit-check-not=mma
// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=cpu | FileCheck %s --check-prefix=CPU
// RUN: not bmm-opt %s --bmm-schedule=target=gfx90a 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not bmm-opt %s --bmm-schedule 2>&1 | FileCheck %s --check-prefix=NONE

// UNKNOWN: error: unknown target 'gfx90a'; the targets are cpu, sm_90a
// NONE: error: no target; pass one

// CHECK: bmm.target = #bmm.target<name = "sm_90a">
// CHECK-LABEL: @large
// CHECK: family = wgmma
// CHECK-NOT: split
// SM80: family = mma
// SM70: family = simt
// CPU: family = cpu
func.func @large(%a: tensor<6144x6144xbf16>, %b: tensor<6144x6144xbf16>) -> tensor<6144x6144xbf16> {
  %0 = bmm.matmul %a, %b : tensor<6144x6144xbf16>, tensor<6144x6144xbf16> -> tensor<6144x6144xbf16>
  return %0 : tensor<6144x6144xbf16>
}

// CHECK-LABEL: @long_k
// CHECK: family = wgmma{{.*}}split =
func.func @long_k(%a: tensor<192x100000xf16>, %b: tensor<100000x192xf16>) -> tensor<192x192xf16> {
  %0 = bmm.matmul %a, %b : tensor<192x100000xf16>, tensor<100000x192xf16> -> tensor<192x192xf16>
  return %0 : tensor<192x192xf16>
}

// CHECK-LABEL: @f32_means_f32
// CHECK: family = simt
func.func @f32_means_f32(%a: tensor<3072x3072xf32>, %b: tensor<3072x3072xf32>) -> tensor<3072x3072xf32> {
  %0 = bmm.matmul %a, %b : tensor<3072x3072xf32>, tensor<3072x3072xf32> -> tensor<3072x3072xf32>
  return %0 : tensor<3072x3072xf32>
}

// CHECK-LABEL: @tf32
// CHECK: family = wgmma{{.*}}repack = rhs
func.func @tf32(%a: tensor<3072x3072xf32>, %b: tensor<3072x3072xf32>) -> tensor<3072x3072xf32> {
  %0 = bmm.matmul %a, %b precision<tf32> : tensor<3072x3072xf32>, tensor<3072x3072xf32> -> tensor<3072x3072xf32>
  return %0 : tensor<3072x3072xf32>
}

// CHECK-LABEL: @unaligned_pointer
// CHECK: family = wgmma{{.*}}repack = lhs
func.func @unaligned_pointer(%a: tensor<6144x6144xf16> {bmm.align = 2}, %b: tensor<6144x6144xf16>) -> tensor<6144x6144xf16> {
  %0 = bmm.matmul %a, %b : tensor<6144x6144xf16>, tensor<6144x6144xf16> -> tensor<6144x6144xf16>
  return %0 : tensor<6144x6144xf16>
}

// CHECK-LABEL: @dot
// CHECK: family = stream{{.*}}split =
func.func @dot(%a: tensor<1x10000000xf32>, %b: tensor<10000000x1xf32>) -> tensor<1x1xf32> {
  %0 = bmm.matmul %a, %b : tensor<1x10000000xf32>, tensor<10000000x1xf32> -> tensor<1x1xf32>
  return %0 : tensor<1x1xf32>
}

// CHECK-LABEL: @tiny
// CHECK: family = stream
func.func @tiny(%a: tensor<500000x2x2xf16>, %b: tensor<500000x2x2xf16>) -> tensor<500000x2x2xf16> {
  %0 = bmm.batch_matmul %a, %b : tensor<500000x2x2xf16>, tensor<500000x2x2xf16> -> tensor<500000x2x2xf16>
  return %0 : tensor<500000x2x2xf16>
}

// CHECK-LABEL: @dynamic
// CHECK: #bmm.schedule
func.func @dynamic(%a: tensor<?x?x?xf16>, %b: tensor<?x?x?xf16>) -> tensor<?x?x?xf16> {
  %0 = bmm.batch_matmul %a, %b : tensor<?x?x?xf16>, tensor<?x?x?xf16> -> tensor<?x?x?xf16>
  return %0 : tensor<?x?x?xf16>
}

// CHECK-LABEL: @ragged_last_wave
// CHECK: stream_k = true
func.func @ragged_last_wave(%a: tensor<3584x32768xbf16>, %b: tensor<32768x2816xbf16>) -> tensor<3584x2816xbf16> {
  %0 = bmm.matmul %a, %b : tensor<3584x32768xbf16>, tensor<32768x2816xbf16> -> tensor<3584x2816xbf16>
  return %0 : tensor<3584x2816xbf16>
}
