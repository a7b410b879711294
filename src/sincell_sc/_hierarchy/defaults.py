"""The choices that `method="auto"` makes from the data, once, before they become part of the recipe."""

from dataclasses import replace

import numpy as np

from .._space import Expression, pca
from .._space.mnn import correct_batches
from .._space.representation import ROUGH
from .._states.denoising import Denoising, count_states, find_states
from .._states.smoothing import Smoothing
from .recipe import Recipe

#: Most components that the data can call for.
MAX_COMPONENTS = 60

_CELLS_PER_COMPONENT = 16


def automatic(recipe: Recipe, data: Expression, seed: int) -> Recipe:
    """Add the denoising and the smoothing; choose the size of an adaptive PCA."""
    representation = recipe.representation
    smoothing = Smoothing.for_size(data.n_cells)
    recipe = replace(recipe, smoothing=smoothing)
    if representation.adaptive:
        components = pca(data, MAX_COMPONENTS, scale=representation.scale, tolerance=ROUGH)
        coordinates, n_states = choose_components(
            components.scores, components.variance, data.batches, smoothing.n_landmarks
        )
        representation = replace(representation, n_comps=coordinates.shape[1])
    elif (placed := recipe.place_once(data, seed).coordinates) is not None:
        n_states = count_states(placed)
    else:
        return replace(recipe, smoothing=replace(smoothing, n_rounds=0))
    weighs_genes = bool(n_states) and representation.reduction == "pca" and not (data.embedding or representation.scale)
    return replace(recipe, representation=representation, denoising=Denoising(n_states, weighs_genes))


def choose_components(
    scores: np.ndarray, variance: np.ndarray, batches: np.ndarray | None, n_landmarks: int
) -> tuple[np.ndarray, int]:
    """Keep the `scores` that stand out of the spectrum's tail, and more for as long as the states use them all."""
    variance = variance[variance > 0]
    most = max(1, min(len(variance), max(len(scores) // _CELLS_PER_COMPONENT, min(6, len(scores) // 3), 2)))
    n_signal = int((variance > 1.3 * variance[2 * len(variance) // 3]).sum()) if len(variance) else 0
    n_comps = min(max(n_signal + 5, 14), most)
    while True:
        coordinates = scores[:, :n_comps]
        if batches is not None:
            coordinates = correct_batches(coordinates, batches, n_landmarks)
        n_states = count_states(coordinates)
        if n_comps == most or find_states(coordinates, n_states).leading().shape[1] < 0.8 * n_comps:
            return coordinates, n_states
        n_comps = min(round(1.5 * n_comps), most)
