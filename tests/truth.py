"""Scores against the truth that a simulation, or a set of the accuracy suite, carries."""

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import dijkstra
from scipy.stats import spearmanr

import sincell_sc as scs
from sincell_sc.datasets._network import Network

LAST = 1e30  # what cannot be reached ties for last


def geodesic_score(adata, key="hierarchy"):
    """Spearman's correlation of inferred with true path lengths, among up to 400 evenly spaced cells."""
    edges = adata.uns["milestone_network"]
    network = Network.of(list(zip(edges["from"], edges["to"], edges["length"], strict=True)))
    cells = np.linspace(0, adata.n_obs - 1, min(400, adata.n_obs)).astype(int)
    place = adata.obs["true_edge"].to_numpy(int)[cells], adata.obs["true_position"].to_numpy(float)[cells]
    true, found = network.distances(*place, *place), dijkstra(adata.obsp[f"{key}_distances"], indices=cells)[:, cells]
    upper = np.triu_indices(len(cells), 1)
    return float(spearmanr(np.minimum(true[upper], LAST), np.minimum(found[upper], LAST)).statistic)


def pseudotime_score(adata):
    known = adata.obs[adata.obs["true_time"].notna()]
    return float(spearmanr(known["true_time"], known["hierarchy_pseudotime"].fillna(LAST)).statistic)


def count_tips(adata):
    table = scs.get.branches(adata)
    return int((pd.concat([table["source"], table["target"]]).value_counts() == 1).sum())


def coverage(adata):
    """The share of cells whose true rank lies in their interval. Cells tied in truth may take any of their ranks."""
    cells = scs.get.pseudotime(adata).assign(truth=adata.obs["true_time"]).dropna()
    ordered = np.sort(cells["pseudotime"])
    first, last = (ordered[cells["truth"].rank(method=tie).to_numpy(int) - 1] for tie in ("min", "max"))
    return float(((last >= cells["low"]) & (first <= cells["high"])).mean())
