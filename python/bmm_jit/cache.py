"""The disk cache of kernels. All of this is safe while other processes use it."""

import json
from dataclasses import dataclass
from pathlib import Path

from bmm_jit import _native

__all__ = ["Info", "clear", "info", "prune"]


@dataclass(frozen=True, kw_only=True)
class Info:
    folder: Path
    """$BMM_CACHE_DIR, or else bmm-jit in the user's cache folder."""
    usable: bool
    """False if the folder cannot be made, or other users can write to it."""
    entries: int
    bytes: int
    limit: int
    """The most bytes that are kept: $BMM_CACHE_SIZE, or else 256 MiB."""
    build: str
    """A hash of the compiler. Other builds' entries are never read."""


def info() -> Info:
    fields = json.loads(_native.describe_cache())
    return Info(**{**fields, "folder": Path(fields["folder"])})


def prune(max_bytes: int | None = None) -> Info:
    """Removes the least recently used entries beyond `max_bytes`, by default the limit.

    Returns what is left. Kernels that a process has loaded stay in its memory.
    """
    if max_bytes is None:
        max_bytes = info().limit
    if not 0 <= max_bytes < 1 << 64:
        raise ValueError(f"max_bytes must be from 0 to 2**64 - 1, not {max_bytes}")
    _native.prune_cache(max_bytes)
    return info()


def clear() -> Info:
    """Removes every entry, and no other file."""
    return prune(0)
