"""How a stored trajectory offers to be inferred again without some of its genes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


class NotReplayableError(ValueError):
    """A trajectory cannot be inferred again from genes; the message says why."""


@dataclass(frozen=True)
class Replay:
    """The `genes` (a mask over `var`) that a trajectory saw, and a way to infer it without those of another mask.

    `without` pickles, and returns pseudotime and weights: cells x lineages, in the order of the stored columns.
    """

    genes: np.ndarray
    without: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
