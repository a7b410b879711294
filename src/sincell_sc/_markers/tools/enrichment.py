"""Testing gene sets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from ... import _store
from ..._checks import RNGLike, check_choice, check_count, check_number, resolve_seed
from ..._compute.runner import interruptible, within_n_jobs
from ..._stats.columns import Columns
from ..._stats.fdr import adjust_pvalues
from ..._store.gene_sets import GeneSets, match_gene_sets, read_gene_sets
from ..enrichment import FEWEST_RESAMPLES, bootstrap_coefficients, competitive_test, membership, over_representation
from ..inputs.groups import Groups, read_comparisons
from ..stored.enrichment import enrichment_key, read_gene_table, write_enrichment
from ..stored.markers import read_tested_values

if TYPE_CHECKING:
    from anndata import AnnData

EnrichmentMethod = Literal["ora", "bootstrap"]
Direction = Literal["up", "down", "both"]

_MAX_COEFFICIENTS = 500_000_000  # resamples x genes x groups, 4 GB


@within_n_jobs
def enrichment(
    adata: AnnData,
    gene_sets: GeneSets,
    *,
    method: EnrichmentMethod = "ora",
    direction: Direction | None = None,
    max_padj: float = 0.05,
    min_log2fc: float = 0,
    n_genes: int | None = None,
    min_size: int = 5,
    max_size: int | None = None,
    n_iter: int = 99,
    key: str = "markers",
    key_added: str | None = None,
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Test gene sets in the result of a test of genes.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.markers`, :func:`~sincell_sc.tl.trend_test` or
        :func:`~sincell_sc.tl.nmf`.
    gene_sets
        A dict from name to genes, a table with the columns `source` and `target`, or the path of a GMT file.
    method
        `"ora"` tests whether a set is over-represented among the hits, against the genes that were tested.
        `"bootstrap"` is MAST's test of whether a set's hurdle coefficients differ from those of the other genes; it
        needs no hits, and allows for correlated genes.
    direction
        Hits are `"up"`, `"down"` or `"both"`. By default `"up"` for the genes of a group, else `"both"`.
    max_padj
        Hits have an adjusted p-value up to this.
    min_log2fc
        Hits have this absolute log2 fold change.
    n_genes
        Take at most this many hits of each group, the best. A table without p-values needs it.
    min_size
        Sets with fewer tested genes are skipped.
    max_size
        Sets with more tested genes are skipped.
    n_iter
        The number of resamples of `"bootstrap"`.
    key
        The gene table, such as `"markers"`, `"trends_association"` or `"nmf"`.
    key_added
        Where to store the result; `f"{key}_enrichment"` by default.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `uns[key_added]`; read it with :func:`~sincell_sc.get.enrichment`.

    References
    ----------
    - Finak et al. 2015, Genome Biol 16:278: the competitive test of `"bootstrap"`.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.myoblasts()
    >>> scs.tl.markers(adata, "hours", groups="72", reference="0")
    >>> gene_sets = {
    ...     "muscle": ["MYH3", "MYOG", "TNNT2", "TNNC1", "ACTA1", "MYL1"],
    ...     "mitosis": ["CDK1", "CCNB1", "CCNB2", "CDC20", "PLK1", "TOP2A"],
    ... }
    >>> scs.tl.enrichment(adata, gene_sets, direction="up")
    >>> scs.get.enrichment(adata).query("padj < 0.05")["gene_set"].tolist()
    ['muscle']
    """
    key_added = enrichment_key(key) if key_added is None else key_added
    _store.check_writable(adata, key_added)
    check_choice("method", method, get_args(EnrichmentMethod))
    if key_added == key:
        raise ValueError(f"key_added={key!r} would replace the gene table. Pass another name.")
    record, table = read_gene_table(adata, key)
    table = table.assign(tested=table["tested"] if "tested" in table else table["pvalue"].notna())
    tables = {str(name): rows for name, rows in table.groupby("group", observed=True, sort=False)}
    names = next(iter(tables.values()))["gene"].to_numpy(object)
    tested = np.flatnonzero(np.any([rows["tested"] for rows in tables.values()], axis=0))
    matched = match_gene_sets(
        read_gene_sets(gene_sets), names[tested], min_size=min_size, max_size=max_size, among="the tested genes"
    )
    sets = membership((tested[members] for members in matched.members.values()), len(names))

    settings: dict[str, Any]
    tests: Iterator[Columns]
    if method == "ora":
        one_sided = record.call != "tl.trend_test" and not record.settings.get("joint")
        settings = {
            "direction": ("up" if one_sided else "both") if direction is None else direction,
            "max_padj": check_number("max_padj", max_padj, 0, 1),
            "min_log2fc": check_number("min_log2fc", min_log2fc),
            "n_genes": None if n_genes is None else check_count("n_genes", n_genes),
        }
        check_choice("direction", settings["direction"], get_args(Direction))
        tests = (_test_hits(sets, rows, names, _hits(rows, **settings)) for rows in tables.values())
    else:
        if (direction, max_padj, min_log2fc, n_genes) != (None, 0.05, 0, None):
            raise ValueError(
                "method='bootstrap' picks no hits. Leave out `direction`, `max_padj`, `min_log2fc` and `n_genes`."
            )
        settings = {"n_iter": check_count("n_iter", n_iter, least=FEWEST_RESAMPLES), "seed": resolve_seed(rng)}
        tests = _bootstrap(adata, record, sets, names, n_jobs=n_jobs, **settings)

    parts = []
    for group, test in zip(tables, tests, strict=True):
        part = pd.DataFrame({"group": group, "gene_set": list(matched.members), **test})
        part = part[part["n_genes"] >= min_size].sort_values(["pvalue", "statistic"], ascending=[True, False])
        part.insert(part.columns.get_loc("pvalue") + 1, "padj", adjust_pvalues(part["pvalue"].to_numpy()))
        parts.append(part)
    result = pd.concat(parts, ignore_index=True).astype({"group": pd.CategoricalDtype(list(tables))})
    settings |= {"key": key, "method": method, "min_size": min_size, "max_size": max_size, "skipped": matched.skipped}
    write_enrichment(adata, key_added, record, settings, result)


def _hits(rows: pd.DataFrame, direction: str, max_padj: float, min_log2fc: float, n_genes: int | None) -> np.ndarray:
    """Return the positions of the hits, best first."""
    change = rows["log2fc"].to_numpy()
    passed = rows["tested"].to_numpy(bool, copy=True)
    if rows["pvalue"].notna().any():
        passed &= rows["padj"].to_numpy() <= max_padj
    elif n_genes is None:
        raise ValueError("The gene table has no p-values to pick hits by. Pass `n_genes`.")
    if min_log2fc:
        passed &= np.abs(change) >= min_log2fc
    if direction != "both":
        passed &= change > 0 if direction == "up" else change < 0
    order = np.lexsort((-rows["score" if "score" in rows else "statistic"].abs(), rows["pvalue"]))
    return order[passed[order]][:n_genes]


def _test_hits(sets: sparse.csr_array, rows: pd.DataFrame, names: np.ndarray, hits: np.ndarray) -> Columns:
    test = over_representation(sets, rows["tested"].to_numpy(bool), np.isin(np.arange(len(names)), hits))
    shared = sets[:, hits].sorted_indices()
    listed = np.split(names[hits][shared.indices], shared.indptr[1:-1])
    return test | {
        "n_hits": np.full(len(listed), len(hits)),
        "genes": np.array([", ".join(own) for own in listed], object),
    }


def _bootstrap(
    adata: AnnData,
    record: _store.Record,
    sets: sparse.csr_array,
    names: np.ndarray,
    *,
    n_iter: int,
    seed: int,
    n_jobs: int | None,
) -> Iterator[Columns]:
    """Yield each group's set tests, from refits of the stored hurdle model."""
    settings = record.settings
    if record.call != "tl.markers" or settings["method"] != "hurdle" or settings["joint"]:
        raise ValueError(
            f"method='bootstrap' refits the hurdle test of single groups, which {record.key!r} is not. "
            "Run `scs.tl.markers` with its default method, or use method='ora'."
        )
    if n_iter * len(record.data["table"]) > _MAX_COEFFICIENTS:
        raise ValueError(f"That would take over {_MAX_COEFFICIENTS:,} refits. Lower `n_iter`, or test fewer groups.")
    values = read_tested_values(adata, record)
    if not adata.var_names.is_unique or not pd.Index(names).isin(adata.var_names).all():
        raise ValueError(
            f"The genes' names repeat or have changed; `adata.var_names_make_unique()` helps. {record.rerun}"
        )
    n_detected = np.diff(values.indptr)
    if not np.array_equal(names, adata.var_names):
        values = interruptible(lambda whole: whole[:, adata.var_names.get_indexer(names)].sorted_indices(), values)
    found = Groups.resolve(adata, *(settings[name] for name in ("groupby", "groups", "reference", "min_cells")))
    for comparison in read_comparisons(adata, found, settings, n_detected):
        estimate, departures = bootstrap_coefficients(values, comparison, n_iter=n_iter, seed=seed, n_jobs=n_jobs)
        for target in range(len(comparison.targets)):
            yield competitive_test(sets, estimate[..., target], departures[..., target])
