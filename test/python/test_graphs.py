"""The interpreter agrees with eager on random graphs, before and after fusion.

BMM_GRAPHS sets how many are drawn.
"""

import os

import numpy as np
import pytest
import torch
from graphs import Graph
from programs import run_tool


def as_numpy(value):
    """bf16 is saved as float32."""
    x = value.stored()
    return (x.float() if x.dtype == torch.bfloat16 else x).numpy()


@pytest.mark.parametrize("seed", range(int(os.environ.get("BMM_GRAPHS", 40))))
def test_a_random_graph(seed, tmp_path):
    graph = Graph(seed, narrow=["i8"])  # NumPy has no 8-bit floats.
    flags = ["--check", "--target=cpu"]
    for index, value in enumerate(graph.inputs):
        np.save(tmp_path / f"in{index}.npy", as_numpy(value))
        flags.append(f"--input=in{index}.npy")
    flags += [f"-o=out{index}.npy" for index in range(len(graph.results))]
    fused = run_tool("bmm-opt", "--canonicalize", "--cse", "--bmm-fuse", input=graph.text)
    assert fused.returncode == 0, fused.stderr
    for level in (graph.text, fused.stdout):
        done = run_tool("bmm-run", "-", *flags, input=level, cwd=tmp_path)
        assert done.returncode == 0, done.stderr + level
        assert done.stdout.count("(relative error 0.0e+00)") == len(graph.results), done.stdout
        for index, value in enumerate(graph.results):
            result = np.load(tmp_path / f"out{index}.npy")
            np.testing.assert_array_equal(result, as_numpy(value), strict=True)
