"""Fate probabilities and the genes of forks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from .. import _store
from .._compute.blas import serial_blas
from .._compute.runner import within_n_jobs
from .._lineages.stored.rooted import read_rooted
from .._store.keys import Keys
from .inputs import FateChoice, read_cells, read_members, read_shares
from .probabilities import estimate_fates
from .stored import fate_entries, write_fates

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
        "shares": known,
        "use_rep": use_rep,
        "n_pcs": n_pcs,
    }
    _store.check_writable(adata, Keys(key_added).fates, "tl.fates", settings=settings, **fate_entries(key_added))
    behind = _store.result_behind(adata, use_rep, "obsm")
    cells = read_cells(adata, rooted, use_rep, n_pcs)
    with serial_blas():
        found = estimate_fates(rooted.tree, cells, members, known)
    write_fates(adata, key_added, found, settings, (rooted.record, *([behind] if behind else [])))
