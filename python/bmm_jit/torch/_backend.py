"""The "bmm" backend of `torch.compile`."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, cast

from torch import fx
from torch._dynamo.backends.common import aot_autograd

from bmm_jit.torch import _masks, _saving
from bmm_jit.torch._graph import CompiledGraph
from bmm_jit.torch._replay import Phase, Recorder
from bmm_jit.torch._settings import Settings


class Backend:
    """Runs products, normalizations and pointwise ops in generated kernels, the rest in ATen."""

    compiler_name = __name__ = "bmm"

    def __init__(self, observe: Callable[[Phase, CompiledGraph], None] | None = None) -> None:
        self._observe = observe

    def __call__(
        self,
        graph: fx.GraphModule,
        example_inputs: Sequence[Any],
        *,
        mode: str | None = None,
        options: dict[str, object] | None = None,
    ) -> Callable[..., Any]:
        settings = Settings.parse(mode, options)
        compile_phase = functools.partial(self._compile, settings, Recorder())
        _masks.simplify(graph)
        return aot_autograd(
            inference_compiler=functools.partial(compile_phase, "inference"),
            fw_compiler=functools.partial(compile_phase, "forward"),
            bw_compiler=functools.partial(compile_phase, "backward"),
            partition_fn=_saving.partition,
            decompositions=_saving.DECOMPOSITIONS,
        )(graph, example_inputs)

    def _compile(
        self, settings: Settings, recorder: Recorder, phase: Phase, module: fx.GraphModule, _: Any
    ) -> Callable[..., Any]:
        wrap = recorder.plan(module, phase) if settings.cudagraphs else lambda function: function
        compiled = CompiledGraph(module, settings)
        if self._observe:
            self._observe(phase, compiled)
        function: Any = functools.partial(wrap(compiled.make_function(boxed=True)))
        function._boxed_call = True
        return cast(Callable[..., Any], function)

    @staticmethod
    def reset() -> None:
        """`torch.compiler.reset` calls this, to free the memory of CUDA graphs."""
        if trees := sys.modules.get("torch._inductor.cudagraph_trees"):
            trees.reset_cudagraph_trees()
