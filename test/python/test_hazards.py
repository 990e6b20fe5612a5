"""Kinds of fault that users have reported against other matmul compilers and libraries."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from arena import Call
from graphs import Argument
from programs import check_product, integers, poison, product
from schedules import CPU, MMA, SIMT, STREAM, WGMMA, schedule

import bmm_jit

pytestmark = [
    pytest.mark.usefixtures("fresh_dynamo"),
    pytest.mark.filterwarnings("error:bmm_jit leaves these ops"),
]
f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64


def assert_same(result, expected):
    torch.testing.assert_close(result, expected, rtol=0, atol=0, equal_nan=True, check_stride=True)


def compiled(function, **options):
    return torch.compile(function, backend="bmm", dynamic=False, options=options)


def on(family, fields, dtype=f32):
    """The parameters `device, chosen, dtype` for a schedule."""
    hopper = family == "wgmma" or "cluster" in fields
    marks = () if family == "cpu" else pytest.mark.hopper if hopper else pytest.mark.gpu
    device = "cpu" if family == "cpu" else "cuda"
    return pytest.param(
        device, schedule(family, fields), dtype, marks=marks, id=f"{family} {fields}"
    )


FAMILIES = [on("cpu", CPU[1]), on("mma", MMA[0], f16), on("simt", SIMT[0]), on("stream", STREAM[0])]
SPLITS = [
    on("cpu", CPU[2]),
    on("wgmma", WGMMA[8], bf16),
    on("wgmma", WGMMA[9], bf16),
    on("wgmma", WGMMA[10], bf16),
    on("mma", MMA[2], f16),
    on("mma", MMA[0] + ", cluster = 1x1x2", f16),
    on("simt", SIMT[1]),
    on("simt", SIMT[0] + ", cluster = 1x1x4"),
    on("stream", STREAM[2] + ", split = 2"),
]
STREAM_K = [on("wgmma", WGMMA[11], bf16), on("mma", MMA[3], f16), on("simt", SIMT[3])]


# Strides, views and sizes.


@pytest.mark.parametrize("dtype", [f32, bf16], ids=str)
def test_an_odd_size_in_a_padded_stride(device, dtype):
    a = integers((1, 2048, 1024), dtype, device).mT
    b = torch.full((1, 2048, 7920), torch.nan, dtype=dtype, device=device)[..., :1953]
    check_product(a, b.copy_(integers(b.shape, dtype, device)))


VIEWS = [
    lambda x: x[:1600].view(40, 40),
    lambda x: x[1:1601].view(40, 40),
    lambda x: x[:1600].view(40, 40).T,
    lambda x: x[4:3204].view(40, 80)[:, ::2],
    lambda x: x[:1640].view(40, 41)[:, 1:],
    lambda x: x[:40].expand(40, 40),
    lambda x: x[3].expand(40, 40),
    lambda x: x[:79].unfold(0, 40, 1),
    lambda x: x[:352].unfold(0, 40, 8),
]


@pytest.mark.parametrize("front_end", [compiled, bmm_jit.jit], ids=["compile", "jit"])
def test_any_view_may_follow_any_other(device, front_end, counted):
    def function(a, b, c):
        return (a @ b).relu() - c

    run, storage = front_end(function), integers((1, 3300), f16, device)[0]
    views = [view(storage) for view in VIEWS]
    turns = [views[index : index + 3] for index in range(len(views) - 2)]
    with torch._dynamo.config.patch(recompile_limit=len(turns)):
        for inputs in turns * 2:
            assert_same(run(*inputs), function(*inputs))
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (2 * len(turns), 0)


def test_output_offsets_past_2_to_the_31_on_the_cpu():
    a, b = integers((512, 8209, 1), f16, "cpu"), integers((512, 1, 512), f16, "cpu")
    result = bmm_jit.compile(product(f16))(a, b)
    assert torch.equal(result[[0, 255, -2, -1]], (a[[0, 255, -2, -1]] * b[[0, 255, -2, -1]]))


@pytest.mark.parametrize(("device", "chosen", "dtype"), [*FAMILIES, *SPLITS])
def test_batches_at_the_limit_of_a_grid_dimension(device, chosen, dtype):
    for batch in (65535, 65536):
        # The product of two small draws is quicker than one large draw.
        signs = integers((batch, 1, 1), dtype, device)
        a, b = (signs * integers((1, rows, 136), dtype, device) for rows in (2, 3))
        check_product(a, b.mT, schedule=chosen)


@pytest.mark.parametrize("dtype", [f32, bf16], ids=str)
def test_tails_write_nothing_outside(device, dtype):
    a, b = integers((1, 1000, 1001), dtype, "cpu"), integers((1, 1001, 999), dtype, "cpu")
    expected = [(a.double() @ b.double()).to(dtype)]
    call = Call(product(dtype), [Argument.of(a), Argument.of(b)], device)
    assert_same(call.run(expected), expected)


@pytest.mark.parametrize(("device", "chosen", "dtype"), FAMILIES)
def test_a_prologue_does_not_count_the_padding(device, chosen, dtype, counted):
    a, b = (torch.ones(shape, dtype=dtype, device=device) for shape in [(16, 33), (33, 16)])
    run = compiled(lambda a, b: a.reciprocal() @ b.reciprocal(), schedule=chosen)
    assert run(a, b).eq(33).all()
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (1, 0)


def test_padding_is_no_identity_for_max_or_min(device, counted):
    def function(a, b):
        return (-(a @ b)).amax(1), (a @ b).amin(0), (-a).amax(1), a.amin(), (a @ b).exp().sum(1)

    a, b = torch.ones(17, 33, device=device), torch.full((33, 19), 1 / 32, device=device)
    torch.testing.assert_close(compiled(function)(a, b), function(a, b))
    assert counted()["fallback_ops"] == 0


@pytest.mark.parametrize("sizes", [(3, 2, 3, 0), (0, 2, 3, 4), (3, 0, 3, 4), (3, 2, 0, 4)], ids=str)
def test_empty_sizes_with_an_epilogue(device, sizes):
    def function(a, b, c):
        return torch.baddbmm(c, a, b, beta=2).exp2(), (a @ b + 1).relu()

    batch, m, n, k = sizes
    inputs = [integers(x, f32, device) for x in [(batch, m, k), (batch, k, n), (1, n)]]
    run = compiled(function)
    poison(device)
    torch.testing.assert_close(run(*inputs), function(*inputs), rtol=0, atol=0)


# Values.


@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (-0.5, 2), (3, 0), (0, 1)], ids=str)
def test_each_form_of_the_addend(device, alpha, beta):
    def function(a, b, *addends):
        return [torch.baddbmm(c, a, b, alpha=alpha, beta=beta) for c in addends]

    a, b = integers((3, 5, 7), f32, device), integers((3, 7, 9), f32, device)
    shapes = [(), (1,), (9,), (5, 1), (1, 9), (5, 9), *itertools.product([1, 3], [1, 5], [1, 9])]
    addends = [torch.randint(-9, 9, shape).float().to(device) for shape in shapes]
    expected = [alpha * (a @ b) + beta * c for c in addends]
    if not beta:
        addends = [c.fill_(torch.nan) for c in addends]
    assert_same(compiled(function)(a, b, *addends), expected)


SPECIALS = [torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1.0, -1.0, 2.5, -2.5, 3e4]
BINARY = [
    *(torch.add, torch.sub, torch.mul, torch.div, torch.pow, torch.maximum, torch.minimum),
    *(torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge, torch.clamp_min, torch.clamp_max),
    *(torch.logical_and, torch.logical_or, torch.logical_xor),
]
UNARY = [
    *(torch.neg, torch.abs, torch.reciprocal, torch.floor, torch.ceil, torch.round, torch.sqrt),
    *(torch.rsqrt, torch.exp, torch.log, torch.tanh, torch.erf, torch.sigmoid, torch.relu),
    *(torch.isnan, torch.logical_not, F.silu, F.leaky_relu, F.hardtanh, F.relu6),
    *(lambda x, y=y: x**y for y in (0, 2, 3, 0.5, -0.5, -1, -2, 1.5)),
    lambda x: F.gelu(x, approximate="tanh"),
]


@pytest.mark.parametrize("dtype", [f32, bf16], ids=str)
def test_nan_and_infinity_through_every_op_on_either_side(device, dtype, counted):
    def function(column, ones, row):
        y = column @ ones
        return [op(y) for op in UNARY] + [op(*x) for op in BINARY for x in [(y, row), (row, y)]]

    row = torch.tensor(SPECIALS, dtype=dtype, device=device)
    # A sum that starts from 0 cannot end in -0.
    inputs = row[:, None] + 0, torch.ones_like(row)[None], row
    torch.testing.assert_close(compiled(function)(*inputs), function(*inputs), equal_nan=True)
    assert counted()["fallback_ops"] == 0


@pytest.mark.parametrize("dtype", [f32, bf16], ids=str)
def test_nan_and_infinity_in_a_prologue_stay_in_their_lines(device, dtype):
    def function(a, b):
        return a.relu() @ b.clamp(-1, 2), a.abs() @ -b

    a, b = integers((19, 35), dtype, device), integers((35, 21), dtype, device)
    a[0, 34], a[18, 0], b[34, 3], b[1, 20] = torch.nan, torch.inf, -torch.inf, torch.nan
    expected = [x.to(dtype) for x in function(a.double(), b.double())]
    assert_same(compiled(function)(a, b), expected)


def test_16_bit_sums_have_the_error_of_one_rounding(device):
    a, b = (
        torch.rand(x, device=device).mul_(2).sub_(1).to(bf16) for x in [(64, 14336), (14336, 4096)]
    )
    result = bmm_jit.compile(product(bf16))(a[None], b[None])[0, :, ::16]
    exact = a.double() @ b[:, ::16].double()
    assert (result - exact).norm() <= 1.01 * (exact.to(bf16) - exact).norm()


def test_precision_flags_never_apply_to_the_cpu(allow_tf32):
    a, run = torch.randn(96, 96), compiled(lambda a: a @ a)
    expected = run(a)
    assert (expected - a.double() @ a.double()).abs().max() < 1e-4
    allow_tf32()
    assert_same(run(a), expected)
    torch.compiler.reset()
    assert_same(run(a), expected)


@pytest.mark.parametrize(("device", "chosen", "dtype"), [*SPLITS, *STREAM_K])
def test_a_thousand_repeats_give_the_same_bits(device, chosen, dtype):
    # Stream-K shares out tiles only if there are more than a wave of them.
    m, n, k = (2304, 2056, 520) if "stream_k" in chosen else (40, 72, 2056)
    a, b = (torch.randn(1, *x, device=device).to(dtype) for x in [(m, k), (k, n)])
    program = bmm_jit.compile(product(dtype), schedule=chosen)
    first, differences = program(a, b), torch.zeros((), dtype=torch.int64, device=device)
    for _ in range(1000):
        differences += (program(a, b) != first).sum()
    assert differences == 0
    exact = a.double() @ b.double()
    assert (first - exact).norm() <= 1.01 * (exact.to(dtype) - exact).norm() + 2e-6 * exact.norm()


# Views and mutation round a product.


def updates_its_factor(a, b, c):
    y = a @ b
    a.add_(1)
    return y + a @ b + c


def updates_a_view_of_its_product(a, b, c):
    y = a @ b
    y[:, ::2].mul_(2)
    c.T[1].copy_(y[0])
    return y + c


def returns_an_alias(a, b, c):
    y = (a @ b).relu()
    return y, y.T, c.view(-1)


ROUND_A_PRODUCT = {
    "regrouped": lambda a, b, c: (a @ b).view(8, 18) + c.view(8, 18),
    "permuted": lambda a, b, c: (a @ b).view(3, 4, 2, 6).permute(2, 1, 3, 0) * c.view(2, 4, 6, 3),
    "flattened": lambda a, b, c: (a @ b).T.reshape(-1) - c.view(-1),
    "mirrored": lambda a, b, c: (y := a @ b) + y.T * c,
    "sliced": lambda a, b, c: (y := a @ b)[1:, 2:] + y[:-1, :-2] + c[1:, 2:],
    "into_its_own_factor": lambda a, b, c: a.copy_(a @ b + c),
    **{
        f.__name__: f for f in (updates_its_factor, updates_a_view_of_its_product, returns_an_alias)
    },
}


@pytest.mark.parametrize("name", ROUND_A_PRODUCT)
def test_views_and_mutation_round_a_product(device, name, counted):
    function = ROUND_A_PRODUCT[name]
    ours = [integers((12, 12), f32, device) for _ in range(3)]
    eager = [x.clone() for x in ours]
    assert_same((compiled(function)(*ours), ours), (function(*eager), eager))
    assert counted()["generated_calls"] > 0


def test_tuning_has_no_side_effects(device):
    c, a = torch.ones(64, 64, device=device), torch.ones(64, 64, device=device)
    compiled(lambda c, a: c.addmm_(a, a), autotune=True)(c, a)
    assert c.eq(65).all()


# Graphs, streams, threads and processes.


@pytest.mark.parametrize(("device", "chosen", "dtype"), [*SPLITS[1:], *STREAM_K])
def test_cuda_graphs_and_streams_share_no_state(device, chosen, dtype):
    m, n, k = (2304, 2056, 136) if "stream_k" in chosen else (40, 72, 2056)
    pairs = [[integers(x, dtype, device) for x in [(1, m, k), (1, k, n)]] for _ in range(2)]
    expected = [(a.double() @ b.double()).to(dtype) for a, b in pairs]
    program, streams = bmm_jit.compile(product(dtype), schedule=chosen), []

    torch.cuda.synchronize()
    for pair in pairs:
        streams.append(torch.cuda.Stream())
        with torch.cuda.stream(streams[-1]):
            torch.cuda._sleep(5_000_000)  # So that both streams' calls are queued, and overlap.
            pair.append([program(*pair) for _ in range(4)])
    torch.cuda.synchronize()
    for pair, exact in zip(pairs, expected, strict=True):
        assert all(torch.equal(result, exact) for result in pair.pop())

    graphs, results = [torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()], []
    for index, pair in enumerate(pairs):
        with torch.cuda.graph(graphs[index], stream=streams[0]):
            results.append(program(*pair))
    graphs[0].replay()
    assert torch.equal(results[0], expected[0])
    # The other graph outlives this one, and the program.
    del graphs[0], results[0], program
    torch.cuda.empty_cache()
    for _ in range(3):
        results[0].fill_(torch.nan)
        graphs[0].replay()
        assert torch.equal(results[0], expected[1])


def test_the_first_call_may_come_from_a_new_thread(device):
    a, b = integers((1, 37, 41), f64, device), integers((1, 41, 43), f64, device)
    with ThreadPoolExecutor(1) as fresh:
        assert_same(fresh.submit(bmm_jit.compile(product(f64)), a, b).result(), a @ b)


@pytest.mark.gpu
def test_operands_on_a_gpu_that_is_not_current():
    if torch.cuda.device_count() < 2:
        pytest.skip("one GPU")
    a = integers((64, 64), f16, "cuda:1")
    assert_same(compiled(lambda a: (a @ a).relu())(a), (a @ a).relu())
    assert torch.cuda.current_device() == 0


class Squares(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        ones = torch.ones(1, 200 + index, 200 + index, dtype=f64)
        return bmm_jit.compile(product(f64))(ones.mT, ones).mean()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_the_first_compile_may_be_in_a_data_loaders_worker():
    check_product(*[integers((1, 512, 512), f32, "cpu")] * 2)  # It starts the threads.
    workers = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    assert [x.item() for x in torch.utils.data.DataLoader(Squares(), **workers)] == [200, 201]


@pytest.mark.parametrize(("device", "chosen", "dtype"), STREAM_K)
def test_many_launches_at_once_take_only_their_own_flags(device, chosen, dtype):
    # Each fills a GPU of 4 multiprocessors, so that dozens run side by side.
    name = "sm_90a" if "wgmma" in chosen else "sm_80"
    text = f'module attributes {{bmm.target = #bmm.target<name = "{name}", cores = 4>}}'
    program = bmm_jit.compile(f"{text} {{{product(dtype)}}}", schedule=chosen)
    b = integers((1, 520, 1288), dtype, device)
    lhs = {torch.cuda.Stream(): integers((1, 1160, 520), dtype, device) for _ in range(32)}
    program(next(iter(lhs.values())), b)
    torch.cuda.synchronize()
    results = []
    for stream, a in lhs.items():
        with torch.cuda.stream(stream):
            torch.cuda._sleep(50_000_000)
            results.append([program(a * sign, b) for sign in (1, -1, 1, -1)])
    torch.cuda.synchronize()
    for a, got in zip(lhs.values(), results, strict=True):
        exact = (a.double() @ b.double()).to(dtype)
        assert torch.equal(torch.stack(got), torch.stack([exact, -exact] * 2))
