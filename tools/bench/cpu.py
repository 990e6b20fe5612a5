"""Times the CPU back end beside OpenBLAS and the FMA peak, over threads, and in training."""

import argparse
import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import bmm_jit

Call = Callable[[], object]

_TENSOR = "tensor<?x?x?xf32>"
PRODUCT = f"""
func.func @main(%a: {_TENSOR}, %b: {_TENSOR}) -> {_TENSOR} {{
  %c = bmm.batch_matmul %a, %b : {_TENSOR}, {_TENSOR} -> {_TENSOR}
  return %c : {_TENSOR}
}}"""
LARGE = [(512, 512, 512), (1024, 1024, 1024), (1025, 1023, 1025), (2048,) * 3, (4096, 768, 3072)]
SCALING = [
    (1, 2048, 2048, 2048),
    (1, 1024, 1024, 1024),
    (1, 128, 3072, 768),
    (2048, 32, 32, 64),
    (16, 128, 128, 64),
    (1, 4097, 3, 4097),
    (1, 64, 64, 65536),
]


def time_in_turns(calls: list[Call], rounds: int, rest: float = 0) -> list[list[float]]:
    """The seconds of each call in each round. `rest` lets a pool's threads stop spinning."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, seconds in zip(calls, times, strict=True):
            time.sleep(rest)
            call()
            start, count = time.perf_counter(), 0
            while count < 2 or time.perf_counter() - start < 0.02:
                call()
                count += 1
            seconds.append((time.perf_counter() - start) / count)
    return times


def measure_peak(threads: int) -> float:
    """GFLOP/s of f32 multiply-adds that touch no memory."""
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("cpu_peak.c"), f"{folder}/peak.so"
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run([os.environ.get("CC", "cc"), *flags, source, "-o", library], check=True)
        spin = ctypes.CDLL(library).spin
    spin.argtypes, spin.restype = [ctypes.c_long], ctypes.c_double
    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(20):
            start = time.perf_counter()
            operations = sum(pool.map(spin, [10_000_000] * threads))
            rates.append(operations / (time.perf_counter() - start) / 1e9)
    return float(max(rates))


def compare_with_blas() -> None:
    threads = bmm_jit.get_num_threads()
    peak, program = measure_peak(threads), bmm_jit.compile(PRODUCT)
    blas = np.show_config("dicts")["Build Dependencies"]["blas"]["name"]
    print(f"f32 GFLOP/s on {threads} threads, best of 7 rounds; the FMA peak is {peak:.0f}")
    print(f"{'M x N x K':18}{blas:>16}{'bmm':>8}{'ratio':>8}{'of peak':>9}")
    for m, n, k in LARGE:
        a, b = torch.randn(1, m, k).numpy(), torch.randn(1, k, n).numpy()
        np.testing.assert_allclose(program(a, b), a @ b, atol=1e-4 * k**0.5)
        times = time_in_turns([partial(np.matmul, a, b), partial(program, a, b)], 7, rest=0.15)
        theirs, ours = (2 * m * n * k / min(seconds) / 1e9 for seconds in times)
        name = f"{m}x{n}x{k}"
        print(f"{name:18}{theirs:16.0f}{ours:8.0f}{ours / theirs:8.2f}{ours / peak:9.0%}")


def scale_over_threads() -> None:
    most, program = torch.get_num_threads(), bmm_jit.compile(PRODUCT)
    counts = [*(1 << power for power in range((most - 1).bit_length())), most]
    peaks = ", ".join(f"{measure_peak(count):.0f} on {count}" for count in (1, most))
    print(f"f32 with a transposed rhs, best of 3 rounds; the FMA peak in GFLOP/s is {peaks}")
    print(f"{'batch x M x N x K':20}threads{'eager us':>10}{'bmm us':>10}{'GFLOP/s':>9}  speed-up")
    for batch, m, n, k in SCALING:
        a, b = torch.randn(batch, m, k), torch.randn(batch, n, k).mT
        name, serial, first = f"{batch}x{m}x{n}x{k}", 0.0, program(a, b)
        for count in counts:
            torch.set_num_threads(count)
            assert torch.equal(program(a, b), first)
            times = time_in_turns([partial(torch.bmm, a, b), partial(program, a, b)], 3)
            eager, ours = (1e6 * min(seconds) for seconds in times)
            serial = serial or ours
            rate = 2 * batch * m * n * k / ours / 1e3
            print(f"{name:20}{count:7}{eager:10.0f}{ours:10.0f}{rate:9.0f}{serial / ours:10.2f}")


class EncoderLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, length, width = x.shape
        size = width // self.heads
        parts = self.qkv(x).view(batch, length, 3, self.heads, size).permute(2, 0, 3, 1, 4)
        q, k, v = parts.reshape(3, batch * self.heads, length, size)
        mixed = torch.bmm((torch.bmm(q, k.mT) * size**-0.5).softmax(-1), v)
        mixed = mixed.view(batch, self.heads, length, size).transpose(1, 2).reshape(x.shape)
        x = self.first(x + self.out(mixed))
        result: torch.Tensor = self.second(x + self.down(F.gelu(self.up(x))))
        return result


def train() -> None:
    model = nn.Sequential(*(EncoderLayer(256, 8) for _ in range(2)))
    x, target = torch.randn(2, 32, 64, 256)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def differentiate(forward: Callable[..., torch.Tensor]) -> torch.Tensor:
        optimizer.zero_grad()
        F.mse_loss(forward(x), target).backward()
        return torch.cat([p.grad.flatten() for p in model.parameters() if p.grad is not None])

    def step(forward: Callable[..., torch.Tensor]) -> None:
        optimizer.zero_grad()
        F.mse_loss(forward(x), target).backward()
        optimizer.step()

    forwards: list[Callable[..., torch.Tensor]] = [model, torch.compile(model, backend="bmm")]
    torch.testing.assert_close(*map(differentiate, forwards), rtol=1e-3, atol=1e-6)
    times = time_in_turns([partial(step, forward) for forward in forwards], 15)
    eager, ours = (1e3 * statistics.median(seconds) for seconds in times)
    print(
        "a training step, 2 layers of width 256 and 8 heads, 32 x 64 tokens, median of 15 rounds: "
        f"eager {eager:.1f} ms, bmm {ours:.1f} ms, {eager / ours:.2f}x"
    )


def main() -> None:
    parts = {"blas": compare_with_blas, "scaling": scale_over_threads, "training": train}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    torch.manual_seed(0)
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
