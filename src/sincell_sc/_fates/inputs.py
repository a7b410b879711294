"""From a user's options to the fates, their shares and the cells' coordinates."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from .._checks import check_number, listing
from .._graph.rooted import Rooted, find_lineage
from .._hierarchy import stored as hierarchies
from .._lineages.stored import lineages as slingshot
from .._lineages.stored.rooted import StoredRooted
from .._space import Expression
from .._space.representation import coordinates_of
from .._states.sampling import representative_cells
from .._store.batches import read_batches
from .._store.inputs import read_embedding
from .._store.values import Logs, read_logs
from .genes import ForkCells, Sample
from .probabilities import Cells
from .stored import fate_keys, read_fates

if TYPE_CHECKING:
    from anndata import AnnData

#: Lineages by name or number, or the names of fates with the lineages that each stands for.
FateChoice: TypeAlias = str | int | Iterable[str | int] | Mapping[str, str | int | Iterable[str | int]]


def read_members(tree: Rooted, fates: FateChoice | None) -> dict[str, list[int]]:
    """Return each fate's name and the positions of its lineages."""
    if isinstance(fates, Mapping):
        members = {str(name): [tree.find(each, "fates") for each in _as_list(own)] for name, own in fates.items()}
    else:
        chosen = range(len(tree.names)) if fates is None else [tree.find(each, "fates") for each in _as_list(fates)]
        members = {tree.names[lineage]: [lineage] for lineage in chosen}
    if not members or not all(members.values()):
        raise ValueError(
            f"`fates` needs a lineage for each fate, and one at least. Choose among {listing(tree.names)}."
        )
    counts = np.bincount(np.concatenate(list(members.values())))
    if counts.max() > 1:
        raise ValueError(f"`fates` has the lineage {tree.names[counts.argmax()]!r} twice. Give it to one fate.")
    return members


def read_shares(names: list[str], shares: Mapping[str, float] | None) -> np.ndarray | None:
    """Return the user's share of each fate, summing to 1."""
    if shares is None:
        return None
    if not hasattr(shares, "items"):
        raise ValueError(
            f"`shares` is a {type(shares).__name__}. Pass a dict with a number for each of {listing(names)}."
        )
    values = np.zeros(len(names))
    for name, share in shares.items():
        values[find_lineage(names, name, "shares")] = check_number(f"shares[{name!r}]", share, above=True)
    if missing := [name for name, value in zip(names, values, strict=True) if not value]:
        raise ValueError(f"`shares` lacks {listing(missing)}. Give each fate a share, or leave some out of `fates`.")
    return values / values.sum()


def read_cells(adata: AnnData, rooted: StoredRooted, use_rep: str | None, n_pcs: int | None) -> Cells:
    """Return the cells in `use_rep`, or else in the components that the trajectory was found in."""
    if use_rep is not None:
        points = read_embedding(adata, use_rep, n_pcs)
    elif n_pcs is not None:
        raise ValueError("`n_pcs` counts the columns of `use_rep`. Pass both, or neither.")
    elif rooted.hierarchy is None:
        points = slingshot.read_replayable(adata, rooted.key).points
    else:
        stored = hierarchies.read_replayable(adata, rooted.hierarchy)
        embedding = stored.recipe.place_once(stored.data, stored.seed)
        points = coordinates_of(embedding)
        if embedding.fitted is not None and embedding.weights is not None:
            return Cells(points, embedding.fitted, embedding.weights)
    return Cells(points, *representative_cells(Expression(points, embedding=True)))


def stored_members(adata: AnnData, rooted: StoredRooted) -> dict[str, list[int]]:
    """Return the fates that `tl.fates` was given for this trajectory; if it has not been run, all lineages."""
    if rooted.key in fate_keys(adata):
        settings = read_fates(adata, rooted.key).record.settings
        if settings.get("key") == rooted.key:
            return dict(zip(settings["names"], settings["lineages"], strict=True))
    return read_members(rooted.tree, None)


def read_samples(
    adata: AnnData, tree: Rooted, forks: list[ForkCells], genes: np.ndarray, layer: str | None, batch_key: str | None
) -> tuple[list[tuple[Sample, Sample]], Logs]:
    """Return the cells before and after each fork. No other cell's values are read."""
    batches = np.zeros(adata.n_obs) if batch_key is None else read_batches(adata, batch_key).codes
    used = np.unique(np.concatenate([cells for fork in forks for cells in (fork.before, fork.after)]))
    logs = read_logs(adata[used], layer, genes)

    def sample(cells: np.ndarray) -> Sample:
        return Sample(logs.matrix[np.searchsorted(used, cells)], tree.time[cells], batches[cells])

    return [(sample(fork.before), sample(fork.after)) for fork in forks], logs


def _as_list(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
