"""Times the CPU back end beside OpenBLAS and the FMA peak, over threads, and on models."""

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
from typing import Any, cast

import numpy as np
import torch
import transformers
from lengths import ENCODER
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


def compare(name: str, model: nn.Module, run: Callable[[Any], torch.Tensor]) -> None:
    forwards = [model, torch.compile(model), torch.compile(model, backend="bmm")]
    torch.testing.assert_close(run(forwards[2]), run(model), rtol=1e-3, atol=1e-5)
    times = time_in_turns([partial(run, forward) for forward in forwards], 15)
    eager, inductor, ours = (1e3 * statistics.median(seconds) for seconds in times)
    print(f"{name:44}{eager:9.1f}{inductor:9.1f}{ours:9.1f}{min(eager, inductor) / ours:10.2f}")


class Adapted(nn.Module):
    """A frozen linear layer with LoRA."""

    def __init__(self, base: nn.Linear, rank: int = 16) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, rank, bias=False)
        self.up = nn.Linear(rank, base.out_features, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = self.base(x) + 2 * self.up(self.down(x))
        return result


def make_adapted_decoder() -> nn.Module:
    sizes = {"hidden_size": 512, "intermediate_size": 1408, "vocab_size": 8192}
    heads = {"num_attention_heads": 8, "num_key_value_heads": 4}
    config = transformers.AutoConfig.for_model("llama", num_hidden_layers=4, **sizes, **heads)
    model: Any = transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for attention in (layer.self_attn for layer in model.model.layers):
        attention.q_proj, attention.v_proj = Adapted(attention.q_proj), Adapted(attention.v_proj)
    return cast(nn.Module, model)


def run_models() -> None:
    print(f"{'f32, ms in the median of 15 rounds':44}    eager Inductor      bmm  speed-up")
    encoder, tokens = transformers.AutoModel.from_pretrained(ENCODER), torch.randint(999, (5, 33))
    mask = torch.arange(33) < torch.tensor([[33], [20], [9], [28], [33]])
    with torch.no_grad():
        compare("MiniLM, 5 x 33 tokens", encoder, lambda f: f(tokens, mask.long())[0])

    decoder, text = make_adapted_decoder(), torch.randint(8192, (4, 128))
    trained = [x for x in decoder.parameters() if x.requires_grad]
    # It takes no step, so that all calls can be compared.
    optimizer = torch.optim.AdamW(trained, lr=0)

    def step(forward: Any) -> torch.Tensor:
        optimizer.zero_grad()
        forward(text, labels=text, use_cache=False).loss.backward()
        optimizer.step()
        return torch.cat([x.grad.flatten() for x in trained if x.grad is not None])

    compare("A LoRA step of a Llama, 4 x 128 tokens", decoder, step)


def main() -> None:
    parts = {"blas": compare_with_blas, "scaling": scale_over_threads, "models": run_models}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    torch.manual_seed(0)
    parts[parser.parse_args().part]()


if __name__ == "__main__":
    main()
