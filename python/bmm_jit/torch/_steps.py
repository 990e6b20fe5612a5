"""Lists the steps of a compiled graph, with their times and their places in the model."""

import bisect
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx

from bmm_jit.torch._graph import CompiledGraph
from bmm_jit.torch._region import Region, get_name
from bmm_jit.torch._report import Graph, Kernel, Step
from bmm_jit.torch._stopwatch import Stopwatch, list_ops

_TORCH = str(Path(torch.__file__).parent)


def locate(frames: Sequence[tuple[str, Any, str | None]]) -> str:
    """The innermost of the files, lines and texts that is not PyTorch's or ours."""
    own = [x for x in frames if not x[0].startswith((_TORCH, str(Path(__file__).parent)))]
    return next(
        (
            f"{Path(file).name}:{line}: {text or ''}".rstrip(": ")
            for file, line, text in reversed(own)
        ),
        "",
    )


def _find_place(meta: Mapping[str, Any]) -> dict[str, Any]:
    modules = meta.get("nn_module_stack") or meta.get("fwd_nn_module_stack") or {"": [""]}
    # As in L['fn']._modules['layers']._modules['0'].mlp
    names = re.findall(r"\w+", list(modules.values())[-1][0])[2:]
    frames = re.findall(
        r'File "(.*)", line (\d+), in .*(?:\n    (.*))?', meta.get("stack_trace") or ""
    )
    return {"module": ".".join(x for x in names if x != "_modules"), "source": locate(frames)}


def _list_kernels(
    call: fx.Node, region: Region, fused: list[dict[str, Any]], watch: Stopwatch
) -> Iterator[Kernel]:
    nodes = list_ops(region.recipe.module)
    members = [
        {bisect.bisect(region.recipe.lines, line) - 1 for line in op["lines"]} for op in fused
    ]
    # An op's time in eager counts for its first kernel. If it has none, then for a neighbour's.
    owners: dict[fx.Node, int] = {}
    for number, node in enumerate(nodes):
        found = [index for index, each in enumerate(members) if number in each]
        if found := found or [owners[x] for x in node.all_input_nodes if x in owners]:
            owners[node] = found[0]
    for node in reversed(nodes):
        owners.setdefault(node, min((owners[x] for x in node.users if x in owners), default=0))

    for index, op in enumerate(fused):
        owned = {number for number, node in enumerate(nodes) if owners[node] == index}
        numbers = sorted(owned | members[index])
        works = [number for number in numbers if get_name(nodes[number])] or numbers
        # The layers' kernels must agree, so this does not go by the times.
        main = next(
            (x for x in works if op["product"] and "mm" in str(nodes[x].target)),
            works[-1] if works else None,
        )
        read = {owners.get(x, index) for number in numbers for x in nodes[number].all_input_nodes}
        yield Kernel(
            ops=tuple(get_name(nodes[number]) or "copy" for number in works),
            **({} if main is None else _find_place(call.meta["origins"][main])),
            seconds=watch.get(call, "kernel", index),
            eager_seconds=sum(watch.get(call, "eager", number) for number in owned),
            product=op["product"],
            sizes=(op["batch"], op["m"], op["n"], op["k"]),
            dynamic=op["dynamic"],
            schedule=op["schedule"],
            reads=tuple(sorted(x for x in read if x < index)),
        )


def _describe(region: Region) -> tuple[str | None, float, list[dict[str, Any]]]:
    """The compiler's error, its time, and the fused ops."""
    for variant in reversed(region.variants.values()):
        error = variant.compiled.exception()
        return (str(error), 0, []) if error else (None, variant.seconds, variant.describe())
    return None, 0, []


def _list_steps(graph: CompiledGraph, watch: Stopwatch) -> Iterator[Step]:
    described = {region: _describe(region) for region in set(graph.regions.values())}
    sources: dict[fx.Node, tuple[int, ...]] = {}
    count = 0
    for node in graph.module.graph.nodes:
        reads = sources[node] = tuple(
            sorted({step for x in node.all_input_nodes for step in sources[x]})
        )
        if region := graph.regions.get(node):
            error, compile_seconds, fused = described[region]
            kernels = tuple(_list_kernels(node, region, fused, watch))
            eager = sum(watch.get(node, "eager", x) for x in range(len(region.recipe.lines)))
            slowest = max(kernels, key=lambda x: x.seconds, default=None)
            yield Step(
                ops=tuple(region.ops),
                **(
                    {"module": slowest.module, "source": slowest.source}
                    if slowest
                    else _find_place(node.meta["origins"][-1])
                ),
                seconds=eager if error else sum(x.seconds for x in kernels),
                eager_seconds=eager,
                reads=reads,
                reason=error,
                kernels=kernels,
                compile_seconds=compile_seconds,
            )
        elif node in graph.left:
            (name, reason), seconds = graph.left[node], watch.get(node, "left")
            yield Step(
                ops=(name,),
                **_find_place(node.meta),
                seconds=seconds,
                eager_seconds=seconds,
                reads=reads,
                reason=reason,
            )
        else:
            continue
        sources[node], count = (count,), count + 1


def list_graphs(
    phase: str, graph: CompiledGraph, watch: Stopwatch, *, nested: bool = False
) -> Iterator[Graph]:
    yield Graph(phase, tuple(_list_steps(graph, watch)), nested)
    for inner in graph.nested:
        yield from list_graphs(phase, inner, watch, nested=True)
