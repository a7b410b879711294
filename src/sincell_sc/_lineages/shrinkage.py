"""Pulling curves together where they share cells."""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from .polyline import Curve, Projector, interpolate
from .recipe import CurveRecipe, ShrinkKernel

Group = tuple[int, ...]


def _bounded(variance: float, tail: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    return lambda z: tail(np.clip(z * np.sqrt(variance), -1, 1))


#: The upper tails of kernels with unit variance.
KERNELS: dict[ShrinkKernel, Callable[[np.ndarray], np.ndarray]] = {
    "cosine": _bounded(1 / 3 - 2 / np.pi**2, lambda x: (1 - x - np.sin(np.pi * x) / np.pi) / 2),
    "gaussian": lambda z: ndtr(-z),
    "epanechnikov": _bounded(1 / 5, lambda x: (2 - 3 * x + x**3) / 4),
    "triangular": _bounded(1 / 6, lambda x: 0.5 - x + x * np.abs(x) / 2),
    "rectangular": _bounded(1 / 3, lambda x: (1 - x) / 2),
}


def shared_groups(paths: list[list[int]]) -> list[Group]:
    """Return each set of two or more lineages that pass through one cluster, smallest first. The sets nest."""
    through: dict[int, Group] = {}
    for lineage, path in enumerate(paths):
        for cluster in path:
            through[cluster] = (*through.get(cluster, ()), lineage)
    return sorted({group for group in through.values() if len(group) > 1}, key=lambda group: (len(group), group))


def shrink_curves(
    projector: Projector, curves: list[Curve], weights: np.ndarray, groups: list[Group], recipe: CurveRecipe
) -> tuple[list[Curve], list[Group]]:
    """Blend each curve with the average of its group; also return the groups that share no stretch of pseudotime."""
    nodes: dict[Group, Curve] = {(lineage,): curve for lineage, curve in enumerate(curves)}
    on = {node: weights[node[0]] > 0 for node in nodes}  # of the nodes that have no parent yet
    pulls = []
    broken = []
    for group in groups:
        children = [node for node in on if node[0] in group]
        shared = np.logical_and.reduce([on[child] for child in children])
        limits = [_whiskers(nodes[child].time[shared]) for child in children]
        if any(high - low <= 1e-9 * nodes[child].stop for child, (low, high) in zip(children, limits, strict=True)):
            broken.append(group)
            continue
        grids = [projector.grid(nodes[child].start, nodes[child].time.max()) for child in children]
        common = projector.grid(0, min(grid[-1] for grid in grids))
        average = [interpolate(grid, nodes[child].points, common) for child, grid in zip(children, grids, strict=True)]
        nodes[group] = projector.curve(np.mean(average, axis=0), recipe.stretch)
        on[group] = np.logical_or.reduce([on.pop(child) for child in children])
        for child, grid, (low, high) in zip(children, grids, limits, strict=True):
            pulls.append((group, child, grid, KERNELS[recipe.shrink_kernel](6 * (grid - low) / (high - low) - 3)))

    for group, child, grid, amount in reversed(pulls):
        parent = nodes[group]
        points = nodes[child].points
        target = interpolate(projector.grid(parent.start, parent.stop), parent.points, grid)
        nodes[child] = projector.curve(points + recipe.shrink * amount[:, None] * (target - points), recipe.stretch)
    return [nodes[(lineage,)] for lineage in range(len(curves))], broken


def _whiskers(values: np.ndarray) -> tuple[float, float]:
    """Return the most extreme values within 1.5 spreads of Tukey's hinges."""
    if not len(values):
        return 0.0, 0.0
    values, depth = np.sort(values), (len(values) + 3) // 2 / 2 - 1
    below = int(np.floor(depth))
    above = int(np.ceil(depth))
    lower, upper = (values[below] + values[above]) / 2, (values[-1 - below] + values[-1 - above]) / 2
    reach = 1.5 * (upper - lower)
    return values[values.searchsorted(lower - reach)], values[values.searchsorted(upper + reach, "right") - 1]
