"""Times what a call costs the host, and what dynamic sizes cost the device."""

import argparse
import random
import statistics
from typing import Any

import timing
import torch

import bmm_jit

Row = dict[str, Any]


def _half(device: str) -> torch.dtype:
    return torch.float16 if device == "cuda" else torch.float32


def measure_host(device: str) -> Row:
    """The microseconds of a call on matrices so small that the device keeps up."""
    a, b = torch.randn(2, 4, 16, 16, device=device).to(_half(device))
    kind = f"tensor<4x16x16x{'f16' if device == 'cuda' else 'f32'}>"
    program = f"""func.func @main(%a: {kind}, %b: {kind}) -> {kind} {{
      %c = bmm.batch_matmul %a, %b : {kind}, {kind} -> {kind}
      return %c : {kind}
    }}"""
    functions = {
        "eager_us": torch.bmm,
        "jit_us": bmm_jit.jit(torch.bmm),
        "compile_us": bmm_jit.compile(program),
        "backend_us": torch.compile(lambda a, b: torch.bmm(a, b), backend="bmm"),
    }
    rounds = [[timing.wall_us(f, [[a, b]], 2000) for f in functions.values()] for _ in range(8)]
    return dict(zip(functions, map(statistics.median, zip(*rounds[1:], strict=True)), strict=True))


def measure_dynamic(device: str) -> Row:
    """Rows from 1 to 4096 in random order, against kernels that are chosen for each size."""

    def layer(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(x, w).relu()

    dtype, generator = _half(device), random.Random(0)
    w = torch.randn(2048, 1024, device=device, dtype=dtype)
    spreads = {
        "uniform": [generator.randint(1, 4096) for _ in range(16)],
        "logarithmic": [round(2 ** generator.uniform(0, 12)) for _ in range(16)],
    }
    others = [1, 4096, *(round(2 ** generator.uniform(0, 12)) for _ in range(200))]
    dynamic, static = torch.compile(layer, backend="bmm"), bmm_jit.jit(layer)

    def draw(rows: int) -> list[torch.Tensor]:
        x = torch.randn(rows, 1024, device=device, dtype=dtype)
        torch._dynamo.maybe_mark_dynamic(x, 0)
        return [x, w]

    for rows in [*others, *(rows for sizes in spreads.values() for rows in sizes)]:
        dynamic(*draw(rows))
    row: Row = {count: bmm_jit.stats()[count] for count in ("compiles", "cublas_calls")}

    def compare(rows: int) -> float:
        inputs = draw(rows)
        static(*inputs)
        timers = [timing.make_timer(function, [inputs], 10) for function in (dynamic, static)]
        return statistics.median(timers[0]() / timers[1]() for _ in range(5))

    for name, sizes in spreads.items():
        row[f"time_over_static_{name}"] = statistics.geometric_mean(map(compare, sizes))
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    device = parser.parse_args().device
    # The first one counts its compiles.
    for measure in measure_dynamic, measure_host:
        print(*(f"{name}={value:.4g}" for name, value in measure(device).items()))


if __name__ == "__main__":
    main()
