from __future__ import annotations

from typing import TYPE_CHECKING

from .._store.trend_tests import read_test

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


def trend_test(
    adata: AnnData, test: str = "association", *, part: str | int = "global", key: str = "trends"
) -> pd.DataFrame:
    """Return the result of a test of trends.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.trend_test`.
    test
        The `test` that it was run with.
    part
        `"global"`, a lineage such as `"2"`, or a pair such as `"1 vs 2"`. `attrs["parts"]` lists them.
    key
        The `key_added` of the trends.

    Returns
    -------
    One row a `gene`, the most significant first: `statistic`, `df`, `pvalue`, `padj` (Benjamini-Hochberg, within the
    part), `log2fc`, `log10_pvalue` and `status`. `log2fc` is positive for a rise along a lineage, for a higher first
    lineage of a pair, and for a higher later condition. A gene that cannot be tested has NaN, and its status says why.
    `attrs` holds the settings; `attrs["trajectory"]` is "held out" or "as given".
    """
    record, table = read_test(adata, key, test, part)
    table = table.reset_index(drop=True)
    table.attrs = {**record.settings, "part": str(part)}
    return table
