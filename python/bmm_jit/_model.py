"""An exported model, which is called as the model was."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from bmm_jit import _frameworks, _native
from bmm_jit.errors import ArgumentError


class Results(tuple[Any, ...]):
    """A model's results, which also go by their names, as attributes or as keys."""

    names: tuple[str, ...] = ()

    def __getitem__(self, key: Any) -> Any:
        return (
            dict(zip(self.names, self, strict=True))[key]
            if isinstance(key, str)
            else super().__getitem__(key)
        )

    def __getattr__(self, name: str) -> Any:
        if name not in self.names:
            raise AttributeError(f"there is no result {name!r}, but only {', '.join(self.names)}")
        return self[name]


def _flatten(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The leaves, with the names that PyTorch gives them."""
    if not isinstance(value, Mapping | list | tuple):
        yield name, value
        return
    for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from _flatten(f"{name}_{key}".lower(), item)


def _make_dense(x: Any) -> Any:
    if hasattr(x, "contiguous"):
        return x.contiguous()
    return x if getattr(getattr(x, "flags", None), "c_contiguous", True) else x.copy(order="C")


class Model:
    """What `load` gives for a file that `export` wrote."""

    def __init__(self, native: _native.Program, description: dict[str, Any]) -> None:
        notes = json.loads(description["notes"] or "{}")
        self._native = native
        self.input_names: tuple[str, ...] = tuple(description["inputs"])
        self._parameters: list[str] = notes.get("parameters", self.input_names)
        self._constants: dict[str, Any] = notes.get("constants", {})
        self._unsigned: list[bool] = notes.get("unsigned", [False] * len(description["results"]))
        self._single: bool = notes.get("single", False)
        self.result_names: tuple[str, ...] = tuple(description["results"][: len(self._unsigned)])
        self._written = {index for index in native.tied_arguments if index >= 0}

    def _bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> list[Any]:
        ordered = [x for _, x in _flatten("", arguments)]
        named = [leaf for each in keywords.items() for leaf in _flatten(*each)]
        given = dict(zip(self._parameters, ordered, strict=False)) | dict(named)
        if len(given) != len(ordered) + len(named) or {*given, *self._constants} != {
            *self._parameters
        }:
            raise ArgumentError(f"the model takes {', '.join(self._parameters)}, once each")
        for name, value in self._constants.items():
            if type(given.get(name, value)) is not type(value) or given.get(name, value) != value:
                raise ArgumentError(f"the model was exported for {name}={value!r}")
        return [given[name] for name in self.input_names]

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Runs on the device of the inputs. Returns a tensor, or a tuple that knows their names."""
        inputs = self._bind(arguments, keywords)
        tensors = tuple(
            x if index in self._written else _make_dense(x) for index, x in enumerate(inputs)
        )
        framework = _frameworks.find(tensors)
        for index in self._written:
            _frameworks.claim(tensors[index])
        results = Results(
            x.view(getattr(framework.module, f"uint{8 * x.itemsize}")) if unsigned else x
            for x, unsigned in zip(
                self._native.run(tensors, framework), self._unsigned, strict=False
            )
        )
        results.names = self.result_names
        return results[0] if self._single else results
