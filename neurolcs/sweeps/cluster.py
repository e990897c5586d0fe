"""The workers of a Dask cluster, as an executor."""

import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import Any

from neurolcs.sweeps.sources import Source

_CONNECT_SECONDS = 10


class ClusterWorkers(Executor):
    """Dask's own executor, but for sending each `Source` to the cluster only once.

    A source goes as a task, which the scheduler keeps. Scattered data would be lost with a worker.
    """

    def __init__(self, client: Any) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._sent: dict[Source, Any] = {}

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        shared = [self._send(value) if isinstance(value, Source) else value for value in args]
        future: Future[Any] = self._executor.submit(fn, *shared, **kwargs)
        return future

    def _send(self, source: Source) -> Any:
        if source not in self._sent:
            with warnings.catch_warnings():  # its advice is to read the data from a shared disk
                warnings.filterwarnings("ignore", "Sending large graph")
                self._sent[source] = self._client.submit(_keep, source, pure=False)
        return self._sent[source]


@contextmanager
def cluster_workers(address: str, report: Callable[[str], None]) -> Iterator[Executor]:
    """Connect to a scheduler. Leaving the block cancels the unfinished runs, and no others'."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a scheduler needs Dask: pip install 'neurolcs[dask]'") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"no Dask scheduler answers at {address}: {error}") from None

    def note(event: tuple[float, dict[str, Any]]) -> None:
        if event[1].get("action") == "remove-worker":
            report(f"Lost the worker at {event[1]['worker']}. Its runs go to the others, if any.")

    with client:
        client.subscribe_topic("all", note)
        if not client.nthreads():
            report(f"The scheduler at {address} has no workers yet. Waiting for one.")
        yield ClusterWorkers(client)


def _keep(source: Source) -> Source:
    return source
