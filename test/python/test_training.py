"""The gradients of chains are as near to those in f64 as eager's, and need no saved scores.

BMM_SEEDS=FIRST:END chooses the random ones. Without a GPU the interpreter runs their kernels.
"""

import functools
import os
import random

import pytest
import torch
import torch.nn.functional as F
from chains import Chain
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from trainer import Trainer, differentiate

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:16").split(":")))
CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
f16, bf16, sdpa = torch.float16, torch.bfloat16, F.scaled_dot_product_attention


@pytest.fixture(params=["sm_90a", CUDA])
def gpu(request, monkeypatch):
    return Trainer(request.param, monkeypatch)


@pytest.fixture(params=["sm_80", "sm_90a", CUDA])
def any_gpu(request, monkeypatch):
    return Trainer(request.param, monkeypatch)


def heads(batch, count, length, size, dtype=bf16):
    return torch.randn(batch, length, count, size).to(dtype).transpose(1, 2)


def assert_braided(trainer, ops, count=2):
    assert ["_braid" in op["schedule"] or "_chain" in op["schedule"] for op in ops] == [
        True
    ] * count
    assert trainer.left == []


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_chain(gpu, seed, record_property):
    chain, draw = (
        Chain(seed, scale=4 if gpu.device == "cuda" and seed % 2 else 1),
        random.Random(seed),
    )
    others = [
        n for n, x in enumerate(chain.inputs) if n > 2 and (draw.random() < 0.5 or x.min() < -1e4)
    ]
    gpu.load(
        chain, chain.inputs, fixed=others + draw.sample(range(3), draw.choice([0, 0, 0, 1, 2]))
    )
    record_property("braided", gpu.check_braids(draw, 1))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_attention(gpu, seed):
    draw, scale = random.Random(seed), 6 if gpu.device == "cuda" and seed % 2 else 1
    dtype, b, kv, group = (draw.choice(x) for x in ([f16, bf16], [1, 2], [1, 2], [1, 1, 3]))
    m = draw.choice([64, draw.randint(17, 200 * scale)])
    n = draw.choice([m, m, draw.randint(17, 200 * scale)])
    d = draw.choice([16, 32, 64, 128, 8 * draw.randint(1, 32)])
    e = draw.choice([d, d, d, 8 * draw.randint(1, 16)])
    inputs = [heads(b, *each, dtype) for each in [(kv * group, m, d), (kv, n, d), (kv, n, e)]]
    kind, fixed = draw.choice(["none", "causal", "causal", "bool", "added", "bias"]), []
    if kind in ("bool", "added", "bias"):
        shape = draw.choice([(m, n), (b, 1, 1, n), (b, 1, m, n), (1, kv * group, m, n)])
        kept = (torch.arange(n) <= torch.randint(n, (*shape[:-1], 1))) & (
            torch.rand(shape) < draw.choice([0.9, 2])
        )
        fill = (
            draw.choice([-torch.inf, torch.finfo(dtype).min / 2]) if dtype == bf16 else -torch.inf
        )
        noise = torch.randn(shape) * (kind == "bias")
        inputs.append(kept if kind == "bool" else noise.where(kept, fill).to(dtype))
        fixed = [3] * (kind == "added")

    def by_hand(q, k, v, *mask):
        scores = q @ k.repeat_interleave(group, 1).mT * d**-0.5
        if kind == "causal":
            mask = [torch.ones(m, n, dtype=torch.bool, device=q.device).tril()]
        for x in mask:
            scores = scores + x if x.is_floating_point() else scores.where(x, -torch.inf)
        return torch.ops.aten._safe_softmax(scores, -1) @ v.repeat_interleave(group, 1)

    function = functools.partial(sdpa, is_causal=kind == "causal", enable_gqa=group > 1)
    gpu.load(function, inputs, fixed, by_hand)
    gpu.check_braids(draw)
    assert not any("attention" in op for op, _ in gpu.left)


def causal(q, k, v):
    future = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).triu(1)
    y = (q @ k.mT * 0.2).masked_fill(future, -torch.inf).softmax(-1) @ v
    return y.transpose(1, 2).flatten(2)


def capped_window(q, k, v):
    places = torch.arange(q.shape[2], device=q.device)
    back, scores = places[:, None] - places, torch.tanh(q @ k.mT / 30) * 5
    return scores.masked_fill((back < 0) | (back >= 70), -torch.inf).softmax(-1) @ v


def repeated_keys(q, k, v):
    k, v = (x[:, :2, None].expand(-1, -1, 2, -1, -1).flatten(1, 2) for x in (k, v))
    wide = torch.promote_types(q.dtype, torch.float32)
    return (q * 0.17 @ k.mT).softmax(-1, dtype=wide).to(q.dtype) @ v


def by_einsum(q, k, v):
    weights = (torch.einsum("bhid,bhjd->bhij", q, k) / 4).softmax(-1)
    return torch.einsum("bhij,bhjd->bihd", weights, v)


def sigmoid(q, k, v):
    return (q @ k.mT / 8 - 2).sigmoid() @ v


def grouped(q, k, v):
    return sdpa(q, k[:, :2], v[:, :2], is_causal=True, enable_gqa=True)


@pytest.mark.parametrize(
    "function", [causal, capped_window, repeated_keys, by_einsum, sigmoid, grouped]
)
def test_each_spelling_is_two_kernels_and_saves_no_scores(gpu, function):
    inputs = [heads(2, 4, 200, 16) for _ in "qkv"]
    gpu.load(function, inputs)
    assert_braided(gpu, gpu.check())
    assert gpu.saved_bytes < 6 * inputs[0].nbytes


@pytest.mark.parametrize("function", [causal, grouped])
def test_dynamic_sizes(gpu, function):
    gpu.load(function, [heads(3, 4, 72, 16) for _ in "qkv"])
    assert_braided(gpu, gpu.check(dynamic=True))


@pytest.mark.parametrize(
    "function", [sdpa, lambda q, k, v, bias: (q @ k.mT / 4 + bias).softmax(-1) @ v]
)
def test_the_gradient_of_a_bias(any_gpu, function):
    def reference(q, k, v, bias):
        return (q @ k.mT / 4 + bias).softmax(-1) @ v

    inputs = [*(heads(3, 2, 136, 16) for _ in "qkv"), torch.randn(1, 2, 136, 136).to(bf16)]
    any_gpu.load(function, inputs, reference=reference)
    assert any_gpu.check_braids(random.Random(0), 1)


@pytest.mark.parametrize("score", [-128.0, -3e5, 3e5])
def test_padding_takes_no_share_of_scores_that_are_all_low_or_high(any_gpu, score):
    size = (abs(score) / 16 / 0.3) ** 0.5
    q, v = torch.full((1, 2, 50, 16), size).to(bf16), heads(1, 2, 50, 16)
    kept = torch.arange(50) < 37

    def reference(q, k, v, kept):
        return (q.double() @ k.double().mT * 0.3).where(kept, -torch.inf).softmax(-1).to(
            v.dtype
        ) @ v

    inputs = [q, q * (1 if score > 0 else -1), v, kept[None]]
    any_gpu.load(functools.partial(sdpa, scale=0.3), inputs, fixed=[0], reference=reference)
    any_gpu.check()


def test_a_row_that_a_finite_mask_hides_weighs_all_keys(any_gpu):
    def attend(q, k, v, mask):
        return (q @ k.mT / 4 + mask).softmax(-1) @ v

    mask = torch.full((1, 1, 150, 150), torch.finfo(bf16).min).triu(-20).to(bf16)
    any_gpu.load(attend, [*(heads(1, 2, 150, 16) for _ in "qkv"), mask], fixed=[3])
    any_gpu.check()


def test_the_gradients_of_a_packed_projection_are_not_padded_and_added(gpu):
    def attend(packed):
        parts = packed.permute(2, 0, 3, 1, 4)
        return sdpa(parts[0], parts[1], parts[2])

    gpu.load(attend, [torch.randn(2, 70, 3, 2, 32).to(bf16)])
    assert_braided(gpu, gpu.check())
    (region,) = gpu.graphs["backward"].regions.values()
    assert region.ops == ["attention_backward", "stack"]


def test_a_gradient_of_stride_0(gpu):
    gpu.load(lambda *xs: sdpa(*xs).sum((1, 3)), [heads(2, 2, 70, 32) for _ in "qkv"])
    gpu.check()


def test_pytorch_runs_our_ops_while_they_compile(gpu, monkeypatch):
    monkeypatch.setattr(
        "bmm_jit.torch._region.Region._find_runner", lambda self, _: self._run_in_torch
    )
    for function in grouped, capped_window:
        gpu.load(function, [heads(2, 4, 40, 16) for _ in "qkv"])
        gpu.check()


@pytest.mark.gpu
@pytest.mark.parametrize("function", [grouped, capped_window])
def test_repeats_give_the_same_bits(function, monkeypatch):
    trainer = Trainer("cuda", monkeypatch)
    trainer.load(function, [heads(2, 4, 2000, 64) for _ in "qkv"])
    first, _ = trainer.run()
    for _ in range(100):
        assert all(map(torch.equal, first, differentiate(trainer.compiled, trainer.inputs)))


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize("shared", [4, 2])
@pytest.mark.parametrize("kind", ["plain", "capped", "blocks", "bias", "learned"])
def test_flex_attention(gpu, monkeypatch, kind, shared):
    monkeypatch.setattr("torch.nn.attention.flex_attention._validate_device", lambda *_: None)
    length, mask = 200, None
    places = torch.arange(length, device=gpu.device)

    def shows(_b, _h, i, j):
        return (i >= j) & (i - j < 70)

    def change(x, _b, h, i, j, bias):
        if kind == "capped":
            return torch.where(shows(0, 0, i, j), torch.tanh(x / 3) * 3, -torch.inf)
        return x + bias[h, j] if kind in ("bias", "learned") else x

    if kind == "blocks":
        mask = create_block_mask(shows, None, None, length, length, gpu.device)

    def flex(q, k, v, bias):
        return flex_attention(q, k, v, lambda *xs: change(*xs, bias), mask, enable_gqa=shared < 4)

    def by_hand(q, k, v, bias):
        k, v = (x.repeat_interleave(4 // shared, 1) for x in (k, v))
        scores = change(q @ k.mT / 4, 0, places[:4, None, None], places[:, None], places, bias)
        return (
            scores.where(shows(0, 0, places[:, None], places), -torch.inf) if mask else scores
        ).softmax(-1) @ v

    inputs = [
        *(heads(2, count, length, 16) for count in (4, shared, shared)),
        torch.randn(4, length).to(bf16),
    ]
    gpu.load(flex, inputs, fixed=[3] * (kind != "learned"), reference=by_hand)
    ops = gpu.check()
    if kind != "learned":  # PyTorch keeps the gradient of a tensor that is captured.
        assert_braided(gpu, ops)
        assert gpu.saved_bytes < 6 * inputs[0].nbytes
