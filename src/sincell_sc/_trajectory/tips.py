"""Which cells lie on each branch and at each tip, and which tips stand for the ends that a user knows."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .._graph import distances_from
from .places import Placed
from .pseudotime import sketch_times
from .skeleton import chains
from .sketches import Sketch

_TIP_SHARE = 0.1  # of a branch's cells lie at its end: more would let the stage before it outvote a rare mature type
_TIP_CELLS = 10  # but no fewer than this, so that a stray label names nothing
_LEAST_LABELLED = 0.5  # of the share that all cells have; the few labels on an unlabelled arm are its neighbours'
_SKETCHES = 10  # are enough to tell which cells those are


def branch_codes(placed: Placed) -> np.ndarray:
    """Return each cell's most probable chain."""
    paths = chains(len(placed.skeleton.nodes), placed.skeleton.edges)
    members = np.zeros((len(placed.skeleton.nodes), len(paths)))
    for column, chain in enumerate(paths):
        members[chain, column] = 1
    return placed.posterior_mean(members / members.sum(axis=1, keepdims=True)).argmax(axis=1)


def tip_cells(placed: Placed, sketches: list[Sketch], among: np.ndarray) -> dict[int, np.ndarray]:
    """Return the outermost cells `among` some at each tip, by its node. A point counts as a tip with all its cells.

    They are the farthest from the opposite end of the tree as pseudotime measures it, so a lineage ends in them.
    """
    skeleton = placed.skeleton
    degree = skeleton.degree
    codes = branch_codes(placed)
    sketches = sketches[:_SKETCHES]
    found = {}
    for number, chain in enumerate(chains(len(degree), skeleton.edges)):
        own = np.flatnonzero((codes == number) & among)
        for tip in (chain[0], chain[-1]):
            if degree[tip] == 0:
                found[tip] = own
            elif degree[tip] == 1:
                cells = own if len(own) else nearest_cells(placed, tip)
                distance = distances_from(skeleton.graph(), np.array([tip]))[:, 0]
                opposite = int(np.where(np.isinf(distance), -1, distance).argmax())
                times = sketch_times(sketches, [nearest_cells(placed, opposite)])
                far = sum(time[sketch.places[cells]] for time, sketch in zip(times, sketches, strict=True))
                found[tip] = cells[np.argsort(-far, kind="stable")[: max(_TIP_CELLS, int(_TIP_SHARE * len(cells)))]]
    return found


def commonest(labels: pd.Categorical | None, cells: np.ndarray) -> str:
    """Return the commonest label of some cells, or "" if they are of a kind that was left without one."""
    if labels is None:
        return ""
    codes = labels.codes[cells]
    known = codes[codes >= 0]
    if len(known) <= _LEAST_LABELLED * np.mean(labels.codes >= 0) * len(codes):
        return ""
    return str(labels.categories[np.bincount(known).argmax()])


def tips_of_ends(
    placed: Placed, cells: dict[int, np.ndarray], labels: pd.Categorical, ends: list[str]
) -> list[list[int]]:
    """Return the tips of each of the `ends`: first one that is its alone, then others at which its cells prevail."""
    from scipy.optimize import linear_sum_assignment

    tips = list(cells)
    if not tips:
        return [[] for _ in ends]
    # A tip that was made for an end lies among its cells, even if its arm is too short to hold them.
    around = [np.append(cells[tip], np.resize(nearest_cells(placed, tip), len(cells[tip]) or 1)) for tip in tips]
    shares = np.array([[np.mean(labels[own] == end) for own in around] for end in ends])
    found: list[list[int]] = [[] for _ in ends]
    # With square roots a small share of a tip counts for more than a second end's having all of one.
    for end, tip in zip(*linear_sum_assignment(np.sqrt(shares), maximize=True), strict=True):
        found[end] += [tips[tip]] * bool(shares[end, tip])
    taken = {tip for own in found for tip in own}
    for tip in tips:
        if tip not in taken and (name := commonest(labels, cells[tip])) in ends:
            found[ends.index(name)].append(tip)
    return found


def nearest_cells(placed: Placed, node: int) -> np.ndarray:
    """Return the few cells of a node's part that lie nearest to it."""
    cells = np.flatnonzero(placed.parts == placed.skeleton.parts[node])
    distance = np.linalg.norm(placed.points[cells] - placed.skeleton.nodes[node], axis=1)
    return cells[np.argsort(distance, kind="stable")[:_TIP_CELLS]]
