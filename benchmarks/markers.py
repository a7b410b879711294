"""Time `tl.markers` on sparse input against MAST, Seurat, duet-de and illico. Everything runs on one thread.

The R tests and duet-de are timed on two groups and scaled by the number of comparisons. R is timed on a few genes, less
its fixed cost, and scaled linearly.
`--full` adds the first call's compilation, and 100,000 cells x 20,000 genes with 10% non-zeros in place of 2%.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from harness import best_time, has_module, has_r, in_fresh_process, row
from markers_data import read_cells, umi_cells
from scipy import io, sparse

import sincell_sc as scs

N_GENES = 2000
#: Each method's test in R, and the genes that it is timed on at 2,000 cells; a quarter of them at 20,000.
R_TESTS = {
    "hurdle": ("MAST", 120),
    "wilcoxon": ("wilcox", 160),
    "t": ("t", 240),
    "bimod": ("bimod", 240),
    "tobit": ("tobit", 40),
    "logreg_lrt": ("LR", 80),
    "poisson": ("poisson", 80),
    "negbinom": ("negbinom", 24),
}


def cells(n_cells):
    """Two equal groups with 15% non-zeros, and the same cells in 20 groups."""
    adata = umi_cells([n_cells // 2] * 2, N_GENES, level=-2.35)
    adata.X, adata.layers["counts"] = adata.X.astype(np.float32), adata.layers["counts"].astype(np.float32)
    adata.obs["twenty"] = pd.Categorical((np.arange(n_cells) % 20).astype(str))
    adata.obs["all"] = "cells"
    return adata


def r_seconds(adata):
    """Return the seconds of one comparison of all genes, by method."""
    if not (has_r("Seurat") and has_r("MAST")):
        return {}
    counts, genes = (
        adata.layers["counts"],
        {test: n // (1 if adata.n_obs < 5000 else 4) for test, n in R_TESTS.values()},
    )
    detected = np.diff(counts.indptr)
    table = {
        "group": adata.obs["group"],
        "total": counts.sum(axis=1).A1,
        "cdr": (detected - detected.mean()) / detected.std(),
    }
    with tempfile.TemporaryDirectory() as folder:
        io.mmwrite(f"{folder}/counts.mtx", counts[:, : max(genes.values())].T)
        pd.DataFrame(table).to_csv(f"{folder}/cells.csv", index=False)
        command = ["Rscript", Path(__file__).with_name("markers_time.R"), f"{folder}/counts.mtx", f"{folder}/cells.csv"]
        command += [f"{test}:{n}" for test, n in genes.items()]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    took = dict(line.split() for line in lines[-len(genes) :])
    return {method: float(took[test]) * N_GENES / genes[test] for method, (test, _) in R_TESTS.items()}


def duet_seconds(adata):
    from duet import run_duet

    with tempfile.TemporaryDirectory() as folder, redirect_stdout(None):
        return best_time(partial(run_duet, adata, folder, "all", "group", "B", "A", memory_log=False), budget=5)


def wilcoxon_peer(adata, groupby):
    if has_module("illico"):
        from illico import asymptotic_wilcoxon

        return "illico", best_time(partial(asymptotic_wilcoxon, adata, True, groupby), repeats=4, budget=40)
    import scanpy as sc

    call = partial(sc.tl.rank_genes_groups, adata, groupby, method="wilcoxon", tie_correct=True)
    return "scanpy", best_time(call, repeats=2, budget=3)


def against_peers(n_cells):
    adata = cells(n_cells)
    in_r, duet = r_seconds(adata), duet_seconds(adata) if has_module("duet") else None
    for method, (test, _) in R_TESTS.items():
        for groupby, n_groups, n_comparisons in (("group", 2, 1), ("twenty", 20, 20)):
            pair = {"groups": "A", "reference": "B"} if n_groups == 2 and method != "wilcoxon" else {}
            call = partial(scs.tl.markers, adata, groupby, method=method, n_jobs=1, **pair)
            ours = best_time(call, repeats=4, budget=8 if n_groups == 2 else 1)
            name = {"MAST": "MAST", "tobit": "survreg"}.get(test, "Seurat")
            peers = [(name, in_r[method] * n_comparisons)] if in_r else []
            if method == "hurdle" and duet:
                peers.append(("duet-de", duet * n_comparisons))
            if method == "wilcoxon":
                peers.append(wilcoxon_peer(adata, groupby))
            for peer, seconds in peers or [("none installed", np.nan)]:
                row(method, f"{n_cells:,}", n_groups, ours, peer, seconds, seconds / ours)


def atlas(density):
    """Return the seconds of the default test of 20 groups on 100,000 cells x 20,000 genes, and the input's GB."""
    rng, n_cells, n_genes = np.random.default_rng(0), 100_000, 20_000
    gap, sizes = round(1 / density), (rng.uniform(0.5, 1, n_cells) * n_genes * density).astype(int)
    indptr = np.append(0, np.cumsum(sizes)).astype(np.int32)
    indices = np.empty(indptr[-1], np.int32)
    for cell, size in enumerate(sizes):
        indices[indptr[cell] : indptr[cell + 1]] = np.arange(size) * (n_genes // size) + rng.integers(gap, size=size)
    values = sparse.csr_matrix((rng.random(len(indices), np.float32) + 1, indices, indptr), (n_cells, n_genes))
    adata = ad.AnnData(values)
    adata.obs["group"] = pd.Categorical(rng.integers(20, size=n_cells))
    return best_time(partial(scs.tl.markers, adata, "group"), repeats=1), 8e-9 * values.nnz


def first_call():
    adata = cells(2000)
    start = time.perf_counter()
    scs.tl.markers(adata, "group")
    return time.perf_counter() - start


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    full = "--full" in sys.argv
    row(f"Method ({N_GENES:,} genes)", "Cells", "Groups", "Seconds", "Peer", "Peer's seconds", "Ratio", header=True)
    for n_cells in (2000, 20_000):
        against_peers(n_cells)

    row("Job", "Seconds", "Peak GB", header=True)
    reads = read_cells([250, 250], 1000)
    call = partial(scs.tl.markers, reads, "group", method="scde", groups="A", n_jobs=1)
    row("scde with its error models, 500 cells x 1,000 genes", best_time(call, repeats=2), "")
    (seconds, size), peak = in_fresh_process(atlas, 0.1 if full else 0.02)
    row(f"hurdle, 100,000 cells x 20,000 genes ({size:.2f} GB; dense 8 GB), 20 groups, all cores", seconds, peak)
    if full:
        with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
            row("hurdle, first call ever, with compilation", *in_fresh_process(first_call))
