"""Accuracy of the default analysis on the sets under SINCELL_SC_DATA, beside the peers' stored scores.

python benchmarks/accuracy.py [real] [stability] [hard] [suite]

Each folder's README defines its preprocessing and its truth; tests/scoring.py and tests/truth.py define the scores.
"""

import sys
import warnings

import numpy as np
import pandas as pd
import scanpy as sc
from harness import log_normalize, row, shared
from scoring import analyse, score
from simulate_hard import SCENARIOS, simulate
from truth import count_tips, coverage, geodesic_score, pseudotime_score

import sincell_sc as scs

SUITE_PEERS = ["scfates_ppt", "palantir", "dpt", "slingshot_pc10", "paga", "sincell_pca2_mst"]
HARD_SEEDS = range(21, 24)
SUBSAMPLE = 0.9


def sets_in(name):
    folder = shared(f"data/{name}")
    if folder is None:
        raise SystemExit(f"Set SINCELL_SC_DATA to the folder that holds data/{name}.")
    return ((path.stem, sc.read_h5ad(path)) for path in sorted(folder.glob("*.h5ad")))


def scored(sets):
    return pd.DataFrame({name: score(adata) for name, adata in sets}).T.infer_objects()


def real():
    scores = scored(sets_in("real"))
    row("Set", "Truth", "Verdict", "Order", "Fates found", "Extra tips", "Cycle", header=True)
    for name, own in scores.iterrows():
        rooted = [round(own["rho"], 2), f"{own['found']:.0f} of {own['fates']:.0f}", f"{own['extra']:.0f}"]
        cycle = {True: "found", False: "missed"}.get(own["cycle"], "")
        row(name, own["truth"], own["said"], *(rooted if own["fates"] > 0 else [""] * 3), cycle)

    row("Method", "Order", "Fates found", "Extra tips", header=True)
    peers = pd.read_csv(shared("data/real/peers.csv")).dropna(subset="rho")
    for name, own in [("sincell_sc", scores), *peers.groupby("method")]:
        tips = [f"{own['found'].sum():.0f} of {own['fates'].sum():.0f}", f"{own['extra'].sum():.0f}"]
        row(name, float(own["rho"].mean()), *(tips if own["found"].notna().any() else ["", ""]))
    certain = scores.query("truth != 'either'")["verdict"]
    print(f"\nVerdicts: {certain.sum()} of {len(certain)}.")


def recurs(fitted, other):
    """For each terminal branch of 90% support, whether 30% of its cells lie on a tip's branch that no other claims."""
    table = scs.get.branches(fitted).query("kind == 'terminal' and support >= 0.9")
    theirs = scs.get.branches(other).query("kind in ['terminal', 'line']")
    room = (1 + (theirs["kind"] == "line")).to_dict()
    found = []
    for name in table.sort_values("n_cells", ascending=False).index:
        cells = fitted.obs_names[fitted.obs["hierarchy_branch"] == name].intersection(other.obs_names)
        shares = other.obs.loc[cells, "hierarchy_branch"].value_counts(normalize=True)
        match = next((each for each in shares.index[shares >= 0.3] if room.get(each)), None)
        found.append(match is not None)
        room[match] = room.get(match, 1) - 1
    return found


def stability():
    row("Set", "Tips", "In two subsamples", "With two other seeds", header=True)
    recurring, scores = [], []
    for name, adata in sets_in("real"):
        if "leaves" not in adata.uns["truth"]:
            continue
        draws = [
            np.random.default_rng(seed).permutation(adata.n_obs)[: int(SUBSAMPLE * adata.n_obs)] for seed in (1, 2)
        ]
        runs = [(adata, 0), *((adata[np.sort(cells)].copy(), 0) for cells in draws), (adata, 1), (adata, 2)]
        fits = [analyse(*each) for each in runs]
        scores += [score(each, fitted=fit) for (each, _), fit in zip(runs, fits, strict=True)]
        recurring += recurs(fits[0], fits[1]) + recurs(fits[0], fits[2])
        tips = list(map(count_tips, fits))
        row(name, tips[0], *(", ".join(map(str, pair)) for pair in (tips[1:3], tips[3:])))
    totals = pd.DataFrame(scores)[["rho", "found", "extra"]]
    print(f"\nOver the five runs: order {totals['rho'].mean():.3f},", (totals[["found", "extra"]].sum() / 5).to_dict())
    print(f"Terminal branches of 90% support that recur in a subsample: {sum(recurring)} of {len(recurring)}.")


def hard():
    row("Seed", "Verdicts", "Worst order", "Fates found", "Extra tips", header=True)
    for seed in HARD_SEEDS:
        own = scored((name, log_normalize(simulate(name, seed=seed))) for name in SCENARIOS)
        fates = f"{own['found'].sum():.0f} of {own['fates'].sum():.0f}"
        row(seed, f"{own['verdict'].sum()} of {len(own)}", round(own["rho"].min(), 2), fates, int(own["extra"].sum()))


def preprocess(adata):
    if adata.uns["kind"] != "log":
        adata.X = adata.X.astype(np.float32)
        sc.pp.filter_genes(adata, min_cells=3)
        sc.pp.normalize_total(adata)
        sc.pp.log1p(adata)
    if adata.n_vars > 2000:
        sc.pp.highly_variable_genes(adata, n_top_genes=2000, subset=True)
    return adata


def suite():
    scores = []
    row("Set", "Verdict", "p", "Effect", "Geodesic", "Pseudotime", "Tips (true)", "Coverage", header=True)
    for name, adata in sets_in("accuracy"):
        adata = preprocess(adata)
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
        row(name, found.verdict, found.pvalue, round(found.effect_size, 2), *rest)

    row("Method", "Geodesic", "Pseudotime", "Tips right", header=True)
    geodesic, pseudotime, right = np.mean(scores, axis=0)
    row("sincell_sc", geodesic, pseudotime, f"{round(right * len(scores))} of {len(scores)}")
    peers = pd.read_csv(shared("data/accuracy/peers.csv")).query("not set.str.contains('null')").groupby("method")
    for name in SUITE_PEERS:
        own = peers.get_group(name)
        means = ["" if own[score].isna().all() else float(own[score].mean()) for score in ("geodesic", "pseudotime")]
        right = own["leaves_correct"].dropna().astype(bool)
        row(name, *means, f"{right.sum()} of {len(scores)}" if len(right) else "")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    parts = {part.__name__: part for part in (real, stability, hard, suite)}
    for name in sys.argv[1:] or parts:
        parts[name]()
