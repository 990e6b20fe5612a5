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
from torch._dynamo import config

Boxed = Callable[[list[Any]], Any]
# A wrapper for a graph's function, which can be pickled.
Replay = Callable[[Boxed], Boxed]
Phase = Literal["inference", "forward", "backward"]


class Recorder:
    """Serves the graphs that AOTAutograd makes of one of Dynamo's."""

    def __init__(self) -> None:
        self._forward_device: int | None = None

    def plan(self, module: fx.GraphModule, phase: Phase) -> Replay | None:
        """Looks at `module` before it is rewritten."""
        # These take a second to import.
        from torch._dynamo.backends import cudagraphs
        from torch._inductor import compile_fx, cudagraph_utils, utils

        devices = cudagraphs.get_device_node_mapping(module)
        gpus = [device.index for device in devices if device.type == "cuda"]
        if not gpus or (phase == "backward" and self._forward_device is None):
            return None
        with config.patch(cudagraph_backend_support_input_mutation=True):
            obstacle = cudagraphs.check_for_skip(module, 0)
        if obstacle:
            cudagraph_utils.log_cudagraph_skip_and_bump_counter(f"no CUDA graph: {obstacle}")
            if phase != "backward":
                return None
            return functools.partial(_leave_unrecorded, gpus[0])

        if phase == "backward":  # The saved values come first, and lie in the pool.
            static = list(range(utils.count_tangents(module)))
        else:
            static = compile_fx.get_static_input_idxs(0)
            self._forward_device = gpus[0]
        moving = _return_writes(module.graph, static)
        record = functools.partial(
            compile_fx.cudagraphify,
            static_input_idxs=static,
            mutated_input_idxs=tuple(cudagraphs.find_input_mutations(module.graph)),
            device_index=gpus[0],
            stack_traces=cudagraphs.get_stack_traces(module),
            is_backward=phase == "backward",
            is_inference=phase == "inference",
            constants=tuple(filter(torch.is_tensor, [*module.buffers(), *vars(module).values()])),
            placeholders=tuple(cudagraph_utils.get_placeholder_info(module.graph)),
        )
        return functools.partial(_replay, record, moving)


def _replay(record: Replay, moving: list[int], function: Boxed) -> Boxed:
    replay = record(function)

    def run(inputs: list[Any]) -> Any:
        homes = [inputs[position] for position in moving]
        # Within the user's own capture, our launches simply become part of that graph.
        results = (function if torch.cuda.is_current_stream_capturing() else replay)(inputs)
        count = len(results) - len(homes)
        for home, value in zip(homes, results[count:], strict=True):
            home.detach().copy_(value)
        return results[:count]

    return run


def _return_writes(graph: fx.Graph, static: list[int]) -> list[int]:
    """A replay would write to its own copy of an input that moves. Those get results instead."""
    inputs, output = graph.find_nodes(op="placeholder"), graph.output_node()
    positions = []
    for write in graph.find_nodes(op="call_function", target=torch.ops.aten.copy_.default):
        if write.args[0] in inputs and inputs.index(write.args[0]) not in static:
            positions.append(inputs.index(write.args[0]))
            write.target = torch.ops.aten.copy.default
            write.meta["val"] = write.meta["val"].clone()
            results: Any = output.args[0]
            output.args = ((*results, write),)
    return positions


def _leave_unrecorded(gpu: int, backward: Boxed) -> Boxed:
    """The trees keep a forward's results until they learn that its backward has begun."""
    from torch._inductor import cudagraph_trees

    def run(inputs: list[Any]) -> Any:
        manager: Any = cudagraph_trees.get_manager(gpu)
        manager.set_to_running_backward()
        return backward(inputs)

    return run
