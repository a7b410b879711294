"""What real experiments add to a trajectory must not shape its tree: poor cells, the cycle, depth, gaps and batches."""

import numpy as np
import pandas as pd
import pytest
from helpers import log_normalize, refused, simulated
from scoring import analyse, score
from simulate_hard import FORK, MITOSIS, S_PHASE, simulate
from truth import count_tips, pseudotime_score

import sincell_sc as scs
from sincell_sc._space import Expression
from sincell_sc._states.sampling import FITTED_CELLS, representative_cells

pytestmark = pytest.mark.filterwarnings("ignore:.*no root reaches")

LINE = [(0, 1, 1.2, 1), (1, 2, 1.2, 1)]


def hard(scenario, seed=1, n_cells=1500):
    return log_normalize(simulate(scenario, n_cells=n_cells, seed=seed))


@pytest.mark.parametrize("seed", range(2))
def test_nearly_empty_cells_are_placed_but_make_no_branch(seed):
    adata = scs.datasets.simulate("fork", n_cells=400, n_genes=400, rng=seed)
    rng = np.random.default_rng(seed)
    kept = np.append(20 / adata.X[:8].sum(axis=1), rng.uniform(0.15, 1, 392))
    adata.X = rng.binomial(adata.X.astype(int), kept[:, None]).astype(np.float32)
    scs.tl.trajectory(log_normalize(adata), root="c20")
    assert (adata.obs["hierarchy_set_aside"][:8] == "nearly empty").all()
    assert count_tips(adata) == 3
    assert adata.obs[["hierarchy_branch", "hierarchy_pseudotime"]].notna().all(axis=None)


def test_doublets_and_damaged_cells_are_set_aside_with_their_reason():
    adata = hard("dirty", n_cells=2500)
    fitted = analyse(adata)
    reason = fitted.obs["hierarchy_set_aside"]
    is_doublet = adata.obs["group"] == "doublet"
    assert (reason[adata.obs["damage"] > 0.6] == "damaged").mean() > 0.6
    assert is_doublet[reason == "doublet"].mean() > 0.5
    assert reason[~is_doublet & (adata.obs["damage"] == 0)].notna().mean() < 0.02
    assert score(adata, fitted=fitted).items() >= {"found": 2, "extra": 0}.items()
    scs.tl.hierarchy(adata, set_aside=False)
    assert adata.obs["hierarchy_set_aside"].isna().all()


def test_the_cell_cycle_bends_a_differentiation_only_if_it_is_kept():
    adata = hard({"edges": LINE, "cycle": 2.0})
    adata.obs["true_time"] = adata.obs["time"]
    is_cyclic = adata.var["true_cycle"].to_numpy()
    renamed = adata.copy()
    renamed.var_names = "fly_" + adata.var_names
    own = [["fly_" + gene for gene in genes] for genes in (S_PHASE, MITOSIS)]
    mouse = adata.copy()
    mouse.var_names = adata.var_names.str.capitalize()
    for data, option in ((adata, "remove"), (mouse, "remove"), (renamed, own)):
        scs.tl.hierarchy(data, cell_cycle=option)
        scs.tl.pseudotime(data, {"group": "stem"}, n_iter=8)
        used = data.var["hierarchy_genes"].to_numpy()
        assert used[is_cyclic].mean() < 0.3
        assert used[~is_cyclic].mean() > 0.95
        assert pseudotime_score(data) > 0.93
    scs.tl.hierarchy(adata, cell_cycle="keep")
    scs.tl.pseudotime(adata, {"group": "stem"}, n_iter=8)
    assert pseudotime_score(adata) < 0.85
    with refused(adata, "fewer than 4 genes"):
        scs.tl.hierarchy(adata, cell_cycle=[S_PHASE[:2], MITOSIS])


def test_a_cell_cycle_alone_is_named_and_runs_one_way_round():
    rng = np.random.default_rng(0)
    adata = scs.datasets.simulate("none", n_cells=600, n_genes=400)
    angle = rng.uniform(0, 2 * np.pi, adata.n_obs)
    genes = [*S_PHASE, *MITOSIS]
    peaks = np.repeat([2.0, 4.0], [len(S_PHASE), len(MITOSIS)])
    adata.X[:, : len(genes)] = rng.poisson(3 * np.exp(np.cos(angle[:, None] - peaks)))
    adata.var_names = [*genes, *adata.var_names[len(genes) :]]
    scs.tl.trajectory(log_normalize(adata), root=adata.obs_names[angle.argmin()])
    assert scs.get.structure(adata).cell_cycle
    assert "cell cycle" in scs.get.structure(adata).sentence
    assert scs.get.branches(adata)["kind"].tolist() == ["cycle"]
    assert np.abs(np.exp(1j * (adata.obs["hierarchy_pseudotime"] - angle)).mean()) > 0.9


@pytest.mark.parametrize("n_cells", [150, 500])
@pytest.mark.parametrize("seed", [5, 6])
def test_a_clean_ring_is_a_ring(n_cells, seed):
    adata = simulated("cycle", n_cells=n_cells, n_genes=300, rng=seed)
    scs.tl.trajectory(adata)
    assert scs.get.branches(adata)["kind"].tolist() == ["cycle"]


def test_a_line_along_which_depth_falls_is_no_cloud():
    adata = hard("rare", seed=12, n_cells=4000)
    scs.tl.hierarchy(adata)
    scs.tl.structure(adata, n_iter=19)
    assert scs.get.structure(adata).verdict == "continuum"


def test_an_atlas_gets_a_verdict_for_each_part_and_its_types_stay_points():
    adata = hard({"edges": FORK, "n_types": 3}, n_cells=2500)
    fitted = analyse(adata)
    parts = scs.get.structure(fitted).parts
    table = scs.get.branches(fitted)
    on_tree = adata.obs["time"].notna()
    assert parts["verdict"].tolist() == ["continuum", "none", "none", "none"]
    assert ((fitted.obs["hierarchy_part"] == 1) == on_tree).mean() > 0.99
    assert table.query("part > 1")[["kind", "support"]].to_numpy().tolist() == [["point", 0]] * 3
    assert table.groupby("part")["n_cells"].sum().tolist() == parts["n_cells"].tolist()
    assert fitted.obs["hierarchy_pseudotime"][~on_tree].isna().mean() > 0.99


def test_a_time_course_with_gaps_is_ordered_and_its_bridges_are_marked():
    adata = simulated("line", n_cells=2000, n_genes=300)
    adata = adata[adata.obs["true_time"] % 0.75 < 0.15].copy()
    scs.tl.trajectory(adata, root=adata.obs["true_time"].idxmin())
    assert pseudotime_score(adata) > 0.93
    assert scs.get.branches(adata)["gap"].any()


def test_a_root_in_two_places_starts_both():
    adata = simulated("line", n_cells=500, n_genes=300, rng=2)
    place = adata.obs["true_time"] / adata.obs["true_time"].max()
    adata.obs["state"] = np.where((place < 0.12) | (place > 0.88), "source", "other")
    scs.tl.hierarchy(adata)
    scs.tl.pseudotime(adata, {"state": "source"})
    time = adata.obs["hierarchy_pseudotime"] / adata.obs["hierarchy_pseudotime"].max()
    assert max(time[place < 0.12].median(), time[place > 0.88].median()) < 0.3


def test_sampling_days_as_batches_keep_the_order():
    adata = simulated("line", n_cells=600, n_genes=300, rng=1)
    time = adata.obs["true_time"] / adata.obs["true_time"].max()
    adata.obs["day"] = np.digitize(time + np.random.default_rng(1).normal(0, 0.05, 600), [0.25, 0.5, 0.75]).astype(str)
    scs.tl.trajectory(adata, root=time.idxmin(), batch_key="day")
    assert count_tips(adata) == 2
    assert pseudotime_score(adata) > 0.9


def test_a_branch_of_one_sample_says_so():
    adata = simulated("fork", n_cells=400, n_genes=300)
    others = np.random.default_rng(0).choice(["a", "b", "c"], adata.n_obs)
    adata.obs["mouse"] = np.where(adata.obs["true_branch"] == "b2", "c", others)
    adata.obs.loc[(adata.obs["true_branch"] == "b0") & (adata.obs["true_time"] > 0.8), "mouse"] = "c"
    scs.tl.hierarchy(adata)
    scs.tl.branches(adata, groupby="true_branch", sample_key="mouse")
    assert scs.get.branches(adata)["caveat"].to_dict() == {"b0": "", "b1": "", "b2": "one sample"}


def test_a_state_of_three_cells_in_a_thousand_gets_its_share_of_the_fit():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40_000, 60)) * rng.lognormal(0, 0.5, 60) + np.outer(rng.normal(size=40_000), np.ones(60))
    values[:120, :12] += 2 * values[:, :12].std(axis=0) * np.tile([1, -1], 6)
    fitted, weights = representative_cells(Expression(values))
    assert len(fitted) <= FITTED_CELLS
    assert (fitted < 120).sum() > 50
    assert weights.sum() == pytest.approx(40_000)
    assert weights[fitted < 120].sum() == pytest.approx(120, rel=0.3)


def test_a_graph_that_the_user_chose_is_followed():
    adata = simulated("cycle", n_cells=300, n_genes=300)
    found = {}
    for method, options in {"auto": {}, "mst": {}, "imc": {"k": 5}}.items():
        scs.tl.hierarchy(adata, method=method, **options)
        scs.tl.pseudotime(adata, adata.uns["root_cell"], n_iter=10)
        found[method] = adata.obs["hierarchy_pseudotime"].copy(), scs.get.branches(adata)["kind"].tolist()
    assert found["auto"][1] == ["cycle"]
    assert "cycle" not in found["mst"][1]
    assert (
        pd.concat([time for time, _ in found.values()], axis=1).corr().to_numpy()[np.triu_indices(3, 1)].max() < 0.999
    )


def test_resampling_stops_early_only_if_every_branch_is_clear():
    adata = simulated("fork", n_cells=300, n_genes=200)
    scs.tl.trajectory(adata)
    assert scs.get.branches(adata).attrs["n_iter"] == 20
    assert not scs.get.branches(adata)["uncertain"].any()
    adata = scs.datasets.myoblasts()
    scs.tl.hierarchy(adata)
    scs.tl.branches(adata)
    doubtful = scs.get.branches(adata, rejected=True).query("0.2 < support < 0.9")["support"].iloc[0]
    scs.tl.branches(adata, min_support=doubtful)
    table = scs.get.branches(adata, rejected=True)
    assert table.attrs["n_iter"] > 20
    assert table["uncertain"].any()


def test_progenitors_at_a_fork_do_not_start_at_the_tip_of_a_short_arm():
    adata = simulated([(0, 1, 2.0), (0, 2, 2.0), (0, 3, 0.6)], n_cells=900, n_genes=400)
    reach = np.where(adata.obs["true_branch"] == "b2", 0.25, 0.7)
    adata.obs["state"] = np.where(adata.obs["true_time"] < reach, "progenitor", adata.obs["true_branch"])
    scs.tl.trajectory(adata, root="progenitor", groupby="state")
    assert sorted(scs.get.lineages(adata).index) == ["b0", "b1", "b2"]
