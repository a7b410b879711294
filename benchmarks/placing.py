"""Placing new cells: accuracy and marked cells on real data (under SINCELL_SC_DATA), and time."""

import sys
import time
import warnings

import anndata as ad
import numpy as np
import pandas as pd
from harness import row, shared, simulated
from scipy import sparse

import sincell_sc as scs

ENDOCRINE = ["Pre-endocrine", "Alpha", "Beta", "Delta", "Epsilon"]
#: The set, its root, and the groups that the reference lacks.
CASES = [
    ("pancreas", "Ductal", []),
    ("paul_3004", "Progenitor", []),
    ("pancreas", "Ductal", ENDOCRINE),
    ("pancreas", "Ductal", ["Beta"]),
    ("pbmc_sorted", None, ["NK cell"]),
]
#: The share of the depth, and the standard deviation of the logarithm of each gene's bias.
PROTOCOLS = {"same": (1, 0), "quarter depth": (0.25, 0), "biased": (0.4, 0.5), "strongly biased": (0.2, 1)}


def fitted(adata, root):
    scs.tl.hierarchy(adata)
    scs.tl.branches(adata)
    if root:
        scs.tl.pseudotime(adata, {"group": root})
    return adata


def accuracy():
    row(
        "Set",
        "The reference lacks",
        "Protocol",
        "r with a joint fit (the reference's own)",
        "Members marked",
        "Others marked",
        header=True,
    )
    for name, root, lacking in CASES:
        if (path := shared(f"data/real/{name}.h5ad")) is None:
            continue
        rng = np.random.default_rng(1)
        adata = ad.read_h5ad(path)
        foreign = adata.obs["group"].isin(lacking).to_numpy()
        held = foreign | (rng.random(adata.n_obs) < 0.25)
        reference = fitted(adata[~held].copy(), root)
        joint = None if lacking else fitted(adata.copy(), root).obs["hierarchy_pseudotime"]
        cells = adata[held, rng.permutation(adata.n_vars)[: int(0.8 * adata.n_vars)]]
        counts = np.rint(sparse.csr_array(cells.layers["counts"]).toarray()).astype(int)
        for protocol, (depth, bias) in PROTOCOLS.items():
            kept = np.minimum(depth * np.exp(rng.normal(0, bias, cells.n_vars)), 1)
            new = ad.AnnData(rng.binomial(counts, kept).astype(np.float32), cells.obs[[]], cells.var[[]])
            scs.tl.place(new, reference)
            marked = pd.Series(~new.obs["hierarchy_placed"].to_numpy()).groupby(foreign[held]).mean()
            times = (each.obs["hierarchy_pseudotime"] for each in (new, reference))
            agreement = "" if joint is None else "{:.3f} ({:.3f})".format(*map(joint.corr, times))
            row(name, ", ".join(lacking), protocol, agreement, *(marked.get(side, "") for side in (False, True)))


def speed():
    row("New cells, on 3,000", "CPU seconds", header=True)
    cells = simulated("tree", n_cells=13_000, n_genes=2_000, sparse=True)
    reference = cells[:3_000].copy()
    scs.tl.hierarchy(reference)
    scs.tl.pseudotime(reference, reference.obs["true_time"].idxmin())
    for copies in (1, 10):
        new = ad.AnnData(sparse.vstack([cells.X[3_000:]] * copies, "csr"), var=cells.var[[]])
        start = time.process_time()
        scs.tl.place(new, reference, n_jobs=1)
        row(f"{new.n_obs:,}", time.process_time() - start)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for name, run in {"accuracy": accuracy, "speed": speed}.items():
        if name in sys.argv[1:] or len(sys.argv) == 1:
            run()
