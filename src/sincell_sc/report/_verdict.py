"""The first screen: what the cells form, where they start, which fates they reach, and how sure each is."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .. import get
from .._store.keys import Keys
from .._trajectory.stored.backbone import read_cell_branches
from ._conditions import headline_of_conditions
from ._current import Results
from ._wording import cells_of, counted, joined, root_in_words

#: The earliest cells, up to this share, stand for the start.
EARLY_SHARE = 0.05

_SURE = 0.9  # the support from which a branch is called so
_LIKELY_LINEAGE = 0.7  # Slingshot's lineages have no cut of their own
_MOST_ENTRIES = 12
_MOST_LEFT_OUT = 3
_NAMED_SHARE = 0.1  # of a group's cells: a type with fewer is not named among them
_MIXED_SHARE = 0.25  # of a branch's cells: a type with as many may be a fate that the tree has not told apart
_CAVEATS = {"depth": "sequencing depth", "cell cycle": "the cell cycle", "mitochondrial share": "damaged cells"}


@dataclass(frozen=True)
class Entry:
    """A fate, an end or a group, with one word on how sure it is."""

    name: str
    color: str
    detail: str
    sureness: str = ""

    @property
    def in_doubt(self) -> bool:
        """Whether the reader should be warned."""
        return self.sureness not in {"sure", "likely"}


@dataclass(frozen=True)
class Verdict:
    """A `headline`, its `meaning` for the reader, the `entries` that this leads up to, and `remarks` on them."""

    kind: str
    headline: str
    meaning: str
    entries: list[Entry] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def sureness(branch: Any, min_support: float) -> str:
    """Say in a word how far to believe a kept branch. Files of the first release mark none as `uncertain`."""
    if np.isnan(branch.support):
        return "untested"
    if branch.support < min_support:
        return "not confirmed"
    if getattr(branch, "uncertain", False):
        return "uncertain"
    return "sure" if branch.support >= _SURE else "likely"


def other_causes(branch: Any) -> str:
    """Return what else could have made a branch."""
    caveat = getattr(branch, "caveat", "")
    return joined(_CAVEATS.get(each, each) for each in caveat.split(", ")) if isinstance(caveat, str) and caveat else ""


def found_again(support: float, n_iter: int) -> str:
    """Put a support as a count, which no reader takes for a share of the cells."""
    return f"{round(support * n_iter)} of {n_iter}"


def verdict(results: Results) -> Verdict:
    """Return the findings in plain words."""
    claims = results.claims
    headline, meaning = _headline(results)
    lead, entries = "", list[Entry]()
    if claims.verdict == "discrete" and not claims.is_assumed:
        entries = _groups(results, claims.parts.index)
    elif claims.branches is not None and not claims.is_cell_cycle and not claims.is_assumed:
        lead, entries = _fates(results) if claims.time else _ends(results)
    if not claims.is_refuted and claims.branches is None and (fits := results.of("tl.lineages")):
        lead, entries = _slingshot(results, fits[0].key)
    remarks = [f"{len(entries) - _MOST_ENTRIES} more are listed under Evidence."] * (len(entries) > _MOST_ENTRIES)
    remarks += _remarks(results)
    return Verdict(claims.verdict, headline, f"{meaning} {lead}".strip(), entries[:_MOST_ENTRIES], remarks)


def _headline(results: Results) -> tuple[str, str]:
    claims = results.claims
    if claims.structure is None:
        stale = Keys(results.key).structure in results.left_out
        why = "The stored verdict was made on other cells or values." if stale else "The test has not been run."
        if results.others.get(results.key) == "tl.place":
            why = "These cells were placed on the tree of a reference, whose own report has the verdict and the tree."
        meaning = f"{why} A tree can be drawn through any cells, even pure noise, so a picture alone proves nothing."
        return "Whether there is a trajectory is untested.", meaning
    if claims.is_cell_cycle:
        meaning = "They are spread over the phases of division. No differentiation or other change was found."
        return "These cells differ only in their cell cycle.", meaning
    if claims.verdict == "none":
        meaning = "They cannot be told from one population, so this page shows no tree, branches or pseudotime."
        return "No trajectory was found in these cells.", meaning
    n_groups = claims.structure.n_parts
    n_trajectories = int((claims.parts["verdict"] == "continuum").sum()) if len(claims.parts) else n_groups
    if claims.verdict == "continuum":
        what = f"{n_trajectories} separate trajectories" if n_trajectories > 1 else "a trajectory"
        gradual = "They change gradually from one state to another, beyond what noise explains."
        return f"These cells form {what}.", gradual * (claims.branches is None)
    meaning = "Few cells lie between the groups. Read them as cell types or states: the data put them in no order."
    if claims.is_assumed:
        meaning = (
            "Few cells lie between the groups. The analysis was told to take them for the stages of one course, "
            "and joined them by their likeness. That order is an assumption, not a finding."
        )
    elif claims.has_order:
        return (
            f"These cells form {n_groups} distinct groups, with a trajectory inside {n_trajectories} of them.",
            meaning,
        )
    return f"These cells form {n_groups} distinct groups, not a trajectory.", meaning


def _fates(results: Results) -> tuple[str, list[Entry]]:
    branches = results.claims.branches
    assert branches is not None
    lineages = results.claims.lineages
    lineages = lineages[(branches.loc[lineages["end"], "kind"] != "point").to_numpy()]
    start = root_in_words(lineages.attrs["root"])
    if lineages.empty:
        return f"The chosen start, {start}, lies in a group beside it, so no fates can be given.", []
    ends = branches.loc[lineages["end"]].itertuples()
    entries = [_entry(results, name, branch) for name, branch in zip(lineages.index, ends, strict=True)]
    is_ring = set(branches.loc[lineages["end"], "kind"]) == {"cycle"}
    course = "go round a ring" if is_ring else f"reach {counted(len(entries), 'fate')}"
    return f"They start from {start}{_start_type(results)} and {course}:", entries


def _start_type(results: Results) -> str:
    """Name the type of the earliest cells, if the root does not."""
    record = results.claims.time
    assert record is not None
    time = results.adata.obs[record.key].to_numpy()
    types = results.claims.commonest(time <= np.nanquantile(time, EARLY_SHARE))
    return "" if types.empty or "column" in record.settings["root"][0] else f" (among {cells_of(types.index[0])})"


def _ends(results: Results) -> tuple[str, list[Entry]]:
    branches = results.claims.branches
    assert branches is not None
    outer = branches[branches["kept"] & branches["kind"].isin(["terminal", "line", "cycle"])]
    what = counted(len(outer), "arm") if set(outer["kind"]) == {"terminal"} else counted(len(outer), "path")
    entries = [_entry(results, branch.Index, branch) for branch in outer.itertuples()]
    return f"No start was chosen, so there is no direction and no fate. The tree has {what}:", entries


def _entry(results: Results, name: str, branch: Any) -> Entry:
    claims = results.claims
    assert claims.branches is not None
    settings = claims.branches.attrs
    details = []
    types = claims.commonest(np.asarray(read_cell_branches(results.adata, results.key) == branch.Index))
    if others := [label for label, share in types.items() if share >= _MIXED_SHARE and str(label) not in name]:
        also = "also " * any(str(label) in name for label in types.index)
        details.append(f"Its branch {also}holds {joined(map(cells_of, others))}.")
    if getattr(branch, "end_given", False):
        details.append("Named as an end in the analysis.")
    if not np.isnan(branch.support):
        details.append(f"Found again in {found_again(branch.support, settings['n_iter'])} resamples.")
    if branch.gap:
        details.append("Crosses a stretch without cells.")
    if causes := other_causes(branch):
        details.append(f"May reflect {causes}.")
    word = sureness(branch, settings["min_support"])
    word = "needs a check" if causes and word in {"sure", "likely"} else word
    return Entry(name, results.palette.of([name])[0], " ".join(details), word)


def _slingshot(results: Results, key: str) -> tuple[str, list[Entry]]:
    table = get.lineages(results.adata, key=key)
    entries = []
    for row, color in zip(table.itertuples(), results.palette.of(table.index), strict=True):
        tested = not np.isnan(row.support)
        detail = f"Found again in {found_again(row.support, table.attrs['n_iter'])} resamples." if tested else ""
        entries.append(Entry(row.Index, color, detail, sureness(row, _LIKELY_LINEAGE)))
    guessed = " (a guess, so time may run backwards)" * (not table["start_given"].all())
    start = root_in_words([{"column": table.attrs["groupby"], "group": name} for name in table["start"].unique()])
    return f"Slingshot's lineages start from {start}{guessed} and reach {counted(len(table), 'fate')}:", entries


def _groups(results: Results, parts: pd.Index) -> list[Entry]:
    claims = results.claims
    if (groups := claims.groups) is None:
        return []
    entries = []
    for part in parts:
        cells = np.asarray(results.adata.obs[Keys(results.key).named("part")], np.int64) == part
        name = groups[cells.argmax()]
        types = claims.commonest(cells)
        detail = counted(int(cells.sum()), "cell")
        if len(types := types[types >= _NAMED_SHARE]):
            detail += ", of which " + joined(
                f"{_percent(share)} are labelled {label}" for label, share in types.items()
            )
        inside = " They change gradually within the group." * (claims.parts.at[part, "verdict"] == "continuum")
        entries.append(Entry(name, results.palette.of([name])[0], f"{detail}.{inside}"))
    return entries


def _remarks(results: Results) -> Iterator[str]:
    claims = results.claims
    adata = results.adata
    has_fates = not (claims.is_assumed or claims.is_cell_cycle) and claims.branches is not None
    if has_fates:
        yield from _left_out(results)
    if claims.time and claims.has_order and (agreement := claims.time.settings.get("agreement")) is not None:
        yield f"The order agrees with the sampling times with a rank correlation of {agreement:.2f}."
    elif claims.time and has_fates:
        yield "The start was chosen in the analysis: the cells alone do not say which way time runs."
    if claims.time and has_fates and (n_astray := claims.time.settings.get("n_aside")):
        yield f"{counted(n_astray, 'cell')} on arms that lead to none of the named ends count as cells of their forks."
    if has_fates and not claims.is_refuted and claims.branches is not None and claims.branches["support"].notna().any():
        yield "A resample is the analysis repeated on a random part of the data."
    if claims.verdict == "continuum" and len(claims.parts):
        if (claims.parts["n_joined"] > 1).any():
            yield "Some groups that lie apart were joined as its stages; no cells confirm those links."
        if beside := _groups(results, claims.parts.index[claims.parts["verdict"] == "none"]):
            yield f"Separate groups, in no order: {joined(group.name for group in beside)}."
    for record in results.of("tl.conditions"):
        yield headline_of_conditions(results, record)
    size = f"{counted(adata.n_obs, 'cell')}, {counted(adata.n_vars, 'gene')}."
    if n_aside := sum(results.set_aside.values()):
        size += f" {counted(n_aside, 'likely artefact')}, such as doublets, did not shape the result."
    yield size


def _left_out(results: Results) -> Iterator[str]:
    """Name the branches that are missing from the tree, since a reader may be looking for one of them."""
    claims = results.claims
    assert claims.branches is not None
    if claims.dropped:
        yield f"Cut off in the analysis: {joined(claims.dropped.values())}."
    rejected = (
        claims.branches[~claims.branches["kept"]].drop(list(claims.dropped)).sort_values("support", ascending=False)
    )
    if len(rejected):
        n_iter = claims.branches.attrs["n_iter"]
        named = [
            f"{describe_left_out(results, row)} (found in {found_again(row.support, n_iter)})"
            for row in rejected.head(_MOST_LEFT_OUT).itertuples()
        ]
        more = [f"{len(rejected) - _MOST_LEFT_OUT} more"] * (len(rejected) > _MOST_LEFT_OUT)
        yield f"Too weak to keep: {joined(named + more)}."


def describe_left_out(results: Results, branch: Any) -> str:
    """Say in a few words where a rejected branch would have led."""
    if branch.kind == "cycle":
        return "a link that would close a ring"
    tip = results.claims.left_out[branch.Index]
    return f"a branch towards {cells_of(tip)}" if tip else f"a branch off {branch.source}"


def _percent(share: float) -> str:
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"
