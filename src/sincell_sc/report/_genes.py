"""Finding the genes that the page names, and their values."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import _store
from .._matrix import Matrix
from ._current import Results

if TYPE_CHECKING:
    from anndata import AnnData


def asked_genes(adata: AnnData, genes: list[str], color: str | None) -> list[str]:
    """Return the genes that the user asks for, if they exist."""
    first = [] if color is None or color in adata.obs else [color]
    for argument, names in {"color": first, "genes": genes}.items():
        for name in names:
            _store.gene_position(adata, name, argument)
    return first + genes


def locate(adata: AnnData, genes: list[str]) -> tuple[list[str], np.ndarray]:
    """Return those of `genes` that name exactly one gene, each once, and their positions."""
    names = adata.var_names
    single = np.flatnonzero(~names.duplicated(keep=False))
    wanted = list(dict.fromkeys(genes))
    found = names[single].get_indexer(wanted)
    return [gene for gene, at in zip(wanted, found, strict=True) if at >= 0], single[found[found >= 0]]


def read_genes(results: Results, positions: np.ndarray) -> tuple[Matrix, np.ndarray] | None:
    """Return some genes of the hierarchy's layer and the column of each; None if there are no values to read."""
    hierarchy = results.current.get(results.key)
    mask = np.zeros(results.adata.n_vars, bool)
    mask[positions] = True
    try:
        matrix = _store.read_matrix(results.adata, hierarchy.settings["layer"] if hierarchy else None, mask)
    except ValueError:
        return None
    return matrix, np.cumsum(mask)[positions] - 1
