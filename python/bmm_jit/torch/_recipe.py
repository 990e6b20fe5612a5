"""A region's ops as text, without their sizes.

Equal layers have equal recipes, and Inductor can keep a recipe in the code that it caches.
"""

import functools
import json
import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx

from bmm_jit.torch._ops import ROUNDED, Kind, examine, get_results, is_part, value_of

aten = torch.ops.aten


def write(nodes: Sequence[fx.Node], inputs: Sequence[fx.Node], outputs: Sequence[fx.Node]) -> str:
    numbers = {node: number for number, node in enumerate([*inputs, *nodes])}

    def encode(x: Any) -> Any:
        if isinstance(x, fx.Node):
            return {"@node": numbers[x]}
        if isinstance(x, torch.device):
            return {"@device": str(x)}
        if isinstance(x, torch.dtype | torch.layout | torch.memory_format):
            return {"@torch": str(x).removeprefix("torch.")}
        raise TypeError(f"an op's argument is a {type(x).__name__}")

    factors = (value_of(x.all_input_nodes[-1]) for x in nodes if examine(x) == Kind.PRODUCT)
    recipe = {
        "device": get_results(outputs[0])[0].device,
        "inputs": [getattr(value_of(node), "dtype", None) for node in inputs],
        "factors": sorted({factor.dtype for factor in factors}, key=str),
        "ops": [["" if is_part(x) else str(x.target), x.args, x.kwargs] for x in nodes],
        "rounded": [x for x in nodes if ROUNDED in x.meta],
        "outputs": outputs,
    }
    return json.dumps(recipe, default=encode, separators=(",", ":"))


class Recipe:
    def __init__(self, text: str) -> None:
        self._fields = json.loads(text)
        self.device: torch.device = self._decode(self._fields["device"])
        # None stands for a number.
        self.inputs: list[torch.dtype | None] = self._decode(self._fields["inputs"])
        self.factors: list[torch.dtype] = self._decode(self._fields["factors"])

    def _decode(self, x: Any, nodes: Sequence[fx.Node] = ()) -> Any:
        match x:
            case {"@node": number}:
                return nodes[number]
            case {"@device": name}:
                return torch.device(name)
            case {"@torch": name}:
                return getattr(torch, name)
            case dict():
                return {name: self._decode(value, nodes) for name, value in x.items()}
            case list():
                return [self._decode(item, nodes) for item in x]
        return x

    def build_graph(self) -> fx.Graph:
        graph = fx.Graph()
        nodes = [graph.placeholder(f"input{number}") for number in range(len(self.inputs))]
        for name, *arguments in self._fields["ops"]:
            op: Any = operator.attrgetter(name)(torch.ops) if name else operator.getitem
            args, kwargs = self._decode(arguments, nodes)
            nodes.append(graph.call_function(op, tuple(args), kwargs))
        for node in self._decode(self._fields["rounded"], nodes):
            node.meta[ROUNDED] = True
        graph.output(self._decode(self._fields["outputs"], nodes))
        return graph

    @functools.cached_property
    def module(self) -> fx.GraphModule:
        """Runs the ops in PyTorch, on tensors that may have other strides than the traced ones."""
        graph = self.build_graph()
        for node in graph.nodes:
            if node.target in (aten.view.default, aten._unsafe_view.default):
                node.target = aten.reshape.default
        return fx.GraphModule({}, graph)
