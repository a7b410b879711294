from __future__ import annotations

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._checks import check_count
from ..io._atomic import check_target, replacing
from ._cells import cell_map
from ._colors import gene_colors
from ._conditions import conditions
from ._current import Results
from ._evidence import evidence
from ._fates import fates
from ._genes import asked_genes, gene_unit
from ._methods import methods
from ._packing import Budget, pack_json
from ._profiles import profiles
from ._scores import scores
from ._tables import gene_set_tables, gene_tables, leading_genes
from ._verdict import verdict
from ._wording import FDR

if TYPE_CHECKING:
    from collections.abc import Sequence

    from anndata import AnnData

_PAGE = Path(__file__).with_name("page")
_SCRIPTS = (
    "common",
    "saving",
    "camera",
    "gestures",
    "labels",
    "shading",
    "painting",
    "map",
    "charts",
    "tables",
    "start",
)
_DATA_BYTES = 14_000_000  # with plotly.js, under 20 MB


def write(
    adata: AnnData,
    path: str | os.PathLike[str],
    *,
    title: str = "Cell-state hierarchy",
    color: str | None = None,
    genes: str | Sequence[str] | None = None,
    max_cells: int = 100_000,
    key: str | None = None,
) -> None:
    """Save the results that `adata` holds as one HTML page, which needs neither Python nor a network.

    A result that no longer describes the data is left out, and the page says so. If saving fails, an earlier file stays
    as it was. It needs the `report` extra.

    Parameters
    ----------
    adata
        Annotated data with any results, or none. It is not changed.
    path
        The file to write.
    title
        The page's heading.
    color
        The column of `obs`, or the gene, that colours the cells at first; by default their branch, or their group.
    genes
        Genes to offer as colours ahead of the top genes of the tables.
    max_cells
        Above this many cells, a random sample of this size is drawn. Tables and statistics always describe all cells.
    key
        The `key_added` of the hierarchy to show; by default `"hierarchy"`, or else the first that is stored.

    Returns
    -------
    Nothing.
    """
    from anndata import AnnData

    if not isinstance(adata, AnnData):
        raise TypeError(f"`adata` is a {type(adata).__name__}. Pass an AnnData first, and then the path.")
    if not adata.n_obs:
        raise ValueError("`adata` has no cells. Pass data with some.")
    check_extra()
    _check_page(path)
    results = Results(adata, key, color)
    budget = Budget(_DATA_BYTES)
    wanted = asked_genes(adata, [] if genes is None else [genes] if isinstance(genes, str) else list(genes), color)

    said = verdict(results)  # first, so that what it names gets the clearest colours
    cells, drawn = cell_map(results, check_count("max_cells", max_cells), budget)
    panels = [*evidence(results), *fates(results), *conditions(results), *scores(results)]
    tables = gene_tables(results)
    sets = gene_set_tables(results)
    data = {
        "caption": f"{title}: {said.headline}",
        "alpha": FDR,
        "cells": cells,
        "profiles": profiles(results, tables, budget),
        "charts": [chart for panel in panels for chart in panel.charts],
        "tables": pack_json({"genes": [table.data() for table in tables], "sets": [table.data() for table in sets]}),
    }
    budget.spend(data)
    if cells is not None:
        cells["genes"] = gene_colors(results, [*wanted, *leading_genes(results, tables)], len(wanted), drawn, budget)
        cells["gene_unit"] = gene_unit(results) if cells["genes"] else ""

    parts = {"verdict": said, "panels": panels, "tables": tables, "sets": sets, "methods": methods(results)}
    page = _render(title=str(title), results=results, data=data, **parts)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def check_extra() -> None:
    """Refuse to start without the libraries that make the page."""
    if not (find_spec("jinja2") and find_spec("plotly")):
        raise ImportError('The HTML page needs jinja2 and plotly. Run `pip install "sincell-sc[report]"`.')


def _check_page(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in {"", ".html", ".htm"}:
        raise ValueError(f"{path} would hold a web page, whatever its name says. End the name in '.html'.")
    check_target(path)


def _render(**content: Any) -> str:
    import jinja2
    from plotly.offline import get_plotlyjs

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGE), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    return environment.get_template("page.html").render(
        plotly=get_plotlyjs(),
        style=(_PAGE / "style.css").read_text(encoding="utf-8"),
        script="\n".join((_PAGE / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS),
        **content,
    )
