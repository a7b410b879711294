"""How much each cell counts on each lineage, from its distances to the curves. Arrays are lineages x cells."""

import numpy as np

from .._compute.jit import kernel

_TIE = 1e-8  # closer distances than this, relatively, differ by rounding alone
# Slingshot's reassignment: near cells join a curve; far ones leave it if their weight there is low.
_JOIN_QUANTILE = 0.5
_LEAVE_QUANTILE = 0.9
_LEAVE_WEIGHT = 0.1


def distance_quantiles(distance: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the share of all weight that lies at most as far from its curve; each cell's weights count as 1.

    Equal distances get one value, so the order of the cells does not matter.
    """
    shares = weights / (weights.sum(axis=0) * weights.shape[1])
    quantiles = np.empty(distance.size)
    _running_shares(distance.ravel(), np.argsort(distance, axis=None), shares.ravel(), quantiles)
    return quantiles.reshape(distance.shape)


def update_weights(
    weights: np.ndarray, quantiles: np.ndarray, *, reweight: bool = True, reassign: bool = True
) -> np.ndarray:
    """Weigh cells by their nearness to each curve they are on; let near cells join a curve and far ones leave."""
    if reweight:
        nearness = (1 - quantiles**2) * (weights > 0)
        largest = nearness.max(axis=0)
        weights = np.divide(nearness, largest, out=(weights > 0).astype(np.float64), where=largest > 0)
    if reassign:
        weights = np.where(quantiles < _JOIN_QUANTILE, 1.0, weights)
        leaving = (quantiles > _LEAVE_QUANTILE) & (weights < _LEAVE_WEIGHT)
        weights[leaving & (weights < weights.max(axis=0))] = 0  # nobody leaves their last curve
    return weights


def mean_time(time: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return one value for each cell: the weighted mean over its lineages."""
    return np.where(weights > 0, time * weights, 0).sum(axis=0) / weights.sum(axis=0)


@kernel
def _running_shares(values: np.ndarray, order: np.ndarray, shares: np.ndarray, quantiles: np.ndarray) -> None:
    below = 0.0
    start = 0
    while start < len(order):
        stop = start + 1
        tied = shares[order[start]]
        limit = values[order[start]] * (1 + _TIE)
        while stop < len(order) and values[order[stop]] <= limit:
            tied += shares[order[stop]]
            stop += 1
        quantile = below + tied / (stop - start)
        for place in range(start, stop):
            quantiles[order[place]] = quantile if quantile < 1 - 1e-10 else 1.0
        below = below + tied
        start = stop
