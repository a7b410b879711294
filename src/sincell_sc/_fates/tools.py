"""Fate probabilities and the genes of forks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from .. import _store
from .._checks import listing, warn
from .._compute.blas import serial_blas
from .._compute.runner import within_n_jobs
from .._lineages.stored.rooted import read_rooted
from .._store.keys import Keys
from .forks import order_of_leaves
from .genes import choose_cells, rank_genes
from .inputs import FateChoice, read_cells, read_members, read_samples, read_shares, stored_members
from .probabilities import estimate_fates
from .stored import fate_entries, write_fates, write_fork_genes

if TYPE_CHECKING:
    from anndata import AnnData


@within_n_jobs
def fates(
    adata: AnnData,
    *,
    fates: FateChoice | None = None,
    shares: Mapping[str, float] | None = None,
    use_rep: str | None = None,
    n_pcs: int | None = None,
    key: str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
) -> None:
    """Give each cell a probability of each fate, with a range, and say how committed it is.

    A random walk steps from cell to neighbouring cell, more often forward in pseudotime, until it meets the mature
    cells of a fate. At each fork its odds are tilted by how much the cell already resembles each young arm, and scaled
    so that as many cells are bound for an arm as are seen to enter it.

    A snapshot shows neither how long a cell keeps a lean nor how fast each arm grows. The range spans a short and a
    long memory. An arm that multiplies faster looks likelier than it is, unless you give the `shares`.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.pseudotime` or :func:`~sincell_sc.tl.lineages`.
    fates
        The lineages that are fates, by name or number; all by default. The cells of another lineage, such as cycling
        progenitors, are then bound for these. A dict names the fates and merges lineages:
        `{"Myeloid": ["Monocyte", "Neutrophil"], "Erythroid": "Erythrocyte"}`.
    shares
        How often a cell at the root takes each fate, if lineage tracing has shown it: `{"Alpha": 1, "Beta": 3}`.
    use_rep
        An entry of `obsm` in which to find neighbours; by default the components that the trajectory was found in.
    n_pcs
        The number of its leading columns to use.
    key
        The key of the pseudotime or of the lineages, if there are several.
    key_added
        The key to store the result under; `key` by default.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `obsm[f"{key}_fates"]` with its range in `..._low` and `..._high`, `obs[f"{key}_fate"]` (the likeliest),
    `obs[f"{key}_commitment"]` and `uns[f"{key}_fates"]`. Cells that no root reaches get NaN. Read the probabilities by
    name with :func:`~sincell_sc.get.fates`.

    References
    ----------
    - Setty et al. 2019 and Lange et al. 2022: fates as the ends of a random walk, in Palantir and CellRank.
    - Weinreb et al. 2018: what a snapshot cannot show.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.pseudotime(adata, adata.uns["root_cell"])
    >>> scs.tl.fates(adata)
    >>> scs.get.fates(adata).shape
    (300, 2)
    """
    _store.check_writable(adata, "fates" if key_added is None else key_added)
    rooted = read_rooted(adata, key)
    key_added = key_added or rooted.key
    members = read_members(rooted.tree, fates)
    known = read_shares(list(members), shares)
    settings = {
        "key": rooted.key,
        "trajectory": rooted.method,
        "lineages": list(members.values()),
        "order": order_of_leaves(rooted.tree, list(members.values())),
        "hierarchy": rooted.hierarchy,
        "space": rooted.record.settings.get("use_rep"),
        "shares": known,
        "use_rep": use_rep,
        "n_pcs": n_pcs,
    }
    _store.check_writable(adata, Keys(key_added).fates, "tl.fates", settings=settings, **fate_entries(key_added))
    behind = _store.result_behind(adata, use_rep, "obsm")
    with serial_blas():
        found = estimate_fates(rooted.tree, read_cells(adata, rooted, use_rep, n_pcs), members, known)
    write_fates(adata, key_added, found, settings, (rooted.record, *([behind] if behind else [])))


@within_n_jobs
def fork_genes(
    adata: AnnData,
    *,
    fates: FateChoice | None = None,
    batch_key: str | None = None,
    layer: str | None = None,
    mask_var: _store.MaskVar = None,
    key: str | None = None,
    key_added: str | None = None,
    n_jobs: int | None = None,
) -> None:
    """Rank the genes that lean towards a fate before its fork, apart from markers that come on later.

    A gene must be higher in the young cells of one arm than in those of the others (`z_after`). And among the cells
    before the fork, it must already follow the other genes of that arm (`z_before`). Its statistic is the lesser of
    the two. Pseudotime, the number of genes detected and the batch are regressed out of both.

    An early association is not a cause, and the p-values count cells, not animals.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.pseudotime` or :func:`~sincell_sc.tl.lineages`.
    fates
        The lineages that are fates, as in :func:`~sincell_sc.tl.fates`; by default those of that call, or else all.
    batch_key
        A column of `obs` with batches; by default that of the hierarchy.
    layer
        The layer to read instead of `X`. Counts are normalised and logged.
    mask_var
        The genes to test; all by default.
    key
        The key of the pseudotime or of the lineages, if there are several.
    key_added
        The key to store the result under; `key` by default.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `uns[f"{key}_fork_genes"]`; see :func:`~sincell_sc.get.fork_genes`.

    References
    ----------
    - Soldatov et al. 2019: competing programmes of genes before a fork.
    - Berger 1982: the intersection-union test.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    >>> scs.tl.hierarchy(adata)
    >>> scs.tl.pseudotime(adata, adata.uns["root_cell"])
    >>> scs.tl.fork_genes(adata)
    >>> list(scs.get.fork_genes(adata))[:6]
    ['fork', 'gene', 'fate', 'statistic', 'pvalue', 'padj']
    """
    _store.check_writable(adata, "fork_genes" if key_added is None else key_added)
    rooted = read_rooted(adata, key)
    key_added = key_added or rooted.key
    _store.check_writable(adata, Keys(key_added).fork_genes, "tl.fork_genes")
    members = stored_members(adata, rooted) if fates is None else read_members(rooted.tree, fates)
    genes = _store.gene_mask(adata, mask_var)
    forks, reasons = choose_cells(rooted.tree, members)
    if not forks and not reasons:
        raise ValueError(f"No fork parts the fates {listing(members)}. `scs.tl.trends` finds the genes of one lineage.")
    if not forks:
        raise ValueError(
            f"No fork can be tested: {'; '.join(reasons)}. Choose an earlier root if there is one, or compare the arms "
            "with `scs.tl.markers`."
        )
    batch_key = rooted.batch_key(adata) if batch_key is None else batch_key
    samples, logs = read_samples(adata, rooted.tree, forks, genes, layer, batch_key)
    with serial_blas():
        found = [rank_genes(*each, fork.side) for each, fork in zip(samples, forks, strict=True)]
    if logs.stored.kind == "scaled":
        found = [replace(each, log2_fold_change=np.full(genes.sum(), np.nan)) for each in found]
    if reasons:
        warn(f"Not every fate is tested: {'; '.join(reasons)}.")
    settings = {
        "key": rooted.key,
        "trajectory": rooted.method,
        "forks": [fork.sides for fork in forks],
        "n_before": [len(fork.before) for fork in forks],
        "n_after": [np.bincount(fork.side) for fork in forks],
        "skipped": reasons,
        "layer": logs.layer,
        "batch_key": batch_key,
    }
    write_fork_genes(adata, key_added, rooted.record, adata.var_names[genes], found, settings)
