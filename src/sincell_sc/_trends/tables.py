"""Trends, their tests and their clusters as tables."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .. import _store
from .._checks import check_count, check_number
from .._matrix import dense
from .._store.keys import Keys
from .._store.symbols import read_symbols, symbol_column
from . import STATUSES
from .contrasts import LARGEST_LOG, TrendTest
from .stored.scores import StoredScores, read_curves
from .stored.tests import read_clusters, read_test
from .stored.trends import StoredTrends

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

_MAX_POINTS = 10_000
_SIDES = {"mean": 0, "low": -1, "high": 1}


def trends(
    adata: AnnData,
    genes: str | Sequence[str] | None = None,
    *,
    n_points: int = 100,
    level: float = 0.95,
    key: str = "trends",
) -> pd.DataFrame:
    """Return fitted curves with their bands.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trends`.
    genes
        A gene or a list of genes, by name or symbol; by default all that were fitted. Others are fitted on the spot.
        Or the names of fitted scores. If a gene is left in `.raw` alone, all are fitted on its log scale, as scores.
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
    with too few counts. A score has its name in `gene`, and its own scale. `attrs` holds the settings and the `knots`.
    """
    stored = read_curves(adata, key, genes).covering(genes)
    grids = stored.grids(check_count("n_points", n_points, 2, _MAX_POINTS))
    z = NormalDist().inv_cdf((1 + check_number("level", level, 0, 0.9999, above=True)) / 2)
    positions = stored.locate(genes)
    settings = stored.record.settings
    curves = [stored.curves(stored.rows[positions], *grid) for grid in grids.items()]
    fitted, error = np.concatenate(curves, axis=2).reshape(2, -1)
    bands = {name: fitted + side * z * error for name, side in _SIDES.items()}
    if not isinstance(stored, StoredScores):
        bands = {name: np.exp(np.minimum(logs, LARGEST_LOG)) for name, logs in bands.items()}

    codes, names = pd.factorize(stored.names[positions])
    smoother = np.tile(np.repeat(list(grids), n_points), len(positions))
    lineage, condition = np.divmod(smoother, max(len(settings["conditions"]), 1))
    table = pd.DataFrame(
        {
            "gene": pd.Categorical.from_codes(np.repeat(codes, len(grids) * n_points), names),
            **stored.labels(lineage, condition),
            "time": np.tile(np.concatenate(list(grids.values())), len(positions)),
            **bands,
        }
    )
    table.attrs = {**settings, "knots": stored.frames[0].knots.tolist()}
    return table


def trend_cells(adata: AnnData, gene: str, *, key: str = "trends") -> pd.DataFrame:
    """Return the cells that a gene's curves were fitted to.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trends`, or a subset of it.
    gene
        The gene, by name or symbol; or a fitted score.
    key
        The `key_added` of the trends.

    Returns
    -------
    One row a cell, with its `lineage`, `condition` (if there are any) and `time` on the trajectory that this gene was
    fitted on, its `count`, and that count `scaled` to the mean offset, as the curves are. A score has its `value`
    in the place of those two.
    """
    stored = read_curves(adata, key, gene).covering([gene], "gene")
    (position,) = stored.locate([gene], "gene")
    row = stored.rows[position]
    assignment = stored.assignment(stored.fold[row])
    cells = assignment.cells
    if isinstance(stored, StoredScores):
        columns = {"value": stored.values(gene)[cells]}
    else:
        data = stored.observations(np.arange(adata.n_vars) == position)
        counts = dense(data.counts)[cells, 0]
        offsets = dense(data.offsets).ravel()[cells]
        columns = {"count": counts, "scaled": counts * np.exp(stored.fit.mean_offset[row] - offsets)}
    labels = stored.labels(assignment.lineage[cells], stored.conditions()[cells])
    return pd.DataFrame({**labels, "time": assignment.time[cells], **columns}, adata.obs_names[cells])


def trend_fits(adata: AnnData, *, key: str = "trends") -> pd.DataFrame:
    """Return a summary of each gene's fit.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trends`.
    key
        The `key_added` of the trends.

    Returns
    -------
    One row a `gene`, with its `status`, the negative binomial `theta`, the `smoothing` parameter, the effective degrees
    of freedom `edf`, the `aic`, and the `fold` that it was held out in (0 for none). `attrs` holds the settings:
    `attrs["trajectory"]` is "held out" or "as given", and `attrs["fold_agreement"]` is the rank correlation of each
    fold's pseudotime with the stored one. Scores have no `theta`, `aic` or `fold`, but the share of their variance that
    the trends have `explained`.
    """
    stored = read_curves(adata, key, None)
    positions = stored.locate(None)
    rows = stored.rows[positions]
    table = pd.DataFrame(
        {
            "gene": stored.names[positions],
            "status": pd.Categorical.from_codes(stored.fit.status[rows], list(STATUSES)),
            **{name: getattr(stored.fit, name)[rows] for name in ("theta", "smoothing", "edf", "aic")},
            "fold": stored.fold[rows],
        }
    )
    if isinstance(stored, StoredScores):
        table = table.drop(columns=["theta", "aic", "fold"]).assign(explained=stored.record.data["explained"])
    table.attrs = {**stored.record.settings, "knots": stored.frames[0].knots.tolist()}
    return table


def trend_test(
    adata: AnnData, test: TrendTest = "association", *, part: str | int = "global", key: str = "trends"
) -> pd.DataFrame:
    """Return the result of a test of trends.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trend_test`.
    test
        The `test` that it was run with.
    part
        `"global"`, a lineage such as `"2"`, or a pair such as `"1 vs 2"`. `attrs["parts"]` lists them.
    key
        The `key_added` of the trends.

    Returns
    -------
    One row a `gene`, the most significant first: `statistic`, `df`, `pvalue`, `padj` (Benjamini-Hochberg, within the
    part), `log2fc`, `log10_pvalue`, `status`, `comparison`, `higher` and `overall_log2fc`. `log2fc` belongs to the one
    `comparison` in the part with the largest difference in counts, such as "2: end vs start" or "1 vs 3", and is
    positive if the first side is the `higher`. `overall_log2fc` is tradeSeq's unsigned summary of all comparisons in
    the part. A gene that cannot be tested has NaN, and its status says why. If `var` has symbols, so does `symbol`.
    `attrs` holds the settings; `attrs["trajectory"]` is "held out" or "as given".
    """
    record, table = read_test(adata, key, test, part)
    if symbol_column(adata) is not None:
        table["symbol"] = read_symbols(adata)[table.index]
    table = table.reset_index(drop=True)
    table.attrs = {**record.settings, "part": str(part)}
    return table


def trend_knots(adata: AnnData, *, key: str = "trends") -> pd.DataFrame:
    """Return the AIC of some genes for each number of knots.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trend_knots`.
    key
        The `key_added` of the trends.

    Returns
    -------
    One row a gene, indexed by name, and one column for each number of knots. Lower is better.
    """
    stored = StoredTrends.read(adata, key)
    record = _store.read(adata, Keys(key).knots, "tl.trend_knots")
    found = pd.Index(np.asarray(record.data["rows"])).get_indexer(stored.rows)
    genes = adata.var_names[found >= 0].rename("gene")
    columns = pd.Index(record.settings["n_knots"], name="n_knots")
    return pd.DataFrame(np.asarray(record.data["aic"])[found[found >= 0]], genes, columns)


def trend_clusters(adata: AnnData, *, key: str = "trends") -> pd.DataFrame:
    """Return the clusters of trends.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trend_clusters`.
    key
        The `key_added` of the trends.

    Returns
    -------
    One row for each `gene` that was chosen, with its `cluster` and its `support`: the share of the clusterings in which
    it joined the other genes of its cluster (before merging) or, if it is unassigned, those of the nearest.
    """
    record, table = read_clusters(adata, key)
    table = table.reset_index(drop=True)
    table.attrs = dict(record.settings)
    return table
