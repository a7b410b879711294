"""The true shape of a simulated trajectory: milestones joined by edges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from .._checks import check_choice, check_count
from .._graph import Graph, component_labels, distances_from

Topology = Literal["fork", "tree", "line", "cycle", "two_lines", "none", "cloud", "clusters"]

_FIXED = {
    "line": [(0, 1, 1.0), (1, 2, 1.0), (2, 3, 1.0)],
    "cycle": [(0, 1, 1.0), (1, 2, 1.0), (2, 3, 1.0), (3, 0, 1.0)],
    "two_lines": [(0, 1, 1.0), (1, 2, 1.0), (3, 4, 1.0), (4, 5, 1.0)],
}
_ARM_LENGTHS = (1.2, 0.8, 1.0)


@dataclass(frozen=True)
class Network:
    """Edges from `start` to `end`, and the path length between every two milestones."""

    start: np.ndarray
    end: np.ndarray
    length: np.ndarray
    between: np.ndarray

    @classmethod
    def of(cls, edges: Sequence[tuple[int, int, float]]) -> Network:
        """Return the network of some (from, to, length)."""
        table = np.asarray(edges, np.float64)
        if table.ndim != 2 or table.shape[1] != 3 or not (table >= 0).all() or not table[:, 2].all() or table[0, 0]:
            raise ValueError("`topology` must list edges (from, to, length) with positive lengths, the first from 0.")
        start, end = table[:, :2].T.astype(np.int64)
        graph = Graph.from_edges(max(start.max(), end.max()) + 1, (start, end, table[:, 2]))
        return cls(start, end, table[:, 2].copy(), distances_from(graph, np.arange(graph.n_nodes)))

    @property
    def degree(self) -> np.ndarray:
        """Number of edges at each milestone."""
        return np.bincount(np.append(self.start, self.end))

    @property
    def n_leaves(self) -> int:
        """Number of ends, the root's included."""
        return int((self.degree == 1).sum())

    @property
    def part(self) -> np.ndarray:
        """The separate trajectory that each edge belongs to."""
        return component_labels(len(self.between), self.start, self.end)[self.start]

    @property
    def has_cycle(self) -> bool:
        """Whether some path leads back to its start."""
        return len(self.start) > int(np.count_nonzero(self.degree)) - len(np.unique(self.part))

    def to_milestones(self, edge: np.ndarray, position: np.ndarray) -> np.ndarray:
        """Return the path lengths from places on edges (rows) to the milestones (columns)."""
        along = (position * self.length[edge])[:, None]
        rest = self.length[edge][:, None] - along
        return np.minimum(along + self.between[self.start[edge]], rest + self.between[self.end[edge]])

    def distances(
        self, edge: np.ndarray, position: np.ndarray, to_edge: np.ndarray, to_position: np.ndarray
    ) -> np.ndarray:
        """Return the path lengths from some places (rows) to others (columns)."""
        reach = self.to_milestones(edge, position)
        along = to_position * self.length[to_edge]
        around = np.minimum(
            reach[:, self.start[to_edge]] + along, reach[:, self.end[to_edge]] + self.length[to_edge] - along
        )
        return np.where(
            edge[:, None] == to_edge, np.abs(position[:, None] - to_position) * self.length[to_edge], around
        )

    def time(self, edge: np.ndarray, position: np.ndarray) -> np.ndarray:
        """Return the path length from milestone 0; NaN where there is no path."""
        time = self.to_milestones(edge, position)[:, 0]
        return np.where(np.isfinite(time), time, np.nan)

    def branch_names(self) -> np.ndarray:
        """Name each edge by its branch: edges that meet with no fork between them share a name."""
        meet = (self.end[:, None] == self.start) & (self.degree[self.start] == 2)
        return np.array([f"b{code}" for code in component_labels(len(self.start), *np.nonzero(meet))])


def named_network(topology: str, n_tips: int | None) -> Network | None:
    """Return the network of a named topology; None for those with no trajectory."""
    check_choice("topology", topology, get_args(Topology))
    if topology in {"fork", "tree"}:
        n_tips = check_count("n_tips", {"fork": 3, "tree": 5}[topology] if n_tips is None else n_tips, 3, 200)
    elif n_tips is not None:
        raise ValueError('`n_tips` belongs to the topologies "fork" and "tree". Leave it out.')
    if n_tips is None:
        return Network.of(_FIXED[topology]) if topology in _FIXED else None
    parents = [1] * (n_tips - 1) if topology == "fork" else np.repeat(np.arange(1, n_tips - 1), 2).tolist()
    return Network.of([(0, 1, 1.0)] + [(parent, arm + 2, _ARM_LENGTHS[arm % 3]) for arm, parent in enumerate(parents)])
