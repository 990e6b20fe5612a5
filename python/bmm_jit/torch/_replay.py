"""Replays a model's graphs as CUDA graphs.

PyTorch's CUDA graph trees do the recording. They give forward and backward one memory pool,
copy in the inputs whose addresses change, record again if a parameter has moved, and raise
an error on reading a result that a later replay has overwritten.
"""

import functools
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import fx

Boxed = Callable[[list[Any]], Any]
Phase = Literal["inference", "forward", "backward"]


class Recorder:
    """Serves the graphs that AOTAutograd makes of one of Dynamo's."""

    def __init__(self) -> None:
        self._forward_device: int | None = None

    def plan(self, module: fx.GraphModule, phase: Phase) -> Callable[[Boxed], Boxed]:
        """Looks at `module` before it is rewritten, and returns a wrapper for its function."""
        # These take a second to import.
        from torch._dynamo.backends import cudagraphs
        from torch._inductor import compile_fx, cudagraph_trees, cudagraph_utils, utils

        devices = cudagraphs.get_device_node_mapping(module)
        gpus = [device.index for device in devices if device.type == "cuda"]
        if not gpus or (phase == "backward" and self._forward_device is None):
            return lambda function: function
        if obstacle := cudagraphs.check_for_skip(module, 0):
            cudagraph_utils.log_cudagraph_skip_and_bump_counter(f"no CUDA graph: {obstacle}")
            if phase != "backward":
                return lambda function: function
            manager = cudagraph_trees.get_manager(gpus[0])
            return lambda function: functools.partial(_run_backward, manager, function)

        if phase == "backward":  # The saved values come first, and lie in the pool.
            static = list(range(utils.count_tangents(module)))
        else:
            static = compile_fx.get_static_input_idxs(0)
            self._forward_device = gpus[0]
        record = functools.partial(
            compile_fx.cudagraphify,
            static_input_idxs=static,
            device_index=gpus[0],
            stack_traces=cudagraphs.get_stack_traces(module),
            is_backward=phase == "backward",
            is_inference=phase == "inference",
            constants=tuple(filter(torch.is_tensor, [*module.buffers(), *vars(module).values()])),
            placeholders=tuple(cudagraph_utils.get_placeholder_info(module.graph)),
        )

        def wrap(function: Boxed) -> Boxed:
            replay = record(function)
            # Within the user's own capture, our launches simply become part of that graph.
            return lambda inputs: (
                function(inputs) if torch.cuda.is_current_stream_capturing() else replay(inputs)
            )

        return wrap


def _run_backward(manager: Any, function: Boxed, inputs: list[Any]) -> Any:
    """The trees keep a forward's results until they learn that its backward has begun."""
    manager.set_to_running_backward()
    return function(inputs)
