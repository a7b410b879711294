"""From cells to a trajectory in one call."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .. import _store
from .._checks import RNGLike, check_number, resolve_seed
from .._compute.blas import serial_blas
from .._compute.runner import within_n_jobs
from .._fates.stored import fate_entries
from .._fates.tools import fates
from .._hierarchy.inputs.screening import CellCycle
from .._hierarchy.tools.hierarchy import hierarchy
from .._store import HIGHLY_VARIABLE, MaskVar
from .._store.keys import Keys
from .._trajectory.inputs import MIN_SUPPORT, N_SURROGATES, Analysis, BranchOptions, as_names, find_ends
from .._trajectory.naming import tip_nodes
from .._trajectory.stored.backbone import has_backbone, read_backbone, read_branches, read_names
from .._trajectory.stored.pseudotime import check_pseudotime_writable
from .._trajectory.stored.roots import Root, name_roots
from .._trajectory.stored.undo import all_or_nothing
from .._trajectory.tools.order import order_cells
from .._trajectory.tools.tree import give_verdict
from .findings import findings

if TYPE_CHECKING:
    from anndata import AnnData

# The names that a tree gives its own tips: "B2", "tip 1", and "Alpha (2)" where two tips have one label.
_TIP_NAME = re.compile(r"B\d+|tip \d+|.+ \(\d+\)")


@within_n_jobs
def trajectory(
    adata: AnnData,
    *,
    root: Root | None = None,
    groupby: str | None = None,
    ends: str | Sequence[str] | None = None,
    batch_key: str | None = None,
    sample_key: str | None = None,
    cell_cycle: CellCycle = "remove",
    min_support: float = MIN_SUPPORT,
    connect: bool = False,
    verbose: bool = True,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    key_added: str = "hierarchy",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Find out whether the cells form a trajectory, which branches it has and, from a root, where each cell is going.

    This runs :func:`~sincell_sc.tl.hierarchy`, :func:`~sincell_sc.tl.structure` and :func:`~sincell_sc.tl.branches`,
    then with a `root` :func:`~sincell_sc.tl.pseudotime` and :func:`~sincell_sc.tl.fates`, and prints what they found.
    Cells that form no trajectory get neither a pseudotime nor fates. If any step fails, `adata` stays as it was.

    Parameters
    ----------
    adata
        Annotated data, as counts or on a log scale.
    root
        Where the cells start: a group of `groupby`, a marker gene, a cell's name, a column of sampling times, or a tip
        as a call without a root has named it. See :func:`~sincell_sc.tl.pseudotime`. It is never guessed.
    groupby
        A column of `obs` whose groups name the branches and fates.
    ends
        Groups of `groupby` that are known to be terminal. They become the fates.
    batch_key
        A column of `obs` with batches to merge.
    sample_key
        A column of `obs` with the samples, to see whether one of them makes a branch; the `batch_key` by default.
    cell_cycle
        What to do about the cell cycle; see :func:`~sincell_sc.tl.hierarchy`.
    min_support
        The share of resamples in which a branch must come back.
    connect
        Bridge every gap, for one trajectory that was sampled with holes.
    verbose
        Print the findings.
    layer
        The layer to read instead of `X`.
    mask_var
        The genes to use; by default the highly variable ones, if they are marked.
    use_rep
        An entry of `obsm` to use instead of the genes, such as an integrated embedding.
    n_pcs
        The number of its leading columns to use.
    key_added
        The name of the results, which later calls take as their `key`.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets what those calls set, among it `obs[f"{key_added}_branch"]`, `..._pseudotime` and `..._fate`. Read the tables
    with :func:`~sincell_sc.get.branches`, :func:`~sincell_sc.get.lineages` and :func:`~sincell_sc.get.fates`.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    >>> scs.tl.trajectory(adata, root="b0", groupby="true_branch", verbose=False)
    >>> sorted(scs.get.fates(adata).columns)
    ['b1', 'b2']
    """
    key = key_added
    _check_writable(adata, key, rooted=root is not None)
    labels = None if groupby is None else _store.read_labels(adata, groupby, "groupby")
    ends = find_ends(labels, as_names(ends), groupby)
    for argument, column in {"batch_key": batch_key, "sample_key": sample_key}.items():
        if column is not None:
            _store.read_labels(adata, column, argument)
    min_support = check_number("min_support", min_support, 0, 1)
    if root is not None:
        check_root(adata, root, groupby, key)
    seed = resolve_seed(rng)
    options = BranchOptions(groupby, ends, sample_key, min_support=min_support, connect=bool(connect), rng=seed)

    with all_or_nothing(adata):
        # The first step checks its own options before it works.
        hierarchy(
            adata,
            batch_key=batch_key,
            cell_cycle=cell_cycle,
            layer=layer,
            mask_var=mask_var,
            use_rep=use_rep,
            n_pcs=n_pcs,
            key_added=key,
            rng=seed,
            n_jobs=n_jobs,
        )
        analysis = Analysis.of(adata, key, "A verdict", n_jobs)
        give_verdict(analysis, N_SURROGATES, seed)
        with serial_blas():
            analysis.branch(options)
        is_ordered = root is not None and order_cells(analysis, root, groupby, key, seed=seed, orders_a_cloud=False)
        if not is_ordered:
            analysis.write()
        del analysis  # its copy of the matrix, before the fates read their own
        if is_ordered:
            fates(adata, key=key, n_jobs=n_jobs)
        lines = findings(adata, key, with_root=is_ordered)
    if root is not None and not is_ordered:
        lines.append("No trajectory starts at the root, so no pseudotime or fates were computed.")
    if verbose:
        print("\n".join(lines))


def check_root(adata: AnnData, root: Root, groupby: str | None, key: str = "hierarchy") -> None:
    """Refuse a root that no tree of these cells could have. Whether a tip exists shows only once the tree is built."""
    possible = [name for name in as_names(root) if is_tip_name(name)]
    name_roots(adata, root, groupby, [*dict.fromkeys([*_known_tips(adata, key), *possible])])


def is_tip_name(name: str) -> bool:
    """Say whether a name is of the kind that a tree gives its tips."""
    return _TIP_NAME.fullmatch(name) is not None


def _check_writable(adata: AnnData, key: str, *, rooted: bool) -> None:
    """Refuse entries that are in the way of the later steps."""
    keys = Keys(key)
    _store.check_writable(adata, key)
    _store.check_writable(adata, keys.structure, "tl.structure")
    _store.check_writable(adata, keys.named("parts"), "tl.structure", obs=[keys.named("part")])
    _store.check_writable(adata, keys.backbone, "tl.branches", obsm=[keys.backbone])
    _store.check_writable(adata, keys.branches, "tl.branches", obs=[keys.branch])
    if rooted:
        check_pseudotime_writable(adata, key, key)
        _store.check_writable(adata, keys.fates, "tl.fates", **fate_entries(key))


def _known_tips(adata: AnnData, key: str) -> list[str]:
    """Return the tips that an earlier call has shown the user."""
    if not has_backbone(adata, key) or Keys(key).branches not in _store.stored_keys(adata, "tl.branches"):
        return []
    return list(tip_nodes(read_backbone(adata, key).backbone.placed.skeleton, read_names(read_branches(adata, key))))
