"""Inputs and checks that many tests share."""

import os
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

import sincell_sc as scs

DATA = Path(__file__).parent / "data"


def shared(path):
    """Return a file that may not be committed, or skip the test if SINCELL_SC_DATA does not lead to it."""
    folder = os.environ.get("SINCELL_SC_DATA")
    if not folder or not (Path(folder) / path).exists():
        pytest.skip(f"needs {path} under SINCELL_SC_DATA")
    return Path(folder) / path


def log_normalize(adata):
    """Do what scanpy's `normalize_total` and `log1p` do, without its import time; keep the counts as a layer."""
    adata.layers["counts"] = adata.X.copy()
    depth = np.asarray(adata.X.sum(axis=1)).ravel()
    factor = (np.median(depth) / np.maximum(depth, 1)).astype(np.float32)
    adata.X = (
        (sparse.diags(factor) @ adata.X).log1p() if sparse.issparse(adata.X) else np.log1p(adata.X * factor[:, None])
    )
    adata.uns["log1p"] = {"base": None}
    return adata


def simulated(topology="fork", **options):
    """Return a log-normalised simulation."""
    return log_normalize(scs.datasets.simulate(topology, **options))


def round_trip(adata, folder, kind="h5ad"):
    """Return `adata` after it has been through a file."""
    path = folder / f"saved.{kind}"
    getattr(adata, f"write_{kind}")(path)
    return getattr(ad, f"read_{kind}")(path)


@contextmanager
def refused(adata, match, error=ValueError):
    """Expect an error that matches, and `adata` left as it was."""

    def state():
        slots = ("obs", "var", "obsm", "varm", "obsp", "varp", "layers")
        return [list(getattr(adata, slot).keys()) for slot in slots], repr(deepcopy(dict(adata.uns)))

    before = state()
    with pytest.raises(error, match=match):
        yield
    assert state() == before
