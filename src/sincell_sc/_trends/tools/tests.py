"""Testing trends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from ... import _store
from ..._checks import check_choice, check_count, check_number, listing
from ..._compute.runner import within_n_jobs
from ..._graph.rooted import Rooted
from ..._graph.sharing import tree_from_weights
from ..._stats.between_samples import MAX_SAMPLES
from ..._store.keys import Keys
from .. import Hypothesis, Model, Outcome
from ..contrasts import Baseline, TrendTest
from ..fit import NOT_CONVERGED
from ..inputs.trajectory import Trajectory
from ..model import taking_part
from ..samples import Samples, sample_test
from ..score import score_test
from ..stored.tests import write_test
from ..stored.trends import StoredTrends
from ..wald import wald_test

if TYPE_CHECKING:
    from anndata import AnnData

Method = Literal["score", "wald"]
Replicates = Literal["samples", "cells"]

_TESTS_OF_OPTION = {
    "knots": ("early", "condition"),
    "times": ("start_end",),
    "baseline": ("association",),
    "sample_key": ("condition",),
}


@within_n_jobs
def trend_test(
    adata: AnnData,
    test: TrendTest = "association",
    *,
    method: Method | None = None,
    min_log2fc: float = 0,
    knots: tuple[int, int] | None = None,
    times: tuple[float, float] | None = None,
    baseline: Baseline | None = None,
    sample_key: str | None = None,
    replicates: Replicates = "samples",
    key: str = "trends",
    n_jobs: int | None = None,
) -> None:
    """Test which genes change along lineages, between them, or between conditions.

    Every test is run globally and for each lineage, or each pair of lineages or of conditions.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trends`.
    test
        `"association"`: does the gene change along a lineage? `"start_end"`: between its start and its end?
        `"diff_end"`: do the lineages end at different levels? `"pattern"`: do they differ anywhere? `"early"`: between
        two knots? `"condition"`: do the conditions differ within a lineage?
    method
        `"score"` or `"wald"`. The score test is the default for association without a threshold, where it has more
        power; all other tests are Wald tests.
    min_log2fc
        Test for changes beyond this log2 fold change.
    knots
        The first and last knot, numbered from 1, of the early test (by default the first half) or the condition test
        (by default all).
    times
        Two pseudotimes to compare in place of the start and the end.
    baseline
        What the association test measures changes from: `"start"` (the default), `"end"` or the `"previous"` point.
    sample_key
        The column of `obs` that names each cell's sample, such as the donor. The condition test needs it. It
        then tells a `change` in level from one in shape, and compares a donor that occurs in several conditions with
        itself.
    replicates
        `"cells"` lets the condition test run without samples, as in tradeSeq. Its p-values then hold for these cells
        alone: chance differences between samples count as effects, often for a third of the genes.
    key
        The `key_added` of the trends.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `uns[f"{key}_{test}"]`; read it with :func:`~sincell_sc.get.trend_test`.

    References
    ----------
    - Van den Berge et al. 2020, Nat Commun 11:1201 (tradeSeq).

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("line", n_cells=200, n_genes=100)
    >>> scs.tl.trends(adata, pseudotime="true_time", mask_var=None)
    >>> scs.tl.trend_test(adata, "start_end")
    >>> best = scs.get.trend_test(adata, "start_end")["gene"][:5]
    >>> set(adata.var.loc[best, "program"]) <= {"up", "down", "transient"}
    True
    """
    check_choice("test", test, get_args(TrendTest))
    _store.check_writable(adata, Keys(key).named(test), "tl.trend_test")
    for name, value in {"knots": knots, "times": times, "baseline": baseline, "sample_key": sample_key}.items():
        if value is not None and test not in _TESTS_OF_OPTION[name]:
            raise ValueError(f"`{name}` belongs to the tests {listing(_TESTS_OF_OPTION[name])}. Leave it out.")
    min_log2fc = check_number("min_log2fc", min_log2fc)
    resolved_method = _resolve_method(test, method, min_log2fc, sample_key)
    stored = StoredTrends.read(adata, key)
    fitted = stored.record.settings
    _check_comparable(test, fitted)
    _check_replicates(test, replicates, sample_key)
    check_choice("baseline", baseline := baseline or "start", get_args(Baseline))
    if knots is None and test == "early":
        knots = 1, (fitted["n_knots"] + 1) // 2
    window = None if knots is None else _knot_range(knots, fitted["n_knots"])
    log_base = fitted.get("log_base")
    if log_base and min_log2fc:
        raise ValueError("`min_log2fc` needs trends of counts, but these are of logarithms. Name the counts' `layer`.")
    span = _time_range(times, stored)
    one_count = 1 / stored.record.n_cells
    hypothesis = Hypothesis(test, min_log2fc * np.log(2), window, span, baseline, log_base, one_count)
    parts = hypothesis.parts(fitted["lineages"], fitted["conditions"])
    members = list(parts.values())
    model = stored.model()

    fold = np.where(stored.fit.status <= NOT_CONVERGED, stored.fold, -1)
    if sample_key is not None:
        samples = _read_samples(adata, sample_key, model)
        tree = _read_tree(stored, model)
        found = sample_test(
            model, tree, stored.frames[0], fold, stored.fit.effects, samples, hypothesis, members, n_jobs
        )
        if log_base:  # a ratio of logarithms is no fold change
            curves = wald_test(stored.fit, stored.frames, fold, hypothesis, members, effects_only=True)
            effects = {"effect": curves.effect, "leading": curves.leading, "size": curves.size}
            found = replace(found, **effects, level=np.full_like(curves.effect, np.nan))
        outcome: Outcome = found
    else:
        by_score = resolved_method == "score"
        outcome = wald_test(stored.fit, stored.frames, fold, hypothesis, members, effects_only=by_score, n_jobs=n_jobs)
        if by_score:
            scores = score_test(model.data, model.designs(fitted["n_knots"]), fold, members, n_jobs)
            outcome = replace(outcome, statistic=scores.statistic, df=scores.df, log_p=scores.log_p)
    settings = {
        "method": resolved_method,
        "min_log2fc": min_log2fc,
        "knots": knots,
        "times": hypothesis.times,
        "baseline": baseline if test == "association" else None,
        "sample_key": sample_key,
        "replicates": "cells" if sample_key is None else "samples",
        "trajectory": fitted["trajectory"],
        "parts": list(parts),
        "comparisons": hypothesis.comparisons(fitted["lineages"], fitted["conditions"]),
    }
    write_test(stored, test, settings, outcome)


def _resolve_method(test: str, method: str | None, min_log2fc: float, sample_key: str | None) -> str:
    check_choice("method", method, (*get_args(Method), None))
    can_score = test == "association" and min_log2fc == 0
    if method == "score" and not can_score:
        raise ValueError('The score test is one of association, with no `min_log2fc`. Pass method="wald".')
    return "mixed model" if sample_key is not None else method or ("score" if can_score else "wald")


def _check_comparable(test: str, fitted: dict[str, Any]) -> None:
    if test in {"diff_end", "pattern", "early"} and len(fitted["lineages"]) < 2:
        raise ValueError(
            f'The {test} test compares lineages, but only one was fitted. Use "association" or "start_end".'
        )
    if test == "condition" and fitted["condition"] is None:
        raise ValueError("No conditions were fitted. Run `scs.tl.trends(adata, condition=...)` first.")
    if test == "condition" and fitted["confounded"]:
        raise ValueError(
            f"The effect of the conditions cannot be told from that of the covariates {listing(fitted['confounded'])}. "
            "Fit the trends without them; if they name the samples, pass them here as `sample_key`."
        )


def _check_replicates(test: str, replicates: str, sample_key: str | None) -> None:
    check_choice("replicates", replicates, get_args(Replicates))
    if replicates == "cells" and sample_key is not None:
        raise ValueError('replicates="cells" ignores the samples. Leave out either it or `sample_key`.')
    if test == "condition" and replicates == "samples" and sample_key is None:
        raise ValueError(
            "Cells of one sample are no replicates of a condition: chance differences between samples would count as "
            "effects. Pass `sample_key`, the column of `obs` with each cell's donor, animal or well. To compare just "
            'these cells, pass replicates="cells".'
        )


def _pair(name: str, values: Any) -> Sequence[Any]:
    if np.shape(values) != (2,):
        raise ValueError(f"{name}={values!r} is not a pair. Pass the first and the last.")
    return list(values)


def _knot_range(knots: Any, n_knots: int) -> tuple[int, int]:
    first, last = _pair("knots", knots)
    first = check_count("knots[0]", first, 1, n_knots - 1)
    return first - 1, check_count("knots[1]", last, first + 1, n_knots) - 1


def _time_range(times: Any, stored: StoredTrends) -> tuple[float, float] | None:
    if times is None:
        return None
    start, end = _pair("times", times)
    knots = stored.frames[0].knots
    start = check_number("times[0]", start, -np.inf, knots[-1])
    return start, check_number("times[1]", end, max(start, knots[0]), above=True)


def _read_tree(stored: StoredTrends, model: Model) -> Rooted:
    """Return the fitted lineages as a tree, so that the cells that they share are compared together."""
    fitted = stored.record.settings
    try:
        trajectory = Trajectory.resolve(stored.adata, fitted["pseudotime"], fitted["weights"])
        chosen = trajectory.choose(fitted["lineages"])
    except ValueError as error:
        raise ValueError(f"The input of {stored.record.key!r} cannot be read: {error} {stored.record.rerun}") from None
    weights = trajectory.weights[:, chosen] * (model.assignments[0].lineage >= 0)[:, None]
    return tree_from_weights(fitted["lineages"], trajectory.pseudotime[:, chosen], weights)


def _read_samples(adata: AnnData, sample_key: str, model: Model) -> Samples:
    codes = _store.read_labels(adata, sample_key, "sample_key").codes
    cells = taking_part(model.assignments)
    if (codes[cells] < 0).any():
        raise ValueError(f"sample_key={sample_key!r} is missing for {(codes[cells] < 0).sum():,} cells. Fill it in.")
    if codes.max() >= MAX_SAMPLES:
        raise ValueError(f"sample_key={sample_key!r} has more than {MAX_SAMPLES:,} samples. Pass the donor or animal.")
    samples = Samples.of(codes.astype(np.int64), model, cells)
    if samples.study.ranks()[1] < 1:
        raise ValueError(
            f"sample_key={sample_key!r} leaves no replicates, so the variation between samples is unknown. "
            "At least one condition needs two samples, and more with covariates."
        )
    return samples
