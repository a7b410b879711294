"""The first step of a recipe: from genes to distances, directly or through a reduction."""

import warnings
from dataclasses import dataclass, field
from typing import Literal, get_args

import numpy as np

from .._checks import check_pairwise
from .expression import Expression
from .metrics import GeneSpace
from .pca import Components, pca, uses_gene_scatter
from .scaling import MAX_NONMETRIC_CELLS, classical_mds, landmark_mds, nonmetric_mds, tsne
from .space import Points, Space

_MDS_DIMENSIONS = 16

Reduction = Literal["pca", "ica", "tsne", "mds", "nmds"]
REDUCTIONS = get_args(Reduction)

#: The tolerance of a PCA whose last components are noise.
ROUGH = 1e-4

_MAX_TREE_DIMENSIONS = 64


@dataclass(frozen=True)
class Embedding:
    """Cells in a space, with what the reduction reports about itself."""

    space: Space
    undefined: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # as in `GeneSpace`
    variance_ratio: np.ndarray | None = None
    stress: float | None = None
    fitted: np.ndarray | None = None  # the cells that shape the next steps, if not all do
    weights: np.ndarray | None = None  # how many cells each of those stands for
    n_genes: int = 1  # that they come from
    gene_fit: tuple[np.ndarray, np.ndarray] | None = None  # their scores and the genes' weights, in a weighted PCA

    @property
    def coordinates(self) -> np.ndarray | None:
        """The cells' coordinates; a direct distance has none."""
        return self.space.coordinates if isinstance(self.space, Points) else None


@dataclass(frozen=True)
class Representation:
    """How cells are placed. `metric` is the direct distance, or the input of MDS and t-SNE."""

    reduction: str | None
    n_comps: int | None = None
    scale: bool = False
    metric: str = "euclidean"
    perplexity: float | None = None
    adaptive: bool = False  # `n_comps` followed the data: smaller data may give fewer, and the last ones are noise

    def check_size(self, n_cells: int, n_genes: int, what: str = "the data") -> None:
        """Refuse `what` if it is too small for the components or too large for the reduction."""
        if n_genes < 1:
            raise ValueError(f"No gene varies between the cells in {what}. Check `layer` and `mask_var`.")
        most = n_cells - 1 if self.reduction in {"mds", "nmds"} else min(n_cells - 1, n_genes)
        if self.n_comps is not None and self.reduction != "tsne" and not self.adaptive and self.n_comps > most:
            raise ValueError(
                f"n_comps={self.n_comps} is above the rank of {what}: {n_cells} cells and {n_genes} varying genes "
                f"allow at most {most}. Lower `n_comps`, or use more cells and genes."
            )
        if self.reduction == "mds":
            check_pairwise("Classical MDS", n_cells, 'Use reduction="pca".')
        if self.reduction == "nmds":
            check_pairwise("Non-metric MDS", n_cells, 'Use reduction="pca".', MAX_NONMETRIC_CELLS)

    def prepare(self, data: Expression) -> None:
        """Do ahead, once, what every worker would do first for a gene subset of `data`."""
        if self.reduction in {"pca", "ica"} and uses_gene_scatter(data):
            data.gene_scatter()

    def embed(self, data: Expression, rng: np.random.Generator) -> Embedding:
        """Place the cells. ICA stops at whitening, because its rotation changes no distance: see `orient`."""
        if self.n_comps is None:
            if self.metric == "euclidean" and data.n_genes <= _MAX_TREE_DIMENSIONS and data.embedding:
                return Embedding(Points(data.block(slice(None), scale=self.scale)))
            space = GeneSpace(data, self.metric, scale=self.scale)
            return Embedding(space, space.undefined)

        if self.reduction in {"pca", "ica"}:
            components = pca(data, self.n_comps, scale=self.scale, tolerance=ROUGH if self.adaptive else 1e-10)
            scores = components.scores
            if self.reduction == "ica":
                spread = np.sqrt(components.variance * (data.n_cells - 1) / data.n_cells)
                scores = scores / np.where(spread > 0, spread, 1)
            return Embedding(Points(merge_rounding(scores)), variance_ratio=_ratio(components))

        space = GeneSpace(data, self.metric, scale=self.scale)
        if self.perplexity is not None:
            points = tsne(space, self.n_comps, min(self.perplexity, data.n_cells - 1), rng)
            return Embedding(Points(points[_first_copies(space)]), space.undefined)
        components = classical_mds(distances := space.matrix(), self.n_comps)
        points = components.scores
        stress = None
        if self.reduction == "nmds":
            points, stress = nonmetric_mds(distances, points)
        return Embedding(Points(points[_first_copies(space)]), space.undefined, _ratio(components), stress)

    def orient(self, coordinates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Turn coordinates for display, keeping their distances: ICA's rotation, and a fixed sign for each axis."""
        if self.reduction == "ica":
            from sklearn.decomposition import FastICA
            from sklearn.exceptions import ConvergenceWarning

            with warnings.catch_warnings():  # Gaussian axes have no best rotation, and any will do
                warnings.simplefilter("ignore", ConvergenceWarning)
                rotation = FastICA(whiten=False, random_state=int(rng.integers(2**32))).fit(coordinates).components_
            coordinates = coordinates @ rotation.T
            coordinates = coordinates[:, np.argsort(-np.abs((coordinates**4).mean(axis=0) - 3), kind="stable")]
        if self.reduction is None:
            return coordinates
        return coordinates * np.where(np.einsum("ij,ij,ij->j", *[coordinates] * 3) < 0, -1, 1)


def _ratio(components: Components) -> np.ndarray:
    return components.variance / (components.total_variance or 1)


def _first_copies(space: Space) -> np.ndarray:
    """Return for each cell the first cell at distance 0 from it, which may be itself."""
    index, distance = space.nearest(1)
    every = np.arange(space.n_cells)
    return np.where(distance[:, 0] == 0, np.minimum(index[:, 0], every), every)


def merge_rounding(scores: np.ndarray) -> np.ndarray:
    """Make rows equal that differ by rounding alone, so that duplicate cells lie at exactly 0."""
    tolerance = 1e-11 * np.abs(scores).max()
    key = scores @ np.sqrt(np.arange(2, scores.shape[1] + 2) + np.pi)
    if (np.diff(np.sort(key)) > tolerance).all():
        return scores
    order = np.argsort(key)
    starts = np.concatenate([[True], np.abs(np.diff(scores[order], axis=0)).max(axis=1) > tolerance])
    merged = np.empty_like(scores)
    merged[order] = scores[order[starts]][np.cumsum(starts) - 1]
    return merged


def coordinates_of(embedding: Embedding) -> np.ndarray:
    """Return the cells' coordinates; for a direct distance, some that reproduce it."""
    return landmark_mds(embedding.space, _MDS_DIMENSIONS) if embedding.coordinates is None else embedding.coordinates
