"""Monte Carlo p-values of many tests at once, with draws spent only where p is small.

Draws come in rounds of a fixed schedule and every decision reads them in order, so workers cannot change a result.
A test stops for one of three reasons.

1. Enough of its draws have reached its statistic (Besag and Clifford 1991). The p-value is exact.
2. Were none to have reached it, Benjamini-Hochberg would by now reject it, together with the other tests that no draw
   has reached. The time of this stop depends on the other tests alone, so it acts as a fixed number of draws.
3. The first draws of its own null and of nulls much like it put its p-value above 0.2. A borrowed draw thus never
   gives a small p-value.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

#: The adjusted p-value that a test can reach by default: 0.05, with room to spare.
REACHABLE_FDR = 1 / 30

_FEW_NULLS = 10  # up to this many all get `n_iter` draws
_FIRST_DRAWS = 4
_FEWEST_HITS = 5
_FEWEST_BORROWED_HITS = 10
_BORROWED_ABOVE = 0.2
_GROWTH = 1.2
_TIE = 1e-12

#: Given rows of (null, number of the draw) and the number of tests still open, return the statistic of each row.
Sampler = Callable[[np.ndarray, int], np.ndarray]


@dataclass(frozen=True)
class Outcome:
    """Each test's p-value, and the number and the 2.5%, 50% and 97.5% quantiles of the draws behind it."""

    pvalue: np.ndarray
    n_draws: np.ndarray
    quantiles: np.ndarray
    total_draws: int


def default_max_iter(n_iter: int, n_tests: int) -> int:
    """Return the number of draws with which one test alone can reach `REACHABLE_FDR`."""
    return max(n_iter, round(n_tests / REACHABLE_FDR))


def sequential_pvalues(
    statistic: np.ndarray, null: np.ndarray, alike: Sequence[np.ndarray], sample: Sampler, *, n_iter: int, max_iter: int
) -> Outcome:
    """Test whether each statistic is large for its `null`, a number from 0. `alike` lists the nulls near each null.

    A NaN statistic is not tested, and a NaN draw reaches no statistic.
    """
    n_tests = len(statistic)
    is_few = len(alike) <= _FEW_NULLS
    first = n_iter if is_few else min(_FIRST_DRAWS, n_iter)
    enough = max(_FEWEST_HITS, math.ceil(n_iter / n_tests))
    level = statistic - _TIE
    draws = [np.empty(0)] * len(alike)
    pvalue = np.full(n_tests, np.nan)
    n_draws = np.zeros(n_tests, np.int64)
    quantiles = np.full((n_tests, 3), np.nan)

    def close(test: int, used: np.ndarray, extra: int = 1) -> None:
        pvalue[test] = (np.sum(used >= level[test]) + extra) / (len(used) + extra)
        n_draws[test] = len(used)
        if not np.isnan(used).all():
            quantiles[test] = np.nanquantile(used, [0.025, 0.5, 0.975])

    tests = np.flatnonzero(~np.isnan(statistic))
    for done, total in _rounds(first, n_iter, max_iter):
        if not len(tests):
            break
        nulls = np.unique(null[tests])
        jobs = np.column_stack([np.repeat(nulls, total - done), np.tile(np.arange(done, total), len(nulls))])
        for each, new in zip(nulls, sample(jobs, len(tests)).reshape(len(nulls), -1), strict=True):
            draws[each] = np.concatenate([draws[each], new])

        hits = [np.flatnonzero(draws[null[test]] >= level[test]) for test in tests]
        n_unreached = sum(not len(at) for at in hits)
        for test, at in zip(tests.tolist(), hits, strict=True):
            own = draws[null[test]]
            if not done and not is_few:
                pooled = np.concatenate([draws[other] for other in alike[null[test]]])
                if np.sum(pooled >= level[test]) >= max(enough, _FEWEST_BORROWED_HITS, _BORROWED_ABOVE * len(pooled)):
                    close(test, pooled)
                    continue
            n_rejected = n_unreached + bool(len(at))  # counts this test whatever its own draws say
            is_resolved = total >= n_iter and n_tests <= REACHABLE_FDR * n_rejected * (total + 1)
            if len(at) >= enough and done:
                close(test, own[: at[enough - 1] + 1], extra=0)
            elif len(at) >= enough or is_resolved or total == max_iter:
                close(test, own)
        tests = tests[np.isnan(pvalue[tests])]
    return Outcome(pvalue, n_draws, quantiles, sum(map(len, draws)))


def _rounds(first: int, n_iter: int, max_iter: int) -> Iterator[tuple[int, int]]:
    """Yield the number of draws before and after each round."""
    done = 0
    total = first
    while done < max_iter:
        yield done, total
        done = total
        total = min(math.ceil(total * _GROWTH), n_iter if total < n_iter else max_iter)
