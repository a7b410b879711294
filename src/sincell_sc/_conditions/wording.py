"""What the tables found, in sentences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .caveats import NO_REPLICATES
from .questions import ALPHA
from .rows import Counted

_RELATIVE = "Counts are relative: a snapshot cannot tell a change of course from growth, death or sorting."
_MOST_FINDINGS = 3  # of one test
_FIRM_SUPPORT = 0.8  # a branch with less may well be gone from the tree of a repeated study
_NOTHING = {
    "fate": "No difference in the choice of fate was found",
    "progression": "No difference in how far cells get was found",
    "abundance": "No stretch was found to hold more or fewer cells",
    "absence": "No branch was found missing",
}
_NO_ROWS = {
    "fate": "The trajectory has no fork, so there is no choice of fate to compare.",
    "absence": "The trajectory has one lineage, so no branch can be missing.",
}


def describe(counted: Counted, tables: Mapping[str, pd.DataFrame], replicated: bool, caveats: Sequence[str]) -> str:
    """Say what was compared, what each of the `tables` found, and what the counts cannot tell."""
    found = [_findings(test, table, counted, replicated) for test, table in tables.items()]
    return " ".join([_design(counted), *[NO_REPLICATES] * (not replicated), *found, *caveats, _RELATIVE])


def _design(counted: Counted) -> str:
    if not counted.levels:
        return f"The effects are slopes over {len(counted.values)} samples, per unit of {counted.condition}."
    *others, reference = (f"{np.sum(counted.values == level)} {level}" for level in np.roll(counted.levels, -1))
    return f"Samples compared: {' and '.join(others)} against {reference}."


def _findings(test: str, table: pd.DataFrame, counted: Counted, replicated: bool) -> str:
    if table.empty:
        return _NO_ROWS[test]
    if not replicated:
        largest = table.loc[[table["effect"].abs().fillna(0).idxmax()]].dropna(subset="effect")
        clauses = [_clause(test, row, counted) for row in largest.itertuples()]
        return f"The largest difference in {test}, untested: {clauses[0] if clauses else 'none could be measured'}."
    hits = table[table["padj"] <= ALPHA].sort_values("pvalue", kind="stable")
    if test == "abundance":  # one finding for each branch and side
        hits = hits.drop_duplicates(["comparison", "branch", "higher"])
    sentences = [f"{_capital(_clause(test, row, counted))}." for row in hits[:_MOST_FINDINGS].itertuples()]
    if len(hits) > _MOST_FINDINGS:
        sentences.append(f"The table of {test} has more.")
    if hits.empty and table["padj"].notna().any():
        sentences.append(f"{_NOTHING[test]} (smallest adjusted p = {table['padj'].min():.2g}).")
    is_absent = table["kind"] == "absent" if test == "progression" else np.zeros(len(table), bool)
    if is_absent.any():
        names = ", ".join(table["lineage"][is_absent].unique())
        sentences.append(f"Progression is not tested where the branch is missing: {names}.")
    if n_untested := int((table["pvalue"].isna() & ~is_absent).sum()):
        sentences.append(f"Too few samples have cells to test {n_untested} of the {len(table)} rows of {test}.")
    return " ".join(sentences)


def _clause(test: str, row: Any, counted: Counted) -> str:
    _, side, reference = next(each for each in counted.sides if each[0] == row.comparison)
    who = f"in {side} against {reference}," if counted.levels else f"as {counted.condition} rises,"
    more = "more" if row.effect > 0 else "fewer"
    figures = f"log odds {row.effect:+.2f}"
    if np.isfinite(row.pvalue):
        figures += f", {1 - ALPHA:.0%} interval {row.low:.2f} to {row.high:.2f}, adjusted p = {row.padj:.2g}"
    if row.support < _FIRM_SUPPORT:
        figures += f"; the tree is in doubt here, with a support of {row.support:.2f}"
    if test == "progression":
        if row.kind == "step":
            return f"{who} {more} cells of lineage {row.lineage} get past pseudotime {row.time:.3g} ({figures})"
        return f"{who} cells get {'further' if row.effect > 0 else 'less far'} on lineage {row.lineage} ({figures})"
    figures = f"{_percent(row.share)} against {_percent(row.reference_share)}; {figures}"
    if test == "fate":
        return f"{who} {more} cells take branch {row.fate} rather than {row.versus} ({figures})"
    if test == "absence" and row.absent:
        return f"branch {row.branch} is all but missing in {reference if row.effect > 0 else side} ({figures})"
    if test == "absence":
        return f"{who} {more} cells lie well along branch {row.branch} ({figures})"
    stretch = f"between pseudotime {row.start:.3g} and {row.end:.3g}" if row.extent == "window" else "as a whole"
    return f"{who} {more} cells lie on branch {row.branch} {stretch} ({figures})"


def _percent(share: float) -> str:
    return f"{share:.{1 if share < 0.1 else 0}%}"


def _capital(clause: str) -> str:
    return clause[0].upper() + clause[1:]
