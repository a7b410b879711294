"""The kernels behind `glm`: the likelihoods with their derivatives, and Newton's method on them."""

import math
from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel

#: The codes of the families.
LOGISTIC, POISSON, NEGBINOM = range(3)

#: Counts up to this are tallied; larger ones go through Stirling's series.
SMALL_COUNTS = 16

_TOLERANCE = 1e-8  # of twice the gain that the next step promises; that step is still taken
_LARGEST_THETA = 1e7  # beyond it the fit is Poisson's
_ROUNDING = 1e-12  # a relative loss of likelihood that is no reason to halve a step
_NEARLY_FITTED = 0.01  # the promised gain at which a Poisson fit is good enough to estimate theta from
_ALIASED = 1e-13  # of its information: a coefficient with a smaller pivot follows from the others


class Designs(NamedTuple):
    """One design for each gene, or one for all. Only the first `sizes` rows of each are used."""

    columns: np.ndarray  # designs x coefficients x rows
    offset: np.ndarray  # rows
    weights: np.ndarray  # designs x rows
    sizes: np.ndarray


class Tallies(NamedTuple):
    """What the negative binomial needs of the counts; empty for the other families."""

    pooled: np.ndarray  # genes x rows: the weighted sum of the counts
    above: np.ndarray  # genes x `SMALL_COUNTS`: the weight of the counts above 0, 1, 2, ...
    large: np.ndarray  # the (count, weight) of larger ones
    bounds: np.ndarray  # where each gene's lie in `large`


class Optima(NamedTuple):
    """What the solver finds besides the parameters, one row a gene."""

    loglik: np.ndarray
    gradients: np.ndarray
    informations: np.ndarray
    converged: np.ndarray


class _GeneRows(NamedTuple):
    """One gene's design, and its pooled counts."""

    columns: np.ndarray
    offset: np.ndarray
    weights: np.ndarray
    n_rows: int
    pooled: np.ndarray


class Scratch(NamedTuple):
    """The working arrays of `_row_terms` and of `_newton_step`."""

    work: np.ndarray
    factor: np.ndarray


@kernel
def tally_counts(
    indptr: np.ndarray,
    cells: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    above: np.ndarray,
    large: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Fill the last three arrays of `Tallies` from a matrix that is stored by gene."""
    n_large = 0
    for gene in range(len(above)):
        for entry in range(indptr[gene], indptr[gene + 1]):
            value = values[entry]
            weight = weights[cells[entry]]
            if value > SMALL_COUNTS and weight > 0:
                large[n_large, 0] = value
                large[n_large, 1] = weight
                n_large += 1
            if value >= 1:
                above[gene, int(value if value < SMALL_COUNTS else SMALL_COUNTS) - 1] += weight
        for count in range(SMALL_COUNTS - 2, -1, -1):
            above[gene, count] += above[gene, count + 1]
        bounds[gene + 1] = n_large


@kernel
def fit_genes(
    family: int,
    max_evaluations: int,
    designs: Designs,
    totals: np.ndarray,
    penalty: np.ndarray,
    tallies: Tallies,
    parameters: np.ndarray,
    optima: Optima,
    scratch: Scratch,
) -> None:
    """Take Newton steps, halved until they gain. The negative binomial starts from the Poisson fit."""
    loglik, gradients, informations, converged = optima
    work, factor = scratch
    last = totals.shape[1]  # the place of log theta
    step = factor[last + 2]
    for gene in range(len(totals)):
        own = gene if len(designs.sizes) > 1 else 0
        weights = designs.weights[own]
        pooled = tallies.pooled[gene]
        above = tallies.above[gene]
        large = tallies.large[tallies.bounds[gene] : tallies.bounds[gene + 1]]
        rows = _GeneRows(designs.columns[own], designs.offset, weights, designs.sizes[own], pooled)
        point = parameters[gene]
        gradient = gradients[gene]
        information = informations[gene]
        stage = POISSON if family == NEGBINOM and max_evaluations else family
        best = -np.inf
        poisson_start = family == NEGBINOM
        for _ in range(max_evaluations + 1):
            value = _row_terms(stage, rows, point, gradient, information, work)
            if stage == NEGBINOM:
                value += _count_terms(above, large, math.exp(point[last]), gradient, information)
            for j in range(last):
                value += totals[gene, j] * point[j]
                gradient[j] += totals[gene, j]
                for k in range(last):
                    value -= 0.5 * penalty[j, k] * point[j] * point[k]
                    gradient[j] -= penalty[j, k] * point[k]
                    information[j, k] += penalty[j, k]
            if not max_evaluations:
                break
            if not value >= best - _ROUNDING * abs(best):
                for j in range(last + 1):
                    step[j] /= 2
                    point[j] -= step[j]
                continue
            best = value
            gain = _newton_step(gradient, information, stage == NEGBINOM, factor, step)
            for j in range(last + 1):
                point[j] += step[j]
            wants_theta = poisson_start and gain < _NEARLY_FITTED
            theta = _moment_theta(work[3], weights, pooled, above, large) if wants_theta else 0.0
            if stage == NEGBINOM and point[last] > math.log(_LARGEST_THETA):
                stage = POISSON
                best = -np.inf
                point[last] = np.inf
            elif theta > 0:
                stage = NEGBINOM
                best = -np.inf
                poisson_start = False
                point[last] = math.log(theta)
            elif gain < _TOLERANCE:
                best += gain / 2
                converged[gene] = True
                break
        for j in range(last):
            for k in range(last):
                best += 0.5 * penalty[j, k] * point[j] * point[k]
        loglik[gene] = best


@kernel(inner=True, fastmath={"reassoc", "contract"}, forceinline=True)
def _row_terms(
    family: int, rows: _GeneRows, point: np.ndarray, gradient: np.ndarray, information: np.ndarray, work: np.ndarray
) -> float:
    """Return the part of the likelihood that is a sum over rows, and set its derivatives. `work[3]` gets the means."""
    columns, offset, weights, n_rows, pooled = rows
    last = len(columns)
    for row in range(n_rows):
        work[3, row] = offset[row]
    for j in range(last):
        coefficient = point[j]
        for row in range(n_rows):
            work[3, row] += coefficient * columns[j, row]

    value = score = curvature = 0.0
    theta = math.exp(point[last]) if family == NEGBINOM else 1.0
    for row in range(n_rows):  # work[0] is minus the slope, work[1] the curvature, work[2] that with log theta
        predictor = work[3, row]
        weight = weights[row]
        if family == LOGISTIC:
            odds = math.exp(-abs(predictor))
            likelier = 1 / (1 + odds)
            value -= weight * ((predictor if predictor > 0 else 0.0) - math.log(likelier))
            work[0, row] = weight * (likelier if predictor > 0 else odds * likelier)
            work[1, row] = weight * odds * likelier * likelier
        elif family == POISSON:
            work[3, row] = math.exp(predictor)
            work[0, row] = work[1, row] = weight * work[3, row]
            value -= work[0, row]
        else:
            ratio = math.exp(predictor) / theta
            logged = math.log1p(ratio)
            rest = 1 / (1 + ratio)
            mass = weight * theta
            share = ratio * rest
            size = pooled[row] + mass
            value -= size * logged
            work[0, row] = size * share
            work[1, row] = size * share * rest
            work[2, row] = mass * share - work[1, row]
            score += size * share - mass * logged
            curvature += mass * (logged - 2 * share) + work[1, row]

    gradient[last] = score
    information[last, last] = curvature
    for j in range(last):
        slope = cross = 0.0
        for row in range(n_rows):
            slope -= work[0, row] * columns[j, row]
            cross += work[2, row] * columns[j, row]
        gradient[j] = slope
        information[last, j] = cross
        for k in range(j + 1):
            total = 0.0
            for row in range(n_rows):
                total += work[1, row] * columns[j, row] * columns[k, row]
            information[j, k] = information[k, j] = total
    return value


@kernel(inner=True)
def _count_terms(
    above: np.ndarray, large: np.ndarray, theta: float, gradient: np.ndarray, information: np.ndarray
) -> float:
    """Return the sum of log(Gamma(y + theta) / Gamma(theta) / theta^y), and add its derivatives in log theta."""
    value = score = curvature = 0.0
    for count in range(1, SMALL_COUNTS):
        if above[count] > 0:
            share = count / (theta + count)
            value += above[count] * math.log1p(count / theta)
            score -= above[count] * share
            curvature -= above[count] * share * (1 - share)
    total = 0.0
    for entry in range(len(large) + 1):  # the last turn takes off what the tally has counted already
        y, weight = (large[entry, 0], large[entry, 1]) if entry < len(large) else (float(SMALL_COUNTS), -total)
        total += weight
        z = y + theta
        logged = math.log1p(y / theta)
        share = y / z
        inverse = 1 / z
        square = inverse * inverse
        slope = theta * (logged - square / 12 + square * square / 120) - (z - 0.5) * share
        bend = (z - 0.5) * share * (2 - share) - 2 * theta * share + theta * theta * square * inverse / 6
        value += weight * ((z - 0.5) * logged - y + inverse / 12 - inverse * square / 360)
        score += weight * slope
        curvature -= weight * (slope + bend)
    last = len(gradient) - 1
    gradient[last] += score
    information[last, last] += curvature
    return value


@kernel(inner=True)
def _moment_theta(
    means: np.ndarray, weights: np.ndarray, pooled: np.ndarray, above: np.ndarray, large: np.ndarray
) -> float:
    """Return theta from the variance that a Poisson fit leaves over; 0 if it leaves none."""
    excess = squares = 0.0
    for count in range(1, SMALL_COUNTS):
        excess += 2 * count * above[count]
    for entry in range(len(large)):
        excess += large[entry, 1] * (large[entry, 0] * (large[entry, 0] - 1) - SMALL_COUNTS * (SMALL_COUNTS - 1))
    for row in range(len(pooled)):
        squares += weights[row] * means[row] * means[row]
        excess -= 2 * pooled[row] * means[row]
    excess += squares
    return squares / excess if above[0] > 0 and excess * _LARGEST_THETA > squares else 0.0


@kernel(inner=True)
def _newton_step(
    gradient: np.ndarray, information: np.ndarray, with_theta: bool, factor: np.ndarray, step: np.ndarray
) -> float:
    """Solve for `step` by L D L', and return twice its promised gain. An aliased coefficient stays where it is."""
    last = len(gradient) - 1
    size = last + 1 if with_theta else last
    pivots = last + 1  # this row of `factor` holds 1 / D
    gain = 0.0
    step[last] = 0.0
    for j in range(size):
        step[j] = gradient[j]
        for k in range(j + 1):
            entry = information[j, k]
            for i in range(k):
                entry -= factor[j, i] * factor[k, i] * factor[pivots, i]
            factor[j, k] = entry
            if k < j:
                step[j] -= entry * step[k]
        pivot = factor[j, j]
        if j == last and pivot < abs(step[j]) / 2:  # theta's likelihood is not concave: move its log by 2 at most
            pivot = abs(step[j]) / 2
        factor[pivots, j] = 1 / pivot if pivot > _ALIASED * abs(information[j, j]) else 0.0
        gain += step[j] * step[j] * factor[pivots, j]
        step[j] *= factor[pivots, j]
    for j in range(size - 1, -1, -1):
        for k in range(j + 1, size):
            step[j] -= factor[k, j] * factor[pivots, j] * step[k]
    return gain
