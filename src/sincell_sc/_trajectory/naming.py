"""A backbone as a table of named branches, and each cell's branch."""

import numpy as np
import pandas as pd

from .backbone import Backbone
from .skeleton import Skeleton, chains

_TIP_ZONE = 0.4  # of a branch: the cells there name it
_NEAR_THE_CUT = 0.15  # about two standard errors of a support from 40 resamples
_MIN_VOID, _MISSING_CELLS = 3.0, 15  # a gap is a stretch this long without a cell, where so many are expected


def describe_branches(
    backbone: Backbone, labels: pd.Categorical | None, min_support: float
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return one row a branch, the kept ones first and in the order of their chains; and each cell's row."""
    placed = backbone.placed
    skeleton = placed.skeleton
    paths = chains(len(skeleton.nodes), skeleton.edges)
    members = np.zeros((len(skeleton.nodes), len(paths)))
    for column, chain in enumerate(paths):
        members[chain, column] = 1
    codes = placed.posterior_mean(members / members.sum(axis=1, keepdims=True)).argmax(axis=1)
    nodes = placed.likeliest()
    counts = np.bincount(nodes, minlength=len(members))
    degree = skeleton.degree
    parts = skeleton.parts

    ends = sorted({chain[end] for chain in paths for end in (0, -1)})
    words = [("point", "tip", "ring", "fork")[min(degree[node], 3)] for node in ends]
    end_names = {
        node: f"{word} {words[: place + 1].count(word)}"
        for place, (node, word) in enumerate(zip(ends, words, strict=True))
    }

    void = max(_MIN_VOID, _MISSING_CELLS * skeleton.lengths.sum() / len(nodes)) + skeleton.lengths.max(initial=0)
    rows = []
    for number, chain in enumerate(paths):
        kind = _kind(skeleton, chain)
        chain = chain[::-1] if kind == "terminal" and degree[chain[0]] == 1 else chain
        along = skeleton.along(chain)
        outer = {chain[0]: along <= _TIP_ZONE * along[-1], chain[-1]: along >= (1 - _TIP_ZONE) * along[-1]}
        zones = [np.isin(nodes, np.array(chain)[zone]) for end, zone in outer.items() if degree[end] == 1]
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
    table["uncertain"] = ((table["support"] - min_support).abs() < _NEAR_THE_CUT) & (table["support"] < 1)
    table["uncertain"] &= table["kind"] != "point"
    while (repeated := table["branch"].duplicated(keep=False)).any():
        table.loc[repeated, "branch"] += " (" + (table.groupby("branch").cumcount() + 1).astype(str) + ")"
    return table, codes


def _kind(skeleton: Skeleton, chain: list[int]) -> str:
    if len(chain) == 1:
        return "point"
    if chain[0] == chain[-1]:
        return "cycle"
    return ("inner", "terminal", "line")[int((skeleton.degree[[chain[0], chain[-1]]] == 1).sum())]


def _name(labels: pd.Categorical | None, zones: list[np.ndarray]) -> str:
    """Join the commonest label of each zone of cells."""
    if labels is None:
        return ""
    codes = [own[own >= 0] for own in (labels.codes[zone] for zone in zones)]
    return " – ".join(dict.fromkeys(labels.categories[np.bincount(own).argmax()] for own in codes if len(own)))
