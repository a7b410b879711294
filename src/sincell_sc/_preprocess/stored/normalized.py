"""Where normalisation finds its input and puts its output, so that what `X` held is never lost."""

from __future__ import annotations

import zlib
from collections.abc import Container, Iterator, Mapping
from itertools import chain, count
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ..._checks import warn
from ..._matrix import Matrix, stored_values
from ..._store.counts import Counts, layer_name, read_counts
from ..._store.inputs import as_mask, read_matrix
from ..._store.keys import Keys
from ..._store.records import check_writable, read_header, stored_keys, write
from ..._store.statements import statement_key, witnesses
from ..._store.values import DECLARE, Reading, find_counts, read_kind

if TYPE_CHECKING:
    from anndata import AnnData

_CALL = "pp.normalize"
_KEY = "normalize"


def read_unnormalized(adata: AnnData, layer: str | None, *, whole: bool = False) -> Counts:
    """Return `layer`; else `X` if it holds counts; else the counts of a layer or of `.raw`; else `X`.

    Unless `whole`, estimated counts and values such as FPKM will do. Logarithms and scaled values never do.
    """
    if layer is None and (adata.X is None or read_kind(adata).kind != "counts"):
        kept = _last_settings(adata).get("counts_layer") or "counts"  # it may hold FPKM
        layer = kept if kept in adata.layers else find_counts(adata)
    if whole:
        return read_counts(adata, layer)
    matrix = read_matrix(adata, layer)
    stored = read_kind(adata, layer)
    remedy = "Name the `layer` that holds the counts."
    if stored_values(matrix).min(initial=0) < 0:
        raise ValueError(f"{layer_name(layer)} holds negative values, as scaled data do. {remedy}")
    if stored.kind in {"log", "scaled"}:
        raise ValueError(f"Counts are needed, not a log scale: {stored.describe(layer)}. {remedy} {DECLARE}")
    return Counts(matrix, layer)


def check_destination(adata: AnnData, key_added: str | None) -> None:
    """Refuse an `X` that cannot be replaced, and a layer that is the user's."""
    check_writable(adata, _KEY if key_added is None else key_added)
    check_writable(adata, statement_key(_KEY, key_added), _CALL)
    if key_added is None and adata.isbacked:
        raise ValueError(
            "`X` is on disk and stays as it is. Call `.to_memory()` first, or name a layer in `key_added`."
        )
    if key_added == "counts" or (
        key_added is not None
        and key_added in adata.layers
        and statement_key(_KEY, key_added) not in stored_keys(adata, _CALL)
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
    stored: Reading,
    obs: Mapping[str, np.ndarray],
    var: Mapping[str, np.ndarray],
) -> None:
    """Store `values`, made from the layer `source`, in `X` or a layer; `var["genes"]` says which genes have any."""
    key = statement_key(_KEY, key_added)
    values = values if isinstance(values, np.ndarray) else sparse.csr_matrix(values)
    columns: dict[str, Any] = {
        slot: {Keys(key).named(name): column for name, column in entries.items()}
        for slot, entries in {"obs": obs, "var": var}.items()
    }
    settings = {**settings, "layer": source, "kind": stored.kind, "base": stored.base}
    data = witnesses(adata, values)
    if key_added is not None:
        write(adata, key, call=_CALL, settings=settings, data=data, layers={key_added: values}, **columns)
        return

    keep_in, are_counts = _backup_layer(adata, source)
    settings["counts_layer"] = keep_in if are_counts else _last_settings(adata).get("counts_layer")
    settings["checksum"] = _checksum(values)
    replaces_choice = "highly_variable" in adata.var and not ranked_highly_variable(adata)
    # The record must not own the counts or `highly_variable`: the next run drops what it owns.
    write(adata, key, call=_CALL, settings=settings, data=data, **columns)
    if keep_in is not None and keep_in not in adata.layers:
        adata.layers[keep_in] = adata.X
    adata.X = values
    adata.uns.pop("log1p", None)
    if stored.base is not None:
        adata.uns["log1p"] = {"base": stored.base}
    if "genes" in var:
        in_use = as_mask(adata.var.get("highly_variable", True))
        if settings["n_genes"] or in_use is None or (in_use & ~var["genes"]).any():
            if replaces_choice:
                adata.var[next(_spare_names("highly_variable_", adata.var))] = adata.var["highly_variable"]
            adata.var["highly_variable"] = var["genes"].copy()


def _spare_names(prefix: str, taken: Container[str] = ()) -> Iterator[str]:
    names = chain([f"{prefix}before_normalize"], (f"{prefix}before_normalize_{number}" for number in count(2)))
    return (name for name in names if name not in taken)


def _checksum(values: Any) -> int | None:
    """Return a digest of a matrix in memory, by which a later run knows it unedited."""
    if isinstance(values, np.ndarray):
        return zlib.crc32(np.ascontiguousarray(values).data)
    return zlib.crc32(np.ascontiguousarray(values.data).data) if sparse.issparse(values) else None


def _last_settings(adata: AnnData) -> dict[str, Any]:
    """Return the settings of the run that last replaced `X`."""
    header = read_header(adata, _KEY)
    return header["settings"] if header and header["call"] == _CALL else {}


def _backup_layer(adata: AnnData, source: str | None) -> tuple[str | None, bool]:
    """Return the layer that holds `X` or is free for it, and whether `X` counts as the counts."""
    if adata.X is None:
        return None, False
    are_counts = source is None or read_kind(adata).kind == "counts"
    if not are_counts and _last_settings(adata).get("checksum", -1) == _checksum(adata.X):
        return None, False  # it is an earlier result, unedited, which the counts give again
    names = chain(["counts"] * are_counts, _spare_names(""))
    name = next(name for name in names if name not in adata.layers or _same(adata.X, adata.layers[name]))
    if are_counts and name != "counts" and name not in adata.layers:
        warn(f"The counts in `X` differ from `layers['counts']`, which stays. They are kept in `layers[{name!r}]`.")
    return name, are_counts


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    first, second = (sparse.csr_array(each.compute() if hasattr(each, "compute") else each) for each in (first, second))
    return not (first != second).nnz
