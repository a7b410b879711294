"""The rows of a table, whose values pandas parses, and what is wrong with a row that it cannot take.

pandas gets a block of rows at a time, so that a sparse table is never held densely, and gets it as one long column.
With thousands of columns it takes up to ten times as long, and in chunks it can drop a row's extra fields unsaid.
"""

import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from tqdm import tqdm

from ._layout import Layout, split
from ._numbers import Marks, is_missing, is_number

_BLOCK_FIELDS = 2**17

# Before 3.1, pandas keeps the last digit only with a slow converter, which zeros skip by passing as missing.
_IS_EXACT = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
_EXACTLY: dict[str, Any] = {} if _IS_EXACT else {"float_precision": "round_trip", "na_values": ["0", "0.0"]}


class _Row(NamedTuple):
    number: int
    line: str  # without the empty fields at its end
    notes: list[str]  # the fields around the values
    values: str  # one a line


def read_rows(file: Iterable[str], layout: Layout, decimal: str | None) -> tuple[sparse.csr_matrix, pd.DataFrame]:
    """Return the values below the header, as float32 if that keeps them, and the other columns as text."""
    marks = Marks(decimal, layout.sep)
    notes = []
    parts = []
    rows = _rows(file, layout, marks)
    while block := list(islice(rows, 1 + _BLOCK_FIELDS // layout.width)):
        if (values := _parse(block, layout, marks)) is None:
            at = bisect_left(range(1, len(block)), True, key=lambda stop: _parse(block[:stop], layout, marks) is None)
            raise ValueError(_describe_fault(block[at].number, block[at].line, layout, marks))
        parts.append(values)
        notes += [row.notes for row in block]
    marks.check()
    return sparse.vstack(parts, format="csr"), pd.DataFrame(notes, columns=layout.before + layout.after, dtype=object)


def _rows(file: Iterable[str], layout: Layout, marks: Marks) -> Iterator[_Row]:
    lines = islice(enumerate(file, 1), layout.first_line - 1, None)
    for number, line in tqdm(lines, "Reading", unit=" rows", delay=1, leave=False, file=sys.stderr):
        if end := len(line.rstrip(f'{layout.sep}" \t\n\xa0')):
            yield _row(number, line[:end] + line[end:].split(layout.sep)[0].rstrip(), layout, marks)


def _row(number: int, line: str, layout: Layout, marks: Marks) -> _Row:
    """Part a row's annotation from its values. Only a row that is not plain is looked at field by field."""
    sep = layout.sep
    first = layout.first_value
    values = line.split(sep, first)[-1]
    is_doubtful = any(mark in values for mark in marks.doubtful if mark != sep)
    is_plain = line.count(sep) == layout.width - 1 and values.isascii() and not is_doubtful and not layout.after
    stop = first if is_plain else first + len(layout.columns)
    # An open quote swallows the field that is added here, so the row comes out short.
    fields = split(f"{line.removesuffix(values)}0" if is_plain else f"{line}{sep}0", sep)[:-1]
    is_whole = stop <= len(fields) <= stop + len(layout.after) and not any(fields[: layout.margin])
    if not is_whole or (layout.before and not any(fields[:first])):
        raise ValueError(_describe_fault(number, line, layout, marks))
    values = values.replace(sep, "\n") if is_plain else marks.admit(fields[first:stop], number)
    after = fields[stop:] + [""] * (stop + len(layout.after) - len(fields))
    return _Row(number, line, fields[layout.margin : first] + after, values)


def _parse(rows: list[_Row], layout: Layout, marks: Marks) -> sparse.csr_matrix | None:
    """Return the values, or None unless every row has a finite number for every column."""
    text = "\n".join(row.values for row in rows)
    shape = (len(rows), len(layout.columns))
    try:
        values = pd.read_csv(
            BytesIO(text.encode()),
            sep="\r",  # which a file that is read as text never holds
            lineterminator="\n",
            header=None,
            skipinitialspace=True,
            decimal=marks.decimal,
            keep_default_na=False,
            low_memory=False,
            **_EXACTLY,
        )[0].to_numpy()
    except (ValueError, OverflowError):
        return None
    if values.dtype.kind not in "iuf" or len(values) != shape[0] * shape[1] or "\0" in text:  # a NUL ends a field
        return None
    places = np.flatnonzero(values != 0 if _IS_EXACT else np.abs(values) > 0)
    data = values[places].astype(np.float64)
    with np.errstate(over="ignore"):
        data = single if np.array_equal(single := data.astype(np.float32), data) else data
    return sparse.csr_matrix((data, np.divmod(places, shape[1])), shape) if np.isfinite(data).all() else None


def _describe_fault(number: int, line: str, layout: Layout, marks: Marks) -> str:
    fields = split(line, layout.sep)
    if line.count('"') % 2:
        return f"a quote in line {number} is not closed on that line. Close or remove it."
    if not 0 <= layout.width - len(fields) <= len(layout.after) or any(fields[: layout.margin]):
        return (
            f"line {number}, which starts with {line.split(layout.sep)[0][:40]!r}, has {len(fields) - layout.margin} "
            f"fields where {layout.width - layout.margin} are expected. Fill in its values, or remove it."
        )
    if layout.before and not any(fields[: layout.first_value]):
        return f"line {number} has nothing in its first column. Fill it in."
    for field, column in zip(fields[layout.first_value :], layout.columns, strict=False):
        wrong = f"{field[:40]!r} in line {number}, column {column!r}, is not a number."
        if is_missing(field):
            return f"line {number} has no value ({field!r}) in the column {column!r}. Fill it in; 0 means not seen."
        if not is_number(field):
            return f"{wrong} Keep one line of names, and plain numbers with no text between them."
        if field.count(marks.decimal) > 1:
            return f'{wrong} If a mark groups thousands, set `decimal` to the other one, "." or ",".'
    return f"line {number} has a number that is too large, or an invisible character. Type it again."
