"""From arguments to an exit status, with every problem told in one line."""

import io
import re
import sys
import warnings
from collections.abc import Sequence

from ._options import parser

# The library's messages name its arguments; here the user typed flags.
_FLAGS = {
    **{
        name: f"--{name}"
        for name in ("cells", "sep", "decimal", "root", "groupby", "color", "ends", "condition", "reference")
    },
    "sample_key": "--sample-key",
    "use_rep": "--use-rep",
    "batch_key": "--batch-key",
    "gene_sets": "--gene-sets",
    "gene_symbols": "--gene-symbols",
    "min_size": "--min-set-size",
    "n_jobs": "--jobs",
    "rng": "--seed",
}
_ARGUMENT = re.compile(r"`({0})`|(?<![\w(-])({0})=".format("|".join(_FLAGS)))
_REMEDIES = {
    "`scs.pp.declare`": "--values",
    "Pass a list with one root for each part": "Repeat --root for each part",
    "run `scs.tl.branches(adata, connect=True)`": "pass --connect",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    options = parser().parse_args(arguments)
    notes: list[str] = []
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A log file shows each step as it ends, and a name that its encoding lacks does not end the run.
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if (line := _one_line(message)) not in notes:
            notes.append(line)
            print(f"sincell-sc: warning: {line}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # what libraries tell programmers
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = show
            from ._run import run

            run(options, notes)
    except KeyboardInterrupt:
        print("sincell-sc: interrupted", file=sys.stderr)
        return 130
    except MemoryError:
        print("sincell-sc: error: out of memory. Use fewer cells, or fewer --jobs.", file=sys.stderr)
        return 1
    except (ValueError, OSError, ImportError) as error:
        print(f"sincell-sc: error: {_one_line(error)}", file=sys.stderr)
        return 1
    return 0


def _one_line(message: object) -> str:
    text = " ".join(str(message).split())
    for library, command in _REMEDIES.items():
        text = text.replace(library, command)
    return _ARGUMENT.sub(lambda match: _FLAGS[match[1]] if match[1] else f"{_FLAGS[match[2]]} ", text)
