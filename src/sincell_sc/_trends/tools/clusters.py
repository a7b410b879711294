"""Clustering trends."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ... import _store
from ..._checks import RNGLike, check_count, check_number, resolve_seed
from ..._compute.runner import within_n_jobs
from ..._store.keys import Keys
from ..contrasts import TrendTest
from ..patterns import MAX_GENES, MIN_GENES, cluster_patterns
from ..stored.tests import read_test, write_clusters
from ..stored.trends import StoredTrends

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_ITERATIONS = 10_000


@within_n_jobs
def trend_clusters(
    adata: AnnData,
    *,
    test: TrendTest = "association",
    max_padj: float = 0.05,
    n_genes: int = 500,
    genes: Sequence[str] | None = None,
    n_points: int = 20,
    n_iter: int = 100,
    consensus: float = 0.7,
    min_size: int = 5,
    merge: float = 0.95,
    key: str = "trends",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Group genes by the shape of their fitted trends, with RSEC's consensus of many clusterings.

    Only genes that pass a test are clustered, because scaling turns the noise of a flat gene into a shape. Genes that
    fit no stable group stay unassigned.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trends`.
    test
        The stored :func:`~sincell_sc.tl.trend_test` that chooses the genes.
    max_padj
        The adjusted p-value that a gene must reach.
    n_genes
        The most genes to cluster, the most significant first.
    genes
        Genes to cluster in place of those that a test chooses.
    n_points
        The number of points on each smoother.
    n_iter
        The number of k-means runs on subsamples behind each clustering.
    consensus
        The share of the clusterings in which each gene must, on average, join the others of its cluster.
    min_size
        The fewest genes in a cluster.
    merge
        Mean patterns that correlate this well count as one shape, and their clusters are merged.
    key
        The `key_added` of the trends.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `var[f"{key}_cluster"]` ("1", "2", ... or "unassigned"; missing for genes that were not chosen),
    `var[f"{key}_cluster_support"]` and `uns[f"{key}_clusters"]`; see :func:`~sincell_sc.get.trend_clusters`.

    References
    ----------
    - Risso et al. 2018, PLoS Comput Biol 14:e1006378 (RSEC).
    - Van den Berge et al. 2020, Nat Commun 11:1201 (tradeSeq).

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("line", n_cells=200, n_genes=150)
    >>> scs.tl.trends(adata, pseudotime="true_time", mask_var=None)
    >>> scs.tl.trend_test(adata)
    >>> scs.tl.trend_clusters(adata, n_iter=20)
    >>> "1" in adata.var["trends_cluster"].cat.categories
    True
    """
    keys = Keys(key)
    _store.check_writable(adata, keys.clusters, "tl.trend_clusters", var=[keys.cluster, keys.cluster_support])
    n_points = check_count("n_points", n_points, 3, 1000)
    seed = resolve_seed(rng)
    n_iter = check_count("n_iter", n_iter, 5, _MAX_ITERATIONS)
    min_size = check_count("min_size", min_size, 2)
    consensus = check_number("consensus", consensus, 0, 1, above=True)
    merge = check_number("merge", merge, 0, 1)
    n_genes = check_count("n_genes", n_genes, MIN_GENES, MAX_GENES)
    max_padj = check_number("max_padj", max_padj, 0, 1)
    stored = StoredTrends.read(adata, key)
    stored.record.check_whole(adata)
    parents = [stored.record]
    if genes is None:
        record, table = read_test(adata, key, test)
        positions = table.index[table["padj"] <= max_padj][:n_genes].to_numpy()
        parents.append(record)
    else:
        positions = stored.locate(genes)
    positions = np.unique(positions)
    patterns = stored.patterns(stored.rows[positions], n_points)
    fitted = np.isfinite(patterns).all(axis=1)
    if not MIN_GENES <= fitted.sum() <= MAX_GENES:
        which = "`genes` have a fit" if genes is not None else f"genes pass the {test} test at max_padj={max_padj:g}"
        raise ValueError(f"{fitted.sum():,} {which}, but clustering needs from {MIN_GENES} to {MAX_GENES:,}.")

    options = {"n_iter": n_iter, "consensus": consensus, "min_size": min_size, "merge": merge}
    clusters = cluster_patterns(patterns[fitted], n_iter, consensus, min_size, merge, seed=seed, n_jobs=n_jobs)
    chosen_by = {"test": test, "max_padj": max_padj, "n_genes": n_genes} if genes is None else {"test": None}
    settings = {**chosen_by, **options, "n_points": n_points, "rng": seed}
    write_clusters(adata, tuple(parents), settings, positions[fitted], clusters)
