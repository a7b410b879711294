"""The solver against slow NumPy and against R's NMF."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import DATA
from scipy import sparse
from scipy.special import kl_div

from sincell_sc._compute.lanes import LANES
from sincell_sc._nmf import restarts as restarts_module
from sincell_sc._nmf.batches import run_batches
from sincell_sc._nmf.entries import N_FOLDS, Entries, Mask
from sincell_sc._nmf.restarts import restarts
from sincell_sc._nmf.solver import Batch, Stopping

STOPPING = Stopping(0.005, 2000)


def counts(shape, seed=0):
    rng = np.random.default_rng(seed)
    return rng.poisson(rng.gamma(1, 1, (shape[0], 3)) @ rng.gamma(0.5, 1, (3, shape[1]))).astype(float)


def visible_entries(batch, lane):
    mask = batch.mask
    visible = mask.visible[np.ix_(mask.row_class, mask.column_class)][:, :, lane]
    return visible if batch.entries.cells_are_rows else visible.T


def product(batch, lane):
    usage, loadings = batch.factors(lane)
    return usage @ loadings.T


@pytest.mark.parametrize("shape", [(90, 61), (61, 90)])
@pytest.mark.parametrize("k", [1, 2, 7])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_step_is_the_masked_multiplicative_update(shape, k, form):
    x, rng = counts(shape), np.random.default_rng(1)
    seen = np.arange(N_FOLDS)[:, None] != np.arange(LANES)  # the last eight lanes see everything
    batch = Batch.random(Entries.of(form(x)), seen, k, rng)
    rows, columns = batch.rows.value.astype(float), batch.columns.value.astype(float)
    batch.step(0)
    on_visible, on_hidden = batch.divergences()
    for lane in (0, 5, 15):
        visible = visible_entries(batch, lane)
        values, shown = (x, visible) if shape[0] > shape[1] else (x.T, visible.T)
        a, b = rows[:, :, lane], columns[:, :, lane]
        ratio = shown * values / (a @ b.T)
        new_a = a * (ratio @ b) / (shown @ b)
        new_b = b * (ratio.T @ a) / (shown.T @ new_a)
        expected = new_a @ new_b.T if shape[0] > shape[1] else new_b @ new_a.T
        np.testing.assert_allclose(product(batch, lane), expected, rtol=2e-5)
        terms = kl_div(x, expected + 1e-30)
        np.testing.assert_allclose(on_visible[lane], terms[visible].sum(), rtol=1e-5)
        np.testing.assert_allclose(on_hidden[lane], terms[~visible].sum(), rtol=1e-5)


def test_without_momentum_the_divergence_never_rises():
    batch = Batch.random(Entries.of(counts((50, 40))), np.True_, 4, np.random.default_rng(0))
    path = []
    for _ in range(30):
        batch.step(0)
        path.append(batch.divergences()[0])
    assert (np.diff(path, axis=0) < 0).all()


def test_shrinking_mixes_in_the_prediction_of_one_factor():
    batch = Batch.random(Entries.of(counts((50, 40))), np.True_, 4, np.random.default_rng(0))
    before = product(batch, 3)
    batch.shrink(0.2)
    one_factor = np.outer(before.sum(axis=1), before.sum(axis=0)) / before.sum()
    np.testing.assert_allclose(product(batch, 3), 0.8 * before + 0.2 * one_factor, rtol=1e-5)


def test_hidden_entries_do_not_reach_the_fit():
    x, seen = counts((64, 48)) + 1, np.arange(N_FOLDS)[:, None] > 0

    def fit(values):
        batch = Batch.random(Entries.of(values), seen, 3, np.random.default_rng(0))
        for _ in range(10):
            batch.step(0)
        return batch

    first = fit(x)
    visible = visible_entries(first, 0)
    assert (visible.mean(axis=0) == 7 / 8).all() and (visible.mean(axis=1) == 7 / 8).all()
    np.testing.assert_allclose(product(fit(np.where(visible, x, 1000)), 0), product(first, 0), rtol=1e-4)


def test_from_the_start_of_r_it_ends_as_low_and_with_the_same_groups():
    expected = json.loads((DATA / "nmf/small_fixed_start.json").read_text())
    x = pd.read_csv(DATA / "nmf/small_counts.csv.gz", index_col=0).to_numpy(float)
    x = np.log2(x / x.sum(axis=1, keepdims=True) * np.median(x.sum(axis=1)) + 1)
    entries = Entries.of(x)
    start = (pd.read_csv(DATA / f"nmf/small_{name}0.csv").to_numpy()[:, :, None] for name in "HW")
    batch = Batch(entries, Mask.draw(entries, np.True_, np.random.default_rng(0)), *start)
    assert batch.converge(STOPPING, slice(None), lambda: False)
    assert batch.n_steps < expected["stop"]["n_iter"]
    assert kl_div(x, product(batch, 0)).sum() <= 1.001 * expected["stop"]["kl"]
    assert len(set(zip(batch.factors(0)[0].argmax(axis=1), expected["group"], strict=True))) == 3


@pytest.mark.parametrize("scale", [1e-40, 1e40])
def test_the_scale_of_the_values_does_not_matter(scale):
    x = counts((40, 30)) + 1
    (plain,), (scaled,) = (restarts(values, [3], 5, STOPPING, 0, 1) for values in (x, x * scale))
    assert scaled.divergence / scale == pytest.approx(plain.divergence, rel=1e-3)


def test_starting_on_a_sample_of_the_cells_ends_as_low(monkeypatch):
    x = counts((800, 100))
    x = sparse.csr_array(x[x.any(axis=1)])
    (direct,) = restarts(x, [3], 10, STOPPING, 0, 1)
    monkeypatch.setattr(restarts_module, "_PILOT_CELLS", (100, 150))
    (piloted,) = restarts(x, [3], 10, STOPPING, 0, 1)
    assert piloted.n_iter < direct.n_iter
    assert piloted.divergence <= 1.001 * direct.divergence


def test_batches_are_told_when_the_run_is_given_up():
    def task(item, cancelled):
        asked.append(cancelled)
        assert not cancelled()
        raise KeyboardInterrupt

    asked = []
    with pytest.raises(KeyboardInterrupt):
        list(run_batches(task, [0], Entries.of(np.ones((3, 3))), 2, 1, "Test"))
    assert asked[0]()
