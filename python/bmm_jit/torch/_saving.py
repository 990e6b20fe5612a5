"""What a forward pass saves for the backward one, and what that computes again."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import fx
from torch._decomp import get_decompositions
from torch._functorch import partitioners
from torch.utils.checkpoint import CheckpointPolicy

from bmm_jit.torch import _chain_gradients, _flex_gradients, _loss_gradients, _recomputing
from bmm_jit.torch._ops import examine
from bmm_jit.torch._values import value_of

aten = torch.ops.aten

# PyTorch's partitioner does not know that these fuse, and would save all that they read.
DECOMPOSITIONS = get_decompositions(
    [aten.tanh_backward, aten.sigmoid_backward, aten.silu_backward, aten.detach]
)


def partition(
    options: Mapping[str, str], joint: fx.GraphModule, inputs: Any, **keywords: Any
) -> Any:
    """Saves as few bytes as it can, if what is computed again fuses into our kernels."""
    _chain_gradients.rewrite(joint, keywords["num_fwd_outputs"], options)
    _flex_gradients.rewrite(joint, options)
    _loss_gradients.rewrite(joint, options)
    for node in joint.graph.nodes:
        if torch.is_tensor(value_of(node)) and isinstance(examine(node), str):
            node.meta.setdefault("recompute", CheckpointPolicy.MUST_SAVE)
    min_cut = partitioners.min_cut_rematerialization_partition
    return _recomputing.partition(min_cut, joint, inputs, **keywords)
