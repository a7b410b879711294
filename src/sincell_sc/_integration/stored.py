"""The stored form of a batch correction."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._store.inputs import read_labels
from .._store.keys import Keys
from .._store.records import Record, fingerprint, read, write

if TYPE_CHECKING:
    from anndata import AnnData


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
        obsm={Keys(key).embedding: coordinates},
    )


def read_integration(adata: AnnData, key: str) -> Record:
    """Return a correction whose measures still describe the stored coordinates."""
    record = read(adata, key.removeprefix("X_"), "pp.integrate")
    record.check_whole(adata)
    record.check_values(record.slot(adata, "obsm", Keys(record.key).embedding))
    return record
