"""What a stored analysis found, in sentences for a biologist."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._fates.stored import fate_keys, read_fates
from .._lineages.stored.rooted import find_rooted, rooted_keys
from .._lineages.tables import lineages
from .._states.shape import ALPHA
from .._store import stored_keys
from .._store.keys import Keys
from .._trajectory.sampling import LEAST_AGREEMENT
from .._trajectory.stored.structure import Structure, cells_without_trajectory
from .._trajectory.tables import branches, structure

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData

_COMMITTED = 0.9  # the probability of one fate
_MOST_NAMES = 8
_CAVEATS = {
    "one sample": "come mostly from one sample",
    "depth": "differ in sequencing depth",
    "mitochondrial share": "have many mitochondrial reads",
    "doublets": "include many doublets",
    "cell cycle": "are dividing",
}


def findings(adata: AnnData, key: str = "hierarchy", *, with_root: bool = True) -> list[str]:
    """Return the verdict and then, as far as they are stored and mean anything, the start, the fates and their support.

    `key` is that of a hierarchy with a verdict, or of a pseudotime on it. The sentences hold users' names as they are.
    """
    rooted = find_rooted(adata, key) if with_root and key in rooted_keys(adata) else None
    hierarchy = (rooted and rooted.hierarchy) or key
    verdict = structure(adata, key=hierarchy)
    table = branches(adata, key=hierarchy) if Keys(hierarchy).branches in stored_keys(adata, "tl.branches") else None
    lines = [_verdict(verdict, adata.n_obs, table)]
    if verdict.verdict == "none" or table is None:
        return lines
    if verdict.verdict == "continuum" and _has_bare_tips(table):
        lines.append("But most tips lie beyond a stretch without cells. Check that they are not unrelated cell types.")
    if rooted is None:
        if verdict.verdict == "discrete":
            return lines + _inner_trajectories(verdict, table)
        return lines if verdict.cell_cycle else lines + _tips(table)

    reached = np.isfinite(np.asarray(rooted.record.slot(adata, "obs", rooted.time_column), np.float64))
    unordered = cells_without_trajectory(adata, hierarchy)
    if unordered is not None and unordered[reached].all():
        return [*lines, "The root lies in a group without a trajectory, so the pseudotime follows noise."]
    settings = rooted.record.settings
    if verdict.cell_cycle:
        return [*lines, f"They are ordered once round the cycle, from {_roots(settings)}."]
    if n_joined := int(verdict.parts["n_joined"][verdict.parts["n_joined"] > 1].sum()):
        lines.append(f"{n_joined} separate groups were joined as stages; no cells show the steps between them.")
        if is_assumed(adata, key):
            doubt = "Their pseudotime and fates mean nothing unless you know that one group turns into the next"
            return [*lines, f"{doubt}; sampling times as the root would test the order."]
    elif verdict.verdict == "discrete":
        lines.append("The cells of the root's group do form a trajectory among themselves.")
    paths = lineages(adata, key=key)
    is_loop = (table.loc[paths["end"], "kind"] == "cycle").all()
    lines += [_start(settings, paths), *(_loop(paths, table) if is_loop else _fates(paths, table))]
    if not is_loop and key in fate_keys(adata) and len((fates := read_fates(adata, key).fates).names) > 1:
        share = np.mean(fates.probabilities[reached].max(axis=1) < _COMMITTED)
        lines.append(f"{share:.0%} of the cells are undecided: none of their fates has a probability of {_COMMITTED}.")
    if n_aside := settings.get("n_aside"):
        lines.append(
            f"{n_aside:,} cells lie on arms that lead to none of the given ends, and are placed at their forks."
        )
    if not reached.all():
        lines.append(f"{np.sum(~reached):,} cells lie apart from the root, and have no pseudotime or fate.")
    return lines


def is_assumed(adata: AnnData, key: str = "hierarchy") -> bool:
    """Say whether the pseudotime `key` runs through distinct groups in an order that no sampling times bear out."""
    rooted = find_rooted(adata, key)
    verdict = structure(adata, key=rooted.hierarchy or key)
    is_joined = verdict.verdict == "discrete" and (verdict.parts["n_joined"] > 1).any()
    return bool(is_joined and (rooted.record.settings.get("agreement") or 0) < LEAST_AGREEMENT)


def _verdict(found: Structure, n_cells: int, table: pd.DataFrame | None) -> str:
    cells = f"The {n_cells:,} cells"
    if found.cell_cycle:
        return f"{cells} differ in the phase of their cell cycle, and in nothing else."
    if found.verdict == "none":
        reason = "cannot be told" if found.pvalue > ALPHA else "depart too little"
        return f"{cells} show no trajectory and no distinct groups: they {reason} from one cloud."
    if found.verdict == "discrete":
        names = "" if table is None or _is_unnamed(table) else f": {_join(_groups(table))}"
        names *= table is not None and table["part"].nunique() == found.n_parts
        return f"{cells} form {found.n_parts} distinct groups, not a trajectory{names}."
    n_groups = int((found.parts["verdict"] == "none").sum())
    n_trajectories = len(found.parts) - n_groups
    shape = f"{n_trajectories} separate trajectories" if n_trajectories > 1 else "a trajectory"
    shape += f", beside {n_groups} distinct group{'s' * (n_groups > 1)}" * (n_groups > 0)
    return f"{cells} form {shape} (p = {found.pvalue:.2g} against one cloud of cells)."


def _inner_trajectories(found: Structure, table: pd.DataFrame) -> list[str]:
    """Point to the distinct groups whose own cells are drawn out."""
    parts = found.parts[(found.parts["verdict"] == "continuum") & (found.parts["n_joined"] == 1)]
    lines = []
    for part, n_cells in parts["n_cells"].items():
        name = "" if _is_unnamed(table) else f" ({_groups(table[table['part'] == part])[0]})"
        lines.append(f"The {n_cells:,} cells of part {part}{name} vary continuously. Analyse them alone to see how.")
    return lines


def _is_unnamed(table: pd.DataFrame) -> bool:
    return bool(table.index.str.fullmatch(r"B\d+").all())


def _groups(table: pd.DataFrame) -> list[str]:
    """Name each part as its largest branch."""
    return list(table.sort_values("n_cells", ascending=False, kind="stable").drop_duplicates("part").index)


def _tips(table: pd.DataFrame) -> list[str]:
    shapes = {"terminal": "Tip", "line": "Unbranched stretch", "cycle": "Loop"}
    rows = table[table["kind"].isin(list(shapes))]
    lines = [f"{shapes[row['kind']]} {name}: {_evidence(row, table.attrs)}." for name, row in rows.iterrows()]
    return [*lines, *_gaps(table), "Without a root it has no direction. Name one to get a pseudotime and fates."]


def _roots(settings: dict[str, Any]) -> str:
    phrases = {
        "group": "the cells labelled {}",
        "cell": "the cell {}",
        "gene": "the cells with the most {}",
        "tip": "the tip {}",
        "times": "the earliest cells by the column {}",
    }
    return _join([phrases[kind].format(root[kind]) for root in settings["root"] for kind in phrases if kind in root])


def _start(settings: dict[str, Any], paths: pd.DataFrame) -> str:
    start = f"The trajectory starts at {_roots(settings)}"
    if not all("group" in root or "tip" in root for root in settings["root"]) and paths["path"].map(len).max() > 1:
        start += f", on the branch {_join(list(paths['start'].unique()))}"
    if (agreement := settings.get("agreement")) is not None:
        return f"{start}; pseudotime and sampling time have a rank correlation of {agreement:.2f}."
    return f"{start}, as you specified."


def _fates(paths: pd.DataFrame, table: pd.DataFrame) -> list[str]:
    crossed = table.loc[paths["path"].explode().unique()]
    if len(paths) == 1 and crossed["kind"].iloc[0] == "line":
        end = f" to {paths.index[0]}" * (paths.index[0] not in table.index)
        return [f"It runs{end} without a fork, and is {_evidence(crossed.iloc[0], table.attrs)}.", *_gaps(crossed)]
    lines = [f"It leads to {len(paths)} fate{'s' * (len(paths) > 1)}: {_join(list(paths.index), len(paths))}."]
    lines += [f"{name}: {_evidence(table.loc[end], table.attrs)}." for name, end in paths["end"].items()]
    return lines + _gaps(crossed)


def _loop(paths: pd.DataFrame, table: pd.DataFrame) -> list[str]:
    evidence = _evidence(table.loc[paths["end"].iloc[0]], table.attrs)
    return [f"It is a closed loop without an end, {evidence}. Pseudotime runs both ways round."]


def _gaps(table: pd.DataFrame) -> list[str]:
    names = list(table.index[table["gap"]])
    return [f"There is a stretch without cells on the branch{'es' * (len(names) > 1)} {_join(names)}."] if names else []


def _has_bare_tips(table: pd.DataFrame) -> bool:
    """Say whether most tips lie beyond a gap, as they do in a tree drawn through separate cell types."""
    gaps = table["gap"][table["kind"] == "terminal"]
    return bool(gaps.sum() > len(gaps) / 2)


def _evidence(branch: pd.Series, settings: dict[str, Any]) -> str:
    """Say how sure a branch is, and what else could explain it."""
    support = branch["support"]
    if np.isnan(support):
        words = "not tested by resampling"
    elif support < settings["min_support"]:
        words = "given as an end, but " * bool(branch.get("end_given")) + f"weak, found in {support:.0%} of resamples"
    else:
        words = f"found in {support:.0%} of resamples" + ", which is borderline" * bool(branch.get("uncertain"))
    caveats = [_CAVEATS.get(name, name) for name in str(branch.get("caveat", "")).split(", ") if name]
    return words + (f"; its cells {_join(caveats)}" if caveats else "")


def _join(names: list[str], most: int = _MOST_NAMES) -> str:
    shown = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))
