"""Batch labels, and the stored form of a batch correction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._checks import listing
from .._store.inputs import read_labels
from .._store.records import Record, fingerprint, read, write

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


def read_types(adata: AnnData, label_key: str | None) -> np.ndarray | None:
    """Return the codes of the cell types, -1 for an unlabelled cell."""
    if label_key is None:
        return None
    labels = read_labels(adata, label_key, "label_key")
    if not len(labels.categories):
        raise ValueError(f"`adata.obs[{label_key!r}]` labels no cell. Name another column, or leave `label_key` out.")
    return labels.codes.astype(np.int64)


def write_integration(
    adata: AnnData,
    key: str,
    settings: dict[str, Any],
    coordinates: np.ndarray,
    table: pd.DataFrame,
    overall: dict[str, float],
) -> None:
    """Store the corrected coordinates, and their measures for each batch and for all cells."""
    write(
        adata,
        key,
        call="pp.integrate",
        settings=settings,
        data={"table": table, **overall},
        fingerprint=fingerprint(coordinates),
        obsm={f"X_{key}": coordinates},
    )


def read_integration(adata: AnnData, key: str) -> Record:
    """Return a correction whose measures still describe the stored coordinates."""
    record = read(adata, key.removeprefix("X_"), "pp.integrate")
    record.check_whole(adata)
    record.check_values(record.slot(adata, "obsm", f"X_{record.key}"))
    return record
