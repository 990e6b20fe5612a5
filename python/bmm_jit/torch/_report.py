"""What `bmm_jit.explain` returns, and how that is shown."""

import collections
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from bmm_jit.torch import _svg


@dataclass(frozen=True, kw_only=True)
class Work:
    ops: tuple[str, ...]
    module: str = ""
    """The module of its product or its last op; of a native call, that of its slowest kernel."""
    source: str = ""
    """The file, line and text of that op."""
    seconds: float = 0
    eager_seconds: float = 0
    """In one call, and on a GPU the device's. Both are 0 if the call did not run it."""


@dataclass(frozen=True, kw_only=True)
class Kernel(Work):
    """A fused op, with its helpers, such as the sum after a split of K."""

    product: bool
    sizes: tuple[int, int, int, int]
    """The batch, M, N and K. If it is `dynamic`, it serves all sizes that are like these."""
    dynamic: bool
    schedule: str
    reads: tuple[int, ...]
    """The kernels of the same step whose results it reads."""

    @property
    def runner(self) -> str:
        return "cuBLAS" if "family = cublas" in self.schedule else "generated"

    def __str__(self) -> str:
        reduces = self.sizes[3] > 1 or "family = row" in self.schedule
        kind = "product" if self.product else "reduction" if reduces else "pointwise"
        sizes = "x".join(map(str, self.sizes)) + " and the like" * self.dynamic
        return f"{kind} {sizes}, {self.runner}: {self.schedule}"


@dataclass(frozen=True, kw_only=True)
class Step(Work):
    """One native call, or one op that is left to PyTorch."""

    reads: tuple[int, ...]
    """The steps of the same graph whose results it reads."""
    reason: str | None = None
    """Why PyTorch runs it; None for a native call."""
    kernels: tuple[Kernel, ...] = ()
    compile_seconds: float = 0
    """The time to plan it, and to compile or find its kernels. Equal steps share that."""


@dataclass(frozen=True)
class Graph:
    phase: str
    """inference, forward or backward."""
    steps: tuple[Step, ...]
    nested: bool = False
    """Whether it is a branch of `torch.cond`, or a nested compile region."""


@dataclass(frozen=True)
class Break:
    """A place where Dynamo ends a graph."""

    reason: str
    source: str


@dataclass(eq=False)
class _Row:
    """The kernels or ops that one line of code gives in all layers."""

    module: str
    how: str
    works: list[Work] = field(default_factory=list)
    sources: set["_Row"] = field(default_factory=set)

    @property
    def seconds(self) -> float:
        return sum(work.seconds for work in self.works)

    @property
    def times(self) -> str:
        eager = sum(work.eager_seconds for work in self.works)
        return f"{self.seconds * 1e6:9.1f} {eager * 1e6:9.1f}"

    @property
    def lines(self) -> list[str]:
        first = self.works[0]
        title = (
            f"{len(self.works)} x {self.module + ': ' * bool(self.module)}{', '.join(first.ops)}"
        )
        return list(filter(None, [title, first.source, self.how]))


def _fold(graph: Graph) -> list[_Row]:
    rows: dict[tuple[object, ...], _Row] = {}
    last: list[_Row | None] = []  # Of each step.

    def add(work: Work, how: str, sources: list[_Row | None]) -> _Row:
        module = re.sub(r"(?<![^.])\d+(?![^.])", "*", work.module, count=1)
        row = rows.setdefault((module, work.source, work.ops, how), _Row(module, how))
        row.works.append(work)
        row.sources.update(filter(None, sources))
        return row

    for step in graph.steps:
        before, own = [last[index] for index in step.reads], list[_Row | None]()
        if step.reason:
            own.append(add(step, f"left to PyTorch ({step.reason})", before))
        for kernel in step.kernels:
            own.append(add(kernel, str(kernel), [own[index] for index in kernel.reads] or before))
        last.append(own[-1] if own else None)
    return list(rows.values())


@dataclass(frozen=True, repr=False)
class Explanation:
    graphs: tuple[Graph, ...]
    breaks: tuple[Break, ...]
    compiles: int
    disk_hits: int
    """Kernels that the first call compiled, or read from disk. Others were in memory."""
    first_call_seconds: float
    seconds: float
    eager_seconds: float

    @property
    def share(self) -> float:
        """The part of all steps' time that generated kernels take."""
        steps = [step for graph in self.graphs for step in graph.steps]
        ours = sum(x.seconds for step in steps for x in step.kernels if x.runner == "generated")
        return ours / (sum(step.seconds for step in steps) or 1)

    def __repr__(self) -> str:
        return "\n".join(self._list_lines())

    def _list_graphs(self) -> Iterator[tuple[str, Graph]]:
        for number, graph in enumerate(self.graphs, 1):
            yield (
                f"Graph {number} of {len(self.graphs)} ({graph.phase}{', nested' * graph.nested})",
                graph,
            )

    def _list_lines(self) -> Iterator[str]:
        for title, graph in self._list_graphs():
            yield title
            calls = (step for step in graph.steps if not step.reason)
            for (ops, seconds), count in collections.Counter(
                (x.ops, x.compile_seconds) for x in calls
            ).items():
                names = ", ".join(ops) if len(ops) <= 12 else f"{len(ops)} ops"
                yield f"  {count} x native call: {names}; ready in {seconds * 1e3:.0f} ms"
            yield f"{'us':>9} {'eager us':>9}  the slowest first"
            for row in sorted(_fold(graph), key=lambda row: -row.seconds):
                first, *rest = row.lines
                yield f"{row.times}  {first}"
                yield from (f"{'':25}{line}" for line in rest)
        if not self.graphs:
            yield "Dynamo captured no graph."
        yield from (f"Graph break: {x.reason}, at {x.source}" for x in self.breaks)
        yield f"Kernels:     {self.compiles} compiled, {self.disk_hits} read from the disk cache"
        yield f"Share:       {self.share:.0%} of the steps' time is in generated kernels"
        yield f"First call:  {self.first_call_seconds:.2f} s, with tracing and compiling"
        yield (
            f"Later calls: {self.seconds * 1e6:.1f} us, and eager {self.eager_seconds * 1e6:.1f} us"
            f" ({self.eager_seconds / self.seconds:.2f}x eager's speed)"
        )

    def svg(self) -> str:
        """The kernels and ops as boxes, with arrows for their data. Repeated ones stand once."""
        boxes: list[_svg.Box] = []
        for title, graph in self._list_graphs():
            boxes.append(_svg.Box([title], "none", [], 0))
            rows, places = _fold(graph), dict[_Row, int]()
            total = sum(row.seconds for row in rows) or 1
            for row in rows:
                sources = sorted(places[x] for x in row.sources if x in places)
                fill = "#d5ecd4" if isinstance(row.works[0], Kernel) else "#eeeeee"
                times = "{} us, and eager {} us".format(*row.times.split())
                places[row] = len(boxes)
                boxes.append(_svg.Box([*row.lines, times], fill, sources, row.seconds / total))
        return _svg.draw(boxes)

    _repr_svg_ = svg
