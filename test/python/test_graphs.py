"""Random graphs give eager's results in the interpreter, after fusion, and as artifacts.

BMM_GRAPHS sets how many are drawn.
"""

import os
import random
import re

import numpy as np
import pytest
import torch
from graphs import Graph
from programs import run_tool

import bmm_jit

SEEDS = range(int(os.environ.get("BMM_GRAPHS", 30)))


def as_numpy(value):
    """bf16 is saved as float32."""
    x = value.stored()
    return (x.float() if x.dtype == torch.bfloat16 else x).numpy()


@pytest.mark.parametrize("seed", SEEDS)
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


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_an_artifact_with_open_sizes(device, seed, tmp_path):
    graph, draw, size = Graph(seed), random.Random(seed), re.compile(r"(?<=[<x])\d+(?=x)")
    # These views would need operands for their sizes, and a 1 may be broadcast.
    views = "".join(re.findall(r"bmm.(?:reshape|broadcast).*", graph.text))
    free = sorted(set(size.findall(graph.text)) - {"0", "1", *size.findall(views)})
    opened = [x for x in free if draw.random() < 0.8]
    text = size.sub(lambda match: "?" if match[0] in opened else match[0], graph.text)
    flags = ["--emit=artifact", "-o", tmp_path / "a.bmm", *["--target=cpu"] * (device == "cpu")]
    done = run_tool("bmm-run", "-", *flags, input=text)
    assert done.returncode == 0, done.stderr + text

    inputs = (x.stored().contiguous().to(device, copy=True) for x in graph.inputs)
    results = bmm_jit.load(tmp_path / "a.bmm")(*inputs)
    results = [x.cpu() for x in (results if graph.results[1:] else [results])]
    expected = [x.stored() for x in graph.results]
    torch.testing.assert_close(results, expected, rtol=0, atol=0, equal_nan=True)
