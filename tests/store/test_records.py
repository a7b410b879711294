"""A result replaces only its own entries, and is refused once it is stale."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import refused, round_trip
from scipy import sparse

from sincell_sc import _store

N_CELLS, N_GENES = 40, 12
SLOTS = ("obs", "var", "obsm", "varm", "obsp", "varp", "layers")


def blank():
    return ad.AnnData(np.ones((N_CELLS, N_GENES)))


def entries(adata, seed):
    rng = np.random.default_rng(seed)
    n_obs, n_vars = adata.shape
    return {
        "obs": {"a": pd.Categorical(rng.choice(["0", "1"], n_obs)), "time": np.append(rng.random(n_obs - 1), np.nan)},
        "var": {"a": rng.random(n_vars) < 0.5},
        "obsm": {"a": rng.random((n_obs, 3))},
        "varm": {"a": rng.random((n_vars, 2))},
        "obsp": {"a": sparse.random(n_obs, n_obs, 0.2, "csr", random_state=seed)},
        "varp": {"a": rng.random((n_vars, n_vars))},
        "layers": {"a": sparse.random(n_obs, n_vars, 0.5, "csr", random_state=seed)},
    }


def run(adata, seed=0, key="result", call="tl.tool", **settings):
    _store.write(adata, key, call=call, settings=settings, **entries(adata, seed))
    return adata


def renamed(adata):
    adata = adata.copy()
    adata.obs_names = "sample_" + adata.obs_names
    return adata


HARMLESS = {
    "nothing": lambda adata: adata,
    "reordered": lambda adata: adata[::-1, ::-1].copy(),
    "fewer cells": lambda adata: adata[::3].copy(),
    "fewer genes": lambda adata: adata[:, ::2].copy(),
    "renamed": renamed,
    "renamed subset": lambda adata: renamed(adata[::-2]),
}


@pytest.mark.parametrize("slot", [*SLOTS, "uns"])
def test_an_entry_of_the_user_is_never_replaced(slot):
    adata = blank()
    name = "result" if slot == "uns" else "a"
    getattr(adata, slot)[name] = "mine" if slot == "uns" else entries(adata, 5)[slot]["a"]
    with refused(adata, rf"adata.{slot}\['{name}'\].*key_added"):
        run(adata)


@pytest.mark.parametrize("slot", SLOTS)
def test_an_entry_that_the_user_replaced_is_neither_replaced_nor_dropped(slot):
    adata = run(blank())
    getattr(adata, slot)["a"] = entries(adata, 5)[slot]["a"]
    with refused(adata, "key_added"):
        _store.check_writable(adata, "result", "tl.tool", **{slot: ["a"]})
    _store.write(adata, "result", call="tl.tool", settings={})
    assert [each for each in SLOTS if "a" in getattr(adata, each)] == [slot]


@pytest.mark.parametrize("change", ["nothing", "reordered", "fewer cells"])
def test_one_edited_label_makes_a_column_the_users(change):
    adata = HARMLESS[change](run(blank()))
    adata.obs.loc["0", "a"] = "1" if adata.obs.loc["0", "a"] == "0" else "0"
    with refused(adata, "key_added"):
        run(adata)


@pytest.mark.parametrize("change", HARMLESS)
def test_a_result_is_read_and_replaced_after_a_harmless_change(change, tmp_path):
    adata = HARMLESS[change](round_trip(run(blank()), tmp_path, "h5ad"))
    assert _store.result_behind(adata, "time").key == "result"
    run(adata, 1)
    np.testing.assert_array_equal(adata.obsm["a"], entries(adata, 1)["obsm"]["a"])


def test_neither_another_tools_result_nor_an_input_is_replaced():
    adata = run(blank())
    with refused(adata, "result of `scs.tl.tool`.*key_added"):
        run(adata, call="tl.other")
    with refused(adata, "key_added"):
        run(adata, key="second")
    for setting in ("use_rep", "layer", "groupby"):
        with refused(adata, "own input.*key_added"):
            run(adata, **{setting: "a"})


def test_a_child_goes_stale_only_when_the_outcome_of_its_parent_differs():
    adata = run(blank())
    parents = (_store.read(adata, "result", "tl.tool"),)
    _store.write(adata, "child", call="tl.child", settings={}, parents=parents, obs={"depth": np.arange(N_CELLS)})
    assert _store.result_behind(run(adata), "depth").key == "child"
    with refused(run(adata, 1), r"obs\['depth'\]` is out of date.*tl.child"):
        _store.result_behind(adata, "depth")
    adata.obs["depth"] = 1.0
    assert _store.result_behind(adata, "depth") is None


def test_tables_that_differ_give_different_tokens():
    adata = blank()
    tokens = set()
    for value in (1.0, 2.0, 1.0):
        _store.write(adata, "result", call="tl.tool", settings={}, data={"table": pd.DataFrame({"value": [value]})})
        tokens.add(_store.read(adata, "result", "tl.tool").token)
    assert len(tokens) == 2


@pytest.mark.parametrize("n_each", [N_CELLS, N_CELLS // 2, 5])
def test_joined_results_are_refused(n_each):
    parts = [run(blank(), seed)[:n_each] for seed in (0, 1)]
    joined = ad.concat(parts, uns_merge="first", index_unique="-")
    assert _store.stored_keys(joined, "tl.tool") == []
    with refused(joined, "concat.*tl.tool"):
        _store.read(joined, "result", "tl.tool")


def test_a_tool_runs_again_on_joined_results():
    joined = ad.concat([run(blank(), seed) for seed in (0, 1)], uns_merge="first", index_unique="-", pairwise=True)
    assert _store.stored_keys(run(joined), "tl.tool") == ["result"]


def test_a_copy_under_another_key_is_no_second_result():
    adata = run(blank())
    adata.uns["filtered"] = adata.uns["result"].copy()
    assert _store.stored_keys(adata, "tl.tool") == ["result"]
