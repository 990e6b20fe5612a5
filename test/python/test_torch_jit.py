"""`bmm_jit.jit` and `bmm_jit.explain`."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
import torch.nn.functional as F
from programs import integers
from torch._dynamo.utils import counters

import bmm_jit
from bmm_jit.torch import _jit

pytestmark = pytest.mark.usefixtures("fresh_dynamo")


def draw(device, *shapes):
    return [integers(shape, torch.float32, device) for shape in shapes]


def test_one_trace_for_each_signature_and_no_dynamo(device, counted):
    traces = []

    @bmm_jit.jit
    def function(a, b, scale=1):
        traces.append(scale)
        return {"y": (a @ b).relu() * scale, "rank": a.dim()}

    counters.clear()
    a, b = draw(device, (8, 8), (8, 8))
    calls = [(a, a), (a, b), (a.T, b), (a[:3], b), (a.half(), b.half()), (a, b, 2), (a, b, 3)]
    for x, y, *scale in calls * 2:
        expected = {"y": (x @ y).relu() * (scale or [1])[0], "rank": 2}
        torch.testing.assert_close(function(x, y, *scale), expected, rtol=0, atol=0)
    assert len(traces) == 6
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (14, 0)
    assert not counters["frames"]


def test_a_maximum_whose_indices_are_unused(device):
    (a,) = draw(device, (5, 5))
    assert torch.equal(bmm_jit.jit(lambda a: (a @ a).max(0).values)(a), (a @ a).amax(0))


def test_a_clamp_of_booleans_with_one_bound(device):
    a, b = (x > 0 for x in draw(device, (5, 5), (5, 5)))
    assert torch.equal(bmm_jit.jit(lambda a, b: a.clamp(max=b))(a, b), a & b)


def test_old_traces_are_dropped(monkeypatch):
    monkeypatch.setattr(_jit, "_MAX_SIGNATURES", 3)
    traced, x = [], torch.ones(2)
    function = bmm_jit.jit(lambda x, scale: traced.append(scale) or x * scale)
    for scale in (1, 2, 3, 1, 4, 1, 1):
        assert function(x, scale).eq(scale).all()
    assert traced == [1, 2, 3, 4, 1]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_modules_parameters_are_read_in_each_call(device, mode, counted):
    model = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.ReLU(inplace=True)).to(device)
    function, x = bmm_jit.jit(model), torch.randn(3, 8, device=device)
    counters.clear()
    for change in (lambda: None, lambda: model[0].bias.data.add_(1)):
        change()
        with mode():
            torch.testing.assert_close(function(x), model(x))
    with mode(), torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(function(x), model(x))
    assert counted()["fallback_ops"] == 0
    assert not counters["frames"]


def test_gradients_reach_arguments_and_parameters(device):
    model, x = torch.nn.Linear(8, 4).to(device), torch.randn(3, 8, device=device)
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


def test_lazy_negation_and_vmap():
    function, (a, b) = bmm_jit.jit(lambda a, b: a @ b), draw("cpu", (4, 4), (4, 4))
    assert torch.equal(function(a, b), a @ b)
    assert torch.equal(function(a._neg_view(), b), -a @ b)
    assert torch.equal(torch.vmap(function)(a, b), (a * b).sum(1))


def test_bad_input():
    with pytest.raises(TypeError, match="takes a function or a module, not a str"):
        bmm_jit.jit("matmul")
    with pytest.raises(ValueError, match="unknown option 'fast'"):
        bmm_jit.jit(torch.mm, options={"fast": True})
    with pytest.raises(TypeError, match="must be hashable"):
        bmm_jit.jit(lambda a, names: a)(torch.ones(1), {"a"})
    with pytest.raises(RuntimeError, match=r"reduction dim|cannot be multiplied"):
        bmm_jit.jit(lambda a: a @ a)(torch.ones(2, 3))


def test_importing_the_package_does_not_import_pytorch():
    job = "import sys, bmm_jit; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", job], check=True)


def test_explain(device):
    def function(x, w):
        x.add_(1)
        return (F.linear(x, w).clamp(-5, 1234).cumsum(0) @ w).sin()

    x, w = draw(device, (6, 16), (24, 16))
    before = x.clone()
    report = bmm_jit.explain(function, x, w)
    assert torch.equal(x, before)

    (graph,) = report.graphs
    assert [(step.ops, step.reads, step.reason) for step in graph.steps] == [
        (("add", "mm", "clamp"), (), None),
        (("aten.cumsum.default",), (0,), "no rule for this op"),
        (("mm",), (1,), None),
        (("aten.sin.default",), (2,), "no rule for this op"),
    ]
    (kernel,) = graph.steps[2].kernels
    assert (kernel.sizes, kernel.runner) == ((1, 6, 16, 24), "generated")
    assert report.compiles + report.disk_hits >= 1
    assert report.first_call_seconds > graph.steps[0].compile_seconds > 0
    for text in (
        "native call: add, mm, clamp",
        kernel.schedule,
        "cumsum.default (no rule",
        "eager",
    ):
        assert text in str(report)
    drawn = "".join(ElementTree.fromstring(report.svg()).itertext())
    assert "add, mm, clamp" in drawn
    again = bmm_jit.explain(function, x, w)
    assert (again.compiles, again.disk_hits) == (0, 0)


def test_every_dumped_stage_is_read_back(tmp_path, monkeypatch):
    monkeypatch.setenv("BMM_DUMP_DIR", str(tmp_path))
    bmm_jit.jit(lambda a: (a @ a * 77).softmax(-1))(torch.ones(8, 8))
    stages = sorted(tmp_path.glob("*.mlir"))
    assert {"1-graph", "2-fused", "3-scheduled"} <= {path.suffixes[0][1:] for path in stages}
    tool = Path(bmm_jit.__file__).parents[2] / "bin/bmm-opt"
    for path in stages:
        subprocess.run([tool, path, "-o", os.devnull], check=True)
