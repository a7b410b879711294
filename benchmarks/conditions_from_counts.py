"""The tests of conditions on a tree that is inferred from counts, with and without merging the samples.

Usage: conditions_from_counts.py [studies for each effect]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import log_normalize, row
from simulate_conditions import simulate

import sincell_sc as scs
from sincell_sc._lineages.stored.rooted import read_rooted

EFFECTS = ["none", "fate", "block", "lost_branch"]
N_GENES = 1000
N_RESAMPLES = 8  # fewer than by default, to afford more studies


def infer(adata, batch_key):
    scs.tl.hierarchy(adata, batch_key=batch_key, n_jobs=1)
    scs.tl.pseudotime(adata, adata.obs["true_time"].idxmin(), n_iter=N_RESAMPLES, n_jobs=1)
    return read_rooted(adata, None).tree


def true_names(adata, tree):
    """Name each segment's label by the commonest true branch of its cells."""
    branch = adata.obs["true_branch"]
    return {tree.label(each): branch[tree.segment == each].mode()[0] for each in np.unique(tree.segment) if each >= 0}


def is_right(tree, names):
    edges = [
        (names.get(tree.label(each.parent)), names.get(tree.label(number)))
        for number, each in enumerate(tree.segments)
        if each.parent >= 0
    ]
    return len(tree.segments) == 5 and set(edges) == {("trunk", "A"), ("trunk", "BC"), ("BC", "B"), ("BC", "C")}


def pvalues(adata, names, **trajectory):
    """Return the p-values of the first fork, of lineage A and of branch C; NaN if the tree lacks them."""
    scs.tl.conditions(adata, "condition", sample_key="sample", **trajectory)
    found = {}
    for test, column, wanted in [
        ("fate", "fate", ["A", "BC"]),
        ("progression", "lineage", ["A"]),
        ("absence", "branch", ["C"]),
    ]:
        table = scs.get.conditions(adata, test)
        own = table["pvalue"][table[column].astype(object).map(names).isin(wanted)]
        found[test] = own.iloc[0] if len(own) else np.nan
    return found


def study(effect, seed, batch_key):
    adata = log_normalize(simulate(effect, n_genes=N_GENES, seed=seed)[0])
    if batch_key == "truth":
        given = {"pseudotime": "true_time", "weights": "true_lineage_weights"}
        return {"right": True, **pvalues(adata, {"1": "A", "2": "B", "3": "C"}, **given)}
    tree = infer(adata, batch_key)
    names = true_names(adata, tree)
    return {"right": is_right(tree, names), **pvalues(adata, names)}


def main(n_studies=20):
    warnings.simplefilter("ignore")
    row("Placement", "Effect", "Right tree", "Fate", "Progression", "Absence", header=True)
    for title, batch_key in {"True": "truth", '`batch_key="sample"`': "sample", "No `batch_key`": None}.items():
        for number, effect in enumerate(EFFECTS):
            table = pd.DataFrame([study(effect, 1000 * number + seed, batch_key) for seed in range(n_studies)])
            rates = [table["right"], *(table[test] < 0.05 for test in ("fate", "progression", "absence"))]
            row(title, effect, *(f"{100 * each.mean():.0f}" for each in rates))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
