"""Trends against tradeSeq 1.13.12, on a simulated fork and on the bone marrow data of Paul et al. 2015."""

import json
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import DATA, shared

import sincell_sc as scs
from sincell_sc._stats.tmm import tmm_factors
from sincell_sc._store import read_matrix
from sincell_sc._trends import Hypothesis
from sincell_sc._trends.stored.trends import StoredTrends
from sincell_sc._trends.wald import wald_test

RUNS = {
    "default": {},
    "covariate": {"covariates": "batch"},
    "weights": {"observation_weights": "weights"},
    "conditions": {"condition": "condition"},
    "one_lineage": {"lineages": 1},
    "bone_marrow": {},
}
OPTIONS = {"association_exact": {"method": "wald"}, "early_knots_1_3": {"knots": (1, 3)}}


def folder(run):
    return shared("reference/trends/bone_marrow") if run == "bone_marrow" else DATA / "trends"


def expected(run, kind):
    return pd.read_csv(folder(run) / f"{run.replace('bone_marrow', 'default')}_{kind}.csv.gz")


@cache
def fitted(run):
    cells = pd.read_csv(folder(run) / "cells.csv.gz").rename(index=str)
    if run == "bone_marrow":  # with the default offsets
        adata = ad.read_h5ad(shared("data/bone_marrow.h5ad"))
        adata.obs["lineage"] = cells["lineage"].to_numpy()
        scs.tl.trends(adata, pseudotime="published_pseudotime", weights="lineage")
        return adata
    counts, weights = (pd.read_csv(folder(run) / f"{name}.csv.gz").rename(index=str) for name in ("counts", "weights"))
    adata = ad.AnnData(counts, obs=cells, layers={"weights": weights.to_numpy()})
    scs.tl.trends(adata, pseudotime="time", weights="lineage", offset="offset", **RUNS[run])
    return adata


def assert_mostly(errors, tolerance):
    """The reference holds for 95% of the genes: where the REML score is flat, no two optimisers agree."""
    errors = np.abs(np.asarray(errors))
    assert np.sum(~(errors <= tolerance)) <= np.ceil(0.05 * len(errors)), np.sort(errors)[-5:]


def assert_same_test(found, wanted):
    wanted = wanted.dropna(subset="stat")
    found = found.set_index("gene").loc[wanted["gene"]]
    assert_mostly((found["statistic"].to_numpy() - wanted["stat"]) / (1 + wanted["stat"]), 0.03)
    assert_mostly(found["df"].to_numpy() - wanted["df"], 0)


@pytest.mark.parametrize("run", RUNS)
def test_fits(run):
    found, wanted = scs.get.trend_fits(fitted(run)), expected(run, "fit")
    knots = json.loads((folder(run) / "knots.json").read_text())[run.replace("bone_marrow", "default")]
    np.testing.assert_allclose(found.attrs["knots"], knots, atol=1e-8)
    assert (found["status"] == "ok").all()
    assert_mostly((1 / found["theta"] + 0.01) / (1 / wanted["theta"] + 0.01) - 1, 0.01)
    assert_mostly(found["edf"] - wanted["edf"], 0.1)
    assert_mostly(found["aic"] - wanted["aic"], 0.2)


@pytest.mark.parametrize("run", RUNS)
def test_curves(run):
    adata, wanted = fitted(run), expected(run, "curves")
    order = [name for name in ("gene", "lineage", "condition", "time") if name in wanted]
    found = scs.get.trends(adata, n_points=20).astype({"gene": str}).sort_values(order, ignore_index=True)
    wanted = wanted.sort_values(order, ignore_index=True)
    log_mean = np.log(found["mean"])
    if run == "covariate":  # tradeSeq predicts for the batch of the first cell, and we for the average
        batch = adata.obs["batch"].to_numpy()
        effects = pd.Series(StoredTrends.read(adata, "trends").fit.effects[:, 0], adata.var_names)
        log_mean += found["gene"].map(effects) * (batch[0] - batch.mean()) / batch.std()
    np.testing.assert_allclose(found["time"], wanted["time"], atol=1e-4)
    assert_mostly((log_mean - wanted["log_mean"]).abs().groupby(found["gene"]).max(), 0.01)


@pytest.mark.parametrize("run", RUNS)
def test_tests(run):
    adata, checked = fitted(run), set()
    for (name, part), wanted in expected(run, "tests").groupby(["test", "part"]):
        test, threshold = name.removesuffix("_exact").removesuffix("_knots_1_3").removesuffix("_l2fc1"), "l2fc" in name
        peer_is_wrong = (
            name == "association"
            or (run == "conditions" and threshold and test != "association")
            or (test == "condition" and part != "lineage1")  # it uses a knot past the end of lineage 2
        )
        if peer_is_wrong:
            continue
        scs.tl.trend_test(adata, test, min_log2fc=int(threshold), replicates="cells", **OPTIONS.get(name, {}))
        found = scs.get.trend_test(adata, test, part=part.removeprefix("lineage"))
        assert_same_test(found, wanted)
        if wanted["log_fc"].notna().all():
            column = "log2fc" if test.endswith("end") else "overall_log2fc"
            effect = found.set_index("gene")[column][wanted["gene"]].to_numpy() * np.log(2)
            effect *= 2 if run == "conditions" and test != "association" else 1  # it sums the conditions' curves
            assert_mostly(effect - wanted["log_fc"], 0.01)
        checked.add(test)
    assert len(checked) == {"one_lineage": 2, "conditions": 6}.get(run, 5)


@pytest.mark.parametrize("name", ["condition", "condition_l2fc1"])
def test_the_condition_test_differs_only_in_leaving_out_knots_past_the_end(name):
    class AllKnots(Hypothesis):
        def window(self, frame, *spans):
            return frame.knots[0], frame.knots[-1]

    stored, wanted = StoredTrends.read(fitted("conditions"), "trends"), expected("conditions", "tests")
    hypothesis = AllKnots("condition", np.log(2) * ("l2fc" in name))
    outcome = wald_test(stored.fit, stored.frames, stored.fold, hypothesis, [[0, 1]])
    found = pd.DataFrame({"gene": stored.adata.var_names, "statistic": outcome.statistic[:, 0], "df": outcome.df[:, 0]})
    assert_same_test(found, wanted[(wanted["test"] == name) & (wanted["part"] == "global")])
    assert [len(rows[0]) for rows in Hypothesis("condition").sides(stored.frames[0])] == [6, 5]


def test_the_aic_table():
    adata = fitted("default")
    scs.tl.trend_knots(adata, n_knots=range(3, 9))
    errors = scs.get.trend_knots(adata).to_numpy() - expected("default", "aic").set_index("gene").to_numpy()
    assert_mostly(np.abs(errors).max(axis=1), 0.2)


def test_tmm_factors():
    wanted = pd.read_csv(folder("bone_marrow") / "cells.csv.gz")["tmm"]
    np.testing.assert_allclose(tmm_factors(read_matrix(fitted("bone_marrow"))), wanted, rtol=1e-8)
