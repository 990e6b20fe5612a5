"""What a compiled graph depends on, and Dynamo does not check."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import GlobalStateSource

from bmm_jit import _stats

_storage_id: Callable[[torch.Tensor], int] = torch._C._storage_id  # type: ignore[attr-defined]


def _match_sign_of_zero(builder: Any, guard: Any) -> None:
    value = builder.get(guard)
    if type(value) is float and value == 0:
        sign = math.copysign(1, value)
        builder.get_guard_manager(guard).add_lambda_guard(
            lambda x: type(x) is float and math.copysign(1, x) == sign,
            [f"{guard.name} has the sign of {value}"],
            guard.user_stack,
        )


def install(frame: Any) -> None:
    """Guards the frame that Dynamo is compiling on forward-mode AD, and on 0.0 against -0.0."""
    constants = [
        x for x in frame.guards if x.create_fn_name() in ("CONSTANT_MATCH", "EQUALS_MATCH")
    ]
    install_guard(
        GlobalStateSource().make_guard(GuardBuilder.DUAL_LEVEL),
        *(x.originating_source.make_guard(_match_sign_of_zero) for x in constants),
    )


def would_lose_a_write(graph: fx.GraphModule) -> bool:
    """AOTAutograd takes an f64 scalar on the CPU for a Python float, and has Dynamo trace again.

    That trace drops each op that writes such a tensor in place, unless its result is used.
    """
    return any(
        node.op.startswith("call")
        and all(user.target == "item" for user in node.users)
        and getattr(node.meta.get("example_value"), "item_memo", None) is not None
        and any(
            x.meta.get("example_value") is node.meta["example_value"] for x in node.all_input_nodes
        )
        for node in graph.graph.nodes
    )


def leave_to_pytorch(graph: fx.GraphModule) -> Callable[..., Any]:
    ops = sum(node.op.startswith("call") for node in graph.graph.nodes)

    def run(*inputs: Any) -> Any:
        _stats.count_fallbacks(ops)
        return graph(*inputs)

    return run


def without_function_modes(compiled: Callable[..., Any]) -> Callable[..., Any]:
    """The trace holds what the modes do, and they would do it again to the ops left to ATen."""

    def run(*inputs: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return compiled(*inputs)

    return run


def keep_grad_mode(compiled: Callable[..., Any], graph: fx.GraphModule) -> Callable[..., Any]:
    """AOTAutograd undoes a switch of autograd that lasts, if no result needs a gradient."""
    switch = torch._C._set_grad_enabled
    switches = graph.graph.find_nodes(op="call_function", target=switch)
    if not switches:
        return compiled
    enabled = switches[-1].args[0]

    def run(*inputs: Any) -> Any:
        results = compiled(*inputs)
        switch(enabled)
        return results

    return run


def _get_span(x: torch.Tensor) -> range:
    """The bytes of its storage from its first element to its last."""
    last = sum((size - 1) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    start = x.storage_offset()
    return range(start * x.itemsize, (start + last + 1) * x.itemsize if x.numel() else 0)


def _has_storage(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and torch._C._has_storage(x) and not x.is_nested


def check_overlaps(
    compiled: Callable[..., Any], graph: fx.GraphModule, examples: Sequence[Any], meta: Any
) -> Callable[..., Any]:
    """Has PyTorch run `graph` if the inputs that it writes overlap others in a new way.

    AOTAutograd puts off writes until the end, and shows them only to the inputs that it knew
    to be views of the same memory.
    """
    tensors = [i for i, x in enumerate(examples) if _has_storage(x)]
    writes = [x.mutates_data for x in meta.input_info]
    if len(writes) != len(examples):  # It has merged or unwrapped some, so we suspect them all.
        writes = [any(writes)] * len(examples)
    written, others = [i for i in tensors if writes[i]], [i for i in tensors if not writes[i]]
    if not written or len(tensors) < 2:
        return compiled

    def list_overlaps(inputs: Sequence[Any]) -> list[tuple[int, int, int, int]]:
        storages = {_storage_id(inputs[i]) for i in written}
        if len(storages) == len(written) and storages.isdisjoint(
            [_storage_id(inputs[i]) for i in others]
        ):
            return []
        shared = [i for i in tensors if _storage_id(inputs[i]) in storages]
        spans = {i: (_storage_id(inputs[i]), _get_span(inputs[i])) for i in shared}
        return [
            (i, j, a.start, b.start)
            for i in written
            for storage, a in [spans[i]]
            for j, (other, b) in spans.items()
            if i != j and storage == other and max(a.start, b.start) < min(a.stop, b.stop)
        ]

    expected, plain = list_overlaps(examples), leave_to_pytorch(graph)

    def run(*inputs: Any) -> Any:
        return (compiled if list_overlaps(inputs) == expected else plain)(*inputs)

    return run
