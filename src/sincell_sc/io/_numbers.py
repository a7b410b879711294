"""From the fields of a table to numbers, whichever decimal mark they have."""

import re

import numpy as np

_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
_GROUPED = {
    mark: re.compile(rf"\s*[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d*)?\s*") for mark, other in (".,", ",.")
}


def is_number(field: str) -> bool:
    """Say whether a field looks like a number, in any convention."""
    return _NUMBER.fullmatch(field) is not None


class Numbers:
    """Converts rows. With no `decimal` given, either mark is taken for one, and `check` says whether that was safe."""

    def __init__(self, decimal: str | None, sep: str) -> None:
        self._grouping = {".": ",", ",": ".", None: None}[decimal]
        self._seen: dict[str, str] = {}  # each mark with the place of its first use
        self._sure = {"."} if sep == "," else set()  # marks that cannot be grouping thousands

    def convert(self, fields: list[str], line: int) -> np.ndarray | None:
        """Return the values of a row, or None if a field is not a finite number."""
        text = "\0".join(fields)
        if self._grouping and self._grouping in text:
            if not all(_GROUPED[self._grouping].fullmatch(field) for field in fields if self._grouping in field):
                return None
            text = text.replace(self._grouping, "")
            fields = text.split("\0")
        for mark in ".,":
            if not self._grouping and mark in text and not (mark in self._sure and mark in self._seen):
                marked = [field for field in fields if mark in field]
                self._seen.setdefault(mark, f"{marked[0]!r} in line {line}")
                if not all(map(_GROUPED[mark].fullmatch, marked)):
                    self._sure.add(mark)
        try:
            values = np.array(text.replace(",", ".").split("\0") if "," in text else fields, np.float64)
        except ValueError:
            return None
        return values if "_" not in text and len(values) == len(fields) and np.isfinite(values).all() else None

    def check(self) -> None:
        """Refuse a table in which a mark may have grouped thousands."""
        remedy = 'Set `decimal` to the decimal mark, "." or ",".'
        if len(self._seen) == 2:
            raise ValueError(f"it has both {' and '.join(self._seen.values())}. {remedy}")
        for mark in self._seen.keys() - self._sure:
            raise ValueError(f"the {mark!r} of {self._seen[mark]} may mark decimals or thousands. {remedy}")
