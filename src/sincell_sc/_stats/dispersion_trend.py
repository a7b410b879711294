"""The trend y = a + b / mean of a squared coefficient of variation or a dispersion."""

import numpy as np

_MAX_STEPS = 200
_MAX_HALVINGS = 50
_TOLERANCE = 1e-10


def fit_dispersion_trend(
    mean: np.ndarray, y: np.ndarray, start: tuple[float, float] | None = None
) -> tuple[float, float]:
    """Return (a, b) of a Gamma GLM with identity link, for positive `mean` and `y`.

    Fisher scoring, with each step halved until the fitted values are positive and the deviance does not rise. `a` or
    `b` may come out negative. `start` must give positive fitted values; by default it is the constant fit. If the
    means are all equal, b is 0.
    """
    if not len(y) or not (mean > 0).all() or not (y > 0).all():
        raise ValueError("A dispersion trend needs genes whose mean and dispersion are positive.")
    if np.ptp(mean) == 0:
        return float(y.mean()), 0.0
    unit = np.array([1, np.median(mean)])  # gives both columns a like size, whatever the scale of the means
    design = np.column_stack([np.ones(len(y)), unit[1] / mean])
    coefficients = np.array([y.mean(), 0]) if start is None else np.array(start) / unit
    for _ in range(_MAX_STEPS):
        fitted = design @ coefficients
        step = np.linalg.lstsq(design / fitted[:, None], y / fitted - 1, rcond=None)[0]
        loss = _loss(y, fitted)
        for _ in range(_MAX_HALVINGS):
            if _loss(y, design @ (coefficients + step)) <= loss:
                break
            step /= 2
        else:
            break
        coefficients = coefficients + step
        if np.abs(design @ step / fitted).max() < _TOLERANCE:
            break
    a, b = coefficients * unit
    return float(a), float(b)


def _loss(y: np.ndarray, fitted: np.ndarray) -> float:
    """Half the deviance, up to a constant."""
    return float(np.sum(y / fitted + np.log(fitted))) if fitted.min() > 0 else np.inf
