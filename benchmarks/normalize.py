"""Time `pp.normalize`, `pp.top_genes` and `pp.flag_outliers`; the residuals against Seurat, the VST against pydeseq2.

Seurat fits one gene at a time, so it is timed on the stated genes and scaled to all, which also multiplies
its fixed costs. `--full` gives it all 2,000.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
from harness import best_time, has_module, has_r, in_fresh_process, row, run_r
from scipy.io import mmwrite

import sincell_sc as scs

N_GENES = 2000
SEURAT_GENES = {
    5_000: {"sctransform": 1000, "poisson": 200, "negbinom": 25},
    50_000: {"sctransform": 400, "poisson": 25, "negbinom": 4},
}


def simulate(n_cells, n_genes=N_GENES):
    adata = scs.datasets.simulate("clusters", n_cells=n_cells, n_genes=n_genes, noise="high", sparse=True)
    adata.obs["percent_mito"] = 100 * np.ravel(adata.X[:, -20:].sum(axis=1)) / np.ravel(adata.X.sum(axis=1))
    return adata


def normalize(adata, method, **options):
    if method in {"poisson", "negbinom"}:
        options["covariates"] = "percent_mito"
    scs.pp.normalize(ad.AnnData(adata.X, obs=adata.obs.copy()), method, **options)


def seurat_seconds(adata, method, n_genes):
    with tempfile.TemporaryDirectory() as folder:
        counts = adata.X[:, : n_genes if method == "sctransform" else max(n_genes, 200)]
        mmwrite(Path(folder) / "counts.mtx", counts.T.astype(np.int32))
        return run_r(Path(__file__).with_suffix(".R"), Path(folder) / "counts.mtx", method, n_genes) * N_GENES / n_genes


def first_call(adata):
    start = time.perf_counter()
    normalize(adata, "sctransform")
    return time.perf_counter() - start


def residuals(data, full):
    row("Method", "Cells x 2,000 genes", "Seconds", "Seurat, seconds", "Seurat's genes", "Ratio", header=True)
    for n_cells, adata in data.items():
        for method, n_genes in SEURAT_GENES[n_cells].items():
            ours = best_time(lambda adata=adata, method=method: normalize(adata, method), budget=2)
            n_genes = N_GENES if full else n_genes
            theirs = seurat_seconds(adata, method, n_genes) if has_r("Seurat") else None
            row(method, f"{n_cells:,}", ours, *((theirs, n_genes, theirs / ours) if theirs else ["not installed"] * 3))


def others(data):
    calls = {
        **{method: lambda adata, m=method: normalize(adata, m) for method in ("rpm", "upper_quartile", "poscounts")},
        "vst": lambda adata: normalize(adata, "vst", size_factors="rpm"),
        "top_genes": lambda adata: scs.pp.top_genes(adata, 500, key_added="top"),
        "flag_outliers": scs.pp.flag_outliers,
    }
    row("Call", *(f"{n_cells:,} cells, seconds" for n_cells in data), header=True)
    for name, call in calls.items():
        row(name, *(best_time(lambda c=call, a=adata: c(a), budget=1) for adata in data.values()))


def vst():
    rng = np.random.default_rng(0)
    means = 1 + rng.lognormal(3.5, 1.5, N_GENES)
    dispersions = 0.15 + 3 / means
    adata = ad.AnnData(rng.poisson(means * rng.gamma(1 / dispersions, dispersions, (150, N_GENES))))
    ours, theirs = best_time(lambda: scs.pp.normalize(adata.copy(), "vst")), None
    if has_module("pydeseq2"):
        from pydeseq2.dds import DeseqDataSet

        peer = DeseqDataSet(counts=adata.to_df().astype(int), metadata=adata.obs, design="~1", quiet=True)
        theirs = best_time(peer.vst, repeats=1)
    row("Method", "Cells x 2,000 genes", "Seconds", "pydeseq2, seconds", "Ratio", header=True)
    row("vst", 150, ours, *((theirs, theirs / ours) if theirs else ["not installed"] * 2))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Most counts above 0|The dispersions do not fall")
    for method in SEURAT_GENES[5_000]:
        normalize(simulate(200, 200), method)  # compiles
    data = {n_cells: simulate(n_cells) for n_cells in SEURAT_GENES}
    residuals(data, "--full" in sys.argv)
    others(data)
    vst()
    row("sctransform in a new process, cells", "Seconds", "Peak GB, with the input", header=True)
    for n_cells, adata in data.items():
        row(f"{n_cells:,}", *in_fresh_process(first_call, adata))
