"""How well each ranking of `pp.top_genes` finds planted genes, and the residuals of counts with no structure."""

import warnings

import anndata as ad
import numpy as np
from harness import log_normalize, row, simulated
from scipy import sparse

import sincell_sc as scs

SEEDS = range(5)


def small_group(seed):
    """1,000 sparse genes, of which 20 mark one cell in thirty."""
    rng = np.random.default_rng(seed)
    means = np.outer(rng.lognormal(0, 0.3, 900), rng.lognormal(-1.5, 1.3, 1000))
    means[:, -20:] = 0.02
    means[:30, -20:] = 5
    return log_normalize(ad.AnnData(sparse.csr_matrix(rng.poisson(means), dtype=np.float32)))


def chosen(adata, n_genes, by):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The cut at")
        scs.pp.top_genes(adata, n_genes, by=by)
    return adata.var["highly_variable"].to_numpy()


def rankings():
    groups = [small_group(seed) for seed in SEEDS]
    forks = [simulated("fork", noise="high", n_cells=500, n_genes=2000, rng=seed) for seed in SEEDS]
    row("Ranking", "Markers of a small group in the top 100", "Programme genes among the top 400", header=True)
    for by in ("excess_variance", "variance", "mad"):
        found = np.mean([chosen(adata, 100, by)[-20:] for adata in groups])
        planted = np.mean(
            [(each.var["program"] != each.var["program"].mode()[0])[chosen(each, 400, by)] for each in forks]
        )
        row(by, f"{found:.0%}", f"{planted:.0%}")


def residuals():
    rng = np.random.default_rng(0)
    means = np.outer(rng.lognormal(0, 0.5, 2000), rng.lognormal(0, 1.2, 1000))
    adata = ad.AnnData(rng.poisson(means * rng.gamma(5, 1 / 5, means.shape)))
    depth = np.log(adata.X.sum(axis=1))
    row("Method", "Median variance", "Mean absolute correlation with log depth", "Median theta (true: 5)", header=True)
    for method in ("sctransform", "negbinom", "poisson"):
        scs.pp.normalize(adata, method)
        theta = float(adata.var["normalize_theta"].median()) if method != "poisson" else ""
        row(method, float(np.median(adata.X.var(axis=0))), np.abs(np.corrcoef(depth, adata.X.T)[0, 1:]).mean(), theta)


if __name__ == "__main__":
    rankings()
    residuals()
