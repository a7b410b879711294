"""Support: how well the hierarchy of perturbed data agrees with the original."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .._checks import warn
from .._compute.runner import resample
from .._graph import Graph
from .._space import Expression
from .recipe import Recipe
from .similarity import PathReference


class Draw(NamedTuple):
    """Perturbed data. `cells` says which of the original cells it holds, unless it holds all."""

    data: Expression
    cells: np.ndarray | None = None


class Score(NamedTuple):
    """The similarity of one replay, and whether a cell's distances were undefined in it."""

    similarity: float
    had_undefined_cells: bool


Perturbation = Callable[[Expression, np.random.Generator], Draw]


@dataclass(frozen=True)
class GeneSubsample:
    """Keep `size` of the genes."""

    size: int

    def __call__(self, data: Expression, rng: np.random.Generator) -> Draw:
        """Draw the genes."""
        return Draw(data.with_genes(rng.permutation(data.genes)[: self.size]))


@dataclass(frozen=True)
class CellSubsample:
    """Keep `size` of the cells."""

    size: int

    def __call__(self, data: Expression, rng: np.random.Generator) -> Draw:
        """Draw the cells."""
        cells = np.sort(rng.choice(data.n_cells, self.size, replace=False))
        return Draw(data.with_cells(cells), cells)


class Replay(NamedTuple):
    """The graph of a `Draw`; None if no gene varies in it."""

    graph: Graph | None
    cells: np.ndarray | None
    had_undefined_cells: bool


def replay(recipe: Recipe, draw: Draw, rng: np.random.Generator) -> Replay:
    """Rerun a recipe on perturbed data."""
    if draw.data.n_genes == 0:
        return Replay(None, draw.cells, False)
    fit = recipe.fit(draw.data, rng)
    return Replay(fit.graph, draw.cells, len(fit.embedding.undefined) > 0)


def score(reference: PathReference, fit: Replay) -> Score:
    """Compare a replay with the original."""
    return Score(np.nan if fit.graph is None else reference.similarity(fit.graph, fit.cells), fit.had_undefined_cells)


def replays(
    recipe: Recipe,
    data: Expression,
    reference: PathReference,
    perturb: Perturbation,
    n_iter: int,
    seed: int,
    stream: int,
    n_jobs: int | None,
) -> list[Score]:
    """Return the score of each of `n_iter` replays. Stream 0 is the data's own; the others are its surrogates'."""
    recipe.prepare(data)
    scores = resample(
        data,
        perturb=perturb,
        fit=partial(replay, recipe),
        compare=score,
        reference=reference,
        n_iter=n_iter,
        seed=seed,
        stream=stream,
        n_jobs=n_jobs,
        description="Support of a surrogate" if stream else "Support",
    )
    return list(scores)


def similarities(scores: list[Score]) -> np.ndarray:
    """Return the similarities of some replays, with one warning for each kind of trouble among them."""
    values, undefined = np.array(scores, np.float64).reshape(-1, 2).T
    if undefined.any():
        warn(
            f"In {int(undefined.sum())} of {len(values)} replays a cell was constant over the genes drawn, so its "
            "distance is undefined. It was placed at distance 1 from all other cells."
        )
    warn_if_undefined(values)
    return values


def warn_if_undefined(similarity: np.ndarray) -> None:
    """Explain NaN similarities."""
    if np.isnan(similarity).any():
        warn(
            f"{int(np.isnan(similarity).sum())} of {similarity.size} similarities are NaN, because all path lengths "
            "of a hierarchy were equal. The cells are too few or too alike to rank."
        )
