// softmax(q @ k.T) @ v, as a hand-written kernel of two chained products. A
// block takes 64 queries, and the scores never leave its registers.
//
//   bmm-run examples/tiles/attention.mlir --target=sm_90a --check [--interpret]

!map = !tile.tensor_map<64x64xf16, rank = 2>
!tile = !tile.shared<64x64xf16, swizzle = 128>
!keys = !tile.shared<64x64xf16, transposed = true, swizzle = 128>
!ring = !tile.ring<2 x [!keys, !tile]>
!slot = !tile.slot<2>
!view = !tile.view<f16, [64, 1], vector = 8>
!sums = !tile.fragment<64x64xf32, wgmma>
!half = !tile.fragment<64x64xf16, wgmma>
!rows = !tile.fragment<64x1xf32, wgmma>
!pending = !tile.pending<64x64xf32>

tile.kernel @attention for "sm_90a" warps 5 (
    %k_map: !map, %v_map: !map, %q: !tile.ptr<f16>, %k: !tile.ptr<f16>, %v: !tile.ptr<f16>,
    %out: !tile.ptr<f16>, %queries: i32, %keys: i32) {
  %c0 = arith.constant 0 : i32
  %c64 = arith.constant 64 : i32
  %ring = tile.ring at 0 barriers 32768 readers 4 : !ring
  %first = tile.slot : !slot
  tile.elect warp 4 {
    tile.init %ring : !ring
  }
  tile.sync block
  tile.await_predecessor

  tile.role "consumer" warps 4 {
    %block = tile.position cluster
    %row = arith.muli %block, %c64 : i32
    %q_view = tile.view %q[%c0] %queries x %c64 : !view
    %own = tile.load %q_view[%row, %c0] : !view -> !half

    %zero = arith.constant 0.0 : f32
    %lowest = arith.constant 0xFF800000 : f32
    %no_top = tile.splat %lowest : !rows
    %no_total = tile.splat %zero : !rows
    %no_sums = tile.splat %zero : !sums
    %end:4 = scf.for %key = %c0 to %keys step %c64
        iter_args(%slot = %first, %top = %no_top, %total = %no_total, %sums = %no_sums)
        -> (!slot, !rows, !rows, !sums) : i32 {
      tile.await %ring[%slot] : !ring
      %k_tile, %v_tile = tile.stage %ring[%slot] : !ring
      %qk = tile.dot_async %own[%c0], %k_tile[%c0] : !half, !keys -> !pending
      %all = tile.wait pending 0 for %qk : !pending
      %left = arith.subi %keys, %key : i32
      %scores = tile.mask %all keep %left dimension 1 else %lowest : !sums

      // What was summed under a lower maximum shrinks to fit the new one.
      %highest = tile.reduce max %scores : !sums -> !rows
      %new_top, %shrink = tile.map(%top, %highest) : (!rows, !rows) -> (!rows, !rows) {
      ^bb0(%old: f32, %here: f32):
        %new = arith.maximumf %old, %here : f32
        %drop = arith.subf %old, %new : f32
        %factor = math.exp %drop : f32
        tile.yield %new, %factor : f32, f32
      }
      %weights, %rounded, %shrunk = tile.map(%scores, %new_top, %sums, %shrink)
          : (!sums, !rows, !sums, !rows) -> (!sums, !half, !sums) {
      ^bb0(%score: f32, %most: f32, %sum: f32, %factor: f32):
        %below = arith.subf %score, %most : f32
        %weight = math.exp %below : f32
        %short = arith.truncf %weight : f32 to f16
        %less = arith.mulf %sum, %factor : f32
        tile.yield %weight, %short, %less : f32, f16, f32
      }
      %begun = tile.begin %shrunk : !pending
      %pv = tile.dot_async %rounded[%c0], %v_tile[%c0] plus %begun : !half, !tile -> !pending

      %added = tile.reduce add %weights : !sums -> !rows
      %new_total = tile.map(%total, %shrink, %added) : (!rows, !rows, !rows) -> !rows {
      ^bb0(%old: f32, %factor: f32, %more: f32):
        %new = math.fma %old, %factor, %more : f32
        tile.yield %new : f32
      }
      %new_sums = tile.wait pending 0 for %pv : !pending
      tile.release %ring[%slot] : !ring
      %next = tile.advance %slot : !slot
      scf.yield %next, %new_top, %new_total, %new_sums : !slot, !rows, !rows, !sums
    }

    %result = tile.map(%end#3, %end#2) : (!sums, !rows) -> !half {
    ^bb0(%sum: f32, %total: f32):
      %mean = arith.divf %sum, %total : f32
      %short = arith.truncf %mean : f32 to f16
      tile.yield %short : f16
    }
    %out_view = tile.view %out[%c0] %queries x %c64 : !view
    tile.store %result, %out_view[%row, %c0] : !half -> !view
  }

  tile.role "producer" warps 1 {
    tile.elect warp 4 {
      %end = scf.for %key = %c0 to %keys step %c64 iter_args(%slot = %first) -> !slot : i32 {
        %full = tile.acquire %ring[%slot] : !ring
        tile.arrive %full bytes 16384
        %k_tile, %v_tile = tile.stage %ring[%slot] : !ring
        tile.tma_load %k_map[%c0, %key] into %k_tile[%c0, %c0] on %full : !map -> !keys
        tile.tma_load %v_map[%c0, %key] into %v_tile[%c0, %c0] on %full : !map -> !tile
        %next = tile.advance %slot : !slot
        scf.yield %next : !slot
      }
    }
  }
}

#sizes = affine_map<() -> (64, 300)>
#strides = affine_map<() -> (64)>

func.func @main(%q: tensor<200x64xf16>, %k: tensor<300x64xf16>, %v: tensor<300x64xf16>)
    -> tensor<200x64xf16> {
  %out = bmm.launch @attention(%q, %k, %v) {
    blocks = affine_map<() -> (4)>, threads = 160, cluster = 1, shared_bytes = 32800,
    scalars = affine_map<() -> (200, 300)>, result_sizes = affine_map<() -> ()>,
    tensor_maps = [
      #bmm.tensor_map<buffer = 1, element = f16, sizes = #sizes, strides = #strides, box = [64, 64]>,
      #bmm.tensor_map<buffer = 2, element = f16, sizes = #sizes, strides = #strides, box = [64, 64]>]
  } : (tensor<200x64xf16>, tensor<300x64xf16>, tensor<300x64xf16>) -> tensor<200x64xf16>
  return %out : tensor<200x64xf16>
}

// What --check compares it with.
func.func private @reference(%q: tensor<200x64xf16>, %k: tensor<300x64xf16>, %v: tensor<300x64xf16>)
    -> tensor<200x64xf16> {
  %scores = bmm.matmul %q, transposed %k
      : tensor<200x64xf16>, tensor<300x64xf16> -> tensor<200x300xf32>
  %top = bmm.reduce max %scores [1] : tensor<200x300xf32> -> tensor<200xf32>
  %tops = bmm.reshape %top : tensor<200xf32> -> tensor<200x1xf32>
  %weights = bmm.pointwise(%scores, %tops)
      : (tensor<200x300xf32>, tensor<200x1xf32>) -> tensor<200x300xf16> {
  ^bb0(%score: f32, %most: f32):
    %below = arith.subf %score, %most : f32
    %weight = math.exp %below : f32
    %short = arith.truncf %weight : f32 to f16
    bmm.yield %short : f16
  }
  %total = bmm.reduce add %weights [1] : tensor<200x300xf16> -> tensor<200xf32>
  %totals = bmm.reshape %total : tensor<200xf32> -> tensor<200x1xf32>
  %sums = bmm.matmul %weights, %v : tensor<200x300xf16>, tensor<300x64xf16> -> tensor<200x64xf32>
  %out = bmm.pointwise(%sums, %totals)
      : (tensor<200x64xf32>, tensor<200x1xf32>) -> tensor<200x64xf16> {
  ^bb0(%sum: f32, %all: f32):
    %mean = arith.divf %sum, %all : f32
    %short = arith.truncf %mean : f32 to f16
    bmm.yield %short : f16
  }
  return %out : tensor<200x64xf16>
}
