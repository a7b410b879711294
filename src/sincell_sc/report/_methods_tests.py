"""The methods of what rests on a trajectory or on groups: fates, conditions, genes and gene sets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .._conditions.questions import ABSENT_FOLD
from .._switches.pools import N_BINS
from .._trends.stored.trends import SCORES_CALL
from ._current import Results
from ._wording import FDR, counted, joined

_TMM = "log library sizes times TMM factors (Robinson and Oshlack 2010)"
_OFFSETS = {
    "tmm": _TMM,
    "tmm_detrended": f"{_TMM}, less the factors' trend with depth and their drift along the lineages",
    "depth": "log library sizes",
}
_TREND_TESTS = {
    "association": "change along a lineage",
    "start_end": "a difference between start and end",
    "diff_end": "a difference between the ends of lineages",
    "pattern": "a difference between lineages",
    "early": "an early difference between lineages",
    "condition": "a difference between conditions",
}
_TREND_METHODS = {"wald": "Wald test", "mixed model": "a mixed model of level and of shape, joined by Simes's rule"}
_MARKER_TESTS = {
    "hurdle": "the hurdle model of MAST (Finak et al. 2015)",
    "wilcoxon": "the Wilcoxon rank-sum test",
    "t": "a t test",
    "roc": "the area under the ROC curve",
    "bimod": "the likelihood-ratio test of McDavid et al. 2013",
    "tobit": "a tobit regression",
    "logreg_lrt": "a likelihood-ratio test of logistic regression",
    "poisson": "a Poisson regression",
    "negbinom": "a negative binomial regression",
    "deseq2": "the model of DESeq2 (Love et al. 2014)",
    "scde": "the error models of SCDE (Kharchenko et al. 2014)",
}
_SET_TESTS = {
    "correlated": "a competitive test of hits and ranks that allows for correlated genes (after Wu and Smyth 2012)",
    "ora": "the hypergeometric test of hits",
    "bootstrap": "the bootstrap test of MAST (Finak et al. 2015)",
}
_ADJUSTED = (
    *("tl.trend_test", "tl.markers", "tl.gene_set_association"),
    *("tl.enrichment", "tl.conditions", "tl.fork_genes"),
)


def cell_methods(results: Results) -> Iterator[str]:
    """Yield the sentences on clusters, lineages, fates and conditions."""
    for own in _settings_of(results, "tl.cluster"):
        chosen = "no setting gave clusters" if own["chosen"] is None else f"{own['parameter']} = {own['chosen']:g}"
        method = "Leiden (Traag et al. 2019)" if own["method"] == "leiden" else own["method"]
        yield f"Cells were clustered by the {method} method ({chosen}), with {own['n_iter']} resamples."
    for own in _settings_of(results, "tl.nmf"):
        yield (
            f"Cells were grouped by consensus non-negative matrix factorisation (Brunet et al. 2004), with "
            f"{own['chosen_k']} factors and {own['n_runs']} restarts."
        )
    for own in _settings_of(results, "tl.lineages"):
        starts = [own["clusters"][cluster] for cluster in own["start"]]
        start = f"starting from {joined(starts)}" if starts else "from a start that was guessed"
        tested = f"; a lineage's support is the share of {own['n_iter']} resamples in which it was found"
        yield (
            f"Lineages were fitted as in Slingshot (Street et al. 2018) to the groups of “{own['groupby']}” in "
            f"“{own['use_rep']}”, {start}{tested * bool(own['n_iter'])}."
        )
    for own in _settings_of(results, "tl.fates"):
        shares = "the given shares of the fates" if own["shares"] else "the numbers of cells that enter each arm"
        yield (
            f"Probabilities of the fates {joined(own['names'])} were estimated by a random walk between neighbouring "
            "cells that favours steps forward in pseudotime (after Setty et al. 2019 and Lange et al. 2022). At each "
            f"fork its odds were tilted by the cell's likeness to each young arm, and scaled to {shares}."
        )
    for own in _settings_of(results, "tl.conditions"):
        compared = f"The choice of fate, progression and local abundance were compared by “{own['condition_key']}”"
        if own["replicated"]:
            yield (
                f"{compared}, with the samples of “{own['sample_key']}” as replicates (as in Hou et al. 2023)"
                f"{_adjusted(own)}. Each sample's log odds entered a linear model with sampling variance and a "
                "variance between samples, over which the p-value was averaged. A branch counted as absent if its "
                f"odds were shown to differ more than {ABSENT_FOLD}-fold."
            )
        else:
            yield f"{compared}; without replicate samples, the differences were described and not tested."


def gene_methods(results: Results) -> Iterator[str]:
    """Yield the sentences on genes and gene sets."""
    yield from _trends(results)
    for own in _settings_of(results, SCORES_CALL):
        yield (
            f"Trends of {counted(len(own['scores']), 'score')} were fitted by penalised least squares on natural cubic "
            f"splines with {own['n_knots']} knots{_adjusted(own)}, with the trajectory taken as given."
        )
    for own in _settings_of(results, "tl.fork_genes"):
        batch = f", the batches of “{own['batch_key']}”" if own["batch_key"] else ""
        yield (
            "A gene was taken to lean towards a fate if it was higher in the young cells of that arm than in those of "
            "the others, and already followed that arm's other genes before the fork. The lesser of the two z scores "
            f"was tested, with cells as replicates, after pseudotime{batch} and the number of genes detected were "
            "regressed out."
        )
    for own in _settings_of(results, "tl.switches"):
        interval = (
            f" Their {own['level']:.0%} intervals came from {own['n_iter']} resamples of the cells."
            if own["level"]
            else ""
        )
        yield (
            f"Switch times are the midpoints of a sigmoid (after Campbell and Yau 2017), or of two for a pulse, fitted "
            f"to each gene's mean in {N_BINS} bins of pseudotime; a change of at least {own['min_fold']:g}-fold was "
            f"required.{interval}"
        )
    yield from map(_markers, _settings_of(results, "tl.markers"))
    for own in _settings_of(results, "tl.gene_set_association"):
        null = "genes of matched mean and variance" if own["null"] == "matched" else "random genes"
        measure = (
            "the share of the tree's coordinates that its genes explain linearly"
            if own.get("statistic") == "recovery"
            else "the similarity of the graph rebuilt from its genes to the graph of all genes"
        )
        yield (
            f"For each gene set of {own['min_size']} or more genes, {measure} was compared with that of {null} (after "
            "Juliá et al. 2015)."
        )
    for own in _settings_of(results, "tl.enrichment"):
        hits = ""
        if "max_padj" in own and results.current[own["key"]].call in _ADJUSTED:
            hits = f"; hits had an adjusted p ≤ {own['max_padj']:g}"
            hits += f" and an absolute log2 fold change ≥ {own['min_log2fc']:g}" * bool(own["min_log2fc"])
        hits += f"; at most {own['n_genes']} hits were taken" if own.get("n_genes") else ""
        yield (
            f"Gene sets with at least {own['min_size']} tested genes were tested in “{own['key']}” by "
            f"{_SET_TESTS[own['method']]}{hits}."
        )
    if any(map(results.of, _ADJUSTED)):
        yield (
            "P-values were adjusted within each test and group for the false discovery rate (Benjamini and Hochberg "
            f"1995), and called significant at {FDR:.0%}."
        )


def _trends(results: Results) -> Iterator[str]:
    for own in _settings_of(results, "tl.trends"):
        offset = _OFFSETS.get(own["offset"], f"the values of “{own['offset']}”")
        values = "counts" if own["whole_counts"] else "expression values"
        condition = f" and each group of “{own['condition']}”" * bool(own["condition"])
        yield (
            f"Trends of the {values} along each lineage{condition} were fitted as negative binomial regressions on "
            f"natural cubic splines with {own['n_knots']} knots, after tradeSeq (Van den Berge et al. 2020)"
            f"{_adjusted(own)}. The offsets were {offset}."
        )
        if own["trajectory"] == "held out":
            folds = len(own["fold_agreement"])
            yield f"Each gene was fitted on cells placed again without it, in {folds} folds of the genes."
        else:
            yield "The trajectory was taken as given."
    if tests := list(map(_trend_test, _settings_of(results, "tl.trend_test"))):
        yield f"Genes were tested for {joined(tests)}."


def _trend_test(own: dict[str, Any]) -> str:
    details = [_TREND_METHODS.get(own["method"], f"{own['method']} test")]
    details += [f"beyond a log2 fold change of {own['min_log2fc']:g}"] * bool(own["min_log2fc"])
    if own["test"] == "condition":
        details.append(
            f"the samples of “{own['sample_key']}” as replicates" if own["sample_key"] else "cells as replicates"
        )
    return f"{_TREND_TESTS[own['test']]} ({', '.join(details)})"


def _markers(own: dict[str, Any]) -> str:
    test = _MARKER_TESTS[own["method"]]
    if own["sample_key"]:
        test = "a moderated t test (Smyth 2004)" if own["method"] == "t" else test
        test += f" on the summed counts of each sample of “{own['sample_key']}”"
    against = "all other cells" if own["reference"] == "rest" else own["reference"]
    compared = "jointly" if own["joint"] else f"against {against}"
    rate = ["the cellular detection rate (the share of genes detected in a cell)"] * bool(own["cdr"])
    sentence = (
        f"The groups of “{own['groupby']}” with at least {own['min_cells']} cells were compared {compared} in "
        f"{own['n_genes']:,} genes by {test}{_adjusted(own, rate)}."
    )
    if own.get("clustered"):
        sentence += (
            " Since these groups were found in the same counts, a gene was significant only if it also differed "
            "between the separate populations that they are pieces of."
        )
    return sentence


def _adjusted(settings: dict[str, Any], first: list[str] | None = None) -> str:
    names = [*(first or []), *(f"“{name}”" for name in settings["covariates"])]
    return f", adjusted for {joined(names)}" if names else ""


def _settings_of(results: Results, call: str) -> list[dict[str, Any]]:
    return [record.settings for record in results.of(call)]
