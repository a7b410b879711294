"""Which branches of a backbone recur in its resamples, and the backbone without those that do not."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .._cluster.overlap import contingency, jaccard
from .._compute.runner import iteration_rng
from .._graph import Graph
from .._states.mixture import spread_sample
from .backbone import arm_evidence, fit_size
from .elastic import Curves, relax
from .ensemble import Resampled, Tracer
from .places import Placed
from .skeleton import Skeleton, chains, on_cycle

_TIP_LENGTH, _TIP_SHARE = 3.0, 0.4  # a tip's zone: this long, or this share of its branch
_MIN_TIP_OVERLAP = 0.3  # of the smaller of two zones
_MIN_INNER_SHARE = 0.3
_MIN_CYCLE_SHARE = 0.6
_COMPARED_CELLS = 10_000
_RIVALS = 4


@dataclass(frozen=True)
class Rejected:
    """A branch that was removed, with its support then. An arm's route starts at its tip; a cycle's is its cut."""

    kind: str
    support: float
    n_cells: int
    route: np.ndarray


@dataclass(frozen=True)
class Backbone:
    """The cells around the supported skeleton, the support of each of its chains, and what was removed from it."""

    placed: Placed
    support: np.ndarray
    rejected: list[Rejected]


@dataclass(frozen=True)
class Roles:
    """What each chain of a backbone is, and what each node is part of."""

    chains: list[list[int]]
    kinds: list[str]  # "terminal", "inner", "cycle", "line" (two tips) or "point"
    tips: list[int]
    tip_zone: np.ndarray  # each node's place in `tips`, or -1
    inner: np.ndarray
    cyclic: np.ndarray

    @classmethod
    def of(cls, graph: Graph) -> Roles:
        """Read the roles off a backbone's graph."""
        first, second, length = graph.edges()
        edges = np.column_stack([first, second])
        degree = np.diff(graph.indptr)
        step = dict(zip(map(tuple, edges.tolist()), length.tolist(), strict=True))
        paths = chains(graph.n_nodes, edges)
        kinds = list[str]()
        tips = list[int]()
        tip_zone = np.full(graph.n_nodes, -1)
        inner = np.zeros(graph.n_nodes, bool)
        cyclic = np.zeros(graph.n_nodes, bool)
        for path in paths:
            ends = [end for end in (path, path[::-1]) if degree[end[0]] == 1]
            cycle = not ends and on_cycle(graph.n_nodes, edges, path)
            kinds.append("point" if len(path) == 1 else "cycle" if cycle else ("inner", "terminal", "line")[len(ends)])
            inner[path] |= not ends
            cyclic[path] |= cycle
            for end in ends:
                along = np.cumsum([0.0] + [step[min(pair), max(pair)] for pair in pairwise(end)])
                zone = along < min(max(_TIP_LENGTH, _TIP_SHARE * along[-1]), along[-1] / len(ends))
                tip_zone[np.array(end)[zone]] = len(tips)
                tips.append(end[0])
        return cls(paths, kinds, tips, tip_zone, inner, cyclic)


class Jury:
    """The resampled backbones, ready to say how often each branch of another one recurs."""

    def __init__(self, resamples: list[Resampled], points: np.ndarray) -> None:
        cells = slice(None, None, -(-len(points) // _COMPARED_CELLS))
        self.points = points[cells]
        self.votes = [(Roles.of(fit.graph), fit.places[cells]) for fit in resamples]

    def judge(self, curves: Curves) -> tuple[Skeleton, Roles, np.ndarray]:
        """Return a closely spaced skeleton, its roles, and the support of each of its chains."""
        placed = Placed.on(curves, self.points)
        roles = Roles.of(placed.skeleton.graph())
        return placed.skeleton, roles, self._support(roles, placed.likeliest())

    def agreement(self, curves: Curves, min_support: float) -> float:
        """Score a backbone: 1 for each supported tip and 2 for a cycle, less for what is not supported."""
        _, roles, support = self.judge(curves)
        worth = np.array(
            [
                {"terminal": 1, "line": 2, "cycle": 2 / (roles.kinds.count("cycle") or 1)}.get(kind, 0)
                for kind in roles.kinds
            ]
        )
        return float(worth @ np.where(support >= min_support, 1, 0.3 * (support - min_support)))

    def _support(self, roles: Roles, nodes: np.ndarray) -> np.ndarray:
        """Return each chain's support, given each cell's node. A chain is as good as its weaker tip."""
        if not self.votes:
            return np.full(len(roles.chains), np.nan)
        tips = np.mean([_recurring_tips(roles, nodes, *vote) for vote in self.votes], axis=0)
        support = np.zeros(len(roles.chains))
        for number, (chain, kind) in enumerate(zip(roles.chains, roles.kinds, strict=True)):
            if kind in {"terminal", "line"}:
                support[number] = min(tips[roles.tips.index(end)] for end in (chain[0], chain[-1]) if end in roles.tips)
            elif kind != "point" and (own := np.isin(nodes, chain)).any():
                role, least = ("inner", _MIN_INNER_SHARE) if kind == "inner" else ("cyclic", _MIN_CYCLE_SHARE)
                support[number] = np.mean([getattr(other, role)[at[own]].mean() >= least for other, at in self.votes])
        return support


def supported_backbone(
    tracer: Tracer, points: np.ndarray, resamples: list[Resampled], min_support: float, seed: int, *, shaped: bool
) -> Backbone:
    """Return the fit to `points` that the resamples agree with most, less its unsupported branches, weakest first.

    Unless the cells are `shaped`, unlike one cloud, nothing has support.
    """
    jury = Jury(resamples, points)
    sample = spread_sample(points, fit_size(tracer.n_states))
    removed = []
    curves = tracer.fit(sample)
    if resamples:  # one fit may miss an arm or a cycle that most find, so a few others stand for election too
        subsets = (iteration_rng(seed, turn, 3).random(len(sample)) < 0.85 for turn in range(_RIVALS))
        rivals = (tracer.fit(sample[subset]) for subset in subsets)
        refitted = (relax(sample, rival.skeleton, rival.whitening, 3) for rival in rivals)
        curves = max([curves, *refitted], key=lambda candidate: jury.agreement(candidate, min_support))
    while True:
        skeleton, roles, support = jury.judge(curves)
        support = support * shaped
        weakest = _weakest(skeleton, roles, support, min_support, len(sample))
        if weakest is None:
            break
        chain = roles.chains[weakest]
        kind = roles.kinds[weakest]
        n_cells = round(len(points) * skeleton.shares[chain][skeleton.degree[chain] < 3].sum())
        if kind == "terminal":
            chain = _tip_first(skeleton, chain)
            pruned = skeleton.without(chain[:-1])
        elif kind == "cycle":
            chain = skeleton.emptiest_edge(chain)
            pruned = skeleton.cut(chain)
        else:
            pruned = skeleton.collapsed(chain)
        removed.append(
            (kind, float(support[weakest]), n_cells, skeleton.nodes[chain] @ np.linalg.inv(curves.whitening))
        )
        curves = relax(sample, pruned, curves.whitening, 6)
    rejected = [Rejected(kind, value, n_cells, route @ curves.whitening) for kind, value, n_cells, route in removed]
    return Backbone(Placed.on(curves, points), support, rejected)


def _weakest(skeleton: Skeleton, roles: Roles, support: np.ndarray, min_support: float, n_cells: int) -> int | None:
    """Return the chain to remove next. Cycles and arms go first, since the forks between them depend on them."""
    for kind in ("cycle", "terminal", "inner"):
        failing = [number for number, own in enumerate(roles.kinds) if own == kind and support[number] < min_support]
        if failing and kind == "terminal":
            evidence = [
                arm_evidence(skeleton, _tip_first(skeleton, roles.chains[number]), n_cells) for number in failing
            ]
            return failing[int(np.argmin((support[failing] + 0.1) * evidence))]
        if failing:
            return failing[int(np.argmin(support[failing]))]
    return None


def _tip_first(skeleton: Skeleton, chain: list[int]) -> list[int]:
    return chain if skeleton.degree[chain[0]] == 1 else chain[::-1]


def _recurring_tips(roles: Roles, nodes: np.ndarray, other: Roles, other_nodes: np.ndarray) -> np.ndarray:
    """Say for each tip whether the other backbone has one, claimed by no other tip, that holds the same cells."""
    if not roles.tips or not other.tips:
        return np.zeros(len(roles.tips), bool)
    table = contingency(
        roles.tip_zone[nodes] + 1, other.tip_zone[other_nodes] + 1, len(roles.tips) + 1, len(other.tips) + 1
    )
    overlap = jaccard(table)[1:, 1:]
    own = np.arange(len(overlap))
    partner = overlap.argmax(axis=1)
    smaller = np.minimum(table.sum(axis=1)[own + 1], table.sum(axis=0)[partner + 1])
    return (table[own + 1, partner + 1] > _MIN_TIP_OVERLAP * smaller) & (overlap.argmax(axis=0)[partner] == own)
