"""The section on conditions: what differs between them, and the samples behind it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .. import get
from .._conditions.questions import ABSENT_FOLD
from .._conditions.rows import Test
from .._store import Record
from ._current import Results
from ._packing import plain_numbers
from ._panels import Cell, Panel, numbers, summary
from ._wording import FDR, joined, titled

_QUESTIONS: dict[Test, str] = {
    "fate": "Do cells choose differently at a fork?",
    "progression": "Do they get less far?",
    "absence": "Is a branch missing?",
    "abundance": "Where are there more or fewer cells?",
}
_TOPICS: dict[Test, str] = {
    "fate": "the choice of fate",
    "progression": "how far cells get",
    "absence": "which branches they have",
    "abundance": "where their cells lie",
}
_MOST_STRETCHES = 8
_LEAST_P = 1e-300


def conditions(results: Results) -> Iterator[Panel]:
    """Yield a section for each comparison."""
    for number, record in enumerate(results.of("tl.conditions")):
        tables = {test: get.conditions(results.adata, test, key=record.key) for test in _QUESTIONS}
        sentence = get.conditions(results.adata, key=record.key).attrs["sentence"]
        texts = [results.claims.warning, *re.split(r"(?<=\)\.) ", sentence)]  # each finding ends in its figures
        yield Panel(
            f"conditions{number or ''}",
            titled("Conditions", record.key, "conditions"),
            f"What differs by {record.settings['condition_key']}",
            [text for text in texts if text],
            [_samples(results, record)],
            [_test(test, tables[test]) for test in _QUESTIONS if len(tables[test])],
        )


def headline_of_conditions(results: Results, record: Record) -> str:
    """Say in one sentence, for the first screen, in what the conditions differ."""
    by = record.settings["condition_key"]
    if not record.settings["replicated"]:
        return f"The comparison by {by} has no replicates, so no difference could be tested; see Conditions."
    tables = {what: get.conditions(results.adata, test, key=record.key) for test, what in _TOPICS.items()}
    differing = [what for what, table in tables.items() if (table["padj"] <= FDR).any()]
    found = f"the samples differ in {joined(differing)}" if differing else "no difference was found"
    return f"By {by}, {found}; see Conditions."


def _samples(results: Results, record: Record) -> dict[str, Any]:
    table = get.condition_samples(results.adata, key=record.key)
    branches = record.settings["branches"]
    groups = list(table.groupby("condition", observed=True))
    colors = results.palette.of(level for level, _ in groups)
    return {
        "kind": "samples",
        "title": "Each sample's cells on each branch",
        "note": "A dot is one sample. A stretch that several lineages share bears all their names.",
        "names": branches,
        "series": [
            {
                "name": str(level),
                "color": color,
                "rows": [branches.index(branch) for branch in own["branch"]],
                "shares": plain_numbers(own["share"]),
                "samples": own["sample"].astype(str).tolist(),
            }
            for (level, own), color in zip(groups, colors, strict=True)
        ],
    }


def _test(test: Test, table: pd.DataFrame) -> dict[str, Any]:
    note = "The effect is a difference in log odds, with its 95% interval."
    note += f" Missing means shown to be over {ABSENT_FOLD} times rarer." * (test == "absence")
    if test == "abundance":
        note += f" These are the clearest of {len(table)} stretches." * (len(table) > _MOST_STRETCHES)
        table = table.sort_values("pvalue", kind="stable").head(_MOST_STRETCHES)
    rows = list(table.itertuples())
    columns: dict[str, Any] = {"Where": [_place(test, row) for row in rows]}
    if table["comparison"].nunique() > 1:
        columns["Comparison"] = table["comparison"]
    else:
        note = f"{table['comparison'].iloc[0]}. {note}"
    columns["Finding"] = [_finding(test, row) for row in rows]
    columns["Effect"] = [_effect(row) for row in rows]
    columns["Adjusted p"] = numbers(table["padj"].clip(lower=_LEAST_P), ".2g")
    return summary(_QUESTIONS[test], note, columns)


def _place(test: str, row: Any) -> str:
    if test == "fate":
        return f"{row.fate} rather than {row.versus}"
    if test == "progression":
        return row.lineage + f", past pseudotime {row.time:.3g}" * (row.kind == "step")
    is_window = test == "abundance" and row.extent == "window"
    return f"{row.branch}, pseudotime {row.start:.3g} to {row.end:.3g}" if is_window else str(row.branch)


def _finding(test: str, row: Any) -> str:
    """Name a side only where the test does."""
    if np.isnan(row.padj):
        return "not tested"
    if row.padj > FDR:
        return "not shown to be missing" if test == "absence" else "no difference found"
    return {"progression": "further in", "absence": "all but confined to"}.get(test, "more in") + f" {row.higher}"


def _effect(row: Any) -> Cell:
    interval = f" ({row.low:.1f} to {row.high:.1f})" * bool(np.isfinite(row.low))
    return Cell(f"{row.effect:+.1f}{interval}" if np.isfinite(row.effect) else "–", "number")
