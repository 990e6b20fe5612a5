"""Launches share a grid only if their order does not matter.

The interpreter runs those of a convoy from the last to the first.
"""

import os
import random
import re

import pytest
import torch
import torch.nn.functional as F
from programs import run_tool
from runner import Runner
from test_readers import turn_halves

import bmm_jit
from bmm_jit import _ir

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:32").split(":")))


@pytest.fixture(params=["sm_90a", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request):
    """A device, and the options for it."""
    if request.param == "cuda":
        return "cuda", {}
    return "cpu", {"target": request.param, "interpret": True}


def decay(sizes):
    f = _ir.Function()
    xs = [f.argument([size], "f32") for size in sizes]
    return f.finish([f.map(lambda x: x * 0.5 + 1, x) for x in xs], xs)


def list_kernels(text):
    done = run_tool("bmm-run", "-", "--target=sm_90a", "--emit=ptx", input=text)
    return re.findall(r"\.entry (\w+)", done.stdout)


def test_three_launches_make_a_convoy_or_two_short_ones():
    for sizes, expected in [([4096, 8192], True), ([1 << 25] * 2, False), ([1 << 25] * 3, True)]:
        assert [name.endswith("_convoy") for name in list_kernels(decay(sizes))] == [expected]


def test_different_kernels_share_a_grid(gpu):
    (device, options), f = gpu, _ir.Function()
    given = [
        torch.randn(shape, device=device) for shape in [(1, 2048), (96, 2048), (40, 700), (33,)]
    ]
    x, w, y, z = (f.argument(each.shape, "f32") for each in given)
    product = f.matmul(x, f.transpose(w, [1, 0]), "f32")
    text = f.finish([product, f.reduce("sum", y, [1], "f32"), f.map(lambda p: p * 3, z)])
    assert len(list_kernels(text)) == 1
    expected = given[0] @ given[1].T, given[2].sum(1), given[3] * 3
    torch.testing.assert_close(
        bmm_jit.compile(text, **options)(*given), expected, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize("count", [3, 128, 129, 300])
def test_more_tensors_than_a_table_has_rows(gpu, count):
    device, options = gpu
    xs = [torch.randn(4 * random.Random(n).randint(20, 300), device=device) for n in range(count)]
    expected = [x * 0.5 + 1 for x in xs]
    bmm_jit.compile(decay(map(len, xs)), **options)(*xs)
    torch.testing.assert_close(xs, expected)


def test_arguments_that_overlap_are_read_before_they_are_written(gpu):
    device, options = gpu
    x, y, z = torch.randn(3, 64, device=device)
    expected = [each * 0.5 + 1 for each in (x, y, z)]
    bmm_jit.compile(decay([64] * 5), **options)(x, y, z, x, y)
    torch.testing.assert_close([x, y, z], expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_random_steps_that_read_each_other(gpu, seed):
    """A step reads its operands turned round, so that no two fuse."""
    (device, options), draw, f = gpu, random.Random(seed), _ir.Function()
    side = draw.choice([8, 24, 132])
    given = [torch.randn(side, side, device=device) for _ in range(draw.randint(3, 8))]
    homes = [f.argument(x.shape, "f32") for x in given]
    values = list(zip(homes, given, strict=True))
    for _ in range(draw.randint(8, 24)):
        (a, x), (b, y) = draw.sample(values, 2)
        if draw.random() < 0.1:
            values.append((f.matmul(a, b, "f32"), x @ y))
        else:
            turned, scale = f.transpose(b, [1, 0]), draw.choice([0.5, 0.5, 0.25, -1])
            values.append((f.map(lambda p, q, s=scale: p * s - q, a, turned), x * scale - y.T))
    results, expected = zip(*draw.sample(values[len(given) :], 8), strict=True)
    homes = draw.sample(homes + [None] * 8, 8)
    got = bmm_jit.compile(f.finish(results, homes), **options)(*given)
    for ours, wanted in zip(got, expected, strict=True):
        assert (ours - wanted).norm() <= 1e-5 * wanted.norm()


def test_a_decoders_head_norms_and_cache_writes_share_grids(gpu, monkeypatch, tmp_path):
    def step(q, k, v, gain, keys, values, at):
        q, k = (turn_halves(F.layer_norm(x, gain.shape), gain, gain) for x in (q, k))
        keys, values = keys.index_copy(1, at, k), values.index_copy(1, at, v)
        return torch.cat([q, keys.sum(1, True), values.sum(1, True)])

    shapes = [(16, 1, 128), (4, 1, 128), (4, 1, 128), (128,), (4, 9, 128), (4, 9, 128)]
    runner = Runner("cuda" if gpu[0] == "cuda" else "sm_90a", monkeypatch)
    runner.load(step, [*map(torch.randn, shapes), torch.tensor([3])])
    monkeypatch.setenv("BMM_DUMP_DIR", str(tmp_path))
    runner.check()
    names = [
        x for path in tmp_path.glob("*3-scheduled.mlir") for x in list_kernels(path.read_text())
    ]
    assert [name.endswith("_convoy") for name in names if "_row_" in name] == [True]
    assert {"_convoy" in name for name in names if "_scatter_" in name} == {True}


def test_small_results_wait_for_each_other(gpu):
    """Products stand between the sums, which still take one launch."""
    (device, options), f = gpu, _ir.Function()
    given = [torch.randn(shape, device=device) / 16 for shape in [(200, 256), (256, 256)]]
    x, w = (f.argument(each.shape, "f32") for each in given)
    y, sums, expected = given[0], [], []
    for _ in range(4):
        x, y = f.matmul(x, w, "f32"), y @ given[1]
        sums.append(f.reduce("sum", x, [0], "f32"))
        expected.append(y.sum(0))
    text = f.finish(sums)
    assert [name.endswith("_convoy") for name in list_kernels(text) if "_reduce_" in name] == [True]
    torch.testing.assert_close(bmm_jit.compile(text, **options)(*given), expected)
