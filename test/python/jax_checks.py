"""What the tests of the JAX front end share."""

import os

# JAX would otherwise take most of the GPU's memory, which the other tests need.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bmm_jit.jax

jax.config.update("jax_num_cpu_devices", 2)


@pytest.fixture
def on_device(device):
    with jax.default_device(jax.devices(device)[0]), jax.default_matmul_precision("highest"):
        yield


def integers(*shapes, dtype=jnp.float32):
    """Small integers, whose sums are exact."""
    random = np.random.default_rng(0)
    return [jnp.asarray(random.integers(-2, 3, shape), dtype) for shape in shapes]


def assert_same(got, expected, tolerance=0):
    assert jax.tree.structure(got) == jax.tree.structure(expected)
    for x, y in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        assert (x.dtype, x.shape) == (y.dtype, y.shape)
        x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
        np.testing.assert_allclose(x, y, rtol=tolerance, atol=tolerance)


def check(function, *arguments, transform=lambda f: f, tolerance=0, left_to_xla=0):
    """Compares with JAX, and returns the StableHLO, which keeps `left_to_xla` products."""
    ours = jax.jit(transform(bmm_jit.jax.jit(function)))
    assert_same(ours(*arguments), jax.jit(transform(function))(*arguments), tolerance)
    text = ours.lower(*arguments).as_text()
    assert text.count("stablehlo.dot_general") == left_to_xla, text
    return text


def layer(x, w, bias):
    return jax.nn.relu(x @ w + bias)


def mlp(x, w, bias, v):
    return jnp.sum(layer(x, w, bias) @ v)


LAYER = ((24, 40), (40, 16), (16,))
MLP = (*LAYER, (16, 8))
