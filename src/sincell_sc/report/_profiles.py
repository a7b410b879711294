"""What a click on a gene shows: its fitted trend, or its expression by group."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .. import _store, get
from .._lineages.stored.lineages import lineage_names
from .._matrix import blocks, dense
from .._plotting.style import palette
from .._store.keys import Keys
from ._current import Results
from ._genes import locate, read_genes
from ._packing import Budget, pack, pack_json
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
    for table in tables:
        shared.setdefault(table.profile, []).append(table)
    found = {}
    for name, own in shared.items():
        genes = ranked_genes(own)
        n_values = int(max(budget.left, 0) * _SHARE / len(shared) / _BYTES_A_VALUE)
        trends = own[0].trends
        groupby = str(own[0].groupby)
        profile = _trends(results, trends, genes, n_values) if trends else _groups(results, groupby, genes, n_values)
        if profile is not None:
            found[name] = profile
    return found


def _trends(results: Results, key: str, genes: list[str], n_values: int) -> dict[str, Any] | None:
    adata = results.adata
    genes = locate(results.adata, genes)[0]
    if not genes:
        return None
    grid = get.trends(adata, genes[0], n_points=_N_POINTS, key=key)
    ends = _lineage_ends(results, grid.attrs["pseudotime"])
    genes = genes[: max(1, n_values // (3 * len(grid)))]
    curves = get.trends(adata, genes, n_points=_N_POINTS, key=key)
    labels = _curve_names(grid, ends)
    names = labels[::_N_POINTS]

    chosen = np.sort(np.random.default_rng(0).permutation(adata.n_obs)[:_MAX_DOTS])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*names are not unique")
        some = adata[chosen].to_memory(copy=True)
        dots = []
    for gene in genes[:_MAX_DOTTED_GENES]:
        cells = get.trend_cells(some, gene, key=key)
        curve = [names.index(name) if name in names else -1 for name in _curve_names(cells, ends)]
        dots.append(pack([curve, cells["time"], cells["scaled"]], _BITS))
    return {
        "kind": "trends",
        "genes": pack_json(genes),
        "names": names,
        "palette": palette(len(names)),
        "time": pack(grid["time"]),
        "values": [pack(curves[column], _BITS) for column in ("mean", "low", "high")],
        "dots": dots,
        "unit": "Count" if grid.attrs["whole_counts"] else "Expression",
    }


def _lineage_ends(results: Results, pseudotime: str) -> dict[str, str]:
    """Return the branch that each lineage ends in, if the lineages are the hierarchy's."""
    if not results.part("branches") or pseudotime != Keys(results.key).lineage_pseudotime:
        return {}
    last = np.nan_to_num(np.asarray(results.adata.obsm[pseudotime]), nan=-1).argmax(axis=0)
    branches = results.adata.obs[Keys(results.key).branch].iloc[last]
    return {name: f" (to {branch})" for name, branch in zip(lineage_names(len(last)), branches, strict=True)}


def _curve_names(table: pd.DataFrame, ends: dict[str, str]) -> list[str]:
    conditions = [f", {name}" for name in table["condition"]] if "condition" in table else [""] * len(table)
    return [f"Lineage {name}{ends.get(name, '')}{own}" for name, own in zip(table["lineage"], conditions, strict=True)]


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
        "palette": palette(n_groups),
        "values": [pack(np.concatenate(parts), _BITS) for parts in (means, shares)],
    }
