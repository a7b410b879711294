"""How well an embedding mixes batches, and what it keeps of each. A method can fail in either direction."""

from dataclasses import dataclass

import numpy as np

from .._cluster.overlap import contingency
from .._space import Points

_MAX_SCORED = 2000  # cells in all; more are sampled
_MIN_SCORED = 200  # of each batch


@dataclass(frozen=True)
class Scores:
    """The measures of single cells, NaN where one does not apply."""

    batch: np.ndarray
    weight: np.ndarray  # the number of cells that a scored one stands for
    foreign: np.ndarray  # the share of its neighbours that are of other batches
    expected: np.ndarray  # that share under perfect mixing
    measures: dict[str, np.ndarray]

    def summary(self, batch: int | None = None) -> dict[str, float]:
        """Return the measures of one batch, or of all cells."""
        weight = self.weight if batch is None else self.weight * (self.batch == batch)

        def mean(values: np.ndarray) -> float:
            known = np.where(np.isnan(values), 0, weight)
            return float(known @ np.nan_to_num(values) / known.sum()) if known.any() else np.nan

        means = {name: mean(values) for name, values in self.measures.items()}
        return {"mixing": mean(self.foreign) / mean(self.expected), **means}


def score_embedding(
    before: np.ndarray, after: np.ndarray, batches: np.ndarray, labels: np.ndarray | None = None, k: int = 20
) -> Scores:
    """Score the `k` nearest other cells in `after`. `labels` are codes of cell types, -1 where unknown."""
    members = [np.flatnonzero(batches == batch) for batch in range(batches.max() + 1)]
    share = _MAX_SCORED / len(batches)
    generator = np.random.default_rng(0)
    chosen = [generator.permutation(len(own))[: max(_MIN_SCORED, int(share * len(own)))] for own in members]
    cells = np.concatenate([own[rows] for own, rows in zip(members, chosen, strict=True)])
    weight = np.concatenate(
        [np.full(len(rows), len(own) / len(rows)) for own, rows in zip(members, chosen, strict=True)]
    )
    kept = [_kept(before[own], after[own], rows, k) for own, rows in zip(members, chosen, strict=True)]
    measures = {"preservation": np.concatenate(kept)}

    index, _ = Points(after).nearest(min(k, len(after) - 1), cells)
    types = np.zeros(len(batches), np.int64) if labels is None else labels
    table = contingency(types, batches, n_second=len(members))
    batch = batches[cells]
    kind = types[cells]
    n_alike = table.sum(axis=1)[kind]
    expected = (n_alike - table[kind, batch]) / np.maximum(n_alike - 1, 1)
    shared = (kind >= 0) & (expected > 0)
    if labels is not None:
        n_known = (types[index] >= 0).sum(axis=1)
        purity = (types[index] == kind[:, None]).sum(axis=1) / np.where(n_known, n_known, np.nan)
        measures["purity_shared"] = np.where(shared, purity, np.nan)
        measures["purity_private"] = np.where(~shared & (kind >= 0), purity, np.nan)
    foreign = (batches[index] != batch[:, None]).mean(axis=1)
    return Scores(batch, weight, np.where(shared, foreign, np.nan), np.where(shared, expected, np.nan), measures)


def count_shared(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return, row by row, how many cells two lists of neighbours have in common."""
    both = np.sort(np.hstack([first, second]), axis=1)
    return (both[:, 1:] == both[:, :-1]).sum(axis=1)


def _kept(before: np.ndarray, after: np.ndarray, cells: np.ndarray, k: int) -> np.ndarray:
    """Return the share of each cell's `k` nearest in its own batch that are the same `before` and `after`."""
    k = min(k, len(before) - 1)
    if k == 0:
        return np.full(len(cells), np.nan)
    return count_shared(*(Points(values).nearest(k, cells)[0] for values in (before, after))) / k
