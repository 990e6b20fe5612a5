"""A product of one row joins a rotary embedding, or the write to a cache, that reads it.

BMM_SEEDS=FIRST:END chooses the random ones.
"""

import os
import random

import pytest
import torch
import torch.nn.functional as F
from runner import Runner

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:32").split(":")))


@pytest.fixture(params=["sm_90a", "sm_80", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    return Runner(request.param, monkeypatch)


def turn_halves(x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


def turn_pairs(x, cos, sin):
    even, odd = x[..., ::2], x[..., 1::2]
    return x * cos + torch.stack([-odd, even], -1).flatten(-2) * sin


def mix_quarters(x, cos, sin):
    return torch.cat(x.chunk(4, -1)[::-1], -1) * cos + x * sin


def shift(x, cos, sin):
    """It would compute columns twice."""
    return F.pad(x[..., 1:] * x[..., :-1], (0, 1)) * cos + sin


def scale_and_turn(x, cos, sin):
    return turn_halves(x * cos, sin, cos)


TURNS = [turn_halves, turn_pairs, scale_and_turn, mix_quarters, shift, lambda x, *_: x]
NORMS = [
    lambda x, gain: x,
    lambda x, gain: gain * (x.float() * x.float().square().mean(-1, True).rsqrt()).to(x.dtype),
    lambda x, gain: F.layer_norm(x, gain.shape, gain),
]
WRITES = [
    lambda y, cache, at: y,
    lambda y, cache, at: cache.index_copy(1, at, y),
    lambda y, cache, at: cache.index_add(1, at, y),
    lambda y, cache, at: cache.transpose(0, 1).index_put((at - cache.shape[1],), y.transpose(0, 1)),
    lambda y, cache, at: cache.scatter(1, (y > 0).long() * at, y),
    lambda y, cache, at: cache.slice_scatter(y, 1, 2, 3),
]


def make_layer(norm, steps, size, *, biased):
    def layer(x, gain, cos, sin, at, *rest):
        x, results = norm(x, gain), []
        for (turn, write), w, bias, cache in zip(steps, *[iter(rest)] * 3, strict=True):
            y = F.linear(x, w, bias if biased else None).view(-1, 1, size)
            results.append(write(turn(y, cos, sin), cache, at))
        return torch.cat([each.flatten() for each in results])

    return layer


def draw_inputs(heads, size, k, dtype, *, turned=False):
    floats = [torch.randn(1, k), torch.randn(k), torch.randn(size), torch.randn(size)]
    for count in heads:
        w = torch.randn(count * size, k) * k**-0.5
        floats += [w.T.contiguous().T if turned else w, torch.randn(len(w))]
        floats.append(torch.randn(count, 5, size))
    floats = [x.to(dtype) for x in floats]
    return [*floats[:4], torch.tensor([3]), *floats[4:]]


@pytest.mark.parametrize("turn", [turn_halves, turn_pairs])
@pytest.mark.parametrize("heads", [(4, 4, 4), (8, 2, 2)])
def test_queries_keys_and_values_need_no_other_kernel(gpu, turn, heads):
    steps = [(turn, WRITES[0]), (turn, WRITES[1]), (TURNS[-1], WRITES[1])]
    layer = make_layer(NORMS[1], steps, 16, biased=True)
    gpu.load(layer, draw_inputs(heads, 16, 256, torch.bfloat16))
    # The others copy the caches, which are not this function's to write.
    products = [op for op in gpu.check() if op["product"]]
    assert [op["m"] for op in products] == [2, 2, 1]
    assert [op["batch"] * op["m"] * op["n"] for op in products] == [16 * n for n in heads]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_readers(gpu, seed):
    draw = random.Random(seed)
    steps = [(draw.choice(TURNS), draw.choice(WRITES)) for _ in range(draw.randint(1, 3))]
    counts = draw.choices([1, 2, 3, 8], k=2)
    heads, size = [draw.choice(counts) for _ in steps], draw.choice([4, 12, 16, 64])
    k = draw.choice([draw.randint(2, 300), 8 * draw.randint(2, 300)])
    dtype = draw.choice([torch.float16, torch.bfloat16, torch.float32])
    layer = make_layer(draw.choice(NORMS), steps, size, biased=draw.random() < 0.5)
    gpu.load(layer, draw_inputs(heads, size, k, dtype, turned=draw.random() < 0.2))
    gpu.check()
