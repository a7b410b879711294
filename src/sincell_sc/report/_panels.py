"""The parts of a section: sentences, charts, and small tables that need no script."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

_MAX_ROWS = 200


class Cell(NamedTuple):
    """A table's `text`, its `kind` for the style sheet, and the `share` that a bar shows."""

    text: str
    kind: str = "text"
    share: float | None = None


@dataclass(frozen=True)
class Panel:
    """A section of the page. `page/charts.js` draws each of the `charts` by its `kind`."""

    id: str
    link: str
    title: str
    texts: list[str] = field(default_factory=list)
    charts: list[dict[str, Any]] = field(default_factory=list)
    summaries: list[dict[str, Any]] = field(default_factory=list)


def summary(title: str, note: str, columns: Mapping[str, Iterable[Any]] | list[tuple[str, Any]]) -> dict[str, Any]:
    """Return a small table. What is not a `Cell` is text."""
    named = list(columns.items() if isinstance(columns, Mapping) else columns)
    cells = [[each if isinstance(each, Cell) else Cell(str(each)) for each in values] for _, values in named]
    rows = list(zip(*cells, strict=True))
    note += f" The first {_MAX_ROWS} of {len(rows):,} are listed." * (len(rows) > _MAX_ROWS)
    heads = [
        {"name": name, "kind": own[0].kind if own else "text"} for (name, _), own in zip(named, cells, strict=True)
    ]
    return {"title": title, "note": note, "columns": heads, "rows": rows[:_MAX_ROWS]}


def numbers(values: Iterable[float], form: str = ",") -> list[Cell]:
    """Return a column of numbers."""
    return [Cell(format(value, form) if np.isfinite(value) else "–", "number") for value in values]


def bars(shares: Iterable[float]) -> list[Cell]:
    """Return a column of shares, each with a bar."""
    return [Cell("–", "share") if np.isnan(share) else Cell(f"{share:.0%}", "share", share) for share in shares]
