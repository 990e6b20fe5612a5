"""The "bmm_inductor" backend: our products and their epilogues as custom ops in Inductor."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import fx
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._inductor import config, custom_graph_pass
from torch._inductor.custom_graph_pass import (
    CustomGraphPass,
    CustomPartitionerFn,
    get_hash_for_files,
)

import bmm_jit
from bmm_jit.torch import _binding, _guards, _masks, _recomputing
from bmm_jit.torch._backend import Backend
from bmm_jit.torch._partition import replace_regions
from bmm_jit.torch._region import Region, is_symbolic
from bmm_jit.torch._settings import OPTIONS, Settings
from bmm_jit.torch._values import value_of

# `spec` says all that the op does, since Inductor runs no pass for code that it has cached.
_library = torch.library.Library("bmm_jit", "DEF")
_library.define(
    "region(str spec, Tensor[] tensors, SymInt[] sizes) -> Tensor[]",
    tags=torch.Tag.needs_fixed_stride_order,
)


@functools.cache
def _get_region(spec: str) -> Region:
    recipe, compiler, background, dynamic = json.loads(spec)
    return Region(json.dumps(recipe), Settings(compiler, background), dynamic=dynamic)


def _merge(region: Region, tensors: list[Any], sizes: list[Any]) -> list[Any]:
    if not sizes:
        return tensors
    sources = iter(sizes), iter(tensors)
    return [next(sources[dtype is not None]) for dtype in region.recipe.inputs]


def _run(spec: str, tensors: list[Any], sizes: list[int]) -> Any:
    region = _get_region(spec)
    return region.run(*_merge(region, tensors, sizes))


def _run_fake(spec: str, tensors: list[Any], sizes: list[Any]) -> Any:
    region = _get_region(spec)
    _, layouts = region.recipe.measure(_merge(region, tensors, sizes))
    return [
        tensors[0].new_empty_strided(*layout, dtype=dtype)
        for layout, dtype in zip(layouts, region.recipe.results, strict=True)
    ]


_library.impl("region", _run, "CompositeExplicitAutograd")
torch.library.register_fake("bmm_jit::region", _run_fake, lib=_library)


@functools.cache
def _get_build() -> tuple[str, bytes]:
    sources = sorted(map(str, Path(bmm_jit.__file__).parent.glob("torch/*.py")))
    return bmm_jit.cache.info().build, get_hash_for_files(tuple(sources))


# Inductor tells a pass of this class whether the graph is for inference. PyTorch 2.11 has none.
_InferenceAware: Any = getattr(custom_graph_pass, "CustomInferenceAwareGraphPass", CustomGraphPass)


class FusionPass(_InferenceAware):  # type: ignore[misc]
    """Runs the user's own passes, and then replaces the products."""

    def __init__(self, settings: Settings, previous: Any) -> None:
        """`previous` is what the hook may hold: None, a pass, or a list of them."""
        passes = previous if isinstance(previous, list | tuple) else [previous]
        self._settings, self._previous = settings, [each for each in passes if each is not None]

    def __call__(self, graph: fx.Graph, **facts: bool) -> None:
        for previous in self._previous:
            previous(graph, **(facts if isinstance(previous, _InferenceAware) else {}))
        emit = functools.partial(self._emit, graph)
        replace_regions(graph, "products", emit, self._settings.compiler)

    def _emit(self, graph: fx.Graph, recipe: str, inputs: list[fx.Node]) -> fx.Node:
        settings, values = self._settings, [value_of(node) for node in inputs]
        dynamic = any(map(is_symbolic, values))
        fields = [json.loads(recipe), settings.compiler, settings.background, dynamic]
        spec = json.dumps(fields, separators=(",", ":"))
        _get_region(spec).prepare(values)
        tensors = [node for node in inputs if torch.is_tensor(value_of(node))]
        sizes = [node for node in inputs if node not in tensors]
        return graph.call_function(torch.ops.bmm_jit.region.default, (spec, tensors, sizes))

    def uuid(self) -> Any:
        """None, which turns Inductor's cache off, if a pass of the user's has no identity."""
        previous = [p.uuid() if isinstance(p, CustomGraphPass) else None for p in self._previous]
        return (_get_build(), repr(self._settings), *previous) if all(previous) else None


class SoundPartitioner(CustomPartitionerFn):
    """Corrects what the user's own partitioner, or else Inductor's, would compute again."""

    def __init__(self, previous: CustomPartitionerFn | None) -> None:
        self._previous = previous

    def __call__(self, gm: fx.GraphModule, joint_inputs: Any, **keywords: Any) -> Any:
        partitioner = self._previous or min_cut_rematerialization_partition
        return _recomputing.partition(partitioner, gm, joint_inputs, **keywords)

    def uuid(self) -> Any:
        previous = self._previous.uuid() if self._previous else ""
        return None if previous is None else (_get_build(), previous)


def compile_graph(
    graph: fx.GraphModule,
    example_inputs: Sequence[Any],
    mode: str | None,
    options: dict[str, object],
) -> Callable[..., Any]:
    ours = {name: value for name, value in options.items() if name in OPTIONS}
    theirs: dict[str, Any] = {
        name.replace("-", "_"): value for name, value in options.items() if name not in ours
    }
    known = config.get_config_copy()
    for name in theirs:
        if name not in known:
            raise ValueError(
                f"unknown option {name!r}; the options are {', '.join(OPTIONS)}, "
                "and those that torch._inductor.list_options() gives"
            )
    settings = Settings.parse(mode, ours)
    hook = "post_grad_custom_pre_pass"
    splitter = "custom_partitioner_fn"
    patches = {
        "shape_padding": False,  # Our kernels take any sizes.
        "emulate_precision_casts": True,  # Or its kernels would read on what they store rounded.
        **({"triton.cudagraphs": True} if settings.cudagraphs else {}),
        **theirs,
        splitter: SoundPartitioner(theirs.get(splitter, getattr(config, splitter))),
        hook: FusionPass(settings, theirs.get(hook, getattr(config, hook))),
    }
    if _guards.would_lose_a_write(graph):
        return _guards.leave_to_pytorch(graph)
    if _binding.has_lazy_tensors(graph, example_inputs):  # Inductor's kernels would misread them.
        return Backend()(graph, example_inputs, mode=mode, options=ours)
    _masks.simplify(graph)
    inductor = torch._TorchCompileInductorWrapper(mode, patches, None)
    return _binding.resolve_tangents(graph, inductor(graph, example_inputs))
