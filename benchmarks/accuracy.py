"""Accuracy of the default pipeline on the suite under SINCELL_SC_DATA, beside the peers' stored scores.

The suite's README defines the preprocessing and the metrics.
"""

import warnings

import numpy as np
import pandas as pd
import scanpy as sc
from harness import row, shared
from truth import count_tips, coverage, geodesic_score, pseudotime_score

import sincell_sc as scs

PEERS = ["scfates_ppt", "palantir", "dpt", "slingshot_pc10", "paga", "sincell_pca2_mst"]


def preprocess(adata):
    if adata.uns["kind"] != "log":
        adata.X = adata.X.astype(np.float32)
        sc.pp.filter_genes(adata, min_cells=3)
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
    if adata.n_vars > 2000:
        sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
    return adata


def main():
    folder = shared("data/accuracy")
    if folder is None:
        raise SystemExit("Set SINCELL_SC_DATA to the folder that holds data/accuracy.")
    warnings.filterwarnings("ignore", ".*no root reaches")
    scores = []
    row("Set", "Verdict", "p", "Effect", "Geodesic", "Pseudotime", "Tips (true)", "Coverage", header=True)
    for path in sorted(folder.glob("*.h5ad")):
        adata = preprocess(sc.read_h5ad(path))
        scs.tl.hierarchy(adata)
        scs.tl.structure(adata)
        found = scs.get.structure(adata)
        rest = [""] * 4
        if adata.uns["has_trajectory"]:
            scs.tl.branches(adata)
            scs.tl.pseudotime(adata, adata.uns["root_cell"])
            tips, true_tips = count_tips(adata), adata.uns["n_leaves"]
            scores.append([geodesic_score(adata), pseudotime_score(adata), tips == true_tips])
            rest = [*scores[-1][:2], f"{tips} ({true_tips})", coverage(adata)]
        row(path.stem, found.verdict, found.pvalue, round(found.effect_size, 2), *rest)

    row("Method", "Geodesic", "Pseudotime", "Tips right", header=True)
    geodesic, pseudotime, right = np.mean(scores, axis=0)
    row("sincell_sc", geodesic, pseudotime, f"{round(right * len(scores))} of {len(scores)}")
    peers = pd.read_csv(folder / "peers.csv").query("not set.str.contains('null')").groupby("method")
    for name in PEERS:
        own = peers.get_group(name)
        means = ["" if own[score].isna().all() else float(own[score].mean()) for score in ("geodesic", "pseudotime")]
        right = own["leaves_correct"].dropna().astype(bool)
        row(name, *means, f"{right.sum()} of {len(scores)}" if len(right) else "")


if __name__ == "__main__":
    main()
