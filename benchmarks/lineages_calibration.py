"""Support on data with and without lineages, and the coverage of the pseudotime interval.

python benchmarks/lineages_calibration.py [support | coverage] [DATA SETS A ROW]
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData
from harness import row, simulated

import sincell_sc as scs
from sincell_sc._cluster.kmeans import kmeans
from sincell_sc._space import Expression, pca

N_ITER = 40
SIZES = (300, 1000, 3000)


def cloud(scales, draw, n_cells, rng):
    points = draw(rng, (n_cells, len(scales))) * scales
    return points, pd.DataFrame({"true_time": points[:, 0] - points[:, 0].min()}), []


def counts(topology, noise, n_cells, rng):
    adata = simulated(topology, noise=noise, n_cells=n_cells, n_genes=400, rng=rng)
    points = pca(Expression(adata.X.astype(np.float64)), 10).scores
    if not adata.uns["has_trajectory"]:
        return points, pd.DataFrame({"true_time": points[:, 0]}), []
    network = adata.uns["milestone_network"]
    return points, adata.obs, np.flatnonzero(~np.isin(network["to"], network["from"]))


def arms(n_arms, n_dims, noise, n_cells, rng, turn=0.7):
    """A straight trunk of length 10 that goes on in arms of length 10, so that `true_time` is an arc length."""
    edge, position = rng.integers(n_arms + 1, size=n_cells), rng.random(n_cells)
    angle = np.array([0, 0] if n_arms == 1 else [0, turn, -turn])[edge]
    points = rng.normal(0, noise, (n_cells, n_dims))
    points[:, 0] += 10 * (edge > 0) + 10 * position * np.cos(angle)
    points[:, 1] += 10 * position * np.sin(angle)
    truth = pd.DataFrame({"true_edge": edge, "true_position": position, "true_time": 10 * ((edge > 0) + position)})
    return points, truth, range(1, n_arms + 1)


def normal(rng, shape):
    return rng.normal(size=shape)


def heavy(rng, shape):
    return rng.normal(size=shape) * rng.lognormal(0, 0.4, (shape[0], 1))


NULLS = {
    "Gaussian noise, 10 dimensions": partial(cloud, np.ones(10), normal),
    "Gaussian noise, 2 dimensions": partial(cloud, np.ones(2), normal),
    "Correlated cloud, axes 1, 1/2, 1/3, ...": partial(cloud, 1 / np.arange(1, 11), normal),
    "Cloud with one axis 8 times the rest": partial(cloud, np.r_[8, np.ones(9)], normal),
    "Heavy-tailed correlated cloud": partial(cloud, 1 / np.arange(1, 11), heavy),
    "Skewed correlated cloud": partial(cloud, 1 / np.arange(1, 11), lambda rng, shape: rng.gamma(3, size=shape)),
    "Evenly filled square": partial(cloud, np.ones(2), lambda rng, shape: rng.random(shape)),
    **{
        f"Counts: {name}, {noise} noise": partial(counts, topology, noise)
        for topology, name in (("none", "no structure"), ("cloud", "gene modules"))
        for noise in ("low", "high")
    },
}
TRAJECTORIES = {
    "Fork in 2 dimensions, noise sd 1": partial(arms, 2, 2, 1),
    "Straight line, noise sd 1": partial(arms, 1, 10, 1),
    "Fork, noise sd 1": partial(arms, 2, 10, 1),
    **{
        f"Counts: {topology}, {noise} noise": partial(counts, topology, noise)
        for topology in ("line", "fork", "tree")
        for noise in ("low", "high")
    },
}
DISCRETE = {"Counts: five distinct types": partial(counts, "clusters", "low")}


def fitted(make, seed, n_iter=N_ITER):
    """Cut 300 to 3,000 cells into k-means clusters and fit from the earliest. Also return each true tip's lineage."""
    rng = np.random.default_rng(seed)
    points, truth, last_edges = make(SIZES[seed % len(SIZES)], rng)
    labels = kmeans(points, int(rng.integers(4, 9)) + 2 * len(last_edges), rng, n_starts=3).labels
    adata = AnnData(obs=truth.set_axis(truth.index.astype(str)).assign(cluster=labels), obsm={"X_pca": points})
    root = adata.obs.groupby("cluster")["true_time"].mean().idxmin()
    with warnings.catch_warnings(action="ignore"):
        scs.tl.lineages(adata, "cluster", start=root, n_iter=n_iter, rng=seed)
    table = scs.get.lineages(adata)
    true = np.zeros(len(table), bool)
    for edge in last_edges:  # the lineage whose last cluster lies farthest out on that edge
        reach = (truth["true_position"] * (truth["true_edge"] == edge)).groupby(labels).mean()
        reach = reach[table["end"].astype(int)].to_numpy()
        true[reach.argmax()] |= reach.max() > 0.4
    return adata, table, true


def support(n_sets):
    row("Data", "Lineages", "Mean stability", "Mean support", "Above 0.5", "Edge support", "Continuity", header=True)
    for name, make in (NULLS | TRAJECTORIES | DISCRETE).items():
        fits = [fitted(make, seed) for seed in range(n_sets)]
        table = pd.concat([table.assign(true=true) for _, table, true in fits])
        edges = pd.concat([scs.get.lineage_edges(adata) for adata, _, _ in fits])["support"].mean()
        for spurious, part in table.groupby(~table["true"] & (name in TRAJECTORIES)):
            figures = (
                part["stability"].mean(),
                part["support"].mean(),
                (part["support"] > 0.5).mean(),
                edges,
                part["continuity"].mean(),
            )
            cells = [f"{figure:.2f}" for figure in figures]
            row(name + ": spurious twigs" * spurious, len(part), *cells[:3], *(["", ""] if spurious else cells[3:]))


def coverage(n_sets):
    """The truth is put on each fit's scale first: by a shift where it is an arc length, else by a rising cubic."""
    row("Data", "Coverage of the 95% interval", "Lowest in a data set", "Width / range of pseudotime", header=True)
    shapes = {
        f"{name}, {n_dims} dimensions, noise sd {noise}": partial(arms, n_arms, n_dims, noise)
        for name, n_arms in (("Line", 1), ("Fork", 2))
        for n_dims, noise in ((2, 0.5), (10, 0.5), (10, 1.5))
    }
    shapes["Fork at right angles, 10 dimensions, noise sd 0.5"] = partial(arms, 2, 10, 0.5, turn=np.pi / 2)
    for name, make in (shapes | {name: make for name, make in TRAJECTORIES.items() if "Counts" in name}).items():
        covered, widths = [], []
        for seed in range(n_sets):
            obs = fitted(make, seed, 25)[0].obs
            time, low, high = (obs[f"lineages_pseudotime{end}"].to_numpy() for end in ("", "_low", "_high"))
            truth = obs["true_time"].to_numpy().copy()
            if name in shapes:
                truth += np.median(time - truth)
            else:
                for cells in obs.groupby("true_edge").indices.values():
                    truth[cells] = np.polynomial.Polynomial.fit(truth[cells], time[cells], 3)(truth[cells])
            covered.append(np.mean((low <= truth) & (truth <= high)))
            widths.append(np.median(high - low) / np.ptp(time))
        row(name, f"{np.mean(covered):.1%}", f"{min(covered):.1%}", f"{np.mean(widths):.2f}")


if __name__ == "__main__":
    n_sets = int(sys.argv[2]) if len(sys.argv) > 2 else 9
    for study in (support, coverage):
        if sys.argv[1:2] in ([], [study.__name__]):
            study(n_sets)
