"""The largest eigenpairs of a symmetric matrix, without holding the GIL as SciPy's solvers do."""

from functools import lru_cache

import numpy as np

from .._jit import kernel

_DENSE_SIZE = 64
_PROBE_STEPS = 8


def leading_eigenpairs(matrix: np.ndarray, n_pairs: int, tolerance: float = 1e-10) -> tuple[np.ndarray, np.ndarray]:
    """Return the `n_pairs` largest eigenvalues, by sign and falling, and their vectors as columns."""
    found = _lanczos(matrix, n_pairs, tolerance) if len(matrix) > max(_DENSE_SIZE, 6 * n_pairs) else None
    values, vectors = found or np.linalg.eigh(matrix)
    return values[::-1][:n_pairs], vectors[:, ::-1][:, :n_pairs]


def _lanczos(matrix: np.ndarray, n_pairs: int, tolerance: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the pairs in rising order, or None where a dense solver is needed: low rank, or a repeated eigenvalue."""
    size = len(matrix)
    most = min(size - 1, 400 + 10 * n_pairs)
    basis, tridiagonal = np.empty((most + 1, size)), np.zeros((most + 1, most + 1))
    starts = _start_vectors(size)
    basis[0] = starts[0]
    done, target = 0, min(most, 2 * n_pairs + 14)
    while True:
        if not _extend(matrix, basis, tridiagonal, done, target):
            return None
        values, rotation = np.linalg.eigh(tridiagonal[:target, :target])
        values, rotation = values[-n_pairs:], rotation[:, -n_pairs:]
        if tridiagonal[target, target - 1] * np.abs(rotation[-1]).max() <= tolerance * abs(values[-1]):
            break
        if target == most:
            return None
        done, target = target, min(most, target + max(8, target // 3))
    vectors = rotation.T @ basis[:target]

    # One start vector sees one copy of a repeated eigenvalue, so look for a larger one outside those found.
    probe = starts[1] - (vectors @ starts[1]) @ vectors
    basis[:n_pairs], basis[n_pairs] = vectors, probe / np.linalg.norm(probe)
    probed = slice(n_pairs, n_pairs + _PROBE_STEPS)
    if not _extend(matrix, basis, tridiagonal, probed.start, probed.stop):
        return None
    missed = np.linalg.eigvalsh(tridiagonal[probed, probed])[-1] > values[0] + tolerance * abs(values[-1])
    return None if missed else (values, vectors.T)


@lru_cache(maxsize=8)
def _start_vectors(size: int) -> np.ndarray:
    starts = np.random.default_rng(0).standard_normal((2, size))
    return starts / np.linalg.norm(starts, axis=1, keepdims=True)


@kernel(fastmath={"reassoc", "contract"})
def _extend(matrix: np.ndarray, basis: np.ndarray, tridiagonal: np.ndarray, start: int, stop: int) -> bool:
    """Add Lanczos vectors `start + 1` to `stop`, fully orthogonalised; False if the space is exhausted first."""
    size = len(matrix)
    for step in range(start, stop):
        current, new = basis[step], basis[step + 1]
        for i in range(size):
            new[i] = 0.0
        for i in range(size):  # reads the lower triangle only, which halves the memory traffic
            row, weight, total = matrix[i], current[i], 0.0
            for j in range(i):
                total += row[j] * current[j]
                new[j] += row[j] * weight
            new[i] += total + row[i] * weight

        before = _dot(new, new)
        tridiagonal[step, step] = _dot(new, current)
        for turn in range(step + 3):  # the two latest vectors carry nearly all the overlap, so they go twice
            earlier = basis[max(step - turn, 0) if turn < 2 else turn - 2]
            overlap = _dot(new, earlier)
            for i in range(size):
                new[i] -= overlap * earlier[i]
        after = _dot(new, new)
        if after <= 1e-20 * before:
            return False
        norm = after**0.5
        tridiagonal[step + 1, step] = norm
        for i in range(size):
            new[i] /= norm
    return True


@kernel(fastmath={"reassoc", "contract"}, forceinline=True)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
