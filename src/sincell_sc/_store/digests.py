"""Digests by which a result knows its own entries again, after cells or genes were reordered, renamed or dropped."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .._matrix import blocks


def row_digests(values: Any) -> np.ndarray:
    """Return a number for each row of a column, table or matrix, whatever the order of its columns.

    It survives what files do: strings become categories, and numbers lose precision.
    """
    if isinstance(values, pd.DataFrame):
        return sum((row_digests(column) for _, column in values.items()), np.zeros(len(values), np.uint32))
    if values.ndim == 1:
        column = pd.Series(np.asarray(values) if hasattr(values, "compute") else values)
        if not pd.api.types.is_numeric_dtype(column):
            codes, labels = pd.factorize(column)
            return np.append(name_digests(pd.Index(labels)), np.uint32(0))[codes]
        values = column.to_numpy(np.float64, na_value=np.nan)[:, None]
    if sparse.issparse(values):
        return _numeric_rows(values)
    parts = [_numeric_rows(values[rows]) for rows in blocks(len(values), max(int(np.prod(values.shape[1:])), 1))]
    return np.concatenate([np.empty(0, np.uint32), *parts])


def name_digests(names: pd.Index) -> np.ndarray:
    """Return a number for each name."""
    return pd.util.hash_array(np.asarray(names.astype(str), object), categorize=False).astype(np.uint32)


def n_shared(first: np.ndarray, second: np.ndarray) -> int:
    """Return how many digests of `first` can be paired with an equal one of `second`."""
    (these, n_these), (those, n_those) = (np.unique(each, return_counts=True) for each in (first, second))
    _, here, there = np.intersect1d(these, those, assume_unique=True, return_indices=True)
    return int(np.minimum(n_these[here], n_those[there]).sum())


def content_digest(value: Any) -> str:
    """Digest what a result keeps in `uns`: tables, arrays, scalars and mappings of them."""
    if isinstance(value, Mapping):
        content = repr([(name, content_digest(value[name])) for name in sorted(value)]).encode()
    elif isinstance(value, pd.DataFrame):
        content = pd.util.hash_pandas_object(value, index=False).to_numpy().tobytes()
    elif sparse.issparse(value):
        content = row_digests(value).tobytes()
    else:
        array = np.asarray(value)
        content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    return hashlib.sha256(content).hexdigest()


def _numeric_rows(values: Any) -> np.ndarray:
    """Add up the digests of each row's values. That of 0 is 0, so dense and sparse agree."""
    values = values.compute() if hasattr(values, "compute") else values
    if not sparse.issparse(values):
        return _value_digests(np.asarray(values).ravel()).reshape(len(values), -1).sum(axis=1, dtype=np.uint32)
    matrix = sparse.csr_array(values)
    digests = np.zeros(matrix.nnz + 1, np.uint32)
    for part in blocks(matrix.nnz, 1):
        digests[1:][part] = _value_digests(matrix.data[part])
    return np.diff(np.cumsum(digests, out=digests)[matrix.indptr])


def _value_digests(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        single = values.astype(np.float32) + np.float32(0)  # turns -0 into 0
    single[np.isnan(single)] = np.nan  # NaN has many bit patterns
    return pd.util.hash_array(single).astype(np.uint32)
