from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _store
from .._checks import RNGLike, check_number
from .._compute.runner import within_n_jobs
from .._hierarchy.naming import describe_branches
from .._hierarchy.stored import read_replayable
from .._store.backbone import write_backbone, write_branches
from ._backbone import MIN_SUPPORT, N_ITER, check_enough_cells, fit_backbone, warn_if_shapeless

if TYPE_CHECKING:
    from anndata import AnnData


@within_n_jobs
def branches(
    adata: AnnData,
    *,
    groupby: str | None = None,
    n_iter: int = N_ITER,
    min_support: float = MIN_SUPPORT,
    connect: bool = False,
    key: str = "hierarchy",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Reduce a hierarchy to a backbone of tips, forks and branches, and keep what resampling supports.

    A branch's support is the share of resamples, each with 70% of the cells and 80% of the genes, whose own backbone
    has it too. It is 0 if the cells cannot be told from one cloud. With `use_rep` only the cells are resampled.
    :func:`~sincell_sc.tl.pseudotime` shares these fits.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`, with at least 24 cells.
    groupby
        A column of `obs` whose groups name the branches.
    n_iter
        The number of resamples. With 0 no branch is rejected, and none has a support.
    min_support
        The support that an arm, a cycle or a stretch between two forks needs.
    connect
        Bridge every gap, for one trajectory that was sampled with holes. By default a gap separates parts.
    key
        The `key_added` of the hierarchy.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `obs[f"{key}_branch"]` and `uns[f"{key}_branches"]`, and the shared fits under `f"{key}_backbone"` in `uns`
    and `obsm`. Read the table with :func:`~sincell_sc.get.branches`.
    """
    _store.check_writable(adata, key)
    min_support = check_number("min_support", min_support, 0, 1)
    labels = None if groupby is None else _store.read_labels(adata, groupby, "groupby")
    stored = read_replayable(adata, key)
    check_enough_cells(adata, "A backbone")

    fitted = fit_backbone(
        adata, stored, n_iter=n_iter, min_support=min_support, connect=connect, rng=rng, n_jobs=n_jobs
    )
    table, codes = describe_branches(fitted.backbone, labels)
    warn_if_shapeless(fitted)
    write_branches(adata, write_backbone(adata, stored.record, fitted), key, groupby, table, codes)
