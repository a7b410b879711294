"""Score `pp.integrate`, and Harmony, Scanorama and scranpy where installed, on batches with known cell types."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
from harness import has_module, row, simulated
from helpers import DATA

import sincell_sc as scs

N_SETS = 5


def reference():
    """The simulation of the tests: three shared types, and one in the second batch only."""
    counts, obs = (pd.read_csv(DATA / "workflow" / f"batches_{n}", index_col=0) for n in ("counts.csv.gz", "obs.csv"))
    adata = ad.AnnData(np.log1p(counts.div(counts.sum(axis=1), axis=0) * 1e4), obs=obs)
    adata.obsm["Seurat 4.3 CCA, 20 PCs"] = pd.read_csv(DATA / "workflow/cca_pcs.csv.gz", index_col=0).to_numpy()
    return adata


def with_private_types(seed, n_batches, noise):
    """Five types, of which the first two occur in one batch each."""
    adata = simulated("clusters", n_cells=600 * n_batches, n_batches=n_batches, noise=noise, rng=seed)
    label, batch = (adata.obs[name].cat.codes for name in ("true_cluster", "batch"))
    adata.obs["label"] = label
    return adata[(label > 1) | (label == batch)].copy()


def scores(adata):
    scs.pp.reduce(adata, n_comps=30, scale=False, key_added="pca")
    points, batch = adata.obsm["X_pca"], adata.obs["batch"].to_numpy(str)
    for method in ("mnn", "cca"):
        scs.pp.integrate(adata, "batch", method=method, key_added=method)
    if has_module("scranpy"):
        import scranpy

        adata.obsm["scranpy"] = scranpy.correct_mnn(points.T, batch.tolist())["corrected"].T
    if has_module("harmonypy"):
        import harmonypy

        adata.obsm["harmonypy"] = harmonypy.run_harmony(points, adata.obs, "batch", verbose=False).Z_corr
    if has_module("scanorama"):
        import scanorama

        parts = scanorama.assemble([points[batch == name] for name in np.unique(batch)], verbose=0)
        adata.obsm["scanorama"] = np.vstack(parts)[np.argsort(np.argsort(batch, kind="stable"))]
    return scs.get.integration_quality(adata, "batch", list(adata.obsm), label_key="label")


def show(title, tables):
    row(title, "Mixing", "Preservation", "Purity, shared", "Purity, private", header=True)
    for name, values in (sum(tables) / len(tables)).iterrows():
        row(name.removeprefix("X_").replace("pca", "uncorrected"), *(f"{value:.2f}" for value in values))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The batches")
    show("One private type", [scores(reference())])
    for n_batches, noise in [(2, "low"), (4, "low"), (2, "high")]:
        sets = (with_private_types(seed, n_batches, noise) for seed in range(N_SETS))
        show(f"Two private types, {n_batches} batches, {noise} noise", [scores(adata) for adata in sets])
