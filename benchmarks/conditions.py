"""The time that the tests of conditions take on one core, beside pycondiments if it is installed."""

import time
import warnings

import anndata as ad
import numpy as np
import pandas as pd
from harness import has_module, row
from scipy import sparse
from simulate_conditions import PATHS, draw_cells

import sincell_sc as scs

GIVEN = {"pseudotime": "time", "weights": "weights"}
N_GENES = 2000
DETECTED = 0.1


def study(n_cells):
    """Return 20 samples of sparse counts."""
    cells = draw_cells("fate", 10, n_cells, 0)
    rng = np.random.default_rng(0)
    blocks = [
        sparse.csr_array(rng.poisson(DETECTED, (1000, N_GENES)).astype(np.float32)) for _ in range(n_cells // 1000)
    ]
    sample = cells["sample"]
    obs = pd.DataFrame({"sample": sample, "time": cells["time"], "treated": cells["treated"][sample], "offset": 0.0})
    return ad.AnnData(sparse.vstack(blocks), obs.rename(index=str), obsm={"weights": PATHS.T[cells["branch"]] * 1.0})


def condiments(adata):
    """Run its tests of progression and fate, which count cells rather than samples."""
    import pycondiments

    weights = adata.obsm["weights"] / adata.obsm["weights"].sum(axis=1, keepdims=True)
    treated = adata.obs["treated"].to_numpy()
    times = np.where(weights > 0, adata.obs[["time"]], np.nan)
    pycondiments.progressionTest(times, treated, cellWeights=weights, lineages=True)
    pycondiments.differentiationTest(weights, treated)


def cpu_time(call, *arguments, **options):
    times = []
    for _ in range(2):
        start = time.process_time()
        call(*arguments, **options)
        times.append(time.process_time() - start)
    return min(times)


def main():
    warnings.simplefilter("ignore")
    row("Cells", "`tl.conditions`", '`trend_test(..., "condition")`', "pycondiments", header=True)
    for n_cells in 10_000, 100_000:
        adata = study(n_cells)
        scs.tl.trends(adata, **GIVEN, condition="treated", offset="offset")
        row(
            f"{n_cells:,}",
            cpu_time(scs.tl.conditions, adata, "treated", sample_key="sample", **GIVEN),
            cpu_time(scs.tl.trend_test, adata, "condition", sample_key="sample", n_jobs=1),
            cpu_time(condiments, adata) if has_module("pycondiments") else "–",
        )


if __name__ == "__main__":
    main()
