"""Size and power of `tl.gene_set_association`. Run `python benchmarks/gene_sets_calibration.py [STUDY ...]`."""

import sys

import anndata as ad
import numpy as np
import scanpy as sc
from harness import row, simulated

import sincell_sc as scs

N_SETS = 500
SIZES = 20, 60
TOP_SHARE = 0.2
RECIPES = {"ICA and MST": {"method": "mst", "reduction": "ica"}, "default": {}}
POWER_COLUMNS = "Recipe", "Drivers", "Sets", "Planted", "Found at FDR 0.05", "False discoveries", "Draws a set"


def data_sets():
    late = scs.datasets.myoblasts()
    late = late[late.obs["hours"] == "72"].copy()
    scs.tl.hierarchy(late, method="mst", reduction="ica")
    yield "myoblasts at 72 h, ICA and MST", late
    fork = simulated("fork", n_cells=80, n_genes=1500)
    scs.tl.hierarchy(fork)
    yield "simulated fork, default recipe", fork
    tree = simulated("tree", n_cells=2000, n_genes=1500, noise="high")
    scs.tl.hierarchy(tree)
    yield "noisy simulated tree, default recipe", tree
    cells = scs.datasets.myoblasts()
    scs.tl.hierarchy(cells)
    yield "myoblasts, default recipe", cells


def gene_pools(adata):
    """Yield the genes that sets are drawn from: none of the pools knows more of the hierarchy than their moments do."""
    genes = adata.var_names[adata.var["hierarchy_genes"] & (np.ptp(adata.X, axis=0) > 0)]
    values, n_top = adata[:, genes].X, int(TOP_SHARE * len(genes))
    yield "all genes", genes
    yield "highest mean", genes[np.argsort(-values.mean(axis=0))[:n_top]]
    yield "highest variance", genes[np.argsort(-values.var(axis=0))[:n_top]]
    yield "highest variance over mean", genes[np.argsort(-values.var(axis=0) / values.mean(axis=0))[:n_top]]
    chosen = sc.pp.highly_variable_genes(adata[:, genes].copy(), n_top_genes=n_top, inplace=False)
    yield "scanpy's highly variable", genes[chosen["highly_variable"].to_numpy()]


def random_sets(genes, n_sets, rng):
    return {f"random{i}": rng.choice(genes, rng.integers(*SIZES), replace=False) for i in range(n_sets)}


def size():
    row("Data", "Sets drawn from", "Matched: p ≤ 0.05", "p ≤ 0.01", "Random: p ≤ 0.05", "p ≤ 0.01", header=True)
    for name, adata in data_sets():
        for pool, genes in gene_pools(adata):
            sets, rates = random_sets(genes, N_SETS, np.random.default_rng(0)), []
            for null in ("matched", "random"):
                scs.tl.gene_set_association(adata, sets, null=null, min_size=10, n_iter=100, max_iter=100)
                pvalue = scs.get.gene_set_association(adata)["pvalue"]
                rates += [f"{(pvalue <= level).mean():.3f}" for level in (0.05, 0.01)]
            row(name, pool, *rates)


def with_decoys(n_kept, recipe, rng):
    """Return a fork and its drivers. The other drivers are shuffled over the cells: as variable, but of no use."""
    adata = simulated("fork", n_cells=150, n_genes=1500)
    drivers = rng.permutation(np.flatnonzero(adata.var["program"] != "none"))
    adata.X[:, drivers[n_kept:]] = rng.permuted(adata.X[:, drivers[n_kept:]], axis=0)
    scs.tl.hierarchy(adata, **recipe)
    return adata, adata.var_names[drivers[:n_kept]]


def plant(recipe, name, adata, drivers, n_sets, n_planted, rng):
    sets = random_sets(adata.var_names, n_sets - n_planted, rng)
    sets |= {f"planted{i}": rng.choice(drivers, SIZES[1], replace=False) for i in range(n_planted)}
    scs.tl.gene_set_association(adata, sets, min_size=10)
    table = scs.get.gene_set_association(adata)
    found = table.index[table["padj"] <= 0.05].str.startswith("planted")
    row(recipe, name, f"{n_sets:,}", n_planted, found.sum(), (~found).sum(), table.attrs["total_draws"] / n_sets)


def power():
    row(*POWER_COLUMNS, header=True)
    for recipe, options in RECIPES.items():
        for n_drivers in (120, 450):
            rng = np.random.default_rng(0)
            plant(recipe, f"{n_drivers} of 450 variable genes", *with_decoys(n_drivers, options, rng), 200, 10, rng)


def statistics():
    """Sets in which only some genes are drivers, tested against the default hierarchy by either statistic."""
    row("Drivers among a set's 40 genes", "Recovery: p ≤ 0.05", "Similarity: p ≤ 0.05", header=True)
    rng = np.random.default_rng(0)
    adata, drivers = with_decoys(120, {}, rng)
    others = adata.var_names.difference(drivers)
    for n_drivers in (8, 16):
        sets = {
            str(i): [*rng.choice(drivers, n_drivers, replace=False), *rng.choice(others, 40 - n_drivers, replace=False)]
            for i in range(30)
        }
        rates = []
        for statistic in ("recovery", "similarity"):
            scs.tl.gene_set_association(adata, sets, statistic=statistic, min_size=10, n_iter=19, max_iter=19)
            rates.append((scs.get.gene_set_association(adata)["pvalue"] <= 0.05).mean())
        row(n_drivers, *rates)


def reach():
    """One clear set among 2,000: its 60 genes follow a curve, and all others are as variable but shuffled."""
    rng = np.random.default_rng(0)
    values = rng.normal(5, 0.4, (40, 1000)) + np.sin(4 * rng.random((40, 1)) + rng.uniform(0, 2 * np.pi, 1000))
    values[:, SIZES[1] :] = rng.permuted(values[:, SIZES[1] :], axis=0)
    adata = ad.AnnData(values)
    row(*POWER_COLUMNS, header=True)
    for recipe, options in RECIPES.items():
        scs.tl.hierarchy(adata, **options)
        plant(recipe, "60 of 1,000 equally variable genes", adata, adata.var_names[: SIZES[1]], 2000, 1, rng)


if __name__ == "__main__":
    studies = {"size": size, "power": power, "reach": reach, "statistics": statistics}
    for study in sys.argv[1:] or studies:
        studies[study]()
