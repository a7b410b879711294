"""What a click on a gene shows: its fitted trend, or its expression by group."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .. import _store, get
from .._matrix import blocks, dense
from .._switches.stored import StoredSwitches
from ._current import Results
from ._genes import gene_unit, locate, read_genes
from ._packing import Budget, pack, pack_json, plain_numbers
from ._tables import Table, ranked_genes

_SHARE = 0.4  # of the room that is left
_BYTES_A_VALUE = 2.5
_BITS = 8
_N_POINTS = 30
_MAX_DOTS = 500
_MAX_DOTTED_GENES = 100


def profiles(results: Results, tables: list[Table], budget: Budget) -> dict[str, dict[str, Any]]:
    """Return the figures of the tables' genes, the best first while there is room, under `Table.profile`."""
    shared: dict[str, list[Table]] = {}
    for table in (table for table in tables if table.profile):
        shared.setdefault(table.profile, []).append(table)
    found = {}
    for name, own in shared.items():
        genes = ranked_genes(own)
        n_values = int(max(budget.left, 0) * _SHARE / len(shared) / _BYTES_A_VALUE)
        kind, _, key = name.partition(":")
        make = {"trends": _trends, "groups": _groups, "switches": _switches}[kind]
        if (profile := make(results, key, genes, n_values)) is not None:
            found[name] = profile
    return found


def _trends(results: Results, key: str, genes: list[str], n_values: int) -> dict[str, Any] | None:
    adata = results.adata
    genes = locate(results.adata, genes)[0]
    if not genes:
        return None
    grid = get.trends(adata, genes[0], n_points=_N_POINTS, key=key)
    genes = genes[: max(1, n_values // (3 * len(grid)))]
    curves = get.trends(adata, genes, n_points=_N_POINTS, key=key)
    labels = _curve_names(grid)
    names = labels[::_N_POINTS]

    chosen = np.sort(np.random.default_rng(0).permutation(adata.n_obs)[:_MAX_DOTS])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*names are not unique")
        some = adata[chosen].to_memory(copy=True)
        dots = []
    for gene in genes[:_MAX_DOTTED_GENES]:
        cells = get.trend_cells(some, gene, key=key)
        curve = [names.index(name) if name in names else -1 for name in _curve_names(cells)]
        dots.append(pack([curve, cells["time"], cells["scaled"]], _BITS))
    return {
        "kind": "trends",
        "genes": pack_json(genes),
        **curve_styles(results, grid.iloc[::_N_POINTS]),
        "time": pack(grid["time"]),
        "values": [pack(curves[column], _BITS) for column in ("mean", "low", "high")],
        "dots": dots,
        "unit": "Count" if grid.attrs["whole_counts"] else "Expression",
    }


def curve_styles(results: Results, curves: pd.DataFrame) -> dict[str, Any]:
    """Return the `names` of some curves, one a row, with a colour for each lineage and dashes for each condition."""
    has_conditions = "condition" in curves
    by_condition = has_conditions and curves["lineage"].nunique() == 1
    return {
        "names": _curve_names(curves),
        "palette": results.palette.of(curves["condition" if by_condition else "lineage"]),
        "dashes": pd.factorize(curves["condition"])[0].tolist() if has_conditions else [0] * len(curves),
    }


def _curve_names(table: pd.DataFrame) -> list[str]:
    conditions = [f", {name}" for name in table["condition"]] if "condition" in table else [""] * len(table)
    lineages = [f"Lineage {name}" if str(name).isdecimal() else name for name in table["lineage"]]
    return [f"{name}{own}" for name, own in zip(lineages, conditions, strict=True)]


def _switches(results: Results, key: str, genes: list[str], n_values: int) -> dict[str, Any] | None:
    """Return each gene's switches on all lineages, with the outline of its level there."""
    stored = StoredSwitches.read(results.adata, key)
    settings = stored.record.settings
    table = stored.switches()
    genes, positions = locate(results.adata, genes)
    number = pd.Series(np.arange(len(genes)), positions).groupby(level=0).first()
    table = table.assign(gene=table["position"].map(number)).dropna(subset="gene").sort_values("gene", kind="stable")
    if table.empty:
        return None
    table = table[table["gene"] <= table["gene"].iloc[: max(1, n_values // stored.outlines.shape[1])].max()]
    return {
        "kind": "switches",
        "genes": pack_json(genes[: int(table["gene"].max()) + 1]),
        "names": settings["lineages"],
        "palette": results.palette.of(settings["lineages"]),
        "spans": [plain_numbers(span) for span in settings["spans"]],
        "columns": [pack(values) for values in (table["gene"], table["lineage"].cat.codes)],
        "times": [pack(table[name], _BITS) for name in ("time", "low", "high")],
        "values": pack(stored.outlines[table.index.astype(np.int64)], _BITS),
        "level": settings["level"],
    }


def _groups(results: Results, groupby: str, genes: list[str], n_values: int) -> dict[str, Any] | None:
    labels = _store.read_labels(results.adata, groupby, "groupby")
    n_groups = len(labels.categories)
    cells = np.flatnonzero(labels.codes >= 0)
    genes, positions = locate(results.adata, genes)
    genes = genes[: max(1, n_values // (2 * n_groups))]
    codes = labels.codes[cells].astype(np.int64)
    average = sparse.csr_array((1 / np.bincount(codes)[codes], (codes, cells)), (n_groups, len(labels)))
    means = []
    shares = []
    for block in blocks(len(genes), len(labels), 2**26):
        if (found := read_genes(results, positions[block])) is None:
            return None
        matrix, columns = found
        means.append(dense(average @ matrix).T[columns])
        shares.append(dense(average @ (matrix > 0)).T[columns])
    if not means:
        return None
    return {
        "kind": "groups",
        "genes": pack_json(genes),
        "column": groupby,
        "names": list(labels.categories),
        "palette": results.palette.of(labels.categories),
        "unit": gene_unit(results),
        "values": [pack(np.concatenate(parts), _BITS) for parts in (means, shares)],
    }
