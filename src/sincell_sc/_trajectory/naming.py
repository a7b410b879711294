"""The names of a backbone's branches and tips, and its table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from .._graph.rooted import distinct
from .backbone import Backbone
from .places import Placed
from .skeleton import Skeleton, chains
from .tips import branch_codes, commonest

_NEAR_THE_CUT = 0.15  # about two standard errors of a support from 40 resamples
_MIN_VOID, _MISSING_CELLS = 3.0, 15  # a gap is a stretch this long without a cell, where so many are expected
_VOID_SHARE = 0.04  # and this share of the backbone, since smoothing draws sparse cells into clumps


@dataclass(frozen=True)
class Names:
    """The name of each chain, those of the `tips` by their nodes, and those of the branches that a user `dropped`.

    A terminal branch bears the name of its tip, but the tips of one known end share theirs. A tip that neither a label
    nor a user has named is not among them.
    """

    branches: list[str]
    tips: dict[int, str]
    dropped: list[str] = field(default_factory=list)

    def of_node(self, skeleton: Skeleton, node: int) -> str:
        """Return the name of a tip, or else that of the first branch through the node."""
        paths = chains(len(skeleton.nodes), skeleton.edges)
        return self.tips.get(node) or next(
            name for name, path in zip(self.branches, paths, strict=True) if node in path
        )


def name_branches(
    placed: Placed, tip_cells: Mapping[int, np.ndarray], labels: pd.Categorical | None, ends: Mapping[int, str]
) -> Names:
    """Name each tip by its known end or by its outermost cells, and each branch by its tips or else by its cells."""
    skeleton = placed.skeleton
    paths = chains(len(skeleton.nodes), skeleton.edges)
    if labels is None:
        return Names([f"B{number + 1}" for number in range(len(paths))], {})
    tips = {node: ends.get(node) or commonest(labels, cells) for node, cells in tip_cells.items()}
    tips = {node: name for node, name in tips.items() if name}
    codes = branch_codes(placed)
    names = []
    for number, chain in enumerate(paths):
        inner = commonest(labels, np.flatnonzero(codes == number))
        names.append(line_name(chain, tips) or inner + " (inner)" * (inner in tips.values()) or f"B{number + 1}")
    names = distinct(names)
    for name, chain in zip(names, paths, strict=True):
        own = {chain[0], chain[-1]} & tips.keys()
        tips |= dict.fromkeys(own - ends.keys(), name) if len(own) == 1 else {}
    return Names(names, tips)


def line_name(chain: list[int], tips: Mapping[int, str]) -> str:
    """Join the names of a chain's tips."""
    return " – ".join(dict.fromkeys(tips[node] for node in (chain[0], chain[-1]) if node in tips))


def corner_names(skeleton: Skeleton) -> dict[int, str]:
    """Name the nodes at which chains end: "tip 1", "fork 1", ..."""
    degree = skeleton.degree
    ends = sorted({chain[end] for chain in chains(len(degree), skeleton.edges) for end in (0, -1)})
    words = [("point", "tip", "ring", "fork")[min(degree[node], 3)] for node in ends]
    return {node: f"{words[place]} {words[: place + 1].count(words[place])}" for place, node in enumerate(ends)}


def tip_nodes(skeleton: Skeleton, names: Names) -> dict[str, int]:
    """Return every name that means one tip or point: its own, its branch's, and its number such as "tip 1"."""
    degree = skeleton.degree
    pairs = {(name, node) for node, name in (*corner_names(skeleton).items(), *names.tips.items())}
    for name, chain in zip(names.branches, chains(len(degree), skeleton.edges), strict=True):
        pairs |= {(name, chain[0]), (name, chain[-1])}
    found = sorted((name, node) for name, node in pairs if degree[node] < 2)
    counts = Counter(name for name, _ in found)
    return {name: node for name, node in found if counts[name] == 1}


def describe_branches(
    backbone: Backbone, names: Names, ends: Mapping[int, str], min_support: float
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return one row a branch, the kept ones first and in the order of their chains; and each cell's row."""
    placed = backbone.placed
    skeleton = placed.skeleton
    paths = chains(len(skeleton.nodes), skeleton.edges)
    codes = branch_codes(placed)
    counts = np.bincount(placed.likeliest(), minlength=len(skeleton.nodes))
    parts = skeleton.parts
    corners = corner_names(skeleton)

    void = max(_MIN_VOID, max(_VOID_SHARE, _MISSING_CELLS / len(codes)) * skeleton.lengths.sum())
    void += skeleton.lengths.max(initial=0)
    rows = []
    for number, chain in enumerate(paths):
        kind = chain_kind(skeleton, chain)
        chain = chain[::-1] if kind == "terminal" and skeleton.degree[chain[0]] == 1 else chain
        along = skeleton.along(chain)
        occupied = np.concatenate([along[:1], along[counts[chain] > 0], along[-1:]])
        rows.append(
            {
                "branch": names.branches[number],
                "source": corners[chain[0]],
                "target": corners[chain[-1]],
                "n_cells": int((codes == number).sum()),
                "support": backbone.support[number],
                "kind": kind,
                "length": along[-1],
                "part": int(parts[chain[0]]) + 1,
                "gap": bool(np.diff(occupied).max() >= void),
                "end_given": chain[0] in ends or chain[-1] in ends,
                "kept": True,
            }
        )
    left_out = [f"R{number + 1}" for number in range(len(backbone.rejected) - len(names.dropped))]
    left_out += [f"{name} (dropped)" for name in names.dropped]
    for name, branch in zip(distinct(left_out, taken=names.branches), backbone.rejected, strict=True):
        nearest = int(np.linalg.norm(skeleton.nodes - branch.route[-1], axis=1).argmin())
        rows.append(
            {
                "branch": name,
                "source": next(own for own, path in zip(names.branches, paths, strict=True) if nearest in path),
                "target": "",
                "n_cells": branch.n_cells,
                "support": branch.support,
                "kind": branch.kind,
                "length": float(np.linalg.norm(np.diff(branch.route, axis=0), axis=1).sum()),
                "part": int(parts[nearest]) + 1,
                "gap": False,
                "end_given": False,
                "kept": False,
            }
        )
    table = pd.DataFrame(rows)
    table["uncertain"] = ((table["support"] - min_support).abs() < _NEAR_THE_CUT) & (table["support"] < 1)
    table["uncertain"] &= table["kind"] != "point"
    return table, codes


def chain_kind(skeleton: Skeleton, chain: list[int]) -> str:
    """Return "point", "cycle", "inner", "terminal" or "line"."""
    if len(chain) == 1:
        return "point"
    if chain[0] == chain[-1]:
        return "cycle"
    return ("inner", "terminal", "line")[int((skeleton.degree[[chain[0], chain[-1]]] == 1).sum())]
