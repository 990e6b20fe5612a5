"""bmm_jit.jax.jit against jax.jit."""

import math
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax_checks import LAYER, MLP, assert_same, check, integers, layer, mlp, on_device  # noqa: F401

import bmm_jit
import bmm_jit.jax

pytestmark = pytest.mark.usefixtures("on_device")


def test_comparisons_see_rounded_values():
    def function(x, w):
        y = x @ w * 0.1
        return y > 0.3, jnp.floor(y * 2)

    arguments = integers((40, 8), (8, 24), dtype=jnp.bfloat16)
    assert_same(bmm_jit.jax.jit(function)(*arguments), function(*arguments))


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float16, jnp.bfloat16])
def test_a_layer_is_one_kernel(dtype, counted):
    arguments = integers((128, 64), (64, 256), (256,), dtype=dtype)
    assert_same(bmm_jit.jax.jit(layer)(*arguments), jax.jit(layer)(*arguments))
    assert counted()["generated_calls"] == 1
    assert "stablehlo.maximum" not in check(layer, *arguments)


@pytest.mark.parametrize(
    "equation",
    [
        *("k,k->", "mk,k->m", "k,kn->n", "mk,nk->nm", "km,kn->mn", "bmk,kn->bmn"),
        *("bmk,bnk->bmn", "mbk,nkb->nbm", "bmhk,bnhk->bhmn", "mkh,hkn->mn", "bmk,hkn->hbnm"),
    ],
)
def test_dimension_numbers(equation):
    sizes = {"b": 3, "h": 2, "m": 5, "n": 9, "k": 17}
    shapes = [[sizes[dim] for dim in term] for term in equation.split("->")[0].split(",")]
    check(lambda x, y: jnp.einsum(equation, x, y) * 2, *integers(*shapes))


EPILOGUES = {
    "gelu": jax.nn.gelu,
    "exact_gelu": lambda y: jax.nn.gelu(y, approximate=False),
    "silu": jax.nn.silu,
    "leaky_relu": jax.nn.leaky_relu,
    "clip": lambda y: jnp.clip(y, -1, 1) + lax.clamp(-0.5, y, 0.25),
    "where": lambda y: jnp.where((y > 0) & ~(y >= 1) | (y == -1) ^ (y < -2), y, 0),
    "roots": lambda y: (jnp.sqrt(y), lax.rsqrt(abs(y)), jnp.log(y), jnp.exp(-y)),
    "powers": lambda y: (y**3, y**-2, jnp.square(y), abs(y) ** 1.5),
    "steps": lambda y: jnp.floor(y) - jnp.ceil(y) * lax.erf(y),
    "flags": lambda y: (jnp.isfinite(1 / y), jnp.isnan(y / y), y <= 0, y.astype(bool)),
    "casts": lambda y: (y / 3).astype(jnp.bfloat16),
    "views": lambda y: (y.T.reshape(4, -1)[None] + 1, y),
}


@pytest.mark.parametrize("name", EPILOGUES)
def test_epilogues(name):
    x, w = integers(*LAYER[:2])

    def function(x, w):
        return EPILOGUES[name](x @ w)

    check(function, x / 4, w / 4, tolerance=2e-6)
    compiled = bmm_jit.jax.jit(function).lower(x, w).compile().as_text()
    assert (compiled.count(" custom-call("), compiled.count(" fusion(")) == (1, 0), compiled


def test_erfc_is_accurate_in_its_tail():
    x = np.append(np.arange(-96, 9 * 16) / 16, [np.inf, -np.inf, np.nan]).astype(np.float32)
    got = bmm_jit.jax.jit(lambda x: lax.erfc(x[:, None] @ jnp.ones(1)))(x)
    np.testing.assert_allclose(got, [math.erfc(value) for value in x], rtol=1e-6)


@pytest.mark.parametrize(
    ("shape", "places"), [((3, 2), (1, 0)), ((3, 4, 2), (2, 0)), ((5, 3, 1, 2), (3, 1))]
)
def test_a_broadcast_may_transpose(shape, places):
    x, w = integers((2, 8), (8, 3))
    check(lambda x, w: lax.broadcast_in_dim(x @ w, shape, places), x, w)
    check(lambda x, w: lax.broadcast_in_dim(x @ w, shape, places) @ w[: shape[-1]], x, w)


def test_an_op_with_a_parameter_that_we_do_not_read_stays_with_xla():
    x, w = integers(*LAYER[:2])
    assert "transpose" in check(lambda x, w: lax.reshape(x @ w, (384,), (1, 0)), x, w)
    accurate = bmm_jit.jax.jit(lambda x, w: lax.exp(x @ w, accuracy=lax.AccuracyMode.HIGHEST))
    assert "stablehlo.exponential" in accurate.lower(x, w).as_text()


def test_a_decoder_step_is_one_call_that_writes_its_cache_in_place():
    def step(cache, table, w, token, position):
        x = table[token]
        x = (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1)
        q, k = jnp.split(x @ w, 2, -1)
        cache = lax.dynamic_update_slice(cache, k * jnp.cos(position), (position, 0))
        scores = jnp.where(jnp.arange(len(cache)) <= position, q @ cache.T / 8, -jnp.inf)
        return cache, ((jax.nn.softmax(scores) @ cache) @ table.T).argmax(-1)

    arguments = (*integers((12, 16), (40, 16), (16, 32)), jnp.array([7]), jnp.array(5))
    text = check(step, *arguments, tolerance=1e-5)
    assert text.count("@bmm_jit_run") == text.count("#stablehlo.output_operand_alias") == 1
    assert not any(f"stablehlo.{op}" in text for op in ("reduce", "gather", "dynamic", "exp"))
    assert_same(arguments[0], integers((12, 16))[0])


@pytest.mark.parametrize(
    ("dtype", "result"),
    [(jnp.float8_e4m3fn, jnp.float32), (jnp.float8_e5m2, jnp.bfloat16), (jnp.int8, jnp.int32)],
)
def test_products_of_8_bits(dtype, result):
    def function(x, w):
        return jnp.matmul(x, w, preferred_element_type=result) * 2

    check(function, *integers((24, 32), (32, 16), dtype=dtype))


def test_other_ops_stay_with_xla():
    def attention(q, k, v):
        return jnp.sort(jax.nn.softmax(q @ k.T / 8)) @ v + jnp.arctan(q)

    text = check(attention, *integers((8, 16), (12, 16), (12, 16)), tolerance=2e-6)
    assert text.count("@bmm_jit_run") == 2


def test_products_that_we_lack_stay_with_xla():
    check(jnp.matmul, *integers((4, 4), (4, 4), dtype=jnp.int32), left_to_xla=1)
    check(jnp.matmul, *integers((4, 0), (0, 4)), left_to_xla=1)


def test_types():
    x, w = integers(*LAYER[:2], dtype=jnp.bfloat16)
    check(lambda x, w: jnp.matmul(x, w, preferred_element_type=jnp.float32), x, w)
    with jax.enable_x64(True):
        check(layer, *integers(*LAYER, dtype=jnp.float64))


TRANSFORMS = {
    "grad": lambda f: jax.value_and_grad(f, (0, 1, 2, 3)),
    "grad_of_one": lambda f: jax.grad(f, 1),
    "jvp": lambda f: lambda *xs: jax.jvp(f, xs, xs),
    "second_derivative": lambda f: jax.grad(lambda *xs: jnp.sum(jax.grad(f, 1)(*xs)), 3),
    "jacfwd": lambda f: jax.jacfwd(f, 2),
    "checkpoint": lambda f: jax.grad(jax.checkpoint(f), 1),
    "vmap": lambda f: jax.vmap(f, (0, None, None, None)),
    "vmap_of_weights": lambda f: lambda x, w, b, v: jax.vmap(lambda v: f(x, w, b, v), 1)(v),
    "vmap_of_grad": lambda f: jax.vmap(jax.grad(f, (0, 2)), (0, None, None, None)),
    "grad_of_vmap": lambda f: jax.grad(lambda x, *xs: jax.vmap(lambda x: f(x, *xs))(x).sum()),
    "nested": lambda f: jax.grad(bmm_jit.jax.jit(f)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transformations(name):
    arguments = integers(*MLP)
    transform = TRANSFORMS[name]
    assert_same(transform(bmm_jit.jax.jit(mlp))(*arguments), transform(mlp)(*arguments))
    assert "@bmm_jit_run" in check(mlp, *arguments, transform=transform)


def test_a_gradient_computes_no_unused_product():
    text = check(mlp, *integers(*MLP), transform=lambda f: jax.grad(f, 3))
    assert text.count("bmm.matmul") == 2


def test_custom_derivatives_are_kept():
    @jax.custom_vjp
    def odd(x, w):
        return x @ w

    odd.defvjp(lambda x, w: (x @ w, w), lambda w, g: (3 * g @ w.T, None))
    check(lambda x, w: odd(x, w).sum(), *integers(*LAYER[:2]), transform=jax.value_and_grad)


def test_control_flow():
    def stack(x, ws):
        x, _ = lax.scan(jax.checkpoint(lambda x, w: (jax.nn.relu(x @ w), None)), x, ws)
        return lax.cond(x[0, 0] > 0, lambda: x @ ws[0], lambda: x @ ws[1]).sum()

    def loop(x, ws):
        return lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, s[1] @ ws[0]), (0, x))

    arguments = integers((4, 8), (2, 8, 8))
    check(stack, *arguments, transform=lambda f: jax.value_and_grad(f, (0, 1)))
    check(loop, *arguments)


def test_effects_keep_their_order(device):
    if device == "cuda":
        pytest.skip("XLA aborts on this program, also under plain jax.jit")
    seen = []

    def noisy(x, w):
        y = x @ w
        jax.debug.callback(lambda y: seen.append(("y", y.shape)), y, ordered=True)
        z = y @ w.T
        jax.debug.callback(lambda z: seen.append(("z", z.shape)), z, ordered=True)
        return z.sum()

    check(noisy, *integers(*LAYER[:2]), transform=jax.grad)
    jax.effects_barrier()
    assert seen == [("y", (24, 16)), ("z", (24, 40))] * 2


def test_named_axes_and_random_keys():
    def function(x, w):
        noise = jax.random.bernoulli(jax.random.key(0), 0.5, (16,))
        return lax.psum(jnp.where(noise, x @ w, 0), "rows")

    transform = lambda f: jax.vmap(f, (0, None), axis_name="rows")  # noqa: E731
    check(function, *integers(*LAYER[:2]), transform=transform)


def test_pytrees_constants_and_static_arguments():
    x, w, bias = integers(*LAYER)

    @bmm_jit.jax.jit(static_argnames="scale")
    def function(parameters, scale):
        return {"y": layer(x, **parameters) * len(scale), "w": parameters["w"], "one": 1.0}

    expected = {"y": layer(x, w, bias) * 3, "w": w, "one": jnp.asarray(1.0)}
    assert_same(function({"w": w, "bias": bias}, scale="abc"), expected)
    with jax.disable_jit():
        assert_same(function({"w": w, "bias": bias}, scale="abc")["y"], expected["y"])


@pytest.mark.parametrize("precision", [None, "default", "tensorfloat32", "highest", "F32_F32_F32"])
def test_precision(precision, device):
    x, w = integers((128, 128), (128, 128))
    with jax.default_matmul_precision(precision):
        text = check(jnp.matmul, x, w)
        # TF32 keeps 10 bits of a mantissa.
        exact = bmm_jit.jax.jit(jnp.matmul)(jnp.eye(128) * (1 + 2**-12), w)
    rounds = device == "cuda" and precision not in ("highest", "F32_F32_F32")
    assert ("precision<tf32>" in text) == rounds
    if not rounds:
        assert_same(exact, w * (1 + 2**-12))


def test_an_algorithm_that_we_lack_stays_with_xla():
    with jax.default_matmul_precision("BF16_BF16_F32_X3"):
        check(jnp.matmul, *integers(*LAYER[:2]), left_to_xla=1)


def test_a_workspace_survives_repeated_calls():
    """On a GPU XLA replays these calls from a command buffer, with new addresses."""

    def chain(x, w, v):
        y = jnp.clip(x @ w, -2, 2)
        for _ in range(4):
            y = jnp.roll(jnp.clip(jnp.clip(y @ v, -2, 2) @ v, -2, 2), 1)
        return y

    x, w, v = integers((128, 16384), (16384, 128), (128, 128), dtype=jnp.float16)
    assert "xi8>" in check(chain, x, w, v)
    ours, theirs = bmm_jit.jax.jit(chain), jax.jit(chain)
    inputs = [jnp.roll(x, shift, 0) for shift in range(4)]
    assert_same([ours(x, w, v) for x in inputs], [theirs(x, w, v) for x in inputs])


@pytest.mark.parametrize("device", ["cpu"])
def test_several_devices():
    mesh = jax.sharding.Mesh(jax.devices("cpu"), "rows")
    rows, whole = jax.P("rows"), jax.P()
    x, *rest = integers(*LAYER)

    def sharded(f):
        return jax.shard_map(f, mesh=mesh, in_specs=(rows, whole, whole), out_specs=rows)

    check(layer, x, *rest, transform=sharded)
    check(layer, x, *rest, transform=lambda f: jax.grad(lambda *xs: sharded(f)(*xs).sum(), 1))
    check(layer, jax.device_put(x, jax.NamedSharding(mesh, rows)), *rest)


def test_options():
    with pytest.raises(bmm_jit.CompileError, match="unknown option 'fast'"):
        bmm_jit.jax.jit(layer, options={"fast": True})
    with pytest.raises(bmm_jit.CompileError, match=r"no #bmm\.schedule"):
        bmm_jit.jax.jit(layer, options={"schedule": "fast"})(*integers(*LAYER))
    exact = bmm_jit.jax.jit(lambda x: (x @ x + 256) - 256, options={"exact_rounding": True})
    assert_same(exact(jnp.eye(8, dtype=jnp.bfloat16)), jnp.zeros((8, 8), jnp.bfloat16))


@pytest.mark.parametrize("device", ["cpu"])
def test_lowering_for_another_platform_leaves_all_to_xla():
    traced = bmm_jit.jax.jit(layer).trace(*integers(*LAYER))
    assert "bmm_jit_run" not in traced.lower(lowering_platforms=("tpu",)).as_text()


@pytest.mark.parametrize("device", ["cpu"])
def test_lowering_for_an_absent_gpu_says_so():
    if jax.default_backend() != "cpu":
        pytest.skip("there is a GPU")
    traced = bmm_jit.jax.jit(layer).trace(*integers(*LAYER))
    with pytest.warns(UserWarning, match="leaves these ops to XLA: there is no GPU"):
        assert "dot_general" in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize("device", ["cpu"])
def test_an_exported_program_runs_in_another_process(tmp_path):
    safe = [jax.export.DisabledSafetyCheck.custom_call("bmm_jit_run")]
    export = jax.export.export(bmm_jit.jax.jit(layer), platforms=["cpu"], disabled_checks=safe)
    (tmp_path / "layer").write_bytes(export(*integers(*LAYER)).serialize())
    job = f"""if True:
        import jax, bmm_jit.jax
        layer = jax.export.deserialize(open("layer", "rb").read())
        least = float(layer.call(*map(jax.numpy.ones, {LAYER})).min())
        print(least, bmm_jit.stats()["generated_calls"])"""
    where = {"cwd": tmp_path, "env": {**os.environ, "JAX_PLATFORMS": "cpu"}}
    assert subprocess.check_output([sys.executable, "-c", job], **where) == b"41.0 1\n"


@pytest.mark.parametrize("sizes", [[10, 0, 25, 5], [0, 40, 0, 0], [3, 4, 0, 9]])
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_ragged_dot_and_its_gradients(sizes, dtype):
    def function(x, w, sizes):
        return jax.nn.relu(lax.ragged_dot(x, w, sizes))

    def differentiate(f):
        return lambda x, w, sizes: jax.vjp(lambda *xs: f(*xs, sizes), x, w)[1](x[:, :16])

    arguments = *integers((40, 24), (4, 24, 16), dtype=dtype), jnp.array(sizes, jnp.int32)
    assert "ragged" not in check(function, *arguments)
    assert "ragged" not in check(function, *arguments, transform=differentiate)
