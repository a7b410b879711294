"""Time `pp.integrate` and `pp.snn`: CCA against Seurat, MNN and SNN against scranpy, and their memory.

Our times include the measures of mixing. Seurat runs on 5,000 cells and is scaled linearly to 50,000, which flatters
it: it forms a matrix of cells x cells. `--full` runs it on 15,000 and scales from there.
"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import anndata as ad
from harness import best_time, has_module, has_r, in_fresh_process, row, run_r, simulated
from scipy.io import mmwrite

import sincell_sc as scs

SIZES = (5_000, 50_000)
CALLS = {
    "MNN": lambda adata, **options: scs.pp.integrate(adata, "batch", use_rep="X_pca", **options),
    "SNN": scs.pp.snn,
    "CCA": lambda adata, **options: scs.pp.integrate(adata, "batch", method="cca", **options),
}


def simulate(n_cells, n_genes=2000):
    adata = simulated(
        "clusters", n_clusters=10, n_cells=n_cells, n_genes=n_genes, n_batches=2, noise="high", sparse=True
    )
    del adata.layers["counts"]
    scs.pp.reduce(adata, n_comps=50, scale=False, key_added="pca")
    return adata


def seurat_seconds(adata):
    with tempfile.TemporaryDirectory() as folder:
        values, batches = Path(folder) / "values.mtx", Path(folder) / "batches.txt"
        mmwrite(values, adata.X.T)
        adata.obs["batch"].to_csv(batches, header=False, index=False)
        return run_r(Path(__file__).with_suffix(".R"), values, batches)


def scranpy_seconds(name, adata):
    import scranpy

    points, threads = adata.obsm["X_pca"].T, os.cpu_count()
    if name == "MNN":
        call = partial(scranpy.correct_mnn, points, list(adata.obs["batch"]), num_threads=threads)
    else:
        call = partial(scranpy.build_snn_graph, points, num_neighbors=19, weight_scheme="jaccard", num_threads=threads)
    return best_time(call, budget=2)


def first_call(name, path):
    adata = ad.read_h5ad(path)
    start = time.perf_counter()
    CALLS[name](adata)
    return time.perf_counter() - start


def speed(data, n_seurat):
    seurat = seurat_seconds(data[SIZES[-1]][:n_seurat]) if has_r("Seurat") else None
    row("Method (50 PCs, or 2,000 genes)", "Cells", "Seconds", "Peer", "Peer, seconds", "Ratio", header=True)
    for name, call in CALLS.items():
        for n_cells, adata in data.items():
            ours = best_time(partial(call, adata.copy()), budget=3)
            if name == "CCA":
                peer = "Seurat" + f", scaled from {n_seurat:,} cells" * (n_cells != n_seurat)
                theirs = seurat and seurat * n_cells / n_seurat
            else:
                peer, theirs = "scranpy, all cores", scranpy_seconds(name, adata) if has_module("scranpy") else None
            row(name, f"{n_cells:,}", ours, peer, *((theirs, theirs / ours) if theirs else ["not installed"] * 2))


def memory(data):
    row("Method, in a new process", "Cells", "Seconds", "Peak GB, with the input", header=True)
    with tempfile.TemporaryDirectory() as folder:
        for n_cells, adata in data.items():
            adata.write_h5ad(path := Path(folder) / "cells.h5ad")
            for name in CALLS:
                row(name, f"{n_cells:,}", *in_fresh_process(first_call, name, path))


if __name__ == "__main__":
    largest = simulate(SIZES[-1])
    data = {n_cells: largest[:n_cells].copy() for n_cells in SIZES}
    speed(data, 15_000 if "--full" in sys.argv else SIZES[0])
    memory(data)
