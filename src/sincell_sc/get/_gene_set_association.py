from __future__ import annotations

from typing import TYPE_CHECKING

from .._store.gene_set_association import read_association

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def gene_set_association(adata: AnnData, *, key: str = "gene_set_association") -> pd.DataFrame:
    """Return the association of gene sets with a hierarchy.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.gene_set_association`.
    key
        The `key_added` of the test.

    Returns
    -------
    One row a tested set, indexed by name, smallest p-value first: `n_genes`, `similarity`, `pvalue`, `padj`
    (Benjamini-Hochberg), `statistic` (the similarity on the cells tested), its null's `null_low`, `null_median` and
    `null_high` (the central 95%), `null_overlap` (the share of the set's genes in an average draw; near 1 the test
    has no power) and `n_draws`. `attrs` holds the settings, `n_skipped`, and the names `skipped`.
    """
    record = read_association(adata, key)
    table = record.data["table"].astype({"gene_set": str}).set_index("gene_set")
    table = table.sort_values(["pvalue", "similarity"], ascending=[True, False])
    skipped = [str(name) for name in record.data.get("skipped", ())]
    table.attrs = record.settings | {"n_skipped": len(skipped), "skipped": skipped}
    return table
