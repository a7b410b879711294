"""Small awkward matrices, calls of every tool, and the check that a call ends in a result or in a clear error."""

import linecache
import traceback
import warnings
from functools import partial
from pathlib import Path

import anndata as ad
import joblib
import numpy as np
import pandas as pd
from scipy import sparse

import sincell_sc as scs
from sincell_sc import get, pp, tl
from sincell_sc._markers.methods import METHODS as MARKER_METHODS


def _few_rows(n_rows):
    return lambda counts, rng: counts[rng.integers(min(n_rows, len(counts)), size=len(counts))]


def _first_cell(counts):
    return np.arange(len(counts))[:, None] == 0


KINDS = {
    "ordinary": lambda counts, rng: counts,
    "zero": lambda counts, rng: 0 * counts,
    "constant": lambda counts, rng: 0 * counts + 3,
    "duplicates": lambda counts, rng: counts[np.arange(len(counts)) // 2],
    "outlier": lambda counts, rng: counts * np.where(_first_cell(counts), 10_000, 1),
    "lone cell": lambda counts, rng: counts[-1] + 5 * counts * _first_cell(counts),
    "rank 1": lambda counts, rng: np.outer(rng.integers(1, 9, len(counts)), counts[0] + 1),
    "very sparse": lambda counts, rng: counts * (rng.random(counts.shape) < 0.03),
    "binary": lambda counts, rng: counts > 4,
    "two rows": _few_rows(2),
    "four rows": _few_rows(4),
    "huge": lambda counts, rng: counts * 1e12,
    "tiny": lambda counts, rng: counts * 1e-12,
    "negative": lambda counts, rng: counts - 4.5,
}


def awkward(kind, n_cells, n_genes, seed, is_sparse=False):
    """Return data of one of `KINDS`, with the annotations that the tools ask for. An odd seed gives log values."""
    rng = np.random.default_rng(seed)
    time = np.linspace(0, 1, n_cells)
    counts = rng.poisson(np.exp(1.5 + np.outer(time - 0.5, rng.normal(0, 2, n_genes)))).astype(float)
    values = np.asarray(KINDS[kind](counts, rng), dtype=float)
    cells = np.arange(n_cells)
    obs = {
        "group": pd.Categorical([f"g{3 * cell // n_cells}" for cell in cells]),
        "batch": pd.Categorical([f"b{cell % 2}" for cell in cells]),
        "sample": pd.Categorical([f"s{cell % 4}" for cell in cells]),
        "time": time,
        "total": values.sum(axis=1),
    }
    form = sparse.csr_matrix if is_sparse else np.array
    adata = ad.AnnData(form(values), pd.DataFrame(obs, index=[f"c{cell}" for cell in cells]))
    adata.var_names = [f"gene{gene}" for gene in range(n_genes)]
    adata.obsm["X_given"] = values[:, :3].copy()
    arm = 3 * cells // n_cells
    along = 3 * cells / n_cells - arm
    fork = np.column_stack([np.where(arm, 0, along - 1), along * np.array([0, 1, -1])[arm]])
    adata.obsm["X_fork"] = fork + rng.normal(0, 0.03, fork.shape)  # a sound tree, whatever the genes are like
    adata.layers["counts"] = form(values)
    if seed % 2 and values.min() >= 0:
        adata.X, adata.uns["log1p"] = form(np.log1p(values)), {"base": None}
    return adata


SETS = {"first": [f"gene{gene}" for gene in range(4)], "second": [f"gene{gene}" for gene in range(3, 9)]}


def _on_hierarchy(**recipe):
    return [
        *(partial(tl.hierarchy, **recipe), get.hierarchy),
        *(partial(tl.support, n_iter=2, null=True), get.support),
        partial(tl.support, method="cells", n_iter=2),
        partial(tl.support, method="replicates", n_iter=2),
        *(partial(tl.structure, n_iter=19), get.structure),
        *(partial(tl.branches, n_iter=3, groupby="group"), get.branches, get.backbone),
        *(partial(tl.pseudotime, root=root) for root in ("c0", {"group": "g0"}, "gene0")),
        *(get.pseudotime, get.lineages, tl.fates, get.fates, get.commitment, place),
        *(partial(tl.gene_set_association, gene_sets=SETS, min_size=3, n_iter=4, max_iter=4), get.gene_set_association),
        partial(tl.hierarchy, method="mst", key_added="other"),
        *(partial(tl.compare_hierarchies, keys=["hierarchy", "other"]), get.compare_hierarchies),
    ]


def _markers(method, **options):
    test = partial(tl.markers, groupby="group", method=method, **options)
    return [test, get.markers, partial(tl.enrichment, gene_sets=SETS, min_size=2), get.enrichment]


def place(adata):
    tl.place(adata, adata.copy(), key_added="placed")


def place_on_lineages(adata):
    tl.place_on_lineages(adata, adata.copy(), use_rep="X_given", key_added="placed")


def placed_on_itself(adata):
    """Replace the tree by the same cells' places on it."""
    tl.place(adata, adata.copy(), max_novelty=1)


def drop_branches(adata):
    tl.drop_branches(adata, get.branches(adata).sort_values("kind").index[-1])


def rename_branches(adata):
    tl.rename_branches(adata, {get.branches(adata).index[0]: 'a/b, "c"'})


def _each(tool, option, values, *then, **options):
    return {f"{tool.__name__} {value}": [partial(tool, **{option: value}, **options), *then] for value in values}


_CLUSTER_READERS = get.cluster, get.cluster_sweep, partial(get.cluster_table, against="group")
_QUALITY = partial(get.integration_quality, batch_key="batch", label_key="group")
_TRAJECTORY = partial(tl.trajectory, root="g0", groupby="group", verbose=False)
_TIMING = partial(tl.switches, n_iter=3, require_trajectory=False), get.switches
_COMPARISON = partial(tl.conditions, condition="batch", sample_key="sample"), get.conditions, get.condition_samples
_ON_LINEAGES = tl.fork_genes, get.fork_genes, *_TIMING, *_COMPARISON

#: The cells for the chains on a fork, which must be enough to test its genes.
FORK_CELLS = 150

#: Calls that run in turn on one object. If the first is refused, the rest are left out.
CHAINS = {
    "auto": _on_hierarchy(),
    "auto from an embedding": _on_hierarchy(use_rep="X_given"),
    "auto with batches": _on_hierarchy(batch_key="batch"),
    "sst": _on_hierarchy(method="sst", cluster="kmedoids"),
    "imc": _on_hierarchy(method="imc", reduction=None, metric="pearson"),
    **_each(pp.reduce, "reduction", ["pca", "ica", "tsne", "mds", "nmds"]),
    **_each(pp.distances, "metric", ["euclidean", "l1", "cosine", "pearson", "spearman", "mi"]),
    **_each(pp.normalize, "method", ["rpm", "upper_quartile", "median_ratio", "poscounts", "vst"]),
    **_each(pp.normalize, "method", ["sctransform", "poisson", "negbinom"]),
    **_each(pp.declare, "kind", ["counts", "log"], pp.reduce),
    **_each(pp.top_genes, "by", ["excess_variance", "variance", "mad"], get.top_genes, n_genes=3),
    **_each(pp.replicates, "model", ["variance_deciles", "cv2_deciles", "lognormal", "negative_binomial"]),
    **_each(pp.integrate, "method", ["mnn", "cca"], get.integrate, _QUALITY, batch_key="batch"),
    **_each(tl.cluster, "method", ["leiden"], *_CLUSTER_READERS, n_iter=2),
    **_each(tl.cluster, "method", ["kmeans", "kmedoids", "ward.D2"], *_CLUSTER_READERS, k=[2, 3], n_iter=2),
    **{f"markers {name}": _markers(name) for name in MARKER_METHODS},
    "markers deseq2 by sample": _markers("deseq2", sample_key="sample"),
    "markers t by sample": _markers("t", sample_key="sample"),
    "outliers": [pp.flag_outliers, get.flag_outliers],
    "metadata": [partial(pp.metadata_pca, columns=["time", "total"]), get.metadata_pca],
    "snn": [pp.snn],
    "correlation": [get.cell_correlation],
    "network": [tl.gene_network, get.gene_network, get.gene_network_edges],
    "nmf": [
        partial(tl.nmf, k=[2, 3], n_runs=2),
        *(get.nmf, get.nmf_cells, get.nmf_genes, get.nmf_groups, get.nmf_consensus, get.nmf_expression),
    ],
    "lineages": [
        partial(tl.lineages, groupby="group", start="g0", use_rep="X_given", n_iter=2),
        *(get.lineages, get.lineage_edges, get.lineage_branches, get.lineage_curves, place_on_lineages),
    ],
    "trends": [
        partial(tl.trends, pseudotime="time", n_knots=4),
        *(get.trends, get.trend_fits, partial(get.trend_cells, gene="gene0"), tl.trend_test, get.trend_test),
        partial(tl.trend_test, test="start_end"),
        *(partial(tl.trend_knots, n_knots=[3, 4]), get.trend_knots),
        *(partial(tl.trend_clusters, max_padj=1, n_iter=5), get.trend_clusters),
    ],
    "trajectory": [_TRAJECTORY, partial(tl.pseudotime, root="c0"), *_ON_LINEAGES, placed_on_itself, *_ON_LINEAGES],
    "fork of the tree": [
        *(partial(_TRAJECTORY, use_rep="X_fork"), get.fates, *_ON_LINEAGES, place),
        *(rename_branches, drop_branches, get.branches, partial(tl.pseudotime, root="c0"), tl.fates),
    ],
    "fork of lineages": [
        partial(tl.lineages, groupby="group", start="g0", end=["g1", "g2"], use_rep="X_fork", n_iter=0),
        *(tl.fates, get.fates, get.commitment, *_ON_LINEAGES),
    ],
    "switches": [partial(_TIMING[0], pseudotime="time"), get.switches, partial(get.switches, all_genes=True)],
    "conditions": [partial(_COMPARISON[0], pseudotime="time"), *_COMPARISON[1:]],
}


def state(adata):
    """Return a digest of everything in `adata`."""
    slots = [dict(getattr(adata, slot)) for slot in ("obsm", "varm", "obsp", "varp", "layers", "uns")] + [
        {"X": adata.X}
    ]
    slots = [{key: part.toarray() if sparse.issparse(part) else part for key, part in own.items()} for own in slots]
    frames = [{name: repr(column.tolist()) for name, column in frame.items()} for frame in (adata.obs, adata.var)]
    return joblib.hash([slots, frames])


def attempt(call, adata):
    """Return whether `call` worked, its result and its warnings. Only a ValueError of our own may stop it."""
    before = state(adata)
    with warnings.catch_warnings(record=True) as caught, joblib.parallel_config(n_jobs=1):
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("error", RuntimeWarning)
        try:
            return True, call(adata), caught
        except ValueError as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            ours = Path(scs.__file__).parent in Path(last.filename).parents
            if not ours or not linecache.getline(last.filename, last.lineno).lstrip().startswith("raise "):
                raise
    assert state(adata) == before
    return False, None, caught


def not_finite(value, name=""):
    """Return the names of the arrays and columns in a result that hold NaN or infinity."""
    if isinstance(value, ad.AnnData):
        obsm = dict(value.obsm)
        for key in obsm:  # a cell has no time on a lineage on which it has no weight
            if key != (weights := key.split("_pseudotime")[0] + "_weights") and weights in obsm:
                obsm[key] = np.asarray(obsm[key])[np.asarray(obsm[weights]) > 0]
        return not_finite([{"X": value.X}, value.obs, obsm, dict(value.obsp), dict(value.layers)])
    if isinstance(value, dict | pd.DataFrame):
        return {found for key, part in value.items() for found in not_finite(part, str(key))}
    if isinstance(value, tuple | list):
        return {found for part in value for found in not_finite(part, name)}
    if hasattr(value, "__dataclass_fields__"):
        return not_finite(vars(value))
    values = value.data if sparse.issparse(value) else np.asarray(value)
    return {name} if values.dtype.kind == "f" and not np.isfinite(values).all() else set()
