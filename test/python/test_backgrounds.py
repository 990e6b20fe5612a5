"""What is written over a constant, as in the gradient of a gather or a slice, needs no fill.

BMM_SEEDS=FIRST:END chooses the random ones.
"""

import os
import random

import pytest
import torch
from programs import run_tool
from runner import Runner

import bmm_jit
from bmm_jit import _ir
from bmm_jit.torch._values import ELEMENTS

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:24").split(":")))


@pytest.fixture(params=["cpu", "sm_90a", pytest.param("cuda", marks=pytest.mark.gpu)])
def runner(request, monkeypatch):
    return Runner(request.param, monkeypatch)


def scatter_over(background, shape, updates, ids, flags):
    f = _ir.Function()
    values, indices = (f.argument(x.shape, ELEMENTS[x.dtype]) for x in (updates, ids))
    table = f.fill(shape, lambda region: region.constant(background, ELEMENTS[updates.dtype]))
    return f.finish([f.scatter(values, table, [indices], *flags)])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_scatters(runner, seed):
    draw = random.Random(seed)
    dtype = draw.choice([torch.float32, torch.float32, torch.float64, torch.bfloat16, torch.int32])
    rows, count = draw.choice([1, 5, 300]), draw.choice([1, 2, 8, 9, 200])
    row, background = draw.choice([(), (1,), (7,), (3, 40), (1100,)]), draw.choice([0, 0, 0, 3])
    mode, adds = draw.choice([[], ["wrap"], ["skip"]]), draw.random() < 0.5
    ids = torch.randint(rows, (count, *(row if draw.random() < 0.5 else [1] * len(row))))
    kept = torch.rand(ids.shape) < (0.7 if mode else 2)
    named = ids.where(kept, ids - rows if mode == ["wrap"] else ids + rows)
    # Sums of these are exact in any of the types.
    updates = torch.randint(-1, 2, (count, *row)).to(dtype)

    expected = torch.full((rows, *row), background, dtype=dtype)
    for place, update, counts in zip(ids, updates, kept | (mode != ["skip"]), strict=True):
        hit = (torch.arange(rows).view(-1, *[1] * len(row)) == place) & counts
        expected = torch.where(hit, expected + update if adds else update, expected)
    text = scatter_over(background, (rows, *row), updates, named, ["add"] * adds + mode)
    program = bmm_jit.compile(text, **runner.options)
    assert torch.equal(program(updates.to(runner.device), named.to(runner.device)).cpu(), expected)


@pytest.mark.parametrize("wrong", [-1, 5])
def test_an_index_that_no_element_equals_still_fails(wrong):
    updates, ids = torch.ones(2, 3), torch.tensor([[0, 1, 2], [3, wrong, 4]])
    with pytest.raises(bmm_jit.IndexRangeError):
        bmm_jit.compile(scatter_over(0, (5, 3), updates, ids, ["add"]))(updates, ids)


def test_the_gradient_of_chosen_log_probabilities_is_one_kernel(runner):
    def gradient(grad, labels, logs):
        spread = torch.zeros_like(logs).scatter_add(1, labels, grad)
        return spread - logs.exp() * spread.sum(1, keepdim=True)

    runner.load(
        gradient,
        [torch.randn(20, 1), torch.randint(900, (20, 1)), torch.randn(20, 900).log_softmax(1)],
    )
    assert len(runner.check()) == 1


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize(("start", "end"), [(0, 1), (3, 6), (11, 12)])
def test_a_small_slice_is_padded(runner, dim, start, end):
    shape = [5, 4, 6]
    shape[dim] = end - start
    whole = [12 if each == dim else size for each, size in enumerate(shape)]
    runner.load(
        lambda x: (x.new_full(whole, 2).slice_scatter(x, dim, start, end) * 3).sin(),
        [torch.randn(shape)],
    )
    assert len(runner.check()) == 1


@pytest.mark.parametrize("count", [2, 2000])
@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.bool, torch.int8, torch.float16])
def test_any_type_can_be_written_over_zeros(dtype, count):
    updates, ids = torch.randint(2, (count, 64)).to(dtype), torch.randperm(3000)[:count, None]
    text = scatter_over(0, (3000, 64), updates, ids, [])
    expected = torch.zeros(3000, 64).index_put((ids[:, 0],), updates.float())
    assert torch.equal(bmm_jit.compile(text)(updates, ids).float(), expected)
    done = run_tool("bmm-run", "-", "--target=sm_90a", "--emit=ptx", input=text)
    assert done.returncode == 0, done.stderr
