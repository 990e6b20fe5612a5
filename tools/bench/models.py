"""Times whole models on a GPU, beside eager PyTorch and Inductor.

A contender is a backend or "eager", and may end in ":MODE". Each has a process and empty caches
for each model. They compile side by side, and so must all fit the GPU, and then take turns.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import plots
import torch
from model_cases import MODELS, Contender, Step

Row = dict[str, Any]


def wall_ms(step: Step, calls: int) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        torch.compiler.cudagraph_mark_step_begin()
        step.run()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls * 1e3


def measure(step: Step) -> Row:
    """`ours` is the share of the GPU's time that our kernels take, and `bandwidth` of its peak."""
    calls = max(1, min(40, int(100 / wall_ms(step, 2))))
    row: Row = {"ms": statistics.median(wall_ms(step, calls) for _ in range(5))}
    row["peak_mb"] = torch.cuda.max_memory_allocated() >> 20
    if step.least_bytes:
        gpu = torch.cuda.get_device_properties(0)
        peak = gpu.memory_clock_rate * gpu.memory_bus_width / 4
        row["bandwidth"] = step.least_bytes / row["ms"] / peak
    if row["ms"] > 100:  # Its trace would take long to read.
        return row
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
        wall_ms(step, 1)
    kernels = [x for x in trace.events() if x.device_type.name == "CUDA"]
    ours = sum(x.device_time for x in kernels if x.name.startswith("bmm_"))
    return row | {"kernels": len(kernels), "ours": ours / sum(x.device_time for x in kernels)}


def compete(name: str, contender: str, folder: Path, compiled: Any, turn: Any) -> Row:
    for cache in "BMM_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR":
        os.environ[cache] = tempfile.mkdtemp(dir=folder)
    backend, _, mode = contender.partition(":")
    try:
        torch.manual_seed(0)
        with torch.device("cuda"):
            step = MODELS[name](Contender(backend, mode or None))
        start = time.perf_counter()
        result = step.run().flatten()[: 1 << 22].float().cpu()
        row = {"model": name, "contender": contender, "first_s": time.perf_counter() - start}
        if backend == "eager":
            torch.save(result, folder / name)
        wall_ms(step, 3)
    finally:
        compiled.wait()
    if (folder / name).exists():
        expected = torch.load(folder / name)
        row["error"] = float((result - expected).norm() / expected.norm())
    with turn:
        return row | measure(step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", help=f"a regular expression for some of {', '.join(MODELS)}")
    parser.add_argument(
        "--contenders", default="eager,inductor:reduce-overhead,bmm:reduce-overhead"
    )
    parser.add_argument("--out", type=Path, help="a JSON Lines file to append to, and to plot")
    args = parser.parse_args()
    names = [name for name in MODELS if re.search(args.only, name)]
    if not names or not torch.cuda.is_available():
        parser.error("it needs a CUDA GPU, and the name of a model")
    jobs = [(name, contender) for name in names for contender in args.contenders.split(",")]
    spawn = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        spawn.Manager() as manager,
        ProcessPoolExecutor(len(jobs), spawn) as pool,
    ):
        shared = Path(folder), manager.Barrier(len(jobs)), manager.Lock()
        for running in [pool.submit(compete, name, each, *shared) for name, each in jobs]:
            row = running.result()
            print(*(f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in row.items()))
            if args.out:
                with args.out.open("a") as out:
                    print(json.dumps(row), file=out)
    if args.out:
        rows = list(map(json.loads, args.out.read_text().splitlines()))
        plots.draw_models(rows, torch.cuda.get_device_name(), args.out.with_suffix(".png"))


if __name__ == "__main__":
    main()
