from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _store
from .._compute.runner import within_n_jobs
from .._store.lineage_inputs import read_coordinates
from .._store.lineages import read_atlas, read_lineages, write_placed

if TYPE_CHECKING:
    from anndata import AnnData


@within_n_jobs
def place_on_lineages(
    adata: AnnData,
    reference: AnnData,
    *,
    use_rep: str | None = None,
    key: str = "lineages",
    key_added: str | None = None,
    n_jobs: int | None = None,
) -> None:
    """Place new cells on fitted curves, on the pseudotime scale of the fit.

    A cell gets the same values alone as in any batch.

    Parameters
    ----------
    adata
        The new cells, in the coordinates of `reference`: projected on its PCA, as `sc.tl.ingest` does, or embedded
        together with it. A PCA of their own has other axes, and gives meaningless values.
    reference
        Annotated data after :func:`~sincell_sc.tl.lineages`.
    use_rep
        The entry of `adata.obsm` with those coordinates; by default the one of the same name as in the fit.
    key
        The `key_added` of the lineages in `reference`.
    key_added
        The name of the result in `adata`; by default `key`.
    n_jobs
        The number of workers; all cores by default.

    Returns
    -------
    Sets the pseudotime, weights and branch labels in `adata` as :func:`~sincell_sc.tl.lineages` does, without
    intervals. The curves are copied too, so that :func:`~sincell_sc.pl.lineages` draws them over the new cells.
    """
    key_added = key if key_added is None else key_added
    _store.check_writable(adata, key_added)
    if adata is reference and key_added == key:
        raise ValueError("Placing the cells of `reference` itself would replace its fit. Pass another `key_added`.")
    record = read_lineages(reference, key)
    n_dims = record.settings["n_pcs"]
    try:
        points, use_rep = read_coordinates(adata, record.settings["use_rep"] if use_rep is None else use_rep, n_dims)
    except ValueError as error:
        raise ValueError(
            f"The new cells need the {n_dims} coordinates of the fit, as from `sc.tl.ingest`: {error}"
        ) from None
    if use_rep == "X" == record.settings["use_rep"] and any(adata.var_names[:n_dims] != reference.var_names[:n_dims]):
        raise ValueError("The new cells have other genes than `reference`. Pass `adata[:, reference.var_names]`.")

    atlas = read_atlas(record)
    time, distance = atlas.project(points, n_jobs)
    write_placed(adata, key_added, record, use_rep, points, time, atlas.weigh(distance))
