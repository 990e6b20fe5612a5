"""Lets a later process reuse a traced and partitioned graph, through AOTAutograd's cache."""

import contextlib
import functools
import hashlib
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast
from unittest import mock

import torch
from torch import fx
from torch._functorch import config
from torch._functorch._aot_autograd.autograd_cache import BypassAOTAutogradCache
from torch._inductor import codecache
from torch._inductor.output_code import OutputCode

import bmm_jit
from bmm_jit.torch._graph import CompiledGraph, make_function
from bmm_jit.torch._region import Region
from bmm_jit.torch._replay import Replay
from bmm_jit.torch._settings import Settings

# A smaller graph is traced about as fast as it is looked up.
_LEAST_NODES = 100

_loaded = ContextVar[list["Stored"]]("loaded")


@dataclass(frozen=True)
class _Node:
    number: int


@dataclass(frozen=True)
class _Op:
    name: str


@dataclass(frozen=True)
class _Region:
    recipe: str
    dynamic: bool
    number: int


def _encode(compiled: CompiledGraph) -> list[tuple[Any, ...]]:
    """The nodes, in terms that can be pickled."""
    nodes = {node: _Node(number) for number, node in enumerate(compiled.module.graph.nodes)}
    regions = {
        x: _Region(x.recipe.source, x.dynamic, n) for n, x in enumerate(compiled.regions.values())
    }

    def get_target(node: fx.Node) -> Any:
        if node in compiled.regions:
            return regions[compiled.regions[node]]
        if node.op == "get_attr":
            return operator.attrgetter(str(node.target))(compiled.module)
        is_op = isinstance(node.target, torch._ops.OpOverload)
        return _Op(str(node.target)) if is_op else node.target

    def plain(arguments: Any) -> Any:
        return fx.node.map_arg(arguments, cast("Any", nodes).get)

    return [(x.op, get_target(x), plain(x.args), plain(x.kwargs)) for x in nodes]


def _decode(encoded: Sequence[tuple[Any, ...]], settings: Settings) -> fx.GraphModule:
    graph, nodes, constants = fx.Graph(), list[fx.Node](), dict[str, Any]()

    @functools.cache
    def get_function(target: Any) -> Any:
        if isinstance(target, _Region):
            return Region(target.recipe, settings, dynamic=target.dynamic).run
        return operator.attrgetter(target.name)(torch.ops) if isinstance(target, _Op) else target

    def find(x: Any) -> Any:
        return nodes[x.number] if isinstance(x, _Node) else x

    for op, given, *arguments in encoded:
        target = f"constant{len(constants)}" if op == "get_attr" else get_function(given)
        if op == "get_attr":
            constants[target] = given
        nodes.append(graph.create_node(op, target, *fx.node.map_aggregate(arguments, find)))
    return fx.GraphModule(constants, graph)


class Stored(OutputCode):
    """A graph, as the cache keeps it. `meta` is AOTAutograd's."""

    def __init__(
        self, compiled: CompiledGraph, settings: Settings, replay: Replay | None, meta: Any
    ) -> None:
        super().__init__()
        self._boxed_call = True  # Dynamo wraps a backward graph, and copies only such attributes.
        self.module, self.meta, self._fallbacks = compiled.module, meta, len(compiled.left)
        self._settings, self._replay = settings, replay
        is_plain = not compiled.nested and not any(
            "unbacked_bindings" in node.meta for node in compiled.module.graph.nodes
        )
        self._nodes = _encode(compiled) if is_plain else None
        self._start()

    def _start(self) -> None:
        function = self.make_function(boxed=True)
        self._function = self._replay(function) if self._replay else function

    def make_function(self, *, boxed: bool) -> Callable[..., Any]:
        return make_function(self.module, self._fallbacks, boxed=boxed)

    def __call__(self, inputs: Sequence[Any]) -> Any:
        return self._function(cast("list[Any]", inputs))

    def prepare_for_serialization(self) -> None:
        """The cache calls this on a copy."""
        if self._nodes is None:
            raise BypassAOTAutogradCache("it calls other graphs, or data decide its sizes")
        del self.module, self._function

    def post_compile(self, *_: Any, **__: Any) -> None:
        assert self._nodes
        self.module = _decode(self._nodes, self._settings)
        self._start()
        _loaded.get([]).append(self)


def _has_custom_op(graph: fx.GraphModule) -> bool:
    """The key would not show that its definition has changed."""
    modules = [x for x in graph.modules() if isinstance(x, fx.GraphModule)]
    targets = (node.target for module in modules for node in module.graph.nodes)
    ops = (x for x in targets if isinstance(x, torch._ops.OpOverload | torch._ops.OpOverloadPacket))
    return not all(str(op).startswith(("aten.", "prims.")) for op in ops)


def may_reuse(graph: fx.GraphModule, inputs: Sequence[Any]) -> bool:
    """A hit would lack the guards that a trace adds for shared memory, and for f64 scalars."""
    tensors = [x for x in inputs if not isinstance(x, torch.SymInt)]
    return (
        len(graph.graph.nodes) >= _LEAST_NODES
        and not _has_custom_op(graph)
        and all(type(x) in (torch.Tensor, torch.nn.Parameter) for x in tensors)
        and all(x.layout == torch.strided and (x.ndim or x.dtype != torch.float64) for x in tensors)
        and len({x.untyped_storage() for x in tensors}) == len(tensors)
    )


@functools.cache
def _hash_build() -> str:
    package = Path(bmm_jit.__file__).parent
    sources = sorted([*package.glob("*.py"), *Path(__file__).parent.glob("*.py")])
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, sources)))
    return bmm_jit.cache.info().build + digest.hexdigest()


def _describe_state(settings: Settings, inputs: Sequence[Any]) -> str:
    """What a trace or its partition depends on, and the cache's own key may lack."""
    backends: Any = torch.backends
    gpus = sorted({x.device.index for x in inputs if torch.is_tensor(x) and x.is_cuda})
    state = [
        torch.compiler.config.cache_key_tag,
        _hash_build(),
        settings,
        os.environ.get("BMM_MATMUL"),
        torch._C._dynamo.guards.GlobalStateGuard().__getstate__(),
        torch.is_inference_mode_enabled(),
        sorted(torch.cpu.get_capabilities().items()),
        torch.version.cuda,
        [torch.cuda.get_device_name(x) for x in gpus],
        torch.nn.attention._cur_sdpa_kernel_backends(with_priority=True),
        backends.cuda.fp16_bf16_reduction_math_sdp_allowed(),
        backends.cudnn.enabled,
        backends.mkldnn.enabled,
    ]
    return repr(state)


@contextlib.contextmanager
def looking_up(settings: Settings, inputs: Sequence[Any]) -> Iterator[list[Stored]]:
    """Has AOTAutograd use its cache. A hit is added to the list."""
    loaded = list[Stored]()
    token = _loaded.set(loaded)
    try:
        with (
            # An entry is written once both graphs are compiled, which must happen in here.
            config.patch(bundled_autograd_cache=True, force_non_lazy_backward_lowering=True),
            cast("Any", torch.compiler.config).patch(
                cache_key_tag=_describe_state(settings, inputs)
            ),
            # The key would take a second to import Inductor's backends, and to hash Triton.
            mock.patch.object(codecache, "init_backend_registration", tuple, create=True),
            mock.patch.object(codecache.CacheBase, "get_system", dict, create=True),
        ):
            yield loaded
    finally:
        _loaded.reset(token)
