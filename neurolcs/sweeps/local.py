"""Worker processes on this machine, of which any can die without harm to the others."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import psutil
from joblib.externals import loky

from neurolcs.sweeps.gpus import keep_locks_in

_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class WorkerDied(Exception):
    """A worker's process ended in the middle of a run."""


class LocalWorkers(Executor):
    """A pool of one process for each worker, because a death breaks the whole of a pool.

    The pools are loky's, which need no `if __name__ == "__main__"` in the caller's script.
    """

    def __init__(self, n_workers: int, scratch: str) -> None:
        threads = os.environ.get("OMP_NUM_THREADS", str(max(1, loky.cpu_count() // n_workers)))
        self._environment = {name: os.environ.get(name, threads) for name in _THREAD_COUNTS}
        self._scratch = scratch
        self._threads = ThreadPoolExecutor(n_workers)
        self._pools: dict[int, Any] = {}  # by thread
        self._lock, self._closed = threading.Lock(), False

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return self._threads.submit(self._call, fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """With `cancel_futures`, the calls in progress are ended too."""
        self._threads.shutdown(wait=not cancel_futures, cancel_futures=cancel_futures)
        with self._lock:
            self._closed = True
        for pool in list(self._pools.values()):
            pool.shutdown(kill_workers=True)
        self._threads.shutdown(wait=wait)

    def _call(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        thread = threading.get_ident()
        try:
            with self._lock:
                if self._closed:
                    raise RuntimeError("the workers have been shut down")
                if thread not in self._pools:
                    self._pools[thread] = loky.ProcessPoolExecutor(
                        1,
                        initializer=_serve,
                        initargs=(os.getpid(), self._scratch, tempfile.gettempdir()),
                        env=self._environment,
                    )
                future = self._pools[thread].submit(fn, *args, **kwargs)
            return future.result()
        except loky.BrokenProcessPool as error:
            self._pools.pop(thread).shutdown()
            raise WorkerDied("its process was killed, ran out of memory or crashed") from error


@contextmanager
def local_workers(n_workers: int) -> Iterator[Executor]:
    """Workers that leave no process or file behind, however the block ends."""
    with tempfile.TemporaryDirectory(prefix="neurolcs-sweep-") as scratch:
        workers = LocalWorkers(n_workers, scratch)
        try:
            yield workers
        finally:
            workers.shutdown(cancel_futures=True)


def _serve(parent: int, scratch: str, shared: str) -> None:
    """Start a worker: Ctrl-C is its parent's to handle, and it ends when its parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    keep_locks_in(shared)
    tempfile.tempdir = scratch

    def follow_parent() -> None:
        while psutil.Process().ppid() == parent:
            threading.Event().wait(0.5)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
