"""Finds the copies of ptxas that Python packages bring, so that users need no toolkit."""

import sys
from pathlib import Path

from bmm_jit import _native

_PLACES = (
    "torch/bin/ptxas",
    "nvidia/cu13/bin/ptxas",
    "nvidia/cuda_nvcc/bin/ptxas",
    "triton/backends/nvidia/bin/ptxas",
)


def find() -> list[Path]:
    paths = (Path(folder, place) for place in _PLACES for folder in sys.path if folder)
    return [path for path in paths if path.is_file()]


def register() -> None:
    for path in find():
        _native.add_assembler(str(path))
