"""Has Dynamo trace one function, apart from all else that it compiles.

Dynamo keeps traces and their guards on a code object, and calls back when none of them holds.
`torch.compile` shares that code among all closures and instances, and after eight traces, or one
call with nothing to compile, leaves it to eager for good. A `Tracer` calls its function from a code
object of its own, and is the callback. Only the frames in which the graph breaks stay shared.
"""

import collections
import functools
import inspect
import sys
import types
import warnings
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._C._dynamo.eval_frame import reset_code
from torch._dynamo import config, eval_frame, exc, pgo, trace_rules, utils
from torch._dynamo.convert_frame import compile_lock
from torch._dynamo.types import ConvertFrameReturn
from torch.overrides import _get_current_function_mode_stack
from torch.utils._device import DeviceContext

from bmm_jit.torch._direct import SKIP

# Sizes and numbers are fixed in the first so many traces, and so many for one signature.
_FIXED_TRACES = 64
_FIXED_REPEATS = 8
# After so many traces for one signature, the wait for the next one doubles each time.
_MAX_REPEATS = 64
_MAX_TRACES = 1024

_IN_PYTORCH = ConvertFrameReturn(SKIP, apply_to_code=False)


def _find_globals(fn: Any) -> dict[str, Any]:
    if isinstance(fn, functools.partial):
        return _find_globals(fn.func)
    if not inspect.isroutine(fn):
        fn = fn.forward if isinstance(fn, torch.nn.Module) else type(fn).__call__
    return getattr(inspect.unwrap(fn), "__globals__", globals())


def _make_entry(fn: Callable[..., Any]) -> Any:
    def entry(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return fn(*args, **kwargs)

    # Dynamo finds all globals but those of the outermost frame by their module's name, which
    # misleads it for code that `exec` or `runpy` ran.
    return types.FunctionType(entry.__code__, _find_globals(fn), closure=entry.__closure__)


def _list_leaves(x: Any, depth: int = 4) -> Iterator[Any]:
    if depth and type(x) in (dict, list, tuple):
        for item in x.values() if type(x) is dict else x:
            yield from _list_leaves(item, depth - 1)
    else:
        yield x


def _is_plain(x: Any) -> bool:
    return (
        type(x) in (torch.Tensor, torch.nn.Parameter)
        and x.layout == torch.strided
        and not x.is_nested
    )


def _is_overridden(leaves: list[Any]) -> bool:
    """Whether a mode or a tensor's class has a say in what ops do."""
    return any(type(x) is not DeviceContext for x in _get_current_function_mode_stack()) or any(
        isinstance(x, torch.Tensor) and not _is_plain(x) for x in leaves
    )


def _describe(x: Any) -> Any:
    with torch._C.DisableTorchFunction():
        if _is_plain(x):
            return x.shape, x.stride(), x.dtype
    return x if type(x) in (int, float, str) else id(x)


@dataclass
class _History:
    """What a tracer has done with one code object."""

    traces: int = 0
    misses: collections.Counter[int] = field(default_factory=collections.Counter)
    """For each signature, the calls in which no trace held."""
    frame_state: dict[str, Any] = field(default_factory=dict)
    seen: Any = field(default_factory=lambda: collections.defaultdict(pgo.CodeState))
    """Dynamo's record of sizes and numbers. Those that differ from it become dynamic."""


class Tracer:
    """While this is Dynamo's callback, `entry(args, kwargs)` runs `fn` compiled."""

    def __init__(self, fn: Callable[..., Any], backend: Callable[..., Any]) -> None:
        self.entry, self._backend = _make_entry(fn), backend
        self._name = getattr(fn, "__qualname__", type(fn).__name__)
        self._histories: Any = utils.ExactWeakKeyDictionary()
        self._drops: list[Any] = []
        self._renew_entry()
        # There is no callback if the environment turns Dynamo off.
        self._convert: Any = getattr(torch._dynamo.optimize(backend), "callback", None)
        # A trace serves the callbacks whose chain of this attribute ends in its backend.
        self._torchdynamo_orig_backend = getattr(
            self._convert, "_torchdynamo_orig_backend", backend
        )

    def _renew_entry(self) -> None:
        code = self.entry.__code__ = self.entry.__code__.replace()
        eval_frame.always_optimize_code_objects[code] = True  # Even if it is given no tensor.
        self._drops.append(weakref.finalize(self, reset_code, code))
        self._drops[-1].atexit = False
        if len(self._drops) > 2:  # A frame of the code that has just retired is still running.
            self._drops.pop(0)()

    def __call__(self, frame: Any, cache_entry: Any, frame_state: Any) -> Any:
        code = frame.f_code
        if not self._convert:
            return _IN_PYTORCH
        if trace_rules.check(code):  # PyTorch's own frames, and the like.
            return self._convert(frame, cache_entry, frame_state)

        is_entry = code is self.entry.__code__
        leaves = list(_list_leaves(dict(frame.f_locals)))
        if is_entry and _is_overridden(leaves):
            return _IN_PYTORCH
        if not is_entry:  # After a break, numbers often come from data, and never recur.
            leaves = [x for x in leaves if type(x) not in (int, float)]
        signature = hash(tuple(map(_describe, leaves)))

        with compile_lock:
            history = self._histories[code] = self._histories.get(code) or _History()
            misses = history.misses[signature] = history.misses[signature] + 1
            if misses > _MAX_REPEATS and misses.bit_count() > 1:
                if misses == _MAX_REPEATS + 1:
                    self._warn("what it reads keeps changing, as TORCH_LOGS=recompiles shows")
                return _IN_PYTORCH
            if is_entry and history.traces < _FIXED_TRACES and misses <= _FIXED_REPEATS:
                history.seen.clear()
            try:
                return self._trace(frame, cache_entry, history, is_entry=is_entry)
            except exc.RecompileError:  # The user has asked for these.
                raise
            except (exc.BackendCompilerFailed, exc.InternalTorchDynamoError) as error:
                history.misses[signature] = max(misses, _MAX_REPEATS + 1)
                self._warn(f"{type(error).__name__}: {error}")
                return _IN_PYTORCH
            except Exception:  # PyTorch now raises the function's own error.
                return _IN_PYTORCH

    def _trace(self, frame: Any, cache_entry: Any, history: _History, *, is_entry: bool) -> Any:
        settings = config.patch(
            recompile_limit=_MAX_TRACES,
            accumulated_recompile_limit=sys.maxsize,
            allow_empty_graphs=is_entry,
            allow_unspec_int_on_nn_module=True,
            skip_nnmodule_hook_guards=False,
        )
        shared, pgo._CODE_STATE = pgo._CODE_STATE, history.seen
        try:
            with settings:
                result = self._convert(frame, cache_entry, history.frame_state)
        finally:
            pgo._CODE_STATE = shared

        history.traces += bool(result.guarded_code)
        if is_entry:
            utils.guard_failures.pop(frame.f_code, None)
            result.apply_to_code = False
            if history.traces >= _MAX_TRACES:
                self._renew_entry()
        elif result.guarded_code:
            # Dynamo counts a trace towards a frame's limit if it matches that frame's objects.
            result.guarded_code.guard_manager.id_matched_objs = {"": weakref.ref(self._backend)}
        return result

    def _warn(self, reason: str) -> None:
        warnings.warn(f"bmm_jit leaves these ops to PyTorch: {self._name}: {reason}", stacklevel=3)

    def wrap(self) -> Any:
        """`entry` in the wrapper that `torch.compile` would give it."""
        context: Any = torch._dynamo.optimize(self._backend)
        context.callback = self
        return context(self.entry)

    def forget(self) -> None:
        """Drops the traces of each code object that holds no other backend's."""
        with compile_lock:
            for code in filter(None, [ref() for ref in self._histories.refs.values()]):
                entries = eval_frame._debug_get_cache_entry_list(code)
                if entries and all(entry.backend is self._backend for entry in entries):
                    reset_code(code)
