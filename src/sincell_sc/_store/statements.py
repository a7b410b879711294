"""What a user, or our own normalisation, has said that a matrix holds, and whether that is still so.

A statement keeps some of the values that it was made about. So it outlasts the removal of cells and genes, and lapses
when the values are transformed.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .inputs import RAW, read_cells, sample_cells, stored_matrix, unique_positions
from .records import read_header, write

if TYPE_CHECKING:
    from anndata import AnnData

_N_WITNESSES = 1000  # ten are left of them when a tenth of the cells and a tenth of the genes are
_SINGLE_PRECISION = 1e-5


def statement_key(tool: str, layer: str | None) -> str:
    """Return the key in `uns` of what the `pp` function `tool` says about `X` or a layer."""
    return tool if layer is None else f"{tool}_{layer}"


def witnesses(adata: AnnData, values: Any, genes: pd.Index | None = None) -> dict[str, pd.DataFrame]:
    """Return the `data` of a statement about `values`, whose columns are `genes`: by default those of `adata`."""
    cells = sample_cells(adata.n_obs)
    sample = read_cells(values, cells).tocoo()
    chosen = np.random.default_rng(0).permutation(sample.nnz)[:_N_WITNESSES]
    table = {
        "cell": np.asarray(adata.obs_names[cells[sample.row[chosen]]], object),
        "gene": np.asarray((adata.var_names if genes is None else genes)[sample.col[chosen]], object),
        "value": sample.data[chosen],
    }
    return {"witnesses": pd.DataFrame(table)}


def write_statement(adata: AnnData, layer: str | None, kind: str, base: float | None) -> None:
    """Record for every tool what `X`, a layer or `RAW` holds, as `pp.declare` does."""
    data = witnesses(adata, stored_matrix(adata, layer), adata.raw.var_names if layer == RAW else None)
    write(adata, statement_key("declare", layer), call="pp.declare", settings={"kind": kind, "base": base}, data=data)


def read_statement(adata: AnnData, tool: str, layer: str | None, values: Any) -> Mapping[str, Any] | None:
    """Return the settings that `tool` stored about `values`, which are `X` or a layer, unless they have changed."""
    key = statement_key(tool, layer)
    header = read_header(adata, key)
    if header is None or header["call"] != f"pp.{tool}" or "witnesses" not in adata.uns[key]:
        return None
    table = adata.uns[key]["witnesses"]
    cells = unique_positions(adata.obs_names, table["cell"])
    genes = unique_positions((adata.raw if layer == RAW else adata).var_names, table["gene"])
    present = (cells >= 0) & (genes >= 0)
    stated = np.asarray(table["value"])
    if present.any():
        rows, places = np.unique(cells[present], return_inverse=True)
        found = read_cells(values, rows)[places, genes[present]]
        holds = np.isclose(found, stated[present], rtol=_SINGLE_PRECISION, atol=0).mean() > 0.5
    else:  # renamed, or cut down to a few: the values must at least be of the same size
        found = read_cells(values, sample_cells(adata.n_obs)).data
        holds = len(found) and len(stated) and _alike(found, stated)
    return header["settings"] if holds else None


def _alike(found: np.ndarray, stated: np.ndarray) -> bool:
    low, high = np.quantile(stated, [0.25, 0.75])
    same_sort = all(test(found) == test(stated) for test in (lambda x: x.min() < 0, lambda x: not (x % 1).any()))
    return bool(same_sort and low <= np.median(found) <= high)
