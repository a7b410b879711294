"""What every test returns."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from .._stats.tails import log_chi2_tail

GLOBAL = "global"


@dataclass(frozen=True)
class Outcome:
    """Genes x parts of a test, the global one first; NaN where there is nothing to test. Logarithms are natural.

    `effect` is that of one comparison, the `leading` unit of the hypothesis. `size` sums up all that the part holds.
    """

    statistic: np.ndarray
    df: np.ndarray
    log_p: np.ndarray
    effect: np.ndarray
    leading: np.ndarray
    size: np.ndarray

    @classmethod
    def empty(cls, n_genes: int, n_parts: int) -> Outcome:
        """Return room for the results."""
        return cls(*np.full((len(fields(cls)), n_genes, n_parts), np.nan))

    def fill(self, genes: np.ndarray, other: Outcome) -> None:
        """Copy in the results of some `genes`."""
        for field in fields(self):
            getattr(self, field.name)[genes] = getattr(other, field.name)

    def set_chi_square(self, part: int, statistic: np.ndarray, df: np.ndarray | int) -> None:
        """Record a statistic with its upper tail."""
        self.statistic[:, part] = statistic
        self.df[:, part] = df
        self.log_p[:, part] = np.where(self.df[:, part] > 0, log_chi2_tail(statistic, self.df[:, part]), np.nan)
