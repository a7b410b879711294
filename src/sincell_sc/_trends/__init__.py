"""tradeSeq (Van den Berge et al. 2020): negative binomial smoothers along lineages, their tests and their clusters."""

from .contrasts import Hypothesis
from .design import Design, Observations
from .fit import STATUSES, Fit, fit_trends
from .model import Model
from .outcome import GLOBAL, Outcome
from .trajectory import Assignment, Frame

__all__ = [
    "GLOBAL",
    "STATUSES",
    "Assignment",
    "Design",
    "Fit",
    "Frame",
    "Hypothesis",
    "Model",
    "Observations",
    "Outcome",
    "fit_trends",
]
