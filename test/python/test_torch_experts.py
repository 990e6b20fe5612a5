"""Experts and quantized layers through torch.compile: what fuses, and their hazards."""

import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from experts import grouped
from runner import Runner

import bmm_jit.torch

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

bf16, e4m3 = torch.bfloat16, torch.float8_e4m3fn
TOP = 2


def assert_near(got, exact):
    for x, y in zip(got, exact, strict=True):
        assert (x - y).norm() <= 1e-2 * y.norm()


def widen(tensors):
    return [x.double() if x.is_floating_point() else x for x in tensors]


def layer(x, up, down, share, order, back, ends, multiply=torch._grouped_mm):
    gate, value = multiply(x[order // TOP], up.mT, ends).chunk(2, -1)
    y = multiply(F.silu(gate) * value, down.mT, ends) * share[order].unsqueeze(1)
    return y[back].unflatten(0, (-1, TOP)).sum(1)


def draw_layer(device, tokens=300, used=(0, 2, 3)):
    """Of five experts only the `used` have tokens. The others' weights are NaN."""
    chosen = torch.tensor(used)[torch.randint(len(used), (tokens * TOP,))]
    up, down = torch.randn(5, 128, 192) / 14, torch.randn(5, 192, 64) / 8
    counts, order = chosen.bincount(minlength=5), chosen.argsort()
    up[counts == 0] = down[counts == 0] = torch.nan
    floats = torch.randn(tokens, 192), up, down, torch.rand(tokens * TOP)
    routes = order, order.argsort(), counts.cumsum(0).int()
    return [x.to(device, bf16) for x in floats] + [x.to(device) for x in routes]


@pytest.mark.parametrize("target", ["sm_90a", pytest.param("cuda", marks=pytest.mark.hopper)])
def test_an_expert_layer_is_two_products_and_a_sum(target, monkeypatch):
    runner = Runner(target, monkeypatch)
    runner.load(layer, draw_layer("cpu"))
    got, ops = runner.run()
    assert_near([got], [layer(*widen(runner.inputs), grouped)])
    # Two small kernels number the rows and look up the shares.
    assert (len(ops), sum("wgmma" in op["schedule"] for op in ops)) == (5, 2)


@pytest.mark.parametrize("used", [(0, 2, 3), (4,), (0,)])
def test_the_gradients_of_an_expert_layer(device, used, counted):
    inputs, seed = draw_layer(device, used=used), torch.randn(300, 192).to(device, bf16)

    def differentiate(function, inputs, *more):
        leaves = [x.detach().requires_grad_() for x in inputs[:4]]
        y = function(*leaves, *inputs[4:], *more)
        return y, *torch.autograd.grad(y, leaves, seed.to(y.dtype))

    compiled = torch.compile(layer, backend="bmm")
    got = differentiate(compiled, inputs)
    assert_near(got, differentiate(layer, widen(inputs), grouped))
    assert not got[2][1].any() and not got[3][1].any()
    assert all(map(torch.equal, got, differentiate(compiled, inputs)))
    assert counted()["fallback_ops"] == 0


@pytest.mark.gpu
def test_a_cuda_graph_follows_the_routing():
    inputs, compiled = draw_layer("cuda"), torch.compile(layer, backend="bmm")
    compiled(*inputs)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        got = compiled(*inputs)
    for used in [(1, 4), (3,), (0, 1, 2, 3, 4)]:
        torch._foreach_copy_(inputs, draw_layer("cuda", used=used))
        graph.replay()
        assert_near([got], [layer(*widen(inputs), grouped)])


@pytest.mark.gpu
def test_experts_past_2_to_the_31_are_right():
    w = torch.zeros(130, 4096, 4096, dtype=bf16, device="cuda")
    w[-1].normal_()
    x = torch.randn(24, 4096, dtype=bf16, device="cuda")
    ends = F.pad(torch.tensor([24], dtype=torch.int32, device="cuda"), (129, 0))
    got = torch.compile(lambda: torch._grouped_mm(x, w.mT, ends), backend="bmm")()
    assert_near([got], [x.double() @ w[-1].double().T])


SIZES = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4, "vocab_size": 96}
SIZES |= {"num_key_value_heads": 2, "num_experts_per_tok": 2, "use_cache": False}
CONFIGS = {
    "mixtral": lambda: hf.MixtralConfig(**SIZES, intermediate_size=96, num_local_experts=4),
    "qwen3": lambda: hf.Qwen3MoeConfig(**SIZES, moe_intermediate_size=32, num_experts=8),
}


@pytest.mark.parametrize("name", CONFIGS)
def test_the_experts_of_transformers(name, device):
    """The block alone, as a router's choice may hang on the last bit of its input."""
    model = hf.AutoModel.from_config(CONFIGS[name](), experts_implementation="grouped_mm")
    block = model.layers[0].mlp.to(device, bf16).requires_grad_(False)
    x = torch.randint(-4, 5, (2, 150, 64)).to(device, bf16)
    block.gate.weight.copy_(torch.randn_like(block.gate.weight).mul(4).round() / 16)
    assert_near([torch.compile(block, backend="bmm", fullgraph=True)(x)], [block(x).double()])
    (graph,) = bmm_jit.torch.explain(block, x).graphs
    left = {op.split(".")[1] for step in graph.steps if step.reason for op in step.ops}
    assert left <= {"topk", "sort", "histc", "cumsum", "sum", "div"}
    first = next(step for step in graph.steps if "_grouped_mm" in step.ops)
    assert "silu" in first.ops


@pytest.mark.parametrize("masks", [0, 1, 2])
def test_a_gather_waits_for_the_routing(device, masks):
    """PyTorch counts the tokens after they are gathered. Some may be for another rank's experts."""

    def function(x, w, chosen):
        chosen, order = chosen.sort()
        rows = x[order // TOP]
        ends = chosen.float().histc(4, 0, 3).cumsum(0, dtype=torch.int32)
        foreign = (chosen > 2)[:, None]
        y = torch._grouped_mm(rows.masked_fill(foreign, 0) if masks else rows, w, ends)
        return y.masked_fill(foreign, 1) if masks == 2 else y

    floats = (torch.randn(shape).to(device, bf16) for shape in [(50, 64), (4, 64, 32)])
    inputs = *floats, torch.randint(4, (50 * TOP,), device=device)
    assert_near([torch.compile(function, backend="bmm")(*inputs)], [function(*inputs).double()])
    (graph,) = bmm_jit.torch.explain(function, *inputs).graphs
    assert ({"index", "_grouped_mm"} <= set(graph.steps[-1].ops)) == (masks != 1)


def quantize(x):
    blocks = x.float().unflatten(-1, (-1, 128))
    scales = blocks.abs().amax(-1, keepdim=True).clamp(min=1e-4) / 448
    return (blocks / scales).to(e4m3).flatten(-2), scales.squeeze(-1)


# Each with its kernels on a CPU, where a row op cannot reduce both rows and blocks of them.
PRODUCERS = {
    "gate": (1, lambda x, y: F.silu(x) * y),
    "norm": (2, lambda x, y: F.rms_norm(x + y, [512])),
}


@pytest.mark.parametrize("name", PRODUCERS)
def test_an_activation_is_quantized(device, name, counted):
    (kernels, produce), (x, y) = PRODUCERS[name], torch.randn(2, 70, 512, device=device)
    codes, scales = torch.compile(lambda: quantize(produce(x, y)), backend="bmm")()
    exact = produce(x, y)
    torch.testing.assert_close(scales, quantize(exact)[1])
    decoded = codes.float() * scales.repeat_interleave(128, 1)
    torch.testing.assert_close(decoded, exact, rtol=2**-4, atol=1e-3)
    assert counted()["generated_calls"] == (kernels if device == "cpu" else 1)
    assert counted()["fallback_ops"] == 0


@pytest.mark.parametrize("dtype", [e4m3, torch.float8_e5m2])
@pytest.mark.parametrize("source", [torch.float16, bf16, torch.float32])
def test_a_cast_to_8_bits_rounds_as_eagers(device, source, dtype, counted):
    """Every value of 16 bits, and the floats on both sides of those."""
    x = torch.arange(-(2**15), 2**15, dtype=torch.int16, device=device)
    x = x.view(bf16).float() if source.itemsize == 4 else x.view(source)
    x = torch.cat([x, x.nextafter(2 * x), x.nextafter(0 * x)]) if source.itemsize == 4 else x
    got = torch.compile(lambda x: (-x).to(dtype), backend="bmm")(x)
    torch.testing.assert_close(got.float(), (-x).to(dtype).float(), rtol=0, atol=0, equal_nan=True)
    assert counted()["fallback_ops"] == 0


@pytest.mark.hopper
@pytest.mark.parametrize("rows", [4, 200])
def test_scaled_mm_with_blocks_is_one_kernel(rows, counted):
    x, w = (torch.randn(count, 1024, device="cuda").to(e4m3) for count in (rows, 384))
    a, b = torch.rand(8, rows, device="cuda").T, torch.rand(3, 8, device="cuda")
    got = torch.compile(
        lambda: torch._scaled_mm(x, w.T, a, b.T, out_dtype=bf16).relu(), backend="bmm"
    )()
    exact = F.linear(
        x.double() * a.repeat_interleave(128, 1),
        w.double() * b.repeat_interleave(128, 0).repeat_interleave(128, 1),
    )
    assert_near([got], [exact.relu()])
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (1, 0)
