"""What can colour the cells of the map: results, metadata and genes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .. import _store, get
from .._matrix import blocks, dense
from .._plotting.style import palette
from .._store.keys import Keys
from ._current import Results
from ._genes import locate, read_genes
from ._packing import Budget, pack

_MAX_GENES = 2000
_MAX_GROUPS = 100
_MAX_NUMBERED_GROUPS = 8
_METADATA_SHARE = 0.3
_GENE_BYTES = 6_000_000
_NUMBER_BITS = 12
_GENE_BITS = 7
_BOOKKEEPING = ("_offset", "_lineage", "_time", "_pseudotime_low", "_pseudotime_high")


def metadata_colors(
    results: Results, color: str | None, drawn: np.ndarray, budget: Budget
) -> tuple[list[dict[str, Any]], int]:
    """Return the columns of `obs` while there is room, with `color` first; and the number that are left out."""
    labels = _labels(results, color)
    floor = budget.left * (1 - _METADATA_SHARE)
    colors = (_color(results, column, label, drawn) for column, label in labels.items() if budget.left > floor)
    taken = [budget.take(each) for each in colors if each is not None]
    return taken, len(labels) - len(taken)


def gene_colors(
    results: Results, genes: list[str], n_wanted: int, drawn: np.ndarray, budget: Budget
) -> list[dict[str, str]]:
    """Return the values of the first `n_wanted` genes, and of as many more as there is room for."""
    names, positions = locate(results.adata, genes)
    floor = max(budget.left - _GENE_BYTES, 0)
    colors = list[dict[str, str]]()
    for block in blocks(min(len(names), max(_MAX_GENES, n_wanted)), results.adata.n_obs, 2**23):
        if (found := read_genes(results, positions[block])) is None:
            break
        values = dense(found[0][drawn])
        columns = found[1]
        for name, column in zip(names[block], columns, strict=True):
            colors.append(budget.take({"name": name, "values": pack(values[:, column], _GENE_BITS)}))
            if budget.left < floor and len(colors) >= n_wanted:
                return colors
    return colors


def _labels(results: Results, color: str | None) -> dict[str, str]:
    """Return the columns of `obs` that may colour the cells, the most useful first, with their names in the menu."""
    key = results.key
    obs = results.adata.obs
    known = {Keys(key).branch: "Branch", Keys(key).pseudotime: "Pseudotime"}
    known |= {"nmf": "NMF group"} if "nmf" in results.current else {}
    own = results.written(results.current, "obs")
    stale = results.written(results.left_out, "obs")
    groups = [column for column in obs if not pd.api.types.is_float_dtype(obs[column]) and column not in own]
    columns: list[Any] = [color, *known, *groups, *own, *obs]
    hidden = {*stale, *(column for column in own if column.endswith(_BOOKKEEPING))} - {color}
    return {column: known.get(column, str(column)) for column in columns if column in obs and column not in hidden}


def _color(results: Results, column: str, label: str, drawn: np.ndarray) -> dict[str, Any] | None:
    """Return a column as numbers or as groups; None if it has too many groups to tell apart."""
    values = results.adata.obs[column]
    section = "Results" if column in results.written(results.current, "obs") else "Metadata"
    color: dict[str, Any] = {"name": label, "column": str(column), "section": section}
    whole = pd.api.types.is_integer_dtype(values)
    if pd.api.types.is_any_real_numeric_dtype(values) and not (whole and values.nunique() <= _MAX_NUMBERED_GROUPS):
        bits = 23 if whole else _NUMBER_BITS
        color["values"] = pack(values.to_numpy(np.float64, na_value=np.nan)[drawn], bits)
        if column == Keys(results.key).pseudotime and results.part("pseudotime"):
            table = get.pseudotime(results.adata, key=results.key)
            color["interval"] = [pack(table[end].to_numpy()[drawn], bits) for end in ("low", "high") if end in table]
        return color
    try:
        groups = _store.read_labels(results.adata, column, "color")
    except (TypeError, ValueError):  # lists in the cells of a column, or a name that is not text
        return None
    if not 0 < len(groups.categories) <= _MAX_GROUPS:
        return None
    names = list(groups.categories)
    return color | {"values": pack(groups.codes[drawn]), "groups": names, "palette": palette(len(names))}
