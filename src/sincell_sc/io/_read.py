from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from .._checks import check_choice
from ._table import read_table
from ._tenx import is_matrix, read_h5, read_mtx

if TYPE_CHECKING:
    from anndata import AnnData

_ZARR_FILES = ("zarr.json", ".zgroup")
_MATRIX = "10x or bustools output"
_SPREADSHEET = "Save the sheet as 'CSV UTF-8'."
_R = "Save the counts in R with `write.csv`, or convert it to h5ad."
_REMEDIES = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), _SPREADSHEET),
    **dict.fromkeys((".rds", ".rda", ".rdata", ".h5seurat"), _R),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".tar.gz", ".h5ad.gz", ".h5.gz"), "Unpack it first."),
    ".loom": "Convert it to h5ad.",
}


def read(
    path: str | os.PathLike[str], *, cells: str | None = None, sep: str | None = None, decimal: str | None = None
) -> AnnData:
    """Read an h5ad file, a zarr store, 10x Genomics or bustools output, or a table of numbers.

    A table may be as spreadsheets and R save it. Where it could be read in two ways, a `ValueError` names the line and
    the option that decides.

    Parameters
    ----------
    path
        An `.h5ad` file; a zarr folder; a 10x `.h5` file, folder or `.mtx` file; or a UTF-8 text table,
        which may be compressed (`.gz`, `.bz2`, `.xz`).
    cells
        Whether a table's cells are its `"rows"` or its `"columns"`. It is needed where the names do not tell, and
        for a square `.mtx` file.
    sep
        The character between a table's fields. By default a tab, semicolon, comma, bar or space is found.
    decimal
        A table's decimal mark, `"."` or `","`; the other may then group thousands. By default it is found.

    Returns
    -------
    Annotated data in memory, with a row for each cell. A table's annotation and tallies are in `obs` and `var`.
    """
    check_choice("cells", cells, (None, "rows", "columns"))
    check_choice("decimal", decimal, (None, ".", ","))
    sep = "\t" if sep == "\\t" else sep  # as a shell passes it
    if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '"\r\n'):
        raise ValueError(f"sep={sep!r} cannot separate fields. Pass one character.")
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Check the path.")

    if (found := _reader(path, cells)) is None:
        return read_table(path, cells, sep, decimal)
    kind, reader = found
    if sep or decimal or (cells == "columns" and kind != _MATRIX):
        raise ValueError(f"{path} is {kind}, not a table. Leave out `cells`, `sep` and `decimal`.")
    try:
        return reader(path)
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # each library has its own types for a damaged file
        raise ValueError(f"{path} cannot be read as {kind}: {' '.join(str(error).split())}") from error


def is_zarr(path: Path) -> bool:
    """Say whether `path` is a zarr store."""
    return path.is_dir() and (path.suffix.lower() == ".zarr" or any((path / name).exists() for name in _ZARR_FILES))


def _reader(path: Path, cells: str | None) -> tuple[str, Callable[[Path], AnnData]] | None:
    """Return what `path` is and its reader, or None for a table."""
    import anndata

    name = path.name.lower()
    if is_zarr(path):
        return "a zarr store", anndata.read_zarr
    if path.is_dir() or is_matrix(path):
        return _MATRIX, partial(read_mtx, cells=cells)
    if name.endswith(".h5ad"):
        return "an h5ad file", anndata.read_h5ad
    if name.endswith((".h5", ".hdf5")):
        return "an HDF5 file", read_h5
    for ending, remedy in _REMEDIES.items():
        if name.endswith(ending):
            raise ValueError(f"{path} is a {ending} file, which cannot be read. {remedy}")
    return None
