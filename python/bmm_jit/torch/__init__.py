"""The "bmm" backend of `torch.compile`."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func

from bmm_jit import _stats
from bmm_jit.torch import _partition

__all__ = ["backend"]

_OPTIONS = ("autotune", "exact_rounding", "matmul", "schedule", "split_precision", "target")
_MODES: dict[str, dict[str, object]] = {
    "default": {},
    "max-autotune": {"autotune": True},
    "max-autotune-no-cudagraphs": {"autotune": True},
}


def backend(
    graph: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: dict[str, object] | None = None,
) -> Callable[..., Any]:
    """Runs matrix products and their epilogues in generated kernels, the rest in PyTorch.

    `options` are those of `bmm_jit.compile`.
    """
    if mode and mode not in _MODES:
        raise ValueError(f"unknown mode {mode!r}; the modes are {', '.join(_MODES)}")
    chosen = {**_MODES[mode or "default"], **(options or {})}
    for name in chosen:
        if name not in _OPTIONS:
            raise ValueError(f"unknown option {name!r}; the options are {', '.join(_OPTIONS)}")

    def compile_aten(module: fx.GraphModule, _inputs: Sequence[Any]) -> Callable[..., Any]:
        fallbacks = _partition.replace_regions(module, chosen)
        forward = module.forward

        def run(*arguments: Any) -> Any:
            if fallbacks:
                _stats.count_fallbacks(fallbacks)
            return forward(*arguments)

        return make_boxed_func(run)

    return aot_autograd(fw_compiler=compile_aten)(graph, example_inputs)
