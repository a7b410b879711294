"""Files are written whole or not at all, and old versions of anndata open them."""

import errno
import json
import os
import subprocess
import sys

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import sincell_sc as scs
from sincell_sc import io

OLD_PYTHONS = [python for python in os.environ.get("SINCELL_SC_OLD_PYTHONS", "").split(os.pathsep) if python]

DESCRIBE = """
import json, sys, anndata
adata = anndata.read_h5ad(sys.argv[1])
print(json.dumps({
    "version": anndata.__version__,
    "cells": list(adata.obs_names),
    "raw": list(adata.raw.var_names),
    "sums": [float(matrix.sum()) for matrix in (adata.X, adata.layers["counts"], adata.obsp["hierarchy_distances"])],
    "note": adata.obs["note"].astype(object).fillna("missing").tolist()[:3],
    "reasons": list(adata.obs["outlier_reason"]),
    "measures": list(adata.uns["outlier"]["thresholds"]["measure"]),
    "uns": sorted(adata.uns),
}))
"""


@pytest.fixture
def adata():
    """Results of several tools, and all that anndata 0.10 cannot open if it is written plainly."""
    adata = scs.datasets.simulate("line", n_cells=40, n_genes=30, sparse=True)
    scs.pp.flag_outliers(adata)
    scs.pp.normalize(adata, "rpm", log=True)
    scs.tl.hierarchy(adata)
    adata.obs_names = adata.obs_names.astype("string")
    adata.obs["note"] = pd.array(["é", None] * 20, "string")
    adata.obs["plain"] = np.array(["a", None] * 20, object)
    adata.obs["kept"] = np.array([True, None] * 20, object)
    adata.obs["count"], adata.obs["share"] = pd.array([1, None] * 20, "Int64"), pd.array([0.5, None] * 20, "Float64")
    adata.obs["unknown"] = None
    adata.obs["kind"] = pd.Categorical(pd.array(["x", "y"] * 20, "string"))
    adata.var["symbol"] = pd.array(adata.var_names, "string")
    adata.obsm["table"] = adata.obs[["note"]].copy()
    adata.uns["log1p"] = {"base": None}
    adata.uns["nested"] = {"none": None, "pair": (1, 2), "names": np.array(["a", "b"], "T"), "table": adata.var.copy()}
    adata.raw = adata
    return adata


def test_everything_comes_back_and_adata_is_unchanged(adata, tmp_path):
    dtypes = adata.obs.dtypes.to_dict()
    io.write(adata, tmp_path / "out.h5ad", compression="gzip")
    assert adata.obs.dtypes.to_dict() == dtypes
    assert adata.uns["log1p"] == {"base": None}
    assert os.listdir(tmp_path) == ["out.h5ad"]

    saved = io.read(tmp_path / "out.h5ad")
    assert (saved.X != adata.X).nnz == (saved.raw.X != adata.X).nnz == 0
    for name in adata.obs:
        assert saved.obs[name].isna().tolist() == adata.obs[name].isna().tolist()
        assert saved.obs[name].dropna().tolist() == adata.obs[name].dropna().tolist()
    assert sorted(saved.uns["nested"]) == ["names", "pair", "table"]
    scs.tl.support(saved, n_iter=2)  # refuses values that have changed


@pytest.mark.skipif(not OLD_PYTHONS, reason="SINCELL_SC_OLD_PYTHONS lists no interpreter with an old anndata")
@pytest.mark.parametrize("python", OLD_PYTHONS or [None])
def test_old_anndata_opens_the_file(adata, python, tmp_path):
    io.write(adata, tmp_path / "out.h5ad")
    result = subprocess.run([python, "-c", DESCRIBE, tmp_path / "out.h5ad"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    seen = json.loads(result.stdout)
    assert seen.pop("version").startswith(("0.10.", "0.11."))
    assert seen == {
        "cells": list(adata.obs_names),
        "raw": list(adata.var_names),
        "sums": pytest.approx([adata.X.sum(), adata.layers["counts"].sum(), adata.obsp["hierarchy_distances"].sum()]),
        "note": ["é", "missing", "é"],
        "reasons": list(adata.obs["outlier_reason"]),
        "measures": ["counts", "genes"],
        "uns": sorted(adata.uns),
    }


@pytest.mark.parametrize(
    ("entry", "message"), [({"bad": object()}, "'bad'"), ({"a/b": 1}, "'a/b'"), ({1: 1}, "named 1")]
)
def test_a_failed_write_keeps_the_old_file(adata, entry, message, tmp_path):
    (path := tmp_path / "out.h5ad").write_text("old")
    adata.uns["mine"] = entry
    with pytest.raises(ValueError, match=f"was not written: .*{message}"):
        io.write(adata, path)
    assert path.read_text() == "old"
    assert os.listdir(tmp_path) == ["out.h5ad"]


FAILING_WRITES = """
import os, resource, signal, sys, anndata, numpy as np
from scipy import sparse
from sincell_sc import io
from sincell_sc.io._hdf5 import _QuietFile

def attempt(adata, compression):
    try:
        io.write(adata, sys.argv[1], compression=compression)
    except BaseException as error:
        print(type(error).__name__, getattr(error, "errno", ""))

values = np.random.default_rng(0).random((3000, 20))
for adata in (anndata.AnnData(values), anndata.AnnData(sparse.csr_matrix(values))):
    for compression in (None, "gzip"):
        io.write(adata, whole := sys.argv[1] + ".whole", compression=compression)
        size = os.path.getsize(whole)
        os.remove(whole)
        for room in (0, 2000, size // 2, size - 50_000, size - 1):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
            attempt(adata, compression)
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

def press_ctrl_c(file, data):
    _QuietFile.write = write
    os.kill(os.getpid(), signal.SIGINT)
    return write(file, data)

signal.signal(signal.SIGINT, signal.default_int_handler)
write = _QuietFile.write
_QuietFile.write = press_ctrl_c
attempt(adata, "gzip")
"""


@pytest.mark.skipif(os.name != "posix", reason="needs signals and a limit on file size")
def test_a_full_disk_and_ctrl_c_give_one_error_and_keep_the_old_file(tmp_path):
    (path := tmp_path / "out.h5ad").write_text("old")
    done = subprocess.run([sys.executable, "-c", FAILING_WRITES, path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [f"OSError {errno.EFBIG}"] * 20 + ["KeyboardInterrupt "]
    assert path.read_text() == "old"
    assert os.listdir(tmp_path) == ["out.h5ad"]


@pytest.mark.skipif(os.name != "posix", reason="needs file modes and links")
def test_links_and_modes_are_kept(adata, tmp_path):
    (real := tmp_path / "real.h5ad").touch()
    io.write(adata, tmp_path / "new.h5ad")
    assert (tmp_path / "new.h5ad").stat().st_mode == real.stat().st_mode
    real.chmod(0o640)
    (link := tmp_path / "link.h5ad").symlink_to(real)
    io.write(adata, link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o640
    assert io.read(real).shape == adata.shape


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_array])
def test_views_backed_data_and_data_without_x(form, tmp_path):
    values = np.arange(12.0).reshape(4, 3)
    io.write(ad.AnnData(form(values))[1:], tmp_path / "view.h5ad")
    backed = ad.read_h5ad(tmp_path / "view.h5ad", backed="r")
    io.write(backed[:2], tmp_path / "backed.h5ad")
    np.testing.assert_array_equal(io.read(tmp_path / "backed.h5ad").to_df(), values[1:3])
    assert backed.X.shape == (3, 3)
    backed.file.close()
    io.write(ad.AnnData(layers={"counts": form(values)}, shape=(4, 3)), tmp_path / "layers.h5ad")
    np.testing.assert_array_equal(io.read(tmp_path / "layers.h5ad").to_df("counts"), values)


def test_bad_paths_are_refused(adata, tmp_path):
    with pytest.raises(FileNotFoundError, match="folder"):
        io.write(adata, tmp_path / "absent" / "out.h5ad")
    with pytest.raises(ValueError, match="is a folder"):
        io.write(adata, tmp_path)
    with pytest.raises(ValueError, match="End the name"):
        io.write(adata, tmp_path / "out.zarr")
    with pytest.raises(TypeError, match="AnnData first"):
        io.write("out.h5ad", adata)
    assert not os.listdir(tmp_path)
