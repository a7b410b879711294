"""Simulated counts with a known trajectory, or with none."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd
from scipy import sparse as sp

from .._checks import RNGLike, check_choice, check_count, check_number, resolve_seed
from .._compute.runner import iteration_rng, run
from .._matrix import blocks
from ._network import Network, Topology, named_network
from ._programs import NOISE_LEVELS, Cells, GeneModel

if TYPE_CHECKING:
    from anndata import AnnData

NoiseName = Literal["low", "high"]

_MAX_DENSE_ENTRIES = 2 * 10**9


def simulate(
    topology: Topology | Sequence[tuple[int, int, float]] = "fork",
    *,
    n_cells: int = 1000,
    n_genes: int = 600,
    noise: NoiseName = "low",
    n_tips: int | None = None,
    n_clusters: int = 5,
    shares: Sequence[float] | None = None,
    mean_count: float | None = None,
    n_batches: int = 1,
    batch_effect: float = 0.4,
    sparse: bool = False,
    rng: RNGLike = 0,
) -> AnnData:
    """Simulate negative binomial counts with a known trajectory, or with none.

    Three genes in ten switch on, switch off or peak somewhere along the trajectory.

    Parameters
    ----------
    topology
        `"line"`, `"fork"`, `"tree"` (nested forks), `"cycle"`, `"two_lines"`, or a list of edges `(from, to, length)`
        that lead away from milestone 0. With no trajectory: `"none"` (cells differ in depth alone), `"cloud"` (one
        Gaussian cloud with six gene modules) and `"clusters"` (discrete types).
    n_cells
        The number of cells.
    n_genes
        The number of genes.
    noise
        `"low"`: 4 counts a gene, size 10, log depth sd 0.3. `"high"`: 0.8 counts, size 2, sd 0.5, weaker effects and
        three gene modules that have nothing to do with the trajectory.
    n_tips
        The number of ends of a fork (3) or a tree (5), the root's included.
    n_clusters
        The number of types in `"clusters"`.
    shares
        The share of the cells on each edge or in each type; by default as the edges' lengths, or equal.
    mean_count
        The mean count of a gene, in place of that of `noise`. 0.15 leaves about one entry in ten above zero.
    n_batches
        The number of batches, to which cells are assigned at random.
    batch_effect
        The standard deviation of a gene's log mean between batches.
    sparse
        Return a CSR matrix, and never hold a dense one.
    rng
        The seed.

    Returns
    -------
    Counts in `X` (float32). The truth is in `obs["true_time"]` (NaN outside the root's part), `obs["true_branch"]`,
    `obs["true_edge"]` and `obs["true_position"]` (0 to 1 along that edge of `uns["milestone_network"]`), or in
    `obs["true_cluster"]`; in `var["program"]` and `var["true_edge"]`; and in `uns["root_cell"]`, `uns["n_leaves"]`
    and `uns["has_trajectory"]`. With several batches there is `obs["batch"]`.

    Examples
    --------
    >>> import sincell_sc as scs
    >>> adata = scs.datasets.simulate("fork", n_cells=200)
    >>> adata.shape, adata.uns["n_leaves"]
    ((200, 600), 3)
    """
    from anndata import AnnData

    check_choice("noise", noise, get_args(NoiseName))
    n_cells = check_count("n_cells", n_cells)
    n_genes = check_count("n_genes", n_genes)
    seed = resolve_seed(rng)
    if n_cells * n_genes > _MAX_DENSE_ENTRIES and not sparse:
        raise ValueError(
            f"{n_cells:,} x {n_genes:,} values take {4e-9 * n_cells * n_genes:,.0f} GB. Pass `sparse=True`."
        )
    level = NOISE_LEVELS[noise]
    if mean_count is not None:
        level = level._replace(mean_count=check_number("mean_count", mean_count, above=True))
    name = topology if isinstance(topology, str) else "custom"
    network = named_network(topology, n_tips) if isinstance(topology, str) else Network.of(topology)
    n_types = check_count("n_clusters", n_clusters) if name == "clusters" else 1

    generator = iteration_rng(seed, 0, stream=1)
    weights = _weights(shares, np.ones(n_types) if network is None else network.length)
    cells = Cells(
        place=generator.choice(len(weights), n_cells, p=weights),
        position=generator.random(n_cells),
        batch=generator.integers(check_count("n_batches", n_batches), size=n_cells),
    )
    batch_effects = generator.normal(0, check_number("batch_effect", batch_effect), (n_batches, n_genes))
    model = GeneModel.draw(
        network, n_types, name == "cloud", level, batch_effects - batch_effects.mean(axis=0), generator
    )
    parts = run(
        partial(_draw_block, model, cells, seed, sparse), blocks(n_cells, n_genes, 2**19), description="Simulating"
    )

    obs = pd.DataFrame(index=[f"c{cell}" for cell in range(n_cells)])
    var = pd.DataFrame({"program": pd.Categorical(model.program), "true_edge": model.edge})
    uns: dict[str, Any] = {"topology": name, "noise": noise, "has_trajectory": network is not None, "root_cell": "c0"}
    if network is not None:
        obs["true_edge"] = cells.place
        obs["true_position"] = cells.position
        obs["true_time"] = network.time(cells.place, cells.position)
        obs["true_branch"] = pd.Categorical(network.branch_names()[cells.place])
        uns["root_cell"] = obs["true_time"].fillna(np.inf).idxmin()
        uns["n_leaves"] = network.n_leaves
        uns["milestone_network"] = {"from": network.start, "to": network.end, "length": network.length}
    if name == "clusters":
        obs["true_cluster"] = pd.Categorical(cells.place.astype(str))
    if n_batches > 1:
        obs["batch"] = pd.Categorical(cells.batch.astype(str))
    counts = sp.vstack(list(parts), format="csr") if sparse else np.concatenate(list(parts))
    return AnnData(counts, obs=obs, var=var.set_axis([f"g{gene}" for gene in range(n_genes)]), uns=uns)


def _weights(shares: Sequence[float] | None, default: np.ndarray) -> np.ndarray:
    weights = default if shares is None else np.array([check_number("shares", share) for share in shares])
    if weights.shape != default.shape or not weights.any():
        raise ValueError(f"`shares` must hold {len(default)} numbers, one for each edge or type, and not all 0.")
    return weights / weights.sum()


def _draw_block(model: GeneModel, cells: Cells, seed: int, sparse: bool, rows: slice) -> np.ndarray | sp.csr_matrix:
    counts = model.counts(Cells(*(column[rows] for column in cells)), iteration_rng(seed, rows.start))
    return sp.csr_matrix(counts) if sparse else counts
