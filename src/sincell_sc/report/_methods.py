"""A methods paragraph from the stored settings, with its citations and versions."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

from .. import __version__, get
from .._hierarchy.tables import PERTURBATIONS
from ._current import RUN, Results

#: A reference is listed if the paragraph cites it.
_REFERENCES = {
    "Benjamini and Hochberg 1995": "Controlling the false discovery rate. J R Stat Soc B 57:289.",
    "Brunet et al. 2004": "Metagenes and molecular pattern discovery using matrix factorization. PNAS 101:4164.",
    "Finak et al. 2015": "MAST. Genome Biol 16:278.",
    "Haghverdi et al. 2018": "Batch correction by mutual nearest neighbors. Nat Biotechnol 36:421.",
    "Juliá et al. 2015": "Sincell. Bioinformatics 31:3380.",
    "Street et al. 2018": "Slingshot. BMC Genomics 19:477.",
    "Trapnell et al. 2014": "Pseudotemporal ordering of single cells. Nat Biotechnol 32:381.",
    "Van den Berge et al. 2020": "tradeSeq. Nat Commun 11:1201.",
    "Wolf et al. 2018": "SCANPY. Genome Biol 19:15.",
    "Wu and Smyth 2012": "Camera. Nucleic Acids Res 40:e133.",
}
_LIBRARIES = ("anndata", "scanpy", "numpy", "scipy", "numba", "pandas", "plotly")
_GRAPHS = {
    "auto": "a denoised and smoothed neighbour graph",
    "mst": "a minimum spanning tree",
    "sst": "a maximum similarity spanning tree",
    "imc": "an iterative mutual clustering graph",
}
_SET_TESTS = {
    "correlated": "their hits and ranks, allowing for correlated genes (Wu and Smyth 2012)",
    "ora": "over-representation",
    "bootstrap": "MAST's bootstrap (Finak et al. 2015)",
}
_MAX_SETTING = 200


def methods(results: Results) -> dict[str, Any]:
    """Return the `paragraph`, its `references`, the `versions`, every result's `settings` and the command's `notes`."""
    sentences = [sentence for record in results.of(RUN) for sentence in record.settings["steps"]]
    if made_by := sorted({record.version for record in results.current.values()}):
        sentences.append(f"The analysis used sincell_sc {' and '.join(made_by)}.")
    sentences += [*_hierarchy(results), *_groups(results), *_genes(results)]
    paragraph = " ".join(sentences) or "These data hold no current result of sincell_sc."
    versions = {"sincell_sc": __version__, "Python": platform.python_version()} | {n: version(n) for n in _LIBRARIES}
    return {
        "paragraph": paragraph,
        "references": {name: text for name, text in _REFERENCES.items() if name in paragraph},
        "versions": ", ".join(f"{name} {number}" for name, number in versions.items()),
        "settings": [
            (record.key, record.call, "; ".join(_settings(record.settings)))
            for record in results.current.values()
            if record.call != RUN
        ],
        "notes": [note for record in results.of(RUN) for note in record.settings["notes"]],
    }


def _hierarchy(results: Results) -> Iterator[str]:
    if (record := results.current.get(results.key)) is None:
        return
    settings = record.settings
    recipe = record.settings["recipe"]
    space = recipe["representation"]
    source = f"the embedding {settings['use_rep']}" if settings["use_rep"] else f"{record.data['n_genes']:,} genes"
    if space["reduction"]:
        source += f", reduced by {space['reduction'].upper()} to {'at most ' * space['adaptive']}"
        source += f"{space['n_comps']} dimensions"
    yield (
        f"A cell-state hierarchy (Juliá et al. 2015) of {record.n_cells:,} cells was built as "
        f"{_GRAPHS[recipe['method']]} from {source}."
    )
    if (unit := recipe.get("count_unit", 1)) != 1:
        yield f"For this the normalised counts were divided by {unit:g}, which restores the median cell's depth."
    if settings["batch_key"]:
        yield f"The batches of {settings['batch_key']} were merged by mutual neighbours (Haghverdi et al. 2018)."
    if results.part("structure"):
        yield get.structure(results.adata, key=results.key).sentence
    for support in results.of("tl.support"):
        method = support.settings["method"]
        fraction = support.settings["fraction"]
        yield (
            f"Support is Spearman's correlation of path lengths with {len(support.data['table']):,} hierarchies "
            f"rebuilt under {PERTURBATIONS[method]} (a fraction of {fraction:g})."
        )
    if results.part("branches"):
        fit = get.branches(results.adata, key=results.key).attrs
        yield (
            f"Branches were kept if at least {fit['min_support']:.0%} of {fit['n_iter']} resamples of the "
            f"{fit['resampling']} had them."
            if fit["n_iter"]
            else "Branches were not tested by resampling."
        )
    if time := results.part("pseudotime"):
        level = time.settings["level"]
        roots = " and ".join(map(_root, time.settings["root"]))
        interval = f", with {level:.0%} intervals from resampling" if level else ""
        yield f"Pseudotime is the distance along the backbone from {roots}{interval}."


def _root(root: dict[str, str]) -> str:
    if "column" in root:
        return f"the cells with {root['column']} = {root['group']}"
    return f"the cell {root['cell']}" if "cell" in root else f"the cells highest in {root['gene']}"


def _groups(results: Results) -> Iterator[str]:
    for own in _settings_of(results, "tl.cluster"):
        chosen = "no setting gave clusters" if own["chosen"] is None else f"{own['parameter']} = {own['chosen']:g}"
        yield f"Cells were clustered by the {own['method']} method ({chosen}), with {own['n_iter']} resamples."
    for own in _settings_of(results, "tl.nmf"):
        yield f"Consensus NMF (Brunet et al. 2004) with {own['n_runs']} restarts used {own['chosen_k']} factors."
    for own in _settings_of(results, "tl.lineages"):
        yield (
            f"Lineages were fitted as in Slingshot (Street et al. 2018) to the groups of {own['groupby']} in "
            f"{own['use_rep']}, with {own['n_iter']} resamples."
        )


def _genes(results: Results) -> Iterator[str]:
    for own in _settings_of(results, "tl.trends"):
        held_out = ", each on a trajectory inferred without that gene" * (own["trajectory"] == "held out")
        yield (
            f"Gene trends were fitted as negative binomial splines with {own['n_knots']} knots, after tradeSeq "
            f"(Van den Berge et al. 2020){held_out}{_adjusted(own)}."
        )
    if tests := [f"{own['test']} ({own['method']} test)" for own in _settings_of(results, "tl.trend_test")]:
        yield f"Trends were tested for {', '.join(tests)}."
    for own in _settings_of(results, "tl.markers"):
        test = "MAST's hurdle model (Finak et al. 2015)" if own["method"] == "hurdle" else f"the {own['method']} test"
        samples = f", with the samples of {own['sample_key']} as replicates" if own["sample_key"] else ""
        yield f"Markers of {own['groupby']} were found with {test}{_adjusted(own)}{samples}."
    for own in _settings_of(results, "tl.gene_set_association"):
        null = "genes of matched mean and variance" if own["null"] == "matched" else "random genes"
        yield f"The hierarchy was rebuilt from each gene set of {own['min_size']} or more genes, and from {null}."
    for own in _settings_of(results, "tl.enrichment"):
        yield f"Gene sets were tested in {own['key']} by {_SET_TESTS[own['method']]}."
    if any(map(results.of, ("tl.trend_test", "tl.markers", "tl.gene_set_association", "tl.enrichment"))):
        yield "P-values were adjusted for the false discovery rate (Benjamini and Hochberg 1995)."


def _adjusted(settings: dict[str, Any]) -> str:
    return f", adjusted for {', '.join(settings['covariates'])}" * bool(settings["covariates"])


def _settings_of(results: Results, call: str) -> list[dict[str, Any]]:
    return [record.settings for record in results.of(call)]


def _settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield each setting that has a value, without the long lists that results keep for their own use."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _settings(value, f"{name}.")
        elif value is not None and value != [] and len(text := f"{prefix}{name} = {value}") <= _MAX_SETTING:
            yield text
