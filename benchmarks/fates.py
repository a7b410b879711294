"""Fate probabilities and the genes of forks: accuracy and speed, beside Palantir and CellRank where they are installed.

python benchmarks/fates.py [accuracy] [peers] [speed] [atlas]

FATES_PEERS names a Python that has both peers; by default this one. FATES_CACHE names a folder that keeps the inputs
and the peers' results from one run to the next. Times are CPU seconds, on one worker.
"""

import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
from harness import has_module, in_fresh_process, row, shared, simulated
from scipy import sparse
from simulate_fates import SETTINGS, simulate

import sincell_sc as scs

SEEDS = range(101, 106)  # none of them was used to choose a constant
LARGE_CELLS = 50_000
ATLAS_CELLS = 1_000_000
UNDECIDED = 0.9
CALLED = 1.96
PEERS = ("CellRank", "CellRank, all terminal cells", "Palantir")


def inputs(folder, names):
    """Return the files of "clones", "large" and simulations such as "primed-101"; those that are missing are made."""
    paths = [folder / f"{name}.h5ad" for name in names]
    for name, path in zip(names, paths, strict=True):
        if path.exists():
            continue
        if name == "clones":
            adata = ad.read_h5ad(shared("data/larry_clones.h5ad"))
        elif name == "large":
            adata = simulate("two_forks", n_cells=LARGE_CELLS, n_genes=600, n_runs=10, seed=SEEDS[0])
            del adata.layers["counts"]
        else:
            setting, seed = name.split("-")
            adata = simulate(setting, seed=int(seed))
        adata.write_h5ad(path)
    return paths


def peer_results(paths):
    """Return what `fates_peers.py` gives for each file, or None without the peers."""
    python = os.environ.get("FATES_PEERS") or (has_module("cellrank") and has_module("palantir") and sys.executable)
    missing = [path for path in paths if not path.with_suffix(".npz").exists()]
    if missing and not python:
        return None
    if missing:
        subprocess.run([python, Path(__file__).with_name("fates_peers.py"), *missing], check=True, capture_output=True)
    return [np.load(path.with_suffix(".npz")) for path in paths]


def cpu_time(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def rooted(adata):
    """Build the default tree. Like the peers, it is told the root and which cells are terminal."""
    warnings.simplefilter("ignore")
    scs.tl.hierarchy(adata, n_jobs=1)
    scs.tl.branches(adata, groupby="stage", ends=list(adata.uns["fates"]), n_jobs=1)
    scs.tl.pseudotime(adata, {"stage": "root"}, n_jobs=1)
    return adata


def fitted(adata, **options):
    """Return the probabilities and both ends of their range, in the order of the truth."""
    lineages = scs.get.lineages(adata, key="hierarchy").index
    fates = {fate: [name for name in lineages if name.split(" (")[0] == fate] for fate in adata.uns["fates"]}
    scs.tl.fates(adata, fates=fates, n_jobs=1, **options)
    return [scs.get.fates(adata, bound).to_numpy() for bound in (None, "low", "high")]


def error(adata, probabilities):
    errors = np.square(probabilities - adata.obsm["true_fates"]).sum(axis=1)
    return float(errors[adata.obs["scored"]].mean() if "scored" in adata.obs else errors.mean())


def gene_scores(adata):
    """Return the precision among as many genes as truly decide, and the share called of each kind of gene."""
    scs.tl.fork_genes(adata, n_jobs=1)
    scores = []
    for fork, table in scs.get.fork_genes(adata).groupby("fork", observed=True):
        genes = adata.var.loc[table["gene"]]
        deciding = ((genes["kind"] == "decision") & (genes["fork"] == int("A" not in fork))).to_numpy()
        called = (table["statistic"] > CALLED).to_numpy()
        others = [called[genes["kind"] == kind].mean() for kind in ("marker", "module", "null")]
        scores.append([deciding[: deciding.sum()].mean(), called[deciding].mean(), *others])
    return np.mean(scores, axis=0)


def scores(path):
    adata = rooted(ad.read_h5ad(path))
    given = fitted(adata, shares=dict(zip(adata.uns["fates"], adata.uns["shares"], strict=True)))[0]
    found, low, high = fitted(adata)
    truth = adata.obsm["true_fates"]
    undecided = truth.max(axis=1) < UNDECIDED
    coverage = ((low <= truth) & (truth <= high))[undecided].mean()
    return [error(adata, found), error(adata, given), coverage, (high - low)[undecided].mean(), *gene_scores(adata)]


def accuracy(folder):
    columns = "Error", "With shares", "Coverage", "Width", "Precision", "Deciding", "Late markers", "Modules", "Null"
    row("Setting", *columns, header=True)
    means = []
    for setting in SETTINGS:
        means.append(np.mean([scores(path) for path in inputs(folder, [f"{setting}-{seed}" for seed in SEEDS])], 0))
        row(setting, *map(float, means[-1]))
    row("Mean", *map(float, np.mean(means, axis=0)))


def peers(folder):
    names = ["clones"] * bool(shared("data/larry_clones.h5ad")) + [f"{setting}-{SEEDS[0]}" for setting in SETTINGS]
    paths = inputs(folder, names)
    theirs = peer_results(paths)
    row("Error", "sincell_sc", "A constant", *PEERS * bool(theirs), header=True)
    for number, path in enumerate(paths):
        adata = rooted(ad.read_h5ad(path))
        constant = adata.obsm["true_fates"][adata.obs.get("scored", slice(None))].mean(axis=0)
        others = [theirs[number][peer] for peer in PEERS] if theirs else []
        row(path.stem, *(error(adata, each) for each in (fitted(adata)[0], constant, *others)))
    if theirs:
        print(theirs[0]["versions"])


def speed(folder):
    small, large = inputs(folder, [f"primed-{SEEDS[0]}", "large"])
    fitted(rooted(ad.read_h5ad(small)))  # compiles
    adata = rooted(ad.read_h5ad(large))
    row(f"{LARGE_CELLS:,} cells", "Seconds", "Error", header=True)
    row("tl.fates", cpu_time(lambda: scs.tl.fates(adata, n_jobs=1)), error(adata, fitted(adata)[0]))
    row("tl.fork_genes", cpu_time(lambda: scs.tl.fork_genes(adata, n_jobs=1)), "")
    print("Precision, and deciding genes, late markers, modules and null genes called:", gene_scores(adata).round(3))
    if theirs := peer_results([small, large]):
        for peer in ("CellRank", "Palantir"):
            row(peer, float(theirs[1][f"{peer}_seconds"]), error(adata, theirs[1][peer]))
        row("CellRank's transition matrix", float(theirs[1]["CellRank_kernel_seconds"]), "")


def save_atlas(path):
    warnings.simplefilter("ignore")
    adata = simulated("tree", n_cells=ATLAS_CELLS, n_genes=300, mean_count=0.5, sparse=True)
    del adata.layers["counts"]
    adata.X = sparse.csr_matrix(adata.X)
    seconds = cpu_time(lambda: scs.tl.hierarchy(adata, n_jobs=1))
    scs.tl.pseudotime(adata, adata.uns["root_cell"], n_iter=4, n_jobs=1)
    adata.uns["hierarchy_seconds"] = seconds
    adata.write_h5ad(path)


def atlas_job(path, backed):
    adata = ad.read_h5ad(path, backed=backed)
    calls = scs.tl.fates, scs.tl.fork_genes
    return float(adata.uns["hierarchy_seconds"]), *(cpu_time(lambda call=call: call(adata, n_jobs=1)) for call in calls)


def atlas(folder):
    if not (path := folder / "atlas.h5ad").exists():
        in_fresh_process(save_atlas, path)
    row(f"{ATLAS_CELLS:,} x 300, from a file", "tl.hierarchy", "tl.fates", "tl.fork_genes", "Peak (GB)", header=True)
    for backed in (None, "r"):
        times, peak = in_fresh_process(atlas_job, path, backed)
        row("Backed" if backed else "In memory", *times, peak)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for part in sys.argv[1:] or ("accuracy", "peers", "speed"):
            {"accuracy": accuracy, "peers": peers, "speed": speed, "atlas": atlas}[part](
                Path(os.environ.get("FATES_CACHE", temporary))
            )
