"""Modes and options, dynamic sizes, and the backend within Inductor."""

import os
import random
import signal
import threading

import pytest
import torch
import torch.nn.functional as F
from programs import integers
from torch._dynamo.utils import counters
from torch._inductor import config
from torch._inductor.custom_graph_pass import CustomGraphPass

import bmm_jit
from bmm_jit.torch import _inductor, _region, _variant
from bmm_jit.torch._backend import Backend

pytestmark = pytest.mark.usefixtures("fresh_dynamo")


def layer(x, w, b):
    return F.linear(x, w, b).relu()


def draw(device, rows=6, dtype=torch.float32):
    x, w, b = (integers(shape, dtype, device) for shape in [(rows, 16), (24, 16), (1, 24)])
    return x, w, b[0]


@pytest.mark.parametrize("backend", ["bmm", "bmm_inductor"])
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"mode": "fast"}, "unknown mode 'fast'; the modes are default, reduce-overhead"),
        ({"options": {"fast": 1}}, "unknown option 'fast'; the options are autotune, background"),
        ({"options": {"background": "yes"}}, "background is True or False, not 'yes'"),
        ({"options": {"matmul": "best"}}, "matmul is auto, generated or cublas, not 'best'"),
        ({"options": {"background": True, "cudagraphs": True}}, "background rules out cudagraphs"),
    ],
    ids=range(5),
)
def test_bad_settings(backend, keywords, message):
    with pytest.raises(Exception, match=message):
        torch.compile(layer, backend=backend, **keywords)(*draw("cpu"))


def test_calls_run_in_aten_until_the_kernels_are_ready(device, counted, monkeypatch):
    gate, graphs, compile_ = threading.Event(), [], _variant.Variant._compile

    def compile_later(*args, **kwargs):
        gate.wait(60)
        compile_(*args, **kwargs)

    monkeypatch.setattr(_variant.Variant, "_compile", compile_later)
    backend, inputs = Backend(lambda _, graph: graphs.append(graph)), draw(device)
    compiled = torch.compile(layer, backend=backend, options={"background": True})
    try:
        assert torch.equal(compiled(*inputs), layer(*inputs))
        assert (counted()["generated_calls"], counted()["fallback_ops"]) == (0, 2)
    finally:
        gate.set()
    graphs[0].regions.popitem()[1].start(inputs).compiled.result()
    assert torch.equal(compiled(*inputs), layer(*inputs))
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (1, 2)


def test_regions_compile_side_by_side(monkeypatch):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("one core")
    both, compile_ = threading.Barrier(2), _variant.Variant._compile
    monkeypatch.setattr(
        _variant.Variant, "_compile", lambda *x, **y: (both.wait(60), compile_(*x, **y))
    )

    def function(x, w, b):
        return layer(x, w, b).cumsum(0) @ w

    inputs = draw("cpu")
    assert torch.equal(torch.compile(function, backend="bmm")(*inputs), function(*inputs))


@pytest.mark.parametrize(
    "step", [(_region.Region, "_load"), (_variant.Variant, "_compile")], ids=range(2)
)
def test_a_region_that_cannot_be_compiled_runs_in_pytorch(step, monkeypatch, counted):
    def refuse(*_, **__):
        raise bmm_jit.Error("no driver")

    monkeypatch.setattr(*step, refuse)
    inputs = draw("cpu")
    with pytest.warns(UserWarning, match="leaves these ops to PyTorch: .*no driver"):
        assert torch.equal(torch.compile(layer, backend="bmm")(*inputs), layer(*inputs))
    assert counted()["fallback_ops"] == 2


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_compiles():
    inputs = draw("cpu")
    expected = bmm_jit.jit(layer)(*inputs)
    if (child := os.fork()) == 0:
        try:
            signal.alarm(20)
            torch.set_num_threads(1)  # As a DataLoader does: OpenMP's threads are gone.
            os._exit(int(not torch.equal(bmm_jit.jit(layer)(*inputs), expected)))
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_any_number_of_rows_needs_few_kernels(device, counted):
    dtype, (n, k) = (torch.half, (2048, 1024)) if device == "cuda" else (torch.float, (96, 64))
    x, w = integers((4096, k), dtype, device), integers((n, k), dtype, device)
    compiled = torch.compile(lambda x, w: F.linear(x, w).clamp(-3, 71), backend="bmm")
    lengths = [round(2 ** (power / 4)) for power in range(49)]
    for rows in random.Random(0).sample(lengths, len(lengths)):
        torch._dynamo.maybe_mark_dynamic(part := x[:rows].clone(), 0)
        assert torch.equal(compiled(part, w), F.linear(part, w).clamp(-3, 71))
    assert counted()["compiles"] <= 12


def test_reduce_overhead(device):
    nn = torch.nn
    model = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 8))
    compiled = torch.compile(model.to(device), backend="bmm", mode="reduce-overhead")
    counters.clear()
    for _ in range(4):
        x = torch.randn(6, 16, device=device)
        with torch.no_grad():
            torch.testing.assert_close(compiled(x), model(x))
    for _ in range(4):
        x, parameters = torch.randn(6, 16, device=device), list(model.parameters())
        ours, eager = (torch.autograd.grad(f(x).sum(), parameters) for f in (compiled, model))
        torch.testing.assert_close(ours, eager)
        with torch.no_grad():
            model[0].weight.add_(0.1)
    assert not counters["inductor"]["cudagraph_skips"]


@pytest.mark.gpu
def test_replays_launch_nothing_and_guard_old_results(counted):
    compiled = torch.compile(layer, backend="bmm", mode="reduce-overhead")
    for _ in range(6):
        inputs = draw("cuda")
        assert torch.equal(compiled(*inputs), layer(*inputs))
    assert counted()["generated_calls"] == 2  # The warm-up and the recording.
    torch.compiler.reset()
    old = compiled(*inputs)
    compiled(*inputs)
    with pytest.raises(RuntimeError, match="overwritten"):
        old + 1


@pytest.mark.gpu
def test_the_flag_that_forbids_splitting_k():
    a, b = integers((32, 16384), torch.half, "cuda"), integers((16384, 32), torch.half, "cuda")

    graphs, flags = [], torch.backends.cuda.matmul
    compiled = torch.compile(lambda a, b: a @ b, backend=Backend(lambda _, x: graphs.append(x)))
    expected = compiled(a, b)
    flags.allow_fp16_reduced_precision_reduction = (False, False)
    try:
        assert torch.equal(compiled(a, b), expected)
    finally:
        flags.allow_fp16_reduced_precision_reduction = True
    variants = [v for graph in graphs for r in graph.regions.values() for v in r.variants.values()]
    free, whole = (variant.describe()[0]["schedule"] for variant in variants)
    assert free != whole
    assert not any(word in whole for word in ("split", "stream_k"))


class Spy(CustomGraphPass):
    def __init__(self, name):
        self.name, self.products = name, 0

    def __call__(self, graph):
        self.products += len(
            graph.find_nodes(op="call_function", target=torch.ops.aten.addmm.default)
        )

    def uuid(self):
        return self.name


def test_inductor_keeps_the_users_pass_and_caches_by_our_build(device, counted, monkeypatch):
    spy, inputs = Spy(os.urandom(8)), draw(device)

    def count_runs_of_the_passes():
        torch.compiler.reset()
        _inductor._get_region.cache_clear()
        with config.patch(post_grad_custom_pre_pass=spy):
            assert torch.equal(
                torch.compile(layer, backend="bmm_inductor")(*inputs), layer(*inputs)
            )
        return spy.products

    assert [count_runs_of_the_passes(), count_runs_of_the_passes()] == [1, 1]
    monkeypatch.setattr(_inductor, "_get_build", lambda: "another")
    assert count_runs_of_the_passes() == 2
    assert counted()["generated_calls"] == 3


def test_inductor_with_dynamic_sizes_and_gradients(device, counted):
    def function(x, w, b):
        return F.gelu(F.linear(x, w, b)).transpose(0, 1) * 2

    compiled = torch.compile(function, backend="bmm_inductor", dynamic=True)
    for rows in (5, 9):
        shapes = [(3, rows, 16), (24, 16), (24,)]
        inputs = [torch.randn(shape, device=device).div(4).requires_grad_() for shape in shapes]
        ours, eager = (f(*inputs) for f in (compiled, function))
        torch.testing.assert_close(ours, eager, check_stride=True)
        gradients = (torch.autograd.grad(y.sum(), inputs) for y in (ours, eager))
        torch.testing.assert_close(*gradients)
    assert counted()["generated_calls"] >= 6
