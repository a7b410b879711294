"""The package's conventions: imports point down, slow modules load late, and calls share one shape."""

import ast
import importlib
import inspect
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import sincell_sc as scs

ROOT = Path(scs.__file__).parent
NAMESPACES = {"pp", "tl", "get", "pl"}
APPLICATIONS = {"datasets", "io", "report", "cli", "_analysis"}
FOUNDATIONS = {"_states", "_space", "_cluster", "_graph", "_stats", "_compute", "_matrix", "_checks"}
SHARED = FOUNDATIONS | {"_store", "_plotting"}
PACKAGES = {path.stem for path in ROOT.iterdir() if path.suffix in {"", ".py"} and not path.stem.startswith("__")}
FEATURES = PACKAGES - NAMESPACES - APPLICATIONS - SHARED
ROLES = {"tools", "tables", "plots", "stored", "inputs"}


def files(package):
    return [*ROOT.glob(f"{package}.py"), *ROOT.glob(f"{package}/**/*.py")]


def place(parts):
    """Return the package of a module, and its role there: one of ROLES, or "arrays"."""
    return parts[0], parts[1] if len(parts) > 1 and parts[1] in ROLES else "arrays"


def imports(path):
    """Yield the `place`, within the package or outside it, of everything that a file imports."""
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (place(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else ()
            module = node.module.split(".") if node.module else []
            yield from (place([*base, *module, alias.name]) for alias in node.names)


@pytest.mark.parametrize("package", sorted(SHARED))
def test_shared_code_knows_no_feature(package):
    forbidden = FEATURES | NAMESPACES | APPLICATIONS | {"scanpy"}
    if package != "_plotting":
        forbidden |= {"_plotting", "matplotlib"}
    if package in FOUNDATIONS:
        forbidden |= {"_store", "anndata"}
    for path in files(package):
        assert not forbidden & {name for name, _ in imports(path)}, path


@pytest.mark.parametrize("feature", sorted(FEATURES))
def test_a_file_imports_what_its_role_allows(feature):
    for path in files(feature):
        _, role = place(path.relative_to(ROOT).with_suffix("").parts)
        for name, imported_role in imports(path):
            assert name not in NAMESPACES | APPLICATIONS | {"scanpy"}, path
            assert role == "plots" or name not in {"_plotting", "matplotlib"}, path
            if role == "arrays":
                assert name not in {"_store", "anndata"} | (FEATURES - {feature}), path
                assert name != feature or imported_role == "arrays", path
            elif name in FEATURES - {feature}:
                assert imported_role == "stored", path


def test_features_do_not_read_each_other_in_a_circle():
    reads = {
        each: {name for path in files(each) for name, _ in imports(path)} & (FEATURES - {each}) for each in FEATURES
    }
    assert set(TopologicalSorter(reads).static_order()) == FEATURES


@pytest.mark.parametrize("namespace", sorted(NAMESPACES))
def test_namespaces_only_export(namespace):
    (path,) = files(namespace)
    assert not [
        node for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if isinstance(node, ast.FunctionDef)
    ]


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
    assert module == "pl" or ("n_jobs" in parameters) == hasattr(function, "__wrapped__")  # by `within_n_jobs`
    assert (module == "pl") == ("ax" in parameters)
    assert f"\n   {function.__name__}\n" in (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
