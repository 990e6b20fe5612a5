"""Checks the cost model: times the candidate schedules of random products.

On a GPU the search overlaps timing with compiling, which now and then stalls a kernel. So the
model's choice and the search's fastest few then run again, in turns, with the device to themselves,
and on a GPU beside cuBLASLt. Where that lacks the epilogue, a kernel of ours follows it.
"""

import argparse
import json
import math
import random
import re
import statistics
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import timing
import torch
from problems import AnyProblem, Braid, Chain, Experts, Problem, Quantized, Walk, parse
from tqdm import tqdm

import bmm_jit

FINALISTS, CPU_ROUNDS = 5, 4


def choose(candidates: list[dict[str, Any]], limit: int) -> list[dict[str, Any]]:
    """All of them, or a sample: the model's best, overall and of each kind, and others."""
    source, seen = random.Random(0), Counter[str]()

    def rate(position: int, candidate: dict[str, Any]) -> float:
        kind = re.sub(r"(tile|workers|stages) = [\dx]+|\d", "", candidate["schedule"])
        seen[kind] += 1
        if position < limit // 3:
            return 0
        handicap = 1 if seen[kind] <= 2 else math.exp(source.uniform(0.2, 1.5))
        return float(candidate["estimate_us"]) * handicap

    ratings = [rate(*pair) for pair in enumerate(candidates)]
    return [candidates[i] for i in sorted(range(len(ratings)), key=ratings.__getitem__)[:limit]]


@dataclass(frozen=True)
class Device:
    target: str | None
    """That of a CPU, or None for the GPU."""

    def compile(self, problem: AnyProblem, **options: Any) -> bmm_jit.Program:
        options = options or {"matmul": "generated"}
        return bmm_jit.compile(problem.text(), target=self.target, **options)

    def describe(self, problem: AnyProblem, inputs: timing.Inputs) -> list[dict[str, Any]]:
        """A schedule keeps a norm in its product, even where the model would take it out."""
        if not getattr(problem, "norm", ""):
            return self.compile(problem).describe(*inputs)
        seed = "#bmm.schedule<family = stream, tile = 1x1x32, workers = 8x1x32>"
        ops = self.compile(problem, schedule=seed).describe(*inputs)
        return [op | {"schedule": op["candidates"][0]["schedule"]} for op in ops]

    def draw(self, problem: AnyProblem) -> timing.Inputs:
        return problem.inputs("cpu" if self.target else "cuda")

    def is_one_op(self, problem: AnyProblem) -> bool:
        """The scheduler takes some apart, and one schedule then says nothing."""
        ops = self.describe(problem, self.draw(problem))
        # Rows that are gathered are numbered first.
        return len(ops) == 1 + (isinstance(problem, Experts) and problem.kind == "up")

    def __str__(self) -> str:
        if self.target:
            return f'#bmm.target<name = "{self.target}", cores = {torch.get_num_threads()}>'
        gpu = torch.cuda.get_device_properties(0)
        bandwidth = gpu.memory_clock_rate * gpu.memory_bus_width // 4_000_000
        return (
            f'#bmm.target<name = "sm_{gpu.major}{gpu.minor}{"a" * (gpu.major == 9)}", '
            f"cores = {gpu.multi_processor_count}, mhz = {gpu.clock_rate // 1000}, "
            f"l2_bytes = {gpu.L2_cache_size}, gb_per_s = {bandwidth}>"
        )


def join(results: Any) -> torch.Tensor:
    return (results if torch.is_tensor(results) else torch.stack(results)).float()


class Race:
    """Compiles a problem's candidates in the background, and then times them."""

    def __init__(self, problem: AnyProblem, device: Device, limit: int, pool: Executor) -> None:
        self.problem, self.device = problem, device
        self.sets = timing.draw_sets(lambda: device.draw(problem))
        *_, op = device.describe(problem, self.sets[0])
        self.candidates = choose(op["candidates"], limit)
        self.programs = pool.map(self.prepare, self.candidates)

    def prepare(self, candidate: dict[str, Any]) -> bmm_jit.Program:
        program = self.device.compile(self.problem, schedule=candidate["schedule"])
        program.prepare(*self.sets[0])
        return program

    def time(self, program: bmm_jit.Program, estimate_us: float, best_us: float) -> float:
        # One call shows that a candidate has no chance.
        once = min(timing.wall_us(program, self.sets, 1) for _ in range(2))
        if once > 2 * best_us + 100:
            return once
        calls = timing.count_calls(estimate_us, self.sets, budget_us=300)
        timer = timing.make_timer(program, self.sets, calls)
        return min(timer(), timer())

    def run(self) -> dict[str, Any]:
        pairs, sets = list(zip(self.candidates, self.programs, strict=True)), self.sets
        expected, best = join(pairs[0][1](*sets[0])), math.inf
        for candidate, program in pairs:
            if not (join(program(*sets[0])) - expected).norm() <= 1e-2 * expected.norm():
                raise RuntimeError(f"{self.problem}: {candidate['schedule']} gives another result")
            candidate["us"] = self.time(program, candidate["estimate_us"], best)
            best = min(best, candidate["us"])
        # A kernel that is far slower than its estimate may have been stalled, and on a CPU any may.
        for candidate, program in pairs * (CPU_ROUNDS if self.device.target else 1):
            if self.device.target or candidate["us"] > 2 * candidate["estimate_us"]:
                again = self.time(program, candidate["estimate_us"], best)
                candidate["us"] = min(candidate["us"], again)
        torch.cuda.empty_cache()
        times = {each["schedule"]: round(each["us"], 2) for each in self.candidates}
        return {"problem": str(self.problem), "target": str(self.device), "us": times}


def sweep(problems: Sequence[AnyProblem], device: Device, limit: int) -> Iterator[dict[str, Any]]:
    with ThreadPoolExecutor() as pool:
        races = deque[Race]()
        for problem in problems:
            races.append(Race(problem, device, limit, pool))
            # A CPU cannot compile the next ones meanwhile.
            if device.target or len(races) > 2:
                yield races.popleft().run()
        yield from (race.run() for race in races)


class Result(NamedTuple):
    chosen_us: float
    best_us: float
    cublas_us: float
    """NaN on a CPU."""
    best: str


def run_final(problem: AnyProblem, device: Device, searched: dict[str, float]) -> Result:
    sets = timing.draw_sets(lambda: device.draw(problem))
    chosen = device.describe(problem, sets[0])[-1]["schedule"]
    fastest = sorted(searched, key=searched.__getitem__)[:FINALISTS]
    programs = {each: device.compile(problem, schedule=each) for each in [chosen, *fastest]}
    if not device.target:
        programs["cublas"] = device.compile(problem, matmul="cublas")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda program: program.prepare(*sets[0]), programs.values()))
    for program in programs.values():
        program(*sets[0])
    calls = timing.count_calls(searched[fastest[0]], sets, budget_us=500)
    timers = {key: timing.make_timer(program, sets, calls) for key, program in programs.items()}
    rounds = [{key: timer() for key, timer in timers.items()} for _ in range(5)]
    times = {key: statistics.median(each[key] for each in rounds) for key in timers}
    cublas_us = times.pop("cublas", math.nan)
    best = min(times, key=times.__getitem__)
    return Result(times[chosen], times[best], cublas_us, best)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "problems",
        nargs="*",
        type=parse,
        help="BxMxNxK:f16:nt[:EPILOGUE], or a chain as BxHxGxMxKxD:f16:KIND[:SIDE]",
    )
    parser.add_argument("--random", type=int, default=60, help="problems to draw, if none is named")
    parser.add_argument("--layers", type=int, default=0, help="mid-sized fused layers to add")
    parser.add_argument("--steps", type=int, default=0, help="layers of a few rows to add")
    parser.add_argument("--chains", type=int, default=0, help="attention problems to add")
    parser.add_argument("--braids", type=int, default=0, help="problems of its gradients to add")
    parser.add_argument("--experts", type=int, default=0, help="grouped products to add")
    parser.add_argument("--quantized", type=int, default=0, help="quantized layers to add")
    parser.add_argument("--tiny", type=int, default=0, help="batches of tiny matrices to add")
    parser.add_argument("--walks", type=int, default=0, help="maps and reductions to add")
    parser.add_argument("--target", help="a CPU's, such as cpu_avx2, in place of the GPU")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--limit", type=int, default=1 << 30, help="candidates for each problem")
    parser.add_argument("--out", type=Path, help="a JSON Lines file of every time, to resume from")
    args = parser.parse_args()
    if not args.target and not torch.cuda.is_available():
        parser.error("the sweep needs a CUDA GPU, or a --target")
    source, device = random.Random(args.seed), Device(args.target)
    draw = Problem.draw_for_cpu if args.target else Problem.draw
    problems = args.problems or [draw(source) for _ in range(args.random)]
    problems += [Problem.draw_layer(source) for _ in range(args.layers)]
    problems += [Chain.draw(source) for _ in range(args.chains)]
    problems += [Braid.draw(source) for _ in range(args.braids)]
    problems += [Experts.draw(source) for _ in range(args.experts)]
    problems += [Quantized.draw(source) for _ in range(args.quantized)]
    problems += [Problem.draw_step(source) for _ in range(args.steps)]
    problems += [Walk.draw(source) for _ in range(args.walks)]
    problems += [Problem.draw_tiny(source) for _ in range(args.tiny)]
    problems = list(filter(device.is_one_op, problems))

    lines = args.out.read_text().splitlines() if args.out and args.out.exists() else []
    searched = {row["problem"]: row["us"] for row in map(json.loads, lines)}
    missing = [problem for problem in problems if str(problem) not in searched]
    for row in tqdm(sweep(missing, device, args.limit), total=len(missing), disable=None):
        searched[row["problem"]] = row["us"]
        if args.out:
            with args.out.open("a") as out:
                print(json.dumps(row), file=out)

    results = []
    print(f"{'time in us':34}{'chosen':>8}{'best':>8}{'cuBLAS':>8}  best schedule")
    for problem in problems:
        results.append(result := run_final(problem, device, searched[str(problem)]))
        fields = result.best.removeprefix("#bmm.schedule").replace(" = ", "=")
        print(f"{problem!s:34}{''.join(f'{us:8.1f}' for us in result[:3])}  {fields}")
    print(f"{len(results)} problems and {sum(map(len, searched.values()))} candidates")
    summary = {"chosen / best": [result.chosen_us / result.best_us for result in results]}
    if not args.target:
        summary["cuBLAS / chosen"] = [result.cublas_us / result.chosen_us for result in results]
    for label, ratios in summary.items():
        mean = statistics.geometric_mean(ratios)
        print(f"{label}: {mean:.3f} in geometric mean, from {min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main()
