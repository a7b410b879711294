"""Time consensus NMF against R's NMF and scikit-learn, on one core, and measure its memory on 200,000 cells.

With `--full` R runs every K on all genes, scikit-learn runs until it reaches our divergence, and the
default search on the pancreas is set against a survey of every K.
"""

import sys
import tempfile
import time
from pathlib import Path

import anndata as ad
import numpy as np
from harness import best_time, has_r, in_fresh_process, row, run_r, shared, simulated
from scipy import sparse
from threadpoolctl import threadpool_limits

import sincell_sc as scs

FULL = "--full" in sys.argv
KS, N_RUNS = range(2, 9), 20


def timed(adata, **options):
    return best_time(lambda: scs.tl.nmf(adata, **{"n_runs": N_RUNS, "n_jobs": 1} | options), repeats=1)


def one_restart(adata, k):
    """Return the divergence of a single restart, which is what the peers' single runs are compared with."""
    scs.tl.nmf(adata, k=k, n_runs=1)
    return scs.get.nmf(adata)["divergence"][0]


def scikit_learn(matrix, k, target, budget):
    """Return the seconds until the KL solver is within 0.1% of `target`, stuck or out of time, and its divergence."""
    from sklearn.decomposition import NMF

    start, factors, before = time.perf_counter(), {}, np.inf
    while True:
        init = "custom" if factors else "random"
        model = NMF(k, init=init, solver="mu", beta_loss="kullback-leibler", tol=0, max_iter=25, random_state=0)
        factors = {"W": model.fit_transform(matrix, **factors), "H": model.components_}
        seconds, divergence = time.perf_counter() - start, model.reconstruction_err_**2 / 2
        if divergence <= 1.001 * target or divergence > (1 - 1e-5) * before or seconds > budget:
            return seconds, divergence
        before = divergence


def survey():
    if path := shared("data/ting_ctc.h5ad"):
        name, adata = "Ting", ad.read_h5ad(path)
        adata = adata[:, adata.var["sake_top5000"]].copy()
    else:
        name, adata = "Simulated", simulated("clusters", n_cells=149, n_genes=5000)
    ours = timed(adata, k=KS)
    ks, step = (KS, 1) if FULL else ((2, 5, 8), 3)
    part = adata[:, ::step].copy()
    targets = np.array([one_restart(part, k) for k in ks])
    if has_r("NMF"):
        with tempfile.TemporaryDirectory() as folder:
            table, out = Path(folder) / "values.csv", Path(folder) / "divergences.txt"
            np.savetxt(table, part.X[:, part.X.any(axis=0)], delimiter=",", fmt="%.8g")
            peer, seconds = "R NMF", run_r(Path(__file__).with_name("nmf_time.R"), table, out, *ks)
            reached = np.loadtxt(out)
    else:
        runs = np.array([scikit_learn(part.X, k, target, 5) for k, target in zip(ks, targets, strict=True)])
        peer, seconds, reached = "scikit-learn", runs[:, 0].sum(), runs[:, 1]
    seconds *= step * N_RUNS * len(KS) / len(ks)
    job = f"{name}, 149 x 5,000: K = 2 to 8, {N_RUNS} restarts, with support and the choice of K"
    peer += f", scaled up from one restart at K = {', '.join(map(str, ks))} on {part.n_vars:,} genes"
    row(job, ours, peer, seconds, f"{seconds / ours:.0f}", f"{np.mean(reached / targets) - 1:+.2%}")


def droplets():
    return simulated("clusters", n_clusters=8, n_cells=10_000, n_genes=2_000, mean_count=0.15, sparse=True)


def restarts():
    adata = ad.AnnData(droplets().layers["counts"])
    ours, target = timed(adata, k=8) / N_RUNS, one_restart(adata, 8)
    budget = 600 if FULL else 30
    seconds, reached = scikit_learn(adata.X, 8, target, budget)
    bound = "over " * int(seconds > budget and reached > 1.001 * target)
    job = f"Sparse counts, 10,000 x 2,000: one of {N_RUNS} restarts at K = 8"
    peer = "scikit-learn" + ", stopped short of our divergence" * bool(bound)
    row(job, ours, peer, f"{bound}{seconds:.0f}", f"{bound}{seconds / ours:.0f}", f"{reached / target - 1:+.2%}")


def search(path):
    """The default against the survey up to K = 20, which is where a search without a price for factors ends."""
    adata = ad.read_h5ad(path)
    ours = timed(adata)
    job = f"Pancreas, 1,000 x 2,000: the default search, which chooses K = {scs.get.nmf(adata).attrs['chosen_k']}"
    whole = timed(adata, k=range(1, 21)) if FULL else None
    row(job, ours, *(("Our survey of K = 1 to 20", whole, f"{whole / ours:.1f}") if whole else ("",) * 3), "")


def atlas():
    """Twenty copies of the 10,000 cells, which take far less time to make than 200,000 new ones."""
    return timed(ad.AnnData(sparse.vstack([droplets().X] * 20, format="csr")), k=8, n_jobs=None)


def main():
    first = timed(simulated("clusters", n_cells=60, n_genes=100), k=2)
    row("Job, on one core", "Seconds", "Peer", "Peer's seconds", "Ratio", "Peer's divergence against ours", header=True)
    with threadpool_limits(1):
        survey()
        restarts()
        if path := shared("data/real/pancreas.h5ad"):
            search(path)

    row("Job, on all cores", "Seconds", "Peak GB", header=True)
    row("First call on 60 x 100, compiling or loading the kernels", first, "")
    myoblasts = scs.datasets.myoblasts()
    row("Myoblasts, 271 x 2,000: the default search for K", timed(myoblasts, n_jobs=None), "")
    wide = simulated("clusters", n_cells=1000, n_genes=5000)
    row("Gene network, 1,000 x 5,000", best_time(lambda: scs.tl.gene_network(wide), repeats=1), "")
    row(f"Sparse, 200,000 x 2,000: K = 8, {N_RUNS} restarts", *in_fresh_process(atlas))


if __name__ == "__main__":
    main()
