"""Reports the installation, for a bug report, or manages the disk cache."""

import argparse
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator

import bmm_jit
from bmm_jit import _native, cache

Row = tuple[str, str]


def _assembler_version(path: str) -> str:
    try:
        done = subprocess.run([path, "--version"], capture_output=True, text=True, check=False)
    except OSError as error:
        return f"cannot be run: {error.strerror}"
    found = re.search(r"V([\d.]+)", done.stdout)
    return found[1] if found else "unknown version"


def _package_version(name: str) -> str:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _system_rows() -> Iterator[Row]:
    system = json.loads(_native.describe_system())
    yield "bmm-jit", bmm_jit.__version__
    yield "built with", f"LLVM {system['llvm']}, artifact format {system['artifact_version']}"
    yield "python", f"{platform.python_version()} on {platform.platform()}"
    for name in ("numpy", "torch", "jax"):
        yield name, _package_version(name)
    yield "cpu", system["cpu"]
    yield "driver", f"CUDA {system['driver']}" if "driver" in system else "none"
    for gpu in system["gpus"]:
        yield f"cuda:{gpu['ordinal']}", f"{gpu['name']} ({gpu['target']}, {gpu['cores']} SMs)"
    if "cuda_error" in system:
        yield "cuda", system["cuda_error"]
    for path in system["assemblers"]:
        yield "assembler", f"{path} ({_assembler_version(path)})"
    if not system["assemblers"]:
        yield "assembler", "no ptxas; the driver assembles PTX"
    for name in sorted(os.environ):
        if name.startswith("BMM_"):
            yield "environment", f"{name}={os.environ[name]}"


def _cache_rows(info: cache.Info) -> Iterator[Row]:
    yield "cache", f"{info.folder}{'' if info.usable else ' (not usable)'}"
    used, limit = info.bytes / 2**20, info.limit / 2**20
    yield "entries", f"{info.entries}, which take {used:.1f} of at most {limit:.1f} MiB"


def _size(text: str) -> int:
    found = re.fullmatch(r"(\d{1,10})([KMG]?)", text.upper())
    if not found:
        raise argparse.ArgumentTypeError(f"{text!r} is no size such as 500M or 2G")
    return int(found[1]) << 10 * ["", "K", "M", "G"].index(found[2])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bmm_jit", description=__doc__)
    parser.add_argument("--version", action="version", version=f"bmm-jit {bmm_jit.__version__}")
    parser.set_defaults(rows=lambda _: [*_system_rows(), *_cache_rows(cache.info())])
    command = parser.add_subparsers().add_parser("cache", help="show, prune or clear the cache")
    command.set_defaults(rows=lambda _: _cache_rows(cache.info()))
    actions = command.add_subparsers()
    actions.add_parser("show", help="print its folder and size (the default)")
    prune = actions.add_parser("prune", help="remove the least recently used entries")
    prune.add_argument("size", nargs="?", type=_size, help="what to keep; by default the limit")
    prune.set_defaults(rows=lambda arguments: _cache_rows(cache.prune(arguments.size)))
    clear = actions.add_parser("clear", help="remove every entry")
    clear.set_defaults(rows=lambda _: _cache_rows(cache.clear()))

    arguments = parser.parse_args()
    try:
        for name, value in arguments.rows(arguments):
            print(f"{name + ':':<13}{value}")
    except bmm_jit.Error as error:
        sys.exit(f"bmm-jit: {error}")


if __name__ == "__main__":
    main()
