"""Trends of scores, and figures of genes that were not fitted."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import refused, round_trip
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.interpolate import CubicSpline

import sincell_sc as scs

TRAJECTORY = {"pseudotime": "time", "weights": "arm", "n_jobs": 1}


def wave(time, arm):
    return np.where(arm == "A", np.sin(4 * time), -time) - 2


@pytest.fixture
def adata():
    rng = np.random.default_rng(0)
    obs = pd.DataFrame({"time": rng.random(400), "arm": rng.choice(["A", "B"], 400)}).rename(index=str)
    adata = ad.AnnData(rng.poisson(3 + 6 * np.outer(obs["time"], np.arange(20) < 2)).astype(np.float32), obs)
    adata.var_names = [f"g{gene}" for gene in range(20)]
    noise = rng.normal(0, 0.3, (2, 400))
    adata.obsm["activity"] = pd.DataFrame(
        {"Wnt": wave(obs["time"], obs["arm"]) + noise[0], "noise": noise[1]}, obs.index
    )
    return adata


def test_negative_scores_are_fitted_stored_and_drawn(adata, tmp_path):
    adata.obs["level"] = -1.0
    scs.tl.trends(adata, scores=["activity", "level"], **TRAJECTORY)
    saved = round_trip(adata, tmp_path)
    curves = scs.get.trends(saved, "Wnt")
    assert_allclose(curves["mean"], wave(curves["time"], curves["lineage"]), atol=0.2)
    assert_allclose(scs.get.trends(saved, "level")[["low", "mean", "high"]], -1)
    fits = scs.get.trend_fits(saved).set_index("gene")
    assert fits["explained"].round(1).to_dict() == {"Wnt": 0.8, "noise": 0, "level": 0}
    assert fits.loc["noise", "edf"] < 5.5 < fits.loc["Wnt", "edf"]
    assert_allclose(scs.get.trend_cells(saved, "Wnt")["value"], adata.obsm["activity"]["Wnt"])
    ax = scs.pl.trends(saved, "Wnt")
    assert ax.get_ylabel() == "Score" and ax.get_ylim()[1] < 0
    assert [label.get_text() for label in scs.pl.trend_heatmap(saved, n_genes=1).get_yticklabels()] == ["Wnt"]
    with refused(saved, "neither tested nor clustered"):
        scs.tl.trend_test(saved)


def test_the_curve_is_the_penalised_natural_spline(adata):
    scs.tl.trends(adata, scores="activity", pseudotime="time")
    curve = scs.get.trends(adata, "Wnt")
    basis = CubicSpline(curve.attrs["knots"], np.eye(6), bc_type="natural")
    fine = np.linspace(*curve.attrs["knots"][::5], 4001)
    penalty = np.trapezoid(basis(fine, 2)[:, :, None] * basis(fine, 2)[:, None], fine, axis=0)
    design = basis(adata.obs["time"])
    information = design.T @ design + scs.get.trend_fits(adata)["smoothing"][0] * penalty
    found = np.linalg.solve(information, design.T @ adata.obsm["activity"]["Wnt"])
    assert_allclose(curve["mean"][1:], basis(curve["time"][1:]) @ found, atol=1e-4)


def test_bands_hold_where_a_score_is_noisier(adata):
    time, arm = adata.obs["time"].to_numpy(), adata.obs["arm"].to_numpy()
    noise = np.random.default_rng(1).normal(size=(400, 150)) * (0.1 + time[:, None] ** 2)
    adata.obsm["many"] = wave(time, arm)[:, None] + noise
    scs.tl.trends(adata, scores="many", **TRAJECTORY)
    curves = scs.get.trends(adata, n_points=20, level=0.9)
    covered = pd.Series(wave(curves["time"], curves["lineage"])).between(curves["low"], curves["high"])
    assert 0.87 < covered.mean() < 0.96 and covered[curves["time"] > 0.7].mean() > 0.85


def test_covariates_conditions_and_missing_values(adata):
    rng = np.random.default_rng(1)
    adata.obs["batch"] = np.where(rng.random(400) < adata.obs["time"], "late", "early")
    adata.obs["drug"] = rng.choice(["no", "yes"], 400)
    adata.obs["score"] = 3.0 * (adata.obs["batch"] == "late") - (adata.obs["drug"] == "yes") + rng.normal(0, 0.1, 400)
    adata.obs.loc[["0", "1"], "score"] = np.nan
    scs.tl.trends(adata, scores="score", covariates="batch", condition="drug", **TRAJECTORY)
    curves = scs.get.trends(adata)
    level = 3 * (adata.obs["batch"] == "late").mean()
    assert_allclose(curves["mean"], level - (curves["condition"] == "yes"), atol=0.12)
    assert curves.attrs["n_cells_left_out"] == 2


def test_scores_lie_beside_genes_and_any_gene_is_drawn(adata):
    adata.var["highly_variable"] = np.arange(20) > 0
    adata.obs["g1"] = -adata.obs["time"]  # the activity of a regulator bears its gene's name
    scs.tl.trends(adata, **TRAJECTORY)
    genes = scs.get.trends(adata)
    scs.tl.trends(adata, scores=["activity", "g1"], **TRAJECTORY)
    assert_frame_equal(scs.get.trends(adata), genes)
    assert (
        scs.get.trends(adata, "g1")["mean"].min() > 0 >= scs.get.trends(adata, "g1", key="trends_scores")["low"].max()
    )
    unfitted, score = scs.pl.trends(adata, ["g0", "Wnt"], lineages=1)
    curve = unfitted.lines[-1].get_ydata()
    assert curve[-1] > 2 * curve[0] and score.lines[-1].get_ydata().max() < 0
    assert len(scs.pl.trend_heatmap(adata, genes=["g0", "g1"]).get_yticklabels()) == 2


@pytest.mark.parametrize("logged", [False, True])
def test_a_gene_that_is_left_in_raw_alone_is_drawn(adata, logged):
    logs = np.log1p(adata.X * np.median(adata.X.sum(axis=1)) / adata.X.sum(axis=1, keepdims=True))
    adata.raw = ad.AnnData(logs if logged else adata.X, adata.obs, adata.var)
    sliced = adata[:, 1:].copy()
    scs.tl.trends(sliced, **TRAJECTORY)
    curve = scs.pl.trends(sliced, ["g0", "g1"])[0].lines[-1].get_ydata()
    assert_allclose(scs.get.trend_cells(sliced, "g0")["value"], logs[:, 0], rtol=1e-5)
    assert_allclose(curve[[10, -10]], np.log1p([3.6, 7.8]), atol=0.2)
    assert len(scs.pl.trend_heatmap(sliced, genes=["g1", "g0"]).get_yticklabels()) == 2


def test_an_anndata_of_scores(adata):
    activities = ad.AnnData(adata.obsm["activity"], adata.obs)
    with refused(activities, 'negative.*scores="X"'):
        scs.tl.trends(activities, **TRAJECTORY)
    scs.tl.trends(activities, scores="X", **TRAJECTORY)
    scs.tl.trends(adata, scores="activity", **TRAJECTORY)
    assert_frame_equal(scs.get.trends(activities), scs.get.trends(adata))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": "absent"}, "is in neither"),
        ({"scores": "arm"}, "does not hold numbers"),
        ({"scores": "infinite"}, "infinite"),
        ({"scores": ["activity", "Wnt"]}, "occur twice"),
        ({"scores": "Wnt", "offset": "depth"}, "belong to genes"),
        ({"scores": "Wnt", "hold_out": True}, "belong to genes"),
    ],
)
def test_bad_scores_are_refused(adata, options, message):
    adata.obs = adata.obs.assign(infinite=np.inf, Wnt=adata.obs["time"])
    with refused(adata, message):
        scs.tl.trends(adata, **options, **TRAJECTORY)
