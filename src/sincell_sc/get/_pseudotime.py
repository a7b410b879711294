from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from .._store.backbone import read_backbone
from .._store.pseudotime import read_pseudotime

if TYPE_CHECKING:
    from anndata import AnnData


def pseudotime(adata: AnnData, *, key: str = "hierarchy") -> pd.DataFrame:
    """Return each cell's pseudotime with its interval.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.pseudotime`, or a subset of it.
    key
        The `key_added` of the hierarchy.

    Returns
    -------
    One row a cell, with `pseudotime` and, if it was resampled, `low` and `high`. `attrs` holds the `root` by name,
    the interval's `level`, and in `held_fixed` what the resamples did not draw afresh.
    """
    record = read_pseudotime(adata, key)
    suffixes = {"pseudotime": ""} | ({"low": "_low", "high": "_high"} if record.settings["level"] else {})
    table = pd.DataFrame({name: record.slot(adata, "obs", record.key + suffix) for name, suffix in suffixes.items()})
    table.attrs = read_backbone(adata, key).settings | {name: record.settings[name] for name in ("root", "level")}
    return table
