"""The cells of one lineage, summed in a few pools for each even bin of time. Time runs from 0 to 1 here."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from .._matrix import Matrix
from .._stats.pools import pool_cells, steady_depth
from .profiles import Profile

Scale = Literal["counts", "log", "scaled"]

N_BINS = 40

_POOLS_PER_BIN = 12  # replicates of a bin: resampling these costs the same however many cells they hold
_SMOOTHING = 0.05  # of the lineage; a bin's variance must not follow its own noise
_BATCH_ROUNDS = 30
_TINY = 1e-12


@dataclass(frozen=True)
class Pools:
    """Each pool's `sums` (pools x genes), `bin` and `batch`, and its cells' number, total time, size and squared size.

    With counts a cell's size is its depth, with a mean of 1. With other values it is 1. No value is negative.
    """

    sums: np.ndarray
    bin: np.ndarray
    batch: np.ndarray
    n_cells: np.ndarray
    time: np.ndarray
    size: np.ndarray
    squared_size: np.ndarray
    scale: Scale

    @classmethod
    def of(
        cls, values: Matrix, cells: np.ndarray, time: np.ndarray, size: np.ndarray, batch: np.ndarray, scale: Scale
    ) -> Pools:
        """Deal the `cells` of each bin and batch to its pools in turn. The other arrays have one entry for each."""
        bins = np.unique(np.minimum(time * N_BINS, N_BINS - 1).astype(np.int64), return_inverse=True)[1]
        batch = np.unique(batch, return_inverse=True)[1]
        n_batches = batch.max() + 1
        turn = np.empty(len(cells), np.int64)
        turn[np.lexsort((size, time, batch))] = np.arange(len(cells)) % max(_POOLS_PER_BIN // n_batches, 2)
        codes = (bins * n_batches + batch) * _POOLS_PER_BIN + turn
        _, first, pool = np.unique(codes, return_index=True, return_inverse=True)
        size = size / size.mean()
        n_cells, time, size, squared_size = (np.bincount(pool, each) for each in (None, time, size, size**2))
        return cls(pool_cells(values, cells, pool), bins[first], batch[first], n_cells, time, size, squared_size, scale)

    def genes(self, chosen: np.ndarray) -> Pools:
        """Return some of the genes."""
        return replace(self, sums=np.ascontiguousarray(self.sums[:, chosen]))

    def balanced(self) -> Pools:
        """Resize each bin so that the steady genes are level: a gene that rises takes its share from all others."""
        binned = self._by_bin @ self.sums
        depth = steady_depth(binned[:, binned.any(axis=0)])
        factor = (depth / depth.sum() * self.size.sum() / (self._by_bin @ self.size))[self.bin]
        return replace(self, size=self.size * factor, squared_size=self.squared_size * factor**2)

    def without_batches(self) -> Pools:
        """Divide out the factor that sets each batch apart from the others in the same bins."""
        if not self.batch.any():
            return self
        sizes = self._sizes
        in_bins = self._by_bin @ self.sums
        in_batches = pool_cells(self.sums, np.arange(len(self.batch)), self.batch)
        factor = np.ones(in_batches.shape)
        for _ in range(_BATCH_ROUNDS):
            factor = (in_batches + 1) / (sizes.T @ (in_bins / (sizes @ factor)) + 1)
        return replace(self, sums=self.sums / factor[self.batch])

    def unconfounded(self, curves: np.ndarray) -> np.ndarray:
        """Return the share of each curve's variance (genes x bins) that the batches could not have made."""
        sizes = self._sizes / self.size.sum()
        centred = curves - curves @ sizes.sum(axis=1, keepdims=True)
        between = (centred @ sizes) ** 2 @ (1 / sizes.sum(axis=0))
        return np.asarray(1 - between / (centred**2 @ sizes.sum(axis=1) + 1e-300))

    def profile(self) -> Profile:
        """Return the bins' levels, with the noise that shows between the pools of a bin."""
        by_bin = self._by_bin
        time, size, level = self._bins()
        squares = (by_bin @ (self.sums - self.size[:, None] * level.T[self.bin]) ** 2).T
        free = 1 - self.size / size[self.bin]  # the share of a pool's variance that its bin's mean does not absorb
        linear = level * (by_bin @ (free * self.size))
        kernel = np.exp(-0.5 * (np.subtract.outer(time, time) / _SMOOTHING) ** 2) + _TINY
        nearby = level * size @ kernel / (size @ kernel)  # divides the bins, or the highest would set the noise alone
        if self.scale == "counts":
            quadratic = nearby**2 * (by_bin @ (free * self.squared_size))
            dispersion = _ratio(squares - linear, quadratic, (1 + nearby) ** -2)
            return Profile(
                time, level, np.tile(size, (len(level), 1)), dispersion * (by_bin @ self.squared_size) / size**2
            )
        # Logarithms of sparse counts are as skewed as the counts, in a unit of their own.
        unit = _ratio(squares, linear, 1 / nearby)
        return Profile(time, level, size / unit, np.full(level.shape, _TINY))

    def outline(self) -> np.ndarray:
        """Return the levels at `N_BINS` even times, smoothed just enough to be drawn."""
        time, size, level = self._bins()
        apart = N_BINS * np.subtract.outer(time, np.linspace(0, 1, N_BINS))
        kernel = size[:, None] / (2 + apart**2) ** 2  # its long tails bridge a stretch with few cells or none
        return np.asarray(level @ (kernel / kernel.sum(axis=0)), np.float32)

    def resampled(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the levels under exponential weights on the pools, and the factor by which each bin has grown."""
        weighted = self._by_bin * rng.exponential(size=len(self.bin))
        size = weighted @ self.size
        return (weighted @ self.sums).T / size, size / (self._by_bin @ self.size)

    def _bins(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size = self._by_bin @ self.size
        return self._by_bin @ self.time / (self._by_bin @ self.n_cells), size, (self._by_bin @ self.sums).T / size

    @property
    def _sizes(self) -> np.ndarray:
        """The size of each bin in each batch."""
        sizes = np.zeros((self.bin.max() + 1, self.batch.max() + 1))
        np.add.at(sizes, (self.bin, self.batch), self.size)
        return sizes

    @cached_property
    def _by_bin(self) -> np.ndarray:
        return np.asarray(self.bin == np.arange(self.bin.max() + 1)[:, None], np.float64)


def _ratio(above: np.ndarray, below: np.ndarray, weights: np.ndarray) -> np.ndarray:
    ratio = (weights * above).sum(axis=1) / ((weights * below).sum(axis=1) + _TINY)
    return np.asarray(np.maximum(ratio, _TINY)[:, None])
