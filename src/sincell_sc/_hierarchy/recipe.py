"""A recipe: everything needed to build a hierarchy, and to build it again from perturbed data."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from .._cluster import Clustering
from .._graph import Graph, complete, imc_graph, minimum_spanning_tree
from .._space import Embedding, Expression, Points, Representation
from .._space.mnn import correct_batches
from .._space.representation import merge_rounding
from .._states.denoising import Denoising, find_states, gene_weights
from .._states.smoothing import Smoothing

#: The revision of each method; see `_store.write`.
REVISIONS = {"auto": 1, "mst": 0, "sst": 0, "imc": 0}
METHODS = tuple(REVISIONS)


@dataclass(frozen=True)
class Hierarchy:
    """A fitted graph with the steps that led to it."""

    graph: Graph
    embedding: Embedding
    coordinates: np.ndarray | None  # those that the edge lengths are measured in
    clusters: Graph | None


@dataclass(frozen=True)
class Recipe:
    """The steps of one of `METHODS`, with every default resolved. `k` is IMC's number of neighbours.

    The data of every step are the user's values, `rescaled` by 1 / `count_unit`.
    """

    method: str
    representation: Representation
    denoising: Denoising | None = None
    smoothing: Smoothing | None = None
    clustering: Clustering | None = None
    k: int = 0
    count_unit: float = 1.0

    def fit(self, data: Expression, rng: np.random.Generator) -> Hierarchy:
        """Build the hierarchy of `data`."""
        return self.connect(self.place(data, rng), rng)

    def place(self, data: Expression, rng: np.random.Generator, gene_factors: np.ndarray | None = None) -> Embedding:
        """Place the cells, with their batches merged. `gene_factors` holds an earlier fit's gene weights fixed."""
        embedding = self.representation.embed(data, rng, gene_factors)
        scores = embedding.coordinates
        if scores is not None and data.batches is not None:
            n_landmarks = self.smoothing.n_landmarks if self.smoothing else None
            embedding = replace(embedding, space=Points(correct_batches(scores, data.batches, n_landmarks)))
        if scores is None or gene_factors is not None or not (self.denoising and self.denoising.weighs_genes):
            return embedding
        states = find_states(np.asarray(embedding.coordinates), self.denoising.n_states, 20)
        return self.place(data, rng, gene_weights(data, scores, states))

    def place_once(self, data: Expression, seed: int, *, plain: bool = False) -> Embedding:
        """Return `place` for the user's own data, which several calls need.

        With `plain`, for a test, genes are weighted by their noise alone and not by states fitted to these cells.
        """
        weighing = self.denoising if self.denoising and self.denoising.weighs_genes else None
        plain = plain and weighing is not None

        def compute() -> Embedding:
            rng = np.random.default_rng(seed)
            scores = self.representation.embed(data, rng).coordinates if plain else None
            return self.place(data, rng, None if scores is None else gene_weights(data, scores, None))

        if self.representation.reduction is None:  # there is nothing to save, and the genes would be kept alive
            return compute()
        batches = None if data.batches is None else data.batches.tobytes()
        settings = self.representation, weighing, self.smoothing, seed, batches, data.genes.tobytes()
        return data.remember("plain cells" if plain else "cells", settings, compute)

    def connect(self, embedding: Embedding, rng: np.random.Generator) -> Hierarchy:
        """Build the hierarchy of cells that are already placed."""
        space = embedding.space
        if self.denoising and isinstance(space, Points):
            space = Points(merge_rounding(find_states(space.coordinates, self.denoising.n_states).denoised()))
        if self.smoothing and isinstance(space, Points):
            space = self.smoothing.smooth(space)
        clusters = self.clustering.graph(space, rng) if self.clustering else None
        if self.method == "imc":
            graph = imc_graph(space, min(self.k, space.n_cells - 1))
        else:
            graph = self.smoothing.link(space) if self.smoothing else minimum_spanning_tree(space)
        if clusters and self.method == "sst":
            graph = complete(clusters, graph)
        elif clusters:
            graph = Graph.from_edges(space.n_cells, graph.edges(), clusters.edges())
        return Hierarchy(graph, embedding, space.coordinates if isinstance(space, Points) else None, clusters)

    def to_json(self) -> dict[str, Any]:
        """Return the recipe as plain data."""
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Recipe:
        """Return the recipe that `to_json` described."""
        steps = {
            "representation": Representation,
            "denoising": Denoising,
            "smoothing": Smoothing,
            "clustering": Clustering,
        }
        return cls(**stored | {name: step(**stored[name]) for name, step in steps.items() if stored[name]})
