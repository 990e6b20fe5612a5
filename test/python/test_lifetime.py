"""Calls from threads that outlive the main one, and waits for other processes."""

import fcntl
import os
import signal
import subprocess
import sys
import textwrap

import pytest
import torch
from programs import product

PRELUDE = f"""
import atexit, itertools, threading, time
import numpy as np, bmm_jit

program = bmm_jit.compile({product(torch.float32)!r})

def multiply(n):
    ones = np.ones((1, n, n), np.float32)
    assert (program(ones, ones) == n).all()
"""

TORCH = """
import torch
compiled = torch.compile(lambda x: (x @ x).relu(), backend="bmm", dynamic=True)

def multiply(n):
    assert compiled(torch.ones(n, n)).eq(n).all()
"""


def start(*parts):
    command = [sys.executable, "-c", PRELUDE + "".join(map(textwrap.dedent, parts))]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def run(*parts):
    process = start(*parts)
    output, errors = process.communicate(timeout=300)
    assert (process.returncode, errors) == (0, "")
    return output


@pytest.mark.parametrize(
    ("front_end", "sizes"),
    [("", "itertools.repeat(256)"), ("", "itertools.count(2)"), (TORCH, "itertools.repeat(256)")],
    ids=["running", "compiling", "torch"],
)
def test_python_exits_while_daemon_threads_call(front_end, sizes):
    body = f"""
    def work():
        for n in {sizes}:
            multiply(n)
            started.set()

    multiply(256)
    started = threading.Event()
    for _ in range(3):
        threading.Thread(target=work, daemon=True).start()
    started.wait()
    """
    assert run(front_end, body) == ""


@pytest.mark.parametrize("front_end", ["", TORCH], ids=["compile", "torch"])
def test_new_sizes_after_the_main_thread_has_returned(front_end):
    body = """
    def late():
        threading.main_thread().join()
        print(multiply(70) or "thread")

    multiply(5)
    atexit.register(lambda: print(multiply(300) or "handler"))
    threading.Thread(target=late).start()
    """
    assert run(front_end, body) == "thread\nhandler\n"


@pytest.fixture
def all_locks(tmp_path, monkeypatch):
    """Held as by a process that was suspended while it compiled."""
    monkeypatch.setenv("BMM_CACHE_DIR", str(tmp_path))
    file = os.open(tmp_path / "lock", os.O_CREAT | os.O_RDWR, 0o600)
    fcntl.lockf(file, fcntl.LOCK_EX)
    yield
    os.close(file)


@pytest.mark.usefixtures("all_locks")
def test_a_lock_that_is_never_released_only_delays_a_compile():
    body = "multiply(3); print(bmm_jit.stats()['compiles'])"
    assert [run(body), run(body)] == ["1\n", "0\n"]


@pytest.mark.usefixtures("all_locks")
def test_a_wait_for_a_lock_can_be_interrupted():
    # A shell's background job starts with SIGINT ignored.
    handle = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start(f"{handle}; print(flush=True); multiply(3); print('done')")
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    output, errors = process.communicate(timeout=60)
    assert (output, "KeyboardInterrupt" in errors) == ("", True)
