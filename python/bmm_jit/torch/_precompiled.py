"""What `torch.compile(...).aot_compile()` can save: Dynamo's graph, and how to compile it."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import fx
from torch._dynamo.aot_compile_types import SerializableCallable
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._dynamo.symbolic_convert import TensorifyState
from torch._functorch import config
from torch._guards import TracingContext, detect_fake_mode, tracing
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx._graph_pickler import GraphPickler, Options
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from bmm_jit.errors import CompileError
from bmm_jit.torch import _guards

Compiler = Callable[[fx.GraphModule, Sequence[Any]], Callable[..., Any]]


def _copy(module: fx.GraphModule) -> fx.GraphModule:
    """With none of Dynamo's notes but the examples that can be pickled."""
    result = fx.GraphModule(module, copy.deepcopy(module.graph))
    for node in result.graph.nodes:
        example = node.meta.get("example_value")
        if isinstance(example, torch.Tensor):  # A view cannot be.
            example = example.detach().requires_grad_(example.requires_grad)
        kept = isinstance(example, torch.Tensor | torch.SymInt | int)
        node.meta = {"example_value": example} if kept else {}
    for name, body in list(result.named_children()):
        if isinstance(body, fx.GraphModule):
            setattr(result, name, _copy(body))
    return result


class Precompiled(SerializableCallable):
    """Once loaded, it compiles at its first call, whose modes Dynamo's guards have checked."""

    def __init__(
        self, compiler: Compiler, graph: fx.GraphModule, inputs: Sequence[Any] | None = None
    ) -> None:
        self._compiler, self._graph = compiler, _copy(graph)
        self._has_floats = any(
            isinstance(x.meta.get("example_value"), torch.SymFloat) for x in graph.graph.nodes
        )
        self._function = None if inputs is None else self._compile(graph, inputs)

    def _compile(self, graph: fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
        # `aot_compile` has AOTAutograd share one cache among all backends.
        with config.patch(force_autograd_cache=False, strict_autograd_cache=False):
            try:
                return self._compiler(graph, inputs)
            except TensorifyScalarRestartAnalysis:
                # An f64 scalar asks for a second trace, and nothing here can make one. The next
                # trace must not take itself for that, since it would lose writes.
                TensorifyState.clear()
                return _guards.leave_to_pytorch(self._graph)

    def __call__(self, *inputs: Any) -> Any:
        if forward_ad._current_level >= 0:  # AOTAutograd would drop the tangents.
            return _guards.leave_to_pytorch(self._graph)(*inputs)
        if not self._function:
            graph = _copy(self._graph)
            examples = [x.meta["example_value"] for x in graph.graph.find_nodes(op="placeholder")]
            with tracing(TracingContext(detect_fake_mode(examples))):
                self._function = self._compile(graph, examples)
        return self._function(*inputs)

    @classmethod
    def serialize_compile_artifacts(cls, fn: "Precompiled") -> bytes:
        if fn._has_floats:
            raise CompileError(
                "a graph with symbolic floats cannot be saved; "
                "set torch._dynamo.config.specialize_float"
            )
        return GraphPickler.dumps((fn._compiler, fn._graph), Options(ops_filter=None))

    @classmethod
    def deserialize_compile_artifacts(cls, data: bytes) -> "Precompiled":
        fields = GraphPickler.loads(data, FakeTensorMode(shape_env=ShapeEnv()))
        return cls(*cast(tuple[Compiler, fx.GraphModule], fields))
