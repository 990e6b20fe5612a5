"""The threads that run kernels on the CPU."""

from bmm_jit import _native


def set_num_threads(count: int | None) -> None:
    """Sets the most threads that a call on the CPU uses. Results do not depend on it.

    `None` brings back the default: `BMM_NUM_THREADS`, or else `torch.get_num_threads()` if
    PyTorch is loaded, or else the cores that the process may use.
    """
    if count is not None and not (isinstance(count, int) and 0 < count < 1 << 31):
        raise ValueError(f"the number of threads is a positive integer or None, not {count!r}")
    _native.set_num_threads(count or 0)


def get_num_threads() -> int:
    """The most threads that a call on the CPU from this thread would use."""
    return _native.get_num_threads()
