"""Where the header, the names and the values of a table lie, judged from its first lines."""

import csv
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ._names import is_label, is_never_values
from ._numbers import is_missing, is_number

_SEPARATORS = "\t;,| "
_HEAD_LINES = 500
_LEAST_LINES = 20
_HEAD_CHARACTERS = 500_000
_TELLING_FIELDS = 100
_PLAIN_LABELS = {"", "gene", "genes", "gene_id", "gene_name", "symbol", "cell", "cell_id", "barcode", "sample"}


@dataclass(frozen=True)
class Layout:
    """The form of a table. A row has `margin` empty fields, and then annotation `before` and `after` its values."""

    sep: str
    first_line: int  # of the rows, from 1
    margin: int
    before: list[str]
    columns: list[str]
    after: list[str]
    has_header: bool  # if not, the names are those of the first row

    @property
    def first_value(self) -> int:
        """The place of a row's first value."""
        return self.margin + len(self.before)

    @property
    def width(self) -> int:
        """The number of fields in a row."""
        return self.first_value + len(self.columns) + len(self.after)


def find_layout(lines: Iterable[str], sep: str | None) -> Layout:
    """Take the separator that gives the most numbers, and as the header the first line that is mostly filled."""
    head = _head(lines)
    if not head:
        raise ValueError("it is empty.")
    splits = {each: {number: split(line, each) for number, line in head.items()} for each in sep or _SEPARATORS}
    sep = max(splits, key=lambda each: _merit(list(splits[each].values())))
    rows = {number: row for number, row in splits[sep].items() if row}
    data = [row for row in rows.values() if any(map(is_number, row[1:]))]
    if not data:
        raise ValueError(
            "it has no rows of a name and numbers. Check that it is a table of expression values, or set `sep`."
        )
    margin = min(next(at for at, field in enumerate(row) if field) for row in data)
    width = Counter(len(row) for row in reversed(data)).most_common(1)[0][0] - margin
    line = next((number for number, row in rows.items() if row[margin:] and _fills_table(row[margin:], width)), None)
    if line is None:
        raise ValueError("most of its fields are empty. Write 0 where a gene was not seen.")

    if any(rows[line][:margin]):
        raise ValueError(f"the first column has a header in line {line}, but nothing below. Fill it in, or remove it.")
    header = rows[line][margin:]
    below = [row[margin:] for number, row in rows.items() if number > line and row[margin:]]
    if not below:
        raise ValueError(f"it has no rows below the header in line {line}.")
    if len(header) == width - 1 and _lacks_corner(header, below):
        header = ["", *header]
    if len(header) != width and not (len(header) > width and len(header) in map(len, below)):
        raise ValueError(f"the header in line {line} has {len(header)} fields, but the rows have {width}. Mend it.")

    start, stop = _find_values(header, below)
    columns = header[start:stop]
    if "" in columns:
        raise ValueError(
            f"column {margin + header.index('', start) + 1} has no name in line {line}. Name or remove it."
        )
    numbers = [name for name in columns if is_number(name)]
    has_header = 2 * len(numbers) <= len(columns) or (is_label(header[0]) and len(set(numbers)) == len(numbers))
    return Layout(sep, line + has_header, margin, header[:start], columns, header[stop:], has_header)


def split(line: str, sep: str) -> list[str]:
    """Return the fields of a line that may be no row at all, without the empty ones at its end."""
    try:
        fields = [field.strip() for field in next(csv.reader([line], delimiter=sep, skipinitialspace=True))]
    except csv.Error:  # with the wrong separator a long line is one overlong field
        return []
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _merit(rows: list[list[str]]) -> tuple[bool, int]:
    """Rate a separator. featureCounts lists all exons in one field, which gives the semicolon many numbers."""
    has_positions = any({"Chr", "Start", "End"} <= set(row[:_TELLING_FIELDS]) for row in rows)
    return has_positions, sum(sum(map(is_number, row[1:_TELLING_FIELDS])) for row in rows)


def _lacks_corner(header: list[str], rows: list[list[str]]) -> bool:
    """Say whether R left out the field above its row names. A header that starts with a label may have lost a name."""
    if header[0].lower() not in _PLAIN_LABELS:
        return True
    return _is_text(1, rows, are_names=True) or _counts_rows(0, rows)


def _find_values(header: list[str], rows: list[list[str]]) -> tuple[int, int]:
    """Return where the values start and stop, between the columns that are annotation by their header or their text."""

    def holds_values(at: int) -> bool:
        if at == 0:
            has_numbers = 2 * sum(is_number(row[0]) for row in rows) > len(rows)
            return has_numbers and not is_label(header[0]) and not is_never_values(header[0])
        # "X" is R's name for row numbers that were read back, and may also be a cell's.
        if is_never_values(header[at]) or (header[at] in {"X", "X.1"} and _counts_rows(at, rows)):
            return False
        are_names = is_label(header[at]) or (at == 1 and _counts_rows(0, rows))
        return not _is_text(at, rows, are_names=are_names)

    places = range(len(header))
    if (start := next(filter(holds_values, places), None)) is None:
        raise ValueError("it has only names and annotation. Check that it is a table of expression values.")
    return start, next(filter(holds_values, reversed(places))) + 1


def _counts_rows(at: int, rows: list[list[str]]) -> bool:
    return any(all(row[at : at + 1] == [str(n)] for n, row in enumerate(rows, first)) for first in (0, 1))


def _is_text(at: int, rows: list[list[str]], *, are_names: bool) -> bool:
    """Say whether a column has words, and no number unless among names. "12%" is neither, and is refused as a value."""
    fields = [row[at] for row in rows if len(row) > at and not is_missing(row[at])]
    n_words = sum(field[0].isalpha() for field in fields)
    n_numbers = sum(map(is_number, fields))
    return n_words >= max(n_numbers, 1) and (are_names or not n_numbers)


def _head(lines: Iterable[str]) -> dict[int, str]:
    head = {}
    size = 0
    for number, line in enumerate(lines, 1):
        if line.strip(f'{_SEPARATORS}"\r\n'):
            head[number] = line
            size = size + len(line)
        if len(head) >= _HEAD_LINES or (len(head) >= _LEAST_LINES and size > _HEAD_CHARACTERS):
            break
    return head


def _fills_table(row: list[str], width: int) -> bool:
    """Say whether a row is too wide for a title or a comment."""
    return len(row) == width or (sum(map(bool, row)) > min(width / 2, width - 2) and not row[0].startswith("#"))
