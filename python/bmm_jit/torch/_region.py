"""A part of an ATen graph that runs as one native call."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch

import bmm_jit
from bmm_jit import _stats
from bmm_jit._retention import Retention
from bmm_jit.torch._ops import is_part
from bmm_jit.torch._recipe import Recipe
from bmm_jit.torch._settings import Settings
from bmm_jit.torch._variant import Layout, Runner, Variant

# For each type of factor, the getter of the one flag that bears on its products on a GPU.
# These are what `torch.backends.cuda.matmul` calls, after a microsecond of looking up.
_C: Any = torch._C
_FLAGS: dict[torch.dtype, Callable[[], Any]] = {
    torch.float32: functools.partial(_C._get_fp32_precision_getter, "cuda", "matmul"),
    torch.float16: _C._get_cublas_allow_fp16_reduced_precision_reduction,
    torch.bfloat16: _C._get_cublas_allow_bf16_reduced_precision_reduction,
}


def is_symbolic(value: Any) -> bool:
    if not isinstance(value, torch.Tensor):
        return True
    return not all(isinstance(extent, int) for extent in (*value.shape, *value.stride()))


def _get_layout(x: Any) -> Any:
    if not isinstance(x, torch.Tensor):
        return x
    offset = x.storage_offset()
    return Layout(tuple(x.shape), x.stride(), offset if isinstance(offset, int) else 0)


class Region:
    """Has a variant for each set of sizes that it meets, and each setting of the flags.

    With `fixed`, all calls have the same sizes and strides, which are then not looked at.
    With `dynamic`, many sizes are expected, and so they share kernels.
    """

    def __init__(self, recipe: str, settings: Settings, *, fixed: bool, dynamic: bool) -> None:
        self.recipe, self._settings = Recipe(recipe), settings
        self._fixed, self._dynamic = fixed, dynamic
        on_gpu = self.recipe.device.type == "cuda"
        self._getters = {x: _FLAGS[x] for x in self.recipe.factors if on_gpu and x in _FLAGS}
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
        if self._fixed and len(getters) < 2:
            getter = getters[0] if getters else tuple
            return lambda _: getter()
        if self._fixed:
            return lambda _: tuple([getter() for getter in getters])
        return lambda inputs: (
            *[getter() for getter in getters],
            *[(x.shape, x.stride()) if t else x for x, t in zip(inputs, dtypes, strict=True)],
        )

    def start(self, inputs: Sequence[Any]) -> Variant:
        """Begins to compile for such inputs, which may be fake."""
        key = self._get_key(inputs)
        if variant := self.variants.get(key):
            return variant
        flags = {dtype: getter() for dtype, getter in self._getters.items()}
        tf32 = flags.pop(torch.float32, None) == "tf32"
        options = dict(self._settings.compiler)
        if not all(may_split for _, may_split in flags.values()):
            options["split_k"] = "false"
        if self._dynamic:
            options["bucket_rows"] = "true"
        for old in self._retention.admit(key):
            self.variants.pop(old, None)
            self._runners.pop(old, None)
        variant = Variant(self.recipe, [_get_layout(x) for x in inputs], options, tf32=tf32)
        return self.variants.setdefault(key, variant)

    def _find_runner(self, inputs: Sequence[Any]) -> Runner:
        variant = self.start(inputs)
        if self._settings.background and not variant.compiled.done() and not self._is_captured():
            return self._run_in_torch
        try:
            runner = variant.get_runner(self._run_in_torch)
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
        nodes = self.recipe.module.graph.nodes
        ops = [x.target for x in nodes if x.op == "call_function" and not is_part(x)]
        names = [op.overloadpacket.__name__ for op in ops if not op.is_view]
        return [name for name in names if name != "_unsafe_view"]

    def _run_in_torch(self, inputs: tuple[Any, ...]) -> Sequence[torch.Tensor]:
        _stats.count_fallbacks(len(self.ops))
        return list(self.recipe.module.forward(*inputs))
