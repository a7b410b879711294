"""The tests by name, and the columns that all of them share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
from scipy import sparse

from .._stats.columns import Columns
from .._stats.fdr import adjust_pvalues
from .._stats.tails import log_normal_tails
from .comparison import Comparison, Options
from .deseq2 import deseq2_on_cells
from .hurdle import hurdle
from .moments import bimod, welch
from .regressions import count_model, logistic_ratio
from .summary import Sums
from .tails import signed_z
from .tobit import tobit
from .wilcoxon import roc, wilcoxon

MarkerMethod = Literal[
    "hurdle", "wilcoxon", "t", "roc", "bimod", "tobit", "logreg_lrt", "poisson", "negbinom", "deseq2", "scde"
]


@dataclass(frozen=True)
class Method:
    """A test between cells. One of log values that takes covariates gets the detection rate by default.

    A test returns arrays of genes x targets: `statistic`, `df`, `log_p` and `direction` (of which the sign counts), and
    perhaps `score`, `converged` and columns of its own.
    """

    test: Callable[[sparse.csr_array, Comparison, Options], Columns] | None  # SCDE needs its error models first
    counts: bool = False
    covariates: bool = False


METHODS: dict[MarkerMethod, Method] = {
    "hurdle": Method(hurdle, covariates=True),
    "wilcoxon": Method(wilcoxon),
    "t": Method(welch),
    "roc": Method(roc),
    "bimod": Method(bimod),
    "tobit": Method(tobit, covariates=True),
    "logreg_lrt": Method(logistic_ratio, covariates=True),
    "poisson": Method(partial(count_model, "poisson"), counts=True, covariates=True),
    "negbinom": Method(partial(count_model, "negbinom"), counts=True, covariates=True),
    "deseq2": Method(deseq2_on_cells, counts=True, covariates=True),
    "scde": Method(None, counts=True),
}


def describe(shown: Sums, tested: Sums, n_groups: int, *, paired: bool, joint: bool) -> Columns:
    """Return our fold change, scanpy's and the detected shares from `shown`, and which genes vary in `tested`.

    The first `n_groups` are compared with the rest or, if `paired`, with the one that follows them.
    """
    targets = np.arange(n_groups)
    if joint:
        levels = shown.take(targets).level
        shares = shown.take(targets).share
        high, low = (extreme(levels, axis=1, keepdims=True) for extreme in (np.argmax, np.argmin))
        change = np.ptp(levels, axis=1, keepdims=True)
        geometric = np.ptp(shown.take(targets).geometric_level, axis=1, keepdims=True)
        inside, outside = (np.take_along_axis(shares, group, axis=1) for group in (high, low))
        varies = tested.take(targets).total().deviations() > 0
    else:
        own = shown.take(targets)
        others = shown.take(np.full(n_groups, n_groups)) if paired else shown.rest(targets)
        change = own.level - others.level
        geometric = own.geometric_level - others.geometric_level
        inside = own.share
        outside = others.share
        pooled = [tested.take(np.array([code, n_groups])) for code in targets] if paired else [tested]
        varies = np.hstack([sums.total().deviations() > 0 for sums in pooled]) & np.ones(n_groups, bool)
    return {
        "log2fc": np.where(varies, change, 0),
        "pct_group": inside,
        "pct_reference": outside,
        "tested": varies,
        "logfoldchanges": np.where(varies, geometric, 0),
    }


def evidence(test: Columns) -> np.ndarray:
    """Return the signed z of a test."""
    return signed_z(test["log_p"], test["direction"]) if "direction" in test else test["score"]


def finish(
    test: Columns, described: Columns, genes: np.ndarray, *, has_pvalues: bool, of_populations: np.ndarray | None = None
) -> Columns:
    """Return the table's columns for the mask `genes`, over which the p-values are adjusted.

    For clusters, `of_populations` is the `evidence` between their populations. A gene must differ in both tests, and
    the same way, so it gets the larger p-value.
    """
    test = test | {"score": evidence(test)}
    if of_populations is not None:
        agree = np.sign(of_populations) == np.sign(test["score"])
        weaker = np.abs(of_populations) < np.abs(test["score"])
        log_p = np.where(weaker, log_normal_tails(of_populations), test["log_p"])
        test["nominal_pvalue"] = np.where(described["tested"], np.exp(test["log_p"]), 1)
        test["log_p"] = np.where(agree | np.isnan(test["log_p"]), log_p, 0)
    test, described = (
        {name: part if genes.all() else part[genes] for name, part in own.items()} for own in (test, described)
    )
    varies = described["tested"]
    log_p = test.pop("log_p")
    statistic = test.pop("statistic")
    df = test.pop("df")
    test.pop("direction", None)
    score = test.pop("score")
    converged = test.pop("converged", np.ones(varies.shape, bool)) & np.isfinite(score) | ~varies
    if has_pvalues:
        statistic = np.where(varies, statistic, 0)
        log_p = np.where(varies, log_p, 0)
    pvalue = np.exp(log_p)
    return {
        "statistic": statistic,
        "df": df * varies,
        "pvalue": pvalue,
        "padj": adjust_pvalues(pvalue),
        "log2fc": described["log2fc"],
        "log10_pvalue": log_p / np.log(10),
        "score": np.where(varies, score, 0),
        **described,
        "converged": converged,
        **test,
    }
