"""A rooted trajectory cut into bins of pseudotime."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .rooted import Rooted

_TIP_QUANTILE = 0.99  # the last few cells of a branch may lie far out, and would leave its last bins empty


@dataclass(frozen=True)
class Bins:
    """Each segment's `parent` (-1 for a root), and each bin's `segment`, `start` and `end`. Parents come first."""

    parent: np.ndarray
    segment: np.ndarray
    start: np.ndarray
    end: np.ndarray

    @classmethod
    def of(cls, tree: Rooted, n_bins: int) -> Bins:
        """Cut the longest lineage into about `n_bins`, and each segment that has a length into two or more."""
        start = np.array([each.start for each in tree.segments])
        end = np.array([each.end for each in tree.segments])
        dense_end = end.copy()
        for number, each in enumerate(tree.segments):
            times = tree.time[tree.segment == number]
            if not each.children and len(times):
                dense_end[number] = np.clip(np.quantile(times, _TIP_QUANTILE), each.start, each.end)
        width = (dense_end.max() - start.min()) / n_bins or 1
        sizes = np.where(dense_end > start, np.maximum(np.round((dense_end - start) / width), 2), 1).astype(np.int64)
        edges = [np.linspace(*each, endpoint=False) for each in zip(start, dense_end, sizes, strict=True)]
        return cls(
            np.array([each.parent for each in tree.segments]),
            np.repeat(np.arange(len(sizes)), sizes),
            np.concatenate(edges),
            np.concatenate([np.append(own[1:], last) for own, last in zip(edges, end, strict=True)]),
        )

    def locate(self, segment: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Return each cell's bin; -1 for a cell without a segment."""
        found = np.full(len(segment), -1)
        for number, first in enumerate(self.first):
            cells = segment == number
            found[cells] = first + np.searchsorted(self.start[self.segment == number][1:], time[cells])
        return found

    def count(self, cell_bins: np.ndarray, sample: np.ndarray) -> np.ndarray:
        """Return bins x samples counts of the cells that have a sample (not -1)."""
        shape = len(self.segment), sample.max() + 1
        places = np.ravel_multi_index((cell_bins[sample >= 0], sample[sample >= 0]), shape)
        return np.bincount(places, minlength=np.prod(shape)).reshape(shape)

    @cached_property
    def first(self) -> np.ndarray:
        """Each segment's first bin."""
        return np.searchsorted(self.segment, np.arange(len(self.parent)))

    @cached_property
    def index(self) -> np.ndarray:
        """Each bin's number within its segment."""
        return np.arange(len(self.segment)) - self.first[self.segment]

    @cached_property
    def position(self) -> np.ndarray:
        """The share of its segment that lies before each bin."""
        return self.index / np.bincount(self.segment)[self.segment]

    @cached_property
    def previous(self) -> np.ndarray:
        """The bin before each; -1 at a root."""
        last = np.append(self.first[1:] - 1, [len(self.segment) - 1, -1])
        return np.where(self.index > 0, np.arange(len(self.segment)) - 1, last[self.parent[self.segment]])

    @cached_property
    def path(self) -> np.ndarray:
        """Segments x segments: which lie on the way from the root to each, itself included."""
        path = np.eye(len(self.parent), dtype=bool)
        for segment, parent in enumerate(self.parent):
            if parent >= 0:
                path[segment] |= path[parent]
        return path

    @cached_property
    def sisters(self) -> np.ndarray:
        """Segments x segments: which others leave the same fork."""
        return (self.parent[:, None] == self.parent) & (self.parent >= 0) & ~np.eye(len(self.parent), dtype=bool)

    @cached_property
    def forks(self) -> np.ndarray:
        """The segments that end in a fork."""
        return np.unique(self.parent[self.parent >= 0])

    @cached_property
    def tips(self) -> np.ndarray:
        """The segments in which lineages end."""
        return np.setdiff1d(np.arange(len(self.parent)), self.parent)

    def by_segment(self, counts: np.ndarray) -> np.ndarray:
        """Add up bins x samples `counts` within each segment."""
        return np.add.reduceat(counts, self.first)
