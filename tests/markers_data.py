"""Inputs of the marker tests and their benchmarks."""

import anndata as ad
import numpy as np
import pandas as pd
from helpers import DATA
from scipy import sparse, special
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA


def reference(name):
    return pd.read_csv(DATA / "markers" / f"{name}.csv.gz", index_col=0)


def annotated(counts, obs, genes=None):
    """Return log1p of counts per 10,000, with the counts as a layer."""
    counts = sparse.csr_matrix(counts, dtype=np.float64)
    values = counts.copy()
    values.data = np.log1p(1e4 * counts.data / np.repeat(np.asarray(counts.sum(axis=1)), np.diff(counts.indptr)))
    obs = obs if isinstance(obs, pd.DataFrame) else pd.DataFrame(obs).rename(index="c{}".format)
    var = pd.DataFrame(index=[f"g{gene}" for gene in range(counts.shape[1])] if genes is None else genes)
    return ad.AnnData(values, obs.astype({"group": "category"}), var, layers={"counts": counts})


def load(name):
    counts = reference(f"{name}_counts")
    return annotated(counts.to_numpy(), pd.read_csv(DATA / "markers" / f"{name}_obs.csv", index_col=0), counts.columns)


def umi_cells(
    sizes, n_genes=400, *, depth=1.0, donors=0, shared_donors=False, changed=0, level=-1.0, depth_sd=0.35, seed=0
):
    """Simulate groups "A", "B", ... of negative binomial UMI counts.

    A has `depth` times the depth of the others, and three times the expression of the first `changed` genes. Each
    group has its own `donors`, unless they are shared; a donor moves each gene's log mean with the sd 0.3.
    """
    rng = np.random.default_rng(seed)
    group = np.repeat(np.arange(len(sizes)), sizes)
    log_mean = rng.normal(level, 1.3, n_genes) + rng.normal(0, depth_sd, (len(group), 1))
    log_mean[group == 0] += np.log(depth) + np.log(3) * (np.arange(n_genes) < changed)
    obs = {"group": np.array([chr(65 + code) for code in group])}
    if donors:
        donor = np.arange(len(group)) % donors + (0 if shared_donors else group * donors)
        log_mean += rng.normal(0, 0.3, (donor.max() + 1, n_genes))[donor]
        obs["donor"] = np.char.add("d", donor.astype(str))
    theta = rng.uniform(1, 6, n_genes)
    return annotated(rng.poisson(rng.gamma(theta, np.exp(log_mean) / theta)), obs)


def cut(adata, n_clusters):
    """Set the groups to k-means clusters of the leading components."""
    points = PCA(20, random_state=0).fit_transform(adata.X.toarray())
    adata.obs["group"] = pd.Categorical(KMeans(n_clusters, n_init=1, random_state=0).fit_predict(points).astype(str))
    return adata


def read_counts_of(magnitudes, models, rng):
    """Draw counts from SCDE's error model; `models` has its five parameters for each cell."""
    success_intercept, success_slope, count_intercept, count_slope, theta = models.T[:, :, None]
    amplified = rng.poisson(rng.gamma(theta, np.exp(count_intercept + count_slope * magnitudes) / theta))
    succeeded = rng.random(amplified.shape) < special.expit(success_intercept + success_slope * magnitudes)
    return np.where(succeeded, amplified, rng.poisson(0.1, amplified.shape))


def read_cells(sizes, n_genes=300, *, depth=1.0, changed=0, depth_sd=0.35, seed=0):
    """Simulate two groups of read counts with drop-outs, with the options of `umi_cells`; the change is fourfold."""
    rng = np.random.default_rng(seed)
    first = np.repeat([True, False], sizes)
    magnitudes = rng.normal(3, 1.8, n_genes) + np.log(4) * np.outer(first, np.arange(n_genes) < changed)
    models = [-1.5, 0.9, 0, 1, 1.5] + rng.normal(size=(len(first), 5)) * [0.4, 0, depth_sd, 0, 0]
    models[first, 2] += np.log(depth)
    return annotated(read_counts_of(magnitudes, models, rng), {"group": np.where(first, "A", "B")})
