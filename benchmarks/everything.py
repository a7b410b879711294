"""Every public call and method option, the report and the command line: first call, warm, and peak memory.

    python benchmarks/everything.py [INPUT ...] [--only PATTERN]

An input is CELLS-dense, CELLS-sparse, myoblasts or bone_marrow (under SINCELL_SC_DATA). Each runs in a fresh process,
with numba's cache on disk. Resampling runs a few iterations, as each call shows. The warm time is the better of two
more calls, within five seconds in all. The last table lists the calls that grow too much from 10,000 to 100,000 cells.
"""

import argparse
import contextlib
import ctypes
import io
import re
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from harness import in_fresh_process, log_normalize, row, shared, simulated
from joblib.externals.loky import get_reusable_executor

import sincell_sc as scs
from sincell_sc._cluster import LINKAGES
from sincell_sc._space import METRICS, REDUCTIONS
from sincell_sc.cli import main as command

N_GENES = 1000
QUADRATIC_CELLS = 2000  # options whose time grows faster than the cells run on at most this many
NORMALIZATIONS = ("rpm", "upper_quartile", "median_ratio", "poscounts", "vst", "sctransform", "poisson", "negbinom")
MARKER_TESTS = ("wilcoxon", "t", "roc", "bimod", "tobit", "logreg_lrt", "poisson", "negbinom")
NOISE_MODELS = ("variance_deciles", "cv2_deciles", "lognormal", "negative_binomial")
ARGUMENTS = {
    "cell_scatter": ", *a.obs_names[:2]",
    "cluster_table": ', "stage"',
    "fate_groups": ', "stage"',
    "integration_quality": ', "batch"',
    "trend_cells": ", genes[0]",
    "trends": ", genes[:4]",
}

#: What later calls rest on, so that `--only` runs these too.
RESULTS = [
    'pp.flag_outliers(a, layer="counts")',
    'pp.metadata_pca(a, ["true_time", "noise"])',
    f"pp.top_genes(a, min(a.n_vars, {N_GENES}))",
    "pp.reduce(a, n_comps=10, scale=False)",
    'pp.integrate(a, "batch", use_rep="X_sincell_pca")',
    "tl.hierarchy(a)",
    'tl.hierarchy(a, method="mst", key_added="mst")',
    "tl.compare_hierarchies(a, ['hierarchy', 'mst'])",
    "tl.support(a, n_iter=4)",
    'tl.gene_set_association(a, sets, n_iter=50, max_iter=50, key="mst")',
    "tl.structure(a)",
    "tl.branches(a, n_iter=10)",
    "tl.pseudotime(a, root)",
    "tl.fates(a)",
    "tl.fork_genes(a)",
    "tl.switches(a)",
    'tl.conditions(a, "half", sample_key="donor")',
    'tl.lineages(a, "stage", start=a.obs["stage"][root], use_rep="X_sincell_pca", n_iter=10)',
    "tl.trends(a, n_folds=2)",
    "tl.trend_test(a)",
    "tl.trend_knots(a, n_genes=50)",
    "tl.trend_clusters(a)",
    'tl.markers(a, "stage")',
    "tl.enrichment(a, sets)",
    'tl.cluster(a, method="kmeans", k=[3, 6], n_iter=4, use_rep="X_sincell_pca")',
    "tl.nmf(a, k=4, n_runs=4)",
    "tl.gene_network(a, threshold=0.2)",
]
OTHERS = [
    *(
        f"get.{name}({'few' if name == 'cell_correlation' else 'a'}{ARGUMENTS.get(name, '')})"
        for name in scs.get.__all__
    ),
    *(f"draw(pl.{name}(a{ARGUMENTS.get(name, '')}))" for name in scs.pl.__all__),
    'report.write(a, folder / "page.html")',
    'io.write(a, folder / "cells.h5ad")',
    'io.read(folder / "cells.h5ad")',
    *(f'pp.normalize(a, "{method}", layer="counts", key_added="other")' for method in NORMALIZATIONS),
    'pp.integrate(a, "batch", method="cca", key_added="cca")',
    'pp.snn(a, use_rep="X_sincell_pca")',
    'pp.reduce(a, n_comps=30, scale=False, key_added="pca_30")',
    'pp.snn(a, use_rep="X_pca_30")',
    *(f'pp.replicates(few, "{model}")' for model in NOISE_MODELS),
    *(f'pp.distances(few, "{metric}")' for metric in METRICS),
    *(f'pp.reduce(few, "{reduction}")' for reduction in REDUCTIONS[1:]),
    *(f'tl.hierarchy(few, method="mst", reduction=None, metric="{metric}")' for metric in METRICS),
    *(f'tl.hierarchy(few, method="sst", cluster="{name}")' for name in ("percent", "kmedoids", *LINKAGES)),
    *(
        f'tl.hierarchy(a, method="sst", cluster="{name}", key_added="other")'
        for name in ("mutual_knn", "knn", "leiden")
    ),
    'tl.hierarchy(a, method="mst", cluster="cutoff", max_distance=0.01, key_added="other")',
    'tl.hierarchy(a, method="imc", key_added="other")',
    'tl.hierarchy(a, batch_key="batch", key_added="other")',
    *(f'tl.support(a, method="{method}", n_iter=4, key="mst")' for method in ("genes", "cells", "replicates")),
    'tl.trajectory(a, root=root, key_added="whole", verbose=False)',
    "tl.place(a, a, key_added='new')",
    "tl.place_on_lineages(a, a, key_added='placed')",
    *(f'tl.trend_test(a, "{test}")' for test in ("start_end", "diff_end", "pattern", "early")),
    *(f'tl.markers(a, "stage", method="{method}", key_added="test")' for method in MARKER_TESTS),
    *(f'tl.markers(a, "half", method="{method}", sample_key="donor", key_added="test")' for method in ("t", "deseq2")),
    'tl.markers(a, "half", method="scde", max_cells=100, key_added="test")',
    'tl.enrichment(a, sets, method="bootstrap", n_iter=10, key_added="sets")',
    *(
        f'tl.cluster(a, method="{name}", n_iter=2, use_rep="X_sincell_pca", key_added="c")'
        for name in ("leiden", "louvain")
    ),
    *(f'tl.cluster(few, method="{name}", k=5, n_iter=2)' for name in ("kmedoids", "ward.D2")),
    'tl.gene_network(a, method="soft", key_added="soft")',
    'run("run", folder / "few.h5ad", "--report", folder / "few.html", "--root", few.obs_names[0])',
]


def make(name):
    if name == "myoblasts":
        adata = scs.datasets.myoblasts()
        adata.layers["counts"] = np.expm1(adata.X).round()
        adata.obs["true_time"], adata.obs["stage"] = adata.obs["monocle_pseudotime"], adata.obs["monocle_state"]
    elif name == "bone_marrow":
        adata = log_normalize(scs.io.read(shared("data/bone_marrow.h5ad")))
        adata.obs["stage"] = adata.obs["cluster"]
        adata.obs["true_time"] = np.nanmin(np.asarray(adata.obsm["published_pseudotime"]), axis=1)
    else:
        n_cells, form = name.split("-")
        adata = simulated(
            "fork", n_cells=int(n_cells), n_genes=N_GENES, mean_count=0.3, sparse=form == "sparse", rng=11
        )
        adata.obs["stage"] = (2 * adata.obs["true_edge"] + (adata.obs["true_position"] > 0.5)).astype(str)
    rng = np.random.default_rng(0)
    adata.obs["noise"], donor = rng.random(adata.n_obs), rng.integers(8, size=adata.n_obs)
    adata.obs["donor"], adata.obs["half"], adata.obs["batch"] = (
        part.astype(str) for part in (donor, donor // 4, donor % 2)
    )
    return adata


def draw(_):
    from matplotlib import pyplot as plt

    plt.gcf().canvas.draw()
    plt.close("all")


def run(*arguments):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        command([str(argument) for argument in arguments])


def resident(field):
    """Return GB from Linux's process status; NaN elsewhere."""
    status = Path("/proc/self/status")
    return int(status.read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e9 if status.exists() else np.nan


def measure(call, names):
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed memory unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
    before, peak, times = resident("VmRSS"), np.nan, []
    while len(times) < 3 and sum(times) < 5:
        start = time.perf_counter()
        try:
            eval(call, names)
        except ValueError as error:
            return "refused", str(error)[:60].replace("|", " "), ""
        times.append(time.perf_counter() - start)
        peak = resident("VmHWM") if len(times) == 1 else peak
    return times[0], min(times[1:], default=""), round(peak - before, 3)


def time_all(name, pattern):
    warnings.simplefilter("ignore")
    adata, rng = make(name), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        few = adata[:QUADRATIC_CELLS].copy()
        scs.io.write(few, Path(folder) / "few.h5ad")
        names = {part: getattr(scs, part) for part in scs.__all__} | {"a": adata, "few": few, "draw": draw, "run": run}
        scs.pp.top_genes(adata, min(adata.n_vars, N_GENES))
        names["genes"] = genes = adata.var_names[adata.var["highly_variable"]]
        names["sets"] = {f"set {i}": list(rng.choice(genes, 60, replace=False)) for i in range(3)}
        names |= {"folder": Path(folder), "root": adata.obs["true_time"].idxmin()}
        row(f"Call on {name}", "First (s)", "Warm (s)", "Added peak (GB)", header=True)
        found = {}
        for call in RESULTS + [call for call in OTHERS if re.search(pattern, call)]:
            found[call] = measure(call, names)
            row(f"`{call}`", *found[call])
    get_reusable_executor().shutdown()  # pydeseq2's idle workers would hold this process for minutes
    return found


def growth(form, small, large):
    """Print the calls past 15 times the time or 10 times the memory, where the larger is 0.1 s or 0.1 GB or more."""
    row(f"Grows too much, {form}", "10,000 (s)", "100,000 (s)", "Ratio", "10,000 (GB)", "100,000 (GB)", header=True)
    for call in small:
        if "refused" not in (small[call][0], large[call][0]):
            (s1, gb1), (s2, gb2) = ((min(t for t in run[call][:2] if t), run[call][2]) for run in (small, large))
            if s2 > max(15 * s1, 0.1) or gb2 > max(10 * gb1, 0.1):
                row(f"`{call}`", s1, s2, s2 / s1, gb1, gb2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    sizes = [f"{n_cells}-{form}" for n_cells in (300, 10_000, 100_000) for form in ("sparse", "dense")]
    real = ["myoblasts"] + ["bone_marrow"] * bool(shared("data/bone_marrow.h5ad"))
    parser.add_argument("inputs", nargs="*", default=[*real, *sizes])
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    times = {each: in_fresh_process(time_all, each, options.only)[0] for each in options.inputs}
    for form in ("sparse", "dense"):
        if {f"10000-{form}", f"100000-{form}"} <= set(times):
            growth(form, times[f"10000-{form}"], times[f"100000-{form}"])
