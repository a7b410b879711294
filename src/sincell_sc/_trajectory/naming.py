"""A backbone as a table of named branches, and each cell's branch."""

import numpy as np
import pandas as pd

from .branches import Backbone, Roles

_MIN_VOID, _MISSING_CELLS = 3.0, 15  # a gap is a stretch this long without a cell, where so many are expected


def describe_branches(backbone: Backbone, labels: pd.Categorical | None) -> tuple[pd.DataFrame, np.ndarray]:
    """Return one row a branch, the kept ones first and in the order of their chains; and each cell's row."""
    placed = backbone.placed
    skeleton = placed.skeleton
    roles = Roles.of(placed.skeleton.graph())
    members = np.zeros((len(skeleton.nodes), len(roles.chains)))
    for column, chain in enumerate(roles.chains):
        members[chain, column] = 1
    codes = placed.posterior_mean(members / members.sum(axis=1, keepdims=True)).argmax(axis=1)
    nodes = placed.likeliest()
    counts = np.bincount(nodes, minlength=len(members))
    degree = skeleton.degree
    parts = skeleton.parts

    ends = sorted({chain[end] for chain in roles.chains for end in (0, -1)})
    words = [("point", "tip", "ring", "fork")[min(degree[node], 3)] for node in ends]
    end_names = {
        node: f"{word} {words[: place + 1].count(word)}"
        for place, (node, word) in enumerate(zip(ends, words, strict=True))
    }

    void = max(_MIN_VOID, _MISSING_CELLS * skeleton.lengths.sum() / len(nodes)) + skeleton.lengths.max(initial=0)
    rows = []
    for number, (chain, kind) in enumerate(zip(roles.chains, roles.kinds, strict=True)):
        chain = chain[::-1] if kind == "terminal" and degree[chain[0]] == 1 else chain
        along = skeleton.along(chain)
        zones = [roles.tip_zone[nodes] == roles.tips.index(end) for end in (chain[0], chain[-1]) if degree[end] == 1]
        occupied = np.concatenate([along[:1], along[counts[chain] > 0], along[-1:]])
        rows.append(
            {
                "branch": _name(labels, zones or [codes == number]) or f"B{number + 1}",
                "source": end_names[chain[0]],
                "target": end_names[chain[-1]],
                "n_cells": int((codes == number).sum()),
                "support": backbone.support[number],
                "kind": kind,
                "length": along[-1],
                "part": int(parts[chain[0]]) + 1,
                "gap": bool(np.diff(occupied).max() >= void),
                "kept": True,
            }
        )
    for number, branch in enumerate(backbone.rejected):
        nearest = int(np.linalg.norm(skeleton.nodes - branch.route[-1], axis=1).argmin())
        rows.append(
            {
                "branch": f"R{number + 1}",
                "source": rows[int(members[nearest].argmax())]["branch"],
                "target": "",
                "n_cells": branch.n_cells,
                "support": branch.support,
                "kind": branch.kind,
                "length": float(np.linalg.norm(np.diff(branch.route, axis=0), axis=1).sum()),
                "part": int(parts[nearest]) + 1,
                "gap": False,
                "kept": False,
            }
        )
    table = pd.DataFrame(rows)
    while (repeated := table["branch"].duplicated(keep=False)).any():
        table.loc[repeated, "branch"] += " (" + (table.groupby("branch").cumcount() + 1).astype(str) + ")"
    return table, codes


def _name(labels: pd.Categorical | None, zones: list[np.ndarray]) -> str:
    """Join the commonest label of each zone of cells."""
    if labels is None:
        return ""
    codes = [own[own >= 0] for own in (labels.codes[zone] for zone in zones)]
    return " – ".join(dict.fromkeys(labels.categories[np.bincount(own).argmax()] for own in codes if len(own)))
