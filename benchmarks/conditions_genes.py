"""Calibration and power of `trend_test(..., "condition")` with samples as the replicates.

Usage: conditions_genes.py [studies for each row]
"""

import sys
import warnings
from itertools import combinations

import anndata as ad
import pandas as pd
from harness import row, shared
from simulate_conditions import simulate

import sincell_sc as scs

DESIGNS = {
    "3 against 3": {},
    "2 against 2": {"n_samples_per_group": 2},
    "3 pairs": {"paired": True},
    "Doubled spread": {"variation": 2},
}


def fitted(seed, **design):
    adata = simulate("genes", seed=seed, **design)[0]
    scs.tl.trends(
        adata, pseudotime="true_lineage_time", weights="true_lineage_weights", condition="condition", n_jobs=1
    )
    return adata


def tested(adata):
    scs.tl.trend_test(adata, "condition", sample_key="donor", n_jobs=1)
    return scs.get.trend_test(adata, "condition").join(adata.var["true_change"], on="gene")


def summary(tables):
    table = pd.concat(tables)
    null = table[table["true_change"] == "none"]
    found = table[(table["padj"] <= 0.05) & (table["true_change"] != "none")]
    false = pd.Series([(each["true_change"][each["padj"] <= 0.05] == "none").mean() for each in tables]).fillna(0)
    power = (table["padj"] <= 0.05).groupby(table["true_change"], observed=True).mean()
    right = (
        (found["change"].astype(str) == found["true_change"])
        .groupby(found["true_change"].astype(str), observed=True)
        .mean()
    )
    shares = [
        (null["pvalue"] < 0.05).mean(),
        false.mean(),
        power["level"],
        power["shape"],
        right.get("level", float("nan")),
        right.get("shape", float("nan")),
    ]
    return [f"{100 * share:.1f}" for share in shares]


def real_null(path):
    """Split six donors of cycling cells into halves in every way."""
    adata = ad.read_h5ad(path)
    pvalues = []
    for others in combinations(range(1, 6), 2):
        adata.obs["half"] = adata.obs["sample"].cat.codes.isin([0, *others])
        scs.tl.trends(adata, pseudotime="angle", condition="half", layer="counts", mask_var=None, n_jobs=1)
        scs.tl.trend_test(adata, "condition", sample_key="sample", n_jobs=1)
        pvalues.append(scs.get.trend_test(adata, "condition")["pvalue"].dropna())
    return f"{100 * (pd.concat(pvalues) < 0.05).mean():.1f}"


def main(n_studies=12):
    warnings.simplefilter("ignore")
    row("Design", "Null p < 0.05", "FDR", "Level found", "Shape found", "Named level", "Named shape", header=True)
    for title, design in DESIGNS.items():
        row(title, *summary([tested(fitted(seed, **design)) for seed in range(100, 100 + n_studies)]))
    if path := shared("data/real/fucci_ipsc.h5ad"):
        row("Real donors, split at random", real_null(path), *"–" * 5)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
