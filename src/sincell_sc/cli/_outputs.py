"""Checks of the output paths, made before any work."""

from argparse import Namespace
from pathlib import Path

from ..datasets._myoblasts import MYOBLASTS_FILE
from ..io._atomic import check_target
from ..io._read import is_zarr

_SUFFIXES = {"report": (".html", ".htm"), "output": (".h5ad",), "figure": (".png", ".pdf", ".svg", ".jpg", ".tiff")}


def check_outputs(options: Namespace) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or each other."""
    outputs = {name: path for name in _SUFFIXES if (path := getattr(options, name))}
    if not outputs:
        raise ValueError("Nothing would be saved. Pass --report PAGE.html, --output RESULTS.h5ad, or both.")
    inputs = [Path(path).expanduser().resolve() for path in (options.input, options.gene_sets) if path]
    if options.input is None:
        inputs.append(MYOBLASTS_FILE)
    taken: dict[Path, str] = {}
    for name, path in outputs.items():
        target = Path(path).expanduser().resolve()
        if any(_is_part_of(target, source) for source in inputs):
            raise ValueError(f"--{name} {path} would overwrite the input. Choose another path.")
        if (other := taken.setdefault(check_target(path), name)) != name:
            raise ValueError(f"--{other} and --{name} are the same file. Choose another path for one.")
        # This also guards the files that 10x output keeps beside its matrix.
        if Path(path).suffix.lower() not in _SUFFIXES[name]:
            raise ValueError(f"--{name} {path} has the wrong ending. End it in {' or '.join(_SUFFIXES[name])}.")


def _is_part_of(target: Path, source: Path) -> bool:
    if is_zarr(source) and target.is_relative_to(source):
        return True
    return target.exists() and source.exists() and target.samefile(source)
