"""Cells on a line whose genes switch at known times, for the tests of switches and their benchmark."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy.special import expit

KINDS = ("on", "off", "pulse", "dip")


def switching_cells(n_cells=800, *, n_each=15, n_flat=200, depth=3.0, seed=0):
    """Return counts along `obs["time"]`. `var` has each gene's `kind`, and its `first` and `second` time."""
    rng = np.random.default_rng(seed)
    kind = np.repeat([*KINDS, "flat"], [n_each] * len(KINDS) + [n_flat])
    twice = np.isin(kind, ["pulse", "dip"])
    first = np.where(twice, rng.uniform(0.15, 0.45, len(kind)), rng.uniform(0.15, 0.85, len(kind)))
    second = np.where(twice, first + rng.uniform(0.25, 0.4, len(kind)), np.inf)
    time = rng.random(n_cells)
    width = rng.uniform(0.015, 0.035, len(kind))
    high = expit((time[:, None] - first) / width) - expit((time[:, None] - second) / width)
    high = np.where(np.isin(kind, ["off", "dip"]), 1 - high, high)
    fold = np.where(kind == "flat", 1, rng.uniform(4, 8, len(kind)))
    mean = (1 + (fold - 1) * high) / np.sqrt(fold) * rng.lognormal(0, 0.7, len(kind))
    mean *= depth * rng.lognormal(0, 0.3, (n_cells, 1)) / mean.mean()
    theta = rng.uniform(2, 8, len(kind))
    var = {"kind": kind, "first": np.where(kind == "flat", np.nan, first), "second": np.where(twice, second, np.nan)}
    return ad.AnnData(
        rng.poisson(rng.gamma(theta, mean / theta)).astype(np.float32),
        pd.DataFrame({"time": time}, [f"c{cell}" for cell in range(n_cells)]),
        pd.DataFrame(var, [f"{name}{gene}" for gene, name in enumerate(kind)]),
    )


def against_truth(adata, table):
    """Return the switches of the genes that have any, each with its gene's `kind` and its `true` time."""
    table = table.join(adata.var[["kind", "first", "second"]], on="gene").query("kind != 'flat'")
    is_first = (table["direction"] == "on") == table["kind"].isin(["on", "pulse"])
    table = table.assign(true=table["first"].where(is_first, table["second"]))
    return table.assign(
        error=(table["time"] - table["true"]).abs(), covered=table["true"].between(table["low"], table["high"])
    )
