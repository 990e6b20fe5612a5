"""Rows that are added to a table, as in the gradient of a gather, are summed once and in order.

Of those that replace a row, the last one counts.
"""

import os
import random

import pytest
import torch
from runner import Runner

import bmm_jit
from bmm_jit import _ir
from bmm_jit.torch._values import ELEMENTS

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:24").split(":")))
CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
aten = torch.ops.aten


@pytest.fixture(params=["sm_90a", CUDA])
def gpu(request, monkeypatch):
    return Runner(request.param, monkeypatch)


def draw_ids(draw, count, rows):
    """They are even, follow a power law, or are mostly one row's."""
    ids, kind = torch.randint(rows, (count,)), draw.choice(["even", "text", "padded"])
    if kind == "text":
        return (rows ** torch.rand(count)).long() - 1
    return ids.where(torch.rand(count) < (0.1 if kind == "padded" else 2), draw.randrange(rows))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_sums_are_exact_in_their_order(gpu, seed):
    draw, scale = random.Random(seed), 30 if gpu.device == "cuda" else 1
    dtype = draw.choice([torch.float32, torch.float32, torch.float64, torch.int32])
    rows, count = draw.choice([3, 700, 1500 * scale]), draw.choice([1, 1025, 2500, 1100 * scale])
    row = draw.choice([(32,), (33,), (2, 36), (10 * scale + 32,)])
    ids, flags = draw_ids(draw, count, rows), draw.choice([[], ["wrap"], ["skip"]])
    updates = (torch.randn(count, *row) * 100).to(dtype)
    start = (torch.randn(rows, *row) * 100).to(dtype) * (given := draw.random() < 0.4)
    kept = torch.rand(count) < (0.8 if flags else 2)
    named = ids.where(kept, ids - rows if flags == ["wrap"] else ids + rows)
    expected = start.clone()
    for place, update, counts in zip(ids, updates, kept | (flags != ["skip"]), strict=True):
        expected[place] += update * counts

    f, inputs = _ir.Function(), [updates, named.view(-1, *[1] * len(row)), start]
    values, indices, table = (f.argument(x.shape, ELEMENTS[x.dtype]) for x in inputs)
    if not given:
        table = f.fill(table.shape, lambda region: region.constant(0, ELEMENTS[dtype]))
    text = f.finish([f.scatter(values, table, [indices], "add", *flags)])
    got = bmm_jit.compile(text, **gpu.options)(*(x.to(gpu.device) for x in inputs))
    assert torch.equal(got.cpu(), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("padding", [-1, 5])
def test_an_embeddings_gradient_is_one_kernel(gpu, dtype, padding):
    ids = torch.randint(600, (4, 700)).where(torch.rand(4, 700) < 0.5, 5)
    gpu.load(
        lambda grad, ids: aten.embedding_dense_backward(grad, ids, 600, padding, False),
        [torch.randn(4, 700, 72).to(dtype), ids],
    )
    (op,) = gpu.check()
    assert "workers = 8x1x" in op["schedule"]


def test_a_tied_embeddings_gradient_is_added_in_place(gpu):
    def gradient(grad, ids, logits, hidden):
        return aten.embedding_dense_backward(grad, ids, 300, -1, False) + logits.T @ hidden

    gpu.load(
        gradient,
        [
            torch.randn(1500, 64),
            torch.randint(300, (1500,)),
            *map(torch.randn, [(40, 300), (40, 64)]),
        ],
    )
    assert [op["product"] for op in gpu.check()] == [True, False]


def test_the_gradient_of_indexing_is_one_kernel(gpu):
    gpu.load(
        lambda grad, ids: grad.new_zeros(200, 64).index_put([ids // 8], grad * 2, accumulate=True),
        [torch.randn(1600, 64).bfloat16(), torch.randperm(1600)],
    )
    assert len(gpu.check()) == 1


def test_so_it_is_with_indices_of_two_dimensions(gpu):
    gpu.load(
        lambda grad, ids: grad.new_zeros(200, 64).index_put([ids], grad, accumulate=True),
        [torch.randn(4, 400, 64).bfloat16(), torch.randint(200, (4, 400))],
    )
    assert len(gpu.check()) == 1


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_the_last_of_many_writes_wins(gpu, seed):
    draw, scale = random.Random(seed), 40 if gpu.device == "cuda" else 1
    rows, count = draw.choice([1, 700, 9000 * scale]), draw.choice([1025, 1100 * scale])
    row, flags = draw.choice([(), (), (3,), (2, 2)]), draw.choice([[], ["wrap"], ["skip"]])
    dtype = draw.choice([torch.float32, torch.bfloat16, torch.int64])
    ids, kept = draw_ids(draw, count, rows), torch.rand(count) < (0.8 if flags else 2)
    updates, start = ((torch.randn(n, *row) * 100).to(dtype) for n in (count, rows))
    named = ids.where(kept, ids - rows if flags == ["wrap"] else ids + rows)
    counts = kept | (flags != ["skip"])
    last = dict(zip(ids[counts].tolist(), torch.arange(count)[counts].tolist(), strict=True))
    expected = start.index_put((torch.tensor(list(last)),), updates[list(last.values())])

    f, inputs = _ir.Function(), [updates, named.view(-1, *[1] * len(row)), start]
    values, indices, table = (f.argument(x.shape, ELEMENTS[x.dtype]) for x in inputs)
    text, inputs = (
        f.finish([f.scatter(values, table, [indices], *flags)]),
        [x.to(gpu.device) for x in inputs],
    )
    program = bmm_jit.compile(text, **gpu.options)
    assert torch.equal(program(*inputs).cpu(), expected)
    assert "workers = 16x1x" in program.describe(*inputs)[-1]["schedule"] or row or rows > 700
