"""The package's conventions: imports point down, slow modules load late, and calls share one shape."""

import ast
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sincell_sc as scs

ROOT = Path(scs.__file__).parent
PUBLIC = {"pp", "tl", "get", "pl", "datasets", "io", "report", "cli"}
METHODS = {"_hierarchy", "_lineages", "_trends", "_markers", "_nmf", "_preprocess"}
FOUNDATIONS = {
    "_space",
    "_cluster",
    "_graph",
    "_resample",
    "_stats",
    "_matrix",
    "_checks",
    "_jit",
    "_lanes",
    "_blas",
    "_processes",
    "_dask",
}


def imports(path):
    """Yield the top-level name, within the package or outside it, of everything that a file imports."""
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            yield from ((*base, *(node.module or alias.name).split("."))[0] for alias in node.names)


@pytest.mark.parametrize(
    "layer", sorted(path.stem for path in ROOT.iterdir() if path.stem in METHODS | FOUNDATIONS | {"_store"})
)
def test_imports_point_down(layer):
    forbidden = PUBLIC | {"matplotlib", "scanpy"}
    if layer != "_store":
        forbidden |= (METHODS - {layer}) | {"_store", "anndata"}
    for path in [*ROOT.glob(f"{layer}.py"), *ROOT.glob(f"{layer}/**/*.py")]:
        assert not forbidden & set(imports(path)), path


def test_every_module_belongs_to_a_layer():
    names = {path.stem for path in ROOT.iterdir() if path.suffix in {"", ".py"} and not path.stem.startswith("__")}
    assert names <= PUBLIC | METHODS | FOUNDATIONS | {"_store"}


def test_fast_arithmetic_is_compiled_into_its_caller():
    """Else a run that compiles and one that loads the cache differ in the last digits; see `_jit.kernel`."""
    called = {}
    for path in ROOT.rglob("*.py"):
        if "@kernel" in path.read_text(encoding="utf-8"):
            names = vars(importlib.import_module(".".join(path.relative_to(ROOT.parent).with_suffix("").parts)))
            kernels = {name: each for name, each in names.items() if hasattr(each, "py_func")}
            for each in kernels.values():
                own = each.py_func.__globals__
                called[each] = [
                    own[name] for name in each.py_func.__code__.co_names if hasattr(own.get(name), "py_func")
                ]

    def is_fast(kernel):
        return kernel.targetoptions.get("fastmath") or any(map(is_fast, called[kernel]))

    fast = {callee for callees in called.values() for callee in callees if is_fast(callee)}
    assert fast
    assert not [callee for callee in fast if not callee.targetoptions.get("forceinline")]


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("pass", "numba anndata scipy pandas scanpy igraph sklearn matplotlib"),
        ("scs.tl.hierarchy, scs.pl.hierarchy, scs.pp.reduce", "scanpy igraph sklearn matplotlib scipy.stats"),
    ],
)
def test_slow_modules_stay_unloaded(statement, unwanted):
    code = f"import sys, sincell_sc as scs; {statement}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not set(unwanted.split()) & set(loaded)


SHARED_OPTIONS = ("layer", "mask_var", "use_rep", "n_pcs", "key", "key_added", "rng", "n_jobs")
PUBLIC_FUNCTIONS = [
    pytest.param(module, getattr(getattr(scs, module), name), id=f"{module}.{name}")
    for module in ("pp", "tl", "get", "pl", "io", "report", "datasets")
    for name in getattr(scs, module).__all__
]


@pytest.mark.parametrize(("module", "function"), PUBLIC_FUNCTIONS)
def test_public_functions_share_one_shape(module, function):
    parameters = inspect.signature(function).parameters
    assert sum(parameter.kind != parameter.KEYWORD_ONLY for parameter in parameters.values()) <= 3
    assert re.findall(r"^(\w+)$", inspect.getdoc(function).split("Returns\n")[0], re.MULTILINE)[1:] == list(parameters)
    for name, default in {"rng": 0, "n_jobs": None, "layer": None, "ax": None}.items():
        assert name not in parameters or parameters[name].default == default
    options = [name for name, parameter in parameters.items() if parameter.kind == parameter.KEYWORD_ONLY]
    shared = [name for name in SHARED_OPTIONS if name in options]
    assert module not in {"pp", "tl"} or options[len(options) - len(shared) :] == shared
    assert ("n_jobs" in parameters) == hasattr(function, "__wrapped__")  # by `within_n_jobs`
    assert (module == "pl") == ("ax" in parameters)
    assert f"\n   {function.__name__}\n" in (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
