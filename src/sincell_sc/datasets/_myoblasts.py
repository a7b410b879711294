"""The myoblast time course that ships with the package."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from anndata import AnnData

MYOBLASTS_FILE = Path(__file__).with_name("myoblasts.h5ad")


def myoblasts() -> AnnData:
    """Return 271 differentiating human myoblasts at 0, 24, 48 and 72 hours.

    The data are from Trapnell et al. 2014, Nat Biotechnol 32:381 (GEO GSE52529), by way of the R package
    HSMMSingleCell 1.18.0 (Artistic-2.0).

    Returns
    -------
    ln(1 + FPKM) of 2,000 genes. `var["vignette"]` marks the 575 that Sincell's case study uses; the others are the
    protein-coding genes with the highest dispersion for their mean. `obs["hours"]` is the time point.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> scs.datasets.myoblasts().shape
    (271, 2000)
    """
    from anndata import read_h5ad

    return read_h5ad(MYOBLASTS_FILE)
