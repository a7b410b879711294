"""Scores of the cells, such as pathway activities, from wherever the user keeps them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..._checks import listing
from ..._matrix import dense
from ..._store.depth import read_depth
from ..._store.inputs import RAW, has_raw, read_cells, read_matrix, read_numbers, unique_positions
from ..._store.symbols import find_gene
from ..._store.values import read_kind

if TYPE_CHECKING:
    from anndata import AnnData

MAX_SCORES = 5000


def score_sources(scores: str | Sequence[str]) -> list[str]:
    """Return the names of the entries that hold the scores."""
    sources = [scores] if isinstance(scores, str) else list(scores) if np.ndim(scores) == 1 else []
    if not sources or not all(isinstance(source, str) for source in sources):
        raise TypeError("`scores` names columns of `adata.obs` or tables of `adata.obsm`. Store the values there.")
    return list(dict.fromkeys(sources))


def read_scores(adata: AnnData, sources: Sequence[str]) -> pd.DataFrame:
    """Return cells x scores, with NaN where one is missing."""
    table = pd.concat([_read_source(adata, source) for source in sources], axis=1)
    _check_number(table.shape[1])
    if len(repeated := table.columns[table.columns.duplicated()]):
        raise ValueError(f"The scores {listing(repeated)} occur twice. Fit each table with its own `key_added`.")
    if len(unusable := table.columns[np.isinf(table).any() | table.isna().all()]):
        raise ValueError(f"The scores {listing(unusable)} are infinite, or missing in every cell. Leave them out.")
    return table


def is_only_in_raw(adata: AnnData, gene: str) -> bool:
    """Say whether a gene was sliced off, as all but the variable ones often are, and is left in `adata.raw`."""
    return adata.raw is not None and gene in adata.raw.var_names and not len(find_gene(adata, gene)) and has_raw(adata)


def read_raw_genes(adata: AnnData, genes: Sequence[str]) -> np.ndarray:
    """Return cells x genes from `adata.raw`; counts are normalised and logged."""
    positions = unique_positions(adata.raw.var_names, genes)
    if (positions < 0).any():
        raise ValueError(f"{listing(np.array(genes)[positions < 0])} must occur once in `adata.raw.var_names`.")
    columns, order = np.unique(positions, return_inverse=True)
    values = read_cells(adata.raw.X, slice(None), columns).toarray()[:, order]
    if read_kind(adata, RAW).kind != "counts":
        return np.asarray(values, np.float64)
    depth = np.maximum(read_depth(adata, RAW), 1)
    return np.asarray(np.log1p(values * (np.median(depth) / depth)[:, None]))


def _read_source(adata: AnnData, source: str) -> pd.DataFrame:
    if source == "X" and source not in adata.obs and source not in adata.obsm:
        _check_number(adata.n_vars)
        return pd.DataFrame(dense(read_matrix(adata)), columns=adata.var_names)
    values, names = read_numbers(adata, source, "scores")
    if names is None:
        names = [source] if values.shape[1] == 1 else [f"{source}_{number + 1}" for number in range(values.shape[1])]
    return pd.DataFrame(values, columns=names)


def _check_number(n_scores: int) -> None:
    if not 1 <= n_scores <= MAX_SCORES:
        raise ValueError(f"`scores` holds {n_scores:,} columns. Pass from 1 to {MAX_SCORES:,}.")
