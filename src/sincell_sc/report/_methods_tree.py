"""The methods of the hierarchy, its verdict, its branches and its pseudotime.

The constants are those of today's algorithms, so a result of another revision is described by its settings alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._hierarchy.recipe import REVISIONS
from .._states.sampling import FITTED_CELLS
from .._states.shape import ALPHA, MIN_EFFECT, TEST_CELLS
from .._states.survey import CELL_SHARE, GENE_SHARE
from .._store import Record
from ._current import Results
from ._wording import counted, joined, root_in_words

_SINCELL_GRAPHS = {
    "mst": "a minimum spanning tree",
    "sst": "a maximum similarity spanning tree",
    "imc": "an iterative mutual clustering graph",
}
_REDUCTIONS = {
    "pca": "principal component analysis",
    "ica": "independent component analysis",
    "tsne": "t-SNE",
    "mds": "classical multidimensional scaling",
    "nmds": "non-metric multidimensional scaling",
}
_ARTEFACTS = {
    "depth": ("nearly empty", "nearly empty cells"),
    "damage": ("damaged", "damaged cells, with more mitochondrial RNA and fewer genes than cells like them"),
    "doublets": ("doublet", "likely doublets, which lie among simulated ones as in Wolock et al. 2019"),
}
_REBUILDS = {
    "genes": "on a random {:.0%} of the genes",
    "cells": "on a random {:.0%} of the cells",
    "replicates": "with {:.0%} of the cells replaced by in-silico replicates",
}


def hierarchy_methods(results: Results) -> Iterator[str]:
    """Yield the sentences on the graph of the cells."""
    if (record := results.current.get(results.key)) is None:
        return
    recipe = record.settings["recipe"]
    if (unit := recipe.get("count_unit", 1)) != 1:
        yield f"Before the logarithm the normalised counts were divided by {unit:g}, to restore the cells' depth."
    yield _space(results, record)
    yield from _screening(results, record)
    if batch_key := record.settings["batch_key"]:
        yield f"The batches of “{batch_key}” were merged by mutual nearest neighbours (after Haghverdi et al. 2018)."
    if recipe["method"] != "auto":
        clustering = f", with {recipe['clustering']['method']} clustering" if recipe["clustering"] else ""
        graph = _SINCELL_GRAPHS[recipe["method"]]
        yield f"The cells were joined by {graph}{clustering}, as in Sincell (Juliá et al. 2015)."
    elif record.revision < REVISIONS["auto"]:
        yield "The cells were joined in a smoothed neighbour graph, by an earlier default method of sincell_sc."
    else:
        yield (
            "By the default method of sincell_sc, the noise around cell states was estimated with a mixture model of "
            "shared covariance and filtered out, each cell was averaged over its nearest neighbours, and the cells "
            "were joined by the union of their minimum spanning tree and their nearest-neighbour graph."
        )
        if record.n_cells > FITTED_CELLS:
            yield f"The fit used up to {FITTED_CELLS:,} representative cells, among which the others were placed."
    for rebuilt in results.of("tl.support"):
        table = rebuilt.data["table"]
        how = _REBUILDS[rebuilt.settings["method"]].format(rebuilt.settings["fraction"])
        null = "no null was computed"
        if "null_similarity" in table:
            null = (
                f"{table['null_similarity'].median():.2f} for surrogates of equal depth and co-expression without shape"
            )
        yield (
            f"The graph's stability was measured, after Juliá et al. 2015, as Spearman's correlation of its path "
            f"lengths with those of {len(table):,} graphs rebuilt {how} (median {table['similarity'].median():.2f}; "
            f"{null})."
        )


def trajectory_methods(results: Results) -> Iterator[str]:
    """Yield the sentences on the verdict and on what it allows."""
    yield from _verdict(results)
    claims = results.claims
    if claims.branches is None:
        return
    if (claims.parts["n_joined"] > 1).any():
        yield "Separate groups were joined across the gaps between them, on the assumption that they are stages."
    if claims.is_cell_cycle:
        yield "The cells were placed on a ring by the angle of their scores for S and G2/M."
    else:
        yield from _branches(results, claims.branches.attrs)
    if time := claims.time:
        start = root_in_words(time.settings["root"])
        level = time.settings["level"]
        if claims.is_cell_cycle:
            yield f"Pseudotime is that angle, in radians from {start}."
        else:
            yield (
                f"The root was set to {start}. Pseudotime is the path length from the root in standard deviations of "
                "the noise"
                + (f", averaged over the resamples, whose spread gave {level:.0%} intervals." if level else ".")
            )


def _screening(results: Results, record: Record) -> Iterator[str]:
    found = record.settings.get("screening", {})
    if checked := found.get("checked"):
        kinds = [
            f"{text} (n = {results.set_aside.get(reason, 0):,})"
            for check, (reason, text) in _ARTEFACTS.items()
            if check in checked
        ]
        yield f"Some cells were kept from shaping the fit, and placed afterwards: {'; '.join(kinds)}."
    if found.get("cycle", "unchecked") != "unchecked":
        outcome = {
            "kept": "genes of the cycle were kept",
            "only": "the cycle was the only structure, so its genes were kept",
            "removed": f"{counted(found['n_cycle_genes'], 'gene')} that followed these scores rather than the cells' "
            "state were left out beforehand",
        }[found["cycle"]]
        yield f"Cells were scored for S and G2/M (by default on the genes of Tirosh et al. 2016), and {outcome}."


def _space(results: Results, record: Record) -> str:
    settings = record.settings
    recipe = settings["recipe"]
    space = recipe["representation"]
    cells = f"The {record.n_cells:,} cells were described by "
    if settings["use_rep"]:
        cells += f"the embedding “{settings['use_rep']}”"
    else:
        values = "scaled" if settings.get("stored", ["log"])[0] == "scaled" else "log"
        cells += f"the {values} expression of {record.data['n_genes']:,} {'standardised ' * space['scale']}genes"
        cells += ", mitochondrial genes excluded" * ("damage" in settings.get("screening", {}).get("checked", ()))
    if not space["reduction"]:
        return f"{cells}, and compared by {space['metric']} distance."
    coordinates = results.adata.obsm.get(f"X_{record.key}")
    n_axes = space["n_comps"] if coordinates is None else coordinates.shape[1]
    weighted = ", with each gene weighted by how closely it follows the cell states" * recipe.get("weighs_genes", False)
    metric = f" on {space['metric']} distances" * (space["metric"] != "euclidean")
    return f"{cells}, and reduced to {n_axes} dimensions by {_REDUCTIONS[space['reduction']]}{metric}{weighted}."


def _verdict(results: Results) -> Iterator[str]:
    if (found := results.claims.structure) is None:
        return
    if len(found.parts) and not found.cell_cycle:
        strata = " at each sequencing depth" * ("depth" in found.held_fixed)
        sample = f" of up to {TEST_CELLS:,} cells" * (results.adata.n_obs > TEST_CELLS)
        yield (
            f"The null hypothesis was that the cells form one elliptical cloud{strata}, with the observed covariance. "
            f"It was tested on the leading components{sample} by a shape score (the gain in log likelihood of a "
            f"mixture of states over one state, plus a term for light tails), and rejected if p ≤ {ALPHA:g} and the "
            f"score exceeded the mean of surrogates drawn under it by at least {MIN_EFFECT:g} (the effect size)."
        )
        if found.verdict != "none":
            yield (
                "The cells were then divided into parts that do not touch, by the mutual neighbours of Leiden "
                "clusters (Traag et al. 2019), and each part was judged to be a continuum or a compact group."
            )
    yield found.sentence


def _branches(results: Results, fit: dict[str, Any]) -> Iterator[str]:
    if not fit["n_iter"]:
        yield "The graph was reduced to a tree of branches, which were not tested by resampling."
        return
    drawn = f"the {fit['resampling']}"
    if len(results.claims.parts):
        drawn = f"{CELL_SHARE:.0%} of the cells" + f" and {GENE_SHARE:.0%} of the genes" * (
            "genes" in fit["resampling"]
        )
    yield (
        f"Branches were sought in {fit['n_iter']} resamples of {drawn}, with {joined(fit['held_fixed'])} held fixed. "
        "A branch's support is the share of resamples in which it was found, and branches with a support of at least "
        f"{fit['min_support']:.0%} were kept."
    )
    if fit.get("ends"):
        yield f"Tips were given to {joined(fit['ends'])} whatever their support, as states known to be terminal."
    if fit.get("dropped"):
        yield f"The cells of {joined(fit['dropped'])} were moved to their forks, and those branches removed by choice."
    if (record := results.part("branches")) and record.settings["groupby"]:
        corrected = ", unless they were renamed" * ("corrected" in record.settings)
        yield f"Branches were named after the groups of “{record.settings['groupby']}” at their ends{corrected}."
