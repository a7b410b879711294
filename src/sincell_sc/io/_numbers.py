"""What a number looks like, and which of "." and "," is a table's decimal mark."""

import re

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?", re.ASCII)
_OTHER = {".": ",", ",": "."}
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{_OTHER[mark]}]\d*)?") for mark in _OTHER}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_REMEDY = 'Set `decimal` to the decimal mark, "." or ",".'


def is_number(field: str) -> bool:
    """Say whether a field looks like a number, in any convention."""
    return _NUMBER.fullmatch(field) is not None


def is_missing(field: str) -> bool:
    """Say whether a field stands for no value."""
    return field.lower() in _MISSING


class Marks:
    """The `decimal` mark of the rows so far, and the marks that are `doubtful` wherever they occur.

    pandas takes its marks on trust: told that commas group thousands, it reads "1,5" as 15.
    """

    def __init__(self, decimal: str | None, sep: str) -> None:
        self.decimal = decimal or "."
        self._thousands = _OTHER.get(decimal or "")
        self._sep = sep
        self.doubtful = [self._thousands] if self._thousands else [".", ","]
        self._first_uses: dict[str, str] = {}

    def admit(self, fields: list[str], line: int) -> str:
        """Check the marks of a row's values, and return the values one a line, without marks of thousands."""
        text = "\n".join(fields)
        for mark in self.doubtful:
            if mark in text:
                self._note(mark, [field for field in fields if mark in field], line)
        return text.replace(self._thousands, "") if self._thousands else text

    def check(self) -> None:
        """Refuse a table whose only mark may have grouped thousands."""
        for mark, use in self._first_uses.items():
            if mark in self.doubtful:
                raise ValueError(f"the {mark!r} of {use} may mark decimals or thousands. {_REMEDY}")

    def _note(self, mark: str, marked: list[str], line: int) -> None:
        ungrouped = next((field for field in marked if not _GROUPED[mark].fullmatch(field)), None)
        if self._thousands:
            if ungrouped:
                raise ValueError(f"the {mark!r} of {ungrouped[:40]!r} in line {line} groups no thousands. {_REMEDY}")
        elif all(map(is_number, marked)):  # or else the row is refused for its text
            self.decimal = mark
            self._first_uses.setdefault(mark, f"{marked[0]!r} in line {line}")
            if len(self._first_uses) == 2:
                uses = " and ".join(dict.fromkeys(self._first_uses.values()))
                raise ValueError(f"its numbers have both marks: see {uses}. {_REMEDY}")
            if ungrouped or (mark, self._sep) == (".", ","):
                self.doubtful = [_OTHER[mark]]
