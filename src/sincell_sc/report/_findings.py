"""The verdict in plain words, and the evidence behind it."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import get
from .._hierarchy.tables import PERTURBATIONS
from .._states.shape import MIN_EFFECT
from .._store.keys import Keys
from ._current import Results
from ._packing import pack
from ._summaries import summaries, supported

_MAX_ITERATIONS = 10_000


def findings(results: Results) -> dict[str, Any]:
    """Return the `verdict`, the `facts` beside it, the `charts` of the evidence and the small `summaries`."""
    charts = [_structure_chart(results)] if results.part("structure") else []
    facts = [(f"{results.adata.n_obs:,}", f"cells, {results.adata.n_vars:,} genes")]
    for record in results.of("tl.support"):
        table = get.support(results.adata, method=record.settings["method"], key=results.key)
        charts.append(_support_chart(table))
        null = f"against {table['null_similarity'].median():.2f} for the null" if "null_similarity" in table else ""
        method = PERTURBATIONS[record.settings["method"]]
        facts.append((f"{table['similarity'].median():.2f}", f"support by {method}, {null or 'with no null'}"))
    said = _verdict(results)
    if results.part("branches") and said["kind"] in {"continuum", "untested"}:
        table = get.branches(results.adata, rejected=True, key=results.key)
        if table["support"].notna().any():
            n_firm = int((table["kept"] & (table["kind"] != "point") & supported(table)).sum())
            rejected = f", {(~table['kept']).sum()} rejected" * (not table["kept"].all())
            facts.append((str(n_firm), f"supported branch{'es' * (n_firm != 1)}{rejected}"))
    return {"verdict": said, "facts": facts, "charts": charts, "summaries": summaries(results)}


def _verdict(results: Results) -> dict[str, str]:
    """Return the `kind` of verdict, a `headline`, what it means for the reader, and the test's own sentence."""
    if not results.part("structure"):
        stale = Keys(results.key).structure in results.left_out
        why = "The stored verdict was made on other cells or values." if stale else "The test has not been run."
        meaning = f"{why} A tree can be drawn through any cells, even pure noise, so a picture alone proves nothing."
        return {"kind": "untested", "headline": "Whether there is a trajectory is untested.", "meaning": meaning}
    found = get.structure(results.adata, key=results.key)
    headline, meaning = {
        "continuum": (
            f"These cells form {f'{found.n_parts} separate trajectories' if found.n_parts > 1 else 'a trajectory'}.",
            "They change gradually from one state to another, beyond what noise explains. The data alone do not say "
            "in which direction, nor that the change is one in time.",
        ),
        "discrete": (
            f"These cells form {found.n_parts} distinct groups, not a trajectory.",
            "Few cells lie between the groups. Read them as cell types or states; a line or an order that links them "
            "is not backed by the data.",
        ),
        "none": (
            "No trajectory was found in these cells.",
            "They cannot be told from one population well enough to order them. Any tree, branch or pseudotime on "
            "this page may describe noise, and should not be interpreted.",
        ),
    }[found.verdict]
    return {"kind": found.verdict, "headline": headline, "meaning": meaning, "sentence": found.sentence}


def _structure_chart(results: Results) -> dict[str, Any]:
    found = get.structure(results.adata, key=results.key)
    return {
        "title": "Is there any structure?",
        "note": "Grey: data sets made to look like this one, but with no cell states. There is structure if the data "
        "lie to the right of them and of the dotted line, the least effect that counts.",
        "axis": "Shape score",
        "count": "Data sets",
        "series": [_series("No structure", found.null, null=True)],
        "marks": {"observed": found.statistic, "needed": float(found.null.mean() + MIN_EFFECT)},
    }


def _support_chart(table: pd.DataFrame) -> dict[str, Any]:
    method = PERTURBATIONS[table.attrs["method"]]
    similarity = table["similarity"]
    series = [_series("These data", similarity)]
    note = f"The hierarchy was rebuilt {len(table):,} times; 1 means the same hierarchy. "
    note += f"The median is {similarity.median():.2f}"
    if "null_similarity" in table:
        series.append(_series("Null", table["null_similarity"], null=True))
        note += f", against {table['null_similarity'].median():.2f} for null data (grey)"
        note += ", which keep the sequencing depth and the co-expression but have no shape."
    else:
        note += ". No null was computed, and noise can be stable too: tl.support(null=True) adds one."
    title = f"Does the hierarchy survive {method}?"
    return {"title": title, "note": note, "axis": "Similarity to the hierarchy", "count": "Rebuilds", "series": series}


def _series(name: str, values: Any, *, null: bool = False) -> dict[str, Any]:
    return {"name": name, "values": pack(np.asarray(values)[:_MAX_ITERATIONS]), "isNull": null}
