"""Placing new cells on the default tree."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .. import _store
from .._checks import RNGLike, check_number, resolve_seed, warn
from .._compute.blas import serial_blas
from .._compute.runner import within_n_jobs
from .._store.inputs import HIGHLY_VARIABLE
from .._store.keys import Keys
from .._store.projection import shared_values
from .matching import match_cells, telling_genes
from .novelty import FEWEST_CELLS, MAX_NOVELTY, measure_novelty
from .stored import Reference, check_placeable, read_reference, write_placed

if TYPE_CHECKING:
    from anndata import AnnData

_LEAST_EXPLAINED = 0.5  # of the variance of the reference's states; with less, a place is more guess than measure
_FEWEST_GENES = 10  # detected in a cell, unless that is over a tenth of those shared: an empty droplet has no place


@within_n_jobs
def place(
    adata: AnnData,
    reference: AnnData,
    *,
    max_novelty: float = MAX_NOVELTY,
    layer: str | None = None,
    key: str = "hierarchy",
    key_added: str | None = None,
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Give new cells a branch, a pseudotime and fates on the tree of a reference, from their genes alone.

    Each cell takes them from the reference cells that it resembles, on the reference's scale. Genes are matched by
    name, symbol or ID, and some may be missing. The depth and the normalisation may differ.

    Cells of a type that the reference lacks are marked and not placed. They are known by genes that they express at
    least twice as highly as their best matches do, which takes about five such cells.

    Parameters
    ----------
    adata
        The new cells, as counts, normalised values or logarithms.
    reference
        Annotated data after :func:`~sincell_sc.tl.trajectory`, or after :func:`~sincell_sc.tl.branches` and any of
        :func:`~sincell_sc.tl.pseudotime` and :func:`~sincell_sc.tl.fates`, with its genes. It is not changed.
    max_novelty
        A cell is not placed if such genes make more than this share of its expression. With 1 every cell is placed.
    layer
        The layer of `adata` to use in place of `X`.
    key
        The `key_added` of the hierarchy in `reference`, or of one of its pseudotimes.
    key_added
        The name of the result in `adata`; by default `key`.
    rng
        The seed, for the cells that are sampled from large sets.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `obs[f"{key_added}_placed"]` and `obs[f"{key_added}_novelty"]`, and the entries that the reference has for its
    parts, branches, pseudotime and fates, which are missing for a cell that is not placed (its part is 0). Read and
    draw them as the reference's, with :func:`~sincell_sc.get.pseudotime`, :func:`~sincell_sc.get.fates` and
    :func:`~sincell_sc.pl.branches`. The tables of branches and lineages stay those of the reference.

    References
    ----------
    - Hoerl and Kennard 1970: ridge regression.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> cells = scs.datasets.simulate("fork", n_cells=400, n_genes=200)
    >>> reference = cells[:300].copy()
    >>> new = cells[300:, 40:].copy()
    >>> scs.tl.hierarchy(reference)
    >>> scs.tl.pseudotime(reference, {"true_branch": "b0"})
    >>> scs.tl.place(new, reference)
    >>> bool(scs.get.pseudotime(new)["pseudotime"].corr(new.obs["true_time"]) > 0.9)
    True
    """
    key_added = key if key_added is None else key_added
    _store.check_writable(adata, key_added)
    if not isinstance(reference, type(adata)):
        raise TypeError(f"`reference` is a {type(reference).__name__}. Pass an AnnData, as `scs.io.read` gives.")
    if adata is reference and key_added == key:
        raise ValueError("Placing the cells of `reference` itself would replace its tree. Pass another `key_added`.")
    if not adata.n_obs:
        raise ValueError("`adata` has no cells to place.")
    max_novelty = check_number("max_novelty", max_novelty, 0, 1)
    seed = resolve_seed(rng)
    tree = read_reference(reference, key)
    check_placeable(adata, key_added, tree)

    shared = shared_values(adata, reference, layer, tree.hierarchy.settings["layer"])
    used = _genes_of(tree)
    genes = np.flatnonzero(used[shared.genes])
    if not len(genes):
        raise ValueError("The new cells have none of the genes that the tree rests on. Name the genes alike.")
    n_shared = len(genes)
    if tree.has_phases:
        genes = genes[telling_genes(shared.known[:, genes], tree.states)]
    with serial_blas():
        matches, explained = match_cells(
            shared.known[:, genes], shared.new[:, genes], tree.states, tree.branch.codes, seed
        )
        if explained < _LEAST_EXPLAINED and n_shared < used.sum() / 2:
            raise ValueError(
                f"The new cells have {n_shared:,} of the {used.sum():,} genes that the tree rests on, which tell "
                f"only {max(explained, 0):.0%} of the differences between its cells. Name the genes alike, or fit the "
                "reference again on the shared genes."
            )
        has_genes = np.diff(shared.new.indptr) >= min(_FEWEST_GENES, len(shared.genes) / 10)
        novelty = np.full(adata.n_obs, np.nan)
        if not shared.is_scaled:
            new = shared.new if has_genes.all() else shared.new[has_genes]
            novelty[has_genes] = measure_novelty(shared.known, new, matches.mixture[has_genes], tree.states, seed)
    is_foreign = novelty > max_novelty
    matches = matches.only((has_genes & ~is_foreign)[:, None])
    matches = matches.only(tree.part[matches.index] == matches.vote(tree.part)[:, None])

    _warn_of(is_foreign, has_genes, shared.is_scaled, key_added)
    summary = {"n_genes": n_shared, "n_reference_genes": int(used.sum()), "explained": explained}
    write_placed(
        adata, key_added, tree, matches, novelty, {"max_novelty": max_novelty, "layer": layer, "rng": seed} | summary
    )


def _genes_of(tree: Reference) -> np.ndarray:
    """Return the genes that the hierarchy rests on. Those that show a cell's phase may be any."""
    column = Keys(tree.hierarchy.key).genes
    named = column if column in tree.adata.var else HIGHLY_VARIABLE
    return _store.gene_mask(tree.adata, None if tree.has_phases else named)


def _warn_of(is_foreign: np.ndarray, has_genes: np.ndarray, is_scaled: bool, key: str) -> None:
    if is_scaled:
        warn(
            "Both sets hold only scaled values, so they are taken to have been scaled together, and cells of a type "
            "that the reference lacks cannot be told. If there are counts, keep them in `layers['counts']`."
        )
    elif 0 < has_genes.sum() < FEWEST_CELLS:
        warn(f"With fewer than {FEWEST_CELLS} new cells, a type that the reference lacks cannot be told.")
    reasons = {"are of a type that the reference lacks": is_foreign.sum(), "have almost no counts": (~has_genes).sum()}
    if found := [f"{count:,} {reason}" for reason, count in reasons.items() if count]:
        warn(
            f"Of {len(is_foreign):,} cells, {' and '.join(found)}. They are not placed; see "
            f"`adata.obs[{Keys(key).named('placed')!r}]`."
        )
