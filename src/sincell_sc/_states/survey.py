"""A hierarchy's fitted cells as the verdict and the branches see them, and their resamples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._graph import Graph
from .._space import Points
from .._space.mnn import correct_batches
from .components import centred, count_leading, principal_axes, standardized
from .denoising import Denoised, denoise, weighted_again
from .shape import plain_components
from .smoothing import smooth

#: What a resample keeps.
GENE_SHARE = 0.9
CELL_SHARE = 0.8

_DONORS = 8  # fitted cells whose places a cell that was not fitted takes in turn


class Draw(NamedTuple):
    """One resample: all fitted `cells`, those of them `kept`, and the graph of these, if the user chose one."""

    cells: Denoised
    kept: np.ndarray
    graph: Graph | None = None


@dataclass(frozen=True)
class Survey:
    """The cells `fitted`, with their `weights`, `coordinates`, `depth` and `batches`; and all cells `smoothed`.

    `values` are the fitted cells' genes, if resamples start from them and from their `gene_fit`. `rebuild` takes some
    of the fitted cells and a generator, and gives the graph that the user chose on them and on some of the genes.
    """

    fitted: np.ndarray
    weights: np.ndarray
    coordinates: np.ndarray
    n_genes: int
    smoothed: np.ndarray
    depth: np.ndarray
    batches: np.ndarray | None = None
    values: np.ndarray | None = None
    gene_fit: tuple[np.ndarray, np.ndarray] | None = None
    rebuild: Callable[[np.ndarray, np.random.Generator], Graph] | None = None

    @cached_property
    def denoised(self) -> Denoised:
        """The fitted cells in the space of states."""
        return denoise(self.coordinates, np.arange(len(self.fitted)), self.n_genes)

    @cached_property
    def noise(self) -> np.ndarray:
        """Each fitted cell's offset from the mean of its neighbours."""
        points = self.denoised.points
        return points - smooth(points, np.arange(len(points))).cells

    @cached_property
    def unit(self) -> float:
        """The standard deviation of the noise along its widest axis."""
        return float(np.sqrt(np.linalg.eigvalsh(self.noise.T @ self.noise / len(self.noise))[-1])) or 1.0

    @cached_property
    def donors(self) -> np.ndarray:
        """For every cell, the fitted cells that stand for it: itself, or the nearest."""
        donors = np.empty((len(self.smoothed), _DONORS), np.int32)
        donors[self.fitted] = np.arange(len(self.fitted))[:, None]
        if len(others := np.setdiff1d(np.arange(len(donors)), self.fitted, assume_unique=True)):
            donors[others] = Points(self.smoothed[self.fitted]).query(self.smoothed[others], _DONORS)[0]
        return donors

    def plain(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coordinates and the depth in which a test looks for shape among some of the fitted cells."""
        if self.values is None:
            return self.coordinates[cells], self.depth[cells]
        batches = None if self.batches is None else self.batches[cells]
        return plain_components(self.values[cells], batches), self.depth[cells]

    def draw(self, rng: np.random.Generator) -> Draw:
        """Make every choice again, on some of the cells and genes."""
        n_cells = len(self.fitted)
        kept = np.sort(rng.permutation(n_cells)[: round(CELL_SHARE * n_cells)])
        if self.rebuild is not None:
            return Draw(self.denoised, kept, self.rebuild(kept, rng))
        if self.values is None or self.gene_fit is None:
            return Draw(denoise(self.coordinates, kept, self.n_genes), kept)
        n_genes = max(1, round(GENE_SHARE * self.n_genes))
        weights = self.gene_fit[1] * (rng.permutation(self.n_genes) < n_genes)
        values = self._profiles
        own = values[kept]
        scores = self.gene_fit[0][kept]
        if self.batches is None:
            scores, _ = principal_axes(own, weights, scores)
            leading = scores[:, : count_leading(scores)]
        else:  # merging is most of the work, so it is redone only for the final components
            leading = self.coordinates[kept]
        axes = weighted_again(own, scores, weights, leading)
        coordinates = (values @ axes.loadings[:, : count_leading(axes.scores)].astype(np.float32)).astype(np.float64)
        coordinates = coordinates if self.batches is None else correct_batches(coordinates, self.batches)
        return Draw(denoise(coordinates, kept, n_genes), kept)

    @cached_property
    def _profiles(self) -> np.ndarray:
        assert self.values is not None
        return centred(standardized(self.values))
