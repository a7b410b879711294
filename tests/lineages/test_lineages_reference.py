"""Against slingshot 2.7.0. Each entry of a case's runs.json holds the arguments of one call."""

import json
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, shared

import sincell_sc as scs
from sincell_sc._lineages.polyline import Projector, arc_lengths

ARGUMENTS = {"start.clus": "start", "end.clus": "end", "maxit": "max_iter", "approx_points": "n_points"}
RUNS = [
    *(
        (case, run)
        for case in ("fork", "forest")
        for run in json.loads((DATA / f"lineages/{case}/runs.json").read_text())
    ),
    *(("bone_marrow", run) for run in ("default", "one_pass", "no_root")),
]


def load(case, new=0):
    if case == "bone_marrow":
        adata = ad.read_h5ad(shared("data/bone_marrow.h5ad"))
        return ad.AnnData(obs=adata.obs, obsm={"X_pca": adata.obsm["X_umap"]}), shared("reference/lineages/bone_marrow")
    table = pd.read_csv(DATA / f"lineages/{case}/input.csv.gz").rename(index=str)
    table = table[table["new"] == new] if "new" in table else table
    bases = {"X_pca": table.filter(regex=r"^x\d").to_numpy(), "X_other": table.filter(regex=r"^e\d").to_numpy()}
    return ad.AnnData(obs=table, obsm=bases), DATA / "lineages" / case


def fitted(case, run):
    """Return the fit, the folder, slingshot's tree, and our column for each of its lineages."""
    adata, folder = load(case)
    options = {ARGUMENTS.get(k, k): v for k, v in json.loads((folder / "runs.json").read_text())[run].items()}
    tree = json.loads((folder / "trees.json").read_text())[run]
    options.setdefault("start", tree["lineages"][0][0])  # a guessed root can tie
    if options.get("n_points") == 0:
        options["n_points"] = adata.n_obs
    scs.tl.lineages(adata, "cluster", n_iter=0, **options)
    paths = list(scs.get.lineages(adata)["path"])
    assert sorted(paths) == sorted(tree["lineages"])
    return adata, folder, tree, [paths.index(path) for path in tree["lineages"]]


def assert_curves_match(curves, expected, order, tolerance):
    for number, ours in enumerate(order, 1):
        vertices = expected[expected["lineage"] == number].iloc[:, 1:].to_numpy()
        points = np.ascontiguousarray(curves[curves["lineage"].cat.codes == ours].filter(regex=r"^x\d"))
        assert np.sqrt(Projector(points).project(vertices)[1]).mean() < tolerance * arc_lengths(vertices)[-1]


@pytest.mark.parametrize(("case", "run"), RUNS)
def test_fit(case, run):
    adata, folder, tree, order = fitted(case, run)
    edges = {frozenset((e.source, e.target)): e.distance for e in scs.get.lineage_edges(adata).itertuples()}
    assert edges == pytest.approx({frozenset((e["from"], e["to"])): e["weight"] for e in tree["edges"]}, rel=1e-6)
    assert scs.get.lineages(adata).attrs["convergence"]["loss"] == pytest.approx(tree["sum_sq_distance"], rel=0.01)

    cells = pd.read_csv(folder / f"{run}_cells.csv.gz", dtype={"branch": str})
    time, weights = cells.filter(like="time").to_numpy(), cells.filter(like="weight").to_numpy()
    assert np.abs(adata.obsm["lineages_weights"][:, order] - weights).mean() < 0.005
    for ours, theirs, on in zip(
        adata.obsm["lineages_pseudotime_unmasked"].T[order], time.T, weights.T > 0, strict=True
    ):
        assert np.abs(ours - theirs)[on].mean() < 0.005 * theirs[on].max()
        assert np.corrcoef(ours[on], theirs[on])[0, 1] > 0.999
    branches = [",".join(sorted(str(order[int(n) - 1] + 1) for n in label.split(","))) for label in cells["branch"]]
    assert (adata.obs["lineages_branch"].to_numpy() == branches).mean() >= 0.98
    assert_curves_match(scs.get.lineage_curves(adata), pd.read_csv(folder / f"{run}_curves.csv.gz"), order, 0.005)


@pytest.mark.parametrize("case", ["fork", "bone_marrow"])
def test_a_guessed_root_is_as_good_as_slingshots(case):
    adata, folder = load(case)
    with warnings.catch_warnings(action="ignore"):
        scs.tl.lineages(adata, "cluster", n_iter=0)
    expected = json.loads((folder / "trees.json").read_text())["no_root"]["lineages"]
    assert list(map(len, scs.get.lineages(adata)["path"])) == list(map(len, expected))


def test_new_cells():
    reference, folder, _, order = fitted("fork", "default")
    adata, expected = load("fork", new=1)[0], pd.read_csv(folder / "default_predict.csv.gz")
    scs.tl.place_on_lineages(adata, reference)
    assert np.abs(adata.obsm["lineages_weights"][:, order] - expected.filter(like="weight").to_numpy()).mean() < 0.01
    ours, theirs = adata.obsm["lineages_pseudotime_unmasked"][:, order], expected.filter(like="time").to_numpy()
    error = np.abs(ours - ours.min(axis=0) - theirs + np.nanmin(theirs, axis=0))
    assert (np.nanmean(error, axis=0) < 0.01 * scs.get.lineages(reference)["length"].to_numpy()[order]).all()


def test_curves_in_another_basis():
    adata, folder, _, order = fitted("fork", "default")
    expected = pd.read_csv(folder / "default_embedded.csv.gz")
    assert_curves_match(scs.get.lineage_curves(adata, basis="other"), expected, order, 0.01)
