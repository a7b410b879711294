"""The `sincell-sc` command."""

import argparse
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    parser = argparse.ArgumentParser(prog="sincell-sc", description="Cell-state hierarchies that can be trusted.")
    demo = parser.add_subparsers(required=True).add_parser("demo", help="analyse the bundled myoblast data")
    demo.add_argument("--figure", default="hierarchy.png", help="where to save the figure (default: %(default)s)")
    options = parser.parse_args(arguments)

    from . import datasets, get, pl, tl

    adata = datasets.myoblasts()
    tl.hierarchy(adata)
    tl.support(adata)
    low, median, high = get.support(adata)["similarity"].quantile([0.25, 0.5, 0.75])
    print(f"Support by gene subsampling: median {median:.2f} (quartiles {low:.2f} to {high:.2f})")
    pl.hierarchy(adata, color="hours").figure.savefig(options.figure, dpi=200)
    print(f"Saved {options.figure}")
    return 0
