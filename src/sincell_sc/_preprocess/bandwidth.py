"""The bandwidth of a Gaussian kernel."""

import numpy as np

_BINS = 4096


def sheather_jones(values: np.ndarray) -> float:
    """Return the solve-the-equation bandwidth of Sheather and Jones (1991), for values that are not all equal."""
    from scipy.optimize import brentq

    n = len(values)
    counts, edges = np.histogram(values, _BINS)
    pairs = np.correlate(counts.astype(np.float64), counts, "full")
    lags = np.arange(1 - _BINS, _BINS) * (edges[1] - edges[0])

    def roughness(order: int, width: float) -> float:
        """Estimate the integral of the squared derivative of that order of the density."""
        hermite = np.polynomial.HermiteE.basis(2 * order)(lags / width)
        total = pairs @ (hermite * np.exp(-0.5 * (lags / width) ** 2))
        return abs(total) / (n * (n - 1) * width ** (2 * order + 1) * np.sqrt(2 * np.pi))

    deviation = values.std(ddof=1)
    scale = min(deviation, np.ptp(np.quantile(values, [0.25, 0.75])) / 1.349) or deviation
    pilot = 1.357 * (roughness(2, 1.24 * scale * n ** (-1 / 7)) / roughness(3, 1.23 * scale * n ** (-1 / 9))) ** (1 / 7)

    def gap(width: float) -> float:
        return (2 * np.sqrt(np.pi) * n * roughness(2, pilot * width ** (5 / 7))) ** -0.2 - width

    high = 1.144 * scale * n**-0.2  # the oversmoothed bandwidth
    low = high / 10
    while gap(high) > 0:
        high *= 1.2
    return low if gap(low) <= 0 else float(brentq(gap, low, high))  # many tied values leave no root
