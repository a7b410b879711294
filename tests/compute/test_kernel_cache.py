"""A cached kernel is compiled again when, and only when, something that went into it has changed."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

from sincell_sc._compute import kernel_cache, lanes

FILES = {
    "__init__": "",
    "unrelated": "VALUE = 1",
    "constants": "import numpy as np\nSTRIDE = 1\nOFFSET = 10\nTABLE = np.array([100])\nUNUSED = 1",
    "pairs": "from collections import namedtuple\nPair = namedtuple('Pair', 'first second')",
    "callee": """
from sincell_sc._compute.jit import kernel
from .constants import TABLE
from .lanes import prefetch

@kernel
def inner(values):
    prefetch(values, 0)
    return TABLE[0] + 1000
""",
    "caller": """
from sincell_sc._compute.jit import kernel
from . import constants, unrelated
from .callee import inner
from .constants import OFFSET

@kernel
def outer(values, pair):
    return constants.STRIDE + OFFSET + inner(values) + pair.first
""",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "kernels"
    folder.mkdir()
    for name, text in FILES.items():
        (folder / f"{name}.py").write_text(text)
    # Without its operators, which numba would register for the whole process.
    (folder / "lanes.py").write_text(Path(lanes.__file__).read_text().partition("\n_define(")[0])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    forget()


def forget():
    kernel_cache._file_digest.cache_clear()
    for name in [name for name in sys.modules if name.partition(".")[0] == "kernels"]:
        del sys.modules[name]


def value_and_compilations():
    forget()
    outer = importlib.import_module("kernels.caller").outer
    pair = importlib.import_module("kernels.pairs").Pair(first=0, second=5)
    return outer(np.zeros(1), pair), outer.stats.cache_misses.total()


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("constants", "STRIDE = 1", "STRIDE = 2", (1112, 1)),
        ("constants", "OFFSET = 10", "OFFSET = 20", (1121, 1)),
        ("constants", "[100]", "[200]", (1211, 1)),
        ("callee", "1000", "2000", (2111, 1)),
        ("lanes", "LINE = 64", "LINE = 32", (1111, 1)),
        ("pairs", "first second", "second first", (1111, 1)),
        ("constants", "UNUSED = 1", "UNUSED = 2", (1111, 0)),
        ("unrelated", "1", "2", (1111, 0)),
    ],
)
def test_an_edit_recompiles_the_kernels_that_depend_on_it(package, file, old, new, expected):
    assert value_and_compilations() == (1111, 1)
    path = package / f"{file}.py"
    path.write_text(path.read_text().replace(old, new))
    assert value_and_compilations() == expected
