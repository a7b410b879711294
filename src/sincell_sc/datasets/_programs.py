"""How simulated genes depend on a cell's state."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ._network import Network

_ACTIVE_SHARE = 0.3
_GRID = 128  # states along an edge at which the programs are tabulated


class NoiseLevel(NamedTuple):
    """The settings that make a simulation easy or hard."""

    mean_count: float
    size: float  # of the negative binomial
    depth_sd: float
    effects: tuple[float, float]  # range of a program's natural log fold change
    n_modules: int  # co-expressed genes that have nothing to do with the state


NOISE_LEVELS = {"low": NoiseLevel(4, 10, 0.3, (1.0, 2.5), 0), "high": NoiseLevel(0.8, 2, 0.5, (0.8, 1.8), 3)}


class Cells(NamedTuple):
    """Each cell's edge or type, its position along the edge, and its batch."""

    place: np.ndarray
    position: np.ndarray
    batch: np.ndarray


@dataclass(frozen=True)
class GeneModel:
    """Log means of the genes in every state, and what else moves them."""

    level: NoiseLevel
    states: np.ndarray  # places x grid x genes
    modules: np.ndarray  # modules x genes
    batch_effects: np.ndarray  # batches x genes
    program: np.ndarray
    edge: np.ndarray  # where a gene's program acts, or -1

    @classmethod
    def draw(
        cls,
        network: Network | None,
        n_types: int,
        cloud: bool,
        level: NoiseLevel,
        batch_effects: np.ndarray,
        rng: np.random.Generator,
    ) -> GeneModel:
        """Draw the genes of a trajectory, or else of `n_types` discrete types."""
        n_genes = batch_effects.shape[1]
        program = np.full(n_genes, "none", object)
        edge = np.full(n_genes, -1)
        genes = rng.permutation(n_genes)
        active, others = np.split(genes, [round(_ACTIVE_SHARE * n_genes)])
        if network is None:
            activity = np.zeros((n_types, 1, n_genes))
            if n_types > 1:
                program[active] = "marker"
                activity[:, 0, active] = rng.random((n_types, len(active))) < 0.5
        else:
            activity = np.zeros((len(network.length), _GRID, n_genes))
            program[active], edge[active], activity[:, :, active] = _programs(network, len(active), rng)
            if network.part.any():
                marks = others[: n_genes // 12]
                program[marks] = "component"
                activity[:, :, marks] = network.part[:, None, None] == rng.choice(np.unique(network.part), len(marks))
        effect = rng.uniform(*level.effects, n_genes)
        states = rng.normal(0, 1.1, n_genes) + effect * (activity - activity.mean(axis=(0, 1)))

        shape = (6 if cloud else level.n_modules, n_genes)
        modules = rng.normal(0, 0.45 if cloud else 0.35, shape) * (rng.random(shape) < 0.1)
        return cls(level, states.astype(np.float32), modules, batch_effects, program, edge)

    def counts(self, cells: Cells, rng: np.random.Generator) -> np.ndarray:
        """Draw the counts of some cells."""
        n_cells = len(cells.place)
        n_genes = self.states.shape[2]
        log_mean = self.states[cells.place, (cells.position * self.states.shape[1]).astype(np.int64)]
        log_mean += rng.standard_normal((n_cells, len(self.modules))) @ self.modules + self.batch_effects[cells.batch]
        mean = np.exp(log_mean)
        depth = rng.lognormal(0, self.level.depth_sd, n_cells) * self.level.mean_count * n_genes
        mean *= (depth / mean.sum(axis=1) / self.level.size)[:, None]
        return rng.poisson(mean * rng.standard_gamma(self.level.size, mean.shape, np.float32)).astype(np.float32)


def _programs(network: Network, n_genes: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each gene's program, its edge, and its activity from 0 to 1 in every state."""
    n_edges = len(network.length)
    kind = rng.choice(["transient"] if network.has_cycle else ["up", "down", "transient"], n_genes)
    edge = rng.choice(n_edges, n_genes, p=network.length / network.length.sum())
    position = rng.random(n_genes)
    width = rng.uniform(0.6, 1.4, n_genes)
    states = np.repeat(np.arange(n_edges), _GRID), np.tile((np.arange(_GRID) + 0.5) / _GRID, n_edges)
    distance = network.distances(*states, edge, position)
    reach = network.to_milestones(*states)
    past = np.where(
        states[0][:, None] == edge,
        states[1][:, None] > position,
        reach[:, network.end[edge]] < reach[:, network.start[edge]],
    )
    switch = 0.5 + 0.5 * np.tanh(np.where(past, distance, -distance) / (0.25 * width))
    activity = np.select(
        [kind == "up", kind == "down"], [switch, 1 - switch], np.exp(-0.5 * (distance / (0.3 * width)) ** 2)
    )
    return kind, edge, activity.reshape(n_edges, _GRID, n_genes)
