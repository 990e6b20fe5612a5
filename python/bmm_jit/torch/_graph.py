"""Compiles one ATen graph: our regions, and PyTorch's ops between them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.fx._lazy_graph_module import _LazyGraphModule

from bmm_jit import _stats
from bmm_jit.torch import _rewrites
from bmm_jit.torch._partition import replace_regions
from bmm_jit.torch._region import Region, is_symbolic
from bmm_jit.torch._settings import Settings
from bmm_jit.torch._values import value_of

aten = torch.ops.aten

# `torch.ops` boxes every argument, which takes longer than a view does. These ops have
# bindings with the same parameters, which do not.
_METHODS = {
    *(aten.view.default, aten.transpose.int, aten.t.default, aten.permute.default),
    *(aten.expand.default, aten.unsqueeze.default, aten.select.int, aten.detach.default),
}
_FUNCTIONS = {
    *(aten.convolution.default, aten.embedding.default, aten.cat.default, aten.neg.default),
    *(aten.relu.default, aten.native_dropout.default, aten.gather.default),
    aten._scaled_dot_product_flash_attention.default,
    aten._scaled_dot_product_flash_attention_for_cpu.default,
    aten._scaled_dot_product_efficient_attention.default,
    aten._scaled_dot_product_cudnn_attention.default,
}


def _branch(
    condition: Any,
    if_true: Callable[..., Any],
    if_false: Callable[..., Any],
    operands: Sequence[Any],
) -> Any:
    return (if_true if condition else if_false)(*operands)


def _invoke(body: Callable[..., Any], _name: str, *operands: Any) -> Any:
    return body(*operands)


# The ops that only call graphs, which are compiled in turn.
_CALLS: dict[Any, Callable[..., Any]] = {
    torch.ops.higher_order.cond: _branch,
    torch.ops.higher_order.invoke_subgraph: _invoke,
}


# From a graph, its function and whether that is boxed, to a function that is called instead.
Tap = Callable[["CompiledGraph", Callable[..., Any], bool], Callable[..., Any]]


class CompiledGraph:
    """Rewrites `module`, and starts to compile its regions."""

    def __init__(self, module: fx.GraphModule, settings: Settings, tap: Tap | None = None) -> None:
        self.module, self._settings, self._tap = module, settings, tap
        self.regions: dict[fx.Node, Region] = {}
        self._distinct: dict[Any, Region] = {}
        self.nested: list[CompiledGraph] = []
        _rewrites.apply(module.graph)
        reasons = replace_regions(module.graph, "eager", self._emit, settings.compiler)
        # The name of each op that is left to PyTorch, and the reason.
        self.left = {node: (str(node.target), reason) for node, reason in reasons.items()}
        for node in module.graph.nodes:
            if node.target in _CALLS:
                self._look_inside(node)
            elif node.target in _METHODS:
                node.op, node.target = "call_method", node.target.overloadpacket.__name__
            elif node.target in _FUNCTIONS:
                node.target = getattr(torch, node.target.overloadpacket.__name__)

    def _look_inside(self, node: fx.Node) -> None:
        for body in node.all_input_nodes:
            inner = getattr(self.module, str(body.target), None) if body.op == "get_attr" else None
            if isinstance(inner, fx.GraphModule):
                self.nested.append(CompiledGraph(inner, self._settings, self._tap))
                delattr(self.module, str(body.target))
                setattr(self.module, str(body.target), self.nested[-1].make_function(boxed=False))
        node.target = _CALLS[node.target]
        del self.left[node]

    def _emit(self, recipe: str, inputs: list[fx.Node]) -> fx.Node:
        values = [value_of(node) for node in inputs]
        dynamic = any(map(is_symbolic, values))
        key = (recipe, None if dynamic else tuple((x.shape, x.stride()) for x in values))
        if key not in self._distinct:
            self._distinct[key] = Region(recipe, self._settings, dynamic=dynamic)
        region = self._distinct[key]
        region.prepare(values)
        call = self.module.graph.call_function(region.run, tuple(inputs))
        self.regions[call] = region
        return call

    def make_function(self, *, boxed: bool) -> Callable[..., Any]:
        tap = self._tap
        own = (lambda forward: tap(self, forward, boxed)) if tap else None
        return make_function(self.module, len(self.left), own, boxed=boxed)


def make_function(
    module: fx.GraphModule,
    fallbacks: int,
    wrap: Callable[[Callable[..., Any]], Callable[..., Any]] | None = None,
    *,
    boxed: bool,
) -> Callable[..., Any]:
    """A `boxed` function takes a list, and empties it so that its tensors can be freed."""
    codegen: Any = fx.graph._BoxedCodeGen if boxed else fx.graph.CodeGen
    module.graph.set_codegen(codegen())
    module.recompile()
    # A lazy module's `forward` would go through `__call__` and its hooks each time.
    _LazyGraphModule.force_recompile(module)
    forward = wrap(module.forward) if wrap else module.forward

    def run(*arguments: Any) -> Any:
        _stats.count_fallbacks(fallbacks)
        return forward(*arguments)

    return run if fallbacks else forward
