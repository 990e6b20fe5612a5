"""Fits the cost model's weights to the times that sweep.py took, and rewrites their files.

A quarter of the problems is held out. The fit makes the logarithm of each estimate right, and
above all its distance from the problem's other good schedules, since that decides the choice.
A weight that the times say little about stays near its value.
"""

import argparse
import json
import lzma
import re
import subprocess
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from problems import parse
from scipy.optimize import least_squares

Array = npt.NDArray[np.float64]
ROOT = Path(__file__).parents[2]
# How much a problem's common error counts, and a weight's change.
LEVEL, ANCHOR = 0.3, 0.06


def describe(row: dict[str, Any]) -> dict[str, Any]:
    """What bmm-estimate takes: the problem as IR, with its layouts and its GPU."""
    problem = parse(row["problem"])
    strides = (list(x.stride()) for x in problem.inputs("meta"))
    head, body = problem.text().split("->", 1)
    head = re.sub(
        r"(tensor<\w+>)( \{bmm.bits\})?",
        lambda type_: f"{type_[1]} {{bmm.strides = array<i64: {str(next(strides))[1:-1]}>}}",
        head,
    )
    text = f"module attributes {{bmm.target = {row['target']}}} {{{head}->{body}}}"
    return {"problem": row["problem"], "text": text, "schedules": list(row["us"])}


class Model:
    """The real cost model, in a process of its own."""

    def __init__(self, rows: list[dict[str, Any]]) -> None:
        tool = ROOT / "build/bin/bmm-estimate"
        process = subprocess.Popen([tool], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdin
        assert process.stdout
        self.process, self.requests, self.answers = process, process.stdin, process.stdout
        self.send(json.dumps([describe(row) for row in rows]))
        self.files, self.names, values = zip(*json.loads(self.answers.readline()), strict=True)
        self.weights = np.array(values, dtype=np.float64)

        self.times = np.log([us for row in rows for us in row["us"].values()])
        self.owners = np.repeat(np.arange(len(rows)), [len(row["us"]) for row in rows])
        self.count = len(self.times)
        self.legal = np.isfinite(self.ask(self.weights))
        self.times, self.owners = self.times[self.legal], self.owners[self.legal]
        self.scale_cpus(np.array([row["file"] if "cpu" in row["target"] else "" for row in rows]))

    def scale_cpus(self, machines: npt.NDArray[np.str_]) -> None:
        """A CPU's clock is nominal, so only the ratios among its times count."""
        errors = self.estimate(self.weights) - self.times
        for machine in filter(None, np.unique(machines)):
            own = machines[self.owners] == machine
            self.times[own] += np.median(errors[own])

    def send(self, line: str) -> None:
        self.requests.write(line.encode() + b"\n")
        self.requests.flush()

    def ask(self, weights: Array) -> Array:
        self.send(" ".join(map(str, weights)))
        return np.frombuffer(self.answers.read(8 * self.count))

    def estimate(self, weights: Array) -> Array:
        """The logarithm of the time of each schedule that is still legal."""
        return np.asarray(np.log(self.ask(weights)[self.legal].clip(1e-3)))

    def get_losses(self) -> Array:
        """The logarithm of each time over the best of its problem."""
        best = np.full(self.owners.max() + 1, np.inf)
        np.minimum.at(best, self.owners, self.times)
        return self.times - best[self.owners]

    def fit(self, only: str = "") -> Array:
        labels = map(":".join, zip(self.files, self.names, strict=True))
        free = np.array([bool(re.search(only, label)) for label in labels])
        shares = np.exp(-2 * self.get_losses()) + 0.05
        shares /= np.bincount(self.owners, shares)[self.owners]

        def change(logarithms: Array) -> Array:
            weights = self.weights.copy()
            weights[free] *= np.exp(logarithms)
            return weights

        def get_residuals(changes: Array) -> Array:
            errors = self.estimate(change(changes)) - self.times
            levels = np.bincount(self.owners, shares * errors)[self.owners]
            errors = np.arcsinh((errors - (1 - LEVEL) * levels) * 10) / 10
            return np.concatenate([errors * np.sqrt(shares), ANCHOR * changes])

        # The steps of its derivatives are relative, and so it starts at 1.
        start = np.ones(free.sum())
        end = least_squares(lambda x: get_residuals(x - 1), start, diff_step=0.01, max_nfev=15).x
        return np.array([float(f"{weight:.3g}") for weight in change(end - 1)])

    def report(self, label: str, weights: Array) -> None:
        estimates, losses = self.estimate(weights), self.get_losses()
        owned = (self.owners == owner for owner in np.unique(self.owners))
        chosen = np.exp([losses[own][estimates[own].argmin()] for own in owned])
        error = np.expm1(np.median(abs(estimates - self.times)))
        print(
            f"{label}: {len(chosen)} problems, median error {error:.1%}, chosen / best "
            f"{np.exp(np.log(chosen).mean()):.3f} in geometric mean and {chosen.max():.2f} at worst"
        )

    def write(self, weights: Array) -> None:
        for file, name, weight in zip(self.files, self.names, weights, strict=True):
            path = ROOT / file[file.rindex("passes/") :]
            path.write_text(re.sub(rf"\({name}, .*\)", f"({name}, {weight:g})", path.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    kept = sorted(Path(__file__).parent.glob("*.jsonl.xz"))
    parser.add_argument(
        "files", nargs="*", type=Path, default=kept, help="sweep.py's --out, packed by xz"
    )
    parser.add_argument("--report", action="store_true", help="only rate the present weights")
    parser.add_argument("--only", default="", help="a regex for the weights to fit, as FILE:NAME")
    args = parser.parse_args()
    parts: tuple[list[dict[str, Any]], ...] = ([], [])
    for file in args.files:
        for row in map(json.loads, lzma.decompress(file.read_bytes()).splitlines()):
            parts[zlib.crc32(row["problem"].encode()) % 4 == 0].append(row | {"file": str(file)})
    if not all(parts):
        parser.error("there are too few problems to hold some out")
    fitted, held_out = map(Model, parts)
    fitted.report("before, fitted", fitted.weights)
    held_out.report("before, held out", fitted.weights)
    if not args.report:
        weights = fitted.fit(args.only)
        fitted.report("after, fitted", weights)
        held_out.report("after, held out", weights)
        fitted.write(weights)


if __name__ == "__main__":
    main()
