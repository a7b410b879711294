"""The quality of a batch correction as tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import _store
from .._checks import check_count
from .._compute.runner import within_n_jobs
from .._store.batches import read_batches
from .._store.coordinates import read_coordinates
from .mixing import score_embedding
from .stored import read_integration, read_types

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

_MAX_NEIGHBORS = 1000


def integrate(adata: AnnData, *, key: str = "integrated") -> pd.DataFrame:
    """Return how well a batch correction went.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.pp.integrate`.
    key
        Its `key_added`.

    Returns
    -------
    One row a batch: `n_cells`, `paired` (the share with a partner in another batch) and the measures of
    :func:`~sincell_sc.get.integration_quality`. `attrs` holds the settings and the measures over all cells.
    """
    record = read_integration(adata, key)
    table = record.data["table"].set_index("batch")
    table.attrs = record.settings | {name: float(record.data[name]) for name in table if name in record.data}
    return table


@within_n_jobs
def integration_quality(
    adata: AnnData,
    batch_key: str,
    use_rep: str | Sequence[str] = "X_integrated",
    *,
    k: int = 20,
    label_key: str | None = None,
    uncorrected: str | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Score any embeddings, such as Harmony's or Scanorama's, by the measures of :func:`~sincell_sc.pp.integrate`.

    Read them together: scrambling the cells mixes perfectly, and doing nothing preserves perfectly. Above 2,000
    cells a fixed sample is scored, against all the others.

    Parameters
    ----------
    adata
        Annotated data.
    batch_key
        The `obs` column that names each cell's batch.
    use_rep
        The `obsm` entry to score, or a list of them.
    k
        The number of nearest other cells.
    label_key
        An `obs` column of cell types. With it, mixing is measured within the types that batches share.
    uncorrected
        The `obsm` entry from before the correction. By default `X_pca` if there is one, else a PCA of the genes.
    n_jobs
        The number of threads; all cores by default.

    Returns
    -------
    One row an embedding. `mixing` is the share of neighbours from other batches over that expected at random: 0 for
    separate batches, about 1 for mixed ones. `preservation` is the share of a cell's nearest within its own batch that
    it had before. With `label_key`, `purity_shared` and `purity_private` are the share of neighbours of a cell's own
    type, for types in several batches and in one.
    """
    k = check_count("k", k, most=_MAX_NEIGHBORS)
    codes = read_batches(adata, batch_key).codes.astype(np.int64)
    types = read_types(adata, label_key)
    names = [use_rep] if isinstance(use_rep, str) else list(use_rep)
    embeddings = [_store.read_embedding(adata, name) for name in names]
    if uncorrected is None:
        before = read_coordinates(adata, None, None).values
    else:
        before = _store.read_embedding(adata, uncorrected, argument="uncorrected")
    rows = [score_embedding(before, after, codes, types, k).summary() for after in embeddings]
    return pd.DataFrame(rows, index=pd.Index(names, name="embedding"))
