"""Testing gene sets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from ... import _store
from ..._checks import RNGLike, check_choice, check_count, check_number, resolve_seed
from ..._compute.blas import serial_blas
from ..._compute.runner import interruptible, iteration_rng, progress, within_n_jobs
from ..._stats.columns import Columns
from ..._stats.fdr import adjust_pvalues
from ..._store.gene_sets import GeneSets, match_gene_sets, read_gene_sets
from ..correlated_sets import HIT_SHARE, Chance, allow_for_correlation, either, rank_test
from ..enrichment import FEWEST_RESAMPLES, bootstrap_coefficients, competitive_test, membership, over_representation
from ..inputs.gene_lists import GLOBAL, GeneList, read_expression, read_gene_lists
from ..inputs.groups import Groups, read_comparisons
from ..stored.enrichment import enrichment_key, write_enrichment
from ..stored.markers import read_tested_values

if TYPE_CHECKING:
    from anndata import AnnData

EnrichmentMethod = Literal["correlated", "ora", "bootstrap"]
Direction = Literal["up", "down", "both"]

_MAX_COEFFICIENTS = 500_000_000  # resamples x genes x groups, 4 GB
_CONTRAST_STREAM = 3


@within_n_jobs
def enrichment(
    adata: AnnData,
    gene_sets: GeneSets,
    *,
    method: EnrichmentMethod = "correlated",
    part: str | Sequence[str] | None = None,
    direction: Direction | None = None,
    max_padj: float = 0.05,
    min_log2fc: float = 0,
    n_genes: int | None = None,
    min_size: int = 5,
    max_size: int | None = None,
    n_iter: int = 99,
    gene_symbols: str | None = None,
    key: str = "markers",
    key_added: str | None = None,
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Test which gene sets stand out among markers, genes that change along lineages, or the genes of NMF groups.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.markers`, :func:`~sincell_sc.tl.trend_test`,
        :func:`~sincell_sc.tl.trend_clusters`, :func:`~sincell_sc.tl.switches`, :func:`~sincell_sc.tl.fork_genes` or
        :func:`~sincell_sc.tl.nmf`.
    gene_sets
        A dict from name to genes, a table with the columns `source` and `target`, or the path of a GMT file.
    method
        `"correlated"` tests whether a set holds more of the hits, or ranks higher, than the other tested genes, and
        allows for how its genes vary together over the cells. With `n_genes` or `min_log2fc` it tests the hits alone.
        `"ora"` is the plain hypergeometric test of the hits, which calls sets of correlated genes too often.
        `"bootstrap"` is MAST's test of whether a set's hurdle coefficients differ from those of the other genes.
    part
        The parts of a trend test, such as the names of lineages, or `"global"`. By default each lineage or pair; for
        `"ora"` the global test. For switches, the lineages.
    direction
        Hits are `"up"`, `"down"` or `"both"`. By default `"up"` for the genes of a group, rising and falling genes
        apart for a lineage, and `"both"` for a global or joint test.
    max_padj
        Hits have an adjusted p-value up to this.
    min_log2fc
        Hits have this absolute log2 fold change.
    n_genes
        Take at most this many hits of each group, the best. Of a table without p-values `"correlated"` takes
        the best 5% by default, and `"ora"` needs it.
    min_size
        Sets with fewer tested genes are skipped.
    max_size
        Sets with more tested genes are skipped.
    n_iter
        The number of resamples of `"bootstrap"`.
    gene_symbols
        The column of `var` with the symbols that the sets use; by default one with a usual name, if there is one.
    key
        The gene table, such as `"markers"`, `"trends_association"`, `"trends_clusters"`, `"switches"`,
        `"fork_genes"` or `"nmf"`.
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
    - Wu and Smyth 2012, Nucleic Acids Res 40:e133 (camera): the variance inflation of `"correlated"`.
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
    check_choice("method", method, get_args(EnrichmentMethod))
    if key_added == key:
        raise ValueError(f"key_added={key!r} would replace the gene table. Pass another name.")
    _store.check_writable(adata, key_added, "tl.enrichment")
    check_choice("direction", direction, (None, *get_args(Direction)))
    if part is None:
        parts = [GLOBAL] if method == "ora" else None
    else:
        parts = [str(name) for name in (part if pd.api.types.is_list_like(part) else [part])]
    record, lists = read_gene_lists(adata, key, parts)
    lists = [side for each in lists for side in _sides(each, direction)]
    names = lists[0].rows["gene"].to_numpy(object)
    tested = np.flatnonzero(np.any([each.tested for each in lists], axis=0))
    matched = match_gene_sets(
        read_gene_sets(gene_sets),
        names[tested],
        min_size=min_size,
        max_size=max_size,
        among="the tested genes",
        adata=adata,
        gene_symbols=gene_symbols,
    )
    sets = membership((tested[members] for members in matched.members.values()), len(names))

    settings: dict[str, Any]
    tests: Iterator[Columns]
    if method == "bootstrap":
        if (direction, max_padj, min_log2fc, n_genes) != (None, 0.05, 0, None):
            raise ValueError(
                "method='bootstrap' picks no hits. Leave out `direction`, `max_padj`, `min_log2fc` and `n_genes`."
            )
        settings = {"n_iter": check_count("n_iter", n_iter, least=FEWEST_RESAMPLES), "seed": resolve_seed(rng)}
        tests = _bootstrap(adata, record, sets, names, n_jobs=n_jobs, **settings)
    else:
        settings = {
            "max_padj": check_number("max_padj", max_padj, 0, 1),
            "min_log2fc": check_number("min_log2fc", min_log2fc),
            "n_genes": None if n_genes is None else check_count("n_genes", n_genes),
        }
        if method == "ora":
            tests = iter([_test_hits(sets, each, names, _hits(each, **settings)) for each in lists])
        else:
            settings["seed"] = resolve_seed(rng)
            tests = _correlated(adata, record, lists, sets, names, **settings)
        settings["directions"] = {each.name: each.direction for each in lists}
        settings["direction"] = lists[0].direction if len(set(settings["directions"].values())) == 1 else "apart"

    tables = []
    for each, test in zip(lists, tests, strict=True):
        table = pd.DataFrame({"group": each.name, "gene_set": list(matched.members), **test})
        table = table[table["n_genes"] >= min_size].sort_values(["pvalue", "statistic"], ascending=[True, False])
        table.insert(table.columns.get_loc("pvalue") + 1, "padj", adjust_pvalues(table["pvalue"].to_numpy()))
        tables.append(table)
    result = pd.concat(tables, ignore_index=True).astype({"group": pd.CategoricalDtype([each.name for each in lists])})
    settings |= {"key": key, "method": method, "min_size": min_size, "max_size": max_size, "skipped": matched.skipped}
    write_enrichment(adata, key_added, record, settings, result)


def _sides(genes: GeneList, direction: str | None) -> list[GeneList]:
    """Return the list once for each direction that is tested."""
    if genes.sides is None or direction == "both":
        return [replace(genes, direction=direction or genes.direction)]
    return [
        replace(genes, name=f"{genes.name}: {word}", direction=side)
        for side, word in zip(("up", "down"), genes.sides, strict=True)
        if direction in (None, side)
    ]


def _hits(genes: GeneList, max_padj: float, min_log2fc: float, n_genes: int | None) -> np.ndarray:
    """Return the positions of the hits, the best or the earliest first."""
    rows = genes.rows
    if (listed := genes.listed) is not None:
        if genes.sides is None and genes.direction != "up":
            raise ValueError("This result lists its hits itself, and they have no direction. Leave out `direction`.")
        if (max_padj, min_log2fc, n_genes) != (0.05, 0, None):
            raise ValueError("This result lists its hits itself. Leave out `max_padj`, `min_log2fc` and `n_genes`.")
        hits = np.flatnonzero(listed)
        return hits if genes.times is None else hits[np.argsort(genes.times[hits], kind="stable")]
    change = rows["log2fc"].to_numpy()
    passed = genes.tested
    if rows["pvalue"].notna().any():
        passed &= rows["padj"].to_numpy() <= max_padj
    elif n_genes is None and passed.any():
        raise ValueError("The gene table has no p-values to pick hits by. Pass `n_genes`.")
    if min_log2fc:
        passed &= np.abs(change) >= min_log2fc
    if genes.direction != "both":
        passed &= change > 0 if genes.direction == "up" else change < 0
    order = np.lexsort((-genes.strength, rows["pvalue"]))
    return order[passed[order]][:n_genes]


def _correlated(
    adata: AnnData,
    record: _store.Record,
    lists: list[GeneList],
    sets: sparse.csr_array,
    names: np.ndarray,
    *,
    max_padj: float,
    min_log2fc: float,
    n_genes: int | None,
    seed: int,
) -> Iterator[Columns]:
    """Yield each list's test of the hits and of the ranks, with the correlations that its own cells show."""
    values = read_expression(adata, record, lists[0].layer, names)
    by_name = np.argsort(adata.obs_names.to_numpy(str), kind="stable")  # so that the order of the cells changes nothing
    with serial_blas(), progress(lists, "Testing gene sets") as bar:
        for listed in lists:
            # The plain test ranks NMF's genes by their ratio, as SAKE does, which favours those of a few cells.
            genes = replace(listed, rows=listed.rows.rename(columns={"contrast": "score"}))
            tested = genes.tested
            ranked = genes.listed is None
            most = n_genes
            if most is None and ranked and genes.rows["pvalue"].isna().all():
                most = int(np.ceil(HIT_SHARE * tested.sum()))
            hits = _hits(genes, max_padj, min_log2fc, most)
            test = _test_hits(sets, genes, names, hits)
            if tested.any():
                rng = iteration_rng(seed, 0, _CONTRAST_STREAM)
                chance = Chance.draw(values, tested, genes.replicates(), by_name, rng)
                chance = chance.unsigned() if genes.direction == "both" else chance
                test |= allow_for_correlation(sets[:, tested], test["pvalue"], len(hits), chance)
                if ranked and n_genes is None and not min_log2fc:
                    of_ranks = rank_test(sets[:, tested], genes.scores[tested], chance)
                    of_hits = test["pvalue"]
                    test |= {"pvalue": either(of_hits, of_ranks), "pvalue_hits": of_hits, "pvalue_ranks": of_ranks}
            yield test
            bar.update()


def _test_hits(sets: sparse.csr_array, genes: GeneList, names: np.ndarray, hits: np.ndarray) -> Columns:
    test = over_representation(sets, genes.tested, np.isin(np.arange(len(names)), hits))
    shared = sets[:, hits].sorted_indices()
    listed = np.split(names[hits][shared.indices], shared.indptr[1:-1])
    if (times := genes.times) is not None:
        timed = np.split(times[hits][shared.indices], shared.indptr[1:-1])
        test["time"] = np.array([np.median(own) if len(own) else np.nan for own in timed])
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
            "Run `scs.tl.markers` with its default method, or leave `method` out here."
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
