"""Every family computes exactly the integer product, in every layout."""

import itertools
import random

import pytest
import torch
from programs import ELEMENTS, check_layer, check_product, integers, poison, product
from schedules import CPU, MMA, SIMT, STREAM, WGMMA, schedule

import bmm_jit
from bmm_jit import _ir

f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
ORDERS = list(itertools.product(["", "transposed"], repeat=2))


def operands(sizes, dtype, device, lhs="", rhs=""):
    batch, m, n, k = sizes
    return integers((batch, m, k), dtype, device, lhs), integers((batch, k, n), dtype, device, rhs)


@pytest.mark.hopper
@pytest.mark.parametrize("n", [264, 268])
@pytest.mark.parametrize(
    "chosen", [*(schedule("wgmma", x) for x in WGMMA), *(schedule("mma", x) for x in MMA)]
)
def test_lanes_share_the_loads_of_aligned_inputs(chosen, n):
    a, b = operands((2, 131, n, 200), f16, "cuda", rhs="transposed")
    half, wide = (torch.randint(-999, 999, (2, 131, n), device="cuda").to(x) for x in (f16, f32))
    f = _ir.Function()
    x, y, *inputs = (f.argument(x.shape, ELEMENTS[x.dtype]) for x in (a, b, half, wide))
    total = f.pointwise(
        [f.matmul(x, y, "f32"), *inputs], half.shape, lambda _, v: v[0] + v[1].to("f32") - v[2]
    )
    result = bmm_jit.compile(f.finish([total]), schedule=chosen)(a, b, half, wide)
    assert torch.equal(result, (a.double() @ b.double() + half - wide).float())


@pytest.mark.hopper
@pytest.mark.parametrize(("lhs", "rhs"), ORDERS)
@pytest.mark.parametrize("fields", WGMMA)
def test_wgmma(fields, lhs, rhs):
    chosen = schedule("wgmma", fields)
    # More tiles than multiprocessors, then tails on every side with an unaligned output.
    check_product(*operands((5, 1160, 1288, 328), bf16, "cuda", lhs, rhs), schedule=chosen)
    a, b = operands((2, 131, 277, 203), f16, "cuda", f"{lhs} padded", f"{rhs} padded")
    check_layer(a, b, schedule=chosen)


@pytest.mark.hopper
@pytest.mark.parametrize("k", [8, 136, 256, 520])
@pytest.mark.parametrize(
    ("fields", "outputs"),
    [
        ("tile = 128x256x64, workers = 2x1x1, stages = 4, cluster = 2x1x1", 1),
        ("tile = 256x80x64, workers = 2x1x1, stages = 3", 2),
    ],
)
def test_outputs_that_leave_during_the_next_tile(fields, outputs, k):
    # A tile has fewer steps than chunks, as many, or more. Blocks have up to four tiles.
    a, b = operands((7, 1160, 1288, k), f16, "cuda", rhs="transposed")
    residual = integers((7, 1160, 1288), f16, "cuda")
    f = _ir.Function()
    x, y, z = (f.argument(x.shape, "f16") for x in (a, b, residual))
    plain = f.matmul(x, y, "f16")
    total = f.pointwise([plain, z], residual.shape, lambda _, v: v[0] + v[1])
    program = bmm_jit.compile(
        f.finish([total, plain][:outputs]), schedule=schedule("wgmma", fields)
    )
    poison("cuda")
    results, exact = program(a, b, residual), (a.double() @ b.double()).half()
    expected = exact + residual if outputs == 1 else (exact + residual, exact)
    torch.testing.assert_close(results, expected, rtol=0, atol=0)


@pytest.mark.hopper
@pytest.mark.parametrize(("lhs", "rhs"), [*ORDERS, ("strided", "offset")])
def test_repacking_brings_any_operand_to_wgmma(lhs, rhs):
    chosen = schedule("wgmma", "tile = 64x64x64, stages = 4, repack = both")
    check_layer(*operands((3, 67, 72, 129), bf16, "cuda", lhs, rhs), schedule=chosen)
    chosen = chosen.replace("64x64x64", "64x64x32")
    check_product(
        *operands((3, 67, 72, 129), f32, "cuda", lhs, rhs), "precision<tf32>", schedule=chosen
    )


PORTABLE = [
    *(pytest.param("mma", fields, f16, marks=pytest.mark.gpu) for fields in MMA),
    *(pytest.param("simt", fields, f32, marks=pytest.mark.gpu) for fields in SIMT),
    *(pytest.param("stream", fields, f32, marks=pytest.mark.gpu) for fields in STREAM),
    pytest.param("mma", MMA[0], bf16, marks=pytest.mark.gpu),
    pytest.param("mma", MMA[0] + ", cluster = 1x1x2", bf16, marks=pytest.mark.hopper),
    pytest.param("simt", SIMT[2] + ", cluster = 1x1x4", f32, marks=pytest.mark.hopper),
    pytest.param("simt", SIMT[3] + ", cluster = 1x1x3", f32, marks=pytest.mark.hopper),
    *(pytest.param("simt", SIMT[2], dtype, marks=pytest.mark.gpu) for dtype in (bf16, f64)),
    *(pytest.param("stream", STREAM[2], dtype, marks=pytest.mark.gpu) for dtype in (f16, f64)),
    *(("cpu", fields, f32) for fields in CPU),
    *(("cpu", CPU[0], dtype) for dtype in (f16, bf16, f64)),
]


@pytest.mark.parametrize(("lhs", "rhs"), [*ORDERS, ("strided", "offset")])
@pytest.mark.parametrize(("family", "fields", "dtype"), PORTABLE, ids=str)
def test_families_for_any_strides(family, fields, dtype, lhs, rhs):
    device, chosen = "cpu" if family == "cpu" else "cuda", schedule(family, fields)
    check_product(*operands((2, 136, 152, 1096), dtype, device, lhs, rhs), schedule=chosen)
    check_layer(*operands((3, 131, 77, 203), dtype, device, lhs, rhs), rhs, schedule=chosen)


@pytest.mark.gpu
@pytest.mark.parametrize(("lhs", "rhs"), ORDERS)
def test_unaligned_factors_that_end_near_a_step(lhs, rhs):
    for k in (3, 33, 39, 41, 63, 71, 73):
        a, b = operands((2, 131, 77, k), f16, "cuda", lhs, rhs)
        check_product(a, b, schedule=schedule("mma", MMA[0]))


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["sm_70", "sm_80"])
@pytest.mark.parametrize("dtype", [f16, bf16, f32], ids=str)
def test_code_for_older_gpus(target, dtype):
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("the GPU is older than the target")
    for sizes in [(2, 200, 264, 136), (1, 3, 1000, 4099)]:
        check_layer(*operands(sizes, dtype, "cuda"), target=target)


@pytest.mark.parametrize("seed", range(40))
def test_random_candidates_on_random_problems(device, seed):
    draw = random.Random(seed)
    extents = [1, 2, 3, 7, 8, 16, 17, 63, 64, 65, 128, 129, 200, 256, 520]
    sizes = (draw.choice([1, 1, 2, 5]), *draw.choices(extents, k=3))
    layouts = draw.choices(["", "transposed", "padded", "transposed padded", "strided"], k=2)
    a, b = operands(sizes, draw.choice([f16, bf16, f32]), device, *layouts)
    if draw.random() < 0.3:
        b = b[:1].expand_as(b)
    check_layer(a, b, draw.choice(["", "transposed", "offset"]))
    candidates = bmm_jit.compile(product(a.dtype)).describe(a, b)[0]["candidates"]
    for candidate in draw.choices(candidates, k=3):
        check_product(a, b, schedule=candidate["schedule"])


@pytest.mark.parametrize("sizes", [(0, 4, 5, 6), (3, 0, 5, 6), (3, 4, 0, 6), (3, 2, 3, 0)])
def test_empty_sizes(device, sizes):
    check_layer(*operands(sizes, f32, device))


@pytest.mark.parametrize("batch", [65535, 65537])
def test_batches_beyond_a_grid_dimension(device, batch):
    check_product(*operands((batch, 3, 2, 5), f32, device))


def test_a_small_slice_of_a_huge_storage(device):
    storage = torch.empty((3, 1 << 30 | 8), dtype=f16, device=device)
    a = storage[:, : 64 * 64].view(3, 64, 64).copy_(integers((3, 64, 64), f16, device))
    check_product(a, a)


@pytest.mark.gpu
def test_output_offsets_past_2_to_the_31():
    a, b = operands((512, 8209, 512, 1), f16, "cuda")
    result = bmm_jit.compile(product(f16))(a, b)
    assert torch.equal(result[-2:], a[-2:] * b[-2:])


@pytest.mark.hopper
@pytest.mark.parametrize(
    "chosen",
    [
        schedule("wgmma", "tile = 64x64x64, stages = 2, cluster = 1x1x7"),
        schedule("wgmma", "tile = 64x32x64, stages = 2, cluster = 2x2x1"),
        schedule("mma", MMA[1] + ", cluster = 1x1x4"),
    ],
)
def test_a_block_outlives_its_peers_accesses(chosen):
    # Many short blocks, most of which have nothing to store, and so would leave first.
    a, b = operands((4000, 2, 64, 448), f16, "cuda")
    program, expected = bmm_jit.compile(product(f16), schedule=chosen), a @ b
    assert all(torch.equal(program(a, b), expected) for _ in range(50))


@pytest.mark.hopper
def test_a_cluster_reads_no_sum_before_it_has_landed():
    # Blocks that share a multiprocessor delay each other's stores.
    a, b = operands((1000, 64, 64, 512), f16, "cuda")
    chosen = schedule("wgmma", "tile = 64x64x64, stages = 2, cluster = 1x1x8, swap = true")
    program, expected = bmm_jit.compile(product(f16), schedule=chosen), a @ b
    assert all(torch.equal(program(a, b), expected) for _ in range(300))


@pytest.mark.hopper
@pytest.mark.parametrize("split", ["split = 16", "cluster = 1x1x8"])
def test_split_k_gives_the_same_bits_and_one_rounding(split):
    a = torch.rand(1, 64, 14336, device="cuda").mul(2).sub(1).bfloat16()
    b = torch.rand(1, 14336, 512, device="cuda").mul(2).sub(1).bfloat16()
    chosen = schedule("wgmma", f"tile = 64x64x64, stages = 4, {split}")
    program = bmm_jit.compile(product(bf16), schedule=chosen)
    first, exact = program(a, b), a.double() @ b.double()
    assert all(torch.equal(program(a, b), first) for _ in range(100))
    assert (first - exact).norm() <= 1.01 * (exact.bfloat16() - exact).norm()


@pytest.mark.hopper
@pytest.mark.parametrize("dtype", [f16, f32, f64], ids=str)
def test_a_cluster_sums_tiles_that_are_nearly_empty(dtype):
    # Most threads store nothing, and so are the first to let their peers exit.
    chosen = schedule("simt", "tile = 64x32x16, workers = 16x8x1, stages = 2, cluster = 1x1x3")
    program = bmm_jit.compile(product(dtype), schedule=chosen)
    for sizes in [(33, 4, 3, 65), (1, 65, 2, 65), (2000, 4, 2, 65)]:
        a, b = operands(sizes, dtype, "cuda")
        expected = (a.double() @ b.double()).to(dtype)
        assert all(torch.equal(result, expected) for result in [program(a, b) for _ in range(50)])


@pytest.mark.hopper
@pytest.mark.parametrize(
    ("family", "fields", "dtype"),
    [
        ("wgmma", WGMMA[-2], bf16),
        ("wgmma", WGMMA[-1], f16),
        ("mma", MMA[-1], f16),
        ("simt", SIMT[-1], f32),
    ],
    ids=str,
)
@pytest.mark.parametrize("sizes", [(1, 2304, 2056, 520), (3, 2304, 2056, 8), (1, 3000, 4000, 136)])
def test_stream_k_gives_the_bits_of_whole_tiles(family, fields, dtype, sizes):
    a, b = (torch.randn_like(x) for x in operands(sizes, dtype, "cuda"))
    shared, whole = (
        bmm_jit.compile(product(dtype), schedule=schedule(family, text))
        for text in (fields, fields.replace("stream_k = true", "stream_k = false"))
    )
    expected = whole(a, b)
    assert all(torch.equal(shared(a, b), expected) for _ in range(20))
