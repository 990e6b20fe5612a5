"""Results that are written over `out=` tensors, or over arguments."""

import numpy as np
import pytest
import torch
from programs import integers, product, run_tool

import bmm_jit
from bmm_jit import _frameworks, _ir

f32 = torch.float32
PRODUCT = product(f32)


def cache_write():
    f = _ir.Function()
    cache, rows = f.argument((16, 8), "f32"), f.argument((2, 8), "f32")
    written = f.scatter(rows, cache, [f.argument((2, 1), "i64")])
    return f.finish([written, f.reduce("sum", cache, [0], "f32")], [cache, None])


def emit(source, path):
    done = run_tool(
        "bmm-run", "-", "--target=cpu,sm_80", "--emit=artifact", "-o", path, input=source
    )
    assert done.returncode == 0, done.stderr
    return bmm_jit.load(path)


WINDOWS = {
    "dense": lambda x: x.flatten()[: 2 * 24 * 24].view(2, 24, 24),
    "with gaps": lambda x: x[::2, 3:27, 1:25],
    "transposed": lambda x: x[:2, :24, :24].mT,
    "with steps": lambda x: x[1:3, :24, ::2],
}


@pytest.mark.parametrize("window", WINDOWS)
def test_only_the_elements_of_out_change(device, window):
    a, b = (integers((2, 24, 24), f32, device) for _ in "ab")
    whole, expected = (torch.full((4, 32, 48), 9.0, device=device) for _ in "ab")
    out = WINDOWS[window](whole)
    assert bmm_jit.compile(PRODUCT)(a, b, out=out) is out
    WINDOWS[window](expected).copy_(a @ b)
    assert torch.equal(whole, expected)


@pytest.mark.parametrize("shift", [0, 5])
def test_out_may_overlap_an_argument(device, shift):
    memory = integers((1, 205, 200), f32, device)
    a, out = memory[:, :200], memory[:, shift : 200 + shift]
    expected = a @ a
    assert torch.equal(bmm_jit.compile(PRODUCT)(a, a, out=out), expected)


def test_a_numpy_array_takes_the_result():
    a, out = np.ones((1, 3, 3), np.float32), np.zeros((1, 3, 3), np.float32)
    bmm_jit.compile(PRODUCT)(a, a, out=out)
    assert (out == 3).all()
    out.flags.writeable = False
    with pytest.raises(bmm_jit.ArgumentError, match="read-only"):
        bmm_jit.compile(PRODUCT)(a, a, out=out)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.zeros(1, 4, 5),
        lambda: torch.zeros(4, 4),
        lambda: torch.zeros(1, 4, 4).double(),
        lambda: torch.zeros(1, 1, 4).expand(1, 4, 4),
        lambda: torch.zeros(1, 4, 4, requires_grad=True),
        lambda: (torch.zeros(1, 4, 4), torch.zeros(1, 4, 4)),
    ],
    ids=["size", "rank", "dtype", "repeats", "gradient", "count"],
)
def test_a_bad_out_is_refused_and_left_alone(make):
    a, out = torch.ones(1, 4, 4), make()
    with pytest.raises(bmm_jit.ArgumentError):
        bmm_jit.compile(PRODUCT)(a, a, out=out)
    assert not out[0].any()


def test_autograd_learns_of_the_write():
    a, saved = torch.ones(1, 4, 4), torch.ones(1, 4, 4)
    loss = (a.clone().requires_grad_() * saved).sum()
    bmm_jit.compile(PRODUCT)(a, a, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("stored", [False, True])
def test_a_result_is_written_over_its_argument(device, stored, tmp_path):
    program = emit(cache_write(), tmp_path / "a.bmm") if stored else bmm_jit.compile(cache_write())
    cache, rows = integers((16, 8), f32, device), integers((2, 8), f32, device)
    places = torch.tensor([[9], [2]], device=device)
    expected = cache.index_copy(0, places[:, 0], rows), cache.sum(0)
    results = program(cache, rows, places)
    assert results[0] is cache
    torch.testing.assert_close(results, expected, rtol=0, atol=0)


def test_the_rows_may_lie_in_the_cache_that_they_are_written_to(device):
    cache, places = integers((16, 8), f32, device), torch.tensor([[1], [0]], device=device)
    expected = cache.index_copy(0, places[:, 0], cache[:2])
    assert torch.equal(bmm_jit.compile(cache_write())(cache, cache[:2], places)[0], expected)


def test_an_index_out_of_range_writes_nowhere():
    whole = torch.zeros(48, 8)
    with pytest.raises(bmm_jit.IndexRangeError):
        bmm_jit.compile(cache_write())(whole[16:32], torch.ones(2, 8), torch.tensor([[16], [-1]]))
    assert not whole.any()


def test_an_artifact_takes_a_dense_out_that_lies_apart(device, tmp_path):
    program, a = emit(PRODUCT, tmp_path / "a.bmm"), integers((1, 8, 8), f32, device)
    before, out = a.clone(), torch.empty_like(a)
    assert torch.equal(program(a, a, out=out), a @ a)
    for bad in a, out.mT:
        with pytest.raises(bmm_jit.ArgumentError):
            program(a, a, out=bad)
    assert torch.equal(a, before)


def test_a_front_end_that_allocates_too_little_is_refused():
    program = bmm_jit.compile("""!m = tensor<4x4xf32>
        func.func @main(%x: !m) -> !m {
          %y = bmm.matmul %x, %x : !m, !m -> !m
          return %y : !m
        }""")
    framework = _frameworks.get(_frameworks.Torch)
    with pytest.raises(ValueError, match="too small"):
        program._native.run((torch.ones(4, 4),), framework, (lambda: torch.empty(2, 2),))
