"""A linear layer and its cross-entropy are as near to f64 as eager's, and save one 16-bit tensor.

BMM_SEEDS=FIRST:END chooses the random ones. Without a GPU the interpreter runs their kernels.
"""

import os
import random

import pytest
import torch
import torch.nn.functional as F
from trainer import Trainer, differentiate

SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:24").split(":")))
CUDA = pytest.param("cuda", marks=pytest.mark.gpu)
f16, bf16, f32 = torch.float16, torch.bfloat16, torch.float32


@pytest.fixture(params=["cpu", "sm_90a", CUDA])
def trainer(request, monkeypatch):
    return Trainer(request.param, monkeypatch)


def widen(x):
    return x.to(torch.promote_types(x.dtype, f32))


def draw_inputs(words, dtype=bf16, tokens=(3, 20), width=32):
    x, weight = torch.randn(*tokens, width), torch.randn(words, width) * width**-0.5
    return [x.to(dtype), weight.to(dtype), torch.randint(words, tokens)]


def plain(x, weight, labels):
    return F.cross_entropy(widen(F.linear(x, weight)).flatten(0, 1), labels.flatten())


def shifted(x, weight, labels):
    logits = 30 * torch.tanh(widen(F.linear(x, weight)) / 30)
    logits = logits[:, :-1].contiguous().view(-1, len(weight))
    return F.cross_entropy(logits, labels[:, 1:].flatten(), label_smoothing=0.1, ignore_index=3)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_loss(trainer, seed):
    draw, large = random.Random(seed), trainer.device == "cuda" and seed % 2
    words = draw.choice([2, 10, 304, draw.randint(257, 60000 if large else 700)])
    dtype, (b, s) = draw.choice([bf16, bf16, f16, f32]), (draw.randint(1, 3), draw.randint(4, 40))
    inputs = draw_inputs(words, dtype, (b, s), draw.choice([16, 40, 64]))
    inputs[2][torch.rand(b, s) < draw.choice([0, 0.3])] = ignored = draw.choice([-100, 1])
    inputs += [torch.randn(words).to(dtype), torch.rand(words) + 0.1, torch.rand(b, s)]
    casts, caps, shifts, biased, turned, returns, weighs, first = (
        draw.random() < x for x in (0.7, 0.3, 0.4, 0.3, 0.2, 0.15, 0.2, 0.15)
    )
    smoothing, reduction = draw.choice([0, 0, 0.1]), draw.choice(["mean", "sum", "none", "weighed"])

    def function(x, weight, labels, bias, of_class, of_token):
        whole = (
            x @ weight.T.contiguous() if turned else F.linear(x, weight, bias if biased else None)
        )
        logits = widen(whole) if casts else whole
        logits = 5 * torch.tanh(logits / 5) if caps else logits
        if shifts:
            logits, labels, of_token = logits[:, :-1], labels[:, 1:], of_token[:, 1:]
        losses = F.cross_entropy(
            *((logits.mT, labels) if first else (logits.reshape(-1, words), labels.flatten())),
            weight=of_class.to(logits.dtype) if weighs else None,
            ignore_index=ignored,
            reduction="none" if reduction == "weighed" else reduction,
            label_smoothing=smoothing,
        )
        losses = losses.flatten() * of_token.flatten() if reduction == "weighed" else losses
        return torch.cat([losses.flatten(), whole[..., 0].flatten()]) if returns else losses

    trainer.load(
        function,
        inputs,
        fixed=[4, 5, *[3] * (turned or not biased), *draw.choice([[], [], [0], [1]])],
    )
    trainer.check(dynamic=seed % 5 == 4)


@pytest.mark.parametrize("function", [plain, shifted])
@pytest.mark.parametrize("target", ["sm_90a", CUDA])
def test_only_the_gradient_of_the_logits_is_saved(function, target, monkeypatch):
    trainer = Trainer(target, monkeypatch)
    trainer.load(function, draw_inputs(1001, tokens=(4, 64), width=16))
    for op in trainer.check():  # Its rows are aligned, so that TMA can read them as they are.
        direct = [x["schedule"] for x in op["candidates"] if "repack" not in x["schedule"]]
        assert op["schedule"] in direct
        assert any("wgmma" in each for each in direct)
    assert trainer.left == []
    assert trainer.saved_bytes < 1.2 * 256 * 1024 * 2
    # Of all kernels, only the first product and one row op have an element for each logit.
    large = [op for op in trainer.ops if op["batch"] * op["m"] * op["n"] >= 252 * 1001]
    assert [op["product"] for op in large] == [True, False]


def test_a_second_backward_pass_finds_what_was_saved(trainer):
    trainer.load(plain, draw_inputs(300))
    loss = trainer.compile()(*trainer.inputs)
    first, second = (torch.autograd.grad(loss, trainer.inputs[:2], retain_graph=True) for _ in "12")
    assert all(map(torch.equal, first, second))


def test_no_token_counts(trainer):
    x, weight, labels = draw_inputs(300)
    trainer.load(plain, [x, weight, labels.fill_(-100)])
    (loss, *gradients), _ = trainer.run()
    assert loss.isnan()
    assert all((x == 0).all() for x in gradients)


def test_logits_that_are_huge_or_hidden(trainer):
    logits, labels = torch.randn(6, 40) * 1e4, torch.arange(6)
    logits[:, 20:] = -torch.inf
    trainer.load(F.cross_entropy, [logits, labels])
    torch.testing.assert_close(trainer.run()[0], trainer.eager)


def test_a_scaled_loss_keeps_the_small_gradients_of_f16(trainer):
    trainer.load(lambda *xs: plain(*xs) * 4096, draw_inputs(3000, f16))
    trainer.check()


@pytest.mark.parametrize("label", [300, -1])
def test_a_label_that_is_no_class_is_an_error(label):
    x, weight, labels = draw_inputs(300)
    labels[1, 2] = label
    with pytest.raises(IndexError):
        torch.compile(plain, backend="bmm")(x, weight, labels)


def test_autocast(device):
    def function(x, weight, labels):
        with torch.autocast(device, bf16):
            return F.cross_entropy(F.linear(x, weight).flatten(0, 1), labels.flatten())

    inputs = [x.to(device).requires_grad_(x.is_floating_point()) for x in draw_inputs(301, f32)]
    ours, eager = (
        differentiate(f, inputs) for f in (torch.compile(function, backend="bmm"), function)
    )
    torch.testing.assert_close(ours, eager, rtol=2e-2, atol=1e-3)


def test_pytorch_runs_our_op_while_it_compiles(trainer, monkeypatch):
    monkeypatch.setattr(
        "bmm_jit.torch._region.Region._find_runner", lambda self, _: self._run_in_torch
    )
    trainer.load(shifted, draw_inputs(301))
    trainer.check()
