"""Times the workloads under torch.compile(backend="bmm") beside eager PyTorch.

A GPU time is that of a CUDA graph of calls which rotate over enough inputs to outgrow L2.
The contenders take turns, and the median of 9 rounds counts.
"""

import argparse
import json
import re
import statistics
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cases
import expert_cases
import fusion_cases
import layers
import timing
import torch
from tqdm import tqdm

import bmm_jit

Row = dict[str, Any]
ROUNDS = 9
SUITES = {
    "fusions": fusion_cases.CASES,
    "batch1": cases.BATCH_1,
    "held-out": cases.HELD_OUT,
    "layers": layers.GPU,
    "experts": expert_cases.CASES,
}
CPU_SUITES = SUITES | {"layers": layers.CPU}


def build(contender: str, function: Callable[..., Any], options: Row) -> Callable[..., Any]:
    if contender == "eager":
        return function
    if contender == "max-autotune":
        return torch.compile(function, mode="max-autotune-no-cudagraphs", dynamic=False)
    own = options if contender == "bmm" else None
    return torch.compile(function, backend=contender, options=own, dynamic=False)


def measure(case: cases.Case, contenders: list[str], device: str, options: Row) -> Row:
    torch.compiler.reset()
    sets = timing.draw_sets(lambda: case.draw(device))
    exact = case.expect(sets[0])
    row: Row = {
        "case": case.name,
        "dtype": str(case.dtype).removeprefix("torch."),
        "flops": case.flops,
        "bytes": sum(x.nbytes for x in sets[0]) + exact.numel() * case.dtype.itemsize,
    }
    functions = {name: prepare(*sets[0]) for name, prepare in case.libraries.items()}
    functions |= {name: build(name, case.function, options) for name in contenders}
    timers = {}
    for name, function in functions.items():
        first_us = timing.wall_us(function, sets, 1)
        before = bmm_jit.stats()
        error = (function(*sets[0]).double() - exact).norm() / exact.norm()
        row[name] = {"first_call_s": first_us / 1e6, "error": error.item()}
        if name == "bmm":
            counts = ("generated_calls", "cublas_calls", "fallback_ops")
            row[name] |= {count: bmm_jit.stats()[count] - before[count] for count in counts}
        call_us = timing.wall_us(function, sets, max(5, len(sets)))
        calls = timing.count_calls(call_us, sets, budget_us=4000)
        timers[name] = timing.make_timer(function, sets, calls)
    rounds = [{name: timer() for name, timer in timers.items()} for _ in range(ROUNDS)]
    for name in functions:
        row[name]["us"] = statistics.median(times[name] for times in rounds)
    row["libraries"] = list(case.libraries)
    row["speed_up"] = min(row[name]["us"] for name in functions if name != "bmm") / row["bmm"]["us"]
    return row


def format_row(row: Row, contenders: list[str]) -> str:
    ours = row["bmm"]
    kinds = {"generated": "generated_calls", "cuBLAS": "cublas_calls", "PyTorch": "fallback_ops"}
    ran = ", ".join(f"{ours[count]} {kind}" for kind, count in kinds.items() if ours[count])
    times = "".join(f"{row[name]['us']:13.1f}" for name in contenders)
    others = f"{row['speed_up']:9.2f}x{ours['error']:8.0e}{ours['first_call_s']:9.2f}"
    libraries = "".join(f"; {name} {row[name]['us']:.1f}" for name in row["libraries"])
    return f"{row['case']:44}{times}{others}  {ran}{libraries}"


def summarize(rows: list[Row]) -> None:
    groups = defaultdict(list)
    for row in rows:
        groups[row["case"].split("/")[0]].append(row["speed_up"])
    groups["all"] = [row["speed_up"] for row in rows]
    print("\nSpeed-up over the best peer, in geometric mean:")
    for group, ratios in groups.items():
        print(f"  {group:12}{statistics.geometric_mean(ratios):6.2f}x")


def run(args: argparse.Namespace, chosen: list[cases.Case]) -> dict[str, Any]:
    contenders = [
        "eager",
        *(["inductor"] * args.inductor),
        *(["max-autotune"] * args.max_autotune),
        "bmm",
    ]
    options = {"matmul": args.matmul, **dict.fromkeys(args.enable, True)}
    torch.set_grad_enabled(False)
    for name in contenders:  # Keeps imports and start-up out of the first case.
        build(name, lambda x: (x @ x).relu(), options)(torch.randn(48, 48, device=args.device))
    gpu = args.device == "cuda"
    results: dict[str, Any] = {
        "device": torch.cuda.get_device_name()
        if gpu
        else f"CPU, {torch.get_num_threads()} threads",
        "torch": torch.__version__,
        "bmm_jit": bmm_jit.__version__,
        "rows": [],
    }
    heads = "".join(f"{name:>13}" for name in contenders)
    print(f"{'time in us':44}{heads}{'speed-up':>10}{'error':>8}{'first, s':>9}  ran as")
    for case in tqdm(chosen, disable=None, leave=False):
        results["rows"].append(measure(case, contenders, args.device, options))
        tqdm.write(format_row(results["rows"][-1], contenders))
        (args.out / "results.json").write_text(json.dumps(results, indent=1))
    return results


def main() -> None:
    parser = argparse.ArgumentParser("tools/dev bench", description=__doc__)
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=("cuda", "cpu"), default=default)
    parser.add_argument("--only", default="", help="a regular expression on the cases' names")
    parser.add_argument("--suite", choices=SUITES, help="other cases than the main ones")
    parser.add_argument(
        "--enable", action="append", default=[], metavar="OPTION", help="such as autotune"
    )
    parser.add_argument("--inductor", action="store_true", help="time Inductor too")
    parser.add_argument("--max-autotune", action="store_true", help="and Inductor when tuned")
    parser.add_argument("--matmul", choices=("generated", "auto", "cublas"), default="generated")
    parser.add_argument(
        "--out", type=Path, default=Path("bench-results"), help="the folder to write"
    )
    parser.add_argument("--replot", action="store_true", help="only draw OUT/results.json again")
    args = parser.parse_args()
    if args.device == "cuda" and not torch.cuda.is_available():
        parser.error("there is no CUDA GPU")
    suites, usual = (SUITES, cases.GPU) if args.device == "cuda" else (CPU_SUITES, cases.CPU)
    listed = suites[args.suite] if args.suite else usual
    chosen = [case for case in listed if re.search(args.only, case.name)]
    if not chosen and not args.replot:
        parser.error(f"no case matches {args.only!r}")

    args.out.mkdir(parents=True, exist_ok=True)
    results = (
        json.loads((args.out / "results.json").read_text()) if args.replot else run(args, chosen)
    )
    summarize(results["rows"])
    try:
        import plots
    except ModuleNotFoundError as error:
        print(f"Wrote {args.out}/results.json. The plots need {error.name}; see --replot.")
        return
    plots.draw_speed_ups(results, args.out / "speed-up.png")
    plots.draw_roofline(results, args.out / "roofline.png")
    print(f"Wrote results.json, speed-up.png and roofline.png to {args.out}")


if __name__ == "__main__":
    main()
