"""What a stored trajectory was inferred from, so that its cells can be placed again without some of the genes."""

from dataclasses import dataclass

import numpy as np

from .._space import Expression


class NotReplayableError(ValueError):
    """The genes behind a trajectory cannot be read; the message says why."""


@dataclass(frozen=True)
class Origin:
    """The `genes` (a mask over `var`) that a trajectory saw, and their values."""

    genes: np.ndarray
    data: Expression
