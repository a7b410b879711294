"""Sequencing depth, and surrogates of the cells that keep it and their co-expression but have no shape."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._matrix import Matrix, blocks
from .._space import Expression

_MAX_STRATA = 10
_STRATUM_CELLS_PER_DIMENSION = 8
_LIGHT_TAILS = 0.9  # of a Gaussian's kurtosis
_SPECIFIC_SHARE = 0.5
_SAMPLE_CELLS = 5000


def technical_depth(matrix: Matrix) -> np.ndarray:
    """Return the number of genes that each cell detects; zeros if that follows biology, which must not be erased.

    A gene is detected above 0 or, in scaled data, above its lowest value.
    """
    if isinstance(matrix, np.ndarray):
        lowest = np.minimum(matrix.min(axis=0), 0)
        detected = np.concatenate([(matrix[cells] > lowest).sum(axis=1) for cells in blocks(*matrix.shape)])
    else:
        detected = np.diff(matrix.indptr)
    some = slice(None, None, -(-len(detected) // _SAMPLE_CELLS))
    if np.mean(detected) > 0.99 * matrix.shape[1] or _is_gene_specific(Expression(matrix[some].copy()), detected[some]):
        return np.zeros(len(detected))
    return detected.astype(np.float64)


def depth_design(depth: np.ndarray) -> np.ndarray:
    """Return a cubic in the depth."""
    return np.vander((depth - depth.mean()) / (depth.std() or 1), 4)


def residuals(points: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Return what least squares on `design` leaves of `points`."""
    return points - design @ np.linalg.lstsq(design, points, rcond=None)[0]


@dataclass(frozen=True)
class Cloud:
    """Cells as one elliptical cloud in each stratum of depth: its cells, mean and root covariance.

    `radii` are the cells' distances from the mean in that covariance; NaN where they are to be Gaussian.
    """

    strata: list[tuple[np.ndarray, np.ndarray, np.ndarray]]
    radii: np.ndarray

    @classmethod
    def around(cls, points: np.ndarray, depth: np.ndarray) -> Cloud:
        """Describe `points`."""
        n_cells, n_dims = points.shape
        if not n_dims:  # the cells coincide
            return cls([(np.arange(n_cells), np.empty(0), np.empty((0, 0)))], np.full(n_cells, np.nan))
        n_strata = (
            int(np.clip(n_cells // (_STRATUM_CELLS_PER_DIMENSION * n_dims), 1, _MAX_STRATA)) if np.ptp(depth) else 1
        )
        strata = []
        radii = np.empty(n_cells)
        for cells in np.array_split(np.lexsort((np.linalg.norm(points, axis=1), depth)), n_strata):
            mean = points[cells].mean(axis=0)
            whitened, spread, axes = np.linalg.svd(points[cells] - mean, full_matrices=False)
            radii[cells] = np.linalg.norm(whitened, axis=1)
            # Light tails are shape, as of a ring, and are not kept.
            if np.mean(radii[cells] ** 4) < np.mean(radii[cells] ** 2) ** 2 * (1 + 2 / n_dims) * _LIGHT_TAILS:
                radii[cells] = np.nan
            strata.append((cells, mean, spread[:, None] * axes))
        return cls(strata, radii)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """Give each cell a random direction from its stratum's mean. Outliers stay outliers; all shape is lost."""
        points = np.empty((len(self.radii), len(self.strata[0][1])))
        for cells, mean, root in self.strata:
            direction = rng.standard_normal((len(cells), len(root)))
            if np.isnan(self.radii[cells[0]]):
                direction *= len(cells) ** -0.5
            else:
                direction *= (self.radii[cells] / np.sqrt(np.einsum("ij,ij->i", direction, direction)))[:, None]
            points[cells] = mean + direction @ root
        return points


def _is_gene_specific(data: Expression, detected: np.ndarray) -> bool:
    """Technical depth moves a gene by an amount that its mean predicts; a change of state does not."""
    if data.n_genes < 30 or not np.ptp(detected):
        return False
    scores = (detected - detected.mean()) / detected.std() / data.n_cells
    correlation = data.back_project(scores[:, None])[:, 0] * data.gene_factors(True)
    level = np.argsort(np.argsort(data.summary.mean[data.genes])) / data.n_genes
    specific = residuals(correlation, np.vander(2 * level - 1, 6))
    chance = 1 / data.n_cells
    return bool(np.mean(specific**2) - chance > _SPECIFIC_SHARE * max(np.mean(correlation**2) - chance, 2 * chance))
