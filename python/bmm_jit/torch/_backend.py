"""The "bmm" backend of `torch.compile`."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo import symbolic_convert
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.schemas import SerializableAOTDispatchCompiler
from torch._guards import TracingContext
from torch.autograd import forward_ad

from bmm_jit.torch import _attention, _direct, _guards, _loss, _masks, _reuse, _saving
from bmm_jit.torch._attention_ops import COMPOSITE, SDPA
from bmm_jit.torch._graph import CompiledGraph, Tap
from bmm_jit.torch._precompiled import Precompiled
from bmm_jit.torch._replay import Phase, Recorder
from bmm_jit.torch._settings import Settings


@contextlib.contextmanager
def _intercept(module: fx.GraphModule, options: Mapping[str, str]) -> Iterator[None]:
    """For AOTAutograd's trace. That sees the calls inside PyTorch's own layers, after autocast."""
    ours: dict[Any, Any] = {
        SDPA: functools.partial(_attention.decompose, options),
        _loss.CROSS_ENTROPY: _loss.decompose,
    }
    # Our ops have no tangents, and nothing shows whether a tensor has one.
    if module.graph.find_nodes(op="call_function", target=torch._C._enter_dual_level):
        ours = {}
    before = {op: op.py_kernels for op in ours}
    for op, kernel in ours.items():
        op.py_kernels = before[op] | {COMPOSITE: kernel}
        op._dispatch_cache.clear()
    try:
        yield
    finally:
        for op, kernels in before.items():
            op.py_kernels = kernels
            op._dispatch_cache.clear()


class Backend:
    """Runs products, normalizations and pointwise ops in generated kernels, the rest in ATen."""

    compiler_name = __name__ = "bmm"

    def __init__(
        self,
        observe: Callable[[Phase, CompiledGraph], None] | None = None,
        settings: Settings | None = None,
        tap: Tap | None = None,
    ) -> None:
        self._observe, self._settings, self._tap = observe, settings, tap

    def __call__(
        self,
        graph: fx.GraphModule,
        example_inputs: Sequence[Any],
        *,
        mode: str | None = None,
        options: dict[str, object] | None = None,
    ) -> Callable[..., Any]:
        settings = self._settings or Settings.parse(mode, options)
        translator = getattr(symbolic_convert.tls, "current_tx", None)
        if not translator:  # The caller is `aot_compile`, or not Dynamo.
            compiler = functools.partial(self._compile, settings=settings)
            return Precompiled(compiler, graph, example_inputs)
        frame = translator.output
        _guards.install(frame)
        if forward_ad._current_level >= 0:  # AOTAutograd would drop the tangents.
            return _guards.leave_to_pytorch(graph)
        function = self._compile(graph, example_inputs, settings)
        if frame.torch_function_mode_stack:
            function = _guards.without_function_modes(function)
        _direct.shorten(frame, graph, function)
        return function

    def _compile(
        self, graph: fx.GraphModule, inputs: Sequence[Any], settings: Settings
    ) -> Callable[..., Any]:
        if _guards.would_lose_a_write(graph):
            return _guards.leave_to_pytorch(graph)
        _masks.simplify(graph)
        reuses = not (self._observe or self._tap) and _reuse.may_reuse(graph, inputs)
        recorder, phases = Recorder(), dict[Phase, CompiledGraph]()

        def compile_phase(phase: Phase, module: fx.GraphModule, _: Any) -> Any:
            replay = recorder.plan(module, phase) if settings.cudagraphs else None
            compiled = phases[phase] = CompiledGraph(module, settings, self._tap)
            if self._observe:
                self._observe(phase, compiled)
            if reuses:
                return _reuse.Stored(compiled, settings, replay, TracingContext.get().fw_metadata)
            boxed = compiled.make_function(boxed=True)
            function: Any = functools.partial(replay(boxed) if replay else boxed)
            function._boxed_call = True
            return function

        forward: Any = functools.partial(compile_phase, "forward")
        compiler = aot_autograd(
            inference_compiler=functools.partial(compile_phase, "inference"),
            # The type of this one turns the cache on.
            fw_compiler=SerializableAOTDispatchCompiler(_reuse.Stored, forward)
            if reuses
            else forward,
            bw_compiler=functools.partial(compile_phase, "backward"),
            partition_fn=functools.partial(_saving.partition, settings.compiler),
            decompositions=_saving.DECOMPOSITIONS,
            keep_inference_input_mutations=not _direct.may_need_gradients(inputs),
        )
        cache: Any = _reuse.looking_up(settings, inputs) if reuses else contextlib.nullcontext([])
        with _intercept(graph, settings.compiler), cache as hits:
            function: Callable[..., Any] = compiler(graph, inputs)

        meta = hits[0].meta if hits else getattr(TracingContext.try_get(), "fw_metadata", None)
        if not meta:
            return function
        only = hits[0] if len(hits) == 1 else phases.get("inference")
        if (
            only
            and not settings.cudagraphs
            and not _direct.needs_aot_autograd(graph, inputs, only.module, meta)
        ):
            function = _direct.note_writes(only.make_function(boxed=False), meta)
            return _guards.check_overlaps(function, graph, inputs, meta)
        return _guards.keep_grad_mode(_guards.check_overlaps(function, graph, inputs, meta), graph)

    @staticmethod
    def reset() -> None:
        """`torch.compiler.reset` calls this, to free the memory of CUDA graphs."""
        if trees := sys.modules.get("torch._inductor.cudagraph_trees"):
            trees.reset_cudagraph_trees()
