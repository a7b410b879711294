"""Normalisation factors by the trimmed mean of M values (Robinson and Oshlack 2010)."""

import numpy as np

from .._compute.jit import kernel
from .._matrix import Matrix, blocks, dense

_RATIO_TRIM = 0.3
_LEVEL_TRIM = 0.05
_SMALL_COUNTS = 64  # genes with the same small count in a cell, and the same in the reference, are ranked as one


def tmm_factors(counts: Matrix) -> np.ndarray:
    """Return each cell's factor, with geometric mean 1; times its library size, it gives the effective depth.

    `counts` is cells x genes and not negative. Cells without counts take no part and get the factor 1.
    """
    depth = np.asarray(counts.sum(axis=1)).ravel()
    if not depth.any():
        return np.ones(len(depth))
    cell = _reference_cell(counts, depth)
    levels, level_of_gene = np.unique(dense(counts[cell : cell + 1])[0], return_inverse=True)
    log_factors = np.zeros(len(depth))
    table = np.full((len(levels), _SMALL_COUNTS), -1)
    work = np.empty((5, counts.shape[1]))
    for rows in blocks(*counts.shape):
        part = counts[rows]
        if isinstance(part, np.ndarray):
            entries = np.arange(len(part) + 1) * part.shape[1], np.tile(level_of_gene, len(part)), part.ravel()
        else:
            entries = part.indptr.astype(np.int64), level_of_gene[part.indices], part.data
        _trimmed_means(*entries, levels, depth[rows], depth[cell], table.ravel(), work, log_factors[rows])
    return np.where(depth > 0, 2 ** (log_factors - log_factors[depth > 0].mean()), 1.0)


def _reference_cell(counts: Matrix, depth: np.ndarray) -> int:
    """Return the cell with the most typical upper quartile or, where most of those are 0, the richest cell."""
    cells = np.flatnonzero(depth)
    expressed = np.asarray(counts.sum(axis=0)).ravel() > 0
    detected = np.count_nonzero(counts, axis=1) if isinstance(counts, np.ndarray) else np.diff(counts.indptr)
    parts = blocks(*counts.shape)
    if np.quantile(detected[cells], 0.5, method="higher") >= expressed.sum() // 4:
        sorted_rows = (np.sort(dense(counts[rows]), axis=1)[:, -expressed.sum() :] for rows in parts)
        position = 0.75 * (expressed.sum() - 1)
        neighbors = np.concatenate([rows[:, [int(position), int(np.ceil(position))]] for rows in sorted_rows])
        quartile = (neighbors @ [1 - position % 1, position % 1])[cells] / depth[cells]
        if np.median(quartile) > 0:
            return int(cells[np.argmin(np.abs(quartile - quartile.mean()))])
    return int(np.argmax(np.concatenate([np.asarray((counts[rows] ** 0.5).sum(axis=1)).ravel() for rows in parts])))


@kernel
def _trimmed_means(
    indptr: np.ndarray,
    level_of_entry: np.ndarray,
    values: np.ndarray,
    levels: np.ndarray,
    depth: np.ndarray,
    reference_depth: float,
    slots: np.ndarray,
    work: np.ndarray,
    log_factors: np.ndarray,
) -> None:
    ratio = work[0]
    abundance = work[1]
    weight = work[2]
    repeats = work[3]
    place = work[4]
    for cell in range(len(depth)):
        n_pairs = np.int64(0)  # for a literal 0, `_first_at_rank` would be compiled a second time
        n_genes = 0
        for entry in range(indptr[cell], indptr[cell + 1]):
            own = values[entry]
            other = levels[level_of_entry[entry]]
            if own == 0 or other == 0:
                continue
            n_genes += 1
            slot = level_of_entry[entry] * _SMALL_COUNTS + int(own) if own < _SMALL_COUNTS and own == int(own) else 0
            if slot and slots[slot] >= 0:
                repeats[slots[slot]] += 1
                continue
            share = own / depth[cell]
            other_share = other / reference_depth
            ratio[n_pairs] = np.log2(share / other_share)
            abundance[n_pairs] = np.log2(share) + np.log2(other_share)
            weight[n_pairs] = 1 / ((1 - share) / own + (1 - other_share) / other)
            repeats[n_pairs] = 1
            place[n_pairs] = slot
            slots[slot] = n_pairs
            n_pairs += 1

        ratio_cut = np.floor(n_genes * _RATIO_TRIM)
        level_cut = np.floor(n_genes * _LEVEL_TRIM)
        lowest_ratio = _first_at_rank(ratio, repeats, n_pairs, ratio_cut + 1)
        beyond_ratio = _first_at_rank(ratio, repeats, n_pairs, n_genes - ratio_cut + 0.5)
        lowest_level = _first_at_rank(abundance, repeats, n_pairs, level_cut + 1)
        beyond_level = _first_at_rank(abundance, repeats, n_pairs, n_genes - level_cut + 0.5)
        total = 0.0
        total_weight = 0.0
        for pair in range(n_pairs):
            slots[int(place[pair])] = -1
            if lowest_ratio <= ratio[pair] < beyond_ratio and lowest_level <= abundance[pair] < beyond_level:
                total += repeats[pair] * weight[pair] * ratio[pair]
                total_weight += repeats[pair] * weight[pair]
        log_factors[cell] = total / total_weight if 0 < total_weight < np.inf else 0.0


@kernel(inner=True)
def _first_at_rank(values: np.ndarray, repeats: np.ndarray, n_values: int, rank: float) -> float:
    """Return the least value whose average rank is at least `rank`, or infinity. Bisection: O(n log n) expected."""
    below = -np.inf
    found = np.inf
    for step in range(n_values):
        pivot = values[step * 2654435761 % n_values]  # a prime stride visits every value, in no sorted order
        if below < pivot < found:
            twice_rank = 1
            for index in range(n_values):
                twice_rank += np.int64(repeats[index]) * ((values[index] < pivot) + (values[index] <= pivot))
            if twice_rank >= 2 * rank:
                found = pivot
            else:
                below = pivot
    return found
