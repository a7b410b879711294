"""How often the tests of conditions reject, with every cell at its true place.

Usage: conditions_calibration.py [studies for each row]
"""

import sys

import numpy as np
import pandas as pd
from harness import row
from scipy import stats
from simulate_conditions import BLOCK_TIME, END, PARENT, PATHS, START, draw_cells

from sincell_sc._conditions import features
from sincell_sc._conditions.questions import compare
from sincell_sc._graph.bins import Bins
from sincell_sc._graph.rooted import Rooted, Segment
from sincell_sc._stats.between_samples import Study

SEGMENTS = [
    Segment(tuple(np.flatnonzero(PATHS[:, n])), parent, tuple(np.flatnonzero(np.equal(PARENT, n))), START[n], END[n])
    for n, parent in enumerate(PARENT)
]
DESIGNS = {
    "3 against 3": {},
    "2 against 2": {"n": 2},
    "6 against 6": {"n": 6},
    "3 pairs": {"paired": True},
    "2 pairs and 2 single samples": {"paired": True, "lost": [0, 7], "n": 4},
    "Doubled spread": {"variation": 2},
    "A covariate": {"tested": "covariate"},
    "Three levels": {"tested": "levels"},
    "A number": {"tested": "number"},
}


def study(effect, seed, n=3, tested="groups", lost=(), **options):
    """Return the p-values for the first fork, lineage A, any stretch and branch C, and what else is reported."""
    cells = draw_cells(effect, n, 3000, seed, **options)
    bins = Bins.of(
        Rooted(list("ABC"), cells["time"], PATHS.T[cells["branch"]], SEGMENTS, cells["branch"]), features.N_BINS
    )
    counts = bins.count(bins.locate(cells["branch"], cells["time"]), cells["sample"])
    rng = np.random.default_rng([seed, 2])
    level = np.arange(2 * n) // 2 if tested == "levels" else cells["treated"] * 1
    columns = rng.normal(size=(2 * n, 1)) if tested == "number" else level[:, None] == np.unique(level)
    covariates = rng.normal(size=(2 * n, int(tested == "covariate")))
    kept = np.setdiff1d(np.arange(2 * n), lost)
    contrasts = [(each, 0) for each in range(1, columns.shape[1])] or [(0, None)]
    found = compare(bins, counts[:, kept], Study.of(columns[kept], covariates[kept], cells["donor"][kept]), contrasts)

    def first(answer):
        return answer.joint_pvalue[0] if tested == "levels" else answer.pvalue[0, 0]

    odds = features.fates(bins, counts).values[0]
    step = found.step[0, 0]
    return {
        "fate": first(found.fate),
        "progression": first(found.progression),
        "abundance": np.nanmin(found.abundance.padj),
        "absence": found.absence.pvalue[0, 2],
        "t test": stats.ttest_ind(odds[:n], odds[n:]).pvalue,
        "located": bins.segment[step] == 1 and abs(bins.end[step] - BLOCK_TIME) < 1.5 * END.max() / features.N_BINS,
        "covered": found.fate.low[0, 0] <= (effect == "fate") <= found.fate.high[0, 0],
    }


def studies(effect, n_studies, **design):
    return pd.DataFrame([study(effect, seed, **design) for seed in range(n_studies)])


def percent(flags):
    return f"{100 * flags.mean():.1f}"


def main(n_studies=1000):
    tests = ["fate", "progression", "abundance", "absence"]
    row("Effect", *tests, "t test of the fork", "Interval covers", "Located", header=True)
    for effect in "fate", "block", "lost_branch":
        table = studies(effect, n_studies)
        located = percent(table["located"][table["progression"] < 0.05]) if effect == "block" else "–"
        row(effect, *(percent(table[test] < 0.05) for test in [*tests, "t test"]), percent(table["covered"]), located)
    row("No effect", *tests, header=True)
    for title, design in DESIGNS.items():
        table = studies("none", n_studies, **design)
        row(title, *(percent(table[test] < 0.05) for test in tests))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
