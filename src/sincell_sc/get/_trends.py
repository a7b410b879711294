from __future__ import annotations

from collections.abc import Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._checks import check_count, check_number
from .._store.trends import StoredTrends

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_POINTS = 10_000
_LARGEST_LOG = 600
_SIDES = {"mean": 0, "low": -1, "high": 1}


def trends(
    adata: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    n_points: int = 100,
    level: float = 0.95,
    key: str = "trends",
) -> pd.DataFrame:
    """Return fitted curves with their bands. The counts are not read.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trends`.
    genes
        A gene or a list of genes; by default all that were fitted.
    n_points
        The number of even points from the start to the end of each smoother.
    level
        The coverage of the band at each point.
    key
        The `key_added` of the trends.

    Returns
    -------
    One row for each `gene`, `lineage`, `condition` (if there are any) and `time`, in that order. `mean` is the expected
    count of a cell with the mean offset and average covariates, and `low` and `high` bound it. They are NaN for a gene
    with too few counts. `attrs` holds the settings and the `knots`.
    """
    stored = StoredTrends.read(adata, key)
    grids = stored.grids(check_count("n_points", n_points, 2, _MAX_POINTS))
    z = NormalDist().inv_cdf((1 + check_number("level", level, 0, 0.9999, above=True)) / 2)
    positions, settings = stored.locate(genes), stored.record.settings
    curves = [stored.curves(stored.rows[positions], *grid) for grid in grids.items()]
    log_mean, error = np.concatenate(curves, axis=2).reshape(2, -1)

    codes, names = pd.factorize(adata.var_names[positions])
    smoother = np.tile(np.repeat(list(grids), n_points), len(positions))
    lineage, condition = np.divmod(smoother, max(len(settings["conditions"]), 1))
    table = pd.DataFrame(
        {
            "gene": pd.Categorical.from_codes(np.repeat(codes, len(grids) * n_points), names),
            **stored.labels(lineage, condition),
            "time": np.tile(np.concatenate(list(grids.values())), len(positions)),
            **{name: np.exp(np.minimum(log_mean + side * z * error, _LARGEST_LOG)) for name, side in _SIDES.items()},
        }
    )
    table.attrs = {**settings, "knots": stored.frames[0].knots.tolist()}
    return table
