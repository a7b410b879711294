from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _store
from .._checks import check_choice, check_number
from .._compute.runner import within_n_jobs
from .._nmf import network
from .._store import HIGHLY_VARIABLE, MaskVar
from .._store.gene_network import write_network

if TYPE_CHECKING:
    from anndata import AnnData

_DEFAULT_THRESHOLDS = {"hard": 0.8, "soft": 0.3}
_DEFAULT_POWER = 6
_MAX_GENES = 70_000


@within_n_jobs
def gene_network(
    adata: AnnData,
    *,
    method: str = "hard",
    threshold: float | None = None,
    power: float | None = None,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    key_added: str = "gene_network",
    n_jobs: int | None = None,
) -> None:
    """Join genes whose Pearson correlation r over the cells is strong, of either sign, and score the hubs.

    An edge mostly reflects groups of cells or sequencing depth. It is no evidence of regulation.

    Parameters
    ----------
    adata
        Annotated data with log-normalised values.
    method
        `"hard"`: an edge where `abs(r)` is above the threshold; a gene's connectivity is its number of edges.
        `"soft"`: an edge where the weight `abs(r) ** power` is; a gene's connectivity is the sum of its weights with
        all genes that have an edge.
    threshold
        By default 0.8 for a hard network and 0.3 for a soft one. Sparse droplet data need lower values.
    power
        The power of a soft network; 6 by default.
    layer
        The layer to use in place of `X`.
    mask_var
        The genes to use: a boolean `var` column or array, or None for all.
    key_added
        The name of the result.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `varp[f"{key_added}_correlations"]` (r of each edge), `varp[f"{key_added}_connectivities"]` (its weight),
    `var[f"{key_added}_connectivity"]` and `var[f"{key_added}_hub_score"]` (the connectivity over the highest). Read
    them with :func:`~sincell_sc.get.gene_network` and :func:`~sincell_sc.get.gene_network_edges`.
    """
    _store.check_writable(adata, key_added)
    check_choice("method", method, _DEFAULT_THRESHOLDS)
    threshold = _DEFAULT_THRESHOLDS[method] if threshold is None else threshold
    threshold = check_number("threshold", threshold, 0, 1, above=True)
    if method == "soft":
        power = check_number("power", _DEFAULT_POWER if power is None else power, 1, 50)
    elif power is not None:
        raise ValueError('`power` belongs to `method="soft"`. Leave it out.')
    genes = _store.gene_mask(adata, mask_var)
    if adata.n_obs < 3:
        raise ValueError(f"A correlation needs at least 3 cells; `adata` has {adata.n_obs}.")
    if genes.sum() > _MAX_GENES:
        raise ValueError(
            f"{genes.sum():,} genes are more than the limit of {_MAX_GENES:,}. Choose some with `mask_var`."
        )
    matrix = _store.read_matrix(adata, layer, genes)
    _store.warn_if_not_logged(matrix)

    found = network.gene_network(matrix, threshold, power, n_jobs)
    settings = {"method": method, "threshold": threshold, "power": power, "layer": layer}
    write_network(adata, key_added, genes, found, settings)
