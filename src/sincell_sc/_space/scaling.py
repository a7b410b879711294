"""Coordinates that reproduce given distances: classical and non-metric MDS, and t-SNE."""

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from .._matrix import blocks
from .eigen import leading_eigenpairs
from .pca import Components
from .space import Space

#: Most cells for non-metric MDS, which refits every pair at each step.
MAX_NONMETRIC_CELLS = 5_000

_RANK_TOLERANCE = 1e-9  # an eigenvalue below this share of the first is rounding


def classical_mds(distances: np.ndarray, n_comps: int) -> Components:
    """Return the leading axes of the double-centred squared distances; an axis with no positive variance is 0."""
    gram = distances**2
    means = gram.mean(axis=0)
    gram -= means
    gram -= (means - means.mean())[:, None]
    gram *= -0.5
    values, vectors = leading_eigenpairs(gram, n_comps)
    values = np.where(values > _RANK_TOLERANCE * values[0], values, 0)
    n_free = len(gram) - 1
    return Components(vectors * np.sqrt(values), values / n_free, float(np.trace(gram)) / n_free)


def landmark_mds(space: Space, n_comps: int, n_landmarks: int = 500) -> np.ndarray:
    """Return classical MDS coordinates of evenly drawn cells, with the others placed by their distances to those."""
    every = np.arange(space.n_cells)
    landmarks = every[:: -(-space.n_cells // n_landmarks)]
    among = space.between(landmarks, landmarks)
    axes = classical_mds(among, min(n_comps, len(landmarks) - 1)).scores
    axes = axes[:, : max(1, np.count_nonzero(axes.any(axis=0)))]
    placing = -0.5 * axes / np.maximum((axes**2).sum(axis=0), 1e-300)
    typical = (among**2).mean(axis=0)
    parts = blocks(space.n_cells, len(landmarks))
    return np.concatenate([(space.between(every[part], landmarks) ** 2 - typical) @ placing for part in parts])


def nonmetric_mds(distances: np.ndarray, start: np.ndarray, n_steps: int = 100) -> tuple[np.ndarray, float]:
    """Minimise Kruskal's stress from `start`; return the coordinates, at its size, and the stress in percent."""
    from scipy.optimize import isotonic_regression, minimize
    from scipy.spatial.distance import pdist, squareform

    size = np.linalg.norm(start)
    if size == 0:
        return start, 0.0
    # Tied distances share one fitted value, so that the order of the cells does not matter.
    _, level, n_tied = np.unique(squareform(distances, checks=False), return_inverse=True, return_counts=True)

    def squared_stress(flat: np.ndarray) -> tuple[float, np.ndarray]:
        points = flat.reshape(start.shape)
        embedded = pdist(points)
        residual = embedded - isotonic_regression(np.bincount(level, embedded) / n_tied, weights=n_tied).x[level]
        total = embedded @ embedded
        value = residual @ residual / total
        pull = squareform((residual - value * embedded) / np.where(embedded > 0, embedded, 1) * (2 / total))
        return value, (pull.sum(axis=1)[:, None] * points - pull @ points).ravel()

    flat = start.ravel() / size
    value = squared_stress(start.ravel())[0]
    if n_steps:
        fit = minimize(squared_stress, flat, jac=True, method="L-BFGS-B", options={"maxiter": n_steps, "ftol": 1e-7})
        flat = fit.x
        value = fit.fun
    return flat.reshape(start.shape) * (size / np.linalg.norm(flat)), 100 * float(np.sqrt(value))


def tsne(space: Space, n_comps: int, perplexity: float, rng: np.random.Generator) -> np.ndarray:
    """Return Barnes-Hut t-SNE coordinates from a random start. Only neighbours' distances are read."""
    from sklearn.manifold import TSNE

    n_cells = space.n_cells
    index, distance = space.nearest(min(n_cells - 1, int(3 * perplexity + 1)))
    index = np.column_stack([np.arange(n_cells), index])  # scikit-learn expects each cell in its own list
    distance = np.column_stack([np.zeros(n_cells), distance])
    indptr = np.arange(n_cells + 1) * index.shape[1]
    neighbours = sparse.csr_matrix((distance.ravel(), index.ravel(), indptr), shape=(n_cells, n_cells))
    seed = int(rng.integers(2**32))
    model = TSNE(n_comps, perplexity=perplexity, metric="precomputed", init="random", angle=0.25, random_state=seed)
    with threadpool_limits(1, user_api="openmp"):  # its sums depend on the thread count
        return model.fit_transform(neighbours).astype(np.float64)
