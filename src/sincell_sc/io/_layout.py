"""Where the header, the names and the values of a table lie, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ._numbers import is_missing, is_number

#: What people call a column of genes, and any column of names.
GENE_LABEL = re.compile(
    r"#?\s*(gene|feature|symbol|ensembl|entrez|hgnc|mgi|transcript|tracking)([_. ]?(gene|short|id|name|symbol))*s?",
    re.IGNORECASE,
)
_LABEL = re.compile(
    rf"{GENE_LABEL.pattern}|#?\s*((cell|sample|barcode|well|row|obs)s?[_. ]?)?(id|name|barcode)?s?|index|x|unnamed: 0",
    re.IGNORECASE,
)

_SEPARATORS = "\t;,| "
_HEAD_LINES = 500
_LEAST_LINES = 20
_HEAD_CHARACTERS = 500_000
_TELLING_FIELDS = 100


@dataclass(frozen=True)
class Layout:
    """The form of a table. A row has `margin` empty fields, and from `first_value` on a value for each of `columns`."""

    sep: str
    header_line: int  # from 1
    margin: int
    first_value: int
    corner: str  # the header's first field
    columns: list[str]

    @property
    def width(self) -> int:
        """The number of fields in a row."""
        return self.first_value + len(self.columns)

    @property
    def named(self) -> bool:
        """Whether the field before a row's first value is its name."""
        return self.first_value > self.margin


def find_layout(lines: Iterable[str], sep: str | None) -> Layout:
    """Take the separator that gives the most numbers, and as the header the first line that is mostly filled."""
    head = _head(lines)
    if not head:
        raise ValueError("it is empty.")
    splits = {each: {number: split(line, each) for number, line in head.items()} for each in sep or _SEPARATORS}
    sep = max(
        splits, key=lambda each: sum(sum(map(is_number, row[1:_TELLING_FIELDS])) for row in splits[each].values())
    )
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
    # R leaves out the field above the names. A header that starts with a label has instead lost a name.
    if len(header) == width - 1 and header[0] and not _is_plain_label(header[0]):
        header = ["", *header]
    if len(header) != width:
        raise ValueError(f"the header in line {line} has {len(header)} fields, but the rows have {width}. Mend it.")
    _check_header(header, line, margin)
    below = [row[margin:] for number, row in rows.items() if number > line and row[margin:]]
    if not below:
        raise ValueError(f"it has no rows below the header in line {line}.")
    n_names = _count_name_columns(header, below)
    return Layout(sep, line, margin, margin + n_names, header[0], header[n_names:])


def split(line: str, sep: str) -> list[str]:
    """Return the fields of a line that may be no row at all, without the empty ones at its end."""
    try:
        fields = [field.strip() for field in next(csv.reader([line], delimiter=sep, skipinitialspace=True))]
    except csv.Error:  # with the wrong separator a long line is one overlong field
        return []
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _check_header(header: list[str], line: int, margin: int) -> None:
    corner, *columns = header
    if "" in columns:
        raise ValueError(f"column {margin + header.index('', 1) + 1} has no name in line {line}. Name or remove it.")
    numbers = [name for name in columns if is_number(name)]
    if 2 * len(numbers) > len(columns) and not (_LABEL.fullmatch(corner) and len(set(numbers)) == len(numbers)):
        raise ValueError(
            f"line {line} holds numbers where the header should be. Add a line of names or, if the numbers are "
            "names, empty its first field."
        )


def _count_name_columns(header: list[str], rows: list[list[str]]) -> int:
    """Return 1, or 0 if the first column holds values, or 2 if R or pandas put row numbers before the names."""
    if not _LABEL.fullmatch(header[0]) and 2 * sum(is_number(row[0]) for row in rows) > len(rows):
        return 0
    first, second = [*rows[0], ""][:2]
    is_text = not is_number(second) and not is_missing(second)
    return 2 if not header[0] and first.isdigit() and is_text and len(header) > 2 else 1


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


def _is_plain_label(name: str) -> bool:
    return name.lower() in {"gene", "genes", "gene_id", "gene_name", "symbol", "cell", "cell_id", "barcode", "sample"}
