"""Checks of the cells' quality."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ... import _store
from ..._checks import check_count, check_number, listing
from ..._space import Expression, pca
from ..._store.keys import Keys
from ..outliers import Measure, beyond, limits, reasons
from ..size_factors import count_nonzero
from ..stored.normalized import read_unnormalized
from ..stored.quality import PASSED, Mito, read_measure, read_mito, write_flags

if TYPE_CHECKING:
    from anndata import AnnData


def flag_outliers(
    adata: AnnData,
    *,
    batch_key: str | None = None,
    n_mads: float = 3,
    mito: Mito = True,
    gene_symbols: str | None = None,
    low: str | Sequence[str] = (),
    high: str | Sequence[str] = (),
    layer: str | None = None,
    key_added: str = "outlier",
) -> None:
    """Flag cells of poor quality, each with its reason. No cell is removed.

    A cell is flagged if its log total count or its log number of genes is more than `n_mads` median absolute
    deviations (MADs) below the median of its batch, or its mitochondrial percentage as far above. A measure whose MAD
    is 0 flags nothing. A cell with no counts is always flagged, and has no part in the medians.

    Parameters
    ----------
    adata
        Annotated data with counts in `X` or in `layers["counts"]`.
    batch_key
        A column of `obs`. Each batch gets its own thresholds.
    n_mads
        The distance from the median at which a cell is flagged. The MAD includes the factor 1.4826.
    mito
        The mitochondrial genes as a boolean `var` column or array, or an `obs` column with their percentage, or
        `False` for no such test. By default `var["mt"]`, else the genes whose symbol or Ensembl ID says so, else
        `obs["pct_counts_mt"]`, `obs["percent_mito"]` or `obs["percent.mt"]`, if there is one.
    gene_symbols
        The column of `var` with the genes' symbols. By default one such as `"feature_name"`.
    low
        Further numeric columns of `obs` in which low values are suspect.
    high
        Further numeric columns of `obs` in which high values are suspect, such as a doublet score.
    layer
        The layer that holds the counts.
    key_added
        The name of the result.

    Returns
    -------
    Sets `obs[key_added]` (boolean), `obs[f"{key_added}_reason"]` (`"passed"` if none) and the measures
    `obs[f"{key_added}_counts"]`, `..._genes` and, if known, `..._mito`. :func:`~sincell_sc.get.flag_outliers` gives the
    thresholds.

    References
    ----------
    - McCarthy et al. 2017, Bioinformatics 33:1179: quality control by MADs, in scater.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate(n_cells=200)
    >>> adata.X[0, 30:] = 0  # a cell that lost most of its RNA
    >>> scs.pp.flag_outliers(adata)
    >>> adata.obs["outlier_reason"].iloc[0]
    'low counts, low genes'
    >>> adata = adata[~adata.obs["outlier"]].copy()
    """
    _store.check_writable(adata, key_added, "pp.flag_outliers", obs=[key_added, Keys(key_added).reason])
    n_mads = check_number("n_mads", n_mads, above=True)
    batches = _read_batches(adata, batch_key)
    further = [
        Measure(name, read_measure(adata, name, side), side)
        for side, names in {"low": low, "high": high}.items()
        for name in ([names] if isinstance(names, str) else names)
    ]
    source = read_unnormalized(adata, layer)
    counts = source.matrix
    totals = source.totals
    computed = [Measure("counts", totals, "low", log=True), Measure("genes", count_nonzero(counts, 1), "low", log=True)]
    if (percentage := read_mito(adata, mito, gene_symbols, counts, totals)) is not None:
        computed.append(Measure("mito", percentage, "high"))

    flags = [totals == 0]
    names = ["no counts"]
    tables = []
    for measure in computed + further:
        median, threshold = limits(measure, batches.codes, n_mads).T
        flags.append(beyond(measure, threshold[batches.codes]) & (totals > 0))
        names.append(f"{measure.side} {measure.name}")
        table = {"batch": batches.categories, "measure": measure.name, "side": measure.side}
        sizes = {"n_cells": np.bincount(batches.codes), "n_flagged": np.bincount(batches.codes, flags[-1]).astype(int)}
        tables.append(pd.DataFrame({**table, "median": median, "threshold": threshold, **sizes}))
    codes, words = reasons(np.column_stack(flags), names)
    write_flags(
        adata,
        key_added,
        {
            "batch_key": batch_key,
            "n_mads": n_mads,
            "layer": source.layer,
            "not_checked": ["mito"] * (percentage is None),
        },
        pd.Categorical.from_codes(codes, [word or PASSED for word in words]),
        {measure.name: measure.values for measure in computed},
        pd.concat(tables, ignore_index=True),
    )


def _read_batches(adata: AnnData, batch_key: str | None) -> pd.Categorical:
    if batch_key is None:
        return pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), ["all"])
    batches = _store.read_labels(adata, batch_key, "batch_key")
    if (unlabelled := batches.codes < 0).any():
        raise ValueError(
            f"batch_key={batch_key!r} is missing for {unlabelled.sum():,} cells: "
            f"{listing(adata.obs_names[unlabelled], 5)}. Give them a batch, or remove them."
        )
    return batches


def metadata_pca(
    adata: AnnData, columns: Sequence[str] | None = None, *, n_comps: int = 2, key_added: str = "metadata_pca"
) -> None:
    """Find the principal components of the cells' metadata, such as their quality measures.

    Constant columns are left out and the others are standardised.

    Parameters
    ----------
    adata
        Annotated data.
    columns
        Numeric columns of `obs`. By default all numeric ones that have a value for every cell.
    n_comps
        The number of components.
    key_added
        The name of the result.

    Returns
    -------
    Sets `obsm[f"X_{key_added}"]` and `uns[key_added]`. :func:`~sincell_sc.get.metadata_pca` gives the loadings.

    References
    ----------
    - McCarthy et al. 2017, Bioinformatics 33:1179: quality control of cells, in scater.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate(n_cells=200)
    >>> scs.pp.flag_outliers(adata)
    >>> scs.pp.metadata_pca(adata, ["outlier_counts", "outlier_genes"])
    >>> scs.get.metadata_pca(adata).columns.tolist()
    ['PC1', 'PC2']
    """
    _store.check_writable(adata, key_added, "pp.metadata_pca", obsm=[Keys(key_added).embedding])
    if columns is None:
        numeric = [name for name in adata.obs.select_dtypes("number") if isinstance(name, str)]
        columns = [name for name in numeric if np.isfinite(read_measure(adata, name, "columns")).all()]
    names = [columns] if isinstance(columns, str) else columns
    measures = {name: read_measure(adata, name, "columns") for name in names}
    if incomplete := [name for name, values in measures.items() if not np.isfinite(values).all()]:
        raise ValueError(f"The columns {listing(incomplete)} have missing or infinite values. Fill in or omit them.")
    measures = {name: values for name, values in measures.items() if (values != values[:1]).any()}
    if len(measures) < 2:
        raise ValueError(
            f"A PCA needs 2 numeric columns of `adata.obs` that vary; there are {len(measures)}. Name them in "
            "`columns`, or run `scs.pp.flag_outliers` first, which adds some."
        )
    n_comps = check_count("n_comps", n_comps, most=min(len(measures), adata.n_obs - 1))

    data = Expression(np.column_stack(list(measures.values())), embedding=True)
    components = pca(data, n_comps, scale=True)
    loadings = data.back_project(components.scores) * data.gene_factors(True)[:, None]
    loadings /= np.maximum(np.linalg.norm(loadings, axis=0), np.finfo(float).tiny)
    signs = np.sign(loadings[np.abs(loadings).round(9).argmax(axis=0), np.arange(n_comps)])
    table = pd.DataFrame({"column": list(measures)} | {f"PC{i + 1}": v for i, v in enumerate((loadings * signs).T)})
    _store.write(
        adata,
        key_added,
        call="pp.metadata_pca",
        settings={"n_comps": n_comps},
        data={"loadings": table, "variance_ratio": components.variance / components.total_variance},
        obsm={Keys(key_added).embedding: components.scores * signs},
    )
