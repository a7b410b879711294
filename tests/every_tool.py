"""Every tool on one small data set, and the calls that read or draw each result.

`python tests/every_tool.py PATH` saves the results. tests/data/releases/ keeps one such file for each stored format;
those files are never made again, since later releases must open them as they are.
"""

import sys

import numpy as np
from helpers import log_normalize

import sincell_sc as scs

#: The arguments of those `get` and `pl` functions that need some.
ARGUMENTS = {
    "cell_scatter": ("c0", "c1"),
    "cluster_table": ("true_branch",),
    "fate_groups": ("true_branch",),
    "integration_quality": ("batch",),
    "trend_cells": ("g0",),
    "trends": (["g0", "g1"],),
}


def with_every_result():
    adata = scs.datasets.simulate(
        "fork", n_cells=150, n_genes=120, n_batches=2, batch_effect=0.1, mean_count=8, sparse=True
    )
    scs.pp.flag_outliers(adata)
    scs.pp.metadata_pca(adata, ["true_time", "true_position", "true_edge"])
    scs.pp.normalize(adata, "rpm", key_added="rpm")
    log_normalize(adata)
    scs.pp.declare(adata, "log")
    scs.pp.top_genes(adata, 100)
    scs.pp.distances(adata, "pearson")
    scs.pp.reduce(adata, n_comps=6, scale=False)
    scs.pp.integrate(adata, "batch")
    scs.pp.snn(adata)

    sets = {name: list(genes) for name, genes in adata.var_names.groupby(adata.var["program"]).items()}
    scs.tl.hierarchy(adata)
    scs.tl.hierarchy(adata, method="sst", cluster="mutual_knn", key_added="sst")
    scs.tl.compare_hierarchies(adata)
    for method in ("genes", "cells", "replicates"):
        scs.tl.support(adata, method=method, n_iter=4)
    scs.tl.gene_set_association(adata, sets, min_size=5, n_iter=19, max_iter=19, key="sst")
    scs.tl.structure(adata, n_iter=19)
    scs.tl.branches(adata, groupby="true_branch", n_iter=10)
    scs.tl.pseudotime(adata, adata.uns["root_cell"])
    scs.tl.fates(adata)
    scs.tl.fork_genes(adata)

    adata.obs["stage"] = adata.obs["true_branch"].astype(str) + np.where(adata.obs["true_position"] < 0.5, "a", "b")
    scs.tl.lineages(adata, "stage", start="b0a", use_rep="X_sincell_pca", n_iter=5)
    scs.tl.trends(adata, n_folds=3, mask_var=None)
    scs.tl.trend_test(adata, "association")
    scs.tl.trend_knots(adata, n_knots=[3, 4], n_genes=20)
    scs.tl.trend_clusters(adata, n_iter=10)
    adata.obs["mouse"] = [f"m{cell % 4}" for cell in range(adata.n_obs)]
    adata.obs["genotype"] = np.where(adata.obs["mouse"] < "m2", "WT", "KO")
    scs.tl.conditions(adata, "genotype", sample_key="mouse")
    scs.tl.switches(adata, n_iter=5)
    scs.tl.markers(adata, "true_branch")
    scs.tl.enrichment(adata, sets)
    scs.tl.cluster(adata, method="kmeans", k=[2, 3], n_iter=5)
    scs.tl.nmf(adata, k=[2, 3], n_runs=4)
    scs.tl.gene_network(adata, threshold=0.4)
    return adata


def call(namespace, name, adata):
    return getattr(namespace, name)(adata, *ARGUMENTS.get(name, ()))


if __name__ == "__main__":
    scs.io.write(with_every_result(), sys.argv[1], compression="gzip")
