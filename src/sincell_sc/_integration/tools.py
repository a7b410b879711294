"""Correcting batches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import pandas as pd

from .. import _store
from .._checks import check_choice, check_count, listing, warn
from .._cluster.overlap import contingency
from .._compute.runner import within_n_jobs
from .._space.mnn import merge_batches
from .._space.space import check_edges
from .._store import HIGHLY_VARIABLE, MaskVar
from .._store.batches import read_batches
from .._store.coordinates import DEFAULT_PCS, read_coordinates
from .._store.keys import Keys
from .anchors import MIN_BATCH_CELLS, merge_by_anchors
from .mixing import score_embedding
from .stored import read_types, write_integration

if TYPE_CHECKING:
    from anndata import AnnData

IntegrationMethod = Literal["mnn", "cca"]

_DEFAULT_K = {"mnn": 20, "cca": 5}
_POOR_MIXING = 0.65  # over all cells; half of it for one batch, which also falls with a batch's noise
_CENTRED = 1e-4  # batch means below this share of the spread are rounding: each batch was centred on its own


@within_n_jobs
def integrate(
    adata: AnnData,
    batch_key: str,
    *,
    method: IntegrationMethod = "mnn",
    k: int | None = None,
    label_key: str | None = None,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    key_added: str = "integrated",
    n_jobs: int | None = None,
) -> None:
    """Remove batch effects from the principal components, and measure how well that went.

    Each batch must share a cell type or a trajectory with another. With `"mnn"`, batches that cover different stretches
    of a trajectory, as sampling days do, keep their places along it. The genes stay as they are. For a
    trajectory, pass `batch_key` to :func:`~sincell_sc.tl.hierarchy` instead, so that its tests repeat the correction.

    Parameters
    ----------
    adata
        Annotated data on a log scale, or with an embedding of all batches together.
    batch_key
        The `obs` column that names each cell's batch.
    method
        `"mnn"` follows mutual nearest neighbours, after fastMNN, and keeps apart a cell type that one batch alone
        has. `"cca"` follows Seurat's anchors; it tends to merge such a type with another.
    k
        The number of neighbours among which two cells must find each other: 20 for `"mnn"` and 5 for `"cca"`.
    label_key
        An `obs` column of cell types, for the measures alone. It takes no part in the correction.
    layer
        The layer to read instead of `X`.
    mask_var
        The genes to use: a boolean `var` column or array, or `None` for all.
    use_rep
        The `obsm` entry to correct. By default `"mnn"` takes `X_pca` if there is one, else a PCA of the genes, as
        with `"X"`. `"cca"` always starts from the genes.
    n_pcs
        The number of leading components: by default 30, or all columns of a `use_rep` that is named.
    key_added
        The name of the result.
    n_jobs
        The number of threads; all cores by default. It never changes the result.

    Returns
    -------
    Sets `obsm[f"X_{key_added}"]` and `uns[key_added]`; read the measures with :func:`~sincell_sc.get.integrate`.

    References
    ----------
    - Haghverdi et al. 2018: `"mnn"`.
    - Stuart et al. 2019: `"cca"`.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("clusters", n_cells=300, n_clusters=3, n_batches=2)
    >>> scs.pp.normalize(adata, "poscounts", log=True)
    >>> scs.pp.integrate(adata, "batch")
    >>> adata.obsm["X_integrated"].shape
    (300, 30)
    >>> print(scs.get.integrate(adata)["mixing"].min() > 0.7)
    True
    """
    _store.check_writable(adata, key_added)
    key = key_added.removeprefix("X_")
    _store.check_writable(adata, key, "pp.integrate", settings={"use_rep": use_rep}, obsm=[Keys(key).embedding])
    check_choice("method", method, get_args(IntegrationMethod))
    k = check_count("k", _DEFAULT_K[method] if k is None else k)
    check_edges(adata.n_obs * min(k, adata.n_obs) // 2)
    batches = read_batches(adata, batch_key)
    types = read_types(adata, label_key)
    codes = batches.codes.astype(np.int64)
    if method == "cca":
        _check_for_anchors(batches, use_rep)
    coordinates = read_coordinates(adata, "X" if method == "cca" else use_rep, n_pcs, layer, mask_var)
    if use_rep is None and n_pcs is None:  # later components add noise, which blurs small types into large ones
        coordinates = coordinates._replace(values=coordinates.values[:, :DEFAULT_PCS])
    if use_rep is None and coordinates.source.use_rep is not None and "pca" not in adata.uns:
        _check_joint(coordinates.values, codes)
    if types is not None:
        _check_shared(batches, types, str(label_key))

    if method == "cca":
        merged = merge_by_anchors(coordinates.values, coordinates.source.matrix, codes, k)
    else:
        merged = merge_batches(coordinates.values, codes, k)
    scores = score_embedding(coordinates.values, merged.coordinates, codes, types)
    sizes = np.bincount(codes)
    table = pd.DataFrame(
        {
            "batch": batches.categories.to_numpy(object),
            "n_cells": sizes,
            "paired": np.bincount(codes, merged.paired) / sizes,
        }
    ).join(pd.DataFrame(map(scores.summary, range(len(sizes)))))
    _warn_if_unmixed(table, scores.summary()["mixing"])
    settings = {"method": method, "batch_key": batch_key, "label_key": label_key, "k": k, **coordinates.settings}
    write_integration(adata, key, settings, merged.coordinates, table, scores.summary())


def _check_for_anchors(batches: pd.Categorical, use_rep: str | None) -> None:
    if use_rep not in {None, "X"}:
        raise ValueError('method="cca" needs the genes. Leave out `use_rep`, or use method="mnn".')
    if len(small := batches.categories[np.bincount(batches.codes) < MIN_BATCH_CELLS]):
        raise ValueError(
            f'method="cca" needs {MIN_BATCH_CELLS} cells in each batch, and {listing(small)} have fewer. '
            'Remove those, or use method="mnn".'
        )


def _check_joint(values: np.ndarray, codes: np.ndarray) -> None:
    """Refuse what `anndata.concat` makes of one PCA for each batch: unrelated axes, centred batch by batch."""
    if pd.DataFrame(values).groupby(codes).mean().abs().to_numpy().max() < _CENTRED * values.std():
        raise ValueError(
            "The stored PCA is centred in each batch, so it was computed batch by batch and its axes do not match. "
            'Pass `use_rep="X"`, or run `sc.pp.pca` on all cells together.'
        )


def _check_shared(batches: pd.Categorical, types: np.ndarray, label_key: str) -> None:
    present = contingency(types, batches.codes, n_second=len(batches.categories)) > 0
    compared = present.any(axis=0) & (present.any(axis=0).sum() > 1)
    if len(alone := batches.categories[compared & ~present[present.sum(axis=1) > 1].any(axis=0)]):
        raise ValueError(
            f"The batches {listing(alone)} share no type of `adata.obs[{label_key!r}]` with another batch, so their "
            "batch effect cannot be told from biology. Analyse them apart or, if only the names differ, unify those."
        )


def _warn_if_unmixed(table: pd.DataFrame, overall: float) -> None:
    least = _POOR_MIXING if overall < _POOR_MIXING else _POOR_MIXING / 2
    if len(poor := table["batch"][(table["mixing"] < least) & (table["n_cells"] >= MIN_BATCH_CELLS)]):
        warn(
            f"The batches {listing(poor)} mix poorly with the rest (see `scs.get.integrate`), so they may share few "
            "cell states. That is as it should be for the days of a time course. If they hold unrelated cell types, "
            "the correction may have joined those: check marker genes."
        )
