"""Consensus NMF and the gene network."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import pandas as pd

from .. import _store
from .._checks import RNGLike, check_choice, check_count, check_number, listing, resolve_seed, warn
from .._compute.runner import within_n_jobs
from .._store import HIGHLY_VARIABLE, MaskVar
from .._store.inputs import count_detected
from .._store.keys import Keys
from . import network
from .prediction import Prediction
from .solver import Stopping
from .stored import base_of_values, read_input, unscaled_layer, write_network, write_nmf
from .survey import survey

if TYPE_CHECKING:
    from anndata import AnnData

NetworkMethod = Literal["hard", "soft"]

_MAX_K = 100
_MAX_SEARCHED_K = 20
_MAX_RUNS = 500

_DEFAULT_THRESHOLDS = {"hard": 0.8, "soft": 0.3}
_DEFAULT_POWER = 6
_MAX_GENES = 70_000


@within_n_jobs
def nmf(
    adata: AnnData,
    *,
    k: int | Iterable[int] | None = None,
    n_runs: int = 20,
    min_cells: int = 10,
    logged: bool | None = None,
    tol: float = 0.005,
    max_iter: int = 2000,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    key_added: str = "nmf",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Group cells by consensus non-negative matrix factorisation, with a choice of K that can say "one group".

    Each restart minimises the Kullback-Leibler divergence and labels a cell by its largest factor. The groups are
    those on which the restarts agree (Brunet et al. 2004; SAKE, Ho et al. 2018). Restarts also agree on data without
    groups, so K is chosen by how well the factors predict entries hidden from the fit: each must bring 1.5% of the
    gain of all.

    Parameters
    ----------
    adata
        Annotated data with log-normalised values or counts.
    k
        The number of factors, or several to survey and choose among, such as `range(1, 9)`. By default from 1 up,
        until two more factors bring too little (20 at most).
    n_runs
        The number of restarts for each K. Every ten come with six refits on half of the data, which give the support.
    min_cells
        The fewest cells of a group, or a quarter of the mean group if that is less. The cells of a smaller one join the
        group that they agree with most, and its factor is left without a group.
    logged
        Whether the values are log(1 + x), which the choice of K undoes. By default that is read from the
        data, or from :func:`~sincell_sc.pp.declare`.
    tol
        A fit stops when the cells' mixing shares move by less than this in ten iterations; from 8,000 cells on, where
        a fit starts on a sample of them, by less than four times this.
    max_iter
        The most iterations of a fit.
    layer
        The layer to use in place of `X`. A scaled `X` gives way to `.raw`.
    mask_var
        The genes to use: a boolean `var` column or array, or None for all.
    key_added
        The name of the result.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    For the chosen K, sets `obs[key_added]` (the group; missing for a cell without counts), `obs[f"{key_added}_share"]`
    (the share of its largest factor), `obs[f"{key_added}_support"]` (the share of half-data refits that put it in its
    group), `obsm[f"X_{key_added}"]` (the expression that each factor explains) and `varm[f"{key_added}_loadings"]`
    (columns that sum to 1). :func:`~sincell_sc.get.nmf` returns the survey; :func:`~sincell_sc.get.nmf_cells`,
    :func:`~sincell_sc.get.nmf_genes` and :func:`~sincell_sc.get.nmf_groups` read any surveyed K.

    References
    ----------
    - Brunet et al. 2004 (consensus NMF).
    - Ho et al. 2018 (SAKE).

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("clusters", n_clusters=3, n_cells=150, n_genes=200)
    >>> scs.tl.nmf(adata, k=range(1, 5), n_runs=10, mask_var=None)
    >>> adata.obs["nmf"].nunique()
    3
    """
    _store.check_writable(adata, key_added, "tl.nmf", obs=[key_added, Keys(key_added).share, Keys(key_added).support])
    check_choice("logged", logged, (None, True, False))
    ks = _check_ks(k)
    n_runs = check_count("n_runs", n_runs, most=_MAX_RUNS)
    min_cells = check_count("min_cells", min_cells)
    seed = resolve_seed(rng)
    stopping = Stopping(check_number("tol", tol, 0, 1, above=True), check_count("max_iter", max_iter))
    layer = unscaled_layer(adata, layer)
    source = read_input(adata, layer, mask_var)
    n_cells, n_genes = source.matrix.shape
    if max(ks, default=1) > min(n_cells, n_genes):
        raise ValueError(
            f"k={max(ks)} is more than the data allow: {n_cells:,} cells and {n_genes:,} genes have a value above "
            f"zero. Pass a `k` of at most {min(n_cells, n_genes)}."
        )
    base = base_of_values(adata, layer, source.matrix, logged)
    if not source.cells.all():
        warn(
            f"{adata.n_obs - n_cells:,} cells have no counts in the chosen genes and get no group: "
            f"{listing(adata.obs_names[~source.cells], 5)}. `adata.obs[{key_added!r}].isna()` marks them all."
        )

    if len(ks) == 1:
        table = pd.DataFrame({"k": ks, "chosen": True, "prediction_gain": np.nan, "hidden_divergence": np.nan})
    else:
        table = _choose(Prediction(source.matrix, base, seed, n_jobs), ks, min(n_cells, n_genes))
    n_detected = count_detected(adata, layer)[source.cells]
    solutions = survey(
        source.matrix,
        n_detected,
        table["k"].tolist(),
        n_runs=n_runs,
        min_cells=min_cells,
        stopping=stopping,
        seed=seed,
        n_jobs=n_jobs,
    )
    table = table.join(pd.DataFrame([solution.measures for solution in solutions]))
    chosen = table[table["chosen"]].iloc[0]
    if not chosen["converged"]:
        warn(f"The fits for k={chosen['k']} had not settled after max_iter={max_iter} iterations. Raise `max_iter`.")
    if chosen["n_groups"] == 1 < chosen["k"]:
        warn(
            f"With k={chosen['k']} all cells fall into one group, which has no silhouette: the other factors lead in "
            f"fewer than min_cells={min_cells} cells. Lower `min_cells`, or read the factors' usage instead."
        )
    settings = {
        "chosen_k": int(chosen["k"]),
        "k": ks,
        "n_runs": n_runs,
        "min_cells": min_cells,
        "layer": layer,
        "log_base": base,
    }
    settings |= {"tol": stopping.tolerance, "max_iter": stopping.max_iter, "rng": seed}
    write_nmf(adata, key_added, source, solutions, table, settings)


def _check_ks(k: int | Iterable[int] | None) -> list[int]:
    """Return the values to survey in order; none asks for a search."""
    if k is None:
        return []
    several = isinstance(k, Iterable) and not isinstance(k, str)
    values = islice(k, 10 * _MAX_K) if several else [k]  # type: ignore[arg-type]
    if ks := sorted({check_count("k", value, most=_MAX_K) for value in values}):
        return ks
    raise ValueError("`k` is empty. Pass a number, a range such as `range(1, 9)`, or None to search.")


def _choose(prediction: Prediction, asked: list[int], most: int) -> pd.DataFrame:
    ks = asked or prediction.search(min(most, _MAX_SEARCHED_K))
    if prediction.best([1, *ks]) not in ks:
        warn(
            f"One factor predicts hidden entries as well as any k from {ks[0]} to {ks[-1]}: the data give no evidence "
            "of groups, whatever the consensus scores say. Include 1 in `k`."
        )
    best = prediction.best(ks)
    if not asked and best == _MAX_SEARCHED_K < most:
        warn(f"The prediction still improves at k={best}, where the search ends. Pass a range of larger values as `k`.")
    return pd.DataFrame(
        [(k, k == best, prediction.gain(k), prediction.divergence[k]) for k in ks],
        columns=["k", "chosen", "prediction_gain", "hidden_divergence"],
    )


@within_n_jobs
def gene_network(
    adata: AnnData,
    *,
    method: NetworkMethod = "hard",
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
        Annotated data. Counts are normalised and logged first.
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

    References
    ----------
    - Ho et al. 2018 (SAKE).

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.myoblasts()
    >>> scs.tl.gene_network(adata, threshold=0.7, mask_var=None)
    >>> float(adata.var["gene_network_hub_score"].max())
    1.0
    """
    _store.check_writable(adata, key_added, "tl.gene_network")
    check_choice("method", method, get_args(NetworkMethod))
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
    logs = _store.read_logs(adata, layer, genes)

    found = network.gene_network(logs.matrix, threshold, power, n_jobs)
    settings = {"method": method, "threshold": threshold, "power": power, "layer": logs.layer}
    write_network(adata, key_added, genes, found, settings)
