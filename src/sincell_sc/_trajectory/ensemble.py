"""The backbone of the data and of its resamples, which branches and pseudotime share."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._compute.runner import resample
from .._graph import Graph
from .._space import Expression
from .._space.representation import coordinates_of
from .._states.denoising import States, count_states, find_states
from .backbone import fit_backbone, fit_size, noise_level
from .elastic import Curves
from .places import Placed

GENE_SHARE = 0.8
CELL_SHARE = 0.7


@dataclass(frozen=True)
class Tracer:
    """The way from data to a backbone, with every choice that the data made held fixed."""

    recipe: Any
    n_states: int
    noise: float
    connect: bool
    gene_factors: np.ndarray | None
    signal: float  # the variance between the states, in units of the noise

    @classmethod
    def tuned(cls, recipe: Any, data: Expression, connect: bool, seed: int) -> tuple[Tracer, States]:
        """Make those choices, and return the states that they were made from as well."""
        embedding = recipe.place_once(data, seed)
        coordinates = coordinates_of(embedding)
        n_states = count_states(coordinates)
        states = find_states(coordinates, n_states)
        noise = noise_level(states.leading(), n_states)
        return cls(recipe, n_states, noise, connect, embedding.gene_factors, states.signal), states

    def points(self, states: States) -> np.ndarray:
        """Return the cells in the coordinates that a backbone is fitted in."""
        return states.leading() / self.noise

    def count_parts(self, states: States) -> int:
        """Return the number of separate parts of the backbone."""
        return int(self.fit(self.points(states)).skeleton.parts.max()) + 1

    def trace(
        self, data: Expression, rng: np.random.Generator, cells: np.ndarray | None = None
    ) -> tuple[Placed, States]:
        """Fit a backbone to `cells` (default: all), and place every cell on it."""
        coordinates = coordinates_of(self.recipe.place(data, rng, self.gene_factors))
        points = self.points(states := find_states(coordinates, self.n_states, fitted=cells))
        return Placed.on(self.fit(points if cells is None else points[cells]), points), states

    def fit(self, points: np.ndarray) -> Curves:
        """Fit a backbone to cells that are in units of their noise."""
        return fit_backbone(points, self.n_states, connect=self.connect)


@dataclass(frozen=True)
class Resampled:
    """The backbone of one resample, and for every cell a node drawn from its posterior on it."""

    graph: Graph
    places: np.ndarray


def resample_backbones(
    tracer: Tracer, data: Expression, *, n_iter: int, seed: int, n_jobs: int | None
) -> list[Resampled]:
    """Fit `n_iter` backbones, each to a subset of the cells and, unless the data are an embedding, of the genes."""
    tracer.recipe.representation.prepare(data)
    fits = resample(
        data,
        perturb=partial(_draw, min(round(CELL_SHARE * data.n_cells), fit_size(tracer.n_states))),
        fit=partial(_trace, tracer),
        compare=_keep,
        reference=None,
        n_iter=n_iter,
        seed=seed,
        stream=1,
        n_jobs=n_jobs,
        description="Backbones",
    )
    return list(fits)


def _draw(n_cells: int, data: Expression, rng: np.random.Generator) -> tuple[Expression, np.ndarray]:
    cells = rng.choice(data.n_cells, n_cells, replace=False)
    if not data.embedding:
        data = data.with_genes(rng.permutation(data.genes)[: round(GENE_SHARE * data.n_genes)])
    return data, cells


def _trace(tracer: Tracer, draw: tuple[Expression, np.ndarray], rng: np.random.Generator) -> Resampled:
    placed, states = tracer.trace(draw[0], rng, draw[1])
    # Fewer genes add noise, which already moves the cells between resamples. The draw must not count it again.
    kept_signal = np.clip(states.signal / (tracer.signal or 1), GENE_SHARE, 1)
    return Resampled(placed.skeleton.graph(), placed.magnified(kept_signal**-0.5).draw(rng))


def _keep(reference: None, fit: Resampled) -> Resampled:
    """Keep the fit itself: what it is compared with changes as branches are rejected and roots chosen."""
    return fit
