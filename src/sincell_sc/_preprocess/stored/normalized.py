"""Where normalisation finds its input and puts its output, so that what `X` held is never lost."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain, count
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ..._checks import warn
from ..._matrix import LARGEST_LOG_VALUE, Matrix, is_counts, stored_values
from ..._store.counts import Counts, layer_name, read_counts
from ..._store.inputs import read_matrix
from ..._store.keys import Keys
from ..._store.records import check_writable, read, stored_keys, write

if TYPE_CHECKING:
    from anndata import AnnData

_CALL = "pp.normalize"
_KEY = "normalize"


def read_unnormalized(adata: AnnData, layer: str | None, *, whole: bool = False) -> Counts:
    """Return `layer`; else `X` if it holds counts; else the layer of counts; else `X`, unless it is on a log scale.

    Unless `whole`, estimated counts and values such as FPKM will do.
    """
    fallback = _last_settings(adata).get("counts_layer") or "counts"
    if layer is None and fallback in adata.layers:
        if adata.X is not None and is_counts(matrix := read_matrix(adata)):
            return Counts(matrix, None)
        layer = fallback
    if whole:
        return read_counts(adata, layer)
    matrix = read_matrix(adata, layer)
    if not is_counts(matrix):
        values = stored_values(matrix)
        remedy = "Name the `layer` that holds the counts."
        if values.min() < 0:
            raise ValueError(f"{layer_name(layer)} holds negative values, as scaled data do. {remedy}")
        if layer is None and "log1p" in adata.uns:
            raise ValueError(f"`adata.X` is on a log scale, as `adata.uns['log1p']` records. {remedy}")
        if values.max() < LARGEST_LOG_VALUE:
            warn(f"{layer_name(layer)} looks like logarithms: fractions, and none above {values.max():.3g}. {remedy}")
    return Counts(matrix, layer)


def check_destination(adata: AnnData, key_added: str | None) -> None:
    """Refuse an `X` that cannot be replaced, and a layer that is the user's."""
    check_writable(adata, _KEY if key_added is None else key_added)
    if key_added is None and adata.isbacked:
        raise ValueError(
            "`X` is on disk and stays as it is. Call `.to_memory()` first, or name a layer in `key_added`."
        )
    if key_added == "counts" or (
        key_added is not None and key_added in adata.layers and _key(key_added) not in stored_keys(adata, _CALL)
    ):
        raise ValueError(f"key_added={key_added!r} names a layer of counts or of your own. Pass another name.")


def ranked_highly_variable(adata: AnnData) -> bool:
    """Say whether `var["highly_variable"]` is the choice of an earlier normalisation, and not the user's."""
    ours = adata.var.get(f"{_KEY}_genes")
    current = adata.var.get("highly_variable")
    return bool(_last_settings(adata).get("n_genes")) and ours is not None and ours.equals(current)


def write_normalized(
    adata: AnnData,
    key_added: str | None,
    values: Matrix,
    source: str | None,
    *,
    settings: dict[str, Any],
    log_base: float | None,
    obs: Mapping[str, np.ndarray],
    var: Mapping[str, np.ndarray],
) -> None:
    """Store `values`, made from the layer `source`, in `X` or a layer; `var["genes"]` says which genes have any."""
    key = _key(key_added)
    values = values if isinstance(values, np.ndarray) else sparse.csr_matrix(values)
    columns: dict[str, Any] = {
        slot: {Keys(key).named(name): column for name, column in entries.items()}
        for slot, entries in {"obs": obs, "var": var}.items()
    }
    settings = {**settings, "layer": source}
    if key_added is not None:
        write(adata, key, call=_CALL, settings=settings, layers={key_added: values}, **columns)
        return

    keep_in, are_counts = _backup_layer(adata, source)
    settings["counts_layer"] = keep_in if are_counts else _last_settings(adata).get("counts_layer")
    # The record must not own the counts or `highly_variable`: the next run drops what it owns.
    write(adata, key, call=_CALL, settings=settings, **columns)
    if keep_in is not None and keep_in not in adata.layers:
        adata.layers[keep_in] = adata.X
    adata.X = values
    adata.uns.pop("log1p", None)
    if log_base is not None:
        adata.uns["log1p"] = {"base": log_base}
    if "genes" in var:
        in_use = np.asarray(adata.var.get("highly_variable", True), bool)
        if settings["n_genes"] or (in_use & ~var["genes"]).any():
            adata.var["highly_variable"] = var["genes"].copy()


def _key(key_added: str | None) -> str:
    return _KEY if key_added is None else f"{_KEY}_{key_added}"


def _last_settings(adata: AnnData) -> dict[str, Any]:
    """Return the settings of the run that last replaced `X`."""
    return read(adata, _KEY, _CALL).settings if _KEY in stored_keys(adata, _CALL) else {}


def _backup_layer(adata: AnnData, source: str | None) -> tuple[str | None, bool]:
    """Return the layer that holds `X` or is free for it, and whether `X` counts as the counts."""
    if adata.X is None:
        return None, False
    are_counts = source is None or is_counts(read_matrix(adata))
    if not are_counts and _last_settings(adata):
        return None, False  # it is an earlier result, which the counts give again
    names = chain(["counts"] * are_counts, ["before_normalize"], (f"before_normalize_{number}" for number in count(2)))
    name = next(name for name in names if name not in adata.layers or _same(adata.X, adata.layers[name]))
    if are_counts and name != "counts" and name not in adata.layers:
        warn(f"The counts in `X` differ from `layers['counts']`, which stays. They are kept in `layers[{name!r}]`.")
    return name, are_counts


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    first, second = (sparse.csr_array(each.compute() if hasattr(each, "compute") else each) for each in (first, second))
    return not (first != second).nnz
