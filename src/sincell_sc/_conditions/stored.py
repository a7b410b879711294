"""The stored form of a comparison of conditions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd

from .._graph.bins import Bins
from .._store.keys import Keys
from .._store.records import Record, read, write
from .rows import Counted, Test
from .wording import describe

if TYPE_CHECKING:
    from anndata import AnnData

CALL = "tl.conditions"
TESTS: tuple[str, ...] = get_args(Test)


@dataclass(frozen=True)
class StoredConditions:
    """The cells as they were `counted`, and the table of the `samples`."""

    record: Record
    counted: Counted
    samples: pd.DataFrame

    def table(self, test: str) -> pd.DataFrame:
        """Return the rows of one test."""
        return self.record.data[test].reset_index(drop=True)

    def sentence(self, *tests: str) -> str:
        """Say what some of the tests found."""
        settings = self.record.settings
        tables = {test: self.table(test) for test in tests}
        return describe(self.counted, tables, settings["replicated"], settings["caveats"])

    def cell_bins(self, adata: AnnData) -> np.ndarray:
        """Return the bin of each cell that `adata` has now; -1 for one that is not on the trajectory."""
        return self.record.numbers(adata, bin_column(self.record.key))


def bin_column(key: str) -> str:
    """Return the column of `obs` with each cell's bin."""
    return Keys(key).named("bin")


def write_conditions(
    adata: AnnData,
    key: str,
    parents: tuple[Record, ...],
    settings: Mapping[str, Any],
    counted: Counted,
    tables: Mapping[str, pd.DataFrame],
    cell_bins: np.ndarray,
) -> None:
    """Store the `tables` of the tests and of the samples, and the counts behind them."""
    bins = {field.name: getattr(counted.bins, field.name) for field in fields(Bins)}
    names = {"condition_key": counted.condition, "levels": counted.levels, "lineages": counted.lineages}
    write(
        adata,
        key,
        call=CALL,
        settings={**settings, **names, "branches": counted.names},
        data={**tables, "bins": bins, "counts": counted.counts},
        parents=parents,
        obs={bin_column(key): cell_bins.astype(np.int32)},
    )


def read_conditions(adata: AnnData, key: str) -> StoredConditions:
    """Return the comparison `key`."""
    record = read(adata, key, CALL)
    data = record.data
    settings = record.settings
    samples = data["samples"].reset_index(drop=True)
    counted = Counted(
        Bins(**{name: np.asarray(values) for name, values in data["bins"].items()}),
        np.asarray(data["counts"]),
        settings["branches"],
        settings["lineages"],
        settings["condition_key"],
        samples["condition"].to_numpy(),
        settings["levels"],
    )
    return StoredConditions(record, counted, samples)
