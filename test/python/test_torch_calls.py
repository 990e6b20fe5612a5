"""What happens around a graph in a call: the checks that we add, and the wrappers that we drop."""

import functools
import sys

import pytest
import torch
from programs import integers
from torch.autograd import forward_ad
from torch.overrides import TorchFunctionMode

import bmm_jit

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

compile_ = functools.partial(torch.compile, backend="bmm", dynamic=False)
both = pytest.mark.parametrize("wrap", [compile_, bmm_jit.jit], ids=["backend", "jit"])


@pytest.fixture
def x(device):
    return integers((4, 4), torch.float32, device)


@both
def test_a_plain_graph_is_called_directly(wrap, x):
    function, files = wrap(lambda x: (x @ x).relu()), []
    function(x)
    sys.setprofile(lambda frame, event, _: event == "call" and files.append(frame.f_code))
    try:
        result = function(x)
    finally:
        sys.setprofile(None)
    assert torch.equal(result, (x @ x).relu())
    names = {code.co_name for code in files}
    assert "bmm_region" in names
    assert not names & {"runtime_wrapper", "_fn", "record_pregraph_bytecode_enter"}
    assert torch._dynamo.config.record_runtime_overhead


def turn_off_autograd(x):
    torch.set_grad_enabled(False)
    return (x @ x,)


def under_no_grad(x):
    with torch.no_grad():
        return (x @ x).cumsum(0), x.cumsum(0)


RESULTS = {
    "input": lambda x: (x @ x, x),
    "view_of_input": lambda x: (x @ x, x[1:].T),
    "views_of_result": lambda x: ((y := x @ x), y[1], y.T, y),
    "detached": lambda x: ((x @ x).detach(), x.detach()),
    "equal": lambda x: (x @ x, x @ x, x.clone()),
    "under_no_grad": under_no_grad,
    "turn_off_autograd": turn_off_autograd,
}


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("eager", RESULTS.values(), ids=RESULTS)
def test_results_share_memory_and_need_gradients_as_in_eager(eager, requires_grad):
    def describe(function):
        with torch.enable_grad():
            tensors = [x, *function(x)]
            storages = [y.untyped_storage().data_ptr() for y in tensors]
            flags = [torch.is_grad_enabled(), *(y.requires_grad for y in tensors)]
        return [y.tolist() for y in tensors], list(map(storages.index, storages)), flags

    x = integers((4, 4), torch.float32, "cpu").requires_grad_(requires_grad)
    assert describe(compile_(eager)) == describe(eager)


@both
def test_the_sign_of_a_zero(wrap):
    function, x = wrap(lambda x, scale: 1 / (x @ x * scale)), torch.ones(2, 2)
    assert [function(x, zero)[0, 0].item() > 0 for zero in (0.0, -0.0, 0.0)] == [True, False, True]


@both
def test_a_written_input_that_overlaps_another(wrap, device, counted):
    def eager(a, b):
        a.add_(1)
        return b @ b

    def call(function, first, second):
        rows = torch.arange(48.0, device=device).view(12, 4) % 5
        return function(rows[first : first + 4], rows[second : second + 4]), rows

    for starts in ([(0, 4), (8, 0), (0, 2), (4, 4)], [(0, 2), (0, 1), (4, 6), (0, 8)]):
        torch.compiler.reset()
        function = wrap(eager)
        for pair in starts:
            torch.testing.assert_close(call(function, *pair), call(eager, *pair), rtol=0, atol=0)
    assert counted()["generated_calls"] >= 3


def test_a_function_mode_acts_once(x, counted):
    class Doubling(TorchFunctionMode):
        def __torch_function__(self, function, _, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            return result * 2 if "cumsum" in function.__name__ else result

    function = compile_(lambda x: (x @ x).cumsum(0))
    assert torch.equal(function(x), (x @ x).cumsum(0))
    with Doubling():
        result = function(x)
    assert torch.equal(result, (x @ x).cumsum(0) * 2)
    assert counted()["generated_calls"] == 2


@pytest.mark.parametrize(
    "wrap", [compile_, bmm_jit.jit, functools.partial(torch.compile, backend="bmm_inductor")]
)
@pytest.mark.parametrize("write", [torch.Tensor.copy_, torch.Tensor.add_])
def test_a_write_to_an_f64_scalar_is_kept(wrap, write):
    def function(a, b):
        write(b, a)
        return b.floor() * 2

    a, b = (torch.tensor(value, dtype=torch.float64) for value in (1.5, 0))
    assert (wrap(function)(a, b), b) == (2, 1.5)


def test_tangents_pass_through(x):
    function = compile_(lambda x: x @ x)
    function(x)
    with forward_ad.dual_level():
        result = forward_ad.unpack_dual(function(forward_ad.make_dual(x, x + 1)))
    assert torch.equal(result.tangent, (x + 1) @ x + x @ (x + 1))
