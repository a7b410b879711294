"""Gene sets that carry a hierarchy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ... import _store
from ..._checks import RNGLike, check_choice, check_count, resolve_seed
from ..._compute.runner import MAX_ITERATIONS, within_n_jobs
from ..._store.gene_sets import GeneSets, MatchedSets, match_gene_sets, read_gene_sets
from ..gene_set_nulls import NULLS, NullModel
from ..gene_set_pvalues import default_max_iter
from ..gene_sets import STATISTICS, Statistic, associate
from ..stored import Replayable, read_replayable, write_association

if TYPE_CHECKING:
    from anndata import AnnData

_FEWEST_CELLS = 100


@within_n_jobs
def gene_set_association(
    adata: AnnData,
    gene_sets: GeneSets,
    *,
    null: NullModel = "matched",
    statistic: Statistic | None = None,
    min_size: int = 50,
    max_size: int | None = None,
    gene_symbols: str | None = None,
    n_iter: int = 1000,
    max_iter: int | None = None,
    max_cells: int | None = 1000,
    exact: bool = False,
    key: str = "hierarchy",
    key_added: str = "gene_set_association",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Test which gene sets rebuild a hierarchy better than random genes do.

    The recipe is rerun on each set's genes, which gives its similarity to the stored hierarchy. The p-value is the
    share of random sets of the same size that reach the set's `statistic`.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.hierarchy`.
    gene_sets
        A dict from name to genes, a table with the columns `source` and `target`, the path of a GMT file, or one list
        of genes. Genes are named as in `var_names`; only those that the hierarchy was built from count.
    null
        `"matched"` draws genes with the means and variances of the set's own. `"random"` draws any genes, as Sincell
        does, and so favours sets of highly expressed, variable genes.
    statistic
        What a set and its draws are compared by. `"similarity"` reruns the recipe for every draw; it is Sincell's test,
        and the default for Sincell's methods. `"recovery"`, the default for `method="auto"`, is the share of the
        hierarchy's variance that a linear estimate from the genes would explain, and is many times faster.
    min_size
        Skip the sets with fewer genes in the hierarchy.
    max_size
        Skip the sets with more.
    gene_symbols
        The column of `var` with the symbols that the sets list. By default one such as `"feature_name"`.
    n_iter
        The number of draws for each set. Among more than ten sets, those with a large p-value stop sooner.
    max_iter
        The most draws for a set whose p-value is too small for `n_iter` to resolve. By default 30 times the number of
        sets, which lets a single set reach an adjusted p-value below 0.05.
    max_cells
        Above this many cells, the recipe is rerun on one fixed sample of this size. `None` uses all, and with
        `statistic="similarity"` so does the column `similarity`.
    exact
        Compare all pairs of cells or a fixed sample of them, as in :func:`~sincell_sc.tl.support`.
    key
        The `key_added` of the hierarchy.
    key_added
        The name of the result.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `uns[key_added]`; read it with :func:`~sincell_sc.get.gene_set_association`.

    References
    ----------
    - Juliá, Telenti and Rausell 2015: Sincell's association with gene sets.
    - Besag and Clifford 1991: Monte Carlo p-values that stop early.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("line", n_cells=150, n_genes=300)
    >>> scs.pp.normalize(adata, "poscounts", log=True)
    >>> scs.tl.hierarchy(adata, method="mst")
    >>> changing = adata.var["true_edge"] >= 0
    >>> gene_sets = {"changing": adata.var_names[changing][:50], "flat": adata.var_names[~changing][:50]}
    >>> scs.tl.gene_set_association(adata, gene_sets, n_iter=50, max_iter=50)
    >>> scs.get.gene_set_association(adata).index.tolist()  # smallest p-value first
    ['changing', 'flat']
    """
    _store.check_writable(adata, key_added, "tl.gene_set_association")
    check_choice("null", null, NULLS)
    check_choice("statistic", statistic, (*STATISTICS, None))
    n_iter = check_count("n_iter", n_iter, most=MAX_ITERATIONS)
    seed = resolve_seed(rng)
    max_iter = None if max_iter is None else check_count("max_iter", max_iter, n_iter, MAX_ITERATIONS)
    max_cells = None if max_cells is None else check_count("max_cells", max_cells, _FEWEST_CELLS)
    listed = read_gene_sets(gene_sets)
    stored = read_replayable(adata, key)
    stored.check_from_genes("The test of a gene set")
    statistic = statistic or ("recovery" if stored.recipe.method == "auto" else "similarity")
    names = adata.var_names[np.flatnonzero(np.asarray(stored.source.genes))[stored.data.genes]]
    among = f"the {len(names):,} genes that the hierarchy was built from"
    matched = match_gene_sets(
        listed, names, min_size=min_size, max_size=max_size, among=among, adata=adata, gene_symbols=gene_symbols
    )
    _check_rank(stored, matched, max_cells)

    max_iter = max_iter or default_max_iter(n_iter, len(matched.members))
    sets = [stored.data.genes[positions] for positions in matched.members.values()]
    result = associate(
        stored.recipe,
        stored.data,
        stored.graph,
        sets,
        statistic=statistic,
        null=null,
        logged=stored.source.stored.kind != "scaled",
        n_iter=n_iter,
        max_iter=max_iter,
        max_cells=max_cells,
        exact=exact,
        seed=seed,
        n_jobs=n_jobs,
    )
    settings: dict[str, Any] = {
        "null": null,
        "statistic": statistic,
        "min_size": min_size,
        "max_size": max_size,
        "n_iter": n_iter,
        "max_iter": max_iter,
        "exact": result.exact,
        "key": key,
        "rng": seed,
    }
    write_association(adata, key_added, stored.record, settings, matched, result)


def _check_rank(stored: Replayable, matched: MatchedSets, max_cells: int | None) -> None:
    """Refuse a set with fewer genes than the recipe has components. The default recipe keeps as many as there are."""
    if stored.recipe.method != "auto":
        name = min(matched.members, key=lambda each: len(matched.members[each]))
        n_cells = min(stored.data.n_cells, max_cells or stored.data.n_cells)
        what = f"the gene set {name!r}, which a higher `min_size` would skip"
        stored.recipe.representation.check_size(n_cells, len(matched.members[name]), what)
