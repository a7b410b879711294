"""Where the header, the names and the values of a table lie, judged from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ._numbers import is_number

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
_HEAD_LINES, _LEAST_LINES, _HEAD_CHARACTERS = 500, 20, 500_000


@dataclass(frozen=True)
class Layout:
    """The form of a table. After `margin` empty fields, a row has its name and then a value for each of `columns`."""

    sep: str
    header_line: int  # from 1
    margin: int
    corner: str  # the header of the names; if it is not a `label`, that column may hold values
    columns: list[str]

    @property
    def label(self) -> bool:
        """Whether the header says that the first column holds names."""
        return _LABEL.fullmatch(self.corner) is not None


def find_layout(lines: Iterable[str], sep: str | None) -> Layout:
    """Take the separator that gives the most numbers, and as the header the first line that is mostly filled."""
    head = _head(lines)
    if not head:
        raise ValueError("it is empty.")
    splits = {each: {number: _split(line, each) for number, line in head.items()} for each in sep or _SEPARATORS}
    sep = max(splits, key=lambda each: sum(sum(map(is_number, row[1:])) for row in splits[each].values()))
    rows = {number: row for number, row in splits[sep].items() if row}
    data = [row for row in rows.values() if any(map(is_number, row[1:]))]
    if not data:
        raise ValueError(
            "it has no rows of a name and numbers. Check that it is a table of expression values, or set `sep`."
        )
    margin = min(next(at for at, field in enumerate(row) if field) for row in data)
    width = Counter(len(row) for row in reversed(data)).most_common(1)[0][0] - margin
    line = next((number for number, row in rows.items() if _fills_table(row[margin:], width)), None)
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
    layout = Layout(sep, line, margin, header[0], header[1:])
    if "" in layout.columns:
        raise ValueError(f"column {margin + header.index('', 1) + 1} has no name in line {line}. Name or remove it.")
    numbers = [name for name in layout.columns if is_number(name)]
    if 2 * len(numbers) > len(layout.columns) and not (layout.label and len(set(numbers)) == len(numbers)):
        raise ValueError(
            f"line {line} holds numbers where the header should be. Add a line of names or, if the numbers are "
            "names, empty its first field."
        )
    return layout


def trimmed(fields: list[str]) -> list[str]:
    """Return a row without the empty fields at its end."""
    while fields and not fields[-1].strip():
        fields.pop()
    return fields


def _head(lines: Iterable[str]) -> dict[int, str]:
    head, size = {}, 0
    for number, line in enumerate(lines, 1):
        if line.strip(f'{_SEPARATORS}"\r\n'):
            head[number], size = line, size + len(line)
        if len(head) >= _HEAD_LINES or (len(head) >= _LEAST_LINES and size > _HEAD_CHARACTERS):
            break
    return head


def _split(line: str, sep: str) -> list[str]:
    try:
        return trimmed([field.strip() for field in next(csv.reader([line], delimiter=sep, skipinitialspace=True))])
    except csv.Error:  # with the wrong separator a long line is one overlong field
        return []


def _fills_table(row: list[str], width: int) -> bool:
    """Say whether a row is too wide for a title or a comment."""
    return len(row) == width or (sum(map(bool, row)) > min(width / 2, width - 2) and not row[0].startswith("#"))


def _is_plain_label(name: str) -> bool:
    return name.lower() in {"gene", "genes", "gene_id", "gene_name", "symbol", "cell", "cell_id", "barcode", "sample"}
