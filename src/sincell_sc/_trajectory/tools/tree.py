"""The verdict and the branches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..._checks import RNGLike, check_count, check_number, resolve_seed, warn
from ..._compute.blas import serial_blas
from ..._compute.runner import MAX_ITERATIONS, within_n_jobs
from ..._states.shape import FEWEST_SURROGATES
from ..inputs import MIN_SUPPORT, MOST_RESAMPLES, N_SURROGATES, Analysis, BranchOptions, as_names

if TYPE_CHECKING:
    from anndata import AnnData

_NEIGHBOR_EMBEDDINGS = ("tsne", "umap", "draw_graph", "diffmap", "phate")


@within_n_jobs
def structure(
    adata: AnnData, *, n_iter: int = N_SURROGATES, key: str = "hierarchy", rng: RNGLike = 0, n_jobs: int | None = None
) -> None:
    """Say whether the cells form a continuum, discrete groups, or neither.

    First the cells are compared with surrogates that are one cloud with the same depth and co-expression. If they have
    more shape than that, they are divided into parts that do not touch, and each part gets a verdict of its own. The
    whole is a `"continuum"` if most cells lie in parts that are drawn out, and `"discrete"` otherwise.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`, with at least 24 cells.
    n_iter
        The number of surrogates; at least 19. The smallest possible p-value is 1 / (`n_iter` + 1).
    key
        The `key_added` of the hierarchy.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `uns[f"{key}_structure"]`, `uns[f"{key}_parts"]` and `obs[f"{key}_part"]`; see
    :func:`~sincell_sc.get.structure`.

    References
    ----------
    - Wolf et al. 2019: clusters that touch, in PAGA.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("clusters", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.structure(adata)
    >>> scs.get.structure(adata).verdict
    'discrete'
    """
    n_iter = check_count("n_iter", n_iter, FEWEST_SURROGATES, MAX_ITERATIONS)
    analysis = Analysis.of(adata, key, "A verdict", n_jobs)
    give_verdict(analysis, n_iter, resolve_seed(rng))
    analysis.write()


def give_verdict(analysis: Analysis, n_iter: int, seed: int) -> None:
    """Judge the cells, with a warning if their space cannot be trusted."""
    stored = analysis.stored
    if any(
        name in f"{stored.source.use_rep} {stored.recipe.representation.reduction}".lower()
        for name in _NEIGHBOR_EMBEDDINGS
    ):
        warn(
            "The hierarchy lies in an embedding of a neighbour graph, which gives shape even to noise. For a verdict "
            "that can be trusted, build it from the genes or from a PCA."
        )
    with serial_blas():
        analysis.judge(n_iter, seed)


@within_n_jobs
def branches(
    adata: AnnData,
    *,
    groupby: str | None = None,
    ends: str | Sequence[str] | None = None,
    sample_key: str | None = None,
    n_iter: int | None = None,
    min_support: float = MIN_SUPPORT,
    connect: bool = False,
    key: str = "hierarchy",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Reduce a hierarchy to a backbone of tips, forks and branches, and keep what resampling supports.

    A branch's support is the share of resamples in which it stands out of the rest. Each has 80% of the cells and 90%
    of the genes, or with `use_rep` all columns. A part without a trajectory is a point, with no support.
    :func:`~sincell_sc.tl.pseudotime` shares these fits.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`, with at least 24 cells.
    groupby
        A column of `obs` whose groups name the branches. A tip is named after its outermost cells.
    ends
        Groups of `groupby` that are known to be terminal. Each gets a tip of its own, whatever its support, and one
        lineage that bears its name, however many tips it has. The other tips are then no fates.
    sample_key
        A column of `obs` with the samples, to see whether one of them makes a branch; the `batch_key` by default.
    n_iter
        The number of resamples. By default 20 are drawn at a time, up to 80, until every branch is clearly above or
        below `min_support`. With 0 the cells are sketched once, and no branch has a support.
    min_support
        The support that an arm, a cycle or a stretch between two forks needs.
    connect
        Bridge every gap, for one trajectory that was sampled with holes. By default a long gap separates parts,
        until a root shows them to be the stages of a time course.
    key
        The `key_added` of the hierarchy.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `obs[f"{key}_branch"]` and `uns[f"{key}_branches"]`, and the shared fits under `f"{key}_backbone"` in `uns`
    and `obsm`. Read the table with :func:`~sincell_sc.get.branches`. Runs :func:`~sincell_sc.tl.structure` if need be.
    Branches that you dropped or renamed earlier are as they were again.

    References
    ----------
    - Felsenstein 1985: support for a branch by resampling.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.branches(adata, groupby="true_branch")
    >>> sorted(scs.get.branches(adata).index)
    ['b0', 'b1', 'b2']
    """
    options = BranchOptions(
        groupby=groupby,
        ends=as_names(ends),
        sample_key=sample_key,
        n_iter=None if n_iter is None else check_count("n_iter", n_iter, 0, MOST_RESAMPLES),
        min_support=check_number("min_support", min_support, 0, 1),
        connect=bool(connect),
        rng=resolve_seed(rng),
    )
    analysis = Analysis.of(adata, key, "A backbone", n_jobs)
    with serial_blas():
        analysis.branch(options)
    analysis.write()
