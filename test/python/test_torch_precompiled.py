"""`torch.compile(...).aot_compile()`, and what it saves."""

import subprocess
import sys

import pytest
import torch
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import bmm_jit


def layer(x, w):
    y = functional.gelu(functional.linear(x, w)).softmax(-1)
    return y.sort().values.reshape(x.shape[0] * 2, -1)


def update(x, y):
    x.add_(1)
    return x * y


def recomputed(x, w):
    return checkpoint(lambda y: functional.linear(y, w).sin(), x, use_reentrant=False)


def scale(x, factor):
    return x @ x.T * factor


def save(path, backend, function, *inputs, **keywords):
    with torch._dynamo.config.patch(enable_aot_compile=True):
        compiled = torch.compile(function, backend=backend, fullgraph=True, **keywords)
        ahead = compiled.aot_compile((inputs, {}))
    ahead.save_compiled_function(path / "saved")
    return ahead


def load(path):
    with (path / "saved").open("rb") as file:
        return torch.compiler.load_compiled_function(file)


def test_another_process_runs_it_at_other_sizes(tmp_path, device):
    x, w = torch.randn(6, 16, device=device)[1:], torch.randn(8, 16, device=device)
    ahead = save(tmp_path, "bmm", layer, x, w, dynamic=True, options={"exact_rounding": True})
    torch.testing.assert_close(ahead(x, w), layer(x, w))
    torch.save((x := torch.randn(9, 16, device=device), w, layer(x[1:], w)), tmp_path / "call")
    job = """if True:
        import torch, bmm_jit
        x, w, expected = torch.load("call")
        function = torch.compiler.load_compiled_function(open("saved", "rb"))
        torch.testing.assert_close(function(x[1:], w), expected)
        assert bmm_jit.stats()["generated_calls"] + bmm_jit.stats()["cublas_calls"]"""
    subprocess.run([sys.executable, "-c", job], cwd=tmp_path, check=True)


@pytest.mark.parametrize("function", [layer, recomputed])
@pytest.mark.parametrize("backend", ["bmm", "bmm_inductor"])
def test_gradients(tmp_path, backend, function):
    inputs = torch.randn(5, 16, requires_grad=True), torch.randn(8, 16, requires_grad=True)
    expected = torch.autograd.grad(function(*inputs).square().sum(), inputs)
    for compiled in save(tmp_path, backend, function, *inputs), load(tmp_path):
        before = bmm_jit.stats()["generated_calls"]
        torch.testing.assert_close(
            torch.autograd.grad(compiled(*inputs).square().sum(), inputs), expected
        )
        assert bmm_jit.stats()["generated_calls"] > before


def test_a_call_in_another_mode(tmp_path):
    x, w = torch.randn(5, 16), torch.randn(8, 16)
    save(tmp_path, "bmm", layer, x, w)
    for mode in torch.no_grad(), torch.autocast("cpu"):
        with mode, pytest.raises(RuntimeError, match="GuardManager check failed"):
            load(tmp_path)(x, w)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, x)
        got, expected = (forward_ad.unpack_dual(f(dual, w)) for f in (load(tmp_path), layer))
        torch.testing.assert_close(got, expected)


def test_writes_to_inputs_that_overlap(tmp_path):
    save(tmp_path, "bmm", update, torch.ones(4), torch.ones(4))
    loaded = load(tmp_path)
    for start in 4, 1:
        ours, theirs = torch.arange(8.0), torch.arange(8.0)
        got = loaded(ours[:4], ours[start : start + 4])
        torch.testing.assert_close(
            (got, ours), (update(theirs[:4], theirs[start : start + 4]), theirs)
        )


def test_a_symbolic_float_is_refused_on_saving(tmp_path):
    x = torch.randn(5, 16)
    with pytest.raises(bmm_jit.CompileError, match="specialize_float"):
        save(tmp_path, "bmm", scale, x, 2.5, dynamic=True)
    with torch._dynamo.config.patch(specialize_float=True):
        save(tmp_path, "bmm", scale, x, 2.5, dynamic=True)
    torch.testing.assert_close(load(tmp_path)(x[:3], 2.5), scale(x[:3], 2.5))


@pytest.mark.parametrize("backend", ["bmm", "bmm_inductor"])
def test_a_write_to_an_f64_scalar_is_kept(backend, tmp_path):
    def draw():
        return [torch.tensor(value, dtype=torch.float64) for value in (1.5, 2)]

    for function in save(tmp_path, backend, update, *draw()), load(tmp_path):
        x, y = draw()
        assert (function(x, y), x) == (5, 2.5)


def test_an_f64_scalar_that_is_only_read(tmp_path):
    inputs = torch.ones(3, 3, dtype=torch.float64), torch.tensor(2, dtype=torch.float64)
    for function in save(tmp_path, "bmm", scale, *inputs), load(tmp_path):
        assert torch.equal(function(*inputs), scale(*inputs))
