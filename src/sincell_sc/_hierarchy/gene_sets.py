"""Association with gene sets: whether a set rebuilds the hierarchy better than random genes do."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, get_args

import numpy as np

from .._compute.runner import iteration_rng, run
from .._graph import Graph
from .._matrix import BLOCK_ENTRIES, take_columns
from .._space import Expression
from .gene_set_nulls import Null, Strata
from .gene_set_pvalues import Outcome, sequential_pvalues
from .gene_set_recovery import Recovery
from .recipe import Recipe
from .similarity import PathReference, spread_through
from .support import Draw, Score, replay, score, similarities

Statistic = Literal["recovery", "similarity"]
STATISTICS = get_args(Statistic)

_Measure = Callable[[np.ndarray, np.random.Generator], Score]


@dataclass(frozen=True)
class Association:
    """Each set's `similarity`, its `statistic` on the `n_cells` tested, and the test."""

    similarity: np.ndarray
    exact: bool  # whether that compares all pairs of its cells
    statistic: np.ndarray
    n_cells: int
    overlap: np.ndarray  # with the draws of its null
    outcome: Outcome


class Rebuilder:
    """Rebuilds a hierarchy from some of the genes of `data`, and compares it with the original.

    Sets are small beside the matrix, so each fit gets a copy of its own columns and never reads the others.
    """

    def __init__(self, recipe: Recipe, data: Expression, reference: PathReference) -> None:
        self.recipe = recipe
        self.data = data
        self.reference = reference
        self.n_cells = data.n_cells
        self._by_gene = data.matrix if isinstance(data.matrix, np.ndarray) else data.matrix.tocsc()

    @classmethod
    def of(cls, recipe: Recipe, data: Expression, graph: Graph, max_cells: int | None, exact: bool) -> Rebuilder:
        """Return one for up to `max_cells` cells, spread evenly through `graph`, whose paths stay the reference."""
        if max_cells is None or data.n_cells <= max_cells:
            return cls(recipe, data, PathReference.of(graph, exact))
        cells = spread_through(graph, max_cells)
        return cls(recipe, data.with_cells(cells), PathReference.between(graph, cells, exact))

    def __call__(self, genes: np.ndarray, rng: np.random.Generator) -> Score:
        """Score one set, given as columns of the matrix."""
        values = take_columns(self._by_gene, np.sort(genes))
        if not isinstance(values, np.ndarray):
            values = values.toarray(order="C") if math.prod(values.shape) <= BLOCK_ENTRIES else values.tocsr()
        return score(self.reference, replay(self.recipe, Draw(self.data.with_matrix(values)), rng))


def associate(
    recipe: Recipe,
    data: Expression,
    graph: Graph,
    sets: Sequence[np.ndarray],
    *,
    statistic: Statistic,
    null: str,
    logged: bool,
    n_iter: int,
    max_iter: int,
    max_cells: int | None,
    exact: bool,
    seed: int,
    n_jobs: int | None,
) -> Association:
    """Test each of `sets`, given as columns of the matrix, against its null."""
    strata = Strata.of(data, null, logged=logged)
    nulls, number = strata.nulls(sets)
    scores: list[Score] = []

    def observe(measure: _Measure) -> np.ndarray:
        return keep(list(run(partial(_score_set, measure, seed), sets, n_jobs=n_jobs, description="Gene sets")))

    def sample(jobs: np.ndarray, n_open: int) -> np.ndarray:
        task = partial(_score_draw, tested, strata, nulls, seed)
        description = f"Gene sets ({n_open:,} open), to draw {jobs[-1, 1] + 1:,}"
        return keep(list(run(task, jobs.tolist(), n_jobs=n_jobs, description=description)))

    def keep(new: list[Score]) -> np.ndarray:
        scores.extend(new)
        return np.array([each.similarity for each in new])

    rebuild = Rebuilder.of(recipe, data, graph, max_cells if statistic == "recovery" else None, exact)
    similarity = observe(rebuild)
    tested: Rebuilder | Recovery = rebuild
    if statistic == "recovery":
        tested = Recovery.of(data, graph)
    elif max_cells is not None and data.n_cells > max_cells:
        tested = Rebuilder.of(recipe, data, graph, max_cells, exact=False)
    observed = similarity if tested is rebuild else observe(tested)
    outcome = sequential_pvalues(observed, number, strata.alike(nulls), sample, n_iter=n_iter, max_iter=max_iter)
    overlap = np.array([strata.overlap(each, seed) for each in nulls])[number]
    similarities(scores)  # for its warnings
    return Association(similarity, rebuild.reference.pairs.exact, observed, tested.n_cells, overlap, outcome)


def _score_set(measure: _Measure, seed: int, genes: np.ndarray) -> Score:
    return measure(genes, iteration_rng(seed, 0))


def _score_draw(measure: _Measure, strata: Strata, nulls: list[Null], seed: int, job: list[int]) -> Score:
    return measure(*strata.draw(nulls[job[0]], seed, job[1]))
