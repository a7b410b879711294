"""The coordinates and the clusters that lineages are fitted to."""

from __future__ import annotations

from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._checks import check_count, listing
from .._matrix import dense
from .._store.coordinates import corrected_embedding
from .._store.inputs import read_column, read_embedding, read_labels, read_matrix
from . import Clusters

if TYPE_CHECKING:
    from anndata import AnnData

DEFAULT_N_PCS = 10
MAX_DIMENSIONS = 200
MAX_CLUSTERS = 300

_UNLABELLED = "-1"
_MAX_PAIRS = 50_000_000  # of a cell and a lineage
_BYTES_PER_PAIR = 120
_SUM_TOLERANCE = 0.02  # memberships that were saved with few digits do not sum to exactly 1


def read_coordinates(adata: AnnData, use_rep: str | None, n_pcs: int | None) -> tuple[np.ndarray, str]:
    """Return the coordinates and the name to find them by: by default the leading (batch-corrected) components."""
    if adata.n_obs == 0:
        raise ValueError("`adata` has no cells.")
    if use_rep is None:
        use_rep = corrected_embedding(adata) or next((name for name in ("X_pca", "pca") if name in adata.obsm), None)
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


def check_size(n_cells: int, n_lineages: int) -> None:
    """Refuse more pairs of a cell and a lineage than fit in memory."""
    if n_cells * n_lineages > _MAX_PAIRS:
        raise ValueError(
            f"{n_lineages} lineages through {n_cells:,} cells take about "
            f"{1e-9 * _BYTES_PER_PAIR * n_cells * n_lineages:,.0f} GB; the limit is {_MAX_PAIRS:,} cells x lineages. "
            "Pass coarser clusters, or fit a subset and use `scs.tl.place_on_lineages` for the rest."
        )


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
    if (soft < 0).any() or (np.abs(totals[totals > 0] - 1) > _SUM_TOLERANCE).any() or len(set(names)) < len(names):
        raise ValueError(
            f"`adata.obsm[{groupby!r}]` does not hold memberships. Pass one column a cluster, each with its own name, "
            "and rows of numbers from 0 that sum to 1 (or to 0 for an unlabelled cell)."
        )
    used = soft.any(axis=0)
    codes = np.where(totals[:, 0] > 0, np.cumsum(used)[soft.argmax(axis=1)] - 1, -1)
    soft = soft[:, used] / np.where(totals > 0, totals, 1)
    return Clusters(codes, soft.shape[1], soft), [names[column] for column in np.flatnonzero(used)]
