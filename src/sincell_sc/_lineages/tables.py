"""Lineages as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import _store
from .._store import Record
from .._store.keys import Keys
from .._trajectory.stored.pseudotime import read_tree_lineages
from . import CurveRecipe
from .curves import embed_curves
from .stored.lineages import read_cells, read_lineages, read_reference_curves, stored_names
from .stored.rooted import Entries, find_rooted

if TYPE_CHECKING:
    from anndata import AnnData

_COLUMNS = (
    "path",
    "support",
    "stability",
    "continuity",
    "n_cells",
    "length",
    "start",
    "start_given",
    "end",
    "end_given",
    "number",
)


def lineages(adata: AnnData, *, key: str | None = None) -> pd.DataFrame:
    """Return the lineages of a rooted trajectory, and their support.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.pseudotime` or :func:`~sincell_sc.tl.lineages`. A subset gives the
        table of the whole fit.
    key
        The `key_added` of either call, such as `"hierarchy"` for the default tree. By default Slingshot's lineages are
        read if there are any, and else the default tree's.

    Returns
    -------
    One row a lineage, named after the cells at its end, in the order of the columns in `obsm`:

    - `number`, from 1, which selects the lineage as its name does.
    - `path`, the list of its branches (for Slingshot, clusters), with `start` and `end`; `start_given` and `end_given`
      say whether those were asked for or found.
    - `support`, which for the default tree is that of the last branch. It is NaN after `n_iter=0`.
    - `n_cells` of positive weight, and `length`, their largest pseudotime.
    - For Slingshot, `stability`, which is the support before the comparison with a featureless cloud, and
      `continuity`, the least among its edges (see :func:`~sincell_sc.get.lineage_edges`). Else both are NaN.

    `attrs` holds the `method` and the `key` that were read, and the settings. For Slingshot `attrs["convergence"]` has
    the `loss`, the rounds used (`n_iter`), `converged`, the groups of lineages that were no longer pulled together
    (`broken`), and whether `extend="auto"` took its second try (`unextended`).
    """
    if (placed := "lineages" if key is None else key) in _store.stored_keys(adata, "tl.place_on_lineages"):
        found = Entries(read_lineages(adata, placed), placed)
    else:
        found = find_rooted(adata, key)
    table = _of_slingshot(found.record) if found.hierarchy is None else read_tree_lineages(adata, found.record)
    attrs = table.attrs | {"method": found.method, "key": found.key}
    table = table.assign(number=range(1, len(table) + 1)).reindex(columns=_COLUMNS)
    table.index = pd.Index(stored_names(found.record, len(table)), name="lineage")
    table.attrs = attrs
    return table


def _of_slingshot(record: Record) -> pd.DataFrame:
    settings = record.settings
    clusters = settings["clusters"]
    paths = settings["paths"]
    table = record.data["lineages"].reset_index(drop=True)
    table["path"] = [[clusters[cluster] for cluster in path] for path in paths]
    for column, place in (("start", 0), ("end", -1)):
        table[column] = [clusters[path[place]] for path in paths]
        table[f"{column}_given"] = [path[place] in settings[column] for path in paths]
    names = stored_names(record, len(paths))
    broken = [[names[lineage] for lineage in group] for group in settings["convergence"]["broken"]]
    table.attrs = {name: value for name, value in settings.items() if name != "paths"}
    table.attrs |= {side: [clusters[cluster] for cluster in settings[side]] for side in ("start", "end")}
    table.attrs["convergence"] = settings["convergence"] | {"broken": broken}
    return table


def lineage_edges(adata: AnnData, *, key: str = "lineages") -> pd.DataFrame:
    """Return the edges of the tree of clusters, and their support.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.lineages`. A subset gives the table of the whole fit.
    key
        The `key_added` of the lineages.

    Returns
    -------
    One row an edge, from the `source` cluster, which is nearer the root, to the `target`: their `distance`, the
    `support` and `stability` as for lineages, and `continuity`. That is the density of cells halfway along the edge
    over the density at its sparser end, at most 1. Near 0, the edge jumps a gap between distinct cell types.
    """
    record = read_lineages(adata, key)
    table = record.data["edges"].reset_index(drop=True)
    names = record.settings["clusters"]
    return table.assign(**{side: [names[cluster] for cluster in table[side]] for side in ("source", "target")})


def lineage_branches(adata: AnnData, *, key: str = "lineages") -> pd.DataFrame:
    """Return the branch labels that occur, and the graph that joins them.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.lineages`, or a subset of it.
    key
        The `key_added` of the lineages.

    Returns
    -------
    One row a label of `obs[f"{key}_branch"]`: `n_cells`; `children`, the list of the labels that it splits into, which
    are the largest among the smaller sets of its lineages; and `lineages`, the names behind the label's numbers.
    """
    record = read_lineages(adata, key)
    names = stored_names(record, len(record.settings["paths"]))
    counts = record.slot(adata, "obs", Keys(key).branch).value_counts(sort=False)
    sets = {str(label): set(str(label).split(",")) for label in counts.index[counts > 0]}
    inside = {label: {other for other in sets if sets[other] < own} for label, own in sets.items()}
    children = [sorted(below.difference(*(inside[other] for other in below))) for below in inside.values()]
    index = pd.Index(list(sets), name="branch")
    named = [[names[number - 1] for number in sorted(map(int, own))] for own in sets.values()]
    return pd.DataFrame({"n_cells": counts[counts > 0].to_numpy(), "children": children, "lineages": named}, index)


def lineage_curves(adata: AnnData, *, basis: str | None = None, key: str = "lineages") -> pd.DataFrame:
    """Return the points of the curves, in the coordinates of the fit or in another embedding.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.lineages`, or a subset of it.
    basis
        An entry of `obsm`, such as `"umap"`. Unless it is that of the fit, it is smoothed along the stored pseudotime
        of the cells at hand. Such curves are for drawing, and a lineage without cells has none.
    key
        The `key_added` of the lineages.

    Returns
    -------
    One row a point, in order along each curve: `lineage` and the coordinates `x1`, `x2`, ... In the coordinates of the
    fit there is `pseudotime` too.
    """
    record = read_lineages(adata, key)
    reference_curves = read_reference_curves(record)
    settings = record.settings
    names = np.array(stored_names(record, len(reference_curves.curves)))
    curves = reference_curves.curves
    first, last = reference_curves.spans.T
    kept = np.arange(len(names))
    times = {"pseudotime": np.linspace(first, last, curves.shape[1]).T.ravel()}
    if basis is not None and not _is_own(adata, basis, settings["use_rep"]):
        points = _store.read_embedding(adata, basis, argument="basis")
        time, weights = read_cells(adata, record)
        kept = np.flatnonzero(weights.any(axis=1))
        times = {}
        paths = [settings["paths"][lineage] for lineage in kept]
        whole = record.call == "tl.lineages" and adata.n_obs == record.n_cells
        curves = np.array(
            embed_curves(points, time[kept], weights[kept], paths, CurveRecipe(**settings["curves"]), whole)
        )
    coordinates = {f"x{dim + 1}": values for dim, values in enumerate(np.concatenate(curves).T)}
    return pd.DataFrame({"lineage": pd.Categorical(names[kept].repeat(curves.shape[1]), names), **times, **coordinates})


def _is_own(adata: AnnData, basis: str, use_rep: str) -> bool:
    distinct = basis != use_rep and basis in adata.obsm and use_rep in adata.obsm
    return not distinct and str(basis).removeprefix("X_") == use_rep.removeprefix("X_")
