"""Error rates of the verdict, the branches and the intervals on fresh simulations, with default settings.

python benchmarks/structure_calibration.py [TOPOLOGY ...]
"""

import sys
import warnings
from collections import Counter

import numpy as np
from harness import row, simulated
from truth import count_tips, coverage

import sincell_sc as scs

#: Each setting's options and seeds.
SETTINGS = {
    "low": ({"noise": "low"}, range(2000, 2040)),
    "high": ({"noise": "high"}, range(2000, 2040)),
    "droplet": ({"n_cells": 5000, "n_genes": 2000, "mean_count": 0.2, "sparse": True}, range(2000, 2010)),
}
WITH_BRANCHES = ("line", "fork")
WITHOUT = ("none", "cloud", "clusters", "two_lines")


def one(topology, options, seed):
    adata = simulated(topology, rng=seed, **options)
    scs.tl.hierarchy(adata)
    scs.tl.structure(adata)
    verdict = scs.get.structure(adata).verdict
    if topology not in WITH_BRANCHES:
        return verdict, None, None, None
    scs.tl.branches(adata)
    scs.tl.pseudotime(adata, adata.uns["root_cell"])
    forked = (scs.get.branches(adata)["kind"] == "terminal").any()
    return verdict, forked, count_tips(adata), coverage(adata)


def main(topologies):
    warnings.simplefilter("ignore", UserWarning)
    row(
        "Truth",
        "Setting",
        "Runs",
        "`continuum`",
        "`discrete`",
        "`none`",
        "A fork",
        "Tips right",
        "Coverage",
        header=True,
    )
    for topology in topologies:
        for setting, (options, seeds) in SETTINGS.items():
            verdicts, forked, tips, covered = zip(*(one(topology, options, seed) for seed in seeds), strict=True)
            rest = [""] * 3
            if topology in WITH_BRANCHES:
                right = tips.count(2 + WITH_BRANCHES.index(topology))
                rest = [sum(forked), right, f"{np.mean(covered):.1%}"]
            counts = (Counter(verdicts)[name] for name in ("continuum", "discrete", "none"))
            row(topology, setting, len(seeds), *counts, *rest)


if __name__ == "__main__":
    main(sys.argv[1:] or [*WITH_BRANCHES, *WITHOUT])
