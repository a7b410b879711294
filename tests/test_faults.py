"""Ctrl-C, requests past a limit under a memory cap, threads of the user's own, and a read-only install."""

import _thread
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from awkward_data import CHAINS, FORK_CELLS, awkward, state

import sincell_sc as scs
from sincell_sc._compute import runner as _resample
from sincell_sc._space import Expression
from sincell_sc._store import records

LONG_CHAINS = ["auto", "cluster kmeans", "markers hurdle", "normalize sctransform", "nmf", "lineages", "trends"]
LONG_CHAINS += ["fork of the tree", "fork of lineages"]

# Data this small draw warnings, which other tests check.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def python(code, **options):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def ordinary(name):
    return awkward("ordinary", FORK_CELLS if name.startswith("fork") else 60, 30, 1)


def check_interrupts(name, module, step, monkeypatch):
    """Interrupt each call of a chain after the last time that it takes a `step`."""
    adata, take_step, n_interrupted = ordinary(name), getattr(module, step), 0
    count = {"done": 0, "stop": None}

    def counting(*arguments):
        result = take_step(*arguments)
        count["done"] += 1
        if count["done"] == count["stop"]:
            raise KeyboardInterrupt
        return result

    def start(call, adata, stop):
        count.update(done=0, stop=stop)
        monkeypatch.setattr(Expression, "_last", (None, {}))  # a call skips the steps that the last one has taken
        call(adata)

    monkeypatch.setattr(module, step, counting)
    with joblib.parallel_config(n_jobs=1):
        for call in CHAINS[name]:
            interrupted, before = adata.copy(), state(adata.copy())
            start(call, adata, None)
            if count["done"]:
                with pytest.raises(KeyboardInterrupt):
                    start(call, interrupted, count["done"])
                assert state(interrupted) == before
                n_interrupted += 1
    assert n_interrupted


@pytest.mark.parametrize("name", LONG_CHAINS)
def test_an_interrupt_in_the_last_run_of_a_call_leaves_adata_as_it_was(name, monkeypatch):
    check_interrupts(name, _resample, "_run_chunk", monkeypatch)


def test_an_interrupt_in_the_last_write_of_a_call_leaves_adata_as_it_was(monkeypatch):
    check_interrupts("fork of the tree", records, "_apply", monkeypatch)


@pytest.mark.usefixtures("ctrl_c")
def test_an_interrupt_does_not_wait_for_a_step_that_cannot_be_split():
    released = threading.Event()

    def step():
        _thread.interrupt_main()
        released.wait()

    with pytest.raises(KeyboardInterrupt):
        _resample.interruptible(step)
    released.set()
    assert _resample.interruptible(divmod, 7, 2) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        _resample.interruptible(divmod, 7, 0)


PAST_THE_LIMIT = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9, 4 * 10**9))
import anndata, numpy as np, pytest
from sincell_sc import get, pp, tl

adata = anndata.AnnData(np.random.default_rng(0).random((200_000, 20)))
calls = [
    (pp.distances, {}),
    (get.cell_correlation, {}),
    *((tool, {"reduction": name}) for tool in (pp.reduce, tl.hierarchy) for name in ("mds", "nmds")),
    *((tl.hierarchy, {"method": "sst", "cluster": name}) for name in ("kmedoids", "ward.D", "average", "percent")),
    (tl.hierarchy, {"method": "sst", "cluster": "cutoff", "max_distance": 1}),
    *((tl.cluster, {"method": name, "k": 3}) for name in ("kmedoids", "ward.D2", "complete")),
]
for tool, options in calls:
    with pytest.raises(ValueError, match="of cells.*GB of memory.*limit is"):
        tool(adata, **options)
    assert not adata.uns and not adata.obsm and not adata.obsp
print(len(calls))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap that is enforced")
def test_methods_on_all_pairs_refuse_200_000_cells_under_a_memory_cap():
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # each thread reserves address space
    assert python(PAST_THE_LIMIT, env=os.environ | threads).strip() == "14"


def test_different_tools_in_several_threads_give_the_serial_results():
    def results(name):
        adata = ordinary(name)
        found = [call(adata) for call in CHAINS[name]]
        return adata.obs.to_dict(), [table.to_dict() for table in found if hasattr(table, "to_dict")]

    names = [*LONG_CHAINS, "cluster leiden", "cluster leiden", "integrate cca", "sst"]
    serial = [results(name) for name in names]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(results, names)), serial)


def test_an_install_with_nowhere_to_cache_works(tmp_path):
    # A file in the place of each folder stops root too, whom permissions would not.
    package, blocked = tmp_path / "sincell_sc", tmp_path / "blocked"
    shutil.copytree(Path(scs.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    blocked.touch()
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "LOCALAPPDATA"], str(blocked / "cache"))
    code = """
import anndata, numpy as np, sincell_sc as scs
from sincell_sc._matrix import _sum_dense_columns
from sincell_sc import get, tl
adata = anndata.AnnData(np.random.default_rng(0).random((30, 5)))
scs.pp.reduce(adata)
print(scs.__file__, type(_sum_dense_columns._cache).__name__, len(_sum_dense_columns.signatures), len(adata.obsm))
"""
    before = sorted(tmp_path.rglob("*"))
    printed = python(code, cwd=tmp_path, env=os.environ | folders | {"PYTHONPATH": str(tmp_path)})
    assert printed.strip() == f"{package / '__init__.py'} NullCache 1 1"
    assert sorted(tmp_path.rglob("*")) == before
