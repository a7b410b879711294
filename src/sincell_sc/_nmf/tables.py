"""Factorisations and gene networks as tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import pandas as pd

from .. import _store
from .._checks import check_choice, check_count, check_number, check_pairwise
from .._graph import component_labels
from .._store import HIGHLY_VARIABLE, MaskVar
from .._store.keys import Keys
from .consensus import consensus_matrix
from .factors import MarkerRule, gene_scores
from .stored import StoredSolution, leading_share, numbered, read_network, read_survey
from .summaries import DISTRIBUTIONS, LEVELS, cell_correlations

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

GeneRanking = Literal["contrast", "score", "loading", "mean", "log2fc"]
Correlation = Literal["pearson", "spearman"]

# A marker is twice as high as in the other cells, and seen in a quarter of its group.
_MARKER_LOG2FC = 1
_MARKER_DETECTED = 0.25


def nmf(adata: AnnData, *, key: str = "nmf") -> pd.DataFrame:
    """Return the survey over the number of factors K.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    key
        The `key_added` of the factorisation.

    Returns
    -------
    One row a K: `k`; `chosen`; `prediction_gain`, the share of the `hidden_divergence` at K = 1 that K factors remove;
    the consensus scores `cophenetic`, `dispersion` and `silhouette`; the cells' mean `support`; `n_groups`; and of
    the best restart `divergence`, `rss`, `explained_variance`, `usage_silhouette`, `usage_sparseness`,
    `loading_sparseness`, the marker rule's `score_threshold` and `loading_threshold`, and `n_iter`. `converged` says
    whether the fits settled, and `cophenetic_exact` is False where the tree came from a sample of the cells. `attrs`
    holds the settings.
    """
    record = read_survey(adata, key)
    table = record.data["table"].reset_index(drop=True)
    table.attrs = dict(record.settings)
    return table


def nmf_cells(adata: AnnData, *, k: int | None = None, key: str = "nmf") -> pd.DataFrame:
    """Return each cell's group, and how clearly it belongs there.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    key
        The `key_added` of the factorisation.

    Returns
    -------
    One row a cell: the consensus `group`; its largest `factor` in the best restart, and that factor's mixing `share`,
    which is no probability; `support`, the share of half-data refits that put it in its group; its `silhouette` in
    the consensus; and `usage_0`, `usage_1`, ..., the expression that each factor explains. `attrs["k"]` is K.
    """
    stored = StoredSolution(adata, key, k)
    usage = stored.by_cell("usage")
    groups = stored.by_cell("groups")
    columns = {
        "group": numbered(groups, stored.k),
        "factor": numbered(np.where(groups < 0, -1, usage.argmax(axis=1)), stored.k),
        "share": leading_share(usage),
        "support": stored.by_cell("support"),
        "silhouette": stored.by_cell("silhouette"),
    }
    table = pd.DataFrame(columns | {f"usage_{i}": values for i, values in enumerate(usage.T)}, index=adata.obs_names)
    table.attrs = {"k": stored.k}
    return table


def nmf_groups(adata: AnnData, *, k: int | None = None, quantiles: bool = False, key: str = "nmf") -> pd.DataFrame:
    """Return how uniform each group is. The figures are those of all the fitted cells, on a subset too.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    quantiles
        Return the three distributions, as their percentiles.
    key
        The `key_added` of the factorisation.

    Returns
    -------
    One row a group: `n_cells`, the mean `support`, `median_gene_variance` (of the fitted genes),
    `median_genes_detected` (of all genes) and `mean_pair_correlation` (Pearson's, between two cells). With `quantiles`,
    one row a group and percentile: `group`, `quantile`, `gene_variance`, `genes_detected` and `pair_correlation`,
    the last from up to 200 cells of the group.
    """
    stored = StoredSolution(adata, key, k)
    levels = dict(zip(DISTRIBUTIONS, stored.by_group("quantiles").swapaxes(0, 1), strict=True))
    if quantiles:
        groups = numbered(np.repeat(np.arange(stored.k), len(LEVELS)), stored.k)
        columns = {name: values.ravel() for name, values in levels.items()}
        return pd.DataFrame({"group": groups, "quantile": np.tile(LEVELS, stored.k), **columns})
    return pd.DataFrame(
        {
            "n_cells": stored.by_group("sizes"),
            "support": stored.by_group("support"),
            "median_gene_variance": levels["gene_variance"][:, len(LEVELS) // 2],
            "median_genes_detected": levels["genes_detected"][:, len(LEVELS) // 2],
            "mean_pair_correlation": stored.by_group("mean_correlation"),
        },
        index=pd.Index([str(group) for group in range(stored.k)], name="group"),
    )


def nmf_genes(
    adata: AnnData,
    *,
    k: int | None = None,
    by: GeneRanking | None = None,
    n_genes: int | None = None,
    min_score: float | None = None,
    key: str = "nmf",
) -> pd.DataFrame:
    """Return the genes ranked within their groups, the clearest markers first.

    The scores describe; they test nothing, since the groups were made from the same genes.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    by
        Rank by `"contrast"` (the default), `"score"`, `"loading"`, `"mean"` or `"log2fc"`. All but the first give
        SAKE's table: a gene goes with the factor of its highest loading, and Kim and Park's (2007) rule selects it.
    n_genes
        Keep this many of each group; by default all.
    min_score
        Select by Kim and Park's rule with this least score, in place of three MADs above the median.
    key
        The `key_added` of the factorisation.

    Returns
    -------
    One row a chosen gene, indexed by its position in `var`: `gene`; the `group` of its highest `contrast`; there, its
    `loading`, its `mean` and `log2fc` as in :func:`~sincell_sc.get.nmf_expression`, and `pct_group`, the share of cells
    that detect it; Kim and Park's `score`, from 0 (even over the factors) to 1 (in one alone); and `selected`, for a
    `log2fc` of at least 1 and a `pct_group` of at least 0.25. All-zero genes come last and have no group. `attrs` holds
    `k`, `by`, and the `score_threshold` and `loading_threshold` of Kim and Park's rule.
    """
    check_choice("by", by, (None, *get_args(GeneRanking)))
    stored = StoredSolution(adata, key, k)
    by = by or ("contrast" if stored.has_detected else "score")
    least = stored.measures["score_threshold"] if min_score is None else check_number("min_score", min_score, 0, 1)
    rule = MarkerRule(float(least), float(stored.measures["loading_threshold"]))
    loadings = stored.by_gene("loadings")
    contrasts = stored.contrasts()
    leading = np.nan_to_num(contrasts, nan=-np.inf) if by == "contrast" else loadings
    own = np.arange(len(loadings)), leading.argmax(axis=1)
    log2fc = stored.log2_ratios()[own]
    detected = stored.by_gene("detected")[own] if stored.has_detected else np.full(len(loadings), np.nan)
    if by == "contrast" and min_score is None:
        selected = (log2fc >= _MARKER_LOG2FC) & ~(detected < _MARKER_DETECTED)
    else:
        selected = rule.selects(loadings)
    table = pd.DataFrame(
        {
            "gene": adata.var_names[stored.genes],
            "group": numbered(np.where(loadings.any(axis=1), own[1], -1), stored.k),
            "score": gene_scores(loadings),
            "loading": loadings[own],
            "selected": selected,
            "mean": stored.by_gene("means")[own],
            "log2fc": log2fc,
            "pct_group": detected,
            "contrast": contrasts[own],
        },
        index=np.flatnonzero(stored.genes),
    ).sort_values(["group", by, "loading" if by != "loading" else "score"], ascending=[True, False, False])
    if n_genes is not None:
        table = table.dropna(subset="group").groupby("group", observed=True).head(check_count("n_genes", n_genes))
    table.attrs = {"k": stored.k, "by": by, "score_threshold": rule.score, "loading_threshold": rule.loading}
    return table


def nmf_expression(adata: AnnData, *, k: int | None = None, key: str = "nmf") -> pd.DataFrame:
    """Return, for every group, all fitted genes ranked by how much higher they are there than in the other cells.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    key
        The `key_added` of the factorisation.

    Returns
    -------
    One row a group and gene: `group`, `gene`, `mean`, `log2fc` and `contrast`, by which they are ranked. The means are
    those of the values that were fitted, on their scale. `log2fc` compares the mean with that of the other cells,
    after a hundredth of the overall mean is added to both. `contrast` is the signed root of the Poisson deviance
    between the two, which is high only for a gene that is both specific and well expressed.
    """
    stored = StoredSolution(adata, key, k)
    by = "contrast" if stored.has_detected else "log2fc"
    return stored.expression().sort_values(["group", by], ascending=[True, False], ignore_index=True)


def nmf_consensus(adata: AnnData, *, k: int | None = None, key: str = "nmf") -> pd.DataFrame:
    """Return the consensus matrix, which is built on request, for up to 20,000 cells.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.nmf`.
    k
        Any surveyed K; by default the chosen one.
    key
        The `key_added` of the factorisation.

    Returns
    -------
    For every two cells that have a group, the share of the restarts in which they have the same label.
    """
    stored = StoredSolution(adata, key, k)
    fitted = stored.by_cell("groups") >= 0
    check_pairwise("The consensus matrix", int(fitted.sum()), "Pass a subset of the cells.")
    names = adata.obs_names[fitted]
    return pd.DataFrame(consensus_matrix(stored.by_cell("labels")[fitted], stored.k), names, names, copy=False)


def cell_correlation(
    adata: AnnData, *, method: Correlation = "pearson", layer: str | None = None, mask_var: MaskVar = HIGHLY_VARIABLE
) -> pd.DataFrame:
    """Return the correlation of every two cells, for up to 20,000 cells.

    Parameters
    ----------
    adata
        Annotated data. Counts are normalised and logged first.
    method
        `"pearson"` or `"spearman"`.
    layer
        The layer to use in place of `X`.
    mask_var
        The genes to use: a boolean `var` column or array, or None for all.

    Returns
    -------
    A square table. A cell that has the same value in all the genes has NaN.
    """
    check_choice("method", method, get_args(Correlation))
    check_pairwise("The cell correlation", adata.n_obs, "Pass a subset of the cells.")
    matrix = _store.read_logs(adata, layer, _store.gene_mask(adata, mask_var)).matrix
    return pd.DataFrame(cell_correlations(matrix, method), adata.obs_names, adata.obs_names, copy=False)


def gene_network(adata: AnnData, *, key: str = "gene_network") -> pd.DataFrame:
    """Return the genes of a correlation network, the hubs first.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.gene_network`.
    key
        The `key_added` of the network.

    Returns
    -------
    One row for each gene that was used: `gene`, `connectivity`, `hub_score` (the connectivity over the highest),
    `degree` (its number of edges) and `component` (its connected part, numbered from the one with the top hub; -1
    without edges). `attrs` holds the settings.
    """
    record, network = read_network(adata, key)
    table = pd.DataFrame(
        {
            "gene": adata.var_names,
            "connectivity": network.connectivity,
            "hub_score": np.asarray(record.slot(adata, "var", Keys(key).hub_score)),
            "degree": np.bincount(np.append(network.first, network.second), minlength=adata.n_vars),
            "component": component_labels(adata.n_vars, network.first, network.second),
        }
    )
    table = table.dropna().sort_values("connectivity", ascending=False, kind="stable", ignore_index=True)
    table["component"] = pd.factorize(table["component"].where(table["degree"] > 0))[0]
    table.attrs = dict(record.settings)
    return table


def gene_network_edges(adata: AnnData, *, key: str = "gene_network") -> pd.DataFrame:
    """Return the edges of a correlation network, the strongest first.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.gene_network`.
    key
        The `key_added` of the network.

    Returns
    -------
    One row an edge: the genes `source` and `target`, their signed `correlation`, and the edge's `weight`.
    """
    _, network = read_network(adata, key)
    table = pd.DataFrame(
        {
            "source": adata.var_names[network.first],
            "target": adata.var_names[network.second],
            "correlation": network.correlation,
            "weight": network.weight,
        }
    )
    return table.sort_values("correlation", key=abs, ascending=False, kind="stable", ignore_index=True)
