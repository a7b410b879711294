"""Fitting trends."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import _store
from ..._checks import RNGLike, check_choice, check_count, listing, resolve_seed, warn
from ..._compute.blas import serial_blas
from ..._compute.runner import within_n_jobs
from ..._matrix import take_columns
from ..._store import HIGHLY_VARIABLE, MaskVar
from ..._store.keys import Keys
from .. import Model, Observations, fit_trends
from ..inputs.counts import (
    MAX_KNOTS,
    check_offsets,
    check_size,
    default_offset,
    read_conditions,
    read_gene_counts,
    read_observation_weights,
    read_offsets,
    standard_covariates,
)
from ..inputs.scores import read_scores, score_sources
from ..inputs.trajectory import Trajectory
from ..model import taking_part
from ..offsets import NORMALIZATIONS, detrended, levels_genes
from ..smoothing import smooth_scores
from ..stored.scores import write_scores
from ..stored.trends import SCORES_CALL, scores_key, write_trends

if TYPE_CHECKING:
    from anndata import AnnData

_MAX_FOLDS = 50


@within_n_jobs
def trends(
    adata: AnnData,
    *,
    scores: str | Sequence[str] | None = None,
    pseudotime: str | None = None,
    weights: str | None = None,
    lineages: str | int | Sequence[str | int] | None = None,
    offset: str | None = None,
    n_knots: int = 6,
    covariates: str | Sequence[str] | None = None,
    condition: str | None = None,
    observation_weights: str | None = None,
    require_trajectory: bool = True,
    hold_out: bool | None = None,
    n_folds: int = 10,
    layer: str | None = None,
    mask_var: MaskVar = HIGHLY_VARIABLE,
    key_added: str = "trends",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Fit a smooth trend along each lineage to the counts of each gene (tradeSeq), or to scores.

    The model is a negative binomial regression on natural cubic splines, whose smoothness is chosen by REML. A gene
    that helped to infer a trajectory seems to change along it even if it is noise. So on a trajectory from
    :func:`~sincell_sc.tl.lineages` or :func:`~sincell_sc.tl.pseudotime`, each gene is fitted on cells that were placed
    on it again without that gene. Any other pseudotime is taken as given.

    Parameters
    ----------
    adata
        Annotated data with raw counts, or with `scores`.
    scores
        Fit these in place of the genes, by least squares: columns of `obs`, tables of `obsm` such as pathway
        activities, or `"X"` if that holds them. They may be negative. Trends of genes under `key_added` stay.
    pseudotime
        An entry of `obsm` with one column for each lineage, a column of `obs`, or the key of stored lineages. By
        default the stored lineages, or else the stored pseudotime.
    weights
        An entry of `obsm` with each cell's weight on each lineage, such as fate probabilities, or a column of `obs`
        that names each cell's lineage. Each cell is drawn to one lineage by these weights. By default they are equal
        wherever there is a pseudotime.
    lineages
        The names of the lineages to fit; all by default. Unnamed lineages are numbered from 1.
    offset
        `"tmm"`: the log of library size times TMM factor, as in tradeSeq. `"tmm_detrended"`: the same without TMM's
        bias towards shallow cells and its drift along the lineages. `"depth"`: the log library size. Or your own
        natural logarithms: a column of `obs`, or a layer. The default is `"tmm_detrended"`; with a pseudotime of your
        own it is `"tmm"` unless those biases show in the counts. For a selection of under 1,000 genes it is
        `"depth"`, if `obs` or `raw` still has the cells' totals.
    n_knots
        The number of knots; see :func:`~sincell_sc.tl.trend_knots`.
    covariates
        Columns of `obs` to adjust for, such as the batch.
    condition
        A column of `obs`. Each lineage gets a smoother for each of its groups.
    observation_weights
        A layer with a weight for each count, as from a model of zero inflation.
    require_trajectory
        Leave out the cells that :func:`~sincell_sc.tl.structure`, or the support of :func:`~sincell_sc.tl.lineages`,
        could not tell from one cloud, and refuse if those are all. False fits along their order all the same.
    hold_out
        Whether to place the cells without the gene that is fitted. By default wherever that can be done.
    n_folds
        The number of parts that the genes are held out in.
    layer
        The layer of raw counts. By default `X` if it holds counts, else a layer such as `"counts"`, else `raw`.
    mask_var
        The genes to fit and test, or None for all. The offsets always come from all genes, and any gene can be drawn.
    key_added
        The name of the result.
    rng
        The seed of the cells' lineages and the genes' folds.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `uns[key_added]`, which :func:`~sincell_sc.get.trends` and :func:`~sincell_sc.get.trend_fits` read;
    `obs[f"{key_added}_lineage"]`, `obs[f"{key_added}_time"]`, `obs[f"{key_added}_offset"]`, `var[f"{key_added}_row"]`,
    and with held-out genes `obsm[f"{key_added}_held_out_lineage"]` and `obsm[f"{key_added}_held_out_time"]`.
    A cell with no counts, or one of a few far beyond the end of a lineage, is left out of the fit; its time is NaN.
    Scores set `uns[f"{key_added}_scores"]`, and the cells' lineage and time under that name.

    References
    ----------
    - Van den Berge et al. 2020, Nat Commun 11:1201 (tradeSeq).
    - Wood, Pya and Säfken 2016, JASA 111:1548 (the choice of smoothness).

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("line", n_cells=200, n_genes=100)
    >>> scs.tl.trends(adata, pseudotime="true_time", mask_var=None)
    >>> fits = scs.get.trend_fits(adata)
    >>> bool((fits["status"] == "ok").all())
    True
    """
    _store.check_writable(adata, key_added)
    keys, call = (Keys(key_added), "tl.trends") if scores is None else (Keys(scores_key(key_added)), SCORES_CALL)
    inputs = {"pseudotime": pseudotime, "weights": weights, "covariates": covariates}
    _store.check_writable(adata, keys.key, call, settings=inputs, obs=[keys.lineage, keys.time], var=[keys.row])
    n_knots = check_count("n_knots", n_knots, 3, MAX_KNOTS)
    n_folds = check_count("n_folds", n_folds, 2, _MAX_FOLDS)
    seed = resolve_seed(rng)
    check_choice("hold_out", hold_out, (None, True, False))
    trajectory = Trajectory.resolve(adata, pseudotime, weights)
    if require_trajectory:
        trajectory = trajectory.where_ordered()
    chosen = trajectory.choose(lineages)
    condition_codes, conditions = read_conditions(adata, condition, len(chosen))
    shape = len(chosen), max(len(conditions), 1)
    settings = {
        **trajectory.source,
        "lineages": [trajectory.names[column] for column in chosen],
        "condition": condition,
        "conditions": conditions,
        "n_knots": n_knots,
        "rng": seed,
    }
    if scores is not None:
        if hold_out or (offset, observation_weights, layer) != (None,) * 3 or mask_var is not HIGHLY_VARIABLE:
            raise ValueError(
                "`offset`, `observation_weights`, `hold_out`, `layer` and `mask_var` belong to genes. Leave them out "
                "with `scores`."
            )
        _fit_scores(adata, keys.key, score_sources(scores), trajectory, chosen, condition_codes, covariates, settings)
        return

    genes = _store.gene_mask(adata, mask_var)
    check_size(genes.sum(), shape[0] * shape[1], n_knots, 0)
    prefers_tmm = offset is None and trajectory.inferred is None  # tradeSeq's numbers, where they hold
    entry_weights = read_observation_weights(adata, observation_weights, genes)
    counts = read_gene_counts(adata, layer)
    offset = default_offset(adata, counts) if offset is None else offset
    offsets = read_offsets(adata, offset, counts, genes)

    usable = (condition_codes >= 0) & (np.isfinite(offsets) if offset in NORMALIZATIONS else True)
    assignments = [trajectory.assign(chosen, usable, condition_codes, seed)]
    fold = np.zeros(genes.sum(), np.int64)
    if offset == "tmm_detrended":
        plain = np.asarray(offsets)
        offsets = detrended(plain, counts.matrix, assignments[0])
        if prefers_tmm and not levels_genes(offsets, plain, counts.matrix, assignments[0]):
            offset = "tmm"
            offsets = plain
    matrix = counts.matrix if genes.all() else take_columns(counts.matrix, np.flatnonzero(genes))
    data = Observations(matrix, offsets, entry_weights)
    stored = _store.read_kind(adata, counts.layer)
    reading = {"layer": counts.layer, "whole_counts": stored.kind == "counts", "log_base": stored.base}
    del counts  # it holds all genes
    origin = trajectory.origin(None if hold_out is None else bool(hold_out), n_folds)
    if origin is not None:
        assignments, fold = trajectory.hold_out(
            origin, genes, assignments[0], chosen, usable, condition_codes, n_folds=n_folds, seed=seed, n_jobs=n_jobs
        )
    held_out = origin is not None
    cells = taking_part(assignments)
    del origin  # it holds a copy of the values
    check_offsets(adata, offset, data.offsets, cells)
    columns = standard_covariates(adata, covariates, cells)
    check_size(genes.sum(), shape[0] * shape[1], n_knots, len(columns.names))
    model = Model(data, assignments, fold, condition_codes, columns.values, shape)
    model, adjustment = _without_confounded(model, columns.sources, n_knots)

    designs = model.designs(n_knots)
    fit = fit_trends(data, designs, fold, n_jobs)
    settings |= {
        "trajectory": "held out" if held_out else "as given",
        "fold_agreement": model.agreement(),
        **adjustment,
        "offset": offset,
        "offset_by_gene": data.offsets.ndim == 2,
        "observation_weights": observation_weights,
        **reading,
        "n_cells_left_out": adata.n_obs - len(assignments[0].cells),
    }
    frames = [design.frame for design in designs]
    write_trends(adata, key_added, settings, genes, model, frames, fit, trajectory.parents)


def _fit_scores(
    adata: AnnData,
    key: str,
    sources: list[str],
    trajectory: Trajectory,
    chosen: np.ndarray,
    condition: np.ndarray,
    covariates: str | Sequence[str] | None,
    settings: dict[str, Any],
) -> None:
    """Fit the scores on the trajectory as given, since their genes are unknown and cannot be held out."""
    table = read_scores(adata, sources)
    values = table.to_numpy()
    n_knots = settings["n_knots"]
    shape = len(chosen), max(len(settings["conditions"]), 1)
    assignment = trajectory.assign(
        chosen, (condition >= 0) & np.isfinite(values).all(axis=1), condition, settings["rng"]
    )
    columns = standard_covariates(adata, covariates, assignment.cells)
    check_size(table.shape[1], shape[0] * shape[1], n_knots, len(columns.names))
    data = Observations(values, np.zeros(adata.n_obs))
    model = Model(data, [assignment], np.zeros(table.shape[1], np.int64), condition, columns.values, shape)
    model, adjustment = _without_confounded(model, columns.sources, n_knots)
    (design,) = model.designs(n_knots)
    with serial_blas():
        fit, explained = smooth_scores(values, design)
    settings = settings | {
        "trajectory": "as given",
        **adjustment,
        "scores": list(table.columns),
        "score_sources": sources,
        "n_cells_left_out": adata.n_obs - len(assignment.cells),
    }
    origins = filter(None, (_store.result_behind(adata, source, "obsm", "obs") for source in sources))
    write_scores(adata, key, settings, assignment, design.frame, fit, explained, (*trajectory.parents, *origins))


def _without_confounded(model: Model, sources: Sequence[str], n_knots: int) -> tuple[Model, dict[str, list[str]]]:
    """Drop the covariates that the smoothers determine, and return the settings that say so."""
    model, aliased = model.without_aliased(n_knots)
    confounded = list(dict.fromkeys(source for source, gone in zip(sources, aliased, strict=True) if gone))
    if confounded:
        warn(
            f"The covariates {listing(confounded)} follow, wholly or in part, from the lineages, the conditions or the "
            "pseudotime, so the trends cannot be adjusted for them. Those columns are dropped."
        )
    return model, {"covariates": list(dict.fromkeys(sources)), "confounded": confounded}
