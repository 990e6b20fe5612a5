"""The benchmark's pictures."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

_OURS, _PEER = "#1f6fb2", "#9a9a9a"


def draw_speed_ups(results: dict[str, Any], path: Path) -> None:
    """A bar for each case, from the best peer's speed to ours."""
    rows = results["rows"]
    figure = Figure(figsize=(8, 1.2 + 0.17 * len(rows)), layout="constrained")
    axes = figure.subplots()
    ratios = [row["speed_up"] for row in rows]
    bars = axes.barh(
        [row["case"] for row in rows],
        [ratio - 1 for ratio in ratios],
        left=1,
        color=[_OURS if ratio >= 1 else _PEER for ratio in ratios],
    )
    axes.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], fontsize=7, padding=2)
    axes.set_xscale("log")
    ticks = [
        tick for tick in (0.5, 1, 2, 5, 10, 20, 50) if min(ratios) / 2 < tick < max(ratios) * 2
    ]
    axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlim(min(*ratios, 1) / 1.4, max(*ratios, 1) * 1.4)
    axes.set_ylim(len(rows), -1)
    axes.axvline(1, color="black", linewidth=0.6)
    axes.tick_params(axis="y", labelsize=7)
    peers = [name for name in ("eager", "inductor", "max-autotune") if name in rows[0]]
    axes.set_title(f"Speed-up over {' and '.join(peers)}: {results['device']}", fontsize=10)
    figure.savefig(path, dpi=110)


def draw_models(rows: list[dict[str, Any]], device: str, path: Path) -> None:
    """A bar for each model that has a peer, from the best one's speed to ours."""
    times: dict[str, dict[bool, float]] = {}
    for row in sorted(rows, key=lambda row: -row["ms"]):
        times.setdefault(row["model"], {})[row["contender"].startswith("bmm")] = row["ms"]
    ratios = {name: ms[False] / ms[True] for name, ms in times.items() if len(ms) == 2}
    names = sorted(ratios, key=ratios.__getitem__)
    figure = Figure(figsize=(7, 1 + 0.28 * len(names)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, [ratios[name] - 1 for name in names], left=1, color=_OURS)
    axes.bar_label(bars, [f"{ratios[name]:.2f}x" for name in names], padding=3)
    axes.margins(x=0.1)
    axes.set_title(f"Speed-up over the faster of eager and Inductor: {device}", fontsize=10)
    figure.savefig(path, dpi=110)


def draw_roofline(results: dict[str, Any], path: Path) -> None:
    """Rate against intensity. The roofs are the highest rates that any run reached."""
    rows = results["rows"]
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    intensities = [row["flops"] / row["bytes"] for row in rows]
    for name, color in (("eager", _PEER), ("bmm", _OURS)):
        rates = [row["flops"] / row[name]["us"] / 1e6 for row in rows]
        axes.scatter(intensities, rates, s=14, color=color, label=name)

    def peak(amount: str, among: list[dict[str, Any]]) -> float:
        return (
            float(max(row[amount] / min(row["bmm"]["us"], row["eager"]["us"]) for row in among))
            / 1e6
        )

    bandwidth, low, high = peak("bytes", rows), min(intensities) / 2, max(intensities) * 2
    for label, wide, style in (("16-bit", False, "-"), ("f32", True, "--")):
        if among := [row for row in rows if (row["dtype"] == "float32") == wide]:
            rate = peak("flops", among)
            xs = [low, min(max(rate / bandwidth, low), high), high]
            ys = [min(x * bandwidth, rate) for x in xs]
            axes.plot(xs, ys, style, color="black", linewidth=0.7, label=f"best seen, {label}")
    axes.set(xscale="log", yscale="log", xlabel="FLOP / byte", ylabel="TFLOP/s")
    axes.set_title(results["device"], fontsize=10)
    axes.legend()
    figure.savefig(path, dpi=110)
