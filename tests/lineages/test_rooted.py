"""One reading of a rooted trajectory, and one name for each lineage."""

import numpy as np
import pytest
from helpers import log_normalize, refused, round_trip

import sincell_sc as scs
from sincell_sc._graph.rooted import Rooted, as_lineage_names, distinct, find_lineage
from sincell_sc._lineages.stored.rooted import read_rooted


@pytest.fixture(scope="module")
def both():
    adata = scs.datasets.simulate("fork", n_cells=300, n_genes=200)
    log_normalize(adata)
    scs.tl.hierarchy(adata)
    scs.tl.branches(adata, groupby="true_branch", n_iter=10)
    scs.tl.pseudotime(adata, adata.uns["root_cell"])
    adata.obs["stage"] = adata.obs["true_branch"].astype(str) + np.where(adata.obs["true_position"] < 0.5, "a", "b")
    scs.tl.lineages(adata, "stage", start="b0a", use_rep="X_hierarchy", n_iter=0)
    return adata


def random_paths(rng):
    parent = [-1, *(rng.integers(-1, node) for node in range(1, 12))]
    paths = [[node] for node in range(12) if node not in parent]
    for path in paths:
        while parent[path[0]] >= 0:
            path.insert(0, parent[path[0]])
    return paths


@pytest.mark.parametrize("seed", range(20))
def test_segments_are_the_sets_of_lineages_through_a_node(seed):
    paths = random_paths(np.random.default_rng(seed))
    weights = np.array([[node in path for path in paths] for node in range(12)], float)
    time = np.array([next(path.index(node) for path in paths if node in path) for node in range(12)], float)
    tree = Rooted.of([f"L{each}" for each in range(len(paths))], time, weights, paths)
    through = [tuple(np.flatnonzero(row)) for row in weights]
    assert [tree.segments[each].lineages for each in tree.segment] == through
    assert len(tree.segments) == len(set(through))
    for number, segment in enumerate(tree.segments):
        below = sorted(lineage for child in segment.children for lineage in tree.segments[child].lineages)
        assert segment.parent < number
        assert segment.start <= segment.end
        assert below in ([], list(segment.lineages))
        assert list(tree.below(number)) == [set(own) <= set(segment.lineages) for own in through]


def test_an_unreached_cell_has_no_time_weight_or_segment():
    weights = np.array([[1, 1], [1, 0], [0, 1], [1, 1], [0, 0]], float)
    tree = Rooted.of(["a", "b"], np.array([0, 1, 1, np.nan, 1]), weights, [[0, 1], [0, 2]])
    assert tree.segment.tolist() == [0, 1, 2, -1, -1]
    assert np.isnan(tree.time[3:]).all()
    assert not tree.weights[3:].any()
    assert (tree.forks, tree.label(0)) == ([0], "a + b")


def test_names_are_distinct_and_never_read_as_numbers():
    assert distinct(["a", "a (1)", "a", "b"], taken=["b"]) == ["a (2)", "a (1)", "a (3)", "b (1)"]
    names = as_lineage_names(["2", "1"], "leiden")
    assert [find_lineage(names, each) for each in (1, "2", "leiden 1")] == [0, 1, 1]
    assert find_lineage(["2", "1"], 1) == 1  # a user's own labels
    with pytest.raises(ValueError, match="'leiden 2', 'leiden 1', or a number from 1 to 2"):
        find_lineage(names, 3)


@pytest.mark.parametrize(("key", "column"), [("hierarchy", "true_branch"), ("lineages", "stage")])
def test_a_lineage_bears_the_name_of_the_cells_at_its_end(both, key, column, tmp_path):
    tree = read_rooted(both, key).tree
    last = np.where(tree.weights > 0.9, tree.time[:, None], -1).argmax(axis=0)
    assert tree.names == list(both.obs[column].iloc[last])
    table = scs.get.lineages(round_trip(both, tmp_path), key=key)
    assert list(table.index) == list(table["end"]) == tree.names
    assert list(table["number"]) == [1, 2]
    assert list(table["n_cells"]) == list((tree.weights > 0).sum(axis=0))
    assert table.equals(scs.get.lineages(both[:50], key=key))
    assert np.mean((tree.segment == 0) == (both.obs["true_branch"] == "b0")) > 0.8


def test_every_call_has_one_default_and_says_which(both):
    adata = both.copy()
    assert list(scs.get.lineages(adata).columns) == list(scs.get.lineages(adata, key="hierarchy").columns)
    for key, method in ("lineages", "Slingshot"), ("hierarchy", "default tree"):
        table = scs.get.lineages(adata)
        scs.tl.trends(adata, lineages=[2], hold_out=False, mask_var=np.arange(200) < 5)
        fitted = scs.get.trends(adata, "g0").attrs
        assert read_rooted(adata, None).key == table.attrs["key"] == fitted["rooted_key"] == key
        assert table.attrs["method"] == fitted["method"] == method
        assert fitted["lineages"] == [table.index[1]]
        adata.uns.pop("lineages", None)


def test_a_missing_or_stale_trajectory_says_what_to_run(both):
    adata = both.copy()
    with refused(adata, "one of the keys 'lineages', 'hierarchy'"):
        read_rooted(adata, "other")
    del adata.uns["lineages"], adata.uns["hierarchy_backbone"]
    for key in (None, "hierarchy"):
        with refused(adata, "rebuilt or removed. Run `scs.tl.pseudotime`"):
            scs.get.lineages(adata, key=key)
