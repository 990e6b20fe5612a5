"""Chains of products are one kernel, and are as near to the result in f64 as eager is.

BMM_SEEDS=FIRST:END chooses the random ones. Without a GPU the interpreter runs their kernels.
"""

import os
import platform
import random
import re

import pytest
import torch
import torch.nn.functional as F
from chains import Chain
from runner import Runner

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:24").split(":")))
CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
f16, bf16, f32 = torch.float16, torch.bfloat16, torch.float32


@pytest.fixture(params=["sm_90a", CUDA])
def gpu(request, monkeypatch):
    return Runner(request.param, monkeypatch)


@pytest.fixture(params=["cpu", "sm_80", "sm_90a", CUDA])
def runner(request, monkeypatch):
    return Runner(request.param, monkeypatch)


def list_chains(runner, width):
    """The schedules of the one chain, even if the model would take it apart."""
    if runner.device == "cpu" and "interpret" not in runner.options:
        fields = "cpu_chain, tile = 1x16x1, block = 1x1x16"
    else:
        width = 16 if width <= 16 else width + -width % 32
        fields = f"mma_chain, tile = 64x{width}x16, workers = 4x1x1, stages = 2"
    return runner.list_candidates("chain", schedule=f"#bmm.schedule<family = {fields}>")


def split(schedule, parts):
    return re.sub(r"(, split = \d+)?>", f", split = {parts}>", schedule, count=1)


def check_each_form(runner, width):
    """The best schedule of each family, and of each way to read the keys, whole and split."""
    forms = {}
    for schedule in list_chains(runner, width):
        forms.setdefault((schedule.split(",")[0], "pack" in schedule), schedule)
    for schedule in forms.values():
        for parts in 1, 3:
            runner.check(schedule=split(schedule, parts))


def randn(*shape, dtype=bf16):
    return torch.randn(shape).to(dtype)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_chain(gpu, seed, record_property):
    chain = Chain(seed, scale=8 if gpu.device == "cuda" and seed % 2 else 1)
    gpu.load(chain, chain.inputs)
    gpu.check()
    # The graph may be cut before a tail to save memory, and two wide layers fit no registers.
    if any(gpu.regions > 1 or max(chain.inputs[weight].shape) > 128 for weight, _ in chain.tails):
        return
    draw, candidates = random.Random(seed), list_chains(gpu, chain.width)
    hopper = [x for x in candidates if "wgmma" in x] or candidates
    drawn = [draw.choice(candidates), draw.choice(hopper)]
    if not chain.tails:
        drawn.append(split(drawn[-1], draw.randint(2, 5)))
    for schedule in drawn:
        gpu.check(schedule=schedule)
    record_property("cases", 2 + len(drawn))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_chain_on_the_cpu(seed, monkeypatch):
    chain, cpu = (
        Chain(seed, scale=1 + seed % 3, dtypes=(f16, bf16, f32, f32)),
        Runner("cpu", monkeypatch),
    )
    if seed % 4 == 1 and platform.machine() == "x86_64":
        cpu.options["target"] = "cpu_avx2"
    cpu.load(chain, chain.inputs)
    cpu.check()
    if chain.kind not in ("sigmoid", "relu"):
        draw = random.Random(seed)
        first, second = draw.sample(list_chains(cpu, chain.width), 2)
        cpu.check(schedule=first)
        cpu.check(schedule=split(second, draw.randint(2, 5)))


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_a_random_side_product(gpu, seed):
    draw = random.Random(seed)
    dtype, scale = draw.choice([f16, bf16]), 8 if gpu.device == "cuda" else 1
    m, n = draw.randint(2, 150 * scale), 8 * draw.randint(1, 24 * scale)
    k, rank = 8 * draw.randint(34, 40 * scale), draw.choice([4, 8, 16, 32, draw.randint(2, 64)])
    shapes = (m, k), (n, k), (rank, k), (n, rank), (n,)
    inputs = [randn(*shape, dtype=dtype) * shape[-1] ** -0.25 for shape in shapes]
    if draw.random() < 0.3:
        inputs[3] = inputs[3].mT.contiguous().mT
    finish, first = draw.choice([torch.positive, F.gelu]), draw.random() < 0.5

    def adapt(x, w, low, up, bias):
        side = first and F.linear(low, up)
        main = F.linear(x, w, bias)
        return finish(main + 2 * (side if first else F.linear(low, up)))

    gpu.load(lambda x, w, down, *rest: adapt(x, w, F.linear(x, down), *rest), inputs)
    gpu.check()
    inputs[2] = F.linear(inputs[0], inputs[2])
    gpu.load(adapt, inputs)
    schedule = "#bmm.schedule<family = mma, tile = 64x64x32, workers = 2x2x1, stages = 3>"
    for candidate in draw.sample(gpu.list_candidates("mma", schedule=schedule), 3):
        gpu.check(schedule=candidate)


def test_scores_far_from_zero(runner):
    q, k, v = randn(2, 70, 16), randn(2, 200, 16), randn(2, 200, 16)
    offsets = torch.tensor([-3e30, 1e9, -7e4, 0, 5e3, 3e37, 80]).repeat(10)[:, None]
    runner.load(
        lambda q, k, v, x: ((q @ k.mT).float() + x).softmax(-1).to(v.dtype) @ v, [q, k, v, offsets]
    )
    check_each_form(runner, 16)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_scores_that_are_not_finite(runner, value):
    bias = randn(40, 200)
    bias[3, 0] = bias[5, 199] = bias[9] = bias[11, :150] = bias[20, 70:] = value
    inputs = [randn(2, 40, 16), randn(2, 200, 16), randn(2, 200, 16), bias]
    runner.load(lambda q, k, v, x: (q @ k.mT + x).softmax(-1) @ v, inputs)
    check_each_form(runner, 16)


@pytest.mark.parametrize("fill", [-torch.inf, torch.finfo(bf16).min])
def test_rows_that_see_nothing(runner, fill):
    def attend(q, k, v, lengths):
        hidden = torch.arange(150, device=q.device) >= lengths
        return (q @ k.mT).masked_fill(hidden, fill).softmax(-1) @ v

    lengths = torch.tensor([0, 1, 150, 999, -5, 77]).view(2, 3, 1).repeat(1, 7, 1)
    runner.load(attend, [randn(2, 21, 16), randn(2, 150, 16), randn(2, 150, 16), lengths])
    check_each_form(runner, 16)


@pytest.mark.parametrize("queries", [1, 40])
def test_the_unused_part_of_a_cache_is_not_read(runner, queries):
    def attend(q, k, v, lengths):
        used = torch.arange(300, device=q.device) < lengths
        return torch.where(used, q @ k.mT, -torch.inf).softmax(-1) @ v

    q, k, v = randn(3, queries, 32), randn(3, 300, 32), randn(3, 300, 32)
    lengths = torch.tensor([1, 131, 256]).view(3, 1, 1)
    runner.load(attend, [q, k, v, lengths])
    for schedule in list_chains(runner, 32)[::4]:
        runner.load(attend, [q, k, v, lengths])
        clean, _ = runner.run(schedule=schedule)
        unused = torch.arange(300)[:, None] >= lengths
        runner.load(attend, [q, *(x.masked_fill(unused, torch.nan) for x in (k, v)), lengths])
        assert torch.equal(runner.run(schedule=schedule)[0], clean), schedule


@pytest.mark.usefixtures("fresh_dynamo")
def test_dynamic_sizes(device):
    def attend(q, k, v):
        i, j = (torch.arange(x.shape[1], device=q.device) for x in (q, k))
        return (q @ k.mT).masked_fill(j > i[:, None] + 7, -torch.inf).softmax(-1) @ v

    compiled = torch.compile(attend, backend="bmm", dynamic=True)
    for batch, m, n in (2, 70, 130), (3, 65, 129), (2, 127, 255), (2, 3, 700), (5, 200, 9):
        q, k, v = (randn(batch, length, 32).to(device) for length in (m, n, n))
        exact = attend(q.double(), k.double(), v.double())
        assert (compiled(q, k, v) - exact).norm() <= 1.5 * (attend(q, k, v) - exact).norm()


def test_a_page_outside_the_cache_is_an_error(monkeypatch):
    def attend(q, cache, table):
        k = cache[table].flatten(1, 2)
        return (q @ k.mT).softmax(-1) @ k

    cpu = Runner("cpu", monkeypatch)
    cpu.load(attend, [randn(2, 1, 16), randn(5, 8, 16), torch.tensor([[0, -1], [4, 5]])])
    with pytest.raises(IndexError):
        cpu.run()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_norm_before_a_thin_product(gpu, seed):
    draw = random.Random(seed)
    dtype, rows = draw.choice([f16, bf16, f32]), draw.choice([(1,), (1, 1), (2,), (3, 1), (4,)])
    k = draw.choice([draw.randint(9, 300), 8 * draw.randint(2, 700)])
    n, gated = 2 * draw.randint(1, 40), draw.random() < 0.5
    norm = draw.choice(
        [
            lambda x, g, _: g * (x.float() * x.float().square().mean(-1, True).rsqrt()).to(x.dtype),
            lambda x, g, b: F.layer_norm(x, (k,), g, b),
            lambda x, g, b: (x * g + b).softmax(-1),
        ]
    )

    def layer(x, gain, bias, w):
        y = F.linear(norm(x, gain, bias), w)
        y = F.silu(y[..., : n // 2]) * y[..., n // 2 :] if gated else y
        return y.transpose(0, -1).contiguous() if seed % 3 == 0 else y

    x, gain, bias, w = (randn(*shape, dtype=dtype) for shape in [(*rows, k), (k,), (k,), (n, k)])
    gpu.load(layer, [x + 1, gain, bias, draw.choice([w, w, w.mT.contiguous().mT]) * k**-0.5])
    gpu.check()
    schedule = "#bmm.schedule<family = stream, tile = 1x1x32, workers = 8x1x32>"
    (op,) = gpu.check(schedule=schedule)
    for candidate in draw.sample(op["candidates"], 3):
        gpu.check(schedule=candidate["schedule"])


IN_PLACE = {
    "attention": (200, lambda x, w: (x @ x.mT / 8).softmax(-1) @ x),
    "layers": (200, lambda x, w: ((x @ w).relu() @ w).relu() @ x[:64] / 8),
    "norm": (1, lambda x, w: F.layer_norm(x, (64,)) @ w),
}


@pytest.mark.parametrize("name", IN_PLACE)
def test_a_result_that_is_added_to_a_factor(runner, name):
    rows, layer = IN_PLACE[name]
    x, w = randn(rows, 64), randn(64, 64) / 8
    expected = x.double() + layer(x.double(), w.double())
    runner.load(lambda x, w: x.add_(layer(x, w)), [x, w])
    runner.function = torch.func.functionalize(runner.function)
    runner.run()
    assert (runner.inputs[0].cpu() - expected).norm() <= 1.5 * (x + layer(x, w) - expected).norm()
