"""The counts, offsets, weights, conditions and covariates of a trend model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..._checks import listing
from ..._matrix import Matrix, stored_values, take_columns
from ..._store.counts import Counts, read_counts
from ..._store.depth import depth_before_slicing
from ..._store.design import Covariates, read_covariates
from ..._store.inputs import read_labels, read_matrix, read_numbers
from ..._store.values import read_kind
from ..offsets import NORMALIZATIONS

if TYPE_CHECKING:
    from anndata import AnnData

MAX_SMOOTHERS = 100
MAX_COVARIATE_COLUMNS = 100
MAX_KNOTS = 30
MAX_COEFFICIENTS = 600
MAX_FIT_BYTES = 8e9

_LARGEST_OFFSET_RANGE = 30
_LEAST_BALANCING_GENES = 1000  # a smaller selection may well be of genes that all change


def read_gene_counts(adata: AnnData, layer: str | None) -> Counts:
    """Return the counts of all genes. Negative values in their place may be scores, which have a model of their own."""
    try:
        return read_counts(adata, layer, whole=False)
    except ValueError as error:
        if layer is None and adata.X is not None and read_kind(adata).kind == "scaled":
            raise ValueError(f'{error} If they are scores, such as pathway activities, pass scores="X".') from None
        raise


def default_offset(adata: AnnData, counts: Counts) -> str:
    """Return the offset that suits the counts. TMM takes most genes for steady, which chosen genes are not."""
    is_selection = adata.n_vars < _LEAST_BALANCING_GENES and depth_before_slicing(adata, counts.totals) is not None
    return "depth" if is_selection else "tmm_detrended"


def read_offsets(adata: AnnData, offset: str, counts: Counts, genes: np.ndarray) -> Matrix:
    """Return log offsets for each cell (NaN for an empty one), or for each cell and each of the `genes`."""
    if not isinstance(offset, str):
        raise TypeError("`offset` names a method, a column of `adata.obs` or a layer. Store the values there.")
    if offset == "depth" and (recorded := depth_before_slicing(adata, counts.totals)) is not None:
        return np.log(np.where(recorded > 0, recorded, np.nan))
    if offset in NORMALIZATIONS:
        return NORMALIZATIONS[offset](counts.matrix)
    if offset in adata.layers:
        return read_matrix(adata, offset, genes)
    values = read_numbers(adata, offset, "offset")[0]
    if values.shape[1] not in {1, adata.n_vars}:
        raise ValueError(f"offset={offset!r} has {values.shape[1]} columns. Pass one, or one for each gene.")
    return values[:, 0].copy() if values.shape[1] == 1 else take_columns(values, np.flatnonzero(genes))


def check_offsets(adata: AnnData, offset: str, offsets: Matrix, cells: np.ndarray) -> None:
    """Refuse offsets of `cells` that are missing, or that cannot be logarithms."""
    values = stored_values(offsets[cells]) if len(cells) < adata.n_obs else stored_values(offsets)
    if not np.isfinite(values).all():
        raise ValueError(f"offset={offset!r} is missing or infinite for some cells. Fill it in, or remove those cells.")
    if len(values) and np.ptp(values) > _LARGEST_OFFSET_RANGE:
        raise ValueError(
            f"offset={offset!r} runs from {values.min():g} to {values.max():g}, but an offset is a natural logarithm. "
            "Pass the log of the library sizes or size factors."
        )


def read_observation_weights(adata: AnnData, layer: str | None, genes: np.ndarray) -> Matrix | None:
    """Return the weight of each count of the `genes`."""
    if layer is None:
        return None
    if not isinstance(layer, str) or layer not in adata.layers:
        layers = listing(name for name in adata.layers if name is not None)
        raise ValueError(f"`observation_weights` must name one of `adata.layers`, which has {layers or 'none'}.")
    weights = read_matrix(adata, layer, genes)
    if stored_values(weights).min(initial=0) < 0:
        raise ValueError(f"observation_weights={layer!r} holds negative values. Pass weights from 0 to 1.")
    return weights


def read_conditions(adata: AnnData, condition: str | None, n_lineages: int) -> tuple[np.ndarray, list[str]]:
    """Return each cell's condition (-1 if it is missing), and the conditions' names."""
    codes = np.zeros(adata.n_obs, np.int64)
    names = []
    if condition is not None:
        labels = read_labels(adata, condition, "condition")
        codes = labels.codes.astype(np.int64)
        names = list(labels.categories)
        if len(names) < 2:
            raise ValueError(f"condition={condition!r} has fewer than two groups. Leave it out.")
    if n_lineages * max(len(names), 1) > MAX_SMOOTHERS:
        raise ValueError(
            f"{n_lineages:,} lineages in {max(len(names), 1):,} conditions make more than {MAX_SMOOTHERS} smoothers, "
            "which is the limit. Choose some `lineages`, or pass a continuous variable in `covariates`."
        )
    return codes, names


def check_size(n_genes: int, n_smoothers: int, n_knots: int, n_covariates: int) -> None:
    """Refuse a model whose tests would take too long, or whose covariances would not fit in memory."""
    if n_smoothers * n_knots > MAX_COEFFICIENTS:
        raise ValueError(
            f"{n_smoothers} smoothers with {n_knots} knots have more than {MAX_COEFFICIENTS} coefficients, which is "
            "the limit. Lower `n_knots`, or choose some `lineages`."
        )
    if (size := 8 * n_genes * n_smoothers * n_knots * (n_knots + n_covariates)) > MAX_FIT_BYTES:
        raise ValueError(
            f"The fits of {n_genes:,} genes would take {size / 1e9:,.0f} GB, and the limit is "
            f"{MAX_FIT_BYTES / 1e9:g} GB. Choose fewer genes with `mask_var`, or fewer covariates."
        )


def standard_covariates(adata: AnnData, covariates: str | Sequence[str] | None, cells: np.ndarray) -> Covariates:
    """Return the design columns for all cells, with mean 0 and variance 1 over `cells`, and 0 elsewhere."""
    given = read_covariates(adata, covariates, cells)
    if len(given.names) > MAX_COVARIATE_COLUMNS:
        raise ValueError(
            f"The covariates make {len(given.names)} columns, and the limit is {MAX_COVARIATE_COLUMNS}. Merge levels."
        )
    values = np.zeros((adata.n_obs, len(given.names)))
    values[cells] = (given.values - given.values.mean(axis=0)) / given.values.std(axis=0)
    return Covariates(values, given.names, given.sources)
