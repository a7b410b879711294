"""The largest eigenpairs of a symmetric matrix, without holding the GIL as SciPy's solvers do."""

from functools import lru_cache

import numpy as np

from .._compute.jit import kernel

_DENSE_SIZE = 64
_PROBE_STEPS = 8
_SINGLE_SIZE = 1024  # a larger matrix is slow to read, which single precision halves
_SINGLE_TOLERANCE = 1e-5  # hides that rounding


def leading_eigenpairs(matrix: np.ndarray, n_pairs: int, tolerance: float = 1e-10) -> tuple[np.ndarray, np.ndarray]:
    """Return the `n_pairs` largest eigenvalues, by sign and falling, and their vectors as columns."""
    found = None
    if len(matrix) > max(_SINGLE_SIZE, 6 * n_pairs) and tolerance >= _SINGLE_TOLERANCE:
        found = _in_single_precision(matrix, n_pairs, tolerance)
    if not found and len(matrix) > max(_DENSE_SIZE, 6 * n_pairs):
        found = _lanczos(matrix, n_pairs, tolerance)
    values, vectors = found or np.linalg.eigh(matrix)
    return values[::-1][:n_pairs], vectors[:, ::-1][:, :n_pairs]


def _in_single_precision(matrix: np.ndarray, n_pairs: int, tolerance: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Return what `_lanczos` finds in a rounded copy of a Gram matrix, unless rounding could pass for an eigenvalue."""
    single = np.empty(matrix.shape, np.float32)
    scale = matrix.diagonal().max() or 1.0
    _copy_lower(matrix, 1 / scale, single)
    found = _lanczos(single, n_pairs, tolerance)
    return (found[0] * scale, found[1]) if found and found[0][0] > _SINGLE_TOLERANCE * found[0][-1] else None


def _lanczos(matrix: np.ndarray, n_pairs: int, tolerance: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the pairs in rising order, or None where a dense solver is needed: low rank, or a repeated eigenvalue."""
    size = len(matrix)
    most = min(size - 1, 400 + 10 * n_pairs)
    basis = np.empty((most + 1, size))
    tridiagonal = np.zeros((most + 1, most + 1))
    starts = _start_vectors(size)
    basis[0] = starts[0]
    done = 0
    target = min(most, 2 * n_pairs + 14)
    while True:
        if not _extend(matrix, basis, tridiagonal, done, target):
            return None
        values, rotation = np.linalg.eigh(tridiagonal[:target, :target])
        values = values[-n_pairs:]
        rotation = rotation[:, -n_pairs:]
        if tridiagonal[target, target - 1] * np.abs(rotation[-1]).max() <= tolerance * abs(values[-1]):
            break
        if target == most:
            return None
        done = target
        target = min(most, target + max(8, target // 3))
    vectors = rotation.T @ basis[:target]

    # One start vector sees one copy of a repeated eigenvalue, so look for a larger one outside those found.
    probe = starts[1] - (vectors @ starts[1]) @ vectors
    basis[:n_pairs] = vectors
    basis[n_pairs] = probe / np.linalg.norm(probe)
    probed = slice(n_pairs, n_pairs + _PROBE_STEPS)
    if not _extend(matrix, basis, tridiagonal, probed.start, probed.stop):
        return None
    missed = np.linalg.eigvalsh(tridiagonal[probed, probed])[-1] > values[0] + tolerance * abs(values[-1])
    return None if missed else (values, vectors.T)


@lru_cache(maxsize=8)
def _start_vectors(size: int) -> np.ndarray:
    starts = np.random.default_rng(0).standard_normal((2, size))
    return starts / np.linalg.norm(starts, axis=1, keepdims=True)


@kernel
def _copy_lower(matrix: np.ndarray, factor: float, out: np.ndarray) -> None:
    for i in range(len(matrix)):
        for j in range(i + 1):
            out[i, j] = matrix[i, j] * factor


@kernel(fastmath={"reassoc", "contract"})
def _extend(matrix: np.ndarray, basis: np.ndarray, tridiagonal: np.ndarray, start: int, stop: int) -> bool:
    """Add Lanczos vectors `start + 1` to `stop`, fully orthogonalised; False if the space is exhausted first."""
    size = len(matrix)
    for step in range(start, stop):
        current = basis[step]
        new = basis[step + 1]
        for i in range(size):
            new[i] = 0.0
        # The lower triangle alone, and four rows at a time, since the speed is that of the memory.
        for i in range(0, size - 3, 4):
            a = matrix[i]
            b = matrix[i + 1]
            c = matrix[i + 2]
            d = matrix[i + 3]
            at_a = current[i]
            at_b = current[i + 1]
            at_c = current[i + 2]
            at_d = current[i + 3]
            sum_a = sum_b = sum_c = sum_d = 0.0
            for j in range(i):
                w = a[j]
                x = b[j]
                y = c[j]
                z = d[j]
                own = current[j]
                sum_a = sum_a + w * own
                sum_b = sum_b + x * own
                sum_c = sum_c + y * own
                sum_d = sum_d + z * own
                new[j] += w * at_a + x * at_b + y * at_c + z * at_d
            new[i] = sum_a
            new[i + 1] = sum_b
            new[i + 2] = sum_c
            new[i + 3] = sum_d
        for i in range(size):  # what those rectangles left out
            for j in range(i & ~3 if i < size & ~3 else 0, i):
                new[i] += matrix[i, j] * current[j]
                new[j] += matrix[i, j] * current[i]
            new[i] += matrix[i, i] * current[i]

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


@kernel(inner=True, fastmath={"reassoc", "contract"}, forceinline=True)
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total
