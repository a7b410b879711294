"""From a user's options for placing cells to a checked representation and its embedding."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..._checks import check_choice, check_count, check_number, listing
from ..._space import METRICS, REDUCTIONS, Embedding, Expression, Representation

if TYPE_CHECKING:
    from anndata import AnnData


def resolve_representation(
    n_cells: int, reduction: str | None, n_comps: int | None, scale: bool, metric: str, perplexity: float | None = None
) -> Representation:
    """Check the options and fill in the defaults: 2 components, and a perplexity that suits the number of cells."""
    check_choice("reduction", reduction, (*REDUCTIONS, None))
    metric = metric.lower() if isinstance(metric, str) else metric
    check_choice("metric", metric, METRICS)
    if n_cells < 2:
        raise ValueError(f"At least 2 cells are needed; `adata` has {n_cells}.")
    if reduction in {"pca", "ica"} and metric != "euclidean":
        raise ValueError(
            f"Distances after reduction={reduction!r} are Euclidean. For metric={metric!r} pass `reduction=None` "
            'or `reduction="mds"`.'
        )
    if reduction is None and n_comps is not None:
        raise ValueError("`n_comps` has no meaning with `reduction=None`. Leave it out, or choose a reduction.")
    if reduction is not None:
        n_comps = check_count(
            "n_comps", min(2, n_cells - 1) if n_comps is None else n_comps, most=3 if reduction == "tsne" else None
        )
    if reduction == "tsne":
        perplexity = min(30, (n_cells - 1) / 3) if perplexity is None else perplexity
        perplexity = check_number("perplexity", perplexity, 0, n_cells - 1, above=True)
    elif perplexity is not None:
        raise ValueError('`perplexity` belongs to `reduction="tsne"`. Leave it out.')
    return Representation(reduction, n_comps, bool(scale), metric, perplexity)


def place_cells(
    adata: AnnData, data: Expression, representation: Representation, rng: np.random.Generator
) -> Embedding:
    """Embed a user's own data, refusing what a replay would have to put up with."""
    representation.check_size(data.n_cells, data.n_genes)
    return check_embedding(adata, data, representation, representation.embed(data, rng))


def check_embedding(
    adata: AnnData, data: Expression, representation: Representation, embedding: Embedding
) -> Embedding:
    """Refuse cells with no distance, and more components than the data have."""
    if len(embedding.undefined):
        raise ValueError(
            f"The {representation.metric} distance is undefined for {len(embedding.undefined)} cells that are "
            f"{'all zero' if representation.metric == 'cosine' else 'constant'} over the {data.n_genes} varying genes: "
            f'{listing(adata.obs_names[embedding.undefined])}. Remove them, or use metric="euclidean".'
        )
    if embedding.variance_ratio is not None and not embedding.variance_ratio.all():
        raise ValueError(
            f"n_comps={representation.n_comps} is above the rank of the data, which is "
            f"{np.count_nonzero(embedding.variance_ratio)}. Lower `n_comps`."
        )
    return embedding
