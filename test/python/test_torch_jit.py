"""`bmm_jit.jit`."""

import copy
import functools
import gc
import pickle
import subprocess
import sys
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from programs import integers
from torch import nn
from torch._dynamo.utils import counters
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

import bmm_jit
from bmm_jit.torch import _tracer

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

SCALE = 2


def draw(device, *shapes):
    return [integers(shape, torch.float32, device) for shape in shapes]


@pytest.fixture
def traces():
    """A function that gives how many graphs Dynamo has made since the test began."""
    before = counters["stats"]["unique_graphs"]
    return lambda: counters["stats"]["unique_graphs"] - before


@pytest.fixture
def x():
    return integers((4, 4), torch.float32, "cpu")


def square(x):
    return (x @ x).relu()


@bmm_jit.jit
def decorated(x):
    """Squares."""
    return x @ x


def test_one_trace_for_each_signature(device, counted, traces):
    @bmm_jit.jit
    def function(a, b, scale=1):
        return {"y": (a @ b).relu() * scale, "rank": a.dim()}

    a, b = draw(device, (8, 8), (8, 8))
    calls = [(a, a), (a, b), (a.T, b), (a[:3], b), (a.half(), b.half()), (a, b, 2), (a, b, 3)]
    for x, y, *scale in calls * 2:
        expected = {"y": (x @ y).relu() * (scale or [1])[0], "rank": 2}
        torch.testing.assert_close(function(x, y, *scale), expected, rtol=0, atol=0)
    assert (traces(), counted()["generated_calls"], counted()["fallback_ops"]) == (7, 14, 0)


def test_a_maximum_whose_indices_are_unused(device):
    (a,) = draw(device, (5, 5))
    assert torch.equal(bmm_jit.jit(lambda a: (a @ a).max(0).values)(a), (a @ a).amax(0))


def test_a_clamp_of_booleans_with_one_bound(device):
    a, b = (x > 0 for x in draw(device, (5, 5), (5, 5)))
    assert torch.equal(bmm_jit.jit(lambda a, b: a.clamp(max=b))(a, b), a & b)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_modules_parameters_are_read_in_each_call(device, mode, counted, traces):
    model = nn.Sequential(nn.Linear(8, 4), nn.ReLU(inplace=True)).to(device)
    function, x = bmm_jit.jit(model), torch.randn(3, 8, device=device)
    for change in (lambda: None, lambda: model[0].bias.data.add_(1)):
        change()
        with mode():
            torch.testing.assert_close(function(x), model(x))
    with mode(), torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(function(x), model(x))
    assert (traces(), counted()["generated_calls"], counted()["fallback_ops"]) == (2, 3, 0)


def test_changes_to_a_module_are_noticed(device):
    model = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.5)).to(device)
    function, x = bmm_jit.jit(model), torch.randn(16, 8, device=device)
    with torch.no_grad():
        assert function(x).eq(0).any()
        for change in (
            model.eval,
            lambda: setattr(model[0], "weight", nn.Parameter(torch.eye(8, device=device))),
            lambda: setattr(model[0], "bias", None),
            lambda: model.append(nn.Tanh()),
        ):
            change()
            torch.testing.assert_close(function(x), model(x))


def test_hooks_that_are_added_and_removed_later(x):
    model = nn.Sequential(nn.Linear(4, 4)).requires_grad_(False)
    function = bmm_jit.jit(model)
    function(x)
    for module in (model, model[0]):
        with module.register_forward_hook(lambda _, __, y: y + 1):
            torch.testing.assert_close(function(x), model(x))
        torch.testing.assert_close(function(x), model(x))


class Stateful(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("n", torch.zeros(()))
        self.h, self.steps, self.norm = torch.zeros(4, 4), 0, nn.BatchNorm1d(4)

    def forward(self, x):
        self.n += 1
        self.h = self.h + x @ x
        return self.norm(self.h * self.n)


def test_a_modules_state_changes_once_in_each_call(x):
    ours, eager = Stateful(), Stateful()
    function = bmm_jit.jit(ours)
    with torch.no_grad():
        for _ in range(3):
            torch.testing.assert_close(function(x), eager(x))
    assert type(ours.h) is torch.Tensor
    torch.testing.assert_close((ours.h, ours.state_dict()), (eager.h, eager.state_dict()))


def test_names_that_are_rebound(x, monkeypatch):
    w, settings, activation = x + 1, {"shift": 1}, torch.relu

    def eager(x):
        return activation(x @ w) * SCALE + settings["shift"]

    function = bmm_jit.jit(eager)
    assert torch.equal(function(x), eager(x))
    w = x.T * 2
    assert torch.equal(function(x), eager(x))
    activation = torch.neg
    assert torch.equal(function(x), eager(x))
    settings["shift"] = 5
    assert torch.equal(function(x), eager(x))
    monkeypatch.setitem(globals(), "SCALE", 3)
    assert torch.equal(function(x), eager(x))


def test_globals_of_code_that_is_in_no_module(x, counted):
    scope = {"__name__": __name__, "SCALE": 7}
    exec("def function(x): return x @ x * SCALE", scope)
    assert torch.equal(bmm_jit.jit(scope["function"])(x), x @ x * 7)
    assert counted()["generated_calls"] == 1


@pytest.mark.parametrize(
    "read", [lambda t: t.item(), lambda t: 2 if t else 3, lambda t: t.tolist()], ids=range(3)
)
def test_a_closed_over_tensor_that_python_reads(x, read):
    t = torch.tensor(1.0)
    function = bmm_jit.jit(lambda x: x @ x * read(t))
    for value in (1, 0, 5):
        t.fill_(value)
        assert torch.equal(function(x), x @ x * read(t))


def test_arguments_of_any_kind(x, counted):
    def eager(x, names, options, *, scale):
        return x @ x * len(names) * options.gain * scale[0]

    function, options = bmm_jit.jit(eager), types.SimpleNamespace(gain=2)
    for names, options.gain in [({"a"}, 2), ({"a", "b"}, 2), ({"a", "b"}, 3)]:
        assert torch.equal(*(f(x, names, options, scale=[2]) for f in (function, eager)))
    assert counted()["generated_calls"] == 3


def test_callables_of_any_kind(x, counted):
    class Squarer:
        def __call__(self, x):
            return x @ x

    for function in (functools.partial(torch.mm, x), Squarer(), Squarer().__call__):
        assert torch.equal(bmm_jit.jit(function)(x), x @ x)
    assert torch.equal(bmm_jit.jit(torch.mm)(x, x), x @ x)
    assert torch.equal(bmm_jit.jit(lambda: x @ x)(), x @ x)
    assert counted()["generated_calls"] == 5


def test_gradients_reach_arguments_and_parameters(device):
    model, x = nn.Linear(8, 4).to(device), torch.randn(3, 8, device=device)
    function = bmm_jit.jit(lambda x: model(x).tanh())
    with torch.no_grad():
        assert not function(x).requires_grad
    for inputs in ([model.weight], [x]):
        inputs[0].requires_grad_()
        ours, eager = function(x), model(x).tanh()
        torch.testing.assert_close(*(torch.autograd.grad(y.sum(), inputs) for y in (ours, eager)))


def test_writes_to_inputs_and_branches_on_data(device):
    c, a = torch.ones(2, 8, 8, device=device)
    update = bmm_jit.jit(lambda c, a: c.addmm_(a, a) * 2)
    assert [update(c, a)[0, 0].item() for _ in range(2)] == [18, 34]
    branch = bmm_jit.jit(lambda a: a @ a if a.sum() > 0 else a)
    assert (branch(a)[0, 0].item(), branch(-a)[0, 0].item()) == (8, -1)


def test_lazy_negation(x):
    function = bmm_jit.jit(lambda a, b: a @ b)
    assert torch.equal(function(x, x), x @ x)
    assert torch.equal(function(x._neg_view(), x), -x @ x)


class Doubling(TorchFunctionMode):
    def __torch_function__(self, function, _, args=(), kwargs=None):
        return function(*args, **kwargs or {}) * (2 if function is torch.Tensor.relu else 1)


class Tagged(torch.Tensor):
    pass


def count_flops(function, x):
    with FlopCounterMode(display=False) as mode:
        return function(x) + mode.get_total_flops()


def find_tangent(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x + 1))).tangent


def export(function, x, *, strict):
    class Model(nn.Module):
        def forward(self, x):
            return function(x)

    return torch.export.export(Model(), (x,), strict=strict).module()(x + 1)


def in_mode(function, x):
    with Doubling():
        return function(x)


def symbolic_trace(function, x):
    return torch.fx.symbolic_trace(lambda x: function(x))(x)


OBSERVERS = {
    "make_fx": lambda f, x: make_fx(f)(x)(x + 1),
    "make_fx_fake": lambda f, x: make_fx(f, tracing_mode="fake")(x)(x + 1),
    "make_fx_pre_dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x)(x + 1),
    "export": functools.partial(export, strict=False),
    "export_strict": functools.partial(export, strict=True),
    "symbolic_trace": symbolic_trace,
    "compile": lambda f, x: torch.compile(f, backend="eager", fullgraph=True)(x),
    "vmap": lambda f, x: torch.vmap(f)(torch.stack([x, x + 1])),
    "grad": lambda f, x: torch.func.grad(lambda x: f(x).sum())(x),
    "functionalize": lambda f, x: torch.func.functionalize(f)(x),
    "forward_ad": find_tangent,
    "dispatch_mode": count_flops,
    "function_mode": in_mode,
    "subclass": lambda f, x: f(x.as_subclass(Tagged)),
}
if hasattr(torch.jit, "trace"):
    OBSERVERS["jit_trace"] = lambda f, x: torch.jit.trace(lambda x: f(x), x, check_trace=False)(
        x + 1
    )


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("observe", OBSERVERS.values(), ids=OBSERVERS)
def test_other_tracers_and_modes_see_the_ops(observe, x, counted):
    function, expected = bmm_jit.jit(square), observe(square, x)
    for calls in (1, 2):  # Before it has a trace, and after.
        result = observe(function, x)
        assert type(result) is type(expected)
        assert torch.equal(result, expected)
        assert torch.equal(function(x), square(x))
        assert counted()["generated_calls"] == calls


def test_a_default_device_is_compiled(x, counted):
    with torch.device("cpu"):
        assert torch.equal(bmm_jit.jit(lambda x: x @ torch.eye(4))(x), x)
    assert counted()["generated_calls"] == 1


def test_nested_calls_join_the_outer_graph(x, counted, traces):
    inner, compiled = bmm_jit.jit(square), torch.compile(square, backend="bmm")
    outer = bmm_jit.jit(lambda x: inner(x) + compiled(x + 1))
    for y in (x, x + 1):
        assert torch.equal(outer(y), square(y) + square(y + 1))
    assert (traces(), counted()["fallback_ops"]) == (1, 0)


def test_stances(x, counted):
    function = bmm_jit.jit(square)
    with torch.compiler.set_stance("force_eager"):
        assert torch.equal(function(x), square(x))
    assert counted()["generated_calls"] == 0
    function(x)
    with torch.compiler.set_stance("fail_on_recompile"):
        function(x)
        with pytest.raises(RuntimeError, match="Detected recompile"):
            function(x.double())
    torch.compiler.reset()
    assert torch.equal(function(x), square(x))
    assert counted()["generated_calls"] == 3


def test_threads_trace_and_call_at_once(counted):
    shared, start = bmm_jit.jit(square), threading.Barrier(4)

    def work(size):
        own, x = bmm_jit.jit(nn.Linear(size, size)), torch.eye(size)
        start.wait(60)
        with torch.no_grad():
            for _ in range(20):
                assert torch.equal(shared(x), x)
                torch.testing.assert_close(own(x), own.__wrapped__(x))
        return own, x

    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(work, range(2, 6)))
    # While one thread traces, PyTorch's flags tell the others that they are being traced.
    before = counted()["generated_calls"]
    for own, x in made:
        own(shared(x))
    assert torch.equal(torch.compile(square, backend="bmm")(x), x)
    assert counted()["generated_calls"] == before + 9


class Scaler:
    def __init__(self, w):
        self.w = w

    @bmm_jit.jit
    def apply(self, x):
        return x @ self.w


class Layer(nn.Linear):
    @bmm_jit.jit
    def forward(self, x):
        return super().forward(x).relu()


def test_instances_share_a_methods_trace_and_are_freed(x, traces):
    references = []
    for number in range(12):
        scaler, layer = Scaler(x + number), Layer(4, 4)
        assert torch.equal(scaler.apply(x), x @ scaler.w)
        torch.testing.assert_close(layer(x), (x @ layer.weight.T + layer.bias).relu())
        references += map(weakref.ref, (scaler, scaler.w, layer, layer.weight))
    del scaler, layer
    gc.collect()
    assert not any(reference() is not None for reference in references)
    assert traces() == 2


def test_a_function_is_freed_with_its_module_and_traces(x):
    def list_graphs():
        gc.collect()
        return [name for name in globals() if name.startswith("__compiled_fn")]

    before, model = list_graphs(), Stateful()
    function, reference = bmm_jit.jit(model), weakref.ref(model)
    function(x)
    assert len(list_graphs()) == len(before) + 1
    del function, model
    gc.collect()
    assert (list_graphs(), reference()) == (before, None)


def test_copies_and_pickles(x):
    assert (decorated.__name__, decorated.__doc__) == ("decorated", "Squares.")
    assert pickle.loads(pickle.dumps(decorated)) is copy.deepcopy(decorated) is decorated
    scaler = Scaler(x)
    scaler.apply(x)
    for other in (copy.deepcopy(scaler), pickle.loads(pickle.dumps(scaler))):
        other.w += 1
        assert torch.equal(other.apply(x), x @ (x + 1))


def make_closure(name, *, breaks):
    def function(x):
        y = x @ x + len(name)
        if breaks:
            torch._dynamo.graph_break()
        return y

    return function


@pytest.mark.parametrize("breaks", [False, True])
def test_dynamos_limit_is_neither_met_nor_used_up(x, breaks, counted):
    with torch._dynamo.config.patch(recompile_limit=2, accumulated_recompile_limit=6):
        for name in ("", "a", "ab", "abc"):
            assert torch.equal(bmm_jit.jit(make_closure(name, breaks=breaks))(x), x @ x + len(name))
        function = bmm_jit.jit(square)
        for size in range(2, 10):
            function(torch.eye(size))
        assert counted()["generated_calls"] == 12
        torch.compile(make_closure("abcd", breaks=breaks), backend="bmm")(x)
        assert counted()["generated_calls"] == 13


def test_a_call_with_nothing_to_compile_does_not_end_compiling(x, counted):
    function = bmm_jit.jit(lambda x, skip: x if skip else x @ x)
    assert function(x, True) is x
    assert torch.equal(function(x, False), x @ x)
    assert counted()["generated_calls"] == 1


def test_sizes_and_numbers_that_keep_changing_become_dynamic(monkeypatch, counted, traces):
    monkeypatch.setattr(_tracer, "_FIXED_TRACES", 3)
    function, w = bmm_jit.jit(lambda x, w, n: x @ w * n), torch.eye(4)
    for size in range(2, 12):
        x = torch.ones(size, 4)
        assert torch.equal(function(x, w, size + 5), x * (size + 5))
    assert (traces(), counted()["generated_calls"]) == (4, 10)


def test_a_counter_becomes_dynamic(monkeypatch, x, traces):
    class Counter(nn.Module):
        steps = 2

        def forward(self, x):
            self.steps += 1
            return x @ x * self.steps

    monkeypatch.setattr(_tracer, "_FIXED_REPEATS", 2)
    model = Counter()
    model.steps, function = 2, bmm_jit.jit(model)
    for steps in range(3, 12):
        assert torch.equal(function(x), x @ x * steps)
    assert (traces(), model.steps) == (3, 11)


def test_tracing_backs_off_until_what_it_reads_settles(monkeypatch, x, counted, traces):
    monkeypatch.setattr(_tracer, "_MAX_REPEATS", 2)
    name = ""
    function = bmm_jit.jit(lambda x: x @ x + len(name))
    with pytest.warns(UserWarning, match="what it reads keeps changing"):
        for length in [*range(6), *[6] * 4]:
            name = "a" * length
            assert torch.equal(function(x), x @ x + length)
    assert (traces(), counted()["generated_calls"]) == (4, 6)


def test_old_traces_are_dropped(monkeypatch, x, traces, counted):
    monkeypatch.setattr(_tracer, "_MAX_TRACES", 2)
    function = bmm_jit.jit(lambda x, name: x @ x + len(name))
    for name in "aabcdeea":
        assert torch.equal(function(x, name), x @ x + 1)
    assert (traces(), counted()["generated_calls"]) == (6, 8)


def test_errors_are_the_functions_own(x, counted):
    def eager(x, dim):
        if dim is None:
            raise KeyError("dim")
        return (x @ x).sum(dim)

    function = bmm_jit.jit(eager)
    with pytest.raises(IndexError, match="out of range"):
        function(x, 2)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        function(torch.ones(2, 3), 0)
    with pytest.raises(KeyError, match="dim"):
        function(x, None)
    with pytest.raises(TypeError, match="missing 1 required"):
        function(x)
    before = counted()["generated_calls"]
    assert torch.equal(function(x, 0), eager(x, 0))
    assert counted()["generated_calls"] > before


def test_a_function_that_cannot_be_traced_runs_in_pytorch(monkeypatch, x):
    monkeypatch.setattr(bmm_jit.torch._backend, "CompiledGraph", None)
    with pytest.warns(UserWarning, match="leaves these ops to PyTorch: square: BackendCompiler"):
        assert torch.equal(bmm_jit.jit(square)(x), square(x))


def test_bad_input():
    with pytest.raises(TypeError, match="takes a function or a module, not a str"):
        bmm_jit.jit("matmul")
    with pytest.raises(ValueError, match="unknown option 'fast'"):
        bmm_jit.jit(torch.mm, options={"fast": True})
    with pytest.raises(ValueError, match="no option cudagraphs"):
        bmm_jit.jit(options={"cudagraphs": True})(torch.mm)


@pytest.mark.gpu
def test_calls_can_be_captured():
    function, (x,), graph = bmm_jit.jit(square), draw("cuda", (8, 8)), torch.cuda.CUDAGraph()
    function(x)
    with torch.cuda.graph(graph):
        y = function(x)
    x += 1
    graph.replay()
    assert torch.equal(y, square(x))


def test_importing_the_package_does_not_import_pytorch():
    job = "import sys, bmm_jit; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", job], check=True)
