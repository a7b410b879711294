"""The runner: order, errors, interruption, threads of the user's own, and other backends."""

import _thread
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import joblib
import numpy as np
import pytest
import threadpoolctl
from helpers import refused, simulated
from threadpoolctl import threadpool_info

import sincell_sc as scs
from sincell_sc import _matrix, _store
from sincell_sc._compute import runner
from sincell_sc._compute.blas import serial_blas
from sincell_sc._hierarchy import support
from sincell_sc._space.expression import Expression


def test_results_come_in_order_and_streams_differ():
    assert list(runner.run(abs, range(0, -99, -1), n_jobs=3)) == list(range(99))
    first, second = (list(runner.repeat(np.random.Generator.random, 5, seed=1, stream=stream)) for stream in (0, 1))
    assert len({*first, *second}) == 10


def test_a_failure_is_raised_once_and_stops_the_rest():
    started = []

    def task(item):
        started.append(item)
        time.sleep(0.001)
        return 1 / (item - 3)

    with pytest.raises(ZeroDivisionError):
        list(runner.run(task, range(100_000), n_jobs=2))
    assert len(started) < 10_000


@pytest.mark.usefixtures("ctrl_c")
def test_an_interrupt_leaves_adata_as_it_was_and_no_worker_running(late, monkeypatch):
    scs.tl.hierarchy(late, method="mst")
    calls, score = [], support.score

    def interrupting(*arguments):
        calls.append(None)
        if len(calls) == 5:
            _thread.interrupt_main()
        return score(*arguments)

    monkeypatch.setattr(support, "score", interrupting)
    before = set(threading.enumerate())
    with refused(late, None, KeyboardInterrupt):
        scs.tl.support(late, n_iter=1_000_000, n_jobs=2)
    for thread in set(threading.enumerate()) - before:
        if "tqdm" not in type(thread).__module__:
            thread.join()
    assert len(calls) < 10_000


def test_a_failure_ends_the_other_workers_in_the_middle_of_their_task():
    steps, started = [], threading.Event()

    def step(_):
        started.set()
        steps.append(time.sleep(0.001))

    def task(item):
        if item:
            runner.in_threads(step, range(20_000))
        started.wait()
        raise ZeroDivisionError

    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        list(runner.run(task, range(2), n_jobs=2))
    for thread in set(threading.enumerate()) - before:
        if "tqdm" not in type(thread).__module__:
            thread.join()
    assert len(steps) < 10_000


def test_threads_of_one_fit_keep_the_order_and_raise():
    assert runner.in_threads(abs, range(0, -99, -1)) == list(range(99))
    with pytest.raises(ZeroDivisionError):
        runner.in_threads(lambda item: 1 / item, range(9))


def test_one_job_starts_no_thread_in_any_part_of_a_call(monkeypatch):
    adata = simulated(n_cells=1500, n_genes=100)
    scs.tl.hierarchy(adata)
    monkeypatch.setattr(Expression, "_last", (None, {}))
    started, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda thread: started.append(thread) or start(thread))
    monkeypatch.setattr(_matrix, "row_blocks", lambda matrix: _matrix.blocks(matrix.shape[0], 1, 100))
    scs.tl.structure(adata, n_jobs=1)
    scs.tl.branches(adata, n_iter=2, n_jobs=1)
    assert not [thread for thread in started if "tqdm" not in type(thread).__module__]


def test_a_failed_write_is_undone(late):
    scs.tl.hierarchy(late)
    with refused(late, "shape|[Ll]ength"):
        _store.write(
            late, "hierarchy", call="tl.hierarchy", settings={}, obs={"a": np.zeros(49)}, obsm={"b": np.zeros((2, 2))}
        )


def test_calls_from_several_threads_agree_and_give_blas_its_threads_back(late):
    def job(adata):
        scs.tl.hierarchy(adata, method="sst", cluster="leiden")
        scs.tl.support(adata, n_iter=10)
        return scs.get.support(adata)["similarity"].tolist()

    expected, before = job(late.copy()), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, [late.copy() for _ in range(4)])) == [expected] * 4
    assert threadpool_info() == before


def test_worker_processes_give_the_serial_result(late):
    scs.tl.hierarchy(late)
    scs.tl.support(late, n_iter=6, n_jobs=1)
    serial = scs.get.support(late)
    with joblib.parallel_config(backend="loky", n_jobs=2):
        scs.tl.support(late, n_iter=6)
    assert scs.get.support(late).equals(serial)


def process_id(item):
    return os.getpid()


def test_workers_are_threads_unless_the_user_chooses_processes():
    assert set(runner.run(process_id, range(64), n_jobs=2)) == {os.getpid()}
    with joblib.parallel_config(backend="loky"):
        assert os.getpid() not in set(runner.run(lambda _: os.getpid(), range(64), n_jobs=2))
        assert runner.in_threads(process_id, range(4), n_jobs=2) == [os.getpid()] * 4


def test_worker_processes_keep_the_order_and_raise():
    with joblib.parallel_config(backend="loky", n_jobs=2):
        assert list(runner.run(abs, range(0, -999, -1))) == list(range(999))
        with pytest.raises(ZeroDivisionError):
            list(runner.run(partial(divmod, 1), range(-40, 40)))


def test_long_work_shows_a_progress_bar(monkeypatch):
    monkeypatch.delenv("TQDM_DISABLE")
    code = """
import time
from sincell_sc._compute.runner import run
list(run(time.sleep, [0.1] * 14, n_jobs=1, description="Work"))
"""
    assert "Work:" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stderr


def test_blas_is_held_at_one_thread_from_any_thread_and_then_restored():
    def counts():
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

    def held():
        with serial_blas():
            return counts()

    before = counts()
    assert held() == {1}
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(held).result() == {1}
    assert counts() == before
