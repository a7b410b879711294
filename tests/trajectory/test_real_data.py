"""The textbook's answer on public data, if SINCELL_SC_DATA leads to them. benchmarks/accuracy.py scores every set."""

import anndata as ad
import pytest
from helpers import shared
from scoring import score

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def scored(name):
    return score(ad.read_h5ad(shared(f"data/real/{name}.h5ad")))


@pytest.mark.parametrize(
    "name", ["b_and_nk", "jurkat_293t", "pbmc68k", "pbmc_sorted", "b_cells", "naive_t", "nk_cells"]
)
def test_cell_types_are_no_continuum(name):
    assert scored(name)["verdict"]


@pytest.mark.parametrize("name", ["fucci_ipsc", "hela_cycle", "neurosphere_cycle"])
def test_a_cell_cycle_is_closed(name):
    assert scored(name)["cycle"]


@pytest.mark.parametrize(
    ("name", "order", "fates"), [("chu_endoderm", 0.9, 1), ("olsson", 0.8, 3), ("pancreas", 0.9, 3)]
)
def test_a_differentiation_has_its_order_and_its_fates(name, order, fates):
    found = scored(name)
    assert found["said"] == "continuum"
    assert found["rho"] > order
    assert found["found"] >= fates
    assert found["extra"] <= 1
