"""The condition test with samples as the replicates.

Counts are added up by sample in short stretches of the tree, and set against a rate for each stretch. Every sample then
has a level, and on each branch a ramp and a bump: its shapes. The model of `between_samples` compares each of these
between the conditions, and Simes's rule joins the shapes, and then the shape with the level.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np
from scipy import sparse, special

from .._compute.runner import run
from .._graph.bins import Bins
from .._graph.rooted import Rooted
from .._matrix import Matrix, blocks, dense, stored_values, take_columns
from .._stats.between_samples import Study, fit_samples, prior_of_many, simes
from .contrasts import Hypothesis
from .model import Model
from .outcome import Outcome
from .trajectory import Assignment, Frame

_STRETCHES = 24  # on the longest lineage: so short that samples whose cells lie differently in one do not differ by it
_ALTERNATIONS = 4  # between the rates of the stretches and the levels of the samples
_LEAST_CONTRAST = 1e-3  # variance of a shape over a sample's counts; below it the sample lacks one side of the shape
_LEAST_SCALE = 1e-3  # of Poisson's variance, for values that hardly vary


@dataclass(frozen=True)
class Samples:
    """Each cell's `unit` (a sample in a condition; -1 for none), and the `study` of the units.

    `of_cells` marks the covariates that vary within units, and so are not in the study.
    """

    unit: np.ndarray
    study: Study
    of_cells: np.ndarray

    @classmethod
    def of(cls, sample: np.ndarray, model: Model, cells: np.ndarray) -> Samples:
        """Find the units among `cells`. A sample in several conditions is compared with itself."""
        n_conditions = model.shape[1]
        codes = sample[cells] * n_conditions + model.condition[cells]
        units, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
        unit = np.full(len(sample), -1)
        unit[cells] = inverse
        values = model.covariates[cells[first]]
        of_cells = (values[inverse] != model.covariates[cells]).any(axis=0)
        tested = units[:, None] % n_conditions == np.arange(n_conditions)
        return cls(unit, Study.of(tested, values[:, ~of_cells], units // n_conditions), of_cells)


@dataclass(frozen=True)
class SampleOutcome(Outcome):
    """An outcome with the tests of level and of shape that it joins, and the difference in level."""

    level_log_p: np.ndarray
    shape_log_p: np.ndarray
    level: np.ndarray


@dataclass(frozen=True)
class _Scope:
    """The stretches that lie `inside` a lineage or the whole tree, and its `shapes` on them, from 0 to 1."""

    inside: np.ndarray
    shapes: np.ndarray

    @classmethod
    def of(cls, bins: Bins, segments: np.ndarray) -> _Scope:
        """Give each of the `segments` a ramp that stays up after it, and a bump. Separate roots also get a step."""
        inside = segments[bins.segment]
        own = bins.segment == np.flatnonzero(segments)[:, None]
        below = bins.path.T[segments][:, bins.segment]
        ramps = np.where(own, bins.position + 0.5 / np.bincount(bins.segment)[bins.segment], below)
        steps = below[bins.parent[segments] < 0]
        shapes = np.vstack([ramps, np.sin(np.pi * ramps) ** 2, steps[: len(steps) * (len(steps) > 1)]])
        return cls(inside, shapes[:, inside])


def sample_test(
    model: Model,
    tree: Rooted,
    frame: Frame,
    fold: np.ndarray,
    effects: np.ndarray,
    samples: Samples,
    hypothesis: Hypothesis,
    parts: Sequence[Sequence[int]],
    n_jobs: int | None = None,
) -> SampleOutcome:
    """Test each gene on the assignment that its `fold` names (-1 for none), given the `effects` of the covariates."""
    bins = Bins.of(tree, _STRETCHES)
    tips = {each.lineages[0]: number for number, each in enumerate(tree.segments) if not each.children}
    paths = bins.path[[tips[lineage] for lineage in range(len(tips))]]
    # The last scope is the whole tree, which a lone lineage is already.
    scopes = [_Scope.of(bins, path) for path in (np.vstack([paths, paths.any(axis=0)]) if len(paths) > 1 else paths)]
    window = hypothesis.window(frame) if hypothesis.knots else (-np.inf, np.inf)
    members = [_members(bins, paths, each, samples.unit, window) for each in model.assignments]

    outcome = cast(SampleOutcome, SampleOutcome.empty(len(fold), len(parts)))
    by_entry = model.data.weights is not None or model.data.offsets.ndim == 2 or samples.of_cells.any()
    width = len(samples.unit) if by_entry else members[0].shape[0]
    folds = [(int(index), np.flatnonzero(fold == index)) for index in np.unique(fold[fold >= 0])]
    items = [(index, own[part]) for index, own in folds for part in blocks(len(own), width, 2**22)]
    if not items:
        return outcome
    task = partial(_measure, model, effects, samples.of_cells, members, scopes)
    measured = list(run(task, items, n_jobs=n_jobs, description="Testing samples"))
    genes = np.concatenate([own for _, own in items])

    units = hypothesis.units(*model.shape)
    pairs = list(dict.fromkeys(unit[1:] for unit in units))
    task_of_scope = partial(_compare, samples.study, pairs, hypothesis.threshold)
    features = [np.concatenate(each, axis=2) for each in zip(*measured, strict=True)]
    # Scopes x pairs of conditions x genes
    log_p, level_log_p, shape_log_p, level, effect = np.stack([task_of_scope(each) for each in features], axis=1)
    rows = np.arange(len(genes))
    for part, own in enumerate(parts):
        lineage, pair = np.array([(units[unit][0], pairs.index(units[unit][1:])) for unit in own]).T
        where = lineage[0] if len(set(lineage)) == 1 else -1, np.unique(pair)
        best = np.nan_to_num(log_p[lineage, pair], nan=1).argmin(axis=0)
        joined = simes(log_p[where].T)
        outcome.log_p[genes, part] = joined
        outcome.level_log_p[genes, part] = simes(level_log_p[where].T)
        outcome.shape_log_p[genes, part] = simes(shape_log_p[where].T)
        outcome.level[genes, part] = level[where[0], pair[best], rows]
        outcome.effect[genes, part] = effect[lineage[best], pair[best], rows]
        outcome.leading[genes, part] = np.where(np.isnan(joined), np.nan, np.asarray(own)[best])
    outcome.size[:] = np.abs(outcome.effect)
    outcome.statistic[:] = special.ndtri_exp(outcome.log_p - np.log(2)) ** 2
    outcome.df[:] = np.where(np.isnan(outcome.log_p), np.nan, 1)
    return outcome


def _members(
    bins: Bins, paths: np.ndarray, assignment: Assignment, unit: np.ndarray, window: tuple[float, float]
) -> sparse.csr_array:
    """Return which cells belong to each stretch and unit."""
    cells = np.flatnonzero((assignment.time >= window[0]) & (assignment.time <= window[1]))
    stretch = np.empty(len(cells), np.int64)
    for lineage, path in enumerate(paths):
        own = assignment.lineage[cells] == lineage
        along = np.flatnonzero(path[bins.segment])
        stretch[own] = along[np.searchsorted(bins.start[along[1:]], assignment.time[cells[own]])]
    n_units = unit.max() + 1
    shape = len(bins.segment) * n_units, len(unit)
    return sparse.csr_array((np.ones(len(cells)), (stretch * n_units + unit[cells], cells)), shape)


def _measure(
    model: Model,
    effects: np.ndarray,
    of_cells: np.ndarray,
    members: Sequence[sparse.csr_array],
    scopes: Sequence[_Scope],
    item: tuple[int, np.ndarray],
) -> list[np.ndarray]:
    """Return the `_features` of some genes in each scope."""
    fold, genes = item
    data = model.data
    counts = data.counts if len(genes) == data.counts.shape[1] else take_columns(data.counts, genes)
    offsets = data.offsets[:, None] if data.offsets.ndim == 1 else dense(take_columns(data.offsets, genes))
    if of_cells.any():
        offsets = offsets + model.covariates[:, of_cells] @ effects[genes][:, of_cells].T
    depth = np.exp(offsets - offsets[members[fold].indices].max(axis=0, initial=-np.inf))
    weights = 1.0 if data.weights is None else dense(take_columns(data.weights, genes))
    weighted = counts if data.weights is None else dense(counts) * weights

    def pooled(values: Matrix) -> np.ndarray:
        return dense(members[fold] @ values).reshape(len(scopes[0].inside), -1, values.shape[1])

    observed = pooled(weighted)
    exposure = pooled(weights * depth)
    level = np.ones(observed.shape[1:])
    for _ in range(_ALTERNATIONS):
        rate = (observed.sum(axis=1) / np.maximum((exposure * level).sum(axis=1), 1e-300))[:, None]
        level = (observed.sum(axis=0) + 0.5) / ((exposure * rate).sum(axis=0) + 0.5)
    expected = exposure * rate * level

    # The variance is scale x (mean + dispersion x mean²), by moments. Only what is no count has a scale below 1.
    squares = pooled(weights * depth**2) * (rate * level) ** 2
    total = np.maximum(observed.sum(axis=(0, 1)), 1e-300)
    excess = _sum_of_products(weighted, counts, members[fold].sum(axis=0)) - squares.sum(axis=(0, 1)) - total
    dispersion = np.maximum(excess, 0) / np.maximum(squares.sum(axis=(0, 1)), 1e-300)
    scale = np.clip(1 + excess / total, _LEAST_SCALE, 1)
    worth = 1 / (1 + dispersion * squares / np.maximum(expected, 1e-300)) / scale  # makes the sums vary as Poisson's
    observed *= worth
    expected *= worth
    return [
        _features(scope, observed[scope.inside], expected[scope.inside], level, exposure[scope.inside].any(axis=0))
        for scope in scopes
    ]


def _sum_of_products(first: Matrix, second: Matrix, used: np.ndarray) -> np.ndarray:
    """Return each gene's sum over the `used` cells. A sparse `first` has the zeros of `second`."""
    if isinstance(first, np.ndarray):
        return np.einsum("c,cg,cg->g", used, first, dense(second))
    return used @ sparse.csr_array((first.data * stored_values(second), first.indices, first.indptr), first.shape)


def _features(
    scope: _Scope, observed: np.ndarray, expected: np.ndarray, level: np.ndarray, has_cells: np.ndarray
) -> np.ndarray:
    """From stretches x units x genes, return 3 x features x genes x units: the values, variances and mean heights.

    The first feature is the log level. The others are the heights of the shapes in the log ratio of the counts.
    """
    all_observed = observed.sum(axis=0)
    all_expected = expected.sum(axis=0)
    own_level = np.log((all_observed + 0.5) / (all_expected / level + 0.5))
    of_level = np.where(has_cells, own_level, np.nan), 1 / ((all_expected + all_observed) / 2 + 0.5), 0 * own_level

    high_observed = np.tensordot(scope.shapes, observed, 1)
    high_expected = np.tensordot(scope.shapes, expected, 1)
    ratio = np.log((high_observed + 0.5) / (high_expected + 0.5))
    ratio -= np.log((np.maximum(all_observed - high_observed, 0) + 0.5) / (all_expected - high_expected + 0.5))
    total = np.maximum(all_expected, 1e-300)
    mean = high_expected / total
    contrast = np.tensordot(scope.shapes**2, expected, 1) / total - mean**2
    contrast[contrast < _LEAST_CONTRAST] = np.nan
    # The ratio takes a smooth shape for a step, and is shrunk by the halves that were added.
    gain = contrast * total * (1 / (high_expected + 0.5) + 1 / (total - high_expected + 0.5))
    of_shapes = ratio / gain, 1 / (contrast * total), mean
    return np.concatenate([np.stack(of_level)[:, None], np.stack(of_shapes)], axis=1).swapaxes(2, 3)


def _compare(study: Study, pairs: Sequence[tuple[int, ...]], threshold: float, features: np.ndarray) -> np.ndarray:
    """Return 5 x pairs x genes: the log p of both, of level and of shape, the level, and the clearest difference."""
    values, variances, means = features
    log_p, sizes = np.empty((2, len(pairs), values.shape[1], len(values)))
    for feature in range(len(values)):
        fit = fit_samples(values[feature], variances[feature], study)
        fit = fit.with_prior(prior_of_many(fit.weights))
        for index, pair in enumerate(pairs):
            effect = fit.effect(*pair)
            log_p[index, :, feature] = effect.log_p(threshold)
            sizes[index, :, feature] = effect.estimate
    level = sizes[..., 0]
    of_level = log_p[..., 0]
    of_shape = simes(log_p[..., 1:])

    # Where a shape is clearest, the conditions differ most at its top or at its foot.
    best = 1 + np.nan_to_num(log_p[..., 1:], nan=1).argmin(axis=2)
    height = np.take_along_axis(sizes, best[..., None], axis=2)[..., 0]
    foot = level - means.mean(axis=2)[best, np.arange(best.shape[1])] * height
    largest = np.where(np.abs(foot) > np.abs(foot + height), foot, foot + height)
    both = simes(np.stack([of_level, of_shape], axis=-1))
    return np.stack([both, of_level, of_shape, level, np.where(of_shape < of_level, largest, level)])
