"""Whether a valley of density parts clusters, judged on cells that took no part in finding them."""

import numpy as np

from .._compute.jit import kernel

_DEEP = 0.5  # the most that a valley may hold, as a share of the lower peak
_EMPTY = 0.15  # the same on the straight way between two centres, where a curve would feign a shallower one
_SIGMAS = 2.0  # by which it must fall short of that peak
_NEGLIGIBLE = 0.1  # a neighbour with less than this share of a cluster's cells does not count against it
_MIN_CELLS = 4  # on each side of the split
_WINDOWS = np.array([[1], [1 / 3], [0], [-1 / 3]])  # at a cluster's median, 1, and around its junction with another, 0


def extend_labels(labels: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Give each cell labelled -1 the vote of its labelled neighbours in `index`, nearer ones counting more."""
    extended = labels.copy()
    _vote(labels, index, np.zeros(labels.max() + 1), extended)
    return extended


def separated(coordinates: np.ndarray, index: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Say for each cluster whether it stands apart from some other, and runs into none.

    The cells labelled -1 are held out. Two clusters stand apart if no cell of one lists a cell of the other in
    `index`, or if the held-out cells thin out on the way from each centre to the place where the two touch. The way
    bends there, because on a straight axis the cells of a curved trajectory pile up at both ends. A gap that is
    nearly empty counts on the straight way too: a few poor cells can lead the bent one astray.
    """
    extended = extend_labels(labels, index)
    n_labels = labels.max() + 1
    sizes = np.bincount(labels[labels >= 0])
    held_out = np.where(labels < 0, extended, -1)
    judged = np.flatnonzero(np.minimum(sizes, np.bincount(held_out + 1, minlength=n_labels + 1)[1:]) >= _MIN_CELLS)
    place = np.full(n_labels + 1, -1)
    place[judged] = np.arange(len(judged))
    fitted, tested = (_members(coordinates, place[codes], len(judged)) for codes in (labels, held_out))
    centres = [points.mean(axis=0) for points in fitted]
    variances = [points.var(axis=0).sum() for points in fitted]

    contacts = _contacts(place[extended], index, len(judged))
    n_touched = np.bincount(np.array(list(contacts), np.int64).ravel(), minlength=len(judged))
    apart = n_touched < len(judged) - 1
    fused = np.zeros(len(judged), bool)
    for (a, b), ends in contacts.items():
        if fused[a] and fused[b]:
            continue
        midpoint = (centres[a] + centres[b]) / 2
        junction = _junction(coordinates, ends, midpoint, (variances[a] + variances[b]) / 2)
        for via, depth in [(midpoint, _EMPTY), (junction, _DEEP)]:
            before, after = (_towards(centres[own], tested[own], via) for own in (a, b))
            if parted := has_valley(before, after, depth) and has_valley(after, before, depth):
                break
        if parted:
            apart[a] = apart[b] = True
        else:
            fused[a] |= len(fitted[b]) >= _NEGLIGIBLE * len(fitted[a])
            fused[b] |= len(fitted[a]) >= _NEGLIGIBLE * len(fitted[b])
    return np.isin(np.arange(n_labels), judged[apart & ~fused])


def has_valley(own: np.ndarray, other: np.ndarray, depth: float) -> bool:
    """Say whether far fewer cells lie near a junction than amid `own`, from their distances on its two sides."""
    median = np.partition(own, len(own) // 2)[len(own) // 2]
    if median <= 0:
        return False
    peak, *valleys = (np.abs(np.concatenate([own, -other]) / median - _WINDOWS) <= 1 / 3).sum(axis=1).tolist()
    valley = min(valleys)
    return valley <= depth * peak and peak - valley >= _SIGMAS * (peak + valley) ** 0.5


def _towards(centre: np.ndarray, points: np.ndarray, junction: np.ndarray) -> np.ndarray:
    """Return how far `points` lie from `junction` in the direction of `centre`."""
    axis = centre - junction
    return (points - junction) @ axis / (np.linalg.norm(axis) or 1)


def _contacts(codes: np.ndarray, index: np.ndarray, n_groups: int) -> dict[tuple[int, int], np.ndarray]:
    """Return the ends of the links between each two groups. The pairs likeliest to be fused come first."""
    cell, rank = np.nonzero((codes[index] != codes[:, None]) & (codes[index] >= 0) & (codes[:, None] >= 0))
    ends = np.column_stack([cell, index[cell, rank]])
    own, other = codes[ends].T
    pairs, pair = np.unique(np.minimum(own, other) * n_groups + np.maximum(own, other), return_inverse=True)
    links = zip(pairs.tolist(), _members(ends, pair, len(pairs)), strict=True)
    return {divmod(pair, n_groups): each for pair, each in sorted(links, key=lambda item: -len(item[1]))}


def _junction(coordinates: np.ndarray, ends: np.ndarray, midpoint: np.ndarray, variance: float) -> np.ndarray:
    """Return the mean of the links' `ends`, drawn back to `midpoint` by as much as chance explains."""
    cells, counts = np.unique(ends, return_counts=True)
    weights = counts / ends.size
    offset = weights @ coordinates[cells] - midpoint
    chance = 2 * variance * (weights @ weights)
    squared = offset @ offset
    return midpoint + offset * (1 - chance / squared) if squared > chance else midpoint


def _members(rows: np.ndarray, codes: np.ndarray, n_groups: int) -> list[np.ndarray]:
    ends = np.cumsum(np.bincount(codes + 1, minlength=n_groups + 1))
    return np.split(rows[np.argsort(codes, kind="stable")], ends)[1:-1]


@kernel
def _vote(labels: np.ndarray, index: np.ndarray, votes: np.ndarray, extended: np.ndarray) -> None:
    for cell in range(len(labels)):
        if labels[cell] < 0:
            most = 0.0
            for rank in range(index.shape[1]):
                label = labels[index[cell, rank]]
                if label >= 0:
                    votes[label] += 1 / (rank + 2)
                    if votes[label] > most:
                        most = votes[label]
                        extended[cell] = label
            for rank in range(index.shape[1]):
                votes[labels[index[cell, rank]]] = 0.0
