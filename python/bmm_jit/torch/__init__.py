"""The PyTorch front end: two backends of `torch.compile`, `jit` and `explain`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch import fx
from torch._dynamo import symbolic_convert

from bmm_jit.torch._backend import Backend
from bmm_jit.torch._explain import explain
from bmm_jit.torch._jit import jit
from bmm_jit.torch._precompiled import Precompiled
from bmm_jit.torch._report import Explanation

__all__ = ["Explanation", "backend", "explain", "inductor_backend", "jit"]

backend = Backend()


def inductor_backend(
    graph: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, object] | None = None,
) -> Callable[..., Any]:
    """Runs products and their epilogues in generated kernels, and has Inductor do the rest.

    `options` may hold Inductor's as well as ours.
    """
    from bmm_jit.torch import _inductor  # Inductor takes a second to import.

    compiler = functools.partial(_inductor.compile_graph, mode=mode, options=options or {})
    if getattr(symbolic_convert.tls, "current_tx", None):
        return compiler(graph, example_inputs)
    return Precompiled(compiler, graph, example_inputs)
