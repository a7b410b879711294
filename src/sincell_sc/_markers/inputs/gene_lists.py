"""The results that gene sets can be tested in, each as lists of genes.

A further kind of result takes one function that yields its `GeneList`s, and a line in `SOURCES`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..._checks import listing
from ..._fates.stored import read_fork_genes
from ..._lineages.stored.rooted import read_rooted
from ..._matrix import Matrix, take_columns
from ..._nmf.stored import StoredSolution
from ..._store.design import read_covariates
from ..._store.inputs import read_labels
from ..._store.records import Record, read
from ..._store.values import read_logs
from ..._switches.stored import StoredSwitches
from ..._trends.stored.tests import UNASSIGNED, read_clusters, read_test
from ..._trends.stored.trends import StoredTrends
from ..correlated_sets import Replicates
from ..methods import METHODS
from ..stored.markers import read_markers

if TYPE_CHECKING:
    from anndata import AnnData

GLOBAL = "global"

_STEPS = 10  # of a lineage, within each of which a trend counts as flat


@dataclass(frozen=True)
class GeneList:
    """The genes of one group, lineage or cluster.

    `rows` has the same `gene`s in the same order in all lists of a result. Either it ranks them, by `statistic`,
    `pvalue`, `padj` and a signed `log2fc`; or it marks each `hit`; or it has the times at which genes turn
    `on` and `off`, which make the hits of the two directions. `tested` may be left to the p-values.
    `replicates` is called only by a test that needs the cells.
    """

    name: str
    rows: pd.DataFrame
    layer: str | None
    replicates: Callable[[], Replicates]
    direction: str = "up"  # of the hits, unless the user names another
    sides: tuple[str, str] | None = None  # the names of up and down, if they are tested apart

    @property
    def tested(self) -> np.ndarray:
        """A new mask of the genes that could have been hits."""
        return np.array(self.rows["tested"] if "tested" in self.rows else self.rows["pvalue"].notna(), bool)

    @property
    def times(self) -> np.ndarray | None:
        """When each gene first switches in the list's `direction`, or NaN; None unless this is a list of switches."""
        columns = {"up": ["on"], "down": ["off"], "both": ["on", "off"]}[self.direction]
        return self.rows[columns].min(axis=1).to_numpy() if "on" in self.rows else None

    @property
    def listed(self) -> np.ndarray | None:
        """The mask of the hits, if the result lists them; None if it ranks the genes."""
        if (times := self.times) is not None:
            return np.asarray(np.isfinite(times))
        return self.rows["hit"].to_numpy() if "hit" in self.rows else None

    @property
    def strength(self) -> np.ndarray:
        """The evidence for each gene, whatever its direction."""
        return np.abs(self.rows["score" if "score" in self.rows else "statistic"].to_numpy())

    @property
    def scores(self) -> np.ndarray:
        """The evidence for each gene in the list's `direction`."""
        sign = np.sign(self.rows["score" if "score" in self.rows else "log2fc"].fillna(0).to_numpy())
        evidence = self.strength
        if "log10_pvalue" in self.rows and self.rows["pvalue"].notna().any():
            evidence = -self.rows["log10_pvalue"].to_numpy()  # which allows for clusters being cut from these counts
        return evidence * {"up": sign, "down": -sign, "both": 1}[self.direction]


def read_gene_lists(adata: AnnData, key: str, parts: list[str] | None) -> tuple[Record, list[GeneList]]:
    """Return a result and its lists. `parts` are those of a trend test or of switches; None is each lineage or pair."""
    is_default_fork = key == "fork_genes" and key not in adata.uns  # they lie under the key of their trajectory
    record = read_fork_genes(adata)[0] if is_default_fork else read(adata, key, *SOURCES)
    record.check_whole(adata)
    if record.call == "tl.markers":
        record = read_markers(adata, key)
    if record.call == "tl.trend_test":
        lists = list(_trend_test(adata, record, parts))
    elif record.call == "tl.switches":
        lists = list(_switches(adata, record, None if parts == [GLOBAL] else parts))
    elif parts in (None, [GLOBAL]):
        lists = list(SOURCES[record.call](adata, record))
    else:
        raise ValueError(f"`part` belongs to tests of trends and to switches, and {key!r} is neither. Leave it out.")
    if not any(each.tested.any() for each in lists):
        raise ValueError(f"The result {key!r} has no groups or no tested genes to test sets in. Pass another `key`.")
    return record, lists


def read_expression(adata: AnnData, record: Record, layer: str | None, names: np.ndarray) -> Matrix:
    """Return the named genes on the log scale, for their correlations."""
    values = read_logs(adata, layer).matrix
    if np.array_equal(names, adata.var_names):
        return values
    known, wanted = (_numbered_repeats(genes) for genes in (adata.var_names, names))
    if ((positions := known.get_indexer(wanted)) < 0).any():
        raise ValueError(
            f"The genes {listing(names[positions < 0], 5)} of {record.key!r} are no longer in `adata`, so their "
            f"correlations are unknown. Test gene sets before you drop or rename genes. {record.rerun}"
        )
    return take_columns(values, positions)


def _numbered_repeats(names: Iterable[str]) -> pd.MultiIndex:
    """Tell genes of one name apart by their order."""
    genes = pd.Series(list(names))
    return pd.MultiIndex.from_arrays([genes, genes.groupby(genes).cumcount()])


def _markers(adata: AnnData, record: Record) -> Iterator[GeneList]:
    settings = record.settings

    def replicates(group: str) -> Replicates:
        record.slot(adata, "obs", settings["groupby"])
        labels = read_labels(adata, settings["groupby"], "groupby")
        taking_part = labels.codes >= 0
        if settings["joint"]:
            taking_part = labels.isin(settings["groups"])
        elif settings["reference"] != "rest":
            taking_part = labels.isin([group, settings["reference"]])
        samples = _codes(adata, record, settings["sample_key"])
        if samples is not None:
            taking_part &= samples >= 0
        inside = None if settings["joint"] else np.asarray(labels == group)
        if not taking_part.any() or (inside is not None and not inside.any()):
            raise ValueError(
                f"The groups of {settings['groupby']!r} have changed since they were tested. {record.rerun}"
            )
        # Pseudobulk pools the rest within each sample; and its few replicates cannot be split by batch.
        strata = np.zeros(adata.n_obs, np.int64)
        if samples is None:
            cells = np.flatnonzero(taking_part)
            design = read_covariates(adata, settings["covariates"], cells).values
            batches = design[:, np.isin(design, (0, 1)).all(axis=0)]
            strata[cells] = _combined(labels.codes[cells], *batches.T)
        return Replicates(
            np.where(taking_part, strata, -1),
            inside,
            samples,
            samples is not None or METHODS[settings["method"]].counts,
        )

    for group, rows in record.data["table"].groupby("group", observed=True, sort=False):
        direction = "both" if settings["joint"] else "up"
        yield GeneList(str(group), rows, settings["layer"], partial(replicates, str(group)), direction)


def _nmf(adata: AnnData, record: Record) -> Iterator[GeneList]:
    stored = StoredSolution(adata, record.key, None)
    groups = stored.by_cell("groups").astype(np.int64)
    for group, rows in stored.gene_table().groupby("group", observed=True, sort=False):
        replicates = partial(Replicates, groups, groups == int(group))
        yield GeneList(str(group), rows, record.settings["layer"], replicates)


def _trend_test(adata: AnnData, record: Record, parts: list[str] | None = None) -> Iterator[GeneList]:
    test = record.settings["test"]
    known = record.settings["parts"]
    if unknown := [part for part in parts or () if part not in known]:
        raise ValueError(f"`part` names {listing(unknown)}, but the parts of the {test} test are {listing(known, 50)}.")
    trends = _trends_behind(adata, record)
    layer = trends.record.settings["layer"]

    def replicates(part: str) -> Replicates:
        along = along_lineages(trends, part)
        if (samples := _codes(adata, record, record.settings["sample_key"])) is None:
            return along
        return Replicates(np.where(along.strata < 0, -1, trends.conditions()), samples=samples, linear=True)

    for part in parts or known[1:]:
        rows = read_test(adata, trends.record.key, test, part)[1].sort_index()
        if part == GLOBAL:
            yield GeneList(record.key, rows, layer, partial(replicates, part), "both")
        else:
            yield GeneList(part, rows, layer, partial(replicates, part), "both", _sides(record, rows))


def _sides(record: Record, rows: pd.DataFrame) -> tuple[str, str] | None:
    """Name the two directions of a part of a trend test; None if its rows compare different things."""
    if record.settings["test"] in {"association", "start_end"}:
        return "rising", "falling"
    compared = set(rows.get("comparison", ()))
    pairs = {
        (f"higher in {first.rpartition(': ')[2]}", f"higher in {second.rpartition(': ')[2]}")
        for name, first, second in record.settings.get("comparisons", ())
        if name in compared
    }
    return pairs.pop() if len(pairs) == 1 else None


def _trend_clusters(adata: AnnData, record: Record) -> Iterator[GeneList]:
    trends = _trends_behind(adata, record)
    clusters = read_clusters(adata, trends.record.key)[1]
    fitted = trends.locate(None)
    for name, members in clusters[clusters["cluster"] != UNASSIGNED].groupby("cluster", observed=True):
        rows = pd.DataFrame({"gene": adata.var_names[fitted], "hit": np.isin(fitted, members.index), "tested": True})
        yield GeneList(str(name), rows, trends.record.settings["layer"], partial(along_lineages, trends))


def _switches(adata: AnnData, record: Record, lineages: list[str] | None = None) -> Iterator[GeneList]:
    stored = StoredSwitches.read(adata, record.key)
    settings = record.settings
    switches, statuses = stored.switches(), stored.statuses()

    def replicates(lineage: str) -> Replicates:
        course = stored.course(adata, lineage)
        batch = _batches(adata, record)
        strata = np.full(adata.n_obs, -1)
        strata[course.cells] = _combined(_steps(course.time, 0 * course.cells), batch[course.cells])
        return Replicates(strata, linear=settings["scale"] == "counts")

    for lineage in stored.choose(lineages):
        own = statuses[statuses["lineage"] == lineage].set_index("position")
        rows = pd.DataFrame({"gene": adata.var_names[own.index], "tested": own["status"] != "not expressed"})
        for direction, found in switches[switches["lineage"] == lineage].groupby("direction", observed=False):
            rows[direction] = found.set_index("position")["time"]
        yield GeneList(lineage, rows, settings["layer"], partial(replicates, lineage), "both", ("on", "off"))


def _fork_genes(adata: AnnData, record: Record) -> Iterator[GeneList]:
    def replicates() -> Replicates:
        tree = read_rooted(adata, record.settings["key"]).tree
        steps = _steps(tree.time, tree.segment)
        is_young = np.isin(tree.segment, tree.forks) | (steps <= _STEPS / 2)
        strata = _combined(tree.segment, steps, _batches(adata, record))
        return Replicates(np.where(is_young & (tree.segment >= 0), strata, -1))

    table = record.data["table"].sort_values("gene", kind="stable")
    for _, rows in table.groupby("fork", observed=True):
        change = rows["log2_fold_change"].fillna(np.finfo(float).tiny)  # scaled values have a side, but no ratio
        for fate in rows["fate"].dropna().sort_values().unique():
            sign = np.where(rows["fate"] == fate, 1, -1)
            signed = rows.assign(score=sign * rows["statistic"], log2fc=sign * change)
            yield GeneList(str(fate), signed, record.settings["layer"], replicates)


SOURCES: dict[str, Callable[[AnnData, Record], Iterator[GeneList]]] = {
    "tl.markers": _markers,
    "tl.trend_test": _trend_test,
    "tl.trend_clusters": _trend_clusters,
    "tl.switches": _switches,
    "tl.fork_genes": _fork_genes,
    "tl.nmf": _nmf,
}


def along_lineages(trends: StoredTrends, lineage: str | None = None) -> Replicates:
    """Return the cells in steps of pseudotime: those of `lineage`, or of all lineages if that is the name of none."""
    assignment = trends.assignment(0)
    condition = trends.conditions()
    names = trends.record.settings["lineages"]
    taking_part = assignment.lineage == names.index(lineage) if lineage in names else assignment.lineage >= 0
    strata = _combined(assignment.lineage, condition, _steps(assignment.time, assignment.lineage))
    return Replicates(np.where(taking_part & (condition >= 0), strata, -1), linear=True)


def _steps(time: np.ndarray, stretch: np.ndarray) -> np.ndarray:
    """Return each cell's step of time, from 1, among the cells of its stretch; 0 without a time."""
    return np.asarray(np.ceil(_STEPS * pd.Series(time).groupby(stretch).rank(pct=True).fillna(0)))


def _batches(adata: AnnData, record: Record) -> np.ndarray:
    codes = _codes(adata, record, record.settings["batch_key"])
    return np.zeros(adata.n_obs, np.int64) if codes is None else codes


def _trends_behind(adata: AnnData, record: Record) -> StoredTrends:
    suffix = record.settings["test"] if record.call == "tl.trend_test" else "clusters"
    return StoredTrends.read(adata, record.key.removesuffix(f"_{suffix}"))


def _codes(adata: AnnData, record: Record, column: str | None) -> np.ndarray | None:
    if column is None:
        return None
    record.slot(adata, "obs", column)
    return read_labels(adata, column, "sample_key").codes.astype(np.int64)


def _combined(*labels: np.ndarray) -> np.ndarray:
    """Return a code for each combination of several labels."""
    return np.unique(np.column_stack(labels), axis=0, return_inverse=True)[1].ravel()
