"""The fit that `tl.branches` and `tl.pseudotime` share: taken from `adata` if it is there, else made."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._checks import RNGLike, check_count, resolve_seed, warn
from .._compute.blas import serial_blas
from .._hierarchy.branches import supported_backbone
from .._hierarchy.ensemble import Tracer, resample_backbones
from .._hierarchy.stored import Replayable, read_depth
from .._hierarchy.structure import MIN_CELLS, measure_shape
from .._store.backbone import Fitted, has_backbone, read_backbone

if TYPE_CHECKING:
    from anndata import AnnData

N_ITER = 40
MIN_SUPPORT = 0.7

_MAX_ITERATIONS = 1000
_SURROGATES = 39


def check_enough_cells(adata: AnnData, what: str) -> None:
    """Refuse data in which states cannot be told from noise."""
    if adata.n_obs < MIN_CELLS:
        raise ValueError(f"{what} needs at least {MIN_CELLS} cells; `adata` has {adata.n_obs}. Use more cells.")


def held_fixed(stored: Replayable) -> list[str]:
    """Name what no resample draws afresh."""
    if stored.source.use_rep is not None:
        return [f"the embedding {stored.source.use_rep}", "the number of states"]
    weighted = stored.recipe.denoising is not None and stored.recipe.denoising.weighs_genes
    return ["the choice of genes", *["the gene weights"] * weighted, "the number of components", "the number of states"]


def fit_backbone(
    adata: AnnData,
    stored: Replayable,
    *,
    n_iter: int,
    min_support: float,
    connect: bool,
    rng: RNGLike,
    n_jobs: int | None,
) -> Fitted:
    """Return the backbone for these settings, with as much as possible taken from the stored one."""
    key, seed = stored.record.key, resolve_seed(rng)
    draws = {"n_iter": check_count("n_iter", n_iter, 0, _MAX_ITERATIONS), "rng": seed, "connect": bool(connect)}
    resampled = "cells" if stored.data.embedding else "cells and genes"
    settings = draws | {"min_support": min_support, "resampling": resampled, "held_fixed": held_fixed(stored)}
    known = read_backbone(adata, key, resamples=True) if has_backbone(adata, key) else None
    if known is not None and settings.items() <= known.settings.items():
        return known

    tracer, states = Tracer.tuned(stored.recipe, stored.data, bool(connect), stored.seed)
    if known is not None and draws.items() <= known.settings.items():
        resamples = known.resamples
    else:
        resamples = resample_backbones(tracer, stored.data, n_iter=n_iter, seed=seed, n_jobs=n_jobs)
    shaped = True
    if resamples:  # the skewed tails of one cloud recur in every resample, so recurring is not enough
        plain, depth = stored.plain_coordinates(), read_depth(adata, stored)
        shaped = measure_shape(plain, depth, n_iter=_SURROGATES, seed=seed, n_jobs=n_jobs).present
    with serial_blas():
        backbone = supported_backbone(tracer, tracer.points(states), resamples, min_support, seed, shaped=shaped)
    return Fitted(backbone, resamples, settings | {"shaped": shaped})


def warn_if_shapeless(fitted: Fitted) -> None:
    """Say that a backbone was drawn through noise."""
    if not fitted.settings["shaped"]:
        warn(
            "The cells cannot be told from one cloud, so this backbone follows noise and has no support. "
            "`scs.tl.structure` gives the figures."
        )
