"""One run: read, check, analyse, write."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, cast

from .. import _store, datasets, io, pl, pp, report
from .._checks import listing, warn
from .._store.symbols import symbol_column
from ..io._atomic import replacing
from ..report._current import RUN
from ..report._write import check_extra
from ._analysis import Analysis
from ._earlier import drop_stale
from ._options import DEMO_ROOT, VALUES
from ._outputs import check_outputs
from ._request import ORDER_COLUMNS, check_combination, check_request
from ._values import holds_genes, prepare, without_genes

if TYPE_CHECKING:
    from anndata import AnnData

    from .._store.values import Kind

_DEMO_SOURCE = "The data are human myoblasts at 0, 24, 48 and 72 hours of differentiation (Trapnell et al. 2014)."


def run(options: Namespace, notes: list[str]) -> None:
    """Do what the options ask. `notes` collects the warnings meanwhile, and the page repeats them."""
    is_demo = options.input is None
    if is_demo and not options.root:
        options.root = [DEMO_ROOT]
    check_combination(options)
    check_outputs(options)
    if options.report:
        try:
            check_extra()
        except ImportError as error:
            if not is_demo:
                raise
            warn(f"The page is skipped. {error}")
            options.report = None

    adata, name = _read(options)
    has_genes = holds_genes(adata, options.use_rep)
    print(f"Read {adata.n_obs:,} cells and {f'{adata.n_vars:,}' if has_genes else 'no'} genes from {name}")
    if options.values is not None:
        kind, base = VALUES[options.values]
        pp.declare(adata, cast("Kind", kind), base=base)
    if options.gene_symbols is not None:
        adata.uns["gene_symbols"] = symbol_column(adata, options.gene_symbols)
    values = prepare(adata) if has_genes else without_genes(adata, options.use_rep)
    print(*values.steps, sep="\n")
    Analysis(values, check_request(values, options), options).run()

    adata = values.adata
    steps = [_DEMO_SOURCE] * is_demo + values.steps
    parent = _store.read(adata, "hierarchy", "tl.hierarchy")
    _store.write(adata, "sincell_sc_run", call=RUN, settings={"steps": steps, "notes": notes}, parents=(parent,))
    if dropped := drop_stale(adata):
        print(f"Results of an earlier analysis that no longer hold were left out: {listing(dropped)}")
    if options.color in ORDER_COLUMNS and options.color not in adata.obs:
        warn(f"The cells have no order, so --color {options.color} is ignored.")
        options.color = None
    if options.output:
        io.write(adata, options.output)
        print(f"Saved {options.output}")
    if options.figure:
        _draw(adata, options.color, values.expression, options.figure)
        print(f"Saved {options.figure}")
    if options.report:
        report.write(adata, options.report, title=options.title or name, color=options.color)
        print(f"Saved {options.report}; open it in a browser")


def _read(options: Namespace) -> tuple[AnnData, str]:
    if options.input is None:
        return datasets.myoblasts(), "the bundled myoblast data"
    adata = io.read(options.input, cells=options.cells, sep=options.sep, decimal=options.decimal)
    return adata, Path(options.input).absolute().name


def _draw(adata: AnnData, color: str | None, layer: str | None, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((6.4, 4.4), layout="constrained")  # not pyplot, which would look for a screen
    pl.branches(adata, color=color, layer=layer, ax=figure.add_subplot())
    with replacing(path) as draft:
        figure.savefig(draft, dpi=200, format=Path(path).suffix[1:].lower())
