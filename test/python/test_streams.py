"""Calls beside other libraries' streams and contexts, on a real GPU."""

import pytest
import torch
from programs import integers, product

import bmm_jit

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("fresh_dynamo")]

LONG = 100_000_000  # Clocks, in which the host runs far ahead.


@pytest.mark.hopper
@pytest.mark.parametrize("cores", [8, 64])
@pytest.mark.parametrize("matmul", ["generated", "cublas"])
def test_kernels_keep_their_order_in_a_green_context(cores, matmul):
    program = bmm_jit.compile(product(torch.half), matmul=matmul)
    shapes = [(64, 64, 64), (2048, 2048, 512), (64, 64, 16384), (2304, 2056, 520)]
    pairs = [
        [integers(x, torch.half, "cuda") for x in [(1, m, k), (1, k, n)]] for m, n, k in shapes
    ]
    expected = [program(*pair) for pair in pairs]
    torch.cuda.synchronize()
    context = torch.cuda.GreenContext.create(num_sms=cores, device_id=0)
    context.set_context()
    try:
        results = []
        for a, b in pairs:
            late = torch.zeros_like(a)
            program(late, b)
            torch.cuda._sleep(LONG)
            results.append(program(late.copy_(a), b).clone())
        torch.cuda.synchronize()
    finally:
        context.pop_context()
    torch.testing.assert_close(results, expected, rtol=0, atol=0)


def lend_from_cupy(value):
    return pytest.importorskip("cupy").full((1, 256, 256), value, "float32")


def lend_from_jax(value):
    jax = pytest.importorskip("jax")
    return jax.numpy.full((1, 256, 256), value, "float32").block_until_ready()


@pytest.mark.parametrize("lend", [lend_from_cupy, lend_from_jax])
def test_another_librarys_temporary_outlives_the_kernel(lend, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    program, a = bmm_jit.compile(product(torch.float32)), torch.ones(1, 8, 256, device="cuda")
    program(a, lend(0))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(LONG)
        results = [program(a, lend(value)) for value in range(1, 5)]
    torch.cuda.synchronize()
    assert [x.unique().tolist() for x in results] == [[256], [512], [768], [1024]]


def test_a_pytorch_temporary_outlives_a_kernel_on_cupys_stream():
    cupy = pytest.importorskip("cupy")
    program, a = bmm_jit.compile(product(torch.float32)), cupy.ones((1, 8, 256), "float32")
    program(a, torch.zeros(1, 256, 256, device="cuda"))
    torch.cuda.synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(LONG)
        results = [program(a, torch.full((1, 256, 256), x, device="cuda")) for x in (1.0, 2.0)]
        assert [set(x.get().flat) for x in results] == [{256}, {512}]


def test_managed_memory():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        a = cupy.ones((1, 8, 8), "float32")
    program = bmm_jit.compile(product(torch.float32))
    assert (program(a, a) == 8).all()
    assert program(torch.ones(1, 8, 8, device="cuda"), a).eq(8).all()


@pytest.mark.parametrize("dtype", [torch.half, torch.float])
def test_a_call_that_comes_back_reads_its_new_data(dtype):
    """After some rounds, the launches of each pair of buffers and each stream are a graph."""

    def layers(x, w):
        for _ in range(8):
            x = torch.nn.functional.layer_norm(x + (x @ w).relu(), x.shape[-1:])
        return x

    compiled = torch.compile(layers, backend="bmm")
    w, *drawn = (torch.randn(512, 512, device="cuda", dtype=dtype) / 16 for _ in range(4))
    expected, buffers = [compiled(x, w) for x in drawn], [x.clone() for x in drawn[:2]]
    for stream in [torch.cuda.current_stream(), torch.cuda.Stream()]:
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            for turn in range(60):
                x = buffers[turn % 2].copy_(drawn[turn % 3])
                assert torch.equal(compiled(x, w), expected[turn % 3])
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        y = compiled(buffers[0].copy_(drawn[2]), w)
    graph.replay()
    assert torch.equal(y, expected[2])
