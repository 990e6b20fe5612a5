"""Reductions, softmax, normalizations and ops with no product give eager's results."""

import pytest
import torch
import torch.nn.functional as F
from torch import fx
from torch.fx.experimental.proxy_tensor import make_fx

from bmm_jit.torch._graph import CompiledGraph
from bmm_jit.torch._settings import Settings

pytestmark = pytest.mark.usefixtures("fresh_dynamo")
aten, f16, bf16, f32, f64 = torch.ops.aten, torch.half, torch.bfloat16, torch.float, torch.double


def check(function, *inputs, **keywords):
    results = torch.compile(function, backend="bmm", **keywords)(*inputs)
    torch.testing.assert_close(results, function(*inputs), equal_nan=True, check_stride=True)


def eighths(shape, device, dtype=f32):
    return (torch.randint(-8, 9, shape) / 8).to(device, dtype)


FORMS = {
    "sums": lambda x, w: ((x * w).sum(), x.sum((0, 2), keepdim=True), x.sum(1, dtype=f32)),
    "means": lambda x, w: (x.mean(-1), (x + w).mean((0, 1)), x.mean()),
    "extrema": lambda x, w: (x.amax(1), x.amin((0, 2), True), x.max(), x.min(-1).values),
    "softmax": lambda x, w: ((x + w).softmax(-1), x.log_softmax(2), x.mT.softmax(-1)),
    "columns": lambda x, w: ((x * w).softmax(0), x.softmax(1)),
    "safe_softmax": lambda x, w: aten._safe_softmax(x, -1),
    "layer_norm": lambda x, w: (F.layer_norm(x + 1, [16], w, w), F.layer_norm(x, [5, 16])),
    "rms_norm": lambda x, w: (F.rms_norm(x, [16], w, 1e-5), F.rms_norm(x, [5, 16])),
    "broadcast": lambda x, w: (x.transpose(0, 1) * (w * 2)[None]).relu(),
    "prologue": lambda x, w: (x * w).flatten(0, 1) @ (x[0] > 0).to(x.dtype).T,
}


@pytest.mark.parametrize("dtype", [f16, f32], ids=str)
@pytest.mark.parametrize("name", FORMS)
def test_form(device, name, dtype, counted):
    compiled = torch.compile(FORMS[name], backend="bmm")
    x, w = eighths((4, 5, 16), device, dtype), eighths((16,), device, dtype)
    for _ in range(2):
        expected = FORMS[name](x, w)
        torch.testing.assert_close(compiled(x, w), expected, equal_nan=True, check_stride=True)
        x[0, 0, 0], x[1, 1, 1], x[2, 2, 2], x[3, 3] = torch.nan, torch.inf, -torch.inf, -torch.inf
    in_aten = (device, name, dtype) == ("cpu", "softmax", f16)  # Its log_softmax, in both calls.
    assert counted()["fallback_ops"] == 2 * in_aten


MIDWAY = {
    "add": lambda x, y: x.add(y, alpha=-3.125),
    "sub": lambda x, y: x.sub(y, alpha=-3.125),
    "rsub": lambda x, y: aten.rsub.Scalar(x, 5, -3.125),
    "log_softmax": lambda x, y: x.log_softmax(-1),
}


@pytest.mark.parametrize("dtype", [f16, bf16], ids=str)
@pytest.mark.parametrize("name", MIDWAY)
def test_what_eager_rounds_midway_stays_in_aten(device, name, dtype, counted):
    x, y = (9 * torch.randn(2, 41, 5)).to(device, dtype)
    check(lambda x, y: MIDWAY[name](x, y).abs() * 2, x, y)
    assert counted()["fallback_ops"] == (device == "cpu")


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "rms_norm"])
def test_gradient(device, name, counted):
    inputs = [eighths(shape, device, f64).requires_grad_() for shape in [(4, 5, 16), (16,)]]

    def gradients(function):
        results = function(*inputs)
        seeds = [torch.arange(y.numel()).sin().view(y.shape).to(y) for y in results]
        return torch.autograd.grad(results, inputs, seeds)

    compiled = torch.compile(FORMS[name], backend="bmm")
    torch.testing.assert_close(gradients(compiled), gradients(FORMS[name]))
    assert counted()["fallback_ops"] == 0


def test_the_rms_norm_ops_of_a_gpu_on_the_cpu():
    """Only tracing for a GPU gives these ops, so the graph is written out."""
    x, w, grad = torch.randn(6, 16), torch.randn(16), torch.randn(6, 16)
    module = make_fx(lambda x, w, grad: [], tracing_mode="fake")(x, w, grad)
    graph = module.graph
    a, b, c = graph.find_nodes(op="placeholder")

    def call(op, arguments, *likes):
        node = graph.call_function(op, arguments)
        node.meta["val"] = values = [like.clone() for like in likes]
        parts = [fx.Proxy(node)[index].node for index in range(len(likes))]
        for part, value in zip(parts, values, strict=True):
            part.meta["val"] = value
        return parts

    graph.erase_node(graph.output_node())
    like, weight = a.meta["val"], b.meta["val"]
    y, scale = call(aten._fused_rms_norm.default, (a, [16], b, None), like, like[:, :1])
    backward = aten._fused_rms_norm_backward.default
    graph.output([y, *call(backward, (c, a, [16], scale, b, [True, True]), like, weight)])
    compiled = CompiledGraph(module, Settings({}))
    results = compiled.make_function(boxed=False)(x, w, grad)

    y = F.rms_norm(x.requires_grad_(), [16], w.requires_grad_())
    torch.testing.assert_close(results, [y, *torch.autograd.grad(y, (x, w), grad)])
    assert not compiled.left


def test_softmax_of_large_16_bit_products_has_no_nan(device):
    a, b = (torch.randn(16, 16).mul(300).to(device, bf16) for _ in range(2))
    y = torch.compile(lambda a, b: (a @ b * 1.7).softmax(-1), backend="bmm")(a, b)
    torch.testing.assert_close(y.sum(-1), torch.ones_like(y[:, 0]))


def test_layer_norm_far_from_zero(device):
    x = eighths((8, 64), device)
    compiled = torch.compile(lambda x: F.layer_norm(x, [64]), backend="bmm")
    torch.testing.assert_close(compiled(x + 4096), F.layer_norm(x, [64]))


def test_a_long_mean_is_accurate(device):
    x = torch.rand(1 << 22, device=device)
    check(lambda x: (x * x).mean(), x)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_batch_norm_joins_what_follows_it(device, layout, counted):
    norm = torch.nn.BatchNorm2d(6).to(device).eval().requires_grad_(False)
    for value in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        value.uniform_(0.5, 2)
    x = torch.randn(2, 6, 4, 5, device=device).contiguous(memory_format=layout)
    check(lambda x: (norm(x) + x).relu(), x)
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (1, 0)


def test_int8_weights(device, counted):
    x, scale = eighths((4, 32), device, bf16), eighths((8, 1), device, bf16)
    w = torch.randint(-16, 16, (8, 32), dtype=torch.int8, device=device)
    check(lambda x, w, scale: F.linear(x, w.to(bf16) * scale), x, w, scale)
    assert counted()["fallback_ops"] == 0


def test_int_mm_with_its_scales(device, counted):
    a, b = torch.randint(-128, 128, (2, 32, 64), dtype=torch.int8, device=device)
    scale = eighths((32,), device)
    check(lambda a, b, scale: (y := torch._int_mm(a, b.T), y * scale), a, b, scale)
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (1, 0)


@pytest.mark.parametrize("scales", [((), (1,)), ((32, 1), (1, 48))], ids=["tensor", "rows"])
def test_scaled_mm(device, scales, counted):
    a, b = (eighths((rows, 64), device).to(torch.float8_e4m3fn) for rows in (32, 48))
    (scale_a, scale_b), bias = (
        (eighths(x, device) + 2 for x in scales),
        eighths((48,), device, bf16),
    )

    def function(a, b):
        return torch._scaled_mm(a, b.T, scale_a, scale_b, bias, out_dtype=bf16).relu()

    expected = (a.float() @ b.float().T * scale_a * scale_b + bias).to(bf16).relu()
    assert torch.equal(torch.compile(function, backend="bmm")(a, b), expected)
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (1, 0)


LEFT = {
    "fp8": lambda x: x.to(torch.float8_e5m2).view(torch.int8),
    "alone": lambda x: x.relu(),
    "empty": lambda x: x[:0].softmax(-1),
}


@pytest.mark.parametrize("name", LEFT)
def test_left_to_pytorch(name, counted):
    check(LEFT[name], torch.randn(4, 6))
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (0, 1)


@pytest.mark.parametrize(("function", "passes"), [(lambda x: x.max(1), 2), (lambda x: x.sum(0), 1)])
def test_a_lone_reduction_is_ours_on_a_cpu_or_in_one_pass(device, function, passes, counted):
    check(function, eighths((4, 6), device))
    assert counted()["fallback_ops"] == (device != "cpu" and passes > 1)


def test_reductions_of_nothing(device):
    check(lambda x: ((x + 1).sum(0), x.mean(0), x.mean(1)), torch.ones(0, 3, device=device))


FUSED = {
    "swiglu": lambda x, u, v: F.silu(F.linear(x, u)) * F.linear(x, v),
    "heads": lambda x, u, v: [F.linear(x, w).view(2, 8, 4, 8).transpose(1, 2) for w in (u, v)],
    "nearest": lambda x, u, v: (u[:, 0] - 2 * F.linear(x, u)).amin(-1),
    "softmax": lambda x, u, v: (x * 0.5 + u[0]).softmax(-1),
    "layer_norm": lambda x, u, v: F.layer_norm(x + u[0], [32], u[1], v[1]),
    "rms_norm": lambda x, u, v: F.rms_norm(x + u[0], [32], v[0]),
}


@pytest.mark.parametrize("name", FUSED)
def test_one_fused_op(device, name, counted, tmp_path, monkeypatch):
    """The scheduler may take it apart again, where that is faster."""
    monkeypatch.setenv("BMM_DUMP_DIR", str(tmp_path))
    check(FUSED[name], *(eighths(shape, device) for shape in [(2, 8, 32), (32, 32), (32, 32)]))
    assert {path.read_text().count("bmm.fused") for path in tmp_path.glob("*.2-fused.mlir")} == {1}
    assert counted()["fallback_ops"] == 0


def rotate(x, w, cos, sin):
    q = (x @ w).view(1, -1, 4, 8).transpose(1, 2)
    return q * cos + torch.cat([-q[..., 4:], q[..., :4]], -1) * sin


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_rotary_embedding_is_one_kernel(device, dynamic, counted):
    for length in (5, 7):
        x, w = eighths((length, 16), device), eighths((16, 32), device)
        cos, sin = eighths((2, length, 8), device)
        if dynamic:
            for varying in (x, cos, sin):
                torch._dynamo.mark_dynamic(varying, 0)
        check(rotate, x, w, cos, sin, dynamic=None if dynamic else False)
    assert counted()["generated_calls"] == 2 * 2


JOINS = {
    "rows": lambda x, y: torch.cat([x, y * 2]) + 1,
    "transposed": lambda x, y: torch.cat([x.mT, y.mT], 1).relu(),
    "channels_last": lambda x, y: torch.cat([t[None].permute(0, 3, 1, 2) for t in (x, y)], 1) * 2,
    "unequal": lambda x, y: torch.cat([x, y[1:]]) + 1,
    "two_types": lambda x, y: torch.cat([x, y.half()], -1) + 1,
    "empty": lambda x, y: torch.cat([x[:0], y[:0]], 1) + 1,
    "returned": lambda x, y: (z := torch.cat([x, y], -2), z + 1),
}


@pytest.mark.parametrize("name", JOINS)
def test_cat(device, name):
    x, y = eighths((2, 3, 4, 5), device)
    x[0, 0, 0], y[1, 1, 1] = torch.nan, -torch.inf
    check(JOINS[name], x, y)


def count_saved_bytes(function, *inputs):
    saved = {}
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: saved.setdefault(x.data_ptr(), x.nbytes) and x, lambda x: x
    ):
        function(*inputs)
    return sum(size for at, size in saved.items() if at not in [x.data_ptr() for x in inputs])


def test_a_pointwise_chain_is_computed_again_and_not_saved(device):
    def layer(x, w):
        y = x @ w
        return 0.5 * y * (1 + torch.tanh(0.8 * (y + 0.04 * y**3)))

    x, w = (eighths((32, 32), device).requires_grad_() for _ in range(2))
    compiled = torch.compile(layer, backend="bmm")
    gradients = [torch.autograd.grad(f(x, w).sum(), (x, w)) for f in (compiled, layer)]
    torch.testing.assert_close(*gradients)
    assert count_saved_bytes(compiled, x, w) == x.nbytes


def test_the_gradient_of_a_maximum_finds_its_element(device):
    x, y = torch.randn(2, 64, 256, device=device, dtype=bf16)
    x.requires_grad_()
    peaks = torch.compile(lambda x: (((x + y).exp() * 1.7).tanh() * 0.3 + x).amax(1), backend="bmm")
    (gradient,) = torch.autograd.grad(peaks(x).sum(), x)
    assert gradient.isfinite().all() and gradient.any(1).all()
