"""An analysis with awkward names, and the contents of a written page."""

import base64
import html
import json
import re
import zlib
from functools import cache

import numpy as np
import pandas as pd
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
    scs.tl.fates(adata)
    scs.tl.fork_genes(adata)
    scs.tl.switches(adata, n_iter=3)
    adata.obs["mouse"] = [f"m{cell % 6}" for cell in range(adata.n_obs)]
    adata.obs["<u>diet"] = [MARKUP if cell % 2 else "chow" for cell in range(adata.n_obs)]
    scs.tl.conditions(adata, "<u>diet", sample_key="mouse")
    scs.tl.trends(adata, n_folds=2)
    scs.tl.trends(adata, scores="true_time")
    scs.tl.trend_test(adata)
    scs.tl.trend_test(adata, "diff_end")
    scs.tl.markers(adata, "<u>kind")
    scs.tl.enrichment(adata, sets, key="trends_association")
    scs.tl.gene_set_association(adata, sets, min_size=5, n_iter=5, max_iter=5)
    scs.tl.nmf(adata, k=3, n_runs=2)
    scs.tl.cluster(adata, method="kmeans", k=3, n_iter=2)
    scs.tl.lineages(adata, "true_branch", start="b0", use_rep="X_hierarchy", n_iter=0)
    scs.tl.markers(adata, "cluster", key_added="of_clusters")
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


def words(markup, section):
    """Return the text of the element with this id, up to the end of its section."""
    part = markup.split(f'id="{section}"')[1].split(">", 1)[1].split("</section>")[0].split('<div id="cells">')[0]
    return html.unescape(re.sub(r"\s+", " ", re.sub("<[^>]+>", " ", part))).strip()


def table_rows(data, title, part=None):
    """Return the rows of a gene table on the page, or of one of its parts."""
    table = next(table for table in unpack_json(data["tables"])["genes"] if table["title"] == title)
    rows = pd.DataFrame({column["name"]: column["values"] for column in table["columns"]})
    names = np.array([each["name"] for each in table["parts"]])[table["part_of"]]
    return rows if part is None else rows[names == part]


def unpack(text):
    planes = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
    return planes.reshape(4, -1).T.copy().view("<f4").ravel()


def unpack_json(text):
    return json.loads(zlib.decompress(base64.b64decode(text)))
