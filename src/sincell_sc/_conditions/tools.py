"""Comparing conditions along a trajectory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .. import _store
from .._checks import warn
from .._graph.bins import Bins
from .._store.design import covariate_names
from . import caveats
from .features import N_BINS, cuts
from .inputs import Trajectory, check_batches, read_samples
from .questions import compare
from .rows import Counted, tabulate
from .stored import CALL, bin_column, write_conditions

if TYPE_CHECKING:
    from anndata import AnnData


def conditions(
    adata: AnnData,
    condition: str,
    *,
    sample_key: str | None = None,
    reference: Any = None,
    covariates: str | Sequence[str] | None = None,
    pseudotime: str | None = None,
    weights: str | None = None,
    key: str | None = None,
    key_added: str = "conditions",
) -> None:
    """Test what a condition does to the cells of a trajectory, with samples as the replicates.

    Four questions are answered. `"fate"`: do cells choose differently at a fork? `"progression"`: do they get less
    far, and where do they stop? `"abundance"`: where on the tree are they more or fewer? `"absence"`: is a branch
    missing? For genes, see :func:`~sincell_sc.tl.trend_test`.

    Parameters
    ----------
    adata
        Annotated data after :func:`~sincell_sc.tl.pseudotime` or :func:`~sincell_sc.tl.lineages` on the cells of all
        conditions together. Pass the samples as `batch_key` when you build the tree.
    condition
        The column of `obs` with the conditions. A column of numbers with more than two values, such as a dose, gets a
        slope. Cells without a condition or a sample are left out.
    sample_key
        The column of `obs` with each cell's animal, donor or culture. One that occurs in several conditions is
        compared with itself. Without replicates there are effects, but no p-values.
    reference
        The condition that the others are compared with: by default one with a name such as "control" or "WT", or else
        the first. It makes a column of numbers into levels.
    covariates
        Columns of `obs` to adjust for, with one value a sample, such as sex, age or batch. One that coincides with the
        condition is refused.
    pseudotime
        A column of `obs`, or an entry of `obsm` with a column for each lineage, to use instead of a stored trajectory.
    weights
        With `pseudotime`: an entry of `obsm` with each cell's weight on each lineage, or a column of `obs` that names
        its lineage. Lineages that share cells fork where they cease to.
    key
        The key of the trajectory, if there are several.
    key_added
        The name of the result.

    Returns
    -------
    Sets `uns[key_added]`, and each cell's bin of the tree in `obs[f"{key_added}_bin"]`. Read the tests with
    :func:`~sincell_sc.get.conditions`.

    References
    ----------
    - Roux de Bézieux et al. 2024 (condiments): the questions of fate and progression.
    - Hou et al. 2023, Nat Commun 14:7286 (Lamian): samples as the replicates along a trajectory.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("line", n_cells=1200, n_genes=20, n_batches=6)
    >>> mouse = adata.obs["batch"].cat.codes
    >>> adata.obs["genotype"] = ["KO" if number < 3 else "WT" for number in mouse]
    >>> late = adata.obs["true_time"] > adata.obs["true_time"].median()
    >>> adata = adata[~(late & (mouse < 3))].copy()
    >>> scs.tl.conditions(adata, "genotype", sample_key="batch", pseudotime="true_time")
    >>> row = scs.get.conditions(adata, "progression").iloc[0]
    >>> row["comparison"], row["higher"], bool(row["padj"] < 0.05)
    ('KO vs WT', 'WT', True)
    """
    settings = {
        "sample_key": sample_key,
        "covariates": covariate_names(covariates),
        "pseudotime": pseudotime,
        "weights": weights,
    }
    _store.check_writable(
        adata, key_added, CALL, settings={**settings, "condition_key": condition}, obs=[bin_column(key_added)]
    )
    trajectory = Trajectory.resolve(adata, key, pseudotime, weights)
    tree = trajectory.tree
    samples = read_samples(adata, condition, sample_key, reference, covariate_names(covariates), tree.segment >= 0)
    for batch_key in sorted(trajectory.batch_keys(adata)):
        check_batches(adata, batch_key, condition, samples)

    bins = Bins.of(tree, N_BINS)
    if not len(cuts(bins)):
        raise ValueError(
            "Nearly all cells have the same pseudotime, so there is no trajectory to compare conditions along. See "
            "`scs.get.structure`, and compare groups of cells with `scs.tl.markers`."
        )
    cell_bins = bins.locate(tree.segment, tree.time)
    counts = bins.count(cell_bins, samples.unit)
    names = [tree.label(segment) for segment in range(len(tree.segments))]
    counted = Counted(bins, counts, names, tree.names, condition, samples.table["condition"].to_numpy(), samples.levels)
    tables = tabulate(counted, compare(bins, counts, samples.study, samples.contrasts), trajectory.segment_support)

    replicated = samples.study.ranks()[1] > 0
    doubts = [
        *caveats.no_trajectory(trajectory.unordered, samples.unit >= 0),
        *caveats.torn(counted, samples.table["sample"].tolist(), tables["absence"]),
    ]
    for doubt in [*[caveats.NAME_THE_SAMPLES] * (not replicated), *doubts]:
        warn(doubt)
    doubts += [caveats.UNMERGED] * (replicated and trajectory.is_unmerged(adata))
    doubts += caveats.left_out(samples.unplaced, samples.n_unlabelled)
    outcome = {"trajectory": trajectory.key, "replicated": replicated, "caveats": doubts}
    write_conditions(
        adata,
        key_added,
        trajectory.parents,
        settings | outcome,
        counted,
        {**tables, "samples": samples.table},
        cell_bins,
    )
