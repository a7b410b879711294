"""Scores of the default analysis against `uns["truth"]`, through public results alone.

verdict   whether it is the true one. "either" accepts continuum or discrete, and for a weak cycle none too
rho       Spearman's correlation of the pseudotime with `time`, else with a group's depth in the true network. Cells
          without a pseudotime tie for last. Simulated doublets and damaged cells are not scored
found     true fates that a tip bears, of `fates`. A tip bears the commonest group of its branch's outermost tenth
extra     other tips, the root's aside, and a false cycle. Without a root it is counted only in simulations
cycle     whether a cycle is kept, where there is one
"""

import anndata as ad
import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import sincell_sc as scs


def analyse(adata, seed=0):
    """Run the default analysis. It is shown neither the truth nor any column but the root's cells."""
    truth = adata.uns["truth"]
    blind = ad.AnnData(
        adata.X, adata.obs[[]], adata.var.filter(["highly_variable"]), layers=dict(adata.layers), obsm=dict(adata.obsm)
    )
    scs.tl.hierarchy(blind, use_rep=adata.uns.get("use_rep"), rng=seed)
    scs.tl.structure(blind, rng=seed)
    scs.tl.branches(blind, rng=seed)
    if "root" in truth and scs.get.structure(blind).verdict != "none":
        blind.obs["start"] = pd.Categorical(np.where(adata.obs["group"] == truth["root"], "yes", "no"))
        scs.tl.pseudotime(blind, {"start": "yes"}, rng=seed)
    return blind


def true_order(adata):
    truth, group = adata.uns["truth"], adata.obs["group"].astype(str)
    if truth["cycle"] or "root" not in truth:
        return np.full(adata.n_obs, np.nan)
    depth = {truth["root"]: 0} if "network" in truth else {}
    for _ in range(len(truth.get("network", []))):
        depth |= {b: depth[a] + 1 for a, b in truth["network"] if a in depth and b not in depth}
    depth = group.map(depth).to_numpy(float)
    if "time" not in adata.obs:
        return depth
    unrelated = np.isnan(depth) & ("separate" in truth)
    return np.where(unrelated | (adata.obs.get("damage", 0) > 0), np.nan, adata.obs["time"])


def tip_labels(table, branch, pseudotime, group):
    """Return the group at each tip; "" for a tip that the root does not reach."""
    table = table[table["kind"] != "point"]
    degree = pd.Series(table[["source", "target"]].to_numpy().ravel()).value_counts()
    middle = pseudotime.groupby(branch.astype(str)).median().reindex(table.index.astype(str)).set_axis(table.index)
    labels = []
    for name, row in table.iterrows():
        forks = [end for end in (row["source"], row["target"]) if degree[end] > 1]
        order = group[pseudotime[branch == name].dropna().sort_values().index]
        size = max(10, len(order) // 10)
        if len(forks) == 1:
            sisters = middle[table[["source", "target"]].isin(forks).any(axis=1)]
            holds_root = pseudotime[branch == name].min() <= pseudotime.quantile(0.01) and middle[name] == sisters.min()
            ends = [order[:size] if holds_root else order[-size:]]
        else:
            ends = [] if forks else [order[:size], order[-size:]]
        labels += [end.mode()[0] if len(end) else "" for end in ends]
    return labels


def score(adata, seed=0, fitted=None):
    truth = adata.uns["truth"]
    fitted = analyse(adata, seed) if fitted is None else fitted
    said, table = scs.get.structure(fitted).verdict, scs.get.branches(fitted)
    pseudotime = fitted.obs.get("hierarchy_pseudotime", pd.Series(np.nan, fitted.obs_names)).astype(float)
    either = truth["verdict"] == "either" and (said != "none" or truth["cycle"] or "root" not in truth)
    row = {"truth": truth["verdict"], "said": said, "verdict": bool(said == truth["verdict"] or either)}
    if np.isfinite(known := true_order(adata)).any():
        scored = np.isfinite(known)
        row["rho"] = float(np.nan_to_num(spearmanr(pseudotime.fillna(np.inf)[scored].rank(), known[scored])[0]))
    labels = tip_labels(table, fitted.obs["hierarchy_branch"], pseudotime, adata.obs["group"].astype(str))
    cycle = bool((table["kind"] == "cycle").any())
    row["tips"] = len(labels)
    if truth["cycle"]:
        row["cycle"] = cycle
    elif "leaves" in truth:
        found = set(labels) & set(truth["leaves"])
        starts = set(labels) & set(truth.get("roots", [truth["root"]]))
        row |= {
            "fates": len(truth["leaves"]),
            "found": len(found),
            "extra": len(labels) - len(found) - len(starts) + cycle,
        }
    elif "damage" in adata.obs:
        row["extra"] = len(labels) + cycle
    return row
