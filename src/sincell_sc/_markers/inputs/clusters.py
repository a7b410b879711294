"""Groups that were found in the counts that are tested, and the populations that they are pieces of."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ..._store.design import read_covariates
from ..._store.inputs import read_labels
from ..._store.records import read_header
from ..populations import cell_states, find_populations
from .groups import Groups

if TYPE_CHECKING:
    from anndata import AnnData

_CLUSTERING_NAME = re.compile("leiden|louvain|^seurat_clusters$|_snn_res", re.IGNORECASE)


def is_clustered(adata: AnnData, groupby: str) -> bool:
    """Say whether a column is known to come from the counts: it is a clustering, or names or merges one's clusters."""
    columns = _clusterings(adata)
    if groupby in columns:
        return True
    groups = read_labels(adata, groupby, "groupby").codes.astype(np.int64)
    for column in columns:
        clusters = read_labels(adata, column, "groupby").codes.astype(np.int64)
        both = (clusters >= 0) & (groups >= 0)
        n_clusters = len(np.unique(clusters[both]))
        n_pairs = len(np.unique(clusters[both] * adata.n_obs + groups[both]))
        # Any labels are constant within clusters of single cells.
        if 1 < n_pairs == n_clusters <= both.sum() / 2 and both.sum() > (groups >= 0).sum() / 2:
            return True
    return False


def _clusterings(adata: AnnData) -> list[str]:
    """Return the columns that our tools wrote, and those of scanpy's and Seurat's community detection."""
    known: set[str] = set()
    for key, entry in adata.uns.items():
        if (header := read_header(adata, key)) is not None:
            known.update(header["slots"].get("obs", ()) if header["call"].startswith("tl.") else ())
        elif (
            isinstance(entry, Mapping) and isinstance(entry.get("params"), Mapping) and "resolution" in entry["params"]
        ):
            known.add(key)
    names = [name for name in adata.obs.columns if isinstance(name, str)]
    return [name for name in names if name in known or _CLUSTERING_NAME.search(name)]


def read_populations(
    adata: AnnData, logs: sparse.csr_array, groups: Groups, covariates: list[str], n_detected: np.ndarray
) -> np.ndarray:
    """Return for each group the code of the first group of its population."""
    cells = np.flatnonzero(groups.codes >= 0)
    present, codes = np.unique(groups.codes[cells], return_inverse=True)
    depth = np.log1p(n_detected[cells])
    nuisance = np.column_stack([depth, depth**2, read_covariates(adata, covariates, cells).values])
    states = cell_states(logs if len(cells) == adata.n_obs else logs[cells])
    first = np.arange(len(groups.names))
    first[present] = present[find_populations(states, codes, nuisance)]
    return first


def members_of(populations: np.ndarray, groups: Groups) -> dict[int, list[str]]:
    """Return the names of the groups in each population that has several."""
    shared = np.flatnonzero(np.bincount(populations) > 1)
    return {int(code): groups.named(np.flatnonzero(populations == code)) for code in shared}


def as_populations(groups: Groups, populations: np.ndarray, min_cells: int, *, joint: bool) -> Groups:
    """Return the same comparisons between whole populations, less those that leave nothing to compare."""
    members = members_of(populations, groups)
    names = [" + ".join(members.get(code, [name])) for code, name in enumerate(groups.names)]
    taking_part = np.isin(groups.codes, groups.targets) if joint else groups.codes >= 0
    codes = np.where(taking_part, populations[groups.codes], -1)
    reference = None if groups.reference is None else int(populations[groups.reference])
    outside = taking_part.sum() - np.bincount(codes[taking_part], minlength=len(names))
    targets = [
        code for code in np.unique(populations[groups.targets]) if code != reference and outside[code] >= min_cells
    ]
    return Groups(names, codes, np.array(targets, np.int64), reference)
