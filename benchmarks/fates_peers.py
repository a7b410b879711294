"""Palantir's and CellRank's fate probabilities, with their tutorials' settings and the true first and last cells.

python benchmarks/fates_peers.py INPUT.h5ad ...

`benchmarks/fates.py` runs this, with the Python that FATES_PEERS names. Each result goes beside its input, as
INPUT.npz. The first input also pays for compilation.
"""

import sys
import time
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

N_PCS = 30
N_NEIGHBORS = 30
N_TERMINAL_CELLS = 30


def central_cells(adata, stage):
    cells = adata[adata.obs["stage"] == stage]
    points = cells.obsm["X_pca"]
    return cells.obs_names[np.argsort(np.linalg.norm(points - points.mean(axis=0), axis=1))]


def main(source):
    warnings.simplefilter("ignore")
    import cellrank as cr
    import palantir
    import scanpy as sc

    adata = ad.read_h5ad(source)
    names = list(adata.uns["fates"])
    sc.pp.pca(adata, N_PCS)
    sc.pp.neighbors(adata, N_NEIGHBORS, transformer="sklearn")  # exact at every size; not timed
    palantir.utils.run_diffusion_maps(adata, n_components=10, knn=N_NEIGHBORS, kernel_backend="sklearn")
    palantir.utils.determine_multiscale_space(adata)
    ends = {name: central_cells(adata, name) for name in names}

    start = time.process_time()
    terminal = pd.Series(names, [cells[0] for cells in ends.values()])
    palantir.core.run_palantir(adata, central_cells(adata, "root")[0], terminal_states=terminal, n_jobs=1)
    found = {"Palantir": adata.obsm["palantir_fate_probabilities"][names].to_numpy()}
    found["Palantir_seconds"] = time.process_time() - start

    start = time.process_time()
    kernel = cr.kernels.PseudotimeKernel(adata, "palantir_pseudotime")
    kernel.compute_transition_matrix(n_jobs=1, show_progress_bar=False)
    found["CellRank_kernel_seconds"] = time.process_time() - start
    estimator = cr.estimators.GPCCA(kernel)
    estimator.set_terminal_states({name: list(cells[:N_TERMINAL_CELLS]) for name, cells in ends.items()})
    start = time.process_time()
    estimator.compute_fate_probabilities(use_petsc=False, n_jobs=1, show_progress_bar=False)
    found["CellRank_seconds"] = time.process_time() - start
    found["CellRank"] = np.asarray(estimator.fate_probabilities[names].X)

    estimator = cr.estimators.GPCCA(kernel)
    estimator.set_terminal_states({name: list(cells) for name, cells in ends.items()})
    try:
        estimator.compute_fate_probabilities(use_petsc=False, n_jobs=1, show_progress_bar=False)
        found["CellRank, all terminal cells"] = np.asarray(estimator.fate_probabilities[names].X)
    except ValueError:  # its iterative solver can end in negative probabilities
        found["CellRank, all terminal cells"] = np.full(found["CellRank"].shape, np.nan)
    np.savez(
        source.with_suffix(".npz"), versions=f"Palantir {palantir.__version__}, CellRank {cr.__version__}", **found
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        main(Path(name))
