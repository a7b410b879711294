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

SEEDS = range(1000, 1100)
WITH_BRANCHES = ("line", "fork")
WITHOUT = ("none", "cloud", "clusters", "two_lines")


def one(topology, noise, seed):
    adata = simulated(topology, noise=noise, rng=seed)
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
    row("Truth", "Noise", "`continuum`", "`discrete`", "`none`", "A fork", "Tips right", "Coverage", header=True)
    for topology in topologies:
        for noise in ("low", "high"):
            verdicts, forked, tips, covered = zip(*(one(topology, noise, seed) for seed in SEEDS), strict=True)
            rest = [""] * 3
            if topology in WITH_BRANCHES:
                right = tips.count(2 + WITH_BRANCHES.index(topology))
                rest = [sum(forked), right, f"{np.mean(covered):.1%}"]
            row(topology, noise, *(Counter(verdicts)[name] for name in ("continuum", "discrete", "none")), *rest)


if __name__ == "__main__":
    main(sys.argv[1:] or [*WITH_BRANCHES, *WITHOUT])
