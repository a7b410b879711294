"""The one reading of what a matrix holds, and its values on the scale that tools work on.

Every `layer` here is a layer's name, None for `X`, or `RAW` for `adata.raw` on the genes of `adata`.

- `read_kind` says what is stored.
- `read_logs` gives ln(1 + normalised expression), whatever is stored.
- `counts.read_counts` gives counts, and `depth.read_depth` each cell's depth.

Users overrule the reading with `pp.declare`, so a tool needs no option for it. `DECLARE` is the remedy for a message.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from scipy import sparse

from .._compute.runner import in_threads
from .._matrix import LARGEST_LOG_VALUE, Matrix, is_counts, row_blocks
from . import evidence
from .depth import depth_before_slicing, read_depth
from .inputs import (
    RAW,
    cell_totals,
    has_raw,
    layer_name,
    read_cells,
    read_matrix,
    sample_cells,
    stored_columns,
    stored_matrix,
)
from .records import read_header
from .statements import read_statement

if TYPE_CHECKING:
    from anndata import AnnData

Kind = Literal["counts", "normalized", "log", "scaled"]

DECLARE = "If that is a misreading, say what the values are with `scs.pp.declare`."

_COUNT_LAYERS = ("counts", "raw_counts", "count", "raw", "umi", "UMIs")
_FEWEST_DEPTH_GENES = 20  # the total of fewer follows their own expression, and dividing by it would erase that
_NEAR_UNIT_VARIANCE = 0.25  # how far a sample, or a subset of the cells, moves the deviation of a scaled gene
_UNIT_VARIANCE = 1e-3


@dataclass(frozen=True)
class Reading:
    """What a matrix holds.

    - "counts": whole or fractional, with the cells' depth still in them.
    - "normalized": corrected for depth but not logged, as CPM, TPM and FPKM are.
    - "log": logarithms to `base`. qPCR values count as such.
    - "scaled": centred values, residuals, or genes at unit variance. They have no fold changes, and 0 is not "absent".
    """

    kind: Kind
    base: float | None = None  # for "log" only
    reason: str = field(default="", compare=False)  # completes "..., since"

    def describe(self, layer: str | None) -> str:
        """Return a sentence, without its full stop, on what `layer` holds and how that is known."""
        base = "natural logarithms" if self.base == math.e else f"logarithms to base {self.base or 0:g}"
        words = {"counts": "counts", "normalized": "normalised values", "log": base, "scaled": "scaled values"}
        return f"{layer_name(layer)} holds {words[self.kind]}" + (f", since {self.reason}" if self.reason else "")


@dataclass(frozen=True)
class Logs:
    """Natural logarithms of normalised expression, the `layer` that they were made from, and what that holds.

    If `stored.kind` is "scaled", no such logarithms can be had, and `matrix` holds the values as they are.
    """

    matrix: Matrix
    layer: str | None
    stored: Reading

    def check_unscaled(self, what: str) -> None:
        """Refuse scaled values, for `what` (such as "A fold change") needs expression."""
        if self.stored.kind == "scaled":
            raise ValueError(
                f"{what} needs counts or values on a log scale, but {self.stored.describe(self.layer)}. Name the "
                f"`layer` with the values from before scaling. {DECLARE}"
            )


def read_kind(adata: AnnData, layer: str | None = None) -> Reading:
    """Return what `X`, a layer or `RAW` holds. It reads a sample of the cells, on all genes, in milliseconds.

    A statement of the user or of `pp.normalize` comes first, then the traces in the values, then scanpy's record of a
    logarithm, and last the shape of the values.
    """
    values = stored_matrix(adata, layer)
    for tool in ("declare", "normalize"):
        if (stated := read_statement(adata, tool, layer, values)) is not None:
            return Reading(stated["kind"], stated["base"], f"`scs.pp.{tool}` recorded that")

    cells = sample_cells(adata.n_obs)
    sample = read_cells(values, cells)
    if sample.data.min(initial=0) < 0:
        return Reading("scaled", None, "some are negative")
    if is_counts(sample):
        return Reading("counts", None, "they are whole numbers")
    cells = cells[np.diff(sample.indptr) > 0]
    sample = sample[np.diff(sample.indptr) > 0]
    traced = evidence.traced_bases(sample, lambda: _sample_of_counts(adata, layer, cells))
    if traced and traced[0] is not None:
        return Reading("log", traced[0], "undoing that logarithm gives normalised counts")
    if evidence.is_mostly_whole(sample):
        return Reading("counts", None, "most are whole numbers")
    if traced and evidence.has_one_unit(sample) and evidence.has_common_factor(sample):
        return Reading("counts", None, "they are multiples of one number")
    if traced:
        return Reading("normalized", None, "they are counts divided by a factor for each cell")
    if _has_unit_variance(adata, layer, sample):
        return Reading("scaled", None, "the genes have a variance of 1")
    return _by_shape(adata, layer, sample)


def read_logs(adata: AnnData, layer: str | None = None, genes: np.ndarray | None = None) -> Logs:
    """Return ln(1 + normalised expression) on the `genes` of a boolean mask. Zeros stay zeros, and sparse stays sparse.

    Without a `layer`, a scaled `X` gives way to the logarithms in `.raw`, or else to the counts. To read the same
    values again, store `Logs.layer` and pass it.
    """
    stored = read_kind(adata, layer)
    if layer is None and stored.kind == "scaled" and (other := find_unscaled(adata)) is not None:
        return read_logs(adata, other, genes)
    check_depth_is_known(adata, layer, stored)
    return Logs(read_as(adata, layer, genes, stored), layer, stored)


def read_as(adata: AnnData, layer: str | None, genes: np.ndarray | None, stored: Reading) -> Matrix:
    """Return the natural logarithms of a matrix that holds `stored`; scaled values stay as they are.

    Counts are brought to the median depth, as by `scanpy.pp.normalize_total`.
    """
    matrix = read_matrix(adata, layer, genes)
    if stored.kind == "scaled" or stored.base == math.e:
        return matrix
    if stored.base is not None:
        return matrix * math.log(stored.base)
    if matrix.min() < 0:
        raise ValueError(f"{stored.describe(layer)}, but some values are negative. Set them to 0. {DECLARE}")
    factors = np.ones(adata.n_obs)
    if stored.kind == "counts" and (depth := read_depth(adata, layer)).any():
        np.divide(np.median(depth[depth > 0]), depth, out=factors, where=depth > 0)
    return _log1p(matrix, factors)


def find_counts(adata: AnnData) -> str | None:
    """Return the layer, or `RAW`, that holds counts beside `X`; None if there is none."""
    return next((layer for layer in _places_of_counts(adata) if read_kind(adata, layer).kind == "counts"), None)


def find_unscaled(adata: AnnData) -> str | None:
    """Return `RAW`, or else the layer of counts, if it holds the expression behind a scaled `X`; else None."""
    return RAW if has_raw(adata) and read_kind(adata, RAW).kind != "scaled" else find_counts(adata)


def _places_of_counts(adata: AnnData) -> list[str]:
    ours = (read_header(adata, "normalize") or {}).get("settings", {}).get("counts_layer")
    layers = [name for name in (ours, *_COUNT_LAYERS) if name is not None and name in adata.layers]
    return layers + [RAW] * has_raw(adata)


def _sample_of_counts(adata: AnnData, layer: str | None, cells: np.ndarray) -> sparse.csr_array | None:
    """Return some cells of the first matrix, other than `layer`, that may hold the counts behind it."""
    for other in _places_of_counts(adata):
        if other != layer and layer != RAW:
            sample = read_cells(stored_matrix(adata, other), cells, stored_columns(adata, other))
            if is_counts(sample) or (other != RAW and sample.data.min() > 0):
                return sample
    return None


def _has_unit_variance(adata: AnnData, layer: str | None, sample: sparse.csr_array) -> bool:
    """Say whether the genes were scaled without centring. scanpy leaves `var["std"]` when it scales."""
    unclipped = np.flatnonzero(sample.max(axis=0).toarray().ravel() < sample.data.max())  # by scanpy's `max_value`
    genes = unclipped[evidence.top_genes(sample[:, unclipped])]
    if not len(genes) or np.median(np.abs(sample[:, genes].toarray().std(axis=0) - 1)) > _NEAR_UNIT_VARIANCE:
        return False
    if "std" in adata.var.columns and layer is None:
        return True
    values = read_cells(stored_matrix(adata, layer), slice(None), genes).toarray()
    return any(np.median(np.abs(values.std(axis=0, ddof=ddof) - 1)) < _UNIT_VARIANCE for ddof in (0, 1))


def _by_shape(adata: AnnData, layer: str | None, sample: sparse.csr_array) -> Reading:
    if sample.data.max() > LARGEST_LOG_VALUE:
        if evidence.shows_depth(sample):
            return Reading("counts", None, "they are too large for logarithms and follow the cells' depth")
        return Reading("normalized", None, "they are too large for logarithms and do not follow the cells' depth")
    record: Any = adata.uns.get("log1p")
    # scanpy keeps one record, whichever matrix it logged. It is most likely that of `X`.
    if (record is None or layer is not None) and evidence.varies_like_counts(sample):
        return Reading("counts", None, "they vary as counts do")
    if record is not None:
        return Reading("log", float(record.get("base") or math.e), "`adata.uns['log1p']` records that")
    return Reading("log", math.e, "they are small, and nothing points to another base")


def check_depth_is_known(adata: AnnData, layer: str | None, stored: Reading) -> None:
    """Refuse counts of so few genes that their totals are no depth, unless that is on record or they are declared."""
    values = stored_matrix(adata, layer)
    if stored.kind != "counts" or values.shape[1] >= _FEWEST_DEPTH_GENES:
        return
    is_declared = read_statement(adata, "declare", layer, values) is not None
    if not is_declared and depth_before_slicing(adata, cell_totals(values), layer) is None:
        raise ValueError(
            f"{layer_name(layer)} holds counts of {values.shape[1]} genes, too few to tell each cell's depth. Put the "
            f"cells' totals over all genes in `adata.obs['total_counts']`, or normalise before you slice. {DECLARE}"
        )


def _log1p(matrix: Matrix, factors: np.ndarray) -> Matrix:
    """Return ln(1 + x), with each cell's values multiplied by its factor first."""
    if isinstance(matrix, np.ndarray):
        logs: np.ndarray = np.empty(matrix.shape)
        in_threads(lambda cells: np.log1p(matrix[cells] * factors[cells, None], out=logs[cells]), row_blocks(matrix))
        return logs
    logs = np.repeat(factors, np.diff(matrix.indptr))
    logs *= matrix.data
    return sparse.csr_array((np.log1p(logs, out=logs), matrix.indices, matrix.indptr), matrix.shape)
