"""The backend gives eager's results, and takes the ops that it claims."""

import pytest
import torch
import torch.nn.functional as F
from programs import integers

f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64


pytestmark = pytest.mark.usefixtures("fresh_dynamo")


def draw(device, *shapes, dtype=f32):
    """Multiples of 1/8: their sums are exact, so comparisons cannot fall differently."""
    return [(torch.randint(-8, 9, shape) / 8).to(device, dtype) for shape in shapes]


def check(function, *inputs, **keywords):
    results = torch.compile(function, backend="bmm", **keywords)(*inputs)
    torch.testing.assert_close(results, function(*inputs), equal_nan=True, check_stride=True)


@pytest.mark.parametrize("dtype", [f16, bf16, f32], ids=str)
def test_gelu_of_baddbmm_is_one_fused_op(device, dtype, counted):
    def function(x, w, b):
        return F.gelu(torch.baddbmm(b, x, w))

    inputs = draw(device, (4, 200, 64), (4, 64, 136), (4, 1, 136), dtype=dtype)
    # In bf16 on a GPU, eager's baddbmm is not the correctly rounded one that ours is.
    expected = F.gelu(
        torch.baddbmm(inputs[2].double(), *(x.double() for x in inputs[:2])).to(dtype)
    )
    torch.testing.assert_close(torch.compile(function, backend="bmm")(*inputs), expected)
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (1, 0)


PRODUCTS = {
    "mm": (torch.mm, (5, 7), (7, 3)),
    "bmm": (torch.bmm, (4, 5, 7), (4, 7, 3)),
    "bmm_of_one": (torch.bmm, (1, 5, 7), (1, 7, 3)),
    "mv": (torch.mv, (5, 7), (7,)),
    "dot": (torch.dot, (7,), (7,)),
    "addmv": (torch.addmv, (5,), (5, 7), (7,)),
    "addmm_row": (torch.addmm, (3,), (5, 7), (7, 3)),
    "addmm_column": (torch.addmm, (5, 1), (5, 7), (7, 3)),
    "addmm_scalar": (torch.addmm, (), (5, 7), (7, 3)),
    "addmm_scaled": (lambda *x: torch.addmm(*x, alpha=2, beta=-0.5), (5, 3), (5, 7), (7, 3)),
    "baddbmm": (torch.baddbmm, (4, 1, 3), (4, 5, 7), (4, 7, 3)),
    "linear": (F.linear, (2, 4, 5, 7), (3, 7), (3,)),
    "linear_residual": (lambda x, w, r: F.linear(x, w).relu() + r, (4, 5, 7), (3, 7), (5, 1)),
    "matmul_broadcast": (torch.matmul, (2, 1, 5, 7), (4, 7, 3)),
    "matmul_shared_lhs": (torch.matmul, (5, 7), (4, 7, 3)),
    "matmul_vector": (torch.matmul, (7,), (4, 7, 3)),
    "scores": (lambda q, k, m: q @ k.mT / 8 + m, (2, 3, 5, 8), (2, 3, 6, 8), (2, 1, 5, 6)),
    "einsum": (lambda q, k: torch.einsum("bshd,bthd->bhst", q, k).exp(), *[(2, 5, 3, 8)] * 2),
    "einsum_permuted": (lambda a, b: torch.einsum("bik,bkj->jbi", a, b) * 2, (2, 5, 7), (2, 7, 3)),
    "heads": (lambda x, w: (x @ w).view(6, 2, 4).transpose(0, 1).contiguous(), (6, 7), (7, 8)),
    "transposed_input": (lambda a, b, r: r.T + a @ b, (5, 7), (7, 3), (3, 5)),
    "two_outputs": (lambda a, b: (y := a @ b, y * y.sigmoid()), (5, 7), (7, 3)),
    "einsum_total": (lambda x: torch.einsum("sbk,tbk->", x, x), (2, 5, 8)),
    "einsum_terms": (lambda x, y: torch.einsum("isk,kjt->ij", x, y), (40, 3, 64), (64, 48, 8)),
    "empty_sum": (torch.addmm, (3,), (5, 0), (0, 3)),
    "empty_sum_scaled": (lambda *x: torch.addmm(*x, alpha=torch.inf), (3,), (5, 0), (0, 3)),
    "empty_result": (torch.mm, (0, 7), (7, 3)),
}


@pytest.mark.parametrize("name", PRODUCTS)
def test_product(device, name, counted):
    function, *shapes = PRODUCTS[name]
    check(function, *draw(device, *shapes))
    copies = name == "matmul_vector"
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (1 + copies, 0)


EPILOGUES = {
    "arithmetic": lambda y, z: (y + z, y - z, 2 - y, y * z, y / z, -y, torch.add(y, z, alpha=3)),
    "comparisons": lambda y, z: (y < z, y <= 0.1, y > z, y >= 0, y == z, y != z, y.isnan()),
    "logic": lambda y, z: ((y > 0) & (y < z), (y > 0) | ~(y < z), (y > 0) * z),
    "where": lambda y, z: (torch.where(y > 0, y, z), torch.where(y > z, 0.1, y)),
    "fills": lambda y, z: (y.masked_fill(y < z, -torch.inf), y.where(y > 0, torch.zeros_like(y))),
    "clamp": lambda y, z: (y.clamp(-1, 0.3), y.clamp(min=z), y.clamp(max=1), F.relu6(y)),
    "extrema": lambda y, z: (torch.maximum(y, z), torch.minimum(z, y), y.abs(), y.floor()),
    "casts": lambda y, z: (y.half().float(), y.bfloat16(), y.double(), y.bool()),
    "relus": lambda y, z: (y.relu(), F.leaky_relu(y, 0.25)),
    "sigmoids": lambda y, z: (y.sigmoid(), F.silu(y), y.tanh(), y.erf()),
    "exponentials": lambda y, z: (y.exp(), y.log(), y.sqrt(), y.rsqrt(), y.reciprocal()),
    "powers": lambda y, z: (y.square(), y**3, y**-1, y**1.5, y**z, 2**y),
}


@pytest.mark.parametrize("dtype", [f16, f32], ids=str)
@pytest.mark.parametrize("name", EPILOGUES)
def test_epilogue_with_nan_and_infinity(device, name, dtype, counted):
    a, b, z = draw(device, (24, 8), (8, 16), (24, 16), dtype=dtype)
    a[0, 0], a[1, 0], z[2, :4], z[3, :4] = torch.nan, torch.inf, torch.nan, -torch.inf
    check(lambda a, b, z: EPILOGUES[name](a @ b, z), a, b, z)
    in_aten = (device, name, dtype) == ("cpu", "arithmetic", f16)  # The add with an alpha.
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (1, in_aten)


def test_an_ignored_addend_is_not_read(device):
    a, b = draw(device, (5, 7), (7, 3))
    check(lambda c, a, b: torch.addmm(c, a, b, beta=0), (a @ b).fill_(torch.nan), a, b)


def test_other_ops_run_in_pytorch(device, counted):
    def function(q, k, v):
        return (((q @ k.mT) * 0.5).cumsum(-1) @ v).atan()

    check(function, *draw(device, *[(2, 5, 8)] * 3))
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (2, 2)


def test_integer_products_run_in_pytorch(counted):
    check(torch.mm, torch.arange(6).view(2, 3), torch.arange(6).view(3, 2))
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (0, 1)


def test_products_that_meet_and_products_in_a_chain(device, counted):
    def function(x, gate, up, down):
        return F.linear(F.silu(F.linear(x, gate)) * F.linear(x, up), down)

    check(function, *draw(device, (2, 5, 8), (12, 8), (12, 8), (8, 12)))
    assert counted()["fallback_ops"] == 0


def test_views_that_change_between_calls(device):
    compiled = torch.compile(lambda a, b: (a @ b).relu(), backend="bmm", dynamic=False)
    storage, b = draw(device, (64 * 64 + 8,), (64, 64), dtype=f16)
    for offset in (0, 1, 8, 2):
        a = storage[offset : offset + 64 * 64].view(64, 64)
        assert torch.equal(compiled(a, b), (a @ b).relu())


def test_dynamic_sizes(device, counted):
    def function(x, w, b):
        return F.linear(x, w, b).relu()

    compiled = torch.compile(function, backend="bmm", dynamic=True)
    for rows in (3, 17, 64, 5):
        inputs = draw(device, (2, rows, 8), (12, 8), (12,))
        assert torch.equal(compiled(*inputs), function(*inputs))
    assert (counted()["generated_calls"], counted()["fallback_ops"]) == (4, 0)


def test_a_mutated_input(device):
    def function(c, a):
        return c.addmm_(a, a) * 2

    c, a = torch.ones(64, 64, device=device), torch.ones(64, 64, device=device)
    assert torch.compile(function, backend="bmm")(c, a).eq(130).all()
    assert c.eq(65).all()


def test_training(device):
    model = torch.nn.Sequential(torch.nn.Linear(8, 24), torch.nn.GELU(), torch.nn.Linear(24, 4))
    model, x = model.to(device), torch.randn(3, 5, 8, device=device)

    def gradients(module):
        return torch.autograd.grad(module(x).square().sum(), list(model.parameters()))

    torch.testing.assert_close(gradients(torch.compile(model, backend="bmm")), gradients(model))


def test_autocast(device):
    with torch.autocast(device, bf16):
        check(lambda x, w, b: F.linear(x, w, b).relu(), *draw(device, (5, 8), (12, 8), (12,)))


def test_exact_rounding_gives_eagers_bits(device):
    def function(a, b, z):
        return (a @ b) * z + z * 3

    a, b = integers((32, 8), bf16, device), integers((8, 16), bf16, device)
    z = torch.randn(32, 16).to(device, bf16)
    compiled = torch.compile(function, backend="bmm", options={"exact_rounding": True})
    assert torch.equal(compiled(a, b, z), function(a, b, z))


def test_an_unknown_option_lists_the_known_ones():
    with pytest.raises(Exception, match="unknown option 'fast'; the options are autotune"):
        torch.compile(torch.mm, backend="bmm", options={"fast": 1})(*draw("cpu", (2, 2), (2, 2)))


@pytest.mark.hopper
def test_tf32_follows_the_flag(allow_tf32):
    a, b = torch.randn(2, 1024, 1024, device="cuda")
    exact, compiled = a.double() @ b.double(), torch.compile(lambda a, b: a @ b, backend="bmm")

    def error():
        return ((compiled(a, b) - exact).norm() / exact.norm()).item()

    assert error() < 2e-6
    allow_tf32()
    assert 1e-5 < error() < 4e-4


@pytest.mark.gpu
def test_cuda_graphs_and_streams():
    compiled = torch.compile(lambda a, b: (a @ b).relu() @ b.T, backend="bmm")
    a, b = integers((64, 8192), f16, "cuda"), integers((8192, 64), f16, "cuda") / 64
    expected = compiled(a, b)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = compiled(a, b)
    for _ in range(3):
        captured.fill_(torch.nan)
        graph.replay()
        assert torch.equal(captured, expected)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10_000_000)
        assert torch.equal(compiled(a.neg().neg(), b), expected)
