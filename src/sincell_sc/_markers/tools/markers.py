"""Testing genes between groups."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from ... import _store
from ..._checks import RNGLike, check_choice, check_count, listing, resolve_seed, warn
from ..._compute.runner import count_workers, within_n_jobs
from ..._stats.columns import Columns, stack
from ..._store.design import covariate_names
from ..._store.keys import Keys
from ..comparison import Options
from ..deseq2 import require_pydeseq2
from ..inputs.clusters import as_populations, is_clustered, members_of, read_populations
from ..inputs.groups import Groups, read_comparisons, read_sums, warn_about_depth
from ..inputs.methods import run_on_samples, run_scde
from ..inputs.values import Values, detected_before_slicing, read_values
from ..methods import METHODS, MarkerMethod, describe, evidence, finish
from ..stored.markers import JOINT, MAX_ROWS, fingerprint_inputs, write_markers

if TYPE_CHECKING:
    from anndata import AnnData

SizeFactors = Literal["robust", "total"]

_SAMPLE_METHODS = ("t", "deseq2")
_MAX_RESAMPLES = 2000


@within_n_jobs
def markers(
    adata: AnnData,
    groupby: str,
    *,
    method: MarkerMethod | None = None,
    groups: str | Sequence[str] | None = None,
    reference: str = "rest",
    covariates: str | Sequence[str] | None = None,
    cdr: bool | None = None,
    sample_key: str | None = None,
    size_factors: SizeFactors = "robust",
    clustered: bool | None = None,
    joint: bool = False,
    min_cells: int = 3,
    max_cells: int | None = None,
    n_iter: int = 150,
    pts: bool = False,
    layer: str | None = None,
    mask_var: _store.MaskVar = None,
    key_added: str = "markers",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Test every gene for a difference between groups of cells.

    Clusters cut from one population differ in many genes, merely because they were cut. So if the groups come from
    these counts, a gene is significant only if it also differs between the populations that they are pieces of. If the
    cells come from several donors or samples and the groups are conditions, pass `sample_key`.

    Parameters
    ----------
    adata
        Annotated data with counts or normalised values. Count models need counts, in `X`, a layer or `.raw`.
    groupby
        The `obs` column with the groups. Cells without a label are left out.
    method
        On log values: `"hurdle"` (MAST's model, the default), `"wilcoxon"`, `"t"`, `"roc"`, `"bimod"`, `"tobit"` or
        `"logreg_lrt"`. On counts: `"poisson"`, `"negbinom"`, `"deseq2"` or `"scde"`. With `sample_key`: `"t"` (a
        moderated t, the default) or `"deseq2"`.
    groups
        The groups to test; all by default.
    reference
        The group to test them against, or `"rest"`.
    covariates
        `obs` columns of any type to adjust for. `"wilcoxon"`, `"t"` on cells, `"roc"`, `"bimod"` and `"scde"` take
        none.
    cdr
        Adjust for the cellular detection rate, the share of genes that a cell detects. By default `"hurdle"`,
        `"tobit"` and `"logreg_lrt"` do.
    sample_key
        The `obs` column with the biological replicates. Counts are summed for each sample, and samples are tested.
    size_factors
        How samples are scaled. `"robust"` allows for a few genes that take many of the counts: by TMM for `"t"`, and
        by the median of ratios for `"deseq2"`. `"total"` scales by the plain totals.
    clustered
        Whether the groups were found in these counts. By default, yes for our clusters, branches and NMF groups, for
        Leiden and Louvain clusters, and for labels that rename or merge any of those. It changes no `score`.
    joint
        Make one hurdle test of whether the `groups` differ at all, reported as the group `"any"`.
    min_cells
        Smaller groups are skipped, and so are smaller parts of a sample.
    max_cells
        Test a random subset of at most this many cells on each side. Fold changes still use all cells.
    n_iter
        The number of bootstrap resamples of `"scde"`; 0 for none.
    pts
        Store the detected shares for scanpy's table too, as its `pts=True` does. Ours always has them.
    layer
        The layer to test instead of `X`.
    mask_var
        The genes to report and to adjust over; all by default. It changes no p-value.
    key_added
        Where to store the result.
    rng
        The seed.
    n_jobs
        The number of workers; all cores by default. It never changes the result.

    Returns
    -------
    Sets `uns[key_added]`; read it with :func:`~sincell_sc.get.markers`, or pass it as `key` to scanpy's
    `rank_genes_groups` plots. `"scde"` also sets `obsm[f"{key_added}_error_models"]`.

    References
    ----------
    - Finak et al. 2015, Genome Biol 16:278: `"hurdle"`.
    - McDavid et al. 2013: `"bimod"`.
    - Love et al. 2014, Genome Biol 15:550: `"deseq2"`.
    - Kharchenko et al. 2014, Nat Methods 11:740: `"scde"`.
    - Smyth 2004 and Law et al. 2014: the moderated t of samples. Robinson and Oshlack 2010: TMM.
    - Liu et al. 2008, J Am Stat Assoc 103:1281: clusters against one normal cloud.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.myoblasts()
    >>> scs.tl.markers(adata, "hours", groups="72", reference="0")
    >>> genes = scs.get.markers(adata, max_padj=0.05).set_index("gene")

    From 0 to 72 hours the myoblasts stop dividing and make muscle proteins:

    >>> print(genes.loc["CDK1", "log2fc"] < 0 < genes.loc["MYH3", "log2fc"])
    True
    """
    _store.check_writable(adata, key_added, "tl.markers")
    method = ("hurdle" if sample_key is None else "t") if method is None else method
    covariates = covariate_names(covariates)
    cdr = _check_method(method, covariates, cdr, sample_key)
    check_choice("size_factors", size_factors, get_args(SizeFactors))
    if size_factors != "robust" and sample_key is None:
        raise ValueError("`size_factors` scales samples. Pass `sample_key`, or leave it out.")
    check_choice("clustered", clustered, (None, True, False))
    if joint and (method != "hurdle" or reference != "rest"):
        raise ValueError("joint=True is a hurdle test of all `groups` at once. Leave out `method` and `reference`.")
    min_cells = check_count("min_cells", min_cells, least=2)
    max_cells = None if max_cells is None else check_count("max_cells", max_cells, least=min_cells)
    options = Options(
        resolve_seed(rng), count_workers(n_jobs), check_count("n_iter", n_iter, least=0, most=_MAX_RESAMPLES)
    )
    genes = _store.gene_mask(adata, mask_var)
    samples = None if sample_key is None else _store.read_labels(adata, sample_key, "sample_key").codes.astype(np.int64)
    found = Groups.resolve(adata, groupby, groups, reference, min_cells, None if samples is None else samples >= 0)
    if joint and len(found.targets) < 2:
        raise ValueError("joint=True needs two groups or more. Name more `groups`.")
    if len(found.targets) * adata.n_vars > MAX_ROWS:
        raise ValueError(f"The table would have over {MAX_ROWS:,} rows. Test fewer `groups` at a time.")

    on_counts = METHODS[method].counts or samples is not None
    values = read_values(adata, layer, on_counts)
    settings: dict[str, Any] = {
        "groupby": groupby,
        "method": method,
        "reference": "rest" if found.reference is None else found.names[found.reference],
        "covariates": covariates,
        "cdr": cdr,
        "sample_key": sample_key,
        "size_factors": size_factors,
        "clustered": is_clustered(adata, groupby) if clustered is None else bool(clustered),
        "populations": [],
        "joint": bool(joint),
        "min_cells": min_cells,
        "max_cells": max_cells,
        "layer": values.layer,
        "n_genes": int(genes.sum()),
        "rng": options.seed,
    } | ({"n_iter": options.n_iter} if method == "scde" else {})
    tester = _Tester(adata, values, samples, settings, replace(options, depth=values.depth))
    test, found, error_models = tester.run(found, check_depth=not (on_counts or cdr))
    of_populations = None
    if settings["clustered"] and method != "roc":
        populations = read_populations(
            adata, values.logs, found, covariates, detected_before_slicing(adata, tester.n_detected)
        )
        settings["populations"] = list(members_of(populations, found).values())
        of_populations = tester.between_populations(found, populations, evidence(test))

    sums = read_sums(values, found, options.n_jobs)
    described = describe(*sums, len(found.targets), paired=found.reference is not None, joint=joint)
    if samples is not None:
        test["cell_log2fc"] = described["log2fc"]
        described["log2fc"] = np.where(described["tested"], test.pop("model_log2fc"), 0)
    columns = finish(test, described, genes, has_pvalues=method != "roc", of_populations=of_populations)

    settings["groups"] = found.named(found.targets)
    # Only the hurdle model is ever refitted; of the others it is enough to tell two results apart.
    refitted = method == "hurdle"
    digest = fingerprint_inputs(values.tested, adata, settings) if refitted else _store.fingerprint(columns["score"])
    obsm = {} if error_models is None else {Keys(key_added).error_models: error_models}
    names = [JOINT] if joint else settings["groups"]
    write_markers(adata, key_added, settings, digest, genes, names, columns, obsm, pts=pts)


@dataclass(frozen=True)
class _Tester:
    """One test with its inputs, to run on any grouping of the cells."""

    adata: AnnData
    values: Values
    samples: np.ndarray | None
    settings: dict[str, Any]
    options: Options

    @property
    def n_detected(self) -> np.ndarray:
        return np.diff(self.values.tested.indptr)

    def run(self, groups: Groups, *, check_depth: bool = False) -> tuple[Columns, Groups, pd.DataFrame | None]:
        """Return the test, the groups that it could be made for, and SCDE's error models."""
        tested = self.values.tested
        method = self.settings["method"]
        comparisons = read_comparisons(self.adata, groups, self.settings, self.n_detected)
        if check_depth:
            warn_about_depth(comparisons, detected_before_slicing(self.adata, self.n_detected), groups, method)
        if self.samples is not None:
            return *run_on_samples(tested, comparisons, self.samples, groups, self.settings, self.options), None
        if (run_test := METHODS[method].test) is not None:
            return stack([run_test(tested, comparison, self.options) for comparison in comparisons], 1), groups, None
        test, models = run_scde(
            self.adata, tested, self.values.layer, comparisons, groups, self.settings["min_cells"], self.options
        )
        return test, groups, models

    def between_populations(self, groups: Groups, populations: np.ndarray, own: np.ndarray) -> np.ndarray:
        """Return the signed z of each group's population, given the groups' `own`; 0 if nothing is left to test."""
        joint = self.settings["joint"]
        wholes = as_populations(groups, populations, self.settings["min_cells"], joint=joint)
        if len(wholes.targets) < 1 + joint:
            warn(
                f"The compared groups of {self.settings['groupby']!r} cannot be told from one population cut in "
                "pieces, so no gene is significant; `score` still ranks the genes. If the groups were not found in "
                "these counts, pass `clustered=False`."
            )
            return np.zeros(own.shape)
        n_pieces = np.bincount(populations)
        if joint:
            return own if len(wholes.targets) == len(groups.targets) else evidence(self.run(wholes)[0])
        whole_of = populations[groups.targets]
        is_whole = (n_pieces[whole_of] == 1) & (wholes.reference is None or n_pieces[wholes.reference] == 1)
        scores = np.where(is_whole, own, 0)
        if len(targets := np.intersect1d(wholes.targets, whole_of[~is_whole])):
            test, wholes, _ = self.run(replace(wholes, targets=targets))
            for code, score in zip(wholes.targets, evidence(test).T, strict=True):
                scores[:, whole_of == code] = score[:, None]
        return scores


def _check_method(method: MarkerMethod, covariates: list[str], cdr: bool | None, sample_key: str | None) -> bool:
    """Refuse options that the method would have to ignore, and return whether it adjusts for the detection rate."""
    check_choice("method", method, get_args(MarkerMethod))
    check_choice("cdr", cdr, (None, True, False))
    if method == "deseq2":
        require_pydeseq2()
    if sample_key is not None:
        if method not in _SAMPLE_METHODS or cdr:
            raise ValueError(
                f"With `sample_key`, samples are tested, by method={' or '.join(map(repr, _SAMPLE_METHODS))} and "
                "without the cells' detection rate. Leave out `method` and `cdr`."
            )
        return False
    if (covariates or cdr) and not METHODS[method].covariates:
        able = [name for name, each in METHODS.items() if each.covariates]
        raise ValueError(f"method={method!r} cannot adjust for covariates or `cdr`. Choose one of {listing(able)}.")
    return METHODS[method].covariates and not METHODS[method].counts if cdr is None else bool(cdr)
