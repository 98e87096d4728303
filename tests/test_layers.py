"""The package's shape."""

import ast
from pathlib import Path

import truemeans

ROOT = Path(truemeans.__file__).parent
# A module may import only from its own folder and those after it.
LAYERS = [
    *("__init__", "__main__", "cli", "tables", "estimators", "pictures", "api", "fit"),
    *("algorithms", "backends", "cpu", "io", "core", "olympiad"),
]
PEERS = {"sklearn", "faiss", "scipy", "mlpack"}


def imports():
    for path in ROOT.rglob("*.py"):
        module = path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
                for alias in node.names:
                    yield module, ".".join([*prefix, alias.name]).split(".")


def test_imports_run_one_way():
    ours = {(module[0], name[1]) for module, name in imports() if name[0] == "truemeans"}
    upward = {(a, b) for a, b in ours if b != "__version__" and LAYERS.index(b) < LAYERS.index(a)}
    assert ("fit", "algorithms") in ours
    assert not upward


def test_no_folder_has_more_than_a_dozen_modules():
    folders = [path.parent for path in ROOT.rglob("*.py")]
    assert max(map(folders.count, folders)) <= 12


def test_nothing_above_the_back_ends_picks_one():
    named = {
        name[2]
        for module, name in imports()
        if name[:2] == ["truemeans", "backends"] and module[0] not in ("backends", "estimators")
    }
    assert "open" in named
    assert not named & {"dask", "gpu"}


def test_kernels_use_nothing_that_their_cache_does_not_watch():
    """Numba freezes the globals that a kernel names, and only `cpu/` is hashed."""
    foreign = {}
    for module, name in imports():
        if module[0] == "cpu" and name[0] == "truemeans" and name[1] != "cpu":
            foreign.setdefault(module, set()).add(name[-1])
    kernels = 0
    for module, names in foreign.items():
        for node in ast.parse(ROOT.joinpath(*module).with_suffix(".py").read_text()).body:
            if {"kernel", "task", "inline"} & set(
                map(ast.unparse, getattr(node, "decorator_list", ()))
            ):
                kernels += 1
                parts = (part for statement in node.body for part in ast.walk(statement))
                assert not names & {part.id for part in parts if isinstance(part, ast.Name)}
    assert kernels > 50


def test_no_peer_is_imported():
    assert not PEERS & {name[0] for module, name in imports() if module[0] != "estimators"}


def test_the_estimators_take_only_their_contract_from_scikit_learn():
    taken = [(module, name) for module, name in imports() if name[0] in PEERS]
    handing_over = {("estimators", "exporting"), ("estimators", "private")}
    usual = {name[1] for module, name in taken if module not in handing_over}
    assert usual == {"base", "exceptions", "utils"}
    private = {module for module, name in taken if any(part[0] == "_" for part in name)}
    assert private == {("estimators", "private")}
