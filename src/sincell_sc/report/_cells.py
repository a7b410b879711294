"""The map of the cells: its views, and what can colour it."""

from __future__ import annotations

from typing import Any

import numpy as np

from ._colors import metadata_colors
from ._current import Results
from ._packing import Budget, pack_json
from ._views import views


def cell_map(results: Results, max_cells: int, budget: Budget) -> tuple[dict[str, Any] | None, np.ndarray]:
    """Return the map, or None if nothing places the cells; and the cells that it draws."""
    adata = results.adata
    # In random order, so that no group is painted over the others.
    drawn = np.random.default_rng(0).permutation(adata.n_obs)[:max_cells]
    found = views(results, drawn)
    if not found["views"]:
        return None, drawn
    names = pack_json(list(adata.obs_names[drawn]))
    cells: dict[str, Any] = budget.take({"n": len(drawn), "names": names, "first": results.color, **found})
    cells["colors"], cells["n_omitted"] = metadata_colors(results, drawn, budget)
    return cells, drawn
