"""Tests of gene sets: over-representation among hits, and MAST's competitive test by the bootstrap."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

import numpy as np
from scipy import sparse

from .._compute.runner import repeat
from .._stats.columns import Columns, stack
from .._stats.genes import cut, gene_blocks
from .comparison import Comparison
from .hurdle import HurdleModel
from .tails import t_test

PARTS = ("detection", "level")

#: Fewest resamples; the two parts' t statistics cannot be combined with under 5 degrees of freedom.
FEWEST_RESAMPLES = 10


def membership(members: Iterable[np.ndarray], n_genes: int) -> sparse.csr_array:
    """Return the 0/1 matrix of sets x genes."""
    sets = list(members)
    indptr = np.cumsum([0, *map(len, sets)])
    return sparse.csr_array((np.ones(indptr[-1]), np.concatenate(sets), indptr), (len(sets), n_genes))


def over_representation(sets: sparse.csr_array, universe: np.ndarray, hits: np.ndarray) -> Columns:
    """Return the hypergeometric test of each set; `universe` and `hits` are masks over the genes."""
    from scipy.stats import hypergeom

    size, overlap = ((sets @ mask).astype(np.int64) for mask in (universe, hits & universe))
    n_universe = int(universe.sum())
    n_hits = int((hits & universe).sum())
    cases, case = np.unique(np.column_stack([size, overlap]), axis=0, return_inverse=True)
    pvalue = np.where(overlap > 0, hypergeom.sf(cases[:, 1] - 1, n_universe, cases[:, 0], n_hits)[case.ravel()], 1.0)
    expected = size * n_hits / max(n_universe, 1)
    fold = overlap / np.where(expected > 0, expected, np.inf)
    return {"n_genes": size, "overlap": overlap, "expected": expected, "statistic": fold, "pvalue": pvalue}


def bootstrap_coefficients(
    values: sparse.csr_array, comparison: Comparison, *, n_iter: int, seed: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the hurdle model's group coefficients (parts x genes x targets), and each resample's departure from them.

    Cells are drawn within their groups, so that no resample loses a small group.
    """
    parts = [cut(values, comparison.cells, genes) for genes in gene_blocks(values.shape[1], len(comparison.cells))]
    estimate = coefficients(parts, comparison, None)
    departures = np.empty((n_iter, *estimate.shape), np.float32)
    task = partial(_resampled, parts, comparison)
    for index, drawn in enumerate(repeat(task, n_iter, seed=seed, stream=2, n_jobs=n_jobs, description="Resampling")):
        departures[index] = drawn - estimate
    return estimate, departures


def coefficients(parts: list[sparse.csc_array], comparison: Comparison, weights: np.ndarray | None) -> np.ndarray:
    """Return the group coefficients of blocks of genes, with each cell repeated by its weight."""
    model = HurdleModel(comparison, weights)
    fits = stack([model(block) for block in parts], 0)
    return np.stack([fits[f"coef_{part}"] for part in PARTS])


def _resampled(parts: list[sparse.csc_array], comparison: Comparison, rng: np.random.Generator) -> np.ndarray:
    order = np.argsort(comparison.codes, kind="stable")
    sizes = comparison.sizes
    drawn = order[(np.cumsum(sizes) - sizes)[comparison.codes] + rng.integers(sizes[comparison.codes])]
    return coefficients(parts, comparison, np.bincount(drawn, minlength=len(order)).astype(np.float64))


def competitive_test(sets: sparse.csr_array, estimate: np.ndarray, departures: np.ndarray) -> Columns:
    """Compare the mean coefficient inside each set with that outside, from parts x genes and resamples of it.

    A gene with any missing coefficient leaves that part, and a part without genes on both sides leaves the test.
    """
    columns: Columns = {"n_genes": (sets @ ~np.isnan(estimate[0])).astype(np.int64)}
    noise = []
    for index, part in enumerate(PARTS):
        table = np.column_stack([estimate[index], departures[:, index].T])
        complete = ~np.isnan(table).any(axis=1)
        table[~complete] = 0
        inside = sets @ table
        size = (sets @ complete)[:, None]
        size[(size == 0) | (size == complete.sum())] = np.nan
        difference = inside / size - (table.sum(axis=0) - inside) / (complete.sum() - size)
        error = difference[:, 1:].std(axis=1, keepdims=True)
        standard = difference / np.where(error > 1e-9, error, np.nan)
        columns[f"effect_{part}"] = difference[:, 0]
        columns[f"z_{part}"] = standard[:, 0]
        noise.append(standard[:, 1:] - standard[:, 1:].mean(axis=1, keepdims=True))
    z = np.column_stack([columns[f"z_{part}"] for part in PARTS])
    total, df = combine(z, np.full(z.shape, len(departures) - 1.0))
    correlation = np.fmax((noise[0] * noise[1]).mean(axis=1), 0)  # a factor that a set's genes share moves both parts
    combined = t_test(total / np.sqrt(1 + correlation), df)
    return columns | {"statistic": combined["statistic"], "df": combined["df"], "pvalue": np.exp(combined["log_p"])}


def combine(z: np.ndarray, df: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return MAST's sum of the t statistics in each row, and its degrees of freedom. NaN entries are left out."""
    df = np.where(np.isnan(z), np.nan, df)
    n_parts = np.isfinite(z).sum(axis=1)
    variance = df / (df - 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        total_df = 4 + n_parts**2 / np.nansum(1 / (df - 4), axis=1)
        scale = np.sqrt((total_df - 2) / (total_df * np.nansum(variance, axis=1)))
    return np.where(n_parts == 1, np.nansum(z, axis=1), np.nansum(z / np.sqrt(variance), axis=1) * scale), total_df
