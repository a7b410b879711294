"""The support of data that are as deep and as co-expressed as the real ones, but have no shape."""

from collections.abc import Callable

import numpy as np

from .._compute.runner import iteration_rng
from .._graph import Graph
from .._matrix import dense, stored_values
from .._space import Expression, pca
from .._space.representation import ROUGH
from .._states.depth import Cloud
from .._states.shape import Bowl
from .recipe import Recipe
from .similarity import PathReference
from .support import Perturbation, replays, warn_if_undefined

_SURROGATES = 4
_DIMENSIONS = 20
_MAX_CELLS = 3000
_MAX_ENTRIES = 2**24  # a surrogate is dense


def null_support(
    recipe: Recipe,
    data: Expression,
    depth: np.ndarray,
    perturbation: Callable[[Expression, Graph], Perturbation],
    *,
    n_iter: int,
    seed: int,
    n_jobs: int | None,
) -> np.ndarray:
    """Return `n_iter` similarities, shared among a few surrogates that each get their own hierarchy.

    A surrogate has the leading components of up to 3,000 cells drawn afresh as one bent cloud, and keeps the rest.
    """
    size = min(_MAX_CELLS, max(500, _MAX_ENTRIES // data.matrix.shape[1]))
    cells = np.sort(iteration_rng(seed, 0, 4).permutation(data.n_cells)[:size])
    data = data if len(cells) == data.n_cells else data.with_cells(cells)
    components = pca(data, min(_DIMENSIONS, max(2, data.n_cells // 8)), tolerance=ROUGH)
    scores = components.scores[:, components.variance > 0]
    loadings = (data.matrix.T @ (scores / (scores**2).sum(axis=0))).T
    bowl = Bowl.of(scores)
    cloud = Cloud.around(scores - bowl.at(scores), depth[cells])
    lowest = 0 if not data.embedding and stored_values(data.matrix).min(initial=0) >= 0 else None

    found = []
    for number, share in enumerate(np.array_split(np.arange(n_iter), min(_SURROGATES, n_iter))):
        rng = iteration_rng(seed, 1 + number, 4)
        drawn = cloud.draw(rng)
        values = dense(data.matrix) + (drawn + bowl.at(drawn) - scores) @ loadings
        surrogate = data.with_matrix(values if lowest is None else np.maximum(values, lowest, out=values))
        graph = recipe.fit(surrogate, rng).graph
        found += replays(
            recipe,
            surrogate,
            PathReference.of(graph),
            perturbation(surrogate, graph),
            len(share),
            seed,
            5 + number,
            n_jobs,
        )
    similarity = np.array([each.similarity for each in found])
    warn_if_undefined(similarity)
    return similarity
