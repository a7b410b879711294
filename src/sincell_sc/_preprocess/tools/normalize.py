"""Normalising counts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from ... import _store
from ..._checks import check_choice, check_count, check_number, listing, warn
from ..._compute.runner import within_n_jobs
from ..._matrix import dense
from ..._store import HIGHLY_VARIABLE, MaskVar
from ..._store.depth import depth_before_slicing
from ..._store.design import covariate_names, read_covariates
from ..._store.inputs import is_dense, stored_matrix
from ..._store.values import Reading
from .. import normalization
from ..inputs import regression_columns
from ..normalization import REGRESSIONS, SCALINGS, Regression, Scaling, check_dense
from ..stored.normalized import check_destination, ranked_highly_variable, read_unnormalized, write_normalized

if TYPE_CHECKING:
    from anndata import AnnData

Normalization = Literal[Scaling, "vst", "sctransform", Regression]

_RESIDUALS = ("sctransform", *REGRESSIONS)
_METHODS_OF = {
    "log": (*SCALINGS, *REGRESSIONS),
    "size_factors": ("vst",),
    "keep_zeros": ("vst",),
    "covariates": _RESIDUALS,
    "clip": _RESIDUALS,
    "mask_var": _RESIDUALS,
    "n_genes": ("sctransform",),
    "bandwidth": ("sctransform",),
}
_DEFAULT_GENES = 3000
_LEAST_CELLS = 3


@within_n_jobs
def normalize(
    adata: AnnData,
    method: Normalization,
    *,
    log: bool = False,
    size_factors: Scaling | None = None,
    keep_zeros: bool = False,
    covariates: str | Sequence[str] | None = None,
    n_genes: int | None = None,
    clip: float | None = None,
    bandwidth: float | None = None,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    key_added: str | None = None,
    n_jobs: int | None = None,
) -> None:
    """Normalise counts. The result replaces `X`, and the counts move to `layers["counts"]`.

    A second call starts from those counts again, so nothing is normalised twice. If most genes have been
    removed, depth comes from a column such as `obs["total_counts"]`.

    Parameters
    ----------
    adata
        Annotated data with counts in `X` or in `layers["counts"]`. The size factors also take estimated counts or FPKM.
    method
        Division by a size factor: `"rpm"` (reads per million), `"upper_quartile"` (of a cell's non-zero values, brought
        to 100), `"median_ratio"` (DESeq2's; `"poscounts"` if every gene has a zero) or `"poscounts"`.
        `"vst"` is DESeq2's variance stabilising transformation, on a log2 scale.
        Pearson residuals, for chosen genes: `"sctransform"`, or of a `"poisson"` or `"negbinom"` regression.
    log
        After a size factor, take ln(1 + x), which PCA and the tools of this package expect. After `"poisson"` or
        `"negbinom"`, take ln(1 + r - min r) for each gene, as Seurat does.
    size_factors
        The size factors of `"vst"`: one of the first four methods, by default `"median_ratio"` or, if counts are so
        low that it would leave the differences in depth, `"rpm"`.
    keep_zeros
        Shift `"vst"` so that a zero stays 0. Sparse counts then stay sparse, and the result suits NMF.
    covariates
        Columns of `obs` to remove from the residuals, besides log depth, which always is.
    n_genes
        The number of genes of highest residual variance that `"sctransform"` keeps. By default the genes of `mask_var`
        or, if there are none, 3,000.
    clip
        The largest size of a residual. For `"sctransform"` by default the root of the number of cells (Seurat divides
        that number by 30); otherwise none.
    bandwidth
        The bandwidth with which `"sctransform"` smooths over log10 means; by default that of Sheather and Jones.
    layer
        The layer that holds the counts. It is never changed.
    mask_var
        The genes that get residuals: a boolean `var` column or array, or `None` for all. The others are 0 and take no
        memory. Depth always comes from all genes.
    key_added
        A layer to write instead of `X`, which then stays as it is.
    n_jobs
        The number of workers; by default all cores.

    Returns
    -------
    Sets `X`, `layers["counts"]` and `uns["normalize"]`, and `uns["log1p"]` on a log scale. Other values that `X` held,
    an edited earlier result too, move to `layers["before_normalize"]`.
    Size factors are in `obs["normalize_size_factor"]`. Residuals set
    `var["normalize_genes"]`, the fitted parameters in `var["normalize_..."]` and, if the genes that it marked have no
    residuals or were ranked anew, `var["highly_variable"]`; yours moves to `var["highly_variable_before_normalize"]`.
    With `key_added` only that layer and the entries that start
    with `f"normalize_{key_added}"` are set.

    References
    ----------
    - Anders and Huber 2010: `"median_ratio"` and `"vst"`.
    - Love et al. 2014, Genome Biol 15:550: DESeq2.
    - Hafemeister and Satija 2019: `"sctransform"`.
    - Sheather and Jones 1991: its default `bandwidth`.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate(n_cells=200)
    >>> counts = adata.X.copy()
    >>> scs.pp.normalize(adata, "poscounts", log=True)
    >>> print((adata.layers["counts"] == counts).all())
    True

    Pearson residuals of the same counts, in a layer:

    >>> scs.pp.normalize(adata, "sctransform", n_genes=100, key_added="residuals")
    >>> print(adata.layers["residuals"].shape)
    (200, 600)
    """
    check_choice("method", method, get_args(Normalization))
    check_destination(adata, key_added)
    n_genes = None if n_genes is None else check_count("n_genes", n_genes)
    clip = None if clip is None else check_number("clip", clip, above=True)
    bandwidth = None if bandwidth is None else check_number("bandwidth", bandwidth, above=True)
    check_choice("size_factors", size_factors, (*SCALINGS, None))
    settings: dict[str, Any] = {
        "log": bool(log),
        "size_factors": size_factors,
        "keep_zeros": bool(keep_zeros),
        "covariates": covariate_names(covariates),
        "n_genes": n_genes,
        "clip": clip,
        "bandwidth": bandwidth,
    }
    for name, value in {**settings, "mask_var": mask_var is not HIGHLY_VARIABLE and mask_var is not None}.items():
        if value and method not in _METHODS_OF[name]:
            raise ValueError(f"`{name}` belongs to {listing(_METHODS_OF[name])}, not to {method!r}. Leave it out.")
    if method not in SCALINGS and adata.n_obs < _LEAST_CELLS:
        raise ValueError(f"method={method!r} needs at least {_LEAST_CELLS} cells; `adata` has {adata.n_obs}.")
    if method == "vst" and not keep_zeros:
        check_dense(adata.n_obs, adata.n_vars, "Pass `keep_zeros=True`.")
    if method in _RESIDUALS:
        mask, settings["n_genes"] = _choose_genes(adata, method, mask_var, n_genes)

    counts = read_unnormalized(adata, layer, whole=method not in SCALINGS)
    totals = counts.totals
    if not totals.any():
        raise ValueError("Every count is 0, so there is nothing to normalise. Name the `layer` that holds the counts.")
    dtype = np.result_type(stored_matrix(adata, counts.layer).dtype, np.float32)
    if (before_slicing := depth_before_slicing(adata, totals)) is not None and method in {"rpm", *_RESIDUALS}:
        totals = before_slicing
    if method in SCALINGS:
        result = normalization.scale(counts.matrix, totals, method, log, dtype)
    elif method == "vst":
        result = normalization.stabilise(counts.matrix, size_factors, keep_zeros, dtype, n_jobs)
    elif method == "sctransform":
        further = read_covariates(adata, covariates, totals > 0).values
        result = normalization.sctransform(
            counts.matrix, totals, mask, settings["n_genes"], further, clip, bandwidth, n_jobs
        )
    else:
        columns = regression_columns(adata, covariates, totals)
        result = normalization.regress(counts.matrix, totals > 0, mask, columns, method, log, clip or np.inf, n_jobs)
    if not totals.all():
        warn(
            f"{np.sum(totals == 0):,} cells have no counts and were left out of all estimates: "
            f"{listing(adata.obs_names[totals == 0], 5)}. Remove them; `scs.pp.flag_outliers` marks them."
        )
    write_normalized(
        adata,
        key_added,
        dense(result.values) if method not in _RESIDUALS and is_dense(adata, counts.layer) else result.values,
        counts.layer,
        settings={"method": method, **settings, **result.estimates},
        stored=Reading(
            "scaled" if method in _RESIDUALS else "log" if result.log_base else "normalized", result.log_base
        ),
        obs=result.cells,
        var=result.genes,
    )


def _choose_genes(adata: AnnData, method: str, mask_var: MaskVar, n_genes: int | None) -> tuple[np.ndarray, int | None]:
    """Return the candidates, and how many of them sctransform is to keep; None for all."""
    users_choice = "highly_variable" in adata.var and not ranked_highly_variable(adata)
    if method == "sctransform" and mask_var is HIGHLY_VARIABLE and (n_genes or not users_choice):
        mask_var = None
        n_genes = n_genes or _DEFAULT_GENES
    mask = _store.gene_mask(adata, mask_var)
    n_chosen = min(int(mask.sum()), n_genes or adata.n_vars)
    check_dense(adata.n_obs, n_chosen, "Choose fewer genes, with `scs.pp.top_genes` or `mask_var`.")
    return mask, n_genes
