"""`bmm_jit.explain`, and dumps."""

import collections
import copy
import os
import random
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from programs import integers, run_tool
from torch import nn
from torch._dynamo.testing import CompileCounter

import bmm_jit

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

STEPS, TOTAL = 0, torch.zeros(())


def draw(device, *shapes):
    return [integers(shape, torch.float32, device) for shape in shapes]


def test_explain(device):
    def function(x, w):
        x.add_(1)
        return (F.linear(x, w).clamp(-5, 1234).cumsum(0) @ w).atan()

    x, w = draw(device, (6, 16), (24, 16))
    before = x.clone()
    report = bmm_jit.explain(function, x, w)
    assert torch.equal(x, before)

    (graph,) = report.graphs
    assert [(step.ops, step.reads, step.reason) for step in graph.steps] == [
        (("add", "copy_", "mm", "clamp"), (), None),
        (("aten.cumsum.default",), (0,), "a running sum of floats, or a long one"),
        (("mm",), (1,), None),
        (("aten.atan.default",), (2,), "no rule for this op"),
    ]
    (kernel,) = graph.steps[2].kernels
    assert (kernel.sizes, kernel.runner) == ((1, 6, 16, 24), "generated")
    assert report.compiles + report.disk_hits >= 1
    assert report.first_call_seconds > graph.steps[0].compile_seconds > 0
    for text in (
        "native call: add, copy_, mm, clamp",
        kernel.schedule,
        "left to PyTorch (no rule",
        "eager",
    ):
        assert text in str(report)
    drawn = "".join(ElementTree.fromstring(report.svg()).itertext())
    assert "mm, clamp" in drawn
    again = bmm_jit.explain(function, x, w)
    assert (again.compiles, again.disk_hits) == (0, 0)


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.up, self.down = nn.Linear(32, width), nn.Linear(width, 32)

    def forward(self, x):
        x = x + self.down(self.up(x).relu())
        return x.sort().values


def test_each_step_has_its_time_and_its_place(device):
    model = nn.Sequential(*[Block(64) for _ in range(3)]).to(device).requires_grad_(False)
    report = bmm_jit.explain(model, *draw(device, (8, 32)))
    steps = report.graphs[0].steps
    kernels = [kernel for step in steps for kernel in step.kernels]
    assert [x.module for x in kernels] == [f"{i}.{x}" for i in range(3) for x in ("up", "down")]
    assert [(x.ops, x.reads) for x in kernels[:2]] == [
        (("addmm", "relu"), ()),
        (("addmm", "add"), (0,)),
    ]
    assert kernels[0].source.startswith("test_torch_explain.py:")
    assert kernels[0].source.endswith("x = x + self.down(self.up(x).relu())")
    assert (steps[1].module, steps[1].source.split(": ")[1]) == ("0", "return x.sort().values")
    assert all(x.seconds > 0 and x.eager_seconds > 0 for x in [*steps, *kernels])
    assert steps[0].seconds == pytest.approx(kernels[0].seconds + kernels[1].seconds)
    assert steps[0].eager_seconds == pytest.approx(sum(x.eager_seconds for x in kernels[:2]))
    assert report.share == pytest.approx(
        sum(x.seconds for x in steps[::2]) / sum(x.seconds for x in steps)
    )
    for text in str(report), "".join(ElementTree.fromstring(report.svg()).itertext()):
        assert text.count("*.up") == text.count("3 x *.up: addmm, relu") == 1


def test_graph_breaks_have_their_reasons():
    def function(x):
        y = x @ x
        print(end="")
        return y @ y

    for _ in range(2):
        report = bmm_jit.explain(function, torch.ones(4, 4))
        (cause,) = report.breaks
        assert "builtin" in cause.reason
        assert cause.source.endswith('print(end="")')
        assert cause.reason in str(report)


def test_dynamic_sizes_stay_dynamic(device):
    x, w = draw(device, (24, 16), (16, 8))
    (fixed,) = bmm_jit.explain(torch.mm, x, w).graphs[0].steps[0].kernels
    torch._dynamo.mark_dynamic(x, 0)
    (kernel,) = bmm_jit.explain(torch.mm, x, w).graphs[0].steps[0].kernels
    assert (fixed.dynamic, kernel.dynamic, kernel.sizes[2:]) == (False, True, (8, 16))
    assert kernel.seconds > 0


def test_a_branch_that_is_not_taken_takes_no_time():
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: (x @ x).relu(), lambda x: (x @ x).tanh(), (x,))

    _, *branches = bmm_jit.explain(function, torch.ones(4, 4)).graphs
    assert [(x.nested, x.steps[0].ops[-1], x.steps[0].seconds > 0) for x in branches] == [
        (True, "relu", True),
        (True, "tanh", False),
    ]


def test_every_dumped_stage_is_read_back(tmp_path, monkeypatch):
    monkeypatch.setenv("BMM_DUMP_DIR", str(tmp_path))
    bmm_jit.jit(lambda a: (a @ a * 77).softmax(-1))(torch.ones(8, 8))
    stages = sorted(tmp_path.glob("*.mlir"))
    assert {"1-graph", "2-fused", "3-scheduled"} <= {path.suffixes[0][1:] for path in stages}
    for path in stages:
        run_tool("bmm-opt", path, "-o", os.devnull).check_returncode()


def test_a_training_step_leaves_no_mark(device):
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout()).to(device)
    optimizer, (x,) = torch.optim.SGD(model.parameters(), 0.1, 0.9), draw(device, (8, 4))

    def step(x):
        model(x).square().sum().backward()
        optimizer.step()

    def list_state():
        gradients = [x.grad for x in model.parameters()]
        generator = torch.get_device_module(device) if device == "cuda" else torch
        return [model.state_dict(), optimizer.state_dict(), gradients, generator.get_rng_state()]

    model[0](x).sum().backward()
    pending = model[0](x.clone().requires_grad_()).square().sum()
    before = copy.deepcopy(list_state())
    report = bmm_jit.explain(step, x)
    torch.testing.assert_close(list_state(), before, rtol=0, atol=0)
    assert {"forward", "backward"} <= {graph.phase for graph in report.graphs}
    pending.backward()


class Cache:
    __slots__ = ("at", "last", "rows")

    def __init__(self):
        self.rows, self.at = torch.zeros(2, 4), torch.zeros(1, dtype=torch.long)


class Recurrent(nn.Module):
    calls = 0

    def __init__(self):
        super().__init__()
        self.h, self.past = torch.zeros(4, 4), collections.deque()

    def forward(self, x, cache):
        global STEPS
        STEPS += 1
        TOTAL.add_(1)
        type(self).calls += 1
        self.h = cache.last = self.h + x @ x
        self.past.append(self.h)
        cache.rows[cache.at] = self.h[0]  # A third call would be out of bounds.
        cache.at += 1
        return self.h


def test_each_call_starts_from_the_same_state():
    model, cache = Recurrent(), Cache()
    h = model.h
    assert bmm_jit.explain(model, torch.eye(4), cache).graphs
    assert (STEPS, TOTAL.item(), Recurrent.calls, len(model.past)) == (0, 0, 0, 0)
    assert model.h is h
    assert not (h.any() or cache.rows.any() or cache.at.any() or hasattr(cache, "last"))


def test_closures_and_generators_are_restored_after_an_error():
    count, t, array, generator = 0, torch.zeros(2), np.zeros(2), torch.Generator()

    def sample():
        return random.random(), np.random.rand(), torch.rand((), generator=generator).item()

    def function(x):
        nonlocal count
        count += 1
        t.unsqueeze_(0).add_(1)
        array[0] = sum(sample())
        raise KeyError

    def seed():
        for set_seed in (random.seed, np.random.seed, generator.manual_seed):
            set_seed(1)

    seed()
    expected = sample()
    seed()
    with pytest.raises(KeyError):
        bmm_jit.explain(function, t)
    assert (count, t.tolist(), array.tolist(), sample()) == (0, [0, 0], [0, 0], expected)


def test_a_lazy_module_stays_lazy():
    model = nn.LazyLinear(3)
    bmm_jit.explain(model, torch.ones(2, 4))
    assert model(torch.ones(2, 5)).shape == (2, 3)


@pytest.mark.parametrize("breaks", [False, True])
def test_other_compiled_functions_keep_their_traces(breaks):
    def function(x):
        y = x @ x.T
        if breaks:
            torch._dynamo.graph_break()
        return y @ y

    graphs, counter = 1 + breaks, CompileCounter()
    compiled = torch.compile(function, backend=counter)
    with torch._dynamo.config.patch(recompile_limit=2):
        compiled(torch.ones(2, 4))
        for rows in (3, 4):
            assert len(bmm_jit.explain(function, torch.ones(rows, 4)).graphs) == graphs
        compiled(torch.ones(2, 4))
        assert counter.frame_count == graphs
        compiled(torch.ones(2, 4).double())
        assert counter.frame_count == 2 * graphs


@pytest.mark.gpu
def test_explain_with_cuda_graphs():
    (x,) = draw("cuda", (8, 8))
    report = bmm_jit.explain(lambda x: (x @ x).relu(), x, options={"cudagraphs": True})
    assert [(x.ops, x.seconds > 0) for x in report.graphs[0].steps] == [(("mm", "relu"), True)]
