"""Saves all that a call can reach, so as to undo what it changes."""

import collections
import contextlib
import functools
import random
import site
import sys
import sysconfig
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch

_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
_CONTAINERS = (dict, list, set, collections.deque)
_MISSING = object()


class Saved(NamedTuple):
    is_intact: Callable[[], bool]
    restore: Callable[[], Any]


def _save(get: Callable[[], list[Any]], put: Callable[[list[Any]], Any]) -> Saved:
    """For state that is a list of objects."""
    before = get()
    return Saved(lambda: list(map(id, get())) == list(map(id, before)), lambda: put(before))


def _save_items(x: Any) -> Saved:
    # The methods of the built-in class, as those of a subclass may refuse.
    kind: Any = next(k for k in (collections.OrderedDict, *_CONTAINERS) if isinstance(x, k))

    def get() -> list[Any]:
        return [*kind.keys(x), *kind.values(x)] if isinstance(x, dict) else [*kind.__iter__(x)]

    def put(items: list[Any]) -> None:
        kind.clear(x)
        if isinstance(x, dict):
            for key, value in zip(items, items[len(items) // 2 :], strict=False):
                kind.__setitem__(x, key, value)
        else:
            (set.update if kind is set else kind.extend)(x, items)

    return _save(get, put)


def _save_attribute(x: Any, name: str) -> Saved:
    owner: Any = type if isinstance(x, type) else object

    def put(values: list[Any]) -> None:
        if values[0] is _MISSING:
            owner.__delattr__(x, name)
        else:
            owner.__setattr__(x, name, values[0])

    return _save(lambda: [_get_attribute(x, name)], put)


def _get_attribute(x: Any, name: str) -> Any:
    if isinstance(x, type):
        return vars(x).get(name, _MISSING)
    with contextlib.suppress(AttributeError, ValueError):  # An empty slot or cell.
        return object.__getattribute__(x, name)
    return _MISSING


def _save_global(scope: dict[str, Any], name: str) -> Saved:
    return _save(
        lambda: [scope.get(name, _MISSING)],
        lambda old: scope.pop(name) if old[0] is _MISSING else scope.update({name: old[0]}),
    )


def _save_value(get: Callable[[], Any], put: Callable[[Any], Any]) -> Saved:
    before = get()
    return Saved(lambda: bool(get() == before), lambda: put(before))


def _save_storage(storage: torch.UntypedStorage) -> Saved:
    """The copy is in the host's memory, as a model may fill its GPU."""

    def view() -> torch.Tensor:
        return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)

    def restore() -> None:
        if storage.nbytes() != len(before):
            storage.resize_(len(before))
        view().copy_(before)

    before = view().to("cpu", copy=True)
    return Saved(lambda: torch.equal(view().cpu(), before), restore)


def _save_tensor(x: torch.Tensor) -> Iterator[Saved]:
    """All but its elements and its gradient."""
    data = x.data

    def locate(x: torch.Tensor) -> Any:
        return x.untyped_storage()._cdata, x.storage_offset(), x.size(), x.stride(), x.dtype

    yield Saved(lambda: locate(x) == locate(data), lambda: setattr(x, "data", data))
    if x.is_leaf and not x._is_view():
        yield Saved(lambda: x.is_leaf, x.detach_)
        yield _save_value(lambda: x.requires_grad, x.requires_grad_)
    if not x.is_inference():  # A backward pass that is still to come checks the version.
        put = torch._C._autograd._unsafe_set_version_counter
        yield _save_value(lambda: x._version, lambda version: put((x,), (version,)))


def _save_generator(x: torch.Generator) -> Saved:
    before = x.get_state()
    return Saved(lambda: torch.equal(x.get_state(), before), lambda: x.set_state(before))


def _list_names(code: types.CodeType) -> set[str]:
    inner = (x for x in code.co_consts if isinstance(x, types.CodeType))
    return set(code.co_names).union(*map(_list_names, inner))


def _is_users(module: Any) -> bool:
    if getattr(module, "__name__", None) == "__main__":
        return True
    file = module and vars(module).get("__file__")
    return bool(file) and not file.startswith(_LIBRARIES) and not _is_internal(module.__name__)


def _is_internal(module: str | None) -> bool:
    """Locks, loggers, streams and compilers must not be turned back."""
    return (module or "").partition(".")[0] in {"torch", "bmm_jit", *sys.stdlib_module_names}


class Snapshot:
    """Follows attributes, containers and closures, and the globals that the user's code names."""

    def __init__(self, *roots: Any) -> None:
        self._saved: list[Saved] = []
        self._generators: list[Saved] = []
        numpy = sys.modules.get("numpy")
        queue = [*roots, torch.default_generator, random._inst]
        queue += [*torch.cuda.default_generators, numpy and numpy.random.mtrand._rand]
        seen: dict[int, Any] = {}
        with torch._C.DisableTorchFunction():
            while queue:
                if id(x := queue.pop()) not in seen:
                    seen[id(x)] = x
                    queue += self._visit(x)

    def find_changes(self) -> list[Saved]:
        """Those other than of random number generators."""
        with torch._C.DisableTorchFunction():
            return [x for x in self._saved if not x.is_intact()]

    def restore(self, only: Iterable[Saved] | None = None) -> None:
        with torch._C.DisableTorchFunction():
            for saved in [*self._saved, *self._generators] if only is None else only:
                if not saved.is_intact():
                    saved.restore()

    def _visit(self, x: Any) -> Iterator[Any]:
        """Saves the state of `x` itself, and gives the objects that it refers to."""
        kind, numpy = type(x), sys.modules.get("numpy")
        if kind is types.FunctionType:
            yield from self._visit_function(x)
        elif kind is types.MethodType:
            yield from (x.__func__, x.__self__)
        elif kind is types.BuiltinMethodType:
            yield x.__self__
        elif kind is functools.partial:
            yield from (x.func, x.args, x.keywords)
        elif kind in (classmethod, staticmethod):
            yield x.__func__
        elif kind is property:
            yield from (x.fget, x.fset)
        elif kind is types.CellType:
            yield from self._visit_attributes(x, ["cell_contents"])
        elif kind is torch.UntypedStorage:
            self._saved.append(_save_storage(x))
        elif kind is torch.Generator:
            self._generators.append(_save_generator(x))
        elif kind is random.Random:
            self._generators.append(_save_value(x.getstate, x.setstate))
        elif numpy and kind in (numpy.random.Generator, numpy.random.RandomState):
            self._generators.append(_save_numpy_generator(x))
        elif numpy and kind is numpy.ndarray and x.flags.writeable and not x.dtype.hasobject:
            before = x.copy()
            self._saved.append(
                Saved(lambda: x.tobytes() == before.tobytes(), lambda: numpy.copyto(x, before))
            )
        elif issubclass(kind, type):
            if _is_users(sys.modules.get(x.__module__)):
                yield from (*x.__bases__, *self._visit_attributes(x, list(vars(x))))
        else:
            yield from self._visit_instance(x)

    def _visit_attributes(self, x: Any, names: Iterable[str]) -> Iterator[Any]:
        for name in names:
            self._saved.append(_save_attribute(x, name))
            yield _get_attribute(x, name)

    def _visit_function(self, function: types.FunctionType) -> Iterator[Any]:
        if not _is_internal(function.__module__):
            yield from (function.__defaults__, function.__kwdefaults__, vars(function))
            yield function.__closure__
        yield vars(function).get("__wrapped__")
        file = function.__code__.co_filename
        if file.startswith(_LIBRARIES) or _is_internal(function.__module__):
            return
        names, scopes = _list_names(function.__code__), [function.__globals__]
        for scope in scopes:
            for name in names:
                self._saved.append(_save_global(scope, name))
                yield (value := scope.get(name))
                is_new = type(value) is types.ModuleType and not any(
                    vars(value) is x for x in scopes
                )
                if is_new and _is_users(value):
                    scopes.append(vars(value))

    def _visit_instance(self, x: Any) -> Iterator[Any]:
        kind = type(x)
        if issubclass(kind, _CONTAINERS):
            self._saved.append(_save_items(x))
        if issubclass(kind, (*_CONTAINERS, tuple)):
            yield from list(dict.values(x) if isinstance(x, dict) else x)
        stateful = (torch.Tensor, torch.nn.Module, torch.optim.Optimizer, types.SimpleNamespace)
        if issubclass(kind, types.ModuleType) or (
            _is_internal(kind.__module__) and not issubclass(kind, stateful)
        ):
            return
        slots = [
            name
            for base in kind.__mro__
            for name, member in vars(base).items()
            if type(member) is types.MemberDescriptorType and "__slots__" in vars(base)
        ]
        # A lazy module changes its class, and that of its parameters.
        yield from self._visit_attributes(x, ["__class__", *slots])
        yield _get_attribute(x, "__dict__")
        if issubclass(kind, torch.Tensor):
            yield from self._visit_tensor(x)

    def _visit_tensor(self, x: torch.Tensor) -> Iterator[Any]:
        is_wrapper = type(x).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        if torch._C._has_storage(x) and not (is_wrapper or x.is_meta or x.is_nested):
            self._saved += _save_tensor(x)
            yield x.untyped_storage()
        if x.is_leaf or x.retains_grad:
            yield from self._visit_attributes(x, ["grad"])


def _save_numpy_generator(x: Any) -> Saved:
    bits = x._bit_generator
    before = bits.state
    return Saved(lambda: False, lambda: setattr(bits, "state", before))
