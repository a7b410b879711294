"""After `anndata.concat`, no table or figure passes one part's result off as that of all cells."""

import anndata as ad
import pytest
from every_tool import call
from helpers import DATA
from released import released_tables

import sincell_sc as scs

RELEASE = DATA / "releases" / "86725a6.h5ad"

#: These compute their answer from the cells at hand.
COMPUTED = {"cell_correlation", "cluster_table", "integration_quality"}


@pytest.fixture(scope="module")
def joined():
    adata = ad.read_h5ad(RELEASE)
    return ad.concat([adata, adata], merge="same", uns_merge="same", pairwise=True, index_unique="-")


@pytest.mark.parametrize("name", sorted(set(released_tables(RELEASE)) - COMPUTED))
def test_joined_results_are_refused(joined, name):
    for namespace in (scs.get, scs.pl):
        if name in namespace.__all__:
            with pytest.raises(ValueError, match="Run `scs"):
                call(namespace, name, joined)
