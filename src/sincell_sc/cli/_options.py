"""The command's options."""

import argparse
import math
from typing import NoReturn

from .. import __version__

DEMO_ROOT = "CDK1"

#: The kind and the base that each word of --values stands for.
VALUES = {
    "counts": ("counts", None),
    "normalized": ("normalized", None),
    "log": ("log", math.e),
    "log2": ("log", 2),
    "log10": ("log", 10),
    "scaled": ("scaled", None),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"sincell-sc: error: {' '.join(message.split())}. See `{self.prog} --help`.\n")


def parser() -> argparse.ArgumentParser:
    """Return the parser of `run` and `demo`, which is `run` on the bundled data."""
    main = _Parser(prog="sincell-sc", description="Cell-state hierarchies that can be trusted.")
    main.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = main.add_subparsers(dest="command", required=True)

    about = "Say whether the cells form a trajectory, which branches are real, and which genes drive them."
    run = commands.add_parser("run", help="analyse a file", description=about)
    run.add_argument("input", metavar="INPUT", help="an h5ad file, a zarr store, 10x output, or a CSV or TSV table")
    _add_outputs(run)
    _add_analysis(run)
    values = run.add_argument_group("values")
    values.add_argument("--values", choices=VALUES, help="what the input holds (default: read from the values)")
    values.add_argument("--gene-symbols", metavar="COLUMN", help="the genes' column of symbols (default: found)")
    table = run.add_argument_group("tables")
    table.add_argument(
        "--cells", choices=("rows", "columns"), help="where the cells are (default: found from the names, or asked for)"
    )
    table.add_argument("--sep", metavar="CHAR", help="the character between fields (default: found)")
    table.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ',' (default: found)")

    about = "Run on 271 differentiating human myoblasts, whose column `hours` is the time point. "
    about += f"The root is the marker of dividing cells, {DEMO_ROOT}, unless you name another."
    demo = commands.add_parser("demo", help="analyse the bundled myoblast data", description=about)
    _add_outputs(demo, report="sincell_demo.html", output="sincell_demo.h5ad", figure="hierarchy.png")
    _add_analysis(demo)
    demo.set_defaults(
        input=None, values=None, gene_symbols=None, color="hours", title="Differentiating human myoblasts"
    )
    return main


def _add_outputs(command: argparse.ArgumentParser, **defaults: str) -> None:
    group = command.add_argument_group("outputs")
    for name, metavar, what in (
        ("report", "PAGE", "the HTML page to write"),
        ("output", "H5AD", "the h5ad file to write, with the data and all results"),
        ("figure", "IMAGE", "a picture of the hierarchy to write: png, pdf or svg"),
    ):
        text = what + " (default: %(default)s)" * (name in defaults)
        group.add_argument(f"--{name}", metavar=metavar, default=defaults.get(name), help=text)
    group.add_argument("--title", help="the page's heading")
    group.add_argument("--color", metavar="NAME", help="the metadata column or gene that colours the cells")


def _add_analysis(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("analysis")
    group.add_argument(
        "--root",
        action="append",
        help="where the cells start: a group, COLUMN=GROUP, a marker gene, a cell, a tip, or a column of sampling "
        "times; adds pseudotime, fates and their genes. Repeat it for separate trajectories",
    )
    group.add_argument("--groupby", metavar="COLUMN", help="metadata whose groups name the branches and get markers")
    group.add_argument(
        "--ends", action="extend", nargs="+", metavar="GROUP", help="groups of --groupby that are known to be terminal"
    )
    group.add_argument("--connect", action="store_true", help="bridge every gap, for one process sampled with holes")
    group.add_argument("--batch-key", metavar="COLUMN", help="metadata that names batches, which are merged")
    group.add_argument("--use-rep", metavar="NAME", help="an embedding in obsm to build the tree on, such as X_scVI")
    group.add_argument("--gene-sets", "--gmt", metavar="GMT", help="a GMT file; adds tests of its gene sets")
    group.add_argument(
        "--min-set-size", type=int, default=10, metavar="N", help="skip sets with fewer genes in use (default: 10)"
    )
    group.add_argument("--support", action="store_true", help="add Sincell's stability under gene subsampling")
    group.add_argument("--seed", type=int, default=0, metavar="N", help="the random seed (default: 0)")
    group.add_argument("--jobs", type=int, metavar="N", help="the number of workers (default: all cores)")
    group = command.add_argument_group("conditions")
    group.add_argument("--condition", metavar="COLUMN", help="metadata to compare along the trajectory; needs --root")
    group.add_argument("--sample-key", metavar="COLUMN", help="metadata that names the animals, donors or cultures")
    group.add_argument(
        "--reference", metavar="GROUP", help="the condition to compare with (default: a control by name, or the first)"
    )
