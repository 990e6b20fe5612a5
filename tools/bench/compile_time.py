"""Measures how long compiling takes, in fresh processes with an empty cache folder."""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import torch
from sweep import DTYPES, Problem

import bmm_jit

WIDTHS = (128, 256, 384, 512, 768, 1152, 1536, 2304, 3456, 4608, 6912, 13824)
LONG_K = [Problem(1, m, n, 65536, "f16", "nn") for m in (128, 256) for n in WIDTHS]
LAYERS = [
    Problem(1, 16384, 3072, 768, "bf16", "nt", "gelu"),
    Problem(1, 128, 3072, 768, "f16", "nt", "gelu"),
    Problem(1, 16384, 768, 3072, "bf16", "nt", "add"),
    Problem(16, 512, 2048, 1024, "bf16", "nn", "gelu"),
    Problem(1, 2048, 2048, 2048, "f32", "nn", "gelu"),
]


def prepare(problems: list[Problem], device: str) -> tuple[list[float], int]:
    """The seconds from each problem's IR to its loaded kernels, and the kernels compiled."""
    seconds = []
    for problem in problems:
        text = problem.text()
        tensors = [
            torch.empty(shape, dtype=DTYPES[problem.element], device=device)
            for shape in problem.shapes()
        ]
        arguments = problem.lay_out(tensors)
        start = time.perf_counter()
        bmm_jit.compile(text, matmul="generated").prepare(*arguments)
        seconds.append(time.perf_counter() - start)
    return seconds, bmm_jit.stats()["compiles"]


def in_new_process(
    function: Callable[..., tuple[list[float], int]], *arguments: object
) -> tuple[list[float], int]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.device_count() else "cpu")
    device = parser.parse_args().device
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BMM_CACHE_DIR"] = folder
        for label in ("cold", "from disk"):
            seconds, compiles = in_new_process(prepare, LAYERS, device)
            each = ", ".join(f"{1e3 * x:.1f}" for x in seconds)
            median = 1e3 * statistics.median(seconds)
            print(f"one fused op, {label}: median {median:.1f} ms ({each}); {compiles} compiles")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["BMM_CACHE_DIR"] = folder
        seconds, compiles = in_new_process(prepare, LONG_K, device)
        print(
            f"{len(LONG_K)} shapes with K = 65536, cold: {sum(seconds):.2f} s; {compiles} compiles"
        )


if __name__ == "__main__":
    main()
