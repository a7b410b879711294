"""The kernels that fit a penalised negative binomial model to each gene (Wood, Pya and Säfken 2016).

A cell touches one cubic piece of one smoother, so a sweep over the cells needs only a few moments for each piece, and
the information matrix is one K x K block for each smoother with a border for the q covariates. Every smoother has
D = K + q coefficients: its own, of which those from the third on are penalised, and a copy of the covariates'.

After each sweep the smoothing parameter, the coefficients and the dispersion all move together.
"""

import math
from typing import NamedTuple

import numpy as np

from .._compute.jit import keep_loops_plain, kernel

#: Most cells in a piece, so that its working rows stay in the processor's cache.
PIECE_CELLS = 512
#: Whole counts below this are tallied; the gamma functions are evaluated for the others.
TALLIED = 512
#: The smallest smoothing parameter. It is part of every `ridge`.
LEAST_SMOOTHING = 1e-9

_FAST = {"reassoc", "contract", "nnan", "ninf", "nsz"}
_FREE_SWEEPS = 7
_WARM_SWEEPS = 30
_MAX_SWEEPS = 200
_TOLERANCE = 5e-4
_MAX_STEP = 3.0  # of a log mean
_NEGLIGIBLE = -9.0  # a log mean this far below the gene's level may fall freely
_MAX_DISPERSION = 1e4
_ORTHOGONAL = 1e-20  # a squared cosine at which Jacobi's method leaves two columns alone
_ASYMPTOTIC = 8  # from this argument on, the series of the digamma and trigamma functions hold


class Cells(NamedTuple):
    """The cells, sorted by smoother and time, and cut into pieces on each of which the basis is one cubic."""

    position: np.ndarray  # within the interval between two knots
    covariates: np.ndarray  # covariates x cells
    pieces: np.ndarray  # a row holds the first cell, the one after the last, the smoother and the interval
    cubics: np.ndarray  # intervals x powers x knots
    reach: np.ndarray  # each covariate's largest absolute value


class Counts(NamedTuple):
    """Counts with their weights and log offsets: genes x cells, or one gene's row."""

    counts: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray


class Scratch(NamedTuple):
    """Working arrays, each described by the kernel that fills it."""

    sums: np.ndarray
    rotation: np.ndarray
    rotated: np.ndarray
    square: np.ndarray
    steps: np.ndarray
    rows: np.ndarray
    small: np.ndarray
    tally: np.ndarray

    @classmethod
    def zeros(cls, n_cells: int, n_smoothers: int, n_knots: int, n_covariates: int) -> "Scratch":
        """Return room for a model of this size."""
        width = n_knots + n_covariates
        return cls(
            sums=np.zeros((n_smoothers, width + 3, width)),
            rotation=np.zeros((n_smoothers, n_knots, n_knots)),
            rotated=np.zeros((n_smoothers, n_knots, n_covariates + 3)),
            square=np.zeros((2, width + 2, width + 2)),
            steps=np.zeros((2, n_smoothers, width)),
            rows=np.zeros((6, PIECE_CELLS + 8)),
            small=np.zeros((5, width + 7)),
            tally=np.zeros((3, max(n_cells, TALLIED))),
        )


@kernel
def fit_genes(
    observed: Counts,
    cells: Cells,
    ridges: np.ndarray,
    coefficients: np.ndarray,
    roots: np.ndarray,
    state: np.ndarray,
    scratch: Scratch,
) -> None:
    """Improve `coefficients` and the dispersions in `state`, and fill `roots`.

    A row of `state` holds a gene's level (added to the offsets), its mean count, dispersion, log smoothing parameter,
    log-likelihood and number of sweeps (0 if it did not converge). Weights and offsets may have one row for all genes.
    """
    keep_loops_plain()
    counts, weights, offsets = observed
    position, _, pieces, cubics, reach = cells
    sums, rotation, rotated, square, steps, _, _, tally = scratch
    n_knots = cubics.shape[2]
    for gene in range(len(counts)):
        y = counts[gene]
        weight = weights[gene % len(weights)]
        offset = offsets[gene % len(offsets)]
        beta = coefficients[gene]
        root = roots[gene]
        ridge = ridges[gene]
        level = state[gene, 0]
        mean = state[gene, 1]
        dispersion = state[gene, 2]
        n_tallied, n_other = _tally(y, weight, tally)
        poisson = min(1 / mean, 10.0)  # steps are taken in log(dispersion + poisson), which reaches 0 at once
        least = min(poisson * 1e-4, 5e-5)
        dispersion = min(max(dispersion, least), _MAX_DISPERSION)
        rho = 0.0
        rho_step = 0.0
        rho_limit = 100.0
        edf = 0.0
        spread_step = 0.0
        spread_limit = 1.5
        limit = _MAX_STEP
        converged = False
        n_sweeps = 0
        while True:
            theta = 1 / dispersion
            last = converged or n_sweeps == _MAX_SWEEPS
            logs, score, curve, trace, kernel_sum = _sweep(
                Counts(y, weight, offset), cells, beta, root, level, theta, last, scratch
            )
            cooling = math.exp(-0.2 * max(n_sweeps - _WARM_SWEEPS, 0))  # damps a gene whose REML score is rough
            information = _diagonalise(sums, beta, ridge, rotation, rotated, square)
            if n_knots > 2 and not last:
                low = max(math.log(LEAST_SMOOTHING), rho - rho_limit)
                high = max(low, min(math.log(information + 1) + 5, rho + rho_limit))
                change = _choose_smoothing(low, high, sums, ridge, rotated, square) - rho
                if n_sweeps >= _FREE_SWEEPS:
                    rho_limit = _adapt(rho_limit, change, rho_step, 2.0 * cooling)
                rho = rho + change
                rho_step = change
            edf_before = edf
            edf = _factorise(rho, sums, ridge, rotation, rotated, square, root)
            gamma_slope, gamma_curve = _gamma_terms(theta, tally, n_tallied, n_other, last)
            if last:
                state[gene, 2] = dispersion
                state[gene, 3] = rho
                state[gene, 4] = gamma_slope + kernel_sum
                state[gene, 5] = n_sweeps * converged
                break
            n_sweeps += 1

            drift, coupling, turn = _newton_step(sums, beta, root, n_knots, steps, square)
            size = _step_size(beta, steps[0], pieces, cubics, position, reach)
            if n_sweeps > _FREE_SWEEPS:
                limit = max(_adapt(limit, size, turn * min(size, limit), _MAX_STEP), _TOLERANCE)
            share = min(1.0, limit / size)
            for smoother in range(len(beta)):
                for j in range(beta.shape[1]):
                    beta[smoother, j] += share * steps[0, smoother, j]

            # Derivatives in log theta: of the log-likelihood, then of the REML score on the scale of the step.
            first = theta * (gamma_slope - logs) - score
            second = first + score + theta * theta * gamma_curve + curve
            stretch = 1 + poisson * theta
            slope = stretch * (first + share * coupling - (trace + drift) / 2)
            bend = -stretch * (stretch * second + poisson * theta * first)
            change = -slope / max(bend, 1e-3 * abs(slope) + 1e-12)
            change = -math.log1p(-change) if change < 0 else change
            if n_sweeps > _FREE_SWEEPS:
                spread_limit = _adapt(spread_limit, change, spread_step, 1.5 * cooling)
            spread = (dispersion + poisson) * math.exp(min(max(change, -spread_limit), spread_limit))
            before = dispersion
            dispersion = min(max(spread - poisson, least), _MAX_DISPERSION)
            spread_step = math.log((dispersion + poisson) / (before + poisson))
            converged = n_sweeps > 1 and max(size, max(abs(spread_step), abs(edf - edf_before) / 10)) < _TOLERANCE


@kernel(inner=True)
def _adapt(limit: float, step: float, previous: float, most: float) -> float:
    """Return the next limit on a step: tighter after a reversal, which ends any cycle."""
    if step * previous < 0 and abs(step) > abs(previous) / 2:
        return abs(previous) / 2
    return min(1.3 * limit, most)


@kernel(inner=True, fastmath={"contract"}, forceinline=True)
def _exp(x: float) -> float:
    """Return exp(x), to 11 digits where it matters, in a form that the compiler can vectorise."""
    x = (-60.0 if x < -60.0 else 40.0 if x > 40.0 else x) / 256
    value = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040)))))))
    for _ in range(8):
        value *= value
    return value


@kernel(inner=True, fastmath={"contract"}, forceinline=True)
def _log(x: float) -> float:
    """Return log(x) for x of at least 1, likewise."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa between √½ and √2
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    z = s * s
    series = 1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * (1 / 11 + z * (1 / 13 + z * (1 / 15)))))))
    return 2 * s * series + np.int32(exponent) * 0.6931471805599453


@kernel(inner=True, fastmath={"contract"}, forceinline=True)
def _shares(size: int, eta: np.ndarray, share: np.ndarray, rest: np.ndarray, logs: np.ndarray) -> None:
    """From log(mu / theta), fill r = mu / (mu + theta), 1 - r and -log(1 - r)."""
    for i in range(size):
        logs[i] = _exp(eta[i])
    for i in range(size):
        odds = logs[i]
        total = 1 + odds
        inverse = 1 / total
        share[i] = odds * inverse
        rest[i] = inverse
        logs[i] = _log(total) + (odds - (total - 1)) * inverse


@kernel(inner=True, fastmath=_FAST, forceinline=True)
def _sweep(
    gene: Counts,
    cells: Cells,
    beta: np.ndarray,
    root: np.ndarray,
    level: float,
    theta: float,
    expected: bool,
    scratch: Scratch,
) -> tuple[float, float, float, float, float]:
    """Fill each smoother's `sums`, and return five sums over the cells for the dispersion and the log-likelihood.

    The first D rows are the lower triangle of the observed, or `expected`, information. Then come the gradient, the
    derivative of the log determinant in the coefficients, and the derivative of the gradient in log theta.
    """
    counts, weights, offsets = gene
    position, covariates, pieces, cubics, _ = cells
    sums = scratch.sums
    rows = scratch.rows
    small = scratch.small
    n_knots = cubics.shape[2]
    n_covariates = len(covariates)
    width = beta.shape[1]
    eta = rows[0]
    share = rows[1]
    leverage = rows[2]
    rest = rows[3]
    logs = rows[4]
    w = rows[5]
    sums.fill(0.0)
    shift = level - math.log(theta)
    observed = 0.0 if expected else 1.0
    log_sum = score_sum = curve_sum = trace = likelihood = 0.0
    for piece in range(len(pieces)):
        start = pieces[piece, 0]
        stop = pieces[piece, 1]
        smoother = pieces[piece, 2]
        size = stop - start
        cubic = cubics[pieces[piece, 3]]
        block = sums[smoother]
        x = position[start:stop]
        y = counts[start:stop]
        weight = weights[start:stop]
        offset = offsets[start:stop]

        _expand(cubic, beta, root, smoother, small)
        c0 = small[0, width] + shift
        c1 = small[1, width]
        c2 = small[2, width]
        c3 = small[3, width]
        h0 = small[4, 0]
        h1 = small[4, 1]
        h2 = small[4, 2]
        h3 = small[4, 3]
        h4 = small[4, 4]
        h5 = small[4, 5]
        h6 = small[4, 6]
        for i in range(size):
            t = x[i]
            eta[i] = offset[i] + c0 + t * (c1 + t * (c2 + t * c3))
            leverage[i] = h0 + t * (h1 + t * (h2 + t * (h3 + t * (h4 + t * (h5 + t * h6)))))
        for j in range(n_knots, width):
            _add_multiple(eta, beta[smoother, j], covariates[j - n_knots, start:stop])
            c0 = small[0, j]
            c1 = small[1, j]
            c2 = small[2, j]
            c3 = small[3, j]
            for i in range(size):
                w[i] = c0 + x[i] * (c1 + x[i] * (c2 + x[i] * c3))
            for k in range(n_knots, j + 1):
                _add_multiple(w, root[smoother, k, j], covariates[k - n_knots, start:stop])
            for i in range(size):
                leverage[i] += w[i] * w[i]

        _shares(size, eta, share, rest, logs)
        for i in range(size):
            log_sum += weight[i] * logs[i]
            likelihood += weight[i] * (y[i] * eta[i] - (y[i] + theta) * logs[i])
        for i in range(size):  # three rows are reused for what is projected below
            r = share[i]
            s = rest[i]
            h = leverage[i]
            fisher = weight[i] * theta * r
            score = weight[i] * y[i] * s - fisher
            information = fisher + observed * score * r
            change = information * (s - r) * h
            score_sum += score
            curve_sum += fisher - score * r
            trace += fisher * s * h - change
            w[i] = information
            share[i] = score
            leverage[i] = change
            rest[i] = score * r

        m0 = m1 = m2 = m3 = m4 = m5 = m6 = 0.0
        for i in range(size):
            t = x[i]
            value = w[i]
            t2 = t * t
            cube = value * t * t2
            m0 = m0 + value
            m1 = m1 + value * t
            m2 = m2 + value * t2
            m3 = m3 + cube
            m4 = m4 + cube * t
            m5 = m5 + cube * t2
            m6 = m6 + cube * t * t2
        _add_information(cubic, (m0, m1, m2, m3, m4, m5, m6), block)
        for j in range(n_covariates + 3):  # one call of `_project`, since each is compiled anew
            if j < n_covariates:
                covariate = covariates[j, start:stop]
                for i in range(size):
                    eta[i] = w[i] * covariate[i]
            values = rows[max(j + 1 - n_covariates, 0)]
            _project(values, x, cubic, covariates, start, min(j + 1, n_covariates), block[n_knots + j])
    return log_sum, score_sum, curve_sum, trace, likelihood


@kernel(inner=True, fastmath=False, forceinline=False)  # a kernel inherits both from its caller
def _expand(cubic: np.ndarray, beta: np.ndarray, root: np.ndarray, smoother: int, small: np.ndarray) -> None:
    """Fill rows 0 to 3 of `small` with the cubics of the root's columns and of the curve, row 4 with the leverage."""
    keep_loops_plain()
    n_knots = cubic.shape[1]
    width = beta.shape[1]
    for a in range(4):
        for j in range(width + 1):
            total = 0.0
            for k in range(n_knots):
                total += cubic[a, k] * (root[smoother, k, j] if j < width else beta[smoother, k])
            small[a, j] = total
    for power in range(7):
        total = 0.0
        for a in range(max(power - 3, 0), min(power, 3) + 1):
            for j in range(n_knots):
                total += small[a, j] * small[power - a, j]
        small[4, power] = total


@kernel(inner=True, fastmath=False, forceinline=False)
def _add_information(cubic: np.ndarray, moments: tuple[float, ...], block: np.ndarray) -> None:
    """Add the weighted products of the basis with itself, from the `moments` of a piece's weights."""
    keep_loops_plain()
    m0, m1, m2, m3, m4, m5, m6 = moments
    for k in range(cubic.shape[1]):
        c0 = cubic[0, k]
        c1 = cubic[1, k]
        c2 = cubic[2, k]
        c3 = cubic[3, k]
        h0 = c0 * m0 + c1 * m1 + c2 * m2 + c3 * m3
        h1 = c0 * m1 + c1 * m2 + c2 * m3 + c3 * m4
        h2 = c0 * m2 + c1 * m3 + c2 * m4 + c3 * m5
        h3 = c0 * m3 + c1 * m4 + c2 * m5 + c3 * m6
        for j in range(k + 1):
            block[k, j] += h0 * cubic[0, j] + h1 * cubic[1, j] + h2 * cubic[2, j] + h3 * cubic[3, j]


@kernel(inner=True, fastmath=_FAST, forceinline=True)
def _add_multiple(out: np.ndarray, factor: float, values: np.ndarray) -> None:
    for i in range(len(values)):
        out[i] += factor * values[i]


@kernel(inner=True, fastmath=_FAST, forceinline=True)
def _project(
    values: np.ndarray,
    x: np.ndarray,
    cubic: np.ndarray,
    covariates: np.ndarray,
    start: int,
    n_covariates: int,
    out: np.ndarray,
) -> None:
    """Add the products of a piece's `values` with the basis and with the first covariates."""
    m0 = m1 = m2 = m3 = 0.0
    for i in range(len(x)):
        t = x[i]
        value = values[i]
        m0 = m0 + value
        m1 = m1 + value * t
        m2 = m2 + value * t * t
        m3 = m3 + value * t * t * t
    for k in range(cubic.shape[1]):
        out[k] += cubic[0, k] * m0 + cubic[1, k] * m1 + cubic[2, k] * m2 + cubic[3, k] * m3
    for j in range(n_covariates):
        covariate = covariates[j, start:]
        total = 0.0
        for i in range(len(x)):
            total += values[i] * covariate[i]
        out[cubic.shape[1] + j] += total


@kernel(inner=True)
def _eliminate(matrix: np.ndarray, n_pivots: int, size: int) -> float:
    """Take `n_pivots` steps of Cholesky's method on a lower triangle; return the log determinant of those rows."""
    keep_loops_plain()
    log_determinant = 0.0
    for j in range(n_pivots):
        pivot = max(matrix[j, j], 1e-12)
        log_determinant += math.log(pivot)
        matrix[j, j] = math.sqrt(pivot)
        for i in range(j + 1, size):
            matrix[i, j] /= matrix[j, j]
            for k in range(j + 1, i + 1):
                matrix[i, k] -= matrix[i, j] * matrix[k, j]
    return log_determinant


@kernel(inner=True)
def _invert(factor: np.ndarray, size: int, out: np.ndarray) -> None:
    """Fill `out` with the transposed inverse of a lower triangle."""
    keep_loops_plain()
    for j in range(size):
        for i in range(size):
            total = 1.0 if i == j else 0.0
            for k in range(j, i):
                total -= factor[i, k] * out[j, k]
            out[j, i] = total / factor[i, i]


@kernel(inner=True)
def _diagonalise(
    sums: np.ndarray, beta: np.ndarray, ridge: np.ndarray, rotation: np.ndarray, rotated: np.ndarray, square: np.ndarray
) -> float:
    """Find the `rotation` of each block that makes its information 1 and its penalty diagonal.

    The gradient in `sums` becomes the right side of the Newton equations. A row of `rotated` gets one direction's share
    of the border, of that right side and of the log determinant's derivative, and last its penalty. Returns the total
    information.
    """
    keep_loops_plain()
    n_knots = rotation.shape[1]
    width = beta.shape[1]
    n_covariates = width - n_knots
    work = square[0]
    information = 0.0
    for smoother in range(len(sums)):
        block = sums[smoother]
        turn = rotation[smoother]
        information += block[0, 0]
        for i in range(width):
            for j in range(width):
                block[width, i] += block[max(i, j), min(i, j)] * beta[smoother, j]
        for i in range(n_knots):
            for j in range(i + 1):
                work[i, j] = block[i, j]
            work[i, i] += ridge[smoother, i]
        _eliminate(work, n_knots, n_knots)
        _invert(work, n_knots, turn)

        for _ in range(30):  # one-sided Jacobi: turn pairs of columns until their penalised rows are orthogonal
            settled = True
            for i in range(2, n_knots):
                for j in range(2, i):
                    first = second = cross = 0.0
                    for k in range(2, n_knots):
                        first += turn[k, i] * turn[k, i]
                        second += turn[k, j] * turn[k, j]
                        cross += turn[k, i] * turn[k, j]
                    if cross * cross > _ORTHOGONAL * first * second:
                        settled = False
                        ratio = (second - first) / (2 * cross)
                        tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(1 + ratio * ratio))
                        cosine = 1 / math.sqrt(1 + tangent * tangent)
                        for k in range(n_knots):
                            a = turn[k, i]
                            b = turn[k, j]
                            turn[k, i] = cosine * (a - tangent * b)
                            turn[k, j] = cosine * (b + tangent * a)
            if settled:
                break
        for j in range(n_knots):
            for row in range(n_covariates + 2):
                total = 0.0
                for k in range(n_knots):
                    total += block[n_knots + row, k] * turn[k, j]
                rotated[smoother, j, row] = total
            total = 0.0
            for k in range(2, n_knots):
                total += turn[k, j] * turn[k, j]
            rotated[smoother, j, n_covariates + 2] = total
    return information


@kernel(inner=True)
def _reml(rho: float, sums: np.ndarray, ridge: np.ndarray, rotated: np.ndarray, square: np.ndarray) -> float:
    """Return twice the REML score of the local model, up to a constant; leave the border's Cholesky factor."""
    keep_loops_plain()
    n_knots = rotated.shape[1]
    n_covariates = rotated.shape[2] - 3
    corner = square[0]
    smoothing = math.exp(rho)
    for i in range(n_covariates + 2):
        for j in range(i + 1):
            total = ridge[0, n_knots + i] if i == j and j < n_covariates else 0.0
            for smoother in range(len(sums) if j < n_covariates else 0):
                total += sums[smoother, n_knots + i, n_knots + j]
            corner[i, j] = total
    score = 0.0
    product = 1.0
    scale = 1 / (smoothing + LEAST_SMOOTHING)
    for smoother in range(len(rotated)):
        for k in range(n_knots):
            diagonal = 1 + smoothing * rotated[smoother, k, n_covariates + 2]
            product *= diagonal * scale if k > 1 else 1.0
            if not 1e-200 < product < 1e200:
                score = score + math.log(product)
                product = 1.0
            inverse = 1 / diagonal
            for i in range(n_covariates + 2):
                factor = rotated[smoother, k, i] * inverse
                for j in range(i + 1):
                    corner[i, j] -= factor * rotated[smoother, k, j]
    score += math.log(product) + _eliminate(corner, n_covariates, n_covariates + 2)
    return score + corner[n_covariates, n_covariates] - corner[n_covariates + 1, n_covariates]


@kernel(inner=True)
def _choose_smoothing(
    low: float, high: float, sums: np.ndarray, ridge: np.ndarray, rotated: np.ndarray, square: np.ndarray
) -> float:
    """Return the best log smoothing parameter: from a grid, since there can be several minima, then by parabolas."""
    keep_loops_plain()
    n_steps = int((high - low) / 1.5) + 2
    step = (high - low) / n_steps
    best = high
    least = np.inf
    for index in range(n_steps + 1):
        score = _reml(high - index * step, sums, ridge, rotated, square)
        if score < least:
            best = high - index * step
            least = score
    for _ in range(3):
        left = _reml(best - step / 3, sums, ridge, rotated, square)
        right = _reml(best + step / 3, sums, ridge, rotated, square)
        move = step / 6 * (left - right) / max(left + right - 2 * least, 1e-12)
        best = min(max(best + min(max(move, -step), step), low), high)
        least = _reml(best, sums, ridge, rotated, square)
        step = step / 4
    return best


@kernel(inner=True)
def _factorise(
    rho: float,
    sums: np.ndarray,
    ridge: np.ndarray,
    rotation: np.ndarray,
    rotated: np.ndarray,
    square: np.ndarray,
    root: np.ndarray,
) -> float:
    """Fill a root of the covariance, whose last q columns all smoothers share; return about its edf."""
    keep_loops_plain()
    n_knots = rotated.shape[1]
    n_covariates = rotated.shape[2] - 3
    _reml(rho, sums, ridge, rotated, square)
    shared = square[1]
    smoothing = math.exp(rho)
    edf = 0.0
    _invert(square[0], n_covariates, shared)
    root.fill(0.0)
    for smoother in range(len(root)):
        for k in range(n_knots):
            inverse = 1 / (1 + smoothing * rotated[smoother, k, n_covariates + 2])
            edf += inverse
            for i in range(n_knots):
                root[smoother, i, k] = rotation[smoother, i, k] * math.sqrt(inverse)
            for j in range(n_covariates):
                total = 0.0
                for i in range(j + 1):
                    total += rotated[smoother, k, i] * shared[i, j]
                for i in range(n_knots):
                    root[smoother, i, n_knots + j] -= rotation[smoother, i, k] * inverse * total
        for j in range(n_covariates):
            for i in range(j + 1):
                root[smoother, n_knots + i, n_knots + j] = shared[i, j]
    return edf


@kernel(inner=True)
def _newton_step(
    sums: np.ndarray, beta: np.ndarray, root: np.ndarray, n_knots: int, steps: np.ndarray, square: np.ndarray
) -> tuple[float, float, float]:
    """Replace `steps[0]` by the Newton step.

    Returns the log determinant's derivative in log theta through the coefficients, the step's effect on the gradient in
    log theta, and -1 if the step turns back on the one before, else 1.
    """
    keep_loops_plain()
    n_smoothers, width = beta.shape
    shared = square[0]
    drift = 0.0
    coupling = 0.0
    turn = 0.0
    shared.fill(0.0)
    for smoother in range(n_smoothers):
        for j in range(width):
            side = determinant = cross = 0.0
            for i in range(width):
                side += root[smoother, i, j] * sums[smoother, width, i]
                determinant += root[smoother, i, j] * sums[smoother, width + 1, i]
                cross += root[smoother, i, j] * sums[smoother, width + 2, i]
            if j < n_knots:
                steps[1, smoother, j] = side
                drift = drift + determinant * cross
            else:
                shared[0, j] += side
                shared[1, j] += determinant
                shared[2, j] += cross
    for j in range(n_knots, width):
        drift += shared[1, j] * shared[2, j]
    for smoother in range(n_smoothers):
        for i in range(width):
            step = -beta[smoother, i]
            for j in range(width):
                step += root[smoother, i, j] * (steps[1, smoother, j] if j < n_knots else shared[0, j])
            coupling += step * sums[smoother, width + 2, i]
            turn += step * steps[0, smoother, i] * sums[smoother, i, i]
            steps[0, smoother, i] = step
    return drift, coupling, math.copysign(1.0, turn)


@kernel(inner=True)
def _step_size(
    beta: np.ndarray, step: np.ndarray, pieces: np.ndarray, cubics: np.ndarray, position: np.ndarray, reach: np.ndarray
) -> float:
    """Return about the largest change of a log mean that matters. `reach` is each covariate's largest value."""
    keep_loops_plain()
    n_knots = cubics.shape[2]
    size = 1e-300
    for piece in range(len(pieces)):
        smoother = pieces[piece, 2]
        interval = pieces[piece, 3]
        for end in range(2):
            t = position[pieces[piece, end] - end]
            value = 0.0
            change = 0.0
            for k in range(n_knots):
                basis = cubics[interval, 2, k] + t * cubics[interval, 3, k]
                basis = cubics[interval, 0, k] + t * (cubics[interval, 1, k] + t * basis)
                value = value + basis * beta[smoother, k]
                change = change + basis * step[smoother, k]
            if value > _NEGLIGIBLE:
                size = max(size, abs(change))
            elif change > 0:
                size = max(size, change * _MAX_STEP / (_MAX_STEP + _NEGLIGIBLE - value))
    for j in range(len(reach)):
        size = max(size, abs(step[0, n_knots + j]) * reach[j])
    return size


@kernel(inner=True)
def _tally(counts: np.ndarray, weights: np.ndarray, tally: np.ndarray) -> tuple[int, int]:
    """Fill `tally[0, j]` with the weight of the tallied counts above j, and its other rows with the other counts."""
    keep_loops_plain()
    for count in range(TALLIED):
        tally[0, count] = 0.0
    largest = n_other = 0
    for i in range(len(counts)):
        count = int(min(counts[i], TALLIED - 1.0))
        if count == counts[i]:
            tally[0, count] += weights[i]
            largest = max(largest, count)
        else:
            tally[1, n_other] = counts[i]
            tally[2, n_other] = weights[i]
            n_other += 1
    above = 0.0
    for count in range(largest, -1, -1):
        tally[0, count], above = above, above + tally[0, count]
    return largest, n_other


@kernel(inner=True)
def _gamma_terms(theta: float, tally: np.ndarray, n_tallied: int, n_other: int, value: bool) -> tuple[float, float]:
    """Return two derivatives in theta of the sum of log Γ(y + theta) / (Γ(theta) y!), or first its `value`."""
    keep_loops_plain()
    first = second = 0.0
    for j in range(n_tallied):
        inverse = 1 / (theta + j)
        first += tally[0, j] * (-math.log(inverse * (j + 1)) if value else inverse)
        second -= tally[0, j] * inverse * inverse
    for i in range(n_other):
        y = tally[1, i]
        weight = tally[2, i]
        x = theta
        if value:
            first += weight * (math.lgamma(y + theta) - math.lgamma(theta) - math.lgamma(y + 1))
            continue
        while x < _ASYMPTOTIC:
            a = 1 / x
            b = 1 / (x + y)
            first = first + weight * (a - b)
            second = second - weight * (a * a - b * b)
            x = x + 1
        a = 1 / x
        b = 1 / (x + y)
        a2 = a * a
        b2 = b * b
        gap = y * a * b
        first += weight * (math.log1p(y * a) + gap / 2 + (a2 - b2) / 12 - (a2 * a2 - b2 * b2) / 120)
        second -= weight * (gap + (a2 - b2) / 2 + (a2 * a - b2 * b) / 6 - (a2 * a2 * a - b2 * b2 * b) / 30)
    return first, second
