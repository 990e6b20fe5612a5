"""Random graphs agree with the interpreter, before and after fusion.

BMM_GRAPHS sets how many are drawn.
"""

import os

import pytest
from graphs import Graph
from programs import run_tool


@pytest.mark.parametrize("seed", range(int(os.environ.get("BMM_GRAPHS", 60))))
def test_a_random_graph(device, seed):
    text = Graph(seed).text()
    fused = run_tool("bmm-opt", "--canonicalize", "--cse", "--bmm-fuse", input=text)
    assert fused.returncode == 0, fused.stderr
    # Rounding after every op leaves only the order of sums to differ.
    flags = ["--check", "--exact-rounding", *["--target=cpu"] * (device == "cpu")]
    for level in (text, fused.stdout):
        done = run_tool("bmm-run", "-", *flags, input=level)
        assert done.returncode == 0, done.stderr + level
