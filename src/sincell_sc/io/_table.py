"""Text tables of cells and genes.

They are read a row at a time, so that an error can name its line and a sparse table is never held densely. In
chunks, `pandas.read_csv` can drop the extra fields of a row without a word.
"""

from __future__ import annotations

import bz2
import csv
import gzip
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from tqdm import tqdm

from .._checks import listing, warn
from ._layout import GENE_LABEL, Layout, find_layout, trimmed
from ._numbers import Numbers, is_number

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
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}


def read_table(path: Path, cells: str | None, sep: str | None, decimal: str | None) -> AnnData:
    """Read a table whose `cells` are "rows" or "columns"."""
    from anndata import AnnData

    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of {MAX_BYTES / 1e9:g} GB for a table. Convert it to h5ad.")
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding="utf-8-sig") as file:
            layout = find_layout(file, sep)
            file.seek(0)
            matrix, rows, columns = _read_body(file, layout, Numbers(decimal, layout.sep))
        _check_names(layout, rows, columns, cells)
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'; a gzip file must end in .gz.") from None
    except (gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is damaged, or not compressed as its name says ({error}). Copy it again.") from None
    except ValueError as error:
        raise ValueError(f"{path} cannot be read: {error}") from None

    if cells == "columns":
        matrix, rows, columns = matrix.T.tocsr(), columns, rows
    with np.errstate(over="ignore"):
        if np.array_equal(matrix.data.astype(np.float32), matrix.data):
            matrix = matrix.astype(np.float32)
    values = matrix if 2 * matrix.nnz < len(rows) * len(columns) else matrix.toarray()
    return AnnData(values, obs=_annotation(rows, "cell"), var=_annotation(columns, "gene"))


def _read_body(file: IO[str], layout: Layout, numbers: Numbers) -> tuple[sparse.csr_matrix, list[str], list[str]]:
    """Return the values, the names of the rows and those of the columns."""
    firsts, seconds, lines, indices, data = [], [], [], [], []
    columns, numbered = layout.columns, None
    for line, fields in _rows(file, layout):
        if numbered is None:  # R and pandas put row numbers before a column of names
            is_text = not is_number(fields[1]) and fields[1].strip().lower() not in _MISSING
            numbered = not layout.corner and fields[0].strip().isdigit() and is_text and len(columns) > 1
            columns = columns[numbered:]
        values = numbers.convert(fields[1 + numbered :], line)
        if values is None:
            raise ValueError(_describe_fault(fields[1 + numbered :], columns, line, numbers))
        firsts.append(fields[0].strip())
        seconds.append(fields[1].strip())
        lines.append(line)
        indices.append(np.flatnonzero(values).astype(np.int32))
        data.append(values[indices[-1]])
    if not data:
        raise ValueError(f"it has no rows below the header in line {layout.header_line}.")
    starts = np.cumsum([0, *map(len, data)])
    matrix = sparse.csr_matrix((np.concatenate(data), np.concatenate(indices), starts), (len(data), len(columns)))

    names = seconds if numbered else firsts
    if "" in names:
        raise ValueError(f"line {lines[names.index('')]} has nothing in its first column. Fill it in.")
    if not layout.label and 2 * sum(map(is_number, names)) > len(names):
        first = _first_column(names, lines, layout, numbers)
        matrix = sparse.hstack([sparse.csr_matrix(first[:, None]), matrix], format="csr")
        names, columns = [str(number) for number in range(len(names))], [layout.corner, *columns]
    numbers.check()
    return matrix, names, columns


def _rows(file: IO[str], layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the fields of each row that is not empty."""
    lines = islice(file, layout.header_line, None)
    reader = csv.reader(lines, delimiter=layout.sep, skipinitialspace=True)
    width, line = len(layout.columns) + 1, layout.header_line
    try:
        for fields in tqdm(reader, "Reading", unit=" rows", delay=1, leave=False, file=sys.stderr):
            line += 1
            if line != layout.header_line + reader.line_num:
                raise ValueError(f"a quote in line {line} is not closed on that line. Close or remove it.")
            if not trimmed(fields):
                continue
            if len(fields) != layout.margin + width or "".join(fields[: layout.margin]).strip():
                raise ValueError(
                    f"line {line}, which starts with {fields[0][:40]!r}, has {len(fields) - layout.margin} fields "
                    f"where {width} are expected. Fill in its values, or remove it."
                )
            yield line, fields[layout.margin :]
    except csv.Error as error:
        raise ValueError(f"line {line + 1} cannot be split ({error}). Check its quotes.") from None


def _first_column(fields: list[str], lines: list[int], layout: Layout, numbers: Numbers) -> np.ndarray:
    """Return the values of a first column of numbers, unless they could be names."""
    if all(field.isdigit() for field in fields) and len(set(fields)) > 0.9 * len(fields):
        raise ValueError(
            f"the numbers in the first column, {layout.corner!r}, may be names or values. If they are names, empty the "
            "first field of the header; if not, add a column of names."
        )
    values = []
    for field, line in zip(fields, lines, strict=True):
        if (value := numbers.convert([field], line)) is None:
            raise ValueError(_describe_fault([field], [layout.corner], line, numbers))
        values.append(value)
    return np.concatenate(values)


def _describe_fault(fields: list[str], columns: list[str], line: int, numbers: Numbers) -> str:
    field, column = next(pair for pair in zip(fields, columns, strict=True) if numbers.convert([pair[0]], line) is None)
    if field.strip().lower() in _MISSING:
        return f"line {line} has no value ({field!r}) in the column {column!r}. Fill it in, with 0 if none was seen."
    remedy = (
        'If a mark groups thousands, set `decimal` to the other one, "." or ",".'
        if is_number(field)
        else "Keep one line of names, one column of names, and plain numbers."
    )
    return f"{field[:40]!r} in line {line}, column {column!r}, is not a number. {remedy}"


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
