// RUN: bmm-opt %s --split-input-file --bmm-fuse --mlir-print-local-scope | FileCheck %s \
// RUN:   --implicit-check-not=bmm.fused
// DEFINE: %{tiles} = bmm-opt %s --split-input-file --bmm-fuse --bmm-schedule=target=sm_90a \
// DEFINE:   --bmm-split --bmm-outline --bmm-to-tiles
// RUN: %{tiles} | bmm-opt --split-input-file | FileCheck %s --check-prefix=TILES

!table = tensor<4096x1x512xbf16>
!x = tensor<8192x512xbf16>
!w = tensor<8x512x1024xbf16>
!y = tensor<8192x1024xbf16>
!half = tensor<8192x512xbf16>

// CHECK-LABEL: @gathered_and_gated
// CHECK: %[[ROWS:.*]] = bmm.fused ins({{.*}}) -> tensor<8192x1xi32>
// CHECK: bmm.fused product({{.*}}) with({{.*}}) groups(%arg3) of rows
// CHECK: bmm.lookup
// CHECK: ^bb0(%{{.*}}: f32, %{{.*}}: f32):
// TILES: tile.cut
// TILES: tile.dot_async
// TILES: tile.copy
func.func @gathered_and_gated(%tokens: !table, %ids: tensor<8192x1xi64>, %w: !w,
                              %ends: tensor<8xi32>) -> !half {
  %x = bmm.pointwise(%tokens, %ids) : (!table, tensor<8192x1xi64>) -> !x {
  ^bb0(%column: tensor<?xbf16>, %id: i64):
    %element = bmm.lookup %column[%id] : tensor<?xbf16>
    bmm.yield %element : bf16
  }
  %y = bmm.grouped_matmul %x, %w groups %ends : !x, !w, tensor<8xi32> -> !y
  %gate = bmm.slice %y at [0, 0] by [1, 1] : !y -> !half
  %value = bmm.slice %y at [0, 512] by [1, 1] : !y -> !half
  %z = bmm.pointwise(%gate, %value) : (!half, !half) -> !half {
  ^bb0(%a: bf16, %b: bf16):
    %r = arith.mulf %a, %b : bf16
    bmm.yield %r : bf16
  }
  return %z : !half
}

// -----

!x = tensor<64x?xbf16>
!y = tensor<?x32xbf16>

// CHECK-LABEL: @groups_of_a_sum
// CHECK: bmm.fused product(%arg0, %arg1) groups(%arg2) of sum
func.func @groups_of_a_sum(%x: !x, %y: !y, %ends: tensor<8xi32>) -> tensor<8x64x32xbf16> {
  %z = bmm.grouped_matmul %x, %y groups %ends : !x, !y, tensor<8xi32> -> tensor<8x64x32xbf16>
  return %z : tensor<8x64x32xbf16>
}

// -----

!x = tensor<16x4096xbf16>
!bytes = tensor<8192x2048xi8>
!codes = tensor<8192x4096xi8>
!blocks = tensor<8192x32x128xi8>
!scales = tensor<8192x32x1xbf16>
!w = tensor<8192x4096xbf16>
!y = tensor<16x8192xbf16>

// CHECK-LABEL: @nibbles_that_are_interleaved
// CHECK: bmm.fused product(%arg0, %{{.*}}) with(
// CHECK-SAME: d2 floordiv 2
// CHECK-SAME: d2 floordiv 128
// TILES: tile.prefetch
// TILES: tile.read {{.*}} remap
// TILES: tile.dot_async {{.*}} from 0
// TILES: tile.dot_async {{.*}} from 64
func.func @nibbles_that_are_interleaved(%x: !x, %packed: !bytes, %scales: !scales) -> !y {
  %zeros = bmm.pointwise() : () -> !codes {
    %zero = arith.constant 0 : i8
    bmm.yield %zero : i8
  }
  %low = bmm.pointwise(%packed) : (!bytes) -> !bytes {
  ^bb0(%byte: i8):
    %mask = arith.constant 15 : i8
    %code = arith.andi %byte, %mask : i8
    bmm.yield %code : i8
  }
  %high = bmm.pointwise(%packed) : (!bytes) -> !bytes {
  ^bb0(%byte: i8):
    %four = arith.constant 4 : i8
    %code = arith.shrui %byte, %four : i8
    bmm.yield %code : i8
  }
  %even = bmm.insert %low into %zeros at [0, 0] by [1, 2] : !bytes into !codes
  %codes = bmm.insert %high into %even at [0, 1] by [1, 2] : !bytes into !codes
  %blocks = bmm.reshape %codes : !codes -> !blocks
  %values = bmm.pointwise(%blocks, %scales) : (!blocks, !scales) -> tensor<8192x32x128xbf16> {
  ^bb0(%code: i8, %scale: bf16):
    %number = arith.uitofp %code : i8 to bf16
    %value = arith.mulf %number, %scale : bf16
    bmm.yield %value : bf16
  }
  %w = bmm.reshape %values : tensor<8192x32x128xbf16> -> !w
  %y = bmm.matmul %x, transposed %w : !x, !w -> !y
  return %y : !y
}

// -----

!rows = tensor<64x128xf32>
!ids = tensor<64x1xi64>

// CHECK-LABEL: @rows_that_are_put_back_and_summed
// CHECK-COUNT-2: bmm.fused {{.*}} -> tensor<64x1xi64>
// CHECK: bmm.update
// CHECK: bmm.fused {{.*}} -> tensor<32x128xf32>
// CHECK-COUNT-2: bmm.lookup
func.func @rows_that_are_put_back_and_summed(%rows: !rows, %ids: !ids) -> tensor<32x128xf32> {
  %zeros = bmm.pointwise() : () -> !rows {
    %zero = arith.constant 0.0 : f32
    bmm.yield %zero : f32
  }
  %sorted = bmm.scatter %rows into %zeros[%ids] : !rows into !rows[!ids]
  %pairs = bmm.reshape %sorted : !rows -> tensor<32x2x128xf32>
  %sums = bmm.reduce add %pairs [1] : tensor<32x2x128xf32> -> tensor<32x128xf32>
  return %sums : tensor<32x128xf32>
}
