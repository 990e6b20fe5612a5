"""Checks the cost model: times the candidate schedules of random products on the GPU."""

import argparse
import json
import math
import random
import statistics
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import timing
import torch
from tqdm import tqdm

import bmm_jit
from bmm_jit import _ir
from bmm_jit.torch._pointwise import find_rule

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}


@dataclass(frozen=True)
class Problem:
    batch: int
    m: int
    n: int
    k: int
    element: str
    layout: str  # As in BLAS: "nt" has a transposed rhs.
    epilogue: str = ""  # "gelu" is bias and GELU; "add" is a residual.

    @staticmethod
    def parse(text: str) -> "Problem":
        sizes, *rest = text.split(":")
        batch, m, n, k = map(int, sizes.split("x"))
        return Problem(batch, m, n, k, *rest)

    @staticmethod
    def draw(source: random.Random) -> "Problem":
        """Sizes are log-uniform, and mostly multiples of 64 or 8, as in real models."""

        def size(most: int) -> int:
            value = round(math.exp(source.uniform(0, math.log(most))))
            step = source.choice([64, 64, 64, 8, 1])
            return value if value < step else value // step * step

        while True:
            batch = source.choice([1, 1, size(4096)])
            m, n, k = size(16384), size(16384), size(65536)
            element = source.choice(["f16", "bf16", "bf16", "f32"])
            elements = batch * (m * k + k * n + m * n)
            if 1 << 18 < elements < 1 << 27 and batch * m * n * k < 1 << (
                33 if element == "f32" else 37
            ):
                layout = source.choice(["nn", "nt", "nt", "tn"])
                return Problem(
                    batch, m, n, k, element, layout, source.choice(["", "", "gelu", "add"])
                )

    def __str__(self) -> str:
        sizes = f"{self.batch}x{self.m}x{self.n}x{self.k}"
        return ":".join(filter(None, [sizes, self.element, self.layout, self.epilogue]))

    def shapes(self) -> list[tuple[int, ...]]:
        extra = {"": [], "gelu": [(self.n,)], "add": [(self.batch, self.m, self.n)]}
        return [(self.batch, self.m, self.k), (self.batch, self.k, self.n), *extra[self.epilogue]]

    def inputs(self) -> list[torch.Tensor]:
        xs = [
            torch.randn(shape, device="cuda", dtype=DTYPES[self.element]) for shape in self.shapes()
        ]
        xs[1] *= self.k**-0.5
        for index, order in enumerate(self.layout):
            if order == "t":
                xs[index] = xs[index].mT.contiguous().mT
        return xs

    def text(self) -> str:
        function = _ir.Function()
        lhs, rhs, *extra = (function.argument(shape, self.element) for shape in self.shapes())
        result = function.matmul(lhs, rhs, self.element)

        def finish(_: _ir.Region, values: list[_ir.Scalar]) -> _ir.Scalar:
            x, y = (value.to("f32") for value in values)
            gelu = find_rule(torch.ops.aten.gelu.default, torch.float32)
            assert gelu
            return (gelu.formula(x + y) if self.epilogue == "gelu" else x + y).to(self.element)

        if extra:
            result = function.pointwise([result, *extra], result.shape, finish)
        return function.finish([result])


def choose(candidates: list[dict[str, Any]], limit: int) -> list[dict[str, Any]]:
    """All of them, or the model's best, and a sample of the others that leans to the good."""
    if len(candidates) <= limit:
        return candidates
    best, rest = candidates[: limit // 2], candidates[limit // 2 :]
    source = random.Random(0)
    rest.sort(key=lambda candidate: candidate["estimate_us"] * math.exp(source.uniform(0, 1.5)))
    return best + rest[: limit - len(best)]


def measure(problem: Problem, limit: int, pool: ThreadPoolExecutor) -> dict[str, Any]:
    sets, text = timing.draw_sets(problem.inputs), problem.text()
    every = bmm_jit.compile(text).describe(*sets[0])[0]["candidates"]
    candidates = choose(every, limit)

    def prepare(candidate: dict[str, Any]) -> bmm_jit.Program:
        program = bmm_jit.compile(text, schedule=candidate["schedule"])
        program.prepare(*sets[0])
        return program

    programs = list(pool.map(prepare, candidates))
    expected = programs[0](*sets[0]).float()
    for candidate, program in zip(candidates, programs, strict=True):
        if not (program(*sets[0]) - expected).norm() <= 1e-2 * expected.norm():
            raise SystemExit(f"{problem}: {candidate['schedule']} gives another result")
        calls = timing.count_calls(candidate["estimate_us"], sets, budget_us=300)
        timer = timing.make_timer(program, sets, calls)
        candidate["us"] = min(timer(), timer())
    torch.cuda.empty_cache()
    return {"problem": asdict(problem), "listed": len(every), "candidates": candidates}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", type=Problem.parse, help="BxMxNxK:f16:nt[:gelu|add]")
    parser.add_argument("--random", type=int, default=60, help="problems to draw, if none is named")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=int, default=1 << 30, help="candidates for each problem")
    parser.add_argument("--out", type=Path, help="a JSON Lines file for every time")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("the sweep needs a CUDA GPU")
    source = random.Random(args.seed)
    problems = args.problems or [Problem.draw(source) for _ in range(args.random)]

    ratios = []
    with ThreadPoolExecutor() as pool:
        for problem in tqdm(problems, disable=None):
            row = measure(problem, args.limit, pool)
            chosen, best = row["candidates"][0], min(row["candidates"], key=lambda c: c["us"])
            ratios.append(chosen["us"] / best["us"])
            fields = best["schedule"].removeprefix("#bmm.schedule").replace(" = ", "=")
            tqdm.write(f"{problem!s:34} {chosen['us']:7.1f} us, best {best['us']:7.1f}: {fields}")
            if args.out:
                with args.out.open("a") as out:
                    print(json.dumps(row), file=out)
    print(f"chosen / best over {len(ratios)} problems: {statistics.geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()
