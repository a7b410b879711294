"""From a user's options for in-silico replicates to a checked, fitted noise model."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd

from ..._checks import check_choice, check_number, listing
from ..._matrix import Matrix, stored_values, summarize_columns
from ..._store.inputs import gene_mask, read_matrix
from ..._store.values import DECLARE, Reading, read_as, read_kind
from ..replicates_noise import (
    MODELS,
    DecileNoise,
    LognormalNoise,
    LogScale,
    NegativeBinomialNoise,
    Noise,
    fit_technical_cv2,
)

if TYPE_CHECKING:
    from anndata import AnnData

#: "observed", "fitted", or the CV² itself: a number, a `var` column or one value a gene.
Dispersion: TypeAlias = str | float | np.ndarray | pd.Series | Sequence[float]
#: A boolean `var` column or array.
SpikeIns: TypeAlias = str | np.ndarray | pd.Series | Sequence[bool]
_Reader: TypeAlias = Callable[[np.ndarray], Matrix]  # gives the values of the genes of a mask

_OWNERS = {
    "no_expr": ("lognormal",),
    "dispersion": ("negative_binomial",),
    "spike_ins": ("negative_binomial",),
    "logged": ("lognormal", "negative_binomial"),
    "base": ("negative_binomial",),
    "pseudocount": ("negative_binomial",),
}
_LARGEST_COUNT = 1e15
_FEWEST_TREND_GENES = 3


@dataclass(frozen=True, eq=False)
class NoiseOptions:
    """The arguments that :func:`~sincell_sc.pp.replicates` describes; None where the user gave none."""

    model: str | None
    no_expr: float | None
    dispersion: Dispersion | None
    spike_ins: SpikeIns | None
    logged: bool | None
    base: float | None
    pseudocount: float | None

    @property
    def given(self) -> list[str]:
        """The names of the options that the user set."""
        return [field.name for field in fields(self) if getattr(self, field.name) is not None]

    def fit(
        self, adata: AnnData, layer: str | None, stored: Reading, genes: np.ndarray, matrix: Matrix
    ) -> tuple[Noise, dict[str, Any]]:
        """Return the model of a `Source`'s `matrix`, on the positions `genes` of `layer`, and its settings as JSON.

        The options describe the `stored` values, and `matrix` holds their natural logarithms.
        """
        options = self
        if stored.kind in {"counts", "normalized"}:
            if self._is_logged(stored):
                raise ValueError(f"The options describe logarithms, but {stored.describe(layer)}. {DECLARE}")
            options = replace(self, logged=None)
        elif stored.base not in {None, math.e}:
            options = self._in_natural_logs(math.log(stored.base or math.e))
        return options._fit(
            adata, genes, matrix, Reading("log", math.e), lambda mask: read_as(adata, layer, mask, stored)
        )

    def fit_as_stored(
        self, adata: AnnData, layer: str | None, genes: np.ndarray, matrix: Matrix
    ) -> tuple[Noise, dict[str, Any]]:
        """Return what `fit` does, for a `matrix` that holds the values as they are stored."""
        return self._fit(adata, genes, matrix, read_kind(adata, layer), lambda mask: read_matrix(adata, layer, mask))

    def _in_natural_logs(self, factor: float) -> NoiseOptions:
        """Return the options for values that were multiplied by `factor`."""
        base = None if self.base is None else check_number("base", self.base, 1, above=True) ** (1 / factor)
        return replace(self, base=base, no_expr=self._no_expr() * factor if self.model == "lognormal" else self.no_expr)

    def _no_expr(self) -> float:
        return check_number("no_expr", 0.5 if self.no_expr is None else self.no_expr)

    def _fit(
        self, adata: AnnData, genes: np.ndarray, matrix: Matrix, holds: Reading, read: _Reader
    ) -> tuple[Noise, dict[str, Any]]:
        model = MODELS[0] if self.model is None else self.model
        check_choice("model", model, MODELS)
        for name in self.given:
            if model not in _OWNERS.get(name, MODELS):
                raise ValueError(f'`{name}` belongs to model="{_OWNERS[name][-1]}". Pass that too, or leave it out.')
        summary = summarize_columns(matrix)
        if summary.constant.all():
            raise ValueError("No gene varies between the cells, so there is no noise to learn. Pass more cells.")
        if model == "negative_binomial":
            scale = self._scale(holds, matrix)
            mean, cv2 = scale.moments(matrix)
            cv2, settings = self._cv2(adata, read, genes, scale, mean, cv2)
            settings |= {"model": model, "base": scale.base, "pseudocount": scale.pseudocount}
            return NegativeBinomialNoise.fit(scale, mean, cv2, summary.constant), settings

        lowest = stored_values(matrix).min(initial=0)
        if lowest < 0 and model != "variance_deciles":
            raise _negative_values(model, lowest)
        if model != "lognormal":
            return DecileNoise.fit(summary, cv2=model == "cv2_deciles", clip=lowest >= 0), {"model": model}
        if not self._is_logged(holds):
            raise ValueError(
                'model="lognormal" needs a log scale, but the values look like counts or FPKM. Run `sc.pp.log1p` '
                "first, or pass `logged=True` if they are logarithms."
            )
        no_expr = self._no_expr()
        noise = LognormalNoise.fit(matrix, summary.constant, no_expr)
        if noise.fixed.all():
            raise ValueError(f"No varying gene is above no_expr={no_expr:g} in two cells. Lower `no_expr`.")
        return noise, {"model": model, "no_expr": no_expr}

    def _is_logged(self, holds: Reading) -> bool:
        check_choice("logged", self.logged, (True, False, None))
        if self.logged is None and self.base is None and self.pseudocount is None:
            return holds.kind in {"log", "scaled"}
        return self.logged is None or bool(self.logged)

    def _scale(self, holds: Reading, matrix: Matrix) -> LogScale:
        if self._is_logged(holds):
            base = check_number("base", (holds.base or math.e) if self.base is None else self.base, 1, above=True)
            pseudocount = check_number("pseudocount", 1 if self.pseudocount is None else self.pseudocount, above=True)
            scale = LogScale(base, pseudocount)
        elif self.base is None and self.pseudocount is None:
            scale = LogScale(None)
        else:
            raise ValueError("`base` and `pseudocount` describe a logarithm. Leave them out with `logged=False`.")
        _check_counts(scale, matrix)
        return scale

    def _cv2(
        self, adata: AnnData, read: _Reader, genes: np.ndarray, scale: LogScale, mean: np.ndarray, cv2: np.ndarray
    ) -> tuple[np.ndarray, dict[str, Any]]:
        default = "observed" if self.spike_ins is None else "fitted"
        dispersion = default if self.dispersion is None else self.dispersion
        kind = dispersion if isinstance(dispersion, str) and dispersion in {"observed", "fitted"} else "given"
        if kind != "fitted" and self.spike_ins is not None:
            raise ValueError('`spike_ins` are the genes that dispersion="fitted" is fitted to. Leave out `dispersion`.')
        if kind != "fitted":
            return cv2 if kind == "observed" else _given_cv2(adata, dispersion, genes), {"dispersion": kind}
        a0, a1 = _fit_trend(adata, read, scale, self.spike_ins)
        settings = {"dispersion": kind, "spike_ins": self.spike_ins is not None, "a0": a0, "a1": a1}
        return a0 + a1 / np.where(mean > 0, mean, np.inf), settings


def _negative_values(model: str, lowest: float) -> ValueError:
    return ValueError(
        f"model={model!r} needs expression that is not negative, but the lowest value is {lowest:g}, as after "
        '`sc.pp.scale`. Use the values from before scaling, or model="variance_deciles".'
    )


def _check_counts(scale: LogScale, matrix: Matrix) -> None:
    lowest = matrix.min()
    highest = matrix.max()
    zero, most = scale.from_counts(np.array([0, _LARGEST_COUNT]))
    if lowest < zero - 1e-6 * abs(zero):  # the logarithm of the pseudocount may have been rounded to float32
        if scale.pseudocount == 1:
            raise _negative_values("negative_binomial", lowest)
        raise ValueError(f"The value {lowest:g} stands for a negative count. Check `pseudocount` and `base`.")
    if highest > most:
        raise ValueError(
            f"The value {highest:g} stands for a count above {_LARGEST_COUNT:g}"
            + (f" in base {scale.base:g}. Check `base`, or pass `logged=False`." if scale.base else ". Rescale it.")
        )


def _given_cv2(adata: AnnData, dispersion: Dispersion, genes: np.ndarray) -> np.ndarray:
    if isinstance(dispersion, str):
        check_choice("dispersion", dispersion, ("observed", "fitted", *adata.var.columns))
        dispersion = adata.var[dispersion]
    is_named = isinstance(dispersion, pd.Series) and not pd.api.types.is_numeric_dtype(dispersion.index)
    if is_named and not (named := pd.Series(dispersion)).index.equals(adata.var_names):
        dispersion = named[~named.index.duplicated(keep=False)].reindex(adata.var_names)
    if np.ndim(dispersion) == 0:
        return np.full(len(genes), check_number("dispersion", dispersion))
    given = pd.Series(dispersion) if np.shape(dispersion) == (adata.n_vars,) else None
    if given is None or not pd.api.types.is_any_real_numeric_dtype(given):
        raise ValueError(f"`dispersion` must give one CV², or one for each of the {adata.n_vars} genes of `adata`.")
    cv2 = given.to_numpy(np.float64, na_value=np.nan)[genes]
    if not (usable := (cv2 >= 0) & (cv2 < math.inf)).all():
        raise ValueError(
            f"`dispersion` is missing, negative or infinite for the genes {listing(adata.var_names[genes[~usable]], 5)}"
            ". Give each gene in use a CV² of at least 0."
        )
    return cv2


def _fit_trend(adata: AnnData, read: _Reader, scale: LogScale, spike_ins: SpikeIns | None) -> tuple[float, float]:
    """Fit to the spike-ins, or else to all genes: the highly variable ones alone would overstate the noise."""
    try:
        mask = gene_mask(adata, spike_ins)
    except ValueError as error:
        raise ValueError(str(error).replace("mask_var", "spike_ins")) from None
    matrix = read(mask)
    _check_counts(scale, matrix)
    mean, cv2 = scale.moments(matrix)
    varying = (cv2 > 0) & (mean > 0)
    if varying.sum() < _FEWEST_TREND_GENES:
        raise ValueError(
            f"A fit of CV² needs {_FEWEST_TREND_GENES} {'genes' if spike_ins is None else '`spike_ins`'} that vary "
            f'between the cells; there are {varying.sum()}. Pass more, or use dispersion="observed".'
        )
    return fit_technical_cv2(mean[varying], cv2[varying])
