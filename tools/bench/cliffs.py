"""Times random programs beside eager and Inductor, and lists those that we run worst."""

import argparse
import multiprocessing
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import timing
import torch
from formulas import KNOWN, Program, draw_program
from tqdm import tqdm

ROUNDS = 5
# The least share of each peer's speed that is no cliff.
FLOORS = {"eager": 0.9, "inductor": 0.95}
# On the CPU, anything shorter is mostly the call.
LEAST_US = 100

Ways = dict[str, Callable[..., Any]]
Times = dict[str, float]


def draw(program: Program, device: str) -> timing.Inputs:
    return [x.draw(program.dtype, device) for x in program.inputs]


def build(program: Program, peers: Sequence[str], device: str, *, dynamic: bool) -> Ways | None:
    """Compiles the program for each peer and as "bmm", and checks our result."""
    function, inputs = program.build(), draw(program, device)
    exact = function(*(x.double() for x in inputs))
    allowed = 2 * (function(*inputs) - exact).norm() + 1e-5 * exact.norm()
    if device == "cpu" and timing.wall_us(function, [inputs], 3) < LEAST_US:
        return None
    ways: Ways = {"eager": function}
    for name in [*peers[1:], "bmm"]:
        ways[name] = torch.compile(program.build(), backend=name, fullgraph=True, dynamic=dynamic)
        if (ways[name](*inputs) - exact).norm() > allowed and name == "bmm":
            raise RuntimeError(f"{program} gives another result")
    torch.cuda.empty_cache()
    return ways


def measure(program: Program, ways: Ways, device: str) -> Times:
    sets = timing.draw_sets(lambda: draw(program, device))
    budget_us = 10_000 if device == "cpu" else 500
    calls = timing.count_calls(timing.wall_us(ways["eager"], sets, 3), sets, budget_us)
    timers = {name: timing.make_timer(way, sets, calls) for name, way in ways.items()}
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in timers}


@torch.no_grad()
def work(
    programs: dict[int, Program],
    peers: Sequence[str],
    args: argparse.Namespace,
    built: Any,
    turn: Any,
) -> dict[int, Times]:
    """The processes compile side by side, and then take turns to time."""
    try:
        ways = {
            seed: build(each, peers, args.device, dynamic=args.dynamic)
            for seed, each in tqdm(programs.items(), disable=None)
        }
    finally:
        built.wait()
    with turn:
        times = {seed: measure(programs[seed], x, args.device) for seed, x in ways.items() if x}
        torch.cuda.empty_cache()
    # Eager seemed slower while the others compiled.
    return {seed: x for seed, x in times.items() if args.device != "cpu" or x["eager"] >= LEAST_US}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--first", type=int, default=0, help="the first program's seed")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--known", action="store_true", help="time the kinds that are listed")
    parser.add_argument("--inductor", action="store_true", help="time Inductor too")
    parser.add_argument("--dynamic", action="store_true", help="compile for any sizes")
    parser.add_argument("--worst", type=int, default=20, help="how many to list")
    parser.add_argument("--jobs", type=int, default=1, help="processes that compile")
    args = parser.parse_args()
    peers, seeds = (
        ["eager", *["inductor"] * args.inductor],
        range(args.first, args.first + args.count),
    )
    programs = (
        dict(enumerate(KNOWN)) if args.known else {x: draw_program(x, args.device) for x in seeds}
    )
    shares = [dict(list(programs.items())[job :: args.jobs]) for job in range(args.jobs)]
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(args.jobs, context) as pool:
        shared = manager.Barrier(args.jobs), manager.Lock()
        jobs = [pool.submit(work, share, peers, args, *shared) for share in shares]
        rows = {
            seed: (times["bmm"], [times[peer] / times["bmm"] for peer in peers])
            for job in jobs
            for seed, times in job.result().items()
        }

    print(f"{'seed':>6}{'our us':>9}{''.join(f'{peer:>9}' for peer in peers)}")
    for seed in sorted(rows, key=lambda seed: min(rows[seed][1]))[: args.worst]:
        us, speeds = rows[seed]
        print(f"{seed:6}{us:9.0f}{''.join(f'{x:9.2f}' for x in speeds)}  {programs[seed]}")
    for peer, column in zip(peers, zip(*(x for _, x in rows.values()), strict=True), strict=True):
        mean, slow = statistics.geometric_mean(column), sum(x < FLOORS[peer] for x in column)
        print(f"{mean:.2f}x {peer} in geometric mean; {slow} of {len(rows)} under {FLOORS[peer]}")


if __name__ == "__main__":
    main()
