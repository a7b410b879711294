"""Text tables of cells and genes."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._matrix import is_counts
from ._annotation import annotate, name_rows
from ._layout import Layout, find_layout
from ._names import ONE_SAMPLE, check_names, find_cells, is_label, is_tally
from ._rows import read_rows

if TYPE_CHECKING:
    from anndata import AnnData

#: Largest table file, as it lies on disk.
MAX_BYTES = 20 * 10**9

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def read_table(path: Path, cells: str | None, sep: str | None, decimal: str | None) -> AnnData:
    """Read a table whose `cells` are "rows" or "columns", or as its names say."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES / 1e9:g} GB for a table. Convert it to h5ad.")
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            layout = find_layout(file, sep)
            check_names(layout.columns)
            file.seek(0)
            matrix, notes = read_rows(file, layout, decimal)
        if layout.has_header and not layout.before and not any(map(is_label, layout.after)):
            _check_first_column(layout.columns[0], matrix[:, 0].toarray())
        if layout.has_header:
            columns = pd.DataFrame(index=layout.columns)
        else:
            columns = _number_columns(layout, matrix, notes)
            notes.columns = ["gene_id", *(f"note_{number}" for number in range(1, notes.shape[1]))]
        rows = name_rows(notes)
        check_names(list(rows.index))
        cells = cells or find_cells(list(rows.index), list(columns.index), list(notes.columns))
        return annotate(matrix, rows, columns) if cells == "rows" else annotate(matrix.T.tocsr(), columns, rows)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'; a gzip file must end in .gz.") from None
    except (gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is damaged, or not compressed as its name says ({error}). Copy it again.") from None
    except ValueError as error:
        raise ValueError(f"{path} cannot be read: {error}") from None


def _check_first_column(header: str, values: np.ndarray) -> None:
    if is_counts(values) and len(np.unique(values)) > 0.9 * len(values):
        raise ValueError(
            f"the numbers in the first column, {header!r}, may be names or values. If they are names, empty the "
            "first field of the header; if not, add a column of names."
        )


def _number_columns(layout: Layout, matrix: sparse.csr_matrix, notes: pd.DataFrame) -> pd.DataFrame:
    """Name the columns of a table from HTSeq or STAR. These write no header, and are known by their tallies."""
    names = list(notes.iloc[:, 0]) if layout.before else []
    if not any(map(is_tally, names)):
        raise ValueError(
            f"line {layout.first_line} holds numbers where the header should be. Add a line of names or, if the "
            "numbers are names, empty its first field."
        )
    # STAR's three columns are the kinds of strandedness, and share their unmapped reads.
    if names[0] == "N_unmapped" and matrix.shape[1] == 3 and np.ptp(matrix[0].toarray()) == 0:
        raise ValueError(ONE_SAMPLE)
    return pd.DataFrame(index=[str(number) for number in range(matrix.shape[1])])
