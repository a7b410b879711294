"""Sixteen factorisations at once, each minimising the Kullback-Leibler divergence from its own random start.

A step is the multiplicative update in its expectation-maximisation form, in which one pass over the non-zeros serves
both factors, followed by momentum on the log scale.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._compute.jit import kernel
from .._compute.lanes import LANES, empty_lanes, load, spread, store
from .._matrix import blocks
from .entries import N_FOLDS, STRIDE, Entries, Mask

_CHECK_EVERY = 10
_MAX_MOMENTUM = 0.95
_SETTLED_SHARE = 0.75  # of the lanes: they step together, so a few slow ones would hold up all
_WATCHED_CELLS = 2_000
_FLOOR = 1e-5  # of the factor's mean: a multiplicative update could not lift an entry from 0
_LEAST_EXPOSURE = 0.5
_TINY = 1e-30


@dataclass(frozen=True)
class Stopping:
    """Stop when the cells' mixing shares move by under `tolerance` (L1, in the mean) in ten steps."""

    tolerance: float
    max_iter: int
    min_iter: int = 50  # a random start lingers at the saddle where all factors are alike


class _Layout(NamedTuple):
    """The non-zero entries in compressed rows, and the classes by which a `Mask` hides them."""

    indptr: np.ndarray
    indices: np.ndarray
    values: np.ndarray
    row_class: np.ndarray
    column_class: np.ndarray


class Batch:
    """The state of `LANES` fits, each of which sees the entries that `mask` shows it.

    `cells` and `genes` are the positive starting factors: anything that broadcasts to (length, factors, lanes).
    """

    def __init__(self, entries: Entries, mask: Mask, cells: np.ndarray, genes: np.ndarray) -> None:
        self.entries = entries
        self.mask = mask
        self.n_steps = 0
        rows, columns = (cells, genes) if entries.cells_are_rows else (genes, cells)
        self.rows = _Factor(mask.row_class, rows)
        self.columns = _Factor(mask.column_class, columns)
        self.cells, self.genes = (self.rows, self.columns) if entries.cells_are_rows else (self.columns, self.rows)
        self._layout = _Layout(entries.indptr, entries.indices, entries.values, mask.row_class, mask.column_class)
        self._offset = empty_lanes(N_FOLDS, N_FOLDS, dtype=np.float32)
        self._offset[:] = np.where(mask.visible, _TINY, np.inf)  # added to a prediction: x / inf drops the entry
        self._visible = mask.visible.astype(np.float64)

    @classmethod
    def random(cls, entries: Entries, seen: np.ndarray, k: int, rng: np.random.Generator) -> Batch:
        """Start from uniform random factors, with a new mask in which the lanes see the folds `seen`."""
        mask = Mask.draw(entries, seen, rng)  # first, so that it does not depend on k
        return cls(entries, mask, *(1 - rng.random((length, k, LANES), np.float32) for length in entries.shape))

    def extended(self, entries: Entries, seen: np.ndarray, rng: np.random.Generator) -> Batch:
        """Start on more cells from the gene factors reached here."""
        genes = self.genes.value / (self.genes.value.mean(axis=0) + _TINY) + _FLOOR
        return Batch(entries, Mask.draw(entries, seen, rng), np.ones_like(genes[:1]), genes)

    def converge(self, stopping: Stopping, lanes: slice, cancelled: Callable[[], bool]) -> bool:
        """Step until three quarters of the `lanes` have settled, and say whether they did."""
        watched = slice(None, None, -(-len(self.cells.value) // _WATCHED_CELLS))
        shares = np.zeros(1)
        while self.n_steps < stopping.max_iter and not cancelled():
            age = max(self.n_steps - 2, 0)
            self.step(min(_MAX_MOMENTUM, age / (age + 3)))
            if self.n_steps % _CHECK_EVERY == 0:
                usage = self.usage(watched)[:, :, lanes]
                before = shares
                shares = usage / (usage.sum(axis=1, keepdims=True) + _TINY)
                movement = np.abs(shares - before).sum(axis=1).mean(axis=0)
                due = self.n_steps >= stopping.min_iter or shares.shape[1] == 1
                if due and np.mean(movement < stopping.tolerance) >= _SETTLED_SHARE:
                    return True
        return False

    def step(self, momentum: float) -> None:
        """Update both factors of every lane. With no momentum the divergence never rises."""
        rows = self.rows
        columns = self.columns
        _add_gains(self._layout, self._offset, rows.ahead, columns.ahead, rows.gain, columns.gain)
        rows.update(np.einsum("rcl,ckl->rkl", self._visible, columns.ahead_sums), momentum)
        columns.update(np.einsum("rcl,rkl->ckl", self._visible, rows.sums), momentum)
        self.n_steps += 1

    def shrink(self, amount: float) -> None:
        """Move each cell's mixing shares this part of the way to those of all the cells together."""
        usage = self.usage()
        mean = self.cells.sums.sum(axis=0) / (usage.sum(axis=(0, 1), dtype=np.float64) + _TINY)
        self.cells.reset((1 - amount) * self.cells.value + amount * usage.sum(axis=1, keepdims=True) * mean)

    def usage(self, cells: slice = slice(None)) -> np.ndarray:
        """Return, as cells x factors x lanes, how much of a cell's expression a factor explains, in `entries.unit`."""
        return self.cells.value[cells] * self.genes.sums.sum(axis=0).astype(np.float32)

    def factors(self, lane: int) -> tuple[np.ndarray, np.ndarray]:
        """Return one lane's usage (cells x factors) and its loadings (genes x factors), whose columns sum to 1."""
        loadings = self.genes.value[:, :, lane].astype(np.float64)
        totals = loadings.sum(axis=0)
        return self.cells.value[:, :, lane] * totals * self.entries.unit, loadings / np.where(totals > 0, totals, 1)

    def divergences(self, pseudocount: float = _TINY) -> tuple[np.ndarray, np.ndarray]:
        """Return each lane's divergence on its visible and on its hidden entries.

        `pseudocount`, in `entries.unit`, is added to the predictions under the logarithm.
        """
        entries = self.entries
        mask = self.mask
        by_class = np.einsum("rkl,ckl->rcl", self.rows.sums, self.columns.sums).reshape(-1, LANES)
        for part in blocks(entries.n_rows, len(entries.values) // entries.n_rows, 2**14):
            indptr = entries.indptr[part.start : part.stop + 1]
            span = slice(indptr[0], indptr[-1])
            values = entries.values[span]
            columns = entries.indices[span]
            predicted = empty_lanes(len(values), 1, dtype=np.float32)
            _predict(indptr - indptr[0], columns, self.rows.value[part], self.columns.value, predicted)
            logs = np.log((values[:, None] + np.float32(_TINY)) / (predicted[:, 0] + np.float32(pseudocount)))
            classes = np.repeat(mask.row_class[part] * N_FOLDS, np.diff(indptr)) + mask.column_class[columns]
            _add_terms(values, logs, classes, by_class)
        visible = mask.visible.reshape(-1, LANES)
        return entries.unit * by_class.sum(axis=0, where=visible), entries.unit * by_class.sum(axis=0, where=~visible)


class _Factor:
    """One side of the product: its `value`, the point `ahead` of it that momentum reaches, and their sums by class."""

    def __init__(self, classes: np.ndarray, start: np.ndarray) -> None:
        self.classes = classes
        k = start.shape[1]
        self.value, self.ahead, self.gain = (empty_lanes(len(classes), k, dtype=np.float32) for _ in range(3))
        self.sums, self.ahead_sums = np.zeros((2, N_FOLDS, k, LANES))
        self.reset(start)

    def reset(self, value: np.ndarray) -> None:
        """Take a value, without momentum."""
        self.value[:] = value
        self.ahead[:] = value
        self.gain[:] = 1
        self.update(np.ones_like(self.sums), 0)

    def update(self, exposure: np.ndarray, momentum: float) -> None:
        """Multiply by the gain over the `exposure` of each class: the other factor's sum over the visible entries."""
        # A factor that lies almost wholly on a class's hidden entries could grow there unchecked.
        exposure = np.maximum(exposure, _LEAST_EXPOSURE * exposure.mean(axis=0))
        inverse = np.divide(1, exposure, out=np.zeros(exposure.shape, np.float32), where=exposure > _TINY)
        floor = (self.sums.sum(axis=0) * (_FLOOR / len(self.classes))).astype(np.float32).ravel()
        arrays = (inverse, self.value, self.ahead, self.gain, self.sums, self.ahead_sums)
        _update(self.classes, np.float32(momentum), floor, *(array.reshape(len(array), -1) for array in arrays))


@kernel
def _add_gains(
    layout: _Layout,
    offset: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    row_gain: np.ndarray,
    column_gain: np.ndarray,
) -> None:
    """Add x / f times the one factor to the gain of the other, for each non-zero x and its prediction f.

    Four entries a to d are in flight at once, which hides the latency of the sums and of the division.
    """
    indptr, indices, values, row_class, column_class = layout
    for i in range(len(rows)):
        own = row_class[i]
        for entry in range(indptr[i], indptr[i + 1], STRIDE):
            at = np.uint64(entry)  # unsigned positions need no test for counting from the end
            at_b = at + np.uint64(1)
            at_c = at + np.uint64(2)
            at_d = at + np.uint64(3)
            a = indices[at]
            b = indices[at_b]
            c = indices[at_c]
            d = indices[at_d]
            f_a = load(offset, own, column_class[a])
            f_b = load(offset, own, column_class[b])
            f_c = load(offset, own, column_class[c])
            f_d = load(offset, own, column_class[d])
            for k in range(rows.shape[1]):
                weight = load(rows, i, k)
                f_a = f_a + weight * load(columns, a, k)
                f_b = f_b + weight * load(columns, b, k)
                f_c = f_c + weight * load(columns, c, k)
                f_d = f_d + weight * load(columns, d, k)
            ratio_a = values[at] / f_a
            ratio_b = values[at_b] / f_b
            ratio_c = values[at_c] / f_c
            ratio_d = values[at_d] / f_d
            for k in range(rows.shape[1]):
                gain = ratio_a * load(columns, a, k) + ratio_b * load(columns, b, k)
                gain = gain + ratio_c * load(columns, c, k) + ratio_d * load(columns, d, k)
                store(row_gain, i, k, load(row_gain, i, k) + gain)
                weight = load(rows, i, k)
                store(column_gain, a, k, load(column_gain, a, k) + ratio_a * weight)
                store(column_gain, b, k, load(column_gain, b, k) + ratio_b * weight)
                store(column_gain, c, k, load(column_gain, c, k) + ratio_c * weight)
                store(column_gain, d, k, load(column_gain, d, k) + ratio_d * weight)


@kernel
def _update(
    classes: np.ndarray,
    momentum: np.float32,
    floor: np.ndarray,
    inverse: np.ndarray,
    value: np.ndarray,
    ahead: np.ndarray,
    gain: np.ndarray,
    sums: np.ndarray,
    ahead_sums: np.ndarray,
) -> None:
    """Take the new value, look ahead by (new / old) ** momentum in its rational approximation, and clear the gain."""
    more = np.float32(1) + momentum
    less = np.float32(1) - momentum
    for group in range(len(sums)):
        for j in range(len(floor)):
            sums[group, j] = ahead_sums[group, j] = 0
    for i in range(len(classes)):
        group = classes[i]
        for j in range(len(floor)):
            new = ahead[i, j] * gain[i, j] * inverse[group, j]
            ratio = min(max(new / (value[i, j] + np.float32(_TINY)), np.float32(0.5)), np.float32(2))
            value[i, j] = new
            gain[i, j] = 0
            ahead[i, j] = max(new * (more * ratio + less) / (less * ratio + more), floor[j])
        for j in range(len(floor)):
            sums[group, j] += value[i, j]
            ahead_sums[group, j] += ahead[i, j]


@kernel
def _predict(indptr: np.ndarray, indices: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(rows)):
        for entry in range(indptr[i], indptr[i + 1]):
            total = spread(np.float32(0))
            for k in range(rows.shape[1]):
                total = total + load(rows, i, k) * load(columns, indices[entry], k)
            store(out, entry, 0, total)


@kernel
def _add_terms(values: np.ndarray, logs: np.ndarray, classes: np.ndarray, totals: np.ndarray) -> None:
    """Add x ln(x / f) - x in float64."""
    for entry in range(len(values)):
        value = np.float64(values[entry])
        group = classes[entry]
        for lane in range(LANES):
            totals[group, lane] += value * (logs[entry, lane] - 1.0)
