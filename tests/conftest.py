import os
import signal

os.environ["TQDM_DISABLE"] = "1"  # a bar appears after a second, so output would depend on the machine's speed

import matplotlib
import pytest

import sincell_sc as scs

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot as plt

    plt.close("all")


@pytest.fixture(scope="session")
def _vignette():
    adata = scs.datasets.myoblasts()
    return adata[:, adata.var["vignette"]].copy()


@pytest.fixture
def myoblasts(_vignette):
    """The 271 cells and 575 genes of Sincell's case study."""
    return _vignette.copy()


@pytest.fixture
def late(_vignette):
    """Its 49 cells at 72 hours."""
    return _vignette[_vignette.obs["hours"] == "72"].copy()


@pytest.fixture
def ctrl_c():
    """Let SIGINT raise KeyboardInterrupt: a shell starts its background jobs with the signal ignored."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)
