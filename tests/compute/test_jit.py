"""What the decorator of kernels leaves out to compile faster does no harm."""

import ast
import gc
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import event

import sincell_sc
from sincell_sc._compute.jit import keep_loops_plain, kernel


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def test_only_kernels_name_an_inner_kernel():
    """A call from Python would crash the interpreter."""
    n_inner = 0
    for path in Path(sincell_sc.__file__).parent.rglob("*.py"):
        inner, named = set(), set()
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            decorators = " ".join(map(ast.unparse, getattr(node, "decorator_list", ())))
            if "inner=True" in decorators:
                inner.add(node.name)
            elif not decorators.startswith("kernel"):
                named |= {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        assert not [name for name in inner if name in named or not name.startswith("_")], path
        n_inner += len(inner)
    assert n_inner


def test_a_kernel_must_say_that_it_allocates():
    def ones(size):
        return np.ones(size)

    with pytest.raises(numba.TypingError):
        kernel(ones)(2)
    assert kernel(allocates=True)(ones)(2).tolist() == [1, 1]


def test_plain_loops_compile_to_less_code():
    def usual(values):
        for i in range(len(values)):
            values[i] *= values[0]

    def plain(values):
        keep_loops_plain()
        for i in range(len(values)):
            values[i] *= values[0]

    products = []
    for function in (usual, plain):
        compiled, values = numba.njit(function), np.array([2.0, 3.0])
        compiled(values)
        assert values.tolist() == [4, 12]
        products.append(compiled.inspect_llvm(compiled.signatures[0]).count("fmul"))
    assert products[1] < products[0]


@pytest.mark.parametrize("enabled", [True, False])
def test_the_collector_pauses_while_compiling_and_is_left_as_it_was(enabled):
    seen = []

    class Watcher(event.Listener):
        def on_start(self, _):
            seen.append(gc.isenabled())

        on_end = on_start

    size = kernel(lambda values: values.size)
    (gc.enable if enabled else gc.disable)()
    try:
        with event.install_listener("numba:compile", Watcher()):
            assert size(np.zeros(3)) == 3
            with pytest.raises(numba.TypingError):
                size(1.0)
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
    assert set(seen) == {False}
