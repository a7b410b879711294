"""The stored forms of tests and clusters of trends."""

from __future__ import annotations

from dataclasses import fields
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd

from ..._checks import check_choice, listing
from ..._stats.fdr import adjust_pvalues
from ..._store.keys import Keys
from ..._store.records import Record, read, write
from .. import GLOBAL, STATUSES, Outcome
from ..contrasts import TrendTest
from ..fit import NOT_CONVERGED
from ..patterns import PatternClusters
from .trends import StoredTrends

if TYPE_CHECKING:
    from anndata import AnnData

_NO_CELLS = "no cells to compare"
_FDR = 0.05  # at which a gene's change is called one of level or of shape

UNASSIGNED = "unassigned"


def write_test(stored: StoredTrends, test: str, settings: dict[str, Any], outcome: Outcome) -> None:
    """Store every part of a test, and the global one as a gene table too."""
    arrays = {field.name: getattr(outcome, field.name) for field in fields(outcome)}
    data = {"table": _table(stored, settings, arrays, 0).reset_index(drop=True), "parts": arrays}
    key = Keys(stored.record.key).named(test)
    parents = (stored.record,)
    write(stored.adata, key, call="tl.trend_test", settings={"test": test, **settings}, data=data, parents=parents)


def read_test(adata: AnnData, key: str, test: str, part: Any = GLOBAL) -> tuple[Record, pd.DataFrame]:
    """Return a test, and the table of one part for the genes that `adata` has now, indexed by position in `var`."""
    check_choice("test", test, get_args(TrendTest))
    stored = StoredTrends.read(adata, key)
    if Keys(key).named(test) not in adata.uns:
        raise ValueError(f"{key!r} has no {test} test. Run `scs.tl.trend_test(adata, {test!r})` first.")
    record = read(adata, Keys(key).named(test), "tl.trend_test")
    parts = record.settings["parts"]
    part = part if str(part) in parts else _by_name(str(part), stored.record.settings.get("all_lineages", []))
    if str(part) not in parts:
        raise ValueError(f"part={part!r} is not a part of the {test} test. Choose one of {listing(parts, 50)}.")
    return record, _table(stored, record.settings, record.data["parts"], parts.index(str(part)))


def _by_name(part: str, names: list[str]) -> str:
    """Replace the lineages' numbers in a part such as "1 vs 2" or "1: treated"."""
    if any(name.isdecimal() for name in names):
        return part
    numbered = {str(place + 1): name for place, name in enumerate(names)}
    lineages, colon, conditions = part.partition(": ")
    return " vs ".join(numbered.get(each, each) for each in lineages.split(" vs ")) + colon + conditions


def _table(stored: StoredTrends, settings: dict[str, Any], arrays: dict[str, np.ndarray], part: int) -> pd.DataFrame:
    """Return the most significant genes first."""
    columns = {name: np.asarray(values)[:, part] for name, values in arrays.items()}
    statistic, df, log_p, effect = (columns[name] for name in ("statistic", "df", "log_p", "effect"))
    status = np.where(np.isnan(log_p) & (stored.fit.status < NOT_CONVERGED), len(STATUSES), stored.fit.status)
    table = pd.DataFrame(
        {
            "statistic": statistic,
            "df": df,
            "pvalue": np.exp(log_p),
            "padj": adjust_pvalues(np.exp(log_p)),
            "log2fc": effect / np.log(2),
            "log10_pvalue": log_p / np.log(10),
            "status": pd.Categorical.from_codes(status, [*STATUSES, _NO_CELLS]),
        }
    )
    if "comparisons" in settings:  # results in older files have none
        table = table.assign(**_directions(settings["comparisons"], columns["leading"], effect))
        table["overall_log2fc"] = columns["size"] / np.log(2)
    if "shape_log_p" in columns:
        table = table.assign(**_level_and_shape(columns, table["padj"].to_numpy()))
    positions = stored.locate(None)
    table = table.iloc[stored.rows[positions]].set_axis(positions)
    table.insert(0, "gene", stored.adata.var_names[positions])
    return table.sort_values("log10_pvalue", kind="stable")


def _level_and_shape(columns: dict[str, np.ndarray], padj: np.ndarray) -> dict[str, Any]:
    """Return the two halves of the test with samples, and the kind of each discovery.

    A change in shape moves the level too, so `change` is "shape" whenever that test would pass among the discoveries.
    """
    level, shape = np.exp(columns["level_log_p"]), np.exp(columns["shape_log_p"])
    found = padj <= _FDR
    passes = shape <= _FDR * found.sum() / max(np.isfinite(padj).sum(), 1)
    kind = np.where(found, passes | (columns["shape_log_p"] < columns["level_log_p"]), -1)
    return {
        "change": pd.Categorical.from_codes(kind, ["level", "shape"]),
        "level_log2fc": columns["level"] / np.log(2),
        "level_pvalue": level,
        "level_padj": adjust_pvalues(level),
        "shape_pvalue": shape,
        "shape_padj": adjust_pvalues(shape),
    }


def _directions(comparisons: list[list[str]], leading: np.ndarray, effect: np.ndarray) -> dict[str, pd.Categorical]:
    """Return what each effect compares, and the side on which the gene is higher."""
    names = np.array([*comparisons, [None] * 3], object)
    rows = np.nan_to_num(leading, nan=-1).astype(np.int64)
    return {
        "comparison": pd.Categorical(names[rows, 0], list(dict.fromkeys(names[:-1, 0]))),
        "higher": pd.Categorical(
            names[rows, np.where(np.signbit(effect), 2, 1)], list(dict.fromkeys(names[:-1, 1:].ravel()))
        ),
    }


def write_clusters(
    adata: AnnData, parents: tuple[Record, ...], settings: dict[str, Any], genes: np.ndarray, clusters: PatternClusters
) -> None:
    """Store the clusters of the `genes` (positions in `var`). The first of the `parents` is the trends."""
    key = parents[0].key
    n_clusters = clusters.labels.max() + 1
    codes = np.full(adata.n_vars, -1)
    support = np.full(adata.n_vars, np.nan)
    codes[genes] = np.where(clusters.labels < 0, n_clusters, clusters.labels)
    support[genes] = clusters.support
    labels = pd.Categorical.from_codes(codes, [*(str(label + 1) for label in range(n_clusters)), UNASSIGNED])
    var = {Keys(key).cluster: labels, Keys(key).cluster_support: support}
    write(adata, Keys(key).clusters, call="tl.trend_clusters", settings=settings, parents=parents, var=var)


def read_clusters(adata: AnnData, key: str) -> tuple[Record, pd.DataFrame]:
    """Return the clustered genes of `adata`, indexed by position in `var`: by cluster, best supported first."""
    record = read(adata, Keys(key).clusters, "tl.trend_clusters")
    labels, support = (record.slot(adata, "var", Keys(key).named(name)) for name in ("cluster", "cluster_support"))
    table = pd.DataFrame({"gene": adata.var_names, "cluster": labels.array, "support": support.to_numpy()})
    return record, table.dropna().sort_values(["cluster", "support"], ascending=[True, False])
