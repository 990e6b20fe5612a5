// RUN: bmm-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{tiles cannot hold 'index'}}
func.func private @element(!tile.ptr<index>)

// -----

// expected-error @+2 {{failed to parse}}
// expected-error @+1 {{expected rows x columns}}
func.func private @three_sizes(!tile.pending<2x64x64xf32>)

// -----

// expected-error @+1 {{a tile has 1 to 4096 rows and columns}}
func.func private @extent(!tile.fragment<8192x8xf32, mma>)

// -----

// expected-error @+1 {{has 2 to 5 dimensions}}
func.func private @map_rank(!tile.tensor_map<64x64xf16, rank = 6>)

// -----

// expected-error @+1 {{of 32, 64 or 128 bytes}}
func.func private @box(!tile.tensor_map<64x128xf16, rank = 2>)

// -----

// expected-error @+1 {{a view has two strides}}
func.func private @view_rank(!tile.view<f32, [1]>)

// -----

// expected-error @+1 {{of at most 16 bytes}}
func.func private @vector(!tile.view<f32, [?, 1], vector = 8>)

// -----

// expected-error @+1 {{either a pitch or a swizzle}}
func.func private @pitch_and_swizzle(!tile.shared<8x64xf16, pitch = 64, swizzle = 128>)

// -----

// expected-error @+1 {{the pitch must hold a line of 64}}
func.func private @pitch(!tile.shared<8x64xf16, pitch = 56>)

// -----

// expected-error @+1 {{needs whole slabs}}
func.func private @slabs(!tile.shared<8x48xf16, swizzle = 64>)

// -----

// expected-error @+1 {{a run is a power of two}}
func.func private @run(!tile.fragment<12x8xf32, fma<3x1>>)

// -----

// expected-error @+1 {{only fma has a step}}
func.func private @step(!tile.fragment<16x8xf32, mma, step = 2>)

// -----

// expected-error @+1 {{dealt to whole warps}}
func.func private @dealt_to_a_part_of_a_warp(!tile.fragment<16x8xf32, dealt<1x4, 48>>)

// -----

// expected-error @+1 {{needs a multiple of 64x8}}
func.func private @blocks(!tile.fragment<32x8xf32, wgmma>)

// -----

// expected-error @+1 {{at most 256 columns}}
func.func private @pending(!tile.pending<64x512xf32>)

// -----

// expected-error @+1 {{a ring has 1 to 4096 stages}}
func.func private @stages(!tile.slot<0>)

// -----

// expected-error @+1 {{a stage holds tiles in shared memory}}
func.func private @stage(!tile.ring<2 x [f32]>)
