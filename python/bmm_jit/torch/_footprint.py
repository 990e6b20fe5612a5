"""Ends a region early if it would need more memory than eager does at its peak.

Eager frees each tensor after its last reader. A native call holds its inputs, its results and its
workspace all at once, and PyTorch's ops that do not need it have run before it:

    eager    cast1 mm1 cast2 mm2 cast3 mm3        one cast at a time
    whole    cast1 cast2 cast3 [mm1 mm2 mm3]      all of them
    cut      cast1 [mm1] cast2 [mm2] cast3 [mm3]  one at a time
"""

import bisect
import itertools
import weakref
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch import fx

from bmm_jit.torch._ops import get_base
from bmm_jit.torch._rule import Kind
from bmm_jit.torch._values import guess, is_part, value_of

# What a region may add to eager's peak: a share of it, or so little that it is not worth a call.
_SHARE, _NEGLIGIBLE_BYTES = 0.05, 64 << 10

# Each of these starts a kernel, which the pointwise ops after it join.
_LEADERS = (Kind.PRODUCT, Kind.REDUCTION, Kind.COMPOSITE)

# So many products of one lhs may share an epilogue.
_MAX_SIBLINGS = 4

# The fake storages of forward graphs' inputs. A backward graph gets views of some of them.
_callers_storages: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()


def _count_bytes(node: fx.Node, *, large: bool) -> int:
    value = value_of(node)
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.is_nested:
        return 0
    # A dynamic size may come to dwarf the fixed ones.
    return max(guess(value.numel(), large=large), 0) * value.itemsize


def _find_callers_inputs(nodes: Sequence[fx.Node]) -> set[fx.Node]:
    """The inputs that outlive the graph. A backward one is the last to need its saved tensors."""
    inputs = [x for x in nodes if x.op in ("placeholder", "get_attr")]
    values = {x: value_of(x) for x in inputs if _count_bytes(x, large=False)}
    storages = {x: value.untyped_storage() for x, value in values.items()}
    if not any(x.name.startswith("tangents") for x in inputs):
        _callers_storages.update(storages.values())
        return set(inputs)
    return {
        x
        for x, storage in storages.items()
        if storage in _callers_storages or x.name.startswith(("primals", "tangents"))
    }


def _add_up(spans: Iterable[tuple[int, int, int]], length: int) -> list[int]:
    """The bytes that live at each time, given the first time, last time and bytes of each span."""
    changes = [0] * (length + 1)
    for first, last, size in spans:
        changes[first] += size
        changes[last + 1] -= size
    return list(itertools.accumulate(changes[:length]))


@dataclass(eq=False)
class _Buffer:
    """A tensor with its views. Times are positions in the graph."""

    born: int
    sizes: tuple[int, ...]
    """Its bytes, for each set of dynamic sizes that we reckon with."""
    readers: list[int] = field(default_factory=list)

    @property
    def last(self) -> int:
        return self.readers[-1] if self.readers else self.born


class Footprint:
    def __init__(self, nodes: Sequence[fx.Node], kinds: Mapping[fx.Node, Kind | str]) -> None:
        self._nodes, self._kinds = nodes, [kinds[node] for node in nodes]
        self._made: dict[int, _Buffer] = {}
        self._read: list[set[_Buffer]] = []
        buffers: dict[fx.Node, _Buffer] = {}
        callers = _find_callers_inputs(nodes)
        for time, node in enumerate(nodes):
            self._read.append({buffers[x] for x in node.all_input_nodes if x in buffers})
            for buffer in self._read[-1]:
                buffer.readers.append(time)
            if base := get_base(node):
                if base in buffers:
                    buffers[node] = buffers[base]
            elif node not in callers and kinds[node] != Kind.FILL:
                sizes = tuple(_count_bytes(node, large=large) for large in (False, True))
                if any(sizes):
                    buffers[node] = self._made[time] = _Buffer(time, sizes)

        made, held = self._made.values(), self._find_held_arguments()
        # Before each time: the bytes that ops have made for ops that are still to come.
        spans = (
            (
                x.born + 1,
                max((t for t in x.readers if t + 1 < len(nodes)), default=x.born),
                x.sizes[0],
            )
            for x in made
            if nodes[x.born].op != "placeholder"
        )
        self._passed_on = _add_up(spans, len(nodes))
        self._live, self._budgets = [], []
        for case in (0, 1):
            self._live.append(_add_up(((x.born, x.last, x.sizes[case]) for x in made), len(nodes)))
            spans = ((x.born, max(x.last, held.get(x, 0)), x.sizes[case]) for x in made)
            peak = max(_add_up(spans, len(nodes)))
            self._budgets.append(peak + max(peak * _SHARE, _NEGLIGIBLE_BYTES))

    def _find_held_arguments(self) -> dict[_Buffer, int]:
        """In eager, what a module is called with lives until it returns."""
        if any(node.name.startswith("tangents") for node in self._nodes):
            return {}
        held: dict[_Buffer, int] = {}
        calls: dict[str, tuple[int, set[_Buffer]]] = {}
        for time, node in enumerate(self._nodes):
            modules = node.meta.get("nn_module_stack") or {}
            if node.op == "call_function" and not modules:  # A rewrite of ours has made it.
                continue
            for module in calls.keys() - modules.keys():
                held |= dict.fromkeys(calls.pop(module)[1], time - 1)
            for module in modules:
                start, arguments = calls.setdefault(module, (time, set()))
                arguments.update(x for x in self._read[time] if x.born < start)
        return held

    def find_end(self, members: Collection[int], end: int) -> int:
        """Where a region ends that has `members`, and would otherwise go on to `end`."""
        start = min(members)
        # The region makes the copies that it reads, and nobody else need make them.
        inside = {*members, *(x for x in range(start, end) if self._kinds[x] == Kind.COPY)}
        cuts = [x for x in range(start + 1, end) if x in self._made and not is_part(self._nodes[x])]
        seams = self._find_seams(sorted(inside), cuts)
        for ends in [*seams, end], [*cuts, end]:
            if count := self._count_fitting(inside, start, ends):
                best = min(reversed(ends[:count]), key=self._passed_on.__getitem__)
                return end if count == len(ends) else best
        return cuts[0] if cuts else end

    def _find_seams(self, ours: Sequence[int], cuts: Sequence[int]) -> list[int]:
        """The `cuts` that part no kernel, nor a product from its prologue."""
        kernels, _ = self._guess_kernels(ours)
        led = {kernels[x] for x in ours if self._kinds[x] in _LEADERS}

        def is_seam(cut: int) -> bool:
            place = bisect.bisect_left(ours, cut)
            if place == len(ours):
                return True
            before, after = kernels[ours[place - 1]], kernels[ours[place]]
            return before != after and before in led

        return list(filter(is_seam, cuts))

    def _count_fitting(self, inside: Collection[int], start: int, ends: Sequence[int]) -> int:
        def overflows(end: int) -> bool:
            return any(
                self._estimate(inside, start, end, case) > budget
                for case, budget in enumerate(self._budgets)
            )

        # An estimate takes as long as its region is, so the search starts with the short ones.
        bound = 1
        while bound < len(ends) and not overflows(ends[bound]):
            bound *= 2
        return bisect.bisect(ends, False, bound // 2, min(bound, len(ends)), key=overflows)

    def _estimate(self, inside: Collection[int], start: int, end: int, case: int) -> int:
        """The peak from `start` to `end`, if the ops `inside` are one call at the end."""
        ours = [x for x in range(start, end) if x in inside]
        inputs = {x for time in ours for x in self._read[time] if x.born not in inside}
        kernels, waiting = self._guess_kernels(ours)
        peak = live = self._live[case][start] - self._get_size(start, case)
        results, temporaries = 0, []
        for time in range(start, end):
            made = self._made.get(time)
            if time not in inside:
                live += self._get_size(time, case)
                peak = max(peak, live)
                dead = {x for x in (made, *self._read[time]) if x and x.last == time} - inputs
                live -= sum(x.sizes[case] for x in dead if x.born not in inside)
            elif made and made.last >= end:
                results += made.sizes[case]
            elif made:
                users = [kernels.get(x, kernels[time]) for x in (time, *made.readers)]
                first, last = min(users), max(users)
                if last > first or time in waiting:
                    temporaries.append((first, last, made.sizes[case]))
        return max(peak, live + results + max(_add_up(temporaries, len(ours) + 1)))

    def _guess_kernels(self, times: Sequence[int]) -> tuple[dict[int, int], set[int]]:
        """The number of each op's kernel, and the products that may wait for a sibling."""
        kernels: dict[int, int] = {}
        waiting: set[int] = set()
        siblings: dict[fx.Node, list[int]] = {}
        number, multiplies = 0, False
        for time in times:
            kind = self._kinds[time]
            read = {kernels.get(x.born) for x in self._read[time]}
            if kind == Kind.PRODUCT:
                others = siblings.setdefault(self._find_lhs(time), [])
                if len(others) == _MAX_SIBLINGS:
                    others.clear()
                waiting.update(others)
                others.append(time)
                if len(others) > 1:
                    kernels[time] = kernels[others[0]]
                    continue
                number, multiplies = number + 1, True
            elif multiplies and (kind in _LEADERS or number not in read):
                number, multiplies = number + 1, False
            kernels[time] = number
        return kernels, waiting

    def _find_lhs(self, time: int) -> fx.Node:
        node = self._nodes[time].all_input_nodes[-2:][0]
        while base := get_base(node):
            node = base
        return node

    def _get_size(self, time: int, case: int) -> int:
        return self._made[time].sizes[case] if time in self._made else 0
