"""Counts for the process."""

import threading

from bmm_jit import _native

_lock = threading.Lock()
_fallback_ops = 0


def count_fallbacks(ops: int) -> None:
    global _fallback_ops
    with _lock:
        _fallback_ops += ops


def stats() -> dict[str, int]:
    """What this process has done so far.

    compiles: kernels that were compiled.
    memory_hits: calls whose plan was in memory, and kernels that a new plan found there.
    disk_hits: kernels that were read from the disk cache.
    generated_calls: fused ops that generated kernels ran.
    cublas_calls: products that bmm_jit had cuBLAS run.
    fallback_ops: runs of the ops, other than views, that a backend left to its framework.
    """
    return {**_native.counts(), "fallback_ops": _fallback_ops}
