"""The answers as tables, with a row for each comparison and place."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from .._graph.bins import Bins
from . import features
from .questions import ALPHA, Answer, Answers

Test = Literal["fate", "progression", "abundance", "absence"]


@dataclass(frozen=True)
class Counted:
    """The `counts` of cells (bins x samples), the segments' `names`, and each sample's value of the `condition`.

    `lineages` are in the trajectory's order. `levels` are the conditions, with the reference first; numbers have none.
    """

    bins: Bins
    counts: np.ndarray
    names: list[str]
    lineages: list[str]
    condition: str
    values: np.ndarray
    levels: list[str]

    @property
    def sides(self) -> list[tuple[str, str, str]]:
        """Each comparison's name, and the sides that a positive and a negative effect favour."""
        pairs = [(f"{level} vs {self.levels[0]}", level, self.levels[0]) for level in self.levels[1:]]
        return pairs or [(f"per unit of {self.condition}", f"high {self.condition}", f"low {self.condition}")]

    def name(self, segments: np.ndarray) -> np.ndarray:
        """Return the names of some segments."""
        return np.array(self.names, object)[segments]

    def shares(self, inside: np.ndarray, total: np.ndarray) -> dict[str, np.ndarray]:
        """Return the mean share over the samples on each side; for a variable of numbers, at its two ends."""
        levels: Sequence[Any] = self.levels or [self.values.min(), self.values.max()]
        members = self.values[:, None] == np.array(levels, object)
        seen = np.broadcast_to(total, inside.shape) > 0
        with np.errstate(invalid="ignore"):
            means = ((inside / np.maximum(total, 1)) @ members / (1.0 * seen @ members)).T
        return {"share": means[1:], "reference_share": means[0]}


def tabulate(counted: Counted, answers: Answers, support: np.ndarray) -> dict[str, pd.DataFrame]:
    """Return the table of each test, given each segment's `support`."""
    bins = counted.bins
    counts = counted.counts
    total = counts.sum(axis=0)

    chosen = features.choices(bins)
    own, others = (each[chosen] for each in features.fate_counts(bins, counts))
    forks = {
        "fork": counted.name(bins.parent[chosen]),
        "fate": counted.name(chosen),
        "versus": np.array([" or ".join(counted.name(bins.sisters[each])) for each in chosen], object),
    }
    of_sisters = np.fmax.reduce(np.where(bins.sisters, support, np.nan), axis=1)
    at_forks = {"time": bins.start[bins.first[chosen]], "support": np.minimum(support, of_sisters)[chosen]}
    fate = _table(counted, answers.fate, forks, counted.shares(own, own + others) | at_forks)

    located = answers.step >= 0
    stops = {
        "kind": np.where(answers.absent, "absent", np.where(answers.by_step, "step", "overall")),
        "branch": np.where(located, counted.name(bins.segment[answers.step]), ""),
        "time": np.where(located, bins.end[answers.step], np.nan),
        "support": support[bins.tips],
    }
    progression = _table(counted, answers.progression, {"lineage": counted.name(bins.tips)}, stops)

    inside = features.stretches(bins)
    first = inside.argmax(axis=1)
    places = {
        "branch": counted.name(bins.segment[first]),
        "extent": np.where(features.are_windows(bins), "window", "branch"),
        "start": bins.start[first],
        "end": np.where(inside, bins.end, -np.inf).max(axis=1),
    }
    sizes = counted.shares(inside @ counts, total) | {"support": support[bins.segment[first]]}
    abundance = _table(counted, answers.abundance, places, sizes)

    ends = {**counted.shares(features.far_counts(bins, counts), total), "absent": answers.absence.padj <= ALPHA}
    absence = _table(
        counted, answers.absence, {"branch": counted.name(bins.tips)}, ends | {"support": support[bins.tips]}
    )
    if len(bins.tips) == 1:
        absence = absence.iloc[:0]
    return {"fate": fate, "progression": progression, "abundance": abundance, "absence": absence}


def _table(counted: Counted, answer: Answer, places: dict[str, Any], details: dict[str, Any]) -> pd.DataFrame:
    comparison, positive, negative = np.array(counted.sides, object).T[..., None]
    columns = {
        **places,
        "comparison": comparison,
        "effect": answer.effect,
        "low": answer.low,
        "high": answer.high,
        "pvalue": answer.pvalue,
        "padj": answer.padj,
        "higher": np.where(answer.effect > 0, positive, np.where(answer.effect < 0, negative, "")),
        **details,
    }
    if len(counted.levels) > 2:
        columns |= {"joint_pvalue": answer.joint_pvalue, "joint_padj": answer.joint_padj}
    flat = {name: np.broadcast_to(values, answer.effect.shape).ravel() for name, values in columns.items()}
    return pd.DataFrame(
        {name: _as_labels(values) if values.dtype.kind in "OU" else values for name, values in flat.items()}
    )


def _as_labels(values: np.ndarray) -> pd.Categorical:
    """Return categories in their order of appearance, with "" as missing."""
    codes, names = pd.factorize(pd.Series(values, dtype=object).mask(values == ""))
    return pd.Categorical.from_codes(codes, pd.Index(names, object).astype(str))
