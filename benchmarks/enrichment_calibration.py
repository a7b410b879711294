"""How often null gene sets, independent or correlated, get p < 0.05; and the power for sets that do change.

Under SINCELL_SC_DATA it also tests Reactome's sets between random groups of real cells. Name tables to run only those.
"""

import sys
import warnings
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
from harness import row, shared
from markers_sets import CHANGED_KINDS, NULL_KINDS, cells_with_sets, forked_cells_with_sets

import sincell_sc as scs

N_SEEDS = 6
N_NULL_SEEDS = 14


def markers(sizes=(150, 150), **options):
    adata, sets = cells_with_sets(np.repeat([1.0, 0.0], sizes), **options)
    scs.tl.markers(adata, "group", groups="A", sample_key="donor" if "donors" in options else None, n_jobs=1)
    return adata, sets, "markers", "A"


def trends(**options):
    adata, sets = cells_with_sets(np.linspace(0, 1.5, 300), **options)
    scs.tl.trends(adata, pseudotime="signal", n_jobs=1)
    scs.tl.trend_test(adata, n_jobs=1)
    return adata, sets, "trends_association", None


def switches(**options):
    adata, sets = cells_with_sets(np.clip(np.linspace(-1, 2.5, 300), 0, 1.5), **options)
    adata.obs["time"] = np.arange(300)
    scs.tl.switches(adata, pseudotime="time", n_iter=0, n_jobs=1)
    return adata, sets, "switches", None


def fork_genes(**options):
    adata, sets = forked_cells_with_sets(**options)
    return adata, sets, "fork_genes", "A"


def nmf(**options):
    """Some genes must differ, or the groups would be cut along the null sets' own factors."""
    adata, sets = cells_with_sets(np.repeat([1.0, 0.0], 150), **options | {"background": 0.2})
    scs.tl.nmf(adata, k=2, n_runs=3, n_jobs=1)
    return adata, sets, "nmf", adata.obs["nmf"][adata.obs["group"] == "A"].mode()[0]


TABLES = {
    "Markers, 150 + 150 cells": markers,
    "Markers, 20 + 280 cells": partial(markers, (20, 280)),
    "Markers, 4 + 4 donors": partial(markers, donors=4),
    "Trends": trends,
    "Switches": switches,
    "Fork genes": fork_genes,
    "NMF": nmf,
}
NULLS = {"Switches": {"background": 0.2}}  # without genes that change, nothing would be a hit
BEST = {"max_padj": 1, "n_genes": 120}
TESTS = {"default": {}, "default, best 120 genes": BEST, "ora, best 120 genes": BEST | {"method": "ora"}}


def called(make, n_seeds, **options):
    """Return, for each test and kind of set, the share with p < 0.05."""
    tables = []
    for seed in range(n_seeds):
        adata, sets, key, group = make(seed=seed, **options)
        for name, test in TESTS.items():
            if key == "switches" and test:  # they list their hits themselves
                continue
            scs.tl.enrichment(adata, sets, direction="up", key=key, n_jobs=1, **test)
            table = scs.get.enrichment(adata, group, key=key)
            kind = table["gene_set"].str.split("/").str[0]
            tables.append(pd.DataFrame({"test": name, "kind": kind, "called": table["pvalue"] < 0.05}))
    return pd.concat(tables).pivot_table("called", "test", "kind")


def simulations():
    row("Table", "Test", *NULL_KINDS, *CHANGED_KINDS, header=True)
    for name, make in TABLES.items():
        if not sys.argv[1:] or name.split(",")[0] in sys.argv:
            level = called(make, N_NULL_SEEDS, **NULLS.get(name, {}))[list(NULL_KINDS)]
            power = called(make, N_SEEDS, n_null=25, n_changed=3, background=0.1)[list(CHANGED_KINDS)]
            for test in level.index:
                row(name, test, *map("{:.3f}".format, level.loc[test]), *map("{:.2f}".format, power.loc[test]))


def random_groups(adata, sets):
    row("Random groups of real cells, best 5% as hits", "Method", "p < 0.05", "p < 0.001", header=True)
    cases = {"correlated": {}, "correlated, hits alone": {"n_genes": adata.n_vars // 20}}
    cases["ora"] = cases["correlated, hits alone"] | {"method": "ora"}
    for n_groups in (2, 12):
        found = {name: [] for name in cases}
        for seed in range(N_SEEDS):
            adata.obs["random"] = pd.Categorical(np.random.default_rng(seed).integers(n_groups, size=adata.n_obs))
            scs.tl.markers(adata, "random", groups=["0", "1"], n_jobs=1)
            for name, options in cases.items():
                scs.tl.enrichment(adata, sets, max_padj=1 if options else 0.05, n_jobs=1, **options)
                found[name] += scs.get.enrichment(adata)["pvalue"].tolist()
        for name, pvalues in found.items():
            row(f"1 of {n_groups}", name, *(f"{np.mean(np.array(pvalues) < level):.4f}" for level in (0.05, 0.001)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    simulations()
    if (path := shared("data/real/b_and_nk.h5ad")) and (not sys.argv[1:] or "Real" in sys.argv):
        random_groups(ad.read_h5ad(path), shared("data/reactome.gmt"))
