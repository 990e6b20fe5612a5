"""An exported model runs as eager does, with no framework and no compiler."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import transformers as hf
from programs import ROOT, run_tool
from test_torch_models import build_unfused
from torch import nn
from torch.export import Dim

import bmm_jit

AUTO = Dim.AUTO
ALONE = """
import sys
import numpy as np
import bmm_jit

model, calls = bmm_jit.load(sys.argv[1]), np.load(sys.argv[2], allow_pickle=True)
np.savez(sys.argv[3], *(model(**call)[0] for call in calls))
assert bmm_jit.stats()["compiles"] == 0 and not {"torch", "jax"} & sys.modules.keys()
"""


def run_alone(path, calls):
    """The first result of each call, from a process that has NumPy alone."""
    given, got = path.with_name("calls.npy"), path.with_name("results.npz")
    np.save(given, [{name: x.numpy() for name, x in call.items()} for call in calls])
    subprocess.run([sys.executable, "-c", ALONE, path, given, got], check=True)
    return [torch.from_numpy(x) for x in np.load(got).values()]


def write(path, model, *inputs, targets=("cpu",), **keywords):
    bmm_jit.export(torch.export.export(model, inputs, **keywords), path / "model.bmm", targets)
    return path / "model.bmm"


def draw_text(batch, length):
    ids = torch.randint(0, 50, (batch, length))
    return {
        "input_ids": ids,
        "attention_mask": (ids % 5 != 0).long().index_fill(1, torch.tensor(0), 1),
    }


def test_bert_at_other_sizes(tmp_path):
    model, _ = build_unfused("bert", "cpu")
    sizes = {0: Dim("batch"), 1: Dim("length", max=model.config.max_position_embeddings)}
    example = draw_text(2, 9)
    path = write(tmp_path, model, kwargs=example, dynamic_shapes=dict.fromkeys(example, sizes))
    calls = [draw_text(*each) for each in [(1, 1), (3, 4), (5, 17), (70, 31)]]
    torch.testing.assert_close(run_alone(path, calls), [model(**call)[0] for call in calls])
    loaded = bmm_jit.load(path)
    assert loaded.input_names == ("input_ids", "attention_mask")
    torch.testing.assert_close(loaded(*calls[2].values()).pooler_output, model(**calls[2])[1])
    with pytest.raises(bmm_jit.ArgumentError, match=r"dimension 1 of input_ids is 5000.* at most"):
        loaded(**draw_text(1, 5000))


def test_vit_at_other_sizes(tmp_path):
    model, x = build_unfused("vit", "cpu")
    model.set_attn_implementation("sdpa")
    path = write(tmp_path, model, x, dynamic_shapes=[{0: AUTO}])
    calls = [{"pixel_values": torch.randn(batch, *x.shape[1:])} for batch in (1, 7)]
    torch.testing.assert_close(run_alone(path, calls), [model(**call)[0] for call in calls])


def test_a_decoder_keeps_its_cache(tmp_path):
    model, x = build_unfused("llama", "cpu")
    cache = {"batch_size": 1, "max_cache_len": 32}
    model.generation_config = hf.GenerationConfig(
        use_cache=True, cache_implementation="static", cache_config=cache
    )
    model.config.use_cache = True
    step = hf.TorchExportableModuleWithStaticCache(model, **cache)
    example = {"input_ids": x[:1, :3], "cache_position": torch.arange(3)}
    length = Dim("length", max=16)
    sizes = {"input_ids": {1: length}, "cache_position": {0: length}}
    path = write(tmp_path, step, kwargs=example, dynamic_shapes=sizes)
    spans = [(0, 5), (5, 6), (6, 7)]
    calls = [{"input_ids": x[:1, a:b], "cache_position": torch.arange(a, b)} for a, b in spans]
    expected = model(x[:1, :7], use_cache=False).logits
    torch.testing.assert_close(run_alone(path, calls), [expected[0, a:b] for a, b in spans])


class Tally(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(24, 8)
        self.register_buffer("total", torch.ones(8))

    def forward(self, x, pair, scale=2):
        y = self.linear(x) * scale
        self.total.add_(y.sum(0))
        pair[0].mul_(pair[1])
        return {"y": y + self.total, "signs": (y > 0).byte() * 200}


def test_state_names_and_writes(tmp_path, device):
    def draw(rows):
        return torch.randn(24, rows, device=device).T, tuple(
            torch.randn(2, 4, device=device).clone().unbind()
        )

    model = Tally().requires_grad_(False)
    example = torch.randn(6, 24), (torch.randn(4), torch.randn(4))
    sizes = {"x": {0: AUTO}, "pair": (None, None), "scale": None}
    path = write(
        tmp_path, model, *example, 2, targets=["cpu", "sm_80", "sm_90a"], dynamic_shapes=sizes
    )
    loaded, model = bmm_jit.load(path), model.to(device)
    model.total.fill_(1)
    for rows in 1, 40, 300:
        x, pair = draw(rows)
        copies = [each.clone() for each in pair]
        results, expected = loaded(x, pair=copies), model(x, pair)
        torch.testing.assert_close(
            (results["y"], results.signs, copies),
            (*expected.values(), list(pair)),
            atol=1e-4,
            rtol=1e-5,
        )
    with pytest.raises(bmm_jit.ArgumentError, match="exported for scale=2"):
        loaded(x, pair, 3)
    with pytest.raises(bmm_jit.ArgumentError, match="takes x, pair_0, pair_1, scale, once each"):
        loaded(x)


def test_an_op_is_refused_with_its_line_and_the_old_file_stays(tmp_path):
    class Sorter(nn.Module):
        def forward(self, x):
            return (x * 2).sort().values

    (tmp_path / "model.bmm").write_text("kept")
    with pytest.raises(
        bmm_jit.CompileError, match=r"aten.sort.default: no rule.*\n.*test_export.py\", line"
    ):
        write(tmp_path, Sorter(), torch.ones(4))
    with pytest.raises(bmm_jit.CompileError, match="unknown target 'tpu'"):
        write(tmp_path, nn.ReLU(), torch.ones(4), targets=["tpu"])
    with pytest.raises(TypeError, match=r"torch\.export\.export"):
        bmm_jit.export(nn.ReLU(), tmp_path / "model.bmm")
    assert [x.read_text() for x in tmp_path.iterdir()] == ["kept"]


def test_a_damaged_weight_is_refused(tmp_path):
    path = write(tmp_path, nn.Linear(64, 64), torch.ones(2, 64))
    data = bytearray(path.read_bytes())
    data[-5000] ^= 1
    path.write_bytes(data)
    with pytest.raises(bmm_jit.CompileError, match="damaged"):
        bmm_jit.load(path)


def test_bmm_run_runs_it(tmp_path):
    model, x = nn.Linear(16, 4).requires_grad_(False), torch.randn(9, 16)
    path = write(tmp_path, model, x[:3], dynamic_shapes=[{0: AUTO}])
    np.save(tmp_path / "x.npy", x.numpy())
    run = run_tool("bmm-run", path, "--input", tmp_path / "x.npy", "-o", tmp_path / "y.npy")
    assert run.stdout == "result 0: tensor<9x4xf32>\n"
    torch.testing.assert_close(torch.from_numpy(np.load(tmp_path / "y.npy")), model(x))


def test_a_jax_function(tmp_path):
    w = jax.random.normal(jax.random.key(0), (16, 8))

    def function(x, cache):
        with jax.default_matmul_precision("highest"):
            return {"cache": cache.at[1].set(x[0]), "p": jax.nn.softmax(jax.nn.gelu(x @ w))}

    x, cache = np.random.default_rng(0).normal(size=(5, 16)).astype("f"), np.zeros((3, 16), "f")
    bmm_jit.export(function, tmp_path / "f.bmm", example_inputs=(x, cache))
    results = bmm_jit.load(tmp_path / "f.bmm")(x, cache)
    for name, expected in function(x, jnp.asarray(cache)).items():
        np.testing.assert_allclose(results[name], expected, atol=1e-6)
    assert not cache.any()
    with pytest.raises(bmm_jit.CompileError, match=r"sort\n.*test_export.py"):
        bmm_jit.export(lambda x: jax.lax.sort(x), tmp_path / "f.bmm", example_inputs=[x])


def write_jax(path, function, *shapes, constraints=()):
    scope = jax.export.SymbolicScope(constraints)
    inputs = [
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), np.int32)
        for shape in shapes
    ]
    bmm_jit.export(function, path / "f.bmm", example_inputs=inputs)
    return bmm_jit.load(path / "f.bmm")


def test_a_jax_function_at_other_sizes(tmp_path):
    table, places = (jax.random.normal(jax.random.key(n), (n, 8)) for n in (50, 16))

    def function(ids):
        x = table[ids] + places[: ids.shape[1]]
        scores = jnp.einsum("bqd,bkd->bqk", x, x, precision="highest")
        weights = jax.nn.softmax(jnp.where(jnp.tri(x.shape[1], dtype=bool), scores, -jnp.inf))
        longer = jnp.concatenate([x[:, ::-1], jnp.pad(x, [(0, 0), (1, 0), (0, 0)])], 1)
        return weights.reshape(-1), x.mean(1), x[:, -1], longer[:, 1::2]

    loaded = write_jax(tmp_path, function, "b, n", constraints=["n <= 16"])
    for shape in (1, 1), (3, 4), (70, 16):
        ids = np.random.default_rng(0).integers(0, 50, shape, np.int32)
        for got, expected in zip(loaded(ids), function(ids), strict=True):
            np.testing.assert_allclose(got, expected, atol=1e-5, strict=True)
    with pytest.raises(bmm_jit.ArgumentError, match="at most 16"):
        loaded(np.zeros((1, 17), np.int32))


@pytest.mark.parametrize(
    ("shape", "constraints", "cause"),
    [
        ("2 * n, m", [], "must be one variable"),
        ("n, m", ["n >= m"], "not n >= m"),
        ("n, m", [], r"the size min\(n, 3\) is no sum"),
    ],
)
def test_sizes_of_jax_that_are_refused(tmp_path, shape, constraints, cause):
    with pytest.raises(bmm_jit.CompileError, match=cause):
        write_jax(tmp_path, lambda x: x[:3], shape, constraints=constraints)


def test_a_size_that_inputs_share_is_checked(tmp_path):
    loaded = write_jax(tmp_path, lambda x, y: x.sum() + y.mean(), "n", "n")
    x = np.arange(7, dtype=np.int32)
    assert loaded(x, x) == 24
    with pytest.raises(
        bmm_jit.ArgumentError, match=r"of input0 and dimension 0 of input1.* needs equal"
    ):
        loaded(x, x[:5])


@pytest.mark.skipif(not (ROOT / "build/lib").exists(), reason="needs the build folder")
def test_the_c_example_embeds_token_ids(tmp_path):
    class Encoder(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = build_unfused("bert", "cpu")[0]

        def forward(self, ids):
            return nn.functional.normalize(self.model(ids).last_hidden_state.mean(1))

    model, ids = Encoder(), torch.tensor([[5, 9, 2, 44, 7]])
    path = write(tmp_path, model, ids[:, :3], dynamic_shapes=[{1: AUTO}])
    libraries, tool = ROOT / "build/lib", tmp_path / "embed"
    flags = [
        f"-I{ROOT}/include",
        f"-I{ROOT}/third_party",
        f"-L{libraries}",
        f"-Wl,-rpath,{libraries}",
    ]
    subprocess.run(
        ["cc", ROOT / "examples/c/embed.c", *flags, "-lbmm_runtime", "-o", tool], check=True
    )
    printed = subprocess.check_output([tool, path, *map(str, ids[0].tolist())], text=True)
    torch.testing.assert_close(torch.tensor(list(map(float, printed.split()))), model(ids)[0])
