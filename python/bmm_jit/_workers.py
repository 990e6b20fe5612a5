"""Threads that work in the background."""

import os
import threading
from collections.abc import Callable
from concurrent import futures


class Workers:
    """A pool of threads. A fork waits for them, so that its child finds no lock held."""

    def __init__(self, count: int | None = None) -> None:
        self._count = count
        self._pool: futures.Executor | None = None
        self._lock = threading.Lock()
        unlock = self._lock.release
        os.register_at_fork(before=self._stop, after_in_parent=unlock, after_in_child=unlock)

    def _stop(self) -> None:
        self._lock.acquire()
        if self._pool:
            self._pool.shutdown()
        self._pool = None

    def submit(self, job: Callable[[], None]) -> futures.Future[None]:
        """Once the main thread has returned, Python has no pools, and the caller does `job`."""
        try:
            with self._lock:
                count = self._count or len(os.sched_getaffinity(0))
                self._pool = self._pool or futures.ThreadPoolExecutor(count, "bmm_jit")
                return self._pool.submit(job)
        except RuntimeError:
            pass
        done: futures.Future[None] = futures.Future()
        try:
            job()
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)
        return done
