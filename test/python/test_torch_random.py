"""Random PyTorch programs give eager's values, types, strides, side effects and gradients.

BMM_SEEDS=FIRST:END chooses the programs.
"""

import os
import random
import re
import sys

import pytest
import torch
import torch.nn.functional as F
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode

import bmm_jit

pytestmark = [
    pytest.mark.usefixtures("fresh_dynamo"),
    pytest.mark.filterwarnings("error:bmm_jit leaves these ops", "ignore::UserWarning:^test_torch"),
]
SEEDS = range(*map(int, os.environ.get("BMM_SEEDS", "0:21").split(":")))
DTYPES = [torch.float32] * 4 + [torch.float16, torch.bfloat16, torch.float64]
SIZES = [1, 1, 2, 2, 3, 3, 4, 4, 5, 8, 17] * 4 + [0]
MOST = 256  # bf16 holds the integers up to here.


def split(text):
    return [step.strip() for line in text.strip().splitlines() for step in line.split(";")]


# x, y and z are values; n is a small number, and d and e are dimensions.
PRODUCTS = split("""
    x @ y; x @ y; x @ y.mT; x.mT @ y; x @ x.mT; F.linear(x, y); F.linear(x, y, z); x.mv(y)
    torch.addmm(z, x, y, beta=n); torch.baddbmm(z, x, y, alpha=n); torch.addbmm(z, x, y)
    torch.addmv(z, x, y); torch.einsum('...ik,...jk->...ji', x, y); torch.inner(x, y)
    torch.einsum('bik,bkj->ijb', x, y); torch.einsum('i...,i...->...', x, y)
""")
COMMON = PRODUCTS + split("""
    x + y; x - n * y; x * y; n - x; -x; x**2; x.add(y, alpha=n); x * n / n; x + torch.ones_like(y)
    torch.addcmul(x, y, z, value=n); x.new_zeros(()) + y; x.clone(); x.contiguous(); x.flip(d)
    x.sum(d); x.sum((d, e), keepdim=True); x.sum(); torch.cat([x, y], d); x.expand_as(y)
    x.mT; x.transpose(d, e); x.movedim(d, e); x.unsqueeze(d); x.squeeze(); x.flatten(d); x[1:]
    x.reshape(-1, 2); x.unflatten(d, (2, -1)); x[..., ::2]; x.select(d, 0); x.diagonal()
    x[..., -2:]; x.chunk(2, d)[-1]; x.unbind(d)[-1]; torch.stack([x, y], d); torch.cat([x, y, z], d)
    F.pad(x, (1, 2), value=n); F.pad(x, (-1, 0, 2, 1)); x.roll(1, d); x.repeat_interleave(2, d)
    x.tril(); x.triu(1); x.repeat(2, 1, 1); x + torch.arange(x.shape[-1]); x * x.shape[d]
    x[places(y, x, 0)]; x[..., places(y, x, -1) - 1]; F.embedding(places(y, x, 0), x)
    x.index_select(d, places(y, x, d).flatten()); x.gather(d, places(y, x, d))
    x.scatter_add(d, places(y, x, d), z); x.index_add(d, places(y, x, d).flatten(), z)
    x.index_put((places(y, x, 0),), z, accumulate=True)
    x.index_fill(d, places(y, x, d).flatten(), n)
    x.slice_scatter(y, d, 1); x.select_scatter(y, d, -1)
    x.index_select(d, torch.arange(x.shape[d])); x[torch.arange(len(y))]
    x[torch.arange(len(x)), torch.arange(x.shape[1])[:, None]]
""")
EXACT = COMMON + split("""
    x.abs(); x.relu(); x.maximum(y); x.clamp(-n, 2); x.clamp(max=y); x.floor(); x.unfold(d, 2, 1)
    x > y; x == n; x <= 0.5; x.logical_and(y); ~x; x & y; x.where(y > 0, z); x.where(y > z, n)
    x.masked_fill(y < 0, n); torch.where(x > 0, n, 2.0); x.detach(); x.sum(d, dtype=torch.float32)
    x.float(); x.half(); x.bfloat16(); x.double(); x.bool(); x.int(); x.to(y.dtype)
    x.amax(d, keepdim=True); x.amin((d, e)); x.max(d).values; x - x.amax(d, keepdim=True); x.min()
    x.add_(y); x.mul_(n); x.relu_(); x.copy_(y); x.addmm_(y, z); x.zero_(); x.masked_fill_(y > 0, n)
    x[1:].add_(y); x[..., 0].copy_(y); x[::2].fill_(n)
    x.index_add_(0, places(y, x, 0).flatten(), z)
    x.scatter(d, places(y, x, d), z); x.scatter_(d, places(y, x, d), n)
    x.argmax(d); x.min(d).indices
    x.index_copy_(d, places(y, x, d).flatten(), z)
    x.any(d); x.all(); x.cumsum(d); x.sign(); x.long()
    x.long() // 2; x.int() % -3; x.long() << 2; x.char() >> 1; x | y; x ^ 1; x.abs().byte()
""")
SMOOTH = COMMON + 2 * split("""
    x.tanh(); x.sigmoid(); F.silu(x); x.exp(); (x * x + 1).rsqrt(); x / (y * y + 2); x.mean(d)
    x - x.mean((d, e), keepdim=True); x.softmax(-1); x.softmax(d); x.log_softmax(-1); x.var(d)
    F.layer_norm(x, x.shape[-1:], eps=0.1); F.layer_norm(x, y.shape, y, z, 0.1); x.logsumexp(d)
    F.rms_norm(x, y.shape, y, 0.1); F.scaled_dot_product_attention(x, y, z); F.glu(x, d)
    x.lerp(y, 0.25); x.addcdiv(y, z * z + 1); torch.var_mean(x, d, correction=0)[0]; x.max(d).values
""")


def draw_inputs(seed, only=None):
    draw, generator = random.Random(seed), torch.Generator().manual_seed(seed)
    sizes, usual, inputs = draw.choices(SIZES, k=2), draw.choice(DTYPES), []
    for _ in range(4):
        shape = draw.choices([*sizes, *sizes, 1], k=draw.choice([0, 1, 2, 2, 2, 3, 3, 4]))
        dtype = draw.choice([usual] * 40 + [*DTYPES, torch.int64, torch.int8, torch.bool])
        order = draw.choice([range(len(shape)), draw.sample(range(len(shape)), len(shape))])
        skipped = draw.choice([0, 0, 0, 1])
        padded = [shape[dim] + skipped for dim in order]
        x = torch.randint(-2, 3, padded, generator=generator).to(only or dtype)
        x = x[(slice(skipped, None),) * len(shape)]
        inputs.append(x.permute([list(order).index(dim) for dim in range(len(shape))]))
    return inputs


def places(y, x, dim):
    """Indices into `x` along `dim`, with the shape of `y`."""
    return (y.detach().abs() * 4.1).long().clamp(max=x.shape[dim] - 1)


def define(lines, results):
    text = "\n    ".join(
        ["def function(v0, v1, v2, v3):", *lines, f"return [{', '.join(results)}]"]
    )
    namespace = {"__name__": __name__, "torch": torch, "F": F, "places": places}
    exec(text, namespace)
    return namespace["function"], text


def is_moderate(x):
    return bool((x.double().abs() <= MOST).all())


def is_exact(x):
    return is_moderate(x) and torch.equal(x.double(), x.double().round())


def is_defined(step, operands):
    """An in-place op must not write what it reads, nor one element twice."""
    # Eager's attention on a CPU does not check this, and writes out of bounds.
    if "scaled_dot_product_attention" in step:
        return operands["y"].shape[-2:-1] == operands["z"].shape[-2:-1]
    if "_(" not in step:
        return True
    x, *others = (operands[name] for name in "xyz" if re.search(rf"\b{name}\b", step))
    return x.is_contiguous() and not any(torch._C._is_alias_of(x, other) for other in others)


def draw_program(seed, steps, is_fit, only=None):
    """Draws steps, and keeps those that eager takes and whose results are fit."""
    draw, lines, names = random.Random(seed), [], ["v0", "v1", "v2", "v3"]
    values, length = draw_inputs(seed, only), draw.randint(2, 10)
    while len(lines) < length:
        step = draw.choice(steps if lines else PRODUCTS * 9 + steps)
        words = {name: draw.choice([names[-1], *draw.choices(names, k=2)]) for name in "xyz"}
        if not is_defined(step, {name: values[names.index(x)] for name, x in words.items()}):
            continue
        words |= {
            "n": draw.choice([-1, 2, 2.0, 0]),
            "d": draw.randint(-2, 1),
            "e": draw.randint(-1, 2),
        }
        name = f"v{len(names)}"
        line = f"{name} = " + re.sub(r"\b[xyznde]\b", lambda m, w=words: str(w[m[0]]), step)
        try:
            tried = define([*lines, line], [*names, name])[0](*draw_inputs(seed, only))
            if only and "scatter_add" in step:  # Its gradient is wrong if `z` is too large.
                source, indices = (values[names.index(words[x])] for x in "zy")
                assert source.shape == indices.shape
        except (AssertionError, RuntimeError, IndexError, TypeError, ValueError):
            continue
        if all(map(is_fit, tried)):
            lines, names, values = [*lines, line], [*names, name], tried
    function, text = define(lines, [x for x in names[4:-1] if draw.random() < 0.3] + names[-1:])
    print(text, [(x.dtype, x.shape, x.stride()) for x in values[:4]], file=sys.stderr)
    return function


def get_strides(x):
    """Those that matter."""
    return [
        stride for size, stride in zip(x.shape, x.stride(), strict=True) if size > 1 and x.numel()
    ]


FRONT_ENDS = [
    lambda function: torch.compile(function, backend="bmm", dynamic=False),
    lambda function: torch.compile(function, backend="bmm", dynamic=True),
    bmm_jit.jit,
]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_program_on_small_integers(seed):
    function, ours, eager = (
        draw_program(seed, EXACT, is_exact),
        draw_inputs(seed),
        draw_inputs(seed),
    )
    results, expected = FRONT_ENDS[seed % 3](function)(*ours), function(*eager)
    torch.testing.assert_close((results, ours), (expected, eager), rtol=0, atol=0)

    # PyTorch's tracer sometimes foresees other strides than eager gives, and Inductor has those.
    if list(map(get_strides, results)) != list(map(get_strides, expected)):
        with enable_python_dispatcher(), FakeTensorMode() as mode:
            traced = function(*map(mode.from_tensor, ours))
        for result, *allowed in zip(results, expected, traced, strict=True):
            assert get_strides(result) in map(get_strides, allowed)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_smooth_program_and_its_gradients(seed):
    function = draw_program(seed, SMOOTH, is_moderate, torch.float64)
    inputs = [x.requires_grad_() for x in draw_inputs(seed, torch.float64)]

    def differentiate(function):
        results = function(*inputs)
        loss = sum(x.sin().sum() for x in results)
        return results, torch.autograd.grad(loss, inputs, materialize_grads=True)

    torch.testing.assert_close(
        differentiate(FRONT_ENDS[seed % 2](function)), differentiate(function)
    )
