"""DESeq2's Wald test (Love et al. 2014), run by pydeseq2."""

from __future__ import annotations

import warnings
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy import sparse

from .._compute.runner import count_workers
from .._stats.columns import Columns, side_by_side
from .comparison import Comparison, Options
from .samples import Bulk
from .tails import normal_test

#: Most cells x genes when cells are the samples; pydeseq2 holds several dense copies.
MAX_ENTRIES = 50_000_000

_GENES_PER_WORKER = 2000  # fewer do not repay the start of a process
_LEAST_ZERO_FREE_SHARE = 0.1  # of the expressed genes, for size factors from a median of ratios


def require_pydeseq2() -> None:
    """Refuse to go on without the extra."""
    if find_spec("pydeseq2") is None:
        raise ImportError("method='deseq2' needs pydeseq2. Install it with `pip install 'sincell-sc[deseq2]'`.")


def deseq2_on_cells(counts: sparse.csr_array, comparison: Comparison, options: Options) -> Columns:
    """Test with each cell as a sample, as Seurat does."""
    if len(comparison.cells) * counts.shape[1] > MAX_ENTRIES:
        raise ValueError(
            f"DESeq2 on {len(comparison.cells):,} cells x {counts.shape[1]:,} genes is over the limit of "
            f"{MAX_ENTRIES:,} values. Pass `sample_key` or `max_cells`, or use method='negbinom'."
        )
    comparison = comparison.take(np.diff(counts.indptr)[comparison.cells] > 0)
    table = counts[comparison.cells].toarray()
    totals = options.totals(counts)[comparison.cells]
    bulks = (Bulk(table, comparison.design(groups), totals) for groups in comparison.contrasts)
    return side_by_side([deseq2(bulk, options.n_jobs, by_depth=options.depth is not None) for bulk in bulks])


def deseq2(bulk: Bulk, n_jobs: int | None, *, by_depth: bool) -> Columns:
    """Test the design's last column, without Cook's cut-off or independent filtering.

    `by_depth` makes the depths the size factors, in place of DESeq2's median of ratios.
    """
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.default_inference import DefaultInference
    from pydeseq2.ds import DeseqStats

    if len(bulk.design) <= bulk.design.shape[1] or np.linalg.matrix_rank(bulk.design) < bulk.design.shape[1]:
        raise ValueError(
            f"DESeq2 cannot compare the groups: the {len(bulk.design)} cells or samples that have counts are too few, "
            "or all on one side. Remove the empty cells, or use the default method."
        )
    expressed = np.count_nonzero(bulk.counts, axis=0) > 0
    names = pd.RangeIndex(len(bulk.counts)).astype(str)
    inference = DefaultInference(n_cpus=min(count_workers(n_jobs), 1 + int(expressed.sum()) // _GENES_PER_WORKER))
    design = pd.DataFrame(bulk.design, names).add_prefix("x")
    counts = pd.DataFrame(bulk.counts[:, expressed].astype(np.int64), names).add_prefix("g")
    n_expressed = counts.shape[1]
    # With zeros in most genes, a median of ratios is missing or underrates the depth. A control gene that holds the
    # depths makes those the size factors.
    by_depth |= bulk.counts.all(axis=0).sum() < _LEAST_ZERO_FREE_SHARE * n_expressed
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # about its own fallbacks; a gene that it cannot fit is flagged
        data = DeseqDataSet(
            counts=counts.assign(total=np.ceil(bulk.depth).astype(np.int64)) if by_depth else counts,
            metadata=design,
            design=design,
            control_genes=["total"] if by_depth else None,
            refit_cooks=False,
            inference=inference,
            quiet=True,
        )
        data.deseq2()
        contrast = np.eye(design.shape[1])[-1]
        test = DeseqStats(data, contrast, cooks_filter=False, independent_filter=False, inference=inference, quiet=True)
        test.run_wald_test()
    z = np.zeros(len(expressed))
    change = np.zeros(len(expressed))
    converged = ~expressed
    z[expressed] = test.statistics.to_numpy()[:n_expressed]
    change[expressed] = test.LFC.to_numpy()[:n_expressed, -1] / np.log(2)
    converged[expressed] = data.var["_LFC_converged"].to_numpy(np.float64)[:n_expressed] > 0
    return normal_test(z) | {"model_log2fc": change, "converged": converged}
