"""Saving to HDF5 so that a full disk or Ctrl-C ends in one exception.

HDF5 does not recover from a failed write: each open object fails again as it is closed, and the process may crash.
And h5py runs Python callbacks all the while, in which a `KeyboardInterrupt` is printed and lost. So HDF5 is never told
of a failure, and works in a thread, which signals do not reach. The work stops before the next array.
"""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from io import FileIO
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from anndata import AnnData

#: Only an array's values come in larger pieces, and HDF5 does not read those back.
_LARGEST_KEPT_BYTES = 2**26


class _QuietFile(FileIO):
    """A file that keeps its `failure` to itself, and from then on holds in memory what HDF5 may read back."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.failure: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        while rest and self.failure is None:
            rest = rest[self._attempt(super().write, rest) :]
        if 0 < len(rest) <= _LARGEST_KEPT_BYTES:
            self._unwritten.append((self.tell(), bytes(rest)))
        return len(data)

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        start = self.tell()
        target[:] = self.read(len(target)).ljust(len(target), b"\0")
        for at, piece in self._unwritten:
            low = max(at, start)
            high = min(at + len(piece), start + len(target))
            if low < high:
                target[low - start : high - start] = piece[low - at : high - at]
        return len(target)

    def truncate(self, size: int | None = None) -> int:
        return self._attempt(super().truncate, size)

    def _attempt(self, action: Callable[[Any], int], argument: Any) -> int:
        try:
            return action(argument)
        except OSError as error:
            self.failure = self.failure or error.with_traceback(None)
            return 0


def save(adata: AnnData, path: Path, compression: str | None) -> None:
    """Write `adata` as an h5ad file."""
    abandoned = Event()
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(_save, adata, path, compression, abandoned).result()
        finally:
            abandoned.set()


def _save(adata: AnnData, path: Path, compression: str | None, abandoned: Event) -> None:
    import anndata
    import h5py
    from anndata.experimental import write_dispatched

    def write_entry(write: Callable[..., None], group: Any, key: str, entry: Any, **options: Any) -> None:
        if file.failure is not None or abandoned.is_set():
            raise file.failure or InterruptedError
        if entry is not None:  # a missing `raw` would be stored in a form that old versions cannot read
            write(group, key, entry, dataset_kwargs=options["dataset_kwargs"])

    with (
        _QuietFile(path) as file,
        h5py.File(file, "w") as store,
        anndata.settings.override(allow_write_nullable_strings=False),
    ):
        write_dispatched(store, "/", adata, write_entry, dataset_kwargs={"compression": compression})
    if file.failure is not None:
        raise file.failure
