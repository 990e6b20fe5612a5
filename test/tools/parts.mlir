// Ops with parts mean what their kernels compute, and open again as bytecode.
// RUN: bmm-opt %s --emit-bytecode | bmm-opt > %t && bmm-opt %s | diff - %t
// RUN: bmm-opt %s --emit-bytecode --emit-bytecode-version=5 | bmm-opt | diff - %t
// RUN: bmm-run %s --entry=sums --target=sm_90a --interpret --check
// RUN: bmm-run %s --entry=rows --target=sm_90a --interpret --check
// RUN: sed 's/step = 64>/step = 32>/' %s | not bmm-opt --bmm-schedule=target=sm_90a 2>&1 | FileCheck %s --check-prefix=COUNT
// RUN: sed 's/step = 64>/step = 60>/' %s | not bmm-opt --bmm-schedule=target=sm_90a 2>&1 | FileCheck %s --check-prefix=SPAN
// RUN: sed 's/step = 64,/step = 80,/' %s | not bmm-opt --bmm-schedule=target=sm_90a 2>&1 | FileCheck %s --check-prefix=STEP
// RUN: sed 's/of = .2./of = [1]/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=SUM
// RUN: sed 's/of = .1./of = [0]/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=ACROSS
// RUN: sed 's/-> (m, k)>/-> (p, k)>/; s/<2x8x/<8x8x/; s/<4x8x/<8x8x/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=OPERAND
// RUN: sed 's/step = 64>/step = 0>/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=ZERO

// COUNT: dimension 0 of the result is 4, but should be 7
// SPAN: a block does not hold just one part of a reduction
// STEP: a part of K is a whole number of steps
// SUM: parts of a sum are those of the summed loop
// ACROSS: belong to one result, which alone yields a bmm.across of their loops
// OPERAND: an operand follows no loop of parts
// ZERO: parts need a step from 1

#a = affine_map<(m, n, k, p) -> (m, k)>
#b = affine_map<(m, n, k, p) -> (k, n)>
#parts = affine_map<(m, n, k, p) -> (p, m, n)>
#each = affine_map<(m, n, p) -> (p, m, n)>
#wgmma = #bmm.schedule<family = wgmma, tile = 64x64x64, stages = 4>
!weights = tensor<136x16xf16>
!parts = tensor<2x8x16xf32>

func.func @sums(%x: tensor<8x136xf16>, %g: !weights, %u: !weights) -> (!parts, tensor<8x16xf32>) {
  %0:2 = bmm.fused product(%x, %g, %u) parts [#bmm.parts<of = [2], step = 64, most = 2>] schedule #wgmma
      maps [#a, #b, #b, #parts, #parts] : (tensor<8x136xf16>, !weights, !weights) -> (!parts, !parts) {
  ^bb0(%gate: f32, %up: f32):
    bmm.yield %gate, %up : f32, f32
  }
  %1 = bmm.fused product(%0#0, %0#1) each maps [#each, #each, affine_map<(m, n, p) -> (m, n)>]
      : (!parts, !parts) -> tensor<8x16xf32> {
  ^bb0(%gate: f32, %up: f32):
    %y = arith.subf %gate, %up : f32
    bmm.yield %y : f32
  }
  return %0#0, %1 : !parts, tensor<8x16xf32>
}

func.func @rows(%a: tensor<8x64xf16>, %b: tensor<64x200xf16>) -> tensor<4x8xf32> {
  %0 = bmm.fused product(%a, %b) parts [#bmm.parts<of = [1], step = 64>] schedule #wgmma
      maps [#a, #b, affine_map<(m, n, k, p) -> (p, m)>]
      : (tensor<8x64xf16>, tensor<64x200xf16>) -> tensor<4x8xf32> {
  ^bb0(%sum: f32):
    %peak = bmm.across max [1] %sum : f32
    bmm.yield %peak : f32
  }
  return %0 : tensor<4x8xf32>
}
