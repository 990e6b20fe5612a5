"""What a forward pass saves for the backward one, and what that computes again."""

from typing import Any

import torch
from torch import fx
from torch._decomp import get_decompositions
from torch._functorch import partitioners
from torch.utils.checkpoint import CheckpointPolicy

from bmm_jit.torch._ops import examine, value_of

aten = torch.ops.aten

# PyTorch's partitioner does not know that these fuse, and would save all that they read.
DECOMPOSITIONS = get_decompositions(
    [aten.tanh_backward, aten.sigmoid_backward, aten.silu_backward, aten.detach]
)


def _compares_floats(node: fx.Node) -> bool:
    values = [value_of(x) for x in node.all_input_nodes]
    return node.target in (aten.eq.Tensor, aten.ne.Tensor) and any(
        torch.is_tensor(x) and x.is_floating_point() for x in values
    )


def partition(joint: fx.GraphModule, inputs: Any, **keywords: Any) -> Any:
    """Saves as few bytes as it can, if what is computed again fuses into our kernels."""
    # The gradient of `amax` looks for the element that equals its result. One that is computed
    # again may be rounded in another way, and then none would.
    if any(map(_compares_floats, joint.graph.nodes)):
        return partitioners.default_partition(joint, inputs, **keywords)
    for node in joint.graph.nodes:
        if torch.is_tensor(value_of(node)) and isinstance(examine(node), str):
            node.meta.setdefault("recompute", CheckpointPolicy.MUST_SAVE)
    return partitioners.min_cut_rematerialization_partition(joint, inputs, **keywords)
