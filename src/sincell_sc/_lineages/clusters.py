"""Hard or soft clusters, and the distances between them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from .._space import Points
from .recipe import TreeRecipe

_MUTUAL_NEIGHBORS = 50
_NEGLIGIBLE = 1e-10  # of the data's variance
_LEAST_VARIANCE = 1e-3  # of the pooled variance in the same dimension


@dataclass(frozen=True)
class Clusters:
    """Each cell's cluster, or -1; and for soft clusters the memberships, of which `codes` names the largest."""

    codes: np.ndarray
    n_clusters: int
    soft: np.ndarray | None = None

    @classmethod
    def of(cls, labels: np.ndarray) -> Clusters:
        """Return a cluster for each label that occurs, in their order; a negative one is no label."""
        used = np.bincount(labels[labels >= 0]) > 0
        return cls(np.append(np.cumsum(used) - 1, -1)[np.maximum(labels, -1)], int(used.sum()))

    @cached_property
    def members(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each cluster's cells and their memberships."""
        if self.soft is not None:
            return [(np.flatnonzero(column), column[column > 0]) for column in self.soft.T]
        order = np.argsort(self.codes.astype(np.int16), kind="stable")
        ends = np.cumsum(np.bincount(self.codes + 1, minlength=self.n_clusters + 1))
        return [(cells, np.ones(len(cells))) for cells in np.split(order, ends[:-1])[1:]]

    @property
    def sizes(self) -> np.ndarray:
        """The sum of each cluster's memberships."""
        return np.array([share.sum() for _, share in self.members])

    def core(self, cluster: int) -> np.ndarray:
        """Return the cells that belong to a cluster by half or more; failing that, those that belong to it most."""
        cells, share = self.members[cluster]
        return cells[share >= min(0.5, share.max())]

    def on_paths(self, paths: list[list[int]]) -> np.ndarray:
        """Return each cell's membership of the clusters on each path (paths x cells)."""
        passes = np.zeros((len(paths), self.n_clusters + 1))
        for row, path in zip(passes, paths, strict=True):
            row[path] = 1
        return passes.take(self.codes, axis=1) if self.soft is None else passes[:, :-1] @ self.soft.T

    def centers(self, points: np.ndarray, kind: str = "mean") -> np.ndarray:
        """Return the mean or the median of each cluster; NaN for an empty one."""
        centers = np.full((self.n_clusters, points.shape[1]), np.nan)
        for center, (cells, share) in zip(centers, self.members, strict=True):
            if len(cells):
                center[:] = share @ points[cells] / share.sum() if kind == "mean" else _median(points[cells], share)
        return centers

    def scatter(self, points: np.ndarray, cluster: int) -> np.ndarray:
        """Return a cluster's sums of squares and products about its mean."""
        cells, share = self.members[cluster]
        deviations = points[cells]
        deviations -= share @ deviations / share.sum()
        return (deviations.T * share) @ deviations


def cluster_distances(points: np.ndarray, clusters: Clusters, recipe: TreeRecipe) -> np.ndarray:
    """Return the distances between clusters, none of which is empty."""
    if recipe.distance == "mnn":
        return _mutual_neighbor_distances(points, clusters)
    centers = clusters.centers(points, recipe.center)
    squared = np.zeros((clusters.n_clusters,) * 2)
    covariances = _covariances(points, clusters, centers, recipe.distance)
    for first in range(clusters.n_clusters - 1):
        gaps = centers[first + 1 :] - centers[first]
        summed = covariances[first + 1 :] + covariances[first]
        scaled = gaps / summed if summed.ndim == 2 else np.linalg.solve(summed, gaps[..., None])[..., 0]
        squared[first, first + 1 :] = (gaps * scaled).sum(axis=1)
    return np.sqrt(squared + squared.T)


def continuity(points: np.ndarray, clusters: Clusters, edges: np.ndarray) -> np.ndarray:
    """Return for each edge the density of cells halfway between its clusters, over that at the sparser centre."""
    centers = clusters.centers(points)
    values = np.ones(len(edges))
    for edge, (first, second) in enumerate(edges):
        step = centers[second] - centers[first]
        if step.any():
            cells, shares = map(np.concatenate, zip(clusters.members[first], clusters.members[second], strict=True))
            position = (points[cells] - centers[first]) @ step / (step @ step)
            near, middle, far = (shares[np.abs(position - spot) < 1 / 6].sum() for spot in (0, 0.5, 1))
            values[edge] = min(middle / max(min(near, far), 1), 1)
    return values


def _covariances(points: np.ndarray, clusters: Clusters, centers: np.ndarray, distance: str) -> np.ndarray:
    """Return a positive definite matrix for each cluster, or a row of variances where the diagonal must do."""
    if distance == "euclidean":
        return np.full(centers.shape, 0.5)
    n_dims = points.shape[1]
    freedom = np.maximum(clusters.sizes - 1, 0)
    scatters = np.array([clusters.scatter(points, cluster) for cluster in range(clusters.n_clusters)])
    pooled = scatters.sum(axis=0) / max(freedom.sum(), 1)
    spread = pooled.diagonal() + centers.var(axis=0)
    constant = spread <= 1e-26 * np.abs(centers).max(axis=0) ** 2  # but for rounding
    floor = np.where(constant, spread.max() or 1, _NEGLIGIBLE * spread)
    single = (freedom < 0.5) | (scatters.diagonal(axis1=1, axis2=2) <= floor).all(axis=1)  # one cell, or its copies
    covariances = np.where(single[:, None, None], pooled, scatters / np.maximum(freedom, 0.5)[:, None, None])
    if distance == "diagonal" or clusters.sizes.min() <= n_dims:
        return np.maximum(covariances.diagonal(axis1=1, axis2=2), _LEAST_VARIANCE * pooled.diagonal() + floor)
    return covariances + np.diag(floor)


def _mutual_neighbor_distances(points: np.ndarray, clusters: Clusters) -> np.ndarray:
    spaces = [Points(points[clusters.core(cluster)]) for cluster in range(clusters.n_clusters)]
    distances = np.zeros((clusters.n_clusters,) * 2)
    for (first, one), (second, other) in combinations(enumerate(spaces), 2):
        forth, gaps = other.query(one.coordinates, min(_MUTUAL_NEIGHBORS, other.n_cells))
        named = np.unique(forth)  # only these can be mutual, and between distant clusters they are few
        back, _ = one.query(other.coordinates[named], min(_MUTUAL_NEIGHBORS, one.n_cells))
        mutual = np.isin(np.arange(one.n_cells)[:, None] * other.n_cells + forth, back * other.n_cells + named[:, None])
        distances[first, second] = distances[second, first] = np.sqrt(np.median(gaps[mutual] ** 2))
    return distances


def _median(values: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Return weighted medians of columns; the mean of the lower and the upper one, as for equal weights."""
    weights = np.broadcast_to(share[:, None], values.shape)
    lower, upper = (np.quantile(sign * values, 0.5, axis=0, weights=weights, method="inverted_cdf") for sign in (1, -1))
    return (lower - upper) / 2
