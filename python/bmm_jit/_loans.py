"""Arguments on a GPU that belong to another library than the one whose stream a call runs on.

A library frees and reuses memory in the order of its own streams, and knows nothing of a
kernel that waits in another one's. So such tensors are kept until the kernels have run.
"""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from bmm_jit import _frameworks, _native
from bmm_jit._workers import Workers

# A tensor, the DLPack capsule that pins its memory, and its bytes.
Loan = tuple[Any, object, int]

# A host that runs far ahead of the GPU would fill it with temporaries. Past both of these
# bounds it waits for its oldest call, while the later ones keep the GPU busy.
_MAX_BYTES, _MIN_CALLS = 1 << 30, 2

_returner = Workers(1)


class _Debts(threading.local):
    """The calls of one thread that may still hold loans, with their bytes."""

    def __init__(self) -> None:
        self._calls: deque[tuple[Future[None], int]] = deque()
        self._bytes = 0

    def add(self, returned: Future[None], size: int) -> None:
        calls = self._calls
        calls.append((returned, size))
        self._bytes += size
        while calls and (
            calls[0][0].done() or (self._bytes > _MAX_BYTES and len(calls) > _MIN_CALLS)
        ):
            oldest, size = calls.popleft()
            self._bytes -= size
            oldest.result()


_debts = _Debts()


def keep(loans: Sequence[Loan], gpu: int, stream: int) -> None:
    """Until the work on `stream` has run, nothing frees `loans`, and their owners wait to write."""
    owners = {_frameworks.get_owners_stream(tensor, gpu) for tensor, _, _ in loans}
    event = _native.record_event(gpu, stream, [x for x in owners if x is not None])
    if not event:  # As with any argument of a CUDA graph, the caller keeps them.
        return
    pending = [(event, loans)]

    def give_back() -> None:
        if pending:
            event, _held = pending.pop()
            _native.finish_event(event)

    _debts.add(_returner.submit(give_back), sum(size for _, _, size in loans))
