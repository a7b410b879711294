"""What a sample of cells shows about the kind of their values.

Normalising and taking logarithms leave exact traces, which are looked for first. The shape of the values decides only
where there is no trace.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from .._matrix import LARGEST_LOG_VALUE, Matrix, is_counts

#: The bases that are tried. None stands for values that are not logged.
_BASES = (None, math.e, 2.0, 10.0)

_ROUNDING = 0.02  # how far from exact a ratio may lie: text files keep about three decimals
_MOST = 0.8  # the share of values that must fit; a wrong base fits a quarter at most, by chance
_FEWEST_RATIOS = 20
_LARGEST_MULTIPLE = 12  # rounding blurs the higher multiples of a cell's smallest value
_EQUAL_TOTALS = 0.02  # the spread of the log totals that removing rare genes leaves
_CLEARLY_LESS = 4  # how many times smaller that spread is than on other scales, and than by chance
_TOP_GENES = 30
_POISSON = 0.7  # counts have a variance of at least their mean; taking off ambient RNA lowers it a little
_TAIL = 0.8  # the skew of counts is at least their coefficient of variation; that of logarithms is less
_DETECTED_NOISE = 0.3  # variance over mean among the detected values, which the logs of shallow cells stay under
_SHARED_DEPTH = 2  # totals vary this many times more than independent genes would make them
_DEPTH_SHOWS = 0.3  # the correlation of totals and detected genes above which depth is still in the values
_UNIQUE_READS = 0.5  # the share of whole numbers above which the rest are estimates or corrections


def traced_bases(sample: sparse.csr_array, counts: Callable[[], sparse.csr_array | None]) -> list[float | None]:
    """Return the base in which the values are log(1 + normalised counts), as a list of one; empty if none shows.

    On the right scale a cell's values are whole multiples of its smallest, or the cells' totals are equal, or the
    values are proportional to the same cells' `counts`.
    """
    bases = _possible_bases(sample)
    scales = [linear(sample, base) for base in bases]
    fits = [_share_of_multiples(values) for values in scales]
    if max(fits) > _MOST:
        return [bases[np.argmax(fits)]]

    spreads = np.array([spread(values.sum(axis=1)) for values in scales])
    best = int(spreads.argmin())
    by_chance = math.sqrt(_gene_variances(scales[best]).sum()) / scales[best].sum(axis=1).mean()
    if spreads[best] < min(_EQUAL_TOTALS, np.delete(spreads, best).min(initial=by_chance) / _CLEARLY_LESS):
        return [bases[best]]

    reference = counts()
    return [] if reference is None else bases_in_proportion(sample, reference)


def bases_in_proportion(sample: sparse.csr_array, counts: sparse.csr_array) -> list[float | None]:
    """Return the base, as a list of one or none, in which each cell's values are log(1 + a multiple of its counts)."""
    bases = _possible_bases(sample)
    fits = [_share_in_proportion(linear(sample, base), counts) for base in bases]
    best = int(np.argmax(fits))
    is_a_copy = bases[best] is None and not is_counts(counts)  # of fractions, whose own kind is not known
    return [bases[best]] if fits[best] > _MOST and not is_a_copy else []


def has_one_unit(sample: sparse.csr_array) -> bool:
    """Say whether a count is as large in every cell, so that nothing was divided by depth."""
    multiples = sample.data / sample.data.min()
    return bool(np.mean(np.abs(multiples - np.rint(multiples)) < _ROUNDING) > _MOST)


def is_mostly_whole(sample: sparse.csr_array) -> bool:
    """Say whether most values are whole, as estimated counts are wherever the reads have one origin."""
    return bool(np.mean(sample.data == np.rint(sample.data)) > _UNIQUE_READS)


def shows_depth(sample: sparse.csr_array) -> bool:
    """Say whether values on a linear scale may still hold depth: cells with larger totals detect more genes."""
    detected = np.diff(sample.indptr)
    totals = sample.sum(axis=1)
    if not (np.ptp(detected) and np.ptp(totals)) or np.median(detected) == sample.shape[1]:
        return True  # nothing speaks against it, and dividing normalised values by their totals does little harm
    return bool(np.corrcoef(np.log(totals), detected)[0, 1] > _DEPTH_SHOWS)


def has_common_factor(sample: sparse.csr_array) -> bool:
    """Say whether the genes rise and fall together from cell to cell, as depth makes them."""
    return bool(sample.sum(axis=1).var() > _SHARED_DEPTH * _gene_variances(sample).sum())


def varies_like_counts(sample: sparse.csr_array) -> bool:
    """Say whether the highest genes have the noise and the long tail of counts, which a logarithm takes away."""
    if not (has_common_factor(sample) and shows_depth(sample)):
        return False
    values = sample[:, top_genes(sample)].toarray()
    detected = np.ma.masked_equal(values, 0)
    skew = (detected.anom(axis=0) ** 3).mean(axis=0) / detected.std(axis=0) ** 3
    has_tail = (skew > _TAIL * detected.std(axis=0) / detected.mean(axis=0)).filled(False)
    is_noisy = values.var(axis=0) > _POISSON * values.mean(axis=0)
    is_noisy &= detected.var(axis=0).data > _DETECTED_NOISE * detected.mean(axis=0).data
    return bool(has_tail.mean() > 0.5 and is_noisy.mean() > 0.5)


def top_genes(sample: sparse.csr_array) -> np.ndarray:
    """Return the positions of the genes with the highest means, in the order of the columns."""
    sums = sample.sum(axis=0)
    return np.sort(np.argsort(-sums, kind="stable")[: min(_TOP_GENES, np.count_nonzero(sums))])


def linear(values: Matrix, base: float | None) -> Matrix:
    """Return x from log(1 + x) in a `base`."""
    return values if base is None else np.expm1(values * math.log(base))


def spread(totals: np.ndarray) -> float:
    """Return the standard deviation of the logarithms of the totals that are above 0."""
    return float(np.log(totals[totals > 0]).std())


def _possible_bases(sample: sparse.csr_array) -> tuple[float | None, ...]:
    return _BASES if sample.data.max(initial=0) <= LARGEST_LOG_VALUE else _BASES[:1]


def smallest(rows: sparse.csr_array) -> np.ndarray:
    """Return the smallest stored value of each row that has one."""
    return np.minimum.reduceat(rows.data, rows.indptr[:-1][np.diff(rows.indptr) > 0])


def _over_smallest(rows: sparse.csr_array) -> np.ndarray:
    sizes = np.diff(rows.indptr)
    return rows.data / np.repeat(smallest(rows), sizes[sizes > 0])


def _share_of_multiples(values: sparse.csr_array) -> float:
    ratios = _over_smallest(values)
    ratios = ratios[(ratios > 1 + _ROUNDING) & (ratios < _LARGEST_MULTIPLE)]
    return float(np.mean(np.abs(ratios - np.rint(ratios)) < _ROUNDING)) if len(ratios) >= _FEWEST_RATIOS else 0


def _share_in_proportion(values: sparse.csr_array, counts: sparse.csr_array) -> float:
    if not (np.array_equal(values.indptr, counts.indptr) and np.array_equal(values.indices, counts.indices)):
        return 0
    expected = _over_smallest(counts)
    telling = expected > 1
    errors = np.abs(_over_smallest(values)[telling] / expected[telling] - 1)
    return float(np.mean(errors < _ROUNDING)) if len(errors) >= _FEWEST_RATIOS else 0


def _gene_variances(rows: sparse.csr_array) -> np.ndarray:
    return np.maximum(rows.power(2).mean(axis=0) - rows.mean(axis=0) ** 2, 0)
