"""The score test of association: any spline against a constant for each smoother, with no penalty."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from .._matrix import blocks
from .design import Block, Design, Observations, map_blocks
from .fit import solve
from .outcome import Outcome

_CACHED_ENTRIES = 2**16
_RIDGE = 1e-9
_LINE_STEPS = 3
_SHORT_STEP = 0.2  # of a log mean: up to here the likelihood is as good as quadratic
_SLACK = 0.1  # for each degree of freedom: the ratio along one line falls short of that at the maximum


def score_test(
    data: Observations,
    designs: Sequence[Design],
    fold: np.ndarray,
    parts: Sequence[Sequence[int]],
    n_jobs: int | None = None,
) -> Outcome:
    """Test each gene on the design that its `fold` names (-1 for none). `parts` are sets of smoothers."""
    outcome = Outcome.empty(len(fold), len(parts))
    task = partial(_test_block, parts)
    for genes, result in map_blocks(task, data, designs, fold, n_jobs=n_jobs, description="Testing trends"):
        outcome.fill(genes, result)
    return outcome


def _test_block(parts: Sequence[Sequence[int]], design: Design, block: Block) -> Outcome:
    constant = np.zeros((len(design.frame.knots) - 1, 4, 1))
    constant[:, 0] = 1
    null = solve(design, block, constant)
    terms = {}
    for index, (smoother, cells) in enumerate(design.runs.items()):
        shapes = design.shapes[smoother]
        columns = np.vstack([shapes, np.ones(shapes.shape[1]), design.covariates[:, cells]])
        pieces = [
            _terms(columns, len(shapes), block[genes], cells, null.coefficients[genes, index], null.theta[genes, None])
            for genes in blocks(len(block.counts), shapes.shape[1], _CACHED_ENTRIES)
        ]
        terms[smoother] = [np.concatenate(arrays) for arrays in zip(*pieces, strict=True)]

    outcome = Outcome.empty(len(block.counts), len(parts))
    covariate_information = sum(term[4] for term in terms.values()) + _RIDGE * np.eye(len(design.covariates))
    for part, smoothers in enumerate(parts):
        present = [smoother for smoother in smoothers if smoother in terms]
        if df := sum(len(design.shapes[smoother]) for smoother in present):
            plain, ratio, leak, explained = (np.sum([terms[each][i] for each in present], axis=0) for i in range(4))
            adjustment = np.linalg.solve(covariate_information - explained, leak[..., None])[..., 0]
            cap = np.maximum(ratio, 0) + _SLACK * df
            share = cap / np.maximum(plain, cap)
            outcome.set_chi_square(part, share * (plain + np.vecdot(leak, adjustment)), df)
    return outcome


def _terms(
    columns: np.ndarray, rank: int, block: Block, cells: slice, null: np.ndarray, theta: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Return what one smoother adds to a test. `columns` holds its `rank` shapes, the constant and the covariates.

    These are the statistic if the covariates' effects were known, the likelihood ratio that caps it, and the vector
    and two matrices that account for estimating those effects.
    """
    counts = block.counts[:, cells]
    weights = block.weights[:, cells]
    odds = np.exp(null @ columns[rank:] + block.offsets[:, cells] - np.log(theta))  # mu / theta
    weighted = weights * counts
    trials = weights * (counts + theta)
    share = odds / (1 + odds)
    gradient = (weighted - trials * share) @ columns.T
    information = ((weights * theta * share)[:, None] * columns) @ columns.T
    centre = information[:, rank] / np.maximum(information[:, rank, rank, None], 1e-300)
    gradient -= centre * gradient[:, rank, None]
    information -= centre[:, :, None] * information[:, None, rank]

    own = information[:, :rank, :rank]
    border = information[:, :rank, rank + 1 :]
    ridge = (_RIDGE * np.trace(own, axis1=1, axis2=2) + 1e-100)[:, None, None] * np.eye(rank)
    solved = np.linalg.solve(own + ridge, np.concatenate([gradient[:, :rank, None], border], axis=2))
    step = solved[..., 0]
    direction = step @ columns[:rank] - np.vecdot(step, centre[:, :rank])[:, None]
    through_border = border.mT @ solved
    plain = np.vecdot(step, gradient[:, :rank])
    corner = information[:, rank + 1 :, rank + 1 :]
    ratio = plain.copy()
    far = np.flatnonzero(direction.max(axis=1) > _SHORT_STEP)
    if len(far):
        ratio[far] = _likelihood_ratio(direction[far], odds[far], weighted[far], trials[far])
    return plain, ratio, through_border[..., 0], through_border[..., 1:], corner


def _likelihood_ratio(direction: np.ndarray, odds: np.ndarray, counts: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Return twice the gain in log-likelihood from moving the log means along `direction`, as far as is best.

    With many counts this equals the score statistic. With few, a single count in an outlying cell can make that
    statistic huge, far more often than the chi-square tail allows; the likelihood ratio is not misled.
    """
    top = direction.max(axis=1)
    length = np.log1p(top) / top
    gain = np.vecdot(counts, direction)
    pull = trials * direction
    for _ in range(_LINE_STEPS):
        rest = 1 / (1 + odds * np.exp(length[:, None] * direction))
        lost = pull - pull * rest
        step = (gain - lost.sum(axis=1)) / (np.vecdot(lost, rest * direction) + 1e-300)
        length = np.clip(length + step, length / 2, length + 1 / top)
    moved = np.log((1 + odds * np.exp(length[:, None] * direction)) / (1 + odds))
    return 2 * (length * gain - np.vecdot(trials, moved))
