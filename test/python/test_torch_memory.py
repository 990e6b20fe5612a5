"""A compiled graph needs no more memory than eager, however deep it is."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._C._profiler import _EventType

from bmm_jit.torch._backend import Backend

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

DEPTH, WIDTH = 12, 512


def measure_peak(call, device):
    """In bytes, beyond what lived before the call."""
    if device == "cuda":
        # cuBLAS keeps the workspace for its split sums, where we allocate ours in each call.
        torch._C._cuda_clearCublasWorkspaces()
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        call()
        return torch.cuda.max_memory_allocated() - before
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, profile_memory=True) as profile:
        call()
    events = profile.profiler.kineto_results.experimental_event_tree()
    for event in events:
        events.extend(event.children)
    changes = [x for x in events if x.tag == _EventType.Allocation]
    changes.sort(key=lambda x: x.start_time_ns)
    return max(itertools.accumulate(x.extra_fields.alloc_size for x in changes))


def check_peak(use, function, device, compiled=None):
    compiled = compiled or torch.compile(function, backend="bmm", fullgraph=True)
    torch.testing.assert_close(use(compiled), use(function), rtol=1e-4, atol=1e-4)
    ours, eager = (measure_peak(lambda f=f: use(f), device) for f in (compiled, function))
    assert ours <= 1.1 * eager


def draw(device, rows, dtype):
    weights = torch.rand(DEPTH, WIDTH, WIDTH, device=device) * 1.01
    weights = (weights - 0.5) / WIDTH**0.5 if dtype.is_floating_point else weights.to(dtype)
    return torch.randn(rows, WIDTH, device=device), [w.clone() for w in weights]


def stack(layer):
    def function(x, weights):
        for w in weights:
            x = layer(x, w)
        return x

    return function


def late_readers(x, weights):
    signs = []
    for w in weights:
        signs.append(x > 0)
        x = x.flip(0) @ w
    for sign in signs:
        x = x * sign
    return x


# Each has its function, the rows of its input, and the type of its weights.
STACKS = {
    "cast": (stack(lambda x, w: (x @ w.float()).mul(0.1).tanh()), 8, torch.uint8),
    "scaled_cast": (stack(lambda x, w: (x @ (w.float() * 0.1)).tanh()), 8, torch.uint8),
    "cast_addend": (stack(lambda x, w: x * 0.5 + w.float().atan()), WIDTH, torch.uint8),
    "gathered": (stack(lambda x, w: x @ w.roll(1, 0)), 8, torch.float32),
    "left": (stack(lambda x, w: x @ w.atan()), 8, torch.float32),
    "transient": (stack(lambda x, w: x @ w.repeat(4, 1).cumsum(0)[:WIDTH].sin()), 8, torch.float32),
    "residual": (stack(lambda x, w: x + F.layer_norm(x @ w, [WIDTH])), 256, torch.float32),
    "terms": (lambda x, ws: sum(x @ w for w in ws), 256, torch.float32),
    "results": (lambda x, ws: [x @ w.sin() for w in ws], 256, torch.float32),
    "late_readers": (late_readers, 256, torch.float32),
}


@pytest.mark.parametrize("name", STACKS)
def test_inference(name, device, counted):
    function, rows, dtype = STACKS[name]
    inputs = draw(device, rows, dtype)
    check_peak(lambda f: f(*inputs), function, device)
    assert counted()["generated_calls"] >= DEPTH


def test_a_chain_of_modules(device):
    layers = [x for _ in range(DEPTH) for x in (nn.Linear(64, 64), nn.Tanh())]
    x = torch.randn(2048, 64, device=device)
    with torch.no_grad():
        check_peak(lambda f: f(x), nn.Sequential(*layers).to(device), device)


@pytest.mark.parametrize("rows", [32, 256, 1024])
def test_training(rows, device):
    layers = [x for _ in range(DEPTH) for x in (nn.Linear(256, 256), nn.Tanh())]
    model, x = nn.Sequential(*layers).to(device), torch.randn(rows, 256, device=device)
    check_peak(lambda f: torch.autograd.grad(f(x).sum(), list(model.parameters())), model, device)


def test_sizes_that_grow_after_the_trace(device):
    function = stack(lambda x, w: x + x.new_ones(len(x), WIDTH).cumsum(0).sin() @ w)
    x, weights = draw(device, 256, torch.float32)
    compiled, small = torch.compile(function, backend="bmm"), x[:2].clone()
    torch._dynamo.mark_dynamic(small, 0)
    compiled(small, weights)
    with torch.compiler.set_stance("fail_on_recompile"):
        check_peak(lambda f: f(x, weights), function, device, compiled)


def test_inductor(device):
    inputs, function = draw(device, 8, torch.uint8), STACKS["cast"][0]
    compiled = torch.compile(function, backend="bmm_inductor")
    check_peak(lambda f: f(*inputs), function, device, compiled)


@pytest.mark.parametrize(("cast", "calls"), [(torch.atan, DEPTH), (torch.Tensor.float, 1)])
def test_a_call_is_cut_only_for_memory_and_only_between_kernels(cast, calls):
    graphs, function = [], stack(lambda x, w: (x @ cast(w)).mul(0.1).tanh())
    backend = Backend(lambda _, graph: graphs.append(graph))
    torch.compile(function, backend=backend)(*draw("cpu", 8, torch.int8))
    assert len(graphs[0].regions) == calls
    assert {region.ops[-1] for region in graphs[0].regions.values()} == {"tanh"}


@pytest.mark.parametrize("reduction", ["sum", "mean"])
@pytest.mark.parametrize("words", [4096, 4099])
def test_a_loss_keeps_one_tensor_of_logits(device, reduction, words):
    def loss(x, weight, labels):
        return F.cross_entropy(F.linear(x, weight).float(), labels, reduction=reduction)

    x, weight = (
        torch.randn(n, 16, device=device).bfloat16().requires_grad_() for n in (1024, words)
    )
    compiled, labels = (
        torch.compile(loss, backend="bmm"),
        torch.randint(words, (1024,), device=device),
    )

    def step():
        return torch.autograd.grad(compiled(x, weight, labels), [x, weight])

    step()
    assert measure_peak(step, device) < 1.9 * 2 * 1024 * words
