"""The default analysis in one call, and its findings."""

import pandas as pd
import pytest
from helpers import refused, simulated

import sincell_sc as scs
from sincell_sc._analysis import tools
from sincell_sc._analysis.findings import _has_bare_tips, findings


def small(topology="fork", **options):
    return simulated(topology, n_cells=240, n_genes=200, **options)


def test_one_call_is_its_steps_and_says_what_they_found(capsys):
    adata, by_steps = small(), small()
    scs.tl.trajectory(adata, root="b0", groupby="true_branch", key_added="one")
    scs.tl.hierarchy(by_steps)
    scs.tl.branches(by_steps, groupby="true_branch")
    scs.tl.pseudotime(by_steps, "b0", groupby="true_branch")
    scs.tl.fates(by_steps)
    assert scs.get.fates(adata).equals(scs.get.fates(by_steps))
    lines = capsys.readouterr().out.splitlines()
    assert lines == findings(by_steps)
    assert lines[0].startswith("The 240 cells form a trajectory")
    assert "starts at the cells labelled b0" in lines[1]
    for name, support in scs.get.lineages(adata)["support"].items():
        assert any(line.startswith(f"{name}: found in {support:.0%} of resamples") for line in lines)


def test_a_root_is_never_guessed_and_a_tip_of_the_first_call_can_be_it(capsys):
    adata = small()
    scs.tl.trajectory(adata)
    assert "Without a root" in capsys.readouterr().out
    assert "hierarchy_pseudotime" not in adata.obs
    scs.tl.trajectory(adata, root=adata.obs["hierarchy_branch"][adata.uns["root_cell"]], verbose=False)
    assert adata.obs["hierarchy_pseudotime"].corr(adata.obs["true_time"]) > 0.9
    assert not capsys.readouterr().out


def test_a_tip_can_be_the_root_of_a_fresh_copy():
    adata, fresh = small(), small()
    scs.tl.trajectory(adata, verbose=False)
    scs.tl.trajectory(fresh, root=adata.obs["hierarchy_branch"][adata.uns["root_cell"]], verbose=False)
    assert fresh.obs["hierarchy_pseudotime"].corr(fresh.obs["true_time"]) > 0.9


@pytest.mark.parametrize(("gaps", "doubted"), [([True, False, False], False), ([True, True, False], True)])
def test_tips_that_no_cells_lead_up_to_are_doubted(gaps, doubted):
    table = pd.DataFrame({"kind": "terminal", "gap": gaps}, index=["a", "b", "c"])
    assert _has_bare_tips(table) == doubted


def test_a_loop_has_no_fates_to_tell_of(capsys):
    adata = simulated("cycle", n_cells=300, n_genes=200)
    scs.tl.trajectory(adata, root=adata.obs_names[0])
    printed = capsys.readouterr().out
    assert "closed loop" in printed
    assert "fate" not in printed


@pytest.mark.filterwarnings("ignore:.*no root reaches")
@pytest.mark.parametrize(("topology", "verdict"), [("cloud", "no trajectory"), ("clusters", "not a trajectory")])
def test_without_a_trajectory_nothing_invites_belief_in_one(topology, verdict, capsys):
    adata = small(topology)
    scs.tl.trajectory(adata, root=adata.obs_names[0])
    printed = capsys.readouterr().out
    assert verdict in printed.splitlines()[0]
    assert not [words for words in ("leads to", "resamples", "undecided") if words in printed]
    assert topology == "clusters" or not {"hierarchy_pseudotime", "hierarchy_fate"} & set(adata.obs)


@pytest.mark.parametrize(
    ("options", "match"),
    [
        ({"root": "nothing"}, "neither"),
        ({"root": "b9", "groupby": "true_branch"}, "not a group"),
        ({"ends": "b1"}, "Pass that column"),
        ({"ends": "b9", "groupby": "true_branch"}, "not a group"),
        ({"sample_key": "donor"}, "donor"),
        ({"batch_key": "donor"}, "donor"),
        ({"min_support": 2}, "min_support"),
        ({"root": "g0", "key_added": "mine"}, "mine_fate"),
    ],
)
def test_options_are_checked_before_any_work(options, match, monkeypatch):
    adata = small()
    adata.obs["mine_fate"] = "my own"
    monkeypatch.setattr(tools, "hierarchy", lambda *_, **__: pytest.fail("the work began"))
    with refused(adata, match):
        scs.tl.trajectory(adata, **options)


def test_a_failure_in_the_last_step_leaves_the_earlier_results(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    adata = small()
    scs.tl.hierarchy(adata, n_comps=3)
    before = adata.copy()
    monkeypatch.setattr(tools, "fates", interrupt)
    with refused(adata, None, KeyboardInterrupt):
        scs.tl.trajectory(adata, root="b0", groupby="true_branch")
    assert adata.obs.equals(before.obs)
    assert (adata.obsm["X_hierarchy"] == before.obsm["X_hierarchy"]).all()
