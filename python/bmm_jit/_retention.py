"""Which entries a cache of sizes keeps."""

from collections import deque
from collections.abc import Hashable

_MAX_NEWCOMERS, _MAX_REGULARS = 512, 4096


class Retention:
    """A key that has not been seen before may never be seen again, so few of those are kept.

    Those that come back after they were dropped get more room. Plans follow the same rule.
    """

    def __init__(self) -> None:
        self._newcomers: deque[Hashable] = deque()
        self._regulars: deque[Hashable] = deque()
        self._dropped: set[int] = set()

    def admit(self, key: Hashable) -> list[Hashable]:
        """Notes a new entry, and gives the keys of those that must make room for it."""
        is_back = hash(key) in self._dropped
        queue = self._regulars if is_back else self._newcomers
        queue.append(key)
        if len(queue) <= (_MAX_REGULARS if is_back else _MAX_NEWCOMERS):
            return []
        if len(self._dropped) >= _MAX_REGULARS:
            self._dropped.clear()
        oldest = queue.popleft()
        self._dropped.add(hash(oldest))
        return [oldest]
