"""Where cells run: in this process, or on the workers of a Dask cluster."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twoviews.core.errors import InputError, listing
from twoviews.studies.sweep.cells import Cell
from twoviews.studies.sweep.timing import Pace, pace_of
from twoviews.studies.sweep.work import attempt, reason

Outcomes = Iterator[tuple[Cell, str | None]]  # each cell as it ends, and why it failed

_POLL = 0.2  # seconds


@dataclass
class Workers:
    """This process alone."""

    device: str

    def count(self) -> int:
        return 1

    def pace(self, cell: Cell) -> Pace | None:
        return pace_of(cell, self.device)

    def check_shared(self, path: Path) -> None:
        pass

    def run(self, cells: Sequence[Cell]) -> Outcomes:
        for cell in cells:
            yield cell, attempt(cell, self.device)


@dataclass
class Cluster(Workers):
    """Each worker gets one cell at a time, however many threads it has. Workers may come and go."""

    client: Any

    def count(self) -> int:
        return max(1, len(self.client.nthreads()))

    def pace(self, cell: Cell) -> Pace | None:
        try:
            return self._submit(pace_of, cell).result()
        except InputError as error:
            raise InputError(f"On a worker: {error}") from error
        except Exception:  # the trial killed its workers
            return None

    def check_shared(self, path: Path) -> None:
        if blind := [worker for worker, seen in self.client.run(path.exists).items() if not seen]:
            raise InputError(
                f"The workers at {listing(blind, 4)} do not see {path}. Put the images and the cells on a file system "
                "that they share with this machine, under the same paths."
            )

    def run(self, cells: Sequence[Cell]) -> Outcomes:
        waiting, running = deque(cells), dict[Any, tuple[str, Cell]]()
        while waiting or running:
            idle = sorted(set(self.client.nthreads()) - {worker for worker, _ in running.values()})
            for worker in idle[: len(waiting)]:
                cell = waiting.popleft()
                running[self._submit(attempt, cell, workers=[worker], allow_other_workers=True)] = worker, cell
            time.sleep(_POLL)
            for future in [future for future in running if future.done()]:
                try:
                    failure = future.result()
                except Exception as error:  # such as a cell that kills each worker that tries it
                    failure = reason(error)
                yield running.pop(future)[1], failure

    def _submit(self, function: Callable[[Cell, str], Any], cell: Cell, **where: Any) -> Any:
        return self.client.submit(function, cell, self.device, pure=False, **where)
