"""A JIT compiler for batched matrix products and the work around them."""

from bmm_jit import _assemblers, cache
from bmm_jit._native import version as __version__
from bmm_jit._program import Program, compile, load
from bmm_jit._stats import stats
from bmm_jit._threads import get_num_threads, set_num_threads
from bmm_jit.errors import ArgumentError, CompileError, Error

__all__ = [
    "ArgumentError",
    "CompileError",
    "Error",
    "Program",
    "__version__",
    "cache",
    "compile",
    "get_num_threads",
    "load",
    "set_num_threads",
    "stats",
]

_assemblers.register()
