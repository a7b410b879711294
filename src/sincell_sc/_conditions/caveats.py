"""What a reader must know before trusting a comparison, in sentences."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from .._checks import listing
from .rows import Counted

NO_REPLICATES = (
    "The samples leave no replicates, so chance differences between them are unknown: the effects have no p-values "
    "and no intervals."
)
NAME_THE_SAMPLES = (
    f"{NO_REPLICATES} Name the animals or donors with `sample_key`: one condition needs two, and more with covariates."
)
UNMERGED = "The tree was built without `batch_key`, so differences between samples may have shaped it."

_ONE_SAMPLE = 10  # times the share of a branch that any other sample has: far beyond the spread among donors
_FEWEST_CELLS = 20  # of that sample on the branch; fewer can be chance
_MOST_NAMED = 6
_MERGE = "If these are the same states, build the tree with the samples as `batch_key`."


def no_trajectory(unordered: np.ndarray | None, compared: np.ndarray) -> list[str]:
    """Say so if most of the `compared` cells lie where the verdict found one cloud."""
    if unordered is None or unordered[compared].mean() <= 0.5:
        return []
    return ["These cells cannot be told from one cloud, so a difference along their order is not one of progress."]


def torn(counted: Counted, samples: Sequence[str], absence: pd.DataFrame) -> list[str]:
    """Point out signs that the tree parts the samples or the conditions, rather than the states of cells."""
    found = []
    cells = counted.bins.by_segment(counted.counts)
    shares = cells / cells.sum(axis=0)
    top = shares.argmax(axis=1)
    second, first = np.sort(shares)[:, -2:].T
    has_replicate = np.sum(counted.values[top, None] == counted.values, axis=1) > bool(counted.levels)
    alone = (first > _ONE_SAMPLE * second) & (cells[np.arange(len(top)), top] >= _FEWEST_CELLS) & has_replicate
    if alone.any():
        names = listing(dict.fromkeys(samples[each] for each in top[alone]))
        found.append(f"One sample ({names}) all but makes the branch {listing(counted.name(alone))}. {_MERGE}")
    sides = absence[absence["absent"]].groupby("comparison", observed=True)["higher"].nunique()
    if (sides > 1).any():
        found.append(f"Each condition has a branch that the other lacks. {_MERGE}")
    return found


def left_out(unplaced: Mapping[str, float], n_unlabelled: int) -> list[str]:
    """Say which cells were not compared. A part that no root reaches may itself be the condition's effect."""
    found = [f"{n_unlabelled:,} cells without a condition or a sample were left out."] * bool(n_unlabelled)
    if any(unplaced.values()):
        most = sorted(unplaced, key=lambda name: -unplaced[name])[:_MOST_NAMED]
        shares = ", ".join(f"{unplaced[name]:.1%} of {name}" for name in most)
        found.append(f"Cells off the trajectory were left out: {shares}.")
    return found
