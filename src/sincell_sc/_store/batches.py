"""Batch labels."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._checks import listing
from .inputs import read_labels

if TYPE_CHECKING:
    from anndata import AnnData

MAX_BATCHES = 1000


def read_batches(adata: AnnData, batch_key: str) -> pd.Categorical:
    """Return the batches, if there are several and every cell has one."""
    batches = read_labels(adata, batch_key, "batch_key")
    blank = np.append(batches.categories.str.strip() == "", True)[batches.codes]
    if blank.any():
        raise ValueError(
            f"`adata.obs[{batch_key!r}]` gives no batch for {blank.sum():,} cells: "
            f"{listing(adata.obs_names[blank], 5)}. Fill in their batch, or remove them."
        )
    n_batches = len(batches.categories)
    if n_batches < 2:
        raise ValueError(
            f"`adata.obs[{batch_key!r}]` has one batch only, so there is nothing to integrate. Name another column, "
            "or use the PCA as it is."
        )
    if n_batches > min(MAX_BATCHES, adata.n_obs / 2):
        raise ValueError(
            f"`adata.obs[{batch_key!r}]` has {n_batches:,} values for {adata.n_obs:,} cells. Name a column of "
            f"batches: at most {MAX_BATCHES:,}, with two cells or more on average."
        )
    return batches
