from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._store.enrichment import read_enrichment
from ._groups import select_groups

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def enrichment(adata: AnnData, group: str | Sequence[str] | None = None, *, key: str = "markers") -> pd.DataFrame:
    """Return the tests of gene sets, best first within each group.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.enrichment`.
    group
        The group or groups to return; all by default.
    key
        The `key` that it was run with, or its `key_added`.

    Returns
    -------
    One row for each group and set, with the columns `group`, `gene_set`, `n_genes` (of the set, tested), `statistic`,
    `pvalue` and `padj`. For `"ora"` the statistic is `overlap` / `expected`, and `genes` lists the overlap with the
    `n_hits` hits. For `"bootstrap"` it is a t with `df` degrees of freedom, from `z_detection` and `z_level`.
    `attrs` holds the settings, and in `attrs["skipped"]` the sets of the wrong size.
    """
    record = read_enrichment(adata, key)
    table = select_groups(record.data["table"], group).reset_index(drop=True)
    table.attrs = dict(record.settings)
    return table
