"""The sections on fates: which cells are bound for which, and the genes that lean and switch on the way."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .. import _store, get
from .._store import Record
from .._store.keys import Keys
from ._current import Results
from ._genes import shown_names
from ._packing import plain_numbers
from ._panels import Panel, bars, numbers, summary
from ._verdict import EARLY_SHARE
from ._wording import FDR, titled

_TIMELINE_GENES = 8  # of each direction
_MOST_TIMELINES = 8
_NAMED_GENES = 6
_AMPLE_LOG2FC = 4  # a gene that starts from nothing is no clearer for a still larger ratio


def fate_key(record: Record) -> str:
    """Return the key by which `get` finds a record of fates."""
    return record.key.removesuffix(Keys("").fates)


def fates(results: Results) -> Iterator[Panel]:
    """Yield the sections, unless the cells have no order."""
    if not results.claims.has_order:
        return
    warning = [results.claims.warning] * bool(results.claims.warning)
    shares = [_by_group(results, record) for record in results.of("tl.fates") if len(record.settings["names"]) > 1]
    genes = [_deciding_genes(results, record) for record in results.of("tl.fork_genes")]
    if shares or genes:
        text = (
            "A fate's probability is read from what a cell resembles, not from following it. A fate whose cells "
            "multiply faster looks likelier than it is. Choose a fate under “Colour by” to see it on the map."
        )
        yield Panel(
            "fates", "Fates", "Which cells take which fate", warning + [text] * bool(shares), [], shares + genes
        )
    if charts := [chart for record in results.of("tl.switches") for chart in _timelines(results, record)]:
        text = (
            "Two genes are in a known order only if their lines do not overlap. The table of switches is under Genes."
        )
        text += f" The first {_MOST_TIMELINES} of {len(charts)} lineages are drawn." * (len(charts) > _MOST_TIMELINES)
        yield Panel("switches", "Switches", "When genes switch on and off", [*warning, text], charts[:_MOST_TIMELINES])


def clearest_switches(results: Results, record: Record) -> pd.DataFrame:
    """Return the switches, the clearest first. By the statistic alone, slight changes of abundant genes would lead."""
    table = get.switches(results.adata, key=record.key)
    clarity = np.sqrt(table["statistic"]) * table["log2fc"].abs().clip(upper=_AMPLE_LOG2FC).fillna(1)
    return table.iloc[np.argsort(-clarity.to_numpy(), kind="stable")].copy()


def _deciding_genes(results: Results, record: Record) -> dict[str, Any]:
    key = record.key.removesuffix(Keys("").fork_genes)
    table = get.fork_genes(results.adata, key=key)
    sides = list(table.groupby(["fork", "fate"], observed=True))
    hits = [own["gene"][own["padj"] <= FDR] for _, own in sides]
    columns: dict[str, Any] = {
        "Leaning to": [fate for (_, fate), _ in sides],
        "Genes": numbers(map(len, hits)),
        "The clearest": [", ".join(shown_names(results.adata, own[:_NAMED_GENES])) or "none found" for own in hits],
    }
    if table["fork"].nunique() > 1:
        columns["At the fork"] = [fork for (fork, _), _ in sides]
    note = (
        f"Genes that are higher in one arm, and already lean towards it before the fork, at a false discovery rate of "
        f"{FDR:.0%}. They are candidates for deciding a fate, not proven causes."
    )
    note += f" Not tested: {'; '.join(record.settings['skipped'])}." * bool(record.settings["skipped"])
    return summary(titled("Genes that may decide a fate", key, results.key), note, columns)


def _by_group(results: Results, record: Record) -> dict[str, Any]:
    """Return the mean probabilities of each type, or else of each likeliest fate, in the order of their pseudotime."""
    adata = results.adata
    key = fate_key(record)
    cells = get.fates(adata, key=key).reset_index(drop=True)
    commitment = get.commitment(adata, key=key).reset_index(drop=True)
    time = pd.Series(adata.obs[Keys(record.settings["key"]).pseudotime].to_numpy())
    column = results.claims.label_column
    if column is None:
        labels = commitment["fate"].map(lambda fate: f"Likeliest {fate}", na_action="ignore").astype(object)
        labels = labels.mask(time <= time.quantile(EARLY_SHARE), "At the start")
    else:
        labels = pd.Series(_store.read_labels(adata, column, "groupby")).astype(object)
    labels = labels.where(cells.notna().all(axis=1))
    order = time.groupby(labels).median().sort_values().index
    means = cells.groupby(labels).mean().loc[order]
    columns = [
        (column or "Cells that are", order),
        ("Cells", numbers(labels.value_counts()[order])),
        *((name, bars(values)) for name, values in means.items()),
        ("Decided", numbers(commitment["decided"].groupby(labels).mean()[order], ".0%")),
    ]
    note = "The earliest cells come first. Decided: the share of them whose likeliest fate is clear of every other."
    note += " A type that has no branch of its own is shared out among the fates that have one."
    return summary(titled("Mean probability of each fate", key, results.key), note, columns)


def _timelines(results: Results, record: Record) -> Iterator[dict[str, Any]]:
    table = clearest_switches(results, record)
    settings = record.settings
    interval = f" with its {settings['level']:.0%} interval" if settings["level"] else ""
    for lineage, span, forks in zip(settings["lineages"], settings["spans"], settings["forks"], strict=True):
        own = table[(table["lineage"] == lineage) & (table["status"] == "switch")]
        best = own.groupby("direction", observed=True).head(_TIMELINE_GENES)
        if len(best := best.sort_values("time")):
            yield {
                "kind": "timeline",
                "title": titled(f"On the way to {lineage}", record.key, "switches"),
                "note": f"The {len(best)} clearest of {len(own):,} switches, each at its half-way point{interval}."
                + " A dashed line is a fork." * bool(len(forks)),
                "names": shown_names(results.adata, best["gene"]),
                "on": np.asarray(best["direction"] == "on").tolist(),
                **{name: plain_numbers(best[name]) for name in ("time", "low", "high")},
                "span": span,
                "forks": forks,
                "color": results.palette.of([lineage])[0],
            }
