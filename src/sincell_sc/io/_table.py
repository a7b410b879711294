"""Text tables of cells and genes."""

from __future__ import annotations

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._checks import listing, warn
from .._matrix import is_counts
from ._layout import GENE_LABEL, Layout, find_layout
from ._rows import read_rows

if TYPE_CHECKING:
    from anndata import AnnData

#: Largest table file, as it lies on disk.
MAX_BYTES = 20 * 10**9

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_SUMMARY = re.compile(r"(grand |sub)?totals?|sum|mean|average|(gene[_ ]?)?length|__[a-z_]+", re.IGNORECASE)
_GENE_NAME = re.compile(
    r"ENS[A-Z]*[GT]\d{6,}.*|ACTB|GAPDH|MALAT1|B2M|RP[LS]\d+|MT-(CO|ND)\d|gene[_ ]?\d+", re.IGNORECASE
)
_CELL_NAME = re.compile(r".*[ACGT]{12}.*|[Cc]ell[_ ]?\d+")


def read_table(path: Path, cells: str | None, sep: str | None, decimal: str | None) -> AnnData:
    """Read a table whose `cells` are "rows" or "columns"."""
    from anndata import AnnData

    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES / 1e9:g} GB for a table. Convert it to h5ad.")
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            layout = find_layout(file, sep)
            file.seek(0)
            matrix, rows = read_rows(file, layout, decimal)
        rows = rows if layout.named else _number_rows(layout, matrix[:, 0].toarray())
        columns = layout.columns
        _check_names(layout, rows, columns, cells)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'; a gzip file must end in .gz.") from None
    except (gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is damaged, or not compressed as its name says ({error}). Copy it again.") from None
    except ValueError as error:
        raise ValueError(f"{path} cannot be read: {error}") from None

    if cells == "columns":
        matrix, rows, columns = matrix.T.tocsr(), columns, rows
    values = matrix if 2 * matrix.nnz < len(rows) * len(columns) else matrix.toarray()
    return AnnData(values, obs=_annotation(rows, "cell"), var=_annotation(columns, "gene"))


def _number_rows(layout: Layout, first_column: np.ndarray) -> list[str]:
    """Return names for rows that have none, unless the numbers in the first column could be their names."""
    if is_counts(first_column) and len(np.unique(first_column)) > 0.9 * len(first_column):
        raise ValueError(
            f"the numbers in the first column, {layout.corner!r}, may be names or values. If they are names, empty the "
            "first field of the header; if not, add a column of names."
        )
    return [str(number) for number in range(len(first_column))]


def _check_names(layout: Layout, rows: list[str], columns: list[str], cells: str | None) -> None:
    if summaries := [name for name in rows + columns if _SUMMARY.fullmatch(name)]:
        raise ValueError(f"{listing(summaries)} is a summary, not a cell or a gene. Remove or rename it.")
    if cells is None:
        signs = [layout.corner] if GENE_LABEL.fullmatch(layout.corner) else []
        signs += [*islice(filter(_GENE_NAME.fullmatch, rows), 2), *islice(filter(_CELL_NAME.fullmatch, columns), 2)]
        if signs:
            raise ValueError(
                f'its rows seem to be genes (see {listing(signs)}). Set `cells` to "columns" if so, or else to "rows".'
            )


def _annotation(names: list[str], kind: str) -> pd.DataFrame:
    from anndata.utils import make_index_unique

    index = pd.Index(names, dtype=object)
    if not index.is_unique:
        warn(f"The {kind} names {listing(index[index.duplicated()].unique())} are repeated, so they were numbered.")
    return pd.DataFrame(index=make_index_unique(index))
