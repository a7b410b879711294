"""The small statistics that several methods share, against SciPy and NumPy."""

import numpy as np
import pytest
from scipy import sparse, stats

from sincell_sc._stats.fdr import adjust_pvalues
from sincell_sc._stats.genes import cut
from sincell_sc._stats.ranks import stable_order


def test_adjusted_pvalues_are_scipys_on_the_tested_genes():
    rng = np.random.default_rng(0)
    pvalues = np.where(rng.random((200, 4)) < [0, 0.3, 0.9, 1], np.nan, (rng.random((200, 4)) ** 3).round(2))
    adjusted = adjust_pvalues(pvalues)
    np.testing.assert_array_equal(np.isnan(adjusted), np.isnan(pvalues))
    for column, found in zip(pvalues.T[:3], adjusted.T, strict=False):
        tested = ~np.isnan(column)
        np.testing.assert_allclose(found[tested], stats.false_discovery_control(column[tested]), rtol=1e-14)
        np.testing.assert_array_equal(adjust_pvalues(column), found)
    assert adjust_pvalues(np.empty(0)).shape == (0,)


@pytest.mark.parametrize("width", [1, 64, 1000])
def test_stable_order_keeps_ties_in_place(width):
    rows = np.random.default_rng(0).choice([-np.inf, -1.5, -0.0, 0.0, 2, np.nan], (3, width))
    np.testing.assert_array_equal(stable_order(rows), rows.argsort(axis=1, kind="stable"))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_block_of_genes_equals_plain_indexing(form):
    rng = np.random.default_rng(0)
    values, cells = rng.poisson(0.3, (50, 30)).astype(float), rng.permutation(50)[:40]
    for genes in slice(0, 30), slice(7, 8), slice(20, 30):
        np.testing.assert_array_equal(cut(form(values), cells, genes).toarray(), values[cells, genes])
