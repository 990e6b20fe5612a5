"""Checks that time and memory grow in step with a graph, and not at all with use."""

import argparse
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import bmm_jit
from bmm_jit import _ir

Step = Callable[[_ir.Function, _ir.Tensor, _ir.Tensor], _ir.Tensor]
SHAPE = (32, 32)


def add(f: _ir.Function, x: _ir.Tensor, y: _ir.Tensor) -> _ir.Tensor:
    return f.pointwise([x, y], x.shape, lambda _, values: values[0] + values[1])


# Each takes a value and the function's first argument, and gives the next value.
STEPS: dict[str, Step] = {
    "layers": lambda f, x, _: add(f, f.matmul(x, f.argument(SHAPE, "f32"), "f32"), x),
    "pointwise": add,
    "branches": lambda f, x, first: add(f, x, f.matmul(first, f.argument(SHAPE, "f32"), "f32")),
    "rows": lambda f, x, _: add(f, x, f.reshape(f.reduce("max", x, [1], "f32"), (32, 1))),
    "views": lambda f, x, first: add(f, f.transpose(x, [1, 0]), first),
}


def get_resident_mib() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def plan(kind: str, steps: int) -> tuple[float, float]:
    """The CPU seconds and the peak MiB that a graph takes, once its kernels are compiled."""
    f = _ir.Function()
    x = first = f.argument(SHAPE, "f32")
    for _ in range(steps):
        x = STEPS[kind](f, x, first)
    text = f.finish([x])
    arguments = [np.zeros(SHAPE, np.float32)] * text.partition("->")[0].count("%")
    before = get_resident_mib()
    bmm_jit.compile(text).prepare(*arguments)
    start = time.process_time()
    bmm_jit.compile(text).prepare(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    return time.process_time() - start, peak - before


def grow(steps: int) -> None:
    print(f"{'graph':10} {'steps':>6} {'seconds':>8} {'MiB':>6}")
    for kind in STEPS:
        for count in (steps, 10 * steps):
            with ProcessPoolExecutor(1) as fresh:
                seconds, mib = fresh.submit(plan, kind, count).result()
            print(f"{kind:10} {count:6} {seconds:8.3f} {mib:6.1f}", flush=True)


def soak(front_end: str, device: str, calls: int, shapes: int) -> None:
    import torch

    t = "tensor<?x?xf32>"
    text = f"""
    func.func @main(%a: {t}, %b: {t}) -> {t} {{
      %c = bmm.matmul %a, %b : {t}, {t} -> {t}
      return %c : {t}
    }}"""
    front_ends: dict[str, Any] = {
        "compile": bmm_jit.compile(text),
        "jit": bmm_jit.jit(lambda a, b: a @ b),
        "torch": torch.compile(lambda a, b: a @ b, backend="bmm", dynamic=True),
    }
    program = front_ends[front_end]
    a, b = torch.ones(2, 200, 200, device=device)

    def repeat(what: str, count: int, call: Callable[[int], Any]) -> None:
        for index in range(count):
            call(index)
            if (index + 1) % (count // 10) == 0:
                free, total = torch.cuda.mem_get_info() if device == "cuda" else (0, 0)
                print(
                    f"{index + 1:8} {what}: host {get_resident_mib():.1f} MiB, "
                    f"GPU {(total - free) / 2**20:.0f} MiB, {bmm_jit.stats()['compiles']} compiles",
                    flush=True,
                )

    x, y = a[:8, :8], b[:8, :8]
    repeat("calls", calls, lambda _: program(x, y))
    order = np.random.default_rng(0).permutation(180 * 180)
    sizes = [(20 + int(i) // 180, 20 + int(i) % 180) for i in order]
    repeat("shapes", shapes, lambda i: program(a[: sizes[i][0], :64], b[:64, : sizes[i][1]]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    graphs = commands.add_parser("graphs", help="plan graphs of STEPS steps, and ten times that")
    graphs.add_argument("--steps", type=int, default=500)
    use = commands.add_parser("use", help="watch memory over many calls and many shapes")
    use.add_argument("--front-end", choices=["compile", "jit", "torch"], default="compile")
    use.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    use.add_argument("--calls", type=int, default=1_000_000)
    use.add_argument("--shapes", type=int, default=10_000)
    flags = parser.parse_args()
    if flags.command == "graphs":
        grow(flags.steps)
    else:
        soak(flags.front_end, flags.device, flags.calls, flags.shapes)


if __name__ == "__main__":
    main()
