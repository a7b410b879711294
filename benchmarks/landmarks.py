"""What the landmarks of the default recipe cost in accuracy, against the same recipe with every cell a landmark."""

import warnings
from unittest import mock

import numpy as np
from harness import row, simulated
from truth import geodesic_score, pseudotime_score

import sincell_sc as scs
from sincell_sc._states import smoothing

N_CELLS, SEEDS = 20_000, range(3000, 3003)
CASES = {
    "line, 0.3 counts a gene": ("line", {"mean_count": 0.3}),
    "fork, high noise": ("fork", {"noise": "high"}),
    "tree": ("tree", {}),
    "cycle": ("cycle", {}),
    "fork in two batches": ("fork", {"n_batches": 2}),
}


def scores(adata, batch_key):
    scs.tl.hierarchy(adata, batch_key=batch_key)
    scs.tl.pseudotime(adata, adata.uns["root_cell"], n_iter=0)
    return geodesic_score(adata), pseudotime_score(adata)


def main():
    warnings.simplefilter("ignore", UserWarning)
    row(f"{N_CELLS:,} cells", "Geodesic", "With all cells", "Pseudotime", "With all cells", header=True)
    for name, (topology, options) in CASES.items():
        found, batch_key = [], "batch" if "n_batches" in options else None
        for seed in SEEDS:
            adata = simulated(topology, n_cells=N_CELLS, rng=seed, **options)
            with mock.patch.multiple(smoothing, _FEWEST_LANDMARKS=N_CELLS, _MOST_LANDMARKS=N_CELLS):
                exact = scores(adata, batch_key)
            found.append([scores(adata, batch_key), exact])
        row(name, *np.mean(found, axis=0).T.ravel())


if __name__ == "__main__":
    main()
