"""The command, from a file to its outputs and its errors."""

import gzip
import io
import subprocess
import sys

import anndata as ad
import numpy as np
import pytest
from helpers import simulated
from scipy import sparse

import sincell_sc as scs
from sincell_sc._analysis.findings import findings
from sincell_sc._store import read_matrix
from sincell_sc.cli import _analysis, _run, main
from sincell_sc.cli._values import prepare

pytest.importorskip("plotly")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def counts():
    return write_counts(60)


def write_counts(n_cells):
    adata = scs.datasets.simulate("line", n_cells=n_cells, n_genes=60)
    adata.obs["stage"] = np.where(adata.obs["true_time"] < adata.obs["true_time"].quantile(0.2), "early", "late")
    scs.io.write(adata, "in.h5ad")
    return adata


def test_the_demo_prints_the_findings_and_saves_three_files(tmp_path, capsys):
    assert main(["demo"]) == 0
    printed = capsys.readouterr()
    adata = ad.read_h5ad("sincell_demo.h5ad")
    assert "\n".join(findings(adata)) in printed.out and "form a trajectory" in printed.out and not printed.err
    assert "Support by" not in printed.out and "Switches" in printed.out
    assert (tmp_path / "hierarchy.png").read_bytes().startswith(b"\x89PNG")
    page = (tmp_path / "sincell_demo.html").read_text(encoding="utf-8")
    assert "These cells form a trajectory" in page and "left as they are" in page and 'id="left-out"' not in page
    assert (scs.datasets.myoblasts().X != adata.X).sum() == 0
    assert (scs.get.trend_test(adata)["padj"] < 0.05).sum() > 100


def test_counts_with_a_root_groups_and_gene_sets(tmp_path, capsys):
    counts = write_counts(60)
    (tmp_path / "sets.gmt").write_text("\t".join(["first", "", *counts.var_names[:20]]))
    before = (tmp_path / "in.h5ad").read_bytes()
    options = "--root early --groupby stage --gene-sets sets.gmt --report out.html --output out.h5ad --jobs 1"
    assert main(["run", "in.h5ad", *options.split()]) == 0
    printed, adata = capsys.readouterr().out, ad.read_h5ad("out.h5ad")
    assert "Read 60 cells and 60 genes" in printed and "standard preprocessing of scanpy" in printed
    assert (tmp_path / "in.h5ad").read_bytes() == before
    np.testing.assert_array_equal(adata.layers["counts"], counts.X)
    assert adata.obs["hierarchy_pseudotime"].corr(adata.obs["true_time"], "spearman") > 0.8
    assert scs.get.trend_test(adata).attrs["trajectory"] == "held out"
    assert list(scs.get.gene_set_association(adata).index) == ["first"]
    assert list(scs.get.enrichment(adata, key="trends_association")["group"]) == ["late: rising", "late: falling"]
    assert len(scs.get.enrichment(adata)) == 2


def test_a_spreadsheet_table_with_cells_in_columns(counts, tmp_path, capsys):
    table = np.log1p(counts[:, :50].to_df().T.astype(float)).round(4).rename(columns=str.upper)
    text = "\ufeffMy experiment\r\n\r\n" + table.to_csv(sep=";", decimal=",")
    (tmp_path / "table.csv.gz").write_bytes(gzip.compress(text.encode()))
    assert main(["run", "table.csv.gz", "--output", "out.h5ad", "--cells", "columns"]) == 0
    assert "Read 60 cells and 50 genes" in capsys.readouterr().out
    np.testing.assert_array_equal(ad.read_h5ad("out.h5ad").to_df(), table.T)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_counts_are_normalised_and_kept(form, capsys):
    raw = np.random.default_rng(0).poisson(np.linspace(0.1, 5, 2100), (30, 2100))
    raw[3] = 0
    with pytest.warns(UserWarning, match="1 cells without any count"):
        values = prepare(ad.AnnData(form(raw), layers={"counts": form(2 * raw)}, uns={"log1p": {"base": 2}}))
    adata, raw = values.adata, np.delete(raw, 3, axis=0)
    depth = raw.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(adata.to_df(), np.log1p(raw / depth * np.median(depth)), rtol=1e-5)
    np.testing.assert_array_equal(adata.to_df(values.counts), raw)
    np.testing.assert_array_equal(adata.to_df("counts"), 2 * raw)
    assert 2000 <= adata.var["highly_variable"].sum() < 2100 and capsys.readouterr() == ("", "")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_linear_values_stay_and_their_logarithm_is_used(counts, form):
    tpm = 1e6 * counts.X / counts.X.sum(axis=1, keepdims=True)
    values = prepare(ad.AnnData(form(tpm)))
    np.testing.assert_array_equal(values.adata.to_df(), tpm)
    one_count = np.median(np.where(tpm > 0, tpm, np.inf).min(axis=1))
    np.testing.assert_allclose(values.adata.to_df(values.layer), np.log1p(tpm / one_count), rtol=0.05)


def test_a_root_among_discrete_groups_still_gives_the_page(tmp_path, capsys):
    scs.io.write(scs.datasets.simulate("clusters", n_cells=150, n_genes=200, n_clusters=3), "in.h5ad")
    assert main(["run", "in.h5ad", "--root", "c0", "--report", "out.html"]) == 0
    page = (tmp_path / "out.html").read_text(encoding="utf-8")
    assert (
        "3 distinct groups" in page
        and "along the trajectory are skipped" in page
        and "are skipped" in capsys.readouterr().err
    )


def run(adata, options):
    scs.io.write(adata, "in.h5ad")
    assert main(["run", "in.h5ad", "--output", "out.h5ad", "--jobs", "1", *options.split()]) == 0
    return ad.read_h5ad("out.h5ad")


def test_ends_fates_genes_and_conditions(capsys):
    adata = scs.datasets.simulate("fork", n_cells=480, n_genes=100)
    adata.obs["mouse"] = np.arange(480) % 6
    adata.obs["genotype"] = np.where(adata.obs["mouse"] < 3, "mutant", "normal")
    adata = adata[(adata.obs["genotype"] == "normal") | (adata.obs["true_branch"] != "b2")].copy()
    adata = run(adata, "--groupby true_branch --root b0 --ends b1,b2 --condition genotype --sample-key mouse")
    printed = capsys.readouterr().out
    assert sorted(scs.get.fates(adata)) == ["b1", "b2"] and scs.get.lineages(adata)["end_given"].all()
    assert len(scs.get.fork_genes(adata)) == 100 and set(scs.get.switches(adata)["lineage"]) == {"b1", "b2"}
    assert scs.get.conditions(adata, "fate")["padj"].min() < 0.05
    assert '"batch_key": "mouse"' in adata.uns["hierarchy"]["sincell_sc"]
    assert all(words in printed for words in ("Deciding genes", "Switches, b2", "3 mutant against 3 normal"))


def test_a_root_from_sampling_times_or_from_a_tip_of_an_earlier_run(capsys):
    adata = scs.datasets.simulate("fork", n_cells=240, n_genes=100)
    adata.obs["day"] = adata.obs["true_time"].round()
    tip = run(adata, "").obs["hierarchy_branch"][adata.uns["root_cell"]]
    assert f"Tip {tip}" in capsys.readouterr().out
    for root in tip, "day":
        assert (
            run(adata, f"--root {root} --report a.html").obs["hierarchy_pseudotime"].corr(adata.obs["true_time"]) > 0.9
        )
    capsys.readouterr()
    assert main(["run", "in.h5ad", "--output", "out.h5ad", "--jobs", "1", "--root", "B9"]) == 1
    assert "The tips are" in capsys.readouterr().err


@pytest.mark.parametrize("matrix", ["missing", "the embedding", "empty"])
def test_a_file_with_only_an_embedding(matrix, capsys):
    source = simulated("line", n_cells=150, n_genes=100)
    scs.pp.reduce(source, "pca", n_comps=8, key_added="rep")
    points = source.obsm["X_rep"]
    X = {"missing": None, "the embedding": points, "empty": sparse.csr_matrix((150, 30))}[matrix]
    adata = ad.AnnData(X, obs=source.obs, obsm={"X_rep": points})
    adata = run(adata, f"--use-rep X_rep --root {source.uns['root_cell']} --report a.html --figure a.png")
    printed = capsys.readouterr()
    assert adata.obs["hierarchy_pseudotime"].corr(adata.obs["true_time"]) > 0.9
    assert "no genes" in printed.out and "switches" not in adata.uns and not printed.err
    if matrix == "missing":
        assert main(["run", "in.h5ad", "--output", "out.h5ad"]) == 1
        assert "--use-rep: 'X_rep'" in capsys.readouterr().err


@pytest.mark.parametrize("topology", ["cloud", "clusters"])
def test_without_a_trajectory_nothing_is_computed_along_one(topology, capsys):
    adata = scs.datasets.simulate(topology, n_cells=200, n_genes=100)
    adata.obs["drug"] = ["a", "b"] * 100
    adata = run(adata, "--root c0 --condition drug --groupby hierarchy_branch --color hierarchy_fate --figure a.png")
    printed = capsys.readouterr()
    assert not {"switches", "trends", "conditions", "hierarchy_fork_genes"} & set(adata.uns)
    assert not [words for words in ("leads to", "resamples", "Switches", "Trend", "Conditions") if words in printed.out]
    assert "comparison of conditions are skipped" in printed.err


def test_connect_bridges_separate_parts(capsys):
    adata = scs.datasets.simulate("two_lines", n_cells=240, n_genes=200)
    root = f"--root {adata.uns['root_cell']}"
    assert run(adata, root).obs["hierarchy_pseudotime"].isna().any()
    assert "or pass --connect" in capsys.readouterr().err
    assert run(adata, f"{root} --connect").obs["hierarchy_pseudotime"].notna().all()


def test_support_on_request(counts, capsys):
    median = scs.get.support(run(counts, "--support"))["similarity"].median()
    assert f"Support by gene subsampling: median {median:.2f}" in capsys.readouterr().out


def test_counts_are_found_in_raw(counts):
    counts.raw = counts.copy()
    adata = counts[:, ::-2].copy()
    adata.X = np.log1p(adata.X) - 1
    values = prepare(adata)
    assert values.scaled and values.expression == values.counts
    np.testing.assert_array_equal(read_matrix(adata, values.counts), counts.X[:, ::-2])


def test_fractional_counts_are_normalised(counts):
    counts.X = counts.X.astype(float)
    counts.X[0, 0] += 0.5
    totals = np.expm1(prepare(counts).adata.X).sum(axis=1)
    np.testing.assert_allclose(totals, totals[0], rtol=1e-4)


def test_stated_values_symbols_and_numbered_batches(counts, capsys):
    counts.X = np.log2(1 + counts.X * np.random.default_rng(0).uniform(0.5, 2, counts.shape))
    counts.var["label"] = counts.var_names.str.upper()
    counts.obs["plate"] = np.arange(60) % 3
    scs.io.write(counts, "in.h5ad")
    options = "--values log2 --gene-symbols label --color G3 --batch-key plate --output out.h5ad --report a.html"
    assert main(["run", "in.h5ad", "--jobs", "1", *options.split()]) == 0
    assert "logarithms to base 2" in capsys.readouterr().out
    assert list(ad.read_h5ad("out.h5ad").obs["plate"].cat.categories) == [0, 1, 2]


def test_a_second_run_leaves_nothing_stale_of_the_first(counts, capsys):
    assert main(["run", "in.h5ad", "--root", "early", "--groupby", "stage", "--output", "one.h5ad", "--jobs", "1"]) == 0
    again = ["run", "one.h5ad", "--output", "two.h5ad", "--jobs", "1", "--seed", "1"]
    assert main([*again, "--color", "hierarchy_pseudotime"]) == 1
    assert "left from an earlier run" in capsys.readouterr().err
    assert main(again) == 0
    adata = ad.read_h5ad("two.h5ad")
    assert not [name for name in [*adata.obs, *adata.obsm, *adata.uns] if "pseudotime" in name or "trends" in name]
    assert "stage" in adata.obs and "no longer hold" in capsys.readouterr().out
    assert main([*again, "--root", "early"]) == 0


@pytest.mark.filterwarnings("ignore:.*not whole numbers")
def test_trends_of_log_values_make_no_false_discoveries():
    for adata in (scs.datasets.myoblasts()[:, ::2].copy(), simulated("line", n_cells=300, n_genes=500)):
        adata.layers.pop("counts", None)
        adata.obs["time"] = np.random.default_rng(0).random(adata.n_obs)
        scs.tl.trends(adata, pseudotime="time")
        scs.tl.trend_test(adata)
        table = scs.get.trend_test(adata)
        assert (table["pvalue"] < 0.05).mean() < 0.05 and not (table["padj"] < 0.05).any()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("in.h5ad", "Nothing would be saved"),
        ("gone.h5ad --report a.html", "does not exist"),
        ("in.h5ad --output in.h5ad", "overwrite the input"),
        ("in.h5ad --output link.h5ad", "overwrite the input"),
        ("in.h5ad --output twin.h5ad", "overwrite the input"),
        ("in.h5ad --report ./in.h5ad", "overwrite the input"),
        ("store.zarr --output store.zarr/out.h5ad", "overwrite the input"),
        ("in.h5ad --report a.html --output a.html", "the same file"),
        ("in.h5ad --report a.h5ad", "wrong ending"),
        ("in.h5ad --report nowhere/a.html", "folder"),
        ("in.h5ad --report a.html --root G7", "Did you mean 'g7'"),
        ("in.h5ad --report a.html --root stage=middle", "--root 'middle' is not a group"),
        ("in.h5ad --report a.html --groupby kind", "--groupby 'kind' is not a column"),
        ("in.h5ad --report a.html --batch-key kind", "--batch-key 'kind' is not a column"),
        ("in.h5ad --report a.html --color kind", "--color 'kind'"),
        ("in.h5ad --report a.html --gene-sets gone.gmt", "gone.gmt"),
        ("in.h5ad --report a.html --seed -1", "--seed -1 is out of range"),
        ("in.h5ad --report a.html --root Stage", "Did you mean 'stage'"),
        ("in.h5ad --report a.html --root stage", "no plain order in time"),
        ("in.h5ad --report a.html --ends late", "--ends needs --groupby"),
        ("in.h5ad --report a.html --groupby stage --ends late,last", "--ends 'last' is not a group"),
        ("in.h5ad --report a.html --groupby hierarchy_branch --ends B1", "groups of your own"),
        ("in.h5ad --report a.html --use-rep X_scVI", "--use-rep 'X_scVI' is not in"),
        ("in.h5ad --report a.html --use-rep X_scVI --support", "Leave out one"),
        ("in.h5ad --report a.html --sample-key mouse", "--sample-key 'mouse' is not a column"),
        ("in.h5ad --report a.html --condition stage", "--condition needs --root"),
        ("in.h5ad --report a.html --reference early", "--reference needs --condition"),
        ("in.h5ad --report a.html --root early --condition drug", "--condition 'drug' is not a column"),
        ("in.h5ad --report a.html --root early --condition true_branch", "fewer than two values"),
        ("in.h5ad --report a.html --root early --condition stage --reference x", "--reference 'x' is not one"),
        ("in.h5ad --report a.html --root early --condition stage --sample-key true_time", "whole samples"),
        ("in.h5ad --report a.html --jobs 0", "--jobs"),
        ("few.csv --report a.html", "at least 24 cells"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(counts, tmp_path, capsys, monkeypatch, arguments, words):
    monkeypatch.setattr(_analysis.Analysis, "run", lambda _: pytest.fail("the work began"))
    (tmp_path / "link.h5ad").symlink_to("in.h5ad")
    (tmp_path / "twin.h5ad").hardlink_to("in.h5ad")
    (tmp_path / "store.zarr").mkdir()
    (tmp_path / "store.zarr" / "zarr.json").touch()
    counts[:5].to_df().to_csv("few.csv")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert main(["run", *arguments.split()]) == 1
    printed = capsys.readouterr()
    assert words in printed.err and printed.err.count("\n") == 1
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_without_the_extra_only_the_demo_goes_on(counts, tmp_path, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    assert main(["run", "in.h5ad", "--report", "a.html"]) == 1
    assert "sincell-sc[report]" in capsys.readouterr().err
    monkeypatch.setattr(_run.datasets, "myoblasts", lambda: counts)
    assert main(["demo", "--color", "stage", "--root", "early", "--figure", "a.svg"]) == 0
    assert "The page is skipped" in capsys.readouterr().err
    assert {path.name for path in tmp_path.iterdir()} == {"in.h5ad", "a.svg", "sincell_demo.h5ad"}


def test_a_name_that_the_console_cannot_show_does_not_end_the_run(counts, monkeypatch):
    scs.io.write(counts, "β.h5ad")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), "cp1252"))
    assert main(["run", "β.h5ad", "--output", "out.h5ad", "--jobs", "1"]) == 0
    assert rb"from \u03b2.h5ad" in printed.getvalue()


def test_a_wrong_option_is_one_line_from_the_module():
    done = subprocess.run(
        [sys.executable, "-m", "sincell_sc", "run", "x", "--cells=up"], capture_output=True, text=True
    )
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "--cells" in done.stderr
