"""Takes the wrappers that have nothing to do from between Dynamo's guards and a graph.

Each of them costs a microsecond or more, and together they outlast a small kernel's launch.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy
from torch._dynamo import config
from torch._subclasses import FakeTensor

# Dynamo traces neither a frame that has this, nor those that it calls.
SKIP = _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP)

_PLAIN = (torch.Tensor, torch.nn.Parameter, torch.SymInt, int)


def may_need_gradients(inputs: Sequence[Any]) -> bool:
    return torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in inputs)


def note_writes(function: Callable[..., Any], meta: Any) -> Callable[..., Any]:
    """Counts up the versions of the inputs that `function` writes, as autograd expects."""
    written = meta.mutated_graph_handled_indices_seen_by_autograd
    if not written:
        return function

    def run(*inputs: Any) -> Any:
        torch._C._increment_version([inputs[i] for i in written])
        return function(*inputs)

    return run


def needs_aot_autograd(
    graph: fx.GraphModule, inputs: Sequence[Any], module: fx.GraphModule, meta: Any
) -> bool:
    """Whether `module`, the ATen graph for inference, differs from Dynamo's `graph` in a call."""
    results: Any = graph.graph.output_node().args[0]
    returned: Any = module.graph.output_node().args[0]
    targets = [node.target for node in module.graph.nodes]
    return bool(
        # It unwraps subclasses, merges views and adds parameters, seeds and tokens.
        any(type(x) not in _PLAIN for x in inputs)
        or any(type(getattr(x, "meta", {}).get("example_value")) is not FakeTensor for x in results)
        or len(module.graph.find_nodes(op="placeholder")) != len(inputs)
        or len(returned) != len(results)
        # It makes the writes that are not in the graph, and rebuilds views of them.
        or meta.num_mutated_inp_runtime_indices
        or meta.num_outputs_aliased
        or meta.num_intermediate_bases
        # It turns off autograd and autocast, and leaves autograd as the function did.
        or may_need_gradients(inputs)
        or torch._C._is_any_autocast_enabled()
        or graph.graph.find_nodes(op="call_function", target=torch._C._set_grad_enabled)
        # It marks results with dynamic sizes, and checks the first results of custom ops.
        or meta.dynamic_outputs
        or any(getattr(x, "namespace", "aten") not in ("aten", "prims") for x in targets)
    )


def shorten(frame: Any, graph: fx.GraphModule, function: Callable[..., Any]) -> None:
    """Has the bytecode that Dynamo is about to write for `frame` call `function` itself."""
    # The bytecode marks a range for the profiler, with two calls even when none is running.
    stack = contextlib.ExitStack()
    stack.enter_context(config.patch(record_runtime_overhead=False))
    frame.add_cleanup_hook(stack.close)

    def unwrap() -> None:
        """Dynamo's wrapper keeps it from tracing `function`. A flag on the code does as much."""
        name, scope = graph.meta.get("backend_id"), frame.global_scope
        if getattr(scope.get(name), "__wrapped__", None) is function:
            set_code_exec_strategy(function.__code__, SKIP)
            scope[name] = function

    frame.add_cleanup_hook(unwrap)
