"""How often the choice of K is right on simulations, and what the consensus scores say where there are no groups.

Under SINCELL_SC_DATA it also reports the choice on Ting's cells, on wells that hold one RNA mixture, and on cells
of known types.
"""

import anndata as ad
import numpy as np
import pandas as pd
from harness import log_normalize, row, shared, simulated

import sincell_sc as scs
from sincell_sc._cluster.overlap import adjusted_rand_index

N_SEEDS = 5
SIZE = {"n_cells": 300, "n_genes": 400}
CASES = {
    "No groups": (1, {}),
    "No groups, sparse": (1, {"mean_count": 0.3}),
    "No groups, high noise with 3 gene modules": (1, {"noise": "high"}),
    "3 groups": (3, {}),
    "6 groups": (6, {}),
    "3 groups, one of 5%": (3, {"shares": [0.6, 0.35, 0.05]}),
    "3 groups, sparse": (3, {"mean_count": 0.3}),
    "4 groups, high noise": (4, {"noise": "high"}),
}


def rand_index(first, second):
    return adjusted_rand_index(pd.crosstab(first, second).to_numpy())


def simulations():
    row("Data", "K chosen", "Rand index", "Cophenetic", "Support", header=True)
    for name, (k, options) in CASES.items():
        chosen, scores = [], []
        for seed in range(N_SEEDS):
            adata = simulated("clusters" if k > 1 else "none", n_clusters=k, rng=seed, **SIZE, **options)
            scs.tl.nmf(adata, n_runs=1, n_jobs=1)
            chosen.append(str(scs.get.nmf(adata).attrs["chosen_k"]))
            scs.tl.nmf(adata, k=max(k, 2), n_jobs=1)
            agreement = rand_index(adata.obs["nmf"], adata.obs["true_cluster"]) if k > 1 else np.nan
            scores.append([agreement, *scs.get.nmf(adata).loc[0, ["cophenetic", "support"]]])
        row(name, " ".join(chosen), *(f"{mean:.2f}".replace("nan", "") for mean in np.mean(scores, 0)))


def real_data():
    sets = {"Myoblasts, 2,000 genes": (scs.datasets.myoblasts(), "hours")}
    if path := shared("data/ting_ctc.h5ad"):
        ting = ad.read_h5ad(path)
        sets["Ting, SAKE's 5,000 genes"] = ting[:, ting.var["sake_top5000"]].copy(), "sake_group"
    if path := shared("data/accuracy/real_null_one_mixture.h5ad"):
        wells = ad.read_h5ad(path)
        sets["One RNA mixture at several amounts, log values"] = log_normalize(wells.copy()), None
        sets["The same, counts"] = wells, None
    for name in ("pancreas", "pbmc_sorted", "pbmc68k", "fetal_liver_types"):
        if path := shared(f"data/real/{name}.h5ad"):
            sets[name] = ad.read_h5ad(path), "group"
    row("Data", "K chosen", "Groups", "Smallest", "Support", "Rand index", "Top genes", header=True)
    for name, (adata, known) in sets.items():
        scs.tl.nmf(adata, n_jobs=1)
        table = scs.get.nmf(adata)
        sizes = adata.obs["nmf"].value_counts()
        top = scs.get.nmf_genes(adata, n_genes=2).groupby("group", observed=True)["gene"].agg(" ".join)
        agreement = f"{rand_index(adata.obs['nmf'], adata.obs[known]):.2f} with `{known}`" if known else ""
        row(
            name,
            table.attrs["chosen_k"],
            len(sizes),
            sizes.min(),
            f"{table['support'][table['chosen']].item():.2f}".replace("nan", ""),
            agreement,
            "; ".join(top),
        )


if __name__ == "__main__":
    simulations()
    real_data()
