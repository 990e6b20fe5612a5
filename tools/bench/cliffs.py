"""Times random programs beside eager and Inductor, and lists those that we run worst."""

import argparse
import statistics
from collections.abc import Sequence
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


def measure(program: Program, peers: Sequence[str], device: str) -> dict[str, float] | None:
    """The time of each peer, and ours as "bmm"."""
    torch.compiler.reset()
    function = program.build()
    sets = timing.draw_sets(lambda: [x.draw(program.dtype, device) for x in program.inputs])
    exact = function(*(x.double() for x in sets[0]))
    allowed = 2 * (function(*sets[0]) - exact).norm() + 1e-5 * exact.norm()
    eager_us = timing.wall_us(function, sets, 3)
    if device == "cpu" and eager_us < LEAST_US:
        return None
    timers = {}
    for name in [*peers, "bmm"]:
        way: Any = function if name == "eager" else torch.compile(function, backend=name)
        if (way(*sets[0]) - exact).norm() > allowed and name == "bmm":
            raise RuntimeError(f"{program} gives another result")
        timers[name] = timing.make_timer(way, sets, timing.count_calls(eager_us, sets, 10_000))
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in timers}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--first", type=int, default=0, help="the first program's seed")
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--known", action="store_true", help="time the kinds that are listed")
    parser.add_argument("--inductor", action="store_true", help="time Inductor too")
    parser.add_argument("--worst", type=int, default=20, help="how many to list")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    peers, seeds = (
        ["eager", *["inductor"] * args.inductor],
        range(args.first, args.first + args.count),
    )
    programs = (
        dict(enumerate(KNOWN)) if args.known else {x: draw_program(x, args.device) for x in seeds}
    )
    rows = {}
    for seed, program in tqdm(programs.items(), disable=None):
        if times := measure(program, peers, args.device):
            rows[seed] = times["bmm"], [times[peer] / times["bmm"] for peer in peers]

    print(f"{'seed':>6}{'our us':>9}{''.join(f'{peer:>9}' for peer in peers)}")
    for seed in sorted(rows, key=lambda seed: min(rows[seed][1]))[: args.worst]:
        us, speeds = rows[seed]
        print(f"{seed:6}{us:9.0f}{''.join(f'{x:9.2f}' for x in speeds)}  {programs[seed]}")
    for peer, column in zip(peers, zip(*(x for _, x in rows.values()), strict=True), strict=True):
        mean, slow = statistics.geometric_mean(column), sum(x < FLOORS[peer] for x in column)
        print(f"{mean:.2f}x {peer} in geometric mean; {slow} of {len(rows)} under {FLOORS[peer]}")


if __name__ == "__main__":
    main()
