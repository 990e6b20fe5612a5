"""cuBLASLt as a candidate, the tuner, and split precision."""

import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from programs import check_layer, check_product, integers, product

import bmm_jit

f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
LAYOUTS = ["", "transposed", "offset", "strided"]


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [f16, bf16, f32, f64], ids=str)
@pytest.mark.parametrize(("m", "n", "k"), [(64, 72, 136), (1, 33, 7), (33, 1, 7), (5, 3, 1)])
def test_cublas_takes_any_layout(m, n, k, dtype, counted):
    for lhs, rhs in zip(LAYOUTS, LAYOUTS[1:] + LAYOUTS[:1], strict=True):
        a, b = integers((3, m, k), dtype, "cuda", lhs), integers((3, k, n), dtype, "cuda", rhs)
        check_product(a, b, matmul="cublas")
        check_layer(a[:1], b[:1], matmul="cublas")
    assert (counted()["cublas_calls"], counted()["generated_calls"]) == (8, 0)


ADDENDS = {
    "bias": (F.linear, (40, 64), (72, 64), (72,)),
    "relu": (lambda x, w, b: F.linear(x, w, b).relu(), (40, 64), (72, 64), (72,)),
    "batched_relu": (lambda x, w: (x @ w).relu(), (3, 40, 64), (3, 64, 72)),
    "matrix": (torch.addmm, (40, 72), (40, 64), (64, 72)),
    "column": (torch.addmm, (40, 1), (40, 64), (64, 72)),
    "batched_bias": (torch.baddbmm, (3, 1, 72), (3, 40, 64), (3, 64, 72)),
    "shared_matrix": (torch.baddbmm, (40, 72), (3, 40, 64), (3, 64, 72)),
    "heads": (lambda q, k: torch.einsum("bshd,bthd->bhst", q, k), (2, 40, 3, 8), (2, 24, 3, 8)),
}


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [f16, f32], ids=str)
@pytest.mark.parametrize("name", ADDENDS)
def test_cublas_with_addends(name, dtype, counted):
    function, *shapes = ADDENDS[name]
    inputs = [torch.randint(-2, 4, shape).to("cuda", dtype) for shape in shapes]
    compiled = torch.compile(function, backend="bmm", options={"matmul": "cublas"})
    inputs[1].view(-1)[0] = torch.nan
    torch.testing.assert_close(compiled(*inputs), function(*inputs), rtol=0, atol=0, equal_nan=True)
    assert counted()["cublas_calls"] == 1


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [f16, bf16, f32], ids=str)
@pytest.mark.parametrize(("m", "n", "k"), [(33, 71, 129), (1, 71, 129), (64, 64, 64)])
def test_nan_survives_a_relu_after_cublas(m, n, k, dtype):
    def function(x, w, bias):
        return (x @ w).relu(), torch.addmm(bias, x, w).relu()

    x, w = integers((m, k), dtype, "cuda"), integers((k, n), dtype, "cuda").clamp(-1, 1)
    x[0, 3] = w[5, 7] = torch.nan
    compiled = torch.compile(function, backend="bmm", options={"matmul": "cublas"})
    expected = function(x, w, w[0])
    torch.testing.assert_close(compiled(x, w, w[0]), expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.gpu
def test_the_option_overrides_the_environment(monkeypatch, counted):
    monkeypatch.setenv("BMM_MATMUL", "cublas")
    a = integers((1, 64, 64), f16, "cuda")
    assert "cublas" in bmm_jit.compile(product(f16)).describe(a, a)[0]["schedule"]
    check_product(a, a)
    check_product(a, a, matmul="generated")
    assert (counted()["cublas_calls"], counted()["generated_calls"]) == (1, 1)


def test_matmul_leaves_the_cpu_alone_and_is_checked(monkeypatch, counted):
    a = integers((1, 8, 8), f32, "cpu")
    check_product(a, a, matmul="cublas")
    assert (counted()["cublas_calls"], counted()["generated_calls"]) == (0, 1)
    monkeypatch.setenv("BMM_MATMUL", "fast")
    with pytest.raises(bmm_jit.CompileError, match="BMM_MATMUL: matmul is auto, generated or"):
        check_product(a, a)


TUNED = """
import torch, bmm_jit
c, a = torch.ones(64, 64, device="cuda"), torch.ones(64, 64, device="cuda")
torch.compile(lambda c, a: c.addmm_(a, a), backend="bmm", mode="max-autotune")(c, a)
assert c.eq(65).all()
stats = bmm_jit.stats()
print(stats["compiles"] > 0, stats["generated_calls"] + stats["cublas_calls"])
"""


@pytest.mark.gpu
def test_the_tuner_touches_no_argument_and_stores_its_winner(tmp_path):
    environment = {**os.environ, "BMM_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run(
            [sys.executable, "-c", TUNED], env=environment, capture_output=True, text=True
        )
        for _ in range(2)
    )
    assert (first.stdout, second.stdout) == ("True 1\n", "False 1\n"), first.stderr
    assert "tuning 1x64x64x64 [####################]" in first.stderr
    assert "tuning" not in second.stderr


@pytest.mark.gpu
def test_tuning_on_views_inside_a_capture():
    a, b = integers((2, 200, 136), f16, "cuda", "offset"), integers((2, 136, 72), f16, "cuda")
    program, graph = bmm_jit.compile(product(f16), autotune=True), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = program(a, b)
    graph.replay()
    assert torch.equal(result, a @ b)


@pytest.mark.hopper
@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
def test_split_precision(target):
    a, b = torch.randn(2, 1, 2048, 2048, device="cuda")
    a[0, 0, 0], a[0, 1, 1], b[0, 2, 2] = torch.inf, torch.nan, -torch.inf
    program = bmm_jit.compile(product(f32), split_precision=True, target=target, matmul="generated")
    assert "mma" in program.describe(a, b)[0]["schedule"]
    result, exact = program(a, b), a.double() @ b.double()
    finite = exact.isfinite()
    torch.testing.assert_close(result[~finite].double(), exact[~finite], equal_nan=True)
    assert (result - exact)[finite].norm() < 2**-15 * exact[finite].norm()
