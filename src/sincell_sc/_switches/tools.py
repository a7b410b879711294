"""Timing switches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import stdtrit

from .. import _store
from .._checks import RNGLike, check_count, check_number, listing, resolve_seed, warn
from .._compute.blas import serial_blas
from .._compute.runner import within_n_jobs
from .._store import MaskVar
from .._store.keys import Keys
from .inputs import LEAST_CELLS, Ordering, Values, choose_lineages, read_batch_codes
from .stored import CALL, write_switches
from .timing import time_switches

if TYPE_CHECKING:
    from anndata import AnnData

_MOST_RESAMPLES = 1000


@within_n_jobs
def switches(
    adata: AnnData,
    *,
    lineages: str | int | Sequence[str | int] | None = None,
    pseudotime: str | None = None,
    min_fold: float = 1.5,
    level: float = 0.9,
    n_iter: int = 30,
    batch_key: str | None = None,
    require_trajectory: bool = True,
    layer: str | None = None,
    mask_var: MaskVar = None,
    key: str | None = None,
    key_added: str = "switches",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Find when each gene turns on or off along each lineage, with an interval.

    A switch is the time at which a gene is half way between two levels. One sigmoid is fitted to the gene's mean in 40
    bins of pseudotime, or two for a pulse, which gets both of its times. The intervals come from resampled cells.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.pseudotime` or :func:`~sincell_sc.tl.lineages`.
    lineages
        The names or numbers of the lineages; all by default.
    pseudotime
        A column of `obs` to take for one lineage, in place of a stored trajectory. Cells with NaN are left out.
    min_fold
        The least ratio of the two levels. Scaled values must change by its logarithm, in standard deviations.
    level
        The probability that an interval holds the true time.
    n_iter
        The number of resamples. With 0 there are no intervals.
    batch_key
        A column of `obs` whose groups may differ in each gene's level; by default that of the hierarchy.
    require_trajectory
        Leave out the cells that could not be told from one cloud, and refuse if those are all.
    layer
        The layer to read. By default the raw counts, wherever they lie; without any, the values of `X`.
    mask_var
        The genes to time; all by default, since many regulators are not among the variable genes.
    key
        The key of the trajectory: by default the stored lineages, or else the stored pseudotime.
    key_added
        The name of the result.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `uns[key_added]` and `var[f"{key_added}_row"]`, which :func:`~sincell_sc.get.switches` reads.

    References
    ----------
    - Campbell and Yau 2017 (switchde): a sigmoid along pseudotime.
    - Chechik and Koller 2009: a pulse as two sigmoids.
    - Rubin 1981: the Bayesian bootstrap.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("line", n_cells=300, n_genes=200)
    >>> scs.tl.switches(adata, pseudotime="true_time")
    >>> table = scs.get.switches(adata)
    >>> bool(table["time"].between(table["low"], table["high"]).all())
    True
    """
    _store.check_writable(adata, key_added, CALL, var=[Keys(key_added).row])
    min_fold = check_number("min_fold", min_fold, 1)
    level = check_number("level", level, 0, 0.999, above=True)
    if (n_iter := check_count("n_iter", n_iter, 0, _MOST_RESAMPLES)) == 1:
        raise ValueError("n_iter=1 shows no spread. Pass 2 or more, or 0 for no intervals.")
    seed = resolve_seed(rng)
    genes = _store.gene_mask(adata, mask_var)
    ordering = Ordering.read(adata, key, pseudotime)
    chosen = choose_lineages(ordering.tree.names, lineages)
    usable = ordering.ordered_cells() if require_trajectory else np.ones(adata.n_obs, bool)
    batch_key = ordering.batch_key if batch_key is None else batch_key
    batch = read_batch_codes(adata, batch_key)
    values = Values.read(adata, layer)
    courses, skipped = ordering.courses(chosen, usable & (values.size > 0))
    if skipped:
        warn(f"The lineages {listing(skipped)} have under {LEAST_CELLS} ordered cells, too few to time a switch.")

    least_change = values.least_change(min_fold)[genes]
    timed = []
    for course in courses:
        with serial_blas():
            pools = values.pools(course, batch).genes(genes)
        timed.append((course, time_switches(pools, least_change, n_iter=n_iter, seed=seed, n_jobs=n_jobs)))
    settings = {
        "rooted_key": None if pseudotime else ordering.key,
        "method": ordering.method,
        "pseudotime": pseudotime,
        "all_lineages": ordering.tree.names,
        "min_fold": min_fold,
        "level": level if n_iter else None,
        "n_iter": n_iter,
        "batch_key": batch_key,
        "layer": values.layer,
        "scale": values.scale,
        "rng": seed,
    }
    errors_wide = stdtrit(n_iter - 1, (1 + level) / 2) if n_iter else np.nan
    write_switches(adata, key_added, settings, genes, timed, errors_wide, ordering.parents)
