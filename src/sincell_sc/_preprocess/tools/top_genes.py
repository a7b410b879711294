"""Choosing genes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ... import _store
from ..._checks import check_choice, check_count, warn
from ..._store import MaskVar
from ..._store.gene_lists import GeneList, match_gene_list
from ..._store.keys import Keys
from ..._store.values import read_as
from ..gene_ranking import RANKINGS, RankingStatistic, rank_genes

if TYPE_CHECKING:
    from anndata import AnnData

_DEFAULT_GENES = 5000
_SCANPY_COLUMNS = (("var", "highly_variable"), ("var", "highly_variable_rank"))


def top_genes(
    adata: AnnData,
    n_genes: int | None = None,
    *,
    by: RankingStatistic | None = None,
    genes: GeneList | None = None,
    gene_symbols: str | None = None,
    layer: str | None = None,
    mask_var: MaskVar = None,
    key_added: str = "highly_variable",
) -> None:
    """Choose the genes that later steps use, by a statistic or from a list.

    No gene is removed. Genes that have the same value in every cell are never ranked.

    Parameters
    ----------
    adata
        Annotated data.
    n_genes
        The number of genes to choose: by default 5,000, or the whole list.
    by
        `"excess_variance"` (the default) is the variance above that of genes with a like mean; counts are first
        divided by depth and logged. `"variance"`, `"mad"`, `"median"` and `"mean"` take the values as they are. The
        median and the MAD are 0 for a gene that most cells lack. Ties go to the larger variance.
    genes
        Names to choose instead, or the path of a text file with one name a line. The file may have a header, quotes,
        blank lines and further columns. Names that `adata` lacks give a warning.
    gene_symbols
        The column of `var` with the symbols that `genes` lists. By default one such as `"feature_name"`.
    layer
        The layer to read instead of `X`.
    mask_var
        The genes to choose from: a boolean `var` column or array. By default all.
    key_added
        The name of the result. scanpy and this package use the genes of `"highly_variable"` by default. An
        earlier choice in that column is replaced, as in scanpy.

    Returns
    -------
    Sets `var[key_added]` (boolean), `var[f"{key_added}_rank"]` (from 0; NaN if not chosen) and `uns[key_added]`. A
    ranking also sets `var[f"{key_added}_score"]` and `var[f"{key_added}_mean"]`.

    References
    ----------
    - Ho et al. 2018: SAKE's choice of genes by a statistic.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.myoblasts()
    >>> scs.pp.top_genes(adata, 500)
    >>> print(adata.var["highly_variable"].sum())
    500
    """
    _store.check_writable(adata, key_added, "pp.top_genes", var=[key_added] * (key_added != "highly_variable"))
    n_genes = None if n_genes is None else check_count("n_genes", n_genes)
    mask = _store.gene_mask(adata, mask_var)
    statistics: dict[str, np.ndarray] = {}
    if genes is not None:
        if by is not None:
            raise ValueError("`genes` takes the place of a ranking. Leave out `by`.")
        places = np.where(mask, match_gene_list(genes, adata.var_names, adata=adata, gene_symbols=gene_symbols), np.nan)
        order = np.argsort(places, kind="stable")[: np.isfinite(places).sum()]
        if not len(order):
            raise ValueError("`mask_var` excludes every listed gene. Leave it out.")
    else:
        by = RANKINGS[0] if by is None else by
        n_genes = n_genes or _DEFAULT_GENES
        order, statistics = _rank(adata, by, n_genes, layer, mask)

    rank = np.full(adata.n_vars, np.nan)
    rank[order[:n_genes]] = np.arange(len(order[:n_genes]))
    columns = {Keys(key_added).named(name): values for name, values in {"rank": rank, **statistics}.items()}
    settings = {"by": by or "list", "n_genes": len(order[:n_genes]), "layer": layer}
    _store.write(
        adata,
        key_added,
        call="pp.top_genes",
        settings=settings,
        shared=_SCANPY_COLUMNS,
        var={key_added: rank >= 0, **columns},
    )


def _rank(
    adata: AnnData, by: str, n_genes: int, layer: str | None, mask: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    check_choice("by", by, RANKINGS)
    if by == "excess_variance":
        matrix = read_as(adata, layer, mask, _store.read_kind(adata, layer))
    else:
        matrix = _store.read_matrix(adata, layer, mask)
    ranking = rank_genes(matrix, by, np.asarray(adata.var_names[mask].tolist()))
    if not len(ranking.order):
        raise ValueError(f"No gene varies between the {adata.n_obs} cells, so none can be ranked. Pass more cells.")
    scores = ranking.score[ranking.order]
    if by in {"mad", "median"} and n_genes < len(scores) and scores[n_genes - 1] == scores[n_genes]:
        warn(
            f"The cut at {n_genes:,} genes falls among {np.sum(scores == scores[n_genes]):,} genes whose {by} is "
            f"{scores[n_genes]:g}; those of larger variance were chosen."
            + (" On sparse data leave out `by`." if scores[n_genes] == 0 else "")
        )
    statistics = np.full((2, adata.n_vars), np.nan)
    statistics[:, mask] = ranking.score, ranking.mean
    return np.flatnonzero(mask)[ranking.order], {"score": statistics[0], "mean": statistics[1]}
