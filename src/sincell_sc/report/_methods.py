"""The methods of a paper from the stored settings, with their citations and versions."""

from __future__ import annotations

import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any

from .. import __version__
from ._current import RUN, Results
from ._methods_tests import cell_methods, gene_methods
from ._methods_tree import hierarchy_methods, trajectory_methods
from ._references import references

_LIBRARIES = ("anndata", "scanpy", "numpy", "scipy", "numba", "pandas", "plotly")
_MAX_SETTING = 200


def methods(results: Results) -> dict[str, Any]:
    """Return the `paragraphs`, their `references`, the `versions`, all `settings` and the command's `notes`."""
    opening = [sentence for record in results.of(RUN) for sentence in record.settings["steps"]]
    if made_by := sorted({record.version for record in results.current.values()}):
        opening.append(f"The analysis used sincell_sc {' and '.join(made_by)}.")
    parts = [
        [*opening, *hierarchy_methods(results)],
        [*trajectory_methods(results), *cell_methods(results)],
        list(gene_methods(results)),
    ]
    paragraphs = [" ".join(part) for part in parts if part] or ["These data hold no current result of sincell_sc."]
    versions = {"sincell_sc": __version__, "Python": platform.python_version()} | {n: version(n) for n in _LIBRARIES}
    return {
        "paragraphs": paragraphs,
        "references": references(" ".join(paragraphs)),
        "versions": ", ".join(f"{name} {number}" for name, number in versions.items()),
        "settings": [
            (record.key, record.call, text)
            for record in results.current.values()
            if record.call != RUN and (text := "; ".join(_settings(record.settings)))
        ],
        "notes": [note for record in results.of(RUN) for note in record.settings["notes"]],
    }


def _settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """Yield each setting that has a value, without the long lists that results keep for their own use."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _settings(value, f"{name}.")
        elif value is not None and value != [] and len(text := f"{prefix}{name} = {value}") <= _MAX_SETTING:
            yield text
