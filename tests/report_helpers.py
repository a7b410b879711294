"""An analysis with awkward names, and the contents of a written page."""

import base64
import json
import re
import zlib
from functools import cache

import numpy as np
from helpers import simulated

import sincell_sc as scs

MARKUP = "</script><img src=x onerror=window.ran=1><b>%{x}&amp;$a$"
FORMULA = "=SUM(A1)"


@cache
def _analysed():
    adata = simulated("fork", n_cells=240, n_genes=120)
    best = np.flatnonzero(adata.var["program"] != "none")[:2]
    adata.var_names = [{best[0]: MARKUP, best[1]: FORMULA}.get(i, name) for i, name in enumerate(adata.var_names)]
    adata.obs_names = [f"{name}<i>" for name in adata.obs_names]
    adata.obs["<u>kind"] = adata.obs["true_branch"].cat.rename_categories({"b1": MARKUP})
    sets = {MARKUP: list(adata.var_names[adata.var["program"] != "none"]), "rest": list(adata.var_names[:30])}
    scs.tl.hierarchy(adata)
    scs.tl.structure(adata, n_iter=39)
    scs.tl.support(adata, n_iter=5)
    scs.tl.branches(adata, groupby="<u>kind", n_iter=5)
    scs.tl.pseudotime(adata, adata.obs["true_time"].idxmin())
    scs.tl.trends(adata, n_folds=2)
    scs.tl.trend_test(adata)
    scs.tl.markers(adata, "<u>kind")
    scs.tl.enrichment(adata, sets, key="trends_association")
    scs.tl.gene_set_association(adata, sets, min_size=5, n_iter=5, max_iter=5)
    scs.tl.nmf(adata, k=3, n_runs=2)
    scs.tl.cluster(adata, method="kmeans", k=3, n_iter=2)
    scs.tl.lineages(adata, "true_branch", start="b0", use_rep="X_hierarchy", n_iter=0)
    adata.obsm["X_umap"] = adata.obsm["X_hierarchy"][:, :2]
    return adata


def analysed():
    """Return a fork with every result that the page shows."""
    return _analysed().copy()


def written(adata, folder, **options):
    """Return the page's markup without its scripts, and its data."""
    scs.report.write(adata, folder / "page.html", **options)
    markup, data = (
        (folder / "page.html").read_text(encoding="utf-8").split('<script id="data" type="application/json">')
    )
    return re.sub(r"\s+", " ", markup), json.loads(data.split("</script>")[0])


def unpack(text):
    planes = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
    return planes.reshape(4, -1).T.copy().view("<f4").ravel()


def unpack_json(text):
    return json.loads(zlib.decompress(base64.b64decode(text)))
