import numpy as np
import pytest
from helpers import round_trip, simulated

import sincell_sc as scs


def test_myoblasts_carry_their_credit():
    adata = scs.datasets.myoblasts()
    assert adata.shape == (271, 2000)
    assert "Trapnell" in adata.uns["source"]


@pytest.mark.parametrize(
    ("topology", "n_leaves"), [("line", 2), ("fork", 3), ("tree", 5), ("cycle", 0), ("two_lines", 4)]
)
def test_trajectories_carry_their_truth(topology, n_leaves, tmp_path):
    adata = round_trip(scs.datasets.simulate(topology, n_cells=200, n_genes=50), tmp_path)
    assert adata.uns["n_leaves"] == n_leaves
    assert adata.obs["true_time"].idxmin() == adata.uns["root_cell"]
    assert adata.obs["true_time"].isna().any() == (topology == "two_lines")


def test_programs_do_what_they_say():
    adata = simulated("line")
    trend = adata.to_df().corrwith(adata.obs["true_time"]).groupby(adata.var["program"], observed=True).median()
    assert trend["up"] > 0.3
    assert trend["down"] < -0.3
    assert abs(trend["none"]) < 0.1


@pytest.mark.parametrize("topology", ["none", "cloud", "clusters"])
def test_the_seed_fixes_dense_and_sparse_counts_alike(topology):
    first, same, other = (
        scs.datasets.simulate(topology, n_cells=60, sparse=form, rng=seed)
        for form, seed in [(False, 1), (True, 1), (False, 2)]
    )
    np.testing.assert_array_equal(first.X, same.X.toarray())
    assert (first.X != other.X).any()
    assert not first.uns["has_trajectory"]


@pytest.mark.parametrize(
    "options",
    [{"topology": "spiral"}, {"n_cells": 0}, {"shares": [1]}, {"topology": "line", "n_tips": 4}, {"n_cells": 10**8}],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=r"Pass|Choose|must|Leave"):
        scs.datasets.simulate(**options)
