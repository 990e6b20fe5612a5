"""Times a forward and a backward pass of some layers, as bench.py times a call."""

import argparse
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import bench
import layers
import timing
import torch
import torch.nn.functional as F
from cases import Case, bf16, f16
from torch import Tensor


@dataclass(frozen=True)
class Loss(Case):
    def draw(self, device: str) -> list[Tensor]:
        (tokens, _), (words, _) = self.shapes
        return [*super().draw(device), torch.randint(words, (tokens,), device=device)]


def loss(tokens: int, words: int, width: int) -> Loss:
    def function(x: Tensor, weight: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(F.linear(x, weight).float(), labels, reduction="sum")

    shapes, flops = ((tokens, width), (words, width)), 2 * tokens * words * width
    return Loss(f"loss/{tokens}x{words}x{width}", function, shapes, bf16, flops, width)


CASES: list[Case] = [
    layers.sdpa((128, 12, 12, 197, 197, 64), bf16),
    layers.sdpa((8, 12, 12, 1024, 1024, 64), bf16, causal=True),
    layers.sdpa((1, 32, 8, 4096, 4096, 128), bf16, causal=True),
    layers.sdpa((16, 16, 16, 577, 577, 80), f16),
    layers.causal_by_hand((8, 12, 12, 1024, 1024, 64)),
    layers.biased((16, 12, 12, 512, 512, 64)),
    layers.capped_window((1, 16, 16, 4096, 4096, 128), 1024),
    loss(8192, 50257, 768),
    loss(4096, 128256, 2048),
]


def make_step(function: Callable[..., Tensor], inputs: timing.Inputs) -> Callable[..., Any]:
    grad = torch.randn_like(function(*inputs), memory_format=torch.contiguous_format)
    return lambda *xs: torch.autograd.grad(function(*xs), [x for x in xs if x.requires_grad], grad)


def measure(case: Case, contenders: list[str]) -> dict[str, float]:
    torch.compiler.reset()
    sets = timing.draw_sets(
        lambda: [x.requires_grad_(x.is_floating_point()) for x in case.draw("cuda")]
    )
    functions = {
        name: prepare(*sets[0]) for name, prepare in case.libraries.items() if name in contenders
    }
    options = {"matmul": "generated"}
    for name in {"eager", "inductor", "bmm"} & {*contenders}:
        functions[name] = bench.build(name, case.function, options)
    timers = {}
    for name, function in functions.items():
        step = make_step(function, sets[0])
        step(*sets[0])
        calls = timing.count_calls(timing.wall_us(step, sets, 3), sets, budget_us=4000)
        timers[name] = timing.make_timer(step, sets, calls)
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(bench.ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in sorted(timers)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression on the cases' names")
    parser.add_argument("--contenders", default="eager,inductor,cudnn,flash,flex,bmm")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("it needs a CUDA GPU")
    torch.cuda.set_stream(torch.cuda.Stream())  # Autograd cannot be captured from the default one.
    for case in (x for x in CASES if re.search(args.only, x.name)):
        times = measure(case, args.contenders.split(","))
        print(f"{case.name:52}", "; ".join(f"{name} {us:.1f}" for name, us in times.items()))


if __name__ == "__main__":
    main()
