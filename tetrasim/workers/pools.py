"""Spreading many small tasks over worker processes."""

import functools
import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import closing, contextmanager
from typing import Any, Protocol

from threadpoolctl import threadpool_limits

from tetrasim.errors import WorkerError

Work = Callable[[list[Any]], list[Any]]  # a batch of tasks in, a result for each out

_BATCH_SECONDS = 0.1  # long beside the cost of a message, short beside a job
_MAX_BATCH = 256
_work: Work


def core_count() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool(Protocol):
    """Workers that all hold the same `Work`. A future fails with `BrokenExecutor` if one dies."""

    @property
    def size(self) -> int: ...

    def submit(self, batch: list[Any]) -> Future[tuple[list[Any], float]]: ...

    def close(self) -> None: ...


def timed(work: Work, batch: list[Any]) -> tuple[list[Any], float]:
    """A batch's results, and the seconds that they took."""
    start = time.perf_counter()
    return work(batch), time.perf_counter() - start


def _start_worker(work: Work) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    parent: Any = multiprocessing.parent_process()
    parent.join()
    os._exit(1)


def _run_batch(batch: list[Any]) -> tuple[list[Any], float]:
    return timed(_work, batch)


@contextmanager
def _without_main_script(start_method: str) -> Iterator[None]:
    """A spawned worker would first run the caller's script, and start the job again from within."""
    script = sys.modules["__main__"]
    if start_method == "spawn":
        sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


class _Starter:
    """A multiprocessing context that remembers its processes, which an executor keeps to itself."""

    def __init__(self, start_method: str) -> None:
        self._context: Any = multiprocessing.get_context(start_method)
        self.processes: list[Any] = []

    def Process(self, *arguments: Any, **keywords: Any) -> Any:
        self.processes.append(self._context.Process(*arguments, **keywords))
        return self.processes[-1]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


class LocalPool:
    """Processes on this machine, each with one BLAS thread, that end when their parent does."""

    def __init__(self, work: Work, size: int) -> None:
        self._work, self.size = work, size
        self._limits = threadpool_limits(1)  # forked workers inherit it
        # Forked workers have the compiled code already. Elsewhere forking is not safe.
        self._context: Any = _Starter("fork" if sys.platform == "linux" else "spawn")
        self._executor = self._start()

    def _start(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(self.size, self._context, _start_worker, (self._work,))

    def submit(self, batch: list[Any]) -> Future[tuple[list[Any], float]]:
        with _without_main_script(self._context.get_start_method()):
            try:
                return self._executor.submit(_run_batch, batch)
            except BrokenExecutor:
                self._executor.shutdown()
                self._executor = self._start()
                return self._executor.submit(_run_batch, batch)

    def close(self) -> None:
        # Whatever is still running has no one waiting for it, and may take minutes.
        for process in self._context.processes:
            if process.pid:  # it has none if it could not be started
                process.kill()
        self._executor.shutdown(cancel_futures=True)
        self._limits.restore_original_limits()


def spread(
    pool: Pool, tasks: Iterable[Any], on_death: Callable[[Any], Any], most: int = _MAX_BATCH
) -> Iterator[list[tuple[Any, Any]]]:
    """Batches of at `most` so many (task, result) as they finish. `tasks` is read only a little ahead.

    When a worker dies, the tasks that were under way are tried one at a time. One that kills its
    worker again gets the result `on_death(task)`.
    """
    remaining, batch_size = iter(tasks), 1
    running: dict[Future[Any], list[Any]] = {}
    suspects: list[Any] = []
    while True:
        while not suspects and len(running) < 2 * pool.size + 1:
            if not (batch := list(itertools.islice(remaining, batch_size))):
                break
            running[pool.submit(batch)] = batch
        if running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                batch = running.pop(future)
                if isinstance(future.exception(), BrokenExecutor):
                    suspects += batch
                    continue
                results, seconds = future.result()
                fitting = int(len(batch) * _BATCH_SECONDS / max(seconds, 1e-6))
                batch_size = max(1, min(fitting, 2 * batch_size, most))
                yield list(zip(batch, results, strict=True))
        elif suspects:
            task = suspects.pop()
            future = pool.submit([task])
            died = isinstance(future.exception(), BrokenExecutor)
            yield [(task, on_death(task) if died else future.result()[0][0])]
        else:
            return


def _each(function: Callable[[Any], Any], batch: list[tuple[int, Any]]) -> list[Any]:
    return [function(task) for _, task in batch]


def _give_up(_: Any) -> None:
    raise WorkerError("a worker died twice on the same work, perhaps for lack of memory")


def in_order(
    function: Callable[[Any], Any], tasks: Sequence[Any], jobs: int
) -> Iterator[tuple[Any, Any]]:
    """Each task with its result, in the order of the tasks. One job runs in this process."""
    if min(jobs, len(tasks)) <= 1:
        yield from ((task, function(task)) for task in tasks)
        return
    waiting, following = dict[int, Any](), 0
    with closing(LocalPool(functools.partial(_each, function), min(jobs, len(tasks)))) as pool:
        for batch in spread(pool, enumerate(tasks), _give_up):
            waiting |= {number: result for (number, _), result in batch}
            while following in waiting:
                yield tasks[following], waiting.pop(following)
                following += 1
