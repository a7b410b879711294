from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from .. import _store
from .._checks import RNGLike, check_choice, check_count, listing, resolve_seed, warn
from .._markers import scde
from .._markers.comparison import Comparison, Options
from .._markers.deseq2 import deseq2, require_pydeseq2
from .._markers.methods import METHODS, describe, finish
from .._markers.samples import SampleSums, moderated_t
from .._markers.scde_models import ErrorModels, fit_error_models
from .._markers.summary import Sums
from .._matrix import is_logged, stored_values
from .._resample import count_workers, iteration_rng
from .._stats.columns import Columns, side_by_side, stack
from .._stats.genes import by_cell
from .._store import markers as stored
from .._store.counts import layer_name, read_counts
from .._store.design import covariate_names

if TYPE_CHECKING:
    from anndata import AnnData

_SAMPLE_METHODS = ("t", "deseq2")
_UNEQUAL_DETECTION = 1.2  # ratio of the genes a cell detects, from which depth misleads a test without a term for it


def markers(
    adata: AnnData,
    groupby: str,
    *,
    method: str | None = None,
    groups: str | Sequence[str] | None = None,
    reference: str = "rest",
    covariates: str | Sequence[str] | None = None,
    cdr: bool | None = None,
    sample_key: str | None = None,
    joint: bool = False,
    min_cells: int = 3,
    max_cells: int | None = None,
    n_iter: int = 150,
    layer: str | None = None,
    mask_var: _store.MaskVar = None,
    key_added: str = "markers",
    rng: RNGLike = 0,
    n_jobs: int | None = None,
) -> None:
    """Test every gene for a difference between groups of cells.

    If the groups were found in the same counts, as clusters and branches are, the p-values only rank the genes. If the
    cells come from several donors or samples and the groups are conditions, pass `sample_key`.

    Parameters
    ----------
    adata
        Annotated data, log-normalised. Count models also need the raw counts, in `X` or in `layers["counts"]`.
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
    joint
        Make one hurdle test of whether the `groups` differ at all, reported as the group `"any"`.
    min_cells
        Smaller groups are skipped, and so are smaller parts of a sample.
    max_cells
        Test a random subset of at most this many cells on each side. Fold changes still use all cells.
    n_iter
        The number of bootstrap resamples of `"scde"`; 0 for none.
    layer
        The layer to test instead of `X`: log values or counts, as the method needs.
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
    """
    _store.check_writable(adata, key_added)
    method = ("hurdle" if sample_key is None else "t") if method is None else method
    covariates = covariate_names(covariates)
    cdr = _check_method(method, covariates, cdr, sample_key)
    if joint and (method != "hurdle" or reference != "rest"):
        raise ValueError("joint=True is a hurdle test of all `groups` at once. Leave out `method` and `reference`.")
    min_cells = check_count("min_cells", min_cells, least=2)
    max_cells = None if max_cells is None else check_count("max_cells", max_cells, least=min_cells)
    options = Options(resolve_seed(rng), count_workers(n_jobs), check_count("n_iter", n_iter, least=0, most=2000))
    genes = _store.gene_mask(adata, mask_var)
    samples = None if sample_key is None else _store.read_labels(adata, sample_key, "sample_key").codes.astype(np.int64)
    found = stored.Groups.resolve(
        adata, groupby, groups, reference, min_cells, None if samples is None else samples >= 0
    )
    if joint and len(found.targets) < 2:
        raise ValueError("joint=True needs two groups or more. Name more `groups`.")
    if len(found.targets) * adata.n_vars > stored.MAX_ROWS:
        raise ValueError(f"The table would have over {stored.MAX_ROWS:,} rows. Test fewer `groups` at a time.")

    on_counts = METHODS[method].counts or samples is not None
    values, layer = _read_values(adata, layer, on_counts)
    settings: dict[str, Any] = {
        "groupby": groupby,
        "method": method,
        "reference": "rest" if found.reference is None else found.names[found.reference],
        "covariates": covariates,
        "cdr": cdr,
        "sample_key": sample_key,
        "joint": bool(joint),
        "min_cells": min_cells,
        "max_cells": max_cells,
        "layer": layer,
        "n_genes": int(genes.sum()),
        "rng": options.seed,
    } | ({"n_iter": options.n_iter} if method == "scde" else {})
    n_detected = np.diff(values.indptr)
    comparisons = stored.read_comparisons(adata, found, settings, n_detected)
    if not (on_counts or cdr):
        _warn_about_depth(comparisons, n_detected, found, method)

    obsm = {}
    if samples is not None:
        test, found = _test_samples(values, comparisons, samples, found, method, min_cells, options)
    elif (run_test := METHODS[method].test) is not None:
        test = stack([run_test(values, comparison, options) for comparison in comparisons], 1)
    else:
        test, obsm[f"{key_added}_error_models"] = _test_scde(
            adata, values, layer, comparisons, found, min_cells, options
        )
    summed = _sums(adata, values, layer, on_counts, found, options)
    described = describe(*summed, len(found.targets), paired=found.reference is not None, joint=joint)
    if samples is not None:
        test["cell_log2fc"] = described["log2fc"]
        described["log2fc"] = np.where(described["tested"], test.pop("model_log2fc"), 0)
    columns = finish(test, described, genes, has_pvalues=method != "roc")

    settings["groups"] = found.named(found.targets)
    # Only the hurdle model is ever refitted; of the others it is enough to tell two results apart.
    digest = (
        stored.fingerprint_inputs(values, adata, settings)
        if method == "hurdle"
        else _store.fingerprint(columns["score"])
    )
    stored.write_markers(
        adata, key_added, settings, digest, genes, [stored.JOINT] if joint else settings["groups"], columns, obsm
    )


def _check_method(method: str, covariates: list[str], cdr: bool | None, sample_key: str | None) -> bool:
    """Refuse options that the method would have to ignore, and return whether it adjusts for the detection rate."""
    check_choice("method", method, METHODS)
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


def _read_values(adata: AnnData, layer: str | None, on_counts: bool) -> tuple[sparse.csr_array, str | None]:
    if on_counts:
        counts = read_counts(adata, layer)
        values, layer = by_cell(counts.matrix), counts.layer
    else:
        values = stored.read_log_values(adata, layer)
        _store.warn_if_not_logged(values)
    if not values.nnz:
        raise ValueError(f"{layer_name(layer)} holds only zeros. Name the `layer` with the expression values.")
    return values, layer


def _sums(
    adata: AnnData, values: sparse.csr_array, layer: str | None, on_counts: bool, found: stored.Groups, options: Options
) -> tuple[Sums, Sums]:
    """Return the groups' sums of the values that give the fold change, and of those that were tested."""
    members = found.codes >= 0 if found.reference is None else np.isin(found.codes, [*found.targets, found.reference])
    everyone = Comparison.among(found.codes, members, found.targets)

    def of(matrix: sparse.csr_array, **scale: Any) -> Sums:
        return Sums.of(matrix, everyone.cells, everyone.codes, options.n_jobs, **scale)

    if not on_counts:
        sums = of(values, log_base=_store.log_base(adata) if is_logged(values) else None)
        return sums, sums
    sums = of(values, factors=1e4 / np.maximum(values.sum(axis=1), 1))
    if layer is not None and adata.X is not None:
        shown = _store.read_matrix(adata)
        if stored_values(shown).min(initial=0) >= 0 and is_logged(shown := by_cell(shown)):
            return of(shown, log_base=_store.log_base(adata)), sums
    return sums, sums


def _warn_about_depth(comparisons: list[Comparison], n_detected: np.ndarray, found: stored.Groups, method: str) -> None:
    unequal = []
    for comparison in comparisons:
        depth, design, sizes = n_detected[comparison.cells], comparison.design(), comparison.sizes[comparison.targets]
        left = depth - design @ np.linalg.lstsq(design, depth)[0]
        inside = np.bincount(comparison.codes, left)[comparison.targets] / sizes
        outside = -inside * sizes / (len(left) - sizes)
        large = np.abs(inside - outside) > (_UNEQUAL_DETECTION - 1) * (depth.mean() + np.minimum(inside, outside))
        clear = np.abs(inside - outside) > 3 * left.std() * np.sqrt(1 / sizes + 1 / (len(left) - sizes))
        unequal += found.named(comparison.groups[large & clear])
    if unequal:
        warn(
            f"The groups {listing(unequal)} differ from their reference in depth, by over {_UNEQUAL_DETECTION - 1:.0%} "
            f"of the genes detected, and this {method!r} test has no term for that: it may call genes that do not "
            "differ. The default, method='hurdle' with cdr=True, adjusts for it."
        )


def _test_samples(
    counts: sparse.csr_array,
    comparisons: list[Comparison],
    samples: np.ndarray,
    found: stored.Groups,
    method: str,
    min_cells: int,
    options: Options,
) -> tuple[Columns, stored.Groups]:
    """Return the tests of the groups that have enough samples, and those groups."""
    tests = {}
    for comparison in comparisons:
        sums = SampleSums.of(counts, comparison, samples)
        for code, group in enumerate(comparison.groups.tolist()):
            if (bulk := sums.bulk(code, min_cells)) is not None:
                rng = iteration_rng(options.seed, group, stream=1)
                tests[group] = moderated_t(bulk, rng) if method == "t" else deseq2(bulk, options.n_jobs)
    if skipped := found.named([group for group in found.targets if group not in tests]):
        problem = (
            f"The groups {listing(skipped, 30)} have too few samples: a test needs two or more on each side, of "
            f"at least min_cells={min_cells} cells, and more samples than coefficients."
        )
        if not tests:
            raise ValueError(f"{problem} Check `sample_key`, or pass fewer `covariates`.")
        warn(f"{problem} They are skipped.")
    return side_by_side(list(tests.values())), replace(found, targets=np.array(list(tests)))


def _test_scde(
    adata: AnnData,
    counts: sparse.csr_array,
    layer: str | None,
    comparisons: list[Comparison],
    found: stored.Groups,
    min_cells: int,
    options: Options,
) -> tuple[Columns, pd.DataFrame]:
    """Return the tests, without the cells whose error model fails, and the table of the models."""
    cells = np.unique(np.concatenate([comparison.cells for comparison in comparisons]))
    if len(cells) > scde.MAX_CELLS:
        raise ValueError(f"method='scde' takes up to {scde.MAX_CELLS:,} cells, not {len(cells):,}. Pass `max_cells`.")
    fitted = fit_error_models(counts[cells], found.codes[cells], options.n_jobs)
    table = pd.DataFrame(vars(fitted), cells).reindex(range(adata.n_obs)).set_axis(adata.obs_names)
    models, sound = ErrorModels(*table.to_numpy().T), table["theta"].notna().to_numpy()
    comparisons = [comparison.take(sound[comparison.cells]) for comparison in comparisons]
    for comparison in comparisons:
        sizes = comparison.sizes[comparison.targets]
        if len(empty := comparison.groups[np.minimum(sizes, len(comparison.cells) - sizes) < min_cells]):
            raise ValueError(
                f"Too few cells of the groups {listing(found.named(empty))}, or of their reference, have an error "
                f"model. SCDE needs deep read counts, which {layer_name(layer)} may not hold. Leave those `groups` "
                "out, or use method='negbinom'."
            )
    if len(failed := cells[~sound[cells]]):
        warn(
            f"The error model failed for {len(failed):,} cells, which are left out: {listing(adata.obs_names[failed])}."
        )
    prior = scde.Prior.of(counts[sound], models.take(sound))
    tests = [scde.scde(counts, each, models.take(each.cells), prior, options) for each in comparisons]
    return stack(tests, 1), table
