"""What `mode` and `options` mean."""

from collections.abc import Mapping
from dataclasses import dataclass

import bmm_jit
from bmm_jit._program import format_options

_COMPILER_OPTIONS = (
    "autotune",
    "exact_rounding",
    "matmul",
    "schedule",
    "split_precision",
    "target",
)
_FLAGS = ("background", "cudagraphs")
OPTIONS = sorted(_COMPILER_OPTIONS + _FLAGS)

_MODES: dict[str, dict[str, object]] = {
    "default": {},
    "reduce-overhead": {"cudagraphs": True},
    "max-autotune": {"autotune": True, "cudagraphs": True},
    "max-autotune-no-cudagraphs": {"autotune": True},
}


@dataclass(frozen=True)
class Settings:
    # The options of `bmm_jit.compile`, as the C API takes them.
    compiler: dict[str, str]
    background: bool = False
    cudagraphs: bool = False

    @property
    def tunes(self) -> bool:
        return self.compiler.get("autotune") == "true"

    @staticmethod
    def parse(mode: str | None, options: Mapping[str, object] | None) -> "Settings":
        if mode and mode not in _MODES:
            raise ValueError(f"unknown mode {mode!r}; the modes are {', '.join(_MODES)}")
        chosen = {**_MODES[mode or "default"], **(options or {})}
        for name, value in chosen.items():
            if name not in OPTIONS:
                raise ValueError(f"unknown option {name!r}; the options are {', '.join(OPTIONS)}")
            if name in _FLAGS and not isinstance(value, bool):
                raise ValueError(f"{name} is True or False, not {value!r}")
        flags = {name: bool(chosen.pop(name, False)) for name in _FLAGS}
        if all(flags.values()):
            raise ValueError("background rules out cudagraphs, which would record ATen's kernels")
        compiler = format_options(chosen)
        bmm_jit.compile("func.func @main() { return }", **compiler)  # Checks the values.
        return Settings(compiler, **flags)
