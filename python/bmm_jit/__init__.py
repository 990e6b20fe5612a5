"""A JIT compiler for batched matrix products and the work around them."""

from typing import TYPE_CHECKING, Any

from bmm_jit import _assemblers, cache
from bmm_jit._export import export
from bmm_jit._model import Model
from bmm_jit._native import version as __version__
from bmm_jit._program import Program, compile, load
from bmm_jit._stats import stats
from bmm_jit._threads import get_num_threads, set_num_threads
from bmm_jit.errors import ArgumentError, CompileError, Error, IndexRangeError

if TYPE_CHECKING:
    from bmm_jit.torch import explain as explain
    from bmm_jit.torch import jit as jit

__all__ = [
    "ArgumentError",
    "CompileError",
    "Error",
    "IndexRangeError",
    "Model",
    "Program",
    "__version__",
    "cache",
    "compile",
    "export",
    "get_num_threads",
    "load",
    "set_num_threads",
    "stats",
]

_assemblers.register()


def __getattr__(name: str) -> Any:
    """`jit` and `explain` need PyTorch, which is imported only once they are asked for."""
    if name not in ("explain", "jit"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import bmm_jit.torch

    return globals().setdefault(name, getattr(bmm_jit.torch, name))
