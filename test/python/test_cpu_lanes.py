"""Maps, reductions and row ops are right along whichever loop a CPU's lanes run."""

import os
import random
import re

import pytest
import torch
import torch.nn.functional as F
from hosts import beside_a_guard_page, runs_here
from runner import Runner

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:60").split(":")))
TABLE_ROWS = 5


def look_up(a, b):
    return a.flatten()[:TABLE_ROWS][(b > 0).long() * 3] * a


def write_over(a, b):
    y = a.clone()
    y[:] = (y + b).softmax(-1)
    return y


FORMULAS = [
    lambda a, b: (a * b).sigmoid(),
    lambda a, b: (a + b).contiguous(),
    lambda a, b: (a > b).contiguous().to(a.dtype) + a,
    lambda a, b: (a.tanh() * b).sum(-1),
    lambda a, b: (a - b).amax(1),
    lambda a, b: (a + 3).var(-1),
    lambda a, b: (a.relu() * 2).var((0, 2)),
    lambda a, b: (a * b).softmax(1),
    lambda a, b: F.gelu(a).softmax(-1) * b,
    lambda a, b: F.layer_norm(a + b, a.shape[-1:]),
    lambda a, b: a - (a * b).mean(0, True),
    lambda a, b: a.argmax(-1).to(a.dtype),
    lambda a, b: a.masked_fill(b > 1, -torch.inf).softmax(-1),
    lambda a, b: look_up(a, b).softmax(-1),
    write_over,
]


def draw_tensor(draw, shape, dtype):
    x = torch.empty_permuted(shape, draw.sample(range(3), 3), dtype=dtype).normal_()
    return beside_a_guard_page(x)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_layouts_and_candidates(seed, monkeypatch):
    draw, runner = random.Random(seed), Runner("cpu", monkeypatch)
    runner.options["target"] = draw.choice([x for x in ("cpu", "cpu_avx2") if runs_here(x)])
    shape = [draw.choice(sizes) for sizes in ([2, 5, 19], [3, 16, 17, 70], [64, 65, 257, 530])]
    draw.shuffle(shape)
    dtype = draw.choice([torch.float32] * 3 + [torch.float64, torch.float16, torch.bfloat16])
    other = [draw.choice([n, n, n, 1]) for n in shape]
    runner.function = FORMULAS[seed % len(FORMULAS)]
    runner.inputs = [draw_tensor(draw, shape, dtype), draw_tensor(draw, other, dtype)]
    for op in runner.check():
        # One schedule is forced on all ops.
        for candidate in draw.choices(op["candidates"], k=3):
            try:
                runner.check(schedule=candidate["schedule"])
            except RuntimeError as error:
                if "has an illegal schedule" not in str(error):
                    raise


def list_schedules(monkeypatch, function, *inputs):
    runner = Runner("cpu", monkeypatch)
    runner.load(function, inputs)
    return [op["schedule"] for op in runner.check()]


@pytest.mark.parametrize(
    ("function", "shape", "wanted"),
    [
        (lambda x: x.var(0), (300, 1000), r"family = row, tile = \d\d+x1x1"),
        (lambda x: (x * 2).softmax(0), (300, 1000), r"family = row, tile = \d\d+x1x1"),
        (lambda x: x.log_softmax(1), (5000, 10), r"family = row, tile = \d\d+x1x1"),
        (lambda x: x.softmax(1), (300, 1024), "family = row, tile = 1x"),
        (lambda x: x.exp().sum(1), (50000, 11), "pack = lhs"),
        (lambda x: (x + x.T).relu(), (500, 500), "tile = 16x"),
    ],
)
def test_one_kernel_follows_memory(function, shape, wanted, monkeypatch):
    (chosen,) = list_schedules(monkeypatch, function, torch.randn(shape))
    assert re.search(wanted, chosen)


def test_the_passes_of_a_variance_store_nothing_large(monkeypatch):
    runner = Runner("cpu", monkeypatch)
    runner.load(lambda x: (x * 2).var((0, 2)), [torch.randn(40, 30, 500)])
    chunks, merge = runner.check()
    assert "family = row" in chunks["schedule"]
    assert merge["batch"] * merge["m"] * merge["n"] == 40 * 30
    runner.load(lambda x: (x * 2).var((0, 2)), [torch.randn(40, 30, 400)])
    assert all(op["batch"] * op["m"] * op["n"] <= 40 * 30 for op in runner.check())


@pytest.mark.parametrize("fields", ["row, tile = 16x1x1", "row, tile = 64x1x1"])
def test_a_long_row_that_is_turned_does_not_drift(fields, monkeypatch):
    runner = Runner("cpu", monkeypatch)
    runner.load(lambda x: x / x.sum(1, True), [torch.rand(20, 200_000) + 1000])
    got, _ = runner.run(schedule=f"#bmm.schedule<family = {fields}>")
    exact = runner.function(runner.inputs[0].double())
    assert (got / exact - 1).abs().max() < 2 * torch.finfo(torch.float32).eps
