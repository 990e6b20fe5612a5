"""Compiles one ATen graph: our regions, and PyTorch's ops between them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch.fx._lazy_graph_module import _LazyGraphModule

from bmm_jit import _stats
from bmm_jit.torch import _rewrites
from bmm_jit.torch._ops import value_of
from bmm_jit.torch._partition import Partitioner
from bmm_jit.torch._region import Region, is_symbolic
from bmm_jit.torch._settings import Settings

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


class CompiledGraph:
    """Rewrites `module`, and starts to compile all its regions whose sizes are known."""

    def __init__(self, module: fx.GraphModule, settings: Settings) -> None:
        self.module, self._settings = module, settings
        self.regions: dict[fx.Node, Region] = {}
        self._distinct: dict[Any, Region] = {}
        _rewrites.apply(module.graph)
        reasons = Partitioner(module.graph, self._emit).run()
        # The name of each op that is left to PyTorch, and the reason.
        self.left = {node: (str(node.target), reason) for node, reason in reasons.items()}
        for node in module.graph.nodes:
            if node.target in _METHODS:
                node.op, node.target = "call_method", node.target.overloadpacket.__name__
            elif node.target in _FUNCTIONS:
                node.target = getattr(torch, node.target.overloadpacket.__name__)

    def _emit(self, recipe: str, inputs: list[fx.Node]) -> fx.Node:
        values = [value_of(node) for node in inputs]
        dynamic = any(map(is_symbolic, values))
        key = (recipe, None if dynamic else tuple((x.shape, x.stride()) for x in values))
        if key not in self._distinct:
            self._distinct[key] = Region(recipe, self._settings, fixed=not dynamic, dynamic=dynamic)
        region = self._distinct[key]
        if not dynamic and not self._settings.tunes:
            region.start(values)
        call = self.module.graph.call_function(region.run, tuple(inputs))
        self.regions[call] = region
        return call

    def make_function(self, *, boxed: bool) -> Callable[..., Any]:
        """A `boxed` function takes a list, and empties it so that its tensors can be freed."""
        codegen: Any = fx.graph._BoxedCodeGen if boxed else fx.graph.CodeGen
        self.module.graph.set_codegen(codegen())
        self.module.recompile()
        # A lazy module's `forward` would go through `__call__` and its hooks each time.
        _LazyGraphModule.force_recompile(self.module)
        forward, fallbacks = self.module.forward, len(self.left)

        def run(*arguments: Any) -> Any:
            _stats.count_fallbacks(fallbacks)
            return forward(*arguments)

        return run if fallbacks else forward
