"""Batches of fits through the shared runner, within a memory budget and open to Ctrl-C."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from .._compute.lanes import LANES
from .._compute.runner import count_workers, run
from .entries import Entries

Result = TypeVar("Result")

_BUDGET = 1.5e9  # bytes for the batches that are under way together


def run_batches(
    task: Callable[[Any, Callable[[], bool]], Result],
    items: Sequence[Any],
    entries: Entries,
    largest_k: int,
    n_jobs: int | None,
    description: str,
) -> Iterator[Result]:
    """Yield `task(item, cancelled)` in order. A batch can last minutes, so it asks `cancelled()` at every step."""
    batch_bytes = 4 * sum(entries.shape) * largest_k * LANES * 4
    n_workers = min(count_workers(n_jobs), max(1, int(_BUDGET / batch_bytes)))
    ended: list[bool] = []
    try:
        yield from run(partial(_call, task, ended), items, n_jobs=n_workers, description=description)
    finally:
        ended.append(True)


def _call(task: Callable[[Any, Callable[[], bool]], Result], ended: list[bool], item: Any) -> Result:
    return task(item, lambda: bool(ended))
