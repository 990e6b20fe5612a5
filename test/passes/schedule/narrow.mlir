// RUN: bmm-opt %s --bmm-fuse --bmm-schedule=target=sm_90a | FileCheck %s --check-prefix=FREE
// RUN: bmm-opt %s --bmm-fuse --bmm-schedule='target=sm_90a split-k=false' | FileCheck %s --check-prefix=WHOLE
// RUN: bmm-opt %s --bmm-fuse --bmm-schedule='target=sm_90a bucket-rows' | FileCheck %s --check-prefix=BUCKET

// FREE-LABEL: @long_sum
// FREE: {{split = |cluster = 1x1x}}
// WHOLE-LABEL: @long_sum
// WHOLE-NOT: {{split = |cluster = 1x1x|stream_k}}
// WHOLE: return
func.func @long_sum(%a: tensor<64x65536xf16>, %b: tensor<65536x64xf16>) -> tensor<64x64xf16> {
  %c = bmm.matmul %a, %b : tensor<64x65536xf16>, tensor<65536x64xf16> -> tensor<64x64xf16>
  return %c : tensor<64x64xf16>
}

// BUCKET-LABEL: @one_bucket
// BUCKET: schedule [[SCHEDULE:#bmm.schedule<[^>]*>]]
// BUCKET: schedule [[SCHEDULE]]
func.func @one_bucket(%a: tensor<17x4096xf16>, %b: tensor<64x4096xf16>, %w: tensor<4096x4096xf16>)
    -> (tensor<17x4096xf16>, tensor<64x4096xf16>) {
  %c = bmm.matmul %a, %w : tensor<17x4096xf16>, tensor<4096x4096xf16> -> tensor<17x4096xf16>
  %d = bmm.matmul %b, %w : tensor<64x4096xf16>, tensor<4096x4096xf16> -> tensor<64x4096xf16>
  return %c, %d : tensor<17x4096xf16>, tensor<64x4096xf16>
}
