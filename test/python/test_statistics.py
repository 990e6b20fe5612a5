"""Long sums, and the statistics of rows, are as accurate as eager's."""

import pytest
import torch
import torch.nn.functional as F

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
