"""What the `get` functions return, as plain data that can be saved beside a released file and compared later."""

import gzip
import json
from dataclasses import asdict, is_dataclass

import numpy as np
import pandas as pd


def released_tables(path):
    """Return what each `get` function gave for the h5ad at `path`, in the release that wrote it."""
    return json.loads(gzip.decompress(path.with_suffix(".json.gz").read_bytes()))


def as_plain(result):
    """Return nested dicts whose leaves are lists of numbers or of strings."""
    if is_dataclass(result):
        result = asdict(result)
    elif isinstance(result, tuple):
        result = {str(position): part for position, part in enumerate(result)}
    elif isinstance(result, pd.DataFrame | pd.Series):
        table = pd.DataFrame(result)
        result = {"(index)": table.index.map(str), **{str(name): table[name] for name in table}}
        return {name: _leaf(column) for name, column in result.items()}
    elif hasattr(result, "es"):
        result = {"edges": np.ravel(result.get_edgelist()), "weights": result.es["weight"]}
    return {name: as_plain(part) for name, part in result.items()} if isinstance(result, dict) else _leaf(result)


def assert_holds(found, expected, where):
    """Check that every saved value is still there. A later release may add columns and fields."""
    if isinstance(expected, dict):
        for name, part in expected.items():
            assert name in found, f"{where} has lost {name!r}"
            assert_holds(found[name], part, f"{where}.{name}")
    elif expected and isinstance(expected[0], float):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-8, err_msg=where)
    else:
        assert found == expected, where


def _leaf(values):
    values = pd.Series(values if isinstance(values, pd.Series | pd.Index) else np.ravel(values))
    if pd.api.types.is_numeric_dtype(values):
        return values.to_numpy(float, na_value=np.nan).tolist()
    return ["" if pd.isna(value) is True else str(value) for value in values]
