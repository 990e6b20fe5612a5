"""Attention, however PyTorch spells it, is one region that holds two chained products.

The CPU has no kernel for a chain. It runs the same translation here, as several kernels.
"""

import functools

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad
from torch.export import Dim
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import flex_attention
from torch.testing._internal.two_tensor import TwoTensor

import bmm_jit
from bmm_jit.torch import _chains
from bmm_jit.torch._backend import Backend
from bmm_jit.torch._settings import Settings

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

f16, bf16 = torch.float16, torch.bfloat16
sdpa, refuse_kernels = F.scaled_dot_product_attention, _chains.refuse_kernels


@pytest.fixture
def chaining(device, monkeypatch):
    """A device that is taken to have the kernels."""
    if device == "cpu":
        monkeypatch.setattr(
            _chains,
            "refuse_kernels",
            lambda x, given: refuse_kernels(x, {"target": "sm_80"} | given),
        )
    return device


def heads(device, batch, count, length, size, dtype=f16):
    """As a projection leaves them."""
    return torch.randn(batch, length, count, size, device=device).to(dtype).transpose(1, 2)


def compile_(function, **keywords):
    graphs = []
    backend = Backend(lambda _, graph: graphs.append(graph))
    return torch.compile(function, backend=backend, fullgraph=True, **keywords), graphs


def assert_right(got, function, inputs):
    """As near to the result in f64 as a rounding of the weights and one of their sum allow."""
    exact = function(*(x.double() if x.is_floating_point() else x for x in inputs))
    eps = torch.finfo(got.dtype).eps
    torch.testing.assert_close(got.double(), exact, rtol=eps, atol=2 * eps, equal_nan=True)


def assert_one_region(graph):
    assert (len(graph.regions), list(graph.left.values())) == (1, [])


def check(function, *inputs):
    compiled, graphs = compile_(function)
    got, eager = compiled(*inputs), function(*inputs)
    assert_right(got, function, inputs)
    assert got.dtype == eager.dtype
    assert all(
        n == 1 or a == b for n, a, b in zip(got.shape, got.stride(), eager.stride(), strict=True)
    )
    assert_one_region(*graphs)
    (region,) = graphs[0].regions.values()
    assert "attention" in region.ops
    return region


# The heads of the queries and of the keys, their lengths, and the sizes of a key and of a value.
@pytest.mark.parametrize(
    ("sizes", "causal", "dtype"),
    [
        ((3, 3, 33, 70, 64, 64), False, f16),
        ((6, 2, 20, 45, 40, 40), True, bf16),
        ((6, 1, 45, 20, 72, 72), True, f16),
        ((14, 2, 1, 150, 80, 80), False, bf16),
        ((2, 2, 17, 17, 16, 256), True, f16),
    ],
)
def test_sizes(chaining, sizes, causal, dtype):
    h, kv, m, n, d, e = sizes
    inputs = [heads(chaining, 2, *each, dtype) for each in [(h, m, d), (kv, n, d), (kv, n, e)]]
    check(lambda *xs: sdpa(*xs, is_causal=causal, enable_gqa=h != kv), *inputs)


@pytest.mark.parametrize(
    ("queries", "keys"), [((), ()), ((3,), (3,)), ((2, 2, 3), (2, 2, 1)), ((2, 3), (3,))]
)
def test_ranks_and_batches_that_broadcast(chaining, queries, keys):
    shapes = (*queries, 9, 16), (*keys, 20, 16), (*keys, 20, 16)
    check(lambda *xs: sdpa(*xs), *(torch.randn(x, device=chaining).half() for x in shapes))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((24, 40), torch.bool),
        ((2, 1, 1, 40), torch.bool),
        ((2, 6, 24, 40), torch.bool),
        ((1, 6, 24, 40), f16),
        ((2, 1, 24, 40), f16),
    ],
)
def test_masks_with_rows_that_are_wholly_hidden(chaining, shape, dtype):
    inputs = [heads(chaining, 2, *each, 16) for each in [(6, 24), (2, 40), (2, 40)]]
    mask = torch.rand(shape, device=chaining) < 0.6
    mask.view(-1, 40)[0] = False
    if dtype != torch.bool:
        mask = torch.randn_like(mask, dtype=dtype).masked_fill(~mask, -torch.inf)
    check(lambda *xs: sdpa(*xs, enable_gqa=True), *inputs, mask)


def test_an_expanded_mask_is_read_where_it_lies(chaining):
    def attend(q, kept):
        return sdpa(q, q, q, kept[:, None, None].expand(2, 1, 160, 160))

    kept = torch.arange(160, device=chaining) >= torch.tensor([[0], [140]], device=chaining)
    assert check(attend, heads(chaining, 2, 2, 160, 16), kept).ops == ["attention"]


@pytest.mark.parametrize("scale", [0.0, -0.5, 300.0])
def test_any_scale(chaining, scale):
    def attend(q, k, v):
        if q.dtype == torch.float64:  # PyTorch's own kernels give NaN for some of these.
            visible = torch.ones(20, 20, dtype=torch.bool, device=q.device).tril()
            return (q @ k.mT * scale).where(visible, -torch.inf).softmax(-1) @ v
        return sdpa(q, k, v, is_causal=True, scale=scale)

    q, k, v = (heads(chaining, 1, 2, 20, 16) for _ in "qkv")
    check(attend, q.round(), k.round(), v)


def test_scores_beyond_16_bits(chaining):
    q, v = torch.full((1, 2, 20, 64), 200.0, device=chaining).half(), heads(chaining, 1, 2, 20, 64)
    check(lambda q, v: sdpa(q, -q, v) + 0, q, v)


@pytest.mark.parametrize("grouped", [False, True])
def test_dynamic_sizes_share_one_trace(chaining, grouped):
    def attend(*inputs):
        return sdpa(*inputs, enable_gqa=grouped).transpose(1, 2).flatten(2)

    compiled, graphs = compile_(attend, dynamic=True)
    for batch, m, n in (3, 24, 40), (5, 56, 72):
        sizes = [(4, m), *[(2 if grouped else 4, n)] * 2]
        inputs = [heads(chaining, batch, *each, 16) for each in sizes]
        inputs.append(torch.rand(batch, 1, m, n, device=chaining) < 0.7)
        assert_right(compiled(*inputs), attend, inputs)
    assert_one_region(*graphs)


def test_autocast_and_the_call_inside_a_layer(chaining):
    layer = nn.MultiheadAttention(64, 4, device=chaining)
    x, memory = torch.randn(2, 20, 3, 64, device=chaining)
    with torch.no_grad(), torch.autocast(chaining, f16):
        compiled, graphs = compile_(lambda: layer(x, memory, memory, need_weights=False)[0])
        expected = layer(x, memory, memory, need_weights=False)[0]
        torch.testing.assert_close(compiled(), expected, rtol=2e-3, atol=2e-3)
    assert any("attention" in region.ops for region in graphs[0].regions.values())
    assert not any("attention" in op for op, _ in graphs[0].left.values())


def test_inference_mode(chaining):
    with torch.inference_mode():
        check(lambda q: sdpa(q, q, q), heads(chaining, 2, 2, 20, 16))


def list_reasons(function, *inputs, **keywords):
    compiled, graphs = compile_(function, **keywords)
    torch.testing.assert_close(compiled(*inputs), function(*inputs))
    assert not any("attention" in x.ops for graph in graphs for x in graph.regions.values())
    return [reason for graph in graphs for op, reason in graph.left.values() if "attention" in op]


def pinned(q):
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return sdpa(q, q, q)


@pytest.mark.parametrize(
    ("reason", "change", "options"),
    [
        ("factors of more than 16 bits", torch.Tensor.float, {}),
        ('matmul is "cublas"', torch.clone, {"matmul": "cublas"}),
        ("a GPU before sm_80", torch.clone, {"target": "sm_75"}),
        ("a head size that is not fixed", lambda q: q.repeat(1, 1, 1, 9), {}),
        ("sdpa_kernel names the kernel", torch.clone, {}),
    ],
)
def test_pytorch_keeps_what_it_does_better(chaining, reason, change, options):
    function = pinned if "sdpa_kernel" in reason else lambda q: sdpa(q, q, q)
    q = change(heads(chaining, 2, 2, 20, 32))
    (given,) = list_reasons(function, q, options=options)
    assert reason in given


def test_pytorch_keeps_gradients_on_a_cpu():
    q = heads("cpu", 2, 2, 20, 32).requires_grad_()
    assert list_reasons(lambda q: sdpa(q, q, q), q) == ["it needs gradients, on a CPU"]


def push_forward(q):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(q, q)
        return forward_ad.unpack_dual(sdpa(dual, dual, dual)).tangent


TRANSFORMS = {
    "vmap": torch.vmap(lambda q: sdpa(q, q, q)),
    "grad": torch.func.grad(lambda q: sdpa(q, q, q).sum()),
    "jvp": lambda q: torch.func.jvp(lambda x: sdpa(x, x, x), (q,), (q,))[1],
    "dual": push_forward,
    "subclass": lambda q: sdpa(*[TwoTensor(q, -q)] * 3).b,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_and_subclasses_see_the_op_of_pytorch(chaining, name):
    function, q = TRANSFORMS[name], heads(chaining, 1, 2, 20, 16)[0]
    torch.testing.assert_close(compile_(function)[0](q), function(q), rtol=4e-3, atol=4e-3)


def test_dropout_stays_random(chaining):
    compiled, _ = compile_(lambda q: sdpa(q, q, q, dropout_p=0.5))
    q = heads(chaining, 2, 2, 20, 32)
    assert not torch.equal(compiled(q), compiled(q))


def test_explain_says_why_pytorch_ran():
    report = bmm_jit.explain(lambda q: sdpa(q, q, q), heads("cpu", 2, 2, 20, 32).double())
    assert [x.reason for x in report.graphs[0].steps] == ["factors of 64 bits"]


def test_bad_sizes_get_the_error_of_pytorch(chaining):
    q, k = heads(chaining, 2, 4, 20, 32), heads(chaining, 2, 3, 20, 32)
    with pytest.raises(RuntimeError, match="must divide the number of heads"):
        torch.compile(lambda q, k: sdpa(q, k, k, enable_gqa=True), backend="bmm")(q, k)


def test_pytorch_runs_our_op_while_it_compiles(chaining):
    compiled, graphs = compile_(lambda q, k: sdpa(q, k, k, is_causal=True, enable_gqa=True))
    q, k = heads(chaining, 2, 4, 20, 32), heads(chaining, 2, 2, 20, 32)
    compiled(q, k)
    (region,) = graphs[0].regions.values()
    (result,) = region.recipe.module(q, k)
    assert torch.equal(result, sdpa(q, k, k, is_causal=True, enable_gqa=True))


def test_export(tmp_path):
    class Attention(nn.Module):
        def forward(self, q, k):
            return sdpa(q, k, k, is_causal=True, enable_gqa=True).transpose(1, 2).flatten(2)

    def draw(m, n):
        return heads("cpu", 2, 4, m, 16).contiguous(), heads("cpu", 2, 2, n, 16).contiguous()

    sizes = [{2: Dim("m", max=64)}, {2: Dim("n", max=64)}]
    bmm_jit.export(
        torch.export.export(Attention(), draw(9, 12), dynamic_shapes=sizes), tmp_path / "a"
    )
    inputs = draw(30, 21)
    assert_right(bmm_jit.load(tmp_path / "a")(*inputs), Attention(), inputs)


def causal(q, k, v):
    future = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).triu(1)
    return (q @ k.mT / 4).masked_fill(future, -torch.inf).softmax(-1) @ v


def capped_window(q, k, v):
    places = torch.arange(q.shape[2], device=q.device)
    scores = 5 * torch.tanh(torch.einsum("bhid,bhjd->bhij", q, k) / 20)
    scores = torch.where((places[:, None] - places).abs() < 9, scores, -torch.inf)
    return scores.softmax(-1, dtype=torch.float32).to(v.dtype) @ v


def repeated_keys(q, k, v):
    k, v = (x[:, :2, None].expand(-1, -1, 2, -1, -1).flatten(1, 2) for x in (k, v))
    return (q[:, :, :1] / 4 @ k.mT).softmax(-1) @ v


BY_HAND = [causal, capped_window, repeated_keys, lambda q, k, v: (q @ k.mT - 9).sigmoid() @ v]


@pytest.mark.parametrize("function", BY_HAND)
def test_attention_by_hand_is_not_cut_for_scores_that_are_never_stored(chaining, function):
    inputs = [heads(chaining, 4, 4, 128, 32) for _ in "qkv"]
    compiled, graphs = compile_(function)
    exact = function(*(x.double() for x in inputs))
    ours, eager = ((f(*inputs) - exact).norm() for f in (compiled, function))
    assert ours <= 1.5 * eager
    assert_one_region(*graphs)


def test_scores_that_are_stored_still_count(chaining):
    compiled, graphs = compile_(causal)
    compiled(*(heads(chaining, 4, 4, 128, 32, torch.float32) for _ in "qkv"))
    assert len(graphs[0].regions) > 1


def test_an_op_of_pytorch_between_the_products_runs_before_both(chaining):
    def attend(q, k, v):
        scores = q @ k.mT
        slopes = torch.exp2(-torch.arange(4, device=q.device).to(q.dtype))
        return (scores * slopes[:, None, None]).softmax(-1) @ v

    inputs = [heads(chaining, 2, 4, 40, 16) for _ in "qkv"]
    compiled, graphs = compile_(attend)
    exact = attend(*(x.double() for x in inputs))
    assert (compiled(*inputs) - exact).norm() <= 1.5 * (attend(*inputs) - exact).norm()
    assert list(graphs[0].regions.values())[-1].ops.count("bmm") == 2


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def run_chained(request):
    """Runs a function in a GPU's kernels, which the CPU interprets. Its products must chain."""
    options = {"target": "sm_90a", "interpret": "true"} if request.param == "cpu" else {}

    def run(function, *inputs, kernels=None, **keywords):
        graphs = []
        backend = Backend(lambda _, graph: graphs.append(graph), Settings(options))
        compiled = torch.compile(function, backend=backend, **keywords)
        result = compiled(*(x.to(request.param) for x in inputs))
        assert_one_region(*graphs)
        (region,) = graphs[0].regions.values()
        (variant,) = region.variants.values()
        fused = variant.describe()
        assert "_chain" in fused[-1]["schedule"]
        assert kernels in (None, len(fused))
        return result.cpu()

    return run


def flex_causal(q, k, v):
    return flex_attention(q, k, v, lambda x, b, h, i, j: torch.where(i >= j, x - h, -torch.inf))


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize(
    ("function", "dynamic"),
    [
        *((function, False) for function in (*BY_HAND, flex_causal)),
        (causal, True),
        (lambda q, k, v: sdpa(q, k[:, :2], v[:, :2], is_causal=True, enable_gqa=True), True),
    ],
)
def test_each_spelling_is_one_kernel(run_chained, function, dynamic):
    inputs = [heads("cpu", 2, 4, 264, 32) for _ in "qkv"]
    exact = function(*(x.double() for x in inputs))
    ours = run_chained(function, *inputs, dynamic=dynamic)
    assert (ours - exact).norm() <= 1.5 * (function(*inputs) - exact).norm()


def test_keys_of_a_dynamic_length_are_not_copied(run_chained):
    inputs = [heads("cpu", 3, *each, 32) for each in [(4, 40), (2, 264), (2, 264)]]
    function = functools.partial(sdpa, enable_gqa=True)
    assert_right(run_chained(function, *inputs, dynamic=True, kernels=1), function, inputs)


def test_the_unused_part_of_a_cache_is_not_read(run_chained):
    q, cache = heads("cpu", 1, 6, 1, 32), heads("cpu", 1, 2, 1024, 32)
    cache[:, :, 256:] = torch.nan
    used = torch.arange(1024)[None] < 256
    got = run_chained(lambda q, kv, used: sdpa(q, kv, kv, used, enable_gqa=True), q, cache, used)
    assert_right(got, lambda q, kv: sdpa(q, kv, kv, enable_gqa=True), [q, cache[:, :, :256]])
