"""What a matrix holds is read from its values, and tools get the same logarithms from every form."""

import math

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import refused, round_trip, shared
from scipy import sparse

import sincell_sc as scs
from sincell_sc._store import RAW, find_group, gene_mask, read_counts, read_depth, read_kind, read_labels, read_logs
from sincell_sc._store.source import Source
from sincell_sc._store.values import Reading

COUNTS = Reading("counts")
NORMALIZED = Reading("normalized")
SCALED = Reading("scaled")


def draw(mean=2.0, seed=0, n_genes=300):
    rng = np.random.default_rng(seed)
    expected = rng.gamma(2, mean / 2, n_genes) * rng.lognormal(0, 0.35, (200, 1))
    expected[:100, :20] *= 4
    return rng.negative_binomial(8, 8 / (8 + expected)).astype(float)


def normalized(counts, target=None):
    totals = counts.sum(axis=1, keepdims=True)
    return counts / totals * (target or np.median(totals))


def logs_of(adata, **options):
    return sparse.csr_array(read_logs(adata, **options).matrix).toarray()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("mean", [0.4, 3, 200])
def test_every_form_gives_the_same_logarithms(form, mean):
    counts = draw(mean)
    logs = np.log1p(normalized(counts))
    stored = {COUNTS: counts, NORMALIZED: normalized(counts)}
    stored |= {Reading("log", base): logs / math.log(base) for base in (math.e, 2, 10)}
    for reading, values in stored.items():
        adata = ad.AnnData(form(values.astype(np.float32)), uns={"log1p": {"base": 3}})  # another matrix's record
        assert read_kind(adata) == reading
        np.testing.assert_allclose(logs_of(adata), logs, rtol=1e-5)


@pytest.mark.parametrize("base", [math.e, 2, 10])
@pytest.mark.parametrize("target", [None, 1e4])
def test_the_base_shows_in_a_few_genes_and_after_rounding(base, target):
    logs = np.log1p(normalized(draw(), target)) / math.log(base)
    for values in (logs[:, :12], logs.round(3)):
        assert read_kind(ad.AnnData(values)) == Reading("log", base)


def test_deep_values_show_their_base_by_equal_totals_or_by_their_counts():
    counts = draw(500) + 100
    logs = np.log2(1 + normalized(counts))
    assert read_kind(ad.AnnData(logs[:, :-1])).base == 2  # one gene fewer: the totals are only nearly equal
    assert read_kind(ad.AnnData(logs[:, :30])).base == math.e
    assert read_kind(ad.AnnData(logs[:, :30], uns={"log1p": {"base": 2}})).base == 2
    assert read_kind(ad.AnnData(logs[:, :30], layers={"counts": counts[:, :30]})).base == 2


@pytest.mark.parametrize("mean", [1.5, 30])
def test_fractional_counts_are_counts(mean):
    rng = np.random.default_rng(0)
    counts = draw(mean)[:, 20:]
    counts = counts[:, counts.max(axis=0) < 30] if mean < 30 else counts
    one_half = counts.copy()
    one_half[0, 0] += 0.5
    ambient = np.maximum(counts - rng.uniform(0, 0.2, counts.shape[1]), 0)
    for values in (one_half, ambient, counts * 0.9, counts * rng.uniform(0.7, 1, counts.shape)):
        adata = ad.AnnData(values)
        assert read_kind(adata) == COUNTS
        np.testing.assert_allclose(logs_of(adata), np.log1p(normalized(values)), rtol=1e-5)
        np.testing.assert_array_equal(read_counts(adata, whole=False).matrix, values)
        with refused(adata, "whole"):
            read_counts(adata)


@pytest.mark.parametrize("seed", range(3))
def test_small_values_without_a_trace_are_taken_for_logarithms(seed):
    rng = np.random.default_rng(seed)
    for values in (rng.random((80, 40)), rng.normal(8, 0.3, (80, 400)), rng.gamma(2, 1, (80, 40))):
        assert read_kind(ad.AnnData(values)) == Reading("log", math.e)


def test_fpkm_is_normalized_or_its_logarithm():
    adata = scs.datasets.myoblasts()
    assert read_kind(adata) == Reading("log", math.e)
    assert read_kind(ad.AnnData(np.expm1(adata.X))) == NORMALIZED


@pytest.mark.parametrize("centre", [0, 1])
def test_scaled_values_give_way_to_raw_or_to_the_counts(centre):
    counts = draw()
    logs = np.log1p(normalized(counts))
    scaled = (logs - centre * logs.mean(axis=0)) / logs.std(axis=0, ddof=1)
    adata = ad.AnnData(scaled)
    assert read_kind(adata) == SCALED
    with refused(adata, "A fold change needs.*log scale.*declare"):
        read_logs(adata).check_unscaled("A fold change")
    adata.layers["counts"] = counts
    np.testing.assert_allclose(logs_of(adata), logs, rtol=1e-5)
    for values in (counts, logs / math.log(2)):
        adata = ad.AnnData(scaled, raw=ad.AnnData(sparse.csr_matrix(values)))[:, ::-7].copy()
        assert read_logs(adata).layer == RAW
        np.testing.assert_allclose(logs_of(adata), logs[:, ::-7], rtol=1e-5)


def test_scaled_values_may_be_clipped():
    logs = np.log1p(normalized(draw(20)))
    assert read_kind(ad.AnnData(np.minimum(logs / logs.std(axis=0, ddof=1), 10))) == SCALED


def test_counts_come_from_raw_in_the_order_of_the_genes():
    counts = draw()
    adata = ad.AnnData(np.log1p(counts), raw=ad.AnnData(counts))[:, ::-1].copy()
    np.testing.assert_array_equal(read_counts(adata).matrix, counts[:, ::-1])


def test_depth_outlasts_slicing_the_genes():
    counts = draw()
    totals = counts.sum(axis=1)
    recorded = [{"obs": {name: totals}} for name in ("total_counts", "nCount_RNA")]
    for entries in (*recorded, {"raw": ad.AnnData(counts)}):
        few = ad.AnnData(counts, **entries)[:, :12].copy()
        np.testing.assert_allclose(read_depth(few, None), totals)
        np.testing.assert_allclose(logs_of(few), np.log1p(normalized(counts))[:, :12], rtol=1e-5)
        scs.pp.normalize(few, "rpm")
        np.testing.assert_allclose(few.X, normalized(counts, 1e6)[:, :12])
    few = ad.AnnData(np.log1p(normalized(counts)), layers={"counts": counts})[:, :12].copy()
    ratio = read_depth(few, "counts") / totals
    np.testing.assert_allclose(ratio, ratio[0], rtol=1e-5)


def test_a_few_genes_alone_do_not_give_the_depth():
    few = ad.AnnData(draw()[:, :12])
    with refused(few, "too few to tell each cell's depth.*total_counts"):
        scs.tl.hierarchy(few)
    scs.pp.declare(few, "counts")
    np.testing.assert_allclose(logs_of(few), np.log1p(normalized(few.X)), rtol=1e-5)


def test_totals_of_other_values_are_no_depth():
    counts = draw()
    thinned = np.random.default_rng(0).binomial(counts.astype(int), 0.2).astype(float)
    before_thinning = {"obs": {"total_counts": counts.sum(axis=1)}, "var": {"mean_counts": counts.mean(axis=0)}}
    of_logs = {"obs": {"total_counts": np.log1p(thinned).sum(axis=1)}}
    for entries in (before_thinning, of_logs, {"obs": {"total_counts": np.full(200, 1e4)}}):
        np.testing.assert_allclose(read_depth(ad.AnnData(thinned, **entries), None), thinned.sum(axis=1))


def test_a_statement_outlasts_subsets_and_files_but_no_transformation(tmp_path):
    adata = ad.AnnData(np.random.default_rng(0).uniform(1, 9, (300, 50)))
    adata.layers["other"] = adata.X.copy()
    scs.pp.declare(adata, "log", base=2)
    renamed = adata.copy()
    renamed.obs_names = "cell" + renamed.obs_names
    for same in (adata, adata[::-5, 3::4].copy(), round_trip(adata, tmp_path), renamed):
        assert read_kind(same) == Reading("log", 2) and read_kind(same, "other").base == math.e
    scs.pp.declare(adata, "normalized")
    np.testing.assert_allclose(logs_of(adata), np.log1p(adata.X))
    adata.X = np.log1p(adata.X)
    assert read_kind(adata) == Reading("log", math.e)


def test_a_statement_about_raw():
    values = np.random.default_rng(0).uniform(1, 9, (30, 50))
    adata = ad.AnnData(values - 5, raw=ad.AnnData(values))[:, 10:].copy()
    scs.pp.declare(adata, "log", base=10, layer=".raw")
    np.testing.assert_allclose(logs_of(adata), values[:, 10:] * math.log(10))


def test_impossible_statements_are_refused():
    adata = ad.AnnData(np.random.default_rng(0).normal(size=(30, 5)))
    for words, kind, options in (
        ("negative", "counts", {}),
        ("unknown", "tpm", {}),
        ("belongs to", "scaled", {"base": 2}),
        ("out of range", "log", {"base": 1}),
        ("not in `adata.layers`", "log", {"layer": "gone"}),
    ):
        with refused(adata, words):
            scs.pp.declare(adata, kind, **options)


@pytest.mark.filterwarnings("ignore:The dispersions do not fall")
@pytest.mark.parametrize("key_added", [None, "ours"])
def test_our_own_normalisation_is_on_record(key_added):
    for method, options, reading in (
        ("vst", {"keep_zeros": True, "size_factors": "rpm"}, Reading("log", 2)),
        ("poisson", {"log": True}, SCALED),
        ("upper_quartile", {}, NORMALIZED),
    ):
        adata = ad.AnnData(draw(10, n_genes=60))
        scs.pp.normalize(adata, method, key_added=key_added, n_jobs=1, **options)
        assert read_kind(adata[::2, :30], key_added) == reading


def test_a_result_on_counts_is_that_on_their_logarithms_and_is_replayed(tmp_path):
    counts = draw(n_genes=80)[::3]
    raw, logged = ad.AnnData(counts), ad.AnnData(np.log2(1 + normalized(counts)))
    for adata in (raw, logged):
        scs.tl.hierarchy(adata, method="mst", n_jobs=1)
    np.testing.assert_allclose(*(each.obsp["hierarchy_distances"].toarray() for each in (raw, logged)), rtol=1e-5)
    shuffled = round_trip(raw, tmp_path)[::-1, ::-1].copy()
    record = scs._store.read(shuffled, "hierarchy", "tl.hierarchy")
    first = Source.resolve(raw, layer=None, mask_var=None).matrix
    np.testing.assert_array_equal(Source.reread(shuffled, record).matrix, first[::-1, ::-1])
    for adata in (shuffled, logged):
        scs.tl.support(adata, method="replicates", model="negative_binomial", dispersion="fitted", n_iter=2, n_jobs=1)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_files_on_disk_are_read_alike(form, tmp_path):
    counts = draw()
    ad.AnnData(form(counts)).write_h5ad(tmp_path / "a.h5ad")
    backed = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    np.testing.assert_allclose(logs_of(backed), np.log1p(normalized(counts)), rtol=1e-5)


def test_a_lazily_read_file_gives_its_labels_and_values(tmp_path):
    pytest.importorskip("xarray")
    counts = draw()
    obs = {"type": pd.Categorical(["a", "b"] * 100), "day": np.arange(200) % 2.0, "total_counts": counts.sum(axis=1)}
    adata = ad.AnnData(sparse.csr_matrix(counts), obs, {"highly_variable": np.arange(300) % 2})
    adata.write_h5ad(tmp_path / "a.h5ad")
    lazy = ad.experimental.read_lazy(tmp_path / "a.h5ad")
    for column in ("type", "day"):
        assert list(read_labels(lazy, column, "groupby")) == list(read_labels(adata, column, "groupby"))
    assert gene_mask(lazy, "highly_variable").sum() == 150
    np.testing.assert_allclose(logs_of(lazy), logs_of(adata))


@pytest.mark.parametrize("dtype", [int, float, object, "boolean", "Int64", "category"])
def test_a_mask_may_be_ones_and_zeros(dtype):
    adata = ad.AnnData(np.ones((2, 3)))
    adata.var["highly_variable"] = pd.Series([1, 0, 1], adata.var_names).astype(dtype)
    assert gene_mask(adata, scs._store.HIGHLY_VARIABLE).tolist() == [True, False, True]
    with refused(adata, "True or False"):
        gene_mask(adata, [0, 1, 2])


def test_a_group_is_found_by_its_number():
    obs = {"float": np.float32([0, 0.1, 2]), "int": [0, 1, 2], "text": ["1", "01", "b"]}
    adata = ad.AnnData(np.ones((3, 1)), obs)
    floats, ints, texts = (read_labels(adata, column, "root") for column in obs)
    assert [find_group(floats, group) for group in (0, "0", 0.1, 2.0, 3, "x")] == [0, 0, 1, 2, None, None]
    assert find_group(ints, 1.0) == 1
    assert [find_group(texts, group) for group in (1, "01", 1.0)] == [1, 0, None]


@pytest.mark.parametrize(
    ("name", "reading"),
    [
        *((f"real/{name}", Reading("log", math.e)) for name in ("moignard", "bargaje", "kouno", "deng", "pbmc68k")),
        ("real/olsson", SCALED),
        ("maits", Reading("log", 2)),
        ("bone_marrow", COUNTS),
    ],
)
def test_real_sets_and_panels_of_them(name, reading):
    adata = ad.read_h5ad(shared(f"data/{name}.h5ad"))
    assert read_kind(adata) == reading
    assert read_kind(ad.AnnData(adata.X[:, ::10])).kind == reading.kind
