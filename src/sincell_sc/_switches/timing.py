"""Which genes switch along one lineage, when, and how surely. Time runs from 0 to 1 here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial

import numpy as np

from .._compute.runner import iteration_rng, run
from .._matrix import blocks
from .pools import Pools, Scale
from .profiles import Profile
from .sigmoids import Curves, Fitter, sigmoids

STATUSES = ("switch", "pulse", "dip", "at start", "at end", "flat", "not expressed")
SWITCH, PULSE, DIP, AT_START, AT_END, FLAT, NOT_EXPRESSED = range(len(STATUSES))

_LEAST_GAIN = 25.0  # in chi-square; the best of the grid gains as much on under 1 in 10,000 flat genes
_PULSE_SHARE = 0.15  # of the gain must come from the second sigmoid; with less, it is a switch that overshoots
_END = 0.05  # a midpoint this near to an end may as well lie beyond it
_SPREAD = 1.15  # times the spread over the resamples, which all keep the cells in one order
_GAP = 0.06  # between bins with cells; nothing tells where in a wider one a gene switches
_ORDER_ERROR = 0.0125  # what the noise of the pseudotime moves a switch by, however many cells there are
_LARGEST_CHANGE = np.log(1024)  # a gene that starts from nothing has no ratio
_REWEIGHTINGS = 2
_BLOCK_GENES = 256  # their tables of all shapes stay in the cache


@dataclass(frozen=True)
class Switches:
    """One entry a switch: its `gene`, that gene's `status`, `gain` and `outline`, and the levels on its two sides.

    Whatever its `error`, it may lie anywhere from `earliest` to `latest`, where there are no cells to tell.
    """

    gene: np.ndarray
    status: np.ndarray
    gain: np.ndarray
    outline: np.ndarray
    before: np.ndarray
    after: np.ndarray
    time: np.ndarray
    error: np.ndarray
    earliest: np.ndarray
    latest: np.ndarray


@dataclass(frozen=True)
class Timing:
    """Each gene's `status`, and the `switches` of those that have any."""

    status: np.ndarray
    switches: Switches


def time_switches(pools: Pools, least_change: np.ndarray, *, n_iter: int, seed: int, n_jobs: int | None) -> Timing:
    """Time the genes of `pools` that change by `least_change`, in the units of `change`."""
    status = np.where(pools.sums.any(axis=0), FLAT, NOT_EXPRESSED)
    varying = np.flatnonzero(np.ptp(pools.sums / pools.size[:, None], axis=0) > 1e-9 * np.abs(pools.sums).max(axis=0))
    parts = [varying[part] for part in blocks(len(varying), 1, _BLOCK_GENES)] or [varying]
    task = partial(_time_block, pools, least_change, n_iter, seed)
    found = [each for kinds in run(task, parts, n_jobs=n_jobs, description="Switches") for each in kinds]
    switches = Switches(*(np.concatenate([getattr(each, field.name) for each in found]) for field in fields(Switches)))
    status[switches.gene] = switches.status
    return Timing(status, switches)


def change(before: np.ndarray, after: np.ndarray, scale: Scale) -> np.ndarray:
    """Return the log ratio of expression, or the difference of scaled values."""
    if scale == "scaled":
        return np.asarray(after - before)
    levels = np.maximum([before, after], 1e-300)  # a fit may dip below 0
    logs = np.log(levels) if scale == "counts" else levels + np.log(-np.expm1(-levels))
    return np.asarray(np.clip(logs[1] - logs[0], -_LARGEST_CHANGE, _LARGEST_CHANGE))


def _time_block(pools: Pools, least_change: np.ndarray, n_iter: int, seed: int, genes: np.ndarray) -> list[Switches]:
    """Return the switches of some genes: those within the lineage, those at its ends, and the pulses."""
    pools = pools.genes(genes)
    profile = pools.profile()
    grid = sigmoids(profile.time)
    single, pair = _fit(profile, grid)
    flat = profile.deviance(profile.flat())
    fitted = single.on(grid), pair.on(grid)
    single_gain, pair_gain = ((flat - profile.deviance(each)) * pools.unconfounded(each) for each in fitted)
    ends = single.on(sigmoids(np.array([0.0, 1.0])))
    turns, pulse_times = pair.legs()

    def is_large(levels: np.ndarray) -> np.ndarray:
        return np.asarray(np.abs(change(levels[:, :-1], levels[:, 1:], pools.scale)).min(axis=1) > least_change[genes])

    is_pulse = (pair_gain - single_gain >= np.maximum(_LEAST_GAIN, _PULSE_SHARE * pair_gain)) & is_large(turns)
    is_single = ~is_pulse & (single_gain >= _LEAST_GAIN) & is_large(ends)
    status = np.select(
        [is_pulse & (turns[:, 1] > turns[:, 0]), is_pulse, single.midpoint < _END, single.midpoint > 1 - _END],
        [PULSE, DIP, AT_START, AT_END],
        SWITCH,
    )
    gain = np.where(is_pulse, pair_gain, single_gain)
    outline = pools.outline()

    def switches(
        chosen: np.ndarray, curves: Curves, levels: np.ndarray, times: np.ndarray, refit: Callable[[Fitter], np.ndarray]
    ) -> Switches:
        own = np.repeat(np.flatnonzero(chosen), times.shape[1])
        error = np.full(len(own), np.nan)
        if n_iter and len(own):
            weight = profile.weights(curves.on(grid))[chosen]
            draws = map(pools.genes(chosen).resampled, (iteration_rng(seed, number) for number in range(n_iter)))
            again = [refit(Fitter(grid, level, weight * grown)).ravel() for level, grown in draws]
            error = np.hypot(_SPREAD * np.std(again, axis=0, ddof=1), _ORDER_ERROR)
        before, after, time = (each[chosen].ravel() for each in (levels[:, :-1], levels[:, 1:], times))
        unseen = _unseen(time, status[own], profile.time)
        return Switches(genes[own], status[own], gain[own], outline[own], before, after, time, error, *unseen)

    # Of a switch at an end one level was never seen, so it is timed between those that were.
    inner, outer = is_single & (status == SWITCH), is_single & (status != SWITCH)
    sign = np.sign(single.steps[:, 0])
    return [
        switches(inner, single, ends, single.midpoint[:, None], lambda fitter: fitter.single(sign[inner]).midpoint),
        switches(outer, single, ends, single.half_way()[:, None], lambda fitter: fitter.single(sign[outer]).half_way()),
        switches(is_pulse, pair, turns, pulse_times, lambda fitter: fitter.pair(pair.shapes[is_pulse, 0]).legs()[1]),
    ]


def _unseen(time: np.ndarray, status: np.ndarray, bins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ends of the stretch without cells in which each switch lies, or else its time."""
    following = np.clip(np.searchsorted(bins, time), 1, len(bins) - 1)
    in_gap = np.diff(bins)[following - 1] > _GAP
    earliest, latest = np.where(in_gap, [bins[following - 1], bins[following]], time)
    return np.where(status == AT_START, 0, earliest), np.where(status == AT_END, 1, latest)


def _fit(profile: Profile, grid: np.ndarray) -> tuple[Curves, Curves]:
    """Fit one sigmoid and two, each with the weights that its own curve implies."""
    fitter = Fitter(grid, profile.level, profile.weights(profile.flat()))
    single = fitter.single()
    pair = fitter.pair(single.shapes[:, 0])
    for _ in range(_REWEIGHTINGS):
        single = Fitter(grid, profile.level, profile.weights(single.on(grid))).single()
        pair = Fitter(grid, profile.level, profile.weights(pair.on(grid))).pair(pair.shapes[:, 1])
    return single, pair
