"""Association with gene sets: whether a set rebuilds the hierarchy better than random genes do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._compute.runner import iteration_rng, run
from .._graph import Graph
from .._matrix import BLOCK_ENTRIES, take_columns
from .._space import Expression
from .gene_set_nulls import Null, Strata
from .gene_set_pvalues import Outcome, sequential_pvalues
from .recipe import Recipe
from .similarity import Pairs, PathReference
from .support import Draw, Score, replay, score, similarities


@dataclass(frozen=True)
class Association:
    """Each set's `similarity` on all cells, its `statistic` (the same on the `n_cells` tested), and the test."""

    similarity: np.ndarray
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
        self._by_gene = data.matrix if isinstance(data.matrix, np.ndarray) else data.matrix.tocsc()

    def __call__(self, genes: np.ndarray, rng: np.random.Generator) -> Score:
        """Score one set, given as columns of the matrix."""
        values = take_columns(self._by_gene, np.sort(genes))
        if not isinstance(values, np.ndarray):
            values = values.toarray(order="C") if math.prod(values.shape) <= BLOCK_ENTRIES else values.tocsr()
        return score(self.reference, replay(self.recipe, Draw(self.data.with_matrix(values)), rng))

    def on_fewer_cells(self, graph: Graph, n_cells: int) -> Rebuilder:
        """Return the same for `n_cells` cells spread evenly through `graph`, whose paths stay the reference."""
        cells = graph.breadth_first()[0][((np.arange(n_cells) + 0.5) * graph.n_nodes / n_cells).astype(np.int64)]
        pairs = Pairs.choose(np.arange(n_cells))
        in_graph = replace(pairs, sources=cells[pairs.sources], targets=cells.astype(np.int32)[pairs.targets])
        reference = replace(PathReference.on(graph, in_graph), n_cells=n_cells, pairs=pairs)
        return Rebuilder(self.recipe, self.data.with_cells(cells), reference)


def associate(
    whole: Rebuilder,
    graph: Graph,
    sets: Sequence[np.ndarray],
    *,
    null: str,
    logged: bool,
    n_iter: int,
    max_iter: int,
    max_cells: int | None,
    seed: int,
    n_jobs: int | None,
) -> Association:
    """Test each of `sets`, given as columns of the matrix, against its null."""
    strata = Strata.of(whole.data, null, logged=logged)
    is_small = max_cells is None or whole.data.n_cells <= max_cells
    tested = whole if is_small else whole.on_fewer_cells(graph, int(max_cells or 0))
    nulls, number = strata.nulls(sets)
    scores: list[Score] = []

    def observe(rebuild: Rebuilder) -> np.ndarray:
        return keep(list(run(partial(_score_set, rebuild, seed), sets, n_jobs=n_jobs, description="Gene sets")))

    def sample(jobs: np.ndarray, n_open: int) -> np.ndarray:
        task = partial(_score_draw, tested, strata, nulls, seed)
        description = f"Gene sets ({n_open:,} open), to draw {jobs[-1, 1] + 1:,}"
        return keep(list(run(task, jobs.tolist(), n_jobs=n_jobs, description=description)))

    def keep(new: list[Score]) -> np.ndarray:
        scores.extend(new)
        return np.array([each.similarity for each in new])

    similarity = observe(whole)
    statistic = similarity if is_small else observe(tested)
    outcome = sequential_pvalues(statistic, number, strata.alike(nulls), sample, n_iter=n_iter, max_iter=max_iter)
    overlap = np.array([strata.overlap(each, seed) for each in nulls])[number]
    similarities(scores)  # for its warnings
    return Association(similarity, statistic, tested.data.n_cells, overlap, outcome)


def _score_set(rebuild: Rebuilder, seed: int, genes: np.ndarray) -> Score:
    return rebuild(genes, iteration_rng(seed, 0))


def _score_draw(rebuild: Rebuilder, strata: Strata, nulls: list[Null], seed: int, job: list[int]) -> Score:
    return rebuild(*strata.draw(nulls[job[0]], seed, job[1]))
