"""A recipe: everything needed to build a hierarchy, and to build it again from perturbed data."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from .._cluster import Clustering
from .._graph import Graph, complete, imc_graph, minimum_spanning_tree
from .._space import Embedding, Expression, Points, Representation
from .._space.mnn import correct_batches
from .._space.representation import merge_rounding
from .._states.components import Profiles, centred, count_leading, standardized
from .._states.denoising import denoise, weighted_axes
from .._states.sampling import FITTED_CELLS, representative_cells
from .._states.smoothing import link, smooth

HierarchyMethod = Literal["auto", "mst", "sst", "imc"]

#: The revision of each method; see `_store.write`.
REVISIONS = {"auto": 2, "mst": 0, "sst": 0, "imc": 0}


@dataclass(frozen=True)
class Hierarchy:
    """A fitted graph with the steps that led to it."""

    graph: Graph
    embedding: Embedding
    coordinates: np.ndarray | None  # those that the edge lengths are measured in
    clusters: Graph | None


@dataclass(frozen=True)
class Recipe:
    """The steps of a method, with every default resolved. `k` is IMC's number of neighbours.

    The data of every step are the user's values, `rescaled` by 1 / `count_unit`.
    """

    method: str
    representation: Representation
    clustering: Clustering | None = None
    k: int = 0
    count_unit: float = 1.0
    weighs_genes: bool = False  # the default PCA of genes

    def fit(self, data: Expression, rng: np.random.Generator) -> Hierarchy:
        """Build the hierarchy of `data`."""
        return self.connect(self.place(data, rng), rng)

    def prepare(self, data: Expression) -> None:
        """Do ahead, once, what every worker would do first for a gene subset of `data`."""
        if not self.weighs_genes or data.n_cells > FITTED_CELLS:
            self.representation.prepare(data)

    def place(self, data: Expression, rng: np.random.Generator) -> Embedding:
        """Place the cells, with their batches merged."""
        if self.method != "auto":
            return self._merged(self.representation.embed(data, rng), data, None)
        fitted, weights = representative_cells(data)
        if self.weighs_genes:
            embedding = self._weighted_components(data, fitted)
        else:
            embedding = self.representation.embed(data, rng)
            if self.representation.adaptive and embedding.coordinates is not None:
                n_comps = count_leading(embedding.coordinates[fitted])
                embedding = Embedding(Points(embedding.coordinates[:, :n_comps]))
        return self._merged(
            replace(embedding, fitted=fitted, weights=weights, n_genes=data.n_genes), data, FITTED_CELLS
        )

    def place_once(self, data: Expression, seed: int) -> Embedding:
        """Return `place` for the user's own data, which several calls need."""
        if self.representation.reduction is None:  # there is nothing to save, and the genes would be kept alive
            return self.place(data, np.random.default_rng(seed))
        batches = None if data.batches is None else data.batches.tobytes()
        settings = self.method == "auto", self.representation, seed, batches, data.genes.tobytes()
        return data.remember(
            "cells", (*settings, data.set_aside.tobytes()), lambda: self.place(data, np.random.default_rng(seed))
        )

    def connect(self, embedding: Embedding, rng: np.random.Generator) -> Hierarchy:
        """Build the hierarchy of cells that are already placed."""
        space = embedding.space
        neighbors = None
        if embedding.fitted is not None and isinstance(space, Points):
            points = denoise(space.coordinates, embedding.fitted, embedding.n_genes)
            smoothed = smooth(points.sharpened, embedding.fitted, points.points)
            space = Points(merge_rounding(smoothed.cells))
            neighbors = smoothed.neighbors
        clusters = self.clustering.graph(space, rng) if self.clustering else None
        if self.method == "imc":
            graph = imc_graph(space, min(self.k, space.n_cells - 1))
        else:
            graph = link(space, embedding.fitted, neighbors) if self.method == "auto" else minimum_spanning_tree(space)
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
        steps = {"representation": Representation, "clustering": Clustering}
        values = {field.name: stored[field.name] for field in fields(cls) if field.name in stored}
        return cls(**values | {name: step(**stored[name]) for name, step in steps.items() if stored[name]})

    def _weighted_components(self, data: Expression, fitted: np.ndarray) -> Embedding:
        profiles = Profiles.of(data, fitted)
        batches = None if data.batches is None else data.batches[fitted]
        axes = weighted_axes(centred(standardized(profiles.values)), batches)
        points = profiles.project(data, axes.loadings[:, : count_leading(axes.scores)])
        return Embedding(
            Points(merge_rounding(points - points[fitted].mean(axis=0))), gene_fit=(axes.scores, axes.weights)
        )

    @staticmethod
    def _merged(embedding: Embedding, data: Expression, n_landmarks: int | None) -> Embedding:
        if embedding.coordinates is None or data.batches is None:
            return embedding
        return replace(embedding, space=Points(correct_batches(embedding.coordinates, data.batches, n_landmarks)))
