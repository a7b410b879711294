"""The stored form of switches.

The results lie in `uns`, and `var[f"{key}_row"]` says which gene has which, so genes may be reordered or renamed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._checks import listing
from .._store.inputs import gene_position
from .._store.keys import Keys
from .._store.records import Record, read, write
from .inputs import Course, Ordering, choose_lineages
from .timing import STATUSES, Timing, change

if TYPE_CHECKING:
    from anndata import AnnData

CALL = "tl.switches"
DIRECTIONS = ("on", "off")


def write_switches(
    adata: AnnData,
    key: str,
    settings: dict[str, Any],
    genes: np.ndarray,
    timed: Sequence[tuple[Course, Timing]],
    errors_wide: float,
    parents: tuple[Record, ...],
) -> None:
    """Store every gene's status, and each switch with an interval that reaches `errors_wide` to either side."""
    tables = []
    for lineage, (course, timing) in enumerate(timed):
        found = timing.switches
        half = errors_wide * found.error
        times = {
            "time": found.time,
            "low": np.minimum(found.time - half, found.earliest),
            "high": np.maximum(found.time + half, found.latest),
        }
        columns = {name: course.start + (course.end - course.start) * each.clip(0, 1) for name, each in times.items()}
        columns |= {"before": found.before, "after": found.after, "statistic": found.gain}
        tables.append(pd.DataFrame({"row": found.gene, "lineage": lineage, **columns}))
    data = {
        "table": pd.concat(tables, ignore_index=True),
        "status": np.array([timing.status for _, timing in timed], np.int8),
        "outlines": np.concatenate([timing.switches.outline for _, timing in timed]),
    }
    settings = settings | {
        "lineages": [course.name for course, _ in timed],
        "spans": [[course.start, course.end] for course, _ in timed],
        "forks": [course.forks for course, _ in timed],
    }
    var = {Keys(key).row: np.where(genes, np.cumsum(genes) - 1, -1)}
    write(adata, key, call=CALL, settings=settings, data=data, parents=parents, var=var)


@dataclass(frozen=True)
class StoredSwitches:
    """The `record` of switches, and the row in it of each gene that `adata` has now; -1 if it was not timed."""

    record: Record
    rows: np.ndarray

    @classmethod
    def read(cls, adata: AnnData, key: str) -> StoredSwitches:
        """Find the result."""
        record = read(adata, key, CALL)
        return cls(record, record.slot(adata, "var", Keys(key).row).to_numpy(np.int64))

    def switches(self) -> pd.DataFrame:
        """Return one row a switch, indexed as the `outlines` are, with its gene's `position` in `var`."""
        stored = self.record.data["table"]
        position = np.full(self._status.shape[1], -1)
        position[self.rows[self.rows >= 0]] = np.flatnonzero(self.rows >= 0)
        scale = self.record.settings["scale"]
        before, after = stored["before"].to_numpy(), stored["after"].to_numpy()
        table = pd.DataFrame(
            {
                "position": position[stored["row"]],
                "lineage": self._lineages(stored["lineage"]),
                "direction": pd.Categorical.from_codes((after < before).astype(np.int8), DIRECTIONS),
                **stored[["time", "low", "high"]],
                "status": pd.Categorical.from_codes(self._status[stored["lineage"], stored["row"]], STATUSES),
                "log2fc": np.nan if scale == "scaled" else change(before, after, scale) / np.log(2),
                "statistic": stored["statistic"],
            }
        )
        return table[table["position"] >= 0]

    def statuses(self) -> pd.DataFrame:
        """Return one row for each lineage and each gene that was timed."""
        positions = np.flatnonzero(self.rows >= 0)
        status = self._status[:, self.rows[positions]]
        return pd.DataFrame(
            {
                "position": np.tile(positions, len(status)),
                "lineage": self._lineages(np.repeat(np.arange(len(status)), len(positions))),
                "status": pd.Categorical.from_codes(status.ravel(), STATUSES),
            }
        )

    def choose(self, lineages: Any) -> list[str]:
        """Return the names of the user's `lineages`, or of all that were timed."""
        timed, names = self.record.settings["lineages"], self.record.settings["all_lineages"]
        wanted = timed if lineages is None else [names[lineage] for lineage in choose_lineages(names, lineages)]
        if missing := [name for name in wanted if name not in timed]:
            raise ValueError(f"The lineages {listing(missing)} were not timed. Choose among {listing(timed, 50)}.")
        return list(wanted)

    def locate(self, adata: AnnData, genes: str | Sequence[str], gene_symbols: str | None = None) -> np.ndarray:
        """Return the positions in `var` of the user's `genes`."""
        names = [genes] if isinstance(genes, str) else genes
        positions = np.array([gene_position(adata, name, "genes", gene_symbols) for name in names], np.int64)
        if len(missing := positions[self.rows[positions] < 0]):
            raise ValueError(
                f"The genes {listing(adata.var_names[missing])} were not timed. "
                "Run `scs.tl.switches` without `mask_var`."
            )
        return positions

    def course(self, adata: AnnData, lineage: str) -> Course:
        """Return the cells of a lineage, as they lie now."""
        settings = self.record.settings
        ordering = Ordering.read(adata, settings["rooted_key"], settings["pseudotime"])
        return ordering.courses(choose_lineages(ordering.tree.names, lineage), np.ones(adata.n_obs, bool))[0][0]

    @property
    def outlines(self) -> np.ndarray:
        """The level of each switch's gene at even times along its lineage."""
        return np.asarray(self.record.data["outlines"])

    @property
    def _status(self) -> np.ndarray:
        return np.asarray(self.record.data["status"])

    def _lineages(self, codes: Any) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, self.record.settings["lineages"])
