"""A dask cluster of two worker processes gives the serial results, gets the matrix once and may lose a worker."""

import os
import time
import warnings
from dataclasses import is_dataclass
from functools import partial

import joblib
import numpy as np
import pytest
from helpers import simulated

from sincell_sc import get, pp, tl
from sincell_sc._compute import runner as _resample
from sincell_sc._hierarchy import support

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def prepared():
    adata = simulated(n_cells=150, n_genes=120)
    tl.hierarchy(adata)
    tl.cluster(adata, method="kmeans", k=4, n_iter=0, key_added="group")
    adata.obs["time"] = adata.obsm["X_hierarchy"][:, 0] - adata.obsm["X_hierarchy"][:, 0].min()
    tl.markers(adata, "group")
    tl.trends(adata, pseudotime="time")
    tl.trend_test(adata)
    return adata


def tasks_run(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def plain(result):
    if is_dataclass(result):
        return {name: plain(part) for name, part in vars(result).items()}
    return result.to_dict() if hasattr(result, "to_dict") else result


SETS = {name: [*range(start, start + 20)] for name, start in {"first": 0, "second": 30}.items()}


def with_sets(tool, adata, **options):
    tool(adata, {name: list(adata.var_names[genes]) for name, genes in SETS.items()}, **options)


CALLS = {
    "support": (partial(tl.support, n_iter=4), get.support),
    "replicates": (partial(tl.support, method="replicates", n_iter=4), partial(get.support, method="replicates")),
    "structure": (partial(tl.structure, n_iter=19), get.structure),
    "branches": (partial(tl.branches, n_iter=4), get.branches),
    "pseudotime": (partial(tl.pseudotime, root={"group": "1"}, n_iter=4), get.pseudotime),
    "trajectory": (partial(tl.trajectory, root="1", groupby="group", verbose=False), get.fates),
    "switches": (partial(tl.switches, pseudotime="time", n_iter=4), get.switches),
    "gene sets": (partial(with_sets, tl.gene_set_association, min_size=10, n_iter=20), get.gene_set_association),
    "cluster": (partial(tl.cluster, method="kmeans", k=3, n_iter=4), get.cluster),
    "lineages": (partial(tl.lineages, groupby="group", start="1", use_rep="X_hierarchy", n_iter=4), get.lineages),
    "nmf": (partial(tl.nmf, k=2, n_runs=4), get.nmf_cells),
    "hurdle": (partial(tl.markers, groupby="group"), get.markers),
    "negbinom": (partial(tl.markers, groupby="group", method="negbinom"), get.markers),
    "tobit": (partial(tl.markers, groupby="group", method="tobit"), get.markers),
    "scde": (partial(tl.markers, groupby="group", method="scde", groups=["1"], n_iter=5), get.markers),
    "network": (partial(tl.gene_network, threshold=0.3), get.gene_network_edges),
    "trend clusters": (partial(tl.trend_clusters, max_padj=1, n_iter=5), get.trend_clusters),
    "enrichment": (partial(with_sets, tl.enrichment, method="bootstrap", n_iter=19), get.enrichment),
    "trends": (partial(tl.trends, pseudotime="time"), get.trend_fits),
    "trend test": (tl.trend_test, get.trend_test),
    "trend knots": (partial(tl.trend_knots, n_knots=[3, 4]), get.trend_knots),
    "sctransform": (partial(pp.normalize, method="sctransform"), lambda adata: adata.to_df()),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_cluster_gives_the_serial_result(client, prepared, name):
    (call, read), serial, spread = CALLS[name], prepared.copy(), prepared.copy()
    before = sum(tasks_run(client).values())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=UserWarning, module=".*test_dask")
        call(serial, n_jobs=1)
        with joblib.parallel_config(backend="dask"):
            call(spread)
    assert sum(tasks_run(client).values()) > before
    np.testing.assert_equal(plain(read(spread)), plain(read(serial)))


def test_a_large_matrix_reaches_each_worker_once(client, tmp_path):
    class Counted:
        def __init__(self, matrix):
            self.matrix = matrix

        def __setstate__(self, state):
            self.__dict__.update(state)
            with open(tmp_path / str(os.getpid()), "a") as log:
                log.write("x")

        def __call__(self, row):
            time.sleep(0.03)
            return os.getpid(), self.matrix[row].sum()

    matrix = np.random.default_rng(0).random((64, 30_000))
    with joblib.parallel_config(backend="dask"):
        workers, sums = zip(*_resample.run(Counted(matrix), range(64)), strict=True)
    assert list(sums) == [row.sum() for row in matrix]
    assert [(tmp_path / str(worker)).read_text() for worker in set(workers)] == ["x", "x"]


def test_an_error_on_a_worker_is_raised_at_home(client):
    with joblib.parallel_config(backend="dask"), pytest.raises(ZeroDivisionError):
        list(_resample.run(lambda item: 1 / item, range(8)))


def test_the_result_survives_the_end_of_a_worker(client, prepared, monkeypatch, tmp_path):
    serial, spread, score = prepared.copy(), prepared.copy(), support.score
    tl.support(serial, n_iter=12, null=False, n_jobs=1)

    def ending_the_first_worker(*arguments):
        """End the worker that got the data first, before its peer can have a copy."""
        distributed.get_worker()  # raises anywhere else
        try:
            (tmp_path / "ended").touch(exist_ok=False)
        except FileExistsError:
            return score(*arguments)
        os._exit(1)

    monkeypatch.setattr(support, "score", ending_the_first_worker)
    with joblib.parallel_config(backend="dask"):
        tl.support(spread, n_iter=12, null=False)
    assert (tmp_path / "ended").exists()
    assert get.support(spread).equals(get.support(serial))
