// The verifier holds a launch against its kernel. This one fits, and each edit breaks one rule.

// RUN: bmm-opt %s --bmm-lower > /dev/null

// RUN: sed 's/#out]/#input]/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=MAP-OF-AN-INPUT
// MAP-OF-AN-INPUT: error: 'bmm.launch' op passes a tensor map of in0 as out0_map

// RUN: sed 's/#lhs, #rhs/#rhs, #lhs/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=MAPS-EXCHANGED
// MAPS-EXCHANGED: error: 'bmm.launch' op passes a tensor map of rhs as lhs_map

// RUN: sed 's/, #out]/]/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=MAP-MISSING
// MAP-MISSING: error: 'bmm.launch' op has 2 tensor maps, but @k takes 3

// RUN: sed 's/#out]/#other]/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=MAP-OF-ANOTHER-TYPE
// MAP-OF-ANOTHER-TYPE: error: 'bmm.launch' op passes a tensor map of 'bf16' as out0_map, which is of 'f16'

// RUN: sed 's/(%%a, /(/; s/(!t, /(/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=OPERAND-MISSING
// OPERAND-MISSING: error: 'bmm.launch' op has 2 operands, but @k takes 3

// RUN: sed 's/-> !t$/-> (!t, !t)/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=RESULT-TOO-MANY
// RESULT-TOO-MANY: error: 'bmm.launch' op has 2 results, but @k takes 1

// RUN: sed 's/-> !t$/-> tensor<64x64xi8>/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=RESULT-OF-ANOTHER-TYPE
// RESULT-OF-ANOTHER-TYPE: error: 'bmm.launch' op passes a tensor of 'i8' as out0, which is of 'f16'

// RUN: sed 's/scalars = #six/scalars = #two/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=SCALAR-MISSING
// SCALAR-MISSING: error: 'bmm.launch' op has 2 scalars, but @k takes 6

// RUN: sed 's/cluster = 1/cluster = 2/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=OTHER-CLUSTER
// OTHER-CLUSTER: error: 'bmm.launch' op has 2 blocks in a cluster, but @k takes 1

// RUN: sed 's/-> !t$/-> ()/' %s | not bmm-opt 2>&1 | FileCheck %s --check-prefix=NO-SUCH-RESULT
// NO-SUCH-RESULT: error: 'bmm.launch' op has no result 0

// RUN: sed 's/vector = 8, mapped/vector = 4, mapped/' %s | not bmm-opt --bmm-lower 2>&1 | FileCheck %s --check-prefix=ROUTE
// ROUTE: error: 'bmm.kernel' op maps other operands than its schedule moves by TMA

!t = tensor<64x64xf16>
#none = affine_map<() -> ()>
#one = affine_map<() -> (64)>
#two = affine_map<() -> (64, 64)>
#six = affine_map<() -> (64, 64, 64, 64, 64, 64)>
#lhs = #bmm.tensor_map<buffer = 0, element = f16, sizes = #two, strides = #one, box = [64, 64]>
#rhs = #bmm.tensor_map<buffer = 1, element = f16, sizes = #two, strides = #one, box = [64, 64]>
#input = #bmm.tensor_map<buffer = 2, element = f16, sizes = #two, strides = #one, box = [64, 16]>
#out = #bmm.tensor_map<result = 0, element = f16, sizes = #two, strides = #one, box = [64, 16]>
#other = #bmm.tensor_map<result = 0, element = bf16, sizes = #two, strides = #one, box = [64, 16]>

bmm.kernel @k for "sm_90a" #bmm.schedule<family = wgmma, tile = 64x64x64, stages = 2> sizes [?, ?, ?] : i32
    factors [#bmm.access<f16, [?, 0, 1], vector = 1, mapped = true>, #bmm.access<f16, [0, ?, 1], vector = 1, mapped = true>]
    inputs [#bmm.access<f16, [0, 1, 0], vector = 8>]
    outputs [#bmm.access<f16, [?, 1, 0], vector = 8, mapped = true>] {
^bb0(%sum: f32, %unused: f16):
  %0 = arith.truncf %sum : f32 to f16
  bmm.yield %0 : f16
}

func.func @main(%a: !t) {
  bmm.launch @k(%a, %a, %a) {blocks = #one, threads = 160, cluster = 1, shared_bytes = 50000, result_sizes = #none,
                             scalars = #six, tensor_maps = [#lhs, #rhs, #out]} : (!t, !t, !t) -> !t
  return
}
