"""Wald tests of the fitted smoothers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._compute.runner import run
from .._matrix import blocks
from .contrasts import LARGEST_LOG, Hypothesis
from .fit import NOT_CONVERGED, Fit
from .outcome import Outcome
from .trajectory import Frame

_KEPT_VARIANCE = 0.01  # of the largest, in a truncated test
_RANK_TOLERANCE = 1e-8


@dataclass(frozen=True)
class _Contrast:
    """The rows of one part on the `smoothers` that they touch, and a map to independent combinations of them."""

    smoothers: np.ndarray
    rows: np.ndarray  # rows x smoothers x knots
    reduction: np.ndarray  # rank x rows

    @classmethod
    def of(cls, rows: np.ndarray, in_order: bool) -> _Contrast:
        smoothers = np.flatnonzero(rows.any(axis=(0, 2)))
        flat = rows[:, smoothers].reshape(len(rows), -1)
        vectors, values, _ = np.linalg.svd(flat, full_matrices=False)
        reduction = vectors[:, values > _RANK_TOLERANCE * values[0]].T
        if in_order:  # a threshold makes dependent rows disagree, so it matters which are kept
            kept = []
            for row in range(len(flat)):
                if (norm := np.linalg.norm(flat[row])) > _RANK_TOLERANCE * values[0]:
                    kept.append(row)
                    flat = flat - np.outer(flat @ flat[row], flat[row] / norm**2)
            reduction = np.eye(len(flat))[kept]
        return cls(smoothers, rows[:, smoothers], reduction)


def wald_test(
    fit: Fit,
    frames: Sequence[Frame],
    fold: np.ndarray,
    hypothesis: Hypothesis,
    parts: Sequence[Sequence[int]],
    *,
    effects_only: bool = False,
    n_jobs: int | None = None,
) -> Outcome:
    """Test each gene in the frame that its `fold` names. `parts` are sets of the hypothesis's units."""
    contrasts = []
    sides = []
    items = []
    in_order = hypothesis.threshold > 0 and not hypothesis.truncated
    usable = fit.status <= NOT_CONVERGED if effects_only else fit.status < NOT_CONVERGED
    for index, frame in enumerate(frames):
        genes = np.flatnonzero((fold == index) & usable)
        sides.append(list(hypothesis.sides(frame)) if len(genes) else [])
        units = [first - second for first, second in sides[-1]]
        stacks = [np.concatenate([units[unit] for unit in part]) for part in parts] if len(genes) else []
        contrasts.append([_Contrast.of(rows, in_order) if rows.any() else None for rows in stacks])
        items += [(index, genes[part]) for part in blocks(len(genes), fit.coefficients[0].size ** 2, 2**18)]
    outcome = Outcome.empty(len(fold), len(parts))
    task = partial(_test_block, fit, contrasts, hypothesis)
    if not effects_only:
        results = run(task, items, n_jobs=n_jobs, description="Testing trends")
        for (_, genes), result in zip(items, results, strict=True):
            outcome.fill(genes, result)
    for index, genes in items:
        found = _effects(fit[genes], sides[index], hypothesis, parts)
        outcome.leading[genes], outcome.effect[genes], outcome.size[genes] = found
    return outcome


def _effects(
    fit: Fit, sides: Sequence[np.ndarray], hypothesis: Hypothesis, parts: Sequence[Sequence[int]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each part's unit with the largest difference in counts, that unit's log fold change, and the part's size.

    On the log scale, a fall from a few counts to none would outweigh the rise that a gene is known for.
    """
    gaps, effects = np.full((2, len(fit.status), len(sides)), np.nan)
    differences = {}
    for unit, rows in enumerate(sides):
        if (rows[0] != rows[1]).any():
            used = rows.any(axis=(0, 1, 3))
            fitted = np.tensordot(fit.coefficients[:, used], rows[:, :, used], ([1, 2], [2, 3]))
            first, second = hypothesis.expression(fitted + fit.mean_offset[:, None, None]).swapaxes(0, 1)
            excess = np.exp(np.minimum(first, LARGEST_LOG)) - np.exp(np.minimum(second, LARGEST_LOG))
            differences[unit] = first - second
            gaps[:, unit] = np.abs(excess).mean(axis=1)
            floor = np.log(hypothesis.least_mean)
            size = hypothesis.size(np.maximum(first, floor) - np.maximum(second, floor))
            effects[:, unit] = np.copysign(size, excess.sum(axis=1))
    sizes = np.full((len(fit.status), len(parts)), np.nan)
    for index, part in enumerate(parts):
        if own := [differences[unit] for unit in part if unit in differences]:
            sizes[:, index] = hypothesis.size(np.hstack(own))
    leading = np.column_stack([np.take(part, np.nan_to_num(gaps[:, part], nan=-1).argmax(axis=1)) for part in parts])
    effect = np.take_along_axis(effects, leading, axis=1)
    return np.where(np.isnan(effect), np.nan, leading), effect, sizes


def _test_block(
    fit: Fit,
    contrasts: list[list[_Contrast | None]],
    hypothesis: Hypothesis,
    item: tuple[int, np.ndarray],
) -> Outcome:
    fit, n_knots = fit[item[1]], fit.coefficients.shape[2]
    outcome = Outcome.empty(len(item[1]), len(contrasts[item[0]]))
    for part, contrast in enumerate(contrasts[item[0]]):
        if contrast is None:
            continue
        estimates = np.tensordot(fit.coefficients[:, contrast.smoothers], contrast.rows, ([1, 2], [1, 2]))
        excess = np.copysign(np.maximum(np.abs(estimates) - hypothesis.threshold, 0), estimates) @ contrast.reduction.T
        roots = (contrast.reduction @ contrast.rows.swapaxes(0, 1)) @ fit.root[:, contrast.smoothers]
        own = roots[..., :n_knots].swapaxes(1, 2).reshape(*excess.shape, -1)
        root = np.concatenate([own, roots[..., n_knots:].sum(axis=1)], axis=2)
        if hypothesis.truncated:
            variances, directions = np.linalg.eigh(root @ root.mT)
            kept = variances > _KEPT_VARIANCE * variances[:, -1:]
            squares = (excess[:, None] @ directions)[:, 0] ** 2
            outcome.set_chi_square(part, (squares / np.where(kept, variances, np.inf)).sum(axis=1), kept.sum(axis=1))
        else:  # a straight fit has almost no variance in most directions, so the root is never squared
            standardised = np.linalg.solve(np.asarray(np.linalg.qr(root.mT, mode="r")).mT, excess[..., None])
            outcome.set_chi_square(part, (standardised**2).sum(axis=(1, 2)), excess.shape[1])
    return outcome
