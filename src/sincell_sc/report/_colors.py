"""What can colour the cells of the map: results, metadata and genes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .. import _store, get
from .._matrix import blocks, dense
from .._plotting.colors import color_range
from .._store.keys import Keys
from ._current import Results
from ._fates import fate_key
from ._genes import locate, read_genes, shown_names
from ._packing import Budget, pack
from ._wording import titled

_MAX_GENES = 2000
_MAX_GROUPS = 100
_MAX_NUMBERED_GROUPS = 8
_METADATA_SHARE = 0.3
_GENE_BYTES = 6_000_000
_NUMBER_BITS = 12
_GENE_BITS = 7
_BOOKKEEPING = ("_offset", "_lineage", "_time", "_pseudotime_low", "_pseudotime_high", "_bin")
#: The calls whose columns put the cells in an order.
_ORDERING = ("tl.branches", "tl.pseudotime", "tl.fates", "tl.lineages")


def metadata_colors(results: Results, drawn: np.ndarray, budget: Budget) -> tuple[list[dict[str, Any]], int]:
    """Return the columns of `obs`, the user's first, and the fates while there is room; and how many are left out."""
    labels = _labels(results)
    floor = budget.left * (1 - _METADATA_SHARE)
    columns = (_color(results, column, label, drawn) for column, label in labels.items() if budget.left > floor)
    taken = [budget.take(each) for each in columns if each is not None]
    n_omitted = len(labels) - len(taken)
    floor = budget.left * (1 - _METADATA_SHARE)
    return taken + [budget.take(each) for each in _fates(results, drawn) if budget.left > floor], n_omitted


def gene_colors(
    results: Results, genes: list[str], n_wanted: int, drawn: np.ndarray, budget: Budget
) -> list[dict[str, Any]]:
    """Return the values of the first `n_wanted` genes, and of as many more as there is room for."""
    names, positions = locate(results.adata, genes)
    symbols = shown_names(results.adata, names)
    floor = max(budget.left - _GENE_BYTES, 0)
    colors = list[dict[str, Any]]()
    for block in blocks(min(len(names), max(_MAX_GENES, n_wanted)), results.adata.n_obs, 2**23):
        if (found := read_genes(results, positions[block])) is None:
            break
        values = dense(found[0][drawn])
        columns = found[1]
        for name, symbol, column in zip(names[block], symbols[block], columns, strict=True):
            color = {"name": name, **_numbers(values[:, column], _GENE_BITS)} | (
                {"symbol": symbol} if symbol != name else {}
            )
            colors.append(budget.take(color))
            if budget.left < floor and len(colors) >= n_wanted:
                return colors
    return colors


def _labels(results: Results) -> dict[str, str]:
    """Return the columns of `obs` that may colour the cells, the most useful first, with their names in the menu."""
    keys = Keys(results.key)
    claims = results.claims
    obs = results.adata.obs
    part = keys.named("part")
    known = {keys.branch: "Branch", keys.pseudotime: "Pseudotime", part: "Separate group", keys.fate: "Likeliest fate"}
    known |= {keys.commitment: "Commitment", keys.named("set_aside"): "Set aside", "nmf": "NMF group"}
    own = results.written(results.current, "obs")
    known = {column: label for column, label in known.items() if column in own}

    hidden = {*results.written(results.left_out, "obs"), *(column for column in own if column.endswith(_BOOKKEEPING))}
    hidden |= {part} if claims.groups is None else set()
    hidden |= set() if any(results.set_aside.values()) else {keys.named("set_aside")}
    if not claims.has_order:
        hidden |= {*results.written([record.key for call in _ORDERING for record in results.of(call)], "obs")}
    hidden |= {keys.branch} if claims.is_cell_cycle else set()

    first = [part, claims.label_column] if claims.is_refuted else [keys.branch, keys.pseudotime, claims.label_column]
    groups = [column for column in obs if not pd.api.types.is_float_dtype(obs[column]) and column not in own]
    columns: list[Any] = [results.color, *first, *groups, *known, *own, *obs]
    hidden -= {results.color}
    return {column: known.get(column, str(column)) for column in columns if column in obs and column not in hidden}


def _color(results: Results, column: str, label: str, drawn: np.ndarray) -> dict[str, Any] | None:
    """Return a column as numbers or as groups; None if it has too many groups to tell apart."""
    keys = Keys(results.key)
    values = results.adata.obs[column]
    is_own = column in results.written(results.current, "obs")
    color: dict[str, Any] = {"name": label, "column": str(column), "section": "Results" if is_own else "Metadata"}
    whole = pd.api.types.is_integer_dtype(values)
    if pd.api.types.is_any_real_numeric_dtype(values) and not (whole and values.nunique() <= _MAX_NUMBERED_GROUPS):
        bits = 23 if whole else _NUMBER_BITS
        color |= _numbers(values.to_numpy(np.float64, na_value=np.nan)[drawn], bits) | {"ramp": "number"}
        if column in [record.key for record in results.of("tl.pseudotime")]:
            table = get.pseudotime(results.adata, key=column.removesuffix(Keys("").pseudotime))
            color["interval"] = [pack(table[end].to_numpy()[drawn], bits) for end in ("low", "high") if end in table]
            color |= {"unit": results.claims.time_unit, "missing": "not reached from the start"}
        elif is_own and column.endswith(Keys("").pseudotime):
            color["unit"] = "distance along the curve"
        elif is_own and column.endswith(Keys("").commitment):
            color |= {"unit": "0 is undecided, 1 is certain", "range": [0, 1]}
        return color
    try:
        groups = _store.read_labels(results.adata, column, "color")
    except (TypeError, ValueError):  # lists in the cells of a column, or a name that is not text
        return None
    if column == keys.named("part") and results.claims.groups is not None:
        groups = results.claims.groups
    if not 0 < len(groups.categories) <= _MAX_GROUPS:
        return None
    names = list(groups.categories)
    color |= {"missing": "not set aside"} if column == keys.named("set_aside") else {}
    return color | {"values": pack(groups.codes[drawn]), "groups": names, "palette": results.palette.of(names)}


def _fates(results: Results, drawn: np.ndarray) -> Iterator[dict[str, Any]]:
    for record in results.of("tl.fates") if results.claims.has_order else ():
        key = fate_key(record)
        middle, *ends = (get.fates(results.adata, bound, key=key).iloc[drawn] for bound in (None, "low", "high"))
        for name in middle if middle.shape[1] > 1 else ():
            yield {
                "name": titled(f"Fate: {name}", key, results.key),
                "column": f"{record.key}: {name}",
                "section": "Fates",
                "values": pack(middle[name], _GENE_BITS),
                "interval": [pack(end[name], _GENE_BITS) for end in ends],
                "range": [0, 1],
                "ramp": "probability",
                "unit": "probability",
                "missing": "not reached from the start",
            }


def _numbers(values: np.ndarray, bits: int) -> dict[str, Any]:
    return {"values": pack(values, bits), "range": color_range(values)}
