"""Workers on a Dask cluster."""

import functools
import pickle
import time
from concurrent.futures import BrokenExecutor, Future
from typing import Any

from tetrasim.errors import NotInstalledError, WorkerError
from tetrasim.workers.pools import Work, timed

INSTALL = 'pip install "dask[distributed]" (the extra dask)'
_RECOUNT_SECONDS = 2

_restore = functools.lru_cache(maxsize=4)(pickle.loads)  # our own bytes, once in each worker


def _run_batch(work: bytes, batch: bytes) -> tuple[list[Any], float]:
    return timed(_restore(work), pickle.loads(batch))


class DaskPool:
    """The workers of a scheduler, however many it has at the moment."""

    def __init__(self, work: Work, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise NotInstalledError(f"Dask is not installed; {INSTALL}") from None
        try:
            self._client = Client(address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise WorkerError(f"{address}: no Dask scheduler answers: {error}") from None
        self._work = pickle.dumps(work)
        self._size = 1
        self._counted = -_RECOUNT_SECONDS - 1.0

    @property
    def size(self) -> int:
        if time.monotonic() - self._counted > _RECOUNT_SECONDS:
            self._size = max(1, sum(self._client.nthreads().values()))
            self._counted = time.monotonic()
        return 2 * self._size  # a longer queue, since messages take longer

    def submit(self, batch: list[Any]) -> Future[tuple[list[Any], float]]:
        from distributed import KilledWorker

        outcome: Future[tuple[list[Any], float]] = Future()

        def finish(task: Any) -> None:
            try:
                outcome.set_result(task.result())
            except KilledWorker:  # Dask has already tried it on other workers
                outcome.set_exception(BrokenExecutor())
            except BaseException as error:
                lost = WorkerError("the Dask scheduler is gone; run again to resume")
                outcome.set_exception(lost if task.status != "error" else error)

        # As bytes, or Dask would search the batch for tasks of its own.
        self._client.submit(
            _run_batch, self._work, pickle.dumps(batch), pure=False
        ).add_done_callback(finish)
        return outcome

    def close(self) -> None:
        self._client.close()
