"""Every setting of a fit, with its default resolved."""

from dataclasses import dataclass
from typing import Literal

Distance = Literal["scaled", "diagonal", "euclidean", "mnn"]
Center = Literal["mean", "median"]
Extension = Literal["auto", "y", "n", "pc1"]
ShrinkKernel = Literal["cosine", "gaussian", "epanechnikov", "triangular", "rectangular"]


@dataclass(frozen=True)
class TreeRecipe:
    """How clusters are joined. `omega` is the longest edge, or True for `omega_scale` times the median edge."""

    distance: Distance = "scaled"
    center: Center = "mean"
    omega: float | bool = False
    omega_scale: float = 1.5


@dataclass(frozen=True)
class CurveRecipe:
    """How curves are fitted along the paths of a tree."""

    shrink: float = 1.0
    shrink_kernel: ShrinkKernel = "cosine"
    allow_breaks: bool = True
    extend: Extension = "auto"
    stretch: float = 2.0
    reweight: bool = True
    reassign: bool = True
    df: float = 5.0
    n_points: int = 150
    max_iter: int = 15
    tol: float = 1e-3
