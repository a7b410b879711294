"""Sampling times as a root: their order, and the place on the backbone from which they rise most."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from .._graph import distances_from
from .places import Placed

LEAST_AGREEMENT = 0.3  # below it the times explain under a tenth of the order, which batch effects alone can do

_LABEL = re.compile(r"([^\W\d_]*)(?:(?<=\w)[\s_-]+)?(-?\d+(?:\.\d+)?)[\s_-]*(\D*)")
_HOURS = {
    spelling: hours
    for hours, spellings in {
        1 / 60: "min mins minute minutes",
        1: "h hr hrs hour hours hpf hpi",
        24: "d day days dpf dpi",
        168: "w wk wks week weeks",
    }.items()
    for spelling in spellings.split()
}
_PERIODS = {"e": 0, "p": 1}  # embryonic days come before postnatal ones


def time_order(values: pd.Series) -> np.ndarray | None:
    """Return numbers that rise with the times, NaN where one is missing; None if the labels have no plain order."""
    if values.dtype.kind in "iufmM":
        return np.where(values.isna(), np.nan, pd.factorize(values, sort=True)[0])
    labels = pd.Categorical(values).remove_unused_categories()
    keys = [(0, float(code)) for code in range(len(labels.categories))] if labels.ordered else _keys(labels.categories)
    if keys is None:
        return None
    order = sorted(set(keys))
    return np.array([*map(order.index, keys), np.nan])[labels.codes]


def agreement(pseudotime: np.ndarray, times: np.ndarray) -> float:
    """Return Spearman's correlation over the cells that have both; 0 if either is constant there."""
    ranks = pd.DataFrame({"pseudotime": pseudotime, "times": times}).dropna().rank()
    return float(np.corrcoef(ranks.T)[0, 1]) if (ranks.nunique() > 1).all() else 0.0


def earliest_node(placed: Placed, times: np.ndarray, first: int) -> int:
    """Return the node from which the times rise most: `first`, where the earliest sample lies, or a tip of its part.

    One sample alone can mislead, since its cells are out of step with each other.
    """
    skeleton = placed.skeleton
    candidates = np.append(first, np.flatnonzero((skeleton.degree == 1) & (skeleton.parts == skeleton.parts[first])))
    distance = distances_from(skeleton.graph(), candidates)[placed.likeliest()]
    return int(candidates[np.argmax([agreement(np.where(np.isinf(far), np.nan, far), times) for far in distance.T])])


def _keys(labels: pd.Index) -> list[tuple[int, float]] | None:
    """Return a period and a number for labels such as "E12.5", "day 3" or "24h"."""
    matches = [_LABEL.fullmatch(str(label).strip().lower()) for label in labels]
    parsed = [(match[1] + match[3], float(match[2])) for match in matches if match]
    units = {unit for unit, _ in parsed}
    if len(parsed) < len(labels):
        return None
    if len(units) <= 1:
        return [(0, number) for _, number in parsed]
    if units <= _HOURS.keys():
        return [(0, number * _HOURS[unit]) for unit, number in parsed]
    return [(_PERIODS[unit], number) for unit, number in parsed] if units <= _PERIODS.keys() else None
