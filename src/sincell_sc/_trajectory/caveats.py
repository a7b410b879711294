"""What else could explain each branch: one sample, depth, damage, doublets or the cell cycle."""

from __future__ import annotations

import numpy as np
import pandas as pd

_ONE_SAMPLE = 0.9  # of a branch's cells, if that sample has under half of the others
_FOLD = 2.0  # in the median genes detected, or the median mitochondrial share
_DOUBLETS = 0.2  # of a branch's cells; samples seldom have half as many
_PHASE_GAP = 1.5  # standard deviations of a phase's score


def branch_caveats(
    codes: np.ndarray, n_branches: int, quality: pd.DataFrame, doublets: np.ndarray | None, samples: np.ndarray | None
) -> pd.DataFrame:
    """Compare each branch's cells with all others. What could not be measured is NaN."""
    rows = []
    for branch in range(n_branches):
        inside = codes == branch
        row = dict.fromkeys(("top_sample_share", "depth_ratio", "mito_ratio", "doublet_share", "cycle_shift"), np.nan)
        found = []
        if inside.any() and doublets is not None:
            row["doublet_share"] = doublets[inside].mean()
        if inside.any() and not inside.all():
            own = quality[inside].median()
            others = quality[~inside].median()
            for column, name in {"n_genes": "depth_ratio", "mito": "mito_ratio"}.items():
                if column in quality and others[column] > 0:
                    row[name] = own[column] / others[column]
            if "S_score" in quality:
                row["cycle_shift"] = (own - others)[["S_score", "G2M_score"]].max()
            if samples is not None:
                top = np.bincount(samples[inside]).argmax()
                row["top_sample_share"] = np.mean(samples[inside] == top)
                found += ["one sample"] * bool(
                    row["top_sample_share"] >= _ONE_SAMPLE and np.mean(samples[~inside] == top) < 0.5
                )
        flags = {
            "depth": row["depth_ratio"] <= 1 / _FOLD or row["depth_ratio"] >= _FOLD,
            "mitochondrial share": row["mito_ratio"] >= _FOLD,
            "doublets": row["doublet_share"] >= _DOUBLETS,
            "cell cycle": row["cycle_shift"] >= _PHASE_GAP,
        }
        rows.append({"caveat": ", ".join(found + [name for name, raised in flags.items() if raised]), **row})
    return pd.DataFrame(rows)
