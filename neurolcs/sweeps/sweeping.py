"""A sweep from start to end: plan, skip what is finished, run the rest, and tabulate."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, Executor, as_completed
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from joblib.externals import loky

from neurolcs import __version__
from neurolcs.data.names import counted
from neurolcs.estimators.checks import check_choice, check_number
from neurolcs.memory import free_host_memory
from neurolcs.sweeps.cluster import cluster_workers
from neurolcs.sweeps.grid import expand
from neurolcs.sweeps.hparams import write_hparams
from neurolcs.sweeps.local import local_workers
from neurolcs.sweeps.plan import Run, plan
from neurolcs.sweeps.results import SweepResult, tabulate, write_tables
from neurolcs.sweeps.store import Stored, claim_sweep, store
from neurolcs.sweeps.work import Failed, Finished, perform

MAX_WORKERS = 256
_WORKER_BYTES = 10**9  # set aside for each local worker, unless their number is given


def sweep(
    settings: Mapping[str, Any] | None = None,
    grid: Mapping[str, Iterable[Any]] | None = None,
    *,
    cases: Mapping[str, Mapping[str, Any]] | None = None,
    seeds: int | Iterable[int] = 1,
    out: str | os.PathLike[str],
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "auto",
    relative_to: str | os.PathLike[str] = ".",
    report: Callable[[str], None] = lambda line: None,
) -> SweepResult:
    """Run every case with every combination of the grid's values, once for each seed.

    Runs that are finished in `out` are skipped. One that fails is listed in the result's
    `failures`, and stops no other. docs/sweeps.md lists the settings.

    Parameters
    ----------
    settings : dict
        What all runs share: the data, the model and its parameters.
    grid : dict of lists
        The settings to vary.
    cases : dict of dicts
        Named changes to `settings`, for set-ups that make no grid.
    seeds : int or list of int
        How many, from 0, or which.
    out : path
        The sweep's folder. It gets a run folder for each run.
    workers : int, optional
        Local processes. By default one for each GPU, or else for each core.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers are used in place of local ones.
    device : {"auto", "cpu"}
        "auto" gives each worker a GPU, if its machine has any, for YCSAE's runs.
    relative_to : path
        The folder that the settings' paths start from.
    report : callable
        Gets a line of text as each run ends.
    """
    check_number("workers", workers, 1, MAX_WORKERS, integer=True, also=[None])
    check_choice("device", device, ("auto", "cpu"))
    if workers is not None and scheduler is not None:
        raise ValueError("workers counts local processes, so it can't go with a scheduler")
    runs, folder = plan(*expand(settings, grid, cases, seeds), Path(relative_to)), Path(out)
    with claim_sweep(folder) as stored:
        distinct = {run.key: run for run in runs}
        waiting = [run for key, run in distinct.items() if key not in stored]
        n_skipped = len(distinct) - len(waiting)
        report(f"{counted(len(distinct), 'run')}, {n_skipped:,} of them finished already")
        failed: dict[str, Failed] = {}
        if waiting:
            with _executor(waiting, workers, scheduler, device, report) as executor:
                ends = _outcomes(executor, waiting, device)
                for count, (run, end) in enumerate(ends, n_skipped + 1):
                    if isinstance(end, Failed):
                        failed[run.key], news = end, f"failed: {end.reason}"
                    else:
                        stored[run.key] = store(folder, run, end)
                        news = f"finished in {end.figures['seconds']:.1f} s"
                    report(f"[{count}/{len(distinct)}] {run}: {news}")
        outcomes: dict[str, Stored | Failed] = {**stored, **failed}
        result = tabulate(runs, outcomes)
        write_tables(folder, result, {str(distinct[key]): end for key, end in failed.items()})
        write_hparams(folder, runs, stored)
    return result


def _executor(
    runs: list[Run],
    workers: int | None,
    scheduler: str | None,
    device: str,
    report: Callable[[str], None],
) -> AbstractContextManager[Executor]:
    if scheduler is not None:
        return cluster_workers(scheduler, report)
    if workers is None:
        neural = any(run.n_steps is None for run in runs)
        n_gpus = torch.cuda.device_count() if neural and device == "auto" else 0
        workers = n_gpus or min(loky.cpu_count(), max(1, free_host_memory() // _WORKER_BYTES))
    return local_workers(min(workers, len(runs)))


def _outcomes(
    executor: Executor, runs: list[Run], device: str
) -> Iterator[tuple[Run, Finished | Failed]]:
    """Each run with its outcome, as they end. An outcome is let go once it has been yielded."""
    futures = {
        executor.submit(perform, run.model, run.n_steps, run.source, device, __version__): run
        for run in runs
    }
    for future in as_completed(futures):
        try:
            end = future.result()
        except CancelledError:
            end = Failed.of(ValueError("the scheduler cancelled it, or can no longer be reached"))
        except Exception as error:  # its worker died
            end = Failed.of(error)
        yield futures.pop(future), end
