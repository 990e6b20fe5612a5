"""Measures how long compiling takes, in fresh processes with an empty cache folder."""

import argparse
import multiprocessing
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from problems import DTYPES, Problem

import bmm_jit
from bmm_jit import _ir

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


def time_fusion(ops: int) -> float:
    """The seconds that bmm-opt takes to read, fuse and print a chain of layers of `ops` ops."""
    f = _ir.Function()
    x, w, bias = (f.argument(shape, "f32") for shape in [(64, 64), (64, 64), (64,)])
    for _ in range(ops // 5):
        y = f.pointwise([f.matmul(x, w, "f32"), bias], x.shape, lambda _, v: v[0] + v[1])
        gate = f.pointwise([y], x.shape, lambda _, v: v[0].apply("math.tanh"))
        y = f.pointwise([y, gate], x.shape, lambda _, v: v[0] * v[1])
        x = f.pointwise([x, y], x.shape, lambda _, v: v[0] + v[1])
    text = f.finish([x])
    path = os.pathsep.join([str(Path(__file__).parents[2] / "build/bin"), os.environ["PATH"]])
    command = [shutil.which("bmm-opt", path=path) or "bmm-opt", "--bmm-fuse"]
    start = time.perf_counter()
    subprocess.run(command, input=text, text=True, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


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
    for ops in (1000, 10_000, 100_000):
        print(f"fusing {ops} ops: {time_fusion(ops):.2f} s")


if __name__ == "__main__":
    main()
