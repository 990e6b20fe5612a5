"""`flex_attention` is written out as plain ops, which a region takes."""

import pytest
import torch
from torch.nn.attention.flex_attention import (
    BlockMask,
    and_masks,
    create_block_mask,
    flex_attention,
)

import bmm_jit
from bmm_jit.torch._backend import Backend
from bmm_jit.torch._settings import Settings

pytestmark = [
    pytest.mark.usefixtures("fresh_dynamo"),
    pytest.mark.filterwarnings("ignore:flex_attention called without"),
]

B, H, KV, M, N, D = 2, 6, 2, 48, 70, 16


def draw(device, m=M, n=N, dtype=torch.float16):
    sizes = (m, H), (n, KV), (n, KV)
    return [torch.randn(B, *x, D, device=device).to(dtype).transpose(1, 2) for x in sizes]


def compile_(function, **keywords):
    graphs = []
    backend = Backend(lambda _, graph: graphs.append(graph))
    return torch.compile(function, backend=backend, fullgraph=True, **keywords), graphs


def assert_near(got, expected):
    """Each has rounded its weights and its result."""
    eps = max(torch.finfo(got.dtype).eps, 1e-6)
    torch.testing.assert_close(got, expected, rtol=eps, atol=2 * eps)


def check(inputs, *mods, **keywords):
    """Returns the ops of the region that has both products."""

    def attend(q, k, v):
        return flex_attention(q, k, v, *mods, enable_gqa=True, **keywords)

    compiled, graphs = compile_(attend)
    got, expected = compiled(*inputs), attend(*inputs)
    assert_near(got, expected)
    assert got.stride() == expected.stride()
    assert not any("flex" in op for op, _ in graphs[0].left.values())
    return [op for region in graphs[0].regions.values() for op in region.ops]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_no_function(device, dtype):
    assert "sort" not in check(draw(device, dtype=dtype), scale=-0.2)


def test_tensors_that_positions_index_are_views(device):
    bias, slopes = torch.randn(1, H, M + 3, N, device=device), torch.rand(H, device=device)
    cap = torch.tensor(9.0, device=device)

    def change(score, b, h, i, j):
        capped = cap * torch.tanh(score / cap)
        return torch.where(i > 3, capped + bias[0, h, i, j] + bias[-1][2][i][j] * slopes[h], -1.0)

    assert "index" not in check(draw(device), change)


def test_lookups_and_an_op_that_has_no_rule(device):
    near, square = torch.randn(N + M, device=device), torch.randn(N, N, device=device)

    def alibi(score, b, h, i, j):
        return score + near[i - j] + square[j, j] + torch.exp2(-h - 1.0) * (j - i)

    assert "index" in check(draw(device), alibi)


def test_packed_documents_and_rows_that_are_wholly_hidden(device):
    documents = torch.randint(3, (B, N), device=device).sort().values
    rule = and_masks(
        lambda b, h, i, j: documents[b, i] == documents[b, j], lambda b, h, i, j: i > j + h
    )
    check(draw(device), None, create_block_mask(rule, B, H, M, N, device, BLOCK_SIZE=16))


def test_blocks_hide_what_they_do_not_list_and_show_all_of_a_full_one(device):
    def ints(*rows):
        return torch.tensor([[rows]], dtype=torch.int32, device=device)

    mask = BlockMask.from_kv_blocks(
        *(ints(1, 0), ints([1, 0, 2], [0, 1, 2]), ints(0, 2), ints([0, 1, 2], [2, 0, 1])),
        BLOCK_SIZE=32,
        mask_mod=lambda b, h, i, j: j % 2 == 0,
        seq_lengths=(M, N),
    )
    visible = torch.zeros(M, N, dtype=torch.bool, device=device)
    visible[:32, 32:64:2] = visible[32:, :32] = visible[32:, 64:] = True
    inputs = draw(device)
    compiled, _ = compile_(lambda *xs: flex_attention(*xs, block_mask=mask, enable_gqa=True))
    wide = (x.double() for x in inputs)
    exact = torch.nn.functional.scaled_dot_product_attention(*wide, visible, enable_gqa=True)
    assert_near(compiled(*inputs), exact.half())


def test_dynamic_lengths(device):
    def attend(q, k, v, mask):
        return flex_attention(q, k, v, lambda x, b, h, i, j: x - (i - j) / 9, mask, enable_gqa=True)

    def causal(b, h, i, j):
        return i >= j

    compiled, graphs = compile_(attend, dynamic=True)
    for m, n in (140, 300), (270, 400):
        inputs = *draw(device, m, n), create_block_mask(causal, None, None, m, n, device)
        assert_near(compiled(*inputs), attend(*inputs))
    assert not any("flex" in op for graph in graphs for op, _ in graph.left.values())


def test_pytorch_keeps_a_function_that_takes_a_whole_row(device):
    table = torch.randn(H, 4, device=device)

    def attend(*inputs):
        return flex_attention(*inputs, lambda x, b, h, i, j: x * table[h].sum(), enable_gqa=True)

    compiled, graphs = compile_(attend)
    inputs = draw(device)
    assert_near(compiled(*inputs), attend(*inputs))
    reasons = dict(graphs[0].left.values())
    assert reasons["flex_attention"] == "a function of the scores uses aten.sum.default"


def test_export(tmp_path):
    class Attention(torch.nn.Module):
        def forward(self, q, k, v):
            return flex_attention(q, k, v, lambda x, b, h, i, j: x - (i - j) / 9, enable_gqa=True)

    inputs = tuple(x.contiguous() for x in draw("cpu"))
    bmm_jit.export(torch.export.export(Attention(), inputs), tmp_path / "flex.bmm")
    assert_near(bmm_jit.load(tmp_path / "flex.bmm")(*inputs), Attention()(*inputs))


@pytest.mark.gpu
def test_pytorch_keeps_training():
    inputs = [x.requires_grad_() for x in draw("cuda", dtype=torch.float32)]
    compiled, _ = compile_(lambda *xs: flex_attention(*xs, enable_gqa=True))
    results = compiled(*inputs), flex_attention(*inputs, enable_gqa=True)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), inputs) for x in results))


def test_a_block_mask_in_the_kernel_of_a_chain(device):
    options = {"target": "sm_90a", "interpret": "true"} if device == "cpu" else {}
    mask = create_block_mask(lambda b, h, i, j: i + 128 >= j, None, None, 256, 384, device)
    inputs, graphs = draw(device, 256, 384), []

    def attend(q, k, v):
        return flex_attention(q, k, v, block_mask=mask, enable_gqa=True)

    backend = Backend(lambda _, graph: graphs.append(graph), Settings(options))
    assert_near(torch.compile(attend, backend=backend)(*inputs), attend(*inputs))
    (region,) = graphs[0].regions.values()
    (variant,) = region.variants.values()
    assert "_chain" in variant.describe()[-1]["schedule"]
