"""The stored form of lineages, and the clusters and coordinates that they are fitted to.

Arrays are lineages x cells in memory and cells x lineages in `obsm`. Clusters are numbers into the stored names.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._checks import check_count, listing
from .._lineages import Clusters, CurveRecipe, Lineages, Tree, TreeRecipe
from .._lineages.fit import branch_sets
from .._lineages.placing import Atlas
from .._lineages.weights import mean_time
from .._matrix import dense
from .inputs import read_column, read_embedding, read_labels, read_matrix
from .records import Record, fingerprint, read, write

if TYPE_CHECKING:
    from anndata import AnnData

DEFAULT_N_PCS = 10
MAX_DIMENSIONS = 200
MAX_CLUSTERS = 300

_UNLABELLED = "-1"
_TABLES = ("lineages", "edges", "curves", "spans", "ranking")


def read_coordinates(adata: AnnData, use_rep: str | None, n_pcs: int | None) -> tuple[np.ndarray, str]:
    """Return the coordinates and the name to find them by: by default the leading principal components."""
    if adata.n_obs == 0:
        raise ValueError("`adata` has no cells.")
    if use_rep is None:
        use_rep = next((name for name in ("X_pca", "pca") if name in adata.obsm), None)
        if use_rep is None:
            raise ValueError(
                "`adata` has no PCA. Run `sc.pp.pca` first, or pass `use_rep`; "
                f"`adata.obsm` has {listing(adata.obsm) or 'nothing'}."
            )
        n_pcs = min(DEFAULT_N_PCS, adata.obsm[use_rep].shape[1]) if n_pcs is None else n_pcs
    if use_rep == "X":
        n_dims = adata.n_vars if n_pcs is None else check_count("n_pcs", n_pcs, most=adata.n_vars)
        _check_dimensions(use_rep, n_dims)
        return dense(read_matrix(adata, None, np.arange(adata.n_vars) < n_dims)), use_rep
    points = read_embedding(adata, use_rep, n_pcs)
    _check_dimensions(use_rep, points.shape[1])
    return points, use_rep


def read_clusters(adata: AnnData, groupby: str) -> tuple[Clusters, list[str]]:
    """Return the clusters of an `obs` column, or the soft ones of an `obsm` entry, and their names."""
    if isinstance(groupby, str) and groupby not in adata.obs and groupby in adata.obsm:
        clusters, names = _read_memberships(adata, groupby)
    else:
        labels = read_labels(adata, groupby, "groupby")
        names = list(labels.categories)
        if pd.api.types.is_float_dtype(pd.Categorical(read_column(adata, groupby, "groupby")).categories):
            names = [name.removesuffix(".0") for name in names]  # a missing value turns whole numbers into floats
        codes = labels.codes.astype(np.int64)
        if _UNLABELLED in names:
            codes[codes == names.index(_UNLABELLED)] = -1
            names.remove(_UNLABELLED)
        clusters = Clusters.of(codes)
    if not 1 <= len(names) <= MAX_CLUSTERS:
        raise ValueError(
            f"groupby={groupby!r} has {len(names):,} clusters, but from 1 to {MAX_CLUSTERS} are needed. "
            "Pass a column of cluster labels, such as that of `sc.tl.leiden`."
        )
    return clusters, names


def cluster_numbers(asked: Any, names: list[str], argument: str, groupby: str) -> list[int]:
    """Return the numbers of none, one or several named clusters, without repeats."""
    numbers = []
    for value in [] if asked is None else asked if pd.api.types.is_list_like(asked) else [asked]:
        name = str(value) if str(value) in names else str(value).removesuffix(".0")
        if name not in names:
            close = [other for other in names if other.lower() == name.lower()] or get_close_matches(name, names, 1)
            raise ValueError(
                f"{argument}={str(value)!r} is not a cluster of {groupby!r} that has cells. "
                + (f"Did you mean {close[0]!r}? " if close else "")
                + f"Choose among {listing(names, MAX_CLUSTERS)}."
            )
        numbers.append(names.index(name))
    return list(dict.fromkeys(numbers))


def lineage_names(n_lineages: int) -> list[str]:
    """Return the names of the lineages, in the order of their columns."""
    return [str(lineage + 1) for lineage in range(n_lineages)]


def write_lineages(
    adata: AnnData,
    key: str,
    points: np.ndarray,
    fit: Lineages,
    settings: dict[str, Any],
    tables: dict[str, pd.DataFrame],
    interval: np.ndarray | None,
) -> None:
    """Store a fit, its `tables` of lineages and edges, and the low and high ends of the pseudotime if there are any."""
    settings = {
        **settings,
        "n_pcs": points.shape[1],
        "tree": asdict(fit.tree_recipe),
        "curves": asdict(fit.curve_recipe),
        "end": fit.ends,
        "paths": fit.tree.paths,
    }
    write(
        adata,
        key,
        call="tl.lineages",
        settings=settings,
        data={**tables, **asdict(fit.atlas)},
        fingerprint=fingerprint(*_inputs(points, fit.clusters, settings["clusters"])),
        **_cell_slots(key, fit.time, fit.weights, settings["branch_threshold"], interval),
    )


def write_placed(
    adata: AnnData, key: str, reference: Record, use_rep: str, points: np.ndarray, time: np.ndarray, weights: np.ndarray
) -> None:
    """Store new cells' places, with a copy of the curves so that they can be drawn."""
    write(
        adata,
        key,
        call="tl.place_on_lineages",
        settings={**reference.settings, "use_rep": use_rep},
        data={name: reference.data[name].copy() for name in _TABLES},
        fingerprint=fingerprint(points),
        **_cell_slots(key, time, weights, reference.settings["branch_threshold"], None),
    )


def read_lineages(adata: AnnData, key: str) -> Record:
    """Return the record of a fit, or of cells that were placed on one. `adata` may be a subset."""
    return read(adata, key, "tl.lineages", "tl.place_on_lineages")


def read_atlas(record: Record) -> Atlas:
    """Return the stored curves."""
    return Atlas(*(np.array(record.data[name], np.float64) for name in ("curves", "spans", "ranking")))


def read_cells(adata: AnnData, record: Record) -> tuple[np.ndarray, np.ndarray]:
    """Return the unmasked pseudotime and the weights."""
    time, weights = (
        np.array(np.asarray(record.slot(adata, "obsm", f"{record.key}_{name}")).T, np.float64, order="C")
        for name in ("pseudotime_unmasked", "weights")
    )
    return time, weights


@dataclass(frozen=True)
class Replayable:
    """A stored fit, and the coordinates that it was fitted to."""

    record: Record
    points: np.ndarray
    fit: Lineages


def read_replayable(adata: AnnData, key: str) -> Replayable:
    """Return a fit for a new statistic, which needs all its cells, and its coordinates and clusters unchanged."""
    record = read(adata, key, "tl.lineages")
    record.check_whole(adata)
    settings = record.settings
    try:
        points, _ = read_coordinates(adata, settings["use_rep"], settings["n_pcs"])
        clusters, names = read_clusters(adata, settings["groupby"])
    except ValueError as error:
        raise ValueError(f"The input of {key!r} cannot be read: {error} {record.rerun}") from None
    record.check_values(*_inputs(points, clusters, names))
    if clusters.soft is None:  # the categories may have been reordered
        numbers = np.array([*(settings["clusters"].index(name) for name in names), -1])
        clusters = Clusters(numbers[clusters.codes], len(names))
    edges = record.data["edges"]
    tree = Tree(edges[["source", "target"]].to_numpy(np.int64), edges["distance"].to_numpy(), settings["paths"])
    recipes = TreeRecipe(**settings["tree"]), CurveRecipe(**settings["curves"])
    fit = Lineages(*recipes, clusters, settings["end"], tree, read_atlas(record), *read_cells(adata, record))
    return Replayable(record, points, fit)


def _check_dimensions(use_rep: str, n_dims: int) -> None:
    if not 1 <= n_dims <= MAX_DIMENSIONS:
        raise ValueError(
            f"use_rep={use_rep!r} has {n_dims:,} dimensions, but from 1 to {MAX_DIMENSIONS} are needed. "
            "Pass `n_pcs`, or a reduction such as the PCA."
        )


def _read_memberships(adata: AnnData, groupby: str) -> tuple[Clusters, list[str]]:
    stored = adata.obsm[groupby]
    soft = np.array(stored.toarray() if hasattr(stored, "toarray") else stored).reshape(adata.n_obs, -1)
    names = [str(name) for name in getattr(stored, "columns", range(soft.shape[1]))]
    soft = np.nan_to_num(soft.astype(np.float64), posinf=-1) if soft.dtype.kind in "biuf" else np.full(soft.shape, -1.0)
    totals = soft.sum(axis=1, keepdims=True)
    if (soft < 0).any() or (np.abs(totals[totals > 0] - 1) > 0.02).any() or len(set(names)) < len(names):
        raise ValueError(
            f"`adata.obsm[{groupby!r}]` does not hold memberships. Pass one column a cluster, each with its own name, "
            "and rows of numbers from 0 that sum to 1 (or to 0 for an unlabelled cell)."
        )
    used = soft.any(axis=0)
    codes = np.where(totals[:, 0] > 0, np.cumsum(used)[soft.argmax(axis=1)] - 1, -1)
    soft = soft[:, used] / np.where(totals > 0, totals, 1)
    return Clusters(codes, soft.shape[1], soft), [names[column] for column in np.flatnonzero(used)]


def _inputs(points: np.ndarray, clusters: Clusters, names: Sequence[str]) -> list[Any]:
    labels = pd.Categorical.from_codes(clusters.codes, names)
    return [points, labels] if clusters.soft is None else [points, labels, clusters.soft * np.arange(1, len(names) + 1)]


def _cell_slots(
    key: str, time: np.ndarray, weights: np.ndarray, threshold: float | None, interval: np.ndarray | None
) -> dict[str, Any]:
    name, lineages = f"{key}_pseudotime", np.array(lineage_names(len(time)))
    codes, sets = branch_sets(weights, threshold)
    times = {name: time} | ({} if interval is None else {f"{name}_low": interval[0], f"{name}_high": interval[1]})
    obs = {column: mean_time(values, weights) for column, values in times.items()}
    obs[f"{key}_branch"] = pd.Categorical.from_codes(codes, [",".join(lineages[list(branch)]) for branch in sets])
    obsm = {entry: np.where(weights > 0, values, np.nan) for entry, values in times.items()}
    obsm |= {f"{name}_unmasked": time, f"{key}_weights": weights}
    return {"obs": obs, "obsm": {entry: np.ascontiguousarray(values.T) for entry, values in obsm.items()}}
