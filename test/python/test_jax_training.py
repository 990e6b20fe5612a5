"""The gradients of attention in JAX are two braids, and need no saved scores."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.experimental import checkify
from jax_checks import on_device  # noqa: F401
from jax_trainer import Trainer, normal, pull

import bmm_jit.jax

pytestmark = pytest.mark.usefixtures("on_device")

B, T, S, H, D = 2, 136, 200, 2, 16
SHAPES = (B, T, H, D), (B, S, H, D), (B, S, H, D)
BRAIDED = ["braid", "braid", "chain"]
dpa = jax.nn.dot_product_attention


@pytest.fixture(params=["outside", "inside"])
def trainer(request, device, tmp_path, monkeypatch):
    return Trainer(device, request.param, tmp_path, monkeypatch)


@pytest.fixture
def outside(device, tmp_path, monkeypatch):
    return Trainer(device, "outside", tmp_path, monkeypatch)


def by_hand(q, k, v, change=lambda x: x, softmax=jax.nn.softmax):
    weights = softmax(change(jnp.einsum("bthd,bshd->bhts", q, k) / 4))
    return jnp.einsum("bhts,bshd->bthd", weights.astype(v.dtype), v)


def capped_window(scores):
    back = jnp.arange(T)[:, None] - jnp.arange(S)
    return jnp.where((back < 0) | (back >= 30), -jnp.inf, 5 * jnp.tanh(scores / 5))


def written_out(scores):
    powers = jnp.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def keys_first(q, k, v):
    weights = jax.nn.softmax(jnp.einsum("bshd,bthd->sbth", k, q * 0.3), 0)
    return jnp.einsum("sbth,bshd->bhtd", weights, v)


def repeated_keys(q, k, v):
    return by_hand(jnp.concatenate([q, -q], 2), *(jnp.repeat(x, 2, 2) for x in (k, v)))


def rotary(q, k, v, attend=dpa):
    def rotate(x):
        angles = jnp.arange(x.shape[1])[:, None, None] / jnp.arange(1, D // 2 + 1)
        (a, b), cos, sin = jnp.split(x, 2, -1), jnp.cos(angles), jnp.sin(angles)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1).astype(x.dtype)

    return attend(rotate(q), rotate(k), v)


SPELLINGS = {
    "plain": dpa,
    "causal": functools.partial(dpa, is_causal=True),
    "window": functools.partial(dpa, local_window_size=(20, 3), scale=-0.3),
    "lengths": functools.partial(dpa, key_value_seq_lengths=np.int32([9, S])),
    "grouped": lambda q, k, v: dpa(q, k[:, :, :1], v[:, :, :1], is_causal=True),
    "by_hand": by_hand,
    "capped_window": functools.partial(by_hand, change=capped_window),
    "in_f32": functools.partial(by_hand, change=lambda x: x.astype(jnp.float32)),
    "written_out": functools.partial(by_hand, softmax=written_out),
    "keys_first": keys_first,
    "repeated_keys": repeated_keys,
    "rotary": rotary,
    "rotary_by_hand": functools.partial(rotary, attend=by_hand),
    "one_tensor": lambda q, k, v: dpa(k, k, k),
    "vmapped": jax.vmap(jax.vmap(lambda q, k, v: jax.nn.softmax(q @ k.T / 4) @ v, 1, 1)),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_is_three_kernels_and_stores_no_scores(trainer, name):
    trainer.check(SPELLINGS[name], *normal(*SHAPES))
    assert trainer.list_families() == BRAIDED
    assert trainer.count_largest() < B * H * T * S / 2


def test_a_softmax_with_a_derivative_of_its_own(trainer):
    with jax.softmax_custom_jvp(True):
        trainer.check(by_hand, *normal(*SHAPES))
    assert trainer.list_families() == BRAIDED


def test_only_the_inputs_the_result_and_two_numbers_of_each_row_are_saved(outside):
    function = bmm_jit.jax.jit(SPELLINGS["causal"], options=outside.options)
    inputs = normal(*SHAPES)
    y, pull_back = jax.vjp(function, *inputs)
    saved = sum(x.nbytes for x in jax.tree.leaves(pull_back))
    assert saved == sum(x.nbytes for x in (*inputs, y)) + 2 * 4 * B * H * T


@pytest.mark.parametrize("name", ["causal", "window", "capped_window"])
def test_hidden_tiles_are_skipped(trainer, name):
    trainer.check(SPELLINGS[name], *normal(*SHAPES))
    assert trainer.read().count("bmm.window") == 4  # For each outer product.


def test_the_gradient_of_a_bias(trainer):
    trainer.check(dpa, *normal(*SHAPES, (1, H, T, S)))
    assert trainer.list_families() == BRAIDED


@pytest.mark.parametrize("fixed", [(0,), (1, 2), (0, 1)], ids=str)
def test_some_gradients(trainer, fixed):
    trainer.check(dpa, *normal(*SHAPES), transform=functools.partial(pull, fixed=fixed))
    assert trainer.count_largest() < B * H * T * S / 2


def test_a_row_that_a_finite_mask_hides_weighs_all_keys(trainer):
    mask = (normal((B, 1, T, S))[0] > 0).at[0, :, 3:40].set(False)
    trainer.check(lambda q, k, v, mask: dpa(q, k, v, mask=mask), *normal(*SHAPES), mask)
    assert trainer.list_families() == BRAIDED


@pytest.mark.parametrize("fill", [-1e4, float(jnp.finfo(jnp.bfloat16).min)])
def test_a_bias_as_low_as_a_finite_mask(trainer, fill):
    fill = float(jnp.bfloat16(fill))

    def attend(q, k, v, bias):
        shown = jnp.tri(T, S, dtype=bool)
        return by_hand(q, k, v, lambda x: jnp.where(shown, x.astype(jnp.float32) + bias, fill))

    bias = jnp.zeros(S, jnp.bfloat16).at[:20].set(fill)
    trainer.check(attend, *normal(*SHAPES), bias, transform=functools.partial(pull, fixed=[3]))


@pytest.mark.parametrize("score", [-128.0, -3e5, 3e5])
def test_scaled_queries_with_scores_that_are_all_low_or_high(trainer, score):
    q, k = (jnp.full(x, (abs(score) / D / 0.3) ** 0.5, jnp.bfloat16) for x in SHAPES[:2])

    def attend(q, k, v):
        return dpa(q * 0.3, k, v, scale=1.0, key_value_seq_lengths=np.int32([37, 50]))

    inputs = q, k * np.sign(score).item(), *normal(SHAPES[2])
    trainer.check(attend, *inputs, transform=functools.partial(pull, fixed=[0, 1]))


def total(function):
    return lambda *xs: jnp.sin(function(*xs).astype(jnp.float32)).sum()


def along(function):
    return lambda *xs: jax.jvp(function, xs, tuple(jnp.flip(x, 1) + 8 for x in xs))


def twice(x):
    return jnp.stack([x, -x], 1)


def over(axes, function):
    def run(*xs):
        stacked = (x if axis is None else twice(x) for x, axis in zip(xs, axes, strict=True))
        return jax.vmap(function, axes)(*stacked)

    return run


def gradient(function):
    return jax.grad(total(function), (0, 1, 2))


TRANSFORMS = {
    "jvp": along,
    "linearize": lambda f: lambda *xs: jax.linearize(f, *xs)[1](*xs),
    "transposed_jvp": lambda f: (
        lambda *xs: jax.linear_transpose(jax.linearize(f, *xs)[1], *xs)(xs[0])
    ),
    "jacfwd": lambda f: lambda q, k, v: jax.jacfwd(lambda s: f(q * s, k, v))(q[0, 0, 0]),
    "jvp_of_jvp": lambda f: along(along(f)),
    "grad_of_jvp": lambda f: pull(lambda *xs: jax.jvp(f, xs, xs)[1]),
    "jvp_of_grad": lambda f: lambda *xs: jax.jvp(pull(f), xs, xs),
    "grad_of_grad": lambda f: pull(lambda *xs: pull(f)(*xs)[2]),
    "vmap_of_grad": lambda f: over((1, 1, 1), pull(f)),
    "vmap_of_grad_of_queries": lambda f: over((1, None, None), pull(f)),
    "grad_of_vmap": lambda f: pull(over((1, 1, 1), f)),
    "grad_of_vmap_of_keys": lambda f: pull(over((None, 1, None), f)),
    "checkpoint": lambda f: gradient(jax.checkpoint(f)),
    "checkpoint_of_products": lambda f: gradient(
        jax.checkpoint(f, policy=jax.checkpoint_policies.dots_saveable)
    ),
    "checkify": lambda f: lambda *xs: checkify.checkify(pull(f), checkify.nan_checks)(*xs)[1],
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transformations(trainer, name):
    shapes = [(1, 24, H, D), *[(1, 40, 1, D)] * 2]
    trainer.check(SPELLINGS["causal"], *normal(*shapes), transform=TRANSFORMS[name])


@pytest.mark.parametrize("name", ["vmap_of_grad", "grad_of_vmap", "checkpoint"])
def test_transformations_outside_keep_the_braids(outside, name):
    outside.check(SPELLINGS["causal"], *normal(*SHAPES), transform=TRANSFORMS[name])
    assert outside.list_families().count("braid") == 2


def test_a_function_that_takes_its_gradients_can_be_transformed(outside):
    for transform in along, functools.partial(over, (1, 1, 1)), pull:
        outside.check(lambda *xs: pull(dpa)(*xs)[1], *normal(*SHAPES), transform=transform)


@pytest.mark.parametrize("device", ["cpu"])
def test_shard_map(outside):
    mesh = jax.make_mesh((2,), ("x",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu"))
    shard = functools.partial(jax.shard_map, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"))
    outside.check(dpa, *normal(*SHAPES), transform=lambda f: pull(shard(f)))
    assert outside.list_families() == BRAIDED


@pytest.mark.parametrize("wrap", [lambda f: f, jax.checkpoint], ids=["plain", "checkpoint"])
def test_layers_in_a_scan(trainer, wrap):
    def layers(q, k, v):
        step = wrap(lambda x, _: (jnp.sin(dpa(x, k, v, is_causal=True)), None))
        return lax.scan(step, q, length=2)[0]

    trainer.check(layers, *normal(*SHAPES))
    # Inside, JAX has put the two passes of a plain scan in two loops.
    if trainer.place == "outside" or wrap is jax.checkpoint:
        assert trainer.list_families().count("braid") == 2


@jax.custom_jvp
def doubling(x):
    return x


doubling.defjvps(lambda tangent, *_: 2 * tangent)


def softmax_with(powers=lambda x: x, total=lambda x: x, peak=lambda x: x):
    def softmax(scores):
        terms = jnp.exp(scores - peak(scores.max(-1, keepdims=True)))
        return powers(terms) / total(terms.sum(-1, keepdims=True))

    return softmax


OTHERS = {
    "a_fixed_total": softmax_with(total=lax.stop_gradient),
    "fixed_powers": softmax_with(powers=lax.stop_gradient),
    "another_row's_total": softmax_with(total=lambda x: x.swapaxes(0, 1)),
    "a_sink": softmax_with(total=lambda x: x + 1),
    "another_axis": functools.partial(jax.nn.softmax, axis=-2),
    "dropout": lambda x: jax.nn.softmax(x) * jax.random.bernoulli(jax.random.key(0), 0.8, x.shape),
    "a_name": lambda x: checkpoint_name(jax.nn.softmax(x), "weights"),
    "a_custom_derivative": lambda x: doubling(jax.nn.softmax(x)),
    "a_custom_derivative_of_scores": lambda x: jax.nn.softmax(doubling(x)),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_chains_keep_the_derivative_of_jax(trainer, name):
    trainer.check(functools.partial(by_hand, softmax=OTHERS[name]), *normal(*SHAPES))
    assert trainer.count_largest() >= B * H * T * S


def test_weights_that_are_read_elsewhere_keep_it_too(trainer):
    def attend(q, k, v):
        weights = jax.nn.softmax(jnp.einsum("bthd,bshd->bhts", q, k) / 4)
        return jnp.einsum("bhts,bshd->bhtd", weights, v) + 8 * weights[..., :D]

    trainer.check(attend, *normal(*SHAPES))


@pytest.mark.parametrize("device", ["cpu"])
@pytest.mark.parametrize(
    "options", [{}, {"target": "sm_75"}, {"target": "sm_90a", "exact_rounding": True}], ids=str
)
def test_targets_with_no_braids_keep_it_too(options):
    function = bmm_jit.jax.jit(dpa, options=options)
    with jax.softmax_custom_jvp(False):  # Any custom derivative is then ours.
        assert "custom_jvp_call" not in str(jax.make_jaxpr(function)(*normal(*SHAPES)))


@pytest.mark.parametrize("function", [dpa, lambda q, k, v: k * v])
def test_a_function_is_traced_once(outside, function):
    calls = []
    counted = bmm_jit.jax.jit(lambda *xs: calls.append(0) or function(*xs), options=outside.options)
    jax.make_jaxpr(pull(counted))(*normal(*SHAPES))
    assert calls == [0]


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"])
@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_long_rows_give_the_same_bits_each_time(trainer, dtype):
    inputs = normal((2, 2000, 8, 64), *[(2, 2000, 2, 64)] * 2, dtype=dtype)
    trainer.check(SPELLINGS["causal"], *inputs)
    assert trainer.list_families() == BRAIDED
    first = trainer.compiled(*inputs)
    for _ in range(100):
        assert all(map(jnp.array_equal, first, trainer.compiled(*inputs)))
