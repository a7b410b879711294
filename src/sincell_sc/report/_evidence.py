"""The evidence behind the verdict: its test, the stability of the hierarchy, and the support of what was found."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .. import get
from .._hierarchy.tables import PERTURBATIONS
from .._states.shape import MIN_EFFECT
from .._trajectory.stored.structure import Structure
from ._current import Results
from ._packing import pack
from ._panels import Cell, Panel, bars, numbers, summary
from ._verdict import describe_left_out, found_again, other_causes, sureness
from ._wording import titled

_MAX_ITERATIONS = 10_000


def evidence(results: Results) -> Iterator[Panel]:
    """Yield the section, if there is anything to put in it."""
    claims = results.claims
    charts = [_structure_chart(claims.structure)] if claims.structure and not claims.is_cell_cycle else []
    for record in results.of("tl.support"):
        table = get.support(results.adata, method=record.settings["method"], key=results.key)
        charts.append(_stability_chart(table, is_refuted=claims.is_refuted))
    summaries = [*_branches(results), *_groups(results), *_lineages(results), *_clusters(results)]
    texts = [claims.structure.sentence] if claims.structure else []
    if texts or charts or summaries:
        yield Panel("evidence", "Evidence", "How far to believe it", texts, charts, summaries)


def _structure_chart(found: Structure) -> dict[str, Any]:
    marks = {"observed": found.statistic}
    if len(found.parts):  # the first release asked for another effect, and did not store it
        marks["needed"] = float(found.null.mean() + MIN_EFFECT)
    line = " and of the dotted line, the least effect that counts" * ("needed" in marks)
    return {
        "kind": "histogram",
        "title": "Are the cells more than one population?",
        "note": "Grey: data sets made to look like this one, but with no cell states. The cells are more than one "
        f"population if they lie well to the right of these{line}.",
        "axis": "Shape score",
        "count": "Data sets",
        "series": [_series("No structure", found.null, null=True)],
        "marks": marks,
    }


def _stability_chart(table: pd.DataFrame, *, is_refuted: bool) -> dict[str, Any]:
    similarity = table["similarity"]
    series = [_series("These data", similarity)]
    note = f"The graph of the cells was rebuilt {len(table):,} times; 1 means the same distances between cells. "
    note += f"The median is {similarity.median():.2f}"
    if "null_similarity" in table:
        series.append(_series("Null", table["null_similarity"], null=True))
        note += f", against {table['null_similarity'].median():.2f} for null data (grey)"
        note += ", which keep the sequencing depth and the co-expression but have no shape."
    else:
        note += ". No null was computed: tl.support(null=True) adds one."
    note += " Noise and separate groups can be stable too, so this is no evidence of a trajectory"
    note += ", and none was found here." if is_refuted else "."
    title = f"Is the graph stable under {PERTURBATIONS[table.attrs['method']]}?"
    axes = {"axis": "Similarity to the stored graph", "count": "Rebuilds"}
    return {"kind": "histogram", "title": title, "note": note, "series": series, **axes}


def _series(name: str, values: Any, *, null: bool = False) -> dict[str, Any]:
    return {"name": name, "values": pack(np.asarray(values)[:_MAX_ITERATIONS]), "isNull": null}


def _branches(results: Results) -> Iterator[dict[str, Any]]:
    claims = results.claims
    if claims.branches is None or claims.is_assumed or claims.is_cell_cycle:
        return
    settings = claims.branches.attrs
    table = claims.branches[claims.branches["kind"] != "point"]
    rows = list(table.itertuples())
    notes = [
        ["between two forks"] * (row.kind == "inner")
        + ["crosses a gap"] * bool(row.gap)
        + [f"may reflect {other_causes(row)}"] * bool(other_causes(row))
        for row in rows
    ]
    columns: dict[str, Any] = {
        "Branch": [_branch_name(results, row) for row in rows],
        "Status": [
            sureness(row, settings["min_support"])
            if row.kept
            else "cut off"
            if row.Index in claims.dropped
            else "rejected"
            for row in rows
        ],
        "Found again": _counts(table["support"], settings["n_iter"]),
        "Cells": numbers(table["n_cells"]),
        "Note": ["; ".join(own) for own in notes],
    }
    note = (
        "A branch's support is the share of resamples in which it is found again. It says nothing about how pure "
        f"its cells are. {settings['min_support']:.0%} is asked for, and a branch near that is uncertain."
    )
    yield summary("Branches", note, columns)


def _branch_name(results: Results, branch: Any) -> str:
    if branch.kept or branch.Index in results.claims.dropped:
        return str(results.claims.dropped.get(branch.Index, branch.Index))
    return "A" + describe_left_out(results, branch).removeprefix("a")


def _groups(results: Results) -> Iterator[dict[str, Any]]:
    claims = results.claims
    if claims.groups is not None and len(claims.groups.categories) == len(claims.parts):
        inside = np.where(claims.parts["verdict"] == "continuum", "a trajectory", "no trajectory")
        columns = {"Group": claims.groups.categories, "Cells": numbers(claims.parts["n_cells"]), "Inside it": inside}
        yield summary("Separate groups", "Few cells lie between these groups, and each was judged by itself.", columns)


def _lineages(results: Results) -> Iterator[dict[str, Any]]:
    for record in results.of("tl.lineages"):
        table = get.lineages(results.adata, key=record.key)
        guessed = " The start was guessed, so time may run backwards." * (not table["start_given"].all())
        columns = {
            "Lineage": table.index,
            "Path": [" → ".join(path) for path in table["path"]],
            "Found again": _counts(table["support"], record.settings["n_iter"]),
            "Cells": numbers(table["n_cells"]),
        }
        note = f"Slingshot joins any clusters by paths.{guessed} {results.claims.warning}"
        yield summary(titled("Lineages", record.key, "lineages"), note, columns)


def _clusters(results: Results) -> Iterator[dict[str, Any]]:
    for record in results.of("tl.cluster"):
        table = get.cluster(results.adata, key=record.key)
        note = "Support is high for a cluster that resampling finds again and that stands apart; 50% is asked for."
        columns = {"Cluster": table.index, "Support": bars(table["support"]), "Cells": numbers(table["n_cells"])}
        yield summary(titled("Clusters", record.key, "cluster"), note, columns)
    for record in results.of("tl.nmf"):
        table = get.nmf_groups(results.adata, key=record.key)
        note = "Support is how often a refit on half of the data puts the group's cells in it again."
        columns = {"Group": table.index, "Support": bars(table["support"]), "Cells": numbers(table["n_cells"])}
        yield summary(titled("NMF groups", record.key, "nmf"), note, columns)


def _counts(support: pd.Series, n_iter: int) -> list[Cell]:
    return [
        cell if cell.share is None else cell._replace(text=found_again(cell.share, n_iter)) for cell in bars(support)
    ]
