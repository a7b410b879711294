"""A user's corrections of a backbone: branches that are dropped, and new names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from .._checks import listing
from .._graph.rooted import distinct
from .backbone import Backbone, Rejected
from .lineages import drawn_in
from .naming import Names, chain_kind, line_name
from .skeleton import chains


@dataclass(frozen=True)
class Pruned:
    """A `backbone` without some branches, its `names`, the `cells` that lay on those, and the nodes' new `numbers`."""

    backbone: Backbone
    names: Names
    cells: np.ndarray
    numbers: dict[int, int]


def drop_branches(backbone: Backbone, names: Names, unwanted: list[str]) -> Pruned:
    """Cut terminal branches off at their forks. What remains keeps its names and its support."""
    skeleton = backbone.placed.skeleton
    paths = chains(len(skeleton.nodes), skeleton.edges)
    degree = skeleton.degree
    nodes = backbone.placed.likeliest()
    kept = np.ones(len(degree), bool)
    rejected = []
    for number in (dropped := _terminal_chains(backbone, names, unwanted)):
        path = paths[number] if degree[paths[number][0]] == 1 else paths[number][::-1]
        kept[path[:-1]] = False
        n_cells = int(np.isin(nodes, path[:-1]).sum())
        rejected.append(Rejected("terminal", float(backbone.support[number]), n_cells, skeleton.nodes[path]))
    placed, cells = drawn_in(backbone.placed, kept)
    before = np.flatnonzero(kept).tolist()

    tips = {new: names.tips[old] for new, old in enumerate(before) if old in names.tips}
    branches, support = [], []
    for chain in chains(len(before), placed.skeleton.edges):
        inside = {before[node] for node in chain}
        merged = [number for number, path in enumerate(paths) if set(path) <= inside]
        if not merged:
            raise ValueError(f"Without {listing(unwanted)} no branch would be left there. Keep one of them.")
        own = {node: next(n for n in merged if before[node] in paths[n]) for node in (chain[0], chain[-1])}
        own = {node: number for node, number in own.items() if placed.skeleton.degree[node] == 1}
        if len(merged) == 1:
            branches.append(names.branches[merged[0]])
        else:
            tips |= {node: names.branches[number] for node, number in own.items() if node not in tips and len(own) > 1}
            longest = max(merged, key=lambda number: len(paths[number]))
            branches.append(line_name(chain, {n: names.branches[own[n]] for n in own}) or names.branches[longest])
        support.append(backbone.support[list(own.values())].max() if own else backbone.support[merged].min())
    gone = [*names.dropped, *(names.branches[number] for number in dropped)]
    return Pruned(
        Backbone(placed, np.array(support), [*backbone.rejected, *rejected]),
        Names(distinct(branches), tips, gone),
        cells,
        {old: new for new, old in enumerate(before)},
    )


def rename_branches(backbone: Backbone, names: Names, new: Mapping[str, str], ends: Mapping[int, str]) -> Names:
    """Rename branches or tips. A terminal branch and its tip go together, and so do the tips of one of the `ends`."""
    skeleton = backbone.placed.skeleton
    _check_known(list(new), [*names.branches, *names.tips.values()])
    tips = {node: new.get(name, name) for node, name in names.tips.items()}
    branches = []
    for name, chain in zip(names.branches, chains(len(skeleton.nodes), skeleton.edges), strict=True):
        own = [node for node in dict.fromkeys((chain[0], chain[-1])) if skeleton.degree[node] < 2]
        if name in new and len(own) == 1 and Counter(ends.values())[ends.get(own[0], "")] < 2:
            tips[own[0]] = new[name]
        follows = line_name(chain, tips) != line_name(chain, names.tips)
        stem = line_name(chain, names.tips)
        # "Alpha (2)" keeps its number.
        followed = line_name(chain, tips) + name.removeprefix(stem) if follows and name.startswith(stem) else name
        branches.append(new.get(name, followed))
    if repeated := [name for name, count in Counter(branches).items() if count > 1]:
        raise ValueError(
            f"Two branches would be named {listing(repeated)}. Choose other names; to make two tips one fate, give "
            "their cells one label and pass it in `scs.tl.branches(ends=...)`."
        )
    return replace(names, branches=branches, tips=tips)


def _terminal_chains(backbone: Backbone, names: Names, unwanted: list[str]) -> list[int]:
    """Return the chains that bear one of the names, or whose tips do."""
    skeleton = backbone.placed.skeleton
    _check_known(unwanted, [*names.branches, *names.tips.values()])
    found = []
    for number, chain in enumerate(chains(len(skeleton.nodes), skeleton.edges)):
        name = names.branches[number]
        if {name, names.tips.get(chain[0]), names.tips.get(chain[-1])}.isdisjoint(unwanted):
            continue
        if (kind := chain_kind(skeleton, chain)) != "terminal":
            remedy = "Drop the branches beyond it first" if kind == "inner" else "Remove its cells, and start again"
            raise ValueError(f"The branch {name!r} is of the kind {kind!r}, and only a terminal one drops. {remedy}.")
        found.append(number)
    return found


def _check_known(wanted: list[str], known: list[str]) -> None:
    if unknown := [name for name in wanted if name not in known]:
        raise ValueError(f"There is no branch {listing(unknown)}. Choose among {listing(dict.fromkeys(known), 50)}.")
