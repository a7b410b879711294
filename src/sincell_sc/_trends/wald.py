"""Wald tests of the fitted smoothers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._compute.runner import run
from .._matrix import blocks
from .contrasts import Hypothesis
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
    items = []
    in_order = hypothesis.threshold > 0 and not hypothesis.truncated
    usable = fit.status <= NOT_CONVERGED if effects_only else fit.status < NOT_CONVERGED
    for index, frame in enumerate(frames):
        genes = np.flatnonzero((fold == index) & usable)
        units = list(hypothesis.contrasts(frame))
        stacks = [np.concatenate([units[unit] for unit in part]) for part in parts] if len(genes) else []
        contrasts.append([_Contrast.of(rows, in_order) if rows.any() else None for rows in stacks])
        items += [(index, genes[part]) for part in blocks(len(genes), fit.coefficients[0].size ** 2, 2**18)]
    outcome = Outcome.empty(len(fold), len(parts))
    task = partial(_test_block, fit, contrasts, hypothesis, effects_only)
    for (_, genes), result in zip(items, run(task, items, n_jobs=n_jobs, description="Testing trends"), strict=True):
        outcome.fill(genes, result)
    return outcome


def _test_block(
    fit: Fit,
    contrasts: list[list[_Contrast | None]],
    hypothesis: Hypothesis,
    effects_only: bool,
    item: tuple[int, np.ndarray],
) -> Outcome:
    fit, n_knots = fit[item[1]], fit.coefficients.shape[2]
    outcome = Outcome.empty(len(item[1]), len(contrasts[item[0]]))
    for part, contrast in enumerate(contrasts[item[0]]):
        if contrast is None:
            continue
        estimates = np.tensordot(fit.coefficients[:, contrast.smoothers], contrast.rows, ([1, 2], [1, 2]))
        outcome.effect[:, part] = hypothesis.effect(estimates)
        if effects_only:
            continue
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
