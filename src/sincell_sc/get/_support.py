from __future__ import annotations

from typing import TYPE_CHECKING

from .._checks import check_choice
from .._store.support import SUPPORT_METHODS, read_support

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

#: Each method in words.
PERTURBATIONS = {"genes": "gene subsampling", "cells": "cell subsampling", "replicates": "in-silico replicates"}


def support(adata: AnnData, *, method: str = "genes", key: str = "hierarchy") -> pd.DataFrame:
    """Return the support of a hierarchy.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.support`.
    method
        The `method` that it was run with.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    One row an iteration, with the column `similarity` and, if it was measured, `null_similarity`. `attrs` holds the
    settings; `attrs["exact"]` says whether all pairs of cells were compared.
    """
    check_choice("method", method, SUPPORT_METHODS)
    record = read_support(adata, key, method)
    table = record.data["table"].reset_index(drop=True).rename_axis("iteration")
    table.attrs = dict(record.settings)
    return table
