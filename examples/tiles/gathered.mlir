// x[rows] @ w, with a scale for each column and each 64 elements of K. Threads
// gather the rows, and each stage carries its scales beside the two factors.
//
//   bmm-run examples/tiles/gathered.mlir --target=sm_90a [--interpret]

!map = !tile.tensor_map<64x64xf16, rank = 2>
!tile = !tile.shared<64x64xf16, swizzle = 128>
!scales = !tile.shared<1x64xf32, pitch = 64>
!ring = !tile.ring<2 x [!tile, !tile, !scales]>
!slot = !tile.slot<2>
!x = !tile.view<f16, [?, 1], vector = 8>
!rows = !tile.view<i32, [1, 0]>
!wide = !tile.view<f32, [64, 1], vector = 4>
!sums = !tile.fragment<64x64xf32, wgmma>
!row = !tile.fragment<1x64xf32, wgmma>
!pending = !tile.pending<64x64xf32>

tile.kernel @gathered for "sm_90a" warps 5 (
    %w_map: !map, %x: !tile.ptr<f16>, %rows: !tile.ptr<i32>, %w: !tile.ptr<f16>,
    %scales: !tile.ptr<f32>, %out: !tile.ptr<f32>, %tokens: i32, %m: i32, %steps: i32) {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c64 = arith.constant 64 : i32
  %block = tile.position cluster
  %top = arith.muli %block, %c64 : i32
  %ring = tile.ring at 0 barriers 34816 writers 2 readers 4 : !ring
  %first = tile.slot : !slot
  tile.elect warp 4 {
    tile.init %ring : !ring
  }
  tile.sync block
  tile.await_predecessor

  tile.role "consumer" warps 4 {
    %zero = arith.constant 0.0 : f32
    %none = tile.splat %zero : !sums
    %end:2 = scf.for %step = %c0 to %steps step %c1 iter_args(%slot = %first, %sums = %none)
        -> (!slot, !sums) : i32 {
      tile.await %ring[%slot] : !ring
      %lhs, %rhs, %carried = tile.stage %ring[%slot] : !ring
      %begun = tile.dot_async %lhs[%c0], %rhs[%c0] : !tile, !tile -> !pending
      %factors = tile.read %carried[%c0, %c0] : !scales -> !row
      %part = tile.wait pending 0 for %begun : !pending
      tile.release %ring[%slot] : !ring
      %more = tile.map(%part, %factors, %sums) : (!sums, !row, !sums) -> !sums {
      ^bb0(%term: f32, %factor: f32, %sum: f32):
        %new = math.fma %term, %factor, %sum : f32
        tile.yield %new : f32
      }
      %next = tile.advance %slot : !slot
      scf.yield %next, %more : !slot, !sums
    }
    %out_view = tile.view %out[%c0] %m x %c64 : !wide
    tile.store %end#1, %out_view[%top, %c0] : !sums -> !wide
  }

  tile.role "producer" warps 1 {
    %k = arith.muli %steps, %c64 : i32
    %x_view = tile.view %x[%c0] %tokens x %k strides(%k : i32) : !x
    %rows_view = tile.view %rows[%c0] %m x %c1 : !rows
    %scales_view = tile.view %scales[%c0] %steps x %c64 : !wide
    %x_loader = tile.loader %x_view[%top, %c0] gather %rows_view : !rows
        warps 1 width 8 : !x -> !tile
    %scales_loader = tile.loader %scales_view[%c0, %c0] down warps 1 width 4 : !wide -> !scales
    %end = scf.for %step = %c0 to %steps step %c1 iter_args(%slot = %first) -> !slot : i32 {
      %full = tile.acquire %ring[%slot] : !ring
      %lhs, %rhs, %carried = tile.stage %ring[%slot] : !ring
      tile.elect warp 4 {
        %depth = arith.muli %step, %c64 : i32
        tile.arrive %full bytes 8192
        tile.tma_load %w_map[%c0, %depth] into %rhs[%c0, %c0] on %full : !map -> !tile
      }
      tile.copy %x_loader[%step of %steps] into %lhs : !tile
      tile.copy %scales_loader[%step of %steps] into %carried : !scales
      tile.arrive %full copies
      %next = tile.advance %slot : !slot
      scf.yield %next : !slot
    }
  }
}

func.func @main(%x: tensor<50x320xf16>, %rows: tensor<100xi32>, %w: tensor<320x64xf16>,
                %scales: tensor<5x64xf32>) -> tensor<100x64xf32> {
  %out = bmm.launch @gathered(%x, %rows, %w, %scales) {
    blocks = affine_map<() -> (2)>, threads = 160, cluster = 1, shared_bytes = 34848,
    scalars = affine_map<() -> (50, 100, 5)>, result_sizes = affine_map<() -> ()>,
    tensor_maps = [#bmm.tensor_map<buffer = 2, element = f16, sizes = affine_map<() -> (64, 320)>,
                                   strides = affine_map<() -> (64)>, box = [64, 64]>]
  } : (tensor<50x320xf16>, tensor<100xi32>, tensor<320x64xf16>, tensor<5x64xf32>)
      -> tensor<100x64xf32>
  return %out : tensor<100x64xf32>
}
