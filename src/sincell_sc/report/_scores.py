"""The section on the trends of scores, such as pathway activities."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .. import get
from .._trends.stored.trends import SCORES_CALL
from ._current import Results
from ._packing import pack
from ._panels import Panel
from ._profiles import curve_styles

_MOST_SCORES = 6
_N_POINTS = 30


def scores(results: Results) -> Iterator[Panel]:
    """Yield the section, with the scores that their trends explain best."""
    charts = [chart for record in results.of(SCORES_CALL) for chart in _charts(results, record.key)]
    if charts and results.claims.has_order:
        n_fitted = sum(len(record.settings["scores"]) for record in results.of(SCORES_CALL))
        texts = [results.claims.warning] * bool(results.claims.warning)
        texts += [f"These are the {len(charts)} of {n_fitted} scores that change most."] * (n_fitted > len(charts))
        yield Panel("scores", "Scores", "Scores along the trajectory", texts, charts)


def _charts(results: Results, key: str) -> Iterator[dict[str, Any]]:
    for fit in get.trend_fits(results.adata, key=key).nlargest(_MOST_SCORES, "explained").itertuples():
        curves = get.trends(results.adata, fit.gene, n_points=_N_POINTS, key=key)
        yield {
            "kind": "score",
            "title": str(fit.gene),
            "note": f"The fitted mean with its 95% band. It explains {fit.explained:.0%} of the score's variance.",
            **curve_styles(results, curves.iloc[::_N_POINTS]),
            "time": pack(curves["time"]),
            "values": [pack(curves[column]) for column in ("mean", "low", "high")],
            "dots": [],
            "unit": "Score",
        }
