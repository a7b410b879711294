"""The stored form of lineages.

Arrays are lineages x cells in memory and cells x lineages in `obsm`. Clusters are numbers into the stored names.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..._graph.rooted import as_lineage_names
from ..._store.keys import Keys
from ..._store.records import Record, fingerprint, read, write
from .. import Clusters, CurveRecipe, Lineages, Tree, TreeRecipe
from ..clusters import continuity
from ..fit import branch_sets
from ..inputs import read_clusters, read_coordinates
from ..placing import ReferenceCurves
from ..support import Support
from ..weights import mean_time

if TYPE_CHECKING:
    from anndata import AnnData

REVISION = 0

_TABLES = ("lineages", "edges", "curves", "spans", "ranking")


def lineage_names(n_lineages: int) -> list[str]:
    """Return the numbers of the lineages, which serve as names where there are no others."""
    return [str(lineage + 1) for lineage in range(n_lineages)]


def stored_names(record: Record, n_lineages: int) -> list[str]:
    """Return the names of a record's lineages, in the order of their columns."""
    return record.settings.get("names") or lineage_names(n_lineages)


def entry_names(key: str, *, interval: bool) -> dict[str, Any]:
    """Return, slot by slot, the names that a fit will write."""
    time = np.ones((1, 1))
    slots = _cell_slots(key, time, time, None, np.stack([time, time]) if interval else None)
    return {slot: list(entries) for slot, entries in slots.items()}


def write_lineages(
    adata: AnnData,
    key: str,
    points: np.ndarray,
    fit: Lineages,
    settings: dict[str, Any],
    found: Support | None,
    interval: np.ndarray | None,
    parents: tuple[Record, ...],
) -> None:
    """Store a fit, and if it was resampled its support and the low and high ends of the pseudotime."""
    settings = {
        **settings,
        "n_pcs": points.shape[1],
        "tree": asdict(fit.tree_recipe),
        "curves": asdict(fit.curve_recipe),
        "end": fit.ends,
        "paths": fit.tree.paths,
        "names": as_lineage_names([settings["clusters"][path[-1]] for path in fit.tree.paths], settings["groupby"]),
    }
    write(
        adata,
        key,
        call="tl.lineages",
        revision=REVISION,
        parents=parents,
        settings=settings,
        data={**_tables(points, fit, found), **asdict(fit.reference_curves)},
        fingerprint=fingerprint(*_inputs(points, fit.clusters, settings["clusters"])),
        **_cell_slots(key, fit.time, fit.weights, settings["branch_threshold"], interval),
    )


def write_placed(
    adata: AnnData,
    key: str,
    reference: Record,
    use_rep: str,
    points: np.ndarray,
    time: np.ndarray,
    weights: np.ndarray,
    *,
    projected: bool,
) -> None:
    """Store new cells' places, with a copy of the curves so that they can be drawn."""
    slots = _cell_slots(key, time, weights, reference.settings["branch_threshold"], None)
    if projected:
        slots["obsm"][use_rep] = points
    write(
        adata,
        key,
        call="tl.place_on_lineages",
        settings={**reference.settings, "use_rep": None if projected else use_rep},
        data={name: reference.data[name].copy() for name in _TABLES},
        fingerprint=fingerprint(points),
        replaces=reference,
        **slots,
    )


def read_lineages(adata: AnnData, key: str) -> Record:
    """Return the record of a fit, or of cells that were placed on one. `adata` may be a subset."""
    record = read(adata, key, "tl.lineages", "tl.place_on_lineages")
    use_rep = record.settings["use_rep"] or Keys(key).embedding  # projected cells have coordinates of their own
    return replace(record, settings=record.settings | {"use_rep": use_rep})


def read_reference_curves(record: Record) -> ReferenceCurves:
    """Return the stored curves."""
    return ReferenceCurves(*(np.array(record.data[name], np.float64) for name in ("curves", "spans", "ranking")))


def read_cells(adata: AnnData, record: Record) -> tuple[np.ndarray, np.ndarray]:
    """Return the unmasked pseudotime and the weights."""
    time, weights = (
        np.array(np.asarray(record.slot(adata, "obsm", Keys(record.key).named(name))).T, np.float64, order="C")
        for name in ("pseudotime_unmasked", "weights")
    )
    return time, weights


@dataclass(frozen=True)
class Replayable:
    """A stored fit, and the coordinates that it was fitted to."""

    record: Record
    points: np.ndarray
    fit: Lineages


def read_replayable(adata: AnnData, key: str) -> Replayable:
    """Return a fit for a new statistic, which needs all its cells, and its coordinates and clusters unchanged."""
    record = read(adata, key, "tl.lineages")
    record.check_revision(REVISION)
    record.check_whole(adata)
    settings = record.settings
    try:
        points, _ = read_coordinates(adata, settings["use_rep"], settings["n_pcs"])
        clusters, names = read_clusters(adata, settings["groupby"])
    except ValueError as error:
        raise ValueError(f"The input of {key!r} cannot be read: {error} {record.rerun}") from None
    record.check_values(*_inputs(points, clusters, names))
    if clusters.soft is None:  # the categories may have been reordered
        numbers = np.array([*(settings["clusters"].index(name) for name in names), -1])
        clusters = Clusters(numbers[clusters.codes], len(names))
    edges = record.data["edges"]
    tree = Tree(edges[["source", "target"]].to_numpy(np.int64), edges["distance"].to_numpy(), settings["paths"])
    recipes = TreeRecipe(**settings["tree"]), CurveRecipe(**settings["curves"])
    fit = Lineages(*recipes, clusters, settings["end"], tree, read_reference_curves(record), *read_cells(adata, record))
    return Replayable(record, points, fit)


def _tables(points: np.ndarray, fit: Lineages, found: Support | None) -> dict[str, pd.DataFrame]:
    source, target = fit.tree.edges.T
    edges = pd.DataFrame({"source": source, "target": target, "distance": fit.tree.lengths})
    edges["support"], edges["stability"] = (found.edges, found.edge_stability) if found else (np.nan, np.nan)
    edges["continuity"] = continuity(points, fit.clusters, fit.tree.edges)
    table = pd.DataFrame(index=range(len(fit.time)))
    table["support"], table["stability"] = (found.lineages, found.lineage_stability) if found else (np.nan, np.nan)
    table["continuity"] = [edges["continuity"][np.isin(target, path)].min() for path in fit.tree.paths]
    table["n_cells"] = np.count_nonzero(fit.weights, axis=1)
    table["length"] = fit.time.max(axis=1, where=fit.weights > 0, initial=0)
    return {"lineages": table, "edges": edges}


def _inputs(points: np.ndarray, clusters: Clusters, names: Sequence[str]) -> list[Any]:
    labels = pd.Categorical.from_codes(clusters.codes, names)
    return [points, labels] if clusters.soft is None else [points, labels, clusters.soft * np.arange(1, len(names) + 1)]


def _cell_slots(
    key: str, time: np.ndarray, weights: np.ndarray, threshold: float | None, interval: np.ndarray | None
) -> dict[str, Any]:
    name = Keys(key).pseudotime
    lineages = np.array(lineage_names(len(time)))
    codes, sets = branch_sets(weights, threshold)
    times = {name: time} | ({} if interval is None else {f"{name}_low": interval[0], f"{name}_high": interval[1]})
    obs = {column: mean_time(values, weights) for column, values in times.items()}
    obs[Keys(key).branch] = pd.Categorical.from_codes(codes, [",".join(lineages[list(branch)]) for branch in sets])
    obsm = {entry: np.where(weights > 0, values, np.nan) for entry, values in times.items()}
    obsm |= {f"{name}_unmasked": time, Keys(key).weights: weights}
    return {"obs": obs, "obsm": {entry: np.ascontiguousarray(values.T) for entry, values in obsm.items()}}
