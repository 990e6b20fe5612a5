"""Attention in JAX is one region, whose products are turned as a chain needs them."""

import itertools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_checks import check, integers, on_device  # noqa: F401

import bmm_jit.jax
from bmm_jit.jax import _call

pytestmark = pytest.mark.usefixtures("on_device")

B, T, S, KV, G, D = 2, 24, 40, 2, 3, 16


@pytest.fixture
def sources(monkeypatch):
    """The IR of each region that is compiled."""
    texts, call = [], _call.call
    monkeypatch.setattr(_call, "call", lambda text, *rest: texts.append(text) or call(text, *rest))
    return texts


def list_factors(text):
    """The shapes of the lhs and the rhs of each product."""
    types = re.findall(r"matmul .* : tensor<(\S+)xb?f16>, tensor<(\S+)xb?f16>", text)
    return [[tuple(map(int, x.split("x"))) for x in pair] for pair in types]


def draw(*shapes, dtype=jnp.bfloat16):
    random = np.random.default_rng(0)
    return [jnp.asarray(random.normal(size=shape), dtype) for shape in shapes]


def check_chain(sources, function, *inputs, rows=(B, KV, G, T)):
    """The error against f32 is no more than 1.5 times that of JAX's own ops."""
    wide = (x.astype(jnp.float32) if x.dtype == inputs[0].dtype else x for x in inputs)
    exact = function(*wide)
    ours, theirs = (
        jnp.linalg.norm(f(*inputs) - exact) for f in (bmm_jit.jax.jit(function), function)
    )
    assert ours <= 1.5 * theirs
    (text,) = sources
    shared = (*rows[:2], *[1] * (len(rows) - 3))
    assert list_factors(text) == [[(*rows, D), (*shared, D, S)], [(*rows, S), (*shared, S, D)]]


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"is_causal": True, "scale": -0.3},
        {"local_window_size": (5, 2)},
        {"query_seq_lengths": np.int32([T, 7]), "key_value_seq_lengths": np.int32([9, S])},
    ],
    ids=lambda keywords: "-".join(keywords),
)
def test_dot_product_attention(sources, keywords):
    inputs = draw((B, T, KV * G, D), *[(B, S, KV, D)] * 2)
    check_chain(sources, lambda *xs: jax.nn.dot_product_attention(*xs, **keywords), *inputs)


def test_a_bias_and_a_mask_with_a_row_that_is_wholly_hidden(sources):
    *inputs, noise = draw((B, T, KV * G, D), *[(B, S, KV, D)] * 2, (1, KV * G, T, S), (B, 1, T, S))
    check_chain(sources, jax.nn.dot_product_attention, *inputs, (noise > 0).at[0, 0, 3].set(False))


def test_the_heads_of_a_group_are_the_rows_of_a_single_query(sources):
    inputs = draw((B, 1, KV * G, D), *[(B, S, KV, D)] * 2)
    check_chain(sources, jax.nn.dot_product_attention, *inputs, rows=(B, KV, 1, G))


@pytest.mark.parametrize(
    ("scores", "result"), [("bhts", "bthd"), ("bhst", "bhtd"), ("tsbh", "bhdt")]
)
def test_by_hand(sources, scores, result):
    def attend(q, k, v):
        weights = jax.nn.softmax(jnp.einsum(f"bthd,bshd->{scores}", q, k) / 4, scores.index("s"))
        return jnp.einsum(f"{scores},bshd->{result}", weights, v)

    inputs = draw((B, T, KV, D), *[(B, S, KV, D)] * 2, dtype=jnp.float16)
    check_chain(sources, attend, *inputs, rows=(B, KV, T))


@pytest.mark.parametrize("order", list(itertools.permutations("bgts"))[::3], ids="".join)
def test_turned_products_are_exact(order):
    def chain(q, k, v):
        scores = jnp.einsum(f"btgd,bsd->{''.join(order)}", q, k)
        return jnp.einsum(f"bsxy,{''.join(order)}->bytxg", v, scores.clip(-2, 2))

    check(chain, *integers((2, 5, 3, 8), (2, 7, 8), (2, 7, 2, 4), dtype=jnp.bfloat16))


def test_grouped_causal_attention_is_one_kernel(device, tmp_path, monkeypatch):
    def attend(*inputs):
        return jax.nn.dot_product_attention(*inputs, is_causal=True)

    monkeypatch.setenv("BMM_DUMP_DIR", str(tmp_path))
    options = {"target": "sm_90a", "interpret": True} if device == "cpu" else {}
    inputs = draw((B, 136, KV * G, 64), *[(B, 264, KV, 64)] * 2)
    exact = attend(*(x.astype(jnp.float32) for x in inputs))
    ours = bmm_jit.jax.jit(attend, options=options)(*inputs)
    assert jnp.linalg.norm(ours - exact) <= 1.5 * jnp.linalg.norm(attend(*inputs) - exact)
    (scheduled,) = tmp_path.glob("*-scheduled.mlir")
    (family,) = re.findall(r"family = (\w+)", scheduled.read_text())
    assert family.endswith("_chain")
