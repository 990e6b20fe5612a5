"""Long sums, and the statistics of rows, are as accurate as eager's."""

import pytest
import torch
import torch.nn.functional as F

import bmm_jit
from bmm_jit import _ir

pytestmark = pytest.mark.usefixtures("fresh_dynamo")

STATISTICS = {
    "share": lambda x: x / x.sum(-1, keepdim=True),
    "share_of_all": lambda x: x / x.sum(),
    "share_of_column": lambda x: x.T / x.T.sum(0),
    "sum": lambda x: (x * 1.5).sum(-1),
    "column_sum": lambda x: (x.view(-1, 4) * 1.5).sum(0),
    "mean_square": lambda x: (x * x).mean(-1),
    "rms_norm": lambda x: F.rms_norm(x, x.shape[-1:]),
    "softmax": lambda x: (x / 128).softmax(-1),
}


def measure_error(result, exact):
    return ((result - exact).abs().max() / exact.abs().max()).item()


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("shape", [(3, 4100), (1, 1 << 24)], ids=str)
def test_a_sum_of_equal_terms_does_not_drift(device, name, shape, counted):
    function, x = STATISTICS[name], torch.full(shape, 100.1, device=device)
    exact = function(x.double())
    ours = measure_error(torch.compile(function, backend="bmm")(x), exact)
    assert ours <= max(1.5 * measure_error(function(x), exact), 2**-21)
    assert counted()["fallback_ops"] == 0


@pytest.mark.parametrize("length", [7, 768, 4096, 100_003])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_layer_norm_of_a_row_far_from_zero(device, length, dtype, counted):
    def function(x):
        return F.layer_norm(x, [length])

    spreads = torch.tensor([0, 0, 0, 1e-2, 1])[:, None]
    centres = torch.tensor([100.1, -3e7, 1e-3, 100.1, 1e4])[:, None]
    x = (centres + spreads * torch.randn(5, length)).to(device, dtype)
    result, exact = torch.compile(function, backend="bmm")(x), function(x.double())
    assert result[:3].eq(0).all()
    ours, eager = ((y - exact).abs().amax(-1) for y in (result, function(x)))
    assert (ours <= 1.5 * eager + 2**-21).all()
    assert counted()["fallback_ops"] == 0


def test_infinity_in_a_long_sum_stays_infinity(device):
    x = torch.ones(3, 100_000, device=device)
    x[0, 5], x[1, 5], x[1, -5] = torch.inf, torch.inf, -torch.inf
    for function in (STATISTICS["sum"], STATISTICS["share"], STATISTICS["column_sum"]):
        result = torch.compile(function, backend="bmm")(x)
        torch.testing.assert_close(result, function(x), equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_moments_that_overflow_or_have_an_infinite_element(device, dtype):
    huge = torch.finfo(dtype).max ** 0.8
    x = torch.randn(5, 300, dtype=dtype, device=device)
    x[0, 7], x[1], x[2], x[3] = torch.inf, -torch.inf, huge, huge * x[3]
    variance, norm = torch.compile(lambda x: (x.var(1), F.layer_norm(x, [300])), backend="bmm")(x)
    expected = torch.tensor([torch.nan, torch.nan, 0, torch.inf, x[4].var()]).to(x)
    torch.testing.assert_close(variance, expected, equal_nan=True, rtol=1e-6, atol=0)
    assert norm[:2].isnan().all()
    assert not norm[2:4].any()


CHUNKED = [
    ((8219, 256), [0]),
    ((8250, 264), [0]),
    ((9, 11, 22, 1009), [0, 2, 3]),
    ((700, 6, 65, 8), [0, 2, 3]),
    ((2131, 333, 3), [0, 2]),
    ((2, 1_050_011), [1]),
    ((40, 52_429), [0, 1]),
]


def draw_far_from_zero(shape, device):
    """Rounding a chunk's mean would show."""
    return (torch.randn(shape) + torch.randn(shape[-1]) + 1e5).to(device)


@pytest.mark.parametrize(("shape", "dims"), CHUNKED, ids=str)
def test_the_moments_of_chunks_merge_to_those_of_all(device, shape, dims):
    f, x = _ir.Function(), draw_far_from_zero(shape, device)
    expected = torch.var_mean(x.double(), dims, keepdim=True)
    types = [(expected[0].shape, "f32")] * 2
    text = f.finish(f.composite("chunked_var", [f.argument(shape, "f32")], dims, types, number=1))
    for ours, exact in zip(bmm_jit.compile(text)(x), expected, strict=True):
        torch.testing.assert_close(ours.double(), exact, rtol=1e-6, atol=0)
    ops = bmm_jit.compile(text, target="sm_90a", interpret="true").describe(x.cpu())
    assert sum(2 * op["batch"] * op["m"] * op["n"] * op["k"] > x.numel() for op in ops) == 1
    assert len(ops) <= 5


@pytest.mark.gpu
@pytest.mark.parametrize(("shape", "dims"), CHUNKED, ids=str)
def test_a_variance_is_chunked_in_any_layout(shape, dims, counted):
    order = torch.randperm(len(shape), generator=torch.Generator().manual_seed(shape[0])).tolist()
    x, dims = draw_far_from_zero(shape, "cuda").permute(order), list(map(order.index, dims))
    got = torch.compile(lambda x: x.var(dims), backend="bmm")(x)
    torch.testing.assert_close(got.double(), x.double().var(dims), rtol=1e-6, atol=0)
    assert counted()["fallback_ops"] == 0
