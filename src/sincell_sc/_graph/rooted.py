"""A rooted trajectory as its users see it, whichever method drew it: named lineages that share segments."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from .._checks import listing


@dataclass(frozen=True)
class Segment:
    """A stretch from a root or fork to the next fork or end, with the `lineages` that run through it.

    `parent` and `children` are positions among the segments. A parent comes before its children; a root's is -1.
    """

    lineages: tuple[int, ...]
    parent: int
    children: tuple[int, ...]
    start: float
    end: float


@dataclass(frozen=True)
class Rooted:
    """The lineages' `names`, each cell's `time` and `weights` (cells x lineages), and its `segment`.

    A cell that no root reaches has the time NaN, no weight, and the segment -1. A cell of the trunk has a weight near 1
    on every lineage.
    """

    names: list[str]
    time: np.ndarray
    weights: np.ndarray
    segments: list[Segment]
    segment: np.ndarray

    @classmethod
    def of(cls, names: list[str], time: np.ndarray, weights: np.ndarray, paths: Sequence[Sequence[int]]) -> Rooted:
        """Find the segments from each lineage's path of nodes, and their times from the cells."""
        sets, parents = _shared_stretches(paths)
        members = np.array([np.isin(np.arange(len(paths)), own) for own in sets], np.float64)
        top = weights.max(axis=1, keepdims=True)
        reached = np.isfinite(time) & (top[:, 0] > 0)
        misfit = members.sum(axis=1) - 2 * (weights / np.where(top > 0, top, 1)) @ members.T
        segment = np.where(reached, misfit.argmin(axis=1), -1)

        segments: list[Segment] = []
        for number, (own, parent) in enumerate(zip(sets, parents, strict=True)):
            children = tuple(other for other, above in enumerate(parents) if above == number)
            below = [other for other, theirs in enumerate(sets) if set(theirs) <= set(own)]
            times = np.sort(time[np.isin(segment, below)])
            start = segments[parent].end if parent >= 0 else float(times[0]) if len(times) else 0.0
            # A fork lies where as many cells come earlier as the segment has.
            n_own = int((segment == number).sum())
            end = max(start, float(times[n_own - 1])) if n_own else start
            segments.append(Segment(own, parent, children, start, end))
        return cls(names, np.where(reached, time, np.nan), weights * reached[:, None], segments, segment)

    @property
    def forks(self) -> list[int]:
        """The segments that end in a fork."""
        return [number for number, segment in enumerate(self.segments) if segment.children]

    def below(self, segment: int) -> np.ndarray:
        """Return which cells lie on a segment or after it."""
        own = set(self.segments[segment].lineages)
        return np.isin(self.segment, [number for number, each in enumerate(self.segments) if set(each.lineages) <= own])

    def label(self, segment: int) -> str:
        """Name a segment by the lineages that run through it."""
        return " + ".join(self.names[lineage] for lineage in self.segments[segment].lineages)

    def find(self, lineage: object, argument: str = "lineage") -> int:
        """Return the position of a lineage that a user gives by its name or its number."""
        return find_lineage(self.names, lineage, argument)


def find_lineage(names: Sequence[str], lineage: object, argument: str = "lineage") -> int:
    """Return the position among `names` of a name, or of a number from 1. Names that are numbers mean only those."""
    known = list(names)
    numbers = [] if any(name.isdecimal() for name in known) else [str(place + 1) for place in range(len(known))]
    for choices in (known, numbers):
        if str(lineage) in choices:
            return choices.index(str(lineage))
    hint = f", or a number from 1 to {len(numbers)}" if numbers else ""
    raise ValueError(f"{argument}={lineage!r} is unknown. Choose among {listing(known, 50)}{hint}.")


def as_lineage_names(ends: Iterable[str], column: str | None) -> list[str]:
    """Make the groups of a `column` at the lineages' ends into names. Cluster "3" must not read as lineage 3."""
    return distinct([f"{column or 'cluster'} {name}" if name.isdecimal() else name for name in ends])


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Add a number to the names that occur twice, or among those `taken`: "Alpha (1)", "Alpha (2)"."""
    found = list(names)
    used = Counter([*found, *taken])
    repeated = {name for name in found if used[name] > 1}
    for place, name in enumerate(found):
        if name in repeated:
            found[place] = next(new for number in range(1, len(used) + 2) if (new := f"{name} ({number})") not in used)
            used[found[place]] = 1
    return found


def _shared_stretches(paths: Sequence[Sequence[int]]) -> tuple[list[tuple[int, ...]], list[int]]:
    """Return each set of paths that start alike for some way, and the position of the next larger set."""
    sets: list[tuple[int, ...]] = []
    parents = []
    pending = [(tuple(range(len(paths))), 0, -1)]
    while pending:
        group, depth, parent = pending.pop(0)
        following: dict[tuple[int, ...], list[int]] = {}
        for path in group:
            step = (paths[path][depth],) if depth < len(paths[path]) else (-1, path)
            following.setdefault(step, []).append(path)
        for own in map(tuple, following.values()):
            is_new = parent < 0 or own != sets[parent]
            if is_new:
                sets.append(own)
                parents.append(parent)
            if len(own) > 1:
                pending.append((own, depth + 1, len(sets) - 1 if is_new else parent))
    return sets, parents
