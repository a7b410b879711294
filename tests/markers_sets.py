"""Cells with gene sets of known kinds, for the tests of enrichment and their benchmark."""

import numpy as np
from markers_data import annotated

import sincell_sc as scs

#: Null sets: independent genes; one shared factor; a factor in half of the genes; a factor with either sign.
NULL_KINDS = ("independent", "correlated", "half correlated", "mixed signs")
#: Changed sets: every gene a little; a third of the genes threefold; every gene threefold, with a shared factor.
CHANGED_KINDS = ("all slightly", "a third strongly", "changed and correlated")

_SIZE = 20


def cells_with_sets(signal, *, seed, n_null=15, n_changed=0, background=0, donors=0):
    """Simulate UMI counts in which changed genes follow `signal`; group "A" is where it is above 0.

    A share `background` of the genes of null sets change threefold, at random and in either direction. With `donors`
    in each group, the sets' factors differ between donors and not between cells.
    """
    rng = np.random.default_rng(seed)
    kinds = np.repeat(NULL_KINDS + CHANGED_KINDS, [n_null] * len(NULL_KINDS) + [n_changed] * 3)
    place = np.arange(_SIZE)
    donor = np.arange(len(signal)) % max(donors, 1) + donors * (signal > 0)
    unit = donor if donors else np.arange(len(signal))
    loadings = {"correlated": 1, "half correlated": place % 2, "mixed signs": (-1) ** place, CHANGED_KINDS[-1]: 1}
    effects = {"all slightly": np.log(1.25), "a third strongly": np.log(3) * (place < 7), CHANGED_KINDS[-1]: np.log(3)}
    blocks = []
    for kind in kinds:
        effect = effects.get(
            kind, np.log(3) * rng.choice([-1, 0, 1], _SIZE, p=[background / 2, 1 - background, background / 2])
        )
        factor = rng.normal(0, 0.4 if donors else 0.8, len(signal))[unit]
        blocks.append(
            np.outer(signal, effect * np.ones(_SIZE)) + np.outer(factor, loadings.get(kind, 0) * np.ones(_SIZE))
        )
    log_mean = np.hstack(blocks)
    log_mean += rng.normal(0.3, 1, log_mean.shape[1]) + rng.normal(0, 0.35, (len(signal), 1))
    counts = rng.poisson(rng.gamma(4, np.exp(log_mean) / 4))
    obs = {"group": np.where(signal > 0, "A", "B"), "signal": signal, "donor": np.char.add("d", donor.astype(str))}
    adata = annotated(counts, obs)
    genes = adata.var_names[: _SIZE * len(kinds)].to_numpy().reshape(-1, _SIZE)
    return adata, {f"{kind}/{index}": list(genes[index]) for index, kind in enumerate(kinds)}


def forked_cells_with_sets(**options):
    """Return fork genes and sets. Changed genes follow a lean towards "A" that starts in the trunk."""
    rng = np.random.default_rng([options["seed"], 1])
    time, side = rng.random(600), rng.choice([-1, 1], 600)
    adata, sets = cells_with_sets(np.where(time < 0.5, rng.normal(0, 0.5, 600), 0.5 * side), **options)
    adata.obsm["X_fork"] = np.column_stack([time, np.maximum(time - 0.5, 0) * side]) + rng.normal(0, 0.005, (600, 2))
    adata.obs["stage"] = np.select([time < 0.25, time < 0.55, side > 0], ["root", "trunk", "A"], "B")
    scs.tl.lineages(adata, "stage", start="root", end=["A", "B"], use_rep="X_fork", n_iter=0, n_jobs=1)
    scs.tl.fork_genes(adata, n_jobs=1)
    return adata, sets
