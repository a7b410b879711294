"""Small awkward matrices through every tool: a valid result or a clear error, and no NaN without a reason."""

import re
from functools import partial

import numpy as np
import pytest
from awkward_data import CHAINS, FORK_CELLS, KINDS, attempt, awkward, not_finite

from sincell_sc import pl, pp, tl

SIZES = [(60, 30), (1, 5), (24, 2), (3, 12), (40, 12), (30, 1), (2, 3), (12, 30), (25, 5)]

#: Columns in which NaN or infinity says that a figure does not exist, as for an empty group or an untested gene.
MAY_BE_MISSING = {
    "top_genes": "rank",
    "flag_outliers": "median|threshold",
    "integration_quality": "purity_private",
    "cell_correlation": r"c\d+",
    "markers": r"df|theta|(coef|se)_\w+",
    "nmf": "cophenetic|silhouette|usage_silhouette",
    "nmf_cells": "silhouette",
    "nmf_genes": "mean|log2fc",
    "nmf_expression": "mean|log2fc",
    "nmf_groups": r"support|median_\w+|mean_pair_correlation",
    "branches": "top_sample_share|depth_ratio|mito_ratio|doublet_share|cycle_shift",
    "conditions": "effect|low|high|pvalue|padj|higher",
    "condition_samples": "fate_share",
    "lineages": "continuity|stability",
    "fork_genes": "statistic|pvalue|padj|z_before|z_after|log2_fold_change",
    "switches": "time|low|high|statistic|log2fc",
    "trends": "mean|low|high",
    "trend_fits": "aic|edf|smoothing|theta",
    "trend_test": "statistic|df|pvalue|log10_pvalue|padj|(overall_)?log2fc",
}


def name_of(call):
    return getattr(call, "func", call).__name__


def check_chain(name, adata):
    """Run a chain. NaN needs a warning from the call that stored it, or a place in `MAY_BE_MISSING`."""
    known, warned = set(), set()
    for position, call in enumerate(CHAINS[name]):
        worked, result, caught = attempt(call, adata)
        if not worked and position == 0:
            return
        if worked and result is None:
            missing = not_finite(adata[adata.obs["total"] > 0] if name == "trends" else adata)  # empty cells are unused
            warned = caught
            assert warned or missing <= known, (name, name_of(call), missing)
            known |= missing
        elif worked and not warned:
            allowed = MAY_BE_MISSING.get(name_of(call), "") + "|pvalue|padj|log10_pvalue" * (name == "markers roc")
            assert all(re.fullmatch(allowed, column) for column in not_finite(result)), (name, not_finite(result))
            for column in {"pvalue", "padj", "support"} & set(getattr(result, "columns", ())):
                assert result[column].dropna().between(0, 1).all(), (name, column)


def test_every_tool_is_in_a_chain():
    assert {*pp.__all__, *tl.__all__} <= {name_of(call) for chain in CHAINS.values() for call in chain}


@pytest.mark.parametrize("name", CHAINS)
def test_awkward_matrices_give_a_result_or_a_clear_error(name):
    if "deseq2" in name:
        pytest.importorskip("pydeseq2")
    start = list(CHAINS).index(name)
    step = 5 if re.search("deseq2|tsne|scde|fork of the tree", name) else 1  # these take a second each
    for number, kind in list(enumerate(KINDS))[::step]:
        seed = start + number
        n_cells, n_genes = SIZES[seed % len(SIZES)]
        n_cells = FORK_CELLS if name.startswith("fork") else n_cells
        check_chain(name, awkward(kind, n_cells, n_genes, seed, is_sparse=seed % 4 < 2))


@pytest.mark.parametrize(
    ("name", "case"),
    [
        ("imc", ("lone cell", 60, 3, 18)),  # a resample of cells that all coincide
        ("imc", ("rank 1", 12, 5, 6)),  # surrogates whose paths are all equally long
        ("markers deseq2", ("binary", 30, 3, 8)),  # only one side has counts
        ("markers deseq2", ("very sparse", 60, 2, 20)),
    ],
)
def test_degenerate_corners(name, case):
    if "deseq2" in name:
        pytest.importorskip("pydeseq2")
    check_chain(name, awkward(*case))


FIGURES = {
    "auto": [pl.hierarchy, pl.support, pl.structure, pl.branches, pl.pseudotime],
    "markers hurdle": [partial(pl.markers, group="g0")],
    "lineages": [pl.lineages],
    "fork of lineages": [
        *(partial(pl.fates, basis="fork"), pl.fate_polygon, pl.fate_time, partial(pl.fate_groups, groupby="group")),
        *(pl.fork_genes, pl.switches, pl.conditions),
    ],
    "trajectory": [pl.branches, pl.fates, pl.fate_time, pl.switches, pl.conditions],
    "nmf": [pl.nmf, pl.nmf_cells],
}


@pytest.mark.parametrize("name", FIGURES)
@pytest.mark.parametrize(("kind", "n_genes"), [("two rows", 12), ("lone cell", 5), ("duplicates", 1)])
def test_figures_of_degenerate_results(name, kind, n_genes):
    adata = awkward(kind, FORK_CELLS if name.startswith("fork") else 30, n_genes, 1)
    for call in CHAINS[name]:
        attempt(call, adata)
    for draw in FIGURES[name]:
        worked, axes, _ = attempt(draw, adata)
        for ax in np.ravel(list(axes.values()) if isinstance(axes, dict) else axes) if worked else ():
            assert np.isfinite(ax.axis()).all()
