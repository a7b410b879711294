"""The share of null genes, and of null gene sets, with p < 0.05; and the power for changed genes.

Name methods as arguments to run only those.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from harness import has_module, row
from markers_data import annotated, cut, read_cells, umi_cells
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

import sincell_sc as scs

N_GENES, N_SEEDS, N_CHANGED = 1000, 10, 50

CELL_TESTS = {
    "hurdle (default)": {},
    "hurdle, cdr=False": {"cdr": False},
    **{
        method: {"method": method}
        for method in ("wilcoxon", "t", "bimod", "tobit", "logreg_lrt", "poisson", "negbinom")
    },
    "deseq2": {"method": "deseq2"},
    "scde": {"method": "scde"},
    "scde, n_iter=0": {"method": "scde", "n_iter": 0},
}


def clustered(adata):
    """Cut noise in two. Its cells are equally deep: else the cut follows the depth, which the default adjusts for."""
    points = PCA(10, random_state=0).fit_transform(adata.X.toarray())
    adata.obs["group"] = pd.Categorical.from_codes(KMeans(2, random_state=0).fit_predict(points), ["A", "B"])
    return adata


CELL_CASES = {
    "Random groups": lambda draw: draw([200, 200]),
    "Depth 2:1": lambda draw: draw([200, 200], depth=2),
    "5 cells": lambda draw: draw([5, 395]),
    "Donors": lambda draw: draw([200, 200], donors=4),
    "Clustered noise": lambda draw: clustered(draw([200, 200], depth_sd=0)),
    "Power": lambda draw: draw([30, 30], changed=N_CHANGED),
}
SAMPLE_CASES = {
    "4 + 4 donors": lambda draw: draw([200, 200], donors=4),
    "Depth 2:1": lambda draw: draw([200, 200], donors=4, depth=2),
    "2 + 2 donors": lambda draw: draw([200, 200], donors=2),
    "Rare group, paired": lambda draw: draw([30, 1000], donors=6, shared_donors=True),
    "Power": lambda draw: draw([200, 200], donors=4, changed=N_CHANGED),
}


def called(name, case, options):
    """Return the share with p < 0.05 among the genes that 10% of the cells detect, and among all."""
    on_reads, slow = options.get("method") == "scde", options.get("method") in {"scde", "deseq2"}
    if (on_reads and name == "Donors") or (options.get("method") == "deseq2" and not has_module("pydeseq2")):
        return ""
    hits, common = [], []
    for seed in range(2 if slow else N_SEEDS):
        simulate, n_genes = read_cells if on_reads else umi_cells, N_GENES // 2 if slow else N_GENES
        adata = case(lambda sizes, f=simulate, n=n_genes, seed=seed, **how: f(sizes, n, seed=seed, **how))
        scs.tl.markers(adata, "group", groups="A", n_jobs=1, **options)
        genes = slice(N_CHANGED if name == "Power" else None)
        hits += list(scs.get.markers(adata).set_index("gene")["pvalue"][adata.var_names][genes] < 0.05)
        common += list(adata.X.getnnz(axis=0)[genes] >= 0.1 * adata.n_obs)
    share = np.mean(np.array(hits)[common])
    return f"{share:.2f}" if name == "Power" else f"{share:.3f} ({np.mean(hits):.3f})"


def table(title, tests, cases):
    row(title, *cases, header=True)
    for name, options in tests.items():
        if not sys.argv[1:] or options.get("method", "hurdle") in sys.argv:
            row(name, *(called(*case, options) for case in cases.items()))


def simulated(topology, n_cells, seed, **options):
    adata = scs.datasets.simulate(topology, n_cells=n_cells, n_genes=600, rng=seed, **options)
    return annotated(adata.X, adata.obs.assign(group="all"))


def significant(adata, groupby, *, clustered):
    scs.tl.markers(adata, groupby, clustered=clustered, n_jobs=1)
    return scs.get.markers(adata, max_padj=0.05)


def clusters():
    """One population cut by k-means or Leiden; and how many of their markers true groups keep."""
    row("One population", "Genes called, `clustered=False`", "Runs with at most 2, `clustered=True`", header=True)
    for topology, noise in (("none", "low"), ("cloud", "low"), ("cloud", "high")):
        counts = []
        for seed in range(6 * N_SEEDS):
            adata = cut(simulated(topology, (150, 500, 1500)[seed % 3], seed, noise=noise), (2, 4, 4, 8, 4)[seed % 5])
            groupby = "group" if seed % 5 < 4 else "cluster"
            if groupby == "cluster":
                scs.tl.cluster(adata, resolution=1, n_iter=0, n_jobs=1)
            if adata.obs[groupby].value_counts().max() > adata.n_obs - 3:
                continue  # only an outlier was cut off
            counts.append([significant(adata, groupby, clustered=way)["gene"].nunique() for way in (False, True)])
        nominal, valid = np.transpose(counts)
        row(f"{topology}, {noise} noise", f"{np.median(nominal):.0f}", f"{(valid <= 2).sum()} of {len(valid)}")
    row("True groups", "Markers kept, 300 cells", "1,500 cells", header=True)
    for topology, groupby in (("clusters", "true_cluster"), ("fork", "true_branch")):
        for noise in ("low", "high"):
            kept = []
            for n_cells in (300, 1500):
                sets = [simulated(topology, n_cells, seed, noise=noise) for seed in range(N_SEEDS)]
                found = [sum(len(significant(each, groupby, clustered=way)) for each in sets) for way in (False, True)]
                kept.append(f"{found[1] / found[0]:.0%}")
            row(f"{topology}, {noise} noise", *kept)


def set_tests():
    """Random sets; and sets whose genes share a factor that is unrelated to the groups."""
    shares = []
    for seed in range(3 * N_SEEDS):
        rng, plain = np.random.default_rng(seed), umi_cells([150, 150], 800, level=0.5, seed=seed)
        kept = np.ones(plain.shape)
        kept[:, :400] = np.repeat(rng.uniform(0.2, 1, (plain.n_obs, 20)), 20, axis=1)
        adata = annotated(rng.binomial(plain.layers["counts"].toarray().astype(int), kept), plain.obs)
        sets = {f"random {index}": rng.choice(adata.var_names[400:], 20, replace=False) for index in range(20)}
        sets |= {f"shared {index}": adata.var_names[20 * index : 20 * index + 20] for index in range(20)}
        scs.tl.markers(adata, "group", groups="A", n_jobs=1)
        for method, hits in (("ora", {"max_padj": 1, "n_genes": 80}), ("bootstrap", {})):
            scs.tl.enrichment(adata, sets, method=method, n_jobs=1, **hits)
            found = scs.get.enrichment(adata)
            shares.append(
                pd.DataFrame({"method": method, "kind": found["gene_set"].str[:6], "hit": found["pvalue"] < 0.05})
            )
    row("Set test", "Random sets", "Sets of correlated genes", header=True)
    for method, share in pd.concat(shares).pivot_table("hit", "method", "kind").iterrows():
        row(method, f"{share['random']:.3f}", f"{share['shared']:.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table("Cells", CELL_TESTS, CELL_CASES)
    table("Samples", {method: {"method": method, "sample_key": "donor"} for method in ("t", "deseq2")}, SAMPLE_CASES)
    if not sys.argv[1:] or "clusters" in sys.argv:
        clusters()
    if not sys.argv[1:] or "sets" in sys.argv:
        set_tests()
