"""Inputs for the tests and the calibration of trends."""

import anndata as ad
import numpy as np
import pandas as pd
from helpers import log_normalize

import sincell_sc as scs
from sincell_sc._cluster.kmeans import kmeans

GIVEN = {"pseudotime": "time", "weights": "lineage", "offset": "offset"}


def cells(n_cells=400, n_lineages=2, depth_sd=0.5, seed=0):
    """Return cells with an even pseudotime, a lineage, a log depth, a condition, a sample within it and a batch."""
    rng = np.random.default_rng([seed, 1])
    sample = rng.integers(6, size=n_cells)
    columns = {
        "time": rng.random(n_cells),
        "lineage": 1 + np.arange(n_cells) % n_lineages,
        "offset": rng.normal(0, depth_sd, n_cells),
        "condition": np.where(sample < 3, "control", "treated"),
        "sample": sample.astype(str),
        "batch": rng.choice(["a", "b", "c"], n_cells),
    }
    return pd.DataFrame(columns).rename(index=str)


def counts(obs, log_mean, theta=4.0, seed=0):
    """Return negative binomial counts. `log_mean` is cells x genes, or one level a gene."""
    mean = np.exp(obs["offset"].to_numpy()[:, None] + log_mean)
    values = np.random.default_rng([seed, 2]).negative_binomial(theta, theta / (theta + mean)).astype(np.float32)
    return ad.AnnData(values, obs=obs.copy(), var=pd.DataFrame(index=[f"g{gene}" for gene in range(mean.shape[1])]))


def noise(n_cells=600, n_genes=300, mean=1.0, depth_sd=0.5, theta=2.0, seed=0):
    """Return log-normalised cells that differ in depth alone."""
    levels = np.random.default_rng([seed, 3]).normal(np.log(mean) - 0.5, 1, n_genes)
    adata = log_normalize(counts(cells(n_cells, depth_sd=depth_sd, seed=seed), levels, theta, seed))
    adata.uns["root_cell"] = "0"
    return adata


def infer_lineages(adata, n_clusters=5, seed=0):
    """Store a PCA as scanpy would, clusters on it, and lineages from the cluster of the root cell."""
    centred = adata.X - adata.X.mean(axis=0, dtype=np.float64)
    adata.varm["PCs"] = np.linalg.eigh(centred.T @ centred)[1][:, :-11:-1].copy()
    adata.obsm["X_pca"] = centred @ adata.varm["PCs"]
    adata.obs["cluster"] = kmeans(adata.obsm["X_pca"], n_clusters, np.random.default_rng(seed), n_starts=3)[0].astype(
        str
    )
    scs.tl.lineages(adata, "cluster", start=adata.obs["cluster"][adata.uns["root_cell"]], n_iter=0)
    return adata


def infer_pseudotime(adata, seed=0):
    """Store a hierarchy, and a pseudotime from the root cell."""
    scs.tl.hierarchy(adata, rng=seed)
    scs.tl.pseudotime(adata, adata.uns["root_cell"], n_iter=0)
    return adata


def run_test(adata, test="association", part="global", **options):
    """Run a test, and return its table in the order of the genes. Without samples, cells are the replicates."""
    options.setdefault("replicates", "samples" if options.get("sample_key") else "cells")
    scs.tl.trend_test(adata, test, **options)
    return scs.get.trend_test(adata, test, part=part).set_index("gene").loc[scs.get.trend_fits(adata)["gene"]]
