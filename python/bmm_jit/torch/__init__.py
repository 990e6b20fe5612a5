"""The PyTorch front end: two backends of `torch.compile`, `jit` and `explain`."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import fx

from bmm_jit.torch._backend import Backend
from bmm_jit.torch._explain import explain
from bmm_jit.torch._jit import jit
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

    return _inductor.compile_graph(graph, example_inputs, mode, options or {})
