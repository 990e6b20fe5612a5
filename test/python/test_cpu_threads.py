"""Which threads run CPU kernels, and that it never shows in a result."""

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from programs import layer, product

import bmm_jit

f32 = torch.float32


@pytest.fixture(autouse=True)
def restore_counts():
    before = torch.get_num_threads()
    yield
    bmm_jit.set_num_threads(None)
    torch.set_num_threads(before)


def run_script(body, **environment):
    """Runs `body` in a new process, with `multiply(n)`, which checks a product of NumPy's."""
    prelude = f"""
import os, numpy as np
from pathlib import Path

def multiply(n):
    import bmm_jit
    ones = np.ones((1, n, n), np.float32)
    assert (bmm_jit.compile({product(f32)!r})(ones, ones) == n).all()

def workers():
    return sum(x.read_text() == "bmm-worker\\n" for x in Path("/proc/self/task").glob("*/comm"))

def in_child(function):
    if not (child := os.fork()):
        __import__("signal").alarm(30)
        function()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""
    done = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(body)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    "sizes",
    [
        (1, 1, 1, 300000),
        (1, 901, 150, 2500),
        (1, 40, 1500, 300),
        (33, 20, 50, 64),
        (50001, 3, 3, 3),
    ],
    ids=str,
)
def test_results_do_not_depend_on_the_number_of_threads(sizes):
    batch, m, n, k = sizes
    shapes = [(batch, m, k), (batch, n, k), (n,), (batch, m, n)]
    a, b, bias, residual = map(torch.randn, shapes)
    results = []
    for count in (1, 2, 3, 7):
        bmm_jit.set_num_threads(count)
        results.append(bmm_jit.compile(layer(f32))(a, b.mT, bias, residual)[0])
    assert all(torch.equal(result, results[0]) for result in results)
    exact = a.double() @ b.double().mT + bias + residual
    assert (results[0] - exact).abs().max() < 1e-5 * k**0.5


def test_every_thread_flushes_subnormals_as_the_caller_does():
    a, b = torch.full((1, 512, 512), 1e-40), torch.ones(1, 512, 512)
    program = bmm_jit.compile(product(f32))
    bmm_jit.set_num_threads(4)
    assert program(a, b).all()
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush subnormals")
    try:
        flushed = program(a, b)
    finally:
        torch.set_flush_denormal(False)
    assert not flushed.any()
    assert program(a, b).all()


def test_the_count_follows_pytorch_unless_it_is_set():
    torch.set_num_threads(3)
    assert bmm_jit.get_num_threads() == 3
    with ThreadPoolExecutor(1) as fresh:
        assert fresh.submit(bmm_jit.get_num_threads).result() == 3
    bmm_jit.set_num_threads(5)
    assert (bmm_jit.get_num_threads(), torch.get_num_threads()) == (5, 3)
    bmm_jit.set_num_threads(None)
    assert bmm_jit.get_num_threads() == 3


@pytest.mark.parametrize("count", [0, -1, 1.5, "2", 1 << 40])
def test_a_bad_count_is_refused(count):
    with pytest.raises(ValueError, match="positive integer or None"):
        bmm_jit.set_num_threads(count)


def test_a_bad_count_in_the_environment_is_ignored_with_a_warning():
    assert "ignoring BMM_NUM_THREADS=many" in run_script("multiply(256)", BMM_NUM_THREADS="many")


def test_the_own_pool_starts_for_large_work_only_and_survives_fork():
    body = """
    from concurrent.futures import ThreadPoolExecutor
    multiply(24)
    assert workers() == 0
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(multiply, [300] * 40))
    assert workers() == 2
    in_child(lambda: (multiply(301), in_child(lambda: multiply(302))))
    """
    run_script(body, BMM_NUM_THREADS="3")


def test_pytorch_lends_its_threads_but_not_to_a_forked_child():
    body = """
    import torch
    torch.set_num_threads(2)
    torch.ones(1 << 20).exp()
    in_child(lambda: multiply(300))  # The child is the first to load bmm_jit.
    multiply(300)
    assert workers() == 0
    in_child(lambda: multiply(300))
    """
    run_script(body)
