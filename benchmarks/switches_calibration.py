"""The error and coverage of switch times, false switches, and the time taken. Name tables to run only those.

Under SINCELL_SC_DATA it also counts the switches of real genes along a shuffled order.
"""

import sys
import time
import warnings

import anndata as ad
import numpy as np
import pandas as pd
from harness import row, shared
from scipy import sparse
from simulate_fates import simulate
from switches_data import against_truth, switching_cells

import sincell_sc as scs

SEEDS = (21, 22, 23, 24)
SETTINGS = (("primed", 300), ("primed", 1500), ("primed", 10_000), ("two_forks", 1500), ("shallow", 1500))


def on_the_default_tree(setting, n_cells, seed):
    """Yield each lineage's genes with their errors. A true switch lies at the pseudotime that has its rank."""
    adata = simulate(setting, n_cells=n_cells, n_runs=1, seed=seed)
    scs.tl.hierarchy(adata, n_jobs=1)
    scs.tl.pseudotime(adata, {"stage": "root"}, n_jobs=1)
    scs.tl.switches(adata, n_jobs=1)
    for number, weights in enumerate(np.asarray(adata.obsm["hierarchy_lineage_weights"]).T, 1):
        cells = adata.obs[weights > 0.5]
        table = scs.get.switches(adata, lineages=number, all_genes=True).drop_duplicates("gene")
        table = table.join(adata.var[["kind", "switch"]], on="gene")
        true = np.interp(table["switch"], np.sort(cells["maturity"]), np.sort(cells["hierarchy_pseudotime"]))
        length = np.ptp(cells["hierarchy_pseudotime"])
        table.attrs = {}
        yield table.assign(
            error=(table["time"] - true).abs() / length,
            covered=(table["low"] <= true) & (true <= table["high"]),
            width=(table["high"] - table["low"]) / length,
        )


def ordered_pairs(table):
    """Return the numbers of all pairs of genes, of those whose intervals part, and of those that part the right way."""
    parted = np.less.outer(table["high"].to_numpy(), table["low"].to_numpy())
    right = np.less.outer(table["switch"].to_numpy(), table["switch"].to_numpy())
    return len(table) * (len(table) - 1) / 2, parted.sum(), (parted & right).sum()


def trees():
    names = "Found", "Median error", "Coverage", "Width", "Pairs that part", "Rightly", "Flat genes", "Modules"
    row("Simulation", "Cells", *names, header=True)
    for setting, n_cells in SETTINGS:
        lineages = [table for seed in SEEDS for table in on_the_default_tree(setting, n_cells, seed)]
        timed = [table[(table["kind"] == "timed") & table["time"].notna()] for table in lineages]
        n_pairs, n_parted, n_right = np.sum([ordered_pairs(table) for table in timed], axis=0)
        genes, found = pd.concat(lineages), pd.concat(timed)
        called = genes["time"].notna().groupby(genes["kind"], observed=True).mean()
        accuracy = found["error"].median(), found["covered"].mean(), found["width"].median()
        figures = called["timed"], *accuracy, n_parted / n_pairs, n_right / n_parted, called["null"], called["module"]
        row(setting, f"{n_cells:,}", *map("{:.3f}".format, figures))


def pulses():
    row("True order, cells", "Genes", "Right status", "Median error", "Coverage", header=True)
    for n_cells in (300, 1500, 10_000):
        tables = []
        for seed in SEEDS:
            adata = switching_cells(n_cells, n_each=40, n_flat=400, seed=seed)
            scs.tl.switches(adata, pseudotime="time", n_jobs=1)
            table = against_truth(adata, scs.get.switches(adata, all_genes=True))
            table.attrs = {}
            tables.append(table.assign(gene=table["gene"] + f"/{seed}"))
        genes = pd.concat(tables)
        expected = genes["kind"].replace({"on": "switch", "off": "switch"})
        for name, table in genes.assign(right=genes["status"] == expected).groupby(expected.to_numpy()):
            right = table[table["right"]]
            figures = table.drop_duplicates("gene")["right"].mean(), right["error"].median(), right["covered"].mean()
            row(f"{n_cells:,}", name, *map("{:.3f}".format, figures))


def shuffled():
    row("Shuffled order", "Genes with a switch", header=True)
    for name in ("bone_marrow", "myoblasts", "real/pancreas", "real/joost_epidermis"):
        if path := shared(f"data/{name}.h5ad"):
            adata = ad.read_h5ad(path)
            shares = []
            for seed in SEEDS:
                adata.obs["shuffled"] = np.random.default_rng(seed).beta(2, 2, adata.n_obs)
                scs.tl.switches(adata, pseudotime="shuffled", n_iter=0, n_jobs=1)
                shares.append(scs.get.switches(adata)["gene"].nunique() / adata.n_vars)
            row(path.stem, f"{np.mean(shares):.4f}")


def timing():
    """Time 2,000 genes, of which 400 switch. The baseline fits one sigmoid to each gene's cells, with no interval."""
    from scipy.optimize import curve_fit
    from scipy.special import expit

    def sigmoid(x, low, step, middle, width):
        return low + step * expit((x - middle) / width)

    row("Cells", "Sparse, CPU s", "Dense, CPU s", "`curve_fit`, from 20 genes", header=True)
    cells = switching_cells(10_000, n_each=100, n_flat=1600, depth=0.3)
    scs.tl.switches(cells[:500].copy(), pseudotime="time", n_jobs=1)
    for n_cells in (1000, 10_000, 100_000):
        drawn = np.arange(n_cells) % cells.n_obs
        obs = {"time": cells.obs["time"].to_numpy()[drawn]}
        seconds = []
        for matrix in (sparse.csr_array(cells.X), cells.X):
            adata = ad.AnnData(matrix[drawn], obs)
            start = time.process_time()
            scs.tl.switches(adata, pseudotime="time", n_jobs=1)
            seconds.append(time.process_time() - start)
        start = time.process_time()
        for counts in adata.X[:, ::100].T:
            bounds = [-np.inf, -np.inf, 0, 0.01], [np.inf, np.inf, 1, 0.1]
            curve_fit(sigmoid, obs["time"], counts, [counts.mean(), 0.1, 0.5, 0.05], bounds=bounds, max_nfev=10_000)
        row(f"{n_cells:,}", *seconds, 100 * (time.process_time() - start))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for table in (trees, pulses, shuffled, timing):
        if not sys.argv[1:] or table.__name__ in sys.argv:
            table()
