"""The two marker tests that can lose groups or cells on the way, and must name them."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..._checks import listing, warn
from ..._compute.runner import iteration_rng
from ..._stats.columns import Columns, side_by_side, stack
from ..._store.inputs import layer_name
from .. import scde
from ..comparison import Comparison, Options
from ..deseq2 import deseq2
from ..samples import SampleSums, moderated_t, without_composition
from ..scde_models import ErrorModels, fit_error_models
from .groups import Groups

if TYPE_CHECKING:
    from anndata import AnnData

_PANEL_GENES = 1000  # fewer, picked from more, may be picked because they change: most of them are no yardstick


def run_on_samples(
    counts: sparse.csr_array,
    comparisons: list[Comparison],
    samples: np.ndarray,
    groups: Groups,
    settings: dict[str, Any],
    options: Options,
) -> tuple[Columns, Groups]:
    """Return the tests of the groups that have enough samples, and those groups."""
    min_cells = settings["min_cells"]
    by_totals = settings["size_factors"] == "total" or (options.depth is not None and counts.shape[1] < _PANEL_GENES)
    totals = options.totals(counts)
    tests = {}
    for comparison in comparisons:
        sums = SampleSums.of(counts, comparison, samples, totals)
        for code, group in enumerate(comparison.groups.tolist()):
            if (bulk := sums.bulk(code, min_cells)) is not None:
                rng = iteration_rng(options.seed, group, stream=1)
                bulk = bulk if by_totals else without_composition(bulk, rng)
                if settings["method"] == "t":
                    tests[group] = moderated_t(bulk, rng)
                else:
                    tests[group] = deseq2(bulk, options.n_jobs, by_depth=by_totals)
    if skipped := groups.named([group for group in groups.targets if group not in tests]):
        problem = (
            f"The groups {listing(skipped, 30)} have too few samples: a test needs two or more on each side, of "
            f"at least min_cells={min_cells} cells, and more samples than coefficients."
        )
        if not tests:
            raise ValueError(f"{problem} Check `sample_key`, or pass fewer `covariates`.")
        warn(f"{problem} They are skipped.")
    return side_by_side(list(tests.values())), replace(groups, targets=np.array(list(tests)))


def run_scde(
    adata: AnnData,
    counts: sparse.csr_array,
    layer: str | None,
    comparisons: list[Comparison],
    groups: Groups,
    min_cells: int,
    options: Options,
) -> tuple[Columns, pd.DataFrame]:
    """Return the tests, without the cells whose error model fails, and the table of the models."""
    cells = np.unique(np.concatenate([comparison.cells for comparison in comparisons]))
    if len(cells) > scde.MAX_CELLS:
        raise ValueError(f"method='scde' takes up to {scde.MAX_CELLS:,} cells, not {len(cells):,}. Pass `max_cells`.")
    fitted = fit_error_models(counts[cells], groups.codes[cells], options.n_jobs)
    table = pd.DataFrame(vars(fitted), cells).reindex(range(adata.n_obs)).set_axis(adata.obs_names)
    models = ErrorModels(*table.to_numpy().T)
    sound = table["theta"].notna().to_numpy()
    comparisons = [comparison.take(sound[comparison.cells]) for comparison in comparisons]
    for comparison in comparisons:
        sizes = comparison.sizes[comparison.targets]
        if len(empty := comparison.groups[np.minimum(sizes, len(comparison.cells) - sizes) < min_cells]):
            raise ValueError(
                f"Too few cells of the groups {listing(groups.named(empty))}, or of their reference, have an error "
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
