"""A backbone in the plane: spread out on its own, or laid over an embedding of its cells."""

from dataclasses import dataclass

import numpy as np

from .._graph import spanning_forest
from .._graph.layout import stress_layout, tree_layout
from .._states.mixture import nearest_centre
from .backbone import Backbone
from .places import Placed
from .skeleton import Skeleton, chains

_MAX_REJECTED = 4  # arms, the best supported; more would hide the backbone
_MAX_CELLS = 20_000  # enough to find each node in an embedding


@dataclass(frozen=True)
class Drawing:
    """Positions of the cells, and a line for each kept branch (fork first) and rejected one (tip first).

    A rejected branch that is not drawn has a single point.
    """

    cells: np.ndarray
    lines: list[np.ndarray]


def draw_backbone(backbone: Backbone, embedding: np.ndarray | None) -> Drawing:
    """Place each node at the mean of its cells in `embedding`; with none, lay out the nodes, then the cells."""
    skeleton, paths = _with_rejected(backbone)
    placed = Placed(skeleton, backbone.placed.points, backbone.placed.parts)
    if embedding is not None:
        nodes = _cell_means(placed, embedding)
        return Drawing(embedding, [nodes[path] for path in paths])

    nodes = stress_layout(skeleton.graph(), tree_layout(spanning_forest(skeleton.graph())))
    normals = np.tile([0.0, 1.0], (len(nodes), 1))
    for path in (path for path in paths[::-1] if len(path) > 1):
        tangent = np.gradient(nodes[path], axis=0)
        normals[path] = tangent[:, ::-1] * [-1, 1] / np.maximum(np.linalg.norm(tangent, axis=1, keepdims=True), 1e-9)
    own = placed.likeliest()
    residual = placed.points - skeleton.nodes[own]
    # The offsets are the cells' own noise, on the two axes where it is largest.
    offset = np.pad(residual @ np.linalg.eigh(residual.T @ residual)[1][:, ::-1][:, :2], ((0, 0), (0, 1)))
    along = np.where(skeleton.degree[own] == 2, 0.3, 0.7) * offset[:, 1]
    cells = nodes[own] + 0.7 * offset[:, :1] * normals[own] + along[:, None] * normals[own][:, ::-1] * [1, -1]
    return Drawing(cells, [nodes[path] for path in paths])


def _with_rejected(backbone: Backbone) -> tuple[Skeleton, list[list[int]]]:
    """Return the skeleton with the rejected arms and cycles put back, and the nodes of every branch."""
    kept = backbone.placed.skeleton
    nodes = kept.nodes
    shares = kept.shares
    edges = kept.edges
    paths = chains(len(kept.nodes), kept.edges)
    paths = [path[::-1] if kept.degree[path[0]] == 1 and kept.degree[path[-1]] > 2 else path for path in paths]
    shown = np.argsort([-branch.support for branch in backbone.rejected], kind="stable")[:_MAX_REJECTED]
    for number, branch in enumerate(backbone.rejected):
        first, last = nearest_centre(branch.route[[0, -1]], kept.nodes).tolist()
        if branch.kind == "terminal" and number in shown:
            added = branch.route[:-1]
            paths.append([*range(len(nodes), len(nodes) + len(added)), last])
            share = max(branch.n_cells, 1) / len(backbone.placed.points) / len(added)
            nodes = np.vstack([nodes, added])
            shares = np.append(shares, np.full(len(added), share))
        else:
            paths.append([first, last] if branch.kind == "cycle" and first != last else [last])
        edges = np.vstack([edges, np.array([paths[-1][:-1], paths[-1][1:]], np.int64).T])
    return Skeleton(nodes, shares, edges), paths


def _cell_means(placed: Placed, embedding: np.ndarray) -> np.ndarray:
    """Return smooth positions for the nodes; one without cells lies between its neighbours."""
    some = slice(None, None, -(-len(embedding) // _MAX_CELLS))
    skeleton = placed.skeleton
    own = placed.subset(some).likeliest()
    n_nodes = len(skeleton.nodes)
    sums = np.zeros((n_nodes, embedding.shape[1]))
    np.add.at(sums, own, embedding[some] - embedding.mean(axis=0))
    counts = np.bincount(own, minlength=n_nodes)
    stiffness = (100 * len(own) / n_nodes) * skeleton.bending() + 1e-6 * np.eye(n_nodes)
    return np.linalg.solve(np.diag(counts) + stiffness, sums) + embedding.mean(axis=0)
