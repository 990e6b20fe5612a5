"""A part of an ATen graph that runs as one native call."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

import bmm_jit
from bmm_jit import _native, _stats
from bmm_jit._retention import Retention
from bmm_jit.torch._products import CONV_PRECISION, MATMUL_PRECISION
from bmm_jit.torch._recipe import Recipe
from bmm_jit.torch._settings import Settings
from bmm_jit.torch._variant import Runner, Variant

# For each type of factor, the getter of the one flag that bears on its products on a GPU.
# These are what `torch.backends.cuda.matmul` calls, after a microsecond of looking up.
_C: Any = torch._C
_FLAGS: dict[torch.dtype, Callable[[], Any]] = {
    torch.float32: functools.partial(_C._get_fp32_precision_getter, "cuda", "matmul"),
    torch.float16: _C._get_cublas_allow_fp16_reduced_precision_reduction,
    torch.bfloat16: _C._get_cublas_allow_bf16_reduced_precision_reduction,
}
_CONV_FLAG = functools.partial(_C._get_fp32_precision_getter, "cuda", "conv")


def is_symbolic(value: Any) -> bool:
    if not isinstance(value, torch.Tensor):
        return True
    return not all(isinstance(extent, int) for extent in (*value.shape, *value.stride()))


def get_name(node: fx.Node) -> str | None:
    """That of an ATen op, unless it is a view."""
    op = node.target
    if (
        not isinstance(op, torch._ops.OpOverload)
        or op.is_view
        or op == torch.ops.aten._unsafe_view.default
    ):
        return None
    return str(op.overloadpacket.__name__)


class Region:
    """Has a variant for each setting of the flags.

    With `dynamic`, its sizes are symbolic, and those that are alike share a plan.
    """

    def __init__(self, recipe: str, settings: Settings, *, dynamic: bool) -> None:
        self.recipe, self._settings, self.dynamic = Recipe(recipe), settings, dynamic
        self._getters: dict[Any, Callable[[], Any]] = {}
        if self.recipe.device.type == "cuda":
            self._getters = {x: _FLAGS[x] for x in self.recipe.factors if x in _FLAGS}
            if CONV_PRECISION in self.recipe.text:
                self._getters[CONV_PRECISION] = _CONV_FLAG
        self._programs: dict[tuple[Any, ...], _native.Program] = {}
        self.variants: dict[Any, Variant] = {}
        self._runners: dict[Any, Runner] = {}
        self._retention = Retention()

        get_key, runners = self._make_key_getter(), self._runners
        self._get_key = get_key

        def bmm_region(*inputs: Any) -> Sequence[torch.Tensor]:
            return (runners.get(get_key(inputs)) or self._find_runner(inputs))(inputs)

        self.run = bmm_region  # FX calls functions, not methods.

    def _make_key_getter(self) -> Callable[[Sequence[Any]], Any]:
        getters, dtypes = list(self._getters.values()), self.recipe.inputs
        if self.dynamic and (self._settings.background or self._settings.tunes):
            # Each new size has a worker of its own.
            return lambda inputs: (
                *[getter() for getter in getters],
                *[x.shape if t else x for x, t in zip(inputs, dtypes, strict=True)],
            )
        if len(getters) < 2:
            getter = getters[0] if getters else tuple
            return lambda _: getter()
        return lambda _: tuple([getter() for getter in getters])

    def _load(self, flags: dict[Any, Any]) -> _native.Program:
        key = tuple(flags.values())
        if key in self._programs:
            return self._programs[key]
        text, options, flags = self.recipe.text, dict(self._settings.compiler), dict(flags)
        for mark, flag in (MATMUL_PRECISION, torch.float32), (CONV_PRECISION, CONV_PRECISION):
            text = text.replace(mark, "tf32" if flags.pop(flag, None) == "tf32" else "full")
        if not all(may_split for _, may_split in flags.values()):
            options["split_k"] = "false"
        if self.dynamic:
            options["size_classes"] = "true"
        program = bmm_jit.compile(text, name="<torch.compile>", **options)
        return self._programs.setdefault(key, program._native)

    def start(self, inputs: Sequence[Any]) -> Variant:
        """Begins to compile for such inputs, which may be fake."""
        key = self._get_key(inputs)
        if variant := self.variants.get(key):
            return variant
        for old in self._retention.admit(key):
            self.variants.pop(old, None)
            self._runners.pop(old, None)
        load = functools.partial(self._load, {x: getter() for x, getter in self._getters.items()})
        variant = Variant(self.recipe, load, inputs, tunes=self._settings.tunes)
        return self.variants.setdefault(key, variant)

    def prepare(self, examples: Sequence[Any]) -> None:
        """A tuner needs the GPU to itself, and so starts only when a call waits for it."""
        if not self._settings.tunes and not (self.dynamic and self._settings.background):
            self.start(examples)

    def _find_runner(self, inputs: Sequence[Any]) -> Runner:
        variant = self.start(inputs)
        if self._settings.background and not variant.compiled.done() and not self._is_captured():
            return self._run_in_torch
        try:
            runner = variant.get_runner(self._run_in_torch, fixed=not self.dynamic)
        except bmm_jit.Error as error:
            if self._settings.compiler.keys() & {"schedule", "target"}:
                raise
            warnings.warn(f"bmm_jit leaves these ops to PyTorch: {error}", stacklevel=2)
            runner = self._run_in_torch
        self._runners[self._get_key(inputs)] = runner
        return runner

    def _is_captured(self) -> bool:
        return self.recipe.device.type == "cuda" and torch.cuda.is_current_stream_capturing()

    @functools.cached_property
    def ops(self) -> list[str]:
        """The names of the ops, other than views."""
        return list(filter(None, map(get_name, self.recipe.module.graph.nodes)))

    def _run_in_torch(self, inputs: tuple[Any, ...]) -> Sequence[torch.Tensor]:
        """The results get the traced strides, which later views count on."""
        _stats.count_fallbacks(len(self.ops))
        results, layouts = self.recipe.module.forward(*inputs), self.recipe.measure(inputs)[1]
        return [
            x
            if not layout
            or x.layout != torch.strided
            or (x.stride() == layout[1] and not x.storage_offset())
            else x.new_empty_strided(*layout).copy_(x)
            for x, layout in zip(results, layouts, strict=True)
        ]
