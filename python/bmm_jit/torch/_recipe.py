"""A region as text: its IR, and its ops for PyTorch to fall back on.

Equal layers have equal recipes, and Inductor can keep a recipe in the code that it caches.
"""

import functools
import json
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from bmm_jit._partition import Kind
from bmm_jit.torch._ops import examine
from bmm_jit.torch._translation import translate
from bmm_jit.torch._values import get_results, is_part, value_of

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

    products = [x for x in nodes if examine(x) == Kind.PRODUCT]
    factors = {value_of(x.all_input_nodes[:2][-1]).dtype for x in products}
    recipe = {
        "device": get_results(outputs[0])[0].device,
        "inputs": [getattr(value_of(node), "dtype", None) for node in inputs],
        "results": [value_of(node).dtype for node in outputs],
        "factors": sorted(factors, key=str),
        "ops": [["" if is_part(x) else str(x.target), x.args, x.kwargs] for x in nodes],
        "outputs": outputs,
        **translate(nodes, inputs, outputs),
    }
    return json.dumps(recipe, default=encode, separators=(",", ":"))


class Recipe:
    def __init__(self, source: str) -> None:
        self.source, self._fields = source, json.loads(source)
        self.device: torch.device = self._decode(self._fields["device"])
        # None stands for a number.
        self.inputs: list[torch.dtype | None] = self._decode(self._fields["inputs"])
        self.factors: list[torch.dtype] = self._decode(self._fields["factors"])
        self.results: list[torch.dtype] = self._decode(self._fields["results"])
        self.text: str = self._fields["text"]
        self.lines: list[int] = self._fields["lines"]
        """Where in the text each op of `module` starts."""
        self.measure: Callable[[Sequence[Any]], tuple[tuple[int, ...], list[Any]]] = eval(
            f"lambda x: ({self._fields['sizes']})", {"math": math, "torch": torch}
        )
        """From the inputs to the lengths of the further arguments, and the results' layouts."""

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

    @functools.cached_property
    def module(self) -> fx.GraphModule:
        """Runs the ops in PyTorch, on tensors that may have other strides than the traced ones."""
        return self.build_module(writes=True)

    def build_module(self, *, writes: bool) -> fx.GraphModule:
        substitutes = dict.fromkeys(
            [aten.view.default, aten._unsafe_view.default], aten.reshape.default
        )
        if not writes:
            substitutes[aten.copy_.default] = aten.copy.default
        graph = fx.Graph()
        nodes = [graph.placeholder(f"input{number}") for number in range(len(self.inputs))]
        for name, *arguments in self._fields["ops"]:
            op: Any = operator.attrgetter(name)(torch.ops) if name else operator.getitem
            args, kwargs = self._decode(arguments, nodes)
            nodes.append(graph.call_function(substitutes.get(op, op), tuple(args), kwargs))
        graph.output(self._decode(self._fields["outputs"], nodes))
        return fx.GraphModule({}, graph)
